"""Episodes of all the watched series, and what is left of one without some of its rows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np

from zebralog.analysis.incidents.episodes import Episode, episodes_in
from zebralog.analysis.incidents.reading import History, Where
from zebralog.analysis.incidents.series import Series
from zebralog.analysis.incidents.usual import Usual
from zebralog.analysis.incidents.watched import Watched, watched_dimensions
from zebralog.core.sections import listed
from zebralog.query.comparison import Span


@dataclass(frozen=True, eq=False)
class Symptom:
    """An episode of one measure, in the total or in one value of a dimension."""

    measure: Watched
    dimension: str | None
    value: object
    among: int  # so many of the dimension's values are watched
    series: Series  # of just that
    episode: Episode

    @property
    def span(self) -> Span:
        return self.series.grid.time(self.episode.start), self.series.grid.time(self.episode.end)

    @property
    def found(self) -> datetime:
        return self.series.grid.time(self.episode.found)

    @property
    def change(self) -> tuple[str, int]:
        return self.measure.name, self.episode.sign

    @property
    def name(self) -> str:
        return f"{self.change} {self.dimension} {self.value}"

    def without(self, span: Span, part: Series | None = None) -> "Symptom | None":
        """What is left if the part's rows in that span are taken out, or all of them. None if that is no alarm."""
        grid, episode, usual = self.series.grid, self.episode, self.episode.usual
        first, last = grid.slot(span[0] - timedelta(microseconds=1)) + 1, grid.slot(span[1])
        taken = slice(max(first, episode.start), max(min(last, episode.end), episode.start))
        sums, kept = {name: each.copy() for name, each in usual.sums.items()}, np.ones_like(usual.sums["top"])
        at = _moved(taken, -episode.start)
        if part is None:
            kept[at] = 0
            sums = {name: each * kept for name, each in sums.items()}
        else:
            shift = part.grid.slot(grid.time(0))
            for name in sums.keys() & part.sums.keys():
                sums[name][at] -= part.sums[name][_moved(taken, shift)] * (usual.sums["bottom"][at] != 0)
            if usual.kind == "amount":  # the part is expected to have the share that it had on the day before
                before = slice(max(first - grid.per_day, 0, -shift), first)
                kept[at] = 1 - part.sums["top"][_moved(before, shift)].sum() / (
                    self.series.sums["top"][before].sum() or 1
                )
            else:
                np.divide(sums["bottom"], usual.sums["bottom"], out=kept, where=usual.sums["bottom"] != 0)
        rest = episode.narrowed(Usual(usual.kind, sums, [each * kept for each in usual.baselines]))
        return replace(self, episode=rest) if rest.sigmas > max(episode.sigmas / 2, episode.limit) else None


def symptoms_in(history: History, watched: Sequence[Watched], notes: list[str]) -> Iterator[Symptom]:
    for view in sorted({each.view for each in watched}):
        measures, types = [each for each in watched if each.view == view], history.population(view, {}).types
        dimensions = [name for name in watched_dimensions(history.dataset) if "[" not in types.get(name, "[")]
        for dimension in [None, *dimensions]:
            readings = history.read(measures, dimension)
            if readings.left_out:
                notes.append(f"only the busiest {len(readings.values):,} values of {dimension} are watched")
            for measure in measures if readings.values else ():
                for column, series, episode in episodes_in(readings.series[measure.name]):
                    yield Symptom(measure, dimension, readings.values[column], len(readings.values), series, episode)


def remainders(
    history: History, symptoms: Sequence[Symptom], where: Where, span: Span
) -> dict[Symptom, Symptom | None]:
    """What is left of each without the rows of a slice in a span."""
    left, to_read = dict[Symptom, Symptom | None](), defaultdict(list)
    for each in symptoms:
        if where.keys() == {each.dimension}:
            left[each] = each.without(span) if each.value in listed(*where.values()) else each
        elif where.keys() <= history.population(each.measure.view, {}).types.keys():
            to_read[each.measure.view, each.dimension].append(each)
    for (_, dimension), group in to_read.items():
        measures = [*{each.measure.name: each.measure for each in group}.values()]
        places = {value: place for place, value in enumerate(dict.fromkeys(each.value for each in group))}
        parts = history.read(measures, dimension, where, [(span[0] - timedelta(days=1), span[1])], [*places]).series
        left |= {each: each.without(span, parts[each.measure.name].columns([places[each.value]])) for each in group}
    return {each: left.get(each, each) for each in symptoms}


def _moved(slots: slice, by: int) -> slice:
    return slice(slots.start + by, max(slots.start, slots.stop) + by)
