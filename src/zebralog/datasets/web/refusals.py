"""For lines that fit no format: the closest one, what is amiss, and a `--log-format` that was tried on them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from shlex import quote

import polars as pl

from zebralog.core.errors import UsageError
from zebralog.core.model import NearMiss
from zebralog.datasets.web.fitting import best_fit, best_inferred
from zebralog.datasets.web.parser import WebParser
from zebralog.formats.contents import ISO_TIME, LOCAL_TIME, METHOD
from zebralog.formats.inference import Inferred
from zebralog.formats.json_lines import load
from zebralog.formats.log_format import read_log_format
from zebralog.formats.splitting import split_fields
from zebralog.formats.template import IGNORED, UNREAD
from zebralog.formats.times import read_times
from zebralog.formats.variables import REQUESTS, TIME_PIECES, TIMES
from zebralog.formats.wrappers import Wrapper

_TRIED_LINES = 100
_ALIKE = 0.85  # a maker's format is named only if so many of the fields agree
_STAND_IN = "2000-01-01T00:00:00Z"  # a time that inference knows
_REQUEST = re.compile(rf"\b{METHOD}\b")
_CLOCK = r"\d\d?:\d\d:\d\d(?:[.,]\d+)?"
_ZONE = r"(?: ?(?:[+-]\d\d:?\d\d|UTC|GMT|[AP]M)\b)?"
_WRITTEN_TIME = re.compile(
    rf"(?P<known>{LOCAL_TIME}|{ISO_TIME})"
    rf'|(?<=[\["])[\w ,./-]{{6,30}}?[ :]{_CLOCK}[\w :+-]{{0,15}}(?=[\]"])'
    rf"|(?P<bare>\b\d{{1,4}}[-/.]\w{{1,3}}[-/.]\d{{1,4}}(?P<gap>[ ,_-]{{1,3}}){_CLOCK}(?P<zone>{_ZONE}))"
)
# Splunk's names, and nginx's own. Inference takes a key only where it is sure; a proposal is for the user to check.
_KEYS = {
    "request_method": ("http_method", "verb"),
    "uri": ("uri_path",),
    "args": ("uri_query", "query_string", "query", "args"),
    "remote_addr": ("src_ip",),
    "status": ("http_status",),
    "body_bytes_sent": ("bytes_out",),
    "host": ("site",),
}
_SECRET = re.compile(r"(?i)cookie|auth|token|secret|passw|session|api.?key")

Samples = Iterable[tuple[str, str]]  # a format's name, and a line of it


def near_miss(sample: Sequence[str], combined: WebParser, samples: Samples) -> NearMiss:
    sample = sample[:_TRIED_LINES]
    requests = [line for line in sample if _REQUEST.search(line)]
    found = _inferred(sample) or _inferred([_respelled(line) for line in requests])
    if not found:
        return _without_design(requests, combined) or NearMiss(sample[0], combined, "none is close", None)
    inferred, fitted = found[0], replace(combined.fitted, wrapper=found[1])
    template = _template(inferred, requests)
    read = _lines_read(template, sample, combined.rules.timezone)
    doubt = inferred.doubt or "most lines are of other designs"
    if _STAND_IN in inferred.fields[_time_place(inferred)].values:
        doubt = "its time is spelled otherwise" if read else "its time cannot be read without a pattern"
    remedy = f"if these are its fields, load it with --log-format {quote(template)}"
    if not read:
        remedy = "give the server's own --log-format; Apache's notation takes any time, as in %{%d/%m/%Y %T}t"
    cause = f"the closest is {_closest(inferred, samples)}, but {doubt}"
    return NearMiss([*read, *requests, *sample][0], replace(combined, fitted=fitted), cause, remedy)


def _inferred(lines: Sequence[str]) -> tuple[Inferred, Wrapper | None] | None:
    if not (found := best_inferred(lines)):
        return None
    inferred, places = found[0], dict(found[0].places)
    for name, keys in _KEYS.items():
        keyed = (at for at, field in enumerate(inferred.fields) if field.key[:-1].lower() in keys)
        if name not in places and (free := [at for at in keyed if at not in places.values()]):
            places[name] = free[0]
    if places.keys().isdisjoint(REQUESTS):
        return None
    return replace(inferred, places=places), found[1]


def _respelled(line: str) -> str:
    """With a time that inference knows, and without the padding that lines its fields up."""
    return re.sub("  +", " ", _WRITTEN_TIME.sub(lambda time: time["known"] or _STAND_IN, line, count=1))


def _time_place(inferred: Inferred) -> int:
    return next(at for name, at in inferred.places.items() if name in TIMES)


def _template(inferred: Inferred, lines: Sequence[str]) -> str:
    def unread(variable: re.Match[str]) -> str:
        field = inferred.fields[int(variable[1]) - 1]
        if set(field.values) == {"|"}:
            return "|"
        return f"${{{IGNORED}}}" if _SECRET.search(field.key) else variable[0]

    template = re.sub(rf"\${UNREAD}(\d+)", unread, inferred.template)
    if _STAND_IN not in inferred.fields[_time_place(inferred)].values:
        return template
    time = next(filter(None, map(_WRITTEN_TIME.search, lines)))
    day, clock, zone = (f"${name}" for name in TIME_PIECES)
    pieces = day
    if time["bare"]:
        pieces += time["gap"] + clock + (f" {zone}" if time["zone"].startswith(" ") else "")
    return template.replace("$time_iso8601", pieces)


def _lines_read(template: str, sample: Sequence[str], timezone: str) -> list[str]:
    """None, unless it reads most of the lines with a request, and the time of each line that it fits."""
    try:
        shape = read_log_format(template)
    except UsageError:
        return []
    lines = pl.DataFrame({"raw": sample}).with_row_index()
    wrapper = best_fit([shape], sample)[1].wrapper
    found = shape.extract(wrapper.unwrap(lines, "utf-8") if wrapper else lines, "utf-8")
    if len(found) * 2 <= sum(bool(_REQUEST.search(line)) for line in sample):
        return []
    pieces = [name for name in dict.fromkeys((*TIMES, *TIME_PIECES)) if name in found]
    times = read_times(found.select(pl.concat_str(pieces, separator=" ")).to_series(), timezone)
    return [] if times.has_nulls() else [sample[index] for index in found["index"].sort()]


def _without_design(requests: Sequence[str], combined: WebParser) -> NearMiss | None:
    if not requests:
        return None
    if load(line := requests[0]):
        cause = "the closest is nginx-json, but no keys are clearly the time, the request and the status"
        return NearMiss(line, combined, cause, None)
    if not (found := _inferred([f"{_STAND_IN} {_respelled(line)}" for line in requests])):
        return None
    closest = f"the closest is {_closest(found[0], ())}, but"
    if re.search(rf"(?<![\w:]){_CLOCK}|\d{{10}}", line):
        remedy = "if the lines have a day with its year, give --log-format with their time, as in %{%d/%m/%Y %T}t"
        return NearMiss(line, combined, f"{closest} no field is clearly a day and a time", remedy)
    cause = f"{closest} its lines have no time, so no --log-format can read them"
    return NearMiss(line, combined, cause, "have the server write a format with a time, such as combined")


def _closest(inferred: Inferred, samples: Samples) -> str:
    def likeness(line: str) -> float:
        others = [field.kind for field in split_fields([line], inferred.separator)[0]]
        return SequenceMatcher(None, kinds, others, False).ratio()

    kinds = [field.kind for field in inferred.fields]
    usual = "combined" if "http_user_agent" in inferred.places else "common"
    ratio, name = max(((likeness(line), name) for name, line in samples), key=lambda each: each[0], default=(0, usual))
    return name if ratio >= _ALIKE else usual
