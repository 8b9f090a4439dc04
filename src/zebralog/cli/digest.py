"""`zebra digest`."""

from typing import Annotated

from typer import Argument, Option

from zebralog.cli import completion
from zebralog.cli.options import ShownZoneOption, StoreOption, open_existing
from zebralog.cli.text import printable, say


def digest(
    name: Annotated[str | None, Argument(help="One under [digests] in zebra.toml, whose keys it takes.")] = None,
    to: Annotated[
        str | None, Option("--to", metavar="FILE", help="Write it as one HTML file, or - for standard output.")
    ] = None,
    send: Annotated[bool, Option("--send", help="Send it now to those in its `notify`.")] = False,
    every: Annotated[str | None, Option(metavar="day|week", help="How long a period it covers.")] = None,
    day: Annotated[
        str | None, Option(metavar="DATE", help="Cover the period that holds this day. Default: the last whole one.")
    ] = None,
    dataset: Annotated[
        list[str] | None, Option(metavar="NAME", help="Only these datasets.", autocompletion=completion.datasets)
    ] = None,
    compare: Annotated[
        str | None, Option(metavar="SPAN", help="Show changes against so long before, such as 7d.")
    ] = None,
    language: Annotated[str | None, Option(metavar="en|zh", help="The language of the digest.")] = None,
    timezone: ShownZoneOption = None,
    store: StoreOption = None,
) -> None:
    """Sum up a day or a week, such as: zebra digest --to yesterday.html"""
    text = open_existing(store).digest(
        name,
        to=to,
        send=send,
        every=every,
        day=day,
        datasets=dataset or (),
        compare=compare,
        language=language,
        timezone=timezone,
    )
    if not to and not send:
        print("\n".join(map(printable, text.splitlines())), flush=True)
        return
    done = "written and sent" if to and send else "written" if to else "sent"
    say(f"{printable(text.splitlines()[0])}: {done}.")
