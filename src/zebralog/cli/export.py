"""`zebra export`."""

from __future__ import annotations

import signal
import sys
from typing import Annotated

from typer import Argument, Option

from zebralog.cli import completion
from zebralog.cli.options import (
    CompareOption,
    ShownZoneOption,
    SinceOption,
    StoreOption,
    UntilOption,
    WhereOption,
    open_to_read,
)
from zebralog.cli.report import read_changes
from zebralog.cli.text import printable, say
from zebralog.core.errors import UsageError
from zebralog.core.units import counted


def export(
    dataset: Annotated[
        str,
        Argument(
            help="A dataset such as web, or a view: pageviews, visits, rejects.", autocompletion=completion.datasets
        ),
    ],
    to: Annotated[str, Option("--to", metavar="FILE", help="The file to write or replace, or - for standard output.")],
    report: Annotated[
        str | None,
        Argument(help="One of the dataset's reports. Leave it out for the rows.", autocompletion=completion.reports),
    ] = None,
    named_report: Annotated[str | None, Option("--report", metavar="NAME", help="The same as REPORT.")] = None,
    layout: Annotated[
        str | None, Option(metavar="NAME", help="Text for Hive: weblog, pageviews, visits or track.")
    ] = None,
    format: Annotated[
        str | None, Option(metavar="NAME", help="csv, jsonl, parquet, xlsx or html. Default: by the extension.")
    ] = None,
    columns: Annotated[list[str] | None, Option(metavar="COL,...", help="Only these columns of the rows.")] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    where: WhereOption = None,
    by: Annotated[list[str] | None, Option(metavar="DIM", help="Group a report by these columns or periods.")] = None,
    every: Annotated[str | None, Option(metavar="PERIOD", help="Also group a report by this period.")] = None,
    compare: CompareOption = None,
    measure: Annotated[list[str] | None, Option(metavar="NAME", help="Only these measures of a report.")] = None,
    sort: Annotated[
        list[str] | None, Option(metavar="NAME", help="A measure or column; add :asc or :desc for the direction.")
    ] = None,
    limit: Annotated[int, Option(min=0, max=2**62, metavar="N", help="0 for all rows.")] = 0,
    changes: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="Override a setting, such as count_ids_once=true.")
    ] = None,
    language: Annotated[str, Option(metavar="en|zh", help="The language of an html page.")] = "en",
    timezone: ShownZoneOption = None,
    store: StoreOption = None,
) -> None:
    """Write rows or a report to a file, such as: zebra export web --since 7d --to week.parquet"""
    if report and named_report:
        raise UsageError("the report is named twice", "leave out --report")
    # Ending by an exception removes the half-written file.
    usual = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    try:
        done = open_to_read(store).export(
            dataset,
            report or named_report,
            to=to,
            layout=layout,
            format=format,
            columns=columns or (),
            since=since,
            until=until,
            where=where or (),
            by=by or None,
            every=every,
            compare=compare,
            measures=measure or (),
            sort=sort or (),
            limit=limit,
            timezone=timezone,
            language=language,
            settings=read_changes(changes or []),
        )
    finally:
        signal.signal(signal.SIGTERM, usual)
    say(f"Wrote {counted(done.rows, 'row')} to {'standard output' if to == '-' else printable(to)}.")
    if done.cut:
        say("The list was cut; --limit 0 exports all.")
