"""The one filter that a row of a list stands for, so that a click gives the number that the row showed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from zebralog.query.filters import IN_REPORT, Filter


class Clicks:
    def __init__(self, keys: Sequence[str], report: str | None, filters: Sequence[Filter]) -> None:
        """A click adds the list's keys, and the `where` of a `report`, but for what the `filters` have settled."""
        above = [each for each in filters if each.operator == "=" and each.column != keys[-1]]
        chosen = {part for each in above for part in each.parts}
        settled = {part for part in chosen if sum(other.column == part.column for other in chosen) == 1}
        self.keys = [*(key for key in keys[:-1] if not any(each.column == key for each in settled)), keys[-1]]
        self._terms = [*{Filter.equal(IN_REPORT, report)} - settled] if report else []
        self.columns = (*(term.column for term in self._terms), *self.keys)

    def filter_of(self, row: Mapping[str, object]) -> Filter:
        *among, last = [*self._terms, *(Filter.equal(key, row[key]) for key in self.keys)]
        return replace(last, among=tuple(among))
