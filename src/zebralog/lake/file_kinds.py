"""What a file's first bytes and its name say about its format."""

import re
from pathlib import PurePath

from zebralog.core.errors import ZebraError
from zebralog.io.lines import is_wide

OPENING_BYTES = 4096

_COMPRESSED = re.compile(r"(?i)(?<=.)\.(gz|bz2|xz|zst|zstd)$")
_JSON_OBJECT = re.compile(rb'\{\s*(".*)?\}\s*$')
# Nothing but JSON's tokens, of which the last may be cut off.
_JSON_TOKENS = re.compile(
    rb'(?=[\[{])(?:[\s\[\]{},:]|"(?:[^"\\]|\\.)*+"|-?\d++(?:\.\d++)?(?:[eE][-+]?\d++)?(?![-.:])'
    rb'|true|false|null|NaN|-?Infinity)*+(?P<cut>".*|[-+.\w]+)?'
)
_WIDE_ENCODINGS = {
    rb"\xff\xfe\0\0|\0\0\xfe\xff": "utf-32",
    rb"\xff\xfe|\xfe\xff": "utf-16",
    rb"(?:[^\0]\0){8}": "utf-16-le",
    rb"(?:\0[^\0]){8}": "utf-16-be",
}
_NOT_TEXT = (
    rb"PK\x03\x04|\xd0\xcf\x11\xe0|7z\xbc\xaf|Rar!\x1a|%PDF-\d|SQLite format 3\0|\x89(PNG|HDF)|(?s:.{257}ustar[\0 ])"
)


def bare_name(path: str) -> PurePath:
    """Without the suffix of its compression."""
    return PurePath(_COMPRESSED.sub("", PurePath(path).name))


def is_named_csv(path: str) -> bool:
    return bare_name(path).suffix.lower() in (".csv", ".tsv", ".psv")


def is_named_json(path: str) -> bool:
    return bare_name(path).suffix.lower() in (".json", ".geojson")


def format_of(head: bytes, path: str = "") -> str:
    if head.startswith(b"PAR1\x15"):
        return "parquet"
    line = head.lstrip().partition(b"\n")[0]
    if _JSON_OBJECT.match(line) and not _goes_on(head):
        return "jsonl"
    tokens = _JSON_TOKENS.fullmatch(line[:OPENING_BYTES])
    is_json = tokens and (not tokens["cut"] or len(line) > OPENING_BYTES // 2)
    if line and not is_json and bare_name(path).suffix.lower() in (".jsonl", ".ndjson"):
        return "jsonl"
    return "json" if is_json or (line and is_named_json(path)) else "delimited"


def check_is_text(opening: bytes, encoding: str, path: str) -> None:
    """Refuses what would be read as lines of nonsense."""
    if re.match(_NOT_TEXT, opening):
        remedy = "unpack it, or save it as CSV, or start its name with _"
        raise ZebraError("is a workbook, an archive or another binary file", remedy, path)
    if not is_wide(encoding):
        for start, wide in _WIDE_ENCODINGS.items():
            if re.match(start, opening):
                raise ZebraError(f"looks like {wide[:6].upper()}", f"give --encoding {wide}", path)


def _goes_on(head: bytes) -> bool:
    """Whether the second line continues the first one's object."""
    return head.lstrip().partition(b"\n")[2].lstrip().startswith((b",", b"}", b"]"))
