"""From TOML to a checked dataset: a store's keys are laid over the built-in ones, and what is left out is filled in."""

import tomllib
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from zebralog.core.declaration import MOST_COLUMNS, Dataset
from zebralog.core.errors import ZebraError, suggest
from zebralog.core.model import ORIGIN_COLUMNS, REJECT_COLUMNS
from zebralog.core.sections import first_fault, read_toml
from zebralog.datasets.completing import completed

Keys = dict[str, Any]

_NOT_DECLARED = ("name", "file", "defined", "extra_columns", "has_rules", "daily_views")


def built_in_keys(folder: Path) -> Keys:
    """Long views have files of their own."""
    keys = tomllib.loads((folder / "dataset.toml").read_text("utf-8"))
    for key, pattern in (("views", "views/*.sql"), ("inner_views", "views/stored/*.sql")):
        keys[key] = keys.get(key, {}) | {sql.stem: sql.read_text("utf-8") for sql in sorted(folder.glob(pattern))}
    return keys


def declared(name: str, built_in: Keys, file: Path | None = None, own: Keys | None = None) -> Dataset:
    """`own` stands in for what the store's `file` holds."""
    place = str(file or name)
    try:
        own = own if own is not None else read_toml(file) if file else {}
    except OSError as error:
        raise ZebraError(f"cannot be read: {error.strerror}", "check the file and its permissions", place) from None
    for key in _NOT_DECLARED:
        if key in own:
            raise ZebraError(f"there is no key {key!r}", "take it out", place)
    built_in = _merged(_common_keys(name, _merged(built_in, own).get("records")), built_in)
    keys = _merged(built_in, _with_ended_sql(own))
    if isinstance(reports := keys.get("reports"), dict) and isinstance(shared := keys.pop("every_report", {}), dict):
        keys["reports"] = {key: shared | each if isinstance(each, dict) else each for key, each in reports.items()}
    try:
        dataset = _adapter().validate_python(keys | {"name": name, "file": file and str(file)})
    except ValidationError as error:
        raise ZebraError(first_fault(error), place=place) from None
    dataset = completed(_with_extra_columns(dataset, built_in), own)
    if fault := next(_faults(dataset, built_in), None):
        key, cause, remedy = fault
        raise ZebraError(f"{key}: {cause}", remedy, place)
    return dataset


@cache
def _records_files() -> dict[str, Keys]:
    """By the dataset whose files mix record types: what the datasets of the other types start from."""
    files = Path(__file__).parent.glob("*/records.toml")
    return {file.parent.name: tomllib.loads(file.read_text("utf-8")) for file in files}


def _common_keys(name: str, records: Any) -> Keys:
    if not (common := isinstance(records, dict) and _records_files().get(str(records.get("of")))):
        return {}
    return {key: common[key] for key in common.keys() - {"view", "own_type"}} | {"views": {name: common["view"]}}


def _record_faults(dataset: Dataset) -> Iterator[tuple[str, str, str]]:
    if not (records := dataset.records):
        return
    if not (common := _records_files().get(records.of)):
        yield "records.of", f"{records.of!r} has no record types", suggest(records.of, _records_files())
        return
    if dataset.name == records.of or common["own_type"] in records.types:
        yield "records.types", f"{records.of} has the type {common['own_type']}, and no other", "leave it out"
    for key in records.fields:
        if key in common["columns"]:
            yield f"records.fields.{key}", "every record type has this column already", "give it another name"
        if dataset.columns.get(key) not in ("string", "integer", "long", "double"):
            yield f"records.fields.{key}", "it needs a column", "add a string, integer, long or double under [columns]"


@cache
def _adapter() -> TypeAdapter[Dataset]:
    return TypeAdapter(Dataset)


def _merged(below: Keys, above: Keys) -> Keys:
    both = (key for key in above if isinstance(above[key], dict) and isinstance(below.get(key), dict))
    return below | above | {key: _merged(below[key], above[key]) for key in both}


def _with_ended_sql(keys: Any, key: str = "") -> Any:
    """A comment at the end of a piece of SQL must not hide the rest of the statement."""
    if isinstance(keys, dict):
        is_sql = key in ("views", "inner_views", "macros", "elsewhere")
        return {name: _with_ended_sql(each, "sql" if is_sql else name) for name, each in keys.items()}
    return (
        f"{keys.rstrip().rstrip(';')}\n"
        if isinstance(keys, str) and key in ("sql", "where", "listed", "having", "across")
        else keys
    )


def _with_extra_columns(dataset: Dataset, built_in: Keys) -> Dataset:
    """Where formats add columns of text, a store's [columns] only gives their types."""
    if "extra_types" not in built_in:
        return dataset
    own = {*built_in["columns"], *ORIGIN_COLUMNS, *REJECT_COLUMNS, "day"}
    extra = {key: kind for key, kind in dataset.columns.items() if key not in own}
    columns = {key: kind for key, kind in dataset.columns.items() if key in own}
    return replace(dataset, columns=columns, extra_types=dataset.extra_types | extra, extra_columns=[*extra])


def _faults(dataset: Dataset, built_in: Keys) -> Iterator[tuple[str, str, str]]:
    """Key, cause and remedy. What only the query engine can tell is checked by query/checking.py."""

    def unknown(key: str, kind: str, names: Iterable[str | None], known: Collection[str]) -> list[tuple[str, str, str]]:
        return [(key, f"there is no {kind} {n!r}", suggest(n, known)) for n in names if n and n not in known]

    columns, measures, reports, page = dataset.columns, dataset.measures, dataset.reports, dataset.page
    yield from _record_faults(dataset)
    if columns.get("time") != "timestamp":
        yield "columns", "every dataset has a time", 'add time = "timestamp" under [columns]'
    if (count := len(columns) + len(dataset.extra_columns)) > MOST_COLUMNS:
        yield "columns", f"there are {count:,}, and the limit is {MOST_COLUMNS:,}", "leave some out"
    for key in sorted(columns.keys() & {*ORIGIN_COLUMNS, *REJECT_COLUMNS, "day", "index"}):
        yield f"columns.{key}", "Zebra uses this name itself", f"name it log_{key}"
    for key, kind in built_in.get("columns", {}).items():
        if columns[key] != kind:
            yield f"columns.{key}", f"this column is built in, as a {kind}", "add a dimension that casts it"
    for key in (key for key, dimension in dataset.dimensions.items() if dimension.sql):
        if key in dataset.table_columns or key in measures:
            yield f"dimensions.{key}", "a column or measure has this name", "give it another"
    for key in (key for key in dataset.enrich if columns[key] != "string"):
        yield f"enrich.{key}", f"this column is a {columns[key]}", "mark a column of strings"
    for key, format in dataset.formats.items():
        for name in {*format.keys, *format.values} & {*ORIGIN_COLUMNS, *REJECT_COLUMNS, "day", "index", "time"}:
            remedy = 'name its key in the format, as time = "KEY"' if name == "time" else f"name it log_{name}"
            yield f"formats.{key}.keys.{name}", "Zebra uses this name itself", remedy
    for key in (key for key in built_in.get("lookups", ()) if dataset.lookups[key].on):
        yield f"lookups.{key}.on", "this lookup is built in, and has its own key", "take it out"
    if "scrapers" in dataset.lookups:
        yield "lookups.scrapers", "Zebra uses this name itself", "give it another"
    yield from unknown("identity", "column", dataset.identity, columns)
    yield from unknown("first_report", "report", [dataset.first_report], reports)
    for key, measure in measures.items():
        yield from unknown(f"measures.{key}.view", "view", [measure.view, *measure.elsewhere], dataset.all_views)
    yield from unknown("why.sides", "measure", dataset.why.sides, dataset.measures_of(dataset.name))
    for key, report in reports.items():
        yield from unknown(f"reports.{key}.view", "view", [report.view], dataset.all_views)
        of_view = dataset.measures_of(report.view or dataset.name)
        yield from unknown(f"reports.{key}.measures", "measure", [*report.measures, *report.brief], of_view)
        sorted_by = (text.lstrip("-") for text in report.sort)
        yield from unknown(f"reports.{key}.sort", "measure", sorted_by, [*measures, *report.by])
    for key in ("headline", "measures"):
        yield from unknown(f"page.{key}", "measure", getattr(page, key), dataset.measures_of(dataset.name))
    listed = [*page.first, *page.omit, *(key for tab in page.tabs.values() for key in tab)]
    yield from unknown("page", "report or panel", listed, [*reports, *page.panels])
    for key, panel in page.panels.items():
        yield from unknown(f"page.panels.{key}", "report", [panel.report or key, panel.marks], reports)
    for key, table in dataset.publish.items():
        yield from unknown(f"publish.{key}.report", "report", [table.report], reports)
        yield from unknown(f"publish.{key}.measures", "measure", table.measures, measures)
    for key, layout in dataset.layouts.items():
        yield from unknown(f"layouts.{key}.view", "view", [layout.view], dataset.views)
