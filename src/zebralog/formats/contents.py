"""Tells what a field of an access log holds, from its values alone."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from http import HTTPStatus
from typing import Any

from zebralog.formats import variables as names

ABSENT = frozenset({"", "-", '""', "NULL", "null", "(null)"})
METHOD = (
    "(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|CONNECT|TRACE|PRI|PURGE|PROPFIND|PROPPATCH|MKCOL|COPY|MOVE|LOCK|UNLOCK"
    "|REPORT|SEARCH)"
)
LOCAL_TIME = r"\d\d?/[A-Za-z]{3}/\d{4}:\d\d:\d\d:\d\d(?:\.\d+)?(?: [+-]\d{4})?"
ISO_TIME = r"\d{4}[-/]\d\d[-/]\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d+)?(?:Z|[+-]\d\d(?::?\d\d)?| [+-]\d\d:?\d\d| UTC| GMT)?"

_LONGEST_READ = 2000  # characters; a value's start is enough
_IPV4 = r"\d{1,3}(?:\.\d{1,3}){3}"
_IPV6 = r"(?=[\w:]*::|(?:\w+:){7})[0-9A-Fa-f:]{2,45}(?:\.\d{1,5}){0,4}(?:%[\w.-]+)?"
_ADDRESS = rf"(?:{_IPV4}|{_IPV6}|\[{_IPV6}\]|unix:|unknown)"
_SOCKET = rf"(?:(?:{_IPV4}|{_IPV6}|\[{_IPV6}\]):\d{{1,5}}|unix:/\S+)"
_FILE_ENDING = r"(?:html?|php|aspx?|jsp|js|css|png|jpe?g|gif|txt|log)(?![\w.-])"
_NAME = rf"(?:localhost|(?:[\w*-]+\.)+(?!{_FILE_ENDING})[A-Za-z][A-Za-z0-9-]+\.?)"
_MEDIA = "(?:text|image|audio|video|font|application|multipart)"
# The first that fits counts. Each name is also what the summary calls such a field.
_KINDS = {
    "time": rf"{LOCAL_TIME}|{ISO_TIME}|[12]\d{{9}}\.\d+|[12]\d{{12}}",
    "number": r"-?\d{1,15}",
    "decimal": r"-?\d+\.\d+",
    "duration": r"\d+(?:\.\d+)?(?:[mun]?s| ms)",
    "address": _ADDRESS,
    "address with a port": _SOCKET,
    "list of addresses": rf".*, *{_ADDRESS}|{_ADDRESS},.+",
    "list of upstreams": rf"{_SOCKET}(?:(?:, *| : ){_SOCKET})+|https?://(?:{_SOCKET}|[\w-]+:\d+)",
    "list of numbers": r"[\d.-]+(?:(?:, *| : )[\d.-]+)+",
    "request": rf'{METHOD} +[^ "].*|[A-Z_-]+ [^ ]+ [A-Z]+/[\d.]+',
    "method": METHOD,
    "protocol": r"HTTP/\d(?:\.\d)?",
    "URL": r"[A-Za-z][\w+.-]*://.*|about:\w+",
    "path": r"/.*",
    "TLS setting": r"(?:TLS|SSL)v[\d.]+|(?:TLS|ECDHE|DHE|AES\d+)[_-][A-Z0-9_-]+",
    "content type": rf"{_MEDIA}/[\w.+-]+(?:;.*)?",
    "cache status": r"(?i:(?:TCP_)?(?:HIT|MISS|BYPASS|EXPIRED|STALE|UPDATING|REVALIDATED))(?:/\d+)?",
    "id": r"[0-9A-Fa-f]{16,}|[0-9A-Fa-f]{8}(?:-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}",
    "site": rf"{_NAME}:(?:80|443|8080|8443)",
    "host name": rf"{_NAME}(?::\d{{1,5}})?",
    "setting": r"[\w-]+=[^,]*",
    "agent": r"(?![A-Z]/)[A-Za-z][\w.!+ -]*/v?\d+(?![\d/]).*|.*\bMozilla/\d.*|.*(?i:bot|spider|crawler)\b.*",
    "name": r"(?:[a-z_][a-z0-9_-]*|[A-Z]+-?\d+)(?::\d{1,5})?",  # as a machine may have
    "word": r"[\w.@-]+(?::\d{1,5})?",
}
_KIND = re.compile("|".join(f"({pattern})" for pattern in _KINDS.values()), re.ASCII | re.DOTALL)
_KIND_NAMES = list(_KINDS)
_PLAIN_TEXT = frozenset({"name", "word", "text"})
# With those that nginx, IIS, AWS and Cloudflare add.
_STATUSES = {0, -1, *HTTPStatus, 419, 420, 440, 444, 449, 450, 460, 463, 464, *range(494, 500), 509, *range(520, 531)}
_STATUSES |= {561, 598, 599, 999}

_ADDRESSES = frozenset({"address", "address with a port", "list of addresses"})
_HOSTS = frozenset({"site", "host name", "address with a port", "name"})
# What a variable may hold. A client can send anything, so plain text is allowed in most of what it sends.
_HOLDS = {
    "remote_addr": _ADDRESSES | {"host name", "name"},
    "remote_user": _PLAIN_TEXT | {"number", "host name", "id"},
    "request": _PLAIN_TEXT | {"request", "method", "path"},
    "request_method": {"method"} | _PLAIN_TEXT,
    "server_protocol": _PLAIN_TEXT | {"protocol", "decimal", "agent"},
    "proxy_upstream_name": _PLAIN_TEXT | {"host name"},
    "http_referer": {"URL", "host name", "path"},
    "http_user_agent": _PLAIN_TEXT | {"agent", "host name"},
    **dict.fromkeys(
        ("request_uri", *names.PATHS), _PLAIN_TEXT | {"path", "URL", "site", "host name", "address with a port"}
    ),
    **dict.fromkeys(names.FORWARDED_FOR, _ADDRESSES),
    **dict.fromkeys(names.HOSTS, _HOSTS | {"address"}),
}
_NO_PRODUCTS = {"number", "decimal", "address", "id", "TLS setting", "content type", "cache status", "setting"}
FEW = 0.1  # of the lines
PORTS = frozenset({"80", "443", "8080", "8443"})
_PRIVATE = re.compile(r"10\.|127\.|192\.168\.|172\.(?:1[6-9]|2\d|3[01])\.|::1$|f[cd]..:|unix:")
_ORIGIN = re.compile(rf"(https?:)//|//(?:{_NAME}|{_IPV4}|\[{_IPV6}\]|[\w-]+(?=:))(?::\d+)?/")


@lru_cache(maxsize=4096)
def kind_of(value: str) -> str:
    found = _KIND.fullmatch(value[:_LONGEST_READ])
    return _KIND_NAMES[found.lastindex - 1] if found and found.lastindex else "text"


def kinds_of(values: Iterable[str | None]) -> Counter[str]:
    """Absent values are of no kind."""
    return Counter(kind_of(value[:_LONGEST_READ]) for value in values if value is not None and value not in ABSENT)


def are_statuses(values: Sequence[str]) -> bool:
    given = [value for value in values if value not in ABSENT]
    statuses = [value for value in given if re.fullmatch(r"-1|[0-9]{1,3}", value) and int(value) in _STATUSES]
    return len(statuses) * 2 > len(given)


def are_private(addresses: Iterable[str]) -> bool:
    return all(map(_PRIVATE.match, addresses))


def are_seconds(times: Sequence[float]) -> bool:
    """Of numbers with three decimals, which others than nginx use for milliseconds. Most requests take under a
    second, and of ten or more some take under a tenth; hardly any takes under a tenth of a millisecond."""
    return sum(time < 1 for time in times) * 2 >= len(times) and (len(times) < 10 or min(times) < 0.1)


def are_own_machines(addresses: Sequence[str | None], clients: Sequence[str | None]) -> bool:
    """A public client that forwards for a private one is rare. As a rule, that is the server or its upstream."""
    beside = [
        address if address not in ABSENT else None
        for address, client in zip(addresses, clients, strict=True)
        if client and not are_private([client])
    ]
    given = list(filter(None, beside))
    return len(given) * 2 > len(beside) and are_private(part.strip() for each in given for part in each.split(","))


def origins(requests: Iterable[str | None], statuses: Iterable[str | None]) -> dict[str, Any]:
    """A shape's options, if the server writes its own name into the URLs. A few such URLs among plain ones, or
    at most one that is no client error, come from searches for an open proxy, and name other people's sites."""
    urls = [(request or "").split(" ", 2)[:2][-1] for request in requests]
    found = [
        (_ORIGIN.match(url), status)
        for url, status in zip(urls, statuses, strict=False)
        if url.startswith(("/", "http"))
    ]
    served = [origin for origin, status in found if origin and (status or "").startswith(("2", "3", "5"))]
    is_schemeless = not all(origin[1] for origin in served)  # no proxy is asked so
    if (len(served) < 2 and not is_schemeless) or sum(not origin for origin, _ in found) > len(found) * FEW:
        return {}
    return {"absolute_urls": True, "schemeless_urls": is_schemeless}


def misfit(variables: Mapping[str, Sequence[str | None]]) -> str | None:
    """The first variable whose values, over a sample of lines, are not what it means."""
    for name, logged in variables.items():
        values = [value for value in logged if value is not None and value not in ABSENT]
        if values and not _holds(name, values, len(logged)):
            return name
    return None


def _holds(name: str, values: Sequence[str], lines: int) -> bool:
    """Values of another kind may be few, or fewer than the right ones. Junk may be up to half of the lines."""
    if name in ("status", "upstream_status"):
        return are_statuses([value.rpartition(" ")[2] for value in values])  # the last of several upstreams
    if name not in _HOLDS:
        return True
    kinds = kinds_of(values)
    if name == "remote_user" and kinds["number"] == lines:  # as likely a port or a time: some visitors have no login
        return False
    right = sum(kinds[kind] for kind in _HOLDS[name])
    others = sum(count for kind, count in kinds.items() if kind not in _HOLDS[name] | _PLAIN_TEXT)
    if merged := sum(_is_several_fields(name, value[:_LONGEST_READ]) for value in values):
        right, others = max(right - merged, 0), others + merged
    return others <= max(right, lines * FEW) and (len(values) - right) * 2 <= lines


def _is_several_fields(name: str, value: str) -> bool:
    """A forgiving pattern takes a field that it does not expect for part of its neighbour."""
    first = re.match(r'"([^ "]+)" |([^ "]+) ', value) if name == "http_user_agent" else None
    if first and kind_of(first[1] or first[2]) in _NO_PRODUCTS:
        return True
    if name != "remote_user":
        return bool(re.search(r'" (?:"|- )', value)) or (
            name == "request" and bool(re.search(r'HTTP/[\d.]+" |" .*"[A-Z]+ /', value))
        )
    words = value.split()
    if len(words) < 2:
        return value[0] == '"' or value == "|"  # Compose's, after the container's name
    return any(word in ABSENT or word[0] == '"' or kind_of(word.strip("[]()")) not in _PLAIN_TEXT for word in words)
