"""Clears an address for good."""

from ipaddress import IPv6Address, ip_network

from zebralog.bots.keeping import keep_block_list
from zebralog.core.errors import UsageError, ZebraError
from zebralog.store.folder import Folder
from zebralog.store.scrapers import Scrapers


def allow(folder: Folder, address: str, undo: bool) -> bool:
    """Returns whether that changed anything."""
    spelled = spelling(address)
    folder.require()  # a slip in --store must not look like a lifted block
    scrapers = Scrapers(folder, folder.settings())
    has_changed = scrapers.set_allowed(spelled, not undo)
    if undo:
        network, spared = ip_network(spelled), Scrapers(folder, folder.settings()).never_listed
        # Once its own entry is gone, a narrower one that is left is no fault.
        others = (each for each in spared if not has_changed or each.prefixlen <= network.prefixlen)
        if other := next(filter(network.overlaps, others), None):
            remedy = "undo that network instead, or take it out of zebra.toml"
            raise UsageError(f"{spelled} is not allowed by itself, but {other} is never listed", remedy)
    try:
        keep_block_list(folder)
    except ZebraError as error:
        raise ZebraError(
            f"the change is saved, but not yet in force: {error.cause}", error.remedy, error.place
        ) from None
    return has_changed


def spelling(address: str) -> str:
    """As the store has it."""
    try:
        network = ip_network(address.strip().partition("%")[0], strict=False)
    except ValueError:
        raise UsageError(f"{address!r} is no address", "write it as 192.0.2.7, 2001:db8::7 or 192.0.2.0/24") from None
    if isinstance(first := network[0], IPv6Address) and first.ipv4_mapped:
        network = ip_network((first.ipv4_mapped, network.prefixlen - 96))
    return str(network if network.num_addresses > 1 else network[0])
