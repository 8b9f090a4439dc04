"""A measure over time, as shapes for an SVG that needs no script. Places are in hundredths, from the top left."""

import math
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import groupby
from typing import NamedTuple

from zebralog.dashboard.page import Page
from zebralog.dashboard.periods import PeriodValue
from zebralog.query.comparison import Span
from zebralog.query.times import PERIOD_MINUTES

Range = tuple[float, float]

_MOST_TICKS, _MOST_STEPS = 8, 4  # along the time, and up the values
_TICK_MINUTES = (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440, 2880)
_LEAST_HEIGHT = 0.1  # of the greatest value, so that a steady line looks steady


class Shade(NamedTuple):
    span: Span
    label: str = ""
    link: str = ""


class Drawing:
    def __init__(
        self,
        page: Page,
        name: str,
        periods: Sequence[PeriodValue],
        shades: Sequence[Shade] = (),
        usual: Mapping[datetime, Range] | None = None,
    ) -> None:
        """`usual` goes by the periods' starts."""
        self.page, self.periods, self.usual = page, periods, usual or {}
        language, self._unit = page.language, page.measures[name].unit
        self.title = language("{measure} by {period}", measure=language.name(name), period=language.name(page.period))
        self.is_line = self._unit not in ("count", "bytes")
        self._start, self._end = min(page.span[0], periods[0].start), max(page.span[1], periods[-1].end)
        self.shades = [each for each in shades if each.span[0] < self._end and each.span[1] > self._start]
        numbers = [each.value for each in periods if each.value is not None and math.isfinite(each.value)]
        self._levels = self._round_levels([*numbers, *(end for ends in self.usual.values() for end in ends)] or [0])

    def x(self, time: datetime) -> float:
        return round(100 * min(max((time - self._start) / (self._end - self._start), 0), 1), 3)

    def y(self, value: float) -> float:
        low, high = self._levels[0], self._levels[-1]
        return round(100 * min(max((high - value) / (high - low), 0), 1), 2)

    def levels(self) -> list[tuple[float, str]]:
        return [(self.y(level), self._shown(level)) for level in self._levels]

    def ticks(self) -> list[tuple[float, str]]:
        """At round times of the local clock, or under the middles of longer periods."""
        period, zone = self.page.period, self.page.zone
        if period not in PERIOD_MINUTES:
            stride = math.ceil((self._end - self._start) / (self.periods[0].end - self.periods[0].start) / _MOST_TICKS)
            form = "%m-%d" if period == "day" else "%Y-%m-%d" if period == "week" else "%Y-%m"
            return [(self._middle(each), f"{each.start.astimezone(zone):{form}}") for each in self.periods[::stride]]
        least = max((self._end - self._start) / timedelta(minutes=_MOST_TICKS), PERIOD_MINUTES[period])
        stride = next(minutes for minutes in _TICK_MINUTES if minutes >= least)
        clocks = ((each.start, each.start.astimezone(zone)) for each in self.periods)
        return [
            (self.x(time), f"{clock:%H:%M}" if clock.hour or clock.minute else f"{clock:%m-%d}")
            for time, clock in clocks
            if (clock.toordinal() * 1440 + clock.hour * 60 + clock.minute) % stride == 0
        ]

    def label(self, period: PeriodValue) -> str:
        language = self.page.language
        about = "≈ " if self.page.is_estimate and period.value is not None else ""
        lines = [f"{self.page.moment(period.start)}  {about}{self._shown(period.value)}"]
        if ends := self.usual.get(period.start):
            lines.append(language("Usually {low} to {high}", low=self._shown(ends[0]), high=self._shown(ends[1])))
        return "\n".join(lines if period.is_whole else [*lines, language("Only a part of this period")])

    def line(self) -> str:
        """A path that breaks where there is no value."""
        runs = (run for has_value, run in groupby(self.periods, lambda each: each.value is not None) if has_value)
        return "".join(f"M{' '.join(self._points(run))}" for run in runs)

    def dots(self) -> str:
        """A path of no length at each value, which round ends make a dot."""
        return "".join(f"M{point}h0" for point in self._points(each for each in self.periods if each.value is not None))

    def band(self) -> str:
        """A path around the usual ranges."""
        paths = []
        for run in ([*run] for known, run in groupby(self.periods, lambda each: each.start in self.usual) if known):
            steps = [(self.x(time), self.usual[each.start]) for each in run for time in (each.start, each.end)]
            lows, highs = ([f"{x},{self.y(ends[side])}" for x, ends in steps] for side in (0, 1))
            paths.append(f"M{' '.join(highs + lows[::-1])}z")
        return "".join(paths)

    def _middle(self, period: PeriodValue) -> float:
        return self.x(period.start + (period.end - period.start) / 2)

    def _points(self, periods: Iterator[PeriodValue]) -> Iterator[str]:
        return (f"{self._middle(each)},{self.y(each.value or 0)}" for each in periods)

    def _round_levels(self, numbers: Sequence[float]) -> list[float]:
        """Bars start at zero."""
        low, high = min(numbers), max(numbers)
        if not self.is_line:
            low, high = min(low, 0), max(high, 0)
        elif low > 0:
            low = min(low, high * (1 - _LEAST_HEIGHT))
        finest = 0.001 if self._unit == "percent" else 0.01 if self._unit == "count" and high % 1 else 1
        least = max((high - low) / _MOST_STEPS, finest)
        power = 10.0 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        first, last = math.floor(round(low / step, 9)), math.ceil(round(high / step, 9))
        return [round(step * n, 9) for n in range(first, max(last, first + 1) + 1)]

    def _shown(self, value: float | None) -> str:
        is_whole = value is not None and float(value).is_integer()
        return self.page.language.short(int(value or 0) if is_whole else value, self._unit)
