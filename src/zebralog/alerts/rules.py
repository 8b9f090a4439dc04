"""The tables under [alerts] in `zebra.toml`. Each is read alone, so a bad one stops no other."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, ValidationError, model_validator

from zebralog.alerts.keys import SHARED_KEYS, DashboardAddress, Urls
from zebralog.alerts.receivers import Receiver
from zebralog.core.errors import UsageError, ZebraError, suggest
from zebralog.core.sections import Section, Texts, first_fault, listed
from zebralog.core.settings import Settings
from zebralog.query.asking import read_names
from zebralog.query.filters import Filter
from zebralog.query.times import read_span

MOST_RULES = 1000
_LONGEST_SECONDS = 31 * 86_400


def _seconds(given: Any) -> int:
    span = read_span(given.strip().lower()) if isinstance(given, str) and not re.search(r"\d{8}", given) else None
    if span is None or span.total_seconds() > _LONGEST_SECONDS:
        raise ValueError('write a span of up to 31 days, such as "90s", "15m" or "2h"')
    return round(span.total_seconds())


def _conditions(given: Any) -> Any:
    parts = [re.split(r"(?i)\s+and\s+", each.strip()) if isinstance(each, str) else [each] for each in listed(given)]
    return [part for each in parts for part in each]


Seconds = Annotated[int, BeforeValidator(_seconds)]


class AlertKeys(Section):
    dataset: str = ""
    when: Annotated[list[str], BeforeValidator(_conditions), Field(min_length=1)]
    over: Annotated[Seconds, Field(ge=1)] = 900
    where: Texts = Field(default=[])
    by: Texts = Field(default=[])
    ends_after: Seconds | None = None
    late: Seconds | None = None
    notify: Urls = Field(default=[], repr=False)
    language: Literal["en", "zh"] = "en"
    dashboard: DashboardAddress | None = None


class AlertRule(AlertKeys):
    name: str

    @model_validator(mode="after")
    def _check(self) -> Self:
        with self.blaming("when"):
            for item in self.conditions:
                if item.operator not in ("=", "!=", "<", "<=", ">", ">=") or not item.value.strip():
                    raise UsageError(f"{item} does not compare a measure with a number", "write it as errors>=20")
        with self.blaming("where"):
            if self.filters and self.kind == "incident":
                raise UsageError("incidents are found in all of a dataset's rows", "leave it out")
        with self.blaming("by"):
            if self.by and self.kind == "incident":
                raise UsageError("an incident names its own cause", "leave it out")
        with self.blaming("dataset"):
            if not self.dataset and self.kind != "incident":
                raise UsageError("it is missing", "name the dataset that the rule watches")
        return self

    @property
    def kind(self) -> Literal["condition", "incident", "silence"]:
        return "incident" if self.when == ["incident"] else "silence" if self.when == ["silence"] else "condition"

    @property
    def conditions(self) -> list[Filter]:
        if self.kind != "condition":
            return []
        if words := [text for text in self.when if re.fullmatch(r"\w*", text)]:
            raise UsageError(
                f"cannot read {words[0]!r}", 'write "incident" or "silence" alone, or conditions such as "errors>=20"'
            )
        if any(re.search(r"\sor\s", text, re.IGNORECASE) for text in self.when):
            raise UsageError("conditions cannot be joined by `or`", "give each its own rule")
        return [Filter.read(text) for text in self.when]

    @property
    def filters(self) -> list[Filter]:
        return [Filter.read(text) for text in self.where]

    @property
    def columns(self) -> list[str]:
        return read_names(self.by)

    @property
    def hold(self) -> int:
        """How long it must have been calm, for it to end."""
        if self.ends_after is not None:
            return self.ends_after
        return self.over if self.kind == "condition" else 0

    @property
    def section(self) -> str:
        return f"alerts.{self.name}"

    @property
    def receivers(self) -> list[Receiver]:
        return [Receiver(url) for url in dict.fromkeys(url.strip() for url in self.notify)]

    def fault_of(self, receiver: Receiver, error: ZebraError) -> ZebraError:
        return ZebraError(f"{receiver}: {error.cause}", error.remedy, f"{self.section}.notify")

    @contextmanager
    def blaming(self, key: str = "") -> Iterator[None]:
        try:
            yield
        except ZebraError as error:
            if (error.place or "").startswith(self.section):
                raise
            cause = error.cause_with_place
            raise ZebraError(cause, error.remedy, f"{self.section}.{key}".rstrip(".")) from None


@dataclass
class AlertRules:
    sound: dict[str, AlertRule] = field(default_factory=dict)
    faults: dict[str, ZebraError] = field(default_factory=dict)  # by name

    @property
    def names(self) -> list[str]:
        return [*self.sound, *self.faults]

    def receiver_faults(self) -> Iterator[ZebraError]:
        """Of each receiver, once. Its rules run despite them, and keep their messages."""
        users = {receiver: rule for rule in self.sound.values() for receiver in rule.receivers}
        for receiver, rule in users.items():
            try:
                receiver.service()
            except ZebraError as error:
                yield rule.fault_of(receiver, error)

    @classmethod
    def of(cls, settings: Settings) -> Self:
        rules, given = cls(), settings.alerts
        if not isinstance(given, dict) or len(given.keys() - SHARED_KEYS) > MOST_RULES:
            remedy = f"write each of up to {MOST_RULES:,} rules as a table such as [alerts.errors]"
            return cls({}, {"alerts": ZebraError("cannot read the rules", remedy, "alerts")})
        shared = {key: given[key] for key in SHARED_KEYS if key in given and not isinstance(given[key], dict)}
        for name, table in given.items():
            try:
                if name not in shared:
                    rules.sound[name] = _read(name, table, shared)
            except ZebraError as error:
                rules.faults[name] = error
        return rules


def _read(name: str, table: Any, shared: dict[str, Any]) -> AlertRule:
    place = f"alerts.{name}"
    if not isinstance(table, dict):
        raise ZebraError("this is no rule", "put it under a table such as [alerts.errors]", place)
    if not re.fullmatch(r"[\w-]{1,100}", name) or name in SHARED_KEYS:
        raise ZebraError("this cannot name a rule", "choose another name, of letters, digits, _ and -", place)
    for key in table:
        if key not in AlertKeys.model_fields:
            raise ZebraError("there is no such key", suggest(key, AlertKeys.model_fields), f"{place}.{key}")
    try:
        return AlertRule.model_validate(shared | table | {"name": name})
    except ValidationError as error:
        key, _, cause = first_fault(error).partition(": ")
        is_shared = key in shared and key not in table
        raise ZebraError(cause, "correct it in zebra.toml", f"{'alerts' if is_shared else place}.{key}") from None
