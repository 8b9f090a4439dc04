"""A file, an object or a pipe, and its bytes."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import IO

from xxhash import xxh3_64_intdigest

from zebralog.core.errors import ZebraError
from zebralog.io.compression import decompressed
from zebralog.io.s3 import ServiceError

STANDARD_INPUT = "<stdin>"
READ_BYTES = 1 << 20
_FINGERPRINT_BYTES = 4096


@dataclass(frozen=True)
class Input:
    name: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    size: int | None = None  # None for a pipe
    signature: str | None = None  # changes whenever the file does
    named: bool = True  # asked for by name, not found in a folder or by a glob
    is_pipe: bool = False
    label: str = ""


class ChangedError(ZebraError):
    """An input is no longer what the load began to read."""


def total_size(inputs: Iterable[Input]) -> int | None:
    """None if a pipe is among them."""
    sizes = [item.size for item in inputs]
    return None if None in sizes else sum(filter(None, sizes))


def unreadable(name: str, error: OSError) -> ZebraError:
    if isinstance(error, ServiceError):  # with no place, it ends the load: the next input would fare no better
        return ZebraError(f"cannot read {name}: {error}", error.remedy)
    return ZebraError(f"cannot be read: {error.strerror or error}", "check the file and its permissions", name)


def fingerprint_of(file: IO[bytes], size: int) -> int:
    """A hash of both ends of the first `size` bytes, to tell cheaply whether a file is the one seen before."""
    file.seek(0)
    head = file.read(min(size, _FINGERPRINT_BYTES))
    return xxh3_64_intdigest(head + file.read(size - file.seek(max(size - _FINGERPRINT_BYTES, 0))))


def read_content(item: Input, on_read: Callable[[int], None]) -> Iterator[bytes]:
    """Pieces of at most READ_BYTES. All that can be read comes first, then any error."""
    return decompressed(_read(item, on_read), item.name, READ_BYTES)


def _read(item: Input, on_read: Callable[[int], None]) -> Iterator[bytes]:
    try:
        with item.open() as file:
            while piece := file.read(READ_BYTES):
                on_read(len(piece))
                yield piece
    except OSError as error:
        raise unreadable(item.name, error) from error
