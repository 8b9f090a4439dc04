"""Times as logs spell them."""

import re
from datetime import UTC, datetime, timedelta
from functools import cache

import polars as pl

from zebralog.formats.written_times import written_parts
from zebralog.native.dictionaries import per_distinct

_EARLIEST, _LATEST = datetime(1971, 1, 1, tzinfo=UTC), datetime(2200, 1, 1, tzinfo=UTC)
_TIME = pl.Datetime("us", "UTC")
_text = pl.col("text")

_WITH_OFFSET = ("%d/%b/%Y:%H:%M:%S %z", "%Y-%m-%dT%H:%M:%S%.f%#z", "%d/%b/%Y:%H:%M:%S%.f %z")
_WITHOUT = ("%Y-%m-%d %H:%M:%S%.f", "%d/%b/%Y:%H:%M:%S%.f", "%Y-%m-%dT%H:%M:%S%.f")
_CLOCK_PARTS = r"%[-_0.:#0-9]*[HIklMSfpPRTXrcszZ+]"


def read_times(texts: pl.Series, timezone: str, pattern: str | None = None, *, days_alone: bool = False) -> pl.Series:
    """In UTC; NULL where the text is no time. `timezone` reads those without an offset.

    `pattern` is a strftime pattern, for a spelling that a format declares itself. If it is of the day alone, any
    clock may follow. With `days_alone`, a day without a clock is its first moment.
    """

    def read(distinct: pl.Series) -> pl.DataFrame:
        frame = distinct.alias("text").to_frame()
        times = pl.Series(texts.name, dtype=_TIME).extend_constant(None, len(distinct))
        for spelling in _spellings(timezone, pattern):
            missing = (times.is_null() & distinct.is_not_null()).arg_true()
            if missing.is_empty():
                break
            times.scatter(missing, frame[missing].select(spelling).to_series())
        else:
            missing = (times.is_null() & distinct.str.contains("[^0-9]")).arg_true()
            if len(missing) and not re.search(_CLOCK_PARTS, pattern or ""):
                parts = written_parts(distinct.gather(missing), pattern, days_alone=days_alone)
                times.scatter(missing, _in_utc(parts, timezone))
        return times.to_frame().select(pl.when(pl.first().is_between(_EARLIEST, _LATEST)).then(pl.first()))

    return per_distinct(texts, read).to_series()


@cache
def _spellings(timezone: str, pattern: str | None) -> list[pl.Expr]:
    if pattern and re.search(r"%(?:[:#]*z|[s+])", pattern):
        return [_with_offset(_text, pattern)]
    if pattern:  # of the names that %Z gives, only these mean one thing everywhere
        in_utc = pl.when(_text.str.contains(r"\b(?:UTC|GMT)\b")).then(_text)
        local = _local(_text, pattern, timezone)
        return [_local(in_utc, pattern, "UTC"), local] if "%Z" in pattern else [local]
    return [
        *(_with_offset(_text, spelling) for spelling in _WITH_OFFSET),
        *(_local(_text, spelling, timezone) for spelling in _WITHOUT),
        _since_epoch(),
    ]


def _with_offset(text: pl.Expr, pattern: str) -> pl.Expr:
    return text.str.to_datetime(pattern, time_unit="us", time_zone="UTC", strict=False, cache=False)


def _local(text: pl.Expr, pattern: str, timezone: str) -> pl.Expr:
    return _placed(text.str.to_datetime(pattern, time_unit="us", strict=False, cache=False), timezone)


def _placed(wall: pl.Expr, timezone: str) -> pl.Expr:
    wall = pl.when(wall.dt.year().is_between(_EARLIEST.year, _LATEST.year)).then(wall)

    def placed(time: pl.Expr) -> pl.Expr:
        return time.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null").dt.convert_time_zone(
            "UTC"
        )

    hour = timedelta(hours=1)
    return pl.coalesce(placed(wall), placed(wall - hour) + hour)  # a clock that had not gone forward yet


def _since_epoch() -> pl.Expr:
    """Seconds, milliseconds, microseconds or nanoseconds, told by size."""
    number = pl.when(_text.str.contains(r"^(\d{9,10}|\d{13}|\d{16}|\d{19})(\.\d*)?$|^\d\.\d+[eE]\+?\d+$")).then(_text)
    value = number.cast(pl.Float64, strict=False)
    scale = pl.when(value < 1e11).then(1e6).when(value < 1e14).then(1e3).when(value < 1e17).then(1.0).otherwise(1e-3)
    return (value * scale).round().cast(pl.Int64, strict=False).cast(_TIME)


def _in_utc(parts: pl.DataFrame, timezone: str) -> pl.Series:
    """A name such as CST stands for several zones, so it is read only if `timezone` has it at that time."""
    wall, offset, zone = pl.col("wall"), pl.col("offset"), pl.col("zone")
    parts = parts.with_columns(pl.when(wall.dt.year().is_between(_EARLIEST.year, _LATEST.year)).then(wall))
    options = [
        pl.when(offset.abs() <= 18 * 60).then((wall - pl.duration(minutes=offset)).dt.replace_time_zone("UTC")),
        pl.when(offset.is_null(), zone.is_null()).then(_placed(wall, timezone)),
    ]
    for turn in ("earliest", "latest") if parts["zone"].count() else ():
        local = wall.dt.replace_time_zone(timezone, ambiguous=pl.lit(turn), non_existent="null")
        options.append(pl.when(local.dt.strftime("%Z") == zone).then(local.dt.convert_time_zone("UTC")))
    return parts.select(pl.coalesce(options)).to_series()
