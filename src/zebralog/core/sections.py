"""How a TOML file is read, and how its tables are checked. An unknown key is a fault."""

import tomllib
from collections.abc import Collection, Mapping
from ipaddress import ip_network
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from zebralog.core.errors import UsageError, ZebraError, suggest

MOST_FILE_BYTES = 8 << 20


def _share(value: Any) -> Any:
    """80%, 80 and 0.8 are the same share."""
    text = str(value).strip()
    number = float(text.removesuffix("%"))
    return number / 100 if text.endswith("%") or number > 1 else number


def listed(value: Any) -> Any:
    return value if isinstance(value, list) else [value]


Share = Annotated[float, BeforeValidator(_share), Field(ge=0, le=1)]
Texts = Annotated[list[str], BeforeValidator(listed)]
Network = Annotated[str, AfterValidator(lambda text: str(ip_network(text.strip(), strict=False)))]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.known_keys():
                raise ValueError(f"there is no setting {key!r}; {suggest(key, cls.known_keys())}")
        return given

    @classmethod
    def known_keys(cls) -> Collection[str]:
        return cls.model_fields

    def own_networks(self) -> list[str]:
        """Those of the site itself, which are never scrapers."""
        return []

    def variables(self) -> dict[str, Any]:
        """The plain settings, which a dataset's SQL reads with getvariable('dataset.name')."""
        return {name: value for name, value in self if not isinstance(value, dict | Section)}

    def changed(self, changes: Mapping[str, object]) -> Self:
        now = self.model_dump()
        # On a command line, a list is written with commas.
        lists = {
            k: v.split(",") if v else [] for k, v in changes.items() if isinstance(v, str) and type(now.get(k)) is list
        }
        try:
            return self.model_validate(now | dict(changes) | lists)
        except ValidationError as error:
            raise UsageError(first_fault(error)) from None


def read_toml(file: Path) -> dict[str, Any]:
    if file.stat().st_size > MOST_FILE_BYTES:
        raise ZebraError(f"the file is over {MOST_FILE_BYTES >> 20} MiB", "check that it is the right one", str(file))
    try:
        return tomllib.loads(file.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise ZebraError("the file is not UTF-8", "save it as UTF-8", str(file)) from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise ZebraError(f"not valid TOML: {error}", "correct that line", str(file)) from None


def first_fault(error: ValidationError, *within: str) -> str:
    fault = error.errors()[0]
    message = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "string_pattern_mismatch" and fault["loc"][-1] == "[key]":
        return f"{'.'.join(map(str, fault['loc'][:-1]))}: a name has only small letters, digits and _"
    if fault["type"] not in ("value_error", "missing"):
        message += f", not {fault['input']!r}"
    key = ".".join(map(str, (*within, *fault["loc"])))
    return f"{key}: {message}" if key else message
