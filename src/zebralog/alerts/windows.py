"""A rule's measures in windows that slide back from a moment. Measures and filters are those of reports."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from zebralog.alerts.episodes import MOST_VALUES, Breach, Numbers, key_of
from zebralog.alerts.rules import AlertRule
from zebralog.analysis.statistics import view_of
from zebralog.core.declaration import Report
from zebralog.core.errors import UsageError, unknown
from zebralog.core.sqltext import identifier
from zebralog.query.aggregation import grouped
from zebralog.query.answer import Answer
from zebralog.query.asking import Query, Selection
from zebralog.query.builder import Plan
from zebralog.query.filters import Filter, conditions
from zebralog.query.session import Session

STEPS = 4  # a window moves on by this part of its length
_AT_ONCE = 200  # windows in one query
_ROWS = "#rows"

Window = tuple[float, dict[str, Breach]]  # its end, and what fails in it by key, the worst first


def moment_at(seconds: float) -> datetime:
    return datetime.fromtimestamp(round(seconds * 1000) / 1000, UTC)


class Windows:
    def __init__(self, session: Session, rule: AlertRule) -> None:
        """Raises whatever is wrong with the rule, with its key."""
        self._session, self._rule = session, rule
        self._tests = rule.conditions or [Filter(_ROWS, "=", "0")]
        self.measures = [*dict.fromkeys(item.column for item in rule.conditions)]
        with rule.blaming("dataset"):
            self.dataset = session.catalog.named(rule.dataset)
        with rule.blaming("when"):
            views = [view_of(self.dataset, name) for name in self.measures]
            self.view = next((view for view in views if view != self.dataset.name), self.dataset.name)
            query = Query(self.dataset, Report(view=self.view), measures=self.measures)
            self._aggregates = {_ROWS: "count(*)", **Plan(session, query).aggregations()[0].aggregates}
            self._check_numbers()
        columns = session.columns_of(f"FROM {self.view}")
        with rule.blaming("by"):
            for name in rule.columns:
                if name not in columns or name == "time":
                    raise unknown("column", name, columns.keys() - {"time"})
            self.by = Plan(session, replace(query, by=rule.columns)).by
        with rule.blaming("where"):
            for item in rule.filters:
                if item.column in self.dataset.measures.keys() - columns:
                    raise UsageError(f"{item.column} is a measure", "put its condition in `when`")
            self._scope = (
                Plan(session, replace(query, selection=Selection(filters=rule.filters))).aggregations()[0].scope
            )
            self._scope.sql([])

    @property
    def step(self) -> float:
        return self._rule.over / STEPS

    @cached_property
    def fails_when_empty(self) -> bool:
        """As requests<100 does. Then a value that has lost all its rows fails too."""
        values: list[object] = []
        empty = grouped(f"(FROM {self.view} WHERE false)", {}, self._aggregates)
        return bool(self._rows(f"SELECT {self._test(values)} FROM ({empty})", values)[0][0])

    @property
    def rows(self) -> int:
        """Of the dataset, in the session's days."""
        return sum(file.rows for file in self._session.contents[self.dataset.name].files)

    @cached_property
    def first_row(self) -> float:
        extent = self._session.extent(self.dataset)
        return extent[0].timestamp() if extent else math.inf

    @property
    def needs_all_rows(self) -> bool:
        """Whether rows that are yet to come would look like a failure."""
        amounts = {name for name in self.measures if self.dataset.measures[name].additive}
        return self.fails_when_empty or any(item.column in amounts and "<" in item.operator for item in self._tests)

    def between(self, after: float, last: float, failing: Iterable[str] = ()) -> Iterator[Window]:
        """The window that ends at `last` and those that end `after` that time, oldest first.

        `failing` are the keys that failed before them.
        """
        count = max(1, math.ceil(round((last - after) / self.step, 6)))
        known = dict.fromkeys(failing if self.by else [key_of({})])
        if self.fails_when_empty and self.by:
            known |= dict.fromkeys(self.last_rows(last - (count - 1) * self.step - 2 * self._rule.over, after))
        for rest in range(count, 0, -_AT_ONCE):
            size = min(rest, _AT_ONCE)
            top = last - (rest - size) * self.step
            found = self._read(top, size)
            for back in reversed(range(size)):
                end, groups = top - back * self.step, found[back]
                failures = {key: Breach(end, numbers) for key, numbers in groups.items() if numbers is not None}
                if self.fails_when_empty:
                    nothing: Numbers = dict.fromkeys(self.measures, 0)
                    failures = {key: Breach(end, nothing) for key in known if key not in groups} | failures
                    known |= dict.fromkeys(groups)
                yield end, failures

    def last_rows(self, since: float, until: float) -> dict[str, float]:
        """By key, the time of its last row in that span."""
        values: list[object] = []
        rows = replace(self._scope, since=moment_at(since), until=moment_at(until)).sql(values)
        sql = grouped(rows, self._keys, {"#last": "epoch(max(time))"})
        return {self._key(texts): last for *texts, last in self._rows(sql, values) if last is not None}

    def _read(self, top: float, count: int) -> dict[int, dict[str, Numbers | None]]:
        """By how many steps back a window is: its groups that fail, and if need be the others, with None."""
        values: list[object] = []
        since = top - (count - 1) * self.step - self._rule.over
        rows, back = replace(self._scope, since=moment_at(since), until=moment_at(top)).sql(values), "0"
        if count > 1:  # each row is in several
            back = f'({round(top * 1000) - 1} - epoch_ms(time)) // {round(self.step * 1000)} - "#k"'
            rows = f'(FROM {rows}, range({STEPS}) AS steps("#k") WHERE {back} BETWEEN 0 AND {count - 1})'
        groups = grouped(
            rows, {"#back": back} | self._keys, {f"#{name}": sql for name, sql in self._aggregates.items()}
        )
        keys, first = [identifier(name) for name in self._keys], self._tests[0]
        order = ", ".join([f"{identifier(f'#{first.column}')} {'ASC' if '<' in first.operator else 'DESC'}", *keys])
        numbers = [f"{identifier(f'#{name}')}::DOUBLE" for name in self.measures]
        selected = ['"#back"', f'{self._test(values, "#")} AS "#fails"', *keys, *numbers]
        sql = f"SELECT {', '.join(selected)} FROM ({groups})"
        if not self.fails_when_empty:
            rank = f'row_number() OVER (PARTITION BY "#back" ORDER BY {order})'
            sql += f' WHERE "#fails" QUALIFY {rank} <= {MOST_VALUES}'
        found: dict[int, dict[str, Numbers | None]] = defaultdict(dict)
        for steps, fails, *rest in self._rows(f"{sql} ORDER BY {order}", values):
            measured = dict(zip(self.measures, rest[len(keys) :], strict=True))
            found[steps][self._key(rest[: len(keys)])] = measured if fails else None
        return found

    @property
    def _keys(self) -> dict[str, str]:
        return {name: f"{identifier(name)}::VARCHAR" for name in self.by}

    def _key(self, texts: Sequence[object]) -> str:
        return key_of(dict(zip(self.by, texts, strict=True)))

    def _test(self, values: list[object], prefix: str = "") -> str:
        """A measure without a value, as a rate of no rows, meets no condition."""
        tests = [replace(item, column=prefix + item.column) for item in self._tests]
        types = {item.column: "DOUBLE" for item in tests}
        has_values = [f"isfinite({identifier(name)}::DOUBLE)" for name in types]
        return f"({' AND '.join(conditions(tests, types, 'UTC', values) + has_values)})"

    def _check_numbers(self) -> None:
        values: list[object] = []
        self._test(values)
        for item, value in zip(self._rule.conditions, values, strict=False):
            is_share = self.dataset.measures[item.column].unit == "percent" and "%" not in item.value
            if is_share and isinstance(value, int | float) and value > 1:
                raise UsageError(f"{item.column} is a share, so {value} would be {value:.0%}", f"write {item}%")

    def _rows(self, sql: str, values: list[object]) -> list[tuple[Any, ...]]:
        return [*Answer(self._session, sql, values).read()[1]]
