"""How strongly a slice's sums say that it has changed: a log-likelihood ratio, over the slice's usual noise."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property
from statistics import NormalDist, median_low
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zebralog.analysis.cube import Cells, Cube, Numbers, Slice

BEYOND_CHANCE = math.log(100)  # what evidence must exceed, after the price of having searched
MOST_CAUSES = 5
ENOUGH = 3  # baselines, or values of a column, to tell what is usual among them

_FEW = 20  # events in all the baselines
_TINY = 1e-12
_CHI2_MEDIAN = 0.455


class SliceSums(NamedTuple):
    """Of one slice or of many. A total's bottom is its rows."""

    top: Numbers
    bottom: Numbers
    top_before: Numbers
    bottom_before: Numbers

    def less(self, part: "SliceSums") -> "SliceSums":
        return SliceSums(*(whole - some for whole, some in zip(self, part, strict=True)))


Change = tuple[float, float]  # a level before, and now
# A swing is no more than a restless slice's noise allows, yet it goes further than in any baseline.
Judgement = Literal["chance", "swing", "change"]


class Evidence:
    """Shares are binomial, other amounts Poisson, and those that can be negative normal: each times a dispersion."""

    def __init__(self, cube: Cube, seconds: Sequence[float], is_total: bool, *, was_rare: bool = False) -> None:
        """`seconds` are the periods' lengths. If the top `was_rare`, a slice that lacked it has the whole's past."""
        self._was_rare = was_rare
        self.cube, self.is_total, self._seconds = cube, is_total, np.array(seconds)
        top, self._bottom = cube.sums["top"], np.abs(cube.sums["bottom"])
        self._is_signed = bool((top < 0).any())
        self._is_share = not is_total and not self._is_signed and bool((top <= self._bottom).all())
        # A success rate is judged by its failures, since it is they that double.
        self.sign = -1 if self._is_share and top.sum() * 2 > self._bottom.sum() else 1
        self._top = self._bottom - top if self.sign < 0 else top
        self._is_before = (cube.period > 0).astype(np.intp)
        self.column_noise = cache(self._column_noise)

    def of_rows(self) -> "Evidence":
        """That of the number of rows."""
        counts = dict.fromkeys(("rows", "top", "bottom"), self.cube.sums["rows"])
        return Evidence(replace(self.cube, sums=counts), [*self._seconds], is_total=True)

    def of_share(self) -> "Evidence | None":
        """That of a count's share of the rows, if the count rose from too few to show where they usually lie."""
        top, rows = self.cube.sums["top"], self.cube.sums["rows"]
        is_count = self.is_total and bool(((top >= 0) & (top <= rows) & (top % 1 == 0)).all() and (top < rows).any())
        whole = self.tally(self.cube.cells)
        if is_count and whole.top_before < _FEW and self.strength(whole) > 0:
            return Evidence(
                replace(self.cube, sums={"rows": rows, "top": top, "bottom": rows}),
                [*self._seconds],
                False,
                was_rare=True,
            )
        return None

    def tally(self, cells: Cells) -> SliceSums:
        return SliceSums(*(sums[0] for sums in next(iter(self._tallies(cells, [None])))))

    def tallies(self, cells: Cells, columns: Sequence[str]) -> dict[str, SliceSums]:
        """For each column, by code."""
        return dict(zip(columns, self._tallies(cells, columns), strict=True))

    def levels(self, tally: SliceSums) -> tuple[Numbers, Numbers]:
        """Before and now: a ratio, or an amount per second."""
        now, before = self._exposures(tally)
        return _over(tally.top_before, before), _over(tally.top, now)

    def values(self, tally: SliceSums) -> tuple[float | None, float | None]:
        """What was expected of the measure, and its value."""
        before, now = map(float, self.levels(tally))
        if self.is_total:
            return before * float(self._seconds[0]), float(tally.top)
        before, now = (1 - before, 1 - now) if self.sign < 0 else (before, now)
        return before if tally.bottom_before else None, now if tally.bottom else None

    def strength(self, tally: SliceSums, common: Change | None = None) -> Numbers:
        """The log-likelihood ratio of a level of its own in the span, with the sign of its change.

        Any change between none and one like the `common` one counts as none.
        """
        if self._was_rare:  # else every slice that holds the new errors would have the same evidence
            had_none = (tally.top_before == 0) & (tally.bottom_before > 0)
            tally = tally._replace(
                top_before=np.where(had_none, self._top @ self._is_before, tally.top_before),
                bottom_before=np.where(had_none, self._bottom @ self._is_before, tally.bottom_before),
            )
        now, before = self._exposures(tally)
        plain = self._strength(tally, now, before)
        if not common:
            return plain
        old, new = common
        share = tally.bottom_before / (self._bottom @ self._is_before or 1) if self.is_total else 1
        earlier = self._earlier_like(tally, common, tally.top_before + (new - old) * before * share)
        weight = 1 if self._is_signed or new <= old else old / new  # a baseline that is scaled up knows no more
        beyond = self._strength(tally._replace(top_before=earlier * weight), now, before * weight)
        return np.asarray(np.clip(beyond, np.minimum(plain, 0), np.maximum(plain, 0)))

    def lag(self, tally: SliceSums, change: Change) -> Numbers:
        """The evidence, over the noise, that it changed less than half as much as that."""
        (now, before), (old, new) = self._exposures(tally), change
        half = old, (old + new) / 2
        added = [] if self.is_total else [tally.top_before + (new - old) / 2 * before]
        halfway = tally._replace(top_before=self._earlier_like(tally, half, *added))
        return np.asarray(-self._strength(halfway, now, before) * np.sign(new - old) / self.noise)

    def _earlier_like(self, tally: SliceSums, change: Change, *others: Numbers) -> Numbers:
        """The earlier top, had it changed by that factor or become one of the others: whichever fits the span best."""
        (now, before), (old, new), earlier = self._exposures(tally), change, tally.top_before
        alike = [*others, *([earlier * new / old] if old else [])] or [earlier]
        alike += [before - (before - earlier) * (1 - new) / (1 - old)] if self._is_share and old < 1 else []
        nearest = np.clip(_over(tally.top * before, now), np.min(alike, 0), np.max(alike, 0))
        return np.asarray(nearest if self._is_signed else np.clip(nearest, 0, before if self._is_share else None))

    def price(self, slice: Slice) -> float:
        """The log of the number of slices like it, any of which might have stood out by chance."""
        columns = len(self.cube.codes)
        return sum(math.log(columns * self.cube.size(column)) for column, _ in slice)

    def judgement(self, slice: Slice, cells: Cells, common: Change | None = None) -> Judgement:
        strength = float(self.strength(self.tally(cells), common))
        most_noise = abs(strength) / (BEYOND_CHANCE + (self.price(slice) or BEYOND_CHANCE))
        if self.noise >= most_noise or self._row_noise(cells) >= most_noise:
            return "chance"
        finest = max((column for column, _ in sorted(slice)), key=self.cube.size, default="")
        typical, of_passing = self.column_noise(finest) if finest else (None, 0.0)
        of_passing = self.cube.lumped[finest].passing_noise if finest in self.cube.lumped else of_passing
        top, bottom, exposure = self._by_period(cells, None)
        levels = _over(top, exposure)[0] * np.sign(strength)
        if not _is_steady(bottom[:, 1:])[0]:
            # A client that comes on some days only is no news if it has twice come with half as much.
            is_back = self.is_total and len(levels) > ENOUGH and (levels[1:] > levels[0] / 2).sum() > 1 and strength > 0
            return "change" if not is_back and max(typical or 0, of_passing) < most_noise else "chance"
        usual = sorted({*range(1, len(self._seconds))} - {*self.unusual_periods(cells)})
        own = 2 * float(self._against_others(top[:, usual], bottom[:, usual], exposure[:, usual]).mean())
        if max(typical or 0, own) < most_noise:
            return "change"
        return "swing" if levels[0] > levels[usual].max() else "chance"

    @cached_property
    def noise(self) -> float:
        """The dispersion that is common to the slices."""
        typical = [noise for column in self.cube.codes if (noise := self.column_noise(column)[0]) is not None]
        least = min(1.0, self._row_noise(self.cube.cells)) or float(self._is_whole)  # 1 is that of a count
        return max(float(np.median(typical or [0])), least, _TINY)

    @cached_property
    def _is_whole(self) -> bool:
        return bool((self._top % 1 == 0).all())

    def unusual_periods(self, cells: Cells) -> list[int]:
        """The baselines in which these cells were far from their median, as in an earlier outage."""
        top, bottom, exposure = (sums[0] for sums in self._by_period(cells, None))
        if len(known := np.flatnonzero(exposure[1:]) + 1) < ENOUGH:
            return []
        levels = top[known] / exposure[known]
        middle = known[np.argsort(levels, kind="stable")[(len(known) - 1) // 2]]
        pairs = SliceSums(top[known], bottom[known], top[middle], bottom[middle])
        apart = np.abs(self._strength(pairs, exposure[known], exposure[middle]))
        noise = max(self.noise, 2 * float(np.median(apart)) / _CHI2_MEDIAN)
        return [int(period) for period in known[apart > BEYOND_CHANCE * noise]]

    def _column_noise(self, column: str) -> tuple[float | None, float]:
        """That of its typical value, and that of values which come and go, such as clients.

        The baselines are tried against each other. With too few, the span serves: most values did not change in it.
        """
        top, bottom, exposure = self._by_period(self.cube.cells, column)
        has_past = len(self._seconds) > ENOUGH
        if has_past:
            top, bottom, exposure = top[:, 1:], bottom[:, 1:], exposure[:, 1:]
        varied = (top != 0).any(1) & ((exposure > 0).sum(1) > 1)
        if varied.sum() < ENOUGH:
            return None, 0.0
        if not (has_past or self._is_signed) and top[:, 1:].sum() < _FEW and self._is_whole:
            return None, 0.0  # errors that rose from next to none changed in every value, which is no noise
        top, bottom, exposure = top[varied], bottom[varied], exposure[varied]
        apart = self._against_others(top, bottom, exposure * self._common_factor(top, exposure))
        if has_past:
            typical, passing = np.median(apart.sum(1) / (exposure > 0).sum(1)), ~_is_steady(bottom)
        else:  # a median of single trials is rough, so the least that it allows is taken
            typical = np.median(apart[:, 0]) / _CHI2_MEDIAN / (1 + 4 / math.sqrt(len(apart)))
            passing = (bottom == 0).any(1)
        if (count := passing.sum()) <= MOST_CAUSES:
            return 2 * float(typical), 0.0
        greatest = median_low(np.where(bottom > 0, apart, 0)[passing].max(0))
        return 2 * float(typical), 2 * greatest / NormalDist().inv_cdf((1 + 0.5 ** (1 / count)) / 2) ** 2

    def _common_factor(self, top: Numbers, exposure: Numbers) -> Numbers:
        """For each period, the factor that all values have in common, as the median one tells. The least is 1."""
        levels = _over(top, exposure)
        if self._is_signed or not len(levels := levels[(levels > 0).all(1)]):
            return np.asarray(1.0)
        common = np.median(levels / levels.mean(1, keepdims=True), 0)
        return np.asarray(common / common.min())

    def _row_noise(self, cells: Cells) -> float:
        """The dispersion of independent rows. It is large where a few huge ones make the sum."""
        if "top_top" not in self.cube.sums:
            return 0.0
        sums = {name: float(each[cells].sum()) for name, each in self.cube.sums.items()}
        top, bottom = sums["top"], sums["bottom"]
        level = 0 if self.is_total or not bottom else top / bottom
        spread = sums["top_top"] - 2 * level * sums["top_bottom"] + level**2 * sums["bottom_bottom"]
        usual = abs(bottom) if self._is_signed else top * (1 - level) if self._is_share else top
        return spread / usual if usual > 0 else 0.0

    def _against_others(self, top: Numbers, bottom: Numbers, exposure: Numbers) -> Numbers:
        """For each slice and period, how far that period is from the others together."""
        others = [sums.sum(1, keepdims=True) - sums for sums in (top, bottom, exposure)]
        return np.abs(self._strength(SliceSums(top, bottom, others[0], others[1]), exposure, others[2]))

    def _strength(self, tally: SliceSums, now: Numbers, before: Numbers) -> Numbers:
        top, earlier, part = tally.top, tally.top_before, _over(now, now + before)
        excess = top * (1 - part) - earlier * part
        if self._is_signed:
            strength = _over(excess**2, 2 * (tally.bottom * (1 - part) ** 2 + tally.bottom_before * part**2))
        else:
            strength = _unevenness(top, earlier, part)
            strength += _unevenness(now - top, before - earlier, part) if self._is_share else 0
        return np.asarray(np.where((now > 0) & (before > 0), np.maximum(strength, 0) * np.sign(excess), 0))

    def _exposures(self, tally: SliceSums) -> tuple[Numbers, Numbers]:
        if self.is_total:
            return np.asarray(self._seconds[0]), np.asarray(self._seconds[1:].sum())
        return tally.bottom, tally.bottom_before

    def _tallies(self, cells: Cells, columns: Sequence[str | None]) -> list[SliceSums]:
        weights, is_before, found = (self._top[cells], self._bottom[cells]), self._is_before[cells], []
        for column in columns:
            top, bottom = self._summed(weights, cells, column, is_before, 2)
            found.append(SliceSums(top[:, 0], bottom[:, 0], top[:, 1], bottom[:, 1]))
        return found

    def _by_period(self, cells: Cells, column: str | None) -> tuple[Numbers, Numbers, Numbers]:
        """Tops, bottoms and exposures, by code and period."""
        weights = self._top[cells], self._bottom[cells]
        top, bottom = self._summed(weights, cells, column, self.cube.period[cells], len(self._seconds))
        return top, bottom, np.broadcast_to(self._seconds, top.shape) if self.is_total else bottom

    def _summed(
        self, weights: Sequence[Numbers], cells: Cells, column: str | None, group: Cells, groups: int
    ) -> list[Numbers]:
        keys = self.cube.codes[column][cells] * groups + group if column else group
        size = groups * (len(self.cube.values[column]) if column else 1)
        return [np.bincount(keys, each, size).astype(np.float64).reshape(-1, groups) for each in weights]


def _is_steady(bottom: Numbers) -> NDArray[np.bool_]:
    """For each slice, whether it has rows in most of these periods, and they are enough."""
    return np.asarray(((bottom > 0).mean(1) > 0.5) & (bottom.shape[1] >= ENOUGH))


def _unevenness(one: Numbers, other: Numbers, part: Numbers) -> Numbers:
    """The log-likelihood ratio against `one` being this part of the two."""
    both = one + other
    return _deviation(one, both * part) + _deviation(other, both * (1 - part))


def _deviation(seen: Numbers, expected: Numbers) -> Numbers:
    return np.asarray(seen * np.log(np.maximum(_over(seen, expected), _TINY)))


def _over(top: Numbers, bottom: Numbers) -> Numbers:
    return np.asarray(np.where(bottom > 0, top / np.where(bottom > 0, bottom, 1), 0))
