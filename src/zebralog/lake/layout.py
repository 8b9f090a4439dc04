"""How a table's files are written. Whatever the user has not said comes from their outlines and DuckDB's sniffer."""

import glob
import io
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

import duckdb

from zebralog.core.errors import UsageError, ZebraError
from zebralog.core.sqltext import literal
from zebralog.lake.catalog import LakeTable
from zebralog.lake.doubts import Doubt
from zebralog.lake.file_kinds import format_of, is_named_csv
from zebralog.lake.outline import SAMPLE_LINES, Outline, outline_of
from zebralog.lake.plain import Dialect, heads_of
from zebralog.lake.quoting import quoted_records, unpadder
from zebralog.lake.workspace import Workspace

T = TypeVar("T", bound=Hashable)
HEAD_BYTES = 1 << 20


@dataclass(frozen=True)
class FileLayout:
    format: str
    delimiter: str = ""  # empty if each line is one value
    quote: str = ""
    backslashes: bool = False  # whether \" stands for a quote
    header: bool = False
    names: tuple[str, ...] = ()  # of the usual file
    doubts: tuple[Doubt, ...] = ()
    is_plain: bool = False  # every line is a row, as in a count


def numbered(width: int) -> tuple[str, ...]:
    return tuple(f"column{position}" for position in range(width))


def most_common(values: Iterable[T]) -> T:
    return Counter(values).most_common(1)[0][0]


def layout_of(table: LakeTable, dialect: Dialect, workspace: Workspace) -> FileLayout:
    """What most of a few files agree on."""
    heads, faults = heads_of(table, dialect, HEAD_BYTES)
    heads.sort(key=lambda each: -each[0].size)  # a tie goes to the larger file
    kinds = [format_of(head, file.path) for file, head in heads]
    kind = dialect.format or most_common(kinds or ["delimited"])
    if kind != "delimited":
        return FileLayout(kind)
    texts = {file.path: head for (file, head), own in zip(heads, kinds, strict=True) if own != "parquet"}
    found = {path: each for path, head in texts.items() if (each := outline_of(head, dialect.delimiter, dialect.quote))}
    if not found:
        cause = "has only comments or empty rows at its top, so each line is read as one value"
        unread = tuple(Doubt(path, cause, "remove them") for path in texts)
        return FileLayout(kind, dialect.delimiter or "|", names=() if faults else numbered(1), doubts=unread)
    delimiter, width = most_common((each.delimiter, each.width) for each in found.values())
    alike = {path: each for path, each in found.items() if (each.delimiter, each.width) == (delimiter, width)}
    quotings = [_quoting(texts[path], each, dialect, workspace) for path, each in alike.items()]
    path, usual = next(iter(alike.items()))
    quote = dialect.quote
    if quote is None:
        quote = most_common([quote for quote, _ in quotings if quote] or [""])
        if not quote and delimiter in (",", ";") and width > 1:
            quote = '"'  # writers quote only where they must, which may be past the sample
    if quote and (len(delimiter) > 1 or len(quote) > 1 or quote == delimiter):
        raise UsageError("with quoting, the delimiter and the quote are one character each", "give --quote ''")
    names = most_common([tuple(each.names) for each in alike.values() if each.header] or [tuple(usual.names)])
    header, sure = _header(names, list(alike.values()), list(found.values()))
    if not delimiter and not sure and not is_named_csv(path):  # lines of text, rather than a table
        header, sure = False, True
    if dialect.header is not None:
        header, sure = dialect.header, True
    else:
        _check_names(path, usual, header, dialect)
    doubts = tuple(_doubts(path, usual, header, sure, dialect))
    backslashes = any(backslashes for _, backslashes in quotings)
    return FileLayout(kind, delimiter, quote, backslashes, header, names if header else numbered(width), doubts)


def _header(names: tuple[str, ...], alike: list[Outline], every: list[Outline]) -> tuple[bool, bool]:
    """Whether the table has one, and whether that is sure. A real one is repeated in other files."""
    if sum(each.header and is_header(each.names, names) for each in every) > 1:
        return True, True
    if len(alike) == 1:
        return alike[0].header, alike[0].sure
    if any(each.header and each.sure for each in alike):
        return True, all(each.sure for each in alike)
    return False, any(each.sure for each in alike)


def _check_names(path: str, found: Outline, header: bool, dialect: Dialect) -> None:
    """With too few names, nothing says which column each belongs to."""
    is_below_one_name = len(found.title) == 1 and len(found.title[0].fields) == 1 and not dialect.delimiter
    if header and found.lacks_names:
        names = found.first
    elif not found.header and is_below_one_name and found.title[0].last_line + 1 == found.first.line:
        names = found.title[0]
    else:
        return
    cause = f"the rows have {found.row_width} fields, but this line names only {len(names.fields)}"
    raise ZebraError(cause, "name every column, or give --no-header or another --delimiter", f"{path}:{names.line}")


def _doubts(path: str, found: Outline, header: bool, sure: bool, dialect: Dialect) -> Iterator[Doubt]:
    if found.rival:
        read = f"fields are split at {found.delimiter!r}" if found.delimiter else "each line is read as one value"
        yield Doubt(path, f"{read}, but {found.rival!r} may be the separator", "give --delimiter")
    if not sure:
        read = "the header, but may be a row" if header else "a row, but may be the header"
        first = found.first if header else [*found.title, found.first][0]
        yield Doubt(path, f"line {first.line} is read as {read}", "give --header or --no-header")
    if header and not dialect.header and (row := found.table_above):
        cause = f"line {row.line} is left out with the title, but looks like another table's header"
        yield Doubt(path, cause, "correct the file, or give --header if that is right")


def _quoting(head: bytes, found: Outline, dialect: Dialect, workspace: Workspace) -> tuple[str, bool]:
    """The quote that is in use, if any, and whether a backslash escapes it."""
    delimiter = found.delimiter or ","
    lines = head.decode().replace("\r\n", "\n").split("\n")[found.first.line - 1 :][:SAMPLE_LINES]
    rows = found.below[:-1] if len(lines) == SAMPLE_LINES else found.below  # the last may be cut inside its quotes
    text = "\n".join(lines[: (rows or [found.first])[-1].last_line - found.first.line + 1]) + "\n"
    edge = re.escape(delimiter)
    quotes = "\"'" if dialect.quote is None else dialect.quote
    wrapping = (
        rf"(?m)(?:^|{edge}) *{mark}[^{mark}]*{mark}(?:{mark}|[ \t]*(?:{edge}|$))" for mark in map(re.escape, quotes)
    )
    used = [quote for quote, field in zip(quotes, wrapping, strict=True) if re.search(field, text)]
    if not dialect.quote and re.search(rf"(?m)(?:^|{edge})'[^'\n]*$", text):  # an apostrophe, as in '80s
        used = [quote for quote in used if quote != "'"]
    if len(delimiter) > 1 or not (used or (quotes and quotes[0] in text)):
        return "", False
    sample = workspace.new_file()
    sample.write_bytes(unpadder(delimiter, (used or quotes)[0])(text).encode())
    options = f"delim = {literal(delimiter)}, comment = '', skip = 0, null_padding = true"
    options += f", quote = {literal(dialect.quote)}" if dialect.quote else ""
    mark, backslashes = '"' if '"' in used else "", False
    with suppress(duckdb.InvalidInputException):  # the quoting is broken
        ((quote, escape),) = workspace.db.execute(
            f"""SELECT Quote, Escape
            FROM sniff_csv({literal(glob.escape(str(sample)))}, {options}, max_line_size = {len(head) + 2})"""
        ).fetchall()
        if quote in used or (quote == '"' and escape == "\\"):
            mark, backslashes = quote, escape == "\\"
    try:
        list(quoted_records(enumerate(io.StringIO(text, newline="\n"), 1), delimiter, mark or '"', backslashes, ""))
    except ZebraError:  # they are text, as in TSV that is never quoted, unless they start most lines
        if sum(line.startswith(mark or '"') for line in lines) * 2 <= len(lines):
            return "", False
    return mark, backslashes


def is_header(fields: Iterable[str], names: Iterable[str]) -> bool:
    """Whether these fields are mostly the table's names, give or take a few columns."""
    given, known = ({name.strip().lower() for name in each} - {""} for each in (fields, names))
    shared = len(given & known)
    return shared * 2 > min(len(given), len(known)) and (shared > 1 or len(given) > 1 or len(known) == 1)
