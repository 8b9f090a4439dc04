"""What syslog, container runtimes and log shippers put around a server's line."""

import html
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import polars as pl

from zebralog.core.frames import one_by_one
from zebralog.formats.json_lines import decode, load
from zebralog.io.grep import GREP_PREFIX, NUMBERED_GREP_PREFIX, is_numbered

# Docker cuts a line at 16 KiB, even inside a character. Shippers that copy its layout drop every line's end.
_DOCKER_PIECE_BYTES = range(16_380, 16_400)
_MARKED_PIECE = r'"(?:_p|logtag)": ?"P"'  # as Fluent Bit passes on CRI's mark
_ORIGIN = r'"(?:stream|path|file|container_id|docker_id)": ?"[^"]*"'
_INNER_PIECE = r' std(?:out|err) P |^\{"log":'
_EVENT_FIELD = re.compile(r"""<Data Name=["']([^"'<]*)["']>([^<]*)</Data>""")
_LINES_BETWEEN_PIECES = 100
_DEEPEST = 3  # wrappers around one line


@dataclass(frozen=True)
class Wrapper(ABC):
    name: str

    @abstractmethod
    def inner(self, line: str) -> str | None:
        """For detection: the line inside, if this is such a wrapper."""

    @abstractmethod
    def unwrap(self, lines: pl.DataFrame, encoding: str) -> pl.DataFrame:
        """The wrapped lines alone: `index`, the inner `raw`, its `stream`, and `unfinished` if that continues it."""

    def among(self, lines: Iterable[str]) -> "Wrapper":
        """As it reads each of these lines, if one alone may leave a doubt."""
        return self

    @property
    def has_pieces(self) -> bool:
        """Whether it writes a long line in pieces."""
        return False

    def is_piece(self, line: str) -> bool:
        """Whether the next line of its stream continues it."""
        return False

    def stream(self, line: str) -> str:
        return ""

    def unfinished(self, lines: bytes) -> int:
        """How many of the last bytes must wait, as a line that begins in them goes on after them."""
        cut = end = len(lines)
        ended: list[str] = []  # the stream of each line between `end` and the cut
        while self.has_pieces and end and len(ended) <= _LINES_BETWEEN_PIECES:
            start = lines.rfind(b"\n", 0, end - 1) + 1
            line, end = lines[start:end].decode(errors="replace"), start
            if (stream := self.stream(line)) not in ended and self.is_piece(line):
                cut, ended = start, []
            else:
                ended.append(stream)
        return len(lines) - cut


@dataclass(frozen=True)
class Affixes(Wrapper):
    prefix: str  # its named groups stand in for look-aheads, which Polars lacks
    suffix: str = ""
    piece: str | None = None  # matches a line that is continued; the line's second word names its stream

    @property
    def has_pieces(self) -> bool:
        return bool(self.piece)

    def is_piece(self, line: str) -> bool:
        return bool(self.piece and re.match(self.piece, line) and re.match(self.prefix, line))

    def stream(self, line: str) -> str:
        return "".join(line.split(" ", 2)[1:2]) if self.piece else ""

    def inner(self, line: str) -> str | None:
        found = re.match(self.prefix, line)
        if not found:
            return None
        inner = "".join(found.groupdict("").values()) + line[found.end() :]
        return inner.rstrip(" ").removesuffix(self.suffix) if self.suffix else inner

    def unwrap(self, lines: pl.DataFrame, encoding: str) -> pl.DataFrame:
        raw = pl.col("raw")
        inner = raw.str.replace(
            f"^(?:{self.prefix})", "".join(f"${{{name}}}" for name in re.compile(self.prefix).groupindex)
        )
        unfinished = raw.str.contains(self.piece) if self.piece else pl.lit(False)
        stream = raw.str.splitn(" ", 3).struct[1] if self.piece else pl.lit("")
        found = lines.with_columns(inner=inner, unfinished=unfinished, stream=stream)
        wrapped = found.filter(pl.col("inner").str.len_bytes() < raw.str.len_bytes())
        inner = pl.col("inner")
        inner = inner.str.strip_chars_end(" ").str.strip_suffix(self.suffix) if self.suffix else inner
        return wrapped.select("index", "unfinished", "stream", raw=inner)


@dataclass(frozen=True)
class Grep(Affixes):
    def among(self, lines: Iterable[str]) -> Affixes:
        """One line cannot tell its number from the start of an IPv6 address, but the others can."""
        starts = "".join(f"{line.partition(' ')[0]} \n" for line in lines).encode(errors="replace")
        return Affixes(self.name, NUMBERED_GREP_PREFIX if is_numbered(starts) else self.prefix)

    def unwrap(self, lines: pl.DataFrame, encoding: str) -> pl.DataFrame:
        return self.among(lines["raw"].drop_nulls()).unwrap(lines, encoding)


@dataclass(frozen=True)
class QuotedCell(Affixes):
    """A log that went through a spreadsheet or a CSV writer, which also doubles the quotes inside."""

    def inner(self, line: str) -> str | None:
        inner = super().inner(line)
        return inner.replace('""', '"') if inner and '"' not in inner.replace('""', "") else inner

    def unwrap(self, lines: pl.DataFrame, encoding: str) -> pl.DataFrame:
        raw = pl.col("raw")
        doubled = raw.str.contains(r'^(?:[^"]|"")*$')
        undoubled = pl.when(doubled).then(raw.str.replace_all('""', '"', literal=True)).otherwise(raw)
        return super().unwrap(lines, encoding).with_columns(raw=undoubled)


@dataclass(frozen=True)
class Envelope(Wrapper):
    """A JSON object with the line under one key."""

    key: str
    is_dockers: bool = False  # Docker's key: always text, which ends in a newline unless it is a piece

    @property
    def has_pieces(self) -> bool:
        return True

    def is_piece(self, line: str) -> bool:
        text = (load(line) or {}).get(self.key)
        if not isinstance(text, str):
            return False
        is_cut = text[-1:] != "\n" and len(text.encode(errors="replace")) in _DOCKER_PIECE_BYTES
        return (self.is_dockers and is_cut) or bool(re.search(_MARKED_PIECE, line))

    def stream(self, line: str) -> str:
        return "".join(re.findall(_ORIGIN, line))

    def inner(self, line: str) -> str | None:
        inner = (load(line) or {}).get(self.key) if f'"{self.key}"' in line else None
        if isinstance(inner, dict) and not self.is_dockers:  # the shipper has parsed a JSON log
            return json.dumps(inner)
        return inner.rstrip("\r\n").encode("utf-8", "replace").decode() if isinstance(inner, str) else None

    def unwrap(self, lines: pl.DataFrame, encoding: str) -> pl.DataFrame:
        raw, text = pl.col("raw"), pl.col("text")
        unfinished = raw.str.contains(_MARKED_PIECE)
        if self.is_dockers:
            texts = decode(lines["raw"], [(self.key,)], encoding).to_series()
            unfinished |= ~text.str.ends_with("\n") & text.str.len_bytes().is_in(_DOCKER_PIECE_BYTES)
        else:
            texts = lines["raw"].str.json_path_match(f"$.{self.key}")
        found = lines.with_columns(text=texts).drop_nulls("text").with_columns(unfinished=unfinished)
        # Streams matter only to pieces, here or in a wrapper inside.
        has_pieces = found.select((pl.col("unfinished") | text.str.contains(_INNER_PIECE)).any()).item()
        stream = raw.str.extract_all(_ORIGIN).list.join("") if has_pieces else pl.lit("")
        return found.select("index", "unfinished", stream=stream, raw=text.str.strip_chars_end("\r\n"))


@dataclass(frozen=True)
class IisEvent(Wrapper):
    """A request in the Windows event log, as XML. Its fields are passed on as a JSON object."""

    def inner(self, line: str) -> str | None:
        if not (line.startswith("<Event") and "Microsoft-Windows-IIS-Logging" in line and "</Event>" in line):
            return None
        fields = {name: html.unescape(value) for name, value in _EVENT_FIELD.findall(line)}
        return json.dumps(fields | {"windows_event": True})

    def unwrap(self, lines: pl.DataFrame, encoding: str) -> pl.DataFrame:
        inner = one_by_one(self.inner)(lines["raw"])
        return lines.select("index", unfinished=False, stream=pl.lit(""), raw=inner).drop_nulls()


@dataclass(frozen=True)
class Nested(Wrapper):
    """As when a shipper reads a container's or syslog's file as plain lines."""

    outside: Wrapper
    inside: Wrapper

    @property
    def has_pieces(self) -> bool:
        return self.outside.has_pieces or self.inside.has_pieces

    def is_piece(self, line: str) -> bool:
        return self.outside.is_piece(line) or self.inside.is_piece(self.outside.inner(line) or "")

    def stream(self, line: str) -> str:
        return self.outside.stream(line) + self.inside.stream(self.outside.inner(line) or "")

    def inner(self, line: str) -> str | None:
        between = self.outside.inner(line)
        return self.inside.inner(between) if between else None

    def unwrap(self, lines: pl.DataFrame, encoding: str) -> pl.DataFrame:
        outer = self.outside.unwrap(lines, encoding)
        whole, pieces = rejoined(outer)
        found = self.inside.unwrap(whole, encoding).join(outer.select("index", outer="stream"), on="index")
        found = found.with_columns(stream=pl.col("outer") + pl.col("stream"), first="index")
        if pieces is not None:  # they stay, empty, to be counted as continuing their line
            later = found.join(pieces, on="index").with_columns(index="piece", raw=pl.lit("")).drop("piece")
            goes_on = pl.col("index") < pl.col("index").max().over("first")
            found = pl.concat([found, later]).with_columns(pl.col("unfinished") | goes_on)
        return found.sort("index").drop("outer", "first")


_ISO_TIME = r"[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.+Z-]+"
_COMPOSE = r"[\w.-]+ +\| "
_KUBECTL = r"\[pod/[^ \]]+\] "
# rsyslog keeps the space that followed an older message's tag, and the RFC starts UTF-8 with a byte order mark.
_RFC_5424 = rf'1 (?:{_ISO_TIME}|-)(?: [^ ]+){{4}} (?:-|(?:\[(?:[^\]"]|"(?:[^"\\]|\\.)*")*\])+)  ?\ufeff?'
_RFC_3164 = rf"(?:[A-Z][a-z]{{2}} +[0-9]+ (?:[0-9]{{4}} )?[0-9:.]+|{_ISO_TIME})(?: [^ ]+){{0,2}}? [^ :]+: "

GREP = Grep("grep", GREP_PREFIX)
_DOCKER = Envelope("Docker JSON", "log", is_dockers=True)
_MESSAGE = Envelope("shipper's message", "message")
_CRI = Affixes("CRI", rf"{_ISO_TIME} std(?:out|err) [FP] ", piece=r"^[^ ]+ [^ ]+ P")
_SYSLOG = Affixes("syslog", rf"(?:(?:[0-9]+ )?<[0-9]+>)?(?:{_RFC_5424}|{_RFC_3164}|[a-z]+\[[0-9]+\]: )(?:@cee: ?)?")
_SPACE = Affixes("leading space", r"[ \t]+")
_INSIDE_OTHERS = (_DOCKER, _MESSAGE, _CRI, _SYSLOG, _SPACE)
_WRAPPERS = (
    *_INSIDE_OTHERS,
    Envelope("Filebeat's parsed JSON", "json"),
    Envelope("journal", "MESSAGE"),
    Affixes("Fluent Bit's file", r"[\w.-]+: \[[0-9]+\.[0-9]+, ", "]"),
    Affixes("Fluentd's file", rf"{_ISO_TIME}\t[\w.-]+\t"),
    Affixes("Compose", _COMPOSE),
    Affixes("kubectl", _KUBECTL),
    Affixes("timed container output", rf"(?:{_COMPOSE}|{_KUBECTL})?{_ISO_TIME} "),
    GREP,
    QuotedCell("quotes", '"', '"'),
    IisEvent("Windows event"),
)


@lru_cache(maxsize=1)  # every format asks about the same sample
def unwrappings(sample: tuple[str, ...]) -> list[tuple[Wrapper, Sequence[str]]]:
    """Each wrapper that some of the lines have, and what is inside those; the plainest first."""
    found = level = list(_inside(sample, _WRAPPERS))
    for _ in range(_DEEPEST - 1):
        level = [
            (Nested(f"{inside.name} in {outside.name}", outside, inside), inner)
            for outside, lines in level
            for inside, inner in _inside(lines, _INSIDE_OTHERS)
        ]
        found = found + level
    return found


def _inside(sample: Sequence[str], wrappers: Sequence[Wrapper]) -> Iterator[tuple[Wrapper, Sequence[str]]]:
    distinct = set(sample)
    for wrapper in wrappers:
        reader = wrapper.among(distinct)
        if inner := [text for line in sample if (text := reader.inner(line))]:
            yield wrapper, inner


def rejoined(lines: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame | None]:
    """Whole lines, each at its first piece's index; and, if any were in pieces, each `piece` with that `index`."""
    if not lines["unfinished"].any():
        return lines.select("index", "raw"), None
    starts = ~pl.col("unfinished").shift(fill_value=False)
    pieces = lines.with_columns(piece="index", index=pl.when(starts).then("index").forward_fill().over("stream"))
    whole = pieces.group_by("index", maintain_order=True).agg(pl.col("raw").str.join())
    return whole, pieces.filter(pl.col("piece") != pl.col("index")).select("index", "piece")
