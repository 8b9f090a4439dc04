"""Counts on a cluster. A table's parts are dealt into slots, and a slot stays with its worker from query to query."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING
from uuid import uuid4
from weakref import WeakKeyDictionary

from zebralog.core.errors import ZebraError
from zebralog.io.cluster.connection import Connection, this_worker
from zebralog.lake.catalog import LakeFile, LakeTable
from zebralog.lake.doubts import Doubt
from zebralog.lake.memory import cache_within, read_size
from zebralog.lake.plain import BLOCK_BYTES, Dialect, Plain
from zebralog.lake.questions import Question
from zebralog.lake.scanning import Block, Ragged, ScannedPart, Scanner, ragged_in

if TYPE_CHECKING:
    from zebralog.lake.layout import FileLayout
    from zebralog.lake.sniffed import SniffedTable

_SLOTS = 1024


@dataclass(frozen=True)
class _Request:
    lake: str  # a name for one Lake
    table: str  # and for one listing of a table
    memory: int | None
    question: Question
    slots: frozenset[int]
    unreported: frozenset[int]  # the files, by number, whose ragged rows are wanted


@dataclass(frozen=True)
class _Listing:
    """Sent only to a worker that does not have it yet."""

    table: LakeTable
    layout: Plain | FileLayout
    dialect: Dialect


@dataclass(frozen=True)
class _Counted:
    count: int
    blocks: list[tuple[int, int, list[Block]]] = field(default_factory=list)  # of a file's part, by their numbers
    ragged: dict[int, Ragged] = field(default_factory=dict)  # of whole files
    doubts: list[tuple[int, Doubt]] = field(default_factory=list)  # each with its file's number


@dataclass
class _Known:
    listing: _Listing
    name: str = field(default_factory=lambda: uuid4().hex)
    reported: set[int] = field(default_factory=set)


class LakeWorkers:
    def __init__(self, address: str, memory: int | None, dialect: Dialect) -> None:
        self._connection, self._memory, self._dialect = Connection(address), memory, dialect
        self._name = uuid4().hex
        self._owners = [""] * _SLOTS
        self._tables: WeakKeyDictionary[Scanner | SniffedTable, _Known] = WeakKeyDictionary()

    def connect(self) -> None:
        self._connection.cluster.watch()

    def close(self) -> None:
        if self._tables:
            with suppress(ZebraError):
                self._connection.cluster.on_every_worker(release, self._name)
        self._tables.clear()
        self._connection.close()

    def count(
        self,
        table: Scanner | SniffedTable,
        question: Question,
        on_ragged: Callable[[Ragged], None],
        on_doubt: Callable[[Doubt], None],
    ) -> int:
        cluster, files = self._connection.cluster, table.table.files
        if table not in self._tables:
            anchored = replace(table.table, files=[_anchored(file) for file in files])
            layout = table.plain if isinstance(table, Scanner) else table.layout
            self._tables[table] = _Known(_Listing(anchored, layout, self._dialect))
        known = self._tables[table]
        unreported = frozenset(range(len(files))) - known.reported
        requests = {
            worker: _Request(self._name, known.name, self._memory, question, slots, unreported)
            for worker, slots in self._deal(cluster.workers()).items()
        }
        answers: list[_Counted] = []
        for listing in (None, known.listing):
            tasks = {to: cluster.submit(count_slots, request, listing, worker=to) for to, request in requests.items()}
            for worker, task in tasks.items():
                if answer := task.result():
                    answers.append(answer)
                    del requests[worker]
        for number, ragged in sorted(_ragged(answers, known.listing).items()):
            known.reported.add(number)
            if ragged:
                on_ragged(replace(ragged, file=files[number].path))
        for number, doubt in sorted((each for answer in answers for each in answer.doubts), key=lambda each: each[0]):
            on_doubt(replace(doubt, file=files[number].path))
        return sum(answer.count for answer in answers)

    def _deal(self, workers: Sequence[str]) -> dict[str, frozenset[int]]:
        """A slot moves only if its worker has gone, or to give a new worker its share."""
        if set(workers[:_SLOTS]) != set(self._owners):
            held = Counter(dict.fromkeys(workers[:_SLOTS], 0))
            for slot, owner in enumerate(self._owners):
                if owner not in held or held[owner] > slot // len(held):  # the first slots are all of a small table
                    self._owners[slot] = min(held, key=held.__getitem__)
                held[self._owners[slot]] += 1
        slots: dict[str, set[int]] = {}
        for slot, owner in enumerate(self._owners):
            slots.setdefault(owner, set()).add(slot)
        return {owner: frozenset(own) for owner, own in slots.items()}


def _anchored(file: LakeFile) -> LakeFile:
    """Workers have working folders of their own."""
    return file if "://" in file.path else replace(file, path=str(Path(file.path).absolute()))


def _ragged(answers: Sequence[_Counted], listing: _Listing) -> dict[int, Ragged | None]:
    """By file. A line's number depends on the parts before it, which other workers may have read."""
    if not isinstance(listing.layout, Plain):
        return {number: ragged for answer in answers for number, ragged in answer.ragged.items()}
    by_file: dict[int, list[Block]] = {}
    for number, _, blocks in sorted((part for answer in answers for part in answer.blocks), key=lambda p: p[:2]):
        by_file.setdefault(number, []).extend(blocks)
    return {number: ragged_in("", listing.layout.width, blocks) for number, blocks in by_file.items()}


class _PlainShare(Scanner):
    """The same scanner, over the parts in some slots."""

    def answer(self, request: _Request, pool: ThreadPoolExecutor) -> _Counted:
        files, search = self._prepare(request.question)
        passing = {file.path for file in files}
        own = [
            (number, at, piece)
            for number, file in enumerate(self.table.files)
            if file.path in passing
            for at, piece in self._own_pieces(number, file, request.slots)
        ]
        count = sum(pool.map(lambda each: self._count(each[2], search), own))
        blocks = [
            (number, at, [replace(block, ends={}) for block in piece.blocks or ()])
            for number, at, piece in own
            if number in request.unreported
        ]
        return _Counted(count, blocks)

    def _own_pieces(self, number: int, file: LakeFile, slots: Collection[int]) -> list[tuple[int, ScannedPart]]:
        if file.size <= BLOCK_BYTES and number % _SLOTS not in slots:  # so that only one worker opens a small file
            return []
        return [(at, piece) for at, piece in enumerate(self._pieces_of(file)) if (number + at) % _SLOTS in slots]


class _SniffedShare:
    """A table with a header or quoting, or of Parquet, is dealt out by whole files."""

    def __init__(self, table: LakeTable, layout: FileLayout, dialect: Dialect, memory: int) -> None:
        from zebralog.lake.sniffed import SniffedTable
        from zebralog.lake.workspace import Workspace

        self._ragged: list[Ragged] = []
        self._numbers = {file.path: number for number, file in enumerate(table.files)}
        self._table = SniffedTable(table, layout, dialect, Workspace(memory), self._ragged.append)

    def answer(self, request: _Request, pool: ThreadPoolExecutor) -> _Counted:
        own = {path for path, number in self._numbers.items() if number % _SLOTS in request.slots}
        count = self._table.count(request.question, own)
        ragged = {self._numbers[each.file]: each for each in self._ragged}
        doubts = [(self._numbers[each.file], each) for each in self._table.doubts if each.file in own]
        return _Counted(count, ragged={at: ragged[at] for at in ragged.keys() & request.unreported}, doubts=doubts)


class _Kept:
    """What a worker keeps of a lake."""

    def __init__(self, memory: int | None) -> None:
        worker = this_worker()
        self.memory = min(filter(None, [read_size(memory), worker.memory]), default=0)
        self.cache, self.pool = cache_within(self.memory, worker.threads), ThreadPoolExecutor(worker.threads)
        self.tables: dict[str, tuple[str, _PlainShare | _SniffedShare]] = {}

    def open(self, listing: _Listing) -> _PlainShare | _SniffedShare:
        table, layout = listing.table, listing.layout
        try:
            for file in table.files[:1]:
                file.open().close()
        except (OSError, ZebraError):
            cause = f"does not see the same file at {table.files[0].path}"
            raise ZebraError(cause, "mount the lake at the same path on every worker", this_worker().name) from None
        if isinstance(layout, Plain):
            return _PlainShare(table, layout, listing.dialect, self.cache)
        return _SniffedShare(table, layout, listing.dialect, self.memory)


_kept: dict[str, _Kept] = {}  # one lake at a time, so that a coordinator that was killed leaves little behind
_turn = Lock()


def count_slots(request: _Request, listing: _Listing | None) -> _Counted | None:
    """On a worker. None asks for the listing."""
    with _turn:
        if request.lake not in _kept:
            _kept.clear()
            _kept[request.lake] = _Kept(request.memory)
        kept, name = _kept[request.lake], request.question.table
        if name not in kept.tables or kept.tables[name][0] != request.table:
            if not listing:
                return None
            kept.tables[name] = request.table, kept.open(listing)
        return kept.tables[name][1].answer(request, kept.pool)


def release(lake: str) -> None:
    _kept.pop(lake, None)
