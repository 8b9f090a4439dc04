"""Takes rows out of a batch or the tables by their line, and copies them to equal lines."""

from collections.abc import Iterator

import polars as pl

from zebralog.ingest.dedup.index import Log
from zebralog.store.tables import DataFile
from zebralog.store.writer import Writer

_ORIGIN = ["source_id", "line_number"]


def take_out(writer: Writer, lines: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    """`lines` has source, line and second. Yields a table, and its rows' source_id, line_number and reason."""
    unwanted = lines.select(source_id="source", line_number=pl.col("line") + 1).lazy()
    for file in _files_with(writer, lines["source"], lines["second"]):
        rows = writer.scan(file)
        found = _brief(rows, file).join(unwanted, on=_ORIGIN, how="semi").collect()
        if found.height:
            kept = rows.join(unwanted, on=_ORIGIN, how="anti", maintain_order="left")
            writer.replace([file], kept.collect() if found.height < file.rows else None)
            for source, count in found["source_id"].value_counts().rows():
                writer.ledger.count_rows(source, -count, rejected=not file.day)
            yield file.table, found


def of(writer: Writer, source_id: int) -> Iterator[tuple[str, pl.DataFrame]]:
    for file in (file for table in writer.table_names() for file in writer.files(table) if file.may_hold([source_id])):
        yield file.table, _brief(writer.scan(file).filter(source_id=source_id), file).collect()


def copy(writer: Writer, log: Log, lines: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    """Give lines the rows of equal ones, as they would parse the same. A row that was erased stays so."""
    wanted = lines.select(source_id="from_source", line_number=pl.col("from_line") + 1, own=pl.col("line") + 1).lazy()
    for file in _files_with(writer, lines["from_source"], lines["second"]):
        rows = writer.scan(file).join(wanted, on=_ORIGIN).sort("own")
        origin = {"source_id": pl.lit(log.id, pl.Int64), "source_file": pl.lit(log.name), "line_number": pl.col("own")}
        copies = rows.with_columns(**origin).drop("own").collect()
        if copies.height:
            writer.append(file.table, file.day, copies)
            writer.fed.add((log.id, file.table))
            writer.ledger.count_rows(log.id, copies.height, rejected=not file.day)
            yield file.table, _brief(copies.lazy(), file).collect()


def _files_with(writer: Writer, sources: pl.Series, seconds: pl.Series) -> list[DataFile]:
    ids = sources.unique().to_list()
    dates = (seconds.filter(seconds > 0) // 86_400).unique().cast(pl.Date)
    days = {*map(str, dates), *([None] if (seconds < 0).any() else [])}
    files = (file for table in writer.table_names() for file in writer.files(table))
    return [file for file in files if file.day in days and file.may_hold(ids)]


def _brief(rows: pl.LazyFrame, file: DataFile) -> pl.LazyFrame:
    return rows.select(*_ORIGIN, "source_file", reason=pl.lit(None, pl.String) if file.day else "reason")
