"""Reads any table that has a key and columns about it."""

import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from zebralog.formats.tables.columns import column_name, narrow_type
from zebralog.formats.tables.grid import LINE, Grid, Labels, label_key
from zebralog.formats.tables.table import TOTAL, read_grid, with_rows

_NO_LABEL = re.compile(r"[\d\s.,:/+-]*\d[\d\s.,:/+-]*|[\da-fA-F:]*::[\da-fA-F:/]*")  # a number, date or address
_REMARK = r"(?i)^(?:\W+$|[*※#]\s|//|(?:notes?|source|total|注|备注|说明|[合总共]计?)\s*[:：\d])"
_NETWORK = r"^[0-9a-fA-F]*[.:][0-9a-fA-F.:]+/\d+$"


@dataclass(frozen=True)
class KeyedTable:
    grid: Grid
    rows: pl.DataFrame  # the key first, as text

    @property
    def lines(self) -> pl.Series:
        return self.grid.rows[LINE]


def read_keyed(path: Path, encoding: str, sheet: str | None, key: str | None, likely_key: str) -> KeyedTable:
    """The key's column is labelled `key`. Without one it is `likely_key`, else that of networks, else the first."""
    wanted = f"the column {key} and at least one more" if key else "the key's column and at least one more"
    grid = read_grid(path, encoding, sheet, partial(_recognise, label_key(key or likely_key), bool(key)), wanted)
    labels, at = grid.header.labels, grid.header.roles["key"]
    is_named = label_key(labels[at]) == label_key(key or likely_key)
    if not is_named:
        has_networks = (n for n in range(len(labels)) if grid.rows[str(n)].str.contains(_NETWORK).any())
        at = next(has_networks, at)
    grid = with_rows(grid, _data_rows(grid, at))
    columns: dict[str, pl.Series] = {}
    for position in dict.fromkeys([at, *range(len(labels))]):
        values, label = grid.rows[str(position)], (labels[position] or "").strip()
        if values.count() and not label and not is_named:
            cause = f"column {position + 1} has no label, so this may not be the header"
            raise grid.error(grid.header.line, cause, "name the key's column with --key")
        if label or values.count():
            name = column_name(_as_name(label), position, (), [*columns, "imported"])
            columns[name] = values if position == at else _typed(values, grid.decimal_comma)
    if len(keyless := grid.rows.filter(pl.col(str(at)).is_null())[LINE]):
        raise grid.error(keyless[0], f"the row has no {labels[at]}", "fill it in, or delete the row")
    return KeyedTable(grid, pl.DataFrame(columns))


def _typed(values: pl.Series, decimal_comma: bool) -> pl.Series:
    """A value with both marks, such as 1,250.5, shows which of them groups thousands."""
    for group, decimal in ((",", "."), (".", ","), (" \u00a0\u202f'’", ".,")):
        whole = rf"^-?[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{3}})+"
        is_grouped = values.str.contains(rf"{whole}(?:[{decimal}][0-9]+)?$").fill_null(False)
        if values.str.contains(rf"{whole}[{decimal}][0-9]+$").any():
            bare = values.str.replace_all(f"[{group}]", "").zip_with(is_grouped, values)
            if not bare.str.contains(f"[{group}]").any():
                numbers = narrow_type(bare, decimal_comma=decimal_comma or group == ".")
                return numbers if numbers.dtype.is_numeric() else values
    return narrow_type(values, decimal_comma=decimal_comma)


def _as_name(label: str) -> str:
    return f"column {label}" if label[:1].isdigit() else label


def _recognise(key: str, is_required: bool, labels: Labels) -> dict[str, int]:
    """The first row of two labels or more is the header, unless a later one starts with the key's."""
    filled = {at: text for at, label in enumerate(labels) if (text := (label or "").strip())}
    if len(filled) < 2:
        return {}
    first = min(filled)
    if (at := next((at for at, text in filled.items() if label_key(text) == key), None)) is not None:
        return {"key": at, "first": at} if at == first else {"key": at}
    is_title = filled[first].endswith((":", "：")) or filled[first].startswith(("# ", "sep="))
    return {} if is_required or is_title or _NO_LABEL.fullmatch(filled[first]) else {"key": first}


def _data_rows(grid: Grid, key_at: int) -> pl.DataFrame:
    """Any text may be a key, so only a remark that stands alone is dropped, and a total in the last row."""
    values, key = pl.exclude(LINE), pl.col(str(key_at))
    first, filled = pl.coalesce(values), pl.sum_horizontal(values.is_not_null())
    labels = (pl.col(str(at)).eq_missing(label.strip()) for at, label in enumerate(grid.header.labels) if label)
    is_remark = (filled == 1) & (key.is_null() | first.str.contains(_REMARK))
    rows = grid.rows.filter((filled > 0) & ~is_remark & ~pl.all_horizontal(labels))
    words = pl.sum_horizontal(values.str.contains(r"\p{L}"))
    return rows.filter(~((pl.col(LINE) == pl.col(LINE).max()) & first.str.contains(TOTAL) & (words == 1)))
