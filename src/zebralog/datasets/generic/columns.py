"""From a format's keys to a dataset's columns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import polars as pl

from zebralog.core.declaration import ENRICHED, EVERYWHERE, Dataset, LogFormat
from zebralog.core.frames import mended
from zebralog.core.model import ORIGIN_COLUMNS, REJECT_COLUMNS
from zebralog.core.settings import Settings
from zebralog.enrich.masking import Masker
from zebralog.formats.naming import column_name, plain_name, words_apart
from zebralog.formats.numbers import decimal_marks, plain_numbers
from zebralog.formats.records import KeyedRecords, nulls
from zebralog.formats.times import read_times
from zebralog.formats.values import kind_of, typed
from zebralog.native.dictionaries import per_distinct

_OWN_NAMES = (*ORIGIN_COLUMNS, *REJECT_COLUMNS, *EVERYWHERE, "time", "index")
_ISO_TIME = r"^2[01][0-9]{2}-[0-9]{2}-[0-9]{2}T[0-9:.]+(?:Z|[+-][0-9]{2}:[0-9]{2})$"
# Polars reads a pattern of fixed width eight times as fast.
_IN_UTC = {
    rf"^2[01][0-9-]{{8}}T[0-9:]{{6}}[0-5][0-9]{fraction}Z$": f"%Y-%m-%dT%H:%M:%S{pattern}Z"
    for fraction, pattern in {"": "", r"\.[0-9]{3}": ".%3f", r"\.[0-9]{6}": ".%6f"}.items()
}
_UTC = pl.Datetime("us", "UTC")


@dataclass(frozen=True)
class ColumnMap:
    time: tuple[str, ...]  # keys whose values, joined by a space, are the time
    time_format: str | None
    timezone: str
    keys: tuple[tuple[str, str], ...]  # a column and a key for it; of several, the first that has a value
    values: tuple[tuple[str, str], ...]  # a column and what it is where no key gives it
    nulls: tuple[str, ...]
    other_keys: bool
    types: tuple[tuple[str, str], ...]
    taken: frozenset[str]
    enrich: tuple[tuple[str, str], ...]
    geo_databases: tuple[Path, ...]
    masker: Masker | None = None
    decimals: tuple[tuple[str, str], ...] = ()  # a column and its decimal mark, in the file at hand

    @classmethod
    def of(cls, dataset: Dataset, format: LogFormat, settings: Settings) -> Self:
        derived = (f"{name}_{part}" for name, kind in dataset.enrich.items() for part in ENRICHED[kind])
        worked_out = (name for name, dimension in dataset.dimensions.items() if dimension.sql)
        unused = (name for name in dataset.measures if name not in dataset.columns)
        return cls(
            tuple(format.time),
            format.time_format,
            format.timezone or settings.timezone,
            tuple((name, key) for name, keys in format.keys.items() for key in keys),
            tuple(format.values.items()),
            tuple(format.nulls),
            format.other_keys,
            tuple(dataset.columns.items()),
            frozenset([*_OWN_NAMES, *derived, *worked_out, *unused]),
            tuple(dataset.enrich.items()),
            settings.geo.files,
        )

    def time_texts(self, records: KeyedRecords) -> pl.Series:
        parts = [self._given(value_of(records, key)).cast(pl.String) for key in self.time]
        return pl.select(pl.concat_str(parts, separator=" ")).to_series() if parts[1:] else parts[0]

    def times(self, texts: pl.Series) -> pl.Series:
        return read_time_texts(texts, self.timezone, self.time_format)

    def other_times(self, texts: pl.Series) -> pl.Series:
        times = read_time_texts(texts, self.timezone, None)
        return times.fill_null(self.times(texts)) if self.time_format else times

    def name_of(self, key: str) -> str:
        """`userId` is `user_id`, unless `userid` is declared."""
        joined = column_name(key, self.taken)
        return joined if any(name == joined for name, _ in self.types) else column_name(words_apart(key), self.taken)

    def texts(self, records: KeyedRecords) -> dict[str, pl.Series]:
        """By column, but for the time. Keys of one name share a column, unless a record has both."""
        found: dict[str, pl.Series] = {}
        for name, key in self.keys:
            texts = self._hidden(self._given(value_of(records, key)), key, name)
            found[name] = _either(found[name], texts) if name in found else texts
        used = {spelled(records, key) for key in [*self.time, *(key for _, key in self.keys)]}
        declared = dict(self.types)
        for key in (key for key in records.values if key not in used):
            texts = self._given(records.values[key])
            name = first = self.name_of(key)
            number = 1
            while name in found and (found[name].is_not_null() & texts.is_not_null()).any():
                name = f"{first}_{(number := number + 1)}"
            if self.other_keys or name in declared:
                texts = self._hidden(texts, key, name)
                found[name] = _either(found[name], texts) if name in found else texts
        for name, text in self.values:
            found[name] = found.get(name, nulls(len(records.index))).cast(pl.String).fill_null(text)
        return found | {name: plain_numbers(found[name], mark) for name, mark in self.decimals if name in found}

    def with_decimals(self, records: KeyedRecords, separator: str | None, declared: str | None) -> Self:
        """For a table with such records. Raises if its numbers can be read in two ways."""
        marks = decimal_marks(self.texts(records), dict(self.types), separator, declared)
        return replace(self, decimals=tuple(marks.items()))

    def kinds(self, texts: Mapping[str, pl.Series]) -> dict[str, str]:
        """A column that is not declared and has no value yet is left out."""
        declared = dict(self.types)
        kinds = {name: declared.get(name) or kind_of(name, each, self.other_times) for name, each in texts.items()}
        return {name: kind for name, kind in kinds.items() if kind}

    def made_from(self, records: KeyedRecords) -> Iterator[pl.Series]:
        texts = self.texts(records)
        for name, kind in self.kinds(texts).items():
            for column in typed(name, texts[name], kind, self.other_times):
                if mark := dict(self.enrich).get(column.name):
                    yield from self._enriched(column, mark)
                else:
                    yield self._masked(column)

    def is_secret(self, *names: str) -> bool:
        return self.masker is not None and any(name in self.masker.names for name in names)

    def _given(self, texts: pl.Series) -> pl.Series:
        if texts.dtype == pl.Int64 and not self.nulls:
            return texts
        texts = texts.cast(pl.String)
        missing = texts.is_in(["", *self.nulls]) if self.nulls else texts == ""
        return texts.clone().scatter(missing.arg_true(), None) if missing.any() else texts

    def _hidden(self, texts: pl.Series, key: str, name: str) -> pl.Series:
        """Before it gets a type, since a phone is a secret even as a number. A yes or no gives nothing away."""
        if not self.masker or not self.is_secret(key, name):
            return texts
        texts, masker = texts.cast(pl.String), self.masker
        is_telling = ~texts.str.to_lowercase().is_in(["true", "false"])
        return mended(texts, is_telling, lambda some: masker.named(some, key, name))

    def _masked(self, column: pl.Series) -> pl.Series:
        return self.masker.masked(column) if self.masker and column.dtype == pl.String else column

    def _enriched(self, column: pl.Series, mark: str) -> pl.DataFrame:
        from zebralog.enrich.geo import versions

        work = partial(_enriched, mark, self.geo_databases)
        return per_distinct(self._masked(column), work, (mark, versions(self.geo_databases)))


def _either(first: pl.Series, second: pl.Series) -> pl.Series:
    return first.cast(pl.String).fill_null(second.cast(pl.String))


def read_time_texts(texts: pl.Series, timezone: str, time_format: str | None) -> pl.Series:
    """A day alone is its first moment."""
    if time_format and time_format.endswith("%H"):  # Polars reads no hour without its minute
        return read_times(texts + ":00", timezone, f"{time_format}:%M")
    if time_format:
        return read_times(texts, timezone, time_format)
    for shape, pattern in _IN_UTC.items():
        if texts.head(1).str.contains(shape).all() and texts.str.contains(shape).all():
            return texts.str.to_datetime(pattern, time_unit="us", strict=False, cache=False).cast(_UTC)
    if texts.str.contains(_ISO_TIME).all():  # as most programs write it, and seldom twice the same
        pattern = "%Y-%m-%dT%H:%M:%S%.f%#z"
        return texts.str.to_datetime(pattern, time_unit="us", time_zone="UTC", strict=False, cache=False)
    return read_times(texts, timezone, days_alone=True)


def _enriched(mark: str, geo_databases: tuple[Path, ...], values: pl.Series) -> pl.DataFrame:
    from zebralog.enrich.addresses import clean_addresses
    from zebralog.enrich.agents import agents
    from zebralog.enrich.geo import places
    from zebralog.enrich.urls import paths, referrers

    name = values.name
    if mark == "address":
        values = clean_addresses(values)
        parts = places(values, geo_databases)
    elif mark == "agent":
        parts = agents(values)
    else:
        hosts = referrers(values)["referrer_host"]
        parts = pl.DataFrame({"host": hosts, "path": paths(values)})
    return pl.DataFrame([values.alias(name), *(parts[part].alias(f"{name}_{part}") for part in ENRICHED[mark])])


def value_of(records: KeyedRecords, key: str) -> pl.Series:
    found = spelled(records, key)
    return nulls(len(records.index)) if found is None else records.values[found]


def spelled(records: KeyedRecords, key: str) -> str | None:
    """A later file may write `User ID` for `user_id`."""
    if key in records.values:
        return key
    return next((other for other in records.values if plain_name(other) == plain_name(key)), None)
