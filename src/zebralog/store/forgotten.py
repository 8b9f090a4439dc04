"""Who is to stay forgotten, kept in `state.db` as keyed hashes, and which rows and rejected lines are theirs."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from hashlib import blake2s
from typing import Self, cast

import polars as pl
import polars.selectors as cs

from zebralog.core.model import ORIGIN_COLUMNS
from zebralog.enrich.addresses import versions_hidden
from zebralog.enrich.mentions import ADDRESS, ADDRESS_LIST, mentions
from zebralog.store.folder import Folder
from zebralog.store.sqlite import has_table

# One row for each value that meets a condition. `reading` is JSON: a row's columns, or a length for `mentions`.
_TABLE = """
CREATE TABLE IF NOT EXISTS forgotten (
    request INTEGER NOT NULL, dataset TEXT NOT NULL, until_us INTEGER, is_uncut INTEGER NOT NULL,
    conditions INTEGER NOT NULL, condition INTEGER NOT NULL, reading TEXT NOT NULL, hash INTEGER NOT NULL)
"""
_COLUMNS = {
    "request": pl.Int64,
    "dataset": pl.String,
    "until_us": pl.Int64,
    "is_uncut": pl.Int64,
    "conditions": pl.Int64,
    "condition": pl.Int64,
    "reading": pl.String,
    "hash": pl.Int64,
}

FREE_TEXT = ("*",)  # the reading of every address in a row's free text
IN_VIEW = "="  # before a column's name: its value as the dataset's view has it
MAY_HOLD_ADDRESS = r"[0-9]\.[0-9]+\.[0-9]+\.[0-9]|::|(?::[0-9A-Fa-f]+){7}|%(?:2[Ee]|3[0-9Aa])"
_SERVERS_AND_VERSIONS = re.compile(r"version|server|upstream|^(?:host|referrer_host|domain|answer_ip)$")
_AGENTS = re.compile(r"agent|^ua$")
_WORDS_OR_PARAMETERS = r"\pL:? | \pL+(?: |$)|=|%3[Dd]"
_URL_HOST = r"(?i)https?://[^/?#\s\"']*"

Reading = tuple[str, ...] | int
Condition = Sequence[tuple[Reading, str]]  # any of these values meets it


@dataclass(frozen=True)
class ForgetRequest:
    """The rows of a dataset, up to a time, that meet every condition; without a time, its rejected lines."""

    dataset: str
    conditions: Sequence[Condition]
    until: datetime | None = None
    is_uncut: bool = False  # it names one client, and not the network that anonymising spells the same


@dataclass(frozen=True, eq=False)
class Forgotten:
    """It can be sent to another machine."""

    key: bytes = field(repr=False)
    hashes: pl.DataFrame = field(repr=False)
    anonymizing: bool = False

    @classmethod
    def read(cls, folder: Folder, anonymizing: bool = False) -> Self | None:
        """None if nobody is."""
        with folder.state() as db:
            if not has_table(db, "forgotten"):
                return None
            rows = db.execute("SELECT * FROM forgotten").fetchall()
        return cls(_key(folder), pl.DataFrame(rows, _COLUMNS, orient="row"), anonymizing)

    @classmethod
    def of(cls, folder: Folder, requests: Iterable[ForgetRequest]) -> Self:
        key, rows = _key(folder), list[tuple[object, ...]]()
        for number, request in enumerate(requests, 1):
            until_us = request.until and round(request.until.timestamp() * 1e6)
            shared = number, request.dataset, until_us, int(request.is_uncut), len(request.conditions)
            for index, condition in enumerate(request.conditions):
                rows += [(*shared, index, json.dumps(reading), _hash(key, value)) for reading, value in condition]
        return cls(key, pl.DataFrame(rows, _COLUMNS, orient="row"))

    def keep(self, folder: Folder) -> None:
        with folder.state() as db:
            db.execute("BEGIN IMMEDIATE")
            db.execute(_TABLE)
            (last,) = db.execute("SELECT coalesce(max(request), 0) FROM forgotten").fetchone()
            rows = self.hashes.with_columns(pl.col("request") + last).iter_rows()
            db.executemany("INSERT INTO forgotten VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def beyond(self, other: Self | None) -> Self:
        """The requests that the other lacks."""
        if not other:
            return self
        new = self.hashes.join(other.hashes, [*_COLUMNS][1:], "anti", nulls_equal=True)
        return replace(self, hashes=self.hashes.join(new, "request", "semi"))

    def by_view(self) -> Self:
        """The requests that name a view's column."""
        named = pl.col("reading").str.starts_with(f'["{IN_VIEW}')
        return replace(self, hashes=self.hashes.filter(named.any().over("request")))

    def until(self, dataset: str) -> datetime | None:
        """The last moment that a request covers."""
        last = self.hashes.filter(dataset=dataset).select(pl.max("until_us").cast(pl.Datetime("us", "UTC")))
        return cast("datetime | None", last.item())

    def as_stored(self) -> Self:
        """For rows whose addresses may have been cut, where 192.0.2.0 stands for its neighbours too."""
        return replace(self, hashes=self.hashes.filter(is_uncut=0)) if self.anonymizing else self

    @property
    def last_request(self) -> int:
        return int(self.hashes.select(pl.max("request")).item() or 0)

    def columns(self, dataset: str) -> set[str]:
        """Those by which its rows are known."""
        readings = self.hashes.filter(dataset=dataset).drop_nulls("until_us")["reading"].unique()
        return {column for reading in readings for column in json.loads(reading)}

    def among_rows(self, dataset: str, rows: pl.DataFrame) -> pl.Series:
        hashes = self.hashes.filter(dataset=dataset).drop_nulls("until_us")
        times = rows["time"].dt.epoch("us")
        hashes = hashes.filter(pl.col("until_us") >= pl.lit(times.min(), pl.Int64))  # so new rows cost nothing
        met = self._met(hashes, rows)
        return _flags(rows.height, met.filter(times.gather(met["row"]) <= met["until_us"]))

    def among_rejects(self, dataset: str, raw: pl.Series) -> pl.Series:
        hashes = self.hashes.filter(pl.col("until_us").is_null(), dataset=dataset)
        return _flags(len(raw), self._met(hashes, raw.to_frame("raw")))

    def _met(self, hashes: pl.DataFrame, frame: pl.DataFrame) -> pl.DataFrame:
        """Each row of the frame with each request whose conditions it all meets."""
        hits = [hashes.clear().with_columns(row=pl.lit(0, pl.UInt32))]
        for (reading,), sought in hashes.group_by("reading") if frame.height else ():
            found = _values(frame, json.loads(reading))
            distinct = found.select("value").unique()
            known = pl.Series([_hash(self.key, value) for value in distinct["value"].to_list()], dtype=pl.Int64)
            hits.append(sought.join(distinct.with_columns(hash=known), "hash").join(found, "value").drop("value"))
        met = pl.concat(hits).group_by("row", "request", "until_us", "conditions").agg(pl.col("condition").n_unique())
        return met.filter(pl.col("condition") == pl.col("conditions"))


def spelled(rows: pl.DataFrame, columns: Sequence[str]) -> pl.Series:
    """These columns of each row as one text. A column that is missing is empty."""

    def text(name: str) -> pl.Expr:
        kind, column = rows.schema.get(name), pl.col(name)
        if kind == pl.List:
            return column.cast(pl.List(pl.String)).list.join("\1")
        return (column.dt.epoch("us") if kind == pl.Datetime else column if kind else pl.lit(None)).cast(pl.String)

    joined = pl.concat_str([text(name).fill_null("") for name in columns], separator="\0")
    return rows.with_columns(joined.alias("\0"))["\0"]


def is_agent(column: str) -> bool:
    return bool(_AGENTS.search(column))


def describes_no_client(column: str) -> bool:
    """Whether a value that is only an address is a server's, and so in everybody's rows, or else a version."""
    return bool(_SERVERS_AND_VERSIONS.search(column))


def free_text_shapes(column: str) -> list[str]:
    """The patterns that a value of this column matches if it may be a text that names a person's address."""
    return [MAY_HOLD_ADDRESS, _WORDS_OR_PARAMETERS] if describes_no_client(column) else [MAY_HOLD_ADDRESS]


def in_free_text(texts: pl.Series) -> pl.DataFrame:
    """Columns `row` and `value`: each text's addresses, but for the hosts of URLs and the versions of software."""
    rows = texts.cast(pl.String).to_frame("text").with_row_index("row")
    rows = rows.filter(pl.col("text").str.contains(shape) for shape in free_text_shapes(texts.name))
    distinct = rows["text"].unique()
    searched = versions_hidden(distinct) if is_agent(texts.name) or "version" in texts.name else distinct
    found = mentions(searched.str.replace_all(_URL_HOST, " "), ADDRESS)
    return rows.join(found.select("value", text=distinct.gather(found["row"])), "text").select("row", "value")


def _values(frame: pl.DataFrame, reading: list[str] | int) -> pl.DataFrame:
    """Columns `row` and `value`. A list has one for each item, and `ip` also for each address that was forwarded."""
    if isinstance(reading, int):
        return mentions(frame["raw"], reading)
    if tuple(reading) == FREE_TEXT:
        texts = frame.select(cs.string() | cs.categorical() | cs.enum()).drop(ORIGIN_COLUMNS, strict=False)
        nothing = pl.DataFrame(schema={"row": pl.UInt32, "value": pl.String})
        return pl.concat([nothing, *map(in_free_text, texts)])
    frame = frame.select(pl.int_range(pl.len(), dtype=pl.UInt32).alias("\0row"), pl.all())
    if len(reading) == 1 and frame.schema.get(reading[0]) == pl.List:
        frame = frame.select("\0row", *reading).explode(reading, empty_as_null=False)
    found = pl.DataFrame({"row": frame["\0row"], "value": spelled(frame, reading)})
    if len(reading) == 1:  # an address may have a port, or be one of a list
        listed = found.filter(pl.col("value").str.contains(ADDRESS_LIST) & ~pl.col("value").str.contains(r"^[0-9.]+$"))
        inside = mentions(listed["value"], ADDRESS)
        found = pl.concat([found, inside.with_columns(row=listed["row"].gather(inside["row"]))])
    if reading == ["ip"] and "forwarded_for" in frame.schema and frame["forwarded_for"].count():
        return pl.concat([found, mentions(frame["forwarded_for"], ADDRESS)])
    return found


def _flags(count: int, met: pl.DataFrame) -> pl.Series:
    return pl.int_range(count, dtype=pl.UInt32, eager=True).is_in(met["row"].implode())


def _key(folder: Folder) -> bytes:
    """Its own, so that a hash here matches none in the tables."""
    return blake2s(key=folder.masking_key(), person=b"forget").digest()


def _hash(key: bytes, value: str) -> int:
    return int.from_bytes(blake2s(value.encode(), digest_size=8, key=key).digest(), signed=True)
