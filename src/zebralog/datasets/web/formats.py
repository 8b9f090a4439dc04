"""The web formats: each a file in `declared/`, and the user's own from the settings or `--log-format`."""

import shlex
import tomllib
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import SchemaError

from zebralog.core.declaration import Dataset
from zebralog.core.errors import UsageError, ZebraError, suggest
from zebralog.core.model import Format, NearMiss, Parser, StoreState
from zebralog.core.reserved_networks import CLOUDFLARE
from zebralog.core.settings import Settings
from zebralog.datasets.generic import formats as generic
from zebralog.datasets.web.fitting import Fitted, best_fit, inferred_fit, unread_by
from zebralog.datasets.web.parser import WebParser
from zebralog.datasets.web.records import DeclaredShape
from zebralog.datasets.web.refusals import near_miss
from zebralog.datasets.web.rows import RowSettings
from zebralog.datasets.web.settings import WebSettings
from zebralog.formats import variables
from zebralog.formats.grok import grok
from zebralog.formats.json_lines import JsonLines
from zebralog.formats.log_format import read_log_format
from zebralog.formats.shapes import Patterns, Shape
from zebralog.formats.template import ANY_TRAILING, nginx_tokens, patterns
from zebralog.formats.w3c import W3c

DECLARED = Path(__file__).parent / "declared"
# The columns stand for these variables.
_VARIABLES = {
    "time": "time_iso8601",
    "ip": "remote_addr",
    "user": "remote_user",
    "forwarded_for": "http_x_forwarded_for",
    "method": "request_method",
    "url": "request_uri",
    "path": "uri",
    "query": "args",
    "protocol": "server_protocol",
    "bytes": "body_bytes_sent",
    "duration_ms": "request_time_ms",
    "referrer": "http_referer",
    "user_agent": "http_user_agent",
}


@dataclass
class WebFormat(Format):
    name: str
    help: str
    shape: Shape
    rules: RowSettings
    others: tuple[Shape, ...] = ()
    refines: Shape | None = None
    is_checked: bool = True
    note: str = ""
    dataset = "web"

    def fit(self, sample: Sequence[str]) -> tuple[float, Parser]:
        fits, fitted = best_fit([self.shape], sample, checked=self.is_checked)
        if self.refines and 0 < fits < len(sample):
            # A few plainer lines must not cost the rest their columns. The parser reads those as what they are.
            broader, _ = best_fit([self.refines], sample)
            fits = max(fits, broader) if fits > broader / 2 else fits
        return fits, WebParser(fitted, self.others, self.rules)

    def insisted(self) -> Format:
        return replace(self, is_checked=False)

    def with_note(self, sample: Sequence[str], parser: Parser) -> Format:
        assert isinstance(parser, WebParser)
        unread, template = unread_by(parser.fitted, sample, is_inferred=isinstance(self, InferredFormat))
        note = f"left unread: {', '.join(unread)}. To keep all, load with --again --log-format {shlex.quote(template)}"
        return replace(self, note=note) if unread else self


class InferredFormat(WebFormat):
    """Any design whose fields can be told by what they hold."""

    def fit(self, sample: Sequence[str]) -> tuple[float, Parser]:
        fits, fitted = inferred_fit(sample)
        return fits, WebParser(fitted or Fitted(self.shape), self.others, self.rules)

    def near_miss(self, sample: Sequence[str]) -> NearMiss | None:
        combined = WebParser(Fitted(self.shape), (), self.rules)
        return near_miss(sample, combined, _sample_lines()) if sample else None


def formats(settings: Settings, encoding: str, state: StoreState) -> list[Format]:
    rules = _rules(settings, encoding)
    own = []
    for name, pasted in settings.section(WebSettings).formats.items():
        try:
            own.append(WebFormat(name, "a log format from zebra.toml", read_log_format(pasted), rules))
        except UsageError as error:
            raise ZebraError(error.cause, "correct it", f"zebra.toml: web.formats.{name}") from None
    found = own + [WebFormat(name, help, shape, rules, refines=refines) for name, help, shape, refines in _declared()]
    shapes = tuple(format.shape for format in found if not isinstance(format.shape, W3c))
    combined = next(shape for name, _, shape, _ in _declared() if name == "combined")  # it masks rejected lines
    found.append(
        InferredFormat("inferred", "A variation of combined, whose fields are told by content", combined, rules)
    )
    return [replace(format, others=shapes) for format in found]


def declared_format(dataset: Dataset, name: str, settings: Settings, encoding: str) -> Format:
    """A store's own: with a `shape`, as in `declared/`, or of a kind that any dataset takes."""
    given, built_in = dataset.formats[name], {name: shape for name, _, shape, _ in _declared()}
    if given.refines and given.refines not in built_in:
        raise ZebraError(f"there is no format {given.refines!r}", suggest(given.refines, built_in), "refines")
    if given.shape:
        shape = _checked_shape(given.shape)
    else:
        usual = generic.declared_format(dataset, name, settings, encoding)
        columns = tuple(_VARIABLES.items())
        shape = DeclaredShape(
            parser=usual.parser, requires=usual.requires, variables=columns, escapes="none", keeps_unknown=True
        )
    others = tuple(other for other in built_in.values() if given.shape and not isinstance(other, W3c))
    help, refines = given.help or "declared in the store", built_in.get(given.refines or "")
    return WebFormat(name, help, shape, _rules(settings, encoding), others, refines, is_checked=False)


def _checked_shape(given: dict[str, Any]) -> Shape:
    kinds = {"template": Patterns, "patterns": Patterns, "json": JsonLines, "w3c": W3c}
    if (kind := str(given.get("kind"))) not in kinds:
        raise ZebraError(f"there is no kind {kind!r}", suggest(kind, kinds), "shape.kind")
    own = {
        "template": ["template", "trailing", "older", "loose"],
        "patterns": ["patterns", "header"],
        "json": ["keys", "only", "rewrite", "checks_values", "keeps_other_keys"],
    }
    needed, *optional = own.get(kind, ["keys"])
    known = ["kind", needed, *optional, *(each.name for each in fields(Shape))]
    for key in given:
        if key not in known:
            raise ZebraError(f"there is no key {key!r}", suggest(key, known), "shape")
    lists = [given.get("patterns", []), given.get("older", [])]
    lists += given["keys"].values() if isinstance(given.get("keys"), dict) else []
    try:
        if not all(isinstance(each, list) for each in lists):
            raise TypeError
        shape = _shape(**given)
        TypeAdapter(type(shape)).validate_python(asdict(shape))
        shape.fit([""])
    except (KeyError, TypeError, AttributeError, ValueError, SchemaError):
        raise ZebraError(
            f"{needed} is missing, or a value is not valid", "compare it with the manual", "shape"
        ) from None
    return shape


def pasted_format(pasted: str, settings: Settings, encoding: str) -> Format:
    return WebFormat("log-format", "given on the command line", read_log_format(pasted), _rules(settings, encoding))


def _rules(settings: Settings, encoding: str) -> RowSettings:
    web = settings.section(WebSettings)
    cdn = CLOUDFLARE if web.trust_cloudflare else ()
    return RowSettings(encoding, settings.timezone, tuple(web.trusted_proxies), cdn, settings.geo.files)


@cache
def _files() -> dict[str, dict[str, Any]]:
    return {file.stem: tomllib.loads(file.read_text("utf-8")) for file in sorted(DECLARED.glob("*.toml"))}


def _sample_lines() -> list[tuple[str, str]]:
    """Of the formats that go by position, the plainer ones first."""
    return [
        (name, sample["line"])
        for name, _, shape, _ in sorted(_declared(), key=lambda each: each[3] is not None)
        if isinstance(shape, Patterns)
        for sample in _files()[name]["samples"]
    ]


@cache
def _declared() -> list[tuple[str, str, Shape, Shape | None]]:
    """A format that `refines` another fits fewer lines, and says more about them, so it is tried first."""
    ordered = sorted(_files().items(), key=lambda item: "refines" not in item[1])
    shapes = {name: _shape(**declared["shape"]) for name, declared in ordered}
    return [(name, each["help"], shapes[name], shapes.get(each.get("refines", ""))) for name, each in ordered]


def _shape(kind: str, **given: Any) -> Shape:
    if kind == "template":
        trailing = given.pop("trailing", None)
        shape = patterns(nginx_tokens(given.pop("template")), ANY_TRAILING if trailing is True else trailing)
        older = [patterns(nginx_tokens(template)).exact[-1] for template in given.pop("older", ())]
        return replace(
            shape, exact=(*shape.exact, *older), loose=shape.loose if given.pop("loose", True) else (), **given
        )
    if kind == "patterns":
        return grok(**given)
    keys = [(name, key) for name, spellings in given.pop("keys").items() for key in spellings]
    if kind == "json":
        given = {"escapes": "none"} | given
        given["only"] = tuple(given.get("only", {}).items())
        given["rewrite"] = tuple((name, *change) for name, change in given.get("rewrite", {}).items())
        return JsonLines(keys=tuple((name, tuple(key.split("/"))) for name, key in keys), **given)
    return W3c(keys=tuple(keys), **given)


def format_of_columns(columns: Sequence[str], settings: Settings, encoding: str, place: str) -> tuple[Format, Parser]:
    """For JSON objects whose keys are this dataset's columns, or nginx's variables."""
    keys = tuple((_VARIABLES.get(key, key), (key,)) for key in columns)
    names = {name for name, _ in keys}
    if not (names & set(variables.TIMES) and names & set(variables.REQUESTS)):
        raise UsageError("the map needs a time and a request", "map time, and url, path or request", place)
    shape, rules = JsonLines(keys=keys, escapes="none", keeps_unknown=True), _rules(settings, encoding)
    return WebFormat("columns", "a table's columns", shape, rules), WebParser(Fitted(shape), (), rules)


def is_time_column(key: str) -> bool:
    return _VARIABLES.get(key, key) in variables.TIMES
