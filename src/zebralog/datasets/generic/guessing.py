"""What kind of structured log some lines are, and where its time is."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import polars as pl

from zebralog.core.declaration import LogFormat
from zebralog.core.errors import ZebraError, suggest
from zebralog.datasets.generic.columns import read_time_texts, spelled
from zebralog.datasets.generic.formats import unwrapped
from zebralog.datasets.generic.unread_times import is_serial, is_time_like, why_unread
from zebralog.formats.naming import plain_name
from zebralog.formats.records import KeyedRecords, check_width, lines_of
from zebralog.formats.records.delimited import TOP_LINES, Delimited, fields_of, is_header, records_in
from zebralog.formats.records.json_objects import JsonObjects
from zebralog.formats.records.logfmt import Logfmt
from zebralog.formats.separators import SEPARATORS, guess_separator
from zebralog.formats.wrappers import Affixes
from zebralog.formats.written_times import CLOCK

KINDS = {"json": "JSON Lines", "logfmt": "logfmt", "csv": "CSV"}

_GLANCED_LINES, _MOST_REQUIRED = 200, 12
_TIME_NAMES = ("time", "timestamp", "ts", "t", "datetime", "date_time", "event_time", "时间", "date", "日期")
_NAMED_LIKE_A_TIME = re.compile(r"time|date|epoch|created|(?:^|_)(?:ts|at)(?:_|$)|createdat|时间|日期")
_CLOCK = rf"(?i)^{CLOCK}(?: ?[a-z+-][a-z0-9:+-]*)?$"
_NO_DAY_ALONE = r"[0-9][:时点時][0-9]|^[0-9]{9}"
_CLOCKS = (" %H:%M:%S%.f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", " %H:%M:%S%.f %z", "")
# As seconds since 1970, 2025030310 would lie in 2034.
_HOUR_IN_DIGITS = r"^20[0-9]{2}(?:0[1-9]|1[0-2])[0-3][0-9][0-2][0-9]$"
_DAYS = {
    r"^\d\d?/\d\d?/\d{4}": ("%d/%m/%Y", "%m/%d/%Y"),
    r"^\d\d?-\d\d?-\d{4}": ("%d-%m-%Y", "%m-%d-%Y"),
    r"^\d\d?\.\d\d?\.\d{4}": ("%d.%m.%Y",),
    r"^(?:19|20)\d{6}(?:$| )": ("%Y%m%d",),
    _HOUR_IN_DIGITS: ("%Y%m%d%H",),
    r"^(?:19|20)\d{10}$": ("%Y%m%d%H%M",),
    r"^(?:19|20)\d{12}$": ("%Y%m%d%H%M%S",),
}


def structure_of(lines: Sequence[str], encoding: str, whole: frozenset[str]) -> tuple[LogFormat, KeyedRecords] | None:
    """The kind that reads most of the lines, and what it reads."""
    for wrapper, glanced in unwrapped(tuple(line for line in lines[:_GLANCED_LINES] if line.strip())):
        for format, reader in ((LogFormat("json"), JsonObjects(whole)), (LogFormat("logfmt"), Logfmt())):
            read = reader.read(lines_of(glanced), encoding).index
            if len(read) * 2 >= max(len(glanced), 1) and not (read[0] and _quoting_separator(lines)):
                inner = [text for line in lines if (text := wrapper.inner(line))] if wrapper else lines
                if not isinstance(wrapper, Affixes) or len(inner) * 2 >= len(lines):
                    return format, reader.read(lines_of(inner), encoding)
    if not (table := _table(lines)):
        return None
    fitted, first = next(table.split("".join(f"{line}\n" for line in lines).encode(), "utf-8"))
    return LogFormat("csv", separator=table.separators), fitted.read(lines_of(first.decode().split("\n")), encoding)


def _quoting_separator(lines: Sequence[str]) -> str | None:
    """Of a table whose first lines lie mostly inside quoted fields, whatever those look like."""
    for separator in SEPARATORS:
        records = [*islice(records_in(lines, separator), TOP_LINES)]
        rows = [fields_of(record, separator) for record in records]
        widths = {len(row) for record, row in zip(records, rows, strict=True) if "\n" not in record and is_header(row)}
        inside = sum(record.count("\n") for record, row in zip(records, rows, strict=True) if len(row) in widths)
        if inside >= len(records):
            return separator
    return None


def _table(lines: Sequence[str]) -> Delimited | None:
    """Its header is the fullest of the first rows that could be one."""
    top = [line for line in lines[:_GLANCED_LINES] if line.strip()]
    if not (separator := _quoting_separator(lines) or guess_separator(top)):
        return None
    top = [
        record.replace("\n", " ") for record in islice(records_in(lines, separator), _GLANCED_LINES) if record.strip()
    ]
    rows = (fields_of(line, separator) for line in top[:TOP_LINES])
    header = max(filter(is_header, rows), key=lambda names: sum(map(bool, names)), default=None)
    check_width(header or ())
    return Delimited(next(filter(None, header)), separator).fitted(top) if header else None


def with_time(
    format: LogFormat, records: KeyedRecords, given: str | None, time_format: str | None, timezone: str
) -> LogFormat:
    """`given` is the time's key, or those of the date and the clock with a comma between."""
    values = {key: texts.head(5000).replace("", None) for key, texts in records.values.items()}
    clocks = [key for key, texts in values.items() if _mostly(texts.str.contains(_CLOCK))]
    if given:
        named = [given] if spelled(records, given) else given.split(",")
        for name in named:
            if not spelled(records, name):
                raise ZebraError(f"has no column {name!r} for --time", suggest(name, values))
        keys = [spelled(records, name) or name for name in named]
    else:
        keys = [_time_key(values, time_format, timezone)]
    is_a_day = not re.search("%[HITRs]", time_format or "") and not _mostly(values[keys[0]].str.contains(_NO_DAY_ALONE))
    if len(keys) == 1 and is_a_day and (clocks := [key for key in clocks if plain_name(key) in _TIME_NAMES] or clocks):
        keys += clocks if len(clocks) == 1 else []
    texts = pl.select(pl.concat_str([values[key] for key in keys], separator=" ")).to_series().drop_nulls()
    spellings = _spellings(texts, time_format, timezone)
    example = repr(texts[0][:60]) if len(texts) else "nothing"
    if not spellings:
        cause, remedy = why_unread(texts, time_format)
        raise ZebraError(f"{keys[0]} holds {example}, {cause}", remedy)
    if spellings[1:]:
        remedy = "give " + " or ".join(f"--time-format '{each}'" for each in spellings)
        raise ZebraError(f"{keys[0]} holds dates such as {example}, which may have the day or the month first", remedy)
    usual = [key for key, texts in records.values.items() if format.kind == "csv" or not texts.has_nulls()]
    usual = [key for key in usual if key not in keys and not re.fullmatch(r"column_\d+", key)]
    in_utc, in_zone = (read_time_texts(texts, zone, spellings[0]).count() for zone in ("UTC", timezone))
    if in_utc < in_zone or "%Z" in (spellings[0] or ""):  # later files will name the zone in the same way
        format = replace(format, timezone=timezone)
    return replace(format, time=keys, time_format=spellings[0], requires=usual[:_MOST_REQUIRED])


def _time_key(values: dict[str, pl.Series], time_format: str | None, timezone: str) -> str:
    """The one with a usual name, or the only one. A number counts only if its name says so, as an id may look alike."""

    def holds_times(key: str) -> bool:
        texts, some = values[key], values[key].drop_nulls().head(100)
        return (
            texts.count() * 2 > len(texts)
            and bool(_NAMED_LIKE_A_TIME.search(plain_name(key)) or key == "t" or texts.str.contains("[^0-9.]").any())
            and bool(is_time_like(some) or _spellings(some, time_format, timezone))
        )

    usual = [key for name in _TIME_NAMES for key in values if plain_name(key) == name]
    if key := next(filter(holds_times, usual), None):  # before the others are tried, which is slow in a wide table
        return key
    timed = [*filter(holds_times, values)] or [
        key for key in values if _NAMED_LIKE_A_TIME.search(plain_name(key)) and is_serial(values[key])
    ]
    if key := next((key for key in usual if key in timed or not timed), None):
        return key
    timed = [key for key in timed if _spellings(values[key].drop_nulls().head(100), time_format, timezone)] or timed
    if len(timed) == 1:
        return timed[0]
    cause = "has several columns of times" if timed else "has no column that is clearly the time"
    raise ZebraError(cause, f"name it with --time COLUMN, one of: {', '.join((timed or [*values])[:20])}")


def _spellings(texts: pl.Series, time_format: str | None, timezone: str) -> list[str | None]:
    """Those that read the most of the texts, if they read most. None stands for the ones that need no telling."""
    if texts.is_empty() or not texts.str.contains(r"\d").any():
        return []
    counts = {}
    untold = [] if _mostly(texts.str.contains(_HOUR_IN_DIGITS)) else [None]
    for spelling in [time_format] if time_format else [*untold, *_likely(texts)]:
        try:
            counts[spelling] = read_time_texts(texts, timezone, spelling).count()
        except pl.exceptions.PolarsError:
            raise ZebraError(f"{spelling!r} is no time format", "write it as in '%d/%m/%Y %H:%M:%S'") from None
    most = max(counts.values())
    best = [spelling for spelling, count in counts.items() if count == most and count * 2 >= len(texts)]
    by_order = {each[:2] if each else None: each for each in reversed(best)}
    return [None] if None in best else [each for each in best if each in by_order.values()]


def _likely(texts: pl.Series) -> Iterator[str]:
    for pattern, days in _DAYS.items():
        if _mostly(texts.str.contains(pattern)):
            yield from (day + clock for day in days for clock in (("",) if "%Y%m" in day else _CLOCKS))


def _mostly(truths: pl.Series) -> bool:
    return truths.sum() * 2 > truths.count()
