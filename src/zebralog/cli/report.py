"""`zebra report` and `zebra sql`."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

from typer import Argument, Option

from zebralog.cli import completion
from zebralog.cli.options import (
    ClusterOption,
    CompareOption,
    Output,
    OutputOption,
    ShownZoneOption,
    SinceOption,
    StoreOption,
    UntilOption,
    WhereOption,
    open_store,
    open_to_read,
)
from zebralog.cli.text import say, say_cut
from zebralog.core.errors import UsageError

if TYPE_CHECKING:
    from datetime import datetime

    from zebralog.api import Store
    from zebralog.query.answer import Answer
    from zebralog.query.builder import Plan
    from zebralog.query.running import Runner

TOP_ROWS = 20
TABLE_ROWS = 1000
_FULLY_COMPARED = 3  # with more measures, a table has no room for their earlier values


def report(
    dataset: Annotated[
        str | None,
        Argument(help="Such as xdr or web. Leave it out to list the reports.", autocompletion=completion.datasets),
    ] = None,
    name: Annotated[
        str | None,
        Argument(help="The report. Leave it out to list the reports and measures.", autocompletion=completion.reports),
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    where: WhereOption = None,
    by: Annotated[
        list[str] | None, Option(metavar="DIM", help="Group by these columns or periods, not the report's own.")
    ] = None,
    every: Annotated[
        str | None, Option(metavar="PERIOD", help="Also group by minute, 5min, 15min, hour, day, week or month.")
    ] = None,
    compare: CompareOption = None,
    measure: Annotated[
        list[str] | None, Option(metavar="NAME", help="Show only these measures.", autocompletion=completion.measures)
    ] = None,
    sort: Annotated[
        list[str] | None,
        Option(
            metavar="MEASURE", help="Largest first; MEASURE:asc for smallest first.", autocompletion=completion.measures
        ),
    ] = None,
    limit: Annotated[
        int | None,
        Option(
            min=0,
            max=2**62,
            metavar="N",
            show_default=False,
            help=f"0 for all. Default: {TOP_ROWS} in a table, else all.",
        ),
    ] = None,
    changes: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Override a setting, such as min_attempts=50.")
    ] = None,
    steps: Annotated[
        list[str] | None, Option("--step", metavar="PATH", help="A step of the funnel. * stands for any text.")
    ] = None,
    timezone: ShownZoneOption = None,
    cluster: ClusterOption = None,
    output: OutputOption = Output.TABLE,
    store: StoreOption = None,
) -> None:
    """Print a report, such as: zebra report xdr cells --since 24h"""
    from dataclasses import replace

    from zebralog.query.builder import Plan
    from zebralog.query.running import runner_on

    if not dataset or not name:
        _list_reports(open_store(store), dataset, output)
        return
    if steps and "funnel" not in open_store(store).datasets.named(dataset).report_named(name).needs:
        raise UsageError("only a funnel has steps", "use the report `funnel`, or leave --step out")
    opened = open_to_read(store)
    plan = opened.plan(
        dataset,
        name,
        since=since,
        until=until,
        where=where or (),
        by=by or None,
        every=every,
        compare=compare,
        measures=measure or (),
        sort=sort or (),
        limit=limit or 0,
        timezone=timezone,
        settings={**read_changes(changes or []), **({"funnel": steps} if steps else {})},
    )
    if output is Output.TABLE:
        query = plan.query
        usual = query.report.brief if query.report.brief and (plan.by or plan.period) else plan.measures
        # A comparison has three columns for each measure, so it shows just those that it is ranked by.
        measures = query.measures or (query.earlier and plan.sorting_measures) or [*usual, *plan.sorting_measures]
        top = (TOP_ROWS if plan.by and not plan.period else TABLE_ROWS) if limit is None else limit
        plan = Plan(plan.session, replace(query, measures=measures, limit=top))
    with runner_on(cluster) as runner:
        _print_report(opened, plan, output, runner)


def _print_report(opened: Store, plan: Plan, output: Output, runner: Runner) -> None:
    from zebralog.cli.output import print_rows, shown
    from zebralog.query.comparison import BEFORE, CHANGE
    from zebralog.query.session import HAS_SCANNED

    answer = runner.answer(plan)
    names, rows = answer.read()
    compared = plan.measures if plan.query.earlier else []
    units = {**answer.units, **{name + CHANGE: f"+{answer.units[name]}" for name in compared}}
    if output is not Output.TABLE:
        print_rows(names, rows, output)
    elif not (found := list(rows)):
        _explain_no_rows(opened, plan)
    elif not plan.by and not plan.period:
        values = {n: None if v is None else shown(v, units[n]) for n, v in zip(names, found[0], strict=True)}
        endings = {"value": ""} | ({"before": BEFORE, "change": CHANGE} if compared else {})
        lines = [[name, *(values[name + ending] for ending in endings.values())] for name in plan.measures]
        print_rows(["measure", *endings], lines, output)
    else:
        hidden = [name for name in plan.names if not any(row[names.index(name)] for row in found)]
        hidden += [name + BEFORE for name in compared if len(compared) > _FULLY_COMPARED]
        used = [at for at, name in enumerate(names) if name not in hidden]
        print_rows(
            [names[at] for at in used], [[row[at] for at in used] for row in found], output, units, plan.absent_labels
        )
    _say_if_cut(answer)
    if output is Output.TABLE or answer.cut:
        _add_footnotes(plan, runner)
    is_unscanned = plan.session.contents[plan.query.dataset.name].variables.get(HAS_SCANNED) is False
    if is_unscanned and "is_scraper" in [*plan.by, *(each.column for each in plan.query.selection.filters)]:
        say("No scan for scrapers has run, so none is known yet. To scan: zebra bots scan")
    if plan.query.earlier:
        _explain_comparison(opened, plan, *plan.query.earlier)


def sql(
    query: Annotated[str, Argument(help="One DuckDB query, or - to read it from standard input.")],
    limit: Annotated[
        int | None,
        Option(
            min=0,
            max=2**62,
            metavar="N",
            show_default=False,
            help=f"0 for all. Default: {TABLE_ROWS} in a table, else all.",
        ),
    ] = None,
    timezone: ShownZoneOption = None,
    output: OutputOption = Output.TABLE,
    store: StoreOption = None,
) -> None:
    """Query the store's views, such as: zebra sql "DESCRIBE xdr" """
    from zebralog.cli.output import print_rows

    limit = (TABLE_ROWS if output is Output.TABLE else 0) if limit is None else limit
    answer = open_to_read(store).ask(sys.stdin.read() if query == "-" else query, limit=limit, timezone=timezone)
    print_rows(*answer.read(), output)
    _say_if_cut(answer)


def read_changes(changes: list[str]) -> dict[str, str]:
    for text in changes:
        if "=" not in text:
            raise UsageError(f"cannot read --set {text!r}", "write NAME=VALUE")
    return {name.strip().replace("-", "_"): value for name, _, value in (text.partition("=") for text in changes)}


def _say_if_cut(answer: Answer) -> None:
    if answer.cut:
        say_cut(answer.limit)


def _add_footnotes(plan: Plan, runner: Runner) -> None:
    from zebralog.query.builder import ENOUGH_ROWS

    dataset, report = plan.query.dataset, plan.query.report
    for key in plan.unranked[:1]:
        if share := runner.aggregated(plan.session, plan.unknown_share(key)).records()[0]["share"]:
            say(f"Not ranked: {share:.1%} of the records have an {dataset.dimensions[key].unknown}.")
    if plan.ranks_small_groups_last:
        say(f"Groups of fewer than {ENOUGH_ROWS} rows rank last. A --where on a measure sets your own minimum.")
    if report.settings:
        chosen = {name: getattr(plan.session.settings.of(dataset.name), name) for name in report.settings}
        values = ", ".join(f"{name}={'(by the span)' if value is None else value}" for name, value in chosen.items())
        say(f"Settings: {values}. Change them with --set, or under [{dataset.name}] in zebra.toml.")
    if plan.period:
        say(f"Times are in {plan.session.settings.timezone}.")


def _explain_comparison(store: Store, plan: Plan, start: datetime, end: datetime) -> None:
    zone, selection = ZoneInfo(plan.session.settings.timezone), plan.query.selection
    times = [
        f"{time.astimezone(zone):%Y-%m-%d %H:%M}" for time in (selection.since, selection.until, start, end) if time
    ]
    say("{} to {}, compared with {} to {} ({}).".format(*times, zone.key))
    (held,) = (holding for holding in store.status().holdings if holding.dataset == plan.query.dataset.name)
    if held.first and held.first > start + (end - start) / 20:
        say(f"The data begins at {held.first.astimezone(zone):%Y-%m-%d %H:%M}, after the earlier span does.")


def _explain_no_rows(store: Store, plan: Plan) -> None:
    name = plan.query.dataset.name
    (held,) = (holding for holding in store.status().holdings if holding.dataset == name)
    if held.first and held.last:
        say(f"No rows match. The store has {name} data from {held.first:%Y-%m-%d %H:%M} to {held.last:%Y-%m-%d %H:%M}.")
        if plan.query.report.if_empty:
            say(plan.query.report.if_empty)
    else:
        say(f"The store has no {name} data yet.")


def _list_reports(store: Store, dataset: str | None, output: Output) -> None:
    from zebralog.cli.output import print_rows

    chosen = [store.datasets.named(dataset)] if dataset else list(store.datasets.values())
    reports = [(each.name, name, report.help) for each in chosen for name, report in each.reports.items()]
    print_rows(["dataset", "report", "shows"], reports, output)
    if dataset and output is Output.TABLE:
        print()
        print_rows(["measure", "meaning"], [(name, item.help) for name, item in chosen[0].measures.items()], output)
        say(f'\n--by and --where take any column that `zebra sql "DESCRIBE {chosen[0].name}"` lists.')
