"""Small steps on frames, shared by the parsers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

NO_REJECTS = pl.DataFrame(schema={"index": pl.UInt32, "reason": pl.String, "raw": pl.String})


def read_lines(block: Sequence[bytes | memoryview]) -> pl.DataFrame:
    """Columns: index, raw. A line goes first, since Polars takes text that starts like a zlib stream (`x^`) for one."""
    return pl.read_lines(b"".join([b"\n", *block]), name="raw").slice(1).with_row_index()


def first_reason(checks: Mapping[str, pl.Expr]) -> pl.Expr:
    return pl.coalesce(pl.when(failed).then(pl.lit(reason)) for reason, failed in checks.items())


def count_values(values: pl.Series) -> dict[str, int]:
    return dict(values.drop_nulls().value_counts().rows())


def lie_within(numbers: pl.Series, least: int, most: int) -> bool:
    """NULLs aside."""
    ends: tuple[Any, Any] = numbers.min(), numbers.max()
    return not numbers.count() or least <= ends[0] <= ends[1] <= most


def mended(values: pl.Series, faulty: pl.Series, mend: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """The values, with `mend` applied only where `faulty` is true. For faults that are rare."""
    places = faulty.arg_true()
    return values.clone().scatter(places, mend(values.gather(places))) if len(places) else values


def one_by_one(change: Callable[[str], str | None]) -> Callable[[pl.Series], pl.Series]:
    """For `mended`: a change that Python makes to one text at a time."""
    return lambda texts: pl.Series([change(text) for text in texts.to_list()], dtype=pl.String)
