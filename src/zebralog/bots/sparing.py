"""What no block list holds unless the user asks, since blocking it would shut out the site's own traffic."""

from collections.abc import Sequence
from ipaddress import IPv4Network, IPv6Network, ip_network

from zebralog.bots.listing import Listed
from zebralog.bots.proxies import days_of, find_proxies
from zebralog.core.reserved_networks import PRIVATE_IPV4, PRIVATE_IPV6
from zebralog.core.settings import Settings
from zebralog.store.folder import Folder

Network = IPv4Network | IPv6Network

_PRIVATE = [ip_network(text) for text in PRIVATE_IPV4 + PRIVATE_IPV6]
_PRIVATE += [ip_network(f"::ffff:{n[0]}/{96 + n.prefixlen}") for n in _PRIVATE if n.version == 4]


class Spared:
    def __init__(self, folder: Folder, settings: Settings, listed: Sequence[Listed], networks: bool = False) -> None:
        """It will be asked about the listed addresses, and perhaps their `networks`."""
        among = None if networks else [each.ip for each in listed]
        proxies = find_proxies(folder, settings, days_of(listed), among) if listed else []
        self._proxies = [ip_network(proxy.ip) for proxy in proxies]
        self._asked_for = [ip_network(network) for network in settings.bots.block_anyway]

    def reason(self, network: Network) -> str | None:
        """Why this address, or some address of this network, must not be blocked."""
        for reason, spared in (("a proxy", self._proxies), ("private", _PRIVATE)):
            shared = (max(network, each, key=lambda n: n.prefixlen) for each in spared if each.overlaps(network))
            if not all(map(self._is_asked_for, shared)):
                return reason
        return None

    def _is_asked_for(self, network: Network) -> bool:
        return any(each.overlaps(network) and each.prefixlen <= network.prefixlen for each in self._asked_for)
