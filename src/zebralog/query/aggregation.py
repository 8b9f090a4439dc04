"""The one step of a report that reads rows, and so the one that a cluster or the cache takes over."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from typing import Self

from zebralog.core.declaration import Dataset
from zebralog.core.sqltext import identifier, literal
from zebralog.query.countries import with_country_names
from zebralog.query.filters import Filter, conditions, in_time
from zebralog.query.findings import as_found
from zebralog.query.session import Session
from zebralog.query.times import PERIOD_MINUTES

SLOT_MICROSECONDS = 15 * 60 * 10**6  # every zone's hours and days start on a quarter hour of UTC


@dataclass(frozen=True)
class Scope:
    """Some rows of a view."""

    session: Session
    dataset: Dataset
    view: str
    types: Mapping[str, str]  # of its columns
    since: datetime | None = None
    until: datetime | None = None
    filters: Sequence[Filter] = ()
    where: str | None = None
    finding: str = ""  # a query that needs all the files at once; `where` reads it as `found`
    language: str | None = None  # of countries' names, if they are needed

    @property
    def days(self) -> tuple[str, str]:
        """The first and last in UTC."""
        first, last = (end and end.astimezone(UTC).date() for end in (self.since, self.until))
        return str(first or date.min), str(last or date.max)

    def sql(self, values: list[object], source: str | None = None) -> str:
        """`values` gets what it binds. `source` stands in for the view."""
        tests = conditions(self.filters, self.types, self.session.settings.timezone, values)
        tests += in_time(self.since, self.until, values)
        tests += [f"({self.where})"] if self.where else []
        source = source or self.view
        source = with_country_names(source, self.language) if self.language else source
        found = f"WITH found AS ({self.finding}) " if self.finding else ""
        return f"({found}FROM {source} WHERE {' AND '.join(tests) or 'true'})"

    def with_found(self) -> Self:
        """With the finding's result in place of its query, for those who see only some of the rows."""
        found = self.finding and as_found(self.finding, self.session, self.dataset, self.days)
        return replace(self, finding=found)


@dataclass(frozen=True)
class Aggregation:
    scope: Scope
    aggregates: Mapping[str, str]  # SQL, by name
    by: Sequence[str] = ()
    period: str | None = None  # which makes `time` the first key
    names: Sequence[str] = ()  # columns that go with the keys, of which any value will do
    across: str | None = None
    keeps_across: bool = False  # its rows are listed even when nothing is selected
    singled_out: Mapping[str, Sequence[str]] = field(default_factory=dict)  # by key; its other values become NULL

    @property
    def keys(self) -> dict[str, str]:
        keys = ({"time": self._bucket} if self.period else {}) | {name: identifier(name) for name in self.by}
        for name, texts in self.singled_out.items():
            keys[name] = f"CASE WHEN {keys[name]} IN ({', '.join(map(literal, texts))}) THEN {keys[name]} END"
        return keys

    @property
    def results(self) -> dict[str, str]:
        return {name: f"any_value({identifier(name)})" for name in self.names} | dict(self.aggregates)

    @property
    def needs_minutes(self) -> bool:
        """Whether its periods are shorter than a quarter hour."""
        return bool(self._length and self._length < SLOT_MICROSECONDS)

    def sql(self, values: list[object], source: str | None = None) -> str:
        return grouped(self.rows(values, source), self.keys, self.results)

    def rows(self, values: list[object], source: str | None = None) -> str:
        rows = self.bucketed(self.scope.sql(values, source))
        if self.across:
            return f"(FROM ({self.across}) {'LEFT JOIN' if self.keeps_across else 'JOIN'} (FROM {rows}) ON true)"
        return rows

    @property
    def _length(self) -> int:
        """In microseconds, of a period that starts at the same moments in every zone, which an hour does not."""
        return 0 if self.period == "hour" else PERIOD_MINUTES.get(self.period or "", 0) * 60 * 10**6

    @property
    def _bucket(self) -> str:
        return f"make_timestamptz(epoch_us(time) // {self._length} * {self._length})" if self._length else '"#start"'

    def bucketed(self, rows: str) -> str:
        """Calendar arithmetic is slow, so it runs once for each quarter hour and not for each row."""
        if not self.period or self._length:
            return rows
        # Not date_trunc for hours: it merges the two that share a name when clocks go back.
        start = "slot - to_minutes(minute(slot))" if self.period == "hour" else f"date_trunc('{self.period}', slot)"
        first, last = self.scope.days
        days = (day for day in sorted(self.scope.session.days[self.scope.dataset.name]) if first <= day <= last)
        return f"""{rows} JOIN (
            SELECT epoch_us(slot) // {SLOT_MICROSECONDS} AS "#slot", {start} AS "#start"
            FROM (SELECT make_timestamptz(epoch_us(day) + quarter * {SLOT_MICROSECONDS}) AS slot
                  FROM unnest([{", ".join(map(literal, days))}]::DATE[]) AS days(day), range(96) AS quarters(quarter))
        ) ON "#slot" = epoch_us(time) // {SLOT_MICROSECONDS}"""


def grouped(rows: str, keys: Mapping[str, str], aggregates: Mapping[str, str]) -> str:
    """Both are SQL over `rows`, by name."""
    selected = ", ".join(f"{sql} AS {identifier(name)}" for name, sql in {**keys, **aggregates}.items())
    grouping = f"GROUP BY {', '.join(str(n) for n, _ in enumerate(keys, 1))}" if keys else ""
    return f"SELECT {selected} FROM {rows} {grouping}"
