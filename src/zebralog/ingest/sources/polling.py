"""Objects that arrive in a bucket while a load follows them."""

import errno
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from threading import Event

from zebralog.core.errors import ZebraError
from zebralog.ingest.options import Options
from zebralog.ingest.sources.feeds import Feed, Round, UnreachableError
from zebralog.ingest.sources.files import check_new_label, note_wholly_rejected
from zebralog.ingest.sources.inputs import Labels, as_glob
from zebralog.ingest.sources.markers import MARKER, is_marked
from zebralog.ingest.sources.objects import ObjectSet, as_input
from zebralog.ingest.sources.reading import Reading
from zebralog.io.inputs import ChangedError, Input, unreadable
from zebralog.io.s3 import OutageError
from zebralog.io.s3.bucket import Object
from zebralog.io.s3.pages import Pages


@dataclass
class _Refused:
    """An object that could not be read. Its permissions may be mended, or it may be restored from an archive."""

    item: Input
    pause: float
    next_try: float


class PolledObjects(Feed):
    is_asked_aside = True

    def __init__(self, url: str, labels: Labels, options: Options) -> None:
        self._objects, self._labels = ObjectSet(as_glob(url), options.settings.s3), labels
        self._poll_seconds, self._wait_for_marker = options.settings.s3.poll_seconds, options.wait_for_marker
        self._pages = Pages(self._objects.bucket, self._objects.folder, self._objects.has)
        self._due: dict[str, Input] = {}
        self._read: list[str] = []
        self._refused: dict[str, _Refused] = {}
        self._refusals: dict[str, _Refused] = {}  # of this round
        self._unmarked: dict[str, Input] = {}
        self._unchecked: set[str] = set()  # those of them whose marker may have been listed before they were
        self._markers: set[str] = set()  # listed since they were last checked
        self._problems: list[ZebraError] = []
        self._named: Object | None = None
        self._is_prefix = self._has_polled = False
        self._next_poll, self._closed = 0.0, Event()

    def close(self) -> None:
        self._closed.set()

    def has_more(self) -> bool:
        if (now := time.monotonic()) >= self._next_poll:
            try:
                self._poll()
            except OSError as error:
                fault = unreadable(self._objects.url, error)
                raise (UnreachableError(*fault.args) if isinstance(error, OutageError) else fault) from None
            self._due = {name: each.item for name, each in self._refused.items() if now >= each.next_try} | self._due
            self._next_poll = now + self._poll_seconds
        return bool(self._due or self._problems)

    def _poll(self) -> None:
        for item in self._arrivals():
            if self._closed.is_set():
                return
            self._refused.pop(item.name, None)
            if self._wait_for_marker:
                self._unmarked[item.name] = self._labels.put_on(item)
                if self._has_polled or item.named:  # the first listing is whole
                    self._unchecked.add(item.name)
            else:
                self._due[item.name] = self._labels.put_on(item)
        self._release_marked()
        if not (self._has_polled or self._is_prefix or self._named):
            remedy = "check the URL, unless the first is still to come"
            self._problems.append(ZebraError("has no object yet", remedy, self._objects.url))
        self._has_polled = True

    def _arrivals(self) -> Iterator[Input]:
        if not self._is_prefix and (named := self._objects.named()) and named.size:
            if named != self._named:
                yield as_input(named, named=True)
            self._named = named
            self._unchecked |= self._unmarked.keys()  # no listing will show its marker
            return
        for each in self._pages.poll():
            if self._wait_for_marker and each.key.lower().endswith(MARKER):
                self._markers.add(each.url)
            elif each.size and self._objects.has(each):
                self._is_prefix = True
                yield as_input(each, named=False)

    def _release_marked(self) -> None:
        for name, item in list(self._unmarked.items()):
            is_listed = is_marked(item, self._markers.__contains__)
            if is_listed or (name in self._unchecked and is_marked(item, self._exists)):
                self._due[name] = self._unmarked.pop(name)
            self._unchecked.discard(name)
        self._markers.clear()

    def _exists(self, url: str) -> bool:
        return bool(self._objects.bucket.find(url.split("/", 3)[3]))

    def read(self, round: Round) -> None:
        ledger, changed = round.pipeline.writer.ledger, list[Input]()
        self._read, self._refusals = [], {}
        round.summary.problems += self._problems
        for name, item in sorted(self._due.items()):
            if ledger.is_unchanged(item.label, name, item.signature, round.options.datasets):
                self._read.append(name)
            else:
                changed.append(item)
        round.summary.files += len(self._due)
        round.summary.unchanged_files += len(self._read)
        round.observer.started(sum(item.size or 0 for item in changed))
        for item, supply in round.supplied(changed):
            try:
                check_new_label(item, round)
                Reading(item, round, supply=supply).load()
            except ZebraError as error:
                self._failed(item, error, round)
            self._read.append(item.name)
        note_wholly_rejected(round)

    def _failed(self, item: Input, error: ZebraError, round: Round) -> None:
        cause = error.__cause__
        if error.place != item.name:
            self._next_poll = 0  # so that no round waits for a server that does not answer
            raise UnreachableError(*error.args) if isinstance(cause, OutageError) else error
        if isinstance(cause, OSError) and cause.errno in (errno.ENOENT, errno.ESTALE):  # servers differ
            with suppress(OSError):
                if not self._exists(item.name):
                    remedy = "keep objects for longer"
                    round.summary.problems.append(ZebraError("was deleted before it was loaded", remedy, item.name))
            return  # a listing will show any that has replaced it
        earlier = self._refused.get(item.name)
        if isinstance(cause, PermissionError) or isinstance(error, ChangedError):
            pause = 2 * earlier.pause if earlier else self._poll_seconds
            self._refusals[item.name] = _Refused(item, pause, time.monotonic() + pause)
        if not earlier and not isinstance(error, ChangedError):
            round.summary.problems.append(error)

    def committed(self) -> None:
        for name in self._read:
            del self._due[name]
            self._refused.pop(name, None)
        self._refused |= self._refusals
        self._read, self._problems = [], []
