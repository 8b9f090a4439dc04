"""Tells the user how a load is going, and what it did."""

from __future__ import annotations

import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from zebralog.api import IncompleteLoadError, Store
from zebralog.cli.process import reuse_freed_memory
from zebralog.cli.text import printable, say, say_error
from zebralog.core.units import counted, in_unit
from zebralog.ingest.summary import Observer, Summary

if TYPE_CHECKING:
    from rich.progress import Progress

_REASONS_SHOWN = 5
_NOTES_SHOWN = 10


class Bar(Observer):
    def __init__(self) -> None:
        self.progress: Progress | None = None
        self.has_waited = False

    def waiting(self) -> None:
        if not self.has_waited:
            say("Another load is writing to this store; waiting for it to finish.")
        self.has_waited = True

    def started(self, total_bytes: int | None) -> None:
        if sys.stderr.isatty():
            from rich import progress
            from rich.console import Console

            columns = progress.BarColumn(), progress.DownloadColumn(), progress.TransferSpeedColumn()
            self.progress = progress.Progress(
                "Loading", *columns, progress.TimeRemainingColumn(), console=Console(stderr=True), transient=True
            )
            self.progress.add_task("", total=total_bytes)
            self.progress.start()

    def advanced(self, count: int) -> None:
        if self.progress:
            self.progress.advance(self.progress.task_ids[0], count)

    def stop(self) -> None:
        if self.progress:
            self.progress.stop()


def load_aloud(
    store: Store, paths: Sequence[str], store_option: Path | None, *, suggest: bool = True, **options: Any
) -> Summary:
    reuse_freed_memory()
    bar = Bar()
    try:
        summary = store.load(paths, observer=bar, **options)
    except IncompleteLoadError as error:
        summary = error.summary
    except KeyboardInterrupt:
        bar.stop()
        say("Interrupted. The store is whole, and the same command carries on from its last commit.")
        raise
    finally:
        bar.stop()
    print_summary(summary, ZoneInfo(store.settings().timezone))
    if any(store.datasets.named(name).has_rules for name in summary.tally.loaded) and not store.folder.rules().version:
        say("  There are no rules, so the captures have no labels or fields. Run `zebra rules import FILE`")
        say("  (or `zebra rules import airline` for an example), then this load with --again.")
    if suggest:
        _suggest(store, summary, f" --store {shlex.quote(str(store_option))}" if store_option else "")
    return summary


def print_summary(summary: Summary, zone: ZoneInfo) -> None:
    tally = summary.tally
    say(
        f"Read {counted(summary.read, 'line')} = {summary.loaded:,} loaded + {summary.rejected:,} rejected + "
        f"{summary.skipped:,} skipped ({_inputs(summary)}, {in_unit(summary.bytes_read, 'bytes')}, "
        f"{summary.seconds:.1f} s)"
    )
    for dataset, (first, last) in tally.spans.items():
        span = " to ".join(f"{time.astimezone(zone):%Y-%m-%d %H:%M:%S}" for time in (first, last))
        say(f"  {dataset}: {counted(tally.loaded[dataset], 'row')}, {span} ({zone.key})")
    known = {"line": summary.known, "unchanged file": summary.unchanged_files}
    details = {
        "formats": [
            name if summary.servers else f"{name} ({counted(count, 'file')})"
            for name, count in summary.formats.most_common()
        ],
        "skipped": [f"{count:,} {reason}" for reason, count in tally.skips.most_common()],
        "already loaded": [counted(count, noun) for noun, count in known.items() if count],
        "replaced": [counted(summary.replaced, "earlier row")] if summary.replaced else [],
    }
    for title, parts in details.items():
        if parts:
            say(f"  {title}: {', '.join(parts)}")
    commonest = sorted(tally.reasons.items(), key=lambda item: -item[1].count)
    for text, reason in commonest[:_REASONS_SHOWN]:
        say(f"  rejected: {reason.count:,} {text}, first at {printable(reason.source_file)}:{reason.line_number}")
    if tally.undecodable_bytes:
        say(
            f"  {counted(tally.undecodable_bytes, 'byte')} did not decode, kept as \\xNN. "
            "If the log has another encoding, load it with --again --encoding gb18030 or the like."
        )
    for note in summary.notes[:_NOTES_SHOWN]:
        say(f"  {printable(note)}")
    if len(summary.notes) > _NOTES_SHOWN:
        say(f"  and {counted(len(summary.notes) - _NOTES_SHOWN, 'more note')}")
    for problem in summary.problems:
        say_error(problem)


def _inputs(summary: Summary) -> str:
    kinds = {"file": summary.files - summary.servers.total(), **summary.servers}
    return ", ".join(counted(count, kind) for kind, count in kinds.items() if count) or "0 files"


def _suggest(store: Store, summary: Summary, at_store: str) -> None:
    commands = [
        f"zebra report {dataset} {store.datasets.named(dataset).first_report}" for dataset in summary.tally.loaded
    ]
    commands += ["zebra serve"] if commands else []
    commands += ['zebra sql "SELECT * FROM rejects"'] if summary.rejected else []
    commands += ["zebra status"] if not commands and not summary.problems else []
    for at, command in enumerate(commands):
        say(f"{'' if at else 'Next:':5} {command}{at_store}")
