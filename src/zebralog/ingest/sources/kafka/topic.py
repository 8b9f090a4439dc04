"""A Kafka topic. Each partition is a source, and a message's offset is its line number."""

import time
from bisect import bisect_left
from dataclasses import dataclass, field
from itertools import groupby

import numpy as np
from confluent_kafka import KafkaError, Message
from xxhash import xxh3_64_hexdigest

from zebralog.core.errors import ZebraError
from zebralog.ingest.options import Options
from zebralog.ingest.sources.feeds import Round
from zebralog.ingest.sources.kafka import client as kafka_client
from zebralog.ingest.sources.kafka.client import Client, TopicExtent
from zebralog.ingest.sources.kafka.joining import Joining
from zebralog.ingest.sources.records import Intake, Lines, ServerFeed, UnknownFormatError, in_line_encoding
from zebralog.io.lines import is_wide, line_encoding
from zebralog.store.ledger import Source

BATCH_MESSAGES, _BATCH_BYTES = 20_000, 16 << 20
_LONGEST_RECORD_BYTES, _MOST_UNRECOGNISED = 16 << 20, 100


@dataclass
class _Partition:
    number: int
    name: str
    start: int
    end: int
    topic_id: str | None
    source: Source | None = None
    offset: int = 0  # the next to load
    mark: tuple[int, str] | None = None  # the last message's offset, and its timestamp and hash
    header: str = ""  # the last line that named the fields of those after it
    open_from: int | None = None  # where a record begins that later messages may continue
    is_same_topic: bool = False  # as its id shows
    is_checked: bool = False  # against the mark
    waiting: list[Message] = field(default_factory=list)  # from `first_needed` on

    @property
    def first_needed(self) -> int:
        return self.offset if self.open_from is None else self.open_from


class _MovedError(Exception):
    """The broker no longer has the messages that were asked for."""


class Topic(ServerFeed):
    kind = "topic"

    def __init__(self, brokers: str, topic: str, options: Options) -> None:
        super().__init__(f"kafka://{brokers}/{topic}")
        self._brokers, self._topic, self._options = brokers, topic, options
        self._intake = Intake(self.place, options)
        self._client: Client | None = None
        self._ends: dict[str, int] = {}  # that this round reads up to
        self._topic_id: str | None = None
        self._committed: tuple[str | None, dict[str, int]] | None = None

    def has_more(self) -> bool:
        extent = self._extent()
        ends = {self._name(extent, number): held.stop for number, held in extent.offsets.items()}
        return (extent.topic_id, ends) != self._committed

    def committed(self) -> None:
        self._committed = self._topic_id, self._ends

    def close(self) -> None:
        if self._client:
            self._client.close()
        self._client = None

    def fetch(self, round: Round) -> None:
        self._ends, self._committed = {}, None
        while True:
            try:
                extent = self._extent()
                self._topic_id = extent.topic_id
                found = [self._resume(extent, number, round) for number in extent.offsets]
                return self._consume({each.number: each for each in found if _is_due(each)}, round)
            except _MovedError:
                self.close()
                round.on_read(0)
            except ZebraError as error:
                self.close()
                self._ends = self._ends if isinstance(error, UnknownFormatError) else {}
                raise

    def _connected(self) -> Client:
        self._client = self._client or Client(self._brokers, self._topic, self._options.settings.kafka, self.place)
        return self._client

    def _extent(self) -> TopicExtent:
        try:
            return self._connected().extent()
        except ZebraError:
            self.close()  # the brokers that it has learnt of may never come back
            raise

    def _name(self, extent: TopicExtent, number: int) -> str:
        """A source is named after the cluster, since a topic can be reached at many addresses."""
        return f"kafka://{extent.cluster}/{self._topic}/{number}"

    def _resume(self, extent: TopicExtent, number: int, round: Round) -> _Partition:
        name, held = self._name(extent, number), extent.offsets[number]
        end = self._ends[name] = min(self._ends.get(name, held.stop), held.stop)
        partition = _Partition(number, name, held.start, end, extent.topic_id, offset=held.start)
        if not (known := round.pipeline.writer.ledger.cursor(self._options.label, name)):
            return partition
        partition.source, (partition.offset, mark, *rest) = known
        ids, partition.header = rest[:1], "".join(rest[1:2])  # format 1 has none of these
        partition.open_from = next(iter(rest[2:]), None)
        self._intake.recall(known[0], partition.header)
        partition.mark = mark and tuple(mark)
        has_ids = bool(extent.topic_id and any(ids))
        partition.is_same_topic = has_ids and ids == [extent.topic_id]
        if has_ids and not partition.is_same_topic:
            _start_again(partition, round)
        elif partition.offset > held.stop:
            self._recover(partition, round)
        if partition.offset < held.start:
            gap = f"offsets {partition.offset:,} to {held.start - 1:,}"
            cause = f"the broker deleted {gap} before they were loaded; the load goes on after them"
            round.summary.problems.append(ZebraError(cause, "lengthen the topic's retention, or load more often", name))
            partition.offset = held.start
            _note(partition, 0, round)
        if partition.first_needed < held.start:
            partition.open_from = None
        if partition.mark and partition.mark[0] < held.start:
            partition.mark = None
        if not partition.mark and not partition.is_same_topic:
            _note(partition, 0, round)
        return partition

    def _check(self, partition: _Partition, first: Message | None, round: Round) -> None:
        """Reading begins with the last message that was loaded, which must be as it was."""
        if partition.is_checked or not partition.mark:
            return
        partition.is_checked = True
        if first is not None and _offset(first) == partition.mark[0]:
            if _mark(first) != partition.mark:
                self._recover(partition, round)
                raise _MovedError
        elif not partition.is_same_topic:  # compacted away, or a new topic has a transaction's marker there
            self._go_back(partition, round)
            raise _MovedError
        _note(partition, 0, round)

    def _recover(self, partition: _Partition, round: Round) -> None:
        """The partition lacks messages that were loaded."""
        if partition.is_same_topic:
            self._go_back(partition, round)
        else:
            _start_again(partition, round)

    def _go_back(self, partition: _Partition, round: Round) -> None:
        """To the first message that was written after the last one loaded."""
        stop = min(partition.offset, partition.end)
        offset = (
            self._first_after(partition, int(partition.mark[1].split()[0]), stop, round) if partition.mark else stop
        )
        if offset < partition.offset:
            cause = f"was cut short or recreated; it is read from offset {offset:,}, where newer messages begin"
            round.summary.problems.append(ZebraError(cause, place=partition.name))
        _rewind(partition, offset, round)

    def _first_after(self, partition: _Partition, timestamp: int, stop: int, round: Round) -> int:
        self.close()  # or what it has fetched of other partitions would arrive
        client, heard = self._connected(), time.monotonic()
        client.assign({partition.number: partition.start})
        while time.monotonic() - heard < kafka_client.ANSWER_SECONDS * 3:
            messages = client.consume()
            for message in messages:
                if not message.error() and (_offset(message) >= stop or message.timestamp()[1] > timestamp):
                    self.close()
                    return min(_offset(message), stop)
            if self._ended(messages):
                self.close()
                return stop
            round.on_read(0)
            heard = time.monotonic() if messages else heard
        raise client.failure(KafkaError(KafkaError._TIMED_OUT))

    def _consume(self, partitions: dict[int, _Partition], round: Round) -> None:
        client, unfinished = self._connected(), set(partitions)
        client.assign({number: min(each.first_needed, _checked_at(each)) for number, each in partitions.items()})
        count, size, heard = 0, 0, time.monotonic()
        reached: dict[int, int] = {}
        while unfinished:
            messages, finished = client.consume(), set[int]()
            if any(map(Message.error, messages)):
                ended = self._ended(messages)
                reached, finished = ended | reached, set(ended)
                messages = [message for message in messages if not message.error()]
            for number, run in groupby(messages, Message.partition):
                if number is not None and number in unfinished:
                    taken = list(run)
                    if (at := bisect_left(taken, _checked_at(partitions[number]), key=_offset)) < len(taken):
                        self._check(partitions[number], taken[at], round)
                    if _take(partitions[number], taken):
                        finished.add(number)
            for number in finished & unfinished:
                self._check(partitions[number], None, round)
                client.release(number)
                unfinished.remove(number)
            arrived = sum(map(len, messages))
            count, size = count + len(messages), size + arrived
            if count >= BATCH_MESSAGES or size >= _BATCH_BYTES or not unfinished:
                self._hand_over([each for each in partitions.values() if each.waiting], round, is_last=not unfinished)
                count = size = 0
            round.on_read(arrived)
            if messages or finished:
                heard = time.monotonic()
            elif time.monotonic() - heard > kafka_client.ANSWER_SECONDS * 3:
                raise client.failure(KafkaError(KafkaError._TIMED_OUT))
        for number in reached.keys() & partitions.keys():  # transactions leave offsets without a message
            partition = partitions[number]
            partition.offset = self._ends[partition.name] = max(partition.offset, min(reached[number], partition.end))
            _note(partition, 0, round)

    def _ended(self, messages: list[Message]) -> dict[int, int]:
        """The partitions that have no more, each with its next offset."""
        ended: dict[int, int] = {}
        for message in messages:
            if not (error := message.error()) or error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
                continue  # no group is joined
            if error.code() == KafkaError._AUTO_OFFSET_RESET:
                raise _MovedError
            if error.code() != KafkaError._PARTITION_EOF:
                raise self._connected().failure(error)
            ended.setdefault(message.partition() or 0, _offset(message))
        return ended

    def _hand_over(self, partitions: list[_Partition], round: Round, *, is_last: bool) -> None:
        batch = [self._lines(partition.waiting) for partition in partitions]
        self._intake.study(batch)
        for partition, lines in zip(partitions, batch, strict=True):
            self._add(partition, lines, round, is_last=is_last)
        round.pipeline.commit_if_due()

    def _add(self, partition: _Partition, lines: Lines, round: Round, *, is_last: bool) -> None:
        """A record that may go on waits for the next batch. After the last one it is stored, until more of it comes."""
        messages, parser = partition.waiting, self._intake.parser_of(partition.name)
        encoding = line_encoding(self._options.encoding)
        joining = Joining(parser, lines, encoding) if parser and parser.joins_lines else None
        open_from = joining.open_from() if joining else None
        if not parser:  # the first pieces of a record may fit no format by themselves
            open_from = _offset(messages[-_MOST_UNRECOGNISED:][0])
        if open_from is not None and len(lines.between(open_from).data) > _LONGEST_RECORD_BYTES:
            open_from = None
        ready = len(messages) if is_last or open_from is None else bisect_left(messages, open_from, key=_offset)
        if not ready or (stop := _offset(messages[ready - 1]) + 1) <= partition.offset:
            return
        start, loaded = partition.offset, messages[: bisect_left(messages, partition.offset, key=_offset)]
        if loaded and joining and partition.source and joining.goes_on_at(start):
            round.pipeline.retract(partition.source.id, *map(_offset, loaded))
            start = 0
        partition.source = self._intake.add(lines.between(start, stop), partition.name, partition.source, round)
        count = int(np.count_nonzero((lines.numbers >= partition.offset) & (lines.numbers < stop)))
        partition.header, partition.open_from = self._intake.header_of(partition.name), open_from
        partition.mark, partition.waiting = _mark(messages[ready - 1]), messages[ready:]
        partition.offset, partition.is_checked = stop, True
        _note(partition, count, round)

    def _lines(self, messages: list[Message]) -> Lines:
        values = [value or b"" for value in map(Message.value, messages)]
        if is_wide(self._options.encoding):
            values = [in_line_encoding(value, self._options.encoding) for value in values]
        return Lines.of(values, np.fromiter(map(Message.offset, messages), np.int64, len(messages)))


def _is_due(partition: _Partition) -> bool:
    """Whether it has more, or its mark must be checked before the topic's id is noted."""
    return partition.offset < partition.end or bool(
        partition.mark and partition.topic_id and not partition.is_same_topic
    )


def _checked_at(partition: _Partition) -> int:
    return partition.mark[0] if partition.mark else partition.offset


def _take(partition: _Partition, run: list[Message]) -> bool:
    """Returns whether the partition has been read to its end."""
    first, last = _offset(run[0]), _offset(run[-1])
    if first < partition.first_needed or last >= partition.end:
        run = [message for message in run if partition.first_needed <= _offset(message) < partition.end]
    partition.waiting += run
    return last >= partition.end - 1


def _start_again(partition: _Partition, round: Round) -> None:
    cause = "the topic was recreated, so it is read from its start"
    round.summary.problems.append(ZebraError(cause, place=partition.name))
    _rewind(partition, 0, round)


def _rewind(partition: _Partition, offset: int, round: Round) -> None:
    if partition.source and offset < partition.offset:  # or a retraction would take older rows of the same offsets
        partition.source = round.pipeline.writer.ledger.succeed(partition.source)
    partition.offset, partition.mark, partition.open_from = offset, None, None
    _note(partition, 0, round)


def _note(partition: _Partition, lines: int, round: Round) -> None:
    if partition.source:
        position = [partition.offset, partition.mark, partition.topic_id, partition.header, partition.open_from]
        round.pipeline.writer.ledger.move_cursor(partition.source, position, lines)


def _offset(message: Message) -> int:
    return message.offset() or 0


def _mark(message: Message) -> tuple[int, str]:
    return _offset(message), f"{message.timestamp()[1]} {xxh3_64_hexdigest(message.value() or b'')}"
