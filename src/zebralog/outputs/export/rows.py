"""The rows of a view, in order.

DuckDB sorts a whole result before it gives the first row, so each batch is a query of its own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from zebralog.core.declaration import Dataset, ExportLayout
from zebralog.core.errors import UsageError, unknown
from zebralog.core.settings import Settings
from zebralog.core.sqltext import identifier
from zebralog.datasets import Catalog, catalog_of
from zebralog.outputs.export.batches import BATCH_ROWS, Batches, in_batches
from zebralog.query.answer import Answer
from zebralog.query.asking import Selection, read_names
from zebralog.query.choices import Choices, selection_of
from zebralog.query.filters import conditions, in_time
from zebralog.query.session import Session
from zebralog.store.folder import Folder

_TIES = ("dataset", "source_id", "source_file", "line_number", "visit_id", "step")
_SECOND = 10**6


@dataclass(frozen=True)
class Rows:
    """Some rows of a view."""

    session: Session
    view: str
    selection: Selection
    columns: Sequence[str] = ()  # all, unless named
    sort: Sequence[str] = ()  # as a user writes it; oldest first, unless given
    limit: int = 0
    independent: bool = False  # whether a part of the view can be read without working out the rest

    def batches(self) -> Batches:
        types = self.session.columns(self.view)
        order = self._order(types)
        for name in [*self.columns, *order, *(item.column for item in self.selection.filters)]:
            if name not in types:
                raise unknown("column", name, types)
        values: list[object] = []
        rows = f"FROM {identifier(self.view)} WHERE {self._condition(types, values)}"
        select = f"SELECT {', '.join(map(identifier, dict.fromkeys(self.columns))) or '*'}"
        order_by = "ORDER BY " + ", ".join(f"{identifier(name)} {way} NULLS LAST" for name, way in order.items())
        leading = list(order.items())
        if self.independent and not self.limit and leading[0] == ("time", "asc"):
            parts = self._time_spans(rows, values)
        elif self.independent and not self.limit and leading[:2] == [("source_id", "asc"), ("line_number", "asc")]:
            parts = self._line_spans(rows, values)
        else:
            top = f"LIMIT {self.limit + 1}" if self.limit else ""
            return in_batches(Answer(self.session, f"{select} {rows} {order_by} {top}", values, self.limit))

        def read(part: str) -> pl.DataFrame:
            return Answer(self.session, f"{select} {rows} AND {part} {order_by}", values).frame()

        return Batches(sum(parts.values()), False, read("false").schema, map(read, parts))

    def _order(self, types: dict[str, str]) -> dict[str, str]:
        order: dict[str, str] = {}
        for text in self.sort:
            name, _, way = text.lstrip("+-").partition(":")
            if way not in ("", "asc", "desc"):
                raise unknown("direction", way, ["asc", "desc"])
            # As in reports: numbers largest first, all else rising.
            usual = "desc" if types.get(name, "").endswith(("INT", "INTEGER", "DOUBLE")) else "asc"
            order.setdefault(name, way or {"+": "asc", "-": "desc"}.get(text[0], usual))
        return order | {name: "asc" for name in ("time", *_TIES) if name in types and name not in order}

    def _condition(self, types: dict[str, str], values: list[object]) -> str:
        since, until = self.selection.since, self.selection.until
        if (since or until) and "time" not in types:
            raise UsageError(f"{self.view} have no time", "leave out --since and --until")
        tests = conditions(self.selection.filters, types, self.session.settings.timezone, values)
        tests += in_time(since, until, values)
        return " AND ".join(tests) or "true"

    def _time_spans(self, rows: str, values: list[object]) -> dict[str, int]:
        """The condition for each batch, and its size."""
        return {
            f"time >= make_timestamptz({first * _SECOND}) AND time < make_timestamptz({(last + 1) * _SECOND})": count
            for first, last, count in self._spans(f"epoch_us(time) // {_SECOND}", rows, values)
        }

    def _line_spans(self, rows: str, values: list[object]) -> dict[str, int]:
        def condition(first: int, last: int) -> str:
            (first_source, first_run), (last_source, last_run) = divmod(first, 2**32), divmod(last, 2**32)
            start, stop = first_run << 10, (last_run + 1) << 10
            if first_source == last_source:  # plain ranges let DuckDB skip files
                return f"source_id = {first_source} AND line_number >= {start} AND line_number < {stop}"
            return f"source_id BETWEEN {first_source} AND {last_source} AND {key} BETWEEN {first} AND {last}"

        key = "(source_id << 32) + (line_number >> 10)"  # a run of 1,024 lines
        return {condition(first, last): count for first, last, count in self._spans(key, rows, values)}

    def _spans(self, key: str, rows: str, values: list[object]) -> Iterator[tuple[int, ...]]:
        """First key, last key and size of consecutive runs of about BATCH_ROWS."""
        sql = f"""
            SELECT min(key), max(key), sum(size) FROM (
                SELECT *, (sum(size) OVER (ORDER BY key) - size) // {BATCH_ROWS} AS batch
                FROM (SELECT {key} AS key, count(*) AS size {rows} GROUP BY 1)
            ) GROUP BY batch ORDER BY batch"""
        return Answer(self.session, sql, values).read()[1]


def layout_named(catalog: Catalog, name: str) -> tuple[Dataset, ExportLayout]:
    layouts = {key: (dataset, layout) for dataset in catalog.values() for key, layout in dataset.layouts.items()}
    if name.lower() not in layouts:
        raise unknown("layout", name, layouts)
    return layouts[name.lower()]


def choose_rows(
    folder: Folder,
    chosen: Settings,
    name: str,
    layout: str | None,
    columns: Sequence[str],
    choices: Choices,
) -> Rows:
    view, sort, settings = name.lower(), read_names(choices.get("sort", ())), choices.get("settings")
    catalog = catalog_of(folder.path)
    owners = {view: dataset for dataset in catalog.values() for view in dataset.views}
    if view in catalog.faults:
        catalog.named(view)
    if view not in owners and view != "rejects":
        raise unknown("dataset or view", name, [*owners, "rejects"])
    if layout:
        dataset, fixed = layout_named(catalog, layout)
        if view not in (dataset.name, fixed.view):
            raise UsageError(f"{layout} is not a layout of {view}", f"export {dataset.name} --layout {layout}")
        if columns:
            raise UsageError("a layout has its own columns", "leave out --columns")
        view, columns, sort = fixed.view or dataset.name, fixed.columns, [*sort, *(f"{key}:asc" for key in fixed.order)]
    owner = owners.get(view)
    if settings:
        if not owner:
            raise UsageError(f"{view} have no settings", "leave out --set")
        chosen = chosen.for_dataset(owner.name, settings)
    selection = selection_of(choices, chosen.timezone)
    independent = bool(owner and not chosen.relates_rows(owner, view))
    days = (selection if independent else Selection()).days
    session = Session(folder, chosen, [owner] if owner else catalog, days)
    selection = selection.as_stored(session, owner) if owner else selection
    return Rows(session, view, selection, columns, sort, choices.get("limit", 0), independent)
