"""`[s3]` in zebra.toml."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from zebralog.core.sections import Section


def checked_endpoint(endpoint: str) -> str:
    if not re.fullmatch(r"(?a)https?://(?:[\w.-]+|\[[0-9a-fA-F:.]+\])(?::\d{1,5})?/?", endpoint):
        raise ValueError("write the S3 endpoint as https://HOST or http://HOST:PORT, with no user, bucket or path")
    return endpoint.rstrip("/")


def _tables_url(url: str) -> str:
    if not re.fullmatch(r"(?a)s3://\w[\w.-]*(?:/\w[\w.=-]*)*/?", url):
        raise ValueError("write s3://BUCKET/PREFIX, with ASCII letters, digits and . _ - = between the slashes")
    return url.rstrip("/")


class S3(Section):
    tables: Annotated[str, AfterValidator(_tables_url)] | None = Field(
        default=None, description="s3://BUCKET/PREFIX, where the tables lie. In the store's folder, if left out."
    )
    endpoint: Annotated[str, AfterValidator(checked_endpoint)] | None = Field(
        default=None, description="The server's URL. By default $AWS_ENDPOINT_URL, the profile's, or Amazon's."
    )
    region: str | None = Field(
        default=None, pattern=r"^[a-zA-Z0-9_-]+$", description="By default $AWS_REGION, the profile's, or us-east-1."
    )
    virtual_hosted: bool = Field(default=False, description="Put the bucket in the host name, as Aliyun OSS demands.")
    conditional_puts: bool = Field(default=True, description="False for a server that refuses If-None-Match on a put.")
    poll_seconds: float = Field(default=30, gt=0, description="How often a follower looks for new objects.")
