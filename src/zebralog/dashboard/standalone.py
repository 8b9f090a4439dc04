"""A summary as HTML that runs no script and fetches nothing: a file to send, or the body of a mail."""

from dataclasses import replace
from datetime import timedelta

from zebralog.core.settings import Settings
from zebralog.dashboard.rendering import render
from zebralog.dashboard.summary import SpanSummary
from zebralog.dashboard.view import View
from zebralog.datasets import catalog_of
from zebralog.query.asking import read_names
from zebralog.query.builder import ENOUGH_ROWS
from zebralog.query.choices import Choices, selection_of
from zebralog.query.comparison import compared_spans
from zebralog.query.snapshot import Snapshot
from zebralog.store.folder import Folder


def html_of(
    summary: SpanSummary, title: str, span: str, *, charts: bool = True, lists: bool = False, dashboard: str = ""
) -> str:
    """Mail clients drop `charts`, which are SVG. It has links only if the `dashboard`'s address is given."""
    context = {"title": title, "span": span, "charts": charts, "lists": lists, "dashboard": dashboard}
    return render("standalone", summary.language, summary=summary, enough=ENOUGH_ROWS, **context)


def standalone_page(folder: Folder, settings: Settings, name: str, choices: Choices, code: str) -> tuple[str, int]:
    """A dataset's summary with the lists of every tab, and the number of rows behind it."""
    dataset = catalog_of(folder.path).named(name).with_rules(folder.rules().columns)
    selection = selection_of(choices, settings.timezone)
    if compare := choices.get("compare"):
        # With a start and no end, the span ends where the data does, which may be long before now.
        until = selection.until or (selection.since and selection.since + timedelta(seconds=1))
        (since, until), _ = compared_spans(selection.since, until, compare, settings.timezone)
        selection = selection if selection.since else replace(selection, since=since, until=until)
    given: list[tuple[str, object]] = [("since", selection.since), ("until", selection.until)]
    given += [("where", item) for item in selection.filters]
    given += [("measure", measure) for measure in read_names(choices.get("measures", ()))]
    view = View.read(dataset, [(parameter, str(value)) for parameter, value in given if value])
    snapshot = Snapshot(folder, settings.for_dataset(dataset.name, choices.get("settings")))
    snapshot.catalog.named(dataset.name)  # raises a fault in its SQL
    summary = SpanSummary(snapshot, [view], code, compare)
    (part,) = summary.parts
    span = f"{' – '.join(map(part.page.moment, part.page.span))} {settings.timezone}"
    return html_of(summary, part.title, span, lists=True), part.rows
