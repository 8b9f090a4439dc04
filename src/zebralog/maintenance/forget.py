"""Erases one person's rows from disk, and sees to it that no load brings them back."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial

import polars as pl

from zebralog.core.errors import UsageError, ZebraError
from zebralog.datasets import FOLDER, catalog_of
from zebralog.datasets.scanning import FORWARDING
from zebralog.maintenance.forgotten_alerts import forget_in_alerts
from zebralog.maintenance.forgotten_views import forgetting_in_views
from zebralog.maintenance.person import in_each_dataset, spellings
from zebralog.query.filters import Filter
from zebralog.query.session import Session
from zebralog.store.cache import Cache
from zebralog.store.folder import Folder
from zebralog.store.forgotten import (
    ForgetRequest,
    Forgotten,
)
from zebralog.store.replaced import delete_replaced
from zebralog.store.scrapers import Scrapers
from zebralog.store.writer import Writer, writing

REJECTS = "rejects"


def forget(folder: Folder, filters: Sequence[Filter], on_wait: Callable[[], None], *, dry_run: bool) -> Counter[str]:
    """Returns how many rows matched, by dataset, and how many rejected lines."""
    if not filters or any(item.operator != "=" or item.among or not item.value.strip() for item in filters):
        raise UsageError("forgetting takes exact values", "give --where COLUMN=VALUE, such as ip=192.0.2.7")
    erased: Counter[str] = Counter()
    with writing(folder, on_wait) as writer:
        session, now = Session(folder, folder.settings(), catalog_of(folder.path)), datetime.now(UTC)
        for name in sorted({*writer.table_names()} - {*session.catalog}):  # the person may be in its rows
            missing = ZebraError(
                "this declaration is missing", "put it back", str(folder.path / FOLDER / f"{name}.toml")
            )
            raise session.catalog.faults.get(name, missing)
        requests: list[ForgetRequest] = []
        for person in in_each_dataset(session, filters):
            rows = person.rows()
            erased[person.dataset] += person.erase_rows(writer, rows)
            erased[REJECTS] += person.erase_rejects(writer)
            requests += person.requests(rows, now)
        if not dry_run:
            forgotten = Forgotten.of(folder, requests)
            if is_lasting(filters):  # first, so that a crash cannot leave rows erased and free to come back
                forgotten.keep(folder)
            addresses = [text for item in filters if item.column == "ip" for text in spellings(item)]
            _finish(writer, forgotten, addresses)
    return +erased


def forget_as_in(folder: Folder, other: Folder, on_wait: Callable[[], None], *, dry_run: bool) -> Counter[str]:
    """Forget everyone whom another copy of the store has forgotten. Only its `state.db` and its key are read."""
    if not other.exists():
        raise ZebraError("there is no store here", "name the folder that has its state.db", str(other.path))
    if other.masking_key() != folder.masking_key():
        raise UsageError("this store has another key", "name the original of a backup, or a backup", str(other.path))
    erased: Counter[str] = Counter()
    if not (everyone := Forgotten.read(other, folder.has_anonymized())):
        return erased
    forgotten = everyone.as_stored()

    def among_rows(dataset: str, rows: pl.Series) -> pl.Series:
        return forgotten.among_rows(dataset, rows.struct.unnest())

    with writing(folder, on_wait) as writer:
        for name in writer.table_names():
            in_rows = pl.struct(pl.all()).map_batches(partial(among_rows, name), pl.Boolean)
            in_rejects = pl.col("raw").map_batches(partial(forgotten.among_rejects, name), pl.Boolean)
            for file in writer.files(name):
                erased[name if file.day else REJECTS] += writer.erase(file, in_rows if file.day else in_rejects)
        if not dry_run:
            everyone.beyond(Forgotten.read(folder)).keep(folder)
            listed = Scrapers(folder, folder.settings()).first_seen()
            _finish(writer, everyone, listed.filter(forgotten.among_rows(FORWARDING, listed))["ip"].to_list())
    return +erased


def _finish(writer: Writer, forgotten: Forgotten, addresses: list[str]) -> None:
    with forgetting_in_views(writer.folder, forgotten):
        writer.commit()
    delete_replaced(writer, 0, despite_readers=True)  # files replaced earlier may hold the person too
    for table in writer.table_names():  # after that, so that no copy can be begun from them
        Cache(writer.folder.path, table).keep_only_made_from({file.path for file in writer.files(table)})
    Scrapers(writer.folder, writer.folder.settings()).forget(addresses)
    forget_in_alerts(writer.folder)
    writer.storage.erase_versions()


def is_lasting(filters: Sequence[Filter]) -> bool:
    """A label or a file is no person: its lines may be loaded again."""
    return any(item.column not in ("source", "source_file", "source_id") for item in filters)
