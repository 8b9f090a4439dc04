"""Where a series lies further from the usual than chance, its own past and its peers account for."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zebralog.analysis.incidents.chance import Departure
from zebralog.analysis.incidents.series import HOUR, QUARTER_HOUR, Numbers, Series, SeriesKind, Sign
from zebralog.analysis.incidents.usual import WEEK, WEEKS_BACK, by_day, days_before, middle, usual_of

# In slots, by their length. A fault of an hour lies across two hourly slots.
WINDOWS = {QUARTER_HOUR: (1, 4, 16, 64), HOUR: (1, 2, 4, 16)}
SIGMAS = 6  # which chance reaches once in a thousand million tries
MARGIN, PEER_MARGIN = 1.5, 1.8  # over a bad day of the series, and over what its peers reach on a usual one
BAD_DAY = 0.9  # the quantile of each day's worst
NOISE_DAYS, ENOUGH_NOISE_DAYS = 21, 3
LEAST_ROWS = 50  # in the week before, for a dimension's value to be watched
HISTORY_DAYS = max(WEEKS_BACK) + NOISE_DAYS + WEEK + 2  # nothing earlier has any say
_PEER_RANK = 3  # the worst one or two may well have had incidents
_LEAP = 3  # times the next worst day
_POISSON_BEND = 0.68  # the median of the squared second differences of a Poisson count's roots
_BLOCK = 50_000  # numbers in an array, so that they stay in the processor's cache


class Alarm(NamedTuple):
    slot: int  # the last of its window
    window: int  # in slots
    limit: float  # in sigmas


class _Test(NamedTuple):
    """Silence has a test of its own, so that a series' bursts and dips do not hide it."""

    window: int
    is_of_silence: bool


class _Outliers(NamedTuple):
    """Windows that lie beyond chance."""

    test: _Test
    sign: Sign
    slots: NDArray[np.intp]
    columns: NDArray[np.intp]
    sigmas: Numbers


def alarms_in(series: Series) -> dict[tuple[int, Sign], list[Alarm]]:
    """By column and sign, in order of time."""
    grid, (worst, outliers) = series.grid, _scan(series)
    rows = np.nansum(days_before(by_day(series.sums["rows"], grid.days).sum(axis=1), WEEK), axis=0)
    is_watched = (rows >= LEAST_ROWS) | series.is_total
    limits = {test: _limits(peaks, is_watched, least_noise_days(series.kind)) for test, peaks in worst.items()}
    # Until a weekend has been seen, only silence can be told from one: that of everything, or after three days alike.
    first = series.known.start + WEEK * grid.per_day * _has_weekends(series)
    shows_silence = (grid.earlier(grid.days_back_alike[ENOUGH_NOISE_DAYS - 1]) >= series.known.start) | series.is_total
    found = defaultdict(list)
    for test, sign, slots, columns, sigmas in outliers:
        limit = limits[test][slots // grid.per_day, columns]
        is_judged = (slots - test.window >= first) | (test.is_of_silence & shows_silence[slots])
        for n in np.flatnonzero(is_judged & (slots < series.known.stop) & (sigmas > limit)):
            found[int(columns[n]), sign].append(Alarm(int(slots[n]), test.window, float(limit[n])))
    return {key: sorted(alarms) for key, alarms in found.items()}


def least_noise_days(kind: SeriesKind) -> int:
    """A rate or a delay hardly depends on the kind of day, so a glaring change in it can be told sooner."""
    return ENOUGH_NOISE_DAYS if kind == "amount" else 1


def _has_weekends(series: Series) -> bool:
    """Whether a quiet weekend would pass for a fault."""
    return series.kind == "amount" and series.signs != (1,)


def _scan(series: Series) -> tuple[dict[_Test, Numbers], list[_Outliers]]:
    """The worst sigmas of each day and column, in each direction that is measured; and the outliers."""
    days, width, outliers = series.grid.days, max(_BLOCK // len(series.grid), 1), []
    worst: dict[_Test, Numbers] = defaultdict(lambda: np.full((days, series.width), np.nan, np.float32))
    # How far the first weekend lies from working days is no noise.
    has_no_like = series.grid.earlier(series.grid.days_back_alike[0]) < series.known.start
    is_untold = by_day(has_no_like[:, None], days).any(axis=1) & _has_weekends(series)
    for first in range(0, series.width, width):
        block = slice(first, first + width)
        part = series.columns(block)
        burst = _burst_size(part) if series.kind == "amount" and -1 in series.signs else 1
        for window, departure in _departures(part):
            tests = {_Test(window, False): (sigmas := departure.sigmas())}
            if series.kind == "amount" and departure.sign < 0:
                tests[_Test(window, True)] = sigmas * (departure.sums["top"] == 0) / np.sqrt(burst)
            is_judged = by_day(departure.sums["bottom"], days).any(axis=1)
            for test, sigmas in tests.items():
                peaks = np.where(
                    is_judged & (test.is_of_silence | ~is_untold), by_day(sigmas, days).max(axis=1), np.nan
                )
                worst[test][:, block] = np.fmax(worst[test][:, block], peaks)
                if departure.sign in series.signs and len((at := np.nonzero(sigmas > SIGMAS))[0]):
                    slots, columns = (each[departure.at(at).is_large()] for each in at)
                    outliers.append(_Outliers(test, departure.sign, slots, columns + first, sigmas[slots, columns]))
    return worst, outliers


def _burst_size(series: Series) -> Numbers:
    """For each slot, how many rows came as one in the week before: a visit's rows stay away together.

    Bursts of n rows on average, in geometric sizes, make a count's variance 2n - 1 times Poisson's. That shows in
    how far a slot lies from its two neighbours, whatever the day's level and rhythm.
    """
    roots = np.sqrt(np.abs(series.sums["top"]))
    bends = np.full_like(roots, np.nan)
    bends[2:] = np.where(roots[2:] + roots[1:-1] + roots[:-2] > 0, np.diff(roots, 2, axis=0) ** 2, np.nan)
    ordered = np.sort(by_day(bends, series.grid.days), axis=1)
    medians = np.take_along_axis(ordered, (~np.isnan(ordered)).sum(axis=1, keepdims=True) // 2, axis=1)[:, 0]
    dispersion = np.fmax(middle(days_before(medians, WEEK)) / _POISSON_BEND, 1)
    return np.repeat((dispersion + 1) / 2, series.grid.per_day, axis=0)


def _departures(series: Series) -> Iterator[tuple[int, Departure]]:
    """Over the window that ends with each slot, for each length of window and each sign."""
    usual, length = usual_of(series), 1
    # A mean's good days show its noise too. Without them most days would count as still, and the rest as incidents.
    signs: tuple[Sign, ...] = (1, -1) if series.kind == "mean" else series.signs
    for window in WINDOWS[series.grid.step]:
        while length < window:
            usual, length = usual.added_up(partial(_plus_earlier, slots=length)), length * 2
        yield from ((window, usual.departure(sign)) for sign in signs)


def _plus_earlier(values: Numbers, slots: int) -> Numbers:
    total = values.copy()
    total[slots:] += values[:-slots]
    return total


def _limits(worst: Numbers, is_watched: NDArray[np.bool_], least_days: int) -> Numbers:
    """For each day and column, from the worst of each earlier day. NaN where there are too few of those."""
    earlier = np.sort(np.stack(days_before(worst, NOISE_DAYS), axis=-1))
    days = (~np.isnan(earlier)).sum(axis=-1)
    limits = np.where(is_watched, np.maximum(SIGMAS, MARGIN * _bad_day(earlier, days[..., None])), np.nan)
    if worst.shape[1] >= _PEER_RANK:
        # Among thousands of noisy series some pass their limits every day, so all limits rise until that is rare.
        reached = -np.partition(-worst / limits, _PEER_RANK - 1, axis=1)[:, [_PEER_RANK - 1]]
        limits *= np.fmax(1, PEER_MARGIN * middle(days_before(reached, WEEK)))
    doubt = np.sqrt(ENOUGH_NOISE_DAYS / np.clip(days, 1, ENOUGH_NOISE_DAYS))  # fewer days show less of the noise
    return np.where(days >= least_days, limits * doubt, np.nan)


def _bad_day(ordered: Numbers, days: NDArray[np.intp]) -> Numbers:
    """Days far above most others had incidents, which are no noise: one outage must not hide the next."""
    is_leap = ordered[..., 1:] > np.maximum(_LEAP * ordered[..., :-1], SIGMAS)
    is_leap &= np.arange(1, NOISE_DAYS) >= days / 2
    ordinary = np.where(is_leap.any(axis=-1, keepdims=True), is_leap.argmax(axis=-1, keepdims=True) + 1, days)
    return np.take_along_axis(ordered, np.rint((ordinary - 1) * BAD_DAY).astype(int), axis=-1)[..., 0]
