"""`Lake`: everything that `zebra lake` can do, from Python."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from zebralog.core.errors import ZebraError
from zebralog.core.machine import cores
from zebralog.io.s3 import is_s3, require_client
from zebralog.lake.catalog import LakeCatalog, distinct, nearest
from zebralog.lake.doubts import Doubt
from zebralog.lake.memory import THREAD_BYTES, cache_within, read_size
from zebralog.lake.plain import Dialect, Plain, as_plain
from zebralog.lake.questions import Question, read_question
from zebralog.lake.scanning import Ragged, ScannedPart, Scanner

if TYPE_CHECKING:
    import polars as pl

    from zebralog.lake.discovery import Discovered
    from zebralog.lake.distributed import LakeWorkers
    from zebralog.lake.sniffed import SniffedTable
    from zebralog.query.answer import Answer

# A count never imports DuckDB or Polars for a plain table: either import takes longer than most queries.


class Lake:
    def __init__(
        self,
        root: str | os.PathLike[str],
        *,
        memory: str | int | None = None,
        format: str | None = None,
        delimiter: str | None = None,
        header: bool | None = None,
        quote: str | None = None,
        encoding: str = "utf-8",
        on_ragged: Callable[[Ragged], None] | None = None,
        on_doubt: Callable[[Doubt], None] | None = None,
        cluster: str | None = None,
    ) -> None:
        """`root` has a folder or a file for each table. Ragged rows go to `on_ragged`, and are kept in `ragged`.
        Unsure guesses at a header, a separator or a row go to `on_doubt`, and are kept in `doubts`.

        Counts run on a `cluster` if one is named, within `memory` on each worker. Then `close` the lake, or use `with`.
        """
        self.catalog = _open_catalog(root)
        self.dialect = Dialect(format, delimiter, header, quote, encoding)
        self.memory = read_size(memory)
        self.ragged: list[Ragged] = []
        self.doubts: list[Doubt] = []
        self._said: set[Doubt] = set()
        self._on_ragged, self._on_doubt = on_ragged, on_doubt
        self._threads = max(1, min(cores(), self.memory // (4 * THREAD_BYTES)))
        self._pool = ThreadPoolExecutor(self._threads)
        self._cache = cache_within(self.memory, self._threads)
        self._tables: dict[str, Scanner | SniffedTable] = {}
        self._workers: LakeWorkers | None = None
        if cluster:
            from zebralog.lake import distributed

            self._workers = distributed.LakeWorkers(cluster, None if memory is None else self.memory, self.dialect)
            self._workers.connect()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *raised: object) -> None:
        self.close()

    def close(self) -> None:
        """Leave the cluster, whose workers drop what they kept."""
        if self._workers:
            self._workers.close()

    def count(self, query: str) -> int:
        """The number of rows that pass one query. What was read is kept for the next, unless the files change."""
        self._drop_if_changed(query)
        return self._count(query)

    def _count(self, query: str) -> int:
        table, question = self._understand(query)
        try:
            # JSON has been read here already, to find its columns.
            if self._workers and (isinstance(table, Scanner) or table.layout.format not in ("json", "jsonl")):
                return self._workers.count(table, question, self._note_ragged, self._note_doubt)
            if isinstance(table, Scanner):
                return table.count(question, self._side_by_side, self._note_ragged)
            count = table.count(question)
            self._note_row_doubts(table)
            return count
        except MemoryError:
            raise ZebraError("the machine ran out of memory", "give a smaller --memory") from None
        except ZebraError:
            del self._tables[question.table]  # its files may have changed
            raise

    def counts(self, lines: Iterable[str], name: str = "queries") -> Iterator[int | ZebraError]:
        """An answer to each line that is not blank, given before the next is read. Files are listed once."""
        for number, line in enumerate(lines, 1):
            if line.strip():
                try:
                    yield self._count(line)
                except ZebraError as error:
                    cause = error.cause_with_place
                    yield ZebraError(cause, error.remedy, f"{name}:{number}")

    def matches(self, query: str) -> tuple[list[str], Iterator[Sequence[Any]]]:
        """The names of the columns, and the rows behind a count."""
        self._drop_if_changed(query)
        table, question = self._understand(query)
        rows = table.rows(question)
        if not isinstance(table, Scanner):
            self._note_row_doubts(table)
        return distinct([*table.columns, "source_file", "line_number"], str), rows

    def rows(self, query: str, *, limit: int = 0) -> pl.DataFrame:
        import polars as pl

        names, rows = self.matches(query)
        schema = dict.fromkeys(names, pl.String()) | {names[-1]: pl.Int64()}
        return pl.DataFrame(list(islice(rows, limit or None)), schema, orient="row")

    def discover(self) -> list[Discovered]:
        """Reads every file, so that counts and types hold for all rows."""
        from zebralog.lake.discovery import discover

        names = self.catalog.names()
        if not names or (self.catalog.folders() == ["database"] and self.catalog.holds_tables("database")):
            remedy = self.catalog.remedy or "give the folder that has a folder or a file for each table"
            raise ZebraError("there are no tables here", remedy, str(self.catalog.root))
        self.catalog.keep_temporary_files_out()
        return [discover(self.catalog.table(name), self.dialect, self.memory) for name in names]

    def sql(self, query: str, *, limit: int = 0) -> pl.DataFrame:
        return self.ask(query, limit=limit).frame()

    def ask(self, query: str, *, limit: int = 0) -> Answer:
        """As `sql`, but the rows can be read one by one."""
        from zebralog.lake.sql import LakeSession

        self.catalog.keep_temporary_files_out()
        return LakeSession(self.catalog, self.dialect, self.memory, self._note_ragged, self._note_doubt).ask(
            query, limit
        )

    def _drop_if_changed(self, query: str) -> None:
        asked = read_question(query).table.lower()
        for name in [name for name in self._tables if name.lower() == asked]:
            if self.catalog.table(name) != self._tables[name].table:
                del self._tables[name]

    def _understand(self, query: str) -> tuple[Scanner | SniffedTable, Question]:
        question = read_question(query)
        name = question.table
        if name not in self._tables:
            name = nearest(name, self.catalog.names(), "table", self.catalog.remedy)
        if name not in self._tables:
            opened = self._tables[name] = self._open(name)
            for doubt in (opened.plain if isinstance(opened, Scanner) else opened.layout).doubts:
                self._note_doubt(doubt)
        table = self._tables[name]
        columns = table.columns
        if not any(file.size for file in table.table.files):  # nothing says what columns it has
            table = Scanner(replace(table.table, files=[]), Plain("|", 1), self.dialect, self._cache)
            return table, replace(question, table=name, compared="column0", liked="column0")
        compared, liked = (
            nearest(each, columns, f"column in {name} called") for each in (question.compared, question.liked)
        )
        return table, replace(question, table=name, compared=compared, liked=liked)

    def _open(self, name: str) -> Scanner | SniffedTable:
        table = self.catalog.table(name)
        if not (plain := as_plain(table, self.dialect)):
            from zebralog.lake.sniffed import sniff

            self.catalog.keep_temporary_files_out()
            sniffed = sniff(table, self.dialect, self.memory, self._note_ragged)
            if not isinstance(sniffed, Plain):
                return sniffed
            plain = sniffed
        return Scanner(table, plain, self.dialect, self._cache)

    def _side_by_side(self, work: Callable[[ScannedPart], int], pieces: Sequence[ScannedPart]) -> list[int]:
        """Each thread takes the next piece. A future for each would cost more than a piece in memory does."""
        waiting = list(reversed(pieces))

        def take_turns() -> int:
            total = 0
            try:
                while piece := _pop(waiting):
                    total += work(piece)
            finally:
                waiting.clear()  # after an error, the others stop too
            return total

        others = [self._pool.submit(take_turns) for _ in range(min(self._threads, len(pieces)) - 1)]
        try:
            own = take_turns()
        finally:
            wait(others)
        return [own, *(other.result() for other in others)]

    def _note_ragged(self, ragged: Ragged) -> None:
        self.ragged.append(ragged)
        if self._on_ragged:
            self._on_ragged(ragged)

    def _note_row_doubts(self, table: SniffedTable) -> None:
        for doubt in table.doubts:
            self._note_doubt(doubt)

    def _note_doubt(self, doubt: Doubt) -> None:
        if doubt not in self._said:
            self._said.add(doubt)
            self.doubts.append(doubt)
            if self._on_doubt:
                self._on_doubt(doubt)


def _pop(pieces: list[ScannedPart]) -> ScannedPart | None:
    with suppress(IndexError):
        return pieces.pop()
    return None


def _open_catalog(root: str | os.PathLike[str]) -> LakeCatalog:
    if not is_s3(root):
        return LakeCatalog(Path(root).expanduser())
    require_client()
    from zebralog.lake.s3_catalog import S3Catalog

    return S3Catalog(os.fspath(root))
