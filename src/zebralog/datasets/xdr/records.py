"""Records of other types than HTTP: the columns that all types have, and those that their dataset declares."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import polars as pl

from zebralog.core.declaration import Dataset, RecordField
from zebralog.core.frames import first_reason
from zebralog.datasets.xdr.layout import COMMON_WIDTH, POSITIONS, FeedLayout
from zebralog.datasets.xdr.privacy import ADDRESS
from zebralog.datasets.xdr.values import NO_ADDRESS, Values, all_f

_COMMON = frozenset(name for name, at in POSITIONS.items() if at < COMMON_WIDTH)
_ADDRESSES = ("user_ipv4", "user_ipv6", "server_ipv4", "server_ipv6")
_TYPES = {"integer": pl.Int32(), "long": pl.Int64(), "double": pl.Float64()}


@dataclass(frozen=True)
class Records:
    """The record types that one dataset takes."""

    dataset: str
    types: tuple[int, ...]
    fields: tuple[tuple[str, str, RecordField], ...]  # each with its column's name and type

    def read(self, lines: pl.DataFrame, layout: FeedLayout, separator: str) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Rows and rejects, from lines with an index, raw and record_type."""
        values = Values(layout, only=_COMMON)
        own = {f"{name}$": layout.place_of(self.dataset, name, field.at) for name, _, field in self.fields}
        at = {name: layout.at[name] for name in _COMMON - {"record_type"}} | layout.access | own
        reasons = {
            "too few columns": pl.col("count") < max(max(at.values()) + 1, layout.common_width),
            "two records on one line": pl.col("raw").str.count_matches(record_start(separator)) > 1,
            "columns are out of place": pl.any_horizontal(_is_no_address(pl.col(name)) for name in _ADDRESSES),
        }
        columns = {name: _value(pl.col(f"{name}$"), kind, field) for name, kind, field in self.fields}
        found = (
            lines.lazy()
            .with_columns(fields=_fields(separator))
            .with_columns(count=pl.col("fields").list.len(), **{name: _field(place) for name, place in at.items()})
            .with_columns(values.numbers())
            .select(
                "index",
                "raw",
                "record_type",
                *values.rows(),
                first_reason(reasons | values.reasons() | dict(self._faults())).alias("reason"),
                **columns,
            )
            .collect()
        )
        is_good = found["reason"].is_null()
        return found.drop("raw", "reason").filter(is_good), found.select("index", "reason", "raw").filter(~is_good)

    def _faults(self) -> Iterator[tuple[str, pl.Expr]]:
        for name, kind, field in self.fields:
            text = pl.col(f"{name}$")
            if kind != "string":
                is_given = text.is_not_null() & ~text.is_in(_absent(field))
                yield f"{name} is not a valid number", is_given & _value(text, kind, field).is_null()
            elif field.holds == "address":
                yield f"{name} is not a valid address", _is_no_address(_value(text, kind, field))


def records_of(datasets: Sequence[Dataset]) -> tuple[Records, ...]:
    """A store's own dataset comes after the built-in ones, and takes its types from them."""
    declared = {dataset.name: (dataset.records, dataset.columns) for dataset in datasets if dataset.records}
    takers = {code: name for name, (records, _) in declared.items() for code in records.types}
    return tuple(
        Records(
            name,
            tuple(code for code, taker in takers.items() if taker == name),
            tuple((column, columns[column], field) for column, field in records.fields.items()),
        )
        for name, (records, columns) in declared.items()
    )


def record_type(layout: FeedLayout, separator: str) -> pl.Expr:
    gap = re.escape(separator)
    found = pl.col("raw").str.extract(rf'^(?:[^{gap}]*{gap}){{{layout.at["record_type"]}}}[ "]*(\d+)[ "]*(?:{gap}|$)')
    return found.cast(pl.Int32, strict=False)


def record_start(separator: str) -> str:
    gap = rf'[ "]*{re.escape(separator)}[ "]*'
    return rf"{gap}1\d\d{gap}\d{{10,16}}{gap}\d{{10,16}}{gap}"


def _fields(separator: str) -> pl.Expr:
    """Between bars, quotes are just text."""
    return pl.col("raw").str.split(separator) if separator == "|" else quoted_fields(pl.col("raw"), separator)


def quoted_fields(raw: pl.Expr, separator: str) -> pl.Expr:
    """A separator between quotes is part of its field."""
    gap = re.escape(separator)
    ended = (raw + separator).str.extract_all(rf'(?: *"(?:[^"]|"")*"\s*|[^{gap}]*){gap}')
    return ended.list.eval(pl.element().str.strip_suffix(separator))


def _field(position: int) -> pl.Expr:
    return pl.col("fields").list.get(position, null_on_oob=True).str.strip_chars(' \t\r"').replace("", None)


def _value(text: pl.Expr, kind: str, field: RecordField) -> pl.Expr:
    if kind != "string":
        return pl.when(~text.is_in(_absent(field))).then(text).cast(_TYPES[kind], strict=False)
    if field.holds == "address":
        first = text.str.extract(r"^([^,; ]*)")
        return pl.when(~first.is_in(NO_ADDRESS)).then(first)
    # A name in a query may end in the root's dot, and its case means nothing.
    return text.str.to_lowercase().str.replace(r"(.)\.$", "$1") if field.holds == "domain" else text


def _absent(field: RecordField) -> list[str]:
    return [str(all_f(8 * size)) for size in (1, 2, 4, 8) if size >= field.bytes]


def _is_no_address(text: pl.Expr) -> pl.Expr:
    """Some feeds write 0 or all-F for the version that a record does not use."""
    return ~text.str.contains(rf"^(?:{ADDRESS}|[[:xdigit:]:]*:[\d.]+|0|[fF]+)$").fill_null(True)
