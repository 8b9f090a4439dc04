"""Filters as people type them, such as `country=China`, in the values that are stored."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date

from zebralog.core.declaration import Dataset, Dimension
from zebralog.core.errors import UsageError, suggest, unknown
from zebralog.core.sqltext import identifier
from zebralog.query.answer import query_faults
from zebralog.query.filters import IN_REPORT, Filter, conditions
from zebralog.query.findings import as_found, finding_in
from zebralog.query.session import Session
from zebralog.query.trees import columns_in

_MARKED = {("address", "country"): Dimension(holds="country"), ("url", "host"): Dimension(holds="domain")}


def as_stored(
    filters: Iterable[Filter], session: Session, dataset: Dataset, days: tuple[date, date] = (date.min, date.max)
) -> tuple[Filter, ...]:
    """A name that several codes have stands for them all. `days` are the selection's."""
    marked = {
        f"{key}_{part}": each
        for key, mark in dataset.enrich.items()
        for (of, part), each in _MARKED.items()
        if of == mark
    }
    declared, found = marked | dataset.dimensions, list[Filter]()
    for item in filters:
        dimension = declared.get(item.column, Dimension())
        if item.among:
            among = (_of_report(p, session, dataset, days) if p.column == IN_REPORT else p for p in item.among)
            found.append(replace(item, among=tuple(among)))
        elif not item.value or item.operator not in ("=", "!=", "*=", "!*="):
            found.append(item)
        elif dimension.holds == "domain":
            found.append(replace(item, value=item.value.lower()))
        elif dimension.holds == "country" and "*" not in item.operator:
            found.append(replace(item, value=_country(item.value)))
        else:
            found += _codes(item, dimension, session, dataset) if dimension.names else [item]
    return tuple(dict.fromkeys(found))


def _of_report(item: Filter, session: Session, dataset: Dataset, days: tuple[date, date]) -> Filter:
    if item.operator != "=" or not (report := dataset.reports.get(item.value)):
        raise unknown("report", item.value, dataset.reports)
    where, view = report.where or "true", report.view or dataset.name
    columns = tuple(sorted(columns_in([where], session.columns_of(f"FROM {view}"))))
    if report.finding:
        with query_faults():
            found = as_found(finding_in(report.finding, view, days), session, dataset, days)
        where = where.replace("FROM found", found)
    return replace(item, sql=f"({where})", sql_columns=columns)


def _country(text: str) -> str:
    if len(text) == 2 and text.isascii() and text.isupper() and text != "UK":
        return text
    from zebralog.enrich.countries import country_meant  # Babel is slow to import

    return country_meant(text)


def _codes(item: Filter, dimension: Dimension, session: Session, dataset: Dataset) -> Sequence[Filter]:
    """What cannot be a code is looked up among the codes' names."""
    types = session.columns(dataset.name)
    with suppress(UsageError):
        conditions([item], types, session.settings.timezone, [])
        return [item]
    keys = [*filter(None, [dimension.within]), item.column]
    names, columns = (", ".join(map(identifier, each)) for each in (dimension.names, keys))
    sql = f"SELECT DISTINCT unnest([{names}])::VARCHAR, {columns} FROM {dataset.name} ORDER BY ALL"
    with query_faults():
        rows = session.remembered(sql, (), session.fingerprint(dataset, str(date.min), str(date.max)))
    named = (codes for name, *codes in rows if name and name.casefold() == item.value.casefold())
    found = [[*map(Filter.equal, keys, codes)] for codes in named]
    if not found:
        remedy = suggest(item.value, {name for name, *_ in rows if name}, "give a number, or its whole name")
        raise UsageError(f"no row's {item.column} is named {item.value!r}", remedy)
    return [replace(last, operator=item.operator, among=tuple(among)) for *among, last in found]
