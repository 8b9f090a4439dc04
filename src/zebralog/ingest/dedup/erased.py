"""Keeps out the lines that format 1 erased. It noted only how many they were, so they are known by having no row."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

import numpy as np
import polars as pl
from numpy.typing import NDArray

from zebralog.ingest.dedup.index import Index, Log
from zebralog.ingest.dedup.pages import REJECTED, SKIPPED, KeySet, LineTimes
from zebralog.store.ledger import Ledger

_DAY = 86_400
_DISORDER_SECONDS = 10
_FIELDS = np.dtype([("hash", "<u4"), ("line", "<i8"), ("first", "<i8"), ("last", "<i8")])


def note_erased(ledger: Ledger, index: Index, dataset: str, dropped_before: date) -> None:
    """Call once its sources of format 1 have their times. What the retention dropped may come back."""
    floor = (dropped_before - date(1970, 1, 1)).days * _DAY
    logs = index.logs("dataset = ? AND dropped > 0 AND last_second > 0 AND hash_bytes = 4", dataset)
    found = {log: np.concatenate([*_without_rows(index, log, floor)]) for log in logs}
    if not (keys := KeySet([lines["hash"].astype(np.uint64) for lines in found.values()])):
        return
    stored = np.zeros(len(keys), np.bool_)  # a line that two files share has its row in one of them
    for log in index.logs("dataset = ?", dataset):
        for page in index.pages(log.id):
            stored[keys.find(page.hashes[page.times.seconds != SKIPPED].astype("u4").astype(np.uint64))[1]] = True
    for log, lines in found.items():
        if len(erased := lines[~np.isin(lines["hash"], keys.keys[stored])]):
            values = dataset, max(log.first - _DAY, floor), log.last + _DAY, erased.tobytes()
            ledger.db.execute("INSERT INTO erased_lines VALUES (?, ?, ?, ?)", values)


def _without_rows(index: Index, log: Log, floor: int) -> Iterator[NDArray[np.void]]:
    """Each with the times of the rows around it."""
    for page in index.pages(log.id):
        seconds = page.times.seconds
        places, timed = np.flatnonzero(seconds == SKIPPED), np.flatnonzero(seconds > 0)
        times = np.concatenate([[log.first - _DAY], seconds[timed], [log.last + _DAY]])
        before, after = times[timed.searchsorted(places)], times[timed.searchsorted(places) + 1]
        lines = np.empty(len(places), _FIELDS)
        lines["hash"], lines["line"] = page.hashes[places], page.start + places
        lines["first"] = np.minimum(before, after) - _DISORDER_SECONDS
        lines["last"] = np.maximum(before, after) + _DISORDER_SECONDS
        yield lines[lines["last"] >= floor]


@dataclass(frozen=True)
class Erased:
    ledger: Ledger
    index: Index

    def among(self, dataset: str, source_id: int, start: int, times: LineTimes) -> Iterator[pl.DataFrame]:
        """Their source_id and line_number. Four bytes of hash are too few, so a row's place or time must fit too."""
        query = (
            "SELECT first_second, data FROM erased_lines WHERE dataset = ? AND last_second >= ? AND first_second <= ?"
        )
        for floor, data in self.ledger.db.execute(query, [dataset, *times.span]).fetchall():
            hashes = self.index.hashes(source_id, start, start + len(times)).astype("u4")
            arriving = pl.DataFrame({"hash": hashes, "second": times.seconds}).with_row_index("at", start)
            erased = np.frombuffer(data, _FIELDS)
            pairs = arriving.join(pl.DataFrame({name: erased[name] for name in _FIELDS.names or ()}), "hash")
            second = pl.col("second")
            fits = (second >= floor) & ((pl.col("at") == pl.col("line")) | second.is_between("first", "last"))
            if (found := pairs.filter(fits | (second == REJECTED))).height:
                yield found.select(source_id=pl.lit(source_id, pl.Int64), line_number=pl.col("at").cast(pl.Int64) + 1)
