"""`zebra search`."""

import json
import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import islice
from typing import Annotated, Any

from typer import Argument, Option

from zebralog.cli.options import (
    Output,
    OutputOption,
    ShownZoneOption,
    SinceOption,
    StoreOption,
    UntilOption,
    WhereOption,
    open_to_read,
)
from zebralog.cli.process import until_stopped
from zebralog.cli.report import TABLE_ROWS
from zebralog.cli.text import CONTROL, printable, say, say_cut

_HEAD = ("time", "dataset", "source_file", "line_number")


def search(
    text: Annotated[str, Argument(help="What a row must contain, in any letter case. '' is any row.")],
    dataset: Annotated[list[str] | None, Option(metavar="NAME", help="Search only this one. Repeat it.")] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    where: WhereOption = None,
    follow: Annotated[bool, Option("--follow", "-f", help="Go on with the rows that loads add, until Ctrl-C.")] = False,
    limit: Annotated[
        int | None, Option(min=0, metavar="N", help="Stop after so many rows; 0 for all. Default: 1,000 in a table.")
    ] = None,
    timezone: ShownZoneOption = None,
    output: OutputOption = Output.TABLE,
    store: StoreOption = None,
) -> None:
    """Find rows in every dataset, oldest first, such as: zebra search 192.0.2.7 --since 1h"""
    limit = (TABLE_ROWS if output is Output.TABLE and not follow else 0) if limit is None else limit
    with until_stopped() if follow else nullcontext() as stop:
        found = open_to_read(store).search(
            text,
            datasets=dataset or (),
            since=since,
            until=until,
            where=where or (),
            limit=limit + 1 if limit and not follow else limit,
            timezone=timezone,
            follow=stop,
            on_note=lambda note: say(printable(note.replace("\n  fix:", "; fix:"))),
        )
        rows = islice(found, limit or None)
        count = _print(_flushed(rows) if follow else rows, output, as_lines=follow)
    if not follow and next(found, None):
        say_cut(limit)
    elif not count:
        say("No row has it.")


def _flushed(rows: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    for row in rows:
        yield row
        sys.stdout.flush()


def _print(rows: Iterable[dict[str, Any]], output: Output, as_lines: bool) -> int:
    """Row by row, and counts them. JSON that has no end is one object a line."""
    from zebralog.cli.output import shown
    from zebralog.io.row_text import plain, write_csv

    count = 0

    def counting() -> Iterator[dict[str, Any]]:
        nonlocal count
        for row in rows:
            count += 1
            yield row

    if output is Output.CSV:
        write_csv([*_HEAD, "text"], ([*map(row.get, _HEAD), _pairs(row)] for row in counting()), sys.stdout)
    elif output is Output.JSON:
        for row in counting():
            text = _json(plain(row))
            sys.stdout.write(f"{text}\n" if as_lines else f"{'[' if count == 1 else ','}\n{text}")
        sys.stdout.write("" if as_lines else "\n]\n" if count else "[]\n")
    else:
        for row in counting():
            place = printable(f"{row.get('source_file', '')}:{row.get('line_number', '')}")
            print(shown(row["time"], None), row["dataset"], _pairs(row), place, sep="  ")
    return count


def _json(value: Any) -> str:
    """With all that could drive a terminal escaped."""
    return CONTROL.sub(lambda found: f"\\u{ord(found[0]):04x}", json.dumps(value, ensure_ascii=False))


def _pairs(row: dict[str, Any]) -> str:
    """As logfmt: a value that could pass for another pair is quoted."""
    from zebralog.io.row_text import plain

    values = ((name, plain(value)) for name, value in row.items() if name not in (*_HEAD, "source_id") and value != "")
    return " ".join(
        f"{name}={value if isinstance(value, str) and _is_bare(value) else _json(value)}" for name, value in values
    )


def _is_bare(text: str) -> bool:
    return text.isprintable() and " " not in text and '"' not in text
