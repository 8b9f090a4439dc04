"""Answers questions about one plain table, block by block, reading only what is not in memory."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import count

from zebralog.lake.catalog import LakeFile, LakeTable
from zebralog.lake.memory import ColumnCache
from zebralog.lake.patterns import comparison, likeness
from zebralog.lake.plain import Dialect, Part, Plain, parts_of
from zebralog.lake.questions import Question
from zebralog.native.columns import PASSING, Column, SplitLines, Test, full_mask

_RAGGED_NAMED = 5  # in a file
_MOST_READ_AHEAD = 16  # columns

Map = Callable[[Callable[["ScannedPart"], int], Sequence["ScannedPart"]], list[int]]


@dataclass(frozen=True)
class Ragged:
    """The rows of a file that have too few or too many fields."""

    file: str
    count: int
    width: int
    first: list[tuple[int, int]]  # line number and fields


@dataclass(eq=False)
class Block:
    """What is remembered of some lines, even when none of their columns is."""

    lines: int
    rows: int
    ragged: int
    first_ragged: list[tuple[int, int]]
    ends: dict[int, tuple[bytes, bytes] | None] = field(default_factory=dict)  # by column


@dataclass(eq=False)
class ScannedPart:
    part: Part
    blocks: list[Block] | None = None  # known once it has been read


@dataclass(frozen=True)
class ColumnTests:
    """A question's tests on data columns, the comparison first."""

    tests: list[tuple[int, Test]]
    compared: int | None
    operator: str
    value: bytes
    reads_ahead: bool  # whether the other columns are kept too

    def rules_out(self, block: Block) -> bool:
        if self.compared not in block.ends or self.compared is None:
            return False
        if not (ends := block.ends[self.compared]):
            return True
        least, greatest, value = *ends, self.value
        possible = {"<": least < value, ">": greatest > value, "=": least <= value <= greatest}
        return not possible.get(self.operator, not least == value == greatest)


class Scanner:
    def __init__(self, table: LakeTable, plain: Plain, dialect: Dialect, kept: ColumnCache) -> None:
        self.table, self.plain, self._dialect, self._cache = table, plain, dialect, kept
        self._keys = table.keys
        self.columns = [*plain.columns, *(key for key in self._keys if key not in plain.columns)]
        self._pieces: dict[str, list[ScannedPart]] = {}
        self._reported: set[str] = set()

    def count(self, question: Question, side_by_side: Map, on_ragged: Callable[[Ragged], None]) -> int:
        files, search = self._prepare(question)
        pieces = [piece for file in files for piece in self._pieces_of(file)]
        total = sum(side_by_side(lambda piece: self._count(piece, search), pieces))
        for file in files:
            self._report(file, on_ragged)
        return total

    def rows(self, question: Question) -> Iterator[list[str | int | None]]:
        """The columns, then the file and the line number."""
        files, search = self._prepare(question)
        width, keys = self.plain.width, self.columns[self.plain.width :]
        for file in files:
            before = 0
            for lines in (lines for piece in self._pieces_of(file) for lines in self._read(piece.part)):
                mask = lines.mask()
                for position, test in search.tests:
                    lines.column(position).apply(test, mask)
                found: list[list[str | int | None]] = []
                row = mask.find(PASSING)
                while row >= 0:
                    fields = [*lines.fields(row, width), *[None] * width][:width]
                    found.append([*fields, *map(file.partitions.get, keys), file.path, before + row + 1])
                    row = mask.find(PASSING, row + 1)
                before += lines.rows
                yield from found  # the lines themselves may be gone by the time that these are taken

    def _prepare(self, question: Question) -> tuple[list[LakeFile], ColumnTests]:
        """The files that the partitions let through, and what is left to test in them."""
        files, tests = self.table.files, []
        for name, test in (
            (question.compared, comparison(question.operator, question.value)),
            (question.liked, likeness(question.mode, question.patterns)),
        ):
            if name in self._keys:
                passes = cache(lambda value, test=test: value is not None and _passes(value, test))
                files = [file for file in files if passes(file.partitions.get(name))]
            else:
                tests.append((self.columns.index(name), test))
        compared = None if question.compared in self._keys else tests[0][0]
        self._cache.use([(self, position) for position, _ in tests])
        # A second query shows that more will come, so whatever it has to read is read for the last time.
        ahead = self._cache.used > 0 and self.plain.width <= _MOST_READ_AHEAD
        return files, ColumnTests(tests, compared, question.operator, question.value.encode(), ahead)

    def _pieces_of(self, file: LakeFile) -> list[ScannedPart]:
        if file.path not in self._pieces:
            self._pieces[file.path] = [ScannedPart(part) for part in parts_of(file, self._dialect)]
        return self._pieces[file.path]

    def _read(self, part: Part) -> Iterator[SplitLines]:
        delimiter = self.plain.delimiter.encode()
        return (SplitLines(text, delimiter, b"\n", self.plain.width) for text in part.read(self._dialect))

    def _count(self, piece: ScannedPart, search: ColumnTests) -> int:
        if piece.blocks is not None:
            counts = [self._test(block, search, None) for block in piece.blocks]
            if None not in counts:
                return sum(filter(None, counts))
        blocks, total = [], 0
        for number, lines in zip(count(), self._read(piece.part)):
            block = piece.blocks[number] if piece.blocks else _block_of(lines)
            blocks.append(block)
            total += self._test(block, search, lines) or 0
            if search.reads_ahead and self._cache.used < self._cache.budget * 0.9:
                for position in range(self.plain.width):
                    self._column(block, position, lines)
        piece.blocks = blocks
        return total

    def _test(self, block: Block, search: ColumnTests, lines: SplitLines | None) -> int | None:
        """None if it takes the lines, and they were not given."""
        passed, mask = block.rows, full_mask(block.lines)
        for position, test in search.tests:
            if not passed or search.rules_out(block):
                return 0
            if not (column := self._column(block, position, lines)):
                return None
            passed = column.apply(test, mask)
        return passed

    def _column(self, block: Block, position: int, lines: SplitLines | None) -> Column | None:
        column = self._cache.get((self, position), block)
        if not column and lines:
            column = lines.column(position)
            block.ends[position] = column.ends
            self._cache.offer((self, position), block, column)
        return column

    def _report(self, file: LakeFile, on_ragged: Callable[[Ragged], None]) -> None:
        if file.path in self._reported:
            return
        self._reported.add(file.path)
        blocks = [block for piece in self._pieces[file.path] for block in piece.blocks or ()]
        if ragged := ragged_in(file.path, self.plain.width, blocks):
            on_ragged(ragged)


def ragged_in(path: str, width: int, blocks: Sequence[Block]) -> Ragged | None:
    """`blocks` are all of the file's, in order."""
    before, total, first = 0, 0, list[tuple[int, int]]()
    for block in blocks:
        first += [(before + row + 1, fields) for row, fields in block.first_ragged]
        before, total = before + block.lines, total + block.ragged
    return Ragged(path, total, width, first[:_RAGGED_NAMED]) if total else None


def _block_of(lines: SplitLines) -> Block:
    first: list[tuple[int, int]] = []
    row = lines.kinds.find(b"r")
    while row >= 0 and len(first) < _RAGGED_NAMED:
        first.append((row, lines.width_of(row)))
        row = lines.kinds.find(b"r", row + 1)
    blank = lines.kinds.count(b"b") if b"b" in lines.kinds else 0
    return Block(lines.rows, lines.rows - blank, lines.kinds.count(b"r") if first else 0, first)


def _passes(value: str, test: Test) -> bool:
    lines = SplitLines(value.encode() + b"\xfe", b"\xfd", b"\xfe", 1)  # no UTF-8 has these bytes
    return bool(lines.column(0).apply(test, full_mask(1)))
