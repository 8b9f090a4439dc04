"""Rule sets as TOML files, and the presets."""

import os
import tomllib
from pathlib import Path

import tomli_w

from zebralog.core.errors import ZebraError, unknown
from zebralog.core.sections import MOST_FILE_BYTES
from zebralog.datasets import capture
from zebralog.datasets.rules.model import RuleError, Rules

PRESETS = {file.stem: file for file in sorted(Path(capture.__file__).parent.glob("presets/*.toml"))}


def preset(name: str) -> Rules:
    if name not in PRESETS:
        raise unknown("preset", name, PRESETS)
    return read_rules(PRESETS[name])


def read_rules(path: str | os.PathLike[str]) -> Rules:
    place = os.fspath(path)
    try:
        with Path(path).open("rb") as file:
            data = file.read(MOST_FILE_BYTES + 1)
        if len(data) > MOST_FILE_BYTES:
            raise ZebraError(f"the file is over {MOST_FILE_BYTES >> 20} MiB", "check that it is the right one", place)
        if not (given := tomllib.loads(data.decode("utf-8-sig"))):
            raise ZebraError("the file holds no rules", "to have none, import a file that says ignore = []", place)
        return Rules.checked(given)
    except OSError as error:
        remedy = f"give a file, a database's URL or a preset: {', '.join(PRESETS)}"
        raise ZebraError(f"the file cannot be read: {error.strerror}", remedy, place) from None
    except UnicodeDecodeError:
        raise ZebraError("the file is not UTF-8", "save it as UTF-8", place) from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        remedy = "correct that line; a regular expression goes in 'single quotes', and a table in a file named .csv"
        raise ZebraError(f"not valid TOML: {error}", remedy, place) from None
    except RuleError as error:
        raise error.within(place) from None


def as_toml(rules: Rules) -> str:
    """A [[section]] for each rule, however short, so that a change shows well in a diff."""
    written = rules.written()
    sections = [(kind, rule) for kind in ("classify", "extract") for rule in written.pop(kind, [])]
    parts = [tomli_w.dumps(written or {"ignore": []})]
    for kind, rule in sections:
        parts.append(f"[[{kind}]]\n" + tomli_w.dumps({kind: rule}).removeprefix(f"[{kind}]\n"))
    return "\n".join(parts)
