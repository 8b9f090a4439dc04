"""The range in which a measure usually lies in each period of a chart."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta

from zebralog.analysis.incidents.series import days_back_alike
from zebralog.dashboard.drawing import Range
from zebralog.dashboard.page import Page
from zebralog.dashboard.periods import PeriodValue, covers
from zebralog.query.asking import Selection
from zebralog.query.comparison import Span

_LEAST_DAYS = 3


class UsualRanges:
    """From the lowest to the highest of the same time on the last days of its kind, working days or weekends."""

    def __init__(self, page: Page, name: str, periods: Sequence[PeriodValue], incidents: Sequence[Span]) -> None:
        """The times of `incidents` are not usual."""
        self._page, self._name, self._incidents = page, name, incidents
        self._values = {each.start: each.value for each in periods if each.is_whole}
        is_level = not page.measures[name].additive and page.measures[name].unit not in ("count", "bytes")
        fit = [each for each in periods if each.is_whole or is_level] if page.period not in ("week", "month") else []
        earlier = {each.start: self._calmest([*self._alike(each)]) for each in fit}
        self._earlier = {start: spans for start, spans in earlier.items() if len(spans) >= _LEAST_DAYS}
        self.unread = _joined(span for spans in self._earlier.values() for span in spans if span[0] not in self._values)

    def read(self) -> dict[datetime, Range]:
        """By the periods' starts. It takes a query for each of the `unread` spans."""
        page, name, values = self._page, self._name, dict(self._values)
        for span in self.unread:
            plan = page.plan(every=page.period, measures=[name], selection=Selection(*span, page.selection.filters))
            values |= {row["time"].astimezone(UTC): row[name] for row in page.exactly(plan.answer())}
        ranges = {}
        for start, spans in self._earlier.items():
            known = [float(value) for time, _ in spans if (value := values.get(time)) is not None]
            if page.measures[name].additive:
                known += [0.0] * (len(spans) - len(known))
            if len(known) >= _LEAST_DAYS:
                ranges[start] = min(known), max(known)
        return ranges

    def _alike(self, period: PeriodValue) -> Iterator[Span]:
        """Only on days that were loaded."""
        page, local = self._page, period.start.astimezone(self._page.zone)
        for back in days_back_alike(local.weekday()):
            start, end = (time.astimezone(UTC) for time in page.bucket(local - timedelta(days=back)))
            is_held = page.extent and covers(page.extent, start, end)
            if is_held and f"{start:%F}" in page.session.days[page.dataset.name]:
                yield start, end

    def _calmest(self, spans: Sequence[Span]) -> list[Span]:
        """Those with no incident. If they are too few, also those of which an incident took only a small part."""

        def share(start: datetime, end: datetime) -> float:
            overlaps = (min(end, until) - max(start, since) for since, until in self._incidents)
            return max(overlaps, default=timedelta()) / (end - start)

        calm = [span for span in spans if share(*span) <= 0]
        return calm if len(calm) >= _LEAST_DAYS else [span for span in spans if share(*span) <= 1 / 4]


def _joined(spans: Iterable[Span]) -> list[Span]:
    joined = list[Span]()
    for start, end in sorted({*spans}):
        if joined and start <= joined[-1][1]:
            start = joined.pop()[0]
        joined.append((start, end))
    return joined
