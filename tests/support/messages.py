"""The messages that a page can show, read from the source, with {} for each value."""

import ast
import re
import tomllib
from itertools import product
from pathlib import Path

import zebralog

VALUE = re.compile(r"\{(\w+)(!r)?\}")
_SOURCE = Path(zebralog.__file__).parent
# What runs while a page is made, or says why an input failed. Of the rest, a page shows only why a line was rejected.
_SERVING = re.compile(
    r"(core|query|analysis|dashboard|server|bots|datasets/rules)/|store/(folder|tables)\.py"
    r"|datasets/(\w+|\w+/settings|capture/(selectors|json_paths))\.py"
    r"|ingest/(declaring|detection|dedup/|distributed/|sources/)|io/|formats/(log_format|numbers|records/)"
    r"|datasets/(generic/|web/(formats|refusals)|xdr/(formats|layout))"
)
_ONLY_FOR_COMMANDS = re.compile(
    r"query/(distributed|partials|frames|choices)|server/listening|datasets/(editing|rules/(files|analyzerule))"
    r"|ingest/sources/servers|io/(download|s3/(filesystem|versions))"
)
_PARSING = re.compile(r"(datasets|formats/records)/|ingest/(blocks|sources/(records|database/passes))")
_TAKES_MESSAGES = re.compile(r"(\w*Error|HTTPException|RuleError\.at|remedy_for|failure|type\(error\)|notes\.append)$")
_HOLDS_MESSAGES = re.compile(r"(\w+\.)?(cause|remedy|notes)$")
_GIVES_MESSAGES = re.compile(r"suggest|why_unread|_caveats|(_record)?_faults")
_HOLDS_REASONS = re.compile(r"faults?|reasons?|misfit|IN_HEX")


def wordings():
    given = tomllib.loads((_SOURCE / "dashboard/words/messages.toml").read_text("utf-8"))
    return {pattern: each if isinstance(each, dict) else {"zh": each} for pattern, each in given.items()}


def untranslated_messages():
    """Those that have no pattern in dashboard/words/messages.toml, and where they are."""
    known = {VALUE.sub("{}", pattern) for pattern in wordings()}
    return {
        text: file for text, file in _in_source().items() if VALUE.sub("{}", text).replace("{}{}", "{}") not in known
    }


def _in_source():
    found = {}
    for file in sorted(_SOURCE.rglob("*.py")):
        name = file.relative_to(_SOURCE).as_posix()
        finders = [_errors] if _SERVING.match(name) and not _ONLY_FOR_COMMANDS.match(name) else []
        finders += [_reasons] if _PARSING.match(name) else []
        nodes = [*ast.walk(ast.parse(file.read_text("utf-8")))] if finders else []
        assigned = [*_assignments(nodes)]
        texts = (text for finder in finders for node in finder(nodes) for text in _texts(node, assigned))
        lines = (line for text in texts for line in text.split("\n"))
        found |= {text: name for text in lines if re.search("[a-z]{2}", text) and text != "raw"}
    return found


def _assignments(nodes):
    for node in nodes:
        if isinstance(node, ast.Assign | ast.AugAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Tuple) and isinstance(node.value, ast.Tuple):
                yield from zip(map(ast.unparse, target.elts), node.value.elts, strict=False)
            else:
                yield ast.unparse(target), node.value
        elif isinstance(node, ast.keyword) and node.arg:
            yield node.arg, node.value


def _errors(nodes):
    yield from (value for target, value in _assignments(nodes) if _HOLDS_MESSAGES.match(target))
    for function in (node for node in nodes if isinstance(node, ast.FunctionDef)):
        yield from _given_by(function) if _GIVES_MESSAGES.fullmatch(function.name) else ()
    for call in (node for node in nodes if isinstance(node, ast.Call)):
        name = ast.unparse(call.func)
        if _TAKES_MESSAGES.match(name):
            yield from call.args[1:] if name.endswith(".at") else call.args[:2]
        elif name == "unknown":
            yield call.args[len(call.args) > 3]


def _given_by(function):
    for node in ast.walk(function):
        if isinstance(node, ast.Yield | ast.Return):  # of three, the first is a key
            yield from (
                node.value.elts[len(node.value.elts) - 2 :] if isinstance(node.value, ast.Tuple) else [node.value]
            )


def _reasons(nodes):
    for function in (node for node in nodes if isinstance(node, ast.FunctionDef) and node.name == "_faults"):
        yield from _given_by(function)
    for value in (value for target, value in _assignments(nodes) if _HOLDS_REASONS.fullmatch(target)):
        if isinstance(value, ast.Dict | ast.DictComp):
            yield from value.keys if isinstance(value, ast.Dict) else [value.key]
        else:
            literals = (node for node in ast.walk(value) if isinstance(node, ast.Call))
            yield from [value, *(call.args[0] for call in literals if ast.unparse(call.func) == "pl.lit" and call.args)]


def _texts(node, assigned):
    """Every text that an expression can come to."""
    match node:
        case ast.Constant(str(text)):
            return [text]
        case ast.Name(name):
            return [text for target, value in assigned if target == name for text in _texts(value, [])]
        case ast.JoinedStr(parts):
            return ["".join(part.value if isinstance(part, ast.Constant) else "{}" for part in parts)]
        case ast.IfExp(_, first, second):
            return _texts(first, assigned) + _texts(second, assigned)
        case ast.List(items) | ast.BoolOp(_, items):
            return [text for item in items for text in _texts(item, assigned)]
        case ast.ListComp(item) | ast.BinOp(item, ast.Mult()):
            return _texts(item, assigned)
        case ast.BinOp(left, ast.Add(), right):
            return [*map("".join, product(_texts(left, assigned) or ["{}"], _texts(right, assigned) or ["{}"]))]
    return []
