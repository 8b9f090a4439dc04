"""The declared tables, and their rows as the query builder works them out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import polars as pl

from zebralog.core.declaration import Dataset, PublishedTable, Report
from zebralog.core.errors import unknown
from zebralog.core.sqltext import identifier
from zebralog.datasets import Catalog
from zebralog.query.answer import Answer, query_faults
from zebralog.query.asking import Query, Selection
from zebralog.query.builder import Plan
from zebralog.query.session import Session

BATCH_ROWS = 100_000
BATCH_CHARACTERS = 16_000_000

# From DuckDB's types to those of a published column. Any other becomes text.
_KINDS = {
    **dict.fromkeys(["TINYINT", "SMALLINT", "INTEGER", "BIGINT", "HUGEINT"], "integer"),
    **dict.fromkeys(["DOUBLE", "FLOAT", "DECIMAL"], "real"),
    "BOOLEAN": "boolean",
    "DATE": "date",
    "TIMESTAMP WITH TIME ZONE": "moment",
}
_PERIOD_COLUMNS = {"hour": {"hour": "moment", "local_hour": "clock"}, "day": {"day": "date"}}
_PERIOD_VALUES = {
    "hour": {"hour": "make_timestamp(epoch_us(time))::VARCHAR", "local_hour": "time::TIMESTAMP::VARCHAR"},
    "day": {"day": "time::DATE::VARCHAR"},
}
_VALUES = {
    "integer": "{0}::BIGINT",
    "real": "CASE WHEN isfinite({0}) THEN {0}::DOUBLE END",
    "boolean": "{0}",
    "date": "{0}::VARCHAR",
    "moment": "make_timestamp(epoch_us({0}))::VARCHAR",
    "text": r"replace({0}::VARCHAR, chr(0), '\x00')",  # PostgreSQL has no NUL
}


@dataclass(frozen=True)
class ReportTable:
    name: str
    dataset: Dataset
    declared: PublishedTable

    @property
    def period(self) -> str:
        """Also the name of its first column, by which rows are replaced."""
        return self.declared.every

    @property
    def report(self) -> Report:
        return self.dataset.reports[self.declared.report]

    def is_defined(self, session: Session) -> bool:
        """Whether the rules make the columns that it needs."""
        return session.columns(self.dataset.name).keys() >= set(self.report.uses)

    def needs_history(self, session: Session) -> bool:
        return session.settings.relates_rows(self.dataset, self.report.view)

    def answer(self, session: Session, since: datetime | None = None, until: datetime | None = None) -> Answer:
        query = Query(
            self.dataset, self.report, Selection(since, until), self.declared.by, self.period, self.declared.measures
        )
        return Plan(session, query).answer()

    def columns(self, session: Session) -> dict[str, str]:
        """Names and kinds."""
        with query_faults():
            described = session.columns_of(self.answer(session).sql)
        kinds = {name: _KINDS.get(kind.partition("(")[0], "text") for name, kind in described.items() if name != "time"}
        return _PERIOD_COLUMNS[self.period] | kinds


def all_tables(catalog: Catalog) -> dict[str, ReportTable]:
    return {name: ReportTable(name, each, table) for each in catalog.values() for name, table in each.publish.items()}


def tables_named(catalog: Catalog, names: Sequence[str]) -> list[ReportTable]:
    """A dataset's name stands for its usual tables."""
    tables = all_tables(catalog)
    for name in names:
        for broken in catalog.faults:
            if f"{name}_".startswith(f"{broken}_") and name not in tables:
                catalog.named(broken)
        if name not in tables and name not in catalog:
            raise unknown("table", name, [*tables, *catalog])
    usual = [name for name, table in tables.items() if table.dataset.name in names and not table.declared.on_request]
    return [table for name, table in tables.items() if name in names or name in usual]


class TableRows:
    """A table's rows for a span of time. They wait in DuckDB, which may move them to its temporary folder."""

    def __init__(self, session: Session, answer: Answer, columns: dict[str, str]) -> None:
        self._session, self._period = session, next(iter(columns))
        values = {name: _VALUES[kind].format(identifier(name)) for name, kind in columns.items() if kind != "clock"}
        values |= _PERIOD_VALUES[self._period]
        selected = ", ".join(f"{values[name]} AS {identifier(name)}" for name in columns)
        # The last digits of a mean depend on the order of the files, which compaction changes.
        hashed = ", ".join(identifier(name) + ("::FLOAT" if kind == "real" else "") for name, kind in columns.items())
        lengths = " + ".join(f"coalesce(strlen({identifier(n)}), 0)" for n, kind in columns.items() if kind == "text")
        with query_faults():
            session.db.execute(
                f"CREATE OR REPLACE TEMP TABLE published AS SELECT {selected} FROM ({answer.sql})", answer.values
            )
            found = session.db.execute(
                f"""SELECT {self._period}, hex(hash(sum(hash({hashed})))) || ' ' || count(*),
                        min(rowid), max(rowid), max({lengths or 0})
                    FROM published GROUP BY 1 ORDER BY 1"""
            ).fetchall()
        self.digests: dict[str, str] = {period: digest for period, digest, *_ in found}
        self._places = {period: place for period, _, *place in found}

    def frames(self, periods: Sequence[str]) -> Iterator[pl.DataFrame]:
        if not periods:
            return
        firsts, lasts, widths = zip(*(self._places[period] for period in periods), strict=True)
        step = min(BATCH_ROWS, max(BATCH_CHARACTERS // (max(widths) + 1), 200))
        for start in range(min(firsts), max(lasts) + 1, step):
            sql = f"""FROM published WHERE rowid >= {start} AND rowid < {start + step}
                      AND {self._period} IN (SELECT unnest(?))"""
            if (frame := Answer(self._session, sql, [list(periods)]).frame()).height:
                yield frame
