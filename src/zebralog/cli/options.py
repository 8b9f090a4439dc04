"""Options that mean the same in every command."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from zebralog.cli.text import say

if TYPE_CHECKING:
    from zebralog.api import Store


class Output(StrEnum):
    TABLE = "table"
    CSV = "csv"
    JSON = "json"


StoreOption = Annotated[
    Path | None, Option("--store", metavar="DIR", help="The store. Default: $ZEBRA_STORE, else ./zebra-store.")
]
OutputOption = Annotated[Output, Option("--output", "-o", case_sensitive=False, help="How to print rows.")]
EncodingOption = Annotated[str, Option("--encoding", metavar="NAME", help="The text encoding, such as gb18030.")]
ShownZoneOption = Annotated[
    str | None, Option("--timezone", metavar="ZONE", help="Read and show times in this zone, not the store's.")
]
SinceOption = Annotated[
    str | None,
    Option("--since", metavar="TIME", help="From this time: 2014-09-02, '2014-09-02 17:15', 24h, yesterday."),
]
UntilOption = Annotated[str | None, Option("--until", metavar="TIME", help="Up to this time, which is left out.")]
CompareOption = Annotated[
    str | None,
    Option(
        "--compare", metavar="SPAN", help="Add each measure's value so long before (1d, 7d, previous), and its change."
    ),
]
WhereOption = Annotated[
    list[str] | None,
    Option(
        "--where",
        metavar="COL=VALUE",
        help="Keep matching rows. Also > >= < <=, ~ (contains), *= (wildcards), *~ (regular expression); ! negates.",
    ),
]
DatasetOption = Annotated[
    str | None,
    Option("--dataset", metavar="NAME", help="Load into this dataset. JSON Lines, logfmt or CSV can start a new one."),
]
TimeOption = Annotated[
    str | None, Option("--time", metavar="COLUMN", help="With --dataset: the column of the time, if it is not found.")
]
TimeFormatOption = Annotated[
    str | None, Option("--time-format", metavar="FORMAT", help="With --dataset: its spelling, as '%d/%m/%Y %H:%M'.")
]
FormatOption = Annotated[
    str | None, Option("--format", metavar="NAME", help="Read every file as this format. `zebra formats` lists them.")
]
LogFormatOption = Annotated[
    str | None,
    Option("--log-format", metavar="STRING", help="An nginx log_format or Apache LogFormat, pasted in single quotes."),
]
LogZoneOption = Annotated[
    str | None, Option("--timezone", metavar="ZONE", help="The zone of times that carry none. Default: the store's.")
]
SourceOption = Annotated[
    str,
    Option(
        "--source",
        metavar="LABEL",
        show_default=False,
        help="Keeps these files apart from another server's equal ones. In a path, {source} stands for it.",
    ),
]
AnonymizeOption = Annotated[bool, Option("--anonymize", help="Store only the network part of clients' addresses.")]
MarkerOption = Annotated[
    bool, Option("--wait-for-ctr", help="Load NAME.csv only once the collector has written NAME.ctr.")
]
TableOption = Annotated[str | None, Option("--table", metavar="NAME", help="With a database's URL: the table to read.")]
CursorOption = Annotated[
    str | None, Option("--cursor", metavar="COLUMN", help="The table's column that grows, such as an id or a time.")
]
ClusterOption = Annotated[
    str | None, Option("--cluster", metavar="ADDRESS", help="A Dask scheduler, such as tls://host:8786, or local.")
]
PortOption = Annotated[
    int | None, Option("--port", min=0, max=65535, metavar="N", help="Default: 8750, or any free one if that is taken.")
]


def open_store(path: Path | None) -> Store:
    from zebralog.api import Store

    return Store(path)


def open_existing(path: Path | None) -> Store:
    store = open_store(path)
    store.folder.require()
    return store


def open_to_read(path: Path | None) -> Store:
    store = open_store(path)
    if not store.folder.exists():
        say(f"There is no store at {store.path} yet. Run `zebra load PATH`, or name one with --store.")
    return store
