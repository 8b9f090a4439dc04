"""A DuckDB instance that can read a store's files and no others."""

import glob
import tempfile
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from threading import Lock
from uuid import uuid4
from weakref import WeakValueDictionary

import duckdb

from zebralog.core.sqltext import identifier, literal
from zebralog.store.cache import Copy
from zebralog.store.storage import Storage


class Attachment:
    """A database of the engine, which stays attached for as long as this object lives."""

    def __init__(self, name: str) -> None:
        self.name = identifier(name)


class Engine:
    """A server's snapshots share one, so that they have one limit of memory, and what it has read stays there."""

    def __init__(
        self,
        storage: Storage,
        sizes: Mapping[str, int],
        timezone: str,
        limits: Mapping[str, object],
        cache: Path | None,
    ) -> None:
        """`sizes` are those of the files that it will read. It uses the copies only if it is given their folder."""
        self.uses_copies, self.timezone, self.limits = bool(cache), timezone, limits
        self.copies: dict[str, dict[str, Copy]] = {}  # by dataset and name: the manifests that it has read
        self.damaged: set[str] = set()
        self.used: Counter[str] = Counter()  # how often each part of the copies went into an answer
        self.db = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "autoload_known_extensions": False,
                "python_enable_replacements": False,
                "temp_directory": str(Path(tempfile.gettempdir(), f"zebra-{uuid4().hex}")),
            }
        )
        storage.show_to(self.db, sizes)
        root = storage.url("tables")
        readable = [root, glob.escape(root), *([str(cache)] if cache else [])]
        for name, value in limits.items():
            self.db.execute(f"SET {name} = {literal(str(value))}")
        self.db.execute(
            f"""SET GLOBAL timezone = {literal(timezone)}; SET enable_progress_bar = false;
            SET parquet_metadata_cache = true;
            SET allowed_directories = [{", ".join(map(literal, readable))}];
            SET allowed_configs = [{"'perfect_ht_threshold'" if cache else ""}];
            SET enable_external_access = false; SET lock_configuration = true"""
        )
        self._attached: set[str] = set()
        self._held: WeakValueDictionary[str, Attachment] = WeakValueDictionary()
        self._lock = Lock()

    def cursor(self) -> duckdb.DuckDBPyConnection:
        with self._lock:
            return self.db.cursor()

    def attach(self, name: str, path: object = ":memory:", options: str = "READ_WRITE") -> Attachment:
        with self._lock:
            held = self._held.setdefault(name, Attachment(name))
            if name not in self._attached:
                with self.db.cursor() as db:
                    for unused in self._attached - {*self._held}:
                        db.execute(f"DETACH DATABASE IF EXISTS {identifier(unused)}")
                        self._attached.remove(unused)
                    db.execute(f"ATTACH {literal(str(path))} AS {held.name} ({options})")
                self._attached.add(name)
            return held
