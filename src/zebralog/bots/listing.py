"""The list: one entry for each address, with its reasons in words."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from ipaddress import IPv4Network, IPv6Network, ip_address, ip_network
from zoneinfo import ZoneInfo

from zebralog.core.settings import Settings
from zebralog.store.folder import Folder
from zebralog.store.scrapers import Finding, Scrapers

COLUMNS = ("ip", "score", "first_seen", "last_seen", "reasons")
WORDS = {
    "network_requests": "{figure} requests from {network} in 5 minutes",
    "requests": "{figure} requests in 5 minutes",
    "key_pages": "{figure} key pages in 5 minutes",
    "agents": "{figure} agents in 5 minutes",
    "shortest_gap": "key pages {figure} s apart",
    "short_gaps": "{figure} short gaps between key pages in 5 minutes",
    "routes": "{figure} routes in 5 minutes",
    "cookies": "{figure} cookies in 5 minutes",
    "unexplained_pages": "{figure} key pages in an hour from sessions unlike a person's",
    "unexplained_routes": "{figure} routes in an hour from sessions unlike a person's",
    "session_agents": "{figure} agents with one cookie",
    "throwaway_sessions": "{figure} cookies used and thrown away in an hour",
    "regular_timing": "regular timing in {figure}% of the gaps",
    "spread_pages": "one of {addresses} addresses in the network {network} that shared {figure} key pages in an hour",
    "tireless_routes": "{figure} routes in an hour without a break, and nothing else",
    "failed_logins": "{figure} failed logins in an hour",
    "missing_paths": "{figure} missing paths in an hour",
    "vulnerable_paths": "{figure} well-known vulnerable paths in an hour",
    "false_claims": "{figure} requests in an hour as a search engine, from outside its published ranges",
}
CLAIM = "claims to be {name}, but is not verified: it is outside the known ranges"
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Wording = Callable[..., str]  # as str.format


@dataclass(frozen=True)
class Sign:
    indicator: str
    figure: float
    threshold: float
    points: int


@dataclass(frozen=True)
class Listed:
    ip: str
    score: int
    first_seen: datetime
    last_seen: datetime
    expires: datetime
    signs: Sequence[Sign]  # those of its worst hour
    worst_hour: tuple[datetime, datetime]  # its first and last request in that hour
    addresses: int | None  # how many in its network shared the work
    claim: str | None  # the search engine that it says it is

    @property
    def network(self) -> IPv4Network | IPv6Network:
        return ip_network((self.ip, 64 if ":" in self.ip else 24), strict=False)

    @property
    def reasons(self) -> str:
        return self.reasons_in(str.format)

    def reasons_in(self, wording: Wording) -> str:
        claims = [wording(CLAIM, name=self.claim)] if self.claim else []
        return "; ".join([*claims, *(self.words(sign, wording) for sign in self.signs)])

    def words(self, sign: Sign, wording: Wording) -> str:
        figure = f"{sign.figure:,}".removesuffix(".0")
        return wording(WORDS[sign.indicator], figure=figure, network=self.network, addresses=self.addresses)

    def row(self, columns: Sequence[str] = COLUMNS) -> list[object]:
        return [getattr(self, name) for name in columns]


def read_list(
    folder: Folder,
    settings: Settings,
    at: datetime | None = None,
    ip: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
) -> list[Listed]:
    """Of a span, only the spells of scraping that overlap it count."""
    at_ms, since_ms, until_ms = (
        (time - _EPOCH) // timedelta(milliseconds=1) if time else None for time in (at, since, until)
    )
    findings = Scrapers(folder, settings).findings(ip, at_ms)
    findings = [each for each in findings if since_ms is None or each.last_ms >= since_ms]
    return by_address((each for each in findings if until_ms is None or each.first_ms < until_ms), settings)


def by_address(findings: Iterable[Finding], settings: Settings) -> list[Listed]:
    """The highest scores first."""
    zone, spells = ZoneInfo(settings.timezone), defaultdict(list)
    for finding in findings:
        spells[finding.ip].append(finding)

    def time(ms: int) -> datetime:
        return (_EPOCH + timedelta(milliseconds=ms)).astimezone(zone)

    listed = []
    for ip, own in spells.items():
        worst = max(own, key=lambda finding: (finding.score, finding.last_ms))
        first_ms, last_ms = min(each.first_ms for each in own), max(each.last_ms for each in own)
        seen = time(first_ms), time(last_ms), time(last_ms + settings.bots.expire_minutes * 60_000)
        evidence = json.loads(worst.evidence)
        signs = [Sign(**sign) for sign in evidence["signs"]]
        hour = time(evidence["first_ms"]), time(evidence["last_ms"])
        listed.append(Listed(ip, worst.score, *seen, signs, hour, evidence["addresses"], evidence["claim"]))
    return sorted(listed, key=lambda each: (-each.score, ":" in each.ip, ip_address(each.ip).packed))
