"""Format 1 kept a hash of each line, but not its time. The rows have it."""

from itertools import accumulate, pairwise

import polars as pl

from zebralog.datasets import built_in
from zebralog.ingest.dedup import index, rule
from zebralog.ingest.dedup.erased import note_erased
from zebralog.ingest.dedup.pages import REJECTED, LineTimes
from zebralog.store.ledger import Source
from zebralog.store.writer import Writer


def add_missing_times(writer: Writer) -> None:
    """It commits as it goes, and carries on after a crash."""
    ledger, lines = writer.ledger, index.Index(writer.ledger)
    if not (sources := ledger.sources("id IN (SELECT source FROM without_times) ORDER BY dataset, id")):
        return
    for dataset in dict.fromkeys(source.dataset for source in sources):
        waiting = (
            (source, start, min(start + rule.LINES_AT_ONCE, source.lines))
            for source in sources
            if source.dataset == dataset
            for start in range(sum(each.lines for each in lines.extents(source.id)), source.lines, rule.LINES_AT_ONCE)
        )
        for group in rule.in_groups(waiting, lambda part: part[2] - part[1]):
            for (source, start, _), times in zip(group, _times_of(writer, dataset, group), strict=True):
                for at in range(0, len(times), index.PAGE_LINES):
                    lines.add_times(source.id, start + at, times[at : at + index.PAGE_LINES])
            writer.commit()
    for dataset in dict.fromkeys(source.dataset for source in sources if source.dropped):
        note_erased(ledger, lines, dataset, writer.folder.dropped_before())
    ledger.db.execute("DELETE FROM without_times")
    writer.commit()


def _times_of(writer: Writer, dataset: str, parts: list[tuple[Source, int, int]]) -> list[LineTimes]:
    """A line without a row of its own counts as skipped."""
    offsets = [0, *accumulate(stop - start for _, start, stop in parts)]
    bounds = [(source.id, start, stop, at) for (source, start, stop), at in zip(parts, offsets, strict=False)]
    wanted = pl.LazyFrame(bounds, ["source_id", "start#", "stop#", "at#"], orient="row")
    times, identity, line = LineTimes.skipped(offsets[-1]), built_in(dataset).identity, pl.col("line_number") - 1
    for file in writer.files(dataset):
        if file.may_hold([source.id for source, _, _ in parts]):
            rows = writer.scan(file).join(wanted, on="source_id").filter(line.is_between("start#", "stop#", "left"))
            columns = pl.selectors.by_name("time", *identity, require_all=False)
            found = rows.select(columns, (line - pl.col("start#") + pl.col("at#")).alias("at#")).collect()
            if file.day:
                times.note_rows(found["at#"].to_numpy(), found, identity)
            else:
                times.seconds[found["at#"].to_numpy()] = REJECTED
    return [times[start:stop] for start, stop in pairwise(offsets)]
