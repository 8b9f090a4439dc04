"""Tracking records to enriched rows. The cookie is never read."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from zebralog.core.frames import NO_REJECTS, count_values, first_reason, mended, read_lines
from zebralog.core.model import Block, Parsed, Parser
from zebralog.enrich.addresses import clean_addresses
from zebralog.enrich.agents import agents
from zebralog.enrich.geo import places
from zebralog.enrich.urls import paths, referrers
from zebralog.formats.fields import read_fields
from zebralog.formats.times import read_times
from zebralog.native.dictionaries import per_distinct

WIDTHS = (36, 52)
POSITIONS = {
    "id": 0,
    "url": 1,
    "referrer": 2,
    "keyword": 3,
    "visitor_id": 5,
    "session_id": 10,
    "channel": 11,
    "ip": 13,
    "order_code": 16,
    "time": 17,
    "user_id": 18,
    "product_id": 21,
    "user_agent": 29,
}
_ABSENT = ("", "\\N", "null", "NULL")


@dataclass(frozen=True)
class TrackParser(Parser):
    separator: str
    width: int
    trimmed: bool  # whether the file's lines have lost their empty last fields
    timezone: str
    geo_databases: tuple[Path, ...]

    def parse(self, block: Block) -> Parsed:
        fields = read_fields(block, self.separator, self.width, POSITIONS, {})
        if not fields["regular"].all():
            ragged = ~fields["regular"]
            split = self._split(read_lines(block).filter(ragged))
            fields = pl.concat([fields.filter(~ragged), split]).sort("index")
        fields = fields.with_columns(_tidy(fields[name]) for name in POSITIONS)
        # A bare number would pass for an epoch time, though it is more likely an order code out of place.
        clocks = fields.select(pl.when(pl.col("time").str.contains(":", literal=True)).then("time")).to_series()
        fields = fields.with_columns(time=read_times(clocks, self.timezone))
        good = fields["regular"] & fields["time"].is_not_null()
        if good.all():
            return Parsed(self._enrich(fields), NO_REJECTS, {})
        rest = self._explain(read_lines(block).filter(~good))
        rejects = rest.filter(pl.col("skip").is_null()).select(NO_REJECTS.columns)
        return Parsed(self._enrich(fields.filter(good)), rejects, count_values(rest["skip"]))

    def mask(self, raw: pl.Expr) -> pl.Expr:
        """The cookie may lie anywhere in a damaged line, so keep only times, and the id and URL of a sound start."""
        field = pl.element()
        hidden = pl.when(field.is_in(_ABSENT) | field.str.contains(r"^\d+[-/]\d+[-/]\d+[ T][\d:]+$")).then(field)
        start = raw.str.extract(rf"^(\d+{self.separator}https?://[^\x01\t]*){self.separator}")
        rest = raw.str.strip_prefix(start.fill_null("")).str.split(self.separator)
        return start.fill_null("") + rest.list.eval(hidden.otherwise(pl.lit("*"))).list.join(self.separator)

    @property
    def _fewest_fields(self) -> int:
        """A line may end early only where nothing that is stored can have been cut."""
        return POSITIONS["time"] + 1 if self.trimmed else max(POSITIONS.values()) + 2

    def _split(self, lines: pl.DataFrame) -> pl.DataFrame:
        fields = pl.col("fields").list
        return lines.with_columns(fields=pl.col("raw").str.split(self.separator)).select(
            "index",
            **{name: fields.get(at, null_on_oob=True) for name, at in POSITIONS.items()},
            regular=fields.len().is_between(self._fewest_fields, self.width) | (fields.len() == max(WIDTHS)),
        )

    def _explain(self, lines: pl.DataFrame) -> pl.DataFrame:
        """Why each line is no row."""
        raw = pl.col("raw")
        count = raw.str.count_matches(self.separator, literal=True) + 1
        has_values = raw.str.contains(rf'(^|{self.separator})[ "]*(\d|https?:)')
        skips = {
            "blank": raw.str.contains(r'^[\s"\x01]*$'),
            "header": (count > POSITIONS["time"]) & ~has_values,
        }
        reasons = {
            "too few columns": count < self._fewest_fields,
            "too many columns: a separator inside a value, or two records on one line": (count > self.width)
            & (count != max(WIDTHS)),
            "time is not a valid time": pl.lit(value=True),
        }
        return lines.with_columns(skip=first_reason(skips), reason=first_reason(reasons))

    def _enrich(self, fields: pl.DataFrame) -> pl.DataFrame:
        def locate(texts: pl.Series) -> pl.DataFrame:
            addresses = clean_addresses(texts)
            return places(addresses, self.geo_databases).with_columns(ip=addresses)

        return fields.drop("regular").with_columns(
            *per_distinct(fields["ip"], locate),
            *per_distinct(fields["user_agent"], agents),
            *per_distinct(fields["referrer"], referrers),
            path=paths(fields["url"]),
        )


def _tidy(values: pl.Series) -> pl.Series:
    """NULL for absent, and without the padding and quotes that spreadsheets add."""
    text = pl.first()

    def unwrap(wrapped: pl.Series) -> pl.Series:
        inner = text.str.extract(r'^"((?:[^"]|"")*)"$').str.replace_all('""', '"', literal=True)
        return wrapped.str.strip_chars().to_frame().select(pl.coalesce(inner, text).str.strip_chars()).to_series()

    wrapped = values.str.starts_with('"') | values.str.starts_with(" ") | values.str.ends_with(" ")
    present = pl.all_horizontal(text != absent for absent in _ABSENT)
    return mended(values, wrapped, unwrap).to_frame().select(pl.when(present).then(text)).to_series()
