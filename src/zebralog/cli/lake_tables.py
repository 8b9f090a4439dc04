"""Prints what `zebra lake discover` found."""

import sys
from dataclasses import asdict, astuple, fields

from zebralog.cli.options import Output
from zebralog.cli.output import print_rows
from zebralog.cli.text import printable, say
from zebralog.core.units import counted, in_unit
from zebralog.io.row_text import write_json
from zebralog.lake.discovery import Discovered

_VALUES_SHOWN, _EXAMPLE_CHARACTERS = 6, 30
_FACTS = ["format", "delimiter", "quote", "header", "rows", "bytes"]


def print_tables(tables: list[Discovered], output: Output) -> None:
    if output is Output.JSON:
        names = [field.name for field in fields(Discovered)]
        write_json(names, (list(asdict(table).values()) for table in tables), sys.stdout)
    elif output is Output.CSV:
        rows = [
            [table.name, *(getattr(table, fact) for fact in _FACTS), len(table.files), *column]
            for table in tables
            for column in [astuple(column) for column in table.columns] or [(None,) * 4]
        ]
        print_rows(["table", *_FACTS, "files", "column", "type", "partition", "examples"], rows, output)
        for problem in (problem for table in tables for problem in _problems(table)):
            say(problem)
    else:
        for number, table in enumerate(tables):
            print(end="\n" if number else "")
            _print_table(table)


def _print_table(table: Discovered) -> None:
    sizes = f"{counted(table.rows, 'row')} in {counted(len(table.files), 'file')}, {in_unit(table.bytes, 'bytes')}"
    print(f"{printable(table.name)}: {sizes}")
    if table.format:
        print(f"Format: {_layout(table)}")
    for key, values in table.partitions.items():
        shown = ["(none)" if value is None else value for value in values]
        if len(shown) > _VALUES_SHOWN:
            shown = [*shown[: _VALUES_SHOWN - 1], "…", shown[-1]]
        print(printable(f"Partition {key}, {counted(len(values), 'value')}: {', '.join(shown)}"))
    if table.columns:
        print()
        rows = [[column.name, column.type, ", ".join(map(_short, column.examples))] for column in table.columns]
        print_rows(["column", "type", "examples"], rows, Output.TABLE)
    if problems := _problems(table):
        print("\nProblems:", *problems, sep="\n  ")


def _layout(table: Discovered) -> str:
    parts = [str(table.format)]
    if table.delimiter:
        quoting = f"quoted with {table.quote}" if table.quote else "no quoting"
        parts = [f"delimited by {table.delimiter!r}", "with a header" if table.header else "no header", quoting]
    return ", ".join([*parts, *sorted({file.compression for file in table.files if file.compression})])


def _problems(table: Discovered) -> list[str]:
    of_files = [f"{file.path}: {problem}" for file in table.files for problem in file.problems]
    return [printable(line) for line in [*(table.problem or "").splitlines(), *table.doubts, *of_files]]


def _short(text: str) -> str:
    return text if len(text) <= _EXAMPLE_CHARACTERS else text[: _EXAMPLE_CHARACTERS - 1] + "…"
