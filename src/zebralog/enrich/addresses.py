"""Client addresses: one spelling for each, the client behind proxies, and anonymising."""

import re
import socket
from ipaddress import IPv6Address

import numpy as np
import polars as pl

from zebralog.core.frames import mended, one_by_one
from zebralog.enrich.networks import IPV4, Numbers, packed_ipv6

_MAPPED = bytes(10) + b"\xff\xff"
_BRACKETED = re.compile(r"\[([^\[\]]*)\](?::\d*)?")
_HOST_AND_PORT = re.compile(r"([^:\s]+):\d{1,5}")
_PADDED_IPV4 = re.compile(r"(?a)\d{1,3}(?:\.\d{1,3}){3}")
_ZONE = re.compile(r"%[\w.-]+")
_PORT = re.compile(r"[:.]\d{1,5}$")
_DOT = r"(?:\.|%(?:25)*2[Ee])"
_MAY_HOLD_IPV6 = r"::|[0-9A-Fa-f]{4}%3[Aa]|(?:^|[^/])[0-9A-Fa-f]{4}(?::[0-9A-Fa-f]{1,4}){3}|(?::[0-9A-Fa-f]{1,4}){7}"
_TIME_OR_IPV6 = re.compile(
    r"(?ai)(?P<time>/[a-z]{3}/\d{4}(?::\d\d){3}\b)"
    r"|(?:[0-9a-f]{4}|(?<![0-9a-z])(?:[0-9a-f]{1,3}|(?=::)))(?::[0-9a-f]{0,5}){2,}(?:(?:\.\d{1,3}){3})?"
)
_ESCAPED_IPV6 = re.compile(r"(?ai)[0-9a-f]{4}(%3A)[0-9a-f]{0,4}(?:\1[0-9a-f]{0,4})+")
_BROKEN_IPV6 = re.compile(r"(?ai)(?!\d{4}(?::\d\d){3})([0-9a-f]{4}(?::[0-9a-f]{0,4}){2}):[0-9a-f:]")
_LABELLED = (
    r"(?:\b(?:client|real|remote)?[_-]?ip(?:v4)?[ :/]+|\b(?:addr|address|client|for|from|via)[ :]+|::ffff:)[0-9.]+"
)
_LABELLED_OR_VERSION = re.compile(
    rf"(?ai){_LABELLED}|(?P<version>[a-z][0-9]{{0,4}}[ /:_-]{{0,2}}(?<!/{{2}})[0-9]+(?:\.[0-9]+){{3,}})"
)
_VERSIONS_DOT = "\uffff"  # no text has it


def clean_addresses(values: pl.Series) -> pl.Series:
    """Each address in its one spelling, without a port. Host names and sockets stay as text."""
    values = values.cast(pl.String)
    odd = ~values.str.contains(IPV4)
    if not odd.any():
        return values
    values = values.str.strip_chars().str.replace(r"^(?:::ffff:)?([0-9]+\.[0-9.]+)(?::[0-9]{1,5})?$", "${1}")
    return mended(values, ~values.str.contains(IPV4), one_by_one(_clean))


def _clean(text: str) -> str | None:
    if packed := packed_ipv6(text):
        return _spelled(packed)
    if text.startswith("unix:"):
        return text
    if inner := _BRACKETED.fullmatch(text) or _HOST_AND_PORT.fullmatch(text):
        text = inner[1].strip()
    if text.lower() in ("", "-", "unknown"):
        return None
    if _PADDED_IPV4.fullmatch(text):
        return ".".join(str(int(octet)) for octet in text.split("."))
    packed = _loose_ipv6(text)
    return _spelled(packed) if packed else text


def _loose_ipv6(text: str) -> bytes | None:
    """A last group is taken for a port only if the text is no address with it."""
    text = _ZONE.sub("", text, count=1)
    return packed_ipv6(text) or packed_ipv6(_PORT.sub("", text))


def _spelled(packed: bytes) -> str:
    if packed.startswith(_MAPPED):
        return socket.inet_ntoa(packed[12:])
    text = socket.inet_ntop(socket.AF_INET6, packed)
    return str(IPv6Address(packed)) if "." in text else text  # systems differ in when they write dots


def are_within(addresses: pl.Series, networks: tuple[str, ...]) -> pl.Series:
    return pl.Series(Numbers.of(clean_addresses(addresses)).within(networks))


def behind_proxies(
    peers: pl.Series, forwarded_for: pl.Series, trusted: tuple[str, ...], cdn: tuple[str, ...] = ()
) -> pl.Series:
    """The client of each row: X-Forwarded-For is walked from the right for as long as the hop is trusted.

    A CDN is believed for one hop only, since anyone can run code at its addresses and so write the hops before.
    """
    peers = peers.cast(pl.String)
    clients, distinct = peers.clone(), peers.unique()
    for networks, onward in ((cdn, ((), ())), (trusted, (trusted, cdn))):
        proxies = distinct.filter(are_within(distinct, networks))
        rows = (peers.is_in(proxies.implode()) & forwarded_for.is_not_null()).arg_true()
        if not rows.is_empty():
            headers = forwarded_for.gather(rows)
            each = headers.unique()
            found = headers.replace_strict(each, _clients_in(each, *onward), return_dtype=pl.String)
            clients.scatter(rows, found.fill_null(peers.gather(rows)))
    return clients


def _clients_in(headers: pl.Series, trusted: tuple[str, ...], cdn: tuple[str, ...]) -> pl.Series:
    """The last hop that is not trusted, else the first. Junk ends the walk at the hop to its right, if any."""
    lists = headers.str.split(",")
    hops = clean_addresses(lists.explode(empty_as_null=False).str.strip_chars(' \t+"'))  # IIS writes + for a space
    numbers = Numbers.of(hops)
    lengths = lists.list.len().to_numpy().astype(np.intp)
    ends = lengths.cumsum()
    starts = ends - lengths
    untrusted = np.where(numbers.within(trusted), 0, np.arange(len(hops)))
    stops = np.maximum(np.maximum.reduceat(untrusted, starts), starts)
    stops -= numbers.within(cdn)[stops] & (stops > starts)
    stops += ~numbers.are_addresses()[stops]
    return hops.gather(pl.Series(stops).set(pl.Series(stops == ends), None))


def anonymized(values: pl.Series) -> pl.Series:
    """Free text with every address in it cut to its /24 or /48."""
    values = values.cast(pl.String)
    values = mended(values, values.str.contains(_MAY_HOLD_IPV6), one_by_one(_ipv6_cut))
    return values.str.replace_all(rf"([0-9](?:{_DOT}[0-9]{{1,3}}){{2}}{_DOT})[0-9]{{1,3}}([^0-9]|$)", "${1}0${2}")


def versions_hidden(agents: pl.Series) -> pl.Series:
    """So that Chrome/120.0.0.0 passes for no address. A number after a name is its version, unless that is `ip`."""

    def hidden(text: str) -> str:
        return _LABELLED_OR_VERSION.sub(lambda it: it[0].replace(".", _VERSIONS_DOT) if it["version"] else it[0], text)

    agents = agents.cast(pl.String)
    return mended(agents, agents.str.contains(r"[0-9](?:\.[0-9]+){3}"), one_by_one(hidden))


def anonymized_agents(agents: pl.Series) -> pl.Series:
    return anonymized(versions_hidden(agents)).str.replace_all(_VERSIONS_DOT, ".", literal=True)


def _ipv6_cut(text: str) -> str:
    text = _TIME_OR_IPV6.sub(_cut, text)
    return _ESCAPED_IPV6.sub(lambda found: _ipv6_cut(re.sub("%3[Aa]", ":", found[0])).replace(":", found[1]), text)


def _cut(found: re.Match[str]) -> str:
    text = found[0]
    if found["time"]:
        return text
    colon = ":" if text.endswith(":") and not text.endswith("::") else ""
    if packed := _loose_ipv6(text.removesuffix(colon)):
        return _spelled(packed if packed.startswith(_MAPPED) else packed[:6] + bytes(10)) + colon
    broken = _BROKEN_IPV6.match(text)  # such as one that the line's end cut short
    return f"{broken[1].partition('::')[0].rstrip(':')}::" if broken else text


def anonymized_clients(values: pl.Series) -> pl.Series:
    """As `anonymized`, and host names, which often spell out the address, keep their last two labels."""
    values = values.cast(pl.String)
    rows = (~values.str.contains(IPV4)).arg_true()
    return (values.str.strip_chars_end("0123456789") + "0").scatter(rows, _domains(anonymized(values.gather(rows))))


def _domains(values: pl.Series) -> pl.Series:
    domains = values.str.replace_all(r"(?:[\w-]+\.)+([\w-]+\.\pL[\w-]*)", "${1}")
    domains = domains.str.replace_all(r"([0-9](?:-[0-9]{1,3}){2})-[0-9]{1,3}\b", "${1}-0")
    return values.zip_with(values.str.starts_with("unix:"), domains)
