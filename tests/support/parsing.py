"""Lines read as a load reads a file, but with no store, which would cost a test ten times as much."""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import polars as pl

from zebralog import ZebraError
from zebralog.core.model import SavedRules
from zebralog.core.settings import Settings
from zebralog.ingest.blocks import parse
from zebralog.ingest.detection import detect
from zebralog.ingest.options import Options
from zebralog.io.chunks import read_chunks


@dataclass
class Read:
    format: str
    note: str
    frame: pl.DataFrame
    rejects: list[tuple[int, str]]  # line number and reason
    skips: dict[str, int]

    def rows(self, columns):
        return self.frame.select(columns.split(", ")).rows()

    def first(self, columns):
        """The row of the first line."""
        return self.frame.filter(line_number=1).select(list(columns)).row(named=True, index=0)


class _NewStore:
    def rules(self):
        return SavedRules()

    def masking_key(self):
        return bytes(32)


@cache
def _options(format, log_format, timezone):
    return Options.of(
        Settings(timezone=timezone), _NewStore(), Path(__file__).parent, format=format, log_format=log_format,
        encoding="utf-8", label="", again=False,
    )  # fmt: skip


def read(lines, *, format=None, log_format=None, timezone="UTC"):
    """Detects the format, parses and masks. It raises the error that a load would report."""
    content = lines if isinstance(lines, bytes) else "".join(f"{line}\n" for line in lines).encode()
    (chunk,) = read_chunks([content], "utf-8", "input.log")
    found = detect(chunk, _options(format, log_format, timezone), "input.log")
    if isinstance(found, ZebraError):
        raise found
    rows, rejects, skips, first = [], [], Counter(), 1
    for parser, part in found.parser.split(chunk.data):
        parsed, _ = parse(parser, [part], "utf-8")
        rows.append(parsed.rows.with_columns(line_number=pl.col("index") + first).drop("index"))
        rejects += [(index + first, reason) for index, reason in parsed.rejects["index", "reason"].rows()]
        skips += Counter(parsed.skipped)
        first += part.count(b"\n")
    frame = pl.concat(rows, how="diagonal_relaxed").sort("line_number")
    assert frame.height + len(rejects) + skips.total() == first - 1, "a line is not accounted for"
    return Read(found.format.name, found.format.note, frame, sorted(rejects), dict(skips))


def load_apart(store, write, files, **options):
    """One load of many files, given by name. Each is its own `source`, so none is taken for a copy of another."""
    (folder,) = {write(lines, f"apart/{name}/a.log").parents[1] for name, lines in files.items()}
    return store.load(folder / "{source}" / "a.log", **options)
