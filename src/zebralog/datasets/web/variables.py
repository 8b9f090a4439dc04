"""What the macros behind `bot_category` and `bot_verified` read. Each is text, which costs a query next to nothing."""

import socket
from collections.abc import Iterable
from datetime import date
from functools import lru_cache

from zebralog.core.reserved_networks import CLOUDFLARE, UNROUTED
from zebralog.core.settings import Settings
from zebralog.datasets.web.settings import WebSettings
from zebralog.enrich.crawler_marks import category_patterns
from zebralog.enrich.crawler_ranges import RANGE_LISTS, SURE_DAYS, remembered

_FIRST_DAY = date(1970, 1, 1)


def variables(settings: Settings, crawler_ranges: str) -> dict[str, object]:
    proxies = settings.section(WebSettings).trusted_proxies
    patterns = category_patterns() | {"other": ""}
    skips = (rf".*(?:{pattern})(?s:.*)\n{category}$" for category, pattern in patterns.items())
    return {
        "web.categories": "".join(f"\n{category}" for category in patterns),
        "web.up_to_category": rf"(?im)\A(?:{'|'.join(skips)})",
        "web.go_betweens": f"^{_pattern([*UNROUTED, *CLOUDFLARE, *proxies])}",
        **_published(crawler_ranges),
    }


@lru_cache(maxsize=2)
def _published(stored: str) -> dict[str, str]:
    lists = remembered(stored)
    claims = (f"\n{crawler}\t{name}" for name in lists for crawler in RANGE_LISTS[name].crawlers.split())
    ranges = (f"{name} {_pattern(each['networks'])}" for name, each in lists.items())
    days = (f" {name}:{day} " for name, each in lists.items() for day in _sure_days(each["fetched"]))
    return {
        "web.range_lists": "".join(claims),
        "web.published_ranges": f"^(?:{'|'.join(ranges)})",
        "web.range_days": "".join(days),
    }


def _sure_days(fetched: Iterable[str]) -> list[int]:
    """As days since 1970."""
    days = ((date.fromisoformat(day) - _FIRST_DAY).days for day in fetched)
    return sorted({near for day in days for near in range(day - SURE_DAYS, day + SURE_DAYS + 1)})


def _pattern(networks: Iterable[str]) -> str:
    """Matches the start of an address that is written as its IP version and then its hexadecimal digits."""
    return f"(?:{'|'.join(map(_leading_digits, networks))})"


def _leading_digits(network: str) -> str:
    address, _, length = network.partition("/")
    version, family = ("6", socket.AF_INET6) if ":" in address else ("4", socket.AF_INET)
    digits, (whole, bits) = socket.inet_pton(family, address.partition("%")[0]).hex(), divmod(int(length), 4)
    if not bits:
        return version + digits[:whole]
    return f"{version}{digits[:whole]}[{'0123456789abcdef'[int(digits[whole], 16) :][: 16 >> bits]}]"
