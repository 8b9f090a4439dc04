"""Turns a log format's literals and variables into patterns, from the fastest to the most forgiving."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from zebralog.formats.shapes import MOST_DIGITS, QUOTED_TEXT, Patterns
from zebralog.formats.variables import BYTES, HOSTS
from zebralog.native.cutting import MOST_FIELDS, Field, Holds

IGNORED = "_"
UNREAD = "field_"  # before the number of a field whose meaning is not known
ANY_TRAILING = r'(?: [^"]*(?:"[^"]*"[^"]*)*)?'  # whole fields: an open quote means that the line was cut

_QUICK, _ESCAPED, _LOOSE = range(3)  # how much a pattern forgives
_CUT = "\0"
_NUMBER = rf"[0-9]{{1,{MOST_DIGITS}}}|-"
_SECONDS = r"[0-9.]+|-"
_FIXED = {
    "status": r"[0-9]{3}|-|0",
    **dict.fromkeys(("body_bytes_sent", "bytes_sent", "request_length"), _NUMBER),
    **dict.fromkeys(("request_time", "request_time_ms", "request_time_us", "request_time_ns", "msec"), _SECONDS),
    "is_args": r"\??",
}
_BARE = {
    "time_local": r"[0-9]+/[A-Za-z]+/[0-9:.]+(?: [+-][0-9]{4})?",
    "request": r"[^ ]+ [^ ]+ [^ ]+",
}
_LISTS = re.compile(r"remote_addr|upstream_.*|field_[0-9]+|.*x_forwarded_for")
_NEVER_LOOSE = re.compile(
    r"remote_addr|time_.*|host|server_.*|request_method|scheme|ssl_(?:protocol|cipher)"
    r"|upstream_(?:addr|status|.*_time|.*_length|bytes_.*)"
)
_SPECIAL = re.compile(r"[\\.+*?()|\[\]{}^$#&~-]")


@dataclass(frozen=True)
class Variable:
    name: str
    pattern: str | None = None  # where the format itself says what the value looks like


Token = str | Variable


def nginx_tokens(template: str) -> list[Token]:
    parts = re.split(r"\$(?:\{(\w+)\}|(\w+))", template, flags=re.ASCII)
    tokens: list[Token] = [parts[0]]
    for braced, bare, literal in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        tokens += [Variable((braced or bare).lower()), literal]
    return [token for token in tokens if token]


def patterns(tokens: Sequence[Token], trailing: str | None = None) -> Patterns:
    """`trailing` matches fields that the format does not name."""
    quick, escaped, loose = (_pattern(tokens, level) + _ending(trailing) for level in (_QUICK, _ESCAPED, _LOOSE))
    parts, fields = _between_quotes(tokens, trailing), _fields(tokens, trailing)
    return Patterns(parts=parts, exact=(quick, escaped), loose=(loose,), fields=fields)


def _fields(tokens: Sequence[Token], trailing: str | None) -> tuple[tuple[Field, str], ...]:
    """The quick pattern as the kernel's fields; none, unless each value must stop where the next literal starts."""
    if isinstance(tokens[0], str):
        tokens = [Variable(IGNORED, "(?:)"), *tokens]
    if isinstance(tokens[-1], str):
        tokens = [*tokens, Variable("trailing", trailing) if trailing else Variable(IGNORED, " *")]
    elif trailing:
        return ()
    literals = [token for token in tokens[1::2] if isinstance(token, str) and not re.search("[\r\n]", token)]
    variables = [token for token in tokens[::2] if isinstance(token, Variable)]
    if len(literals) + len(variables) < len(tokens) or len(variables) > MOST_FIELDS:
        return ()
    fields, named = list[tuple[Field, str]](), {IGNORED, "remote_ident"}
    for variable, before, ending in zip(variables, ["", *literals], [*literals, "\n"], strict=True):
        closing = ending[0].strip("\n")
        pattern = variable.pattern or _value(variable.name, before[-1:], closing, _QUICK)
        if closing and not (closing.isascii() and _stops_at(pattern, closing)):
            return ()
        name = f"#{len(fields)}" if variable.name in named else variable.name
        fields.append(
            (Field(name, Holds.NUMBER if name in BYTES and pattern == _NUMBER else Holds.TEXT, ending), pattern)
        )
        named.add(name)
    return tuple(fields)


def _stops_at(pattern: str, character: str) -> bool:
    if pattern in _FIXED.values() or pattern == "(?:)":
        return character not in "0123456789.-?"
    return bool(re.fullmatch(r"\[\^(?:[^\]\\]|\\.)+\][*+]", pattern)) and not re.fullmatch(pattern, character)


def _between_quotes(tokens: Sequence[Token], trailing: str | None) -> tuple[str, ...]:
    """A pattern for each part of a usual line, once it is cut at the format's own quotes."""
    parts = (_pattern(tokens, _QUICK, quote=_CUT) + _ending(trailing)).split(_CUT)
    return tuple(parts) if parts[1:] else ()


def _ending(trailing: str | None) -> str:
    return f"(?P<trailing>{trailing})" if trailing else " *"


def _pattern(tokens: Sequence[Token], level: int, quote: str = '"') -> str:
    parts, named = [], {IGNORED, "remote_ident"}
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        if isinstance(token, str):
            literal = _escape(token).replace('"', quote)
            parts.append(re.sub(" +", " +", literal) if level == _LOOSE else literal)
            continue
        opening = before[-1:] if isinstance(before, str) else ""
        closing = after[:1] if isinstance(after, str) else ""
        group = "?:" if token.name in named else f"?P<{token.name}>"
        parts.append(f"({group}{token.pattern or _value(token.name, opening, closing, level)})")
        named.add(token.name)
    return "".join(parts)


def _value(name: str, opening: str, closing: str, level: int) -> str:
    if name in _FIXED:
        return _FIXED[name] + ("|" if level != _QUICK else "")
    if name == "remote_ident" and level == _LOOSE:
        return "-"  # else any prefix would pass for a client, an ident and a user with spaces
    if name == "uri" and not closing:
        return "[^?]*" if level == _LOOSE else "[^ ?]*"  # the query may follow with nothing between
    if name in HOSTS and not closing:
        return '[^ "/]*'  # the URL may follow with nothing between
    if level == _LOOSE and not _NEVER_LOOSE.fullmatch(name):
        return ".*?"
    if opening == closing == '"':
        return r'(?:[^"\\]|\\.)*' if level != _QUICK else QUOTED_TEXT
    if name in _BARE and closing in ("", " "):
        return _BARE[name]
    if closing not in ("", " ") and not (name == "remote_addr" and closing == ":"):
        return f"[^{_escape(closing)}]*" if opening == "[" or closing != ":" else "[^ :]*"
    if level != _QUICK and name == "time_iso8601":
        return r"[^ ]*(?: [0-9]{2}:[^ ]+(?: [+-][0-9:]{4,5}| UTC| GMT)?)?"
    if level != _QUICK and _LISTS.fullmatch(name):
        return r'[^ ",]*(?:(?:, *| : )[^ ",]+)*'
    if name.startswith(UNREAD):
        return '[^ "]*'
    return {"remote_addr": '[^ "]+', "host": '[^ "/]+'}.get(name, "[^ ]*")


def _escape(literal: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", literal)
