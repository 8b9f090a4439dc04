"""Stretches of a source's lines in memory, and what each line weighs as evidence."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zebralog.io.chunks import Hashes
from zebralog.native.dictionaries import converted

SKIPPED, REJECTED = 0, -1  # in place of a line's second
_NO_KEY, _SEVERAL_KEYS = -1, -2  # in place of a key's slot

Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class LineTimes:
    """What parsing tells of some lines."""

    seconds: NDArray[np.int64]
    requests: NDArray[np.uint32]  # equal for lines that differ only in their time; comparable within one source only
    repeated: Mask  # another source has the row

    @classmethod
    def skipped(cls, count: int) -> "LineTimes":
        return cls(np.zeros(count, np.int64), np.zeros(count, np.uint32), np.zeros(count, np.bool_))

    @classmethod
    def joined(cls, parts: Sequence["LineTimes"]) -> "LineTimes":
        columns = zip(*((part.seconds, part.requests, part.repeated) for part in parts), strict=True)
        return cls(*map(np.concatenate, columns))

    def note_rows(self, places: NDArray[Any], rows: pl.DataFrame, identity: Sequence[str]) -> None:
        requests = np.zeros(rows.height, np.uint64)
        for name in filter(rows.schema.__contains__, identity):
            requests = (
                requests * np.uint64(0x9E3779B97F4A7C15) + converted(rows[name], pl.Series.hash, "hash").to_numpy()
            )
        self.seconds[places] = rows["time"].dt.epoch("s").to_numpy()
        self.requests[places] = requests >> np.uint64(32)

    def __len__(self) -> int:
        return len(self.seconds)

    def __getitem__(self, lines: slice) -> "LineTimes":
        return LineTimes(self.seconds[lines], self.requests[lines], self.repeated[lines])

    @property
    def span(self) -> tuple[int, int]:
        timed = self.seconds[self.seconds > 0]
        return (int(timed.min()), int(timed.max())) if len(timed) else (0, 0)


class Extent(NamedTuple):
    """Some lines of a source, and the seconds that they cover: 0 if none has a time."""

    start: int
    stop: int
    first: int
    last: int
    has_rejects: bool

    @property
    def lines(self) -> int:
        return self.stop - self.start

    def meets(self, first: int, last: int) -> bool:
        return 0 < self.first <= last and first <= self.last

    def joined(self, later: "Extent") -> "Extent":
        first = min(self.first or later.first, later.first or self.first)
        return Extent(self.start, later.stop, first, max(self.last, later.last), self.has_rejects or later.has_rejects)


@dataclass(eq=False)
class LinePage:
    start: int
    hashes: NDArray[Any]
    times: LineTimes

    def keys(self, hash_bytes: int) -> Hashes:
        """What tells equal lines. Four bytes of hash are too few alone, so the second is added to them."""
        if hash_bytes == 8:
            return self.hashes
        keys: Hashes = self.times.seconds.astype(np.uint64) << np.uint64(32) | self.hashes.astype(np.uint32)
        return keys

    @property
    def weights(self) -> NDArray[np.float32]:
        """All the lines of one request together weigh 1."""
        return self._requests[0]

    @property
    def probes(self) -> Mask:
        """The lines whose request recurs at a steady interval: most of its gaps are within a second of the last."""
        return self._requests[1]

    @cached_property
    def _requests(self) -> tuple[NDArray[np.float32], Mask]:
        weights, probes = np.zeros(len(self.times), np.float32), np.zeros(len(self.times), np.bool_)
        if not len(timed := np.flatnonzero(self.times.seconds > 0)):
            return weights, probes
        keys = self.times.requests[timed].astype(np.uint64) << np.uint64(32) | self.times.seconds[timed].astype("u4")
        order = keys.argsort()
        lines = timed[order]
        request = np.cumsum(np.diff(self.times.requests[lines], prepend=self.times.requests[lines[0]]) != 0)
        weights[lines] = 1 / np.bincount(request)[request]
        gaps = np.diff(self.times.seconds[lines])
        recurs = (gaps > 0) & (np.diff(request) == 0)
        gaps, whose = gaps[recurs], request[1:][recurs]
        uneven = whose[1:][(np.diff(whose) == 0) & (np.abs(np.diff(gaps)) > 1)]
        count = request[-1] + 1
        probes[lines] = (2 * np.bincount(uneven, minlength=count) < np.bincount(whose, minlength=count))[request]
        return weights, probes


class KeySet:
    def __init__(self, parts: Sequence[Hashes]) -> None:
        keys = np.sort(np.concatenate([np.empty(0, np.uint64), *parts]))
        self.keys = keys[np.diff(keys, prepend=~keys[:1]) != 0]
        # A table by their last bits places most keys, and turns most strangers away, without a search.
        self._slots = np.full(8 << max(len(self.keys).bit_length(), 12), _NO_KEY, np.int32)
        bits, slots = self._last_bits(self.keys), np.arange(len(self.keys))
        self._slots[bits] = slots
        self._slots[bits[self._slots.take(bits) != slots]] = _SEVERAL_KEYS

    def __len__(self) -> int:
        return len(self.keys)

    def find(self, keys: Hashes) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """The places of those that are in the set: among `keys`, and in the set."""
        guesses = self._slots.take(self._last_bits(keys))
        places = np.flatnonzero(guesses != _NO_KEY)
        keys, slots = keys.take(places), guesses.take(places).astype(np.intp)
        unplaced = np.flatnonzero(slots == _SEVERAL_KEYS)
        slots[unplaced] = self.keys.searchsorted(keys[unplaced])
        found = self.keys.take(slots, mode="clip") == keys
        return places[found], slots[found]

    def _last_bits(self, keys: Hashes) -> NDArray[np.int64]:
        return keys.view(np.int64) & len(self._slots) - 1
