"""The `[formats.NAME]` tables of a declaration: how each is detected, and the check of its samples."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import polars as pl

from zebralog.core.declaration import Dataset, LogFormat
from zebralog.core.errors import ZebraError, suggest
from zebralog.core.model import Format, Parser
from zebralog.core.settings import Settings
from zebralog.datasets.generic.columns import ColumnMap, read_time_texts
from zebralog.datasets.generic.parser import DeclaredParser
from zebralog.formats.naming import plain_name
from zebralog.formats.records import KeyedRecords, Reader, TooManyKeysError, lines_of
from zebralog.formats.records.delimited import Delimited
from zebralog.formats.records.json_objects import JsonObjects
from zebralog.formats.records.logfmt import Logfmt
from zebralog.formats.records.patterns import NamedGroups
from zebralog.formats.separators import SEPARATORS
from zebralog.formats.wrappers import Wrapper, unwrappings

_LOOSE_FIT = 0.9  # of a line with mostly new keys, so that a format that knows them wins
OWN_FIRST = 2  # a store's formats go before the built-in ones, and the most particular first

Maker = Callable[[Dataset, str, Settings, str], Format]


@dataclass
class DeclaredFormat(Format):
    name: str
    help: str
    dataset: str
    parser: DeclaredParser
    requires: frozenset[str]
    decimal: str | None = None

    def fit(self, sample: Sequence[str]) -> tuple[float, Parser | None]:
        fits, parser, records = self._best(sample)
        try:
            return (fits, self._with_decimals(parser, records)) if parser and records else (0, None)
        except ZebraError:
            return 0, None

    def hint(self, sample: Sequence[str]) -> tuple[str, str] | None:
        _, parser, records = self._best(sample)
        try:
            if parser and records:
                self._with_decimals(parser, records)
        except ZebraError as error:
            return error.cause, error.remedy or ""
        return None

    def unfinished(self, lines: bytes) -> int:
        if self.parser.needs_order or not self.parser.reader.joins_lines:
            return 0
        last = lines[lines.rfind(b"\n", 0, -1) + 1 : -1].decode(errors="replace")
        wrappers = [wrapper for wrapper, (text,) in unwrapped((last,)) if self.parser.reader.may_go_on(text)]
        return max((replace(self.parser, wrapper=wrapper).unfinished(lines) for wrapper in wrappers), default=0)

    def _best(self, sample: Sequence[str]) -> tuple[float, DeclaredParser | None, KeyedRecords | None]:
        best: tuple[float, DeclaredParser | None, KeyedRecords | None] = 0, None, None
        for wrapper, lines in unwrapped(tuple(sample))[: 1 if self.parser.needs_order else None]:
            if reader := self.parser.reader.fitted(lines):
                parser = replace(self.parser, reader=reader)
                try:
                    records = parser.records(lines_of(lines))
                except TooManyKeysError:
                    continue
                if (fits := self._fits(parser, records, len(lines))) > best[0]:
                    best = fits, replace(parser, wrapper=wrapper), records
        return best

    def _fits(self, parser: DeclaredParser, records: KeyedRecords, lines: int) -> float:
        columns = parser.columns
        if not self.requires <= {*map(plain_name, records.values)}:
            return 0
        fits: float = columns.times(columns.time_texts(records)).count()
        if parser.needs_order and (fits or not len(records.index)):  # a sample breaks up its records
            fits = lines if fits or len(records.skipped["header"]) == lines else 0
        known = {*dict(columns.types), *(plain_name(key) for key in [*columns.time, *dict(columns.keys).values()])}
        new = sum(not known & {plain_name(key), columns.name_of(key)} for key in records.values)
        return fits * _LOOSE_FIT if new * 2 > len(records.values) else fits

    def _with_decimals(self, parser: DeclaredParser, records: KeyedRecords) -> DeclaredParser:
        if not isinstance(parser.reader, Delimited):
            return parser
        return replace(parser, columns=parser.columns.with_decimals(records, parser.reader.separators, self.decimal))


def unwrapped(sample: tuple[str, ...]) -> list[tuple[Wrapper | None, Sequence[str]]]:
    return [(None, sample), *unwrappings(sample)]


def reader_of(format: LogFormat, dataset: Dataset) -> Reader:
    named = [key for keys in format.keys.values() for key in keys]
    read = [*format.time, *named, *format.only, *dataset.columns, *(n.removeprefix("log_") for n in dataset.columns)]
    only = None if format.other_keys else frozenset(map(plain_name, read))
    match format.kind:
        case "json":
            return JsonObjects(frozenset(named) | {*format.whole}, only)
        case "logfmt":
            return Logfmt(only)
        case "csv":
            return Delimited(format.time[0], format.separator or SEPARATORS, tuple(format.header))
        case _:
            return NamedGroups(tuple(pattern.replace("\n", "") for pattern in format.pattern))


def declared_format(dataset: Dataset, name: str, settings: Settings, encoding: str) -> DeclaredFormat:
    format = dataset.formats[name]
    if format.shape:
        raise ZebraError("there is no key 'shape' for this dataset", "give its kind: json, logfmt, csv or pattern")
    if any(kind.endswith("[]") for key, kind in dataset.columns.items() if key in format.keys or not dataset.has_rules):
        raise ZebraError("a declared format fills no column of lists", "make it a string, which holds the list as JSON")
    columns = ColumnMap.of(dataset, format, settings)
    parser = DeclaredParser(reader_of(format, dataset), columns, tuple(format.only.items()), encoding)
    requires = frozenset(map(plain_name, format.requires))
    return DeclaredFormat(
        name, format.help or f"declared as {format.kind}", dataset.name, parser, requires, format.decimal
    )


def formats_of(
    dataset: Dataset, settings: Settings, encoding: str, make: Maker, built_in: Container[str]
) -> list[Format]:
    """A store's own are checked here, and the built-in ones by the tests."""
    found = []
    for name in dataset.formats:
        try:
            found.append(make(dataset, name, settings, encoding))
            if name not in built_in:
                found[-1].precedence = OWN_FIRST + len(dataset.formats[name].requires)
                check(make(dataset, name, settings.changed({"timezone": "UTC"}), "utf-8"), dataset.formats[name])
        except ZebraError as error:
            key = ".".join(filter(None, ["formats", name, error.place]))
            raise ZebraError(f"{key}: {error.cause}", error.remedy, dataset.file) from None
    return found


def check(format: Format, declared: LogFormat) -> None:
    """An error's place is the key within the format. A time without a zone is read as UTC."""
    for key, pattern in [*(("pattern", each) for each in declared.pattern), *declared.only.items()]:
        try:
            pl.Series([""]).str.contains(pattern)
        except pl.exceptions.PolarsError as error:
            cause = next((line for line in str(error).splitlines() if line.startswith("error: ")), "error: too large")
            place = key if key == "pattern" else f"only.{key}"
            raise ZebraError(f"not a valid pattern: {cause[7:]}", "it takes no look-around", place) from None
    try:
        if declared.time_format:
            read_time_texts(pl.Series(["x"]), "UTC", declared.time_format)
    except pl.exceptions.PolarsError:
        raise ZebraError("not a valid time format", "write it as in %d/%m/%Y %H:%M:%S", "time_format") from None
    parser = None
    for at, sample in enumerate(declared.samples):
        place, (fits, parser) = f"samples.{at}", format.fit(sample.line.splitlines())
        rows = _rows(parser, sample.line) if fits and parser else []
        if not rows:
            remedy = "correct the format, its time or its time_format, or move the line to rejects"
            raise ZebraError("the line does not fit the format, or has no valid time", remedy, place)
        for name, expected in sample.expect.items():
            if name not in rows[-1]:
                raise ZebraError(f"the line gives no {name!r}", suggest(name, rows[-1]), f"{place}.expect")
            if (got := rows[-1][name]) != expected and not (got is None and expected == ""):
                shown = (each.isoformat() if isinstance(each, datetime) else repr(each) for each in (got, expected))
                raise ZebraError(" and not ".join(shown), "correct the format or the sample", f"{place}.expect.{name}")
    for at, line in enumerate(declared.rejects):
        if (fitted := parser or format.fit([line])[1]) and _rows(fitted, line):
            raise ZebraError("the line is read as a row", "narrow the format, or make it a sample", f"rejects.{at}")


def _rows(parser: Parser, text: str) -> list[dict[str, Any]]:
    parts = parser.split(f"{text.rstrip(chr(10))}\n".encode())
    return [row for each, lines in parts for row in each.parse([lines]).rows.drop("index").iter_rows(named=True)]
