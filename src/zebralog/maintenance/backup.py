"""A copy of the store as it is between two commits."""

import shutil
import sqlite3
import stat
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

from zebralog.core.errors import UsageError, ZebraError
from zebralog.datasets import declarations_in
from zebralog.io.s3 import remedy_for
from zebralog.store.folder import Folder
from zebralog.store.permissions import FOLDER, share
from zebralog.store.placement import detach
from zebralog.store.storage import LocalStorage, sync
from zebralog.store.tables import Table
from zebralog.store.writer import writing

_LOCK = "backup.lock"


def back_up(folder: Folder, to: Path, on_wait: Callable[[], None]) -> int:
    """Returns the copy's size. It gets its name only when it is whole."""
    folder.require()
    if to.is_relative_to(folder.path):
        raise UsageError("a backup cannot lie inside the store", "name a folder outside it", str(to))
    try:
        if to.exists() and (not to.is_dir() or any(to.iterdir())):
            raise UsageError("this already exists", "name a new folder, for example with the date in its name", str(to))
        to.parent.mkdir(parents=True, exist_ok=True)
        _delete_abandoned(to.parent)
        with (
            TemporaryDirectory(prefix=f".{to.name}.partial-", dir=to.parent) as scratch,
            FileLock(Path(scratch, _LOCK)),
        ):
            copy = Path(scratch, "store")
            _copy(folder, copy, on_wait)
            paths = list(copy.rglob("*"))
            for path in [*paths, copy]:
                sync(path)
            size = sum(path.stat().st_size for path in paths if path.is_file())
            with suppress(FileNotFoundError):
                to.rmdir()
            copy.rename(to)
        sync(to.parent)
    except OSError as error:
        remedy = remedy_for(error, "check the free space and permissions")
        raise ZebraError(f"cannot write the backup: {error}", remedy, str(to)) from None
    return size


def _delete_abandoned(parent: Path) -> None:
    """What a killed backup left is hidden, so it would keep the key and the rows of people who are forgotten later."""
    for lock in list(parent.glob(f".*.partial-*/{_LOCK}")):
        with suppress(Timeout, OSError):
            if lock.with_name("store").is_dir():  # else its maker may be about to take the lock
                FileLock(lock).acquire(0).lock.release()
                shutil.rmtree(lock.parent)


def _copy(folder: Folder, copy: Path, on_wait: Callable[[], None]) -> None:
    """Data files never change, so most are copied before writers are made to wait."""
    folder.masking_key()  # a copy without it could not be restored
    (copy / "tables").mkdir(parents=True)
    early = set[Path]()
    for path in _data_files(folder):
        with suppress(FileNotFoundError):  # compacted meanwhile
            _fetch(folder, path, copy)
            early.add(path)
    with writing(folder, on_wait):  # which finishes what a crash left
        current = _data_files(folder)
        for path in current - early:
            _fetch(folder, path, copy)
        for path in early - current:
            (copy / path).unlink()
        for log in (f"tables/{table}/_delta_log" for table in folder.storage.table_names()):
            for name in folder.storage.names(log):
                _fetch(folder, Path(log, name), copy)
        for file in filter(Path.exists, [folder.state_file, folder.ledger_file, folder.alerts_file]):
            with closing(sqlite3.connect(file, timeout=60)) as db, closing(sqlite3.connect(copy / file.name)) as other:
                db.backup(other)
    detach(Folder(copy))
    geo = folder.settings().geo
    geo_files = [file for file in (*geo.database, *geo.fetched) if file.resolve().is_relative_to(folder.path)]
    for file in filter(Path.exists, [folder.key_file, folder.settings_file, *geo_files]):
        _copy_file(folder, file.resolve().relative_to(folder.path) if file in geo_files else Path(file.name), copy)
    for file, *_ in declarations_in(folder.path):
        _copy_file(folder, file.relative_to(folder.path), copy)
    # The key and the settings keep their modes, and so does the folder, which the writer has closed to others.
    share(path for path in copy.rglob("*") if path.name not in (folder.key_file.name, folder.settings_file.name))
    copy.chmod(folder.path.stat().st_mode & (FOLDER | stat.S_ISGID))


def _data_files(folder: Folder) -> set[Path]:
    return {Path(file.place) for table in folder.storage.table_names() for file in Table(folder.storage, table).files()}


def _fetch(folder: Folder, path: Path, copy: Path) -> None:
    if isinstance(folder.storage, LocalStorage):
        _copy_file(folder, path, copy)
    else:
        (copy / path).parent.mkdir(parents=True, exist_ok=True)
        (copy / path).write_bytes(folder.storage.read(path.as_posix()))


def _copy_file(folder: Folder, path: Path, copy: Path) -> None:
    (copy / path).parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(folder.path / path, copy / path)
