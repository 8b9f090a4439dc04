"""Keeps the cache up to date and within its budget: deletes the copies that are of no use, and makes those missing."""

import errno
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from datetime import UTC, datetime
from typing import NamedTuple

import duckdb
from filelock import FileLock, Timeout

from zebralog.core.errors import ZebraError
from zebralog.datasets import Catalog, catalog_of
from zebralog.maintenance.tidying import Cached, may_soon_be_merged
from zebralog.query.cache.building import make_copy
from zebralog.query.cache.inventory import Inventory, by_day, can_be_copied, rows_of, uncopied
from zebralog.query.session import Session
from zebralog.store.cache import Cache, Copy, cache_folder
from zebralog.store.folder import Folder
from zebralog.store.permissions import FILE
from zebralog.store.tables import DataFile

MOST_ROWS = 4_200_000  # of a copy. Fewer and larger ones are quicker to ask, and slower to make again.
_SPARE_CODES = 1_000_000
_SIZE_BY_PARQUET = 1.5  # a guess, for a copy that is yet to be made


class _Job(NamedTuple):
    inventory: Inventory
    view: str
    files: Sequence[DataFile]
    replaced: Sequence[Copy] = ()

    @property
    def key(self) -> tuple[str, ...]:
        return self.view, *(file.path for file in self.files)


def update_cache(folder: Folder, *, in_passing: bool = False) -> Cached:
    """Loads go on meanwhile. `in_passing`, it yields to whoever is at it, and checks only the sizes of copies."""
    done, tried, lock = Cached(), set[tuple[str, ...]](), FileLock(folder.path / "cache.lock", mode=FILE)
    with folder.faults(), suppress(Timeout), lock.acquire(timeout=0 if in_passing else -1):
        while True:  # each turn looks at the store anew
            settings = folder.settings()
            catalog, tables = catalog_of(folder.path), folder.storage.names("tables")
            loaded = Catalog({name: catalog[name] for name in catalog if name in tables} or {**catalog}, catalog.faults)
            session = Session(folder, settings, loaded, limits=settings.cache.limits, cached=True)
            with closing(session.db):
                _clear(session, thoroughly=not in_passing and not tried)
                inventories = [Inventory(session, dataset) for dataset in session.catalog.values()]
                jobs = [job for each in inventories for job in _jobs(each, in_passing) if job.key not in tried]
                if not (job := _first_in_budget(session, inventories, jobs, done)):
                    break
                if _do(job, done):
                    tried.add(job.key)
    return done


def _do(job: _Job, done: Cached) -> bool:
    """False if it is worth another try."""
    inventory = Inventory(job.inventory.session, job.inventory.dataset)  # some copies may have made room
    try:
        make_copy(inventory, job.view, job.files)
    except (duckdb.Error, OSError, ZebraError) as error:
        if inventory.drop_damaged():
            return False
        is_full = os.strerror(errno.ENOSPC) in str(error)  # DuckDB gives no number
        cause = "the disk is full; make room, then run zebra tidy" if is_full else str(error).splitlines()[0]
        done.faults = [*dict.fromkeys([*done.faults, f"{inventory.dataset.name}: {cause}"])]
    else:
        inventory.cache.drop(copy.name for copy in job.replaced)
        done.made += 1
    return True


def _clear(session: Session, *, thoroughly: bool) -> None:
    """Deletes what is damaged, unfinished or stale. A dataset whose declaration is faulty may yet be mended."""
    store, catalog = session.folder.path, session.catalog
    for name in {path.name for path in cache_folder(store).glob("*")} - {*catalog.faults}:
        cache = Cache(store, name)
        cache.drop([copy.name for copy in cache.copies() if not cache.is_whole(copy, thoroughly=thoroughly)])
        usable = _usable(Inventory(session, catalog[name])) if name in catalog else []
        cache.drop(cache.names() - {copy.name for copy in usable if not _has_spent_codes(copy, usable)})


def _usable(inventory: Inventory) -> list[Copy]:
    return [copy for view in {copy.view for copy in inventory.listed} for copy in inventory.copies(view)]


def _has_spent_codes(copy: Copy, copies: Sequence[Copy]) -> bool:
    """A deleted copy's codes are not used again, and a distinct count has a bit for each. So at last all begin anew."""

    def is_sparse(term: str) -> bool:
        top = max(each.top_codes.get(term, 0) for each in copies)
        return top > 2 * sum(each.values.get(term, 0) for each in copies) + _SPARE_CODES

    return any(map(is_sparse, copy.top_codes))


def _jobs(inventory: Inventory, in_passing: bool) -> Iterator[_Job]:
    session, dataset = inventory.session, inventory.dataset
    least, files = session.settings.cache.least_rows, [*inventory.files.values()]
    if rows_of(files) < least or not can_be_copied(session, dataset):
        return
    copies = inventory.copies(dataset.name)
    days = by_day(file for file in uncopied(files, copies) if not (in_passing and may_soon_be_merged(file)))
    pieces = [piece for day in days for piece in ([day] if rows_of(day) <= MOST_ROWS else ([file] for file in day))]
    for run in _runs(pieces, least, MOST_ROWS):
        # It takes in the copies of about its size, so that they stay few and no row is copied often.
        replaced = []
        for copy in sorted(copies, key=lambda copy: copy.rows):
            if copy.rows <= min(2 * rows_of(run), MOST_ROWS - rows_of(run)):
                run.extend(inventory.files[path] for path in copy.files)
                replaced.append(copy)
                copies.remove(copy)
        yield _Job(inventory, dataset.name, sorted(run, key=lambda file: (file.day, file.added)), replaced)
    ended = [file for file in files if (file.day or "") < str(datetime.now(UTC).date())]
    for view in (f"stored.{name}" for name in dataset.daily_views):
        for run in _runs(by_day(uncopied(ended, inventory.copies(view))), least, least):
            yield _Job(inventory, view, run)


def _runs(pieces: Sequence[Sequence[DataFile]], least: int, most: int) -> Iterator[list[DataFile]]:
    """Each has at least `least` rows, and takes no further piece that would bring it over `most`."""
    run, rows = list[DataFile](), 0
    for piece in pieces:
        if rows >= least and rows + rows_of(piece) > most:
            yield run
            run, rows = [], 0
        run += piece
        rows += rows_of(piece)
    if rows >= least:
        yield run


def _first_in_budget(session: Session, inventories: Sequence[Inventory], jobs: list[_Job], done: Cached) -> _Job | None:
    """The latest days get the room, and older copies are deleted for it. Half of the disk's room is left to others."""
    copies = {copy.name: (each, copy) for each in inventories for copy in _usable(each)}
    free = shutil.disk_usage(session.folder.path).free + sum(copy.size for _, copy in copies.values())
    room, fitting = min(session.settings.cache.disk_mb * 10**6, free / 2), []
    done.copies = done.bytes = done.rows_left_out = 0
    wanted: list[tuple[str, Copy | _Job]] = [(max(file.path for file in job.files), job) for job in jobs]
    wanted += [(max(copy.files), copy) for _, copy in copies.values()]  # a path begins with its day
    for _, item in sorted(wanted, key=lambda pair: pair[0], reverse=True):
        if isinstance(item, _Job):
            room -= _SIZE_BY_PARQUET * sum(file.size for file in item.files) - sum(old.size for old in item.replaced)
            if room >= 0:
                fitting.append(item)
            elif item.view == item.inventory.dataset.name:
                done.rows_left_out += rows_of(item.files)
        elif (room := room - item.size) >= 0:
            done.copies, done.bytes = done.copies + 1, done.bytes + item.size
        else:
            copies[item.name][0].cache.drop([item.name])
            if item.view == item.dataset:
                done.rows_left_out += item.rows
    # Every page needs the datasets' own views, and only a few lists the daily ones.
    return min(fitting, key=lambda job: job.view != job.inventory.dataset.name, default=None)
