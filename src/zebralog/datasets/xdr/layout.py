"""Where the columns of an XDR line lie, by the specification and in one feed."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import cached_property

from zebralog.core.errors import ZebraError, suggest
from zebralog.datasets.xdr.settings import XdrFeed

HTTP = 103
RECORD_TYPES = range(100, 111)
SPECIFIED_WIDTH = 76
COMMON_WIDTH = 52  # every record type starts with these columns
SEPARATORS = "|\t,;\x01"
EARLIEST_SECOND, LATEST_SECOND = 631_152_000, 4_102_444_800  # 1990 to 2100; beyond, the unit is wrong

POSITIONS = {
    "tac": 15,
    "cell_id": 16,
    "record_type": 18,
    "start_time": 19,
    "end_time": 20,
    "app_type": 22,
    "app_sub_type": 23,
    "user_ipv4": 26,
    "user_ipv6": 27,
    "user_port": 28,
    "server_ipv4": 30,
    "server_ipv6": 31,
    "server_port": 32,
    "ul_bytes": 33,
    "dl_bytes": 34,
    "ul_packets": 35,
    "dl_packets": 36,
    "ul_retrans": 39,
    "dl_retrans": 40,
    "tcp_synack_ms": 41,
    "tcp_ack_ms": 42,
    "first_request_ms": 45,
    "status": 54,
    "first_response_ms": 55,
    "last_content_ms": 56,
    "host": 58,
    "user_agent": 61,
    "content_type": 62,
    "interrupt": 67,
    "action": 71,
    "result": 72,
}
# A feed may lack these, so they never reject a line.
ACCESS_POSITIONS = {"rat": 4, "apn": 17}
# The numbers after the free text, as distances from the interrupt column.
TAIL_NUMBERS = (-2, -1, 0, 1, 4, 5, 6, 7, 8)
TAIL_TEXTS = (2, 3)  # title and keyword
# Pushed right by surplus separators, the title, keyword or other free text covers at least one of these numbers.
WITNESSES = (4, 5, 6, 8)


@dataclass(frozen=True)
class FeedLayout:
    positions: tuple[tuple[str, int], ...]
    hex: tuple[str, ...]
    ticks_per_second: int
    delay_ticks_per_ms: int
    min_width: int
    shift: int
    moved: tuple[tuple[str, int], ...]  # the columns that the feed places itself

    @classmethod
    def of(cls, name: str, feed: XdrFeed, declared: Collection[str] = ()) -> "FeedLayout":
        """`declared` are the fields of other record types, as DATASET.COLUMN."""
        place = f"zebra.toml: xdr.feeds.{name}"
        known = [*POSITIONS, *ACCESS_POSITIONS, *declared]
        for column in feed.columns:
            if column not in known:
                raise ZebraError(f"there is no column {column!r}", suggest(column, known), place)
        positions = {column: feed.columns.get(column, at + feed.shift) for column, at in POSITIONS.items()}
        last = max(positions.values())
        if feed.width is not None and feed.width <= last:
            raise ZebraError(f"width is {feed.width}, but a column lies at {last}", "correct the width", place)
        spare = SPECIFIED_WIDTH - POSITIONS["result"] if feed.columns.keys().isdisjoint(POSITIONS) else 1
        return cls(
            positions=tuple(positions.items()),
            hex=tuple(feed.hex),
            ticks_per_second={"s": 1, "ms": 10**3, "us": 10**6}[feed.time_unit],
            delay_ticks_per_ms={"ms": 1, "us": 10**3}[feed.delay_unit],
            min_width=feed.width or last + spare,
            shift=feed.shift,
            moved=tuple(feed.columns.items()),
        )

    def place_of(self, dataset: str, column: str, specified: int) -> int:
        return dict(self.moved).get(f"{dataset}.{column}", specified + self.shift)

    @cached_property
    def access(self) -> dict[str, int]:
        """Those of ACCESS_POSITIONS that the feed has room for."""
        places = {name: dict(self.moved).get(name, at + self.shift) for name, at in ACCESS_POSITIONS.items()}
        return {name: at for name, at in places.items() if 0 <= at < self.min_width and at not in self.at.values()}

    @cached_property
    def common_width(self) -> int:
        """0 if the feed has an order of its own."""
        return COMMON_WIDTH + self.shift if POSITIONS.keys().isdisjoint(dict(self.moved)) else 0

    @cached_property
    def at(self) -> dict[str, int]:
        return dict(self.positions)

    @cached_property
    def times(self) -> range:
        return range(EARLIEST_SECOND * self.ticks_per_second, LATEST_SECOND * self.ticks_per_second)

    @cached_property
    def tail_numbers(self) -> list[int]:
        return [self.at["interrupt"] + distance for distance in TAIL_NUMBERS]

    @cached_property
    def online_host(self) -> int:
        """Where the host is repeated, right after the URI. In a feed that lacks the repeat, the host itself."""
        host = self.at["host"]
        return host + 2 if self.at["user_agent"] == host + 3 else host

    @cached_property
    def witnesses(self) -> tuple[int, ...]:
        tail, action, result = self.at["interrupt"], self.at["action"], self.at["result"]
        as_specified = (action, result) == (tail + WITNESSES[0], tail + WITNESSES[1])
        return tuple(tail + distance for distance in WITNESSES) if as_specified else (action, result)
