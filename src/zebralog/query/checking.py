"""Checks the SQL of a store's own declaration as the console checks a query, and names the key that is at fault."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Protocol

import duckdb

from zebralog.core.declaration import Dataset
from zebralog.core.errors import ZebraError, suggest
from zebralog.core.sqltext import identifier
from zebralog.datasets import built_in, built_in_names
from zebralog.query.answer import Connected
from zebralog.query.guard import check_read_only
from zebralog.query.times import PERIODS, period_named

_SIGNATURE = re.compile(r"\w+\([\w, ]*\)")
_VALUE = re.compile(r"""['"].*['"]|[-0-9.^]+""")
_CLAUSES = ("modifiers", "where_clause", "group_expressions", "having", "qualify", "sample")


class Describing(Connected, Protocol):
    def columns_of(self, query: str) -> dict[str, str]: ...


def check_guarded(session: Connected, dataset: Dataset) -> None:
    """Before any of it is put into a statement."""
    for signature in dataset.macros:
        if not _SIGNATURE.fullmatch(signature):
            raise ZebraError(f"macros: cannot read {signature!r}", "write NAME(PARAMETER, ...)", dataset.file)
    queries = {f"views.{name}": sql for name, sql in dataset.all_views.items()}
    queries |= {f"reports.{name}.across": each.across for name, each in dataset.reports.items() if each.across}
    queries |= _findings(dataset)
    stock = stock_of(dataset)
    trusted = {*((f"views.{name}", sql) for name, sql in stock.all_views.items()), *expressions_of(stock)}
    trusted |= _findings(stock).items()
    for key, sql in (each for each in [*queries.items(), *expressions_of(dataset)] if each not in trusted):
        try:
            nodes = check_read_only(session, sql if key in queries else f"SELECT {sql}")
            check_read_only(session, f"FROM ({sql})" if key in queries else f"SELECT ({sql})")
        except ZebraError as error:
            raise ZebraError(f"{key}: {error.cause}", error.remedy, dataset.file) from None
        if key not in queries and not _is_one_expression(nodes[0]["statements"][0]["node"]):
            raise ZebraError(f"{key}: this is not one expression", "leave out AS, FROM and commas", dataset.file)


def check_bound(session: Describing, dataset: Dataset, steps: Iterable[tuple[str, str]]) -> None:
    """Once its views exist: every name must mean something. `steps` build its own view, each with its key."""

    def columns(key: str, sql: str) -> list[str]:
        return [*described(session, dataset, key, sql)]

    dataset = _without_stock(dataset)
    try:
        views = {view: columns(f"views.{view}", f"FROM {view}") for view in dataset.all_views}
    except ZebraError:
        for name, rows in steps:
            columns(name, rows)
        raise
    for name, dimension in dataset.dimensions.items():
        is_own = dimension != stock_of(dataset).dimensions.get(name)
        if is_own and dimension.sql and _repeats_rows(session, dataset.name, dimension.sql):
            cause = f"dimensions.{name}.sql: it unnests a list, so every measure would count a row once for each item"
            raise ZebraError(cause, "take one item, as in list[1], or unnest it in `zebra sql`", dataset.file)
    for view, known in views.items():
        measures = {name: each for name, each in dataset.measures_of(view).items() if {*each.uses} <= {*known}}
        across = next((each.across for each in dataset.reports.values() if each.view == view and each.across), None)
        source = f"{view}, ({across})" if across else view
        try:
            if measures:
                columns(view, f"SELECT count(*), {', '.join(each.sql for each in measures.values())} FROM {source}")
        except ZebraError:  # one statement is quick, but does not say which
            for name, measure in measures.items():
                columns(f"measures.{name}.sql", f"SELECT count(*), {measure.sql} FROM {source}")
    for name, report in dataset.reports.items():
        known = [*views[report.view or dataset.name], *report.uses, *PERIODS]
        if missing := next((column for column in report.by if column not in known and not period_named(column)), None):
            raise ZebraError(
                f"reports.{name}.by: there is no column {missing!r}", suggest(missing, known), dataset.file
            )
        view, found = report.view or dataset.name, ""
        if report.finding:
            found = f"WITH found AS (WITH span AS (FROM {view}) FROM ({report.finding}))"
            columns(f"reports.{name}.finding", f"{found} FROM found")
        if report.listed and not report.uses:
            columns(f"reports.{name}.listed", f"FROM {view} WHERE {report.listed}")
        if report.where and not report.uses:
            columns(f"reports.{name}.where", f"{found} FROM {view} WHERE {report.where}")


def _findings(dataset: Dataset) -> dict[str, str]:
    return {f"reports.{name}.finding": each.finding for name, each in dataset.reports.items() if each.finding}


def failing_key(session: Connected, dataset: Dataset, fault: duckdb.Error) -> ZebraError | None:
    """Runs the declaration's own expressions one by one, until one fails in the same way, on whichever value."""
    stock, view = stock_of(dataset), dataset.name
    tries = {
        f"dimensions.{name}.sql": f"SELECT max(hash({identifier(name)})) FROM {view}"
        for name, each in dataset.dimensions.items()
        if each.sql and each != stock.dimensions.get(name)
    }
    for name, measure in dataset.measures.items():
        if measure != stock.measures.get(name):
            tries[f"measures.{name}.sql"] = f"SELECT {measure.sql} FROM {measure.view or view}"
    for name, report in dataset.reports.items():
        if report.where and report != stock.reports.get(name):
            tries[f"reports.{name}.where"] = f"SELECT count(*) FROM {report.view or view} WHERE {report.where}"
    for key, sql in tries.items():
        try:
            session.db.execute(sql).fetchall()
        except duckdb.Error as error:
            if _VALUE.sub("", _cause(error)) == _VALUE.sub("", _cause(fault)):
                remedy = "correct its SQL, or put TRY(...) around the part that fails, which then gives NULL"
                return ZebraError(f"{key}: it fails on a stored value: {_cause(fault)}", remedy, dataset.file)
    return None


def _cause(error: duckdb.Error) -> str:
    return re.sub(r"\s+", " ", str(error).partition("\nLINE")[0].partition("Error: ")[2] or str(error)).strip()


def _repeats_rows(session: Connected, view: str, expression: str) -> bool:
    """A condition may not unnest, so the binder finds it even inside a macro."""
    try:
        session.db.execute(f"DESCRIBE FROM {view} WHERE ({expression}) IS NULL")
    except duckdb.Error as error:
        return "UNNEST" in str(error).partition("\n")[0]
    return False


def stock_of(dataset: Dataset) -> Dataset:
    return built_in(dataset.name) if dataset.name in built_in_names() else Dataset(dataset.name)


def _without_stock(dataset: Dataset) -> Dataset:
    """What is built in is sound while nothing under it has changed, and checking it would slow every query."""
    stock = stock_of(dataset)
    if (dataset.all_views, dataset.macros, dataset.dimensions) != (stock.all_views, stock.macros, stock.dimensions):
        return dataset
    measures = {name: each for name, each in dataset.measures.items() if each != stock.measures.get(name)}
    reports = {name: each for name, each in dataset.reports.items() if each != stock.reports.get(name) or each.across}
    used = {dataset.name, *(each.view for each in reports.values())}
    used |= {view for each in measures.values() for view in (each.view, *each.elsewhere)}
    views = {name: sql for name, sql in dataset.views.items() if name in used}
    inner_views = {name: sql for name, sql in dataset.inner_views.items() if f"stored.{name}" in used}
    return replace(dataset, measures=measures, reports=reports, views=views, inner_views=inner_views)


def described(session: Describing, dataset: Dataset, key: str, sql: str) -> dict[str, str]:
    """The query's columns and their types. A fault is blamed on the declaration's `key`."""
    try:
        return session.columns_of(sql)
    except duckdb.Error as error:
        raise ZebraError(f"{key}: {_cause(error)}", "correct its SQL", dataset.file) from None


def expressions_of(dataset: Dataset) -> Iterator[tuple[str, str]]:
    for name, measure in dataset.measures.items():
        yield from ((f"measures.{name}.sql", sql) for sql in (measure.sql, *measure.elsewhere.values()))
    yield from ((f"dimensions.{name}.sql", each.sql) for name, each in dataset.dimensions.items() if each.sql)
    yield from ((f"macros.{signature}", sql) for signature, sql in dataset.macros.items())
    for name, report in dataset.reports.items():
        yield from (
            (f"reports.{name}.{key}", sql) for key in ("where", "listed", "having") if (sql := getattr(report, key))
        )


def _is_one_expression(node: dict[str, object]) -> bool:
    selected = node.get("select_list")
    if not isinstance(selected, list) or len(selected) != 1 or any(node.get(clause) for clause in _CLAUSES):
        return False
    return (
        not selected[0].get("alias")
        and selected[0]["class"] != "STAR"
        and '"EMPTY"' in json.dumps(node["from_table"])[:30]
    )
