"""Reads a growing file from where the last reading ended."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import IO, Any

from zebralog.ingest.sources.feeds import Round, Supply
from zebralog.ingest.sources.reading import Bookmark, Reading
from zebralog.io.compression import compression_of
from zebralog.io.inputs import Input, fingerprint_of
from zebralog.io.lines import MAX_LINE_BYTES, is_wide

_RESUMED_FROM_BYTES = 1 << 16  # a smaller file is read whole each time, so that its format rests on enough lines
_MOST_TAILS = 2000


@dataclass(frozen=True)
class _Tail:
    """How far a file has been read, and the hash that shows it to be still the same."""

    offset: int
    fingerprint: int
    place: Bookmark


@dataclass(frozen=True)
class _Extent:
    """How much of a file is to be read now."""

    key: tuple[int, int]  # its device and inode, which a rename keeps
    size: int
    line_end: int | None
    stop: int
    fingerprint: int

    @classmethod
    def of(cls, file: IO[bytes], has_settled: bool, encoding: str) -> "_Extent":
        status = os.fstat(file.fileno())
        size = status.st_size
        end = _last_line_end(file, size) if not is_wide(encoding) else None
        stop = size if end is None or has_settled else end
        return cls((status.st_dev, status.st_ino), size, end, stop, fingerprint_of(file, stop))

    def still_holds(self, file: IO[bytes]) -> bool:
        """Lines may have been added since, but an archive that has grown was cut."""
        status = os.fstat(file.fileno())
        is_same = (status.st_dev, status.st_ino) == self.key and fingerprint_of(file, self.stop) == self.fingerprint
        return is_same and (self.line_end is not None or status.st_size == self.size)


@dataclass(frozen=True)
class Ahead:
    """A cluster's workers have begun to read the file."""

    extent: _Extent
    supply: Supply


class Tails:
    def __init__(self) -> None:
        self._tails: dict[tuple[int, int], _Tail] = {}

    def read_ahead(
        self, items: Sequence[Input], is_settled: Callable[[IO[bytes]], bool], round: Round
    ) -> Iterator[Ahead | None]:
        """For each in turn. Workers get only files that are read from their start, and no line that may yet grow."""
        extents, parts = dict[str, _Extent](), list[Input]()
        for item in items if round.supplies else ():
            with suppress(OSError), item.open() as file:  # its own reading will name the fault
                extent = _Extent.of(file, is_settled(file), round.options.encoding)
                if extent.key not in self._tails:
                    extents[item.name] = extent
                    parts.append(replace(item, size=extent.stop))
        supplied = round.supplied(parts)
        for item in items:
            supply = next(supplied)[1] if item.name in extents else None
            yield Ahead(extents[item.name], supply) if supply else None

    def load(
        self, file: IO[bytes], item: Input, only_known: bool, has_settled: bool, round: Round, ahead: Ahead | None
    ) -> bool:
        """Returns whether it read to the file's end."""
        extent, supply = _Extent.of(file, has_settled, round.options.encoding), None
        tail = self._tails.pop(extent.key, None)
        if tail and not (extent.line_end and self._still_holds(tail, file, round)):
            tail = None
        if ahead and not tail and ahead.extent.still_holds(file):
            extent, supply = ahead.extent, ahead.supply
        stop = extent.stop
        part = replace(
            item,
            open=lambda: io.BufferedReader(_Range(file, tail.offset if tail else 0, stop)),
            signature=item.signature if stop == item.size else None,
        )
        place = Reading(part, round, tail.place if tail else None, supply).load(only_known=only_known)
        if place and stop == extent.line_end and stop >= _RESUMED_FROM_BYTES:
            self._tails[extent.key] = _Tail(stop, extent.fingerprint, place)
            if len(self._tails) > _MOST_TAILS:
                del self._tails[next(iter(self._tails))]
        return stop == extent.size

    @staticmethod
    def _still_holds(tail: _Tail, file: IO[bytes], round: Round) -> bool:
        condition, place = "id = ? AND lines = ? AND NOT open_bytes", tail.place
        is_next = round.pipeline.writer.ledger.sources(condition, place.source_id, place.lines)
        return bool(is_next) and fingerprint_of(file, tail.offset) == tail.fingerprint


class _Range(io.RawIOBase):
    def __init__(self, file: IO[bytes], start: int, stop: int) -> None:
        self._file, self._left = file, max(stop - start, 0)
        file.seek(start)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._file.read(min(len(buffer), self._left))
        buffer[: len(data)] = data
        self._left -= len(data)
        return len(data)


def _last_line_end(file: IO[bytes], size: int) -> int | None:
    """None for a file that cannot be read in parts."""
    if compression_of(file.read(16)):
        return None
    start = file.seek(max(size - 8192, 0))
    if (found := file.read(size - start).rfind(b"\n")) < 0:
        start = file.seek(max(size - MAX_LINE_BYTES - 1, 0))
        found = file.read(size - start).rfind(b"\n")
    return start + found + 1 if found >= 0 or not start else None
