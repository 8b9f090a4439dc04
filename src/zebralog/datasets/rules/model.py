"""A rule set: what to ignore, how to label a request, and how to read its fields."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, ValidationError
from pydantic_core import SchemaError, SchemaValidator, core_schema

from zebralog.core.errors import ZebraError, suggest
from zebralog.core.sections import Section, listed
from zebralog.datasets import built_in

Location = tuple[str | int, ...]
Source = Literal["query", "form", "json", "xml", "form-json", "form-xml"]

_SCALARS = {"text": "string", "integer": "long", "number": "double", "date": "date"}
STORED_TYPES = _SCALARS | {f"{name}[]": f"{kind}[]" for name, kind in _SCALARS.items()}
STORED_TYPES |= {"count": "long", "secret": "string[]"}
MOST_RULES, MOST_COLUMNS, MOST_CHARACTERS = 1000, 200, 2000
_VIEW_COLUMNS = ("day", "index", "minute", "hour", "week", "month", "is_scraper", "country_name")


class RuleError(ZebraError):
    """`location` leads to the fault, as in ("extract", 2, "url"), with rules counted from 0."""

    location: Location = ()

    @classmethod
    def at(cls, location: Location, cause: str, remedy: str | None = None) -> Self:
        place = "".join(f" {step + 1}" if isinstance(step, int) else f", {step}" for step in location)
        error = cls(cause, remedy, place.removeprefix(", ") or None)
        error.location = location
        return error

    def within(self, source: str) -> Self:
        error = type(self)(self.cause, self.remedy, f"{source}: {self.place}" if self.place else source)
        error.location = self.location
        return error


def linear_regex(pattern: str) -> str:
    """Pydantic's engine is the one that loads use. It takes time in proportion to the text, whatever the pattern."""
    try:
        SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))
    except SchemaError as error:
        cause = str(error).strip().splitlines()[-1].strip().removeprefix("error: ").removeprefix("SchemaError: ")
        raise ValueError(f"not a usable regular expression: {cause}") from None
    return pattern


def _lowercase(given: Any) -> Any:
    return given.strip().lower() if isinstance(given, str) else given


def _method(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z-]+", text.strip()):
        raise ValueError(f"{text!r} is not one method, such as GET or POST")
    return text.strip().upper()


def _field_type(name: str) -> str:
    if name not in STORED_TYPES:
        raise ValueError(f"there is no type {name!r}; {suggest(name, STORED_TYPES)}")
    return name


Text = Annotated[str, Field(min_length=1, max_length=MOST_CHARACTERS)]
Pattern = Annotated[Text, AfterValidator(linear_regex)]
Method = Annotated[str, AfterValidator(_method)]
Selectors = Annotated[list[Text], BeforeValidator(listed), Field(min_length=1)]  # the first that finds a value counts


class Rule(Section):
    """It matches a request that meets all the conditions that it has."""

    name: Text | None = None
    enabled: bool = True
    method: Method | None = None
    url: Pattern | None = None
    referrer: Pattern | None = None
    content_type: Pattern | None = None
    user_agent: Pattern | None = None

    @property
    def patterns(self) -> dict[str, str]:
        given = {name: getattr(self, name) for name in ("url", "referrer", "content_type", "user_agent")}
        return {name: pattern for name, pattern in given.items() if pattern}

    @property
    def spelled_conditions(self) -> list[str]:
        equal = getattr(self, "when", {}) | ({"method": self.method} if self.method else {})
        return [*map(" = ".join, equal.items()), *map(" ~ ".join, self.patterns.items())]


class Classify(Rule):
    labels: dict[str, Text] = Field(min_length=1)

    @property
    def spelled_result(self) -> str:
        return ", ".join(map(" = ".join, self.labels.items()))


class Extract(Rule):
    name: Text
    when: dict[str, Text] = {}  # noqa: RUF012
    source: Annotated[Source, BeforeValidator(_lowercase)]
    form_field: Text | None = None
    select: dict[str, Selectors] = {}  # noqa: RUF012

    @property
    def spelled_result(self) -> str:
        return f"{self.source}{f' ({self.form_field})' if self.form_field else ''}: {', '.join(self.select)}"


class Cookies(Section):
    session_id: Annotated[list[Text], BeforeValidator(listed)] = Field(default=[])
    user_id: Annotated[list[Text], BeforeValidator(listed)] = Field(default=[])


class Rules(Section):
    ignore: Annotated[list[Pattern], BeforeValidator(listed)] = Field(default=[], max_length=MOST_RULES)
    default_labels: dict[str, Text] = Field(default={})
    cookies: Cookies = Field(default_factory=Cookies)
    fields: dict[str, Annotated[str, BeforeValidator(_lowercase), AfterValidator(_field_type)]] = Field(default={})
    classify: list[Classify] = Field(default=[], max_length=MOST_RULES)
    extract: list[Extract] = Field(default=[], max_length=MOST_RULES)

    @classmethod
    def checked(cls, given: Mapping[str, Any]) -> Self:
        try:
            rules = cls.model_validate(given)
        except ValidationError as error:
            fault = error.errors()[0]
            cause = "is missing" if fault["type"] == "missing" else fault["msg"].removeprefix("Value error, ")
            raise RuleError.at(fault["loc"], cause) from None
        if first := next(rules._faults(), None):
            raise first
        return rules

    @property
    def by_kind(self) -> dict[str, Sequence[Classify | Extract]]:
        return {"classify": self.classify, "extract": self.extract}

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys([*self.default_labels, *(name for rule in self.classify for name in rule.labels)]))

    @property
    def columns(self) -> dict[str, str]:
        return dict.fromkeys(self.labels, "string") | {name: STORED_TYPES[kind] for name, kind in self.fields.items()}

    def written(self) -> dict[str, Any]:
        """As a person would write them: no defaults, and no list around a single selector."""
        plain = self.model_dump(exclude_defaults=True)
        for lists in (plain.get("cookies", {}), *(rule.get("select", {}) for rule in plain.get("extract", []))):
            lists.update({name: values[0] for name, values in lists.items() if len(values) == 1})
        return plain

    def _faults(self) -> Iterator[RuleError]:
        from zebralog.datasets.capture.selectors import compiled

        if len(self.columns) > MOST_COLUMNS:
            yield RuleError.at(("fields",), f"there are over {MOST_COLUMNS} labels and fields")
        named: list[Location] = [("default_labels", name) for name in self.default_labels]
        named += [("classify", at, "labels", name) for at, rule in enumerate(self.classify) for name in rule.labels]
        named += [("fields", name) for name in self.fields]
        taken = {*built_in("capture").table_columns, *built_in("capture").measures, *_VIEW_COLUMNS}
        for location in named:
            name = str(location[-1])
            if not re.fullmatch(r"[^\W\d]\w{0,62}", name) or name != name.lower():
                yield RuleError.at(location, "cannot be a column's name", "use lower-case letters, digits and _")
            if name in taken or (location[0] == "fields" and name in self.labels):
                yield RuleError.at(location, f"there is already a column or measure {name!r}", "choose another name")
        for at, rule in enumerate(self.extract):
            here = ("extract", at)
            if rule.name in (earlier.name for earlier in self.extract[:at]):
                yield RuleError.at((*here, "name"), f"another rule is called {rule.name!r}", "choose another name")
            if rule.source.startswith("form-") != bool(rule.form_field):
                yield RuleError.at(
                    (*here, "form_field"), "goes with the sources form-json and form-xml, and only those"
                )
            for label, value in rule.when.items():
                values = [
                    each[label] for each in (self.default_labels, *(c.labels for c in self.classify)) if label in each
                ]
                if not values:
                    yield RuleError.at((*here, "when", label), "there is no such label", suggest(label, self.labels))
                if value not in values:
                    yield RuleError.at((*here, "when", label), f"no rule gives it {value!r}", suggest(value, values))
            for name, selectors in rule.select.items():
                if name not in self.fields:
                    yield RuleError.at((*here, "select", name), "is not among the fields", suggest(name, self.fields))
                for selector in selectors if rule.source.endswith(("json", "xml")) else ():
                    try:
                        compiled(rule.source.removeprefix("form-"), selector)
                    except ValueError as error:
                        yield RuleError.at((*here, "select", name), str(error))
