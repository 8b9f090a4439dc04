"""One reading of a table: from where the ledger says, to the rows that it has now."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import polars as pl
import sqlalchemy as sa
from numpy.typing import NDArray

from zebralog.core.errors import UsageError, ZebraError
from zebralog.ingest.options import Options
from zebralog.ingest.sources.database.known_rows import KnownRows, Sifted
from zebralog.ingest.sources.database.layout import TableLayout, table_settings
from zebralog.ingest.sources.database.look_back import CURSOR_TYPES, LookBack, Passed, row_hash
from zebralog.ingest.sources.database.reader import Batches, Row, TableReader
from zebralog.ingest.sources.database.recovery import recover
from zebralog.ingest.sources.feeds import Round
from zebralog.ingest.sources.records import Intake, Lines, UnknownFormatError
from zebralog.store.ledger import Source

MOST_REMEMBERED = 2_000_000
_CURSORS_AT_ONCE = 500
_ANOTHER = "give --source LABEL to load it from its start, as another table"


@dataclass(frozen=True)
class Unreached:
    """Of the rows that reading by the cursor does not reach."""

    late: int  # more up to the floor than there should be. Below 0 after deletions.
    drift: int  # of their checksums' sum. Not 0 if any has come or gone.
    nulls: int
    invalid: int
    unordered_checksum: int  # of these two kinds


class TablePass(ExitStack):
    def __init__(
        self,
        connection: sa.Connection,
        connect: Callable[[], AbstractContextManager[sa.Connection]],
        options: Options,
        intake: Intake,
        round: Round,
        place: str,
    ) -> None:
        super().__init__()
        self._connect, self._intake, self._round, self._place = connect, intake, round, place
        self._ledger, self._settings = round.pipeline.writer.ledger, table_settings(options)
        self._section = f"under [tables.{json.dumps(options.table)}] in zebra.toml"
        self.layout = layout = TableLayout.of(connection, options, place)
        self._source, self.seen = self._position(options.label)
        columns = [*dict.fromkeys([*self.seen.columns, *layout.keys, *layout.read.values()])]
        # A row that moves keeps its checksum, so that it can be taken out of the sum.
        identity = [*([] if layout.can_tell_moves else [layout.cursor]), *(layout.keys or self.seen.columns[1:])]
        self.reader = TableReader(connection, layout, columns, identity or [layout.cursor])
        self._aside: TableReader | None = None
        self._known = KnownRows(self._ledger.db, layout, self.reader.columns, len(self.seen.columns), self._rows_at)
        self._floor = self.seen.floor  # as it was when the rows were counted
        self._moved = self._moved_from_below = self._checksum_moved = self._edited = 0

    def count(self) -> Unreached:
        reader, seen = self.reader, self.seen
        below, checksum = (0, 0) if seen.floor is None else reader.totals(reader.between(None, seen.floor))
        (nulls, of_nulls), (invalid, of_invalid) = map(reader.totals, (reader.cursor.is_(None), self.layout.is_invalid))
        return Unreached(below - seen.below, checksum - seen.checksum, nulls, invalid, of_nulls + of_invalid)

    def read(self, top: object, counts: Unreached | None) -> None:
        seen, kept = self.seen, self._settings.look_back_rows
        if self._source:
            self._resume(self._source, top)
            if counts and self.layout.needs_watching:
                self._refuse_changes(self._source, top, counts)
        seen.keys, seen.oldest = self.layout.keys if self._known.is_kept else None, None
        seen.has_only_nulls = False
        oldest = self.reader.oldest() if self.layout.needs_watching else None
        for rows in self._closed(self.reader.batches(seen.floor, top)):
            new = seen.new_among(rows)
            seen.narrow(kept)
            self._check()
            self._hand_over(new)
        if counts:
            self._read_missed(counts)
        seen.finish(kept)
        seen.oldest, seen.has_only_nulls = oldest, self.layout.needs_watching and oldest is None
        if self._source:
            self._ledger.move_cursor(self._source, seen.saved(), 0)
        if self._moved:
            edited = f"; {self._edited:,} of them have other new values, which are not stored" if self._edited else ""
            note = f"rows that were loaded before under another {self.layout.cursor}: {self._moved:,}{edited}"
            self._note(note)

    def _position(self, label: str) -> tuple[Source | None, LookBack]:
        layout = self.layout
        if not (known := self._ledger.cursor(label, layout.name)):
            columns = [*dict.fromkeys([layout.cursor, *layout.keys, *layout.read.values()])]
            return None, LookBack(columns, len({layout.cursor, *layout.keys} if layout.keys else columns))
        source, seen = known[0], LookBack.restore(known[1])
        self._intake.recall(source, seen.header)
        if seen.columns[0] != layout.cursor:
            remedy = f"go on with that one, or {_ANOTHER}"
            raise UsageError(f"{layout.name} was loaded with --cursor {seen.columns[0]}", remedy, self._place)
        if gone := [column for column in seen.columns if column not in layout.table.c]:
            raise ZebraError(f"{layout.name} has lost its column {gone[0]!r}", _ANOTHER, self._place)
        return source, seen

    def _resume(self, source: Source, top: object) -> None:
        """A source's name has no host, since a server has many addresses. Its rows show whether it is the same."""
        reader, seen, name = self.reader, self.seen, self.layout.name
        has_identities = seen.keys == self.layout.keys
        has_old_rows = seen.top is not None and reader.oldest(seen.top) is not None
        if has_old_rows:
            with closing(reader.batches(seen.floor, seen.top)) as batches:
                is_same = any(map(seen.recognises, batches))
            if not (is_same or (has_identities and self._are_as_loaded(source, top))):
                cause = f"{name} has other rows than were loaded: it was refilled, or is another server's"
                raise ZebraError(cause, _ANOTHER, self._place)
        if self._known.is_kept and not has_identities:
            self._known.clear(source.id)
            if missing := recover(self._known, reader, seen, top, source, self._parse, self._round):
                self._note(f"{missing:,} loaded rows are gone; any that was edited, not deleted, is stored again")
        elif not has_old_rows and self._settings.append_only is None and self._are_as_loaded(source, top) is False:
            raise ZebraError(
                f"{name} has the loaded keys, but with other rows: it was refilled, or all were updated",
                f"set append_only {self._section}: to true if these are new rows, to false if they are the old ones",
                self._place,
            )

    def _are_as_loaded(self, source: Source, top: object) -> bool | None:
        with closing(self.reader.batches(None, top)) as batches:
            return self._known.are_as_loaded(source.id, batches)

    def _refuse_changes(self, source: Source, top: object, counts: Unreached) -> None:
        """Without a key, an edited row looks like a deleted one and a new one. Only the oldest may go unquestioned."""
        reader, seen, late = self.reader, self.seen, counts.late
        if seen.oldest is None and not seen.has_only_nulls:
            return
        recent, survey = Passed(seen.hashes), partial(self._survey, source, Passed(seen.without_cursor))
        new, moved = survey(reader.batches(seen.floor, seen.top), recent)
        gone = max(recent.unused() - seen.absent, 0) - late
        if counts.drift:
            older = survey(reader.batches(None, seen.floor), Passed(self._ledger.passed_rows(source)))
            new, moved, gone = new + older[0], moved + older[1], gone + sum(older)
        if counts.unordered_checksum != seen.unordered_checksum:
            nulls = survey(reader.streamed(reader.cursor.is_(None)), Passed(self._ledger.passed_rows(source)))
            if self.layout.cursor not in self.layout.read.values():
                new, moved = new + nulls[0], moved + nulls[1]
                gone += max(seen.nulls - counts.nulls + sum(nulls), 0)
            elif counts.nulls > seen.nulls:  # they wait for their value, so most were there before
                new, moved = new + min(nulls[0], counts.nulls - seen.nulls), moved + nulls[1]
        if gone > moved:
            newer = survey(reader.batches(seen.top, top), Passed(b""))
            new, moved = new + newer[0], moved + newer[1]
        if gone <= moved or not new:
            return
        if seen.oldest is not None and reader.oldest(seen.oldest) is None:
            self._note(f"its {gone - moved:,} oldest rows are gone; with no primary key, they are taken for deleted")
            return
        raise ZebraError(
            f"{gone - moved:,} loaded rows of {self.layout.name} were updated or deleted; "
            "with no primary key, updated rows cannot be told from new ones, so nothing was loaded",
            f"if rows are only added and deleted, set append_only = true {self._section}; "
            "otherwise give the table a primary key, and load it into a new store",
            self._place,
        )

    def _survey(self, source: Source, without_cursor: Passed, batches: Batches, loaded: Passed) -> tuple[int, int]:
        """How many rows are new, and how many have moved here."""
        new = moved = 0
        for rows in self._closed(batches):
            lacking = loaded.lacks([row_hash(row[: self.seen.key_width]) for row in rows])
            sifted = self._known.sift(source.id, [rows[at] for at in lacking])
            placed = self.seen.given_a_cursor(sifted.new, without_cursor)
            new, moved = new + len(sifted.new) - placed, moved + len(sifted.left) + placed
            self._round.on_read(0)
        return new, moved

    def _read_missed(self, counts: Unreached) -> None:
        reader, seen, layout = self.reader, self.seen, self.layout
        late, drift = counts.late + self._moved_from_below, counts.drift + self._checksum_moved
        missed = [(reader.batches(None, self._floor), True)] if drift else []
        have_unordered_changed = counts.unordered_checksum != seen.unordered_checksum
        if counts.nulls and have_unordered_changed and layout.cursor not in layout.read.values():
            missed.append((reader.streamed(reader.cursor.is_(None)), True))
        elif counts.nulls > seen.nulls:  # a mapped column, so these rows are not yet complete
            cause = f"rows that wait until their {layout.cursor} is no longer NULL: {counts.nulls:,}"
            self._round.summary.problems.append(ZebraError(cause, "give them a value", self._place))
        if counts.invalid and have_unordered_changed:
            missed.append((reader.streamed(layout.is_invalid), False))
        passed = Passed(self._ledger.passed_rows(self._source) if self._source and missed else b"")
        self._floor = None  # what moves from here on is in the count
        for batches, is_valid in missed:
            for rows in self._closed(batches):
                self._hand_over(seen.missed_among(rows, passed), is_valid=is_valid)
        seen.below, seen.nulls, seen.invalid = seen.below + late, counts.nulls, counts.invalid
        seen.checksum, seen.unordered_checksum = seen.checksum + drift, counts.unordered_checksum

    def _hand_over(self, rows: Sequence[Row], *, is_valid: bool = True) -> None:
        seen, layout, round = self.seen, self.layout, self._round
        if self._source and not rows and not seen.passed:  # the position, which may be large, is as it was saved
            round.on_read(0)
            return
        sifted = self._known.sift(self._source.id if self._source else None, rows)
        lines = Lines.of(layout.records(sifted.new, self.reader.columns), _numbers(sifted.new, self._source))
        self._study(lines)
        fault = None if is_valid else f"{layout.cursor} is not a valid cursor"
        self._source = self._intake.add(lines, layout.name, self._source, round, fault)
        self._count_moves(sifted)
        seen.header = self._intake.header_of(layout.name)
        if self._source:
            self._known.note(self._source.id, sifted.changes if is_valid else [])  # a valid cursor may yet come
            self._ledger.move_cursor(self._source, seen.saved(), len(lines.numbers))
            self._ledger.pass_rows(self._source, b"".join(seen.passed))
            seen.passed.clear()
        round.pipeline.commit_if_due()
        round.on_read(len(lines.data))

    def _count_moves(self, sifted: Sifted) -> None:
        """A row that leaves from below the floor is accounted for, and no reason to read the table again."""
        if self._floor is not None:
            moves = zip(sifted.left, sifted.moved, strict=True)
            checksums = [row[-1] for old, row in moves if old is None or _rank(old) <= _rank(self._floor)]
            left, checksum = len(checksums), sum(checksums)
            self.seen.checksum, self._checksum_moved = self.seen.checksum - checksum, self._checksum_moved + checksum
            self.seen.below, self._moved_from_below = self.seen.below - left, self._moved_from_below + left
        self._moved, self._edited = self._moved + len(sifted.left), self._edited + sifted.edited
        self._round.summary.known += len(sifted.left)

    def _rows_at(self, cursors: list[object]) -> Iterator[Row]:
        """On a connection of its own, since MySQL's is busy while it streams."""
        self._aside = self._aside or replace(self.reader, connection=self.enter_context(self._connect()))
        for at in range(0, len(cursors), _CURSORS_AT_ONCE):
            for rows in self._aside.streamed(self._aside.at(cursors[at : at + _CURSORS_AT_ONCE])):
                yield from rows

    def _closed(self, batches: Batches) -> Iterable[Sequence[Row]]:
        return self.enter_context(closing(batches))

    def _parse(self, lines: Lines) -> pl.DataFrame | None:
        self._study(lines)
        return self._intake.rows(lines)

    def _study(self, lines: Lines) -> None:
        try:
            self._intake.study([lines])
        except UnknownFormatError as error:
            column = self.layout.read["line"]
            remedy = f"if the column {column} holds no log lines, map the columns in zebra.toml; {error.remedy}"
            raise UnknownFormatError(error.cause, remedy, self._place) from None

    def _check(self) -> None:
        cursor = self.layout.cursor
        if self.seen.size > MOST_REMEMBERED:
            cause = f"too many rows share a value of {cursor}: over {MOST_REMEMBERED:,} would be remembered"
            raise ZebraError(cause, "load it into a new store, with a finer cursor", self._place)
        if type(self.seen.top).__name__ not in CURSOR_TYPES:
            raise ZebraError(f"{cursor} holds binary values", "choose a number or a time", self._place)

    def _note(self, text: str) -> None:
        self._round.summary.notes.append(f"{self.layout.name}: {text}")


def _rank(cursor: Any) -> tuple[bool, Any]:
    """An SQLite column may mix numbers with texts, which come after them."""
    return isinstance(cursor, str), cursor


def _numbers(rows: Sequence[Row], source: Source | None) -> NDArray[np.int64]:
    """An integer cursor leads back to the row. Otherwise rows are counted."""
    first = (source.lines if source else 0) + 1
    numbers = (row[0] if type(row[0]) is int and row[0] < 1 << 63 else at for at, row in enumerate(rows, first))
    return np.fromiter(numbers, np.int64, len(rows))
