"""What a table's fields hold, and whether its first row is a header. It imports neither DuckDB nor Polars."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

ROWS_COMPARED = 50
MISSING = r"|[-.?*]+|n/?a|nan|null|none|\\N"
_MISSING = re.compile(MISSING, re.IGNORECASE)
_KINDS = re.compile(
    r"(?P<number>[-+(<]?[$€£¥]?(\d+([' \xa0]\d{3})*(,\d+)*(\.\d*)?|\.\d+|\d{1,3}(\.\d{3})+,\d+)([eE][-+]?\d+)? ?[%)€]?)"
    r"|(?P<time>\d+[-/.:]\d[-\d/.:T +]*(Z|UTC|[AP]M)?)|(?P<truth>(?i:true|false))"
)
_YEAR = re.compile(r"(18|19|20)\d\d")


@dataclass(frozen=True)
class Row:
    line: int  # from 1
    last_line: int
    fields: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(field.strip()) for field in self.fields)

    @property
    def has_values(self) -> bool:
        return any(kind_of(field) not in (None, "text") for field in self.fields)

    @property
    def used(self) -> int:
        """The fields before any trailing separators."""
        return max((at for at, field in enumerate(self.fields, 1) if field.strip()), default=0)


def is_headed(rows: Sequence[Row]) -> tuple[bool, bool]:
    """Whether the first row is a header, and whether that is sure.

    Each column of numbers, times or truth values has a say: is the first row's field one of those too?
    """
    first, below = rows[0], rows[1 : ROWS_COMPARED + 1]
    below = [row for row in below if row.fields[1:]] or below  # not footnotes
    if not below:
        return not first.has_values, False
    names = values = years = 0
    for at, kind in column_kinds(below).items():
        field = first.fields[at].strip() if at < len(first.fields) else ""
        if _is_year(field) and sum(_is_year(each) for each in _column(below, at)) * 2 < len(below):
            years += 1
        elif own := kind_of(field):
            names, values = names + (own != kind), values + (own == kind)
    if names:
        return names >= values, not values
    if values:
        return False, not (_is_scale(first) and not _is_scale(below[0]))
    return bool(years) or not first.has_values, False


def kind_of(field: str) -> str | None:
    if _MISSING.fullmatch(field := field.strip()):
        return None
    found = len(field) <= 50 and _KINDS.fullmatch(field)
    return found.lastgroup if found else "text"


def _column(rows: Sequence[Row], at: int) -> Iterator[str]:
    return (row.fields[at] for row in islice(rows, ROWS_COMPARED) if at < len(row.fields))


def column_kinds(rows: Sequence[Row]) -> dict[int, str]:
    """Of the columns that mostly hold something other than text."""
    found = {}
    for at in range(median([len(row.fields) for row in rows[:ROWS_COMPARED]] or [0])):
        kinds = Counter(filter(None, map(kind_of, _column(rows, at))))
        for kind, count in kinds.most_common(1):
            if kind != "text" and count * 2 > kinds.total():
                found[at] = kind
    return found


def median(counts: Iterable[int]) -> int:
    """The statistics module takes longer to import than a count does to run."""
    ordered = sorted(counts)
    return ordered[(len(ordered) - 1) // 2]


def _is_year(field: str) -> bool:
    return bool(_YEAR.fullmatch(field.strip()))


def _is_scale(row: Row) -> bool:
    """Whole numbers in even steps, as ages, months and wavelengths are when they name columns."""
    numbers = [int(field) for field in row.fields if re.fullmatch(r"\d{1,9}", field)]
    steps = {second - first for first, second in pairwise(numbers)}
    return len(numbers) > 2 and len(steps) == 1 and steps != {0}
