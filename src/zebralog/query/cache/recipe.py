"""What a dataset's copies hold, which follows from its declaration."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import duckdb
from xxhash import xxh3_64_hexdigest

from zebralog.core.declaration import Dataset
from zebralog.core.sqltext import identifier
from zebralog.datasets import built_in_lookup
from zebralog.query.aggregation import SLOT_MICROSECONDS
from zebralog.query.partials import WHOLE_NUMBERS, merged_from_totals
from zebralog.query.session import Session
from zebralog.query.trees import Call, as_column, calls_in, columns_in

_LAYOUT = 1  # of a copy's tables: raise it when they change
_MOST_CODED = 100  # columns. Each takes a join, and the time to plan a query grows steeply with its joins
SAMPLED_ONE_IN = 128
SAMPLED = f"hash(source_id, line_number) % {SAMPLED_ONE_IN} = 0"
SLOT = f"make_timestamptz(epoch_us(time) // {SLOT_MICROSECONDS} * {SLOT_MICROSECONDS})"  # a roll-up's `time`


@dataclass(frozen=True)
class Total:
    """A part of a measure that can be worked out for some rows, and then merged with that of others."""

    merge: str  # an aggregate function
    value: str  # SQL of what one row gives

    @classmethod
    def of(cls, function: str, call: Call) -> "Total":
        if not function.startswith("count"):
            return cls(function, call.value)
        if call.arguments:
            return cls("sum", f"(({call.value}) IS NOT NULL)::TINYINT")
        return cls("sum", f"(({call.test}) IS TRUE)::TINYINT") if call.test else COUNT

    @property
    def column(self) -> str:
        return stored_name(f"{self.merge} {self.value}")


COUNT = Total("sum", "1")


class Recipe:
    """A *term* is the SQL of a column, or of what a measure counts the distinct values of."""

    def __init__(self, session: Session, dataset: Dataset) -> None:
        self.dataset, self.types = dataset, session.columns(dataset.name)
        measures = dataset.measures_of(dataset.name).values()
        calls = [call for each in measures if {*each.uses} <= {*self.types} for call in calls_in(each.sql)]
        self.counted = [*dict.fromkeys(filter(None, map(counted_term, calls)))]
        self.totals = {COUNT: None}
        for call in calls:
            self.merged(call, self.totals, session)
        self.texts = [name for name, kind in self.types.items() if kind == "VARCHAR"]
        listed = {name for report in dataset.reports.values() for name in report.by}
        used = listed | self.columns_in(total.value for total in self.totals)
        coded = sorted(self.texts, key=lambda name: name not in used)[:_MOST_CODED]
        self.coded = [*dict.fromkeys([*map(identifier, coded), *self.counted])]
        self.plain = [identifier(name) for name, kind in self.types.items() if kind != "VARCHAR" and "[" not in kind]
        own = [session.view_sql(dataset.name)]
        # By view: a hash of all that its copies depend on, except their files and the scrapers in them.
        self.keys = {dataset.name: self._key(session, [*own, *self.counted, repr(self.totals)])}
        for view in (f"stored.{name}" for name in dataset.daily_views):
            self.keys[view] = self._key(session, [*own, session.view_sql(view)])

    def merged(self, call: Call, totals: dict[Total, None], session: Session) -> str | None:
        """The call over totals, which are added to `totals`; None if it cannot be split so."""

        def column(function: str) -> str:
            totals[total := Total.of(function, call)] = None
            return total.column

        def is_whole(sql: str) -> bool:
            columns = (f"NULL::{self.types[name]} AS {identifier(name)}" for name in sorted(self.columns_in([sql])))
            with suppress(duckdb.BinderException):  # it names its view, say
                (kind,) = session.columns_of(f"SELECT {sql} FROM (SELECT {', '.join(columns) or 1})").values()
                return kind in WHOLE_NUMBERS
            return False

        return merged_from_totals(call, column, is_whole)

    def columns_in(self, expressions: Iterable[str]) -> set[str]:
        return columns_in(expressions, self.types)

    def _key(self, session: Session, texts: list[str]) -> str:
        dataset, contents, macros = self.dataset, session.contents[self.dataset.name], dict(self.dataset.macros)
        while used := [name for name in macros if _mentions(texts, name.partition("(")[0])]:
            texts += [f"{name} {macros.pop(name)}" for name in used]
        # What is built in names its settings, and ignores the zone. The store's own SQL may do neither.
        settings = session.settings.variables_of(dataset) | contents.variables | {"#zone": session.settings.timezone}
        read = {name: value for name, value in settings.items() if dataset.file or _mentions(texts, name)}
        lookups = [(name, built_in_lookup(dataset, name), contents.lookups.get(name)) for name in dataset.lookups]
        parts = _LAYOUT, duckdb.__version__, texts, read, contents.columns, lookups
        return xxh3_64_hexdigest(repr(parts).encode())


def counted_term(call: Call) -> str | None:
    if call.function != "count" or not call.is_distinct:
        return None
    return identifier(name) if (name := as_column(call.value)) else call.value


def stored_name(sql: str) -> str:
    """For a term's codes and dictionary, or a total. DuckDB's names ignore case, which texts in SQL do not."""
    return f'"#{xxh3_64_hexdigest(sql.encode())}"'


def _mentions(texts: list[str], word: str) -> bool:
    return word.lower() in " ".join(texts).lower()
