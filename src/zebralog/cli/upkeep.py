"""`zebra tidy` and `zebra forget`."""

import sys
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Option, confirm

from zebralog.cli.options import StoreOption, open_existing
from zebralog.cli.text import printable, say
from zebralog.core.errors import UsageError
from zebralog.core.units import counted


def tidy(
    now: Annotated[
        bool, Option("--now", help="Delete replaced files without the grace period for other programs.")
    ] = False,
    store: StoreOption = None,
) -> None:
    """Merge small files, drop days past the retention, delete what was replaced, and update the cache."""
    from zebralog.cli.progress import Bar

    opened = open_existing(store)
    done = opened.tidy(now=now, observer=Bar())
    settings = opened.settings().tidy
    if first_day := settings.first_day():
        say(f"Dropped {counted(done.dropped_rows, 'row')} from before {first_day} (UTC).")
    if done.merged_files:
        say(f"Merged {counted(done.merged_files, 'small file')} into {done.merged_into:,}.")
    else:
        say("No files need merging.")
    if done.deleted_files:
        say(f"Deleted {counted(done.deleted_files, 'replaced file')}.")
    if done.waiting_files:
        wait = "they are in use" if now else f"readers have {settings.grace_seconds} s to finish, unless you give --now"
        say(f"{counted(done.waiting_files, 'replaced file')} will be deleted by a later load or tidy: {wait}.")
    if (cached := done.cached).copies:
        say(f"The cache has {cached.bytes / 1e6:,.0f} MB, and {counted(cached.made, 'file')} of it had to be made.")
    if cached.rows_left_out:
        say(f"The cache has no room for the oldest {counted(cached.rows_left_out, 'row')}; see cache.disk_mb.")
    for fault in cached.faults:
        say(f"Some rows could not be cached, so their reports are slower: {printable(fault)}")


def forget(
    where: Annotated[
        list[str] | None, Option(metavar="COL=VALUE", help="Such as ip=192.0.2.7 or user_id=1042.")
    ] = None,
    as_in: Annotated[
        Path | None, Option(metavar="DIR", help="Forget everyone whom this other copy of the store has forgotten.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Only count the rows.")] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask first, even on a terminal.")] = False,
    store: StoreOption = None,
) -> None:
    """Erase a person's rows, and the rejected lines that name them, from disk, and keep them out of later loads."""
    from zebralog.cli.progress import Bar
    from zebralog.maintenance.forget import is_lasting
    from zebralog.query.filters import read_filters

    if bool(where) == bool(as_in):
        raise UsageError("say whom to forget", "give either --where COLUMN=VALUE or --as-in DIR")
    opened = open_existing(store)
    erase = partial(opened.forget_as_in, as_in) if as_in else partial(opened.forget, where or [])
    if dry_run or (not yes and sys.stdin and sys.stdin.isatty()):
        found = erase(dry_run=True, observer=Bar())
        say(f"This matches {_listed(found)}.")
        if dry_run or not confirm("Forget them for good?", err=True):
            return
    say(f"Erased {_listed(erase(observer=Bar()))}.")
    if not where or is_lasting(read_filters(where)):
        say("Loads will skip their lines up to now. The logs themselves, exports and backups were not touched.")
    else:
        say("This names no person, so `load --again` would bring the rows back.")


def _listed(counts: Counter[str]) -> str:
    nouns = {name: "rejected line" if name == "rejects" else f"{name} row" for name in counts}
    return ", ".join(counted(count, nouns[name]) for name, count in counts.items()) or "no rows"
