"""Parses a block of lines and stages its rows. It needs no state, so any thread or machine can do it."""

import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import accumulate, groupby, islice

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zebralog.core.model import Parsed, Parser
from zebralog.core.outlines import NOT_KEPT
from zebralog.datasets.loading import strays
from zebralog.formats.records import TooManyCellsError, TooManyKeysError, cells_limited
from zebralog.ingest.dedup.pages import REJECTED, LineTimes
from zebralog.ingest.forgetting import FORGOTTEN, Forgetting, without_forgotten
from zebralog.ingest.summary import Reason, Tally
from zebralog.ingest.weight import MOST_CELLS, MOST_PER_BYTE, weight_of
from zebralog.io.lines import MAX_LINE_BYTES, TOO_LONG
from zebralog.native.dictionaries import stacked
from zebralog.store.forgotten import Forgotten
from zebralog.store.staging import column_types, span, stage, stage_by_day
from zebralog.store.storage import Storage
from zebralog.store.tables import DataFile


@dataclass(frozen=True)
class Origin:
    dataset: str
    source_id: int
    source_file: str
    label: str
    is_indexed: bool = True  # the ledger knows its lines one by one, and not by a cursor


@dataclass(frozen=True)
class Piece:
    """Whole lines of one source."""

    origin: Origin
    parser: Parser
    data: bytes
    line_numbers: NDArray[np.int64]

    def cut(self, most_weight: int, most_lines: int) -> Iterator[tuple["Piece", int]]:
        """Parts that each fit in a block, give or take a line, with their weights."""
        if (weight := weight_of(self.data)) <= most_weight and len(self.line_numbers) <= most_lines:
            yield self, weight
            return
        start = at = 0
        while start < len(self.data):
            end = self.data.find(b"\n", start + most_weight // MOST_PER_BYTE) + 1 or len(self.data)
            data = b"".join(islice(io.BytesIO(self.data[start:end]), most_lines))
            if start + len(data) < len(self.data) and 0 < (size := self.parser.unfinished(data)) < len(data):
                data = data[:-size]
            count = data.count(b"\n")
            yield replace(self, data=data, line_numbers=self.line_numbers[at : at + count]), weight_of(data)
            start, at = start + len(data), at + count


@dataclass(frozen=True)
class Target:
    """What holds for all the blocks of a load."""

    storage: Storage
    identities: dict[str, Sequence[str]]  # by dataset
    encoding: str
    first_day: date | None  # earlier rows are past the retention
    forgotten: Forgotten | None = None


@dataclass
class Staged:
    """What became of a block's lines of one dataset."""

    dataset: str
    inputs: str = ""  # their names, for a message
    tally: Tally = field(default_factory=Tally)
    columns: dict[str, str] = field(default_factory=dict)
    files: list[DataFile] = field(default_factory=list)
    counts: list[tuple[int, int, bool]] = field(default_factory=list)  # source, rows, whether rejected
    sources_with_rows: list[int] = field(default_factory=list)  # even rows that are not kept
    times: list[tuple[int, int, LineTimes]] = field(default_factory=list)  # source, lines before these

    def forget(self, storage: Storage, files: Iterable[DataFile], pick: Callable[[pl.DataFrame], pl.Series]) -> None:
        """Take the picked rows out of these files, and count them as skipped."""
        tally = self.tally
        for file in list(files):
            rows = pl.read_parquet(storage.read(file.staged_place))
            if not (gone := rows.filter(picked := pick(rows))).height:
                continue
            self.files.remove(file)
            storage.delete([file.staged_place])
            if gone.height < rows.height:
                self.files.append(stage(storage, self.dataset, file.day, rows.filter(~picked)))
            self.counts += [(key, -count, not file.day) for key, count in gone["source_id"].value_counts().rows()]
            tally.skips[FORGOTTEN] += gone.height
            if file.day:
                tally.loaded[self.dataset] -= gone.height
            else:
                tally.reasons = _reasons(rows.filter(~picked))
        if not tally.loaded[self.dataset]:
            tally.spans.pop(self.dataset, None)


def pieces_of(
    parts: Sequence[tuple[Parser, bytes]], start: int, stop: int, known: int, origin: Origin
) -> Iterator[Piece]:
    """Lines `start` up to `stop` of an input, less its first `known` lines."""
    for parser, data in parts:
        end = start + data.count(b"\n") if len(parts) > 1 else stop
        if end > max(known, start):
            lines = b"".join(islice(io.BytesIO(data), known - start, None)) if known > start else data
            yield Piece(origin, parser, lines, np.arange(max(known, start), end) + 1)
        start = end


def parse(parser: Parser, parts: Sequence[bytes], encoding: str) -> tuple[Parsed, int]:
    """Also returns how many bytes did not decode."""
    texts, undecodable = [], 0
    for part in parts:
        if part.isascii():
            texts.append(part)
        else:
            text = part.decode(encoding, "backslashreplace")
            undecodable += text.count("\\x") - part.count(b"\\x") if "\\" in text else 0
            texts.append(text.encode())
    return parser.parse(texts), max(undecodable, 0)


def stage_block(pieces: Sequence[Piece], target: Target) -> list[Staged]:
    try:
        with cells_limited(MOST_CELLS):
            return _stage(pieces, target)
    except TooManyKeysError as error:
        raise TooManyKeysError(error.cause, error.remedy, _inputs(pieces)) from None
    except TooManyCellsError as error:  # raised while parsing, so nothing is staged yet
        most_lines = error.most_lines
    return [staged for block in _smaller(pieces, most_lines) for staged in stage_block(block, target)]


def _smaller(pieces: Sequence[Piece], most_lines: int) -> Iterator[list[Piece]]:
    block, lines = list[Piece](), 0
    for part, _ in (each for piece in pieces for each in piece.cut(len(piece.data) * MOST_PER_BYTE, most_lines)):
        if lines + len(part.line_numbers) > most_lines:
            yield block
            block, lines = [], 0
        block.append(part)
        lines += len(part.line_numbers)
    yield block


def _inputs(pieces: Iterable[Piece]) -> str:
    names = [*dict.fromkeys(piece.origin.source_file for piece in pieces)]
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")


def _stage(pieces: Sequence[Piece], target: Target) -> list[Staged]:
    groups: dict[str, dict[Parser, list[Piece]]] = defaultdict(lambda: defaultdict(list))
    for piece in pieces:
        groups[piece.origin.dataset][piece.parser].append(piece)
    results: dict[str, Staged] = {}
    frames: dict[str, list[tuple[pl.DataFrame, pl.DataFrame]]] = defaultdict(list)
    for dataset, by_parser in groups.items():
        staged = results[dataset] = Staged(
            dataset, _inputs(piece for piece in pieces if piece.origin.dataset == dataset)
        )
        for parser, group in by_parser.items():
            by_dataset, rejects = _read(Forgetting.around(parser, target.forgotten, dataset), group, target, staged)
            for name, rows in by_dataset.items():
                frames[name].append((rows, rejects if name == dataset else rejects.clear()))
    for dataset, parts in frames.items():
        staged = results.setdefault(dataset, Staged(dataset, _inputs(pieces)))
        rows, rejects = map(stacked, zip(*parts, strict=True))
        staged.sources_with_rows = rows["source_id"].rle().struct["value"].to_list()
        if target.forgotten:
            rows, rejects = without_forgotten(target.forgotten.as_stored(), dataset, rows, rejects, staged.tally.skips)
        if target.first_day:
            kept = rows.filter(pl.col("time").dt.date() >= target.first_day)
            if kept.height < rows.height:
                staged.tally.skips["past the retention"] += rows.height - kept.height
                rows = kept
        staged.columns = column_types(rows)
        staged.files = stage_by_day(target.storage, dataset, rows)
        if rows.height:
            staged.tally.loaded[dataset] = rows.height
            staged.tally.spans[dataset] = span(rows["time"])
        if rejects.height:
            staged.files.append(stage(target.storage, dataset, None, rejects))
            staged.tally.reasons = _reasons(rejects)
        for frame in filter(len, (rows, rejects)):
            staged.counts += [
                (key, count, frame is rejects)
                for key, count in frame["source_id"].rle().struct.unnest().select("value", "len").rows()
            ]
    return list(results.values())


def _reasons(rejects: pl.DataFrame) -> dict[str, Reason]:
    examples = rejects.group_by("reason").agg(pl.len(), pl.first("source_file", "line_number"))
    return {reason: Reason(*example) for reason, *example in examples.rows()}


def _read(
    parser: Parser, pieces: Sequence[Piece], target: Target, staged: Staged
) -> tuple[dict[str, pl.DataFrame], pl.DataFrame]:
    """Rows by dataset, and rejects, which belong to the format's own."""
    tally = staged.tally
    parsed, undecodable = parse(parser, [piece.data for piece in pieces], target.encoding)
    tally.undecodable_bytes += undecodable
    tally.skips.update({reason: count for reason, count in parsed.skipped.items() if count})
    numbers = pl.Series("line_number", np.concatenate([piece.line_numbers for piece in pieces]))
    rows = parsed.by_dataset(staged.dataset)
    if sum(map(len, rows.values())) + parsed.rejects.height + sum(parsed.skipped.values()) != len(numbers):
        raise AssertionError(f"{parser} did not account for every line of {pieces[0].origin.source_file}")
    staged.times += _times(rows, parsed.rejects, pieces, len(numbers), target)

    def with_origin(frame: pl.DataFrame) -> pl.DataFrame:
        index = frame["index"]
        return frame.drop("index").hstack([*_sources(pieces, index), numbers[index]])

    too_long = pl.col("raw").str.starts_with(TOO_LONG)
    rejects = parsed.rejects
    if rejects.height:
        raw = pl.col("raw")
        rejects = rejects.sort("index").with_columns(
            reason=pl.when(too_long)
            .then(pl.lit(f"line is too long (over {MAX_LINE_BYTES >> 20} MiB)"))
            .otherwise("reason"),
            raw=pl.when(pl.any_horizontal(too_long, *strays(raw, staged.dataset)))
            .then(pl.lit(NOT_KEPT))
            .otherwise(parser.mask(raw)),
        )
    return {dataset: with_origin(frame) for dataset, frame in rows.items()}, with_origin(rejects)


def _times(
    rows: dict[str, pl.DataFrame], rejects: pl.DataFrame, pieces: Sequence[Piece], lines: int, target: Target
) -> Iterator[tuple[int, int, LineTimes]]:
    """In runs of lines that follow one another in their source."""
    if not any(piece.origin.is_indexed for piece in pieces):
        return
    times = LineTimes.skipped(lines)
    for dataset, frame in rows.items():
        # A dataset that this load has drafted is not among them.
        identity = target.identities.get(dataset) or [name for name in frame.columns if name not in ("index", "time")]
        times.note_rows(frame["index"].to_numpy(), frame, identity)
    times.seconds[rejects["index"].to_numpy()] = REJECTED
    places = accumulate((len(piece.line_numbers) for piece in pieces), initial=0)
    runs = (
        (piece.origin, int(piece.line_numbers[0]) - 1 - at, at, piece)
        for piece, at in zip(pieces, places, strict=False)
    )
    for (origin, shift), group in groupby(runs, lambda run: run[:2]):
        spans = [(at, at + len(piece.line_numbers)) for *_, at, piece in group]
        if origin.is_indexed:
            yield origin.source_id, spans[0][0] + shift, times[spans[0][0] : spans[-1][1]]


def _sources(pieces: Sequence[Piece], index: pl.Series) -> list[pl.Series]:
    origins = [(piece.origin.source_file, piece.origin.source_id, piece.origin.label or None) for piece in pieces]
    sources = pl.DataFrame(
        origins, {"source_file": pl.String, "source_id": pl.Int64, "source": pl.String}, orient="row"
    )
    if len(set(origins)) == 1:
        return [column.new_from_index(0, len(index)) for column in sources]
    lengths = [len(piece.line_numbers) for piece in pieces]
    return sources[pl.Series(np.repeat(np.arange(len(pieces), dtype=np.uint32), lengths))[index]].get_columns()
