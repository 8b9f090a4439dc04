"""Finds the table in a file's first lines: its separator, where it starts, and whether with a header.

A plain table's count asks too, so this imports neither DuckDB nor Polars.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import groupby, takewhile

from zebralog.formats.separators import SEPARATORS, guess_separator, regularity
from zebralog.lake.rows import (
    ROWS_COMPARED,
    Row,
    column_kinds,
    is_headed,
    kind_of,
    median,
)

SAMPLE_LINES = 1000  # below any comments

_SPACED_NUMBERS = re.compile(r"(?<!\S)[-+.\d]++ ++[-+.\d]++(?!\S)")
_PUNCTUATION = {",": -2, ";": -1}  # which values often hold, so it loses a tie
_COMMENT = ("#", "//", "%")
_REMARK = re.compile(r"[#/%]+\s|##")


@dataclass(frozen=True)
class Outline:
    delimiter: str  # empty if each line is one value
    comments: int  # lines, at the top
    title: list[Row]
    first: Row
    below: list[Row]
    header: bool  # whether `first` seems to be one
    sure: bool
    rival: str | None = None  # a separator that may be the right one instead

    @property
    def width(self) -> int:
        return _usual_width([self.first, *self.below]) if self.delimiter else 1

    @property
    def row_width(self) -> int:
        return _usual_width(self.below)

    @property
    def names(self) -> list[str]:
        """A last column with neither a name nor values is a trailing separator."""
        count = max(self.first.used, *(row.used for row in self.below), 1)
        return [name.strip() or f"column{at}" for at, name in enumerate(self.first.fields[:count])]

    @property
    def lacks_names(self) -> bool:
        """Whether the usual row has values past the end of the first."""
        past = [row for row in self.below if row.used > len(self.first.fields)]
        return len(past) * 2 > len(self.below)

    @property
    def kinds(self) -> dict[int, str]:
        """Of the columns that mostly hold numbers, times or truth values."""
        return column_kinds([row for row in self.below if row.used > 1] or self.below)

    @property
    def usually_filled(self) -> int:
        """The fields of a row, not counting rows of one field."""
        return median([row.filled for row in self.below if row.used > 1] or [1])

    @property
    def table_above(self) -> Row | None:
        """The header of a part of the title that may be a table of its own."""
        runs = [list(run) for _, run in groupby(self.title, lambda row: len(row.fields))]
        return next((run[0] for run in runs if len(run) > 2 and _is_headed_table(run)), None)


def are_columns_spaced(lines: Sequence[str]) -> bool:
    """Whether most have numbers side by side."""
    return sum(bool(_SPACED_NUMBERS.search(line[:200])) for line in lines) * 2 > len(lines)


def outline_of(head: bytes, delimiter: str | None = None, quote: str | None = None) -> Outline | None:
    """None if there is nothing in it. An empty `delimiter` says that there is one column."""
    lines = head.decode().split("\n")
    comments = _count_comments(lines)
    sample = [line.removesuffix("\r") for line in lines[: comments + SAMPLE_LINES]]
    if delimiter is not None:
        return _outline(sample, comments, delimiter, quote)
    body = [(line.replace('"', "x") if quote == "" else line) + "\n" for line in sample[comments:]]
    if declared := re.fullmatch(r'"?sep=(.)"?\W*', sample[0]):  # Excel's
        return _outline(sample, 1, declared[1], quote)
    if not (best := guess_separator(body)):
        lone = _outline(sample, comments, "", quote)
        return lone and replace(lone, rival=" " if are_columns_spaced(body[:-1]) else None)
    # Prose and decimal commas can be more regular than a short table, so each that occurs gets its outline.
    fits = {each: regularity(body, each) for each in SEPARATORS}
    outlines = {each: found for each in SEPARATORS if fits[each] and (found := _outline(sample, comments, each, quote))}
    tables = {each: found for each, found in outlines.items() if _is_table(found, sample)}
    if not tables:
        lone = _outline(sample, comments, "", quote)
        return lone and replace(lone, rival=best)
    rank = {
        each: (_covers(found), found.header and found.sure, _share_of_values(found)) for each, found in tables.items()
    }
    best = guess_separator(body, lambda _, each: (rank[each], _PUNCTUATION.get(each, 0), fits[each]), tables) or best
    rivals = (each for each in tables if each != best and rank[each][:2] == rank[best][:2])
    return replace(tables[best], rival=next(rivals, None))


def _outline(lines: list[str], comments: int, delimiter: str, quote: str | None) -> Outline | None:
    rows = list(_rows(lines[comments:], comments, delimiter, quote))
    width = _usual_width(rows)
    if not rows:
        return None
    # Lines that look like comments may be the header, as in `#id,name`, or rows, as in `#ff0000,red`.
    if comments and not lines[0].startswith("sep=") and is_headed(rows[_start(rows, width) :]) != (True, True):
        upwards = (row for at in reversed(range(comments)) for row in _rows(lines[at : at + 1], at, delimiter, quote))
        if own := list(takewhile(lambda row: len(row.fields) == width and not _is_remark(row, rows), upwards)):
            comments, rows = own[-1].line - 1, [*reversed(own), *rows]
    start = _start(rows, width)
    header, sure = is_headed(rows[start:])
    # Rows that are as full as the table's may be its own.
    sure = sure and all(row.filled < rows[start].filled for row in rows[:start])
    sure = sure and (header or all(row.has_values or len(row.fields) != width for row in rows[:start]))
    return Outline(delimiter, comments, rows[:start], rows[start], rows[start + 1 :], header, sure)


def _count_comments(lines: Sequence[str]) -> int:
    """With blank lines. If there is nothing else, they may be rows."""
    count = sum(1 for _ in takewhile(lambda line: line.startswith(_COMMENT) or not line.strip(), lines))
    return count if count < len(lines) or _REMARK.match(lines[0]) else 0


def _is_remark(comment: Row, rows: Sequence[Row]) -> bool:
    """`# a, b` is one, unless columns of numbers show it to be their header or a row."""
    return bool(_REMARK.match(comment.fields[0])) and (
        len(comment.fields) == 1 or not is_headed([comment, *rows[:ROWS_COMPARED]])[1]
    )


def _rows(lines: Sequence[str], skipped: int, delimiter: str, quote: str | None) -> Iterator[Row]:
    """Those that are not blank. Broken quoting is forgiven here, and refused when the file is read."""
    if quote == "" or len(delimiter) > 1:
        split = (line.split(delimiter) if delimiter else [line] for line in lines)
        yield from (row for at, fields in enumerate(split, skipped + 1) if (row := Row(at, at, fields)).filled)
        return
    body = (line.replace("\r", " ") + "\n" for line in lines)
    reader = csv.reader(body, delimiter=delimiter or "\r", quotechar=quote or '"', skipinitialspace=delimiter != " ")
    line = skipped + 1
    with suppress(csv.Error):
        for fields in reader:
            if (row := Row(line, skipped + reader.line_num, fields)).filled:
                yield row
            line = row.last_line + 1


def _usual_width(rows: Sequence[Row]) -> int:
    """The most common, unless a wider table with names of its own follows, as it does a long list of settings."""
    split = [row for row in rows if len(row.fields) > 1]
    if not split:
        return 1
    usual, last = Counter(len(row.fields) for row in split).most_common(1)[0][0], len(split[-1].fields)
    if last <= usual:
        return usual
    closing = list(takewhile(lambda row: len(row.fields) == last, reversed(split)))[::-1]
    return last if len(closing) > 2 and is_headed(closing) == (True, True) else usual


def _start(rows: Sequence[Row], width: int) -> int:
    """The position of the header or, without one, of the first row. A title is what lies above it."""
    usual = [row for row in rows if len(row.fields) == width] or rows
    filled, kinds = median(row.filled for row in usual), column_kinds(usual[len(usual) // 2 :])
    # A table of two columns may lack the first one's name.
    full = [at for at, row in enumerate(rows) if row.filled * 2 > filled or row.filled + 1 == row.used == width]
    if not kinds:
        return next((at for at in full if len(rows[at].fields) >= width), full[0])
    above = list(takewhile(lambda at: not _fits_columns(rows[at], kinds, width), full))
    named = [at for at in above if any(kind_of(field) == "text" for field in _fields(rows[at], kinds))]
    # A line of one field between two rows of names shows the upper one to be part of the title.
    named = [at for at in named if all(row.fields[1:] for row in rows[at : named[-1]])] or named
    # Names below a blank line end a title that has values too, if the longer part comes after them.
    spaced = [at for at in full if at and rows[at].line > rows[at - 1].last_line + 1 and _names_all(rows[at], kinds)]
    fresh = [at for at in spaced[:1] if at in above or (at * 2 < len(rows) and not _is_headed_table(rows[:at]))]
    if not named and len(above) < len(full):  # years may be its names
        first = full[len(above)]
        named = [first] if is_headed(rows[first:])[0] else []
    return max([*fresh, *named], key=lambda at: min(rows[at].filled, width), default=full[0])


def _is_headed_table(rows: Sequence[Row]) -> bool:
    return len({len(row.fields) for row in rows}) == 1 and rows[0].filled > 1 and is_headed(rows) == (True, True)


def _is_table(found: Outline, lines: Sequence[str]) -> bool:
    """Else the separator is only part of some values."""
    rows = [found.first, *found.below]
    split = [row for row in rows if len(row.fields) > 1]
    if found.first.fields[1:] and found.header and found.sure and len(split) > 1:
        return True
    if not found.title:
        return len(split) * 2 > len(rows)
    return len(split) > 1 and len(split) * 2 > len(rows) and (found.sure or not _is_prose(found, lines))


def _is_prose(found: Outline, lines: Sequence[str]) -> bool:
    """A lone name above values such as `Doe, Jane`."""
    line = lines[found.first.line - 1]
    return len(found.title) == 1 and line.count(found.delimiter) == line.count(found.delimiter + " ")


def _covers(found: Outline) -> bool:
    """Whether the table reaches over nearly all that is below its start."""
    width, rows = found.width, [found.first, *found.below]
    return sum(len(row.fields) == width for row in rows[1:] or rows) * 4 >= len(rows[1:] or rows) * 3


def _share_of_values(found: Outline) -> float:
    return len(column_kinds(found.below or [found.first])) / found.width


def _fields(row: Row, kinds: dict[int, str]) -> list[str]:
    return [row.fields[at] if at < len(row.fields) else "" for at in kinds]


def _fits_columns(row: Row, kinds: dict[int, str], width: int) -> bool:
    own = [kind_of(field) for field in _fields(row, kinds)]
    fitting = sum(map(str.__eq__, kinds.values(), map(str, own)))
    return len(row.fields) >= width and fitting > own.count("text")


def _names_all(row: Row, kinds: dict[int, str]) -> bool:
    return all(kind_of(field) == "text" for field in _fields(row, kinds))
