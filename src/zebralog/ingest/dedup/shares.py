"""Works out which of an input's lines need a row of their own, once the verdicts are in."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from zebralog.ingest.dedup.index import Index, Log
from zebralog.ingest.dedup.pages import SKIPPED, KeySet
from zebralog.ingest.dedup.suspects import Fresh
from zebralog.ingest.dedup.verdicts import Relations, Verdicts

_LINES = {
    **dict.fromkeys(["source", "line", "slot", "second"], pl.Int64()),
    **dict.fromkeys(["has_row", "is_probe"], pl.Boolean()),
}


@dataclass(frozen=True)
class Changes:
    surplus: pl.DataFrame  # line, second: those whose rows another input has
    lacking: pl.DataFrame  # line, second, and an equal line that has a row: from_source, from_line
    with_surplus: set[int]  # other inputs that turn out to have rows to spare


class _Holding(NamedTuple):
    """How often an input has a line, and how many rows of it."""

    lines: int
    rows: int


def changes(index: Index, verdicts: Verdicts, fresh: Sequence[Fresh], ignored: Collection[int]) -> Changes:
    """The pages are of one input."""
    log = fresh[0].log
    timed = [each.extent for each in fresh if each.extent.last]
    first, last = min((extent.first for extent in timed), default=0), max((extent.last for extent in timed), default=0)
    has_rejects = any(each.extent.has_rejects for each in fresh)
    near = index.during(log.label, *((log.first, log.last) if has_rejects else (first, last)))
    hash_bytes = min(each.hash_bytes for each in [log, *near])
    pages = [(index.page(log.id, each.extent), max(each.start - each.extent.start, 0)) for each in fresh]
    keys = KeySet([page.keys(hash_bytes)[at:][page.times.seconds[at:] != SKIPPED] for page, at in pages])

    def lines_of(logs: Sequence[Log]) -> pl.DataFrame:
        parts = [pl.DataFrame(schema=_LINES)]
        for each in logs:
            for page in index.pages_during(each.id, first, last, or_with_rejects=has_rejects):
                lines, slots = keys.find(page.keys(hash_bytes))
                seconds, has_row = page.times.seconds[lines], ~page.times.repeated[lines]
                is_probe = page.probes[lines] if logs[2:] and len(lines) else np.zeros(len(lines), np.bool_)
                columns = [np.full(len(lines), each.id), lines + page.start, slots, seconds, has_row, is_probe]
                parts.append(pl.DataFrame(dict(zip(_LINES, columns, strict=True))).filter(seconds != SKIPPED))
        return pl.concat(parts)

    relations = Relations(verdicts, [log, *(each for each in near if each.id not in ignored)])
    lines = lines_of([relations.logs[key] for key in relations.connected(log.id, relations.logs)])
    wanted, with_surplus = _rows_wanted(log, lines, relations, len(keys))
    # Of equal lines, those that have a row keep it.
    ours = lines.filter(source=log.id).sort("slot", ~pl.col("has_row"), "line")
    slots = ours["slot"].to_numpy()
    ours = ours.with_columns(needs_row=np.arange(len(slots)) - slots.searchsorted(slots) < wanted[slots])
    surplus, lacking = ours.filter("has_row", ~pl.col("needs_row")), ours.filter("needs_row", ~pl.col("has_row"))
    donors = lines_of(near if lacking.height else []).filter("has_row").unique("slot")
    lacking = lacking.join(donors.select("slot", from_source="source", from_line="line"), on="slot")
    return Changes(
        surplus.select("line", "second"), lacking.select("line", "second", "from_source", "from_line"), with_surplus
    )


def _rows_wanted(log: Log, lines: pl.DataFrame, relations: Relations, slots: int) -> tuple[np.ndarray, set[int]]:
    """For each slot. Lines that the same inputs have equally often are of one kind, which is worked out once."""
    held = lines.group_by("slot", "source").agg(pl.len(), rows=pl.sum("has_row"), is_probe=pl.any("is_probe"))
    held = held.with_columns(kind=held.drop("slot").hash_rows() // (1 << 16))
    kinds = held.group_by("slot").agg(pl.sum("kind"))
    examples = held.drop("kind").join(kinds.unique("kind"), on="slot").group_by("kind").agg(pl.all().exclude("slot"))
    wanted, with_surplus = {}, set[int]()
    for kind, sources, counts, rows, are_probes in examples.rows():
        holdings = dict(zip(sources, map(_Holding, counts, rows), strict=True))
        views = {key: holdings[key] for key in relations.connected(log.id, holdings)}
        needed = _rows_needed({key: each.lines for key, each in views.items()}, any(are_probes), relations)
        wanted[kind] = needed - sum(each.rows for key, each in views.items() if key != log.id)
        with_surplus |= {key for key, each in views.items() if wanted[kind] < 0 and each.rows and key != log.id}
    by_slot = np.zeros(slots, np.int64)
    by_slot[kinds["slot"].to_numpy()] = kinds["kind"].replace_strict(wanted, return_dtype=pl.Int64).to_numpy()
    return by_slot, with_surplus


def _rows_needed(counts: dict[int, int], is_probe: bool, relations: Relations) -> int:
    """As many as the input that has the line most often, or as inputs that are different logs have together.

    Those meet here when a merged file, or a short part, is a view of them all.
    """
    apart = {
        one: {other for other in counts if other != one and relations.are_apart(one, other, counts, is_probe=is_probe)}
        for one in counts
    }
    most, order = 0, sorted(counts, key=lambda key: -len(apart[key]))
    for one in counts:
        together, possible = counts[one], apart[one]
        for other in order:
            if other in possible:
                together, possible = together + counts[other], possible & apart[other]
        most = max(most, together)
    return most
