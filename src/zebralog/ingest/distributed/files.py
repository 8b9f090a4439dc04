"""Files that workers read themselves. The coordinator sees only each line's hash, and later its time."""

import io
import pickle
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from math import ceil
from pathlib import PurePath
from typing import Any

from zebralog.core.errors import ZebraError
from zebralog.core.model import Parser
from zebralog.ingest.blocks import Origin
from zebralog.ingest.detection import Detected
from zebralog.ingest.distributed import tasks
from zebralog.ingest.distributed.tasks import FrozenState, Order, Span, Survey
from zebralog.ingest.distributed.workers import Readers
from zebralog.ingest.sources.feeds import Round, Supply
from zebralog.io.chunks import Chunk
from zebralog.io.compression import SUFFIXES, compression_of
from zebralog.io.inputs import READ_BYTES, ChangedError, Input, fingerprint_of, total_size
from zebralog.io.lines import line_encoding
from zebralog.store.folder import Folder

SPAN_BYTES = 30 << 20
_MOST_SPANS_A_TASK = 200


@dataclass(frozen=True, kw_only=True)
class _RemoteChunk(Chunk):
    """Its `data` is just its header lines."""

    span: Span
    survey: Survey
    parser: Parser | None  # as it stands at the span's start
    workers: Readers = field(repr=False)

    def lines(self, start: int, stop: int) -> list[bytes]:
        return self.workers.run(tasks.some_lines, self.span, start, stop)() if start < stop else []


@dataclass
class _RemoteSupply:
    round: Round
    workers: Readers
    surveys: Iterator[tuple[Span, Survey]]
    is_followed: bool
    detected: Detected | ZebraError | None = None

    def chunks(self, on_read: Callable[[int], None]) -> Iterator[Chunk]:
        start = 0
        for span, survey in self.surveys:
            on_read(span.stop - span.start)
            self.detected = self.detected or survey.detected
            parser = self.detected.parser if isinstance(self.detected, Detected) else None
            if len(survey.hashes):
                place: dict[str, Any] = {"span": span, "survey": survey, "parser": parser, "workers": self.workers}
                yield _RemoteChunk(survey.headers, survey.hashes, start, survey.open_bytes, **place)
            if survey.damage:
                raise survey.damage
            if isinstance(self.detected, Detected) and survey.headers:
                self.detected = Detected(self.detected.format, list(self.detected.parser.split(survey.headers))[-1][0])
            start += len(survey.hashes)
        if self.is_followed:  # the parser goes on with the lines to come, under the rules of their time
            self.detected = _thawed(self.detected, self.round)

    def hand_over(self, chunk: Chunk, known: int, origin: Origin) -> None:
        assert isinstance(chunk, _RemoteChunk)
        if chunk.parser and known < (lines := len(chunk.hashes)):
            order = Order(chunk.span, chunk.survey.digest, chunk.start, lines, known, chunk.parser, origin)
            # A span of half a block or more makes a task alone.
            self.round.pipeline.gather(order, chunk.survey.size * 2, lines)


def remote_supplies(
    workers: Readers, inputs: Sequence[Input], round: Round, *, is_followed: bool = False
) -> Iterator[Supply | None]:
    plans = _Plans(workers, round)
    surveys = _surveyed((span for item in inputs for span in plans.spans(item)), workers, round)
    workers.count(round.summary, total_size(inputs))
    for item in inputs:
        own = (next(surveys) for _ in plans.spans(item))
        first = next(own, None)
        if first and first[1] and _can_workers_read(first[1].detected, round):
            yield _RemoteSupply(round, workers, _seen(first, own, round), is_followed)
        else:  # a pipe, a blank start, or a file that not all workers see or can read: its blocks are sent to them
            yield None
        deque(own, 0)
        plans.drop(item)


def _can_workers_read(detected: Detected | ZebraError | None, round: Round) -> bool:
    """Only the coordinator can draft a format."""
    if isinstance(detected, Detected):
        return not detected.parser.needs_order
    return bool(detected) and not round.options.known.dataset


def plain_size(name: str, size: int) -> int:
    """Roughly, once it is decompressed."""
    return size * (8 if name.endswith(SUFFIXES) else 1)


class _Plans:
    def __init__(self, workers: Readers, round: Round) -> None:
        self._workers, self._round, self._encoding = workers, round, round.options.encoding
        self._spans: dict[str, list[Span]] = {}
        self._is_shared: dict[PurePath, bool] = {}  # by folder

    def spans(self, item: Input) -> list[Span]:
        if item.name not in self._spans:
            try:
                self._spans[item.name] = self._cut(item) if item.size and not item.is_pipe else []
            except OSError:
                self._spans[item.name] = []  # reading it here will name the fault
        return self._spans[item.name]

    def drop(self, item: Input) -> None:
        self._spans[item.name] = []

    def _cut(self, item: Input) -> list[Span]:
        size, is_local, head, fingerprint = item.size or 0, "://" not in item.name, b"", None
        if is_local or size > SPAN_BYTES:
            with item.open() as file:
                head, fingerprint = file.read(4096), fingerprint_of(file, size) if is_local else None
        is_whole = (
            compression_of(head) or re.search(rb"\r[^\r\n]", head) or line_encoding(self._encoding) != self._encoding
        )
        count = 1 if is_whole else ceil(size / SPAN_BYTES)
        whole = Span(item, 0, size, self._encoding, fingerprint)
        if count > 1 and (parser := self._parser(whole)) and parser.joins_lines:
            whole = replace(whole, joiner=parser)
        spans = [replace(whole, start=size * at // count, stop=size * (at + 1) // count) for at in range(count)]
        if (folder := PurePath(item.name).parent) not in self._is_shared:
            self._is_shared[folder] = self._workers.all_see(whole)
        return spans if self._is_shared[folder] else []

    def _parser(self, whole: Span) -> Parser | None:
        """Where a file may be cut depends on its format."""
        start = replace(whole, stop=min(whole.stop, 2 * READ_BYTES))
        (head,) = self._workers.run(tasks.survey, [start], _frozen(self._round))()
        return head.detected.parser if head and isinstance(head.detected, Detected) else None


def _surveyed(spans: Iterator[Span], workers: Readers, round: Round) -> Iterator[tuple[Span, Survey | None]]:
    """In order, with enough of them under way to keep the workers busy."""
    running: deque[tuple[list[Span], Callable[[], list[Survey | None]]]] = deque()
    for batch in _batches(spans):
        # Only an input's first span is detected, and the options are costly to send.
        options = b"" if all(span.start for span in batch) else _frozen(round)
        running.append((batch, workers.run(tasks.survey, batch, options)))
        while len(running) > 2 * workers.threads:
            done, result = running.popleft()
            yield from zip(done, result(), strict=True)
    for done, result in running:
        yield from zip(done, result(), strict=True)


def _batches(spans: Iterator[Span]) -> Iterator[list[Span]]:
    batch, size = list[Span](), 0
    for span in spans:
        batch.append(span)
        size += plain_size(span.item.name, span.stop - span.start)
        if size >= SPAN_BYTES // 2 or len(batch) == _MOST_SPANS_A_TASK:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _seen(
    first: tuple[Span, Survey | None], rest: Iterator[tuple[Span, Survey | None]], round: Round
) -> Iterator[tuple[Span, Survey]]:
    for span, survey in chain([first], rest):
        if not (found := survey or tasks.survey([span], _frozen(round))[0]):
            raise ChangedError("changed while it was being loaded", "run the same command again", span.item.name)
        yield span, found


def _frozen(round: Round) -> bytes:
    """The options, with the rules as they are now in the place of the store."""

    class Freezer(pickle.Pickler):
        def reducer_override(self, value: Any) -> Any:
            return (FrozenState, (value.rules(), value.masking_key())) if isinstance(value, Folder) else NotImplemented

    buffer = io.BytesIO()
    Freezer(buffer).dump(round.options)
    return buffer.getvalue()


def _thawed(detected: Detected | ZebraError | None, round: Round) -> Detected | ZebraError | None:
    """With the store back in the place of its frozen rules."""

    class Marker(pickle.Pickler):
        def persistent_id(self, value: Any) -> str | None:
            return "state" if isinstance(value, FrozenState) else None

    class Thawer(pickle.Unpickler):
        def persistent_load(self, mark: str) -> Any:
            return round.options.state

    buffer = io.BytesIO()
    Marker(buffer).dump(detected)
    thawed: Detected | ZebraError | None = Thawer(io.BytesIO(buffer.getvalue())).load()
    return thawed
