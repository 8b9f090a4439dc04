"""What `zebra why` finds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from zebralog.core.declaration import Dataset
from zebralog.query.asking import Selection
from zebralog.query.comparison import Span
from zebralog.query.filters import Filter

# The slice's own value changed; traffic shifted to or from it; it had no rows before; it has none now.
Kind = Literal["changed", "shifted", "new", "gone"]
# The same hours of earlier days; the time just before; whatever was asked for.
Basis = Literal["days", "before", "given"]
# Too few baselines to know how much a slice varies; no earlier day to know a total's daily rhythm.
Doubt = Literal["few baselines", "no rhythm"]


class Side(NamedTuple):
    """A measure that says where time is spent, in a cause's rows."""

    measure: str
    value: float
    expected: float
    has_changed: bool


class Rise(NamedTuple):
    """In the rows that have some value in another dataset."""

    dataset: str
    column: str
    text: object
    value: float
    expected: float


class Shift(NamedTuple):
    """A slice's share of the traffic, and the measure in the other rows."""

    share: float
    usual_share: float
    elsewhere: float | None


@dataclass(frozen=True)
class Cause:
    where: Mapping[str, object]  # empty for a change in everything
    kind: Kind
    value: float | None  # the measure in this slice
    expected: float | None
    share: float  # of the whole change
    start: datetime
    may_be_older: bool = False  # than its start, which is as far back as was looked
    filters: Sequence[Filter] = ()  # that pick its rows
    same: Mapping[str, object] = field(default_factory=dict)  # its names, and other columns that pick the same rows
    is_hidden: bool = False  # the whole did not move its way
    overlaps: bool = False  # it is another way to draw the first cause, and no further one
    often_swings: bool = False
    shift: Shift | None = None
    sides: Sequence[Side] = ()
    rises: Sequence[Rise] = ()


@dataclass(frozen=True)
class Explanation:
    dataset: Dataset
    measure: str
    selection: Selection
    baselines: Sequence[Span]
    timezone: str
    value: float | None
    expected: float | None
    answers: Sequence[Cause] = ()  # the best first; none if the change is within chance
    left_out: Sequence[Span] = ()  # baselines that were themselves unusual
    basis: Basis = "given"
    doubt: Doubt | None = None  # why its answers may be ordinary

    @property
    def causes(self) -> list[Cause]:
        """The answers whose shares add up."""
        return [answer for answer in self.answers if not answer.overlaps]
