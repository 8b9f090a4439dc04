"""A secret becomes a hash, keyed per store, so that it can be counted but not read."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, partial
from hashlib import blake2s
from typing import Self
from urllib.parse import unquote

import polars as pl

from zebralog.core.secret_names import SecretNames
from zebralog.core.settings import Secrets
from zebralog.enrich.links import FILE_SUFFIX, MAY_HAVE_TOKEN, link_tokens
from zebralog.native.dictionaries import converted, is_coded, picked

Span = tuple[int, int]

_MOST_ENCODINGS = 8
# Each stands for one character.
_ESCAPE = re.compile(
    r"%[C-Fc-f][0-9A-Fa-f](?:%[89ABab][0-9A-Fa-f]){1,3}|(?:%|\\x)[0-9A-Fa-f]{2}|[\\%]u[0-9A-Fa-f]{4}|\\[\\/\"'nrt]"
)
_NEXT_PARAMETER = re.compile(r"&(?=[\w.%\[\]-]*+=)")
_NO_COUNT = r"[^0-9]|^0.|.{10}"  # a count is a plain number of up to nine digits
_NOTHING_TO_HIDE = re.compile(r"[-*]?|~[0-9a-f]{16}")

_NAME = re.compile(
    r"(?<![\w.%\[\]-])(?P<name>[\w.%\[\]-]++)(?P<quote>[\"']?)"
    r"(?:[ +]*+(?P<sign>=>?|:)(?P<gap>[ \t+]*+)|(?P<tag>>)|(?<=\")(?P<part>\r?\n\r?\n))"
)
_QUOTED = r"\"((?:[^\"\\]|\\.?)*+)|'((?:[^'\\]|\\.?)*+)"  # to the text's end, if that was cut
_IN_QUERY = re.compile(r"((?:(?! HTTP/\d| \*(?!\S)|\\{0,7}\"(?:[\s,}\]]|$))[^&#\r\n])*+)")
_IN_PATH = re.compile(r"([^&#?;\s\"]*+)")
_IN_TEXT = re.compile(rf"{_QUOTED}|([^&;\s\"]*+)")
_IN_JSON = re.compile(rf"{_QUOTED}|(?:null|true|false)\b()|([^\s,}}\]&]*+)")
_IN_HEADER = re.compile(r"([^\r\n]*+)")
_IN_ELEMENT = re.compile(r"(<!\[CDATA\[(?s:.*?)(?:\]\]>|\Z)|[^<]*+)")
_BRACKET = re.compile(r"\"(?:[^\"\\]|\\.?)*+\"?|(?P<opens>[\[{])|(?P<closes>[\]}])")

# GitHub's, GitLab's, Stripe's, Slack's, Google's, and OpenAI's and those like it; and a Telegram bot's.
_MARKED_KEY = (
    r"(?:gh[pousr]_|github_pat_|glpat-|[sr]k_(?:live|test)_|xox[abeprs]-|AIza)[A-Za-z0-9_-]{20}"
    r"|sk-(?:(?:proj|ant)-[A-Za-z0-9_-]{32}|[A-Za-z0-9]{32})|(?:bot)?[0-9]{6,12}:AA[A-Za-z0-9_-]{30}"
)
# Secrets that their shape gives away. Each pattern's one group is the secret.
_SHAPES = (
    r"://([^/?#\s\"]+)@",
    r"(?<![^\s=&?\"'/])(?!mailto:)([\w.-]++:[^\s/@&\"]{1,256}+)@(?=[^\W\d]|\d+\.\d+\.\d+\.\d)",
    # An e-mail address, unlike logo@2x.png and lib@18.2.0. It does not start inside an escape.
    r"(?<![\w.+\ufffd\\-])(?<!%(?=[0-9A-Fa-f]{2}))([\w.+\ufffd-]++@(?![0-9.]+x\b|v?\d+\.\d)"
    rf"(?:[\w-]{{1,63}}+\.){{1,8}}(?!{FILE_SUFFIX}\b)[A-Za-z]{{2,24}}+)(?![0-9])",
    r"(?<![^=:\"'])Bearer[ +]([\w.~+/=-]++)",
    r"(?<![\w-])(eyJ[\w-]++\.eyJ[\w-]++\.[\w-]*+)",  # a JSON Web Token
    rf"(?<![\w-])((?:{_MARKED_KEY})[\w-]*+)",
)
_GAP = r"[ +.-]?"
_BIRTH = r"(?:0[1-9]|1[0-2])[0-3][0-9]"
_NUMBERS = "|".join(
    (
        rf"[1-9][0-9]{{5}}(?:19|20)[0-9]{{2}}{_BIRTH}[0-9]{{3}}[0-9Xx]",  # Chinese national ids, new and old
        rf"[1-9][0-9]{{7}}{_BIRTH}[0-9]{{3}}",
        rf"(?:(?:00)?86{_GAP})?1[3-9][0-9]{_GAP}[0-9]{{4}}{_GAP}[0-9]{{4}}",  # Chinese mobiles, then fixed lines
        r"0[1-9][0-9]{1,2}-[2-9][0-9]{6,7}",
        r"[0-9]{3}-[0-9]{2,3}-[0-9]{4}",  # North American phone and social security numbers
        r"\([0-9]{3}\)[ +]?[0-9]{3}-[0-9]{4}",
    )
)
_INTERNATIONAL = rf"\+[1-9](?:{_GAP}[0-9]){{8,14}}"
_NUMBER_SHAPES = (rf"(?<![0-9])({_NUMBERS})(?![0-9])", rf"(?<!\w)({_INTERNATIONAL})(?![0-9])")

# For Polars: quick, and wider than the above. An escaped letter or @ may hide any name or shape.
_ESCAPED = r"(?:%(?:25)*|\\x|[\\%]u00)"
_KEY_MARK = r"gh[pousr]_|github_pat_|glpat-|k_live_|k_test_|xox[abeprs]-|AIza|sk-|:AA"
_SHORTEST_KEY = 23  # or link: /token/ and 16 characters
_MAY_HAVE_SHAPE = re.compile(rf"@|Bearer|eyJ|{_KEY_MARK}")
_SUSPECT = rf"@|Bearer|eyJ|{_ESCAPED}(?:[46][0-9A-Fa-f]|[57][0-9Aa])|{_MARKED_KEY}|{MAY_HAVE_TOKEN}"
_ANY_SIGN = r"[@=:>%\\\n]|Bearer|eyJ"
_SUSPECT_NUMBER = (
    rf"{_ESCAPED}(?:3[0-9]|2[BbDdEe])|{_INTERNATIONAL}|[0-9]{{3}}(?:%(?:25)*20|-)[0-9]{{4}}"
    rf"|(?:^|[^0-9]|{_ESCAPED}[0-9A-Fa-f]{{2}})(?:{_NUMBERS})(?:[^0-9]|$)"
)


@dataclass(frozen=True)
class Masker:
    """Its methods take text or categorical columns, and work once for each distinct value."""

    key: bytes = field(repr=False)
    names: SecretNames = field(default_factory=SecretNames)
    numbers: bool = False  # also whatever looks like a phone or national id number, as an ordinary id may

    @classmethod
    def of(cls, key: bytes, settings: Secrets) -> Self:
        return cls(key, SecretNames(tuple(settings.mask), tuple(settings.keep)))

    def column(self, values: pl.Series) -> pl.Series:
        """Masked whole if the column's own name is a secret one, and otherwise as free text."""
        return self.named(values, values.name) if values.name in self.names else self.masked(values)

    def named(self, values: pl.Series, *names: str) -> pl.Series:
        """Masked whole, but for counts, where each of the secret names among these may be a count's."""
        counts = all(self.names.counts(name) for name in names if name in self.names)
        return self._changed(values, _NO_COUNT, self._hidden) if counts else self.whole(values)

    def whole(self, values: pl.Series) -> pl.Series:
        return self._changed(values, ".", self._hidden)

    def masked(self, values: pl.Series) -> pl.Series:
        """Free text, with each secret in it replaced by `~` and its hash. The same series, if it has none."""
        if not (self.numbers or is_coded(values) or _may_have_secrets(values)):
            return values
        return self._changed(values, self._suspect, partial(self._without_secrets, lru_cache(4096)(self._is_secret)))

    def hashed(self, values: pl.Series) -> pl.Series:
        """The bare hash of each value."""
        return self._changed(values, "(?s).", self._hash)

    def _changed(self, values: pl.Series, suspect: str, change: Callable[[str], str]) -> pl.Series:
        """With `change` applied to the distinct values that match `suspect`."""

        def changed(texts: pl.Series) -> pl.Series:
            if not (suspects := texts.str.contains(suspect)).any():
                return texts
            rows = suspects.arg_true()
            old = texts.gather(rows).unique()
            new = pl.Series([change(text) for text in old], dtype=pl.String)
            return (
                texts
                if (old == new).all()
                else texts.clone().scatter(rows, texts.gather(rows).replace_strict(old, new))
            )

        if not values.count():
            return values
        if is_coded(values) and picked(values, lambda texts: texts.str.contains(suspect), suspect) is None:
            return values
        return converted(values, changed, (self, suspect))

    @cached_property
    def _suspect(self) -> str:
        patterns = [_SUSPECT, rf"{self.names.stems}[^/?&=]*[=:>%\\\n]"]
        if self.numbers:
            patterns.append(_SUSPECT_NUMBER)
        if not all(name.isascii() and name.isalnum() for name in self.names.added):  # these may come escaped
            patterns.append(r"[%\\]")
        return "|".join(patterns)

    @cached_property
    def _shapes(self) -> re.Pattern[str]:
        return re.compile("|".join(_SHAPES + _NUMBER_SHAPES if self.numbers else _SHAPES))

    def _is_secret(self, name: str) -> bool:
        """A name may be escaped though its `=` is not: user%5Bpassword%5D=."""
        return re.split(r"[^\w .$:\[\]-]", _unquoted(name))[-1] in self.names

    def _hash(self, text: str) -> str:
        return blake2s(text.encode(), digest_size=8, key=self.key).hexdigest()

    def _hidden(self, secret: str) -> str:
        return secret if _NOTHING_TO_HIDE.fullmatch(secret) else f"~{self._hash(secret)}"

    def _without_secrets(self, is_secret: Callable[[str], bool], text: str) -> str:
        merged: list[Span] = []
        for start, end in sorted(self._spans(is_secret, text, _MOST_ENCODINGS)):
            if merged and start < merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
            elif start < end:
                merged.append((start, end))
        parts, done = [], 0
        for start, end in merged:
            parts += [text[done:start], self._hidden(_unquoted(text[start:end]))]  # one hash, however it was spelled
            done = end
        return "".join([*parts, text[done:]])

    def _spans(self, is_secret: Callable[[str], bool], text: str, encodings: int) -> Iterator[Span]:
        """The secrets of the text as it stands, and then those of each parameter with its escapes undone once."""
        yield from _named_values(is_secret, text)
        yield from link_tokens(self.names, text)
        if self.numbers or _MAY_HAVE_SHAPE.search(text):
            yield from (found.span(found.lastindex or 0) for found in self._shapes.finditer(text))
        if not encodings or ("%" not in text and "\\" not in text):
            return
        start = 0
        for part in _NEXT_PARAMETER.split(text):
            plain = _ESCAPE.sub(_unescaped, part)
            if len(plain) < len(part) and (spans := list(self._spans(is_secret, plain, encodings - 1))):
                places = _before_unescaping(part, sorted({place for span in spans for place in span}))
                yield from ((start + places[first], start + places[last]) for first, last in spans)
            start += len(part) + 1


def _may_have_secrets(values: pl.Series) -> bool:
    """But for numbers. Many columns have no sign of any, and these searches are quicker apart than as one."""
    texts = values.cast(pl.String)
    patterns = [_ANY_SIGN, _KEY_MARK, MAY_HAVE_TOKEN] if (texts.str.len_bytes() >= _SHORTEST_KEY).any() else [_ANY_SIGN]
    joined = texts.str.join()
    return any(joined.str.contains(pattern).item() for pattern in patterns)


def _named_values(is_secret: Callable[[str], bool], text: str) -> Iterator[Span]:
    at = 0
    while found := _NAME.search(text, at):
        at = found.end()
        if not is_secret(found["name"]):
            continue
        if found["quote"] and text.startswith(("[", "{"), at):
            yield at, (at := _closing_bracket(text, at))
        elif (pattern := _value_pattern(found)) and (value := pattern.match(text, at)):
            yield value.span(value.lastindex or 0)
            at = value.end()


def _value_pattern(name: re.Match[str]) -> re.Pattern[str] | None:
    """Where a value ends depends on the syntax that its name is written in."""
    before = name.string[max(name.start() - 1, 0) : name.start()]
    if name["tag"]:
        return _IN_ELEMENT if before in ("<", ":") else None
    if name["part"]:  # of a multipart form
        return _IN_HEADER
    if name["quote"]:
        return _IN_JSON
    if name["sign"] == ":":
        if before in ("/", "@"):  # a host and its port, or a page such as /wiki/Cookie:Policy
            return None
        return _IN_HEADER if " " in name["gap"] and before != "=" else _IN_QUERY
    return _IN_QUERY if before in ("?", "&", "#") else _IN_PATH if before == ";" else _IN_TEXT


def _closing_bracket(text: str, start: int) -> int:
    depth = 0
    for found in _BRACKET.finditer(text, start):
        depth += bool(found["opens"]) - bool(found["closes"])
        if not depth:
            return found.end()
    return len(text)


def _unquoted(text: str) -> str:
    for _ in range(_MOST_ENCODINGS if "%" in text else 0):
        text = unquote(text, errors="backslashreplace")
    return text


def _unescaped(found: re.Match[str]) -> str:
    escape = found[0]
    if len(escape) == 2:
        return {"n": "\n", "r": "\r", "t": "\t"}.get(escape[1], escape[1])
    return chr(int(escape[2:], 16)) if escape[1] in "xu" else unquote(escape)[0]


def _before_unescaping(text: str, places: list[int]) -> dict[int, int]:
    """For ascending places in the unescaped text, those in the text itself."""
    escapes, shift, found = _ESCAPE.finditer(text), 0, {}
    escape = next(escapes, None)
    for place in places:
        while escape and escape.start() < place + shift:
            shift += len(escape[0]) - 1
            escape = next(escapes, None)
        found[place] = place + shift
    return found
