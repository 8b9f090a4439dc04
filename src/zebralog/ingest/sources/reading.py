"""Takes one input through detection and the ledger, and hands the lines that no source has yet to the pipeline."""

from dataclasses import dataclass
from pathlib import PurePath

from zebralog.core.errors import ZebraError
from zebralog.ingest.blocks import Origin, parse
from zebralog.ingest.dedup.continuation import Comparison, Continuation, Relation
from zebralog.ingest.dedup.settling import IF_ANOTHER_LOG
from zebralog.ingest.detection import Detected
from zebralog.ingest.sources.feeds import Round, Supply
from zebralog.ingest.sources.supply import LocalSupply
from zebralog.io.chunks import Chunk
from zebralog.io.inputs import Input
from zebralog.io.lines import line_encoding
from zebralog.store.ledger import Source


@dataclass(frozen=True)
class Bookmark:
    """Where a reading ended, for one that is given only the lines after it."""

    source_id: int
    lines: int
    detected: Detected


class Reading:
    def __init__(self, item: Input, round: Round, after: Bookmark | None = None, supply: Supply | None = None) -> None:
        options, pipeline = round.options, round.pipeline
        self._item, self._round = item, round
        self._options, self._pipeline, self._summary = options, pipeline, round.summary
        self._ledger, self._index = pipeline.writer.ledger, pipeline.deduplication.index
        start, detected = (after.lines, after.detected) if after else (0, None)
        self._supply = supply or LocalSupply(item, round, start, detected)
        # The one that new lines go to.
        self._source: Source | None = self._ledger.sources("id = ?", after.source_id)[0] if after else None
        self._comparison = Comparison(
            self._index, item.label, item.name, round.sources_before, options.datasets, self._cut_from
        )

    def load(self, *, only_known: bool = False) -> Bookmark | None:
        """With `only_known`, an input that continues no source is left alone."""
        for chunk in self._supply.chunks(self._round.on_read):
            if not self._source and (found := self._comparison.advance(chunk)):
                if only_known and found.relation is Relation.PARTED:
                    return None
                self._source = None if found.relation is Relation.CUT else self._begin(found, chunk)
            known = self._source.lines - chunk.start if self._source else len(chunk.hashes)
            self._summary.known += known
            if self._source:
                self._index.add_hashes(self._source, chunk.hashes[known:], chunk.open_bytes)
                origin = Origin(self._format().format.dataset, self._source.id, self._item.name, self._item.label)
                self._supply.hand_over(chunk, known, origin)
            if not self._options.again:
                self._pipeline.commit_if_due()
        if not (source := self._source or self._wholly_known()):
            return None
        self._ledger.note_path(self._item.label, self._item.name, self._item.signature, source)
        reached_end = self._source or (source.lines == self._comparison.shared and self._is_in_same_folder(source))
        if reached_end and not source.open_bytes and isinstance(self._supply.detected, Detected):
            return Bookmark(source.id, source.lines, self._supply.detected)
        return None

    def identify(self) -> tuple[Source | None, bool]:
        """The source that this input is, or goes on from, and whether it is a shorter copy. Changes nothing."""
        found = None
        for chunk in self._supply.chunks(lambda count: None):  # to the end, so that damage shows
            self._format()
            found = found or self._comparison.advance(chunk)
        if found:
            return None if found.relation is Relation.PARTED else found.source, found.relation is Relation.CUT
        source = self._comparison.closest
        return source, bool(source and source.lines > self._comparison.shared)

    def _format(self) -> Detected:
        if isinstance(self._supply.detected, ZebraError):
            raise self._supply.detected
        assert self._supply.detected
        return self._supply.detected

    def _begin(self, found: Continuation, chunk: Chunk) -> Source:
        """The source to extend. It holds all the lines before this chunk, and no line that the input lacks."""
        format, earlier = self._format().format, found.source
        self._summary.formats[format.name] += 1
        if format.note and format.note not in self._summary.notes:
            self._summary.notes.append(format.note)
        if earlier and found.relation is Relation.FINISHED:
            self._pipeline.retract(earlier.id, earlier.lines)
            self._index.drop_last_line(earlier)
            return earlier
        if earlier and found.relation is Relation.GROWN and self._is_in_same_folder(earlier):
            return earlier
        lines = self._comparison.shared if found.relation is Relation.GROWN else chunk.start
        return self._fork(earlier, lines, format.dataset, format.name)

    def _fork(self, original: Source | None, lines: int, dataset: str, format: str) -> Source:
        source = self._ledger.add_source(self._item.label, self._item.name, dataset, format)
        if not lines:
            self._pipeline.without_rows[source.id] = self._item.name
        if original and lines:
            self._pipeline.drain()
            self._pipeline.deduplication.fork(original, lines, source)
        return source

    def _is_in_same_folder(self, source: Source) -> bool:
        """A file elsewhere may be another server's that began alike, and must not take the source's name."""
        return PurePath(source.name).parent == PurePath(self._item.name).parent

    def _wholly_known(self) -> Source | None:
        """The source that has all its lines. If they are only probes, an idle server would have them too."""
        source, lines, name = self._comparison.closest, self._comparison.shared, self._item.name
        if not source or (name.startswith(source.name) and not self._item.is_pipe):  # itself, perhaps rotated
            return source
        if not self._index.extents(source.id) or self._index.extents(source.id)[-1].stop < lines:
            self._pipeline.drain()
        pages = self._index.pages(source.id, 0, lines)
        has_requests = any((page.weights * ~page.probes)[: lines - page.start].any() for page in pages)
        # Where several logs meet, it counts whose lines these are.
        if not self._is_in_same_folder(source) and (
            not has_requests or self._pipeline.deduplication.verdicts.on(source.id)
        ):
            return self._fork(source, lines, source.dataset, source.format)
        if not has_requests and self._index.log(source.id).last:
            note = f"{name} has only probes, the same as {source.name}, and was taken for a copy. {IF_ANOTHER_LOG}"
            self._summary.notes.append(note)
        return source

    def _cut_from(self, fragment: bytes, line_number: int) -> Source | None:
        """A hash cannot tell whether a fragment starts its line, but the stored row can."""
        if not isinstance(self._supply.detected, Detected):
            return self._comparison.closest
        encoding, parts = line_encoding(self._options.encoding), self._supply.detected.parser.split(fragment)
        own = self._supply.detected.format.dataset
        parsed = (parse(parser, [data], encoding)[0].by_dataset(own) for parser, data in parts)
        if not (rows := [(dataset, frame) for each in parsed for dataset, frame in each.items() if frame.height]):
            return self._comparison.closest
        dataset, fragment_rows = rows[0]
        found = self._pipeline.sources_of_whole(dataset, self._item.label, fragment_rows, line_number)
        return next((self._ledger.sources("id = ?", key)[0] for key in found if key > self._round.sources_before), None)
