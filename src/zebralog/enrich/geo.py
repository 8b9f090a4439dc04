"""Where addresses are, and whose network they are in."""

from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from threading import Lock

import numpy as np
import polars as pl

from zebralog.core.reserved_networks import DOCUMENTATION, UNROUTED
from zebralog.enrich.geo_files import damaged, describe, expanded, xdb_header
from zebralog.enrich.geo_records import Place, mmdb_place, xdb_place
from zebralog.enrich.memo import Memo
from zebralog.enrich.networks import Numbers

_SCHEMA = pl.Schema(
    {"country": pl.String, "province": pl.String, "city": pl.String, "asn": pl.Int64, "network": pl.String}
)
_opening = Lock()


def places(addresses: pl.Series, databases: tuple[Path, ...]) -> pl.DataFrame:
    """Country, province, city, asn and network for each of some cleaned addresses."""
    with _opening:
        readers = _readers(databases, versions(databases))
    addresses = addresses.cast(pl.String)
    numbers = Numbers.of(addresses)
    public = numbers.are_addresses() & ~numbers.within(UNROUTED + DOCUMENTATION)
    found, *others = (reader.find(addresses, numbers, pl.Series(public)) for reader in readers)
    for other in others:
        # A place comes whole from one file, so that no city is put in another file's country.
        placed = found["country"].is_not_null()
        found = pl.DataFrame(
            [found[name].zip_with(placed, other[name]) for name in ("country", "province", "city")]
            + [found[name].fill_null(other[name]) for name in ("asn", "network")]
        )
    return found


def _frame(found: Iterable[Place]) -> pl.DataFrame:
    return pl.DataFrame(list(zip(*found, strict=True)), schema=_SCHEMA, orient="col")


class _Xdb:
    def __init__(self, path: Path) -> None:
        if not (header := xdb_header(path)):
            raise damaged(path)
        self._path, self._ip_version = path, header.ip_version
        address = "<u4" if header.ip_version == 4 else "S16"
        entry = np.dtype([("start", address), ("end", address), ("length", "<u2"), ("offset", "<u4")])
        with path.open("rb") as file:
            self._texts = file.read(header.first_entry)
            self._index = np.fromfile(file, entry, header.entries)
        self._starts = np.ascontiguousarray(self._index["start"])
        if (self._starts[1:] < self._starts[:-1]).any():
            raise damaged(path)
        self._places = Memo(self._read_places, limit=200_000)

    def find(self, addresses: pl.Series, numbers: Numbers, public: pl.Series) -> pl.DataFrame:
        rows, sought = (numbers.rows4, numbers.ipv4) if self._ip_version == 4 else (numbers.rows6, numbers.ipv6)
        order = np.argsort(sought)  # a search in order stays in the processor's cache
        rows, sought = rows[order], sought[order]
        entries = self._index.take(np.searchsorted(self._starts, sought, side="right") - 1)
        inside = (entries["start"] <= sought) & (sought <= entries["end"])
        spans = np.zeros(len(addresses), dtype=np.int64)  # a text's offset and length in one number
        spans[rows] = (entries["offset"].astype(np.int64) << 16 | entries["length"]) * inside
        return self._places(pl.Series(spans * public.to_numpy()))

    def _read_places(self, spans: pl.Series) -> pl.DataFrame:
        return _frame(xdb_place(self._text(*divmod(span, 1 << 16))) for span in spans.to_list())

    def _text(self, offset: int, length: int) -> str:
        if offset + length > len(self._texts):
            raise damaged(self._path)
        try:
            return self._texts[offset : offset + length].decode()
        except UnicodeDecodeError:
            raise damaged(self._path) from None


class _Mmdb:
    def __init__(self, path: Path) -> None:
        import maxminddb

        self._path, self._faults = path, (maxminddb.InvalidDatabaseError, ValueError)
        self._reader = maxminddb.open_database(path)
        self._has_ipv6 = self._reader.metadata().ip_version == 6
        self._places = Memo(self._read_places, limit=500_000)

    def find(self, addresses: pl.Series, numbers: Numbers, public: pl.Series) -> pl.DataFrame:
        covered = public if self._has_ipv6 else public & ~addresses.str.contains(":", literal=True)
        return self._places(pl.select(pl.when(covered).then(addresses)).to_series())

    def _read_places(self, addresses: pl.Series) -> pl.DataFrame:
        try:
            return _frame(mmdb_place(self._reader.get(address)) for address in addresses.to_list())
        except self._faults:
            raise damaged(self._path) from None


def versions(databases: tuple[Path, ...]) -> tuple[int | None, ...]:
    """Lets a long-running process notice an updated file."""
    return tuple(map(_changed_at, expanded(databases)))


def _changed_at(path: Path) -> int | None:
    try:
        return path.stat().st_mtime_ns
    except OSError:
        return None


@lru_cache(maxsize=2)
def _readers(databases: tuple[Path, ...], _changed: tuple[int | None, ...]) -> list[_Xdb | _Mmdb]:
    """In the order in which they are believed: ASN files for networks, and cities before mere countries."""
    files = sorted(describe(databases), key=lambda file: (file.kind != "ASN", file.kind == "country"))
    return [_reader(file.path, file.kind, _changed_at(file.path)) for file in files]


@lru_cache(maxsize=4)
def _reader(path: Path, kind: str, _changed: int | None) -> _Xdb | _Mmdb:
    """The bundled files are read once, whatever the store and whichever other file is updated."""
    return _Xdb(path) if kind.endswith("xdb") else _Mmdb(path)
