"""The keys of zebra.toml that alerts and digests have in common."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator

from zebralog.core.sections import listed

SHARED_KEYS = ("notify", "language", "dashboard")  # these may stand under [alerts] or [digests] itself, for all


def _urls(given: Any) -> Any:
    """No fault shows a value, which may be a secret."""
    if not all(isinstance(url, str) for url in listed(given)):
        raise ValueError('write Apprise URLs in quotes, such as ["json://127.0.0.1:9000/hook"]')
    return listed(given)


def _address(url: str) -> str:
    if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#@]*)?", url):
        raise ValueError("write it as https://HOST or http://HOST:PORT, with no password")
    return url.rstrip("/")


Urls = Annotated[list[str], BeforeValidator(_urls)]
DashboardAddress = Annotated[str, AfterValidator(_address)]
