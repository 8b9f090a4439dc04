"""Chooses the format of an input from a sample of its lines."""

import re
import shlex
import string
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path, PurePath

import polars as pl

from zebralog.core.errors import UsageError, ZebraError
from zebralog.core.model import Format, Parser
from zebralog.core.outlines import NOT_KEPT
from zebralog.datasets import check_name
from zebralog.datasets.generic.formats import OWN_FIRST
from zebralog.datasets.generic.guessing import KINDS, structure_of
from zebralog.datasets.loading import strays
from zebralog.formats.records import TooManyKeysError
from zebralog.ingest.masking import guarded
from zebralog.ingest.options import Options
from zebralog.io.chunks import Chunk
from zebralog.io.lines import line_encoding

_FEWEST_LINES, _MOST_LINES = 24, 100
_FIRST_LINES = 20  # where a header would be
_CROWDED_LINES, _SHORTEST_RECORD = 50_000, 10  # among so many, lines too short to hold a time are not tried
_STUDIED_LINES = 10_000  # for a draft
_SHOWN_CHARACTERS = 500
_UNLIKE_LINES = 64
_WORDS = (string.ascii_letters + string.digits + " ").encode() + bytes(range(0x80, 0x100))
_SAMPLE_BYTES = 2 << 20  # every format reads all of a sample
# Control characters but for NUL, white space, the escape of colours and two that separate fields. Of random bytes, 9%.
_NOT_IN_TEXT = re.compile(rb"[\x02-\x08\x0e-\x1a\x1c-\x1e]")
_MOST_NOT_IN_TEXT, _BYTES_TO_TELL_TEXT = 0.03, 4096
_NOT_LOGS = {
    rb"\xff\xfe|\xfe\xff|(?:[^\0]\0){8}": ("it looks like UTF-16", "pass --encoding utf-16"),
    rb"PK\x03\x04|7z\xbc\xaf|Rar!|(?s:.{0,257}\0ustar)": ("it is an archive", "unpack it and load its files"),
}


@dataclass(frozen=True)
class Detected:
    format: Format
    parser: Parser


class NoFormatError(ZebraError):
    """The input may be sound, and only lack a format."""


def is_blank(chunk: Chunk) -> bool:
    return len(chunk.data) < 1 << 16 and chunk.data.isspace()


def detect(chunk: Chunk, options: Options, name: str) -> Detected | ZebraError:
    """The format that fits the most lines; of equals, the first. Otherwise why there is none."""
    for magic, (cause, remedy) in _NOT_LOGS.items():
        if re.match(magic, chunk.data):
            return ZebraError(f"unknown format: {cause}", remedy, name)
    encoding = line_encoding(options.encoding)
    found = best_format(chunk, options.formats, encoding)
    if isinstance(found, ZebraError):
        return ZebraError(found.cause, found.remedy, name)
    if found:
        return Detected(found.format, guarded(found.parser, found.format.dataset, options))
    if options.forced:
        return ZebraError("no line fits the given format", "compare the format with the file's first line", name)
    if _is_binary(chunk):
        return NoFormatError(
            "unknown format: it is not text", "check that it is the right file and not encrypted", name
        )
    return NoFormatError(*_advice(chunk, options, name), name)


def best_format(chunk: Chunk, formats: Sequence[Format], encoding: str) -> Detected | ZebraError | None:
    for sample, candidates in _trials(chunk, formats, encoding):
        best, score = None, 0.0
        for format in candidates:
            fits, parser = format.fit(sample)
            if parser and fits > score:
                best, score = Detected(format, parser), fits
            if score >= len(sample):
                break
        suspects = [] if score >= len(sample) else [best.format] if best else candidates
        if hint := next(filter(None, (format.hint(sample) for format in suspects)), None):
            return ZebraError(*hint)
        if best and best.format.precedence >= OWN_FIRST:  # a store's datasets may share a shape
            own = best.format
            equals = (each for each in formats if each.precedence == own.precedence and each.dataset != own.dataset)
            if rival := next((each for each in equals if each.fit(sample)[0] >= score), None):
                return ZebraError(f"fits both {own.dataset} and {rival.dataset}", "say which with --dataset NAME")
        if best:
            return Detected(best.format.with_note(sample, best.parser), best.parser)
    return None


def lines_in(chunk: Chunk, encoding: str, count: int = _STUDIED_LINES) -> list[str]:
    return [line[:-1].decode(encoding, "backslashreplace") for line in chunk.lines(0, count)]


def _is_binary(chunk: Chunk) -> bool:
    start = chunk.data[:_BYTES_TO_TELL_TEXT]
    return len(_NOT_IN_TEXT.findall(start)) > _MOST_NOT_IN_TEXT * len(start)


def _advice(chunk: Chunk, options: Options, name: str) -> tuple[str, str]:
    cause, encoding = "unknown format: no line fits a format that Zebra knows", line_encoding(options.encoding)
    remedy = "`zebra formats` lists them; for a web log of your own design, give --log-format"
    with suppress(TooManyKeysError):
        if structure := structure_of(lines_in(chunk, encoding, _MOST_LINES), encoding, frozenset()):
            path = shlex.quote(name) if Path(name).is_file() else "..."
            command = f"zebra load {path} --dataset {_suggested_name(name, options)}"
            remedy = f"it is {KINDS[str(structure[0].kind)]}, so `{command}` makes it a dataset. Else {remedy}"
    sample = _sample(_spread(chunk), encoding)
    for format in options.formats:
        if miss := format.near_miss(sample):
            line = _masked(miss.line, guarded(miss.parser, format.dataset, options), format.dataset)
            cause = f"{cause}; {miss.cause}" + (f"\n  line: {line}" if line.strip("* ") else "")
            remedy = f"{miss.remedy}\n  or: {remedy}" if miss.remedy else remedy
            break
    if fault := next(iter(options.known.faults.values()), None):
        return f"{cause}, and {fault.place} is broken: {fault.cause}", f"{fault.remedy or 'correct it'}. Or: {remedy}"
    return cause, remedy


def _masked(line: str, parser: Parser, dataset: str) -> str:
    """As it would be kept among the rejected lines."""
    raw = pl.col("raw")
    kept = pl.when(pl.any_horizontal(strays(raw, dataset))).then(pl.lit(NOT_KEPT)).otherwise(parser.mask(raw))
    return str(pl.DataFrame({"raw": [line]}).select(kept).item())[:_SHOWN_CHARACTERS]


def _suggested_name(path: str, options: Options) -> str:
    word = re.match(r"[a-z]*", PurePath(path).name.lower())
    with suppress(UsageError):
        if word and word[0] not in options.catalog:
            return check_name(word[0])
    return "NAME"


def _sample(lines: list[bytes], encoding: str) -> list[str]:
    kept, room = [], _SAMPLE_BYTES
    for line in lines:
        if len(line) <= room:
            kept.append(line.decode(encoding, "backslashreplace"))
            room -= len(line)
    return kept


def _trials(chunk: Chunk, formats: Sequence[Format], encoding: str) -> Iterator[tuple[list[str], Sequence[Format]]]:
    """Lines spread over the chunk. Then all of them, as a log may be mostly noise, for the formats that may fit any."""
    yield _sample(_spread(chunk), encoding), formats
    if len(chunk.hashes) <= _FEWEST_LINES * 2:
        return
    lines = chunk.data.split(b"\n")
    unlike = _sample(_most_unlike(chunk.data, lines), encoding)
    if candidates := [format for format in formats if format.fit(unlike)[0] or format.hint(unlike)]:
        lines = [line for line in lines if line.strip()]
        if len(lines) >= _CROWDED_LINES:
            lines[1:] = [line for line in lines[1:] if len(line) >= _SHORTEST_RECORD]
        yield _sample(lines, encoding), candidates


def _spread(chunk: Chunk) -> list[bytes]:
    data, count = chunk.data, len(chunk.hashes)
    if count <= _FEWEST_LINES * 2:
        return [line for line in data.split(b"\n") if line.strip()]
    step = len(data) // min(max(count // 40, _FEWEST_LINES), _MOST_LINES)
    starts = sorted({data.rfind(b"\n", 0, at) + 1 for at in range(0, len(data), step)})
    lines = chunk.lines(0, _FIRST_LINES) + [data[at : data.index(b"\n", at) + 1] for at in starts[1:]]
    return [line[:-1] for line in lines if line.strip()]


def _most_unlike(data: bytes, lines: list[bytes]) -> list[bytes]:
    """A few lines, in their order: one for each set of punctuation marks, then for each arrangement of those."""
    arrangements = data.translate(None, _WORDS).split(b"\n")
    firsts = dict(zip(reversed(arrangements), reversed(range(len(lines))), strict=True))
    by_marks = defaultdict(list)
    for arrangement, at in firsts.items():
        by_marks[frozenset(arrangement)].append(at)
    # A record has a time and several fields, so more kinds of marks than most noise has.
    turns = zip_longest(*(by_marks[marks] for marks in sorted(by_marks, key=len, reverse=True)))
    picked = islice((at for at in chain.from_iterable(turns) if at is not None), _UNLIKE_LINES)
    # A machine's syslog has more kinds of lines than are picked, and requests among them must still be found.
    requests = {data.find(b" HTTP/", at) for at in range(0, len(data), len(data) // 4 + 1)} - {-1}
    return [
        lines[at]
        for at in sorted({0, *picked, *(data.count(b"\n", 0, each) for each in requests)})
        if lines[at].strip()
    ]
