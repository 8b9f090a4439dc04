"""A format is chosen from a sample, and the other lines may show that it was the wrong one."""

from collections.abc import Collection, Iterator

import polars as pl

from zebralog.core.errors import ZebraError
from zebralog.core.model import Format
from zebralog.ingest.options import Options
from zebralog.ingest.sources.feeds import Round
from zebralog.ingest.summary import Tally
from zebralog.store.ledger import Source
from zebralog.store.writer import Writer


def withdraw_misread(round: Round, after: int, files: Collection[str]) -> Iterator[ZebraError]:
    """Refuses those of the files that began a source `after` that id, as if their sample had shown it."""
    pipeline = round.pipeline
    pipeline.settle()
    counts = _counts(round.summary.tally)
    formats = {format.name: format for format in round.options.formats if format.misreading(counts)}
    while misread := [  # again, since a copy of one takes over its rows
        (source, found)
        for source in pipeline.writer.ledger.sources("id > ? AND rejected > 1", after)
        if source.name in files and source.format in formats
        if (found := _misreading(pipeline.writer, source, formats[source.format]))
    ]:
        for source, (_, cause, remedy) in misread:
            pipeline.deduplication.withdraw(source.id)
            yield ZebraError(
                cause,
                f"{remedy}. Then load it with --format NAME. If those lines are damaged, give --format {source.format}",
                source.name,
            )


def misread_for_good(tally: Tally, options: Options) -> list[ZebraError]:
    """What was read of a growing file, a pipe or a topic may not be there to read again, so its rows stay."""
    counts = _counts(tally)
    return [
        ZebraError(
            f"{cause}, so rows that were stored before this showed are wrong",
            f"{remedy}. Then load the files with --again --format NAME, or a topic or table into a new store",
            tally.reasons[name].source_file,
        )
        for name, cause, remedy in dict.fromkeys(filter(None, (each.misreading(counts) for each in options.formats)))
    ]


def _counts(tally: Tally) -> dict[str, int]:
    return {name: reason.count for name, reason in tally.reasons.items()}


def _misreading(writer: Writer, source: Source, format: Format) -> tuple[str, str, str] | None:
    files = [file for file in writer.files(source.dataset) if not file.day and file.may_hold([source.id])]
    reasons = [writer.scan(file).filter(source_id=source.id).select("reason") for file in files]
    return format.misreading(dict(pl.concat(reasons).group_by("reason").len().collect().rows())) if files else None
