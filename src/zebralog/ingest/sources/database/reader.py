"""The queries on a table, and how each driver is made to give any value that a table can hold."""

from collections.abc import Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from operator import length_hint
from typing import Any

import sqlalchemy as sa
from xxhash import xxh32_intdigest

from zebralog.ingest.sources.database.layout import TableLayout

PAGE_ROWS, BATCH_ROWS, BATCH_BYTES = 50_000, 10_000, 16 << 20
_FIRST_FETCH, _LARGEST_FETCH = 16, 1000  # rows
_IN_UTC = {"postgresql": "SET LOCAL TIME ZONE 'UTC'", "mysql": "SET time_zone = '+00:00'"}

Row = Sequence[Any]
Batches = Generator[Sequence[Row], None, None]


@dataclass(frozen=True)
class TableReader:
    connection: sa.Connection
    layout: TableLayout
    columns: list[str]  # of each row, the cursor first. The row's checksum follows them.
    identity: list[str]  # those that the checksum is of

    @property
    def cursor(self) -> sa.ColumnElement[Any]:
        return self.layout.table.c[self.layout.cursor]

    def between(self, floor: object, top: object = None) -> sa.ColumnElement[bool]:
        """Rows with a valid cursor, above the floor and up to the top. None is no bound."""
        above = [] if floor is None else [self.cursor > _value(floor)]
        return sa.and_(self.layout.is_valid, *above, *([] if top is None else [self.cursor <= _value(top)]))

    def at(self, cursors: Sequence[object]) -> sa.ColumnElement[bool]:
        return self.cursor.in_([_value(each) for each in cursors])

    def totals(self, condition: sa.ColumnElement[bool]) -> tuple[int, int]:
        """How many rows there are, and the sum of their checksums, in which no deleted row makes up for a new one."""
        query = sa.select(sa.func.count(), sa.func.sum(self._checksum())).where(condition)
        count, checksum = self.connection.execute(query).one()
        return count, int(checksum or 0)

    def _checksum(self) -> sa.ColumnElement[Any]:
        """The server works it out, so that a sum costs no transfer."""
        values, dialect = [self.layout.table.c[name] for name in self.identity], self.connection.dialect.name
        if dialect == "postgresql":
            return sa.func.hashtextextended(sa.cast(sa.func.row(*values), sa.Text), sa.literal_column("0"))
        as_bytes = [sa.cast(value, sa.LargeBinary) for value in values]
        if dialect == "sqlite":
            return sa.func.zebra_checksum(*as_bytes)
        digest = sa.func.sha2(sa.func.concat(*map(sa.func.quote, as_bytes)), 256)
        return sa.cast(sa.func.conv(sa.func.left(digest, 15), 16, 10), sa.BigInteger)

    def oldest(self, top: object = None) -> Any:
        return self.connection.scalar(sa.select(sa.func.min(self.cursor)).where(self.between(None, top)))

    def probe(self, floor: object) -> sa.Executable:
        return sa.select(sa.func.count(), sa.func.max(self.cursor)).where(self.between(floor))

    def batches(self, floor: object, top: object) -> Batches:
        """Page by page, so that no query runs long. A page ends with a cursor value's last row, and is streamed."""
        while top is not None and floor != top:
            ahead = sa.select(self.cursor).where(self.between(floor, top)).order_by(self.cursor)
            end = self.connection.scalar(ahead.offset(PAGE_ROWS).limit(1))
            end = top if end is None else end
            yield from self.streamed(self.between(floor, end))
            floor = end

    def streamed(self, condition: sa.ColumnElement[bool]) -> Batches:
        values = *map(self.layout.selected, self.columns), self._checksum()
        query = sa.select(*values).where(condition).order_by(self.cursor)
        batch, size, count = list[Row](), 0, _FIRST_FETCH
        with self.connection.execute(query.execution_options(stream_results=True)) as result:
            while rows := result.fetchmany(min(count, BATCH_ROWS - len(batch))):
                fetched = sum(map(length_hint, chain.from_iterable(rows)))  # of texts; a number has none
                count = min(max(len(rows) * BATCH_BYTES // (fetched + 1), 1), _LARGEST_FETCH)
                batch, size = [*batch, *rows], size + fetched
                if len(batch) >= BATCH_ROWS or size >= BATCH_BYTES:
                    yield batch
                    batch, size = [], 0
        if batch:
            yield batch


def prepare(connection: sa.Connection) -> None:
    driver: Any = connection.connection.driver_connection
    if statement := _IN_UTC.get(connection.dialect.name):  # a cursor must not go back when the clocks do
        connection.exec_driver_sql(statement)
    else:  # SQLite stores any bytes as text
        driver.text_factory = lambda data: data.decode("utf-8", "backslashreplace")
        # Of 32 bits, since its sums overflow at 64.
        driver.create_function("zebra_checksum", -1, lambda *values: xxh32_intdigest(repr(values).encode()))
    if connection.dialect.name == "postgresql":
        for name in ("date", "time", "timetz", "timestamp", "timestamptz"):
            _load_or_keep_text(driver.adapters, name)


def _load_or_keep_text(adapters: Any, type_name: str) -> None:
    """Python has no infinity, no year BC or after 9999, and no 24:00. PyMySQL gives such values as text by itself."""
    from psycopg import DataError, pq
    from psycopg.adapt import Loader

    usual = adapters.get_loader(adapters.types[type_name].oid, pq.Format.TEXT)

    class Lenient(Loader):
        def __init__(self, oid: int, context: Any = None) -> None:
            super().__init__(oid, context)
            self._load = usual(oid, context).load

        def load(self, data: Any) -> Any:
            with suppress(DataError):
                return self._load(data)
            return bytes(data).decode()

    adapters.register_loader(type_name, Lenient)


def _value(value: object) -> sa.BindParameter[Any]:
    """As the driver gave it, with no conversion."""
    return sa.bindparam(None, value, type_=sa.types.TypeEngine())
