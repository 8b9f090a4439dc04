"""The one rule for showing a change: the data covers both spans alike."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from statistics import median
from typing import Any, Literal
from zoneinfo import ZoneInfo

from zebralog.core.declaration import Dataset, Measure, Report
from zebralog.query.asking import Query, Selection
from zebralog.query.builder import ENOUGH_ROWS, Plan
from zebralog.query.comparison import Span, compared_spans
from zebralog.query.session import Session
from zebralog.query.times import PERIOD_MINUTES

Lack = Literal["no rows", "no earlier rows", "few earlier rows", "earlier gaps", "gaps", "too long"]
Reading = Callable[[Plan], Sequence[Mapping[str, Any]]]

_SLACK = 0.05  # of a span: so much of it may lack data
_PARTS = 24
_TRICKLE = 0.1  # no more than strays, such as records that began before a feed did
_DAY, _LONGEST = timedelta(days=1), timedelta(days=36_500)


@dataclass(frozen=True)
class Baseline:
    """What a span is compared with, and why no change is shown, if none is."""

    earlier: Span | None = None
    lack: Lack | None = None


def baseline_of(
    session: Session, dataset: Dataset, selection: Selection, compare: str | None, read: Reading, view: str = ""
) -> Baseline:
    """Where the data ends within the span, the earlier one ends at the same hour. The filters are the `view`'s."""
    since, zone = selection.since, session.settings.timezone
    extent = session.extent(dataset)
    if not extent or not session.extent(dataset, *selection.ends):
        return Baseline(lack="no rows")
    if not since or since <= extent[0]:
        return Baseline(lack="no earlier rows")
    end = min(filter(None, [selection.until, extent[1].replace(microsecond=0) + timedelta(seconds=1)]))
    if not compare or compare.strip().lower() == "previous":
        compare = _usual_shift(since, selection.until, end, ZoneInfo(zone))
    span, earlier = compared_spans(since, end, compare, zone)
    if earlier[0] >= earlier[1]:  # in the hour that a clock skipped
        return Baseline(lack="no earlier rows")
    now, before = (_rows_by_part(session, dataset, each, read) for each in (span, earlier))
    chosen = sum(before)
    if selection.filters:
        counting = _counting(session, dataset, Selection(*earlier, selection.filters), ["true"], view=view or None)
        chosen = read(counting)[0]["#0"] or 0
    if chosen < ENOUGH_ROWS:
        return Baseline(earlier, "few earlier rows" if chosen else "no earlier rows")
    if extent[0] - earlier[0] > (earlier[1] - earlier[0]) * _SLACK or _has_gaps(before, now):
        return Baseline(earlier, "earlier gaps")
    return Baseline(earlier, "gaps" if _has_gaps(now, before) else None)


def _usual_shift(since: datetime, until: datetime | None, end: datetime, zone: ZoneInfo) -> str:
    """Whole days, so that the same hours meet. A stretch within a day goes against the one just before it."""
    length = min((until or end) - since, _LONGEST)
    if until and length < _DAY * (1 - _SLACK) and since.astimezone(zone).time() != time():
        return f"{length.total_seconds():f}s"
    return f"{max(1, math.ceil(length / _DAY - _SLACK))}d"


def _has_gaps(own: Sequence[float], other: Sequence[float]) -> bool:
    """A gap is a part with a trickle of the other span's rows, and weighs as much as those.

    Parts are joined until they hold enough rows to tell. A flood or a burst in one span makes no gap in the other.
    """
    sizes = (size for size in range(1, _PARTS) if not _PARTS % size)
    size = next((size for size in sizes if sum(other) * size >= ENOUGH_ROWS * _PARTS), _PARTS)
    own, other = ([sum(each[n : n + size]) for n in range(0, _PARTS, size)] for each in (own, other))
    busy = sorted(other)[len(other) * 3 // 4]
    due = [min(rows, busy, median(other[max(0, n - 2) : n + 3])) for n, rows in enumerate(other)]
    gaps = (theirs for ours, theirs in zip(own, due, strict=True) if ours < theirs * _TRICKLE)
    return sum(rows for rows in gaps if rows >= ENOUGH_ROWS / 2) > sum(due) * _SLACK


def _rows_by_part(session: Session, dataset: Dataset, span: Span, read: Reading) -> list[float]:
    """In equal parts of the span, whatever the filters. A long one is counted by periods, which roll-ups answer."""
    start, part = span[0], (span[1] - span[0]) / _PARTS
    periods = [name for name, minutes in PERIOD_MINUTES.items() if timedelta(minutes=2 * minutes) <= part]
    if not periods:
        ends = [f"TIMESTAMPTZ '{start + n * part}'" for n in range(_PARTS + 1)]
        tests = [f"time >= {ends[n]} AND time < {ends[n + 1]}" for n in range(_PARTS)]
        return [count or 0 for count in read(_counting(session, dataset, Selection(*span), tests))[0].values()]
    counts = [0.0] * _PARTS
    for row in read(_counting(session, dataset, Selection(*span), ["true"], periods[-1])):
        counts[min(max(0, (row["time"] - start) // part), _PARTS - 1)] += row["#0"] or 0
    return counts


def _counting(
    session: Session,
    dataset: Dataset,
    selection: Selection,
    tests: Sequence[str],
    every: str | None = None,
    view: str | None = None,
) -> Plan:
    counts = ("count(*)" if test == "true" else f"count(*) FILTER ({test})" for test in tests)
    measures = {f"#{n}": Measure(sql, additive=True, view=view) for n, sql in enumerate(counts)}
    return Plan(
        session, Query(replace(dataset, measures=measures), Report((), [*measures], view=view), selection, every=every)
    )
