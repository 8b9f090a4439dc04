"""Finds text in the rows of every dataset, oldest first, and then in those that later loads add."""

import heapq
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time
from itertools import count
from re import fullmatch
from threading import Event
from typing import Any
from urllib.parse import quote, quote_plus, unquote

import polars as pl

from zebralog.core.errors import UsageError, ZebraError, unknown
from zebralog.core.model import ORIGIN_COLUMNS
from zebralog.core.settings import Settings
from zebralog.core.sqltext import identifier
from zebralog.datasets import catalog_of
from zebralog.enrich.masking import Masker
from zebralog.query.answer import Answer
from zebralog.query.asking import Selection
from zebralog.query.filters import bind, conditions
from zebralog.query.session import Session
from zebralog.query.snapshot import Snapshots
from zebralog.query.spelling import as_stored
from zebralog.store.folder import Folder
from zebralog.store.tables import DataFile

Found = dict[str, Any]  # `time`, `dataset`, and the row's columns that have a value

_MEMORY_LIMIT = "512MB"  # beyond it, DuckDB sorts on disk
_ROWS_AT_ONCE = 1_000_000  # or one day, if that has more
_POLL_SECONDS = 0.5


@dataclass
class Search:
    folder: Folder
    settings: Settings
    text: str
    selection: Selection
    datasets: Sequence[str] = ()  # all, unless named
    limit: int = 0
    on_note: Callable[[str], None] = lambda note: None  # told once of whatever could not be searched
    _notes: set[str] = field(default_factory=set)

    def rows(self) -> Iterator[Found]:
        """A faulty request is refused at once, and not at the first row."""
        session = self._session()
        names = self._searched(session)
        return (row for _, row in self._merged(session, {name: session.contents[name].files for name in names}))

    def follow(self, stop: Event) -> Iterator[Found]:
        """Each round reads the files that are new. A tidy puts old rows in new files, so those given are noted."""
        versions, version, read = Snapshots(self.folder), "", dict[str, set[DataFile]]()
        with closing(sqlite3.connect("", check_same_thread=False)) as given:  # in a temporary file
            given.execute("CREATE TABLE given (row INTEGER PRIMARY KEY, round INTEGER)")
            note = "INSERT INTO given VALUES (?, ?) ON CONFLICT DO UPDATE SET round = round RETURNING round"
            for round in count():
                is_last = stop.is_set()  # what was loaded before the stop is still given
                if version != (version := versions.version()):
                    session = self._session()
                    files = {name: session.contents[name].files for name in self._searched(session)}
                    new = {name: [f for f in each if f not in read.get(name, ())] for name, each in files.items()}
                    for key, row in replace(self, limit=0)._merged(session, new):
                        if given.execute(note, (key, round)).fetchone()[0] == round:  # one line may make several rows
                            yield row
                    read |= {name: set(each) for name, each in files.items()}
                    del session  # its lease keeps replaced files on the disk
                if is_last:
                    return
                stop.wait(_POLL_SECONDS)

    def _session(self) -> Session:
        catalog = catalog_of(self.folder.path)
        datasets = [*{each.name: each for each in map(catalog.named, self.datasets)}.values()] or catalog
        return Session(self.folder, self.settings, datasets, self.selection.days, {"memory_limit": _MEMORY_LIMIT})

    def _note(self, text: str) -> None:
        if text not in self._notes:
            self._notes.add(text)
            self.on_note(text)

    def _searched(self, session: Session) -> list[str]:
        """The datasets in which the conditions mean something."""
        for name, fault in session.catalog.faults.items():
            self._note(f"{name} was not searched: {fault}")
        names, refusal = [], UsageError("no dataset has all these columns", "search with fewer conditions")
        columns = {name: session.columns(name) for name in session.catalog}
        known = {column for each in columns.values() for column in each}
        for item in self.selection.filters:
            if item.column not in known:
                raise unknown("column", item.column, sorted(known))
        for name, types in columns.items():
            if all(item.column in types for item in self.selection.filters):
                try:
                    conditions(
                        as_stored(self.selection.filters, session, session.catalog[name]),
                        types,
                        self.settings.timezone,
                        [],
                    )
                    names.append(name)
                except UsageError as error:
                    refusal = error
        if not names:
            raise refusal
        return names

    def _spellings(self) -> set[str]:
        """As typed, as a URL would have it, and as a load would have masked it."""
        found = {self.text, quote(self.text), quote_plus(self.text)}
        try:
            masker = Masker.of(self.folder.masking_key(), self.settings.secrets)
        except ZebraError as error:
            self._note(f"masked values were not searched: {error.cause}")
        else:
            texts = pl.Series([self.text, unquote(self.text)])
            found |= {*masker.hashed(texts), *masker.masked(texts), *replace(masker, numbers=True).masked(texts)}
        return {text.lower() for text in found}

    def _merged(self, session: Session, files: dict[str, list[DataFile]]) -> Iterator[tuple[int, Found]]:
        spellings = sorted(self._spellings())
        each = [self._of(session.cursor(), name, files[name], spellings) for name in files if files[name]]
        return ((key, row) for _, key, row in heapq.merge(*each, key=lambda found: found[0]))

    def _of(
        self, session: Session, name: str, files: list[DataFile], spellings: list[str]
    ) -> Iterator[tuple[int, int, Found]]:
        """Microseconds, a hash that tells the line from others, and the row."""
        dataset, types = session.catalog[name], session.columns(name)
        order = ", ".join(column for column in ("time", "source_id", "line_number") if column in types)
        is_alone = not self.settings.relates_rows(dataset, name)
        for run in _runs(files) if is_alone else [files]:
            if is_alone:
                session.narrow(name, run)
            values: list[object] = []
            tests = conditions(
                as_stored(self.selection.filters, session, dataset), types, self.settings.timezone, values
            )
            first_day = datetime.combine(date.fromisoformat(min(file.day or "" for file in run)), time(), UTC)
            tests.append(f"time >= {bind(max(first_day, self.selection.since or first_day), values)}")
            tests += [f"time < {bind(self.selection.until, values)}"] if self.selection.until else []
            worked_out = {key for key, dimension in dataset.dimensions.items() if dimension.sql}
            logged = {key: kind for key, kind in types.items() if key not in worked_out and key not in ORIGIN_COLUMNS}
            tests += [self._holds_text(logged, spellings, values)] if self.text else []
            sql = f"""SELECT epoch_us(time), (hash('{name}', {order}) >> 1)::BIGINT, * FROM {name}
                WHERE {" AND ".join(tests)} ORDER BY {order} {f"LIMIT {self.limit}" if self.limit else ""}"""
            columns, rows = Answer(session, sql, values).read()
            columns = ["log_dataset" if column == "dataset" else column for column in columns[2:]]
            for moment, key, *row in rows:
                present = {column: value for column, value in zip(columns, row, strict=True) if value is not None}
                yield moment, key, {"time": None, "dataset": name} | present

    def _holds_text(self, types: dict[str, str], spellings: list[str], values: list[object]) -> str:
        """Text contains it, and a number is it."""
        texts = [
            identifier(name) if kind == "VARCHAR" else f"array_to_string({identifier(name)}, chr(10))"
            for name, kind in types.items()
            if kind.startswith("VARCHAR")
        ]
        bound = [bind(text, values) for text in spellings] if texts else []
        # One test a column, which DuckDB runs once for each value of its dictionary.
        tests = [f"({' OR '.join(f'contains(lower({text}), {each})' for each in bound)})" for text in texts]
        if fullmatch(r"-?(0|[1-9][0-9]{0,18})(\.[0-9]{1,18})?", self.text):
            numbers = (name for name, kind in types.items() if kind in ("INTEGER", "BIGINT", "DOUBLE"))
            tests += [f"{identifier(name)} = {self.text}" for name in numbers]
        return f"({' OR '.join(tests) or 'false'})"


def _runs(files: list[DataFile]) -> Iterator[list[DataFile]]:
    """Whole days, in order."""
    by_day: dict[str, list[DataFile]] = defaultdict(list)
    for file in files:
        by_day[file.day or ""].append(file)
    run, rows = list[DataFile](), 0
    for day in sorted(by_day):
        run += by_day[day]
        if (rows := rows + sum(file.rows for file in by_day[day])) >= _ROWS_AT_ONCE:
            yield run
            run, rows = [], 0
    if run:
        yield run
