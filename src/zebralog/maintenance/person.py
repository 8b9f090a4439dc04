"""Finds one person's rows and rejected lines in each dataset, and says what later loads must leave out."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

import polars as pl

from zebralog.core.errors import UsageError, unknown
from zebralog.core.model import ORIGIN_COLUMNS
from zebralog.core.sqltext import identifier
from zebralog.datasets import built_in_names
from zebralog.enrich.addresses import clean_addresses
from zebralog.enrich.masking import Masker
from zebralog.enrich.mentions import ADDRESS, ADDRESS_LIST, mentions, spelling
from zebralog.query.answer import Answer
from zebralog.query.filters import Filter, bind, conditions
from zebralog.query.session import Session
from zebralog.store.forgotten import (
    FREE_TEXT,
    IN_VIEW,
    MAY_HOLD_ADDRESS,
    ForgetRequest,
    Forgotten,
    Reading,
    describes_no_client,
    free_text_shapes,
    in_free_text,
    is_agent,
    spelled,
)
from zebralog.store.writer import Writer

_ADDRESSES = ("ip", "user_ip")


class Person:
    """As one dataset knows them: by the values that each of some columns may have."""

    def __init__(
        self, session: Session, dataset: str, values: dict[str, list[str]], address: str | None, is_raw: bool
    ) -> None:
        """`address` is the column that stands for `ip`. If it `is_raw`, it may have more than the address."""
        self.dataset, self._session, self._values = dataset, session, values
        self._stored = session.columns(dataset, schema="stored")
        self._identity = ("time", *session.catalog[dataset].identity)
        marked = [name for name, mark in session.catalog[dataset].enrich.items() if mark == "address"]
        names_address = not values.keys().isdisjoint([*_ADDRESSES, *marked, address])
        self._is_uncut = names_address and not session.folder.has_anonymized()
        self._is_stored = values.keys() <= self._stored.keys()
        self._has_headers = "ip" in values and "forwarded_for" in self._stored
        self._address, self._is_raw = address, is_raw
        self._is_only_in_text = is_raw and _is_only_in_text(dataset, str(address))

    def rows(self) -> pl.DataFrame:
        """With every column that decides whether a row is theirs. Rows may share a source and a line number."""
        columns, bound, tests = self._session.columns(self.dataset) | self._stored, list[object](), []
        for column, texts in self._values.items():
            whole = [] if column == self._address and self._is_only_in_text else texts
            options = conditions([Filter(column, "=", text) for text in whole], columns, "UTC", bound)
            if column == "ip" and self._has_headers:
                options.append(self._holds("forwarded_for", texts, bound, "."))
            if column == self._address and self._is_raw:
                options.append(self._holds(column, texts, bound, MAY_HOLD_ADDRESS))
                if not self._is_only_in_text:
                    options.append(self._holds(column, texts, bound, ADDRESS_LIST))
            tests.append(f"({' OR '.join(options)})")
        # The stored rows are asked if they can be, since a view may hide some.
        schema = "stored" if self._is_stored else "main"
        names = ", ".join(map(identifier, dict.fromkeys([*self._identity, *self._deciding()])))
        sql = f"SELECT {names} FROM {schema}.{self.dataset} WHERE {' AND '.join(tests)}"
        return Answer(self._session, sql, bound).frame().with_columns(pl.col("time").dt.convert_time_zone("UTC"))

    def _deciding(self) -> list[str]:
        if self._is_stored:
            return [*self._values, "forwarded_for"] if self._has_headers else [*self._values]
        return [name for name in self._stored if name in self._session.columns(self.dataset)]

    def _holds(self, column: str, addresses: list[str], bound: list[object], shape: str) -> str:
        """A test for those values of this shape that hold one of the addresses, however they spell it."""
        name = identifier(column)
        sql = f"SELECT DISTINCT {name} FROM stored.{self.dataset} WHERE regexp_matches({name}, ?)"
        texts = Answer(self._session, sql, [shape]).frame().to_series()
        found = in_free_text(texts) if shape == MAY_HOLD_ADDRESS else mentions(texts, ADDRESS)
        theirs = texts.gather(found.filter(pl.col("value").is_in(addresses))["row"])
        return f"{name} IN (SELECT unnest({bind(theirs.to_list(), bound)}::VARCHAR[]))"

    def erase_rows(self, writer: Writer, rows: pl.DataFrame) -> int:
        days, deciding, count = set(rows["time"].dt.date().unique().cast(pl.String)), self._deciding(), 0
        theirs = spelled(rows, deciding).unique().implode()
        for file in [file for file in writer.files(self.dataset) if file.day in days]:
            present = [name for name in writer.scan(file).collect_schema() if name == "time" or name in deciding]
            texts = pl.struct(present).map_batches(lambda part: spelled(part.struct.unnest(), deciding), pl.String)
            count += writer.erase(file, texts.is_in(theirs))
        return count

    def erase_rejects(self, writer: Writer) -> int:
        origin = {name: texts for name, texts in self._values.items() if name in ORIGIN_COLUMNS}
        tests = [pl.col(name).cast(pl.String).is_in(texts).fill_null(False) for name, texts in origin.items()]
        if (request := self._in_rejects()).conditions:
            named = Forgotten.of(writer.folder, [request])
            tests.append(pl.col("raw").map_batches(lambda raw: named.among_rejects(self.dataset, raw), pl.Boolean))
        return sum(writer.erase(file, pl.all_horizontal(tests)) for file in writer.files(self.dataset) if not file.day)

    def _in_rejects(self) -> ForgetRequest:
        said = [map(spelling, texts) for name, texts in self._values.items() if name not in ORIGIN_COLUMNS]
        return ForgetRequest(self.dataset, [[(n, text) for text, n in each] for each in said], None, self._is_uncut)

    def requests(self, rows: pl.DataFrame, now: datetime) -> Iterator[ForgetRequest]:
        """What later loads must leave out."""
        yield self._in_rejects()
        by_value = [
            [each for text in texts for each in self._readings(name, text)] for name, texts in self._values.items()
        ]
        if all(by_value) and self._values.keys().isdisjoint(["source_id", "line_number"]):  # those name rows
            yield ForgetRequest(self.dataset, by_value, now, self._is_uncut)
        # Unless all is as logged, each row is named too: a lookup or a setting may change what a view gives.
        if all(self._is_logged(name, text) for name, texts in self._values.items() for text in texts):
            rows = rows.filter(pl.col("time") > now)  # a server's clock or zone may be wrong
        if rows.height:
            one_by_one = [(self._identity, text) for text in spelled(rows, self._identity).unique()]
            yield ForgetRequest(self.dataset, [one_by_one], rows.select(pl.max("time")).item())

    def _readings(self, column: str, text: str) -> list[tuple[Reading, str]]:
        """How a load knows this value."""
        if column == self._address and self._is_only_in_text:
            return [(FREE_TEXT, text)]
        if self._is_logged(column, text):
            return [((column,), text), (FREE_TEXT, text)] if column == self._address else [((column,), text)]
        # The typed values that meet the condition: the one given, or a class of statuses.
        name, bound = identifier(column), list[object]()
        kind = self._session.columns(self.dataset)[column].removesuffix("[]")
        (test,) = conditions([Filter(column, "=", text)], {column: kind}, "UTC", bound)
        given = f"SELECT TRY_CAST($1 AS {kind}) AS {name}"
        statuses = f" UNION SELECT TRY_CAST(range AS {kind}) FROM range(100, 600)" if column == "status" else ""
        values = Answer(self._session, f"FROM ({given}{statuses}) WHERE {test}", bound).frame()
        return [((IN_VIEW + column,), value) for value in spelled(values, [column])]

    def _is_logged(self, column: str, text: str) -> bool:
        """Whether a parsed line has this very text in that column, unlike one that a view works out."""
        kind = "" if column in ORIGIN_COLUMNS else self._stored.get(column, "").removesuffix("[]")
        return kind == "VARCHAR" or (kind in ("INTEGER", "BIGINT") and bool(re.fullmatch("0|-?[1-9][0-9]*", text)))


def in_each_dataset(session: Session, filters: Sequence[Filter]) -> list[Person]:
    found, masker = [], Masker.of(session.folder.masking_key(), session.settings.secrets)
    for name, address, is_raw in _address_columns(session, filters):
        dataset = session.catalog[name]
        columns, values = session.columns(name), dict[str, list[str]]()
        asked = _narrowed(filters, address) if is_raw else filters
        for item in asked:
            column, texts = address if item.column == "ip" else item.column, spellings(item)
            if dataset.has_rules and columns.get(column, "").startswith("VARCHAR"):  # it may be stored as a hash
                texts += masker.hashed(pl.Series(texts)).to_list()
            if columns.get(column) == "VARCHAR" and column not in ORIGIN_COLUMNS:  # or masked
                texts += set(masker.column(pl.Series(column, texts))) - set(texts)
            values.setdefault(column, []).extend(texts)
        if asked and values.keys() <= columns.keys():
            by_address = any(item.column == "ip" for item in asked)
            found.append(Person(session, name, values, address if by_address else None, is_raw))
    if not found:
        known = {column for name in session.catalog for column in session.columns(name)}
        if missing := next((item.column for item in filters if item.column not in known), None):
            raise unknown("column", missing, sorted(known))
        raise UsageError("no dataset has all these columns", "forget by one column at a time")
    return found


def _narrowed(filters: Sequence[Filter], address: str) -> Sequence[Filter]:
    """If they also give values for the column that stands for `ip`, only those with the address meet both."""
    given = [item for item in filters if item.column == address]
    if not given or address == "ip":
        return filters
    addresses = [text for item in filters if item.column == "ip" for text in spellings(item)]
    found = mentions(pl.Series([item.value for item in given]), ADDRESS).filter(pl.col("value").is_in(addresses))
    both = [given[row] for row in found["row"]]
    return both and [*both, *(item for item in filters if item.column not in ("ip", address))]


def _address_columns(session: Session, filters: Sequence[Filter]) -> Iterator[tuple[str, str, bool]]:
    """Each dataset, with each column that `ip` may mean there, and whether it may hold more than the address."""
    by_address = any(item.column == "ip" for item in filters)
    for name, dataset in session.catalog.items():
        usual = "ip" if "ip" in session.columns(name) else "user_ip"
        marked = [column for column, mark in dataset.enrich.items() if mark == "address" and by_address]
        found = _with_addresses(session, name) if by_address else []
        if by_address and not found and usual not in session.columns(name):
            # Any will do, so that the request is kept for rows that are yet to be loaded.
            named = {item.column for item in filters}
            found = [column for column in _texts(session, name) if column not in named][:1]
        yield from ((name, column, column in found) for column in dict.fromkeys([usual, *marked, *found]))


def _with_addresses(session: Session, dataset: str) -> list[str]:
    """The stored columns with an address in free text, and in users' datasets any with an address or a list."""
    names = _texts(session, dataset)
    if dataset in built_in_names():
        names = [name for name in names if name not in _ADDRESSES]
    bound, tests = list[object](), []
    for name in names:
        shapes = free_text_shapes(name) if _is_only_in_text(dataset, name) else [MAY_HOLD_ADDRESS]
        matches = (f"regexp_matches({identifier(name)}, {bind(shape, bound)})" for shape in shapes)
        tests.append(f"bool_or({' AND '.join(matches)}) AS {identifier(name)}")
    sql = f"SELECT {', '.join(tests)} FROM stored.{dataset}"
    return [name for name, has in Answer(session, sql, bound).records()[0].items() if has] if names else []


def _is_only_in_text(dataset: str, column: str) -> bool:
    """In a user's dataset, a name such as `server` does not tell whose addresses a column holds."""
    return is_agent(column) or (dataset in built_in_names() and describes_no_client(column))


def _texts(session: Session, dataset: str) -> list[str]:
    stored = session.columns(dataset, schema="stored")
    return [name for name, kind in stored.items() if kind == "VARCHAR" and name not in ORIGIN_COLUMNS]


def spellings(item: Filter) -> list[str]:
    is_address = item.column in _ADDRESSES
    return list({item.value, *(clean_addresses(pl.Series([item.value])).drop_nulls() if is_address else ())})
