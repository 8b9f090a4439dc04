"""How far a table has been read.

A row may commit after one with a higher cursor. So the newest rows are read again each time, and told from new
ones by their hashes. The hashes of older rows go to the ledger, and are needed only for a row that is later still.
"""

from base64 import b64decode, b64encode
from collections import Counter, deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
from xxhash import xxh3_64_digest

_HASH_BYTES = 8
_FINGERPRINTS_PER_BATCH, _MOST_FINGERPRINTS = 64, 512
_BOUNDS = ("floor", "top", "oldest")
_PLAIN = (
    *("columns", "key_width", "keys", "header", "has_only_nulls"),
    *("below", "nulls", "invalid", "absent", "checksum", "unordered_checksum"),
)
_BINARY = ("hashes", "proofs", "without_cursor")
CURSOR_TYPES: dict[str, Callable[[str], object]] = {
    "int": int,
    "float": float,
    "Decimal": Decimal,
    "str": str,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
}


def row_hash(values: Sequence[object]) -> bytes:
    return xxh3_64_digest("\0".join(map(str, values)).encode("utf-8", "backslashreplace"))


def _each(hashes: bytes) -> list[bytes]:
    return [hashes[at : at + _HASH_BYTES] for at in range(0, len(hashes), _HASH_BYTES)]


def _take(counts: Counter[bytes], key: bytes) -> bool:
    if found := counts[key] > 0:
        counts[key] -= 1
    return found


@dataclass
class LookBack:
    columns: list[str]  # that are hashed, the cursor first. They stay the same when the column map changes.
    key_width: int  # how many of them tell rows apart: the cursor and the primary key, or else all
    floor: Any = None  # rows up to this cursor are not read again
    top: Any = None
    below: int = 0  # how many rows there should be up to the floor
    nulls: int = 0  # how many had no cursor when they were last counted
    hashes: bytes = b""
    proofs: bytes = b""  # fingerprints of some whole rows, as a refilled table has the same keys. A stored name
    without_cursor: bytes = b""  # of rows loaded while their cursor was NULL, which may get one
    invalid: int = 0  # how many had a cursor such as infinity when they were last counted
    keys: list[str] | None = None  # the primary key that the ledger's known rows go by; None if it has none of them
    oldest: Any = None  # the least cursor at the end of the last reading, if the table is watched for changes
    has_only_nulls: bool = False  # whether it was watched, but had no least cursor
    absent: int = 0  # how many of the hashes had no row then
    checksum: int = 0  # what the checksums of the rows up to the floor should add up to
    unordered_checksum: int = 0  # that of the rows with no valid cursor, when they were last counted
    header: str = ""  # the last line that named the fields of those after it

    def __post_init__(self) -> None:
        self.unmet, self._without_cursor = Counter(_each(self.hashes)), Counter(_each(self.without_cursor))
        self.passed: list[bytes] = []  # hashes that have left the look-back and are not yet in the ledger
        self._met: deque[tuple[Any, list[bytes], list[int]]] = deque()  # hashes and checksums, by cursor
        self.size = 0

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> "LookBack":
        bounds = {name: CURSOR_TYPES[saved[name][0]](saved[name][1]) for name in _BOUNDS if saved.get(name)}
        values: dict[str, Any] = {**saved, **bounds, **{name: b64decode(saved[name]) for name in _BINARY}}
        return cls(**values)

    def saved(self) -> dict[str, Any]:
        hashes = b"".join(chain(self.unmet.elements(), *(hashes for _, hashes, _ in self._met)))
        values = {name: getattr(self, name) for name in _BOUNDS}
        bounds = {name: None if value is None else [type(value).__name__, str(value)] for name, value in values.items()}
        binary = zip(_BINARY, (hashes, self.proofs, b"".join(self._without_cursor.elements())), strict=True)
        plain = {name: getattr(self, name) for name in _PLAIN}
        return {**bounds, **plain, **{name: b64encode(data).decode() for name, data in binary}}

    def recognises(self, rows: Iterable[Sequence[Any]]) -> bool:
        proofs, hashes = {*_each(self.proofs)}, (row_hash(row[: len(self.columns)]) for row in rows)
        return any(each in proofs or each in self.unmet for each in hashes)

    def new_among(self, rows: Sequence[Sequence[Any]]) -> list[Sequence[Any]]:
        """Rows come in the cursor's order. Equal rows are counted, so each of them is loaded."""
        new, met, unmet, width = [], self._met, self.unmet, self.key_width
        for row in rows:
            key = row_hash(row[:width])
            if unmet.get(key):
                unmet[key] -= 1
            else:
                new.append(row)
            if met and met[-1][0] == row[0]:
                met[-1][1].append(key)
                met[-1][2].append(row[-1])
            else:
                met.append((row[0], [key], [row[-1]]))
            self.size += 1
        self.top = met[-1][0] if met else self.top
        sample = (row_hash(row[: len(self.columns)]) for row in rows[:: -1 - len(rows) // _FINGERPRINTS_PER_BATCH])
        self.proofs = b"".join([*dict.fromkeys([*sample, *_each(self.proofs)])][:_MOST_FINGERPRINTS])
        return self._not_loaded_without_cursor(new)

    def missed_among(self, rows: Sequence[Sequence[Any]], passed: "Passed") -> list[Sequence[Any]]:
        """Of rows at or below the floor, or with no valid cursor."""
        keys = [row_hash(row[: self.key_width]) for row in rows]
        missed = passed.lacks(keys)
        self.passed += [keys[at] for at in missed]
        new = self._not_loaded_without_cursor([rows[at] for at in missed if not _take(self.unmet, keys[at])])
        self._without_cursor.update(self._content(row) for row in new if row[0] is None)
        return new

    def given_a_cursor(self, rows: Iterable[Sequence[Any]], unclaimed: "Passed") -> int:
        """How many were loaded while their cursor was NULL. `unclaimed` starts as `without_cursor`."""
        contents = [self._content(row) for row in rows if row[0] is not None] if len(unclaimed) else []
        return len(contents) - len(unclaimed.lacks(contents))

    def _not_loaded_without_cursor(self, rows: list[Sequence[Any]]) -> list[Sequence[Any]]:
        if not self._without_cursor:
            return rows
        return [row for row in rows if row[0] is None or not _take(self._without_cursor, self._content(row))]

    def _content(self, row: Sequence[Any]) -> bytes:
        return row_hash(row[1 : len(self.columns)])

    def narrow(self, rows: int) -> None:
        """To this many, but never between rows with equal cursors."""
        while self._met and self.size - len(self._met[0][1]) >= rows:
            self.floor, hashes, checksums = self._met.popleft()
            self.checksum += sum(checksums)
            self.passed += hashes
            self.size, self.below = self.size - len(hashes), self.below + len(hashes)

    def finish(self, rows: int) -> None:
        """Rows that were not met again are deleted, or a replica has yet to get them: the latest are kept."""
        self.unmet = Counter(list(self.unmet.elements())[-rows:])
        self.absent = self.unmet.total()


class Passed:
    """The hashes of loaded rows, such as those outside the look-back. Each answers for one row."""

    def __init__(self, hashes: bytes) -> None:
        self._hashes = np.sort(np.frombuffer(hashes, np.uint64))
        self._used = np.zeros(len(self._hashes), np.uint32)  # counted at the first of equal hashes

    def __len__(self) -> int:
        return len(self._hashes)

    def unused(self) -> int:
        return len(self) - int(self._used.sum())

    def lacks(self, keys: Sequence[bytes]) -> list[int]:
        """Their positions."""
        wanted, missed = np.frombuffer(b"".join(keys), np.uint64), []
        starts, stops = self._hashes.searchsorted(wanted), self._hashes.searchsorted(wanted, "right")
        for at, (start, stop) in enumerate(zip(starts.tolist(), stops.tolist(), strict=True)):
            if start < stop and self._used[start] < stop - start:
                self._used[start] += 1
            else:
                missed.append(at)
        return missed
