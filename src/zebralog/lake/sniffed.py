"""Tables that DuckDB searches: those with a header or quoting, JSON and Parquet.

Text files are copied to temporary Parquet files first. DuckDB's own readers can only drop a ragged row or keep
quiet about it, and know fewer compressions and encodings.
"""

import glob
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import duckdb
import polars as pl

from zebralog.core.errors import ZebraError
from zebralog.core.sqltext import identifier, literal
from zebralog.io.s3 import is_s3
from zebralog.lake.catalog import LakeFile, LakeTable, distinct
from zebralog.lake.doubts import Doubt
from zebralog.lake.file_kinds import format_of, is_named_json
from zebralog.lake.layout import HEAD_BYTES, FileLayout, layout_of, numbered
from zebralog.lake.plain import Dialect, Plain, as_plain, content_of, head_of, stored_compression
from zebralog.lake.questions import Question, pieces
from zebralog.lake.records import Columns, TextFile
from zebralog.lake.scanning import Ragged
from zebralog.lake.strays import LINE
from zebralog.lake.workspace import Workspace
from zebralog.query.answer import Answer, query_faults

OnRagged = Callable[[Ragged], None]
_WILDCARDS = {"%": ".*", "_": "."}


@dataclass
class SniffedFile:
    """A file of the table, and what reading it showed."""

    file: LakeFile
    text: TextFile | None = None
    parquet: list[str] | None = None  # where its rows are, once it has been read
    rows: int = 0
    types: dict[str, str] = field(default_factory=dict)  # of a Parquet file
    fault: ZebraError | None = None


def sniff(table: LakeTable, dialect: Dialect, memory: int, on_ragged: OnRagged | None = None) -> "SniffedTable | Plain":
    workspace = Workspace(memory)
    layout = _sniffed_layout(table, dialect, workspace)
    if isinstance(layout, Plain):
        return layout
    sniffed = SniffedTable(table, layout, dialect, workspace, on_ragged)
    faults = [source.fault for source in sniffed.sources if source.fault]
    if faults and (len(faults) == len(sniffed.sources) or not sniffed.has_columns):
        raise faults[0]  # else its columns would be called unknown
    return sniffed


def open_table(
    table: LakeTable, dialect: Dialect, workspace: Workspace, on_ragged: OnRagged | None = None
) -> "SniffedTable":
    """Any table, plain ones too, read as a count reads it."""
    layout = as_plain(table, dialect) or _sniffed_layout(table, dialect, workspace)
    if isinstance(layout, Plain):
        layout = FileLayout(
            "delimited", layout.delimiter, is_plain=True, names=numbered(layout.width), doubts=layout.doubts
        )
    return SniffedTable(table, layout, dialect, workspace, on_ragged)


def _sniffed_layout(table: LakeTable, dialect: Dialect, workspace: Workspace) -> FileLayout | Plain:
    layout = layout_of(table, dialect, workspace)
    if len(layout.names) == 1 and not (layout.quote or layout.header or dialect.delimiter):
        return Plain("|", 1, layout.doubts)
    return layout


class SniffedTable:
    def __init__(
        self, table: LakeTable, layout: FileLayout, dialect: Dialect, workspace: Workspace, on_ragged: OnRagged | None
    ) -> None:
        self.table, self.layout, self.workspace = table, layout, workspace
        self._dialect, self._on_ragged, self._columns = dialect, on_ragged, Columns()
        self._scans: dict[tuple[str, ...], str] = {}
        self.sources = [SniffedFile(file) for file in table.files if file.size]
        for source in self.sources:
            try:
                self._open(source)
            except ZebraError as error:
                source.fault = error
        if layout.format != "delimited":  # only their content names their columns
            self.read(self.sources)
        stored = {name: str(position) for name, position in self._columns.positions.items()}
        self.native: dict[str, str] = {}  # the types that Parquet gives
        if layout.format == "parquet" and (paths := self.paths(self.sources)):
            self.native = self._describe(paths)
            stored = {name: name for name in self.native}
        self.quoted = {name for name, at in self._columns.positions.items() if at in self._columns.quoted}
        keys = self._all_keys = table.keys
        names = [*stored, *(key for key in keys if key not in stored)]
        self.columns = distinct(_as_name(name, at) for at, name in enumerate(names))
        self._keys = {column: name for column, name in zip(self.columns, names, strict=True) if name in keys}
        self._stored = dict(zip(self.columns, stored.values(), strict=False))

    @property
    def has_columns(self) -> bool:
        return bool(self._stored)

    @property
    def doubts(self) -> list[Doubt]:
        """About its layout, and about the rows of the files that have been read."""
        texts = (source.text for source in self.sources if source.text)
        return [*self.layout.doubts, *(doubt for text in texts for doubt in text.doubts)]

    def count(self, question: Question, among: Collection[str] | None = None) -> int:
        """In all of the files, or in those at some paths."""
        return int(next(self._ask(question, "count(*)", "", among))[0])

    def rows(self, question: Question) -> Iterator[Sequence[Any]]:
        """The columns as text, then the file and the line number."""
        texts = ", ".join(f"{self.value(column)}::VARCHAR" for column in self.columns)
        line = f"data.{identifier(LINE)}"
        if self.native:  # a column of that name hides DuckDB's own
            line = "NULL::BIGINT" if "file_row_number" in self.native else "data.file_row_number + 1"
        found = self._ask(question, f"{texts}, files.source, {line}", f"ORDER BY files.source, {line}")
        return ([*row[:-2], self.sources[row[-2]].file.path, row[-1]] for row in found)

    def value(self, column: str) -> str:
        """A column's SQL, in a query over `scan`. A partition's value wins over a column of the same name."""
        if column in self._keys:
            return f"files.keys[{self._all_keys.index(self._keys[column]) + 1}]"
        return f"data.{identifier(self._stored[column])}"

    def is_partition(self, column: str) -> bool:
        return column in self._keys

    def scan(self, sources: Sequence[SniffedFile]) -> str:
        """What to select from for the rows of these files. It fails if one cannot be read."""
        self.read(sources)
        for source in sources:
            if source.fault:
                raise source.fault
        chosen = tuple(source.file.path for source in sources)
        if chosen not in self._scans:
            self._scans[chosen] = self._join(sources)
        return self._scans[chosen]

    def _join(self, sources: Sequence[SniffedFile]) -> str:
        numbers = {id(source): number for number, source in enumerate(self.sources)}
        keys, files, db = self._all_keys, self.workspace.new_table(), self.workspace.db
        listed = [(path, source) for source in sources for path in source.parquet or ()]
        db.execute(
            f"""CREATE TABLE {files} AS SELECT unnest(?::VARCHAR[]) AS path, unnest(?::INT[]) AS source,
            unnest(?::VARCHAR[][]) AS keys""",
            [
                [path for path, _ in listed],
                [numbers[id(source)] for _, source in listed],
                [[source.file.partitions.get(key) for key in keys] for _, source in listed],
            ],
        )
        paths = self.paths(sources)
        if not self.native:  # gives the columns that none of these files has
            shape = dict.fromkeys(self._stored.values(), pl.String()) | {LINE: pl.Int64()}
            paths.append(self._write(pl.DataFrame(schema=shape)))
        data = _read(paths, ", filename = '#file'")
        return f'{data} AS data JOIN {files} AS files ON data."#file" = files.path'

    @staticmethod
    def paths(sources: Sequence[SniffedFile]) -> list[str]:
        return [path for source in sources if not source.fault for path in source.parquet or ()]

    def read(self, sources: Sequence[SniffedFile]) -> None:
        for source in sources:
            if source.parquet is None and not source.fault:
                try:
                    source.parquet = self._copy(source, source.text) if source.text else self._find_parquet(source)
                except ZebraError as error:
                    source.fault = error
                except OSError as error:
                    remedy = "free some space, or set TMPDIR to another folder"
                    raise ZebraError(f"cannot be written: {error}", remedy, str(self.workspace.folder)) from None

    def _open(self, source: SniffedFile) -> None:
        kind, is_named = self.layout.format, self._dialect.format is not None
        is_outlined = kind == "delimited" and not self.layout.is_plain
        head = head_of(source.file, self._dialect, HEAD_BYTES) if is_outlined else head_of(source.file, self._dialect)
        found = format_of(head, source.file.path)
        if {kind, found} == {"json", "jsonl"} and not is_named:  # each file is read in its own way
            kind = found
        # A first line that is not JSON is only a ragged row, and the user may say that JSON is delimited text.
        matters = "parquet" in (found, kind) or (found != "delimited" and not is_named)
        if head.strip() and found != kind and matters:
            remedy = "move it out of the table's folder, or start its name with _"
            raise ZebraError(f"is {found}, but its table is {kind}", remedy, source.file.path)
        if kind != "parquet":
            source.text = TextFile(source.file, replace(self.layout, format=kind), self._dialect)
            if is_outlined:
                source.text.find_start(head)
                known = {name.lower(): name for name in self._columns.positions}
                source.text.names = [known.get(name.lower(), name) for name in source.text.names]
            for name in source.text.names:
                self._columns.position(name)

    def _copy(self, source: SniffedFile, text: TextFile) -> list[str]:
        paths = []
        is_document = self.layout.format == "json" or is_named_json(source.file.path)
        may_wrap = is_document and len(self.sources) == 1 and not self._dialect.format
        may_wrap = may_wrap and head_of(source.file, self._dialect).lstrip().startswith(b"{")
        for frame in text.frames(self._columns, self.workspace, may_wrap=may_wrap):
            source.rows += len(frame)
            paths.append(self._write(frame))
        if text.ragged and self._on_ragged:
            self._on_ragged(text.ragged)
        return paths

    def _write(self, frame: pl.DataFrame) -> str:
        path = self.workspace.new_file()
        frame.write_parquet(path, compression="lz4", statistics=False)
        return str(path)

    def _find_parquet(self, source: SniffedFile) -> list[str]:
        path = os.path.abspath(source.file.path)  # noqa: PTH100
        if stored_compression(source.file) or not path.isprintable() or is_s3(source.file.path):  # DuckDB opens none
            with self.workspace.new_file().open("wb") as copy:
                copy.writelines(content_of(source.file))
                path = copy.name
        try:
            source.types = self._describe([path])
            ((source.rows,),) = self.workspace.db.execute(f"SELECT count(*) FROM {_read([path])}").fetchall()
        except (duckdb.Error, ZebraError) as error:
            cause = f"is damaged ({str(error).splitlines()[0]})"
            raise ZebraError(cause, "replace it, or move it out of the lake", source.file.path) from None
        return [path]

    def _describe(self, paths: list[str]) -> dict[str, str]:
        return {name: kind for name, kind, *_ in Answer(self.workspace, f"DESCRIBE FROM {_read(paths)}").read()[1]}

    def _ask(
        self, question: Question, select: str, order: str, among: Collection[str] | None = None
    ) -> Iterator[tuple[Any, ...]]:
        sources = self.sources
        chosen = [source for source in sources if among is None or source.file.path in among]
        if not self.native:  # Parquet files together decide their types, and so their text
            sources = [source for source in chosen if self._may_pass(source, question)]
        liked = f"regexp_full_match({self.value(question.liked)}::VARCHAR, ?)"
        likeness = (" AND " if question.mode == "ALL_LIKE" else " OR ").join([liked] * len(question.patterns))
        where = f"""{self.value(question.compared)}::VARCHAR {question.operator} ?
            AND {"NOT" if question.mode == "NONE_LIKE" else ""} ({likeness})"""
        if self.native and among is not None:
            where += f""" AND data."#file" IN ({", ".join(map(literal, self.paths(chosen))) or "NULL"})"""
        with query_faults():
            sql = f"SELECT {select} FROM {self.scan(sources)} WHERE {where} {order}"
        return Answer(self.workspace, sql, [question.value, *map(_regex, question.patterns)]).read()[1]

    def _may_pass(self, source: SniffedFile, question: Question) -> bool:
        if question.compared not in self._keys:
            return True
        value, other = source.file.partitions.get(self._keys[question.compared]), question.value
        if value is None:
            return False
        return {"<": value < other, ">": value > other, "=": value == other, "!=": value != other}[question.operator]


def _as_name(name: str, position: int) -> str:
    return name.replace("\0", "").encode("utf-8", "backslashreplace").decode() or f"column{position}"


def _read(paths: Sequence[str], options: str = "") -> str:
    listed = ", ".join(literal(glob.escape(path)) for path in paths)
    return f"read_parquet([{listed}], hive_partitioning = false, union_by_name = true{options})"


def _regex(pattern: str) -> str:
    """For RE2, which never backtracks. DuckDB's LIKE does, and can take exponential time."""
    return "(?s)" + "".join(
        _WILDCARDS.get(wildcard) or "".join(f"\\x{{{ord(character):x}}}" for character in text)
        for wildcard, text in pieces(pattern)
    )
