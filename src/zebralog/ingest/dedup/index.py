"""The ledger's record of each line of each file or stream: its hash, second and request, and whether it has a row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zebralog.ingest.dedup.pages import REJECTED, Extent, LinePage, LineTimes
from zebralog.io.chunks import HEAD_LINES, Hashes
from zebralog.io.compression import zstd
from zebralog.io.inputs import STANDARD_INPUT
from zebralog.store.ledger import OF_DATASETS, Ledger, Source

PAGE_LINES = 16_000  # at least, so that a page shows which of its requests recur
_SHORT_RUN = 1000  # a follower's few lines join such a run
_CACHED_LINES = 6_000_000  # of 26 bytes each
_LOGS = "SELECT id, label, name, lines, first_second, last_second, hash_bytes, dataset FROM sources"


@dataclass(frozen=True)
class Log:
    """A source that has line hashes, as it is now."""

    id: int
    label: str
    name: str
    lines: int
    first: int  # seconds since the epoch; 0 if no line has a time
    last: int
    hash_bytes: int  # 4 in a source that format 1 began
    dataset: str

    @property
    def is_pipe(self) -> bool:
        return self.name == STANDARD_INPUT or self.name.startswith(("/dev/", "/proc/"))


class Index:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, self._db = ledger, ledger.db
        self._extents: dict[int, list[Extent]] = {}
        self._pages: dict[tuple[int, int], LinePage] = {}  # the one last used comes last
        self._cached_lines = 0

    def log(self, source_id: int) -> Log:
        return self.logs("id = ?", source_id)[0]

    def logs(self, condition: str, *values: object) -> list[Log]:
        return [Log(*row) for row in self._db.execute(f"{_LOGS} WHERE {condition}", values)]

    def during(self, label: str, first: int, last: int) -> list[Log]:
        return self.logs("label = ? AND last_second >= ? AND first_second <= ?", label, max(first, 1), last)

    def resembling(self, label: str, hashes: Hashes, after_id: int, datasets: Sequence[str]) -> list[Source]:
        """The sources that can share the longest start with these lines. Thousands may share a header."""
        head = _head(hashes)
        starts = [head[:end] for end in range(4, len(head) + 1, 4)]
        among = f"SELECT id FROM sources WHERE label = ?1 AND id > ?3 AND {OF_DATASETS} AND head"
        return self._ledger.sources(
            f"""id IN (SELECT * FROM ({among} < ?2 AND head >= x'' ORDER BY head DESC LIMIT 1)
                UNION SELECT * FROM ({among} > ?2 ORDER BY head LIMIT 1)
                UNION {among} IN (x'', {",".join("?" * len(starts))}))""",
            label,
            head,
            after_id,
            ",".join(datasets),
            *starts,
        )

    def hashes(self, source_id: int, start: int, stop: int) -> NDArray[Any]:
        """Of lines `start` up to `stop`, counted from 0, as wide as they were stored."""
        runs = self._db.execute(
            """SELECT start, data, hash_bytes FROM line_hashes JOIN sources ON id = source
               WHERE source = :source AND start < :stop AND start >= (
                   SELECT max(start) FROM line_hashes WHERE source = :source AND start <= :start) ORDER BY start""",
            {"source": source_id, "start": start, "stop": stop},
        )
        parts = [np.frombuffer(data, f"<u{size}")[max(start - at, 0) : stop - at] for at, data, size in runs]
        return np.concatenate(parts) if parts else np.empty(0, "<u8")

    def add_hashes(self, source: Source, hashes: NDArray[Any], open_bytes: int = 0) -> None:
        start, size = source.lines, self.log(source.id).hash_bytes if source.lines else hashes.itemsize
        self._db.execute(
            "INSERT OR REPLACE INTO line_hashes VALUES (?, ?, ?)",
            [source.id, start, hashes.astype(f"<u{size}").tobytes()],
        )
        source.lines, source.open_bytes, head = start + len(hashes), open_bytes, None
        if start <= HEAD_LINES:  # an open line may still change, so it is no part of the head
            first_lines = self.hashes(source.id, 0, HEAD_LINES + 1) if start else hashes
            head = _head(first_lines[: source.lines - bool(open_bytes)])
        self._db.execute(
            "UPDATE sources SET lines = ?, open_bytes = ?, hash_bytes = ?, head = coalesce(?, head) WHERE id = ?",
            [source.lines, open_bytes, size, head, source.id],
        )

    def add_times(self, source_id: int, start: int, times: LineTimes) -> None:
        """Of the lines from `start` on, in place of any that were there."""
        last_run = (
            "SELECT start, data FROM line_times WHERE source = ? AND start <= ? AND (lines < ? OR start + lines > ?)"
        )
        query = f"{last_run} AND start = (SELECT max(start) FROM line_times WHERE source = ?1)"
        if start and (found := self._db.execute(query, [source_id, start, _SHORT_RUN, start]).fetchone()):
            start, times = found[0], LineTimes.joined([_decoded(found[1])[: start - found[0]], times])
        first, last = times.span
        self._db.execute(
            "INSERT OR REPLACE INTO line_times VALUES (?, ?, ?, ?, ?, ?, ?)",
            [source_id, start, len(times), first, last, bool((times.seconds == REJECTED).any()), _encoded(times)],
        )
        if last:
            self._db.execute(
                """UPDATE sources SET first_second = min(coalesce(nullif(first_second, 0), ?1), ?1),
                   last_second = max(last_second, ?2) WHERE id = ?3""",
                [first, last, source_id],
            )
        for extent in self._extents.pop(source_id, ()):
            self._uncache((source_id, extent.start))

    def drop_last_line(self, source: Source) -> None:
        """Its time stays until `add_times` gives that of the line that takes its place."""
        source.lines -= 1
        self._db.execute(
            """UPDATE line_hashes
               SET data = substr(data, 1, length(data) - (SELECT hash_bytes FROM sources WHERE id = ?1))
               WHERE source = ?1 AND start = (SELECT max(start) FROM line_hashes WHERE source = ?1)""",
            [source.id],
        )

    def extents(self, source_id: int) -> list[Extent]:
        """A source's pages, unread. The last takes in a short remainder."""
        if source_id not in self._extents:
            query = (
                "SELECT start, start + lines, first_second, last_second, has_rejects FROM line_times WHERE source = ?"
            )
            found: list[Extent] = []
            for run in (Extent(*row) for row in self._db.execute(f"{query} ORDER BY start", [source_id])):
                found.append(found.pop().joined(run) if found and found[-1].lines < PAGE_LINES else run)
            if found[1:] and found[-1].lines < PAGE_LINES:
                found[-2:] = [found[-2].joined(found[-1])]
            self._extents[source_id] = found
        return self._extents[source_id]

    def page(self, source_id: int, extent: Extent) -> LinePage:
        key = source_id, extent.start
        if not (page := self._uncache(key)):
            times = LineTimes.joined([_decoded(data) for _, data in self._runs(source_id, extent.start, extent.stop)])
            page = LinePage(extent.start, self.hashes(source_id, extent.start, extent.stop), times)
        self._pages[key] = page
        self._cached_lines += len(page.times)
        while self._cached_lines > _CACHED_LINES:
            self._uncache(next(iter(self._pages)))
        return page

    def pages(self, source_id: int, start: int = 0, stop: int | None = None) -> Iterator[LinePage]:
        """Those that hold any of these lines."""
        for extent in self.extents(source_id):
            if extent.stop > start and (stop is None or extent.start < stop):
                yield self.page(source_id, extent)

    def pages_during(
        self, source_id: int, first: int, last: int, *, or_with_rejects: bool = False
    ) -> Iterator[LinePage]:
        for extent in self.extents(source_id):
            if extent.meets(first, last) or (or_with_rejects and extent.has_rejects):
                yield self.page(source_id, extent)

    def mark(self, source_id: int, lines: NDArray[np.int64], *, repeated: bool) -> None:
        """Note that the rows of these lines are now another source's, or the source's own."""
        for extent in self.extents(source_id):
            if len(inside := lines[(extent.start <= lines) & (lines < extent.stop)]):
                page = self.page(source_id, extent)
                page.times.repeated[inside - extent.start] = repeated
                starts = [start for start, _ in self._runs(source_id, extent.start, extent.stop)]
                for start, stop in zip(starts, [*starts[1:], extent.stop], strict=True):
                    self._db.execute(
                        "UPDATE line_times SET data = ? WHERE source = ? AND start = ?",
                        [_encoded(page.times[start - extent.start : stop - extent.start]), source_id, start],
                    )

    def _runs(self, source_id: int, start: int, stop: int) -> list[tuple[int, bytes]]:
        query = "SELECT start, data FROM line_times WHERE source = ? AND start >= ? AND start < ? ORDER BY start"
        return self._db.execute(query, [source_id, start, stop]).fetchall()

    def _uncache(self, key: tuple[int, int]) -> LinePage | None:
        if page := self._pages.pop(key, None):
            self._cached_lines -= len(page.times)
        return page


def _head(hashes: NDArray[Any]) -> bytes:
    return hashes[:HEAD_LINES].astype("<u4").tobytes()


def _encoded(times: LineTimes) -> bytes:
    steps = np.diff(times.seconds, prepend=0).astype("<i8")
    return zstd.compress(steps.tobytes() + times.repeated.tobytes() + times.requests.astype("<u4").tobytes(), 1)


def _decoded(data: bytes) -> LineTimes:
    plain = zstd.decompress(data)
    count = len(plain) // 13
    return LineTimes(
        seconds=np.frombuffer(plain, "<i8", count).cumsum(),
        requests=np.frombuffer(plain, "<u4", count, 9 * count),
        repeated=np.frombuffer(plain, np.bool_, count, 8 * count),
    )
