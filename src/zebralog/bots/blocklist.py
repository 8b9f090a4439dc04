"""The list as a file for nginx or a firewall. It is made of parsed addresses and numbers, never of a log's text."""

import io
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from ipaddress import ip_address, ip_network

from zebralog.bots.listing import COLUMNS, Listed, read_list
from zebralog.bots.sparing import Network, Spared
from zebralog.core.errors import UsageError, unknown
from zebralog.core.settings import Settings
from zebralog.io.row_text import write_csv
from zebralog.store.folder import Folder
from zebralog.store.scrapers import Scrapers

_LONGEST_TIMEOUT = 2_147_483  # seconds; ipset takes no more


@dataclass(frozen=True)
class Entry:
    network: Network
    listed: Listed  # of a network's addresses, the last to expire
    seconds: int  # until it expires

    def __str__(self) -> str:
        return str(self.network if self.network.num_addresses > 1 else self.network[0])


@dataclass(frozen=True)
class BlockList:
    entries: list[Entry]
    format: str

    @property
    def text(self) -> str:
        return "".join(f"{line}\n" for line in _WRITERS[self.format](self.entries))

    @property
    def lasting_text(self) -> str:
        """With times of expiry for timeouts, so that it changes only when the list does."""
        dated = [replace(entry, seconds=int(entry.listed.expires.timestamp())) for entry in self.entries]
        return BlockList(dated, self.format).text


def block_list(folder: Folder, settings: Settings, format: str, at: datetime, networks: bool) -> BlockList:
    if format.lower() not in _WRITERS:
        raise unknown("block list format", format, _WRITERS)
    folder.require()  # an empty list would lift every block
    if settings.anonymize:
        raise UsageError("this store keeps only networks, so it has no addresses to block", place="anonymize")
    listed = blockable(read_list(folder, settings, at), folder)
    spared, allowed = Spared(folder, settings, listed, networks), Scrapers(folder, settings).never_listed
    return BlockList(_entries(listed, spared, allowed, at, networks), format.lower())


def blockable(listed: list[Listed], folder: Folder) -> list[Listed]:
    """Without those that may be what `--anonymize` left of a whole network's addresses."""
    if not folder.has_anonymized():
        return listed
    return [each for each in listed if not ip_address(each.ip).packed.endswith(bytes(10 if ":" in each.ip else 1))]


def left_out(folder: Folder, settings: Settings, listed: list[Listed]) -> dict[str, str]:
    """Those of the listed addresses that a block list spares, each with the reason."""
    spared = Spared(folder, settings, listed)
    return {each.ip: reason for each in listed if (reason := spared.reason(ip_network(each.ip)))}


def _entries(listed: list[Listed], spared: Spared, allowed: list[Network], at: datetime, networks: bool) -> list[Entry]:
    listed = [each for each in listed if not spared.reason(ip_network(each.ip))]
    shared = {each.network for each in listed if each.addresses} if networks else set()
    whole = {network for network in shared if not any(map(network.overlaps, allowed)) and not spared.reason(network)}
    entries = {}
    for each in sorted(listed, key=lambda each: each.expires.timestamp()):
        network = each.network if each.network in whole else ip_network(each.ip)
        seconds = min(math.ceil(each.expires.timestamp() - at.timestamp()), _LONGEST_TIMEOUT)
        entries[network] = Entry(network, each, seconds)
    return sorted(entries.values(), key=lambda entry: (entry.network.version, int(entry.network[0])))


def _nginx(entries: Sequence[Entry]) -> Iterator[str]:
    yield "# Written by `zebra bots export`. Include it in an http, server or location block."
    yield from (f"deny {entry};" for entry in entries)


def _ipset(entries: Sequence[Entry]) -> Iterator[str]:
    for version, family in ((4, "inet"), (6, "inet6")):
        yield f"create zebra{version} hash:net family {family} timeout 0 maxelem 16777216 -exist"
        yield f"flush zebra{version}"
        for entry in entries:
            if entry.network.version == version:
                yield f"add zebra{version} {entry} timeout {entry.seconds} -exist"


def _nftables(entries: Sequence[Entry]) -> Iterator[str]:
    yield "add table inet zebra"
    for version in (4, 6):
        yield f"add set inet zebra scrapers{version} {{ type ipv{version}_addr; flags interval, timeout; }}"
        yield f"flush set inet zebra scrapers{version}"
        for entry in entries:
            if entry.network.version == version:
                yield f"add element inet zebra scrapers{version} {{ {entry} timeout {entry.seconds}s }}"


def _csv(entries: Sequence[Entry]) -> Iterator[str]:
    out, listed = io.StringIO(), ((entry, entry.listed) for entry in entries)
    rows = ([entry, each.score, each.first_seen, each.last_seen, each.reasons, each.expires] for entry, each in listed)
    write_csv([*COLUMNS, "expires"], rows, out, "\n")
    yield out.getvalue().removesuffix("\n")


_WRITERS: dict[str, Callable[[Sequence[Entry]], Iterator[str]]] = {
    "nginx": _nginx,
    "ipset": _ipset,
    "nftables": _nftables,
    "csv": _csv,
}
