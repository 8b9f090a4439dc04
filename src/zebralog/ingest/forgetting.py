"""Keeps the rows and rejected lines of forgotten people out of a load."""

from collections import Counter
from dataclasses import dataclass, replace

import polars as pl

from zebralog.core.model import Block, Layer, Parsed, Parser
from zebralog.ingest.anonymizing import Anonymizing
from zebralog.store.forgotten import Forgotten

FORGOTTEN = "forgotten"


def without_forgotten(
    forgotten: Forgotten, dataset: str, rows: pl.DataFrame, rejects: pl.DataFrame, skips: Counter[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """`skips` counts what is left out."""
    in_rows, in_rejects = forgotten.among_rows(dataset, rows), forgotten.among_rejects(dataset, rejects["raw"])
    if count := int(in_rows.sum()) + int(in_rejects.sum()):
        skips[FORGOTTEN] += count
    return rows.filter(~in_rows), rejects.filter(~in_rejects)


@dataclass(frozen=True)
class Forgetting(Layer):
    """Looks at lines while they are whole: anonymising and masking may take away what tells whose they are."""

    forgotten: Forgotten
    dataset: str

    @classmethod
    def around(cls, parser: Parser, forgotten: Forgotten | None, dataset: str) -> Parser:
        if forgotten and isinstance(parser, Anonymizing):
            return replace(parser, inner=cls(parser.inner, forgotten, dataset))
        return cls(parser, forgotten, dataset) if forgotten else parser

    def parse(self, block: Block) -> Parsed:
        parsed = self.inner.parse(block)
        skips = Counter(parsed.skipped)
        rows, rejects = without_forgotten(self.forgotten, self.dataset, parsed.rows, parsed.rejects, skips)
        others = {
            dataset: without_forgotten(self.forgotten, dataset, theirs, rejects.clear(), skips)[0]
            for dataset, theirs in parsed.others.items()
        }
        return Parsed(rows, rejects, skips, others)
