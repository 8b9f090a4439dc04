"""Reads series through the query builder, so that they agree with reports and gain from the same copies."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from zebralog.analysis.cube import MARK
from zebralog.analysis.incidents.alarms import LEAST_ROWS
from zebralog.analysis.incidents.series import DAY, HOUR, QUARTER_HOUR, Series, Slots
from zebralog.analysis.incidents.watched import Watched
from zebralog.analysis.measuring import Population
from zebralog.core.declaration import Dataset
from zebralog.core.sections import listed
from zebralog.query.comparison import Span
from zebralog.query.session import Session

Where = Mapping[str, object]  # by column, a value or a list of them

MOST_NUMBERS = 20_000_000  # of each sum: slots times values


@dataclass(frozen=True)
class Readings:
    series: dict[str, Series]  # by measure
    values: Sequence[object]  # that their columns stand for
    left_out: int  # values for which there was no room


@dataclass(frozen=True)
class History:
    """A dataset's rows in a span of time. Nothing outside it is read."""

    session: Session
    dataset: Dataset
    span: Span

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.session.settings.timezone)

    def clipped(self, span: Span) -> Span:
        return max(span[0], self.span[0]), min(span[1], self.span[1])

    def population(self, view: str, where: Where) -> Population:
        rows = Population(self.session, self.dataset, view)
        pairs = ({column: value} for column, given in where.items() for value in listed(given))
        return replace(rows, filters=[item for pair in pairs for item in rows.narrowed(pair).filters])

    def read(
        self,
        measures: Sequence[Watched],
        dimension: str | None = None,
        where: Where | None = None,
        spans: Sequence[Span] = (),
        values: Sequence[object] | None = None,
    ) -> Readings:
        """Of one view: the total by quarter hours, or by hours the `values` of a dimension, else all its busy ones."""
        spans = [(since, until) for since, until in map(self.clipped, spans or [self.span]) if since < until]
        hull = min(since for since, _ in spans), max(until for _, until in spans)
        grid, period = (self._grid(hull, HOUR), "hour") if dimension else (self._grid(hull, QUARTER_HOUR), "15min")
        sums = {sql: str(n) for n, sql in enumerate(dict.fromkeys(s for each in measures for s in each.sums.values()))}
        frame = self.population(measures[0].view, where or {}).grouped(
            spans, {name: sql for sql, name in sums.items()}, [dimension] if dimension else [], period
        )
        key = pl.col(dimension) if dimension else pl.lit(0)
        wanted = values or (_busy(frame, dimension, MARK + sums["count(*)"]) if dimension else [0])
        kept = values or wanted[: MOST_NUMBERS // len(grid)]
        column = key.replace_strict(kept, range(len(kept)), default=None, return_dtype=pl.Int64)
        place = (pl.col("time").dt.epoch("s") - grid.origin) // grid.step * len(kept) + column
        frame = frame.select(pl.col(MARK + name for name in sums.values()).cast(pl.Float32), place=place)
        frame = frame.drop_nulls("place")
        arrays = {sql: np.zeros((len(grid), len(kept)), np.float32) for sql in sums}
        for sql, name in sums.items():
            numbers = np.nan_to_num(frame[MARK + name].to_numpy(), posinf=0, neginf=0)
            arrays[sql].ravel()[frame["place"].to_numpy()] = numbers
        known = range(grid.slot(hull[0] - timedelta(microseconds=1)) + 1, grid.slot(hull[1]))
        series = {}
        for each in measures:
            own = {name: arrays[sql] for name, sql in each.sums.items()}
            series[each.name] = Series(grid, each.kind, each.signs, not dimension, known, own)
        return Readings(series, kept, len(wanted) - len(kept))

    def _grid(self, span: Span, step: int) -> Slots:
        """Its days are nearly those of UTC: in some zones, hours start at half past."""
        offset = int((span[1].astimezone(self.zone).utcoffset() or timedelta()).total_seconds()) % HOUR
        origin = (int(span[0].timestamp()) + offset) // DAY * DAY - offset
        return Slots(origin, step, int(span[1].timestamp() - origin) // DAY + 1, self.zone)


def _busy(frame: pl.DataFrame, dimension: str, rows: str) -> list[object]:
    """The busiest first."""
    totals = frame.group_by(dimension).agg(pl.sum(rows)).drop_nulls().filter(pl.col(rows) >= LEAST_ROWS)
    return totals.sort(rows, dimension, descending=[True, False])[dimension].to_list()
