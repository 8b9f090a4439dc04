"""`zebra lookup`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, Typer

from zebralog.cli.options import EncodingOption, Output, OutputOption, StoreOption, open_store, open_to_read
from zebralog.cli.text import printable, say
from zebralog.core.units import counted

app = Typer(no_args_is_help=True, help="Your own tables, joined to a dataset.", rich_markup_mode=None)

Name = Annotated[str, Argument(metavar="NAME", help="A name of your own, or a built-in lookup's.")]


@app.command("import")
def import_(
    name: Name,
    file: Annotated[Path, Argument(help="A CSV or xlsx table with a header.")],
    dataset: Annotated[str | None, Option(metavar="NAME", help="The dataset that gains its columns.")] = None,
    on: Annotated[str | None, Option(metavar="COLUMN", help="The dataset's column that holds the keys.")] = None,
    key: Annotated[
        str | None,
        Option(metavar="LABEL", help="The file's column of keys. Default: the one named as --on, else the first."),
    ] = None,
    match: Annotated[
        str | None, Option(metavar="exact|any-case|network", help="How keys match. Default: as suits them.")
    ] = None,
    encoding: EncodingOption = "utf-8",
    sheet: Annotated[
        str | None, Option(metavar="NAME", help="The workbook's sheet, if several could be meant.")
    ] = None,
    hex_ids: Annotated[bool, Option("--hex", help="A built-in lookup's ids are hexadecimal.")] = False,
    store: StoreOption = None,
) -> None:
    """Import a table, or replace its rows. It applies to all history at once."""
    opened = open_store(store)
    table = opened.import_lookup(
        name, file, dataset=dataset, on=on, key=key, match=match, encoding=encoding, sheet=sheet, hex_ids=hex_ids
    )
    say(f"Imported {counted(table.height, 'row')} with the columns {printable(', '.join(table.columns))}.")
    from zebralog.maintenance.lookups import coverage

    for each in coverage(opened.folder, name):
        joined = (
            f"{each.dataset} gains {', '.join(each.columns)}, where {each.on} is its {table.columns[0]} ({each.match})"
        )
        say(printable(f"{joined}: {each.named:,} of {counted(each.rows, 'row')} so far."))
        if each.rows and not each.named:
            say("No row has any of its keys. Check --on, and name the file's column of keys with --key.")


@app.command("list")
def list_(output: OutputOption = Output.TABLE, store: StoreOption = None) -> None:
    """List the imported lookups."""
    from zebralog.cli.output import print_rows

    opened, rows = open_to_read(store), []
    for name, lookup in opened.folder.lookups().items():
        tables = {
            dataset.name: dataset.lookups[name] for dataset in opened.datasets.values() if name in dataset.lookups
        }
        joins = ", ".join(f"{key}.{table.on} ({table.match})" if table.on else key for key, table in tables.items())
        rows.append((name, len(json.loads(lookup.rows)), ", ".join(lookup.columns), joins))
    print_rows(["name", "rows", "columns", "joins"], rows, output)


@app.command()
def show(name: Name, output: OutputOption = Output.TABLE, store: StoreOption = None) -> None:
    """Print an imported lookup."""
    from zebralog.cli.output import print_rows

    print_rows(*open_to_read(store).lookup(name).read(), output)


@app.command()
def remove(name: Name, store: StoreOption = None) -> None:
    """Remove an imported lookup."""
    open_store(store).remove_lookup(name)
    say(f"Removed the {name} lookup.")
