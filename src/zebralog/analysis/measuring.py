"""Asks the query builder for a measure's numbers, so that they agree with reports."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, TypeVar

import polars as pl

from zebralog.analysis.cube import MARK
from zebralog.core.declaration import Dataset, Measure, Report
from zebralog.core.errors import unknown
from zebralog.query.asking import Query, Selection
from zebralog.query.builder import Plan
from zebralog.query.cache.shortcuts import answer_of
from zebralog.query.comparison import Span
from zebralog.query.filters import Filter
from zebralog.query.session import Session

Item = TypeVar("Item")
Done = TypeVar("Done")


@dataclass(frozen=True)
class Population:
    """The rows of a view that pass some filters, at any time."""

    session: Session
    dataset: Dataset
    view: str
    filters: Sequence[Filter] = ()

    @property
    def types(self) -> dict[str, str]:
        return self.session.columns_of(f"FROM {self.view}")

    def check(self, columns: Sequence[str]) -> None:
        for name in columns:
            if name not in self.types:
                raise unknown("column", name, self.types)

    def narrowed(self, where: Mapping[str, object]) -> "Population":
        """Several `=` on a column mean any of them, so a slice's own replaces the others."""
        kept = [item for item in self.filters if item.operator != "=" or item.column not in where]
        return replace(self, filters=[*kept, *(Filter.equal(column, value) for column, value in where.items())])

    def grouped(
        self,
        spans: Sequence[Span],
        aggregates: Mapping[str, str],
        by: Sequence[str] = (),
        every: str | None = None,
        singled_out: Mapping[str, Sequence[str]] | None = None,
    ) -> pl.DataFrame:
        """Over all the spans together. The aggregates' names get a mark, which keeps them apart from the keys'."""
        (step,) = self._plan(spans, aggregates, by, every=every).aggregations()
        return answer_of(replace(step, names=(), singled_out=singled_out or {})).frame()

    def greatest(self, span: Span, aggregates: Mapping[str, str], column: str, limit: int) -> pl.DataFrame:
        """The column's groups that have the most of the first aggregate."""
        names = [MARK + name for name in aggregates]
        return (
            self._plan([span], aggregates, [column], sort=names[:1], limit=limit)
            .answer()
            .frame()
            .select(pl.nth(0), *names)
        )

    def totals(self, spans: Sequence[Span], aggregates: Mapping[str, str]) -> dict[str, float | None]:
        return dict(zip(aggregates, self.grouped(spans, aggregates).cast(pl.Float64).row(0), strict=True))

    def count(self, span: Span) -> int:
        return int(self.totals([span], {"rows": "count(*)"})["rows"] or 0)

    def for_each(self, items: Iterable[Item], work: Callable[["Population", Item], Done]) -> list[Done]:
        """Two at a time, since a query is planned, and its result taken, on one core."""
        own = threading.local()

        def connect() -> None:
            own.rows = replace(self, session=self.session.cursor())

        with ThreadPoolExecutor(2, initializer=connect) as pool:
            return [*pool.map(lambda item: work(own.rows, item), items)]

    def _plan(self, spans: Sequence[Span], aggregates: Mapping[str, str], by: Sequence[str], **choices: Any) -> Plan:
        measures = {MARK + name: Measure(sql, view=self.view) for name, sql in aggregates.items()}
        tests = (f"time >= {_literal(since)} AND time < {_literal(until)}" for since, until in spans)
        report = Report(by, [*measures], view=self.view, where=" OR ".join(tests) if spans[1:] else None)
        selection = Selection(min(since for since, _ in spans), max(until for _, until in spans), self.filters)
        dataset = replace(self.dataset, dimensions={}, measures=measures)
        return Plan(self.session, Query(dataset, report, selection, **choices))


def seconds_in(span: Span) -> float:
    return (span[1] - span[0]).total_seconds()


def _literal(time: datetime) -> str:
    return f"TIMESTAMPTZ '{time.isoformat()}'"
