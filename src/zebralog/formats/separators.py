"""Which character separates the fields of some lines."""

import csv
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

SEPARATORS = ",;\t|\x01"
MAX_LINE_CHARACTERS = 4_000_000

csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))  # a value may be as long as its line


def regularity(lines: Sequence[str], separator: str) -> float:
    """How many rows have the usual number of fields, if that is several. Of two equals, the wider has more."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):  # likely with the wrong separator
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            widths[len(row)] += 1
    return max((rows + 1 - 1 / width for width, rows in widths.items() if width > 1), default=0)


def guess_separator(
    lines: Sequence[str], fit: Callable[[Sequence[str], str], Any] = regularity, among: Iterable[str] = SEPARATORS
) -> str | None:
    """The one that fits best, the first of equals, or None if none fits at all.

    A reader that knows what its lines hold gives its own `fit`, such as the number of records that it recognises.
    """
    fits = {separator: fit(lines, separator) for separator in among}
    best = max(fits, key=fits.__getitem__)
    return best if fits[best] else None
