"""A list's values where they lie, by a latitude and a longitude among the dataset's columns."""

import math
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median_low
from typing import Any, NamedTuple

from zebralog.core.declaration import Panel
from zebralog.dashboard.page import Page
from zebralog.query.asking import Selection
from zebralog.query.builder import ENOUGH_ROWS
from zebralog.query.filters import Filter

Point = tuple[float, float]  # kilometres east and north

MOST_PLACES = 5_000
_LATITUDES = ("latitude", "lat", "纬度", "小区纬度", "基站纬度")
_LONGITUDES = ("longitude", "lon", "lng", "long", "经度", "小区经度", "基站经度")
_KM_PER_DEGREE = 111.2
_FAR, _NEAR_KM = 20, 100  # a stray lies so many times as far from the middle as nine in ten do, and is not near
_TONES = 5


class MapDot(NamedTuple):
    x: float  # in kilometres from the map's top left corner
    y: float
    turn: float | None  # in degrees, around a point that it shares with others
    tone: int | None  # None if it cannot be judged
    has_rows: bool
    label: str
    link: str
    is_chosen: bool


def coordinates_of(page: Page) -> list[str]:
    """The two columns, or none."""
    found = [next((name for name in names if name in page.columns), "") for names in (_LATITUDES, _LONGITUDES)]
    return found if all(found) else []


class PlaceMap:
    def __init__(self, page: Page, panel: Panel) -> None:
        self._page, self.name = page, page.view.shown_measure
        self.measure = page.measures[self.name]
        self._key, columns = page.plan(panel.report, by=panel.by).by[-1], coordinates_of(page)
        self._count = page.dataset.counting_measure(page.source)
        # Like a list, it ignores its own filter. Places come from all time, so that one that fell silent is seen.
        others = [item for item in page.selection.filters if (item.columns, item.operator) != ((self._key,), "=")]
        counted = [self._count or self.name]
        everywhere = page.plan(by=[self._key, *columns], measures=counted, selection=Selection(filters=others))
        named = {row[self._key]: row for row in page.exactly(everywhere.answer()) if row[self._key] is not None}
        measured = page.records(
            by=[self._key], measures=[self.name, *counted], selection=replace(page.selection, filters=others)
        )
        self._rows = {row[self._key]: row for row in measured}
        points = _projected({key: at for key, row in named.items() if (at := _degrees(*(row[c] for c in columns)))})
        self.unplaced, self.undrawn = len(named) - len(points), max(0, len(points) - MOST_PLACES)
        self._values = {key: value for key in points if (value := self._judged(key)) is not None}
        self._edges = self._edges_of(sorted(self._values.values()))
        self.places = self._placed(points, named) if points else []

    def legend(self) -> list[tuple[int, str]]:
        """Each tone that is in use, with its least and greatest value."""
        by_tone = defaultdict[int, list[float]](list)
        for value in sorted(self._values.values()):
            by_tone[self._tone(value)].append(value)
        ends = {tone: dict.fromkeys(map(self._shown, (each[0], each[-1]))) for tone, each in by_tone.items()}
        return [(tone, " – ".join(texts)) for tone, texts in sorted(ends.items())]

    def _placed(self, points: Mapping[Any, Point], named: Mapping[Any, Mapping[str, Any]]) -> list[MapDot]:
        """The worst or greatest come last, which draws them on top. Beyond the limit, the others are left out."""
        page, (xs, ys) = self._page, zip(*points.values(), strict=True)
        self.width, self.height = (max(max(each) - min(each), 1.0) for each in (xs, ys))
        left, top = (min(xs) + max(xs) - self.width) / 2, (min(ys) + max(ys) + self.height) / 2
        self.scale_km = 10 ** math.floor(math.log10(max(self.width, self.height) / 3))
        turns, sharing = dict[Any, float](), defaultdict[Point, list[Any]](list)
        for key in sorted(points):
            sharing[points[key]].append(key)
        for keys in (keys for keys in sharing.values() if keys[1:]):
            turns |= {key: 360 * n / len(keys) for n, key in enumerate(keys)}
        tones = {key: self._tone(value) for key, value in self._values.items()}
        ranks = {key: tones.get(key, -1 if key in self._rows else _TONES) for key in points}
        places = []
        for key in sorted(points, key=ranks.__getitem__)[-MOST_PLACES:]:
            (x, y), chosen = points[key], Filter.equal(self._key, key)
            label = f"{' '.join(page.label(named[key], self._key)).strip()}\n{self._said(key)}"
            links = page.view.toggling(chosen).url(), chosen in page.view.filters
            places.append(MapDot(x - left, top - y, turns.get(key), tones.get(key), key in self._rows, label, *links))
        return places

    def _judged(self, key: Any) -> float | None:
        row = self._rows.get(key)
        if not row or row[self.name] is None or not math.isfinite(row[self.name]):
            return None
        is_amount = self.measure.additive or self.measure.unit == "count"
        return row[self.name] if is_amount or not self._count or row[self._count] >= ENOUGH_ROWS else None

    def _edges_of(self, values: Sequence[float]) -> list[float]:
        """Quality is cut into equal steps, so that only the poor stand out; amounts into equally many places."""
        if not values or values[0] == values[-1]:
            return []
        if self.measure.better:
            return [values[0] + (values[-1] - values[0]) * n / _TONES for n in range(1, _TONES)]
        return [values[len(values) * n // _TONES] for n in range(1, _TONES)]

    def _tone(self, value: float) -> int:
        step = bisect_right(self._edges, value)
        return len(self._edges) - step if self.measure.better == "higher" else step

    def _said(self, key: Any) -> str:
        language = self._page.language
        if not (row := self._rows.get(key)):
            return language("No rows")
        doubt = "" if key in self._values else f" · {language('Too few rows to judge')}"
        about = "≈ " if self._page.is_estimate else ""
        return f"{language.name(self.name)} {about}{self._shown(row[self.name])}{doubt}"

    def _shown(self, value: float | None) -> str:
        return self._page.language.short(value, self.measure.unit)


def _degrees(latitude: Any, longitude: Any) -> tuple[float, float] | None:
    """Tables fill in 0, 0 for a place that they do not know."""
    try:
        north, east = float(latitude), float(longitude)
    except (TypeError, ValueError):
        return None
    return (north, east) if abs(north) <= 90 and abs(east) <= 180 and (north or east) else None


def _projected(degrees: Mapping[Any, tuple[float, float]]) -> dict[Any, Point]:
    """Around their middle, and without strays, one of which would shrink all the others to a dot."""
    if not degrees:
        return {}
    north, east = (median_low(each) for each in zip(*degrees.values(), strict=True))
    across = _KM_PER_DEGREE * math.cos(math.radians(north))
    points = {
        key: (((longitude - east + 180) % 360 - 180) * across, (latitude - north) * _KM_PER_DEGREE)
        for key, (latitude, longitude) in degrees.items()
    }
    distances = sorted(math.hypot(*point) for point in points.values())
    reach = max(_FAR * distances[(len(distances) - 1) * 9 // 10], _NEAR_KM)
    return {key: point for key, point in points.items() if math.hypot(*point) <= reach}
