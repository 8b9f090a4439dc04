"""How far a dataset's rows have come, so that a backlog or a late file is taken for neither silence nor recovery."""

import time
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import median

from filelock import FileLock, Timeout

from zebralog.analysis.incidents.lateness import PATIENCE
from zebralog.store.folder import Folder
from zebralog.store.ledger import Ledger
from zebralog.store.permissions import FILE

NEWS_SECONDS = 1800  # rows that are older wake no one
FILE_PATIENCE_SECONDS = PATIENCE.total_seconds()
_LONGEST_PERIOD = 3900  # a log that is rotated more rarely than hourly is one that grows
_ROUND_SECONDS = 3  # a follower that keeps up lets go of the writer's lock within this
_STALLED_SECONDS = 60


@dataclass
class FileSeries:
    """Files of which each carries on from the one before, as one server's or one probe's do."""

    label: str
    spans: list[tuple[int, int]]

    @property
    def last(self) -> int:
        return self.spans[-1][1]

    @property
    def period(self) -> float:
        """0 unless it comes as whole files, at short intervals."""
        if len(self.spans) < 3:
            return 0
        period = median(end - before for (_, before), (_, end) in pairwise(self.spans))
        return period if period <= _LONGEST_PERIOD and self.last - self.spans[-1][0] >= 0.8 * period else 0


@dataclass(frozen=True)
class Arrivals:
    newest: float  # just after the newest row
    heard: float  # when a check first saw that row
    now: float
    series: list[FileSeries]

    @property
    def clock(self) -> float:
        """The present, as the rows have it: it lags as they do, and runs on when they stop."""
        return self.newest + max(0, self.now - self.heard)

    @property
    def period(self) -> float:
        return max((each.period for each in self.series), default=0)

    def patience(self, late: int | None) -> float:
        """How long rows are waited for when none come."""
        return late if late is not None else FILE_PATIENCE_SECONDS if self.period else NEWS_SECONDS

    def complete(self, over: int, late: int | None) -> float:
        """The time up to which no more rows are expected. A log that grows is waited for for `over`."""
        ends = [
            each.last + 1
            for each in self.series
            if self.newest - each.last <= (late if late is not None else FILE_PATIENCE_SECONDS if each.period else over)
        ]
        return max(min([self.newest, *ends]), self.clock - self.patience(late))


def read_series(folder: Folder, dataset: str, now: float) -> list[FileSeries]:
    """Those of the last hours. Topics and tables have none."""
    if not folder.ledger_file.exists():
        return []
    with folder.faults(), closing(Ledger(folder.ledger_file)) as ledger:
        since = now - FILE_PATIENCE_SECONDS - 3 * _LONGEST_PERIOD
        return joined(ledger.spans(dataset, since) if ledger.is_ready() else [])


def joined(files: Iterable[tuple[str, int, int]]) -> list[FileSeries]:
    """Each file is a label and the seconds of its first and last rows."""
    series: list[FileSeries] = []
    for label, first, last in sorted(files):
        earlier = [each for each in series if each.label == label and each.last <= (first + last) / 2]
        if earlier:
            min(earlier, key=lambda each: abs(first - each.last)).spans.append((first, last))
        else:
            series.append(FileSeries(label, [(first, last)]))
    return series


def is_catching_up(folder: Folder) -> bool:
    """Whether a long load is under way, in any process, which may yet reach the rows that are missed."""
    with suppress(OSError):
        if time.time() - Path(f"{folder.ledger_file}-wal").stat().st_mtime < _STALLED_SECONDS:
            try:
                with FileLock(folder.writer_lock, _ROUND_SECONDS, FILE):
                    return False
            except Timeout:
                return True
    return False
