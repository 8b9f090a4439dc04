"""Has the cache updated beside a server or a follower, by a process that yields the processor and frees its memory."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Thread

from zebralog.core.errors import ZebraError
from zebralog.datasets import catalog_of
from zebralog.maintenance.jobs import marks_of
from zebralog.maintenance.tidying import tidy_in_passing
from zebralog.store.cache import cache_folder
from zebralog.store.folder import Folder
from zebralog.store.tables import Table
from zebralog.store.writer import Writer

REST_SECONDS = 60.0
_RESTS_AFTER_WASTE = 10  # times as long as a run that failed or found no room


def needs_cache(folder: Folder) -> bool:
    """A small store does not, and is spared the start of DuckDB."""
    if cache_folder(folder.path).exists():
        return True
    settings, tables = folder.settings().cache, (Table(folder.storage, name) for name in catalog_of(folder.path))
    sizes = (sum(file.rows for file in table.files()) for table in tables)
    return folder.exists() and bool(settings.disk_mb) and any(rows >= settings.least_rows for rows in sizes)


class CacheKeeper:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._process: subprocess.Popen[bytes] | None = None
        self._running = ExitStack()
        self._started = self._next_look = 0.0
        self._seen: object = None

    def nudge(self) -> None:
        """Starts an update, if none is running and the store has changed. It never waits."""
        now = time.monotonic()
        if self._process:
            if (status := self._process.poll()) is None:
                return
            wasted = now - self._started if status else 0
            self._next_look = now + max(REST_SECONDS, _RESTS_AFTER_WASTE * wasted)
            self.stop()
        if now < self._next_look or (marks := self._marks()) == self._seen:
            return
        self._seen, self._started, self._next_look = marks, now, now + REST_SECONDS / 10
        with suppress(ZebraError, OSError):  # a load or a page says what is wrong with the store
            if needs_cache(self._folder):
                self._start()

    def _start(self) -> None:
        # It may be killed, so the rows that it has put aside on disk are deleted from here.
        scratch = self._running.enter_context(TemporaryDirectory(prefix="zebra-", ignore_cleanup_errors=True))
        command, quiet = [sys.executable, "-P", "-m", __name__, str(self._folder.path)], subprocess.DEVNULL
        environment = os.environ | {"TMPDIR": scratch}
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, env=environment)
        self._running.enter_context(self._process)
        self._running.callback(self._process.kill)

    def tidy_first(self, writer: Writer) -> bool:
        """A follower's chore. Files are copied once none is left to merge; returns whether one is."""
        if not (has_more := tidy_in_passing(writer)):
            self.nudge()
        return has_more

    def stop(self) -> None:
        """What it leaves unfinished is deleted by the next update."""
        self._running.close()
        self._process = None

    def _marks(self) -> object:
        times = []
        for path in cache_folder(self._folder.path).glob("*"):
            with suppress(OSError):
                times.append(path.stat().st_mtime_ns)
        return times, marks_of(self._folder), datetime.now(UTC).date()


@contextmanager
def keeping_cache(folder: Folder) -> Iterator[CacheKeeper]:
    keeper = CacheKeeper(folder)
    try:
        yield keeper
    finally:
        keeper.stop()


def _update(store: Path) -> None:
    def end_with_the_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    if hasattr(os, "nice"):
        os.nice(19)  # before any thread starts, since on Linux each has its own
    Thread(target=end_with_the_parent, daemon=True).start()
    from zebralog.maintenance.caching import update_cache

    done = update_cache(Folder(store), in_passing=True)
    sys.exit(bool(done.faults or done.rows_left_out))


if __name__ == "__main__":
    _update(Path(sys.argv[1]))
