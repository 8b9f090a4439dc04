"""Rows below a header that are no records: units, repeated headers, totals and notes.

Those that clearly are none are left out. Either way the user is told.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from zebralog.lake.doubts import Doubt
from zebralog.lake.outline import Outline
from zebralog.lake.rows import MISSING, Row, kind_of

LINE = "#line"  # the other columns of a frame are named by their position in the table
_CLOSING_ROWS = 200
_KEEP = "give --header to read every row"
_CORRECT = "correct the file, or give --header if that is right"
_TOTAL = r"(?i)^\s*((grand |sub-? ?)?totals?|sum|合计|总计|小计)[:：]?\s*$"
_UNIT = re.compile(
    r"[(\[].*[)\]]|[%‰$€£¥元]|°.?|(?i:deg(rees?)?([ _]?[cfk]|_\w+)?|percent|utc|yyyy.*|hh:mm.*|years?|days?|count)"
    r"|USD|EUR|GBP|CNY|pp[mb]|psu|min"
    r"|(?:(?:[kMGhdcmµun]?(?:[mgsLlVAWJNKB]|Wh|Pa|Hz|mol|bar)|h)(?:\^?-?[123²³])?[/ ]?){1,3}+"
)


class Strays:
    def __init__(self, path: str, outline: Outline, header: Row, width: int) -> None:
        self._path, self._header = path, [field.strip() for field in header.fields[:width]]
        self._kinds = {at: kind for at, kind in outline.kinds.items() if at < width}
        self._is_wide = outline.usually_filled > 2
        self._sums = {at: 0.0 for at, kind in self._kinds.items() if kind == "number"}
        self._rows = 0
        self._found: dict[tuple[str, str], tuple[int, int]] = {}  # by cause and remedy: the first line, and how many
        self.short_lines: set[int] = set()  # those left out that had too few fields

    @property
    def doubts(self) -> list[Doubt]:
        return [
            Doubt(self._path, f"line {line} {cause}" + (f" (and {count - 1:,} more)" if count > 1 else ""), remedy)
            for (cause, remedy), (line, count) in self._found.items()
        ]

    def records(self, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        held = None
        for frame in frames:
            if held is None:
                held = frame
            elif min(len(frame), len(held)) <= _CLOSING_ROWS:
                held = pl.concat([held, frame])
            else:
                yield self._checked(held)
                held = frame
        if held is not None:
            yield self._checked(self._without_notes(held), is_last=True)

    def _checked(self, frame: pl.DataFrame, *, is_last: bool = False) -> pl.DataFrame:
        columns = [pl.col(name) for name in frame.columns if name != LINE]
        if not self._rows and len(frame) and self._are_units(_fields(frame.head(1))[0]):
            self._note(frame.head(1), "is left out as a row of units", _KEEP)
            frame = frame.slice(1)
        if len(repeats := _matching(frame, map(pl.Expr.eq_missing, columns, self._header))) and self._kinds:
            self._note(repeats, "is left out as the header again", _KEEP)
            frame = frame.join(repeats, on=LINE, how="anti", maintain_order="left")
        totals = frame.filter(pl.any_horizontal(column.str.contains(_TOTAL) for column in columns[:2]))
        for at in self._sums:
            self._sums[at] += frame.select(_number(columns[at]).sum()).item()
        self._rows += len(frame)
        if is_last and len(totals) and totals[LINE][-1] == frame[LINE][-1] and self._adds_up(frame.tail(1), columns):
            self._note(frame.tail(1), "is left out as a total", _KEEP)
            frame, totals = frame.head(-1), totals.head(-1)
        self._note(totals, "is read as a row, but looks like a total", _CORRECT)
        if self._kinds:
            named = _matching(frame, (_is_text(columns[at]) for at in self._kinds))
            self._note(named, "is read as a row, but looks like another header", _CORRECT)
        if self._is_wide:
            lone = _matching(frame, [*(column == "" for column in columns[1:]), _is_text(columns[0])])
            self._note(lone, "is read as a row, but looks like a note", _CORRECT)
        return frame

    def _are_units(self, fields: Sequence[str | None]) -> bool:
        if not "".join(filter(None, fields)).strip("- "):  # a rule, or quantities without a unit
            return bool(self._kinds)
        under_values = [text for at in self._kinds if (text := (fields[at] or "").strip())]
        units = sum(bool(_UNIT.fullmatch(text)) for text in under_values)
        # A lone letter under one column of numbers may as well be a grade or a flag.
        is_marked = units > 1 or any(text[0] in "([" for text in under_values)
        return is_marked and units * 2 > len(under_values) and not self._has_values(fields)

    def _has_values(self, fields: Sequence[str | None]) -> bool:
        return any(kind_of(fields[at] or "") == kind for at, kind in self._kinds.items())

    def _adds_up(self, last: pl.DataFrame, columns: Sequence[pl.Expr]) -> bool:
        """Whether one of its numbers is the sum of those above it, so half of the column's."""
        own = {at: last.select(_number(columns[at])).item() for at in self._sums}
        return self._rows > 2 and any(value and math.isclose(value * 2, self._sums[at]) for at, value in own.items())

    def _without_notes(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Notes run to the file's end, hold none of the columns' values, and start with what cannot be a record."""
        closing = frame.tail(_CLOSING_ROWS + 1)
        rows, lines, start = _fields(closing), closing[LINE].to_list(), len(closing)
        for at in range(len(rows) - 1, 0, -1):
            first, *others = fields = rows[at]
            is_short, is_lone = fields[-1] is None, not any(others)
            if kind_of(first or "") != "text" or self._has_values(fields) or not (is_short or is_lone):
                break
            is_apart = lines[at] > lines[at - 1] + 1 + sum((field or "").count("\n") for field in rows[at - 1])
            has_one_field = others[:1] == [None]
            if (is_apart and (is_short or self._is_wide)) or (self._is_wide and (has_one_field or 0 in self._kinds)):
                start = at
        notes = closing.slice(start)
        self._note(notes, "is left out as a note", _KEEP)
        self.short_lines = {line for line, row in zip(lines[start:], rows[start:], strict=True) if row[-1] is None}
        return frame.head(len(frame) - len(notes))

    def _note(self, rows: pl.DataFrame, cause: str, remedy: str) -> None:
        if len(rows):
            line, count = self._found.get((cause, remedy), (rows[LINE][0], 0))
            self._found[cause, remedy] = line, count + len(rows)


def _fields(frame: pl.DataFrame) -> list[tuple[str | None, ...]]:
    return frame.drop(LINE).rows()


def _matching(frame: pl.DataFrame, tests: Iterable[pl.Expr]) -> pl.DataFrame:
    """One test at a time, as the first usually leaves no row."""
    for test in tests:
        if (frame := frame.filter(test)).is_empty():
            break
    return frame


def _is_text(column: pl.Expr) -> pl.Expr:
    return column.str.contains(r"^[^0-9]*$|\p{L}{4}") & ~column.str.contains(
        rf"(?i)^\s*(?:{MISSING}|true|false|[-+]?inf(?:inity)?)\s*$"
    )


def _number(column: pl.Expr) -> pl.Expr:
    return column.str.replace_all(",", "", literal=True).cast(pl.Float64, strict=False)
