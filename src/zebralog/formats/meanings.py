"""Which keys of a home-made JSON log mean what their names suggest, told by their values."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from zebralog.formats.variables import CLIENTS

_IP = (
    r"(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}(?::[0-9]+)?|\[?[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]+(?:%\w+)?(?:\]:?[0-9]*)?)"
)
_URL = r"(?!/.*/logs?/.*log$)(?:/|[a-z]+://|\*$).*"  # a shipper's `path` names the log file
_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_LOOKS = {
    name: re.compile(pattern, re.DOTALL)
    for name, pattern in {
        "time_iso8601": r"(?=.*[0-9]{4}).*[0-9]:[0-9].*|[0-9]{9,19}(?:\.[0-9]*)?|[0-9]\.[0-9]+[eE]\+?[0-9]+",
        "date": r"[0-9]{4}[-/.][0-9]{1,2}[-/.][0-9]{1,2}",
        "clock": r"[0-9]{1,2}:[0-9]{2}:.*",
        "remote_addr": rf"(?:unknown, *)*{_IP}(?: *,.*)?|unix:.*|localhost|[\w-]+(?:\.[\w-]+)+\.[a-z]+",
        "request": r"[A-Za-z_-]+ +(?:/|\*|\S+:).*|.*[\x00-\x1f\\].*",
        "request_method": r"[A-Z_-]+|(?i:get|head|post|put|patch|delete|options)",
        "request_uri": _URL,
        "uri": _URL,
        "args": r"\S+",
        "server_protocol": r"[A-Za-z]+/[0-9.]+",
        "status": r"[1-9][0-9]{2}|00[09]",
        "body_bytes_sent": r"-?[0-9]+",
        "host": r"[\w.:*\[\]-]+",
        "http_x_forwarded_for": rf".*{_IP}.*",
        "request_time_ms": _NUMBER,
        "request_time_us": _NUMBER,
        "request_time_ns": _NUMBER,
    }.items()
}
_LONGEST = 500  # characters of a value that are looked at
_WITH_UNIT = re.compile(r"(?:[0-9.]+(?:h|m|[mnuµμ]?s))+")
_AS_NGINX_WRITES = re.compile(r"[0-9]{1,6}\.[0-9]{1,3}")
_NGINX_TIMES = ("request_time", "responsetime", "generation_time_milli")
_NGINX_KEY = re.compile(r"upstream.*|http_(?:user_agent|referer)|body_bytes_sent|time_local|time_iso8601")
# These may hold anything.
_SENT_BY_CLIENTS = re.compile(r"http_(?:host|x_forwarded_for)|request_(?:method|uri)|query_string")
_ANY_UNIT = ("duration", "latency", "elapsed")
_SHIPPERS_MARKS = {"source_type", "ecs", "@metadata"}  # Vector and Filebeat add their own time and host to a record
_AFTER_THE_CLIENT = {"ident", "identity", "user-identifier", "user"}  # in the common log format


def meant(keys: Sequence[tuple[str, str]], records: Sequence[Mapping[str, Any]]) -> list[tuple[str, str]]:
    """The variables and their keys, without each key none of whose values is what its variable means."""
    spelled = {key for record in records for key in record}
    is_nginx = any(map(_NGINX_KEY.fullmatch, spelled))
    values = {key: _values(key, records) for _, key in keys if key in spelled}
    found = [(name, key) for name, key in keys if not values.get(key) or _means(name, key, values[key], is_nginx)]
    # A key that comes only later in the log cannot show its unit.
    found = [(name, key) for name, key in found if name != "request_time" or key in (*spelled, *_NGINX_TIMES)]
    if is_nginx and ("uri", "request") not in found:  # however odd the sampled requests were
        found += [pair for pair in keys if pair == ("request", "request")]
    lines = {key for name, key in found if name == "request"}
    found = [(name, key) for name, key in found if name == "request" or key not in lines]
    if spelled & _SHIPPERS_MARKS:
        found = [pair for pair in found if pair[1] != "host"]
        found.sort(key=lambda pair: pair[1] in ("@timestamp", "timestamp"))
    hosts = values.get("host")
    has_client = any(name in CLIENTS and key in spelled for name, key in found)
    if hosts and not has_client and all(re.fullmatch(_IP, host) for host in hosts):
        # The common log format calls its client the host. Elsewhere the address may be the server's.
        found = [pair for pair in found if pair != ("host", "host")]
        if spelled & _AFTER_THE_CLIENT:
            found.append(("remote_addr", "host"))
    return found


def _values(key: str, records: Sequence[Mapping[str, Any]]) -> set[str]:
    values = (record.get(key) for record in records)
    return {value[:_LONGEST] if isinstance(value, str) else "{ }" for value in values if value is not None} - {"", "-"}


def _means(name: str, key: str, values: set[str], is_nginx: bool) -> bool:
    if values == {"{ }"}:  # only objects, lists and booleans
        return False
    if name != "request_time":
        return bool(_SENT_BY_CLIENTS.fullmatch(key)) or name not in _LOOKS or any(map(_LOOKS[name].fullmatch, values))
    # Others log milliseconds or microseconds under the same names, so bare numbers count only as nginx writes them.
    by_nginx = key in _NGINX_TIMES or (is_nginx and key.lower() not in _ANY_UNIT)
    if not (values := values - {"0"}):
        return by_nginx
    return all(map(_WITH_UNIT.fullmatch, values)) or (by_nginx and any(map(_AS_NGINX_WRITES.fullmatch, values)))
