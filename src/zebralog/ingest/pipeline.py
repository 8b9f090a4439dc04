"""Gathers lines into blocks, has them parsed side by side, and commits as it goes."""

import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from typing import Any, Protocol

import polars as pl

from zebralog.core.declaration import Dataset
from zebralog.datasets import catalog_of
from zebralog.ingest.blocks import Piece, Staged, Target, stage_block
from zebralog.ingest.columns import TableColumns
from zebralog.ingest.dedup.erased import Erased
from zebralog.ingest.dedup.settling import Deduplication
from zebralog.ingest.summary import Tally
from zebralog.store.writer import Writer

BLOCK_BYTES = 27 << 20  # by `weight_of`. A block takes up to ten times that while it is parsed
BLOCK_LINES = 120_000  # short lines cost memory by the line
_BLOCKS_AT_ONCE = 2  # Polars spreads each over every core. Larger blocks gain more than a third one does
COMMIT_BYTES = 1 << 30
COMMIT_SECONDS = 3.0


class Workers(Protocol):
    """Whatever parses and stages blocks: this process's threads, or a cluster."""

    def working(self, target: Target, tally: Tally) -> AbstractContextManager[object]:
        """Around a round."""

    def start(self, block: Sequence[Any], target: Target) -> Callable[[], list[Staged]]:
        """Returns what waits for the result."""

    def room(self, block: Sequence[Any]) -> int:
        """How many such blocks may be under way."""

    def is_commit_due(self, size: int, seconds: float) -> bool:
        """Given the work and the time since the last commit."""


class Threads:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_BLOCKS_AT_ONCE)

    @contextmanager
    def working(self, target: Target, tally: Tally) -> Iterator[None]:
        try:
            yield
        finally:
            self._pool.shutdown(cancel_futures=True)

    def start(self, block: Sequence[Piece], target: Target) -> Callable[[], list[Staged]]:
        return self._pool.submit(stage_block, block, target).result

    def room(self, block: Sequence[Piece]) -> int:
        return _BLOCKS_AT_ONCE + 1  # which waits, so that no thread waits for reading

    def is_commit_due(self, size: int, seconds: float) -> bool:
        return size >= COMMIT_BYTES or seconds >= COMMIT_SECONDS


class Pipeline:
    def __init__(
        self, writer: Writer, target: Target, tally: Tally, deduplication: Deduplication, workers: Workers
    ) -> None:
        self.writer, self.target, self._tally, self.deduplication = writer, target, tally, deduplication
        self._catalog, self._workers = catalog_of(writer.folder.path), workers
        self.columns = TableColumns(writer)
        self._forgetting = None
        if target.forgotten:
            from zebralog.ingest.forgetting_by_view import ForgettingByView  # it brings DuckDB, which is slow to import

            self._forgetting = ForgettingByView(writer.folder, target.forgotten.as_stored())
        self.without_rows: dict[int, str] = {}  # the names of new sources that have given no row so far
        self._with_rejects: set[int] = set()
        self._running: deque[Callable[[], list[Staged]]] = deque()
        self._pieces: list[Any] = []
        self._block_bytes = self._block_lines = self._batch_bytes = 0
        self._batch_started = time.monotonic()

    def add(self, piece: Piece) -> None:
        heavier = self._declared(piece.origin.dataset).weight
        for part, plain_weight in piece.cut(int(BLOCK_BYTES / heavier), int(BLOCK_LINES / heavier)):
            weight, lines = int(plain_weight * heavier), int(len(part.line_numbers) * heavier)
            if self._block_bytes + weight > BLOCK_BYTES or self._block_lines + lines > BLOCK_LINES:
                self._submit()
            self.gather(part, weight, lines)

    def gather(self, work: Any, size: int, lines: int) -> None:
        self._pieces.append(work)
        self._block_bytes += size
        self._block_lines += lines
        self._batch_bytes += size
        if self._block_bytes >= BLOCK_BYTES or self._block_lines >= BLOCK_LINES:
            self._submit()

    def commit_if_due(self) -> None:
        """Call only when the ledger and the added pieces agree."""
        if self._workers.is_commit_due(self._batch_bytes, time.monotonic() - self._batch_started):
            self.commit()

    def commit(self) -> None:
        self.settle()
        self.writer.commit()
        self._batch_bytes, self._batch_started = 0, time.monotonic()

    def settle(self) -> None:
        """Have every added line staged, unless the store has it already."""
        self.drain()
        self.deduplication.settle()

    def drain(self) -> None:
        """Have every added line staged."""
        self._submit()
        while self._running:
            self._collect()

    def wholly_rejected(self) -> list[str]:
        """The new inputs that gave rejected lines and no row."""
        self.drain()
        return [name for source, name in self.without_rows.items() if source in self._with_rejects]

    def retract(self, source_id: int, *line_numbers: int) -> None:
        self.drain()
        for rejected, count in self.writer.delete([source_id], line_numbers).items():
            self.writer.ledger.count_rows(source_id, -count, rejected=rejected)

    def sources_of_whole(self, dataset: str, label: str, fragment: pl.DataFrame, line_number: int) -> Iterator[int]:
        """Those with a row at this line number whose values start with the fragment's, up to anything masked."""
        self.drain()
        row = fragment.row(0, named=True)
        day = str(row["time"].date())
        identity = [name for name in self._declared(dataset).identity if row.get(name) is not None and name != "time"]
        for file in (file for file in self.writer.files(dataset) if file.day == day):
            found = (
                self.writer.scan(file)
                .filter(pl.col("source").fill_null("") == label, line_number=line_number, time=row["time"])
                .collect()
            )
            for stored in found.iter_rows(named=True):
                if all(str(stored.get(name)).startswith(str(row[name]).partition("~")[0]) for name in identity):
                    yield stored["source_id"]

    def _declared(self, name: str) -> Dataset:
        if name not in self._catalog:  # it has just been drafted
            self._catalog = catalog_of(self.writer.folder.path)
        return self._catalog.named(name)

    def _submit(self) -> None:
        if not self._pieces:
            return
        self._running.append(self._workers.start(self._pieces, self.target))
        room = self._workers.room(self._pieces)
        self._pieces, self._block_bytes, self._block_lines = [], 0, 0
        while len(self._running) >= room:
            self._collect()

    def _take_out_erased(self, staged: Staged) -> None:
        erased = Erased(self.writer.ledger, self.deduplication.index)
        if found := [lines for run in staged.times for lines in erased.among(staged.dataset, *run)]:
            lines = pl.concat(found).to_struct().implode()
            origin = pl.struct("source_id", "line_number")
            staged.forget(self.target.storage, staged.files, lambda rows: rows.select(origin.is_in(lines)).to_series())

    def _collect(self) -> None:
        results = self._running.popleft()()
        for source, start, times in sorted(
            (run for staged in results for run in staged.times), key=lambda run: run[:2]
        ):
            self.deduplication.add(source, start, times)
        for staged in results:
            self._take_out_erased(staged)
            if self._forgetting:
                self._forgetting.take_out(staged)
            self.columns.add(self._declared(staged.dataset), staged)
            self._tally.add(staged.tally)
            for source, count, rejected in staged.counts:
                self.writer.ledger.count_rows(source, count, rejected=rejected)
                self.writer.fed.add((source, staged.dataset))
                if rejected:
                    self._with_rejects.add(source)
            for source in staged.sources_with_rows:
                self.without_rows.pop(source, None)
