"""What is asked: which rows, and which report of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime

from zebralog.core.declaration import Dataset, Report
from zebralog.core.errors import UsageError
from zebralog.query.comparison import (
    Span,
    compared_spans,
)
from zebralog.query.filters import Filter
from zebralog.query.session import Session
from zebralog.query.spelling import as_stored


@dataclass(frozen=True)
class Selection:
    """Which rows: from `since`, before `until`, and passing the filters."""

    since: datetime | None = None
    until: datetime | None = None
    filters: Sequence[Filter] = ()

    def __post_init__(self) -> None:
        if self.since and self.until and self.since >= self.until:
            raise UsageError("--until is not after --since", "--until is left out, so for one day give the next day")

    def as_stored(self, session: Session, dataset: Dataset) -> Selection:
        return replace(self, filters=as_stored(self.filters, session, dataset, self.days))

    @property
    def ends(self) -> tuple[datetime | None, datetime | None]:
        return self.since, self.until

    @property
    def days(self) -> tuple[date, date]:
        return self.since.date() if self.since else date.min, self.until.date() if self.until else date.max


@dataclass(frozen=True)
class Query:
    dataset: Dataset
    report: Report
    selection: Selection = field(default_factory=Selection)
    by: Sequence[str] | None = None  # replaces the report's grouping; may name a period
    every: str | None = None  # adds a period to the grouping
    measures: Sequence[str] = ()
    sort: Sequence[str] = ()
    limit: int = 0
    language: str = "en"  # of countries' names
    offset: int = 0
    totals: bool = False  # each row also has `#NAME`, the sum of every measure that adds up over all the rows
    earlier: Span | None = None  # each measure also has NAME_before, over this span, and NAME_change

    def compared(self, compare: str | None, timezone: str) -> Query:
        """Beside the span that is `compare` earlier, such as 1d or previous."""
        if not compare:
            return self
        now, earlier = compared_spans(self.selection.since, self.selection.until, compare, timezone)
        return replace(self, selection=Selection(*now, self.selection.filters), earlier=earlier)

    @property
    def days(self) -> tuple[date, date]:
        """The UTC days whose files it needs. Other views than the dataset's relate rows to those of other days."""
        if self.report.view:
            return Selection().days
        first, last = self.selection.days
        return self.earlier[0].date() if self.earlier else first, last


def read_names(given: str | Sequence[str]) -> list[str]:
    texts = [given] if isinstance(given, str) else given
    return [name.strip().lower() for text in texts for name in text.split(",") if name.strip()]
