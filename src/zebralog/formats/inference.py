"""Works out the nginx `log_format` of a home-made access log from what each field holds across its lines."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache

from zebralog.formats.placement import DURATIONS, NUMERIC, Placement, unit_of
from zebralog.formats.shapes import Patterns
from zebralog.formats.splitting import SEPARATORS, LogField, split_fields
from zebralog.formats.template import ANY_TRAILING, UNREAD, Token, Variable, patterns
from zebralog.formats.variables import MAYBE_FORWARDED, TIMES


@dataclass(frozen=True)
class Inferred:
    fields: tuple[LogField, ...]
    lines: tuple[int, ...]  # those of the sample that the fields come from
    separator: str
    places: dict[str, int]  # of the variables that were recognised
    doubt: str | None  # why some of them are only guesses, or what is lacking
    guessed: frozenset[str]  # the variables that another field could be as well

    @property
    def template(self) -> str:
        """As `--log-format` takes it. Of the log's own text it has only keys and punctuation."""
        tokens = self._tokens(len(self.fields))
        text = "".join(token if isinstance(token, str) else f"${{{token.name}}}" for token in tokens)
        text = text.replace(MAYBE_FORWARDED, "http_x_forwarded_for")
        return re.sub(r"\$\{(\w+)\}(?!\w)", r"$\1", text).replace("\t", r"\t")

    @property
    def shape(self) -> Patterns:
        tokens = self._tokens(len(self.fields))
        shape = patterns(tokens)
        if self.separator != " " or "http_user_agent" not in self.places:
            return replace(shape, loose=())
        # An odd line may have spaces in its user, or other fields after the last that is read.
        read = self._tokens(max(self.places.values()) + 1)
        if "remote_user" in self.places and not self.fields[(at := self.places["remote_user"]) - 1].kinds:
            odd = {f"{UNREAD}{at}": "-", "remote_user": r'[^"\[]*'}
            read = [
                Variable(each.name, odd.get(each.name, each.pattern)) if isinstance(each, Variable) else each
                for each in read
            ]
        return replace(shape, loose=(patterns(read, ANY_TRAILING).exact[-1].replace("?P<trailing>", "?:"),))

    def unread(self, start: int = 0) -> list[str]:
        """The fields from `start` on that hold something and have no variable."""
        taken = {*range(start), *self.places.values()}
        return [
            f"field {at + 1} ({field.key or field.kind})"
            for at, field in enumerate(self.fields)
            if at not in taken and field.kinds
        ]

    def _tokens(self, count: int) -> list[Token]:
        names = {at: name for name, at in self.places.items()}
        tokens: list[Token] = []
        literal = ""
        for at, field in enumerate(self.fields[:count]):
            name, pattern = names.get(at, f"{UNREAD}{at + 1}"), None
            tokens.append(literal + field.gap + field.key + field.opening)
            if not field.opening and name not in NUMERIC:
                if self.separator != " ":
                    pattern = f"[^{self.separator.strip(' ')}]*"
                elif name == "http_user_agent":
                    pattern = '[^"]*'
                elif at not in names and field.kind in ("time", "request", "duration"):
                    pattern = " ".join("[^ ]+" for _ in field.values[0].split())
            tokens.append(Variable(name, pattern))
            literal = (unit_of(field) if name in DURATIONS.values() else "") + field.closing
        return [token for token in (*tokens, literal) if token]


@lru_cache(maxsize=4)  # several formats ask about one sample
def infer(lines: tuple[str, ...]) -> Inferred | None:
    """By the separator with which most fields are recognised. None unless there is a time."""
    found = []
    for separator in SEPARATORS:
        fields, used = split_fields(lines, separator)
        if fields and not lines[used[0]].startswith("{"):
            placement = Placement(fields, separator)
            if placement.places.keys() & TIMES:
                places, guessed = placement.places, frozenset(placement.guessed)
                found.append(Inferred(tuple(fields), tuple(used), separator, places, placement.doubt, guessed))
    return max(found, key=lambda each: len(each.places) * len(each.lines), default=None)
