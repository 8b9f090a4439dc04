"""`zebra status` and `zebra formats`."""

from __future__ import annotations

from dataclasses import astuple, fields
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

from typer import Option

from zebralog.cli.options import (
    ClusterOption,
    Output,
    OutputOption,
    ShownZoneOption,
    StoreOption,
    open_existing,
    open_store,
    open_to_read,
)
from zebralog.cli.text import printable, say, say_error
from zebralog.core.errors import UsageError, ZebraError
from zebralog.core.units import counted

if TYPE_CHECKING:
    from zebralog.api import Store


def status(
    sources: Annotated[bool, Option("--sources", help="List what was loaded, file by file.")] = False,
    check: Annotated[
        bool, Option("--check", help="Read every file, and verify the tables against the ledger.")
    ] = False,
    cluster: ClusterOption = None,
    timezone: ShownZoneOption = None,
    output: OutputOption = Output.TABLE,
    store: StoreOption = None,
) -> None:
    """Show what the store holds, or with --cluster, how the workers are doing."""
    if cluster:
        if check or sources:
            raise UsageError("--check and --sources are about the store", "leave them out, or --cluster")
        from zebralog.cli.cluster import print_health

        print_health(cluster, open_store(store).settings(timezone).timezone, output)
        return
    if check:
        _check(open_existing(store))
        return
    from zebralog.cli.output import print_rows
    from zebralog.enrich.crawler_ranges import remembered
    from zebralog.enrich.geo_files import describe
    from zebralog.query.status import Holding

    opened = open_to_read(store)
    found = opened.status(timezone=timezone)
    for fault in found.faults:
        say_error(fault)
    counts = dict.fromkeys(["rows", "rejected", "sources", "lines", "loaded"], "count")
    if sources:
        rows = [(s.name, s.label or None, s.dataset, s.format, s.lines, s.loaded, s.rejected) for s in found.sources]
        print_rows(["source_file", "source", "dataset", "format", "lines", "loaded", "rejected"], rows, output, counts)
        return
    print_rows(
        [field.name for field in fields(Holding)], map(astuple, found.holdings), output, counts | {"bytes": "bytes"}
    )
    if output is Output.TABLE and opened.folder.exists():
        say(f"\nStore: {opened.path}. Times are in {found.timezone}.")
        for geo in describe(opened.settings().geo.files):
            age = counted((datetime.now(UTC).date() - geo.built).days, "day")
            say(f"Places: {geo.name} ({geo.kind}), built {geo.built}, {age} old.")
        lists = remembered(opened.folder.crawler_ranges()).values()
        if oldest := min((each["fetched"][-1] for each in lists), default=None):
            say(f"Crawlers' ranges: {counted(len(lists), 'list')}, the oldest fetched {oldest}.")
        for load in found.loads[:1]:
            when = datetime.fromisoformat(load.finished).astimezone(ZoneInfo(found.timezone))
            problems = f", {counted(load.problems, 'file')} with a problem" if load.problems else ""
            say(f"Last load: {when:%Y-%m-%d %H:%M:%S}, {load.loaded:,} loaded, {load.rejected:,} rejected{problems}.")


def _check(store: Store) -> None:
    from zebralog.cli.progress import Bar

    checked = store.check(observer=Bar())
    for fault in checked.faults:
        print(printable(fault))
    if checked.faults:
        raise ZebraError(
            "the tables do not agree with the ledger", "restore a backup, or load the logs into a new store"
        )
    print(f"The tables agree with the ledger: {counted(checked.rows, 'row')} in {counted(checked.files, 'file')}.")


def formats(output: OutputOption = Output.TABLE, store: StoreOption = None) -> None:
    """List the log formats that a load recognises."""
    from zebralog.cli.output import print_rows

    rows = [(format.name, format.dataset, format.help) for format in open_store(store).formats()]
    print_rows(["name", "dataset", "description"], rows, output)
