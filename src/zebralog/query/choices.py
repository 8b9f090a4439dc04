"""What a user may choose about a report or an export, as keyword arguments."""

from collections.abc import Mapping, Sequence
from typing import TypedDict

from zebralog.core.errors import unknown
from zebralog.query.asking import Selection
from zebralog.query.filters import Where, read_filters
from zebralog.query.times import Moment, moment

Names = str | Sequence[str]


class Choices(TypedDict, total=False):
    since: Moment | None
    until: Moment | None  # which is left out
    where: Where
    by: Names | None  # replaces the report's grouping
    every: str | None  # adds a period to it
    compare: str | None
    measures: Names
    sort: Names
    limit: int  # 0 for all rows
    timezone: str | None
    settings: Mapping[str, object] | None  # override the dataset's, such as the thresholds of a poor cell


def selection_of(choices: Choices, timezone: str) -> Selection:
    """A misspelt keyword is refused here, since it would otherwise select everything."""
    for name in choices.keys() - Choices.__annotations__.keys():
        raise unknown("argument", name, Choices.__annotations__)
    since, until = (moment(time, timezone) if time else None for time in (choices.get("since"), choices.get("until")))
    return Selection(since, until, read_filters(choices.get("where", ())))
