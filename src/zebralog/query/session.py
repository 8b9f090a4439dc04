"""A DuckDB connection with the store's views, over one snapshot of its tables."""

import glob
import json
import math
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, Self
from uuid import uuid4

import duckdb
from xxhash import xxh3_64_hexdigest, xxh3_128_hexdigest

from zebralog.core.declaration import Dataset
from zebralog.core.errors import ZebraError
from zebralog.core.model import ORIGIN_COLUMNS, REJECT_COLUMNS, Lookup
from zebralog.core.settings import Settings
from zebralog.core.sqltext import SQL_TYPES, identifier, literal
from zebralog.datasets import Catalog, built_in_lookup, own_variables
from zebralog.datasets.allowed import ALLOWED, pattern_of
from zebralog.query.answer import query_faults
from zebralog.query.beside import reunited
from zebralog.query.checking import check_bound, check_guarded, failing_key
from zebralog.query.closure import is_closed
from zebralog.query.engine import Engine
from zebralog.query.extending import extending
from zebralog.query.extra_columns import with_types
from zebralog.query.filters import in_time
from zebralog.query.guard import check_read_only
from zebralog.store.cache import cache_folder
from zebralog.store.folder import Folder
from zebralog.store.leases import Lease
from zebralog.store.scrapers import Scrapers
from zebralog.store.storage import Storage
from zebralog.store.tables import EPOCH, DataFile, Table

HAS_SCANNED = "bots.has_scanned"  # a variable of the datasets that have rules
_MOST_REMEMBERED = 200
_MS = timedelta(milliseconds=1)
_MOST_DESCRIBED = 2000

Remembered = dict[object, list[tuple[Any, ...]]]
# Binding a view takes as long as a small query, and a follower or a server makes a session for each commit.
_described: dict[tuple[str, str], dict[str, str]] = {}


@dataclass(frozen=True)
class Contents:
    """All that a dataset's views take from the store. A worker of a cluster is given it, with some of the files."""

    storage: Storage
    url: str
    files: list[DataFile]  # of rows, not of rejects
    columns: dict[str, str]
    lookups: dict[str, Lookup]
    scrapers: str  # JSON
    variables: dict[str, object]  # besides the settings


class Session:
    def __init__(
        self,
        folder: Folder,
        settings: Settings,
        datasets: Catalog | Sequence[Dataset],
        days: tuple[date, date] = (date.min, date.max),
        limits: Mapping[str, object] | None = None,
        given: Mapping[str, Contents] | None = None,
        lookups: Mapping[str, Lookup] | None = None,
        *,
        cached: bool = False,
        engine: Engine | None = None,
    ) -> None:
        """Only files of the UTC `days`, both ends included, are read. `limits` are DuckDB's settings.
        `lookups` stand in for the store's. If it is `cached`, reports may be answered from the store's copies.
        It makes an engine of its own unless it is given one to share.

        Of a whole catalog, a dataset whose SQL is faulty is left out, and its fault is raised when it is asked for.
        """
        self.settings, self.folder, self._tried = settings, folder, dict(lookups or {})
        self._lease = None if given else Lease(folder.path)
        self.contents = dict(given or {})
        self.days: dict[str, set[str]] = {}  # by dataset
        self.files: dict[str, list[DataFile]] = {}
        is_catalog = isinstance(datasets, Catalog)
        faults = dict(datasets.faults) if isinstance(datasets, Catalog) else {}
        datasets = list(datasets.values() if isinstance(datasets, Catalog) else datasets)
        for dataset in datasets:
            if dataset.name not in self.contents:
                self.contents[dataset.name] = self._read(dataset, *map(str, days))
        self.joined: dict[tuple[str, str], list[str]] = {}  # by dataset and lookup: the columns that it adds
        self._variables: dict[str, object] = {}
        self._shape = _shape_of(datasets, self.contents, settings)
        self.results: Remembered = {}  # small ones that many queries need
        self._views: dict[str, str] = {}  # their SQL, by name
        self.before_report: Callable[[], None] = lambda: None
        self.derived: dict[object, Any] = {}  # what others work out from it once
        storage = self.contents[datasets[0].name].storage if given else folder.storage  # a worker cannot ask it
        files = (file for name, table in self.contents.items() for file in self.files.get(name, table.files))
        sizes, cache = {file.place: file.size for file in files}, cache_folder(folder.path) if cached else None
        self.engine = engine or Engine(storage, sizes, settings.timezone, limits or {}, cache)
        self._catalog = engine.attach(uuid4().hex) if engine else None  # which keeps its views apart from others'
        self.db = self._connect() if engine else self.engine.db
        self.db.execute("CREATE SCHEMA stored; CREATE SCHEMA lookup")
        rejects = [self._define_stored(dataset) for dataset in datasets]
        for dataset in datasets:
            try:
                self._define(dataset)
            except ZebraError as error:
                if not is_catalog:
                    raise
                faults[dataset.name] = error
        self.catalog = Catalog({each.name: each for each in datasets if each.name not in faults}, faults)
        self.db.execute(f"CREATE VIEW rejects AS {' UNION ALL '.join(rejects)}")

    def check(self, query: str) -> None:
        """Let through only a query that reads, from sound datasets."""
        for node in check_read_only(self, query):
            if (name := str(node.get("table_name")).lower()) in self.catalog.faults:
                self.catalog.named(name)

    def blamed(self, sql: str, error: duckdb.Error) -> ZebraError | None:
        """The key of a declaration whose SQL fails on the stored values as this query did."""
        own = (each for each in self.catalog.values() if each.file and (each.name in sql.lower()))
        return next(filter(None, (failing_key(self, dataset, error) for dataset in own)), None)

    def cursor(self) -> Self:
        """The same views, for another thread."""
        other = copy(self)
        other.db = self._connect()
        for name, value in self._variables.items():
            other._set(name, value)
        return other

    def _connect(self) -> duckdb.DuckDBPyConnection:
        db = self.engine.cursor()
        if self._catalog:
            db.execute(f"USE {self._catalog.name}")
        return db

    def view_sql(self, view: str) -> str:
        return self._views[view]

    def rows_in(self, dataset: str, files: Sequence[DataFile], where: str = "true") -> str:
        """What the dataset's own view makes of some of the stored rows."""
        table = self.contents[dataset]
        stored = f"(FROM ({_scan(table, files, table.columns)}) WHERE {where})"
        return f"({self._views[dataset].replace(_stored(dataset), stored)})"

    def files_of(self, dataset: str, first_day: str, last_day: str) -> list[DataFile]:
        return [file for file in self.contents[dataset].files if first_day <= (file.day or "") <= last_day]

    def is_closed(self, dataset: Dataset) -> bool:
        if (key := ("closed", dataset.name)) not in self.derived:
            self.derived[key] = is_closed(self.catalog[dataset.name])
        return bool(self.derived[key])

    def fingerprint(self, dataset: Dataset, first_day: str, last_day: str, view: str | None = None) -> str | None:
        """Of the stored rows that a view's rows of these days depend on; None if it may depend on more."""
        if not self.is_closed(dataset):
            return None
        table = self.contents[dataset.name]
        related = self.settings.relates_rows(dataset, view)
        files = table.files if related else self.files_of(dataset.name, first_day, last_day)
        return xxh3_64_hexdigest(repr([table.columns, table.scrapers, [file.path for file in files]]).encode())

    def remembered(self, sql: str, values: Sequence[object], basis: str | None) -> list[tuple[Any, ...]]:
        """A small result, which is kept under a `basis` that changes whenever it might."""
        memory, key = self.results, (xxh3_128_hexdigest(sql.encode()), *map(repr, values), basis)
        if (rows := memory.get(key)) is None:
            rows = self.db.execute(sql, values).fetchall()
            if len(memory) > _MOST_REMEMBERED:
                memory.clear()
            if basis is not None:
                memory[key] = rows
        return rows

    def narrow(self, dataset: str, files: Sequence[DataFile]) -> None:
        """From now on, the dataset's views read only these of its files."""
        table = self.contents[dataset]
        self.db.execute(f"CREATE OR REPLACE VIEW stored.{dataset} AS {_scan(table, files, table.columns)}")

    def _set(self, variable: str, value: object) -> None:
        self.db.execute(f"SET VARIABLE {identifier(variable)} = ?", [value])

    def columns(self, view: str, schema: str = "main") -> dict[str, str]:
        """Names and SQL types."""
        return self.columns_of(f"FROM {schema}.{identifier(view)}")

    def columns_of(self, query: str) -> dict[str, str]:
        key = self._shape, xxh3_128_hexdigest(query.encode(errors="backslashreplace"))
        if (columns := _described.get(key)) is None:
            columns = {name: kind for name, kind, *_ in self.db.execute(f"DESCRIBE {query}").fetchall()}
            if len(_described) > _MOST_DESCRIBED:
                _described.clear()
            _described[key] = columns
        return dict(columns)

    def extent(
        self, dataset: Dataset, since: datetime | None = None, until: datetime | None = None
    ) -> tuple[datetime, datetime] | None:
        """The times of its first and last rows between those moments, to the millisecond.

        A file is read only if its statistics leave that open.
        """
        table, times, unsure = self.contents[dataset.name], list[int](), []
        least, greatest = ((end - EPOCH) / _MS if end else n * math.inf for n, end in ((-1, since), (1, until)))
        for file in table.files:
            first, last = file.first_ms, file.last_ms
            if first is not None and last is not None and least <= first and last + 1 <= greatest:
                times += [first, last]
            elif first is None or last is None or (first < greatest and last + 1 > least):
                unsure.append(file)
        if unsure:
            values: list[object] = []
            sql = f"""SELECT epoch_ms(min(time)), epoch_ms(max(time)) FROM ({_scan(table, unsure, table.columns)})
                WHERE {" AND ".join(in_time(since, until, values)) or "true"}"""
            with query_faults():
                times += [time for time in self.remembered(sql, values, "")[0] if time is not None]
        return (EPOCH + min(times) * _MS, EPOCH + max(times) * _MS) if times else None

    def _read(self, dataset: Dataset, first_day: str, last_day: str) -> Contents:
        table = Table(self.folder.storage, dataset.name)
        files = self.files[dataset.name] = table.files()
        rows = [file for file in files if file.day and first_day <= file.day <= last_day]
        self.days[dataset.name] = {file.day for file in rows if file.day}
        defined = dict(self.folder.rules().columns) if dataset.has_rules else {}
        columns = dataset.table_columns | defined | dict.fromkeys(dataset.extra_columns, "string") | table.columns()
        facts = {name: kind for name, kind in columns.items() if name not in REJECT_COLUMNS}
        scans = Scrapers(self.folder, self.settings)
        scrapers = scans.spans() if dataset.has_rules and files else []
        lookups = self.folder.lookups(dataset.lookups) | self._tried
        variables = own_variables(dataset, self.settings, self.folder.crawler_ranges)
        if dataset.has_rules:
            allowed = pattern_of([*self.settings.bots.welcome, *scans.allowed()])
            variables |= {HAS_SCANNED: scans.has_scanned(), ALLOWED: allowed}
        return Contents(table.storage, table.url, rows, facts, lookups, json.dumps(scrapers), variables)

    def _define_stored(self, dataset: Dataset) -> str:
        """Returns the SQL of its rejects."""
        table, files = self.contents[dataset.name], self.files.get(dataset.name, [])
        self.db.execute(f"CREATE VIEW stored.{dataset.name} AS {_scan(table, table.files, table.columns)}")
        rejects = _scan(table, [file for file in files if not file.day], ORIGIN_COLUMNS | REJECT_COLUMNS)
        return f"SELECT '{dataset.name}' AS dataset, source_file, line_number, reason, raw, source FROM ({rejects})"

    def _define(self, dataset: Dataset) -> None:
        table = self.contents[dataset.name]
        if dataset.file:
            check_guarded(self, dataset)
        for name, value in (self.settings.variables_of(dataset) | table.variables).items():
            self._variables[name] = value
            self._set(name, value)
        for name, lookup in dataset.lookups.items():
            self._define_lookup(name, lookup.columns, built_in_lookup(dataset, name), table.lookups.get(name))
        if dataset.has_rules:
            self._define_scrapers(table.scrapers)
        types = {name: kind for name, kind in dataset.extra_types.items() if table.columns.get(name) == "string"}
        facts = reunited(_stored(dataset.name), table.columns, dataset.columns if dataset.formats else {})
        with_facts = f"WITH facts AS NOT MATERIALIZED ({with_types(facts, types)})"
        try:
            for signature, sql in dataset.macros.items():
                self.db.execute(f"CREATE MACRO {signature} AS {sql}")
            for name, sql in dataset.all_views.items():
                if name != dataset.name:
                    self._define_view(name, f"{with_facts} FROM ({sql})")
            steps = [*extending(self, dataset, f"{with_facts} FROM ({dataset.views[dataset.name]})", table.lookups)]
            self._define_view(dataset.name, steps[-1].rows)
            self.joined |= {(dataset.name, step.lookup): step.columns for step in steps if step.lookup}
        except duckdb.Error as error:
            raise ZebraError(str(error).partition("\n")[0], "correct its views or macros", dataset.file) from None
        if dataset.file:
            check_bound(self, dataset, [(step.key, step.rows) for step in steps])

    def _define_view(self, name: str, sql: str) -> None:
        """Deferred, so a view costs next to nothing until it is used, and their order is free."""
        self._views[name] = sql
        self.db.execute(f"CREATE VIEW {name} WITH (DEFER_BINDING) AS {sql}")

    def _define_scrapers(self, spans: str) -> None:
        """An address's spans never overlap, so joining them repeats no row."""
        self.db.execute(
            """CREATE TABLE lookup.scrapers AS
            SELECT ip, make_timestamptz(first_ms * 1000) AS first_seen,
                make_timestamptz(last_ms * 1000 + 999) AS last_seen
            FROM (SELECT unnest(from_json(?, '[{"ip": "VARCHAR", "first_ms": "BIGINT", "last_ms": "BIGINT"}]'),
                recursive := true))""",
            [spans],
        )

    def _define_lookup(self, name: str, least_columns: dict[str, str], built_in: str, imported: Lookup | None) -> None:
        imported = imported or Lookup({}, "[]")
        columns = (imported.columns | least_columns | imported.columns) or {"key": "string"}  # a table needs one
        shape = json.dumps([{column: SQL_TYPES[kind] for column, kind in columns.items()}])
        rows = f"SELECT unnest(from_json(?, {literal(shape)}), recursive := true)"
        self.db.execute(
            f"CREATE TABLE IF NOT EXISTS lookup.{name} AS {rows}, false AS imported UNION ALL {rows}, true",
            [built_in, imported.rows],
        )


def _shape_of(datasets: Sequence[Dataset], contents: Mapping[str, Contents], settings: Settings) -> str:
    """A hash of all that decides the views' columns. Their rows and files do not."""
    parts = [
        (
            each.digest,
            table.columns,
            table.variables,
            settings.variables_of(each),
            [(name, lookup.columns) for name, lookup in table.lookups.items()],
        )
        for each in datasets
        for table in [contents[each.name]]
    ]
    return xxh3_128_hexdigest(repr(parts).encode())


def _stored(dataset: str) -> str:
    """Spelled as no declaration would, so that `rows_in` finds it."""
    return f'"stored"."{dataset}" /* all files */'


def _scan(table: Contents, files: Sequence[DataFile], columns: dict[str, str]) -> str:
    if not files:
        nothing = ", ".join(f"NULL::{SQL_TYPES[kind]} AS {identifier(name)}" for name, kind in columns.items())
        return f"SELECT {nothing} WHERE false"
    root = glob.escape(table.url)
    paths = ", ".join(literal(f"{root}/{file.path}") for file in files)
    schema = ", ".join(
        f"{literal(name)}: {{name: {literal(name)}, type: '{SQL_TYPES[kind]}', default_value: NULL}}"
        for name, kind in columns.items()
    )
    return f"FROM read_parquet([{paths}], hive_partitioning = false, schema = MAP {{{schema}}})"
