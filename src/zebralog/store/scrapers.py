"""What scans have found and whom the user has allowed, kept in `state.db`. The first scan makes the table."""

import json
import sqlite3
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from typing import TYPE_CHECKING, Any

from zebralog.core.settings import Settings
from zebralog.store.folder import Folder
from zebralog.store.sqlite import has_table

if TYPE_CHECKING:
    import polars as pl

_TABLE = """
CREATE TABLE IF NOT EXISTS scrapers (
    ip TEXT NOT NULL, first_ms INTEGER NOT NULL, last_ms INTEGER NOT NULL, score INTEGER NOT NULL,
    basis_first_ms INTEGER NOT NULL, basis_last_ms INTEGER NOT NULL, evidence TEXT NOT NULL, PRIMARY KEY (ip, first_ms))
"""


@dataclass(frozen=True)
class Finding:
    """One spell of scraping by one address. Times are milliseconds since the epoch."""

    ip: str
    first_ms: int
    last_ms: int
    score: int
    basis_first_ms: int  # the requests that it rests on, which may be its neighbours' too
    basis_last_ms: int
    evidence: str  # JSON, of its worst hour


class Scrapers:
    def __init__(self, folder: Folder, settings: Settings) -> None:
        self._folder, self._settings = folder, settings
        self._expiry_ms = settings.bots.expire_minutes * 60_000

    @cached_property
    def never_listed(self) -> list[IPv4Network | IPv6Network]:
        return [ip_network(network) for network in (*self._settings.never_listed, *self.allowed())]

    def may_be_listed(self, ip: str) -> bool:
        address = ip_address(ip)
        return not any(address in network for network in self.never_listed)

    def findings(self, ip: str | None = None, at_ms: int | None = None) -> list[Finding]:
        """All, or those that are in force at a time."""
        return [Finding(*row) for row in self._read("*", ip, at_ms)]

    def has_scanned(self) -> bool:
        if not self._folder.exists():
            return False
        with self._folder.state() as db:
            return has_table(db, "scrapers")

    def found_since(self, ms: int) -> list[str]:
        """The addresses with a finding that rests on nothing earlier, whether they are spared or not."""
        with self._folder.state() as db:
            sql = "SELECT DISTINCT ip FROM scrapers WHERE basis_first_ms >= ?"
            return [ip for (ip,) in db.execute(sql, [ms])] if has_table(db, "scrapers") else []

    def next_change(self, after_ms: int) -> int | None:
        """When a finding next comes into force or expires."""
        with self._folder.state() as db:
            ends = "SELECT first_ms AS ms FROM scrapers UNION ALL SELECT last_ms + ? FROM scrapers"
            sql = f"SELECT min(ms) FROM ({ends}) WHERE ms > ?"
            return db.execute(sql, [self._expiry_ms, after_ms]).fetchone()[0] if has_table(db, "scrapers") else None

    def allowed(self) -> list[str]:
        if not self._folder.exists():
            return []
        with self._folder.state() as db:
            return _allowed(db)

    def set_allowed(self, network: str, is_allowed: bool) -> bool:
        """Returns whether that changed anything. Its findings are kept, so that it can be undone."""
        self._folder.create()
        with self._folder.state() as db:
            db.execute("BEGIN IMMEDIATE")
            before = set(_allowed(db))
            after = before | {network} if is_allowed else before - {network}
            db.execute("INSERT OR REPLACE INTO meta VALUES ('allowed', ?)", [json.dumps(sorted(after))])
        return before != after

    def spans(self) -> list[dict[str, Any]]:
        return [
            dict(zip(("ip", "first_ms", "last_ms"), row, strict=True)) for row in self._read("ip, first_ms, last_ms")
        ]

    def first_seen(self) -> "pl.DataFrame":
        """Columns `ip` and `time`, for spared addresses too."""
        import polars as pl

        with self._folder.state() as db:
            db.execute(_TABLE)
            rows = db.execute("SELECT ip, first_ms FROM scrapers").fetchall()
        return pl.DataFrame(rows, {"ip": pl.String, "time": pl.Int64}, orient="row").cast({"time": pl.Datetime("ms")})

    def _read(self, columns: str, ip: str | None = None, at_ms: int | None = None) -> list[Any]:
        """What is spared is left out here, so that allowing an address needs no new scan."""
        if not self._folder.exists():
            return []
        with self._folder.state() as db:
            in_force = "?2 IS NULL OR (first_ms <= ?2 AND ?2 < last_ms + ?3)"
            sql = f"SELECT {columns} FROM scrapers WHERE ip = coalesce(?1, ip) AND ({in_force}) ORDER BY ip, first_ms"
            rows = db.execute(sql, [ip, at_ms, self._expiry_ms]).fetchall() if has_table(db, "scrapers") else []
        return [row for row in rows if self.may_be_listed(row[0])]

    def replace(
        self, found: Iterable[Finding], since_ms: int, until_ms: int, among: Collection[str] | None = None
    ) -> None:
        """A scan overrules the findings whose whole basis it has seen, and extends those that it meets.

        It has looked at all addresses, or only `among` these.
        """
        self._folder.create()
        with self._folder.state() as db:
            db.execute("BEGIN IMMEDIATE")
            db.execute(_TABLE)
            sql = "SELECT * FROM scrapers" + ("" if among is None else " WHERE ip IN (SELECT value FROM json_each(?))")
            before = {Finding(*row) for row in db.execute(sql, [] if among is None else [json.dumps([*among])])}
            kept = [old for old in before if old.basis_first_ms < since_ms or old.basis_last_ms >= until_ms]
            after = set(self._joined([*kept, *found]))
            gone = ((old.ip, old.first_ms) for old in before - after)
            db.executemany("DELETE FROM scrapers WHERE ip = ? AND first_ms = ?", gone)
            new = ([*vars(finding).values()] for finding in after - before)
            db.executemany("INSERT INTO scrapers VALUES (?, ?, ?, ?, ?, ?, ?)", new)

    def forget(self, addresses: Iterable[str]) -> None:
        with self._folder.state() as db:
            db.execute("PRAGMA secure_delete = ON")
            db.execute(_TABLE)
            db.executemany("DELETE FROM scrapers WHERE ip = ?", [(ip,) for ip in addresses])
            db.commit()
            db.execute("VACUUM")  # free pages hold the findings that scans have replaced

    def _joined(self, findings: list[Finding]) -> list[Finding]:
        joined: list[Finding] = []
        for finding in sorted(findings, key=lambda each: (each.ip, each.first_ms, each.evidence)):
            if not joined or joined[-1].ip != finding.ip or finding.first_ms > joined[-1].last_ms + self._expiry_ms:
                joined.append(finding)
                continue
            earlier = joined[-1]
            joined[-1] = replace(
                max(earlier, finding, key=_severity),
                first_ms=earlier.first_ms,
                last_ms=max(earlier.last_ms, finding.last_ms),
                basis_first_ms=min(earlier.basis_first_ms, finding.basis_first_ms),
                basis_last_ms=max(earlier.basis_last_ms, finding.basis_last_ms),
            )
        return joined


def drop_findings_before(folder: Folder, day: date) -> None:
    """They hold addresses, which must not outlast their rows."""
    with folder.state() as db:
        if has_table(db, "scrapers"):
            db.execute("PRAGMA secure_delete = ON")
            db.execute("DELETE FROM scrapers WHERE date(last_ms / 1000, 'unixepoch') < ?", [str(day)])


def _severity(finding: Finding) -> tuple[int, ...]:
    """As a scan chooses the worst hour: the most points, then the longest, then the earliest."""
    hour = json.loads(finding.evidence)
    return sum(sign["points"] for sign in hour["signs"]), hour["last_ms"] - hour["first_ms"], -hour["first_ms"]


def _allowed(db: sqlite3.Connection) -> list[str]:
    return [each for (text,) in db.execute("SELECT value FROM meta WHERE key = 'allowed'") for each in json.loads(text)]
