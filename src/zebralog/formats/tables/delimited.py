"""Reads delimited text into a grid."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

import polars as pl

from zebralog.core.errors import UsageError, ZebraError
from zebralog.formats.separators import MAX_LINE_CHARACTERS, SEPARATORS, guess_separator
from zebralog.formats.tables.grid import HEADER_ROWS, LINE, Grid, Header, Recogniser, check_size, find_header

BATCH_ROWS = 5_000


def read_delimited(data: bytes, source: str, encoding: str, recognise: Recogniser) -> Grid | None:
    """The delimiter is the one that gives the best header."""
    lines = _decode(data, source, encoding)
    declared = re.match(r'"?sep=(.)', lines[0], re.IGNORECASE)
    among = declared[1] if declared and declared[1] != '"' else SEPARATORS

    def strength(lines: Sequence[str], delimiter: str) -> tuple[int, ...]:
        header = find_header(_top_rows(lines, delimiter), recognise)
        return header.strength if header else ()

    delimiter = guess_separator(lines, strength, among)
    if not delimiter or not (header := find_header(_top_rows(lines, delimiter), recognise)):
        return None
    return Grid(source, header, _frame(_records(lines, delimiter, header, source), header, source), delimiter == ";")


def _decode(data: bytes, source: str, encoding: str) -> list[str]:
    remedy = "pass --encoding gb18030 for a CSV saved by Chinese Excel, or --encoding utf-16 for 'Unicode text'"
    try:
        text = data.decode(encoding)
    except LookupError:
        raise UsageError(f"there is no text encoding {encoding!r}", remedy) from None
    except UnicodeError as error:
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise ZebraError(f"the file is not {encoding} text", remedy, f"{source}:{line}") from None
    if "\0" in text:
        raise ZebraError(f"the file holds NUL bytes, so it is not {encoding} text", remedy, source)
    check_size(max(text.count("\n"), text.count("\r")), 1, source)
    if len(text) > MAX_LINE_CHARACTERS and re.search(rf"(?<![^\r\n])[^\r\n]{{{MAX_LINE_CHARACTERS + 1}}}", text):
        raise ZebraError(
            f"a line has over {MAX_LINE_CHARACTERS:,} characters", "check that it is the right file", source
        )
    # The extra line makes a quote left open on the last row span lines, like any other.
    return [*io.StringIO(text.removeprefix("\ufeff"), newline=None), "\n"]


def _top_rows(lines: Sequence[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(lines[:HEADER_ROWS], delimiter=delimiter, skipinitialspace=True)
    with suppress(csv.Error):  # may be the wrong delimiter; with the right one, the full read reports it
        for row in reader:
            yield reader.line_num, row


def _records(lines: list[str], delimiter: str, header: Header, source: str) -> Iterator[tuple[int, list[str]]]:
    """The rows below the header, each with the line on which it starts."""
    reader = csv.reader(lines[header.line :], delimiter=delimiter, skipinitialspace=True)
    start = header.line
    try:
        for row in reader:
            end = header.line + reader.line_num
            if end - start > 1:
                # A stray quote swallows the rows after it, so a row of several lines must be well formed.
                unpadded = (line.replace(" ", "") for line in lines[start:end])
                list(csv.reader(unpadded, delimiter=delimiter, strict=True))
            if any(row):
                yield start + 1, row
            start = end
    except csv.Error:
        raise ZebraError(
            f"a quote is not closed, or a value is longer than {csv.field_size_limit():,} characters",
            'close or remove the quote; inside a quoted value, write it twice ("")',
            f"{source}:{start + 1}",
        ) from None


def _frame(records: Iterator[tuple[int, list[str]]], header: Header, source: str) -> pl.DataFrame:
    """One column per label, and one more for whatever a row holds beyond them."""
    width = len(header.labels)
    check_size(1, width, source)
    schema = {LINE: pl.Int64, **{str(position): pl.String for position in range(width + 1)}}
    padding = [""] * width
    frames, height = [pl.DataFrame(schema=schema)], 0
    while batch := [
        (line, *row[:width], *padding[len(row) :], "".join(row[width:])) for line, row in islice(records, BATCH_ROWS)
    ]:
        height += len(batch)
        check_size(height, width, source)
        frames.append(pl.DataFrame(batch, schema=schema, orient="row"))
    return pl.concat(frames, rechunk=True)
