"""The process that runs one query of the console. Nothing large leaves it but a CSV file.

It reads a pickled `Job`. It writes the CSV or a pickled `Shown`; or a pickled error, and exits with `REFUSED`.
"""

import codecs
import ctypes
import io
import os
import pickle
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import tee
from threading import Thread
from typing import Any, BinaryIO

import duckdb

from zebralog.core.errors import UsageError, ZebraError
from zebralog.datasets import catalog_of
from zebralog.io.row_text import Row, write_csv
from zebralog.query.answer import Answer
from zebralog.query.pointers import without_pointer
from zebralog.query.session import Session
from zebralog.server.console_job import REFUSED, Job, Shown, too_much_memory
from zebralog.store.folder import Folder

ROWS_DOWNLOADED, MOST_BYTES = 100_000, 50_000_000
CELL_CHARACTERS, PAGE_CHARACTERS = 2000, 2_000_000
_CELL_MARKUP = 10  # what even an empty cell adds to a page
_SPILLING = {"memory_limit": "400MB", "max_temp_directory_size": "2GB"}  # DuckDB takes the first only as advice
_PR_SET_PDEATHSIG = 1


def main() -> None:
    job: Job = pickle.load(sys.stdin.buffer)
    _end_with_the_server()
    out, status = sys.stdout.buffer, 0
    try:
        _answer(job, out)
    except ZebraError as error:
        if isinstance(error.__cause__, duckdb.OutOfMemoryException):
            error = too_much_memory()
        out.seek(0)
        out.truncate()
        cause, pointer = without_pointer(error.cause)
        pickle.dump(UsageError(f"{_clipped(cause)}{pointer or ''}", error.remedy, error.place), out)
        status = REFUSED
    out.flush()
    os._exit(status)  # the server need not wait while memory is freed


def _end_with_the_server() -> None:
    """Our input closes when the server ends, however it does. Linux can act even while DuckDB holds the GIL."""

    def wait() -> None:
        os.read(sys.stdin.fileno(), 1)
        os._exit(1)

    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    Thread(target=wait, daemon=True).start()


def _answer(job: Job, out: BinaryIO) -> None:
    session = Session(Folder(job.store), job.settings, catalog_of(job.store), limits=_SPILLING)
    session.check(job.sql)
    answer = Answer(session, job.sql, limit=job.rows_shown or ROWS_DOWNLOADED)
    names, rows = answer.read()
    if job.rows_shown:
        to_show, to_write = tee(_of_bounded_size(rows))
        (shown, is_full), file = _page(to_show), io.BytesIO()
        if not (is_cut := is_full or answer.cut):
            _write(names, to_write, file)
        csv = file.getvalue() if 0 < file.tell() <= PAGE_CHARACTERS else None
        pickle.dump(Shown([_clipped(name) for name in names], shown, is_cut, csv), out)
        return
    _write(names, _of_bounded_size(rows), out)
    if answer.cut:
        raise UsageError(f"the result has over {ROWS_DOWNLOADED:,} rows", "use `zebra sql -o csv`")


def _write(names: list[str], rows: Iterable[Row], out: BinaryIO) -> None:
    out.write(codecs.BOM_UTF8)
    text = io.TextIOWrapper(out, "utf-8", newline="")
    try:
        write_csv(names, rows, text)
    finally:
        text.detach()


def _of_bounded_size(rows: Iterable[Row]) -> Iterator[Row]:
    size = 0
    for row in rows:
        if (size := size + sum(len(str(value).encode()) for value in row)) > MOST_BYTES:
            raise UsageError("the result is over 50 MB", "select less, or use `zebra sql`")
        yield row


def _page(rows: Iterable[Row]) -> tuple[list[Sequence[Any]], bool]:
    """The rows that fit on a page, and whether there were more."""
    shown, size = list[Sequence[Any]](), 0
    for row in rows:
        cells = [
            value if isinstance(value, int | float | Decimal | datetime | None) else _clipped(value) for value in row
        ]
        if (size := size + sum(len(str(cell)) + _CELL_MARKUP for cell in cells)) > PAGE_CHARACTERS:
            return shown, True
        shown.append(cells)
    return shown, False


def _clipped(value: object) -> str:
    text = str(value)
    return text if len(text) <= CELL_CHARACTERS else f"{text[:CELL_CHARACTERS]}…"


if __name__ == "__main__":
    main()
