"""Addresses that forward for many clients. To block one would shut all of them out."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, timedelta

from zebralog.bots.listing import Listed
from zebralog.core.settings import Settings
from zebralog.datasets import catalog_of
from zebralog.datasets.scanning import FORWARDING
from zebralog.enrich.mentions import ADDRESS, spelling
from zebralog.query.answer import Answer
from zebralog.query.session import Session
from zebralog.store.folder import Folder

MANY_CLIENTS = 10
# The client is the list's first entry, without a port. Behind a trusted proxy, that is the row's own address.
_SENDERS = r"""
    SELECT ip, count(DISTINCT client) AS clients, min(agent) = max(agent) AS has_one_agent
    FROM (
        SELECT ip, coalesce(user_agent, '') AS agent, nullif(nullif(
            regexp_replace(trim(split_part(forwarded_for, ',', 1)), '^(?:\[(.*)\]|([0-9.]+))(?::[0-9]+)?$', '\1\2'),
            ip), '') AS client
        FROM {rows} WHERE forwarded_for IS NOT NULL AND ip IS NOT NULL
    )
    WHERE client IS NOT NULL GROUP BY ip"""


@dataclass(frozen=True)
class Proxy:
    ip: str
    clients: int


def find_proxies(
    folder: Folder, settings: Settings, days: tuple[date, date], among: Sequence[str] | None = None
) -> list[Proxy]:
    """In these UTC days' web logs, the busiest first. It is much quicker to find that none is `among` a few.

    Anyone can send X-Forwarded-For, but nobody can take it off other people's requests. So it is disbelieved only
    where most addresses come without it, and all of the sender's clients have the same agent.
    """
    session = Session(folder, settings, [catalog_of(folder.path).named(FORWARDING)], days, {"memory_limit": "1GB"})
    with session.db:
        if among is not None:
            rows = f"(FROM stored.{FORWARDING} WHERE ip IN (SELECT unnest(from_json($1, '[\"VARCHAR\"]'))))"
            sql = f"FROM ({_SENDERS.format(rows=rows)}) WHERE clients >= {MANY_CLIENTS} LIMIT 1"
            if not Answer(session, sql, [json.dumps([*among])]).records():
                return []
        senders = Answer(session, _SENDERS.format(rows=f"stored.{FORWARDING}")).frame()
        many = senders.filter(senders["clients"] >= MANY_CLIENTS).sort("clients", "ip", descending=[True, False])
        if many["has_one_agent"].any():
            addresses = Answer(session, f"SELECT count(DISTINCT ip) FROM stored.{FORWARDING}").frame().item()
            if senders.height * 2 < addresses:
                many = many.filter(has_one_agent=False)
    return [Proxy(ip, clients) for ip, clients, _ in many.rows() if spelling(ip) == (ip, ADDRESS)]


def days_of(listed: Sequence[Listed]) -> tuple[date, date]:
    """From the day before the first was seen, so that a quiet hour after midnight does not hide a proxy."""
    first = min(each.first_seen for each in listed).astimezone(UTC).date()
    last = max(each.last_seen for each in listed).astimezone(UTC).date()
    return (first - timedelta(days=1) if first > date.min else first), last
