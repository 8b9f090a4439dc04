"""`zebra bots`."""

from typing import TYPE_CHECKING, Annotated
from zoneinfo import ZoneInfo

from typer import Argument, Option, Typer

from zebralog.cli.options import (
    Output,
    OutputOption,
    ShownZoneOption,
    SinceOption,
    StoreOption,
    UntilOption,
    open_store,
    open_to_read,
)
from zebralog.cli.report import read_changes
from zebralog.cli.text import printable, say
from zebralog.core.errors import UsageError

if TYPE_CHECKING:
    from zebralog.api import Store
    from zebralog.bots.listing import Listed

_NAMED = 5  # addresses in a message

app = Typer(no_args_is_help=True, help="Find scrapers and abuse, and write block lists.", rich_markup_mode=None)


@app.command()
def scan(
    since: SinceOption = None,
    until: UntilOption = None,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="NAME=VALUE", help="Override a setting, such as min_score=40 or routes.threshold=20."),
    ] = None,
    timezone: ShownZoneOption = None,
    output: OutputOption = Output.TABLE,
    store: StoreOption = None,
) -> None:
    """Find the scrapers in the captures and web logs, print them and keep them in the list."""
    from zebralog.bots.listing import COLUMNS
    from zebralog.cli.output import print_rows

    settings = read_changes(changes or [])
    opened = open_to_read(store)
    found = opened.scan_bots(since=since, until=until, timezone=timezone, settings=settings)
    if found or output is not Output.TABLE:
        print_rows(COLUMNS, (each.row() for each in found), output)
    say(f"Listed {_addresses(len(found))}." if found else "Found no scrapers.")
    _say_proxies(opened, since, until, timezone)
    _say_left_out(opened, found)
    if (count := opened.keep_block_list()) is not None:
        _say_entries(count)


@app.command("list")
def list_(
    at: Annotated[
        str | None, Option(metavar="TIME", help="Only those in force at this time, such as now. Default: all.")
    ] = None,
    since: SinceOption = None,
    until: UntilOption = None,
    timezone: ShownZoneOption = None,
    output: OutputOption = Output.TABLE,
    store: StoreOption = None,
) -> None:
    """Print the addresses that scans have listed, and when each expires."""
    from zebralog.bots.keeping import export_fault
    from zebralog.bots.listing import COLUMNS
    from zebralog.cli.output import print_rows

    columns = [*COLUMNS[:-1], "expires", COLUMNS[-1]]
    opened = open_to_read(store)
    listed = opened.bots(at=at, since=since, until=until, timezone=timezone)
    if listed or output is not Output.TABLE:
        print_rows(columns, (each.row(columns) for each in listed), output)
    elif (at or since or until) and opened.bots():
        say("No address is listed for that time.")
    else:
        say("No address is listed. `zebra bots scan` looks for scrapers.")
    if output is Output.TABLE and (last := opened.last_bot_scan()):
        say(f"The last scan was at {last.astimezone(ZoneInfo(opened.settings(timezone).timezone)):%Y-%m-%d %H:%M:%S}.")
    if fault := export_fault(opened.folder):
        say(f"The block list is not up to date: {printable(fault)}")


@app.command()
def allow(
    address: Annotated[
        str | None, Argument(metavar="[ADDRESS]", help="Or a network. Without one, print those that are allowed.")
    ] = None,
    undo: Annotated[bool, Option("--undo", help="Let it be listed again.")] = False,
    store: StoreOption = None,
) -> None:
    """Take an address off the list for good, and update the block list at once."""
    from zebralog.bots.allowing import spelling

    opened = open_store(store)
    if address is None:
        if undo:
            raise UsageError("--undo needs an address", "`zebra bots allow` prints those that are allowed")
        if allowed := opened.allowed_bots():
            print("\n".join(allowed))
        else:
            say("No address has been allowed.")
        return
    has_changed, address = opened.allow_bot(address, undo=undo), spelling(address)
    if undo:
        say(f"{address} can be listed again." if has_changed else f"{address} was not allowed.")
    else:
        say(
            f"{address} {'is' if has_changed else 'was already'} allowed. To undo it: zebra bots allow --undo {address}"
        )
    if file := opened.settings().bots.export.to:
        say(f"The block list in {file} is up to date.")
    elif has_changed:
        say("If you have exported a block list, export it again.")


@app.command()
def export(
    format: Annotated[str, Option("--as", metavar="nginx|ipset|nftables|csv", help="Who will read the list.")],
    to: Annotated[str, Option(metavar="FILE", help="Replaced atomically; - is standard output.")] = "-",
    at: Annotated[str, Option(metavar="TIME", help="The list as it stood then, for a replay of old logs.")] = "now",
    networks: Annotated[
        bool, Option("--networks", help="Give the whole /24 or /64 of a scraper that is spread over one.")
    ] = False,
    timezone: ShownZoneOption = None,
    store: StoreOption = None,
) -> None:
    """Write the addresses that have not expired as a block list. Zebra itself blocks nothing."""
    from zebralog.bots.blocklist import blockable

    opened = open_store(store)
    count = opened.export_bots(format, to=to, at=at, networks=networks, timezone=timezone)
    is_sparing = _say_left_out(opened, blockable(opened.bots(at=at, timezone=timezone), opened.folder))
    if count:
        _say_entries(count)
    elif is_sparing:
        say("The block list is empty.")
    elif listed := blockable(opened.bots(timezone=timezone), opened.folder):
        last = max(each.last_seen for each in listed).replace(tzinfo=None)
        why = "every listed address has expired" if at == "now" else "by then each address had expired, or not yet come"
        say(f"The block list is empty: {why}. For the list as it last stood, add --at {last.isoformat()}")
    elif opened.bots():
        say("The block list is empty: what is listed was loaded with --anonymize, so its addresses are not known.")
    else:
        say("The block list is empty: no address is listed. `zebra bots scan` looks for scrapers.")


def _say_entries(count: int) -> None:
    say(f"The block list has {count:,} {'entry' if count == 1 else 'entries'}.")


def _say_proxies(store: "Store", since: str | None, until: str | None, timezone: str | None) -> None:
    from ipaddress import ip_address, ip_network

    from zebralog.bots.proxies import find_proxies
    from zebralog.query.asking import Selection
    from zebralog.query.times import moment

    settings = store.settings(timezone)
    start, end = (moment(time, settings.timezone) if time else None for time in (since, until))
    known = [ip_network(network) for network in (*settings.never_listed, *settings.bots.block_anyway)]
    known += map(ip_network, store.allowed_bots())
    proxies = [
        f"{proxy.ip} ({proxy.clients:,} clients)"
        for proxy in find_proxies(store.folder, settings, Selection(start, end).days)
        if not any(ip_address(proxy.ip) in network for network in known)
    ]
    if proxies:
        say(
            f"Seen forwarding for many clients, as a proxy does: {_some(proxies)}. Put your own proxies in "
            "trusted_proxies under [web] and load their logs with --again, so that a scan sees the clients."
        )


def _say_left_out(store: "Store", listed: "list[Listed]") -> bool:
    from zebralog.bots.blocklist import left_out

    if spared := [f"{ip} ({reason})" for ip, reason in left_out(store.folder, store.settings(), listed).items()]:
        say(f"Block lists leave out {_some(spared)}. To block such an address, put it in block_anyway under [bots].")
    return bool(spared)


def _some(items: list[str]) -> str:
    return ", ".join(items[:_NAMED]) + (f" and {len(items) - _NAMED:,} more" if items[_NAMED:] else "")


def _addresses(count: int) -> str:
    return f"{count:,} {'address' if count == 1 else 'addresses'}"
