"""Opening a lake and writing its counts, without Typer, whose import takes longer than most counts."""

from __future__ import annotations

import codecs
import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, TextIO, cast

from zebralog.cli.process import reuse_freed_memory
from zebralog.cli.text import printable, say, say_error
from zebralog.core.errors import UsageError, ZebraError
from zebralog.core.units import counted
from zebralog.io.lines import is_wide

if TYPE_CHECKING:
    from zebralog.lake.lake import Lake
    from zebralog.lake.scanning import Ragged

NO_COUNT = "error"


def count_if_usual(arguments: list[str]) -> int | None:
    """The exit code of `ROOT PARAMS [--to FILE] [--memory SIZE]`. None leaves any other arguments to Typer."""
    places, names, values = arguments[:2], arguments[2::2], arguments[3::2]
    if len(places) < 2 or len(names) != len(values) or not {"--to", "--memory"}.issuperset(names):
        return None
    if any(place.startswith("-") and place != "-" for place in places):
        return None
    root, options = Path(places[0]), dict(zip(names, values, strict=True))
    return write_counts(open_lake(root, options.get("--memory")), root, places[1], options.get("--to", "-"))


def open_lake(
    root: Path,
    memory: str | None = None,
    format: str | None = None,
    delimiter: str | None = None,
    header: bool | None = None,
    quote: str | None = None,
    encoding: str = "utf-8",
    cluster: str | None = None,
) -> Lake:
    from zebralog.lake.lake import Lake

    reuse_freed_memory()
    spelled = {"\\t": "\t", "tab": "\t", "\\x01": "\x01", "\\001": "\x01"}.get(delimiter or "", delimiter)
    return Lake(
        root,
        memory=memory,
        format=format,
        delimiter=spelled,
        header=header,
        quote=quote,
        encoding=encoding,
        on_ragged=_say_ragged,
        on_doubt=lambda doubt: say(printable(str(doubt))),
        cluster=cluster,
    )


def write_counts(lake: Lake, root: Path, params: str, to: str) -> int:
    """Returns the exit code."""
    failed = False
    with lake, _queries(params, lake.dialect.encoding) as lines, _counts_file(to, root, params) as out:
        for answer in lake.counts(lines, "<stdin>" if params == "-" else params):
            if isinstance(answer, ZebraError):
                say_error(answer)
                failed = True
            print(NO_COUNT if isinstance(answer, ZebraError) else answer, file=out, flush=True)
    return int(failed)


def _say_ragged(ragged: Ragged) -> None:
    for line, fields in ragged.first:
        fault = f"{counted(fields, 'field')}, not {ragged.width}" if ragged.width else "not a JSON object"
        say(f"{printable(ragged.file)}:{line}: ragged row: {fault}")
    if more := ragged.count - len(ragged.first):
        say(f"{printable(ragged.file)}: {counted(more, 'more ragged row')}")


@contextmanager
def _queries(params: str, encoding: str) -> Iterator[TextIO]:
    encoding = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    try:
        file = sys.stdin.buffer if params == "-" else Path(params).open("rb")  # noqa: SIM115
    except OSError as error:
        raise ZebraError(f"cannot be read: {error.strerror}", "give a file of queries, or -", params) from None
    if is_wide(codecs.lookup(encoding).name):
        start = cast("io.BufferedReader", file).peek(4)[:4]
        if b"\0" not in start and not start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            encoding = "utf-8-sig"  # the tables are wide, but typed queries are not
    with io.TextIOWrapper(file, encoding, "surrogateescape") as lines:
        yield lines


@contextmanager
def _counts_file(to: str, root: Path, params: str) -> Iterator[TextIO]:
    target = Path(to).resolve()
    if to != "-" and (
        target.is_relative_to(root.resolve()) or (target.exists() and Path(params).exists() and target.samefile(params))
    ):
        raise UsageError("this is inside the lake, or is the file of queries", "give --to another file", to)
    try:
        opened = nullcontext(sys.stdout) if to == "-" else Path(to).open("w", encoding="ascii", newline="")  # noqa: SIM115
    except OSError as error:
        raise ZebraError(f"cannot be written: {error.strerror}", "check its folder and permissions", to) from None
    with opened as out:
        yield out
