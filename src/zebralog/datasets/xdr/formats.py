"""Recognises XDR files: the specification's layout, and the feeds in the settings."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from copy import copy

from zebralog.core.declaration import Dataset
from zebralog.core.model import Format, Parser, StoreState
from zebralog.core.settings import Settings
from zebralog.datasets.xdr.layout import HTTP, RECORD_TYPES, SEPARATORS, FeedLayout
from zebralog.datasets.xdr.parser import XdrParser
from zebralog.datasets.xdr.records import Records, records_of
from zebralog.datasets.xdr.settings import XdrFeed, XdrSettings
from zebralog.datasets.xdr.values import IDS, IN_HEX, first_result, plain_ranges
from zebralog.formats.separators import guess_separator

_DECIMAL = re.compile(r"[0-9]*")
_INTEGER = re.compile(r"-?[0-9]{1,18}")
_HEX = re.compile(r"(?i)(0x)?(0?[0-9a-f]{0,7}|f{8,16})")  # an ECI has 28 bits
_LONG_HEX = re.compile(r"(?i)(0x)?(0*[0-9a-f]{0,9}|f{10,16})")  # a 5G id has 36, and as many digits as a decimal ECI
_RECORD_START = re.compile(r"[|\t,;\x01]10[0-9][|\t,;\x01]([0-9]{10}|[0-9]{13}|[0-9]{16})[|\t,;\x01][0-9]")
_MOST_SURPLUS = 100
_RECORDS_STUDIED = 9
_RECORDS_FOR_A_HABIT, _RECORDS_FOR_A_NUMBERING = 5, 10
_FEED_HELP = "add the feed to zebra.toml, under [xdr.feeds.NAME]"


def formats(settings: Settings, encoding: str, state: StoreState, *takers: Dataset) -> list[Format]:
    """`takers` are the datasets of the other record types."""
    others, feeds = records_of(takers), settings.section(XdrSettings).feeds
    own = [XdrFormat(name, "an XDR feed from zebra.toml", feed, others) for name, feed in feeds.items()]
    return [*own, XdrFormat("xdr", "China Mobile S1-U records: HTTP, DNS and other flows", XdrFeed(), others)]


class XdrFormat(Format):
    dataset = "xdr"
    _is_named = False  # by the user, so that its ids need no letter to be taken for hexadecimal

    def __init__(self, name: str, help: str, feed: XdrFeed, others: tuple[Records, ...]) -> None:
        self.name, self.help = name, help
        declared = [f"{records.dataset}.{column}" for records in others for column, *_ in records.fields]
        self._layout, self._width, self._others = FeedLayout.of(name, feed, declared), feed.width, others
        self._types = {str(code) for code in (*RECORD_TYPES, *(code for records in others for code in records.types))}

    def fit(self, sample: Sequence[str]) -> tuple[float, Parser]:
        separator, records = self._records(sample)
        at = self._layout.at
        ids = {at[key]: self._id_pattern(key, records) for key in IDS}
        fitting = [fields for fields in records if self._has_time(fields) and _has_ids(fields, ids)]
        http = [fields for fields in records if _value(fields[at["record_type"]]) == str(HTTP)]
        few = http[:: len(http) // _RECORDS_STUDIED + 1]
        width = self._width or self._likeliest_width(few)
        plain, witnesses = self._plain_fields(few, width), self._witnesses(few, width)
        completed = self._completed_result([fields for fields in http if len(fields) == width])
        return len(fitting), XdrParser(self._layout, separator, width, plain, witnesses, completed, self._others)

    def hint(self, sample: Sequence[str]) -> tuple[str, str] | None:
        _, records = self._records(sample)
        timely = [fields for fields in records if self._has_time(fields)]
        in_hex = [name for name in IDS if _is_hexadecimal([_value(fields[self._layout.at[name]]) for fields in timely])]
        # Reading on would take the ids that happen to have no letter for decimal ones.
        if set(in_hex) - set(self._layout.hex):
            return _hexadecimal_advice(in_hex)
        if not timely and self.name == "xdr":
            for line in sample:
                if (start := _RECORD_START.search(line)) and line.count(start[0][0]) > 40:
                    shift = line.count(start[0][0], 0, start.start()) + 1 - self._layout.at["record_type"]
                    unit = {10: "s", 13: "ms", 16: "us"}[len(start[1])]
                    return (
                        "this XDR feed has a layout of its own",
                        f'{_FEED_HELP}: try shift = {shift}, time_unit = "{unit}"',
                    )
        return None

    def insisted(self) -> Format:
        named = copy(self)
        named._is_named = True
        return named

    def misreading(self, rejected: Mapping[str, int]) -> tuple[str, str, str] | None:
        counts = {name: sum(rejected.get(why, 0) for why, names in IN_HEX.items() if name in names) for name in IDS}
        if not (in_hex := [name for name, count in counts.items() if count > 1]):  # one record may be damaged
            return None
        reason = next(why for why, names in IN_HEX.items() if why in rejected and in_hex[0] in names)
        cause, remedy = _hexadecimal_advice(in_hex)
        return reason, cause, remedy

    def _records(self, sample: Sequence[str]) -> tuple[str, list[list[str]]]:
        separator = guess_separator(sample, lambda lines, each: any(self._split(lines, each)), SEPARATORS)
        return (separator, list(self._split(sample, separator))) if separator else (SEPARATORS[0], [])

    def _split(self, sample: Sequence[str], separator: str) -> Iterator[list[str]]:
        at = self._layout.at
        needed = max(at["record_type"], at["start_time"], at["cell_id"], at["tac"]) + 1
        lines = (line.split(separator) for line in sample if line.count(separator) >= needed)
        return (fields for fields in lines if _value(fields[at["record_type"]]) in self._types)

    def _has_time(self, fields: list[str]) -> bool:
        time = _value(fields[self._layout.at["start_time"]])
        return 0 < len(time) < 20 and bool(_DECIMAL.fullmatch(time)) and int(time) in self._layout.times

    def _id_pattern(self, key: str, records: list[list[str]]) -> re.Pattern[str]:
        if key not in self._layout.hex:
            return _DECIMAL
        values = [_value(fields[self._layout.at[key]]) for fields in records]
        return _LONG_HEX if self._is_named or _is_hexadecimal(values) else _HEX

    def _completed_result(self, records: list[list[str]]) -> int | None:
        """For blocks that show it less clearly."""
        status, result = self._layout.at["status"], self._layout.at["result"]
        results = [_value(fields[result]) for fields in records]
        if (shown := first_result(results.count("0"), results.count("3"), sum(map(str.isdigit, results)))) is not None:
            return shown
        good = sum((_value(fields[result]), _value(fields[status])) == ("1", "200") for fields in records)
        return 1 if good >= _RECORDS_FOR_A_NUMBERING else None

    def _plain_fields(self, records: list[list[str]], width: int) -> frozenset[str]:
        regular = [fields for fields in records if len(fields) == width]

        def is_plain(name: str, usual: range) -> bool:
            texts = [fields[self._layout.at[name]] for fields in regular]
            return all(_INTEGER.fullmatch(text) and int(text) in usual for text in texts)

        # Whatever these records show, the cell is often absent, and free text often spills over the columns after it.
        plain = frozenset(name for name, usual in plain_ranges(self._layout).items() if is_plain(name, usual))
        return plain - {"tac", "cell_id", "interrupt", "action", "result"}

    def _witnesses(self, records: list[list[str]], width: int) -> tuple[int, ...]:
        """A column that this feed never fills shows nothing by being empty."""
        regular = [fields for fields in records if len(fields) == width]
        return tuple(
            at
            for at in self._layout.witnesses
            if at < width and (len(regular) < _RECORDS_FOR_A_HABIT or any(_value(fields[at]) for fields in regular))
        )

    def _likeliest_width(self, records: list[list[str]]) -> int:
        """Separators inside the free text make lines look wider, so the numbers after it decide."""
        least, tail = self._layout.min_width, self._layout.tail_numbers

        def width_of(fields: list[str]) -> int:
            widths = range(len(fields), max(least, len(fields) - _MOST_SURPLUS) - 1, -1)
            return max(widths, key=lambda width: sum(_value(fields[at - width]).isdigit() for at in tail if at < width))

        votes = Counter(width_of(fields) for fields in records if len(fields) >= least)
        return max(votes, key=lambda width: (votes[width], width), default=least)


def _hexadecimal_advice(in_hex: list[str]) -> tuple[str, str]:
    others = "".join(f'; add "{name}" only if you know it to be so too' for name in IDS if name not in in_hex)
    cause = f"this XDR feed writes {' and '.join(in_hex)} in hexadecimal"
    return cause, f"{_FEED_HELP}, with hex = {json.dumps(in_hex)}{others}"


def _has_ids(fields: list[str], patterns: dict[int, re.Pattern[str]]) -> bool:
    return all(pattern.fullmatch(_value(fields[at])) for at, pattern in patterns.items())


def _is_hexadecimal(values: list[str]) -> bool:
    """Whether letters are the column's habit, and not damage to a record or two. All-F only says "absent"."""
    ids = [value for value in values if value.strip("Ff") and (_LONG_HEX.fullmatch(value) or _DECIMAL.fullmatch(value))]
    ids = ids or list(filter(_HEX.fullmatch, filter(None, values)))
    lettered = sum(not _DECIMAL.fullmatch(value) for value in ids)
    return lettered == len(ids) > 0 or lettered > max(1, len(ids) / 10)


def _value(field: str) -> str:
    return field.strip(' "')
