"""What AWS's own tools would use on this machine: the environment, ~/.aws, or a role."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from threading import Lock
from typing import TYPE_CHECKING, Any

from botocore.exceptions import BotoCoreError, ClientError
from botocore.session import Session

from zebralog.core.errors import ZebraError
from zebralog.core.s3_settings import S3, checked_endpoint
from zebralog.io.s3 import Service, ServiceError

if TYPE_CHECKING:
    from obstore.store import S3Credential


_RENEWAL = timedelta(minutes=9)  # botocore renews temporary keys while they have ten minutes left
_searching = Lock()


def service_of(settings: S3) -> Service:
    try:
        with _faults():
            profile = Session().get_scoped_config()
        named = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        endpoint = settings.endpoint or named or profile.get("endpoint_url")
        endpoint = checked_endpoint(endpoint) if endpoint else None
    except (ServiceError, ValueError) as error:
        raise ZebraError(str(error), "check the AWS_ variables and ~/.aws/config") from None
    region = settings.region or os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
    region = region or profile.get("region") or "us-east-1"
    return Service(endpoint, region, settings.virtual_hosted, settings.conditional_puts)


def environment() -> tuple[tuple[str, str], ...]:
    """What is cached for one account is cached under this."""
    return tuple((name, os.environ[name]) for name in os.environ if name.startswith("AWS_"))


def credentials() -> S3Credential:
    with _searching, _faults():
        keys = _source(environment()).get_frozen_credentials()
    return {
        "access_key_id": keys.access_key,
        "secret_access_key": keys.secret_key,
        "token": keys.token,
        "expires_at": datetime.now(UTC) + _RENEWAL,
    }


@lru_cache(maxsize=1)
def _source(environment: object) -> Any:
    if not (found := Session().get_credentials()):
        raise ServiceError(
            "there are no S3 credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
        )
    return found


@contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise ServiceError(f"cannot get the S3 credentials: {error}") from None
