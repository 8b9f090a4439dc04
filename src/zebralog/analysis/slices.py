"""The search for the slices that explain a change, one after another."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from zebralog.analysis.cube import EVERYTHING, Cells, Numbers, Slice
from zebralog.analysis.evidence import BEYOND_CHANCE, MOST_CAUSES, Change, Evidence, SliceSums

MOST_COLUMNS = 3
NEARLY = 0.75  # of the best evidence: a slice with as much explains the change about as well
SIZEABLE = 0.2  # of a slice's traffic
SLIGHT = 0.05  # of the greatest cause's effect: a lesser one is not told

_KEPT_VALUES, _BEAM = 4, 10  # of each column, and of the slices that get a further column

Scores = dict[Slice, float]


@dataclass(frozen=True)
class FoundSlice:
    slice: Slice
    cells: Cells  # without those of earlier findings
    strength: float
    effect: float  # on the whole measure
    share: float = 0.0  # of the whole's change; negative if the whole truly moved the other way
    is_hidden: bool = False  # the whole did not move its way
    is_shift: bool = False  # of traffic, to or from a slice that is unlike the others
    overlaps: bool = False  # it is another way to draw a better finding, and no further cause
    often_swings: bool = False


def find(evidence: Evidence) -> list[FoundSlice]:
    """The strongest first. There are none if the change is within chance."""
    # Errors that rose from none rose alike in every slice that holds them. Only their rate tells the slices apart.
    if (share := evidence.of_share()) and (found := SliceSearch(share, evidence).findings()):
        return found
    if (found := SliceSearch(evidence).findings()) or not (evidence.is_total and "top_top" in evidence.cube.sums):
        return found
    # A sum that a few huge rows make is too noisy to show that a slice has died, but the number of its rows is not.
    found = SliceSearch(rows := evidence.of_rows(), evidence).findings()
    return [each for each in found if each.effect * rows.strength(rows.tally(each.cells)) > 0]


class SliceSearch:
    def __init__(self, evidence: Evidence, measured: Evidence | None = None) -> None:
        """`measured` gives the effects, if something else than the measure is searched."""
        self._evidence, self._cube, self._measured = evidence, evidence.cube, measured or evidence
        self._left = self._cube.cells  # that no finding explains yet
        self._whole = evidence.tally(self._left)
        self._common: Change | None = None  # the change in everything, once that is known

    def findings(self) -> list[FoundSlice]:
        found: list[FoundSlice] = []
        while sum(not each.overlaps for each in found) < MOST_CAUSES and len(self._left):
            scores = self._best_slices(self._left, self._strength, self._evidence.noise)
            best = self._chosen(scores)
            if not self._common and (not best or self._is_like_the_rest(best)):
                if abs(self._strength_of(self._left)) < BEYOND_CHANCE * self._evidence.noise and not best:
                    break
                best = EVERYTHING
            if best is None:
                break
            if shift := self._shift_within(best):
                found.append(shift)
                self._left = self._cube.outside(shift.slice, self._left)
            elif best:
                rivals = [] if found else self._rivals(best, scores)
                found += [self._finding(best), *rivals]
                self._left = self._cube.outside(best, self._left)
            else:
                found += [self._finding(best)] if self._is_beyond_chance(best, self._left) else []
                self._common = self._change(self._left)
        return self._ranked(found)

    def _ranked(self, found: list[FoundSlice]) -> list[FoundSlice]:
        greatest = max((abs(each.effect) for each in found if each.slice), default=0)
        kept = [*{each.slice: each for each in found if abs(each.effect) >= SLIGHT * greatest}.values()]
        # The first may be weaker than a narrower slice that it stands for.
        kept[1:] = sorted(kept[1:], key=lambda each: -each.strength)
        change = self._effect(self._cube.cells)
        has_moved = bool(kept) and self._evidence.judgement(EVERYTHING, self._cube.cells) != "chance"
        kept.sort(key=lambda each: has_moved and each.effect * change < 0)

        def with_share(one: FoundSlice) -> FoundSlice:
            """Where other slices make up for some of it, its share is of all that moved its way."""
            alike = sum(abs(each.effect) for each in kept if each.effect * one.effect > 0 and not each.overlaps)
            share = abs(one.effect) / max(abs(change), alike, abs(one.effect))
            is_hidden = change / one.effect <= (0 if has_moved else 0.5)
            return replace(one, share=-share if is_hidden and has_moved else share, is_hidden=is_hidden)

        return [with_share(each) for each in kept if each.effect]

    def _best_slices(self, cells: Cells, score: Callable[[SliceSums], Numbers], noise: float) -> Scores:
        """A beam search. Each column of a slice has its price, in units of the noise."""
        cube, scores, beam = self._cube, Scores(), [EVERYTHING]
        for _ in range(MOST_COLUMNS):
            narrower = Scores()
            for parent in beam:
                inside = cube.inside(parent, cells)
                for column, tally in self._evidence.tallies(inside, [*cube.codes.keys() - dict(parent)]).items():
                    sizes = tally.bottom + tally.bottom_before
                    each = np.where((sizes > 0) & (sizes < sizes.sum()), np.abs(score(tally)), 0)
                    if column in cube.lumped:  # then NULL stands for many values
                        each[0] = 0
                    for code in np.argsort(-each, kind="stable")[:_KEPT_VALUES]:
                        if each[code] > noise:
                            slice = parent | {(column, int(code))}
                            narrower[slice] = each[code] - noise * self._evidence.price(slice)
            beam = [*_by_score(narrower)][:_BEAM]
            scores |= narrower
        return _by_score(scores)

    def _chosen(self, scores: Scores) -> Slice | None:
        """The best that is beyond chance, unless that spares a part and a slice within it does not."""
        cube, calm, patchy = self._cube, self._left, None
        for slice in (slice for slice, score in scores.items() if score > BEYOND_CHANCE * self._evidence.noise):
            if not self._is_beyond_chance(slice, cells := cube.inside(slice, calm)):
                if not cube.period[cells].any():  # a passer-by's ordinary burst is no change in where it passed
                    calm = cube.outside(slice, calm)
            elif self._stands_alone(slice) and (not patchy or cube.holds(patchy, cells).mean() > 0.5):
                if not self._spares_a_part(cells):
                    return self._widened(slice)
                patchy = patchy or slice
        return patchy

    def _is_beyond_chance(self, slice: Slice, cells: Cells) -> bool:
        """A slice that often swings counts only where it makes most of a change in the whole."""
        evidence = self._evidence
        if (judgement := evidence.judgement(slice, cells, self._common)) != "swing":
            return judgement == "change"
        has_moved = abs(evidence.strength(self._whole)) > BEYOND_CHANCE * evidence.noise
        return bool(slice and has_moved and self._effect(cells) / self._effect(self._cube.cells) > 0.5)

    def _stands_alone(self, slice: Slice) -> bool:
        """Rows that moved into an earlier finding, as to another status, leave a gap that is no further cause."""
        whole, left = (self._cube.inside(slice, cells) for cells in (self._cube.cells, self._left))
        if len(whole) == len(left):
            return True
        plain = self._evidence.strength(self._evidence.tally(whole)) * np.sign(self._strength_of(left))
        return bool(plain > BEYOND_CHANCE * self._evidence.noise)

    def _spares_a_part(self, cells: Cells) -> bool:
        """Whether much of it has plainly not changed, as when two of a site's three servers fail."""
        evidence, whole, change = self._evidence, self._evidence.tally(cells), self._change(cells)
        for part in evidence.tallies(cells, [*self._cube.codes]).values():
            part = SliceSums(*(sums[part.bottom_before > SIZEABLE * whole.bottom_before] for sums in part))
            is_unchanged = np.abs(self._strength(part)) < BEYOND_CHANCE * evidence.noise
            if (is_unchanged & (evidence.lag(part, change) > BEYOND_CHANCE)).any():
                return True
        return False

    def _widened(self, slice: Slice) -> Slice:
        """A column is left out if the rows that this adds have changed too, and the evidence is nearly as strong."""
        strength, wider = self._strength_of(self._cube.inside(slice, self._left)), Scores()
        for parent in _subsets(slice):
            cells = self._cube.inside(parent, self._left)
            part = self._strength_of(cells) / strength
            if part > NEARLY ** len(slice - parent) and self._has_changed(self._cube.outside(slice, cells), strength):
                wider |= {parent: part} if self._is_beyond_chance(parent, cells) else {}
        return self._widened(next(iter(_by_score(wider)))) if wider else slice

    def _is_like_the_rest(self, slice: Slice) -> bool:
        """Whether the other rows changed at least half as much. In doubt, the stronger evidence decides."""
        evidence, cells = self._evidence, self._cube.inside(slice, self._left)
        before, now = self._change(cells)
        lag = evidence.lag(evidence.tally(self._cube.outside(slice, self._left)), (before, now))
        lead = (abs(self._strength_of(cells)) - abs(self._strength_of(self._left))) / evidence.noise
        is_new = evidence.is_total and not before
        if is_new or lag > BEYOND_CHANCE or (lag > 0 and lead > evidence.price(slice)):
            return False
        return not self._spares_a_part(self._left)

    def _rivals(self, best: Slice, scores: Scores) -> list[FoundSlice]:
        """Where the change is uneven: a stronger core of the best slice, or one that reaches other changed rows."""
        cube, cells = self._cube, self._cube.inside(best, self._left)
        strength, rivals, seen = self._strength_of(cells), list[FoundSlice](), [cells]
        for slice in sorted([*scores][:_BEAM], key=lambda slice: -scores[slice] * NEARLY ** len(slice)):
            own = cube.inside(slice, self._left)
            part, shared = (self._strength_of(each) / strength for each in (own, cube.inside(best, own)))
            if not slice & best or min(part, shared) < 0.5 or any(np.array_equal(own, other) for other in seen):
                continue
            is_core = slice > best and (part - 1) * abs(strength) > self._evidence.noise * BEYOND_CHANCE / 2
            if is_core or self._has_changed(cube.outside(best, own), strength):
                rivals.append(replace(self._finding(slice), overlaps=True))
                seen.append(own)
        return rivals[:2]

    def _shift_within(self, changed: Slice) -> FoundSlice | None:
        """A slice whose share of the traffic accounts for most of the change in another's ratio."""
        evidence, cube = self._evidence, self._cube
        cells = cube.inside(changed, self._left)
        if evidence.is_total or not self._is_beyond_chance(changed, cells):
            return None
        whole, (before, now) = evidence.tally(cells), self._change(cells)
        parts = self._best_slices(cells, lambda part: np.maximum(_pull(part, whole) / (now - before), 0), 0.01)
        if not (best := next(iter(parts), None)):
            return None
        part = evidence.tally(cube.inside(best, cells))
        rest_before, rest_now = evidence.levels(whole.less(part))
        is_unlike = abs(_lasting_level(part) - rest_now) > abs(rest_now - rest_before)
        if not is_unlike or _shift_effect(part, whole) / (now - before) < 0.5:
            return None
        # Of the columns of both, those that draw the shift best among all the rows.
        left, both = evidence.tally(self._left), changed | best
        pulls = {
            slice: float(_pull(evidence.tally(cube.inside(slice, self._left)), left))
            / (now - before)
            * 0.9 ** len(slice)
            for slice in [*_subsets(both), both]
            if len(slice) <= MOST_COLUMNS and slice & best
        }
        best = next(iter(_by_score(pulls)))
        if self._measured.is_total:  # to a count, more rows and worse rows are one
            return self._finding(best)
        shifted = cube.inside(best, self._left)
        effect = _shift_effect(evidence.tally(shifted), left) * float(left.bottom / self._whole.bottom)
        return FoundSlice(best, shifted, abs(self._strength_of(cells)), effect * evidence.sign, is_shift=True)

    def _finding(self, slice: Slice) -> FoundSlice:
        cells = self._cube.inside(slice, self._left)
        swings = self._evidence.judgement(slice, cells, self._common) == "swing"
        return FoundSlice(slice, cells, abs(self._strength_of(cells)), self._effect(cells), often_swings=swings)

    def _effect(self, cells: Cells) -> float:
        tally = self._measured.tally(cells)
        expected, value = self._measured.values(tally)
        weight = 1 if self._measured.is_total else float(tally.bottom / self._whole.bottom)
        return ((value or 0) - (expected or 0)) * weight

    def _has_changed(self, cells: Cells, direction: float) -> bool:
        return bool(self._strength_of(cells) * np.sign(direction) > BEYOND_CHANCE * self._evidence.noise)

    def _strength(self, tally: SliceSums) -> Numbers:
        return self._evidence.strength(tally, self._common)

    def _strength_of(self, cells: Cells) -> float:
        return float(self._strength(self._evidence.tally(cells)))

    def _change(self, cells: Cells) -> Change:
        before, now = self._evidence.levels(self._evidence.tally(cells))
        return float(before), float(now)


def _pull(part: SliceSums, whole: SliceSums) -> Numbers:
    """How much a part's share of the traffic grew, times how far its ratio always is from the whole's."""
    grown = part.bottom / whole.bottom - part.bottom_before / whole.bottom_before
    return grown * (_lasting_level(part) - _lasting_level(whole))


def _shift_effect(part: SliceSums, whole: SliceSums) -> float:
    """On the whole's ratio, had neither the part's own nor the rest's changed."""
    rest = whole.less(part)
    return float(_pull(part, whole) + _pull(rest, whole))


def _lasting_level(tally: SliceSums) -> Numbers:
    return (tally.top + tally.top_before) / np.maximum(tally.bottom + tally.bottom_before, 1e-12)


def _subsets(slice: Slice) -> Iterator[Slice]:
    return (frozenset(some) for size in range(1, len(slice)) for some in combinations(sorted(slice), size))


def _by_score(scores: Scores) -> Scores:
    return dict(sorted(scores.items(), key=lambda item: (-item[1], sorted(item[0]))))
