"""What an exported page and a digest say of a span: incidents, changes and the worst values."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

from zebralog.analysis.incidents.finding import find_incidents, followed_up
from zebralog.analysis.incidents.incident import Findings, Incident
from zebralog.analysis.sentences import Wording
from zebralog.analysis.why import why
from zebralog.analysis.worst import LAST, ROWS, WorstList, worst_of
from zebralog.bots.listing import Listed
from zebralog.core.errors import UsageError
from zebralog.dashboard.drawing import Drawing, Shade
from zebralog.dashboard.language import Language
from zebralog.dashboard.page import Headline, Page
from zebralog.dashboard.periods import periods_of
from zebralog.dashboard.view import View
from zebralog.query.asking import Selection
from zebralog.query.builder import ENOUGH_ROWS
from zebralog.query.filters import Filter
from zebralog.query.snapshot import Snapshot

_MOST_CHARTS = 3
_EARLY = 0.05  # of the span: rows that end so much before it does are worth a word


@dataclass(frozen=True)
class Statement:
    """An incident, or the cause of a change."""

    subject: str
    sentence: str
    is_sure: bool
    link: str  # within the dashboard


@dataclass(frozen=True)
class WorstTable:
    title: str
    heads: Sequence[str]
    rows: Sequence[Sequence[str]]  # a label, what is wrong with it, and how many rows that rests on
    note: str
    dimension: str


class DatasetSummary:
    def __init__(self, page: Page) -> None:
        self.page, self.language = page, page.language
        self.title = self.language.name(page.dataset.name, "titles")
        self.rows: int = page.exactly(page.plan().count())[0]["count"]
        self.incidents = list[Incident]()

    @cached_property
    def headline(self) -> list[Headline]:
        return self.page.headline()

    @cached_property
    def is_cut_short(self) -> bool:
        """Whether its rows end before the span does, at hours that had enough rows a day or a week before."""
        page = self.page
        start, end = page.span[0], min(page.span[1], datetime.now(UTC))
        if not self._latest or end - (last := max(start, self._latest)) <= (end - start) * _EARLY:
            return False
        earlier = (Selection(last - shift, min(last, end - shift)) for shift in map(timedelta, (1, 7)))
        return any(page.exactly(page.plan(selection=each).count())[0]["count"] >= ENOUGH_ROWS for each in earlier)

    @cached_property
    def absence(self) -> str:
        """Says that there are no rows, or that they end early."""
        language = self.language
        if not self.rows and self.page.selection.filters:
            return language("No rows match this range and these filters.")
        said = [] if self.rows else [language("There are no rows in this period.")]
        if self._latest and (not self.rows or self.is_cut_short):
            said.append(language("The latest row is of {time}.", time=self.page.moment(self._latest)))
        return language.joined(said)

    @cached_property
    def _latest(self) -> datetime | None:
        extent = self.page.session.extent(self.page.dataset, until=self.page.selection.until)
        return extent and extent[1]

    @cached_property
    def causes(self) -> list[Statement]:
        """Of watched measures that changed for the worse, unless an incident tells of them."""
        page, told = self.page, {name for incident in self.incidents for name in incident.measures}
        worse = [each for each in self.headline if each.verdict == "bad" and each.measure.watch]
        span, found = Selection(*page.span, page.selection.filters), []
        for name in (each.name for each in worse if each.name not in told):
            with suppress(UsageError):  # such as a count of distinct values, which has no slices
                explanation = why(page.session, page.dataset, name, span, page.compare)
                for record in Wording(explanation, self.language.code).records()[:1]:
                    link = replace(page.view, filters=tuple(explanation.answers[0].filters)).url(measure=name)
                    found.append(Statement(self.language.name(name), record["sentence"], record["sure"], link))
        return found

    @cached_property
    def worst(self) -> list[WorstTable]:
        page = self.page
        return [*map(self._table, worst_of(page.session, page.dataset, page.selection, self.language.code))]

    def drawings(self) -> list[Drawing]:
        """The chosen measure, and those that had incidents."""
        names = [self.page.view.shown_measure, *(each.explanation.measure for each in self.incidents)]
        drawn = [name for name in dict.fromkeys(names) if name in self.page.measures][:_MOST_CHARTS]
        shades = {name: [Shade(each.span) for each in self.incidents if name in each.measures] for name in drawn}
        periods = {name: periods_of(self.page, name) for name in drawn}
        return [Drawing(self.page, name, periods[name], shades[name]) for name in drawn if periods[name]]

    def tabs(self) -> list[Page]:
        page = self.page
        return [Page(page.snapshot, replace(page.view, tab=tab), self.language) for tab in page.view.layout.tabs]

    def _table(self, found: WorstList) -> WorstTable:
        page, language = self.page, self.language
        dimension, measure = language.name(found.dimension), found.measure

        def cells(row: Mapping[str, Any]) -> list[str]:
            name, code = page.label(row, found.dimension)
            if measure:
                value = language.short(row[measure], unit := page.measures[measure].unit)
                sides = [f"{language.name(side)} {language.short(row[side], unit)}" for side in found.sides]
                value += f" ({', '.join(sides)})" if sides else ""
            else:
                value = page.moment(datetime.fromtimestamp(row[LAST] // 60 * 60, UTC))
            return [f"{name} ({code})" if code else name, value, f"{row[ROWS]:,.0f}"]

        rows = [*map(cells, found.rows)]
        if not measure:
            heads = [dimension, language("Last row"), language("Rows before")]
            note = language("Only the first rows are shown.") if found.has_more else ""
            return WorstTable(f"{dimension} · {language('Gone silent')}", heads, rows, note, found.dimension)
        title = f"{dimension} · {language.name(measure)}"
        note = language("Overall: {value}", value=language.short(found.whole, page.measures[measure].unit))
        return WorstTable(title, [dimension, language.name(measure), language("Rows")], rows, note, found.dimension)


class SpanSummary:
    """Of one or more datasets, whose views have the same span."""

    def __init__(self, snapshot: Snapshot, views: Sequence[View], code: str, compare: str | None = None) -> None:
        self.language = Language(code, [view.dataset for view in views])
        pages = (Page(snapshot, view, Language(code, [view.dataset]), compare=compare) for view in views)
        self.parts = [DatasetSummary(page) for page in pages]
        self.incidents, self.notes = list[Statement](), list[str]()
        self.scrapers = list[Listed]()  # a digest tells of them; an exported page, which may be a customer's, does not
        if held := {part.page.dataset.name: part for part in self.parts if part.rows}:
            page = next(iter(held.values())).page
            findings = find_incidents(page.session, span := Selection(page.span[0], page.selection.until), (), *held)
            self._tell(followed_up(page.session, span, findings), held)

    def _tell(self, findings: Findings, parts: Mapping[str, DatasetSummary]) -> None:
        language = self.language
        self.notes += map(language, findings.notes)
        if any(part.page.view.filters for part in self.parts):
            self.notes.append(language("Only incidents that lie wholly within the filters are listed."))
        for incident in findings.incidents:
            part, cause = parts[incident.dataset], incident.cause
            if not _lies_within(incident, part.page.view):
                continue
            part.incidents.append(incident)
            record, measure = incident.record(language.code), incident.explanation.measure
            view = replace(part.page.view, filters=tuple(cause.filters))
            link = view.url(measure=measure if measure in part.page.measures else "")
            self.incidents.append(Statement(part.title, record["sentence"], incident.is_sure, link))


def _lies_within(incident: Incident, view: View) -> bool:
    """A page about one customer's host must not tell of another's."""
    known = {**incident.cause.same, **incident.cause.where}
    return all(
        item.operator == "=" and item.column in known and Filter.equal(item.column, known[item.column]) in view.filters
        for item in view.filters
    )
