"""`zebra incidents`."""

import shlex
from typing import Annotated

from typer import Argument, Option

from zebralog.cli import completion
from zebralog.cli.options import (
    Output,
    OutputOption,
    ShownZoneOption,
    SinceOption,
    StoreOption,
    UntilOption,
    open_existing,
)
from zebralog.cli.text import printable, say

_COLUMNS = ("dataset", "measure", "start", "end", "where", "value", "expected")  # of a list that is empty


def incidents(
    dataset: Annotated[
        str | None, Argument(help="Default: every dataset that has rows.", autocompletion=completion.datasets)
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    measure: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Watch this measure, not the declared ones.", autocompletion=completion.measures),
    ] = None,
    language: Annotated[str, Option(metavar="en|zh", help="The language of the sentences.")] = "en",
    timezone: ShownZoneOption = None,
    output: OutputOption = Output.TABLE,
    store: StoreOption = None,
) -> None:
    """Find what went wrong, when and where, such as: zebra incidents xdr --since 7d"""
    from zebralog.cli.output import print_rows
    from zebralog.dashboard.language import Language

    notes = list[str]()
    records = open_existing(store).incidents(
        dataset,
        since=since,
        until=until,
        measures=measure or (),
        language=language,
        timezone=timezone,
        on_note=notes.append,
    )
    if output is not Output.TABLE:
        print_rows([*records[0]] if records else _COLUMNS, [[*record.values()] for record in records], output)
    else:
        place = f" --store {shlex.quote(str(store))}" if store else ""
        told = (
            f"{each['dataset']}: {printable(each['sentence'])}\n  {printable(each['command'])}{place}"
            for each in records
        )
        print("\n\n".join(told) or Language(language)("No incidents were found."), flush=True)
    for note in notes:
        say(printable(note))
