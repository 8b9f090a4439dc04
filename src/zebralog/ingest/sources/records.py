"""What Kafka's messages and a database's rows share on their way to the pipeline."""

import io
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, repeat

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zebralog.core.errors import ZebraError
from zebralog.core.frames import read_lines
from zebralog.core.model import Block, Parsed, Parser
from zebralog.core.outlines import outlined
from zebralog.ingest.blocks import Origin, Piece, parse
from zebralog.ingest.declaring import detect_or_declare
from zebralog.ingest.detection import Detected
from zebralog.ingest.masking import guarded
from zebralog.ingest.options import Options
from zebralog.ingest.sources.feeds import Feed, Round
from zebralog.io.chunks import Chunk, hashes_of, read_chunks
from zebralog.io.lines import MAX_LINE_BYTES, is_wide, line_encoding
from zebralog.store.ledger import Source

_SETTLED_LINES = 200  # a format that was chosen from fewer is chosen anew with each batch
_TOP_LINES = 20  # where a first header would be
_ODD_BYTES = (b"\r", b"\0", b"\xef\xbb\xbf")
_MARGIN = b" " * 300 + b"\n"  # what a file's first bytes would give away says nothing about a batch


class UnknownFormatError(ZebraError):
    """Nothing was taken, so the same records can be read with other options."""


class ServerFeed(Feed):
    """Its own faults have `place` as theirs, and are raised only when the ledger and the pipeline agree."""

    kind: str  # what the summary calls it

    def __init__(self, place: str) -> None:
        self.place, self._said = place, ""

    @abstractmethod
    def fetch(self, round: Round) -> None: ...

    def read(self, round: Round) -> None:
        round.summary.files += 1
        round.summary.servers[self.kind] += 1
        round.observer.started(None)
        try:
            self.fetch(round)
        except UnknownFormatError as error:
            round.summary.problems += [error] if error.cause != self._said else []
            self._said = error.cause
        except ZebraError as error:
            # A round that has got somewhere is committed and counted. The next one meets the fault again.
            is_idle = not (round.summary.bytes_read or round.summary.problems)
            if error.place != self.place or is_idle:
                raise
            round.summary.problems.append(error)


@dataclass(frozen=True)
class Lines:
    data: bytes
    numbers: NDArray[np.int64]  # for each line, its record's

    @classmethod
    def of(cls, records: Sequence[bytes], numbers: NDArray[np.int64]) -> "Lines":
        """Every record gives at least one line, evened out as a file's would be."""
        records = list(map(bytes.rstrip, records, repeat(b"\r\n")))
        data = b"\n".join([*records, b""])
        if _is_plain(data, len(records)) and max(map(len, records), default=0) <= MAX_LINE_BYTES:
            return cls(data, numbers)
        parts = [each + b"\n" if len(each) <= MAX_LINE_BYTES and _is_plain(each) else _evened(each) for each in records]
        return cls(b"".join(parts), np.repeat(numbers, [part.count(b"\n") for part in parts]))

    def between(self, start: int, stop: int | None = None) -> "Lines":
        """Those of these records, if the numbers ascend."""
        first, count = int(self.numbers.searchsorted(start)), len(self.numbers)
        last = count if stop is None else int(self.numbers.searchsorted(stop))
        if (first, last) == (0, count):
            return self
        return Lines(b"".join(islice(io.BytesIO(self.data), first, last)), self.numbers[first:last])

    @property
    def is_blank(self) -> bool:
        return not self.data or self.data.isspace()


def _is_plain(data: bytes, line_ends: int = 0) -> bool:
    return data.count(b"\n") == line_ends and not any(odd in data for odd in _ODD_BYTES)


def _evened(record: bytes) -> bytes:
    pieces = (record[at : at + MAX_LINE_BYTES] for at in range(0, len(record), MAX_LINE_BYTES))
    return b"".join(chunk.data for chunk in read_chunks(pieces, "utf-8", "")) or b"\n"


def in_line_encoding(record: bytes, encoding: str) -> bytes:
    return record.decode(encoding, "backslashreplace").encode() if is_wide(encoding) else record


@dataclass(frozen=True)
class _Rejecting(Parser):
    reason: str

    def parse(self, block: Block) -> Parsed:
        lines = read_lines(block)
        junk = lines.filter(pl.col("raw").str.strip_chars() != "")
        rejects = junk.select("index", reason=pl.lit(self.reason), raw="raw")
        rows = lines.select("index", time=pl.lit(None, pl.Datetime("us", "UTC"))).clear()
        return Parsed(rows, rejects, {"blank": lines.height - junk.height})

    def mask(self, raw: pl.Expr) -> pl.Expr:
        return raw.map_batches(outlined, pl.String)


class Intake:
    """Finds the format of one topic or table, and hands its lines over."""

    def __init__(self, place: str, options: Options, given: Detected | None = None) -> None:
        self._place, self._options = place, options
        self._given, self._is_settled, self._sample = given, bool(given), b""
        self._detected: Detected | None = None
        self._notes: list[str] = []
        self._known = (options.formats[0].dataset, options.formats[0].name) if options.forced else None
        self._headers: dict[str, bytes] = {}  # by source: the last line that named the fields of those after it
        self._latest_header = b""  # holds for the partitions that have none, since a producer sends it to only one

    def header_of(self, name: str) -> str:
        """To be kept with the source's position, and given to `recall`."""
        return self._headers.get(name, b"").decode("latin-1")

    def recall(self, source: Source, header: str) -> None:
        """Once a format is known, what fits none is junk, and is rejected so that it holds nothing up."""
        self._known = self._known or (source.dataset, source.format)
        if header:
            self._headers[source.name] = header.encode("latin-1")
            self._latest_header = self._latest_header or self._headers[source.name]

    def study(self, batch: Sequence[Lines]) -> None:
        if (given := self._given) and not self._detected:  # by now the store exists, and has its key
            self._detected = Detected(given.format, guarded(given.parser, given.format.dataset, self._options))
        if self._is_settled or all(lines.is_blank for lines in batch):
            return
        sample = (self._sample or self._latest_header) + b"".join(lines.data for lines in batch)
        chunk = Chunk(_MARGIN + sample, hashes_of(_MARGIN + sample), 0)
        found = detect_or_declare(chunk, self._options, self._place, self._notes)
        if isinstance(found, Detected):
            self._detected, self._is_settled = found, sample.count(b"\n") >= _SETTLED_LINES
            self._sample = b"" if self._is_settled else sample
            self._latest_header = self._latest_header or self._first_header(found.parser, batch)
        elif not (self._known or self._detected):
            remedy = f"{found.remedy}. Nothing was passed over; with --format, lines that do not fit are rejected"
            raise UnknownFormatError(found.cause, remedy, self._place)

    def rows(self, lines: Lines) -> pl.DataFrame | None:
        """What `add` would store. Call `study` first."""
        if not self._detected:
            return None
        parser = _after(self._detected.parser, self._latest_header)
        return parse(parser, [lines.data], line_encoding(self._options.encoding))[0].rows

    def parser_of(self, name: str) -> Parser | None:
        """For the source's next lines. Call `study` first."""
        header = self._headers.get(name, self._latest_header)
        return _after(self._detected.parser, header) if self._detected else None

    def add(
        self, lines: Lines, name: str, source: Source | None, round: Round, fault: str | None = None
    ) -> Source | None:
        """Call `study` first. A source begins with its first line that is not blank. A `fault` rejects them all."""
        round.summary.notes += self._notes
        self._notes.clear()
        if lines.is_blank:
            round.summary.tally.skips.update({"blank": len(lines.numbers)} if lines.data else {})
            return source
        if self._detected:
            dataset, format = self._detected.format.dataset, self._detected.format.name
            parts = self._split(self._detected.parser, lines.data, name)
        else:
            assert self._known
            dataset, format = self._known
            fault = fault or "does not fit the format"
        if fault:
            parts = [(guarded(_Rejecting(fault), dataset, self._options), lines.data)]
        source = source or round.pipeline.writer.ledger.add_source(self._options.label, name, dataset, format)
        round.summary.formats[format] = round.summary.formats[format] or 1
        origin, at = Origin(dataset, source.id, name, self._options.label, is_indexed=False), 0
        for parser, data in parts:
            count = data.count(b"\n")
            round.pipeline.add(Piece(origin, parser, data, lines.numbers[at : at + count]))
            at += count
        return source

    def _split(self, detected: Parser, data: bytes, name: str) -> list[tuple[Parser, bytes]]:
        """Notes the last header."""
        header = self._headers.get(name, self._latest_header)
        before = _after(detected, header)
        parts = list(before.split(data))
        parser, last = parts[-1]
        if (len(parts) > 1 or parser != before) and self._is_header(parser, line := last[: last.find(b"\n") + 1]):
            self._headers[name] = self._latest_header = line
        elif header and name not in self._headers and header in data:  # the topic's, and now its own
            self._headers[name] = header
        return parts

    def _first_header(self, detected: Parser, batch: Sequence[Lines]) -> bytes:
        for parser, part in (each for lines in batch for each in detected.split(lines.data)):
            if parser != detected or parser.needs_order:
                top = islice(io.BytesIO(part), _TOP_LINES if parser.needs_order else 1)
                if headers := [line for line in top if self._is_header(parser, line)]:
                    return headers[-1]  # titles come before it
        return b""

    def _is_header(self, parser: Parser, line: bytes) -> bool:
        return bool(line and parse(parser, [line], line_encoding(self._options.encoding))[0].skipped.get("header"))


def _after(parser: Parser, header: bytes) -> Parser:
    return list(parser.split(header))[-1][0] if header else parser
