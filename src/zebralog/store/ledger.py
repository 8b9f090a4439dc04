"""The record of which lines are in the store: their sources, and how far each has been read.

A load keeps a transaction open here until its batch commits, so the ledger has a database of its own.
"""

import json
import os
import sqlite3
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any

from zebralog.store.sqlite import has_table

_SCHEMA = """
CREATE TABLE IF NOT EXISTS sources (
    id INTEGER PRIMARY KEY AUTOINCREMENT, label TEXT NOT NULL, name TEXT NOT NULL,
    dataset TEXT NOT NULL, format TEXT NOT NULL, lines INTEGER NOT NULL DEFAULT 0,
    open_bytes INTEGER NOT NULL DEFAULT 0, head BLOB NOT NULL DEFAULT x'',
    loaded INTEGER NOT NULL DEFAULT 0, rejected INTEGER NOT NULL DEFAULT 0, dropped INTEGER NOT NULL DEFAULT 0,
    hash_bytes INTEGER NOT NULL DEFAULT 8,
    first_second INTEGER NOT NULL DEFAULT 0, last_second INTEGER NOT NULL DEFAULT 0);
CREATE INDEX IF NOT EXISTS sources_by_head ON sources (label, head);
CREATE INDEX IF NOT EXISTS sources_by_time ON sources (label, last_second, first_second);
CREATE TABLE IF NOT EXISTS source_tables (
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE, name TEXT NOT NULL, PRIMARY KEY (source, name));
CREATE TABLE IF NOT EXISTS line_hashes (
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE, start INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (source, start));
CREATE TABLE IF NOT EXISTS line_times (
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE, start INTEGER NOT NULL, lines INTEGER NOT NULL,
    first_second INTEGER NOT NULL, last_second INTEGER NOT NULL, has_rejects INTEGER NOT NULL, data BLOB NOT NULL,
    PRIMARY KEY (source, start));
CREATE TABLE IF NOT EXISTS without_times (source INTEGER PRIMARY KEY REFERENCES sources ON DELETE CASCADE);
CREATE TABLE IF NOT EXISTS erased_lines (
    dataset TEXT NOT NULL, first_second INTEGER NOT NULL, last_second INTEGER NOT NULL, data BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS verdicts (
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    other INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE,
    is_same INTEGER NOT NULL, is_sure INTEGER NOT NULL, lines INTEGER NOT NULL, PRIMARY KEY (source, other));
CREATE INDEX IF NOT EXISTS verdicts_by_other ON verdicts (other);
CREATE TABLE IF NOT EXISTS paths (
    label TEXT NOT NULL, path TEXT NOT NULL, signature TEXT,
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE, PRIMARY KEY (label, path));
CREATE INDEX IF NOT EXISTS paths_by_source ON paths (source);
CREATE TABLE IF NOT EXISTS followed (pattern TEXT PRIMARY KEY, since REAL NOT NULL);
CREATE TABLE IF NOT EXISTS cursors (
    source INTEGER PRIMARY KEY REFERENCES sources ON DELETE CASCADE, position TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS passed_rows (
    source INTEGER NOT NULL REFERENCES sources ON DELETE CASCADE, hashes BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS replaced (path TEXT PRIMARY KEY, added REAL NOT NULL, removed REAL NOT NULL);
CREATE TABLE IF NOT EXISTS pending (batch INTEGER PRIMARY KEY AUTOINCREMENT, changes TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS table_batches (name TEXT PRIMARY KEY, batch INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS loads (
    id INTEGER PRIMARY KEY, finished TEXT NOT NULL, seconds REAL NOT NULL, files INTEGER NOT NULL,
    loaded INTEGER NOT NULL, rejected INTEGER NOT NULL, skipped INTEGER NOT NULL, problems INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS failures (
    id INTEGER PRIMARY KEY, noted TEXT NOT NULL, place TEXT NOT NULL, cause TEXT NOT NULL, remedy TEXT NOT NULL,
    UNIQUE (place, cause));
"""
# The lines' times are then read from the tables by the next load: see ingest/dedup/migration.py.
_FROM_FORMAT_1 = """
DROP TABLE anchors; DROP TABLE borrowed; DROP INDEX sources_by_family;
ALTER TABLE prints RENAME TO line_hashes;
ALTER TABLE sources DROP COLUMN family;
ALTER TABLE sources ADD COLUMN hash_bytes INTEGER NOT NULL DEFAULT 4;
ALTER TABLE sources ADD COLUMN first_second INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sources ADD COLUMN last_second INTEGER NOT NULL DEFAULT 0;
{schema}
INSERT INTO source_tables SELECT id, dataset FROM sources WHERE loaded + rejected > 0;
INSERT INTO without_times SELECT DISTINCT source FROM line_hashes;
"""
_SOURCES = "SELECT id, label, name, dataset, format, lines, open_bytes, loaded, rejected, dropped FROM sources"
_LOADS_KEPT = 1000
# The fourth parameter lists some with commas, or is empty for all.
OF_DATASETS = "(?4 = '' OR instr(',' || ?4 || ',', ',' || dataset || ','))"


@dataclass
class Source:
    """One run of content, whatever files it was seen in."""

    id: int
    label: str
    name: str
    dataset: str
    format: str
    lines: int
    open_bytes: int  # the length of the last line, if it had no line end
    loaded: int
    rejected: int
    dropped: int  # of those two, by the retention or by being forgotten


@dataclass(frozen=True)
class LoadRecord:
    finished: str
    seconds: float
    files: int
    loaded: int
    rejected: int
    skipped: int
    problems: int


@dataclass(frozen=True)
class Failure:
    """Why an input was not loaded, or not all of it."""

    noted: str
    place: str
    cause: str
    remedy: str


class Ledger:
    def __init__(self, file: Path) -> None:
        # Without a writer's -wal file, SQLite must make one even to read, which the store's group may not.
        is_at_rest = not os.access(file.parent, os.W_OK) and not Path(f"{file}-wal").exists()
        self.db = sqlite3.connect(f"{file.as_uri()}?immutable={is_at_rest:d}", timeout=60, uri=True)

    def prepare_to_write(self) -> None:
        self.db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON")
        is_format_1 = has_table(self.db, "prints")
        schema = _FROM_FORMAT_1.format(schema=_SCHEMA) if is_format_1 else _SCHEMA
        self.db.executescript(f"BEGIN IMMEDIATE; {schema} COMMIT")

    def close(self) -> None:
        self.db.close()

    def is_ready(self) -> bool:
        return bool(self.db.execute("SELECT count(*) FROM sqlite_master").fetchone()[0])

    def sources(self, condition: str = "true", *values: object) -> list[Source]:
        return [Source(*row) for row in self.db.execute(f"{_SOURCES} WHERE {condition}", values)]

    def add_source(self, label: str, name: str, dataset: str, format: str) -> Source:
        new = self.db.execute(
            "INSERT INTO sources (label, name, dataset, format) VALUES (?, ?, ?, ?)", [label, name, dataset, format]
        ).lastrowid
        assert new
        return Source(new, label, name, dataset, format, 0, 0, 0, 0, 0)

    def last_source_id(self) -> int:
        return int(self.db.execute("SELECT coalesce(max(id), 0) FROM sources").fetchone()[0])

    def cursor(self, label: str, name: str) -> tuple[Source, Any] | None:
        """How far a topic's partition or a database's table has been read."""
        for source in self.sources("label = ? AND name = ? AND id IN (SELECT source FROM cursors)", label, name):
            (position,) = self.db.execute("SELECT position FROM cursors WHERE source = ?", [source.id]).fetchone()
            return source, json.loads(position)
        return None

    def move_cursor(self, source: Source, position: Any, lines: int) -> None:
        """`lines` more have been read. It has no line hashes, so no file resembles it."""
        source.lines += lines
        self.db.execute("INSERT OR REPLACE INTO cursors VALUES (?, ?)", [source.id, json.dumps(position)])
        self.db.execute("UPDATE sources SET lines = ?, head = 'none' WHERE id = ?", [source.lines, source.id])

    def succeed(self, source: Source) -> Source:
        """A new source takes over the name, as its line numbers will be used again."""
        self.db.execute("DELETE FROM cursors WHERE source = ?", [source.id])
        return self.add_source(source.label, source.name, source.dataset, source.format)

    def pass_rows(self, source: Source, hashes: bytes) -> None:
        """Keep the hashes of a table's rows that will not be read again unless one is found to be missing."""
        if hashes:
            self.db.execute("INSERT INTO passed_rows VALUES (?, ?)", [source.id, hashes])

    def passed_rows(self, source: Source) -> bytes:
        return b"".join(
            row[0] for row in self.db.execute("SELECT hashes FROM passed_rows WHERE source = ?", [source.id])
        )

    def count_rows(self, source: int, rows: int, *, rejected: bool) -> None:
        column = "rejected" if rejected else "loaded"
        self.db.execute(f"UPDATE sources SET {column} = {column} + ? WHERE id = ?", [rows, source])

    def note_fed(self, pairs: Iterable[tuple[int, str]]) -> None:
        """Each is a source and a table that has got rows from it. One source may feed several."""
        self.db.executemany("INSERT OR IGNORE INTO source_tables SELECT id, ?2 FROM sources WHERE id = ?1", pairs)

    def spans(self, table: str, since: float) -> list[tuple[str, int, int]]:
        """The label and the first and last seconds of each file that has fed a table since then."""
        if not has_table(self.db, "source_tables"):  # format 1
            return []
        sql = """SELECT label, first_second, last_second FROM sources JOIN source_tables ON source = id
                 WHERE source_tables.name = ? AND last_second >= ?"""
        return self.db.execute(sql, [table, since]).fetchall()

    def fed_tables(self) -> dict[str, int]:
        """With the number of their sources."""
        if not has_table(self.db, "source_tables"):  # format 1
            return dict(self.db.execute("SELECT dataset, count(*) FROM sources GROUP BY dataset"))
        return dict(self.db.execute("SELECT name, count(*) FROM source_tables GROUP BY name"))

    def count_dropped(self, by_source: dict[int, int]) -> None:
        self.db.executemany(
            "UPDATE sources SET dropped = dropped + ? WHERE id = ?", [(n, key) for key, n in by_source.items()]
        )

    def note_replaced(self, files: Iterable[tuple[str, float, float]]) -> None:
        """Each file that has left its table, with when it was added and removed."""
        self.db.executemany("INSERT OR REPLACE INTO replaced VALUES (?, ?, ?)", files)

    def replaced_files(self) -> list[tuple[str, float, float]]:
        return self.db.execute("SELECT * FROM replaced").fetchall()

    def note_deleted(self, paths: Iterable[str]) -> None:
        self.db.executemany("DELETE FROM replaced WHERE path = ?", [(path,) for path in paths])
        self.db.commit()

    def faults(self) -> list[str]:
        return [fault for (fault,) in self.db.execute("PRAGMA quick_check") if fault != "ok"]

    def remove_sources(self, sources: Sequence[int]) -> None:
        self.db.executemany("DELETE FROM sources WHERE id = ?", [(source,) for source in sources])

    def last_at(self, label: str, path: str) -> Source | None:
        found = self.sources("id = (SELECT source FROM paths WHERE label = ? AND path = ?)", label, path)
        return found[0] if found else None

    def is_unchanged(self, label: str, path: str, signature: str | None, datasets: Sequence[str] = ()) -> bool:
        query = f"""SELECT 1 FROM paths JOIN sources ON id = source
                    WHERE paths.label = ?1 AND path = ?2 AND signature = ?3 AND {OF_DATASETS}"""
        return bool(self.db.execute(query, [label, path, signature, ",".join(datasets)]).fetchone())

    def signatures(self) -> list[tuple[str, str]]:
        """Each path, and its file as it was last loaded."""
        return self.db.execute("SELECT path, signature FROM paths WHERE signature IS NOT NULL").fetchall()

    def followed_since(self, pattern: str, default: Callable[[], float]) -> float:
        if not (found := self.db.execute("SELECT since FROM followed WHERE pattern = ?", [pattern]).fetchone()):
            self.db.execute("INSERT INTO followed VALUES (?, ?)", [pattern, *(found := [default()])])
        return float(found[0])

    def note_path(self, label: str, path: str, signature: str | None, source: Source) -> None:
        self.db.execute("INSERT OR REPLACE INTO paths VALUES (?, ?, ?, ?)", [label, path, signature, source.id])
        self.db.execute("DELETE FROM failures WHERE place = ?", [path])

    def note_load(self, load: LoadRecord) -> None:
        new = self.db.execute("INSERT INTO loads VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", astuple(load)).lastrowid
        self.db.execute("DELETE FROM loads WHERE id <= ? - ?", [new, _LOADS_KEPT])

    def note_failures(self, failures: Iterable[Failure]) -> None:
        """Each stays until its file is read, or until it is among the oldest of very many."""
        self.db.executemany("INSERT OR REPLACE INTO failures VALUES (NULL, ?, ?, ?, ?)", map(astuple, failures))
        sql = "DELETE FROM failures WHERE id IN (SELECT id FROM failures ORDER BY id DESC LIMIT -1 OFFSET ?)"
        self.db.execute(sql, [_LOADS_KEPT])

    def failures(self) -> list[Failure]:
        """The latest first."""
        if not has_table(self.db, "failures"):  # format 1
            return []
        return [Failure(*row[1:]) for row in self.db.execute("SELECT * FROM failures ORDER BY id DESC")]

    def last_loads(self, count: int) -> list[LoadRecord]:
        return [
            LoadRecord(*row[1:]) for row in self.db.execute("SELECT * FROM loads ORDER BY id DESC LIMIT ?", [count])
        ]

    def commit(self, changes: dict[str, Any]) -> None:
        """Make everything noted so far durable, together with the table changes that it stands for."""
        if changes:
            self.db.execute("INSERT INTO pending (changes) VALUES (?)", [json.dumps(changes)])
        self.db.commit()

    def pending(self) -> list[tuple[int, dict[str, Any]]]:
        return [(batch, json.loads(changes)) for batch, changes in self.db.execute("SELECT * FROM pending")]

    def last_batch(self) -> int:
        found = self.db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'pending'").fetchone()
        return int(found[0]) if found else 0

    def table_batches(self) -> list[tuple[str, int]]:
        """Each table, with the last batch that it has taken."""
        return self.db.execute("SELECT * FROM table_batches").fetchall()

    def mark_done(self, batch: int, tables: Iterable[str]) -> None:
        self.db.executemany("INSERT OR REPLACE INTO table_batches VALUES (?, ?)", [(name, batch) for name in tables])
        self.db.execute("DELETE FROM pending WHERE batch = ?", [batch])
        self.db.commit()
