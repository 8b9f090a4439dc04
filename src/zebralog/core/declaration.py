"""What a dataset declares. docs/datasets.md describes each key. Pydantic checks these classes as they are read."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, StringConstraints, model_validator
from xxhash import xxh3_128_hexdigest

from zebralog.core.errors import suggest, unknown
from zebralog.core.model import ORIGIN_COLUMNS, REJECT_COLUMNS, Unit

LANGUAGES = ("en", "zh")
MOST_COLUMNS = 1000
_ALIAS = re.compile(r'\bAS\s+"?(\w+)', re.IGNORECASE)
EVERYWHERE = ("minute", "hour", "day", "week", "month", "country_name")  # what any report can be grouped by
_SCALARS = ("string", "integer", "long", "double", "boolean", "date", "timestamp")  # Delta's names
# What a marked column adds: `ip = "address"` gives `ip_country` and so on.
ENRICHED = {
    "address": {"country": "string", "province": "string", "city": "string", "asn": "long", "network": "string"},
    "agent": {"browser": "string", "os": "string", "device": "string", "bot": "string"},
    "url": {"host": "string", "path": "string"},
}


class Translated(str):
    """English text that knows its Chinese."""

    zh: str | None = None

    @classmethod
    def read(cls, given: Any) -> Self:
        texts = given if isinstance(given, dict) else {"en": given}
        if not texts or not texts.keys() <= {*LANGUAGES} or not all(isinstance(text, str) for text in texts.values()):
            raise ValueError('write a text, or { en = "...", zh = "..." }')
        text = cls(texts.get("en") or texts.get("zh", ""))
        text.zh = texts.get("zh")
        return text


def _column_type(name: str) -> str:
    if name.removesuffix("[]") not in _SCALARS:
        raise ValueError(f"there is no type {name!r}; {suggest(name, _SCALARS)}")
    return name


def _zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"there is no time zone {name!r}; write one such as UTC or Asia/Shanghai") from None
    return name


Strings = Annotated[Sequence[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given)]
Match = Literal["exact", "any-case", "network"]
Text = Annotated[str, PlainValidator(Translated.read)]
ColumnType = Annotated[str, AfterValidator(_column_type)]
Name = Annotated[str, StringConstraints(pattern=r"^[\p{Ll}\p{Lo}_][\p{Ll}\p{Lo}0-9_]*$", max_length=200)]
ReportName = Annotated[str, StringConstraints(pattern=r"^[\p{Ll}\p{Lo}0-9_][\p{Ll}\p{Lo}0-9_-]*$", max_length=200)]


@dataclass(frozen=True)
class Declared:
    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        known = [each.name for each in fields(cls)]
        for key in given if isinstance(given, dict) else ():
            if key not in known:
                raise ValueError(f"there is no key {key!r}; {suggest(key, known)}")
        return given


@dataclass(frozen=True)
class Measure(Declared):
    sql: str
    help: Text = ""
    label: Text = ""
    unit: Unit = "count"
    additive: bool = False
    better: Literal["higher", "lower"] | None = None
    watch: bool = False
    view: str | None = None  # the dataset's own, unless named
    elsewhere: dict[str, str] = field(default_factory=dict)  # its SQL in other views
    uses: Sequence[str] = ()  # the columns that rules must define for it


@dataclass(frozen=True)
class Dimension(Declared):
    """A column that `sql` works out, or what there is to say about another. Any column of a view can be grouped by."""

    sql: str | None = None
    help: Text = ""
    label: Text = ""
    names: Sequence[str] = ()  # columns that spell out this code
    within: str | None = None  # the column without which this one means nothing
    unknown: str | None = None  # if set, NULL is a share called this, and is never ranked
    holds: Literal["country", "domain"] | None = None  # ISO codes or lower-case names, however a filter spells them
    absent: str = "(unknown)"  # what a table shows for NULL
    watch: bool = False  # `zebra incidents` looks at each of its values


@dataclass(frozen=True)
class Report(Declared):
    by: Sequence[str] = ()
    measures: Sequence[str] = ()
    sort: Sequence[str] = ()
    help: Text = ""
    label: Text = ""
    brief: Sequence[str] = ()  # the measures that fit a terminal; all of them if empty
    view: str | None = None  # the dataset's own, unless named
    where: str | None = None  # SQL over rows
    listed: str | None = None  # SQL over rows: only groups with such a row are listed, but all their rows count
    finding: str | None = None  # SQL of texts from `span`, all rows of the chosen UTC days; `where` reads `found`
    having: str | None = None  # SQL over this report's measures
    drill: dict[str, str] = field(default_factory=dict)  # a filter on the key adds the value to the grouping
    settings: Sequence[str] = ()  # those of the dataset's settings that shape it
    needs: dict[str, str] = field(default_factory=dict)  # listed settings that must not be empty, each with the remedy
    timeline: bool = False  # it is grouped by a period that suits the span of time, unless one is chosen
    across: str | None = None  # SQL of a small table: each of its rows is measured over all of the view's
    note: Text = ""  # says what marks its rows in another list; {SETTING:UNIT} stands for a setting
    if_empty: Text | None = None  # the usual reason for having no rows
    uses: Sequence[str] = ()  # the columns that rules must define for it


@dataclass(frozen=True)
class Panel(Declared):
    name: str = ""
    report: str = ""  # the one of its name, unless given
    label: Text = ""
    kind: Literal["list", "pie", "table", "periods", "silent"] = "list"
    by: Sequence[str] | None = None  # replaces the report's grouping
    when: Sequence[str] = ()  # shown once each of these columns has a chosen value
    unless: Sequence[str] = ()
    marks: str | None = None  # a report whose rows are flagged here
    map: bool = False  # its values are also drawn where they lie, once the dataset has a latitude and a longitude


@dataclass(frozen=True)
class PageLayout(Declared):
    """Every report that has a grouping gets a list, unless it is omitted or the tabs say otherwise."""

    headline: Sequence[str] = ()
    measures: Sequence[str] = ()  # the choice; the first is the usual one
    columns: Sequence[str] = ()  # of the raw rows
    example: str = "COLUMN=VALUE"  # of a typed filter
    first: Sequence[str] = ()
    omit: Sequence[str] = ()
    panels: dict[ReportName, Panel] = field(default_factory=dict)
    tabs: dict[str, list[str]] = field(default_factory=dict)
    switches: dict[str, str] = field(default_factory=dict)  # filters that are always one click away
    one_at_a_time: bool = False  # a click replaces the chosen value, and does not add to it


@dataclass(frozen=True)
class WhyHints(Declared):
    """For `zebra why`."""

    ignore: Sequence[str] = ()  # columns that explain nothing: outcomes, amounts and ids
    prefer: Sequence[str] = ()  # of columns that pick the same rows, the first here is named
    sides: Sequence[str] = ()  # measures that tell where a fault lies: it says which of them changed with a cause
    beside: dict[str, str] = field(default_factory=dict)  # datasets, each with a column whose rising values are told


@dataclass(frozen=True)
class LookupTable(Declared):
    """Zebra joins one that has `on`. Any other is joined by the dataset's own views."""

    on: str | None = None  # the dataset's column that holds its keys
    match: Match = "exact"
    columns: dict[str, ColumnType] = field(default_factory=dict)  # that it has at least


@dataclass(frozen=True)
class PublishedTable(Declared):
    """A report by the hour or the day. `by` and `measures` replace the report's own."""

    report: str
    every: Literal["hour", "day"] = "hour"
    by: Sequence[str] | None = None
    measures: Sequence[str] = ()
    on_request: bool = False


@dataclass(frozen=True)
class ExportLayout(Declared):
    """Headerless text, for Hive."""

    columns: Sequence[str]
    separator: Annotated[str, StringConstraints(min_length=1, max_length=1)] = "\x01"
    view: str | None = None  # the dataset's own, unless named
    quoted: Sequence[str] = ()
    order: Sequence[str] = ()  # oldest first, unless given
    country_names: Literal["en", "zh"] | None = None  # spells out ISO codes


@dataclass(frozen=True)
class Sample(Declared):
    line: str
    expect: dict[str, Any] = field(default_factory=dict)  # by column; "" stands for no value


@dataclass(frozen=True)
class LogFormat(Declared):
    kind: Literal["json", "logfmt", "csv", "pattern"] | None = None
    help: Text = ""
    time: Strings = ("time",)  # its key, or those of the date and the clock
    time_format: str | None = None
    timezone: Annotated[str, AfterValidator(_zone)] | None = None
    requires: Strings = ()  # the keys by which a file is known
    only: dict[str, str] = field(default_factory=dict)  # a record is skipped unless these keys match these patterns
    keys: dict[Name, Strings] = field(default_factory=dict)  # of the columns that are not named after theirs
    values: dict[Name, str] = field(default_factory=dict)  # of columns, where no key gives one
    nulls: Strings = ()
    other_keys: bool = True  # keys that have no column get one
    whole: Strings = ()  # the keys of objects that stay JSON text
    pattern: Strings = ()
    separator: Annotated[str, StringConstraints(pattern=r"^[\x01-\x09\x1f !#-~]$")] | None = None
    header: Sequence[str] = ()  # for CSV that has none
    decimal: Literal[".", ","] | None = None  # for CSV whose own numbers do not show the mark
    samples: Sequence[Sample] = ()
    rejects: Sequence[str] = ()
    shape: dict[str, Any] = field(default_factory=dict)  # in place of `kind`, for a dataset with a reader of its own
    refines: str | None = None  # with `shape`: a plainer format, in which some lines of a file may be

    def __post_init__(self) -> None:
        if bool(self.kind) == bool(self.shape):
            raise ValueError("give its kind: json, logfmt, csv or pattern")
        if (self.kind == "pattern") != bool(self.pattern):
            raise ValueError('a pattern goes with kind = "pattern"')
        if self.pattern and not self.samples:
            raise ValueError('a pattern needs a sample: samples = [{ line = "..." }]')
        if not self.time:
            raise ValueError("time names no key")


@dataclass(frozen=True)
class RecordField(Declared):
    at: Annotated[int, Field(ge=15, le=999)]  # from 0. The subscriber's ids lie before
    holds: Literal["text", "domain", "address"] = "text"  # if its column is a string
    bytes: Literal[1, 2, 4, 8] = 4  # a number that is all-F at this size, or a greater one, is absent


@dataclass(frozen=True)
class RecordTypes(Declared):
    """Its rows are the records of these types, in the files of a dataset that has a records.toml."""

    of: str
    types: Annotated[Sequence[int], Field(min_length=1)]
    fields: dict[Name, RecordField] = field(default_factory=dict)  # beyond the columns that every type has


@dataclass(frozen=True)
class Dataset(Declared):
    name: str
    help: Text = ""
    label: Text = ""  # in the dashboard's menu
    title: Text = ""  # of its page
    columns: dict[Name, ColumnType] = field(default_factory=dict)  # what is stored
    formats: dict[ReportName, LogFormat] = field(default_factory=dict)
    enrich: dict[Name, Literal["address", "agent", "url"]] = field(default_factory=dict)
    extra_types: dict[Name, ColumnType] = field(default_factory=dict)  # of columns that formats add, stored as text
    records: RecordTypes | None = None
    mixed_with: str | None = None  # a dataset whose lines may lie among its own
    identity: Sequence[str] = ()  # the columns that tell one request from another
    views: dict[Name, str] = field(default_factory=dict)  # SQL over `facts`, the lookups and other views
    inner_views: dict[Name, str] = field(default_factory=dict)  # not for users, and named stored.NAME
    macros: dict[str, str] = field(default_factory=dict)  # SQL that views and measures share, by signature
    dimensions: dict[Name, Dimension] = field(default_factory=dict)
    measures: dict[Name, Measure] = field(default_factory=dict)
    reports: dict[ReportName, Report] = field(default_factory=dict)
    first_report: str = "overview"  # the one to suggest after a load
    page: PageLayout = field(default_factory=PageLayout)
    why: WhyHints = field(default_factory=WhyHints)
    labels: dict[str, Text] = field(default_factory=dict)  # of other columns, of COLUMN=VALUE, of switches and tabs
    lookups: dict[Name, LookupTable] = field(default_factory=dict)
    publish: dict[Name, PublishedTable] = field(default_factory=dict)
    layouts: dict[ReportName, ExportLayout] = field(default_factory=dict)
    relating_setting: str | None = None  # when it is on, the dataset's own view compares rows with others
    weight: Annotated[float, Field(ge=1, le=10)] = 1  # the memory that parsing takes, against a web log's
    has_rules: bool = False  # the store's rules add columns to it
    # Not declared by a store:
    daily_views: Sequence[str] = ()  # inner views whose rows depend only on the main view's of the same UTC day
    file: str | None = None  # the store's own declaration, if it has one
    extra_columns: Sequence[str] = ()  # those that the store declares, which its views have before any is loaded
    defined: tuple[tuple[str, str], ...] = ()  # the rules' columns and their types, after `with_rules`

    def with_rules(self, defined: tuple[tuple[str, str], ...]) -> "Dataset":
        """Without the measures that these columns do not allow, and with a report for each that is not a list."""
        if not self.has_rules:
            return self
        columns = dict(defined)
        measures = {name: item for name, item in self.measures.items() if columns.keys() >= set(item.uses)}
        reports = {
            name: replace(report, measures=[measure for measure in report.measures if measure in measures])
            for name, report in self.reports.items()
        }
        for name, kind in defined:
            if not kind.endswith("[]") and all([*report.by] != [name] for report in reports.values()):
                changes: dict[str, Any] = {"help": f"By {name}", "by": [name], "where": f'"{name}" IS NOT NULL'}
                reports[f"by-{name}" if name in reports else name] = replace(reports[self.first_report], **changes)
        return replace(self, measures=measures, reports=reports, defined=defined)

    def report_named(self, name: str) -> Report:
        for key in (name, name.lower(), name.lower().replace("_", "-")):
            if key in self.reports:
                return self.reports[key]
        raise unknown(f"{self.name} report", name, self.reports)

    def measures_of(self, view: str) -> dict[str, Measure]:
        return {
            name: replace(measure, sql=measure.elsewhere.get(view, measure.sql))
            for name, measure in self.measures.items()
            if view in (measure.view or self.name, *measure.elsewhere)
        }

    def counting_measure(self, view: str) -> str | None:
        """The first that counts the view's rows."""
        return next((name for name, each in self.measures_of(view).items() if each.sql.strip() == "count(*)"), None)

    def joined_name(self, lookup: str, column: str, taken: Collection[str] = ()) -> str:
        """A lookup's column never hides one of the dataset's names: it gets the lookup's in front."""
        worked_out = (name for name, dimension in self.dimensions.items() if dimension.sql)
        other_views = " ".join(sql for name, sql in self.all_views.items() if name != self.name)  # which read its own
        taken = {*taken, *self.table_columns, *self.measures, *worked_out, *_ALIAS.findall(other_views), *EVERYWHERE}
        while column in taken:
            column = f"{lookup}_{column}"
        return column

    @cached_property
    def digest(self) -> str:
        return xxh3_128_hexdigest(repr(self).encode())

    @property
    def all_views(self) -> dict[str, str]:
        return self.views | {f"stored.{name}": sql for name, sql in self.inner_views.items()}

    @property
    def table_columns(self) -> dict[str, str]:
        return self.columns | ORIGIN_COLUMNS | REJECT_COLUMNS
