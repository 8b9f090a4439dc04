"""What a series usually is in each slot, going only by the days before."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zebralog.analysis.incidents.chance import Departure
from zebralog.analysis.incidents.series import Numbers, Series, SeriesKind, Sign

WEEK = 7
WEEKS_BACK = (7, 14, 21)
_FEW = 2  # events in a slot


@dataclass(frozen=True)
class Usual:
    """A series' sums, beside the top that each baseline expects. Slots that cannot be judged hold zeros."""

    kind: SeriesKind
    sums: Mapping[str, Numbers]
    baselines: list[Numbers]

    def added_up(self, adding: Callable[[Numbers], Numbers]) -> "Usual":
        sums = {name: adding(each) for name, each in self.sums.items()}
        return Usual(self.kind, sums, [*map(adding, self.baselines)])

    def over(self, start: int, end: int) -> "Usual":
        return self.added_up(lambda values: values[start:end].sum(axis=0, dtype=float))

    def departure(self, sign: Sign) -> Departure:
        """From the nearest baseline: whatever one of them expects is usual."""
        return Departure(self.kind, sign, self.sums, reduce(np.maximum if sign > 0 else np.minimum, self.baselines))


def usual_of(series: Series) -> Usual:
    """The baselines are this time of day on the last days, and this time of the week in the last three.

    Traffic goes by days of the same kind, or by the day before until there has been one. The others go by all of the
    last week; and since one slot has too few failures to show their rate, rates and means also by its whole days.
    """
    grid, sums = series.grid, dict(series.sums)
    is_known = np.zeros((len(grid), 1), bool)
    is_known[series.known.start : series.known.stop] = True

    def at_this_time(values: Numbers, days_back: Iterable[int | NDArray[np.int64]]) -> list[Numbers]:
        padded = np.concatenate([values, np.full_like(values[:1], np.nan)])
        return [padded[np.maximum(grid.earlier(days), -1)] for days in days_back]

    def daily(name: str) -> Numbers:
        return np.asarray(by_day(sums[name], grid.days).sum(axis=1))

    if series.kind == "amount":
        values, sums["bottom"] = np.where(is_known, sums["top"], np.nan), np.ones_like(sums["top"])
        # A day with no rows may lie before the series began. But a log of errors may well have none.
        has_begun = np.repeat(daily("rows") > 0, grid.per_day, axis=0) | (series.is_total and series.signs == (1,))
        # Errors are too few for the two days of a weekend to show their level.
        days_back = [*range(1, WEEK + 1)] if series.signs == (1,) else [*grid.days_back_alike]
        yesterday, *alike = at_this_time(np.where(has_begun, values, np.nan), [1, *days_back])
        level = middle(alike)
        if series.signs == (1,) and "squares" not in sums:
            level = np.fmax(level, _capped_mean(alike, level + _FEW))
        levels = [np.where(np.isnan(level), yesterday, level)]
        weeks = at_this_time(values, WEEKS_BACK)
    else:
        values, of_days = _divided(sums["top"], sums["bottom"]), _divided(daily("top"), daily("bottom"))
        levels = [np.repeat(middle(days_before(of_days, WEEK)), grid.per_day, axis=0)]
        levels.append(middle(at_this_time(values, range(1, WEEK + 1))))
        weeks = at_this_time(values, WEEKS_BACK)
        # Of two weeks, either may have had an outage, so the usual day has the deciding vote.
        weeks.append(np.where(np.isnan(weeks).sum(axis=0) == 1, levels[0], np.nan))
    levels.append(middle(weeks))
    is_judged, first = is_known & ~np.isnan(levels[0]), np.nan_to_num(levels[0])
    sums = {name: each * is_judged for name, each in sums.items() if name != "rows"}
    return Usual(series.kind, sums, [np.where(np.isnan(each), first, each) * sums["bottom"] for each in levels])


def by_day(values: NDArray[Any], days: int) -> NDArray[Any]:
    return values.reshape(days, -1, values.shape[1])


def days_before(daily: Numbers, count: int) -> list[Numbers]:
    """For each day, the value of the day before, that of two days before, and so on."""
    padded = np.concatenate([np.full((count, *daily.shape[1:]), np.nan, daily.dtype), daily])
    return [padded[count - back : -back] for back in range(1, count + 1)]


def middle(samples: list[Numbers]) -> Numbers:
    """The mean without the highest and the lowest third, which may have been incidents. NaN is left out."""
    count = np.sum([~np.isnan(sample) for sample in samples], axis=0, dtype=np.int8)
    # An insertion sort of whole arrays, NaN last: several times as fast as np.sort, on so few.
    ordered = list(samples)
    for last in range(1, len(ordered)):
        for at in range(last, 0, -1):
            pair = ordered[at - 1], ordered[at]
            ordered[at - 1], ordered[at] = np.fmin(*pair), np.maximum(*pair)
    dropped = count // 3
    kept = (np.where((dropped <= at) & (at < count - dropped), each, 0) for at, each in enumerate(ordered))
    return _divided(reduce(np.add, kept), np.asarray(count - 2 * dropped, np.float32))


def _capped_mean(samples: list[Numbers], cap: Numbers) -> Numbers:
    """Of events that most slots lack, the middle is 0 although they come every day."""
    known = np.sum([~np.isnan(sample) for sample in samples], axis=0, dtype=np.float32)
    return _divided(reduce(np.add, (np.nan_to_num(np.minimum(sample, cap)) for sample in samples)), np.asarray(known))


def _divided(top: Numbers, bottom: Numbers) -> Numbers:
    return np.divide(top, bottom, out=np.full_like(top, np.nan), where=bottom != 0)
