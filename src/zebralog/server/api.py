"""The JSON API. Its parameters are those of `zebra report`."""

from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, HTTPException, Query
from pydantic import BaseModel, ConfigDict, Field

from zebralog.analysis.incidents.finding import find_incidents
from zebralog.analysis.sentences import Wording
from zebralog.analysis.why import why
from zebralog.core.errors import UsageError
from zebralog.dashboard.messages import reworded
from zebralog.dashboard.page import Page
from zebralog.dashboard.view import View, parameter
from zebralog.io.row_text import plain
from zebralog.query.answer import Answer
from zebralog.query.asking import Query as Question
from zebralog.query.asking import read_names
from zebralog.query.builder import Plan
from zebralog.query.choices import selection_of
from zebralog.server.abandoning import INTERRUPTIBLE
from zebralog.server.site import Requested, SiteRequest

MOST_ROWS = 10_000

router = APIRouter(prefix="/api")


class SpanChoice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    since: str = Field("", description="From this time: 2014-09-02, 2014-09-02T17:15, 24h.")
    until: str = Field("", description="Up to this time, which is left out.")
    where: list[str] = Field([], description="COLUMN=VALUE. Also != > >= < <=, ~ (contains) and !~.")

    def view(self, request: SiteRequest, dataset: str) -> View:
        pairs = [("since", self.since), ("until", self.until), *(("where", text) for text in self.where)]
        return View.read(request.dataset(dataset), pairs)


class Choice(SpanChoice):
    limit: int = Field(100, ge=1, le=MOST_ROWS)
    offset: int = Field(0, ge=0, le=1_000_000)


class ReportChoice(Choice):
    by: list[str] = Field([], description="Columns or periods that replace the report's grouping.")
    every: str | None = Field(None, description="minute, 5min, 15min, hour, day, week or month.")
    compare: str | None = Field(
        None, description="Add each measure's value this far back (1d, 7d, previous) and change."
    )
    measure: list[str] = Field([], description="Only these measures.")
    sort: list[str] = Field([], description="A measure, largest first; MEASURE:asc for smallest first.")


class RowChoice(Choice):
    columns: list[str] = Field([], description="Only these columns.")


class WhyChoice(SpanChoice):
    compare: str | None = Field(None, description="Compare with the span this far back, not with what is usual.")
    by: list[str] = Field([], description="Search only these columns.")
    language: Literal["en", "zh"] = "en"


class Explained(BaseModel):
    summary: str
    value: float | None
    expected: float | None
    baselines: list[tuple[datetime, datetime]]
    causes: list[dict[str, Any]] = Field(description="The best first. There are none if the change is within chance.")


class IncidentChoice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    since: str = Field("", description="Only those that end after this time: 2014-09-02, 2014-09-02T17:15, 24h.")
    until: str = Field("", description="As they were known at this time.")
    measure: list[str] = Field([], description="Watch these measures, not the declared ones.")
    language: Literal["en", "zh"] = "en"


class IncidentList(BaseModel):
    incidents: list[dict[str, Any]] = Field(description="The oldest first.")
    notes: list[str] = Field(description="Of whatever could not be judged.")


class Result(BaseModel):
    rows: list[dict[str, Any]] = Field(description="Numbers are plain, and times are ISO 8601 with their offset.")
    cut: bool = Field(description="Whether there are more rows after these.")


class Described(BaseModel):
    name: str
    rows: int
    columns: dict[str, str]
    measures: dict[str, str]
    reports: dict[str, str]


@router.get("/version")
def version(request: Requested) -> dict[str, str]:
    """A token that changes whenever the store's content or settings do."""
    return {"version": request.site.snapshots.version()}


@router.get("/datasets")
def datasets(request: Requested) -> list[Described]:
    """The datasets, with their columns, measures and reports."""
    session = request.snapshot.session()
    return [
        Described(
            name=name,
            rows=request.snapshot.counts[name].rows,
            columns=session.columns(name),
            measures={key: measure.help for key, measure in dataset.measures.items()},
            reports={key: report.help for key, report in dataset.reports.items()},
        )
        for name, dataset in request.snapshot.catalog.items()
    ]


@router.get("/{dataset}/reports/{name}", dependencies=INTERRUPTIBLE)
def report(request: Requested, dataset: str, name: str, choice: Annotated[ReportChoice, Query()]) -> Result:
    """A declared report."""
    view, session = choice.view(request, dataset), request.snapshot.session()
    try:
        declared = view.dataset.report_named(name)
    except UsageError as error:
        raise HTTPException(404, f"{error.cause}; {error.remedy}") from None
    selection = view.selection(session.settings.timezone)
    question = Question(
        view.dataset, declared, replace(selection, filters=()), limit=choice.limit, offset=choice.offset
    )
    with parameter("compare"):
        question = question.compared(choice.compare, session.settings.timezone)
    # Added one at a time, so that an error names its parameter.
    changes: dict[str, dict[str, Any]] = {
        "where": {"selection": replace(question.selection, filters=selection.filters)},
        "by": {"by": read_names(choice.by) or None},
        "every": {"every": choice.every},
        "measure": {"measures": read_names(choice.measure)},
        "sort": {"sort": read_names(choice.sort)},
    }
    for given, change in changes.items():
        question = replace(question, **change)
        if given == "where" or all(change.values()):
            with parameter(given):
                answer = Plan(session, question).answer()
    return _result(request, answer)


@router.get("/{dataset}/why/{measure}")
def causes(request: Requested, dataset: str, measure: str, choice: Annotated[WhyChoice, Query()]) -> Explained:
    """The slices that explain a change in a measure."""
    view, session = choice.view(request, dataset), request.snapshot.session()
    selection = view.selection(session.settings.timezone)
    found = why(session, view.dataset, measure, selection, choice.compare, read_names(choice.by))
    wording = Wording(found, choice.language)
    return Explained(
        summary=wording.summary(),
        value=found.value,
        expected=found.expected,
        baselines=[*found.baselines],
        causes=plain(wording.records()),
    )


@router.get("/incidents")
def all_incidents(request: Requested, choice: Annotated[IncidentChoice, Query()]) -> IncidentList:
    """The incidents of every dataset."""
    return incidents(request, "", choice)


@router.get("/{dataset}/incidents")
def incidents(request: Requested, dataset: str, choice: Annotated[IncidentChoice, Query()]) -> IncidentList:
    """What went wrong, when and where."""
    session = request.snapshot.session()
    span = selection_of({"since": choice.since, "until": choice.until}, session.settings.timezone)
    found = find_incidents(session, span, read_names(choice.measure), dataset and request.dataset(dataset).name)
    notes = found.notes if choice.language == "en" else [reworded(note, choice.language) for note in found.notes]
    return IncidentList(incidents=plain([each.record(choice.language) for each in found.incidents]), notes=notes)


@router.get("/{dataset}/rows", dependencies=INTERRUPTIBLE)
def rows(request: Requested, dataset: str, choice: Annotated[RowChoice, Query()]) -> Result:
    """The stored rows, oldest first."""
    plan = Page(request.snapshot, choice.view(request, dataset), request.language).plan(
        limit=choice.limit, offset=choice.offset
    )
    with parameter("columns"):
        return _result(request, plan.rows(read_names(choice.columns)))


def _result(request: SiteRequest, answer: Answer) -> Result:
    request.interest.connections.append(answer.session.db)
    found = request.snapshot.records(answer, request.interest.abandoned)
    return Result(rows=[plain(row) for row in found[: answer.limit]], cut=len(found) > answer.limit)
