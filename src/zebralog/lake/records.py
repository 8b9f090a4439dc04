"""Reads delimited and JSON files into frames of text, and notes their ragged rows."""

import io
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Self

import polars as pl

from zebralog.lake.catalog import LakeFile, distinct
from zebralog.lake.doubts import Doubt
from zebralog.lake.json_documents import check_is_row, objects_of
from zebralog.lake.layout import FileLayout, is_header
from zebralog.lake.outline import Outline, outline_of
from zebralog.lake.plain import Dialect, Part
from zebralog.lake.quoting import quoted_records
from zebralog.lake.rows import Row
from zebralog.lake.scanning import Ragged
from zebralog.lake.strays import LINE, Strays
from zebralog.lake.workspace import Workspace

_RAGGED_NAMED, _ROWS_ABOVE_HEADER = 5, 20
_BATCH_FIELDS, _BATCH_CHARACTERS = 200_000, 4 << 20


@dataclass
class Columns:
    """A table's names, which grow as its files are read."""

    positions: dict[str, int] = field(default_factory=dict)
    quoted: set[int] = field(default_factory=set)  # JSON strings, which are never numbers

    def position(self, name: str) -> int:
        return self.positions.setdefault(name, len(self.positions))


class TextFile:
    def __init__(self, file: LakeFile, layout: FileLayout, dialect: Dialect) -> None:
        self.file, self._layout, self._dialect = file, layout, dialect
        self.names: Sequence[str] = layout.names
        self.header_line = 0
        self.title_lines = 0
        self._left_out: set[int] = set()  # lines
        self._padded_widths: set[int] = set()  # of rows with trailing separators
        self._ragged, self._first_ragged = 0, list[tuple[int, int]]()
        self._strays: Strays | None = None

    @property
    def ragged(self) -> Ragged | None:
        notes = self._strays.short_lines if self._strays else set()
        count, first = self._ragged - len(notes), [each for each in self._first_ragged if each[0] not in notes]
        return Ragged(self.file.path, count, len(self.names), first) if count else None

    @property
    def doubts(self) -> list[Doubt]:
        """About its rows, once it has been read."""
        return self._strays.doubts if self._strays else []

    def find_start(self, head: bytes) -> None:
        """A file may have comments or a title at its top, its columns in another order, or lack the header."""
        layout = self._layout
        if not (found := outline_of(head, layout.delimiter, layout.quote)):
            return
        self._left_out = set(range(1, found.comments + 1))
        if not layout.header or not (header := self._header_in(found)):
            return
        if header is found.first:
            self._left_out = set(range(1, header.line))
            names = found.names
        else:
            above = (row for row in [*found.title, found.first, *found.below] if row.line < header.line)
            self._left_out |= {row.line for row in above if row.filled * 2 <= header.filled}
            names = [name.strip() or f"column{at}" for at, name in enumerate(header.fields)]
        self.header_line, self.title_lines, self.names = header.line, len(self._left_out), distinct(names)
        self._left_out |= set(range(header.line, header.last_line + 1))
        self._padded_widths = {width for width in (len(header.fields), found.row_width) if width > len(names)}
        if len(names) > 1 and not self._dialect.header:
            self._strays = Strays(self.file.path, found, header, len(names))

    def _header_in(self, found: Outline) -> Row | None:
        rows = [found.first, *found.title, *found.below[:_ROWS_ABOVE_HEADER]]
        named = next((row for row in rows if is_header(row.fields, self._layout.names)), None)
        return named or (found.first if self._dialect.header or (found.header and found.sure) else None)

    def frames(self, columns: Columns, workspace: Workspace, *, may_wrap: bool) -> Iterator[pl.DataFrame]:
        """With `may_wrap`, JSON is refused if it is one object that seems to hold the rows."""
        if self._layout.format == "json":
            return self._objects(objects_of(self.file, self._dialect, workspace), columns, may_wrap)
        if self._layout.format == "jsonl":
            return self._objects((block[:-1].split("\n") for block in self._blocks()), columns, may_wrap)
        names = [str(columns.position(name)) for name in self.names]
        frames = self._quoted(names) if self._layout.quote else self._unquoted(names)
        return self._strays.records(frames) if self._strays else frames

    @property
    def _skips_empty_rows(self) -> bool:
        """A spreadsheet saves a blank row as separators."""
        return self._layout.header and len(self.names) > 1

    def _note(self, line: int, fields: int) -> None:
        self._ragged += 1
        if len(self._first_ragged) < _RAGGED_NAMED:
            self._first_ragged.append((line, fields))

    def _blocks(self) -> Iterator[str]:
        return (block.decode() for block in Part(self.file, 0, None).read(self._dialect))

    def _records(self) -> Iterator[tuple[int, list[str]]]:
        layout = self._layout
        lines = enumerate((line for block in self._blocks() for line in io.StringIO(block, newline="\n")), 1)
        kept = (each for each in lines if each[0] not in self._left_out)
        return quoted_records(kept, layout.delimiter, layout.quote, layout.backslashes, self.file.path)

    def _quoted(self, names: list[str]) -> Iterator[pl.DataFrame]:
        width, size, skips_empty = len(names), 0, self._skips_empty_rows
        lines, rows = list[int](), list[Sequence[str | None]]()

        def frame() -> pl.DataFrame:
            texts = dict(zip(names, zip(*rows, strict=True), strict=True))
            return pl.DataFrame(texts, dict.fromkeys(names, pl.String)).with_columns(pl.Series(LINE, lines))

        for line, fields in self._records():
            if skips_empty and not any(fields):
                continue
            if len(fields) == width:
                rows.append(fields)
            elif len(fields) in self._padded_widths and not "".join(fields[width:]).strip():
                rows.append(fields[:width])
            elif len(fields) > 1 or fields[0].strip(" \t\r"):
                self._note(line, len(fields))
                rows.append([*fields, *[None] * width][:width])
            else:
                continue
            lines.append(line)
            size += len("".join(fields))
            if size > _BATCH_CHARACTERS or len(rows) * width > _BATCH_FIELDS:
                yield frame()
                lines, rows, size = [], [], 0
        if rows:
            yield frame()

    def _unquoted(self, names: list[str]) -> Iterator[pl.DataFrame]:
        text, fields, before = pl.col("text"), pl.col("fields"), 0
        count, delimiter = fields.list.len(), self._layout.delimiter or "\n"
        is_padded = count.is_in(list(self._padded_widths)) & (
            fields.list.slice(len(names)).list.join("").str.strip_chars() == ""
        )
        usual = (count == len(names)) | (is_padded if self._padded_widths else False)
        blank = ~usual & (count == 1) & (text.str.strip_chars(" \t\r") == "")
        if self._skips_empty_rows:
            blank |= text.str.strip_suffix("\r").str.len_bytes() == (count - 1) * len(delimiter.encode())
        for block in self._blocks():
            lines = pl.DataFrame({"text": block[:-1].split("\n")})
            split = lines.with_columns(
                pl.int_range(before + 1, before + 1 + len(lines)).alias(LINE),
                fields=text.str.strip_suffix("\r").str.split(delimiter),
            ).filter(~blank, ~pl.col(LINE).is_in(list(self._left_out)))
            before += len(lines)
            for line, found in split.filter(~usual).select(LINE, count).iter_rows():
                self._note(line, found)
            yield split.select(LINE, **{name: fields.list.get(at, null_on_oob=True) for at, name in enumerate(names)})

    def _objects(self, batches: Iterator[list[str]], columns: Columns, may_wrap: bool) -> Iterator[pl.DataFrame]:
        decode, before = json.JSONDecoder(parse_float=_Written).decode, 0
        firsts: list[str] = []
        for lines in batches:
            objects = {}
            for number, line in enumerate(lines, before + 1):
                if line.strip():
                    try:
                        found = decode(line)
                    except (ValueError, RecursionError):
                        found = None
                    if not isinstance(found, dict):
                        self._note(number, 0)
                        found = {}
                    objects[number] = found
            firsts += [lines[number - before - 1] for number in islice(objects, 2 - len(firsts))]
            before += len(lines)
            series = [pl.Series(LINE, list(objects), pl.Int64)]
            for key in dict.fromkeys(key for found in objects.values() for key in found):
                values, position = [found.get(key) for found in objects.values()], columns.position(key)
                if str in map(type, values):
                    columns.quoted.add(position)
                series.append(pl.Series(str(position), list(map(_text, values)), pl.String))
            yield pl.DataFrame(series)
        if may_wrap and len(firsts) == 1 and not self._ragged:
            check_is_row(firsts[0], self.file.path)


class _Written(float):
    """A number that remembers how it was written, so that 1.50 is not searched as 1.5."""

    text: str

    def __new__(cls, text: str) -> Self:
        number = super().__new__(cls, text)
        number.text = text
        return number


def _text(value: Any) -> str | None:
    if value is None or isinstance(value, _Written):
        return None if value is None else value.text
    if type(value) is int:
        return str(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()  # half a surrogate pair
