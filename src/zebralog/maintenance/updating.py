"""`zebra update`: each source is fetched and checked before it replaces anything."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

from filelock import FileLock

from zebralog.core.errors import ZebraError, suggest
from zebralog.core.settings import Settings
from zebralog.core.units import counted
from zebralog.enrich.crawler_ranges import RANGE_LISTS, networks_in, with_fetched
from zebralog.enrich.geo_files import described
from zebralog.io.download import AbsentError, download
from zebralog.maintenance.relocating import relocate
from zebralog.store.folder import Folder
from zebralog.store.permissions import FILE, share
from zebralog.store.storage import sync

MOST_DATABASE_BYTES, MOST_LIST_BYTES = 1 << 30, 4 << 20
_MONTH = "{month}"
_DATABASES = {kind: f"https://download.db-ip.com/free/dbip-{kind}-lite-{_MONTH}.mmdb.gz" for kind in ("city", "asn")}


@dataclass(frozen=True)
class Fetched:
    source: str
    is_new: bool
    detail: str  # what it holds, or why it failed
    failed: bool = False

    @property
    def is_database(self) -> bool:
        return self.source in _DATABASES


def sources_of(folder: Folder, settings: Settings, mirror: str | None) -> dict[str, str]:
    """The URL of each one that is in use."""
    urls = _DATABASES | {name: each.url for name, each in RANGE_LISTS.items()}
    given = settings.update.changed({"mirror": mirror}) if mirror else settings.update
    if strays := given.sources.keys() - urls.keys():
        name = min(strays)
        raise ZebraError(f"update.sources: there is no source {name!r}", suggest(name, urls), str(folder.settings_file))
    if given.mirror:
        base = _as_url(given.mirror, Path.cwd() if mirror else folder.path).rstrip("/")
        urls = {name: f"{base}/{url.rpartition('/')[2]}" for name, url in urls.items()}
    urls |= {name: source and _as_url(source, folder.path) for name, source in given.sources.items()}
    return {name: url for name, url in urls.items() if url and not (name in _DATABASES and settings.geo.database)}


def update(
    folder: Folder,
    mirror: str | None,
    again: bool,
    today: date,
    on_fetched: Callable[[Fetched], None],
    on_wait: Callable[[], None] = lambda: None,
) -> list[Fetched]:
    """A source that fails stops no other. `today` is UTC's."""
    settings = folder.settings()
    urls, done, faults = sources_of(folder, settings, mirror), list[Fetched](), []
    folder.create()
    with folder.faults(), FileLock(folder.path / "update.lock", mode=FILE):
        for name, url in urls.items():
            try:
                if name in _DATABASES:
                    done.append(_update_database(name, url, settings.geo.fetched_file(name), again, today))
                else:
                    done.append(_update_list(folder, name, url, again, today))
            except ZebraError as error:
                done.append(Fetched(name, False, error.cause, failed=True))
                faults.append(f"\n  {name}: {without_query(url)}: {error.cause}")
            on_fetched(done[-1])
        databases = [each for each in done if each.is_database]
        if databases and not any(each.failed for each in databases):
            relocate(folder, on_wait)
    if faults:
        raise ZebraError(
            f"{len(faults)} of {len(urls)} sources failed, and what they gave before stays in use:{''.join(faults)}",
            "run it again later; behind a proxy, set https_proxy; or set other sources under [update] in zebra.toml",
        )
    return done


def without_query(url: str) -> str:
    """Which may hold a key."""
    return url.partition("?")[0]


def _as_url(source: str, within: Path) -> str:
    if "://" in source:
        return source
    return (within / Path(source).expanduser()).as_uri().replace("%7Bmonth%7D", _MONTH)


def _update_list(folder: Folder, name: str, url: str, again: bool, today: date) -> Fetched:
    networks = networks_in(b"".join(download(url, MOST_LIST_BYTES)))
    before = folder.crawler_ranges()
    if (after := with_fetched(before, {name: networks}, today, afresh=again)) != before:
        folder.set_crawler_ranges(after)
    return Fetched(name, after != before, counted(len(networks), "range"))


def _update_database(name: str, url: str, file: Path, again: bool, today: date) -> Fetched:
    """In a month's first days, the last month's may be the latest."""
    built = date.min
    with suppress(ZebraError):  # there is none yet, or it is damaged
        built = date.min if again else described(file).built
    this_month = today.replace(day=1)
    months = [this_month, (this_month - timedelta(days=1)).replace(day=1)] if _MONTH in url else [date.max]
    for month in months:
        if built >= month:
            return Fetched(name, False, f"built {built}")
        try:
            pieces = download(url.replace(_MONTH, f"{month:%Y-%m}"), MOST_DATABASE_BYTES)
            return Fetched(name, True, f"built {_install(name, pieces, file)}")
        except AbsentError as error:
            cause = error.cause
    raise ZebraError(f"{cause}, for this month and the last" if len(months) > 1 else cause)


def _install(kind: str, pieces: Iterator[bytes], file: Path) -> date:
    """A load that has the old file open goes on reading it, and takes the new one for its next block."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_suffix(".partial")
    try:
        with partial.open("wb") as out:
            out.writelines(pieces)
        found = described(partial)
        if found.kind.lower() != kind:
            raise ZebraError(f"it is no {kind} database: its kind is {found.kind}")
        share([file.parent, partial])
        sync(partial)
        partial.replace(file)
        sync(file.parent)
    finally:
        partial.unlink(missing_ok=True)
    return found.built
