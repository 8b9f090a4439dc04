"""`zebra lake discover`, `count`, `rows` and `sql`."""

from __future__ import annotations

import sys
from itertools import islice
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option, Typer

from zebralog.cli.lake_counts import open_lake, write_counts
from zebralog.cli.options import ClusterOption, EncodingOption, Output, OutputOption
from zebralog.cli.report import TABLE_ROWS
from zebralog.cli.text import say_cut

app = Typer(no_args_is_help=True, help="Discover and search a folder of raw files.", rich_markup_mode=None)

Root = Annotated[Path, Argument(metavar="ROOT", help="The folder that has a folder or a file for each table.")]
Memory = Annotated[str | None, Option(metavar="SIZE", help="Such as 2G. Default: half of the machine's.")]
Format = Annotated[str | None, Option(metavar="NAME", help="delimited, json, jsonl or parquet. Default: detected.")]
Delimiter = Annotated[str | None, Option(metavar="CHAR", help="Such as | or \\t. Default: detected.")]
Header = Annotated[bool | None, Option("--header/--no-header", help="Whether the first line names the columns.")]
Quote = Annotated[str | None, Option(metavar="CHAR", help="The quote, or '' for none. Default: detected.")]
Limit = Annotated[
    int | None, Option(min=0, max=2**62, metavar="N", help=f"0 for all. Default: {TABLE_ROWS} in a table, else all.")
]


@app.command()
def discover(
    root: Root,
    output: OutputOption = Output.TABLE,
    memory: Memory = None,
    format: Format = None,
    delimiter: Delimiter = None,
    header: Header = None,
    quote: Quote = None,
    encoding: EncodingOption = "utf-8",
) -> None:
    """Describe the tables: their files, rows, partitions and columns, and the files that disagree."""
    from zebralog.cli.lake_tables import print_tables

    print_tables(open_lake(root, memory, format, delimiter, header, quote, encoding).discover(), output)


@app.command()
def count(
    root: Root,
    params: Annotated[
        str, Argument(metavar="PARAMS", help="A file with a query on each line, or - for standard input.")
    ],
    to: Annotated[str, Option(metavar="FILE", help="Where the counts go.", show_default=False)] = "-",
    memory: Memory = None,
    format: Format = None,
    delimiter: Delimiter = None,
    header: Header = None,
    quote: Quote = None,
    encoding: EncodingOption = "utf-8",
    cluster: ClusterOption = None,
) -> None:
    """Count the rows for each query, such as: table1 column0 > '1996' column1 ANY_LIKE ['15%','%39_']"""
    lake = open_lake(root, memory, format, delimiter, header, quote, encoding, cluster)
    raise Exit(write_counts(lake, root, params, to))


@app.command()
def rows(
    root: Root,
    query: Annotated[str, Argument(metavar="QUERY", help="One query, as for count.")],
    limit: Limit = None,
    output: OutputOption = Output.TABLE,
    memory: Memory = None,
    format: Format = None,
    delimiter: Delimiter = None,
    header: Header = None,
    quote: Quote = None,
    encoding: EncodingOption = "utf-8",
) -> None:
    """Print the rows behind a count."""
    from zebralog.cli.output import print_rows

    limit = (TABLE_ROWS if output is Output.TABLE else 0) if limit is None else limit
    names, found = open_lake(root, memory, format, delimiter, header, quote, encoding).matches(query)
    print_rows(names, islice(found, limit or None), output)
    if next(found, None):
        say_cut(limit)


@app.command()
def sql(
    root: Root,
    query: Annotated[str, Argument(metavar="QUERY", help="One DuckDB query, or - to read it from standard input.")],
    limit: Limit = None,
    output: OutputOption = Output.TABLE,
    memory: Memory = None,
    format: Format = None,
    delimiter: Delimiter = None,
    header: Header = None,
    quote: Quote = None,
    encoding: EncodingOption = "utf-8",
) -> None:
    """Query the tables, such as: zebra lake sql ROOT "SELECT count(*) FROM table1" """
    from zebralog.cli.output import print_rows

    limit = (TABLE_ROWS if output is Output.TABLE else 0) if limit is None else limit
    lake = open_lake(root, memory, format, delimiter, header, quote, encoding)
    answer = lake.ask(sys.stdin.read() if query == "-" else query, limit=limit)
    print_rows(*answer.read(), output)
    if answer.cut:
        say_cut(limit)
