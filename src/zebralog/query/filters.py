"""Conditions such as `status>=500`, and their SQL. Values are always bound, never spliced in."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

from zebralog.core.errors import UsageError, unknown
from zebralog.core.sqltext import identifier
from zebralog.query.extra_columns import DECIMAL, converted
from zebralog.query.times import moment

_CONDITION = re.compile(r"\s*([^=!<>~*]+?)\s*(!?\*?[=~]|>=|<=|>|<)(.*)", re.DOTALL)
_JOINT = re.compile(r"\s*(!?)\((.*)\)\s*", re.DOTALL)
_PART = re.compile(r'(?:"[^"]*"|[^&])+')
_QUOTED = re.compile(r'"(?:[^"]|"")*"' r"|'(?:[^']|'')*'")
_OTHER_TYPES = re.compile(r"ENUM\(.*\)|TIME|UUID")  # that a dimension's SQL may give
_WILDCARD = re.compile(r"\\[*?\\]|.", re.DOTALL)
_CLASS = re.compile("[1-5]xx", re.IGNORECASE)  # of HTTP statuses
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

IN_REPORT = "in_report"  # in brackets, `in_report=NAME` stands for the `where` of that report

Where = str | Iterable[str] | Mapping[str, object]


@dataclass(frozen=True)
class Filter:
    """One condition; or several as one, `(a=1 & b=2)`, whose opposite `!(a=1 & b=2)` lacks just the rows with both."""

    column: str
    operator: str
    value: str  # empty stands for absent
    is_empty_text: bool = False  # written "", which is a value
    among: tuple["Filter", ...] = ()  # the conditions before the last. With any, the operator is = or !=
    sql: str = field(default="", compare=False)  # of IN_REPORT, once `as_stored` has looked it up
    sql_columns: tuple[str, ...] = field(default=(), compare=False)

    @classmethod
    def read(cls, text: str) -> "Filter":
        if joint := _JOINT.fullmatch(text):
            *among, last = map(cls._read_one, _PART.findall(joint[2]) or [""])
            if last.operator != "=":
                raise UsageError(f"cannot read the condition {text!r}", "in brackets, end with COLUMN=VALUE")
            return replace(last, operator=f"{joint[1]}=", among=tuple(among))
        return cls._read_one(text)

    @classmethod
    def _read_one(cls, text: str) -> "Filter":
        if not (found := _CONDITION.fullmatch(text)):
            raise UsageError(
                f"cannot read the condition {text!r}", "write COLUMN=VALUE, or use != > >= < <= ~ !~ *= !*= *~ !*~"
            )
        if _QUOTED.fullmatch(value := found[3].strip()):
            return cls(found[1].lower(), found[2], value[1:-1].replace(value[0] * 2, value[0]), len(value) == 2)
        return cls(found[1].lower(), found[2], value)

    @classmethod
    def equal(cls, column: str, value: object) -> "Filter":
        text = "" if value is None else str(value).lower() if isinstance(value, bool) else str(value)
        return cls(column, "=", text, value == "")

    @property
    def parts(self) -> tuple["Filter", ...]:
        return (*self.among, replace(self, operator="=", among=())) if self.among else (self,)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(part.column for part in self.parts)

    @property
    def tested(self) -> list[str]:
        """The columns that it reads."""
        return [column for part in self.parts for column in (part.sql_columns if part.sql else [part.column])]

    def __str__(self) -> str:
        if not self.among:
            return self._written()
        joined = " & ".join(part._written('&"') for part in self.parts)
        return f"{self.operator[:-1]}({joined})"

    def _written(self, special: str = "") -> str:
        value = self.value
        runs_on = value.startswith("=") and self.operator in ("<", ">")
        if self.is_empty_text or runs_on or value != value.strip() or _QUOTED.fullmatch(value) or {*special} & {*value}:
            value = '"{}"'.format(value.replace('"', '""'))
        return f"{self.column}{self.operator}{value}"


def read_filters(where: Where) -> list[Filter]:
    if not isinstance(where, Mapping):
        return [Filter.read(text) for text in ([where] if isinstance(where, str) else where)]
    return [
        Filter(column, "=", "" if value is None else str(value))
        for column, values in where.items()
        for value in (values if isinstance(values, list | tuple | set) else [values])
    ]


def conditions(filters: Iterable[Filter], types: Mapping[str, str], timezone: str, values: list[object]) -> list[str]:
    """SQL conditions that must all hold; `values` gets what they bind. Several `=`, or `*=`, on a column mean any."""
    groups: dict[object, list[str]] = defaultdict(list)
    for item in filters:
        for column in (column for column in item.tested if column not in types):
            raise unknown("column", column, types)
        sql = " AND ".join(part.sql or _condition(part, types[part.column], timezone, values) for part in item.parts)
        if item.among:
            sql = f"({sql}) IS {'NOT ' * (item.operator == '!=')}TRUE"
        groups[(item.columns, item.operator) if item.operator in ("=", "*=") else item].append(sql)
    return [f"({' OR '.join(group)})" for group in groups.values()]


def bind(value: object, values: list[object]) -> str:
    values.append(value)
    return f"${len(values)}"


def _condition(item: Filter, kind: str, timezone: str, values: list[object]) -> str:
    column, operator = identifier(item.column), item.operator
    if "*" in operator:
        pattern = bind(_checked(_of_wildcards(item.value) if operator.endswith("=") else item.value), values)
        if kind.endswith("[]"):
            found = f"list_bool_or([regexp_matches(item::VARCHAR, {pattern}) FOR item IN {column}])"
        else:
            found = f"regexp_matches({column}::VARCHAR, {pattern})"
        return f"{found} IS {'NOT ' * operator.startswith('!')}TRUE"
    if operator.endswith("~"):
        found = f"coalesce(contains(lower({column}::VARCHAR), lower({bind(item.value, values)})), false)"
        return found if operator == "~" else f"NOT {found}"
    if not item.value and not item.is_empty_text and operator in ("=", "!="):
        return f"{column} IS {'NULL' if operator == '=' else 'NOT NULL'}"
    if item.column == "status" and kind != "VARCHAR" and operator in ("=", "!=") and _CLASS.fullmatch(item.value):
        return f"{column} // 100 {'=' if operator == '=' else 'IS DISTINCT FROM'} {bind(int(item.value[0]), values)}"
    if kind == "VARCHAR" and operator[0] in "<>" and re.fullmatch(DECIMAL, item.value.strip()):
        column, kind = converted(column, "double"), "DOUBLE"  # as text, 10.5 is less than 5
    if operator in ("=", "!=") and _OTHER_TYPES.fullmatch(kind):
        column, kind = f"{column}::VARCHAR", "VARCHAR"
    value = bind(_typed(item, kind.removesuffix("[]"), timezone), values)
    if kind.endswith("[]"):  # a list passes if any of its items does
        test = f"list_bool_or([item {'=' if operator == '!=' else operator} {value} FOR item IN {column}])"
        return f"{test} IS {'NOT ' * (operator == '!=')}TRUE"
    return f"{column} {'IS DISTINCT FROM' if operator == '!=' else operator} {value}"


def _of_wildcards(text: str) -> str:
    """As a regular expression, which unlike LIKE never backtracks."""
    parts = ({"*": ".*", "?": "."}.get(part) or re.escape(part[-1]) for part in _WILDCARD.findall(text))
    return f"(?s)^{''.join(parts)}$"


@lru_cache(maxsize=256)
def _checked(pattern: str) -> str:
    """By the engine that will run it, so that a fault is the user's even where there are no rows."""
    import duckdb

    try:
        with duckdb.connect() as db:
            db.execute("SELECT regexp_matches('', ?)", [pattern])
    except duckdb.Error as error:
        cause = f"cannot read the pattern {pattern[:80]!r}: {str(error).partition('Error: ')[2][:200]}"
        raise UsageError(cause, "write it in RE2's syntax; for wildcards such as /api/*, use *=") from None
    return pattern


def _typed(item: Filter, kind: str, timezone: str) -> object:
    text = item.value.strip().lower()
    try:
        if kind == "VARCHAR":
            return item.value
        if kind == "BOOLEAN":
            return _TRUTHS[text]
        if kind.startswith("TIMESTAMP"):
            return moment(text, timezone)
        if kind == "DATE":
            return moment(text, timezone).astimezone(ZoneInfo(timezone)).date()
        if text.endswith("%"):
            return float(text[:-1]) / 100
        return int(text) if re.fullmatch(r"-?\d{1,20}", text) else float(text)
    except (KeyError, ValueError):
        wanted = "true or false" if kind == "BOOLEAN" else "a number"
        raise UsageError(f"{item.column} cannot be {item.value!r}", f"give {wanted}") from None


def in_time(since: datetime | None, until: datetime | None, values: list[object]) -> list[str]:
    ends = {">=": since, "<": until}
    return [f"time {operator} {bind(end, values)}" for operator, end in ends.items() if end]
