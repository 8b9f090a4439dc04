"""From an XDR line's fields to checked, typed values."""

from dataclasses import dataclass

import polars as pl

from zebralog.core.frames import mended
from zebralog.datasets.xdr.layout import POSITIONS, FeedLayout
from zebralog.enrich.agents import agents
from zebralog.native.dictionaries import per_distinct


def all_f(bits: int) -> int:
    return (1 << bits) - 1


_BYTE, _SHORT, _WORD = map(all_f, (8, 16, 32))
_DELAYS = ("tcp_synack_ms", "tcp_ack_ms", "first_request_ms", "first_response_ms", "last_content_ms")
_COUNTERS = ("ul_bytes", "dl_bytes", "ul_packets", "dl_packets", "ul_retrans", "dl_retrans")
# All-F, at the column's own size, means absent: 65535 is no TAC, but it is a number of bytes.
_ABSENT = {
    "tac": (_SHORT, all_f(24), _WORD),
    **dict.fromkeys(("app_type", "app_sub_type", "user_port", "server_port", "status"), (_SHORT, _WORD)),
    "cell_id": tuple(map(all_f, (28, 32, 36, 40))),  # an ECI or a 5G id, in as many bits or in whole bytes
    **dict.fromkeys(_COUNTERS + _DELAYS, (_WORD,)),
    **dict.fromkeys(("interrupt", "action", "result"), (_BYTE, _SHORT, _WORD)),
}
_LONG = {"start_time", "end_time", "cell_id", *_COUNTERS, *_DELAYS}
_MOST_BYTES = 2**44  # far beyond one transfer, and sums still fit 64 bits
_MOST = {"cell_id": all_f(36), "ul_bytes": _MOST_BYTES, "dl_bytes": _MOST_BYTES}
_NO_CELL = [str(all_f(64)), "f" * 16, "F" * 16]  # too long for a number
IDS = ("tac", "cell_id")
# Why a record is rejected whose ids, in these columns, have letters that the feed's layout does not expect.
IN_HEX = {
    f"{' and '.join(names)} in hexadecimal, where decimal was expected": names for names in (IDS, IDS[:1], IDS[1:])
}
_NO_TIME = ["0", str(2**64 - 1)]
NO_ADDRESS = ["255.255.255.255", "0.0.0.0", "::", ":".join(["ffff"] * 8), ":".join(["FFFF"] * 8)]


def plain_ranges(layout: FeedLayout) -> dict[str, range]:
    """For each numeric field, the values that need no second look."""
    ranges = {name: range(-1 if name == "status" else 0, absent[0]) for name, absent in _ABSENT.items()}
    return {"start_time": layout.times, "end_time": layout.times} | ranges


@dataclass(frozen=True)
class Values:
    """Expressions over a frame of fields, which are text but for the `plain` ones, read as numbers already."""

    layout: FeedLayout
    plain: frozenset[str] = frozenset()
    only: frozenset[str] = frozenset(POSITIONS)  # the fields that the record type has

    def plain_types(self) -> dict[str, pl.DataType]:
        return {name: pl.Int64() if name in _LONG else pl.Int32() for name in self.plain}

    def numbers(self) -> list[pl.Expr]:
        """Each numeric field as a number, NULL where it is none. `faults` and `rows` read these."""

        def read(name: str) -> pl.Expr:
            if name in self.layout.hex:
                return pl.col(name).str.to_lowercase().str.strip_prefix("0x").str.to_integer(base=16, strict=False)
            return pl.col(name) if name in self.plain else pl.col(name).cast(pl.Int64, strict=False)

        return [read(name).alias(f"{name}#") for name in plain_ranges(self.layout) if name in self.only]

    def faults(self) -> dict[str, pl.Expr]:
        """By reason. A plain field is at fault whenever it is not plain, since its text is gone."""
        found = {}
        for name, usual in plain_ranges(self.layout).items():
            if name not in self.only:
                continue
            number, text = _number(name), pl.col(name)
            if name in self.plain or name == "start_time":
                valid = number.is_between(usual.start, usual.stop - 1)
            elif name == "end_time":
                valid = number.is_between(usual.start, usual.stop - 1) | text.is_null() | text.is_in(_NO_TIME)
            else:
                most = _MOST.get(name, _WORD if name in _LONG else 2**31 - 1)
                valid = number.is_between(usual.start, most) | (number == _ABSENT[name][-1]) | text.is_null()
                valid = valid | text.is_in(_NO_CELL) if name == "cell_id" else valid
            found[f"{name} is not a valid {'time' if name.endswith('time') else 'number'}"] = ~valid.fill_null(False)
        return found

    def reasons(self) -> dict[str, pl.Expr]:
        """The faults, of which the one that casts doubt on other records comes first."""

        def is_hexadecimal(name: str) -> pl.Expr:
            text = pl.col(name)
            is_id = text.str.contains(r"(?i)^(?:0x)?0*[0-9a-f]{1,9}$") & ~text.str.contains(r"^(?:[0-9]+|[fF]+)$")
            return is_id.fill_null(False)

        unexpected = {reason: names for reason, names in IN_HEX.items() if set(names).isdisjoint(self.layout.hex)}
        return {
            reason: pl.all_horizontal(map(is_hexadecimal, names)) for reason, names in unexpected.items()
        } | self.faults()

    def rows(self) -> list[pl.Expr]:
        """`tidy_text` and `with_access` finish these."""
        return [
            self._time("start_time").alias("time"),
            pl.when(_number("end_time") > 0).then(self._time("end_time")).alias("end_time"),
            *(self._integer(name) for name in _ABSENT if name in self.only),
            _address("user"),
            _address("server"),
            *(pl.col(name) for name in ("host", "user_agent", "content_type") if name in self.only),
            *map(pl.col, self.layout.access),
        ]

    def _time(self, name: str) -> pl.Expr:
        return (_number(name) * (10**6 // self.layout.ticks_per_second)).cast(pl.Datetime("us", "UTC"))

    def _integer(self, name: str) -> pl.Expr:
        value, ticks = _number(name), self.layout.delay_ticks_per_ms
        if name not in self.plain:
            value = pl.when(pl.all_horizontal(value != absent for absent in _ABSENT[name])).then(value)
        if name in _DELAYS and ticks > 1:
            value = (value + ticks // 2) // ticks
        return (value if name in _LONG else value.cast(pl.Int32, strict=False)).alias(name)


def first_result(zeros: int, threes: int, records: int) -> int | None:
    """Feeds number completed, failed and unknown from 0 or from 1. A stray 0 shows nothing."""
    return 0 if zeros * 20 > records else 1 if threes > zeros else None


def tidy_text(rows: pl.DataFrame) -> pl.DataFrame:
    """Neither the host nor the content type may be a URI or a cookie that slipped out of its column."""

    def tidy_hosts(hosts: pl.Series) -> pl.Series:
        return hosts.str.strip_chars().str.to_lowercase().str.extract("^([^/?=]+)$")

    kinds = rows["content_type"].unique()
    strays = kinds.filter(kinds.str.contains(r"^(?:[^/=]*=|/|[a-z]+://)"))
    if len(strays):
        rows = rows.with_columns(pl.col("content_type").replace(strays, None))
    return rows.with_columns(mended(rows["host"], rows["host"].str.contains(r"[A-Z/?= \t]"), tidy_hosts))


def with_access(rows: pl.DataFrame) -> pl.DataFrame:
    """Both columns lie near a subscriber's ids, so only what looks like a code or a name is kept."""

    def apns(texts: pl.Series) -> pl.DataFrame:
        names = texts.str.strip_chars().str.extract(r"^([[:alnum:]][\w.-]*)$")
        return pl.select(apn=pl.when(~names.str.contains(r"\d{10}|^[\d.]+$|^[fF]+$")).then(names))

    if "apn" in rows.columns:
        rows = rows.with_columns(per_distinct(rows["apn"], apns, "apns"))
    rat = pl.col("rat").cast(pl.Int32, strict=False)
    return rows.with_columns(pl.when(rat.is_between(0, _BYTE - 1)).then(rat)) if "rat" in rows.columns else rows


def with_devices(rows: pl.DataFrame) -> pl.DataFrame:
    """Many feeds have no agents, and need not wait for their patterns to be compiled."""

    def devices(distinct: pl.Series) -> pl.DataFrame:
        return agents(distinct).select("device", "os")

    return (
        rows.with_columns(per_distinct(rows["user_agent"], devices, "devices")) if rows["user_agent"].count() else rows
    )


def _number(name: str) -> pl.Expr:
    return pl.col(f"{name}#")


def _address(end: str) -> pl.Expr:
    versions = pl.col(f"{end}_ipv4"), pl.col(f"{end}_ipv6")
    return pl.coalesce(pl.when(~text.is_in(NO_ADDRESS)).then(text) for text in versions).alias(f"{end}_ip")
