"""The store's folder, its format version and its small state."""

import json
import os
import re
import secrets
import sqlite3
import warnings
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import date
from functools import cached_property
from pathlib import Path

from zebralog.core.errors import UsageError, ZebraError
from zebralog.core.model import Lookup, SavedRules
from zebralog.core.settings import TEMPLATE, Settings
from zebralog.io.s3 import is_s3, remedy_for
from zebralog.store.permissions import FILE, FOLDER, SECRET, narrow, share, write_secret
from zebralog.store.placement import choose_storage
from zebralog.store.storage import Storage, sync

FORMAT_VERSION = 2

_SCHEMA = """
CREATE TABLE IF NOT EXISTS meta (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS lookups (name TEXT PRIMARY KEY, columns TEXT NOT NULL, rows TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS rules (
    version INTEGER PRIMARY KEY, json TEXT NOT NULL, columns TEXT NOT NULL, saved TEXT NOT NULL, note TEXT NOT NULL);
"""
_KAFKA_SECRET = re.compile(r"password|passphrase|secret|key\.pem|jaas|oauthbearer\.config")
# Among quoted texts: a password in a URL, or the URL of a service, which is its token, without a variable.
_RECEIVER_SECRET = re.compile(
    r"://[^/@'\s]*:(?!\$\{)[^/@'\s]+@|[?&](pass|token|key)\w*=(?!\$\{)|'(?!(mailto|json|form|xml|http)s?:)\w+://[^$']*'"
)


def store_path(given: str | os.PathLike[str] | None) -> Path:
    path = given or os.environ.get("ZEBRA_STORE") or "zebra-store"
    if is_s3(path):
        raise UsageError(
            "a store's folder, with its ledger and its lock, must be on a disk; only its tables can be in S3",
            'give --store a new folder, and put in its zebra.toml the lines [s3] and tables = "s3://BUCKET/PREFIX"',
        )
    return Path(path).expanduser().resolve()


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.tables = path / "tables"
        self.staging = path / "staging"
        self.state_file = path / "state.db"
        self.ledger_file = path / "ledger.db"
        self.alerts_file = path / "alerts.db"
        self.writer_lock = path / "writer.lock"
        self.key_file = path / "masking.key"
        self.settings_file = path / "zebra.toml"
        self.first_timezone: str | None = None  # for a store that is yet to be made, in place of the machine's
        if re.search(r"[\ud800-\udfff]|%[0-9A-Fa-f]{2}", str(path)):  # Delta reads a path as a URL
            raise ZebraError(
                "a store's path must be UTF-8, with no escape such as %20",
                "rename the folder, or give another --store",
                os.fsencode(path).decode("utf-8", "backslashreplace"),
            )
        if os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises inside a closed folder)
            raise ZebraError("a store is a folder, and this is a file", "give --store a folder", str(path))
        self.exists()

    @cached_property
    def storage(self) -> Storage:
        return choose_storage(self)

    def exists(self) -> bool:
        """Whether a store was made here. One of a newer format is refused before anything is written."""
        return self._version() > 0

    def require(self) -> None:
        """For work that makes no sense on a new store."""
        if not self.exists():
            raise ZebraError("there is no store here", "name one with --store", str(self.path))

    def _version(self) -> int:
        with self.faults():
            try:
                self.state_file.stat()
            except (FileNotFoundError, NotADirectoryError):  # a store that is closed to this user is not a missing one
                return 0
        with self.state() as db:
            version: int = db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise ZebraError(
                f"this store has format {version}, newer than this Zebra's {FORMAT_VERSION}; it was left untouched",
                "upgrade Zebra",
                str(self.path),
            )
        return version

    def create(self) -> None:
        """Before any write: make the store, or bring it to this format. Safe when two processes do so at once."""
        version = self._version()
        with self.faults():
            if not version:
                self._make()
            self.protect()
            if version < FORMAT_VERSION:
                share(self.tables.rglob("*"))
                self._upgrade()

    def _make(self) -> None:
        with suppress(FileExistsError):
            self.path.mkdir(FOLDER, parents=True)
            share([self.path])
        self.tables.mkdir(exist_ok=True)
        zone = self.first_timezone or _machine_timezone()
        with suppress(FileExistsError), self.settings_file.open("x", encoding="utf-8") as file:
            file.write(TEMPLATE.format(timezone=zone))
            share([self.settings_file])
        with self.state() as db:
            db.executescript(f"BEGIN IMMEDIATE; {_SCHEMA}")
            db.execute("INSERT OR IGNORE INTO meta VALUES ('timezone', ?)", [zone])
        share([self.state_file])

    def _upgrade(self) -> None:
        """Format 1 had the key in `state.db`. It is safe in its own file before one transaction takes it out."""
        with self.state() as db:
            db.execute("VACUUM")  # free pages may hold a copy
            db.execute("PRAGMA secure_delete = ON")
            db.execute("BEGIN IMMEDIATE")
            meta = dict(db.execute("SELECT key, value FROM meta"))
            if (key := meta.pop("masking_key", None)) or not self.key_file.exists():
                write_secret(self.key_file, f"{key or secrets.token_hex(32)}\n", owner=self.state_file)
                sync(self.path)
            db.execute("DELETE FROM meta")  # all of it, so that the whole page is wiped
            db.executemany("INSERT INTO meta VALUES (?, ?)", meta.items())
            db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
        share([self.state_file])

    def protect(self) -> None:
        """Take away the rights that a copy, an editor or an earlier release has left."""
        narrow(self.path, FOLDER)
        narrow(self.key_file, SECRET)
        narrow(self.state_file, FILE)
        narrow(self.settings_file, SECRET if self._has_password() else FILE)
        share([self.tables])

    def _has_password(self) -> bool:
        try:
            settings = Settings.read(self.settings_file, "UTC")
        except ZebraError:  # whoever needs the settings says what is wrong with them
            return False
        if _RECEIVER_SECRET.search(str([settings.alerts, settings.digests])):
            return True
        return any(_KAFKA_SECRET.search(name) and "${" not in value for name, value in settings.kafka.items())

    def settings(self) -> Settings:
        zone = self.meta("timezone") if self.exists() else _machine_timezone()
        try:
            return Settings.read(self.settings_file, zone)
        except PermissionError:
            raise ZebraError(
                "this user may not read the store's settings",
                "have their owner write any password in them as ${NAME}, and then run chmod g+r on the file",
                str(self.settings_file),
            ) from None

    def masking_key(self) -> bytes:
        if not self.exists():
            return secrets.token_bytes(32)
        try:
            key = bytes.fromhex(self.meta("masking_key") or self.key_file.read_text("ascii"))
        except PermissionError:
            raise ZebraError(
                "only the store's owner may read its key", "run this command as that user", str(self.key_file)
            ) from None
        except (OSError, ValueError):
            key = b""
        if len(key) != 32:  # with a new one, people would be counted twice, and the forgotten would come back
            raise ZebraError("the store's key is missing or damaged", "restore it from a backup", str(self.key_file))
        return key

    def dropped_before(self) -> date:
        """The first day that no retention has ever reached."""
        day = self.meta("dropped_before")
        return date.fromisoformat(day) if day else date.min

    def note_dropped_before(self, day: date) -> None:
        if day > self.dropped_before():
            self.set_meta("dropped_before", str(day))

    def has_anonymized(self) -> bool:
        """Whether any load has cut addresses."""
        return bool(self.meta("anonymized"))

    def note_anonymized(self) -> None:
        if not self.has_anonymized():
            self.set_meta("anonymized", "true")

    def crawler_ranges(self) -> str:
        """What `zebra update` has fetched, as JSON."""
        return (self.exists() and self.meta("crawler_ranges")) or "{}"

    def set_crawler_ranges(self, ranges: str) -> None:
        self.create()
        self.set_meta("crawler_ranges", ranges)

    def meta(self, key: str) -> str:
        """A value kept in `state.db`, or an empty text. The store must exist."""
        with self.state() as db:
            return str(db.execute("SELECT coalesce(max(value), '') FROM meta WHERE key = ?", [key]).fetchone()[0])

    def set_meta(self, key: str, value: str) -> None:
        with self.state() as db:
            db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", [key, value])

    def stored_columns(self, table: str) -> dict[str, str]:
        from zebralog.store.tables import Table

        return Table(self.storage, table).columns()

    def rules(self) -> SavedRules:
        return next(iter(self.rule_history(1)), SavedRules())

    def rule_history(self, count: int = -1) -> list[SavedRules]:
        """The latest first."""
        if not self.exists():
            return []
        with self.state() as db:
            found = db.execute("SELECT * FROM rules ORDER BY version DESC LIMIT ?", [count]).fetchall()
        return [SavedRules(n, text, tuple(json.loads(columns).items()), *rest) for n, text, columns, *rest in found]

    def add_rules(self, rules: SavedRules) -> bool:
        """False if that version has been taken."""
        self.create()
        with self.state() as db:
            values = rules.version, rules.json, json.dumps(dict(rules.columns)), rules.saved, rules.note
            return bool(db.execute("INSERT OR IGNORE INTO rules VALUES (?, ?, ?, ?, ?)", values).rowcount)

    def lookups(self, names: Collection[str] | None = None) -> dict[str, Lookup]:
        """All, unless named."""
        if (names is not None and not names) or not self.exists():
            return {}
        with self.state() as db:
            wanted = "?1 IS NULL OR name IN (SELECT value FROM json_each(?1))"
            sql = f"SELECT name, columns, rows FROM lookups WHERE {wanted} ORDER BY name"
            found = db.execute(sql, [names and json.dumps([*names])])
            return {name: Lookup(json.loads(columns), rows) for name, columns, rows in found}

    def set_lookup(self, name: str, lookup: Lookup | None) -> None:
        self.create()
        with self.state() as db:
            db.execute("DELETE FROM lookups WHERE name = ?", [name])
            if lookup:
                db.execute("INSERT INTO lookups VALUES (?, ?, ?)", [name, json.dumps(lookup.columns), lookup.rows])

    @contextmanager
    def state(self) -> Iterator[sqlite3.Connection]:
        """One short transaction on `state.db`."""
        with self.faults(), closing(sqlite3.connect(self.state_file, timeout=60)) as db, db:
            yield db

    @contextmanager
    def faults(self) -> Iterator[None]:
        """Say what went wrong with the disk in the user's terms."""
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise ZebraError(
                f"cannot use the store: {error}",
                remedy_for(
                    error, "check the disk's free space and the folder's permissions, then run the same command again"
                ),
                str(self.path),
            ) from error


def _machine_timezone() -> str:
    from tzlocal import get_localzone_name

    with warnings.catch_warnings(action="ignore"), suppress(KeyError, ValueError):
        return get_localzone_name() or "UTC"
    return "UTC"
