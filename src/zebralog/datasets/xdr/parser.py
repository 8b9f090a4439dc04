"""XDR lines to rows. The kernel takes the usual line; the few that it cannot are split with more care."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

import polars as pl

from zebralog.core.frames import NO_REJECTS, count_values, first_reason, read_lines
from zebralog.core.model import Block, Parsed, Parser
from zebralog.datasets.xdr.layout import HTTP, RECORD_TYPES, TAIL_TEXTS, FeedLayout
from zebralog.datasets.xdr.privacy import HOST_NAME, agent_and_type, has_landmark, mask_record, spans_columns
from zebralog.datasets.xdr.records import Records, quoted_fields, record_start, record_type
from zebralog.datasets.xdr.values import Values, first_result, tidy_text, with_access, with_devices
from zebralog.formats.fields import read_fields
from zebralog.native.dictionaries import Dictionaries, stacked

_HOST_NAME = f"^{HOST_NAME}$"
_dictionaries = Dictionaries()


@dataclass(frozen=True)
class XdrParser(Parser):
    layout: FeedLayout
    separator: str
    width: int
    plain: frozenset[str]  # the fields that seem always to hold a plain number; only speed depends on it
    witnesses: tuple[int, ...]  # the columns whose numbers show that the free text has not moved the rest
    completed_result: int | None = None
    others: tuple[Records, ...] = ()

    def parse(self, block: Block) -> Parsed:
        layout = self.layout
        unstored = {f"column {at}": at for at in self.witnesses if at not in layout.at.values()}
        positions = layout.at | layout.access | unstored | {"online_host": layout.online_host}
        types = Values(layout, self.plain).plain_types() | dict.fromkeys(unstored, pl.Int64())
        _dictionaries.trim()
        coded = {name: _dictionaries.of(name) for name in ("user_agent", "apn")}
        found = read_fields(block, self.separator, self.width, positions, {**types, **coded})
        witnesses = tuple(name for name, at in positions.items() if at in self.witnesses)
        numbers, columns = _usual_line(layout, self.plain, witnesses)
        lines = found.with_columns(numbers).select(columns)
        usual, rows = lines["usual"], lines.drop("usual")
        if usual.all():
            return Parsed(self._finished(rows), NO_REJECTS, {})
        left = read_lines(block).filter(~usual).with_columns(record_type=record_type(layout, self.separator))
        others, rejects = {}, []
        for records in self.others:
            if (is_theirs := left["record_type"].is_in(records.types).fill_null(False)).any():
                theirs, rejected = records.read(left.filter(is_theirs), layout, self.separator)
                others[records.dataset], left = with_access(theirs), left.filter(~is_theirs)
                rejects.append(rejected)
        rest = self._parse_with_care(left.drop("record_type"))
        rows = self._finished(stacked([rows.filter(usual), rest.rows]))
        return Parsed(rows, pl.concat([rest.rejects, *rejects]), rest.skipped, others)

    def mask(self, raw: pl.Expr) -> pl.Expr:
        return mask_record(raw, self.layout, self.separator, self.width)

    def _finished(self, rows: pl.DataFrame) -> pl.DataFrame:
        results = rows["result"]
        shown = first_result(int((results == 0).sum()), int((results == 3).sum()), results.count())
        code = self.completed_result if shown is None else shown
        rows = rows.with_columns(completed=pl.col("result") == pl.lit(code, pl.Int32))
        return with_devices(with_access(tidy_text(rows)))

    def _parse_with_care(self, lines: pl.DataFrame) -> Parsed:
        layout, raw, separator = self.layout, pl.col("raw"), re.escape(self.separator)
        values = Values(layout)
        code = pl.col("record_type").cast(pl.Int32, strict=False)
        starts = raw.str.count_matches(record_start(self.separator))
        skips = {
            "blank": raw.str.contains(rf'^[\s"{separator}]*$'),
            "header": (pl.col("count") >= layout.min_width)
            & ~raw.str.contains(rf'{separator}[ "]*[\d.]+[ "]*{separator}'),
        }
        reasons = {
            "its record type's declaration is broken": code.is_in(list(RECORD_TYPES)) & (code != HTTP),
            "too few columns": pl.col("count") < layout.min_width,
            "unknown record type": code.ne_missing(HTTP),
            "two records on one line": (pl.col("count") > self.width) & (starts > 1),
            "columns are out of place": pl.col("shifted"),
        }
        found = (
            self._split(lines.lazy())
            .with_columns(values.numbers())
            .with_columns(skip=first_reason(skips), reason=first_reason(reasons | values.reasons()))
            .collect()
        )
        kept = found.filter(pl.col("skip").is_null())
        return Parsed(
            kept.filter(pl.col("reason").is_null()).select("index", *values.rows()),
            kept.filter(pl.col("reason").is_not_null()).select(NO_REJECTS.columns),
            count_values(found["skip"]),
        )

    def _split(self, lines: pl.LazyFrame) -> pl.LazyFrame:
        at, fields = self.layout.at, pl.col("fields")

        def field(position: int | pl.Expr) -> pl.Expr:
            text = fields.list.get(position, null_on_oob=True).str.strip_chars()
            quoted = text.str.starts_with('"') & text.str.ends_with('"')
            inner = text.str.strip_prefix('"').str.strip_suffix('"').str.replace_all('""', '"', literal=True)
            return pl.when(quoted).then(inner).otherwise(text).replace("", None)

        def numbers_in_tail(moved: int | pl.Expr) -> pl.Expr:
            return pl.sum_horizontal(field(moved + p).str.contains(r"^\d+$") for p in self.layout.tail_numbers)

        # Surplus fields are separators inside the free text, unless this line only has more columns at its end.
        surplus = (pl.col("count") - self.width).clip(0)
        host = field(at["host"])
        in_uri = (field(surplus + self.layout.online_host) == host).fill_null(False)
        moved = pl.when(in_uri | (numbers_in_tail(surplus) >= numbers_in_tail(0))).then(surplus).otherwise(0)
        lost_one = (pl.col("count") < self.width) & (numbers_in_tail(pl.col("count") - self.width) > numbers_in_tail(0))
        gained_one = (pl.col("moved") > 0) & field(at["host"]).str.contains(r"^\d+$")
        free_text = fields.list.slice(at["host"], 7 + surplus).list.join(self.separator)
        # If they are in the URI after all, that many would have put its pieces where the numbers are read.
        reaches_numbers = (pl.col("moved") == 0) & (surplus >= at["interrupt"] - at["host"] - 1)
        uri_in_doubt = reaches_numbers & ~has_landmark(free_text, self.separator)
        named = {
            name: field(p if p <= at["host"] else pl.col("moved") + p) for name, p in (at | self.layout.access).items()
        }

        # A line that gained separators and lost its end can have any width, even the usual one.
        def holds(pattern: str, positions: Iterable[int]) -> list[pl.Expr]:
            return [field(pl.col("moved") + p).str.contains(pattern).fill_null(False) for p in positions]

        witnessed = pl.all_horizontal(True, *holds(r"^-?\d+$", self.witnesses))
        text_among_numbers = holds(r"[^\d-]", (p for p in self.layout.tail_numbers if p not in at.values()))
        number_among_texts = holds(r"^\d+$", (at["interrupt"] + distance for distance in TAIL_TEXTS))
        pushed = ~witnessed & pl.any_horizontal(*text_among_numbers, *number_among_texts)
        type_is_number = (surplus == 0) & field(at["content_type"]).str.contains(r"^\d+$").fill_null(False)
        online_host = field(self.layout.online_host)
        uri_is_whole = (online_host == field(at["host"])) | (
            witnessed & online_host.str.contains(_HOST_NAME).fill_null(True)
        )
        for name, value in agent_and_type(free_text, self.separator).items():
            in_place = pl.when(uri_is_whole & ~spans_columns(named[name], self.separator)).then(named[name])
            named[name] = pl.when(surplus == 0).then(in_place).otherwise(value)
        # Columns that were lost before it, and made up for by the URI, leave a piece of that in the host's place.
        named["host"] = pl.when(
            (online_host == host).fill_null(True) | (surplus > 0) | host.str.contains(_HOST_NAME)
        ).then(host)
        return (
            lines.with_columns(fields=self._fields(pl.col("raw")))
            .with_columns(count=fields.list.len().cast(pl.Int64))
            .with_columns(moved=moved)
            .with_columns(**named, shifted=lost_one | gained_one | pushed | uri_in_doubt | type_is_number)
            .drop("fields")
        )

    def _fields(self, raw: pl.Expr) -> pl.Expr:
        """Quotes protect a separator only where that gives the usual width. Between bars, they are just text."""
        plain = raw.str.split(self.separator)
        if self.separator == "|":
            return plain
        quoted = quoted_fields(raw, self.separator)
        return pl.when(quoted.list.len() == self.width).then(quoted).otherwise(plain)


@cache
def _usual_line(
    layout: FeedLayout, plain: frozenset[str], witnesses: tuple[str, ...]
) -> tuple[list[pl.Expr], list[pl.Expr]]:
    values = Values(layout, plain)
    usual = (
        pl.col("regular") & pl.col("record_type").eq_missing(str(HTTP)) & ~pl.any_horizontal(values.faults().values())
    )
    online_host = pl.col("online_host")
    usual &= online_host.is_null() | online_host.eq_missing(pl.col("host"))
    usual &= pl.col("content_type").cast(pl.Int64, strict=False).is_null()
    usual &= pl.all_horizontal(True, *(pl.col(name).is_not_null() for name in witnesses))
    return values.numbers(), [pl.col("index"), *values.rows(), usual.alias("usual")]
