"""`zebra.toml`: the settings of a store."""

import re
from collections.abc import Collection, Mapping
from datetime import UTC, date, datetime, timedelta
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar
from zoneinfo import ZoneInfo, available_timezones

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from zebralog.core.bot_settings import Bots
from zebralog.core.declaration import Dataset
from zebralog.core.errors import UsageError, ZebraError, suggest
from zebralog.core.s3_settings import S3
from zebralog.core.sections import Section, Texts, first_fault, listed, read_toml

TEMPLATE = """\
# Zebra's settings for this store. docs/settings.md lists them all.

# Reads times that carry no zone, and buckets and shows reports.
timezone = "{timezone}"
"""


def time_zone(name: str) -> str:
    """The IANA name of a zone, given in any letter case or as whole hours such as +08:00."""
    if offset := re.fullmatch(r"(?i)(?:UTC|GMT)?([+-])(\d\d?)(?::?00)?", name):
        name = f"Etc/GMT{'-' if offset[1] == '+' else '+'}{int(offset[2])}"  # these names count westwards
    try:
        return ZoneInfo(name).key
    except (KeyError, ValueError, OSError):
        known = {zone.lower(): zone for zone in sorted(available_timezones())}
    if name.lower() in known:
        return known[name.lower()]
    guess = suggest(name, known.values())
    raise UsageError(
        f"there is no time zone {name!r}", guess if guess.endswith("?") else "use a name such as Asia/Shanghai"
    )


class Tidy(Section):
    retention_days: int | None = Field(
        default=None, ge=1, le=36_500, description="Whole UTC days to keep before today. All, if left out."
    )
    grace_seconds: int = Field(default=300, ge=0, description="How long a replaced file stays for other programs.")

    def first_day(self) -> date | None:
        return datetime.now(UTC).date() - timedelta(days=self.retention_days) if self.retention_days else None


class Caching(Section):
    disk_mb: int = Field(
        default=10_000, ge=0, description="For the [copies](cache.md) that speed up reports. 0 turns them off."
    )
    memory_mb: int = Field(
        default=800, ge=100, description="For the server's or a report's queries, and for making a copy."
    )
    least_rows: int = Field(default=250_000, ge=1, description="Rows are copied once this many have no copy.")
    estimate_above_rows: int = Field(
        default=10_000_000, ge=0, description="The dashboard first shows an estimate of what would read more."
    )

    @property
    def limits(self) -> dict[str, object]:
        """As DuckDB's settings. Beyond its memory, it works on disk."""
        return {"memory_limit": f"{self.memory_mb}MB"}


class Secrets(Section):
    mask: Texts = Field(
        default=[], description="Further names of parameters, keys and columns whose values are masked."
    )
    keep: Texts = Field(default=[], description="Names that look secret, but whose values are stored as they are.")


class Geo(Section):
    database: Annotated[list[Path], BeforeValidator(listed)] = Field(
        default=[], description="Your own mmdb (city or ASN) or xdb files, by paths relative to the store."
    )
    folder: Path = Field(default=Path("geo"), description="Where `zebra update` keeps DB-IP's, relative to the store.")

    def fetched_file(self, kind: str) -> Path:
        return self.folder / f"dbip-{kind}-lite.mmdb"

    @property
    def fetched(self) -> list[Path]:
        return sorted(self.folder.glob(self.fetched_file("*").name))

    @property
    def files(self) -> tuple[Path, ...]:
        """The user's own, or else the fetched ones, which a worker must have too, and a pattern for those to come."""
        return tuple(self.database or [*self.fetched, self.fetched_file("*")])

    @property
    def credits_db_ip(self) -> bool:
        return any(file.name.lower().startswith("dbip") for file in [*self.database, *self.fetched])


def _source(text: str) -> str:
    if "://" in text and not re.fullmatch(r"(?a)https?://[^/@\s]+(?:/[!-~]*)?|file://[!-~]+", text):
        raise ValueError("write a path, or an http, https or file URL in ASCII, with no user or password")
    return text


class Updating(Section):
    mirror: Annotated[str, AfterValidator(_source)] | None = Field(
        default=None, description="A URL or folder that has all the files of `zebra update`, under their makers' names."
    )
    sources: dict[str, Annotated[str, AfterValidator(_source)]] = Field(
        default={},
        description="A URL or path for a [source](enrichment.md#updating), by name. An empty one is left out.",
    )


class LogTable(Section):
    line: str | None = Field(default=None, description="The column that holds a log line.")
    columns: dict[Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")], Annotated[str, Field(min_length=1)]] = Field(
        default={}, description="The table's column for each web column or nginx variable."
    )
    look_back_rows: int = Field(default=10_000, ge=1, le=10**6, description="The newest rows, which are read again.")
    append_only: bool | None = Field(
        default=None, description="Whether rows are never updated. If unset, a load stops where it cannot tell."
    )

    @model_validator(mode="after")
    def _refuse_both(self) -> Self:
        if self.line and self.columns:
            raise ValueError("give line or columns, not both")
        return self


def _client_settings(given: Any, prefix: str = "") -> dict[str, str]:
    """TOML reads a name with dots as tables within tables. No fault shows a value, which may be a secret."""
    if isinstance(given, dict):
        return {k: v for key, value in given.items() for k, v in _client_settings(value, f"{prefix}.{key}").items()}
    if not prefix or isinstance(given, list):
        raise ValueError("each setting goes under [kafka], as a text, a number, true or false")
    return {prefix[1:]: str(given).lower() if isinstance(given, bool) else str(given)}


Kind = TypeVar("Kind", bound=Section)


@cache
def dataset_sections() -> dict[str, type[Section]]:
    """A dataset that has settings has a module `settings` with their SECTION, which is found without a registry."""
    files = sorted((Path(__file__).parents[1] / "datasets").glob("*/settings.py"), reverse=True)
    return {file.parent.name: import_module(f"zebralog.datasets.{file.parent.name}.settings").SECTION for file in files}


class Settings(Section):
    model_config = ConfigDict(extra="allow")  # the datasets' sections

    timezone: Annotated[str, AfterValidator(time_zone)] = Field(
        default="UTC", description="Reads times that carry no zone, and buckets and shows reports."
    )
    anonymize: bool = Field(
        default=False, description="Store only the /24 of an IPv4 address and the /48 of an IPv6 one."
    )
    digests: dict[str, Any] = Field(
        default={}, repr=False, description="Daily or weekly [digests](digest.md), by name."
    )
    secrets: Secrets = Field(default_factory=Secrets)
    bots: Bots = Field(default_factory=Bots)
    tidy: Tidy = Field(default_factory=Tidy)
    cache: Caching = Field(default_factory=Caching)
    geo: Geo = Field(default_factory=Geo)
    update: Updating = Field(default_factory=Updating)
    s3: S3 = Field(default_factory=S3)
    kafka: Annotated[dict[str, str], BeforeValidator(lambda given: _client_settings(given))] = Field(
        default={}, repr=False, description="librdkafka's settings. ${NAME} is read from the environment."
    )
    tables: dict[str, LogTable] = Field(default={}, description="How to read a database's tables, by name.")
    # Each rule is checked when it is used, so that a bad one stops nothing else.
    alerts: Any = Field(default={}, repr=False, description="The [alerts](alerts.md), by name.")

    @classmethod
    def known_keys(cls) -> Collection[str]:
        return [*cls.model_fields, *dataset_sections()]

    @model_validator(mode="before")
    @classmethod
    def _read_dataset_sections(cls, given: Any) -> Any:
        sections = {}
        for name, section in dataset_sections().items():
            try:
                sections[name] = section.model_validate(given.get(name, {}))
            except ValidationError as error:
                raise ValueError(first_fault(error, name)) from None
        return given | sections

    @property
    def never_listed(self) -> list[str]:
        """The networks whose addresses are no scrapers, whatever they do."""
        own = (network for name in dataset_sections() for network in self.of(name).own_networks())
        return [*self.bots.welcome, *own]

    def of(self, dataset: str) -> Section:
        """A dataset needs no section unless it has settings."""
        section: Section = (self.model_extra or {}).get(dataset, Section())
        return section

    def section(self, kind: type[Kind]) -> Kind:
        return next(each for each in (self.model_extra or {}).values() if isinstance(each, kind))

    def variables_of(self, dataset: Dataset) -> dict[str, Any]:
        """What its SQL may read: its own settings, and those of the dataset whose files its records come in."""
        owners = [dataset.name, *([dataset.records.of] if dataset.records else [])]
        return {f"{owner}.{name}": value for owner in owners for name, value in self.of(owner).variables().items()}

    def relates_rows(self, dataset: Dataset, view: str | None) -> bool:
        """Whether a view's rows depend on other rows, so that a part of it cannot be worked out alone."""
        setting = dataset.relating_setting
        return (view or dataset.name) != dataset.name or bool(setting and getattr(self.of(dataset.name), setting))

    def for_dataset(self, name: str, changes: Mapping[str, object] | None) -> Self:
        """With some of one dataset's settings overridden."""
        return self.model_copy(update={name: self.of(name).changed(changes)}) if changes else self

    @classmethod
    def read(cls, file: Path, default_timezone: str) -> Self:
        given = read_toml(file) if file.exists() else {}
        try:
            settings = cls.model_validate({"timezone": default_timezone} | given)
            *own, folder = (file.parent / path.expanduser() for path in (*settings.geo.database, settings.geo.folder))
            geo = Geo(database=own, folder=folder)
            return settings.model_copy(update={"geo": geo})
        except ValidationError as error:
            raise ZebraError(first_fault(error), place=str(file)) from None
        except UsageError as error:
            raise ZebraError(error.cause, error.remedy, str(file)) from None
