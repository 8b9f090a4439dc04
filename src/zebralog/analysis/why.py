"""Explains a span against its baselines."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np

from zebralog.analysis.baselines import choose_spans
from zebralog.analysis.causes import Cause, Explanation, Kind, Shift
from zebralog.analysis.cube import Cells, Cube, Slice
from zebralog.analysis.dimensions import dimensions_of, preferred_first
from zebralog.analysis.evidence import ENOUGH, Evidence
from zebralog.analysis.gathering import gather
from zebralog.analysis.measuring import Population
from zebralog.analysis.onset import onset
from zebralog.analysis.remarks import rises_beside, sides_of
from zebralog.analysis.slices import FoundSlice, find
from zebralog.analysis.statistics import Percentile, Statistic, statistic_of, view_of
from zebralog.core.declaration import Dataset, Dimension
from zebralog.core.errors import UsageError
from zebralog.query.asking import Selection
from zebralog.query.comparison import Span
from zebralog.query.session import Session

Values = tuple[float | None, float | None]  # what was expected, and what came


def why(
    session: Session,
    dataset: Dataset,
    measure: str,
    selection: Selection,
    compare: str | None = None,
    by: Sequence[str] = (),
) -> Explanation:
    """Against the span that is `compare` earlier, or else against what is usual."""
    statistic = statistic_of(dataset, measure)  # a fault in the question is told before one in the data
    span, baselines, basis = choose_spans(Population(session, dataset, dataset.name), *selection.ends, compare)
    rows = Population(session, dataset, view_of(dataset, measure), selection.filters)
    rows.check([item.column for item in selection.filters])
    if selection.filters and not any(map(rows.count, [span, *baselines])):
        raise UsageError("no rows match, in this span or in the earlier ones", "check --where")
    found = explain(session, dataset, measure, Selection(*span, selection.filters), baselines, by)
    if found.value is None or found.expected is None:
        when = "in this span" if found.value is None else "in the earlier rows"
        raise UsageError(f"{measure} has no value {when}", "check --where, or choose another span")
    if len(found.baselines) < ENOUGH:
        return replace(found, basis=basis, doubt="few baselines")
    is_total = isinstance(statistic, Statistic) and not statistic.bottom
    return replace(found, basis=basis, doubt="no rhythm" if is_total and basis == "before" else None)


def explain(
    session: Session,
    dataset: Dataset,
    measure: str,
    selection: Selection,
    baselines: Sequence[Span],
    by: Sequence[str] = (),
) -> Explanation:
    """The selection has both ends, and the nearest baseline is first. Three or more tell how much each slice varies."""
    if not (selection.since and selection.until and baselines):
        raise UsageError("there is nothing to compare", "give a span with both ends, and a baseline")
    declared, spans = statistic_of(dataset, measure), [(selection.since, selection.until), *baselines]
    rows = Population(session, dataset, view_of(dataset, measure), selection.filters)
    columns = preferred_first(rows, by) if by else dimensions_of(rows, measure)
    statistic = declared if isinstance(declared, Statistic) else declared.above(_threshold(rows, declared, spans))
    evidence, usual, left_out = gather(rows, statistic, spans, columns, chosen=by or [*dataset.why.prefer, "source"])
    own_sql = None if statistic is declared else dataset.measures[measure].sql
    maker = _CauseMaker(rows, statistic, own_sql, evidence, [spans[0], *usual])
    expected, value = maker.values(rows, evidence.cube.cells)
    found = [] if value is None or expected is None else find(evidence)
    answers = [maker.cause(each) for each in found]
    return Explanation(
        dataset, measure, selection, usual, session.settings.timezone, value, expected, answers, left_out
    )


def _threshold(rows: Population, percentile: Percentile, spans: Sequence[Span]) -> float:
    """Between the usual value and the span's, so that the rows which cross it are those that moved the percentile."""
    expected, value = (each or 0 for each in _percentiles(rows, percentile.sql, spans))
    return math.sqrt(expected * value) if min(expected, value) > 0 else (expected + value) / 2


def _percentiles(rows: Population, sql: str, spans: Sequence[Span]) -> Values:
    value, *earlier = (rows.totals([span], {"value": sql})["value"] for span in spans)
    known = [each for each in earlier if each is not None]
    return median(known) if known else None, value


@dataclass(frozen=True)
class _CauseMaker:
    """Makes causes of the slices that the search found."""

    rows: Population
    statistic: Statistic
    percentile: str | None  # the measure's SQL, if the statistic only stands in for it
    evidence: Evidence
    spans: Sequence[Span]

    def values(self, rows: Population, cells: Cells) -> Values:
        if self.percentile:
            return _percentiles(rows, self.percentile, self.spans)
        return self.evidence.values(self.evidence.tally(cells))

    def cause(self, found: FoundSlice) -> Cause:
        cube = self.evidence.cube
        slice, same = _named(cube, found.slice, self.rows.dataset)
        where = cube.where(slice)
        rows, cells = self.rows.narrowed(where), cube.inside(slice, cube.cells)
        # After other causes, a change in everything is one in everything else.
        expected, value = self.values(rows, cells if slice else found.cells)
        shift = self._shift(slice, cells) if found.is_shift else None
        if shift:
            traffic, levels = Statistic(self.statistic.bottom or self.statistic.top), self._traffic(cells)
        else:
            before, now = self.evidence.values(self.evidence.tally(found.cells))
            traffic, levels = self.statistic, (before or 0, now or 0)
        start, may_be_older = onset(self.rows, rows, traffic, (self.spans[0], self.spans[1]), levels)
        kind: Kind = "shifted" if shift else "changed"
        kind = "gone" if cube.period[cells].all() else kind if cube.period[cells].any() else "new"
        return Cause(
            where,
            kind,
            value,
            expected,
            found.share,
            start,
            may_be_older,
            rows.filters,
            self._names(rows, where) | cube.where(same),
            found.is_hidden,
            found.overlaps,
            found.often_swings,
            shift,
            [] if found.overlaps else [*sides_of(rows, self.spans)],
            [] if found.overlaps else [*rises_beside(rows, where, self.spans)],
        )

    def _shift(self, slice: Slice, cells: Cells) -> Shift:
        evidence, cube = self.evidence, self.evidence.cube
        own, whole = evidence.tally(cells), evidence.tally(cube.cells)
        elsewhere = None if self.percentile else evidence.values(whole.less(own))[1]
        return Shift(float(own.bottom / whole.bottom), float(own.bottom_before / whole.bottom_before), elsewhere)

    def _traffic(self, cells: Cells) -> tuple[float, float]:
        """What a slice would have had with its usual share, and what it had."""
        own, whole = self.evidence.tally(cells), self.evidence.tally(self.evidence.cube.cells)
        others = (whole.bottom - own.bottom) / max(float(whole.bottom_before - own.bottom_before), 1)
        return float(own.bottom_before * others), float(own.bottom)

    def _names(self, rows: Population, where: dict[str, object]) -> dict[str, object]:
        declared = (rows.dataset.dimensions[column] for column in where if column in rows.dataset.dimensions)
        if not (names := [name for each in declared for name in each.names if name not in where]):
            return {}
        found = rows.grouped(self.spans, {"rows": "count(*)"}, names).sort("#rows", *names).row(-1, named=True)
        codes = {*map(str, where.values())}  # a code that has no name stands for itself
        return {name: found[name] for name in names if found[name] is not None and str(found[name]) not in codes}


def _named(cube: Cube, slice: Slice, dataset: Dataset) -> tuple[Slice, Slice]:
    """In the preferred columns, and the other columns that say the same."""
    cells = cube.inside(slice, cube.cells)
    sole, order, same = cube.sole_codes(cells), [*cube.codes], set[tuple[str, int]]()
    for own in sorted(slice):
        others = cube.inside(rest := slice - {own}, cube.cells)
        if rest and len(others) == len(cells):
            slice = rest
            continue
        equal = [
            each for each in sole.items() if np.count_nonzero(cube.codes[each[0]][others] == each[1]) == len(cells)
        ]
        first = min(equal, key=lambda each: (not each[1], order.index(each[0])))  # an absent value says least
        slice, same = rest | {first}, same | {each for each in equal if each[1]}
    for column, _ in slice:
        while (column := dataset.dimensions.get(column, Dimension()).within or "") in sole:
            slice |= {(column, sole[column])}
    return slice, frozenset(same - slice)
