"""The answer to **Why?**, and the views that a cause leads to."""

from dataclasses import replace
from datetime import timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from zebralog.analysis.causes import Cause, Explanation
from zebralog.analysis.sentences import Wording
from zebralog.analysis.statistics import statistic_of
from zebralog.analysis.why import why
from zebralog.core.errors import UsageError
from zebralog.dashboard.page import Page
from zebralog.dashboard.view import MOST_FILTERS, View
from zebralog.query.comparison import Span
from zebralog.query.times import spelled

_LEAST_MARGIN = timedelta(hours=11)  # on each side of a span, to show what is usual


class CauseViews(NamedTuple):
    around: View  # with some time before and after
    rows: View
    is_filtered: bool  # else no address can pick just its rows


class ToldCause(NamedTuple):
    sentence: str
    is_sure: bool
    views: CauseViews


class WhyAnswer(NamedTuple):
    measure: str
    summary: str
    causes: list[ToldCause]
    span: Span
    around: View


def answer_why(page: Page) -> WhyAnswer | None:
    """Of the chosen measure; of the number of rows, if that has no slices. None if there is nothing to compare."""
    try:
        found = why(page.session, page.dataset, measure := _explicable(page), page.selection, page.compare)
    except UsageError:
        return None
    wording, (since, until) = Wording(found, page.language.code), found.selection.ends
    assert since
    assert until
    causes = [
        ToldCause(record["sentence"], record["sure"], views_of(found, cause, (since, until), page.extent))
        for cause, record in zip(found.answers, wording.records(), strict=True)
    ]
    around = _within(replace(page.view, measure=measure), _widened((since, until), page.extent), found.timezone)
    return WhyAnswer(measure, wording.summary(), causes, (since, until), around)


def views_of(found: Explanation, cause: Cause, span: Span, extent: Span | None = None) -> CauseViews:
    """A slice that is gone has its rows in the nearest baseline."""
    is_own = found.measure in found.dataset.measures_of(found.dataset.name)
    is_filtered = not cause.filters or (is_own and len(cause.filters) <= MOST_FILTERS)
    filters = tuple(cause.filters) if is_filtered else ()
    view = View(found.dataset, filters=filters, measure=found.measure if is_own else "")
    rows = found.baselines[0] if cause.kind == "gone" and found.baselines else span
    around = _widened(span, extent)
    return CauseViews(_within(view, around, found.timezone), _within(view, rows, found.timezone), is_filtered)


def _explicable(page: Page) -> str:
    name = page.view.shown_measure
    try:
        statistic_of(page.dataset, name)
    except UsageError:
        return page.dataset.counting_measure(page.source) or name
    return name


def _widened(span: Span, extent: Span | None) -> Span:
    """To whole hours, and not beyond the `extent` of the data."""
    margin = max(2 * (span[1] - span[0]), _LEAST_MARGIN)
    since, until = span[0] - margin, span[1] + margin
    if extent:
        since = max(since, min(span[0], extent[0]))
        until = min(until, max(span[1], extent[1]) + timedelta(hours=1))
    since, until = (time.replace(minute=0, second=0, microsecond=0) for time in (since, until))
    return since, until


def _within(view: View, span: Span, timezone: str) -> View:
    since, until = (spelled(time.astimezone(ZoneInfo(timezone))) for time in span)
    return replace(view, since=since, until=until)
