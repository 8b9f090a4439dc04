"""Addresses as numbers, and whether they lie in a network."""

import socket
from dataclasses import dataclass
from functools import lru_cache
from ipaddress import ip_network
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
IPV4 = rf"^{_OCTET}(?:\.{_OCTET}){{3}}$"


def packed_ipv6(text: str) -> bytes | None:
    try:
        return socket.inet_pton(socket.AF_INET6, text)
    except (OSError, ValueError):
        return None


@dataclass(frozen=True)
class Numbers:
    """The addresses of a column. `rows4` and `rows6` say where in it each one stands."""

    height: int
    rows4: NDArray[np.intp]
    ipv4: NDArray[np.uint32]
    rows6: NDArray[np.intp]
    ipv6: NDArray[np.bytes_]  # big-endian, so they sort as the numbers do

    @classmethod
    def of(cls, addresses: pl.Series) -> Self:
        is_ipv4 = addresses.str.contains(IPV4).fill_null(False)
        rows4 = np.flatnonzero(is_ipv4.to_numpy())
        octets = addresses.filter(is_ipv4).str.split_exact(".", 3).struct.unnest()
        ipv4 = (
            np.column_stack([octet.cast(pl.UInt8).to_numpy() for octet in octets]).view(">u4")[:, 0].astype(np.uint32)
        )
        others = np.flatnonzero((~is_ipv4 & addresses.is_not_null()).to_numpy())
        packed = [packed_ipv6(text) for text in addresses.gather(others).to_list()]
        rows6 = others[np.array([value is not None for value in packed], dtype=bool)]
        return cls(len(addresses), rows4, ipv4, rows6, np.frombuffer(b"".join(filter(None, packed)), "S16"))

    def are_addresses(self) -> NDArray[np.bool_]:
        found = np.zeros(self.height, dtype=bool)
        found[self.rows4] = found[self.rows6] = True
        return found

    def within(self, networks: tuple[str, ...]) -> NDArray[np.bool_]:
        """For each row, whether it is an address in one of the networks."""
        inside = np.zeros(self.height, dtype=bool)
        ranges4, ranges6 = _ranges(networks)
        for first, last in ranges4:
            inside[self.rows4[(self.ipv4 >= first) & (self.ipv4 <= last)]] = True
        for start, end in ranges6:
            inside[self.rows6[(self.ipv6 >= start) & (self.ipv6 <= end)]] = True
        return inside


@lru_cache(maxsize=16)
def _ranges(networks: tuple[str, ...]) -> tuple[list[tuple[int, int]], list[tuple[np.bytes_, np.bytes_]]]:
    parsed = [ip_network(text, strict=False) for text in networks]
    return (
        [(int(network[0]), int(network[-1])) for network in parsed if network.version == 4],
        [(np.bytes_(network[0].packed), np.bytes_(network[-1].packed)) for network in parsed if network.version == 6],
    )
