"""Where a store's tables and staged files lie. Paths are relative to it, with `/` between their parts."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from zebralog.store.permissions import share

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection


class Storage(ABC):
    """Its faults are OSError. It can be sent to another machine."""

    @abstractmethod
    def url(self, path: str) -> str: ...

    @abstractmethod
    def read(self, path: str) -> bytes: ...

    @abstractmethod
    def write(self, path: str, data: bytes | memoryview) -> None:
        """Durably."""

    @abstractmethod
    def names(self, folder: str) -> list[str]:
        """Of the files and folders right inside it; none if it is missing."""

    @abstractmethod
    def sizes(self, paths: Iterable[str]) -> dict[str, int]:
        """Of those that exist."""

    @abstractmethod
    def delete(self, paths: Iterable[str]) -> None:
        """Those that are gone already are no fault."""

    @abstractmethod
    def move(self, targets: Mapping[str, str]) -> None:
        """Durably, each file to its target. One that has been moved already is no fault."""

    @abstractmethod
    def sync(self, paths: Iterable[str]) -> None:
        """Make what others wrote there survive a power cut."""

    def table_names(self) -> list[str]:
        return [name for name in self.names("tables") if name.isidentifier()]

    def share(self, folder: str) -> None:  # noqa: B027
        """Let the store's group read what others wrote right inside this folder."""

    def erase_versions(self) -> None:  # noqa: B027
        """Erase whatever is still kept of the data files that were deleted."""

    @property
    def can_write_new(self) -> bool:
        """Whether a file can be written on condition that it does not exist, which is how Delta commits."""
        return True

    def delta_options(self) -> dict[str, str] | None:
        return None

    def fault(self, error: Exception) -> Exception:
        """An error of Delta's, as it may be shown."""
        return error

    def show_to(self, db: "DuckDBPyConnection", sizes: Mapping[str, int]) -> None:  # noqa: B027
        """Let DuckDB read these files by their URLs."""


@dataclass(frozen=True)
class LocalStorage(Storage):
    root: Path

    def url(self, path: str) -> str:
        return str(self.root / path)

    def read(self, path: str) -> bytes:
        return (self.root / path).read_bytes()

    def write(self, path: str, data: bytes | memoryview) -> None:
        with (self.root / path).open("wb") as out:
            share([self.root / path])
            out.write(data)
            out.flush()
            os.fsync(out.fileno())

    def names(self, folder: str) -> list[str]:
        with suppress(FileNotFoundError, NotADirectoryError):
            return os.listdir(self.root / folder)  # noqa: PTH208
        return []

    def sizes(self, paths: Iterable[str]) -> dict[str, int]:
        found = {}
        for path in paths:
            with suppress(FileNotFoundError):
                found[path] = (self.root / path).stat().st_size
        return found

    def delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            (self.root / path).unlink(missing_ok=True)
            if (folder := (self.root / path).parent).name.startswith("day="):
                with suppress(OSError):
                    folder.rmdir()

    def move(self, targets: Mapping[str, str]) -> None:
        for path, target in targets.items():
            if not (self.root / target).exists():
                (self.root / target).parent.mkdir(parents=True, exist_ok=True)
                (self.root / path).replace(self.root / target)
        folders = {target.rpartition("/")[0] for target in targets.values()}
        share(self.root / folder for folder in folders)
        self.sync(folders)

    def share(self, folder: str) -> None:
        path = self.root / folder
        share([path.parent, path, *(path / name for name in self.names(folder))])

    def sync(self, paths: Iterable[str]) -> None:
        for path in paths:
            sync(self.root / path)


def sync(path: Path) -> None:
    """Make a file, or a folder's list of names, survive a power cut."""
    if os.name == "nt" and path.is_dir():
        return  # Windows journals names itself and cannot open a folder
    descriptor = os.open(path, os.O_RDWR if os.name == "nt" else os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
