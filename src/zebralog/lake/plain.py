"""Plain tables, such as the contest's: one delimiter, no header and no quoting."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import NoReturn

from zebralog.core.errors import UsageError, ZebraError
from zebralog.io.compression import compression_of
from zebralog.io.inputs import Input, read_content, unreadable
from zebralog.io.lines import as_utf8, check_encoding, line_start, whole_lines
from zebralog.lake.catalog import LakeFile, LakeTable
from zebralog.lake.doubts import Doubt
from zebralog.lake.file_kinds import OPENING_BYTES, check_is_text, format_of, is_named_csv
from zebralog.lake.outline import are_columns_spaced, outline_of
from zebralog.lake.rows import Row, is_headed
from zebralog.native.columns import is_utf8

BLOCK_BYTES = 3 << 20
MAX_LINE_BYTES = 16 << 20
FORMATS = ("delimited", "json", "jsonl", "parquet")
_HEAD_BYTES = 1 << 16
_FILES_SAMPLED = 8
_ROWS_DOUBTED = 20


@dataclass(frozen=True)
class Dialect:
    """What the user says about the files. Whatever is None is detected."""

    format: str | None = None  # one of FORMATS
    delimiter: str | None = None
    header: bool | None = None
    quote: str | None = None  # empty for no quoting
    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        if self.format not in (None, *FORMATS):
            raise UsageError(f"there is no format {self.format!r}", f"choose from {', '.join(FORMATS)}")
        if self.delimiter is not None and (not self.delimiter or {"\r", "\n"} & set(self.delimiter)):
            raise UsageError("the delimiter is empty or a line end", "give a character such as | or \\t")
        check_encoding(self.encoding)

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name.startswith("utf-8")


@dataclass(frozen=True)
class Plain:
    delimiter: str
    width: int
    doubts: tuple[Doubt, ...] = ()

    @property
    def columns(self) -> list[str]:
        return [f"column{position}" for position in range(self.width)]


def as_plain(table: LakeTable, dialect: Dialect) -> Plain | None:
    """None for a table that needs a sniffer. Lines with a `|`, or with no usual delimiter, make a plain table."""
    delimiter = dialect.delimiter or "|"
    if dialect.header or dialect.quote or dialect.format not in (None, "delimited") or len(delimiter.encode()) > 1:
        return None
    if delimiter != "|" and (dialect.header is None or dialect.quote is None):
        return None
    heads, faults = heads_of(table, dialect)
    if faults and not heads:  # its columns are unknown, and the fault is what to report
        return None
    samples = [[line for line in head.decode().split("\n", 200)[:-1] if line.strip()] for _, head in heads]
    widths = Counter(line.count(delimiter) + 1 for sample in samples for line in sample)
    width = widths.most_common(1)[0][0] if widths else 1
    if not dialect.delimiter and _most_need_sniffer(heads, width):
        return None
    doubts = _doubts(heads[0][0].path, samples, Plain(delimiter, width), dialect) if heads else ()
    return Plain(delimiter, width, tuple(doubts))


def _most_need_sniffer(heads: list[tuple[LakeFile, bytes]], width: int) -> bool:
    if any(format_of(head, file.path) != "delimited" for file, head in heads):  # a README beside those has no say
        heads = [(file, head) for file, head in heads if b"|" in _first_line(head) or _needs_sniffer(file, head, width)]
    plain = (file for file, head in heads if not _needs_sniffer(file, head, width))
    half = (len(heads) + 1) // 2
    return len(list(islice(plain, half))) < half  # once half are plain, the others need not be looked at


def _needs_sniffer(file: LakeFile, head: bytes, width: int) -> bool:
    if format_of(head, file.path) != "delimited":
        return True
    first, is_csv = _first_line(head), is_named_csv(file.path)
    if width > 1 and b"|" in first and not is_csv:
        return False
    if not is_csv and not first.startswith(b"#") and not re.search(rb"[,;\t\x01]", head if width == 1 else first):
        return False
    if b"|" in first:  # a few lines tell, and a count is waiting
        head = b"\n".join(head.split(b"\n", _ROWS_DOUBTED)[:-1])
    if not (found := outline_of(head, quote="" if b"|" in first else None)):  # comments fill the head
        return True
    if not is_csv:
        return bool(found.delimiter)
    if b"|" not in first or found.delimiter != "|":
        return bool(found.delimiter) or found.header or not found.sure
    # The contest's files are named so too, so it takes a clear sign.
    is_quoted = all(re.fullmatch(rb'"[^"]*"', field) for field in first.strip().split(b"|"))
    return is_quoted or (found.header and found.sure and not found.first.has_values)


def _first_line(head: bytes) -> bytes:
    return head.lstrip(b"\r\n").partition(b"\n")[0]


def _doubts(path: str, samples: list[list[str]], plain: Plain, dialect: Dialect) -> Iterator[Doubt]:
    samples = [sample[:_ROWS_DOUBTED] for sample in samples if sample]
    files = [[Row(0, 0, line.split(plain.delimiter)) for line in sample] for sample in samples]
    # Above columns of text, only a CSV's name or a first line that files repeat speaks for a header.
    is_expected = len({sample[0] for sample in samples}) == 1 and (len(samples) > 1 or is_named_csv(path))
    verdicts = (is_headed(rows) for rows in files)
    if dialect.header is None and files and all(header and (sure or is_expected) for header, sure in verdicts):
        yield Doubt(path, "line 1 is read as a row, but looks like a header", "give --header or --no-header")
    if plain.width == 1 and not dialect.delimiter:
        lines = [line for sample in samples for line in sample if not line.startswith("#")]
        if are_columns_spaced(lines):
            yield Doubt(path, "each line is read as one value, but may have several", "give --delimiter")


def heads_of(
    table: LakeTable, dialect: Dialect, size: int = _HEAD_BYTES
) -> tuple[list[tuple[LakeFile, bytes]], list[ZebraError]]:
    """Of the sampled files that are not blank, and the faults of those that cannot be read."""
    heads, faults = [], []
    for file in sampled_files(table):
        try:
            heads.append((file, head_of(file, dialect, size)))
        except ZebraError as error:
            faults.append(error)
    return [(file, head) for file, head in heads if head.strip()], faults


def sampled_files(table: LakeTable) -> list[LakeFile]:
    """A few files from all over the table."""
    filled = [file for file in table.files if file.size]
    return filled[:: -(-len(filled) // _FILES_SAMPLED) or 1]


def head_of(file: LakeFile, dialect: Dialect, size: int = _HEAD_BYTES) -> bytes:
    """Its first lines. Of Parquet and of a JSON array, which need have no lines, its first bytes."""
    if (opening := _first_bytes(file)).startswith(b"PAR1\x15"):
        return opening.decode("utf-8", "backslashreplace").encode()
    is_cut = can_be_cut(file, dialect)
    opening = opening.removeprefix(codecs.BOM_UTF8) if is_cut else next(decoded(file, dialect), b"")[:OPENING_BYTES]
    if opening.lstrip().startswith(b"[") and dialect.format in (None, "json") and format_of(opening) == "json":
        return opening.decode("utf-8", "backslashreplace").encode()
    return next(Part(file, 0, min(file.size, size) if is_cut else None).read(dialect), b"")


def decoded(file: LakeFile, dialect: Dialect) -> Iterator[bytes]:
    """Its content as UTF-8, in pieces that end anywhere."""
    pieces = filter(None, as_utf8(_text_of(file, dialect), check_encoding(dialect.encoding), file.path))
    yield next(pieces, b"").removeprefix(codecs.BOM_UTF8)
    yield from pieces


def _text_of(file: LakeFile, dialect: Dialect) -> Iterator[bytes]:
    pieces = content_of(file)
    first = next(pieces, b"")
    check_is_text(first, check_encoding(dialect.encoding), file.path)
    return chain([first], pieces)


def can_be_cut(file: LakeFile, dialect: Dialect) -> bool:
    """Whether any line can be found without reading those before it."""
    head = _first_bytes(file)
    return dialect.is_utf8 and not compression_of(head) and not _ends_lines_with_cr(head)


def stored_compression(file: LakeFile) -> str | None:
    return compression_of(_first_bytes(file))


def content_of(file: LakeFile) -> Iterator[bytes]:
    try:
        yield from read_content(Input(file.path, file.open), lambda count: None)
    except ZebraError as error:
        raise ZebraError(error.cause, "correct the file, or move it out of the lake", error.place) from None


def _first_bytes(file: LakeFile) -> bytes:
    try:
        with file.open() as opened:
            return opened.read(OPENING_BYTES)
    except OSError as error:
        raise unreadable(file.path, error) from None


def _ends_lines_with_cr(head: bytes) -> bool:
    return b"\n" not in head and b"\r" in head[:-1]


@dataclass(frozen=True)
class Part:
    """The lines that start in a range of a file's bytes, or with no `stop`, all of them."""

    file: LakeFile
    start: int
    stop: int | None

    def read(self, dialect: Dialect) -> Iterator[bytes]:
        """Blocks of valid UTF-8 lines, each ending in LF."""
        try:
            blocks = self._whole(dialect) if self.stop is None else [self._range(self.stop)]
            for number, block in enumerate(filter(None, blocks)):
                block = block if is_utf8(block) else block.decode("utf-8", "backslashreplace").encode()
                block = block if self.start or number else block.removeprefix(codecs.BOM_UTF8)
                if block:
                    yield block if block.endswith(b"\n") else block + b"\n"
        except OSError as error:
            raise unreadable(self.file.path, error) from None

    def _range(self, stop: int) -> bytes:
        with self.file.open() as file:
            start, end = (line_start(file, at, at + MAX_LINE_BYTES) for at in (self.start, stop))
            if MAX_LINE_BYTES in (start - self.start, end - stop):
                self._refuse()
            file.seek(start)
            block = file.read(max(end - start, 0))
        if not self.start:
            check_is_text(block, "utf-8", self.file.path)
        return block

    def _whole(self, dialect: Dialect) -> Iterator[bytes]:
        """Unlike a log's, its line ends and NULs stay as they are: they may be part of a value."""
        pieces = _text_of(self.file, dialect)
        if not dialect.is_utf8:
            pieces = as_utf8(pieces, check_encoding(dialect.encoding), self.file.path)
        first = next(pieces, b"")
        pieces = chain([first], pieces)
        if _ends_lines_with_cr(first[:4096]):
            pieces = (piece.replace(b"\r", b"\n") for piece in pieces)
        return whole_lines(pieces, MAX_LINE_BYTES, self._refuse)

    def _refuse(self, start: bytes = b"") -> NoReturn:
        raise ZebraError(f"has a line of over {MAX_LINE_BYTES >> 20} MiB", "move it out of the lake", self.file.path)


def parts_of(file: LakeFile, dialect: Dialect) -> list[Part]:
    if not can_be_cut(file, dialect):
        return [Part(file, 0, None)]
    count = -(-file.size // BLOCK_BYTES)
    return [Part(file, file.size * at // count, file.size * (at + 1) // count) for at in range(count)]
