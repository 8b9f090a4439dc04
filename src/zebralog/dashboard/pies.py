"""A ranking as the slices of a ring, in a square from -50 to 50."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from zebralog.dashboard.rankings import Line, Ranking

_INNER, _OUTER, _CHOSEN = 28, 45, 49.5  # radii


class PieSlice(NamedTuple):
    label: str
    value: float
    path: str
    link: str | None
    is_chosen: bool
    is_named: bool


class Pie(NamedTuple):
    title: str
    total: str
    slices: Sequence[PieSlice]


def pie_of(ranking: Ranking, lines: Sequence[Line]) -> Pie | None:
    """Only what adds up, and is never negative, can be cut into slices."""
    if ranking.panel.kind != "pie" or not ranking.total:
        return None
    language, unit, total = ranking.page.language, ranking.known[ranking.measure].unit, ranking.total
    parts = [(line.label, line.values[ranking.measure] or 0, line.link, line.chosen) for line in lines]
    if any(value < 0 for _, value, _, _ in parts):
        return None
    if (rest := total - sum(value for _, value, _, _ in parts)) > 0:
        parts.append((language("Others"), rest, None, False))
    about = "≈ " if ranking.page.is_estimate else ""
    start, slices = 0.0, list[PieSlice]()
    for name, value, link, is_chosen in parts:
        share = float(value / total)
        label = f"{name}  {about}{language.short(value, unit)}  {share:.1%}"
        path = _sector(start, start + share, _CHOSEN if is_chosen else _OUTER)
        slices.append(PieSlice(label, float(value), path, link, is_chosen, len(slices) < len(lines)))
        start += share
    return Pie(language.name(ranking.panel.name, "panels"), about + language.short(total, unit), slices)


def _sector(start: float, end: float, outer: float) -> str:
    """In turns, clockwise from the top. Each edge is two arcs, since one cannot go all the way round."""

    def at(turns: float, radius: float) -> str:
        return f"{radius * math.sin(turns * math.tau):.2f},{-radius * math.cos(turns * math.tau):.2f}"

    middle = (start + end) / 2
    out = "".join(f"A{outer},{outer} 0 0 1 {at(turns, outer)}" for turns in (middle, end))
    back = "".join(f"A{_INNER},{_INNER} 0 0 0 {at(turns, _INNER)}" for turns in (middle, start))
    return f"M{at(start, outer)}{out}L{at(end, _INNER)}{back}z"
