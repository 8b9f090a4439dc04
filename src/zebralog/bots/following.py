"""Scans beside a follower: of the last hour's requests as they come, and of older ones as they are loaded.

Both judge whole hours with all that they rest on, so they find what a scan of everything would.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from threading import Event, Thread

import duckdb
import polars as pl
from filelock import Timeout

from zebralog.bots.scan import Steps, overlaps
from zebralog.core.settings import Settings
from zebralog.datasets.scanning import SCANNED
from zebralog.maintenance.jobs import PeriodicJob
from zebralog.maintenance.tidying import SMALL_IN_PASSING
from zebralog.query.answer import Answer, query_faults
from zebralog.query.asking import Selection
from zebralog.query.frames import add_frames
from zebralog.query.session import HAS_SCANNED
from zebralog.store.alerts import lock
from zebralog.store.folder import Folder
from zebralog.store.scan_notes import note, noted
from zebralog.store.scrapers import Scrapers
from zebralog.store.tables import DataFile, Table

PAUSE_SECONDS, BACKLOG_PAUSE_SECONDS = 15.0, 30.0
MOST_JUDGED = 250_000  # requests in one turn, unless one network has more
_MOST_BACKLOG_ROWS, _LEAST_BACKLOG_HALVES = 2_000_000, 4  # in one scan
_COMMIT_SECONDS = 60  # from the time that a file is stamped with until it can be seen, at most
_HALF_MS = 1_800_000
_LAST_HALF = int(datetime(9999, 1, 1, tzinfo=UTC).timestamp()) // 1800
_LIMITS = {"threads": 1, "memory_limit": "400MB"}  # the load comes first
_SUMMED = ("requests", "pages", "assets", "attempts", "misses")
_COUNTS = f"""SELECT ip, id, network, minute // 30 * 30 AS minute,
    {", ".join(f"sum({name})::BIGINT AS {name}" for name in _SUMMED)},
    min(first_ms) AS first_ms, max(last_ms) AS last_ms FROM {{}} GROUP BY ALL"""
_NONE_JUDGED = pl.DataFrame(schema={"network": pl.UInt64, "half": pl.Int64, "requests": pl.Int64, "digest": pl.UInt64})


class Stretch:
    """What it takes to judge the requests of some half hours, which are numbered from the epoch."""

    def __init__(self, first: int, last: int) -> None:
        self.overruled = range((first - 1) * _HALF_MS, (last + 2) * _HALF_MS)  # the hours that hold them
        self.hours = range(first - 2, last + 2)  # all that a finding of that time can come from
        self.read = range((first - 3) * _HALF_MS, (last + 3) * _HALF_MS)

    @contextmanager
    def steps(self, folder: Folder, settings: Settings, stop: Event) -> Iterator[Steps]:
        since, until = (datetime.fromtimestamp(ms // 1000, UTC) for ms in (self.read.start, self.read.stop))
        steps, is_done = Steps(folder, settings, Selection(since, until), self.hours, _LIMITS), Event()

        def interrupt_once_stopped() -> None:
            while not is_done.wait(0.1):
                if stop.is_set():
                    with suppress(duckdb.ConnectionException):
                        steps.db.interrupt()

        Thread(target=interrupt_once_stopped, daemon=True).start()
        try:
            with query_faults(), steps.db:
                yield steps
        finally:
            is_done.set()


class RecentScans:
    """Counts each file once, and looks closely only at the networks whose counts have changed and could be listed."""

    def __init__(self, folder: Folder, clock: Callable[[], float] = time.time) -> None:
        self._folder, self._clock = folder, clock
        self._start_afresh(None)

    def _start_afresh(self, basis: object) -> None:
        self._basis, self._judged = basis, _NONE_JUDGED
        self._settled = set[DataFile]()
        self._counts: list[pl.DataFrame] = []  # of the settled files

    def run(self, stop: Event) -> float | None:
        """Returns 0 if networks are still waiting."""
        folder, now = self._folder, self._clock()
        stretch, is_waiting = Stretch(_first_recent(now), _LAST_HALF), False
        if any(overlaps(file, stretch.read) for file in _files(folder)):
            settings = folder.settings()
            with stretch.steps(folder, settings, stop) as steps:
                self._count(steps, stretch)
                is_waiting = self._judge(steps, stretch, Scrapers(folder, settings))
        else:
            self._start_afresh(None)
        note(folder, "last_scan", now)
        return 0 if is_waiting else None

    def _count(self, steps: Steps, stretch: Stretch) -> None:
        """Makes `minutes` and `addresses`. Small files will be merged, so they are counted anew each time."""
        session = steps.session
        variables = [each.variables | {HAS_SCANNED: True} for each in session.contents.values()]  # no count reads it
        basis = session.settings, self._folder.rules().version, variables
        settled = {file for file in steps.files if file.rows >= SMALL_IN_PASSING}
        if basis != self._basis or any(overlaps(file, stretch.read) for file in self._settled - settled):
            self._start_afresh(basis)

        def counts(files: set[DataFile]) -> pl.DataFrame:
            steps.read_only(files.__contains__)
            steps.count()
            return Answer(session, _COUNTS.format("minutes JOIN addresses USING (id)")).frame()

        if new := settled - self._settled:
            together = pl.concat([*self._counts, counts(new)]).filter(pl.col("last_ms") >= stretch.read.start)
            totals = pl.sum(*_SUMMED), pl.min("first_ms"), pl.max("last_ms")
            self._counts = [together.group_by("ip", "id", "network", "minute").agg(totals)]
        self._settled = settled
        add_frames(session, {"counts": pl.concat([*self._counts, counts({*steps.files} - settled)])})
        steps.db.execute(
            f"""CREATE OR REPLACE TABLE minutes AS
                {_COUNTS.format(f"counts WHERE last_ms >= {stretch.read.start}")};
            CREATE OR REPLACE TABLE addresses AS SELECT DISTINCT id, ip, network FROM minutes;
            ALTER TABLE minutes DROP ip; ALTER TABLE minutes DROP network; DROP TABLE counts"""
        )

    def _judge(self, steps: Steps, stretch: Stretch, scrapers: Scrapers) -> bool:
        db, overruled = steps.db, stretch.overruled
        listed = pl.DataFrame({"ip": scrapers.found_since(overruled.start)}, {"ip": pl.String})
        add_frames(steps.session, {"judged": self._judged, "listed": listed})
        db.execute("SET VARIABLE most_requests = ?", [MOST_JUDGED])
        steps.run("site", "candidates", "due")
        judged = Answer(steps.session, "FROM now_judged").frame()
        is_waiting = bool(db.execute("FROM changed ANTI JOIN due USING (network) LIMIT 1").fetchall())
        if chosen := dict(db.execute("FROM chosen").fetchall()):
            span = range(min(filter(None, chosen.values()), default=stretch.read.start), stretch.read.stop)
            steps.read_only(lambda file: overlaps(file, span))
            steps.keep_only("chosen")
            steps.count()
            scrapers.replace(steps.judge(), overruled.start, overruled.stop, chosen)
        self._judged = judged
        return is_waiting


class BacklogScans:
    """Of the half hours for which files have come too late for `RecentScans`, the latest first."""

    def __init__(self, folder: Folder, clock: Callable[[], float] = time.time) -> None:
        self._folder, self._clock = folder, clock
        self._started = time.time()  # what a store held before its first follower is left to `zebra bots scan`
        self._seen: set[DataFile] | None = None

    def run(self, stop: Event) -> None:
        folder, looked, first_recent = self._folder, time.time(), _first_recent(self._clock())
        files, saved = _files(folder), noted(folder, "backlog") or {"since": self._started, "halves": []}
        seen = {file for file in files if file.added < saved["since"]} if self._seen is None else self._seen
        halves = {half for file in files - seen for half in _halves(file) if half < first_recent}
        waiting = sorted({*halves, *saved["halves"]})
        since = max(saved["since"], looked - _COMMIT_SECONDS)
        note(folder, "backlog", {"since": since, "halves": waiting})
        self._seen = files
        while waiting and not stop.is_set():
            taken = _latest_batch(waiting, files)
            stretch, settings = Stretch(taken[0], taken[-1]), folder.settings()
            with stretch.steps(folder, settings, stop) as steps:
                found = steps.findings()
            Scrapers(folder, settings).replace(found, stretch.overruled.start, stretch.overruled.stop)
            del waiting[-len(taken) :]
            note(folder, "backlog", {"since": since, "halves": waiting})


def scan_jobs(folder: Folder) -> list[PeriodicJob]:
    """A thread for each, so that a month of old logs delays no block."""
    return [
        _job("scanning for scrapers", "recent-scans", RecentScans(folder).run, PAUSE_SECONDS, folder),
        _job(
            "scanning older logs for scrapers", "backlog-scans", BacklogScans(folder).run, BACKLOG_PAUSE_SECONDS, folder
        ),
    ]


def _job(name: str, lock_name: str, scan: Callable[[Event], float | None], pause: float, folder: Folder) -> PeriodicJob:
    held: list[object] = []

    def run(stop: Event) -> float | None:
        """Of several processes, the first to take the lock scans for as long as it lives."""
        if not (folder.exists() and os.access(folder.path, os.W_OK) and folder.settings().bots.follow):
            return None
        if not held:
            try:
                held.append(lock(folder, lock_name).acquire(blocking=False))
            except Timeout:
                return 0
        return scan(stop)

    return PeriodicJob(name, run, pause)


def _first_recent(now: float) -> int:
    return int(now * 1000) // _HALF_MS - 1


def _files(folder: Folder) -> set[DataFile]:
    return {file for name in SCANNED for file in Table(folder.storage, name).files() if file.day}


def _halves(file: DataFile) -> range:
    """A file without statistics may have any of its day's."""
    start = int(datetime.fromisoformat(f"{file.day}T00:00Z").timestamp()) * 1000
    first, last = file.first_ms or start, file.last_ms or start + 86_399_999
    return range(max(first // _HALF_MS, 0), last // _HALF_MS + 1)


def _latest_batch(waiting: list[int], files: set[DataFile]) -> list[int]:
    """As many half hours as fit one scan, with no long gap among them."""
    count = 1
    while count < len(waiting) and waiting[-count] - waiting[-count - 1] <= _LEAST_BACKLOG_HALVES:
        span = range(waiting[-count - 1] * _HALF_MS, (waiting[-1] + 1) * _HALF_MS)
        if count >= _LEAST_BACKLOG_HALVES and sum(f.rows for f in files if overlaps(f, span)) > _MOST_BACKLOG_ROWS:
            break
        count += 1
    return waiting[-count:]
