"""The worst values of a dataset's watched dimensions, and those that have died."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from zebralog.analysis.incidents.watched import watched_dimensions
from zebralog.analysis.statistics import Percentile, statistic_of
from zebralog.core.declaration import Dataset, Measure, Report
from zebralog.core.errors import UsageError
from zebralog.core.sqltext import identifier
from zebralog.query.asking import Query, Selection
from zebralog.query.builder import ENOUGH_ROWS, Plan
from zebralog.query.filters import Filter
from zebralog.query.session import Session

ROWS, LAST = "#rows", "#last"  # the time is in seconds since 1970
MOST_LISTED = 5
_LEAST_SILENCE, _MOST_SILENCE = timedelta(hours=1), timedelta(days=1)
_MEMORY = 7  # times the silence, before the span


@dataclass(frozen=True)
class WorstList:
    dimension: str
    measure: str | None  # None for those that have died
    rows: Sequence[Mapping[str, Any]]  # with the dimension, its names and ROWS; and the measure, or LAST
    has_more: bool
    whole: Any = None  # the measure over all the rows
    sides: Sequence[str] = ()  # further measures in the rows, which tell where a delay arises


def worst_of(session: Session, dataset: Dataset, selection: Selection, language: str = "en") -> list[WorstList]:
    """By dimension: the dead, then a list for each measure. Those that would be empty are left out."""
    if not session.extent(dataset, *selection.ends):
        return []
    groups = _Groups(session, dataset, selection, language)
    judged = {name: each for name, each in dataset.measures_of(dataset.name).items() if each.better}
    judged = {name: each for name, each in judged.items() if each.watch} or judged
    (whole,) = groups.read(judged) if judged else [{}]

    def lists(dimension: str) -> Iterator[WorstList]:
        yield groups.dead(dimension)
        # Counts of faults lead, since what fails every time may be only a page that never existed.
        for name, measure in sorted(judged.items(), key=lambda each: not each[1].additive):
            if dimension not in re.findall(r"\w+", measure.sql):  # that errors have the worst error rate is no news
                yield groups.worst(dimension, name, measure, whole[name])

    dimensions = [name for name in watched_dimensions(dataset) if name in session.columns(dataset.name)]
    return [each for dimension in dimensions for each in lists(dimension) if each.rows]


def gone_silent(
    session: Session, dataset: Dataset, selection: Selection, dimension: str, language: str, limit: int
) -> WorstList:
    return _Groups(session, dataset, selection, language, limit).dead(dimension)


@dataclass(frozen=True)
class _Groups:
    session: Session
    dataset: Dataset
    selection: Selection
    language: str  # of countries' names
    limit: int = MOST_LISTED

    def worst(self, dimension: str, name: str, measure: Measure, whole: Any) -> WorstList:
        """Only what is worse than the whole is among the worst; of a count of faults, whatever has any."""
        if whole is None:
            return WorstList(dimension, name, [], False)
        is_low = measure.better == "higher"
        bound = 0 if measure.additive and not is_low else float(whole)
        bound += abs(bound) * (-1e-9 if is_low else 1e-9)  # sums in another order differ in their last digits
        tests = [Filter(ROWS, ">=", str(ENOUGH_ROWS)), Filter("#value", "<" if is_low else ">", repr(bound))]
        measures = {"#value": measure, ROWS: Measure(self._rows_behind(name), additive=True)}
        sides = [side for side in self.dataset.why.sides if self.dataset.measures[side].unit == measure.unit]
        sides = [] if name in sides else sides
        measures |= {side: self.dataset.measures[side] for side in sides}
        rows = self.read(measures, dimension, tests, ["#value:asc" if is_low else "#value:desc", ROWS])
        rows = [row | {name: row["#value"]} for row in rows]
        return WorstList(dimension, name, rows[: self.limit], len(rows) > self.limit, whole, sides)

    def dead(self, dimension: str) -> WorstList:
        """No rows in the span's last day, where its earlier share would have been enough. A burst never lived."""
        if not (held := self.session.extent(self.dataset, *self.selection.ends)):
            return WorstList(dimension, None, [], False)
        span = self.selection.since or held[0], held[1] + timedelta(milliseconds=1)
        silence, count = min(span[1] - span[0], _MOST_SILENCE), Measure("count(*)", additive=True)
        if silence < _LEAST_SILENCE or not (extent := self.session.extent(self.dataset)):
            return WorstList(dimension, None, [], False)
        start, quiet = max(span[0], extent[0]) - _MEMORY * silence, span[1] - silence
        before, after = (self._over(*ends).read({ROWS: count})[0][ROWS] for ends in ((start, quiet), (quiet, span[1])))
        if not before or not after:
            return WorstList(dimension, None, [], False)
        measures = {
            ROWS: count,
            LAST: Measure("epoch(max(time))"),
            "#life": Measure("epoch(max(time)) - epoch(min(time))"),
        }
        tests = [
            Filter(ROWS, ">=", repr(ENOUGH_ROWS * max(1, before / after))),
            Filter(LAST, "<", repr(quiet.timestamp())),
            Filter("#life", ">=", repr(silence.total_seconds() / 2)),
        ]
        rows = self._over(start, span[1]).read(measures, dimension, tests, [ROWS])
        return WorstList(dimension, None, rows[: self.limit], len(rows) > self.limit)

    def read(
        self, measures: dict[str, Measure], dimension: str = "", tests: Sequence[Filter] = (), sort: Sequence[str] = ()
    ) -> list[dict[str, Any]]:
        """An unknown value is no cell or route."""
        by, known = ([dimension], f"{identifier(dimension)} IS NOT NULL") if dimension else ([], None)
        selection = replace(self.selection, filters=[*self.selection.filters, *tests])
        dataset, report = replace(self.dataset, measures=measures), Report(by, [*measures], where=known)
        query = Query(dataset, report, selection, sort=sort, limit=self.limit + 1, language=self.language)
        return Plan(self.session, query).answer().records()

    def _over(self, since: datetime, until: datetime) -> "_Groups":
        return replace(self, selection=replace(self.selection, since=since, until=until))

    def _rows_behind(self, name: str) -> str:
        """A mean delay rests only on the rows that have one."""
        with suppress(UsageError):
            statistic = statistic_of(self.dataset, name)
            if isinstance(statistic, Percentile):
                return f"count({statistic.value})"
            if statistic.bottom and statistic.bottom.is_count:
                return statistic.bottom.sql
        return "count(*)"
