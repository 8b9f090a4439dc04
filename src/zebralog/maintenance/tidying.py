"""Drops days past the retention, merges small files, and deletes the files that were replaced."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import polars as pl

from zebralog.core.settings import Tidy
from zebralog.store.replaced import delete_replaced
from zebralog.store.scrapers import drop_findings_before
from zebralog.store.tables import DataFile
from zebralog.store.writer import Writer

SMALL_ROWS, MERGED_ROWS = 100_000, 250_000
SMALL_IN_PASSING = 40_000  # so that a follower does not rewrite all that it has caught up on
_WORTH_MERGING = 8  # files of a day that is still being written
_MOST_MERGED = 500


@dataclass
class Cached:
    made: int = 0
    copies: int = 0
    bytes: int = 0
    rows_left_out: int = 0  # for want of room
    faults: list[str] = field(default_factory=list)


@dataclass
class Tidied:
    dropped_rows: int = 0
    merged_files: int = 0
    merged_into: int = 0
    deleted_files: int = 0
    waiting_files: int = 0  # replaced, and kept for now for readers
    has_more: bool = False
    cached: Cached = field(default_factory=Cached)


def tidy(writer: Writer, settings: Tidy, *, in_passing: bool = False) -> Tidied:
    """`in_passing`, it does one merge at most, so that a load that follows is not held up."""
    done = Tidied()
    if first_day := settings.first_day():
        writer.folder.note_dropped_before(first_day)
        done.dropped_rows = _drop_before(writer, str(first_day))
        if done.dropped_rows:
            drop_findings_before(writer.folder, first_day)
    for group in [group for table in writer.table_names() for group in _groups(writer, table, in_passing)]:
        if in_passing and done.merged_into:
            done.has_more = True
            break
        rows = pl.concat([writer.read(file) for file in group], how="diagonal").sort("source_id", "line_number")
        writer.replace(group, rows)
        writer.commit(changes_data=False)
        done.merged_files, done.merged_into = done.merged_files + len(group), done.merged_into + 1
    for table in writer.table_names():
        writer.table(table).trim_log()
    done.deleted_files, done.waiting_files = delete_replaced(writer, settings.grace_seconds)
    return done


def tidy_in_passing(writer: Writer) -> bool:
    return tidy(writer, writer.folder.settings().tidy, in_passing=True).has_more


def may_soon_be_merged(file: DataFile) -> bool:
    """By a follower."""
    return file.rows < SMALL_IN_PASSING and (file.day or "") >= _yesterday()


def _yesterday() -> str:
    return str(datetime.now(UTC).date() - timedelta(days=1))


def _drop_before(writer: Writer, first_day: str) -> int:
    dropped, before = 0, {source.id: source.dropped for source in writer.ledger.sources("rejected > 0")}
    for table in writer.table_names():
        for file in [file for file in writer.files(table) if file.day and file.day < first_day]:
            dropped += writer.erase(file, pl.lit(True))
    if shortened := [
        source.id for source in writer.ledger.sources("rejected > 0") if source.dropped > before[source.id]
    ]:
        _drop_rejects(writer, shortened)
    writer.commit()
    return dropped


def _drop_rejects(writer: Writer, sources: list[int]) -> None:
    """A rejected line has no day. It goes if it lay before the rows of its source's oldest day that is left."""
    files = [file for table in writer.table_names() for file in writer.files(table)]
    first_lines: dict[int, int] = {}
    for day in sorted({file.day for file in files if file.day}):
        waiting = [source for source in sources if source not in first_lines]
        scans = [
            writer.scan(file).select("source_id", "line_number")
            for file in files
            if file.day == day and file.may_hold(waiting)
        ]
        if waiting and scans:
            rows = pl.concat(scans).filter(pl.col("source_id").is_in(waiting))
            first_lines |= dict(rows.group_by("source_id").min().collect().rows())
    first_line = pl.col("source_id").replace_strict(first_lines, default=None, return_dtype=pl.Int64)
    is_old = pl.col("source_id").is_in(sources) & (pl.col("line_number") < first_line).fill_null(True)
    for file in files:
        if not file.day and file.may_hold(sources):
            writer.erase(file, is_old)


def _groups(writer: Writer, table: str, in_passing: bool) -> Iterator[Sequence[DataFile]]:
    by_day: dict[str | None, list[DataFile]] = defaultdict(list)
    for file in writer.files(table):
        if file.rows < (SMALL_IN_PASSING if in_passing else SMALL_ROWS):
            by_day[file.day].append(file)
    for day, files in by_day.items():
        is_busy = in_passing and (
            not day or day >= _yesterday() or max(file.added for file in files) > time.time() - 3600
        )
        group, rows = list[DataFile](), 0
        for file in sorted(files, key=lambda file: file.rows):
            # While a day is busy, a file waits for others of its size, so that no row is rewritten often.
            is_too_large = is_busy and len(group) > 1 and file.rows > max(2 * rows, 1000)
            if is_too_large or rows + file.rows > MERGED_ROWS or len(group) == _MOST_MERGED:
                if not is_too_large or len(group) >= _WORTH_MERGING:
                    yield group
                group, rows = [], 0
            group.append(file)
            rows += file.rows
        if len(group) >= (_WORTH_MERGING if is_busy else 2):
            yield group
