"""Splits the lines of an access log of unknown design into fields."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from zebralog.formats.contents import ABSENT, ISO_TIME, LOCAL_TIME, METHOD, kinds_of
from zebralog.native.cutting import MOST_FIELDS

SEPARATORS = ("\t", " | ", "|", ";", ",", " ")
_FEWEST_FIELDS = 4
_LONGEST_LINE = 10_000
# What home-made formats write before a value, by the variable that it names.
_KEYS = {
    "remote_addr": "remote_addr client client_ip clientip ip remote_ip remote src",
    "http_x_forwarded_for": "xff x_forwarded_for http_x_forwarded_for forwarded_for forwardedfor x_forwarded fwd "
    "cf_connecting_ip http_cf_connecting_ip",
    "remote_user": "remote_user user",
    "time": "time time_local time_iso8601 timestamp ts date msec",
    "request": "request req",
    "request_method": "request_method method",
    "request_uri": "request_uri uri url path",
    "server_protocol": "server_protocol protocol proto",
    "status": "status code status_code",
    "body_bytes_sent": "body_bytes_sent bytes_sent bytes size body_bytes",
    "http_referer": "http_referer http_referrer referer referrer ref",
    "http_user_agent": "http_user_agent user_agent useragent ua agent",
    "host": "host http_host vhost server_name domain",
    "request_time": "rt request_time req_time reqtime",
}
_NAMED = {key: name for name, keys in _KEYS.items() for key in keys.split()}
_CLOSINGS = {'"': '"', "[": "]", "(": ")", "": ""}


@dataclass(frozen=True)
class LogField:
    """One place in the lines, with what each of them has there."""

    gap: str  # the separator before it
    key: str  # with its = or :
    opening: str
    values: tuple[str, ...]

    @property
    def closing(self) -> str:
        return _CLOSINGS[self.opening]

    @property
    def named(self) -> str | None:
        """The variable that its key stands for."""
        return _NAMED.get(self.key[:-1].lower().replace("-", "_"))

    @cached_property
    def kinds(self) -> Counter[str]:
        return kinds_of(self.values)

    @cached_property
    def kind(self) -> str:
        """That of most values. Where one line has a list, another has a single address."""
        if not self.kinds:
            return "empty"
        kind = self.kinds.most_common(1)[0][0]
        if kind == "address" and self.kinds["list of addresses"]:
            return "list of addresses"
        return "agent" if kind in ("name", "word", "text") and self.kinds["agent"] * 4 >= self.kinds.total() else kind

    @property
    def has_gaps(self) -> bool:
        return not ABSENT.isdisjoint(self.values)


def split_fields(lines: Sequence[str], separator: str) -> tuple[list[LogField], list[int]]:
    """The fields of the lines that have the commonest punctuation, and which lines those are."""
    groups = defaultdict(list)
    for at, line in enumerate(lines):
        if found := split_line(line, separator):
            groups[tuple(field[:3] for field in found)].append((at, [field[3] for field in found]))
    if not groups:
        return [], []
    marks, group = max(groups.items(), key=lambda item: len(item[1]))
    columns = zip(*(values for _, values in group), strict=True)
    return [LogField(*mark, values) for mark, values in zip(marks, columns, strict=True)], [at for at, _ in group]


def split_line(line: str, separator: str) -> list[tuple[str, str, str, str]]:
    """Gap, key, opening and value of each field; none if a quote is left open, or if they are too few or too many."""
    if line.count(separator) < _FEWEST_FIELDS - 1 or len(line) > _LONGEST_LINE:
        return []
    line = line.rstrip(" ")
    fields, at, pattern = [], 0, _field_pattern(separator)
    while at < len(line):
        if not (found := pattern.match(line, at)) or found.end() == at:
            return []
        opening = ("", "", "", '"', "[", "(", "", "")[found.lastindex or 0]
        fields.append((found[1], found[2] or "", opening, found[found.lastindex or 0]))
        at = found.end()
    return fields if _FEWEST_FIELDS <= len(fields) < MOST_FIELDS else []


@cache
def _field_pattern(separator: str) -> re.Pattern[str]:
    gap = " +" if separator == " " else re.escape(separator)
    end = f"(?={gap}|$)"
    key = rf'[A-Za-z][\w-]{{0,39}}(?:=(?!=|{gap}|$)|:(?="))|(?:{"|".join(_NAMED)}):(?!//)'
    # An agent without quotes can be told only at the line's end.
    agent = r"Mozilla/\d\.\d(?: \([^()\"]*\)| [A-Za-z][\w.-]*/[\w.]+| (?:Mobile|like|Gecko|Safari))*$"
    listed = r'[^ ",]+(?:(?:, | : )[^ ",]+)+'
    spaced = rf'{LOCAL_TIME}|{ISO_TIME}|{METHOD} [^ "]+ HTTP/[\d.]+|{agent}|{listed}|(?:[\d.]+|-) ms'
    bare = rf'(?:{spaced}){end}|[^ "]+' if separator == " " else rf'(?!")(?:(?!{gap}).)*'
    return re.compile(
        rf'(^|{gap}|(?<="))({key})?(?:"((?:[^"\\]|\\.)*)"|\[([^\]"]*)\]{end}|\(([^()"]*)\){end}|({bare}){end})',
        re.ASCII,
    )
