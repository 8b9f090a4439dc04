"""Cuts content into whole lines. A lake's count uses it, so it imports neither NumPy nor Polars."""

import codecs
import re
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import IO

from xxhash import xxh3_64_hexdigest

from zebralog.core.errors import UsageError, ZebraError

MAX_LINE_BYTES = 1 << 20
TOO_LONG = "\0"  # starts the stand-in for such a line; real lines have lost their leading NULs

_LEADING_PADDING = re.compile(rb"^(?:\0|\xef\xbb\xbf)++", re.MULTILINE)
_HOLE = re.compile(rb"\0{16}(?:\0|\xef\xbb\xbf)*+")  # a crash leaves one between half a line and the next
_CARRIAGE_RETURNS = re.compile(rb"(?<!\r)\r++\n")


def check_encoding(name: str) -> str:
    try:
        b"a\n\0\0".decode(name, "backslashreplace")
    except (LookupError, UnicodeError):
        raise UsageError(f"there is no encoding {name!r}", "use a name such as utf-8, gb18030 or utf-16") from None
    return codecs.lookup(name).name


def is_wide(encoding: str) -> bool:
    return encoding.startswith(("utf-16", "utf-32"))


def line_encoding(encoding: str) -> str:
    """The encoding of chunks. UTF-16 and UTF-32 cannot be cut at a byte, so they become UTF-8 first."""
    return "utf-8" if encoding.startswith("utf-") else encoding


def read_runs(content: Iterable[bytes], encoding: str, name: str, *, is_start: bool) -> Iterator[bytes]:
    """A log's lines, as `whole_lines` gives them.

    What only the way of saving changes (line ends, byte order marks, NUL padding) is evened out first, so that it
    changes neither the rows nor the hashes.
    """
    if is_wide(encoding):
        content = as_utf8(content, encoding, name)
    return whole_lines(_with_lf_ends(content, is_start), MAX_LINE_BYTES, _stand_in, unpad=True)


def line_start(file: IO[bytes], at: int, stop: int) -> int:
    """Where the first line starts from `at` on, or `stop` if none does before it."""
    if not 0 < at < stop:
        return at
    file.seek(at - 1)
    while (rest := file.readline(MAX_LINE_BYTES)) and not rest.endswith(b"\n") and file.tell() < stop:
        pass
    return min(file.tell(), stop)


def as_utf8(content: Iterable[bytes], encoding: str, name: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(content, encoding, "backslashreplace"):
            data = text.encode()
            yield from (data[at : at + MAX_LINE_BYTES] for at in range(0, len(data), MAX_LINE_BYTES))
    except UnicodeError as error:
        raise ZebraError(f"is not {encoding}: {error}", f"try --encoding {encoding[:6]}-le, or none", name) from None


def whole_lines(
    content: Iterable[bytes], limit: int, too_long: Callable[[bytes], bytes], *, unpad: bool = False
) -> Iterator[bytes]:
    """Runs of lines that end in LF; last, and alone, a line that does not.

    `too_long` is given the start of a line past the limit, and raises or returns a line to take its place.
    No piece is longer than the limit, so only a line that spans pieces can be too long.
    """
    rest, skipping = b"", False
    for piece in content:
        if skipping:
            _, found, piece = piece.partition(b"\n")
            skipping = not found
        if unpad and any(mark in part for mark in (b"\0", b"\xef") for part in (piece, rest)):
            piece, rest = _without_padding(rest + piece), b""
        first_end = piece.find(b"\n")
        if len(rest) + (first_end if first_end >= 0 else len(piece)) > limit:
            yield too_long((rest + piece)[:limit])
            skipping = first_end < 0
            rest, piece = b"", b"" if skipping else piece[first_end + 1 :]
        if end := piece.rfind(b"\n") + 1:
            yield b"".join([rest, memoryview(piece)[:end]])
            rest = piece[end:]
        else:
            rest += piece
    if rest := rest.rstrip(b"\0") if unpad else rest:
        yield rest


def _stand_in(start: bytes) -> bytes:
    return f"{TOO_LONG}{xxh3_64_hexdigest(start)}\n".encode()


def _without_padding(data: bytes) -> bytes:
    if b"\0" not in data and codecs.BOM_UTF8 not in data:
        return data
    return _HOLE.sub(b"\n", _LEADING_PADDING.sub(b"", data))


def _with_lf_ends(content: Iterable[bytes], is_start: bool) -> Iterator[bytes]:
    pieces = iter(content)
    first = next(pieces, b"")
    # A lone CR is text, except in a file that mostly ends its lines with it.
    lone_cr_ends = is_start and b"\r" in first and len(re.findall(rb"\r(?![\r\n])", first)) > first.count(b"\n")
    held = b""
    for piece in chain([first], pieces):
        if held or b"\r" in piece:
            whole = held + piece
            piece = whole.rstrip(b"\r")  # its LF may be in the next piece
            held = whole[len(piece) :][:2]
            piece = piece.replace(b"\r\n", b"\n")
            if b"\r" in piece:
                piece = _CARRIAGE_RETURNS.sub(b"\n", piece)
                piece = piece.replace(b"\r", b"\n") if lone_cr_ends else piece
        yield piece
    if held:
        yield b"\n"
