"""A follower's workers. The cluster gets what is worth sending, and this machine does whatever the cluster does not."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any, TypeVar

from zebralog.ingest.blocks import Piece, Staged, Target
from zebralog.ingest.distributed import tasks
from zebralog.ingest.distributed.files import plain_size, remote_supplies
from zebralog.ingest.distributed.workers import ClusterWorkers, first_result
from zebralog.ingest.pipeline import Threads
from zebralog.ingest.sources.feeds import Round, Supply
from zebralog.ingest.summary import Summary, Tally
from zebralog.io.cluster.standby import Standby
from zebralog.io.inputs import ChangedError, Input

LEAST_SENT_BYTES = 8 << 20  # less is parsed here in about the time that it takes to send

Result = TypeVar("Result")


class FollowerWorkers:
    """The pipeline's `Workers`, for one round. A small round exchanges no message with the cluster."""

    def __init__(self, standby: Standby, store: Path) -> None:
        self._standby, self._store, self._here = standby, store, Threads()
        self._joined: ClusterWorkers | None = None
        self._counted: tuple[Summary, int | None] = Summary(), None

    @contextmanager
    def working(self, target: Target, tally: Tally) -> Iterator[None]:
        self._target, self._tally = target, tally
        with self._here.working(target, tally):
            yield
        if remote := self._remote():
            with self._dropping(remote):
                remote.finish()

    def supplies(self, inputs: Sequence[Input], round: Round) -> Iterator[Supply | None]:
        self._counted = round.summary, None
        if sum(plain_size(item.name, item.size or 0) for item in inputs) >= LEAST_SENT_BYTES and self._join():
            return remote_supplies(self, inputs, round, is_followed=True)
        return repeat(None, len(inputs))

    def count(self, summary: Summary, total_bytes: int | None) -> None:
        self._counted = summary, total_bytes
        if self._joined:
            self._joined.count(summary, total_bytes)

    @property
    def threads(self) -> int:
        return remote.threads if (remote := self._remote()) else 1

    def all_see(self, span: tasks.Span) -> bool:
        return self._shared(lambda remote: partial(remote.all_see, span), lambda: False)()

    def run(self, function: Callable[..., Result], *arguments: Any) -> Callable[[], Result]:
        return self._shared(lambda remote: remote.run(function, *arguments), partial(function, *arguments))

    def start(self, block: Sequence[Any], target: Target) -> Callable[[], list[Staged]]:
        is_read = all(isinstance(item, Piece) for item in block)
        if is_read and (sum(len(piece.data) for piece in block) < LEAST_SENT_BYTES or not self._join()):
            return self._here.start(block, target)
        return self._shared(lambda remote: remote.start(block, target), partial(tasks.stage_here, block, target))

    def room(self, block: Sequence[Any]) -> int:
        return (self._remote() or self._here).room(block)

    def is_commit_due(self, size: int, seconds: float) -> bool:
        self._standby.report()
        if remote := self._remote():
            with self._dropping(remote):
                return remote.is_commit_due(size, seconds)
        return self._here.is_commit_due(size, seconds)

    def _remote(self) -> ClusterWorkers | None:
        return self._joined if self._joined and self._joined.cluster is self._standby.cluster else None

    def _join(self) -> ClusterWorkers | None:
        """A cluster that comes back in the middle of a round is used at once."""
        if not self._remote() and (cluster := self._standby.cluster):
            self._joined = remote = ClusterWorkers(cluster, self._store)
            remote.count(*self._counted)
            with self._dropping(remote):
                remote.begin(self._target, self._tally)
        return self._remote()

    def _shared(
        self, start: Callable[[ClusterWorkers], Callable[[], Result]], here: Callable[[], Result]
    ) -> Callable[[], Result]:
        """A task does no harm when run twice, so one that the cluster loses is done here."""
        wait = None
        if remote := self._join():
            with self._dropping(remote):
                wait = start(remote)

        def result() -> Result:
            if remote and wait and remote is self._remote():
                with self._dropping(remote):
                    return wait()
            return first_result(here)

        return result

    @contextmanager
    def _dropping(self, remote: ClusterWorkers) -> Iterator[None]:
        try:
            yield
        except ChangedError:
            raise
        except Exception as error:  # one that is not the cluster's own comes again when the task is done here
            self._standby.drop(remote.cluster, error)
