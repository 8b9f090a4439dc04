"""A digest's entry in zebra.toml, and the periods that it covers."""

import re
from collections.abc import Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, ValidationError

from zebralog.alerts.keys import SHARED_KEYS, DashboardAddress, Urls
from zebralog.core.errors import UsageError, ZebraError, unknown
from zebralog.core.sections import Section, Texts, first_fault

Weekday = Literal["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]


class Period(NamedTuple):
    """Days of the store's calendar."""

    first: date
    following: date

    @property
    def last(self) -> date:
        return self.following - timedelta(days=1)


def names_in(entries: Mapping[str, Any]) -> list[str]:
    return [name for name in entries if name not in SHARED_KEYS]


def _clock(given: Any) -> Any:
    if isinstance(given, time):
        return given
    if not (found := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", str(given))):
        raise ValueError('write a time of day, such as "08:00"')
    return time(int(found[1]), int(found[2]))


class DigestEntry(Section):
    every: Literal["day", "week"] = "day"
    at: Annotated[time, BeforeValidator(_clock)] = time(8)
    on: Annotated[Weekday, BeforeValidator(lambda given: str(given).lower())] = "monday"
    datasets: Texts = Field(default=[])
    compare: str | None = None
    language: Literal["en", "zh"] = "en"
    notify: Urls = Field(default=[], repr=False)
    to: str = ""
    dashboard: DashboardAddress | None = None

    @classmethod
    def named(cls, name: str, entries: Mapping[str, Any]) -> Self:
        """Each is checked alone, so that a fault stops neither the others nor a load."""
        if name not in names_in(entries):
            raise unknown("digest", name, names_in(entries))
        if not isinstance(entries[name], dict) or not re.fullmatch(r"[\w-]+", name):
            remedy = "put a digest's keys under a heading such as [digests.morning]"
            raise ZebraError(f"digests.{name} is not a table with a name of letters, digits, - and _", remedy)
        try:
            return cls.model_validate({key: entries[key] for key in SHARED_KEYS if key in entries} | entries[name])
        except ValidationError as error:
            raise ZebraError(first_fault(error, f"digests.{name}"), "correct it in zebra.toml") from None

    def holding(self, day: date) -> Period:
        """A week begins `on` the day on which the digest of the one before is sent."""
        if not date(1900, 1, 1) <= day < date(9999, 1, 1):
            raise UsageError(f"there is no digest for {day}", "give a day that the logs may cover")
        length = 7 if self.every == "week" else 1
        first = day - timedelta(days=(day.weekday() - get_args(Weekday).index(self.on)) % length)
        return Period(first, first + timedelta(days=length))

    def last_whole(self, now: datetime, zone: ZoneInfo) -> Period:
        return self._before(self.holding(now.astimezone(zone).date()))

    def last_due(self, now: datetime, zone: ZoneInfo) -> Period:
        """Compared in UTC, so that an hour which a clock repeats counts once, and one which it skips is made up."""
        period = self.last_whole(now, zone)
        is_due = datetime.combine(period.following, self.at, zone).astimezone(UTC) <= now
        return period if is_due else self._before(period)

    def _before(self, period: Period) -> Period:
        return self.holding(period.first - timedelta(days=1))
