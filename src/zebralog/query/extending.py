"""A dataset's own view gains the columns of its lookups and dimensions. Each may use those before it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from zebralog.core.declaration import Dataset
from zebralog.core.errors import ZebraError, suggest
from zebralog.core.model import Lookup
from zebralog.core.sqltext import SQL_TYPES, identifier, literal
from zebralog.query.checking import Describing, described
from zebralog.query.joins import can_join, joined


@dataclass(frozen=True)
class Step:
    key: str  # of the declaration
    rows: str  # SQL, with all earlier steps
    lookup: str = ""
    columns: list[str] = field(default_factory=list)  # that the lookup adds


def extending(session: Describing, dataset: Dataset, rows: str, imported: Mapping[str, Lookup]) -> Iterator[Step]:
    """A lookup is joined as soon as its column exists."""
    waiting = {name: lookup.on for name, lookup in dataset.lookups.items() if lookup.on}
    dimensions = {name: dimension.sql for name, dimension in dataset.dimensions.items() if dimension.sql}
    step = Step(f"views.{dataset.name}", rows)
    while True:
        yield step
        types = described(session, dataset, step.key, step.rows) if waiting else {}
        if name := next((name for name, on in waiting.items() if on in types and on not in dimensions), None):
            step = _join(dataset, step.rows, types, name, waiting.pop(name), imported.get(name))
        elif name := next(iter(dimensions), None):
            others = f"COLUMNS(lambda name: name != {literal(name)})"  # a later file may bring a column of its name
            rows = f"SELECT {others}, {dimensions.pop(name)} AS {identifier(name)} FROM ({step.rows})"
            step = Step(f"dimensions.{name}.sql", rows)
        else:
            break
    for name, on in waiting.items():
        raise ZebraError(f"lookups.{name}.on: {dataset.name} has no column {on!r}", suggest(on, types), dataset.file)


def _join(dataset: Dataset, rows: str, types: dict[str, str], name: str, on: str, imported: Lookup | None) -> Step:
    """A declared column that has not been imported is NULL."""
    declared = dataset.lookups[name]
    if not can_join(types[on], declared.match):
        cause = f"lookups.{name}.on: {on} is a {types[on]}, which {declared.match} keys cannot match"
        raise ZebraError(cause, "join on a dimension that makes text of it", dataset.file)
    key, *present = imported.columns if imported else [""]
    taken, names = {*types}, {}
    for column in dict.fromkeys([*present, *declared.columns]):
        names[column] = dataset.joined_name(name, column, taken)
        taken.add(names[column])
    if present:
        rows = joined(rows, name, key, on, types[on], declared.match, {column: names[column] for column in present})
    for column in (column for column in declared.columns if column not in present):
        rows = f"SELECT *, NULL::{SQL_TYPES[declared.columns[column]]} AS {identifier(names[column])} FROM ({rows})"
    return Step(f"lookups.{name}", rows, name, [*names.values()])
