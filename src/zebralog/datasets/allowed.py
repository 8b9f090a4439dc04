"""What the macro `is_allowed` reads: networks as one regular expression, which costs a query next to nothing."""

from collections.abc import Iterable
from ipaddress import ip_network

ALLOWED = "bots.allowed"  # the variable


def pattern_of(networks: Iterable[str]) -> str:
    """Matches an IPv4 address as it is written, and an IPv6 one as a colon and its 32 digits."""
    return f"^(?:{'|'.join(map(_start, networks)) or '$'})"


def _start(text: str) -> str:
    network = ip_network(text)
    first, (whole, bits) = network[0].packed, divmod(network.prefixlen, 8)
    choices = [range(byte, byte + 1) for byte in first[:whole]]
    choices += [range(first[whole], first[whole] + (256 >> bits))] if bits else []
    opening, spelled = (r"\b", r"{}\b\.?") if network.version == 4 else (":", "{:02x}")
    return opening + "".join(f"(?:{'|'.join(map(spelled.format, each))})" for each in choices)
