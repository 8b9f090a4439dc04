"""Cuts content into chunks of whole lines, each line with its hash."""

import io
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from zebralog.core.errors import ZebraError
from zebralog.io.grep import without_prefixes
from zebralog.io.lines import MAX_LINE_BYTES, read_runs
from zebralog.native.texts import line_hashes

HEAD_LINES = 64  # a source is looked up by so many of its first lines
MAX_RECORD_BYTES = 3 * MAX_LINE_BYTES  # so much of a record of several lines is kept together

Hashes = NDArray[np.uint64]


@dataclass(frozen=True)
class Chunk:
    """At least HEAD_LINES lines, unless it is the last, or a later one of very long lines. Every line ends in LF."""

    data: bytes
    hashes: Hashes
    start: int  # the lines before it
    open_bytes: int = 0  # the length of the last line, if the input ended without ending it
    is_last: bool = True

    def lines(self, start: int, stop: int) -> list[bytes]:
        return list(islice(io.BytesIO(self.data), start, stop))

    def split_off(self, size: int) -> "tuple[Chunk | None, Chunk | None]":
        """Without its last bytes, which are whole lines, if another chunk follows. If too few are left, all wait."""
        kept = len(self.hashes) - self.data.count(b"\n", len(self.data) - size)
        if not size or self.is_last or size > MAX_RECORD_BYTES:
            return self, None
        if kept < HEAD_LINES and not (self.start and kept):
            return None, self
        rest = Chunk(self.data[-size:], self.hashes[kept:], self.start + kept)
        return Chunk(self.data[:-size], self.hashes[:kept], self.start, is_last=False), rest

    def after(self, rest: "Chunk") -> "Chunk":
        hashes = np.concatenate([rest.hashes, self.hashes])
        return Chunk(rest.data + self.data, hashes, rest.start, self.open_bytes, self.is_last)


def hashes_of(data: bytes) -> Hashes:
    """A line is the same with or without the file's name that grep puts before it."""
    return line_hashes(without_prefixes(data))


def read_chunks(content: Iterable[bytes], encoding: str, name: str, start: int = 0) -> Iterator[Chunk]:
    """`start` lines came before this content."""
    held, held_hashes = b"", hashes_of(b"")
    try:
        for data in read_runs(content, encoding, name, is_start=not start):
            open_bytes = 0 if data.endswith(b"\n") else len(data)
            data += b"\n" if open_bytes else b""
            if open_bytes or (len(held_hashes) < HEAD_LINES and (not start or len(held) < 4 * MAX_LINE_BYTES)):
                held, held_hashes = held + data, np.concatenate([held_hashes, hashes_of(data)])
            else:
                hashes = hashes_of(data)
                yield Chunk(held, held_hashes, start, is_last=False)
                held, held_hashes, start = data, hashes, start + len(held_hashes)
    except ZebraError:
        if held:
            yield Chunk(held, held_hashes, start)
        raise
    if held:
        yield Chunk(held, held_hashes, start, open_bytes)
