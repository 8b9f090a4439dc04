"""Describes a table: its files, layout, partitions and columns, and the files that disagree with it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from zebralog.core.errors import UsageError, ZebraError
from zebralog.lake.catalog import LakeTable
from zebralog.lake.column_types import types_of
from zebralog.lake.layout import most_common
from zebralog.lake.outline import outline_of
from zebralog.lake.plain import Dialect, head_of, stored_compression
from zebralog.lake.sniffed import SniffedFile, SniffedTable, open_table
from zebralog.lake.workspace import Workspace
from zebralog.query.answer import query_faults

_EXAMPLES, _EXAMPLE_ROWS, _EXAMPLE_CHARACTERS = 3, 1000, 200


@dataclass(frozen=True)
class FoundColumn:
    name: str
    type: str
    partition: bool
    examples: list[str]


@dataclass(frozen=True)
class FoundFile:
    path: str
    bytes: int
    rows: int | None  # None if it cannot be read
    compression: str | None
    partitions: dict[str, str | None]
    problems: list[str]


@dataclass
class Discovered:
    name: str
    bytes: int
    partitions: dict[str, list[str | None]]
    rows: int = 0  # of the files that can be read
    format: str | None = None
    delimiter: str | None = None
    quote: str | None = None
    header: bool | None = None
    columns: list[FoundColumn] = field(default_factory=list)
    files: list[FoundFile] = field(default_factory=list)
    problem: str | None = None  # why the table as a whole cannot be read
    doubts: list[str] = field(default_factory=list)  # about its header, its separator or rows that may be no records


def discover(table: LakeTable, dialect: Dialect, memory: int) -> Discovered:
    partitions = {
        key: sorted({file.partitions.get(key) for file in table.files}, key=lambda value: (value is None, value))
        for key in table.keys
    }
    found = Discovered(table.name, sum(file.size for file in table.files), partitions)
    try:
        with query_faults():
            _read(found, open_table(table, dialect, Workspace(memory)), dialect)
    except UsageError:
        raise
    except ZebraError as error:  # the other tables are still described
        found.problem = str(error)
    return found


def _read(found: Discovered, table: SniffedTable, dialect: Dialect) -> None:
    table.read(table.sources)
    readable = [source for source in table.sources if not source.fault]
    found.rows = sum(source.rows for source in readable)
    found.files = list(_files(table, readable, dialect))
    if not readable:
        return
    layout, scan = table.layout, table.scan(readable)
    found.format, found.doubts = layout.format, list(map(str, table.doubts))
    if layout.format == "delimited":
        found.delimiter, found.quote, found.header = layout.delimiter or ",", layout.quote, layout.header
    texts = "".join(f"left({table.value(column)}::VARCHAR, {_EXAMPLE_CHARACTERS}), " for column in table.columns)
    # Of one file, since DuckDB reads several in any order.
    first = table.scan([next((source for source in readable if source.rows), readable[0])])
    rows = table.workspace.db.execute(f"SELECT {texts} NULL FROM {first} LIMIT {_EXAMPLE_ROWS}").fetchall()
    for at, (column, kind) in enumerate(types_of(table, scan).items()):
        values = found.partitions.get(column) or [row[at] for row in rows]
        examples = list(dict.fromkeys(filter(None, values)))[:_EXAMPLES]
        found.columns.append(FoundColumn(column, kind, table.is_partition(column), examples))


def _files(table: SniffedTable, readable: list[SniffedFile], dialect: Dialect) -> Iterator[FoundFile]:
    sources = {source.file.path: source for source in table.sources}
    usual_keys = most_common([frozenset(source.file.partitions) for source in readable] or [frozenset()])
    usual_columns = most_common([_columns(source) for source in readable] or [()])
    for file in table.table.files:
        source = sources.get(file.path, SniffedFile(file))
        if source.fault:
            line = (source.fault.place or "").removeprefix(file.path).lstrip(":")
            problem = f"line {line}: {source.fault.cause}" if line.isdigit() else source.fault.cause
            yield FoundFile(file.path, file.size, None, None, file.partitions, [problem])
            continue
        problems = list(_problems(table, source, usual_columns, dialect)) if source.rows else []
        if source.rows and file.partitions.keys() != usual_keys:
            problems.append(f"is partitioned by {_listed(list(file.partitions))}, not by {_listed(sorted(usual_keys))}")
        yield FoundFile(file.path, file.size, source.rows, stored_compression(file), file.partitions, problems)


def _columns(source: SniffedFile) -> tuple[str, ...]:
    return tuple(source.text.names if source.text else (f"{name} {kind}" for name, kind in source.types.items()))


def _problems(table: SniffedTable, source: SniffedFile, usual: tuple[str, ...], dialect: Dialect) -> Iterator[str]:
    own = _columns(source)
    if extra := [column for column in own if column not in usual]:
        yield f"has {_listed(extra)}, unlike most files"
    if missing := [column for column in usual if column not in own]:
        yield f"lacks {_listed(missing)}"
    if own != usual and not extra and not missing:
        yield "has its columns in another order"
    if not source.text:
        return
    if table.layout.header and not source.text.header_line:
        yield "lacks the table's header"
    if source.text.title_lines:
        yield f"has its header on line {source.text.header_line}; the title above it is left out"
    if ragged := source.text.ragged:
        line, fields = ragged.first[0]
        fault = (
            f"has {fields} field{'' if fields == 1 else 's'}, not {ragged.width}"
            if ragged.width
            else "is not a JSON object"
        )
        yield f"{ragged.count:,} of {source.rows:,} rows ragged: line {line} {fault}"
        if ragged.width and ragged.count == source.rows:
            other = outline_of(head_of(source.file, dialect))
            if other and other.delimiter and other.delimiter != table.layout.delimiter:
                yield f"seems to be delimited by {other.delimiter!r}, not {table.layout.delimiter!r}"


def _listed(names: list[str]) -> str:
    return ", ".join(names) or "nothing"
