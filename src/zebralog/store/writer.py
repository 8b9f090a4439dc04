"""Exactly-once commits.

A batch's files are staged and synced. One ledger transaction then records the lines consumed and the table
changes that are owed: that is the commit point. Moving the files and telling Delta can be repeated safely,
so the next writer finishes whatever a crash left pending.
"""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import asdict
from typing import Any

import polars as pl
from filelock import FileLock, Timeout

from zebralog.core.errors import ZebraError
from zebralog.store.cache import Cache
from zebralog.store.folder import Folder
from zebralog.store.ledger import Ledger
from zebralog.store.permissions import FILE, share
from zebralog.store.placement import claim_storage
from zebralog.store.staging import stage
from zebralog.store.storage import sync
from zebralog.store.tables import STAGING, DataFile, Table, drop_torn_log


class Writer:
    def __init__(self, folder: Folder, ledger: Ledger) -> None:
        self.folder, self.storage, self.ledger = folder, folder.storage, ledger
        self._tables: dict[str, Table] = {}
        self._columns: dict[str, dict[str, str]] = {}
        self._added: list[DataFile] = []
        self._removed: list[DataFile] = []
        self.fed: set[tuple[int, str]] = set()  # in this batch: each source, with each table that it gave rows

    def add(self, table: str, columns: dict[str, str], files: Iterable[DataFile]) -> None:
        known = self.columns(table)
        if name := next((name for name, kind in columns.items() if known.get(name, kind) != kind), None):
            raise ZebraError(f"{table} has a column {name!r} of another type", "give the new one another name")
        self._columns[table] = known | columns
        self._added += files

    def columns(self, table: str) -> dict[str, str]:
        return self._columns.get(table) or self.table(table).columns()

    def table_names(self) -> list[str]:
        return sorted({*self.storage.table_names(), *self._columns})

    def files(self, table: str) -> list[DataFile]:
        """The table's files as they will be once this batch commits."""
        removed = set(self._removed)
        committed = [file for file in self.table(table).files() if file not in removed]
        return committed + [file for file in self._added if file.table == table]

    def scan(self, file: DataFile) -> pl.LazyFrame:
        return pl.scan_parquet(self.storage.read(file.staged_place if file in self._added else file.place))

    def read(self, file: DataFile) -> pl.DataFrame:
        try:
            return self.scan(file).collect()
        except pl.exceptions.PolarsError as error:
            raise ZebraError(
                "this file is damaged", "restore the store from a backup", self.storage.url(file.place)
            ) from error

    def append(self, table: str, day: str | None, rows: pl.DataFrame) -> None:
        self.add(table, {}, [stage(self.storage, table, day, rows)])

    def replace(self, files: Sequence[DataFile], rows: pl.DataFrame | None) -> None:
        """Put these rows in the place of some files of one day."""
        table, day = files[0].table, files[0].day
        self.add(table, {}, [stage(self.storage, table, day, rows)] if rows is not None and rows.height else [])
        for file in files:
            if file in self._added:
                self._added.remove(file)
                self.storage.delete([file.staged_place])
            else:
                self._removed.append(file)

    def delete(self, sources: Sequence[int], line_numbers: Sequence[int] = ()) -> Counter[bool]:
        """Take out these sources' rows, or some lines'. Returns how many, by whether they were rejects."""
        unwanted = pl.col("source_id").is_in(sources)
        if line_numbers:
            unwanted &= pl.col("line_number").is_in(line_numbers)
        deleted: Counter[bool] = Counter()
        for file in [file for table in self.table_names() for file in self.files(table) if file.may_hold(sources)]:
            deleted[file.day is None] += sum(self._take_out(file, unwanted).values())
        return deleted

    def erase(self, file: DataFile, unwanted: pl.Expr) -> int:
        """Take out rows whose lines still count as loaded, so that they do not come back."""
        counts = self._take_out(file, unwanted)
        self.ledger.count_dropped(counts)
        return sum(counts.values())

    def _take_out(self, file: DataFile, unwanted: pl.Expr) -> dict[int, int]:
        rows = self.scan(file)
        counts = dict(rows.filter(unwanted).group_by("source_id").len().collect().rows())
        if counts:
            self.replace([file], rows.remove(unwanted).collect() if sum(counts.values()) != file.rows else None)
        return counts

    def commit(self, *, changes_data: bool = True) -> None:
        changes = {
            table: {
                "version": self.table(table).version,
                "columns": self._columns[table],
                "add": [asdict(file) for file in self._added if file.table == table],
                "remove": [asdict(file) for file in self._removed if file.table == table],
                "changes_data": changes_data,
            }
            for table in sorted({file.table for file in self._added + self._removed})
        }
        self.storage.sync([STAGING])
        self.ledger.note_fed(pair for pair in self.fed if pair[1] in changes or self.table(pair[1]).version >= 0)
        self.fed.clear()
        self.ledger.commit(changes)
        self._added, self._removed = [], []
        self._finish_pending()

    def recover(self) -> None:
        for _, changes in self.ledger.pending():
            for table, change in changes.items():
                drop_torn_log(self.storage, table, change["version"])
        self._finish_pending()
        self._refuse_stale_ledger()
        self._refuse_missing_table()
        self._refuse_stale_table()
        self.clear_staging()
        self.folder.staging.mkdir(exist_ok=True)
        share([self.folder.staging])
        sync(self.folder.path)

    def clear_staging(self) -> None:
        self.storage.delete(f"{STAGING}/{name}" for name in self.storage.names(STAGING))

    def _refuse_stale_ledger(self) -> None:
        """Its batch numbers would come round again, and Delta would drop those batches as repeats."""
        if any(self.table(name).last_batch() > self.ledger.last_batch() for name in self.table_names()):
            raise ZebraError(
                "the ledger was deleted or is older than the tables, so Zebra cannot tell which lines are loaded",
                "restore the whole store from one backup, or load the logs into a new store",
                str(self.folder.ledger_file),
            )

    def _refuse_missing_table(self) -> None:
        """Its lines would pass for loaded, and never come back."""
        for name in self.ledger.fed_tables():
            if self.table(name).version < 0:
                raise ZebraError(
                    "this table was deleted, but the ledger still counts its lines as loaded",
                    "restore the whole store from one backup, or load the logs into a new store",
                    self.table(name).url,
                )

    def _refuse_stale_table(self) -> None:
        """As in a copy that was made during a load. Its newest lines would pass for loaded."""
        for name, batch in self.ledger.table_batches():
            if self.table(name).version >= 0 and self.table(name).last_batch() < batch:
                raise ZebraError(
                    "this table is older than the ledger, so it lacks lines that count as loaded",
                    "restore the whole store from one backup, or load the logs into a new store",
                    self.table(name).url,
                )

    def _finish_pending(self) -> None:
        for batch, changes in self.ledger.pending():
            for table, change in changes.items():
                self._publish(batch, table, change)
            self.ledger.mark_done(batch, changes)

    def _publish(self, batch: int, table: str, change: dict[str, Any]) -> None:
        add, remove = ([DataFile(**file) for file in change[kind]] for kind in ("add", "remove"))
        self.storage.move({file.staged_place: file.place for file in add})
        self.table(table).commit(batch, change["columns"], add, remove, change["changes_data"])
        self.storage.share(f"tables/{table}/_delta_log")
        self.ledger.note_replaced((file.place, file.added, time.time()) for file in remove)
        if remove:
            with suppress(OSError):  # no query would read them, and the next tidy tries again
                Cache(self.folder.path, table).drop_made_from({file.path for file in remove})

    def table(self, name: str) -> Table:
        if name not in self._tables:
            self._tables[name] = Table(self.storage, name)
        return self._tables[name]


@contextmanager
def writing(folder: Folder, on_wait: Callable[[], None]) -> Iterator[Writer]:
    """Be the store's only writer. Whatever is not committed on leaving is dropped. `on_wait` is called repeatedly."""
    folder.create()
    lock = FileLock(folder.writer_lock, mode=FILE)
    with folder.faults():
        held, patience = None, 0.0
        while not held:
            try:
                held = lock.acquire(timeout=patience)
            except Timeout:
                on_wait()
                patience = 0.5
        with held, closing(Ledger(folder.ledger_file)) as ledger:
            ledger.prepare_to_write()
            share(folder.path.glob(f"{folder.ledger_file.name}*"))
            claim_storage(folder, folder.storage)
            writer = Writer(folder, ledger)
            writer.recover()
            try:
                yield writer
            finally:
                ledger.db.rollback()
                if not ledger.pending():
                    with suppress(OSError):
                        writer.clear_staging()
                        folder.staging.rmdir()
