"""Which columns may explain a change in a measure."""

from collections.abc import Sequence

from zebralog.analysis.measuring import Population
from zebralog.core.errors import UsageError
from zebralog.core.model import FRACTIONS, MISFITS, ORIGIN_COLUMNS
from zebralog.query.trees import as_column, calls_in, columns_in

_CATEGORIES = ("VARCHAR", "BOOLEAN", "DATE", "TINYINT", "SMALLINT", "INTEGER", "BIGINT")


def dimensions_of(rows: Population, measure: str) -> list[str]:
    """The columns that say where a row came from, and not how it went. Of two that say the same, the first is used."""
    dataset, types = rows.dataset, rows.types
    worked_out = {name: columns_in([each.sql], types) for name, each in dataset.dimensions.items() if each.sql}
    outcomes = columns_in([dataset.measures[measure].sql], types)
    outcomes |= {source for name in outcomes for source in worked_out.get(name, ())}
    outcomes |= {name for name, sources in worked_out.items() if sources & outcomes}
    calls = (call for each in dataset.measures_of(rows.view).values() for call in calls_in(each.sql))
    amounts = {as_column(call.arguments[0]) for call in calls if call.arguments and call.function != "count"}
    names = {name for each in dataset.dimensions.values() for name in each.names}
    left_out = {*outcomes, *amounts, *names, *dataset.why.ignore, *ORIGIN_COLUMNS.keys() - {"source"}}
    chosen = (name for name, kind in types.items() if kind in _CATEGORIES and name not in left_out)
    return preferred_first(rows, [name for name in chosen if not name.endswith((FRACTIONS, MISFITS))])


def preferred_first(rows: Population, columns: Sequence[str]) -> list[str]:
    rows.check(columns)
    for name in columns:
        if rows.types[name].endswith("]") or name == "time":
            raise UsageError(
                f"{name} cannot divide rows into slices", "give --by columns that hold one value, not the time"
            )
    return [*dict.fromkeys([*(name for name in rows.dataset.why.prefer if name in columns), *columns])]
