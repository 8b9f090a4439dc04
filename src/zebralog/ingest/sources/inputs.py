"""Finds the inputs that paths stand for."""

import glob
import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

from zebralog.core.errors import UsageError, ZebraError
from zebralog.io.inputs import STANDARD_INPUT, Input, unreadable
from zebralog.io.s3 import is_s3, require_client

if TYPE_CHECKING:
    from zebralog.core.s3_settings import S3

_LABEL_MARK = "{source}"


class Labels:
    """The `source` of each input: the load's own, or the part of its path that `{source}` stands for."""

    def __init__(self, paths: Iterable[str], label: str) -> None:
        self.label, marked = label, [path for path in paths if _LABEL_MARK in path]
        if label and marked:
            raise UsageError(f"--source and {_LABEL_MARK} both give a label", "give one of them")
        self._patterns = [_label_pattern(path) for path in marked]

    def put_on(self, item: Input) -> Input:
        found = next(filter(None, (pattern.match(item.name) for pattern in self._patterns)), None)
        return replace(item, label=found["label"] if found else self.label)


def as_glob(path: str) -> str:
    return path.replace(_LABEL_MARK, "*")


def _label_pattern(path: str) -> re.Pattern[str]:
    if path.count(_LABEL_MARK) > 1:
        raise UsageError(f"a path can have {_LABEL_MARK} once", "write * for the others", path)
    whole = path.rstrip("/") if is_s3(path) else os.path.abspath(os.path.expanduser(path))  # noqa: PTH100, PTH111
    wild = {_LABEL_MARK: r"(?P<label>[^/\\]*)", f"**{os.sep}": "(?:.*/)?", "**": ".*", "*": r"[^/\\]*", "?": "."}
    parts = re.split(rf"({'|'.join(map(re.escape, wild))}|\[[^]]+\])", _printable(whole))
    pattern = "".join(wild.get(part, ".") if at % 2 else re.escape(part) for at, part in enumerate(parts))
    return re.compile(rf"{pattern}(?:$|[/\\._-])", re.DOTALL)  # a folder's files and rotated files have its label


def find_inputs(
    paths: Iterable[str | os.PathLike[str]], store: Path, problems: list[ZebraError], s3: "S3"
) -> list[Input]:
    def note(error: OSError) -> None:
        problems.append(unreadable(_printable(error.filename), error))

    found: dict[str, Input] = {}
    for given in (as_glob(os.fspath(path)) for path in paths):
        if given == "-" and sys.stdin is None:
            problems.append(ZebraError("is closed", "pipe a log into the command, or give a path", STANDARD_INPUT))
            continue
        if given == "-":
            found[STANDARD_INPUT] = Input(STANDARD_INPUT, lambda: nullcontext(sys.stdin.buffer), is_pipe=True)
            continue
        if is_s3(given):
            require_client()
            from zebralog.ingest.sources.objects import find_objects

            for each in find_objects(given, s3, problems):
                found.setdefault(each.name, each)
            continue
        named = os.path.lexists(given)
        pattern = os.path.expanduser(given)  # noqa: PTH111
        matches = [given] if named else sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
        if not matches:
            problems.append(ZebraError("no such file or folder", "check the path", _printable(given)))
        absolute = (Path(os.path.abspath(match)) for match in matches)  # noqa: PTH100
        outside = [match for match in absolute if not _is_passed_over(match, store, named)]
        if matches and not outside:
            cause = f"{'is the' if named else 'matches only files in the'} store's own folder, which is passed over"
            problems.append(ZebraError(cause, "give --store a folder of its own", _printable(given)))
        for match in outside:
            for file in _walk(match, store, note) if match.is_dir() else [match]:
                try:
                    if item := describe(file, named and file == match):
                        found.setdefault(item.name, item)
                except OSError as error:
                    note(error)
    return list(found.values())


def _is_passed_over(path: Path, store: Path, named: bool) -> bool:
    return os.path.realpath(path) == os.path.realpath(store) if named else path.is_relative_to(store)


def _walk(top: Path, store: Path, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    visited = {store.resolve()}
    for folder, folders, files in os.walk(top, onerror=on_error, followlinks=True):
        real = Path(folder).resolve()
        if real in visited:  # the store itself, or a link that loops
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(folder, name) for name in sorted(files) if not name.startswith("."))


def describe(file: Path, named: bool) -> Input | None:
    status, opener = file.stat(), partial(_open, file)
    if not stat.S_ISREG(status.st_mode):  # an unasked-for pipe or device could block for ever
        return Input(_printable(file), opener, is_pipe=True) if named else None
    signature = f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    return Input(_printable(file), opener, status.st_size, signature, named)


def written_at(signature: str) -> float:
    """Of a local file, in seconds since the epoch."""
    return int(signature.split(":")[2]) / 1e9


def _open(file: Path) -> IO[bytes]:
    return file.open("rb")


def _printable(path: str | Path) -> str:
    return os.fsencode(path).decode("utf-8", "backslashreplace")
