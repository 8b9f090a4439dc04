"""Finds the days that may have changed, without reading a row."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta
from importlib.metadata import version
from zoneinfo import ZoneInfo

from xxhash import xxh3_128_hexdigest

from zebralog.outputs.publish.tables import ReportTable
from zebralog.query.session import Session

DAY = timedelta(days=1)
_ROWS_AT_ONCE = 5_000_000


def digest(*parts: object) -> str:
    return xxh3_128_hexdigest(repr(parts).encode())


class Days(ABC):
    """Those of one dataset, as its tables of one period count them."""

    def __init__(self, session: Session, name: str) -> None:
        self._session, self._zone = session, ZoneInfo(session.settings.timezone)
        self._paths: dict[date, list[str]] = defaultdict(list)
        self._rows: dict[date, int] = defaultdict(int)
        for file in session.files[name]:
            if not file.day:
                continue
            self._rows[date.fromisoformat(file.day)] += file.rows
            for day in self._made_from(date.fromisoformat(file.day)):
                self._paths[day].append(file.path)
        dataset = session.catalog[name]
        lookups = [*dataset.lookups, *(["scrapers"] if dataset.has_rules else [])]
        contents = [session.db.execute(f"SELECT sum(hash(t)) FROM lookup.{n} AS t").fetchall() for n in lookups]
        settings = session.settings.variables_of(dataset) | session.contents[name].variables
        self._definitions = digest(
            version("zebralog"), dataset.views, dataset.dimensions, dataset.lookups, self._zone.key, settings, contents
        )

    def fingerprints(self, table: ReportTable) -> dict[date, str]:
        """Of all that each day's rows are made from. A data file never changes, so its name stands for it."""
        history = self._paths if table.needs_history(self._session) else None
        shared = digest(self._definitions, table.answer(self._session).sql, table.columns(self._session), history)
        return {day: digest(shared, paths) for day, paths in self._paths.items()}

    @abstractmethod
    def start(self, day: date) -> datetime: ...

    @abstractmethod
    def stored_days(self, day: date) -> set[date]:
        """The UTC days without whose files it cannot be worked out again."""

    @abstractmethod
    def _made_from(self, stored_day: date) -> set[date]:
        """The days that have rows from the files of this UTC day."""

    def end(self, day: date) -> datetime | None:
        return self.start(day + DAY) if day < date.max else None

    def runs(self, table: ReportTable, days: Sequence[date]) -> Iterator[list[date]]:
        """These days, in runs that are each worth one query."""
        at_once, run, rows = table.needs_history(self._session), list[date](), 0
        for day in sorted(days):
            if run and not at_once and (day - run[-1] > DAY or rows + self._rows[day] > _ROWS_AT_ONCE):
                yield run
                run, rows = [], 0
            run.append(day)
            rows += self._rows[day]
        if run:
            yield run


class UtcDays(Days):
    """An hour belongs to the UTC day that it starts in."""

    def start(self, day: date) -> datetime:
        midnight = datetime.combine(day, time(), UTC)
        minute = midnight.astimezone(self._zone).minute if day > date.min else 0
        return midnight + timedelta(minutes=-minute % 60)

    def stored_days(self, day: date) -> set[date]:
        return {day}

    def _made_from(self, stored_day: date) -> set[date]:
        # As in India, an hour may lie across UTC's midnight.
        return {stored_day, stored_day - DAY} if self.start(stored_day).minute else {stored_day}


class LocalDays(Days):
    """The days of the store's zone, most of which lie in two of UTC's."""

    def start(self, day: date) -> datetime:
        return datetime.combine(day, time(), self._zone if day > date.min else UTC).astimezone(UTC)

    def stored_days(self, day: date) -> set[date]:
        end = self.end(day)
        return {self.start(day).date(), (end - timedelta.resolution).date() if end else day}

    def _made_from(self, stored_day: date) -> set[date]:
        near = range(max(stored_day.toordinal() - 1, 1), min(stored_day.toordinal() + 1, date.max.toordinal()) + 1)
        return {day for day in map(date.fromordinal, near) if stored_day in self.stored_days(day)}


def days_of(session: Session, dataset: str, period: str) -> Days:
    return LocalDays(session, dataset) if period == "day" else UtcDays(session, dataset)
