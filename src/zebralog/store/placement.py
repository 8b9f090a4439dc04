"""Ties a ledger to its tables. With other tables, its lines would pass for loaded, or be loaded twice."""

from __future__ import annotations

import json
import secrets
from contextlib import AbstractContextManager, closing
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from zebralog.core.errors import ZebraError
from zebralog.core.settings import Settings
from zebralog.io.s3 import require_client, split
from zebralog.store.ledger import Ledger
from zebralog.store.storage import LocalStorage, Storage

if TYPE_CHECKING:
    from zebralog.store.s3_storage import S3Storage

OWNER_FILE = "zebra-owner.json"
_OWN_FOLDER = ""


class Home(Protocol):
    """What this needs of a store's folder, which asks here for its storage."""

    path: Path
    state_file: Path
    ledger_file: Path
    settings_file: Path

    def exists(self) -> bool: ...
    def settings(self) -> Settings: ...
    def meta(self, key: str) -> str: ...

    def set_meta(self, key: str, value: str) -> None: ...
    def faults(self) -> AbstractContextManager[None]: ...


def choose_storage(folder: Home) -> Storage:
    settings = folder.settings().s3
    _refuse_move(folder, settings.tables or _OWN_FOLDER)
    if not settings.tables:
        return LocalStorage(folder.path)
    require_client()
    from zebralog.io.s3.account import service_of
    from zebralog.io.s3.bucket import Bucket
    from zebralog.store.s3_storage import S3Storage

    bucket, prefix = split(settings.tables)
    storage = S3Storage(Bucket(service_of(settings), bucket), prefix)
    with folder.faults():
        _is_claimed(folder, storage)
    return storage


def claim_storage(folder: Home, storage: Storage) -> None:
    """For the writer, under its lock."""
    place = _OWN_FOLDER if isinstance(storage, LocalStorage) else storage.url("")
    _refuse_move(folder, place)
    if place:
        from zebralog.store.s3_storage import S3Storage

        assert isinstance(storage, S3Storage)
        if not _is_claimed(folder, storage):
            if not _noted(folder, "id"):
                folder.set_meta("id", secrets.token_hex(16))
            storage.write_new(OWNER_FILE, json.dumps(_identity(folder)).encode())
            _is_claimed(folder, storage)  # without conditional puts, another store may have won
        elif not _noted(folder, "owns_by_inode"):  # the claim may be of format 1, which had none
            storage.write(OWNER_FILE, json.dumps(_identity(folder)).encode())
        if not _noted(folder, "owns_by_inode"):
            folder.set_meta("owns_by_inode", "true")
    if place != _noted(folder, "tables"):
        folder.set_meta("tables", place)


def detach(copy: Home) -> None:
    """A backup has the tables in its own folder, wherever the original's are."""
    copy.set_meta("tables", _OWN_FOLDER)
    copy.set_meta("id", "")


def _refuse_move(folder: Home, place: str) -> None:
    if place != (before := _noted(folder, "tables")) and _has_loaded(folder):
        back = f'set tables = "{before}" under [s3]' if before else "take `tables` out of [s3]"
        raise ZebraError(
            f"this store's rows are in {before or 'its own folder'}, not in {place or 'its own folder'}",
            f"{back}; to keep tables elsewhere, load the logs into a new store",
            str(folder.settings_file),
        )


def _is_claimed(folder: Home, storage: S3Storage) -> bool:
    """By this store. A prefix that is another's is refused."""
    remedy = "give each store an empty prefix of its own, as `tables` under [s3]"
    try:
        owner = json.loads(storage.read(OWNER_FILE))
        owner = _identity(folder) | owner | {"id": owner["id"], "folder": owner["folder"]}
    except FileNotFoundError:
        is_own = _noted(folder, "tables") == storage.url("") and _has_loaded(folder)
        if not is_own and (storage.names("tables") or storage.names("staging")):
            raise ZebraError("this prefix has tables/ or staging/ already", remedy, storage.url("")) from None
        return False
    except (ValueError, KeyError, TypeError):
        raise ZebraError("this file is damaged", "delete it", storage.url(OWNER_FILE)) from None
    if owner == _identity(folder):
        return True
    if owner["id"] == _noted(folder, "id"):
        remedy = f"if that folder was moved here and no copy of it is in use, delete {storage.url(OWNER_FILE)}"
    raise ZebraError(f"these tables belong to another store, made in {owner['folder']}", remedy, storage.url(""))


def _identity(folder: Home) -> dict[str, str]:
    """The path and the inode tell a copy of the folder from its original, on another machine too."""
    inode = folder.state_file.stat().st_ino if folder.exists() else 0
    return {"id": _noted(folder, "id"), "folder": str(folder.path), "inode": str(inode)}


def _has_loaded(folder: Home) -> bool:
    if not folder.ledger_file.exists():
        return False
    with folder.faults(), closing(Ledger(folder.ledger_file)) as ledger:
        return ledger.is_ready() and ledger.last_batch() > 0


def _noted(folder: Home, key: str) -> str:
    return folder.meta(key) if folder.exists() else ""
