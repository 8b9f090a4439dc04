"""A scan: counts of all requests, then a closer look at those who stand out. The steps are SQL, in steps/."""

import json
import re
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address, ip_network
from pathlib import Path
from typing import Any

from zebralog.bots.requests import attempts_sql, requests_sql
from zebralog.core.settings import Settings
from zebralog.core.sqltext import literal
from zebralog.datasets import catalog_of
from zebralog.datasets.scanning import SCANNED
from zebralog.query.answer import Answer, query_faults
from zebralog.query.asking import Selection
from zebralog.query.session import Session
from zebralog.store.folder import Folder
from zebralog.store.scan_notes import note
from zebralog.store.scrapers import Finding, Scrapers
from zebralog.store.tables import DataFile

POINTS_PER_WEIGHT = 5
EVER = range(-(2**62), 2**62)  # of milliseconds, or of hours
_LEAST_SPAN = timedelta(minutes=90)  # it holds a whole one of the hours that are judged, which slow scrapers need
_LIMITS = {"memory_limit": "1GB", "preserve_insertion_order": False}  # beyond the limit, DuckDB works on disk
_PER_PERSON = {"network_requests", "requests", "key_pages", "agents", "short_gaps", "routes", "cookies"}
_PER_PERSON |= {"failed_logins", "missing_paths"}


def changed_settings(settings: Settings, changes: Mapping[str, object]) -> Settings:
    """As for a dataset, and `routes.threshold` names a part of an indicator."""
    plain: dict[str, Any] = {}
    for key, value in changes.items():
        name, dot, part = key.removeprefix("indicators.").partition(".")
        if dot:
            indicators = plain.setdefault("indicators", settings.bots.model_dump()["indicators"])
            indicators.setdefault(name, {})[part] = value
        else:
            plain[key] = value
    return settings.model_copy(update={"bots": settings.bots.changed(plain)}) if plain else settings


def scan(folder: Folder, settings: Settings, selection: Selection) -> list[Finding]:
    """The findings, which are also kept."""
    if not folder.exists():
        return []
    if selection.since:
        enough = (selection.until or datetime.now(UTC)) - _LEAST_SPAN
        selection = replace(selection, since=min(selection.since, enough))
    steps = Steps(folder, settings, selection)
    with query_faults(), steps.db:
        found = steps.findings()
    scrapers = Scrapers(folder, settings)
    scrapers.replace(found, steps.span.start, steps.span.stop)
    note(folder, "last_scan", time.time())
    return [finding for finding in found if scrapers.may_be_listed(finding.ip)]


def overlaps(file: DataFile, span: range) -> bool:
    """Whether it may have rows of these milliseconds."""
    return file.first_ms is None or file.last_ms is None or (file.first_ms < span.stop and file.last_ms >= span.start)


class Steps:
    """Each leaves tables in `db` for the next. Only the `hours` are judged, which steps/candidates.sql numbers."""

    def __init__(
        self,
        folder: Folder,
        settings: Settings,
        selection: Selection,
        hours: range = EVER,
        limits: Mapping[str, object] | None = None,
    ) -> None:
        self._rules = folder.rules()  # first, so that the session knows all their columns
        datasets = [catalog_of(folder.path).named(name) for name in SCANNED]
        self.session = Session(folder, settings, datasets, selection.days, {**_LIMITS, **(limits or {})})
        self.db, self._selection = self.session.db, selection
        ends = zip(selection.ends, (EVER.start, EVER.stop), strict=True)
        self.span = range(*(round(end.timestamp() * 1000) if end else otherwise for end, otherwise in ends))
        self.files = [f for name in SCANNED for f in self.session.contents[name].files if overlaps(f, self.span)]
        self.read_only(lambda _: True)
        _declare(self.session, hours)

    def read_only(self, is_wanted: Callable[[DataFile], bool]) -> None:
        for name in SCANNED:
            self.session.narrow(name, [file for file in self.files if file.table == name and is_wanted(file)])

    def keep_only(self, addresses: str) -> None:
        """Of the rows, those of the addresses in a table. They are copied, so that the files are read once."""
        for name in SCANNED:
            self.db.execute(
                f"""CREATE TABLE kept_{name} AS FROM stored.{name} WHERE ip IN (SELECT ip FROM {addresses});
                CREATE OR REPLACE VIEW stored.{name} AS FROM main.kept_{name}"""
            )

    def findings(self) -> list[Finding]:
        self.count()
        self.run("site")
        return self.judge()

    def run(self, *names: str) -> None:
        for name in names:
            self.db.execute(_step(name))

    def count(self) -> None:
        """Makes `addresses`, `attempted` and `minutes`."""
        requests, values = requests_sql(self.session, self._rules, self._selection)
        attempts, attempts_values = attempts_sql(self.session, self._selection)
        self.db.execute(f"CREATE OR REPLACE TABLE seen AS SELECT DISTINCT ip FROM ({requests})", values)
        self.db.execute(_attempted(attempts), attempts_values)
        self.db.execute(_minutes(requests), values)
        self.run("addresses")

    def judge(self) -> list[Finding]:
        """It needs the counts and `site`, and can be done once."""
        settings = self.session.settings
        requests, values = requests_sql(self.session, self._rules, self._selection)
        self.run("candidates", "abuse")
        self.db.execute(_key_pages(requests, settings), values)
        self.run("behaviour", "bursts", "networks")
        rows = Answer(self.session, _step("findings")).records()
        return [_finding(row, settings) for row in rows if _can_be_blocked(row["ip"])]


def _step(name: str) -> str:
    return (Path(__file__).parent / f"steps/{name}.sql").read_text("utf-8")


def _declare(session: Session, hours: range) -> None:
    bots, db = session.settings.bots, session.db
    variables = {
        "min_score": bots.min_score,
        "expiry_ms": bots.expire_minutes * 60_000,
        "short_gap_ms": round(bots.short_gap_seconds * 1000),
        "person_pages": bots.person_pages,
        "thresholds": {name: float(item.threshold) for name, item in bots.indicators.items()},
        "worths": {name: item.weight * POINTS_PER_WEIGHT for name, item in bots.indicators.items()},
        "first_hour": hours.start,
        "last_hour": hours.stop - 1,
    }
    for name, value in variables.items():
        db.execute(f"SET VARIABLE {name} = ?", [value])
    db.execute(_step("macros"))
    spared = [ip_network(network) for network in session.settings.never_listed]
    ends = [[f"{network.version}{network[at].packed.hex()}" for network in spared] for at in (0, -1)]
    db.execute("CREATE TABLE spared AS SELECT unnest(?::VARCHAR[]) AS lowest, unnest(?::VARCHAR[]) AS highest", ends)


def _attempted(attempts: str) -> str:
    is_attempt = "is_failed_login OR missing IS NOT NULL OR weakness IS NOT NULL OR NOT is_verified"
    return f"""CREATE OR REPLACE TABLE attempted AS
        SELECT hash(ip) AS id, ms // 60000 AS minute, missing, weakness, count(*) FILTER ({is_attempt}) AS attempts,
            count(*) FILTER (is_failed_login) AS failed_logins, count(*) FILTER (is_login) AS logins,
            count(*) FILTER (NOT is_verified) AS false_claims, bool_or(is_verified) AS is_verified
        FROM ({attempts}) WHERE {is_attempt} OR is_login OR is_verified GROUP BY ALL"""


def _minutes(requests: str) -> str:
    return f"""CREATE OR REPLACE TABLE minutes AS
        SELECT * REPLACE (coalesce(attempts, 0)::INTEGER AS attempts, coalesce(misses, 0)::INTEGER AS misses)
        FROM (
            SELECT hash(ip) AS id, ms // 60000 AS minute, count(*)::INTEGER AS requests,
                (count(*) FILTER (is_key))::INTEGER AS pages,
                (count(*) FILTER (is_asset AND is_key IS NOT TRUE))::INTEGER AS assets,
                min(ms) AS first_ms, max(ms) AS last_ms
            FROM ({requests}) GROUP BY ALL
        ) LEFT JOIN (
            SELECT id, minute, sum(attempts) AS attempts, count(missing) AS misses FROM attempted GROUP BY ALL
        ) USING (id, minute)"""


def _key_pages(requests: str, settings: Settings) -> str:
    """A session is a cookie or, without one, an agent. `claim` counts the search engines from 1."""
    engines = [name.lower() for name in settings.bots.search_engines]
    named = f"lower(regexp_extract(user_agent, {literal('(?i)' + '|'.join(map(re.escape, engines)))}))"
    page, referrer = (
        f"(hash({url}) >> 32)::UINTEGER" for url in ("url", "regexp_replace(referrer, '^.*?//[^/]*', '')")
    )
    return f"""CREATE TABLE visited AS
        SELECT hash(ip) AS id, ms, line_number,
            hash(coalesce(cookie, user_agent)) AS session, cookie IS NOT NULL AS has_cookie,
            hash(user_agent) AS agent, {page} AS page, {referrer} AS referrer, route, is_search,
            list_position([{", ".join(map(literal, engines))}], {named})::SMALLINT AS claim
        FROM ({requests}) WHERE is_key AND hash(ip) IN (SELECT id FROM candidates)"""


def _can_be_blocked(ip: str) -> bool:
    try:
        address = ip_address(ip)
    except ValueError:
        return False
    return str(address) == ip and not address.is_unspecified


def _finding(row: dict[str, Any], settings: Settings) -> Finding:
    signs = [
        {
            "indicator": name,
            "figure": row[name],
            "threshold": round(item.threshold * (row["allowance"] if name in _PER_PERSON else 1), 3),
            "points": row["earned"][name],
        }
        for name, item in settings.bots.indicators.items()
        if row["earned"][name]
    ]
    evidence = {
        "signs": sorted(signs, key=lambda sign: -sign["points"]),
        "first_ms": row["first_ms"],
        "last_ms": row["last_ms"],
        "addresses": row["spread_addresses"],
        "claim": row["claimed"] and list(settings.bots.search_engines)[row["claimed"] - 1],
    }
    spans = row["run_first_ms"], row["run_last_ms"], min(100, row["total"]), row["basis_first_ms"], row["basis_last_ms"]
    return Finding(row["ip"], *spans, json.dumps(evidence))
