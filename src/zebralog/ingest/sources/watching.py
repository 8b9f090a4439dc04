"""Files that appear, grow and rotate while a load follows them."""

import glob
import os
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from threading import Event, Lock, Thread
from typing import IO

import watchfiles

from zebralog.core.errors import UsageError, ZebraError
from zebralog.ingest.options import Options
from zebralog.ingest.sources.feeds import Feed, Round
from zebralog.ingest.sources.files import check_new_label
from zebralog.ingest.sources.inputs import Labels, as_glob, describe, find_inputs, written_at
from zebralog.ingest.sources.markers import MARKER, is_marked
from zebralog.ingest.sources.tails import Ahead, Tails
from zebralog.io.inputs import ChangedError, Input
from zebralog.store.ledger import Ledger

SETTLED_SECONDS = 2.0  # until then, a last line without an end, or a cut archive, is taken to be still in the writing
_SCAN_SHARE = 0.005  # of the time, for full scans: they find what a network file system does not announce


class WatchedFiles(Feed):
    def __init__(self, paths: Sequence[str], store: Path, options: Options) -> None:
        if any(path == "-" or Path(path).is_fifo() for path in paths):
            raise UsageError("a pipe cannot be followed", "follow the files themselves, or load it without --follow")
        self._labels, paths = Labels(paths, options.label), [*map(as_glob, paths)]
        self._paths, self._store, self._options = paths, store, options
        self._given = [os.path.abspath(os.path.expanduser(path)) for path in paths]  # noqa: PTH100, PTH111
        self._seen: dict[str, str | None] = {}  # signatures
        self._tails = Tails()
        self._due: dict[str, tuple[Input, bool]] = {}  # and whether only a known source's continuation is wanted
        self._read: dict[str, str | None] = {}
        self._unsettled: dict[str, tuple[str | None, float]] = {}  # with the signature, and since when it has had it
        self._problems: list[ZebraError] = []
        self._said: set[str] = set()
        self._said_once: set[str] = set()  # a file that keeps growing keeps its fault
        self._changes: set[str] = set()
        self._changes_lock, self._closed = Lock(), Event()
        self._next_scan, self._began = 0.0, time.time()
        self._since: dict[str, float] = {}  # when each path was first followed
        self._listener = Thread(target=self._listen, daemon=True)
        self._listener.start()

    def close(self) -> None:
        self._closed.set()
        self._listener.join()

    def has_more(self) -> bool:
        with self._changes_lock:
            changed, self._changes = self._changes | self._unsettled.keys(), set()
        for path in changed:
            self._consider(path)
        if time.monotonic() >= self._next_scan or any(self._is_new_folder(path) for path in changed):
            self._scan()
        return bool(self._due or self._problems)

    def read(self, round: Round) -> None:
        if not self._next_scan:
            self._scan()
        self._read = {}
        round.summary.problems += self._problems
        ledger, due = round.pipeline.writer.ledger, []
        self._since = {
            given: ledger.followed_since(given, partial(self._last_seen, given, ledger)) for given in self._given
        }
        for item, only_known in self._due.values():
            if ledger.is_unchanged(item.label, item.name, item.signature, round.options.datasets):
                self._read[item.name] = item.signature
            else:
                due.append((item, only_known))
        round.summary.unchanged_files += len(self._read)
        round.summary.files += len(self._due)
        round.observer.started(sum(item.size or 0 for item, _ in due))
        ahead = self._tails.read_ahead([item for item, only_known in due if not only_known], self._is_settled, round)
        for item, only_known in sorted(due, key=lambda pair: not pair[1]):  # a rotated file's rest comes first
            self._load(item, only_known, round, None if only_known else next(ahead))
            self._read[item.name] = item.signature

    def committed(self) -> None:
        self._seen |= self._read
        self._due = {name: due for name, due in self._due.items() if name not in self._read}
        self._problems = []

    def _followed_since(self, path: str) -> float:
        """A rotated file that was written since then is wanted, however long no follower ran."""
        return min(
            (since for given, since in self._since.items() if _covers(_rotated(given), path)), default=self._began
        )

    def _last_seen(self, given: str, ledger: Ledger) -> float:
        """A file that was loaded before it was followed counts from then."""
        return min([self._began, *(written_at(each) for path, each in ledger.signatures() if _covers(given, path))])

    def _listen(self) -> None:
        """The system's notices only make a change known sooner than the next scan would."""
        deep, flat = set[str](), set[str]()
        for path in self._given:
            start = re.split(r"[*?[]", path)[0]
            is_deep = Path(path).is_dir() or os.sep in path[len(start) :] or "**" in path
            (deep if is_deep else flat).add(path if Path(path).is_dir() else os.path.dirname(start))  # noqa: PTH120
        with suppress(OSError, RuntimeError):
            for changes in watchfiles.watch(
                *(folder for folder in deep | flat if Path(folder).is_dir()),
                watch_filter=None,
                debounce=250,
                step=100,
                stop_event=self._closed,
                recursive=bool(deep),
                ignore_permission_denied=True,
            ):
                with self._changes_lock:
                    self._changes.update(path for _, path in changes if not Path(path).is_relative_to(self._store))

    def _scan(self) -> None:
        started, problems = time.thread_time(), list[ZebraError]()
        found = {
            item.name: (item, False)
            for item in find_inputs(self._paths, self._store, problems, self._options.settings.s3)
        }
        for path in self._given:
            for sibling in () if Path(path).is_dir() else glob.glob(_rotated(path)):  # noqa: PTH207
                with suppress(OSError):
                    if item := describe(Path(sibling), named=False):
                        found.setdefault(item.name, (item, True))
        self._seen = {name: signature for name, signature in self._seen.items() if name in found}
        for item, only_known in found.values():
            self._offer(item, only_known)
        self._problems += [problem for problem in problems if str(problem) not in self._said]
        self._said = set(map(str, problems))
        self._next_scan = time.monotonic() + max(1, (time.thread_time() - started) / _SCAN_SHARE)

    def _is_new_folder(self, path: str) -> bool:
        return Path(path).is_dir() and any(
            Path(path).is_relative_to(re.split(r"[*?[]", g)[0]) and path != g for g in self._given
        )

    def _consider(self, path: str) -> None:
        file = Path(path)
        if file.suffix.lower() == MARKER:
            for marked in file.parent.glob(f"{glob.escape(file.stem)}*"):
                if marked.suffix.lower() != MARKER:
                    self._consider(str(marked))
        is_wanted = any(_covers(given, path) for given in self._given)
        if is_wanted or any(_covers(_rotated(given), path) for given in self._given):
            try:
                if item := describe(file, named=path in self._given and file.is_file()):
                    self._offer(item, not is_wanted)
            except OSError:
                self._unsettled.pop(path, None)

    def _offer(self, item: Input, only_known: bool) -> None:
        signature, since = self._unsettled.get(item.name, (None, 0))
        has_settled = signature == item.signature and time.monotonic() - since >= SETTLED_SECONDS
        is_new = self._seen.get(item.name) != item.signature
        if (is_new or has_settled) and (not self._options.wait_for_marker or is_marked(item)):
            self._due[item.name] = self._labels.put_on(item), only_known

    def _is_settled(self, file: IO[bytes]) -> bool:
        return self._options.wait_for_marker or time.time() - os.fstat(file.fileno()).st_mtime >= SETTLED_SECONDS

    def _load(self, item: Input, only_known: bool, round: Round, ahead: Ahead | None) -> None:
        try:
            check_new_label(item, round)
        except ZebraError as refusal:  # said at once, since a busy log never settles
            if str(refusal) not in self._said_once:
                round.summary.problems.append(refusal)
            self._said_once.add(str(refusal))
            return
        signature, since = self._unsettled.pop(item.name, (None, 0))
        since = since if signature == item.signature else time.monotonic()
        has_settled = time.monotonic() - since >= SETTLED_SECONDS or self._options.wait_for_marker
        try:
            with item.open() as file:
                has_settled |= self._is_settled(file)
                only_known &= os.fstat(file.fileno()).st_mtime < self._followed_since(item.name)
                is_whole = self._tails.load(file, item, only_known, has_settled, round, ahead)
        except FileNotFoundError:
            return  # rotated just now, and met again under its new name
        except (ZebraError, OSError) as raised:
            error = (
                raised if isinstance(raised, ZebraError) else ZebraError(f"cannot be read: {raised}", place=item.name)
            )
            if error.place != item.name or (isinstance(raised, OSError) and raised.filename != item.name):
                raise
            is_whole = has_settled and not isinstance(error, ChangedError)
            if is_whole and not only_known and str(error) not in self._said_once:
                self._said_once.add(str(error))
                round.summary.problems.append(error)
        if not is_whole:
            self._unsettled[item.name] = item.signature, since


def _rotated(given: str) -> str:
    """Where a rotation may put a file's last lines, such as access.log.1."""
    return f"{glob.escape(given) if Path(given).exists() else given}[._-]*"


def _covers(given: str, path: str) -> bool:
    if Path(given).is_dir():
        return Path(path).is_relative_to(given) and not any(
            p.startswith(".") for p in Path(path).relative_to(given).parts
        )
    same_depth = "**" in given or given.count(os.sep) == path.count(os.sep)
    return given == path or (
        same_depth and not Path(path).name.startswith(".") and fnmatch(path, given.replace(f"**{os.sep}", "*"))
    )
