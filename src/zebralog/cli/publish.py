"""`zebra publish`, and the same on a timer beside a load or a dashboard."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import astuple
from threading import Event
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from zebralog.cli.options import Output, OutputOption, StoreOption, open_store
from zebralog.cli.process import until_stopped
from zebralog.cli.text import say
from zebralog.core.errors import UsageError, ZebraError
from zebralog.core.units import counted
from zebralog.io.databases import connect, shown

if TYPE_CHECKING:
    from zebralog.api import Store
    from zebralog.maintenance.jobs import PeriodicJob
    from zebralog.outputs.publish.run import Published

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_URL = "ZEBRA_PUBLISH"

PublishOption = Annotated[
    str | None,
    Option("--publish", metavar="URL", envvar=_URL, help="Also publish to this database: see `zebra publish`."),
]
PublishEveryOption = Annotated[str, Option("--publish-every", metavar="SPAN", help="The pause between publications.")]
PublishPrefixOption = Annotated[
    str, Option("--publish-prefix", metavar="TEXT", show_default=False, help="Starts each published table's name.")
]


def publish(
    url: Annotated[
        str,
        Argument(
            metavar="DATABASE_URL", envvar=_URL, help="postgres://USER:PASSWORD@HOST/DB, mysql://... or sqlite:///FILE"
        ),
    ],
    tables: Annotated[
        list[str] | None,
        Option("--table", metavar="NAME", help="Only these tables or datasets. xdr_connections must be named."),
    ] = None,
    prefix: Annotated[str, Option(metavar="TEXT", show_default=False, help="Starts each table's name.")] = "",
    every: Annotated[str | None, Option(metavar="SPAN", help="Repeat until stopped, with a pause such as 5m.")] = None,
    output: OutputOption = Output.TABLE,
    store: StoreOption = None,
) -> None:
    """Keep hourly and daily report tables in PostgreSQL, MySQL or SQLite. Only what changed is replaced."""
    from zebralog.cli.output import print_rows

    opened = open_store(store)
    if every is not None:
        from zebralog.cli.following import log
        from zebralog.maintenance.jobs import repeat

        job = publishing(opened, url, every, prefix, tables or [])
        with until_stopped() as stopped:
            repeat(job, opened.folder, stopped, log)
        return
    done = opened.publish(url, tables=tables or [], prefix=prefix)
    rows = [(prefix + table, *counts) for table, *counts in map(astuple, done)]
    print_rows(["table", "hours", "rows", "days"], rows, output, dict.fromkeys(["hours", "rows", "days"], "count"))
    say(outcome(done, url))


def outcome(done: Sequence[Published], url: str) -> str:
    if not done:
        return "The store has no rows to publish"
    if not (changed := [table for table in done if table.has_changed]):
        return f"Nothing has changed for {shown(url)}"
    return f"Published {counted(sum(t.rows for t in done), 'row')} in {counted(len(changed), 'table')} to {shown(url)}"


def publishing(store: Store, url: str, every: str, prefix: str, tables: Sequence[str] = ()) -> PeriodicJob:
    """Wrong usage is refused now. A database that is away may come back."""
    from zebralog.cli.following import log
    from zebralog.maintenance.jobs import PeriodicJob
    from zebralog.outputs.publish.run import check_request
    from zebralog.query.asking import read_names

    span = re.fullmatch(r"(\d{1,4}(?:\.\d+)?) ?(s|m|h|d|sec|min|(?:second|minute|hour|day)s?)", every.strip().lower())
    if not span or not float(span[1]):
        raise UsageError(f"cannot read the pause {every!r}", "write it as 30s, 5m or 1h")
    check_request(store.datasets, read_names(tables), prefix)
    try:
        with connect(url, create=True):
            pass
    except UsageError:
        raise
    except ZebraError:
        pass  # the first publication says so
    is_first = True

    def run(stop: Event) -> float:
        nonlocal is_first
        done = store.publish(url, tables=tables, prefix=prefix, stop=stop)
        if is_first or any(table.has_changed for table in done):
            log("INFO", outcome(done, url))
        is_first = False
        return 0  # the database may change though the store does not

    return PeriodicJob("publishing", run, float(span[1]) * _SECONDS[span[2][0]])
