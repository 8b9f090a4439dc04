"""Batches as CSV, JSON Lines or a fixed layout."""

import io
from collections.abc import Iterator

import polars as pl

from zebralog.core.declaration import ExportLayout
from zebralog.core.frames import mended
from zebralog.enrich.countries import country_name
from zebralog.io.row_text import FORMULA_START, HARMLESS
from zebralog.outputs.export.batches import Batches

_ISO_8601 = "%Y-%m-%dT%H:%M:%S%.f%:z"
_ABSENT = "-"
# Every control character, and whatever else some reader takes for a line's end.
_BREAKING = [*map(chr, range(32)), "\x7f", "\x85", "\u2028", "\u2029"]


def csv_text(batches: Batches) -> Iterator[bytes]:
    def lines(frame: pl.DataFrame) -> bytes:
        frame = with_json_for_nested(frame)
        frame = frame.with_columns(_defused(column) for column in frame if column.dtype == pl.String)
        out = io.BytesIO()
        _with_text_times(frame, _ISO_8601).write_csv(out, include_header=False, line_terminator="\r\n")
        return out.getvalue()

    yield lines(pl.DataFrame([batches.schema.names()], orient="row"))
    yield from map(lines, map(with_plain_numbers, batches.frames))


def json_lines(batches: Batches) -> Iterator[bytes]:
    for frame in batches.frames:
        out = io.BytesIO()
        _with_text_times(with_plain_numbers(frame), _ISO_8601).write_ndjson(out)
        yield out.getvalue()


def layout_text(batches: Batches, layout: ExportLayout) -> Iterator[bytes]:
    for frame in batches.frames:
        if layout.country_names:
            names = {code: country_name(code, layout.country_names) for code in frame["country"].drop_nulls().unique()}
            frame = frame.with_columns(pl.col("country").replace(names))
        texts = [column for column in frame if column.dtype == pl.String]
        frame = frame.with_columns(_escaped(column, '"' if column.name in layout.quoted else "") for column in texts)
        frame = frame.with_columns(('"' + pl.col(name).fill_null(_ABSENT) + '"').alias(name) for name in layout.quoted)
        frame = frame.with_columns(pl.col(pl.Float64).cast(pl.String).str.strip_suffix(".0"))  # Hive's integers
        out = io.BytesIO()
        _with_text_times(frame, "%Y-%m-%d %H:%M:%S").write_csv(
            out, include_header=False, separator=layout.separator, quote_style="never", null_value=_ABSENT
        )
        yield out.getvalue()


def with_plain_numbers(frame: pl.DataFrame) -> pl.DataFrame:
    """What is not finite is absent, as in reports."""
    floats = [pl.col(name) for name, dtype in frame.schema.items() if dtype.is_float()]
    return frame.with_columns(pl.when(number.is_finite()).then(number) for number in floats)


def with_json_for_nested(frame: pl.DataFrame) -> pl.DataFrame:
    def encoded(name: str) -> pl.Expr:
        text = pl.struct(v=name).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
        return pl.when(pl.col(name).is_not_null()).then(text).alias(name)

    return frame.with_columns(encoded(name) for name, dtype in frame.schema.items() if dtype.is_nested())


def _with_text_times(frame: pl.DataFrame, pattern: str) -> pl.DataFrame:
    def spelled(times: pl.Series) -> pl.Series:
        # Spelling a time is slow, and neighbours mostly share theirs.
        starts = times.ne_missing(times.shift()).scatter(0, True)
        return times.filter(starts).dt.to_string(pattern).gather(starts.cum_sum() - 1)

    return frame.with_columns(spelled(column) for column in frame if column.dtype == pl.Datetime and len(column))


def _defused(texts: pl.Series) -> pl.Series:
    def defuse(suspects: pl.Series) -> pl.Series:
        return suspects.zip_with(suspects.str.contains(HARMLESS), "'" + suspects)

    return mended(texts, texts.str.contains(FORMULA_START), defuse)


def _escaped(texts: pl.Series, quote: str) -> pl.Series:
    """As nginx writes such bytes: `\\x0A`."""
    codes = {mark: "".join(f"\\x{byte:02X}" for byte in mark.encode()) for mark in [*_BREAKING, *quote]}
    return mended(texts, texts.str.contains(f"[{''.join(codes)}]"), lambda found: found.str.replace_many(codes))
