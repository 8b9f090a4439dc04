"""`zebra update`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

from typer import Option

from zebralog.cli.options import StoreOption, open_store
from zebralog.cli.text import say

if TYPE_CHECKING:
    from zebralog.maintenance.updating import Fetched


def update(
    mirror: Annotated[
        str | None, Option(metavar="URL|DIR", help="Take the files from here, under their makers' names.")
    ] = None,
    again: Annotated[
        bool,
        Option("--again", help="Fetch databases that are current too, and forget ranges that are no longer listed."),
    ] = False,
    list_sources: Annotated[bool, Option("--list", help="Print each source's URL, and fetch nothing.")] = False,
    store: StoreOption = None,
) -> None:
    """Fetch current places and networks from DB-IP, and the address ranges of search and AI crawlers."""
    from zebralog.cli.progress import Bar
    from zebralog.maintenance.updating import sources_of, without_query

    opened, done = open_store(store), []
    if list_sources:
        for name, url in sources_of(opened.folder, opened.settings(), mirror).items():
            print(f"{name:<16} {without_query(url)}")
        return

    def tell(fetched: Fetched) -> None:
        done.append(fetched)
        outcome = "failed" if fetched.failed else f"{'updated' if fetched.is_new else 'current'}, {fetched.detail}"
        say(f"{fetched.source:<16} {outcome}")

    say(f"Updating {opened.path}.")
    if opened.settings().geo.database:
        say("DB-IP's databases are left out, since zebra.toml names your own under [geo].")
    try:
        opened.update(mirror=mirror, again=again, on_fetched=tell, observer=Bar())
    finally:
        if any(each.is_database and each.is_new for each in done):
            say("Loads use the new places from now on, and so do stored rows that had the bundled ones.")
            say("IP Geolocation by DB-IP (https://db-ip.com), under CC BY 4.0.")
