"""A load, from paths to its summary: in one round, or in round after round while it follows."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from threading import Event, Thread
from typing import TYPE_CHECKING

from zebralog.core.errors import UsageError, ZebraError
from zebralog.ingest.blocks import Target
from zebralog.ingest.dedup.migration import add_missing_times
from zebralog.ingest.dedup.settling import Deduplication
from zebralog.ingest.misreading import misread_for_good
from zebralog.ingest.options import Options
from zebralog.ingest.pipeline import Pipeline, Threads, Workers
from zebralog.ingest.sources.feeds import Feed, Round, StoppedError, Supplies, UnreachableError
from zebralog.ingest.sources.files import Files
from zebralog.ingest.sources.inputs import Labels
from zebralog.ingest.sources.servers import is_url, server_feeds
from zebralog.ingest.summary import Observer, Summary
from zebralog.io.inputs import ChangedError
from zebralog.io.lines import line_encoding
from zebralog.io.s3 import is_s3, require_client
from zebralog.store.folder import Folder
from zebralog.store.forgotten import Forgotten
from zebralog.store.ledger import Failure, LoadRecord
from zebralog.store.replaced import delete_replaced
from zebralog.store.writer import Writer, writing

if TYPE_CHECKING:
    from zebralog.io.cluster.standby import Standby

TICK_SECONDS = 0.5
TIDY_SECONDS, _QUIET_SECONDS = 5.0, 60.0
LONGEST_PAUSE_SECONDS = 30.0

Chore = Callable[[Writer], bool]  # a little work between rounds; returns whether there is more


def load(folder: Folder, paths: Sequence[str], options: Options, observer: Observer, address: str | None) -> Summary:
    """On the cluster at `address`, if there is one."""
    with _feeds(folder, paths, options, following=False) as feeds:
        if not address:
            return _round(folder, feeds, options, observer, lambda: False)
        from zebralog.ingest.distributed.files import remote_supplies
        from zebralog.ingest.distributed.workers import ClusterWorkers
        from zebralog.io.cluster.connection import connect

        with connect(address) as cluster:
            workers = ClusterWorkers(cluster, folder.path)
            supplies = partial(remote_supplies, workers)
            return _round(folder, feeds, options, observer, lambda: False, workers=workers, supplies=supplies)


@dataclass
class _Followed:
    """A feed with its own back-off, so that one that fails holds up no other."""

    feed: Feed
    is_first: bool = True
    pause: float = 0.0
    next_try: float = 0.0
    answer: Future[bool] | None = None

    def is_ready(self, aside: Executor) -> bool:
        if not (self.pause or self.feed.is_asked_aside):
            return self.is_first or self.feed.has_more()
        if time.monotonic() < self.next_try:
            return False
        self.answer = self.answer or self._ask(aside)  # a server that is down is slow to say so
        if not self.answer.done():
            return False
        answer, self.answer = self.answer, None
        if not (is_ready := answer.result() or self.is_first):
            self.pause = 0.0
        return is_ready

    def _ask(self, aside: Executor) -> Future[bool]:
        if not self.feed.is_asked_aside:
            return aside.submit(self.feed.has_more)
        answer = Future[bool]()

        def ask() -> None:
            try:
                answer.set_result(self.feed.has_more())
            except BaseException as error:
                answer.set_exception(error)

        Thread(target=ask, daemon=True).start()  # unlike a pool's, it does not hold up the end of the command
        return answer

    def failed(self, error: ZebraError, observer: Observer) -> None:
        may_pass = isinstance(error, UnreachableError | ChangedError)
        if isinstance(error, UsageError) or (self.is_first and not may_pass):
            raise error
        self.pause = min(max(self.pause, TICK_SECONDS) * 2, LONGEST_PAUSE_SECONDS)
        self.next_try = time.monotonic() + self.pause
        observer.retrying(error, self.pause)


def follow(
    folder: Folder,
    paths: Sequence[str],
    options: Options,
    observer: Observer,
    stop: Event,
    tidy: Chore,
    address: str | None = None,
) -> Summary:
    """The writer's lock is held only during a round, so other loads get their turn."""
    if options.again:
        raise UsageError("--again cannot be used while following", "load with --again first, then follow")
    total, last_round, next_tidy = Summary(), 0.0, math.inf
    with (
        _feeds(folder, paths, options, following=True) as feeds,
        _standby(address, observer) as standby,
        ThreadPoolExecutor() as aside,
    ):
        followed = [_Followed(feed) for feed in feeds]
        while not stop.is_set():
            summaries = []
            if standby:
                standby.report()
            for each in followed:
                try:
                    if each.is_ready(aside):
                        shared = _sharing(standby, folder)
                        summary = _round(folder, [each.feed], options, observer, stop.is_set, each.is_first, *shared)
                        summaries.append(summary)
                        each.is_first, each.pause = False, 0.0
                except ZebraError as error:
                    each.failed(error, observer)
            for summary in summaries:
                total.add(summary)
                last_round, next_tidy = time.monotonic(), min(next_tidy, time.monotonic() + TIDY_SECONDS)
                observer.loaded(summary)
            if time.monotonic() >= next_tidy:
                is_busy = _tidy(folder, observer, stop, tidy) or time.monotonic() - last_round < _QUIET_SECONDS
                next_tidy = time.monotonic() + (TIDY_SECONDS if is_busy else _QUIET_SECONDS)
            stop.wait(TICK_SECONDS)
    return total


@contextmanager
def _standby(address: str | None, observer: Observer) -> Iterator["Standby | None"]:
    if not address:
        yield None
        return
    from zebralog.io.cluster.standby import Standby

    with closing(Standby(address, observer.retrying)) as standby:
        standby.wait_for_first_try()
        yield standby


def _sharing(standby: "Standby | None", folder: Folder) -> tuple[Workers | None, Supplies | None]:
    if not standby:
        return None, None
    from zebralog.ingest.distributed.following import FollowerWorkers

    workers = FollowerWorkers(standby, folder.path)
    return workers, workers.supplies


@contextmanager
def _feeds(folder: Folder, paths: Sequence[str], options: Options, *, following: bool) -> Iterator[list[Feed]]:
    with ExitStack() as stack:
        urls = [path for path in paths if is_url(path)]
        paths = [path for path in paths if path not in urls]
        feeds = [stack.enter_context(closing(feed)) for feed in server_feeds(urls, options)]
        if following and any(map(is_s3, paths)):
            require_client()
            from zebralog.ingest.sources.polling import PolledObjects

            labels = Labels(paths, options.label)
            feeds += [stack.enter_context(closing(PolledObjects(url, labels, options))) for url in filter(is_s3, paths)]
            paths = [path for path in paths if not is_s3(path)]
        if paths and following:
            from zebralog.ingest.sources.watching import WatchedFiles

            feeds.append(stack.enter_context(closing(WatchedFiles(paths, folder.path, options))))
        elif paths:
            feeds.append(Files(paths))
        yield feeds


def _round(
    folder: Folder,
    feeds: Sequence[Feed],
    options: Options,
    observer: Observer,
    is_stopped: Callable[[], bool],
    always_noted: bool = True,
    workers: Workers | None = None,
    supplies: Supplies | None = None,
) -> Summary:
    summary, upkeep = Summary(), folder.settings().tidy
    identities = {name: dataset.identity for name, dataset in options.catalog.items()}
    target = Target(folder.storage, identities, line_encoding(options.encoding), upkeep.first_day())
    workers = workers or Threads()
    with (
        suppress(StoppedError),
        writing(folder, lambda: _waiting(observer, is_stopped)) as writer,
        workers.working(target, summary.tally),
    ):
        target = replace(target, forgotten=Forgotten.read(folder, options.anonymize))
        deduplication = Deduplication(writer, summary, as_copy=options.as_copy)
        pipeline = Pipeline(writer, target, summary.tally, deduplication, workers)
        if options.anonymize:
            folder.note_anonymized()
        add_missing_times(writer)
        started = time.monotonic()
        round = Round(pipeline, options, summary, observer, is_stopped, supplies)
        with suppress(StoppedError):
            for feed in feeds:
                try:
                    feed.read(round)
                except UnreachableError as error:
                    if len(feeds) == 1:
                        raise
                    summary.problems.append(error)  # the other inputs are still loaded
        pipeline.settle()
        pipeline.deduplication.finish()
        summary.problems += misread_for_good(summary.tally, options)
        summary.seconds = time.monotonic() - started
        if always_noted or summary.read or summary.problems:
            counts = summary.loaded, summary.rejected, summary.skipped, len(summary.problems)
            finished = datetime.now(UTC).isoformat()
            writer.ledger.note_load(LoadRecord(finished, summary.seconds, summary.files, *counts))
            writer.ledger.note_failures(_failure(finished, problem) for problem in summary.problems)
        pipeline.commit()
        summary.notes += pipeline.columns.finish()
        for feed in feeds:
            feed.committed()
        delete_replaced(writer, upkeep.grace_seconds)
    return summary


def _failure(noted: str, problem: ZebraError) -> Failure:
    """Without the line of the log that a cause may quote below it, which `forget` would not reach."""
    texts = problem.place or "", problem.cause.partition("\n")[0], problem.remedy or ""
    return Failure(noted, *(text.encode(errors="backslashreplace").decode() for text in texts))


def _tidy(folder: Folder, observer: Observer, stop: Event, tidy: Chore) -> bool:
    try:
        with suppress(StoppedError), writing(folder, lambda: _waiting(observer, stop.is_set)) as writer:
            return tidy(writer)
    except UsageError:
        raise
    except ZebraError as error:
        observer.retrying(error, _QUIET_SECONDS)
    return False


def _waiting(observer: Observer, is_stopped: Callable[[], bool]) -> None:
    if is_stopped():
        raise StoppedError
    observer.waiting()
