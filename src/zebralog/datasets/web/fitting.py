"""Finds the shape of a sample of lines. One fits only if the values that it finds are what their columns mean."""

import re
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from functools import lru_cache

import polars as pl

from zebralog.datasets.web.rows import trailing_fields
from zebralog.formats.contents import ABSENT, FEW, PORTS, are_own_machines, are_seconds, kinds_of, misfit, origins
from zebralog.formats.inference import Inferred, infer
from zebralog.formats.json_lines import JsonLines
from zebralog.formats.layouts import Layout, layout_of, usual_layout
from zebralog.formats.shapes import Patterns, Shape, matches
from zebralog.formats.variables import MAYBE_FORWARDED, REQUESTS, TIMES
from zebralog.formats.wrappers import GREP, Wrapper, unwrappings

INFERRED_FIT = 0.85  # below any fit of a format with a name
_MOST_STUDIED = 120
_FEWEST_LOOSE = 3  # fewer lines that fit only loosely are odd requests, and show no edit of the format
_FROM_FURTHER_FIELDS = ("http_x_forwarded_for", MAYBE_FORWARDED, "request_time")
_AFTER_REQUEST = re.compile(r'HTTP/[0-9.]+" "')  # a further field, which a loose pattern would add to the URL
_ABSOLUTE_URL = re.compile(r'[A-Z"][ \t|,;:"]+(?:https?:)?//')
# The usual line of common, combined and nginx's `main`. A log of these needs no closer look.
_PLAIN = re.compile(
    r'(?:[0-9]+(?:\.[0-9]+){3}|[0-9a-f]*:[0-9a-f]*:[0-9a-f:]+) - (?:-|[a-z]+) \[[^\]]+\] "(?:-|[A-Z]+ /[^"]*)"'
    rf" (?:[2345]0[0-4]|206|408|499) (?!(?:{'|'.join(sorted(PORTS))})\b)[0-9-]+"
    r'(?: "(?:-|https?://[^"/:]+/[^"]*)" "(?:-|(?!text|image|application|HTTP)[A-Za-z][\w -]+/[0-9][^"]*)"(?: "-")?)?'
)


@dataclass(frozen=True)
class Fitted:
    shape: Shape
    wrapper: Wrapper | None = None
    layout: Layout | None = None  # of the sample, if the shape could take lines of another layout too

    def inner(self, line: str) -> str:
        return (self.wrapper and self.wrapper.inner(line)) or line


def best_fit(shapes: Sequence[Shape], sample: Sequence[str], *, checked: bool = True) -> tuple[float, Fitted]:
    """Of equal fits, the first shape's, and the bare one before a wrapped one."""
    best, fitted = 0.0, Fitted(shapes[0])
    for wrapper, lines in _unwrapped(tuple(sample)):
        for shape in shapes:
            fits, particular = shape.fit(lines)
            if fits > best and not (checked and _misreads(particular, lines)):
                best, fitted = fits, _fitted(particular, wrapper, lines, " " if checked and _is_open(shape) else None)
            if best == len(sample):
                return best, fitted
    return best, fitted


def best_inferred(sample: Sequence[str]) -> tuple[Inferred, Wrapper | None] | None:
    """What tells most of the most lines; of equals, what leaves the fewest fields unread."""
    found = [
        (len(inferred.places) * len(inferred.lines) * len(lines) / len(_studied(lines)), inferred, wrapper)
        for wrapper, lines in _unwrapped(tuple(sample))
        if (inferred := infer(_studied(lines)))
    ]
    return max(found, key=lambda each: (each[0], -len(each[1].fields)))[1:] if found else None


def inferred_fit(sample: Sequence[str]) -> tuple[float, Fitted | None]:
    """A design must be that of half the lines, since a few lines of any program's log may look like requests."""
    found = best_inferred(sample)
    if not found or found[0].doubt:
        return 0, None
    shape, wrapper = found[0].shape, found[1]
    fits, _ = shape.fit(lines := _inside(wrapper, sample))
    if fits * 2 < len(sample):
        return 0, None
    return fits * INFERRED_FIT, _fitted(shape, wrapper, lines, found[0].separator)


def misreads_later(fitted: Fitted, sample: Sequence[str]) -> bool:
    """Whether the shape takes these lines, which are of another layout than its own, and gets them wrong."""
    shape = fitted.shape
    assert isinstance(shape, Patterns)
    lines = tuple(map(fitted.inner, _studied(sample)))
    if len(lines) < _FEWEST_LOOSE:
        lines = tuple(x for x in lines if _AFTER_REQUEST.search(x) or any(matches(each, x) for each in shape.exact))
    if not shape.fit(lines)[0]:
        return False
    if not _is_open(shape):
        read = _variables(shape, lines)
        return bool(misfit(read)) or _is_told_otherwise(read, lines, read.keys() - {*TIMES})
    return _misreads(shape, lines) or not {*_untold(shape, lines)} <= {*shape.untold}


def _fitted(shape: Shape, wrapper: Wrapper | None, sample: Sequence[str], separator: str | None) -> Fitted:
    """With what only the values show. Given the separator, later lines are held against the sample's layout."""
    lines, layout = _studied(sample), None
    if separator:
        layouts = [(line, layout_of(line, separator)) for line in lines if shape.fit([line])[0]]
        if layout := usual_layout(each for _, each in layouts):
            lines = tuple(line for line, each in layouts if each and each.marks == layout.marks)
    is_home_made = isinstance(shape, Patterns) or (isinstance(shape, JsonLines) and shape.checks_values)
    if is_home_made and not shape.absolute_urls and sum(bool(_ABSOLUTE_URL.search(x)) for x in lines) * 2 > len(lines):
        read = _variables(shape, lines)
        requests = next((read[name] for name in REQUESTS if any(read.get(name, ()))), [])
        shape = replace(shape, **origins(requests, read.get("status", ())))
    return Fitted(replace(shape, untold=_untold(shape, lines)) if _is_open(shape) else shape, wrapper, layout)


def _untold(shape: Shape, lines: tuple[str, ...]) -> tuple[str, ...]:
    if _are_plain(lines):
        return ()
    read = _variables(shape, lines)
    further = pl.Series(read["trailing"], dtype=pl.String)
    found, named = trailing_fields(further), trailing_fields(further, ("duration_ms",))
    bare = (found["duration_ms"].filter(named["duration_ms"].is_null()).drop_nulls() / 1e3).to_list()
    doubts = {
        "duration_ms": not are_seconds(bare),
        "forwarded_for": are_own_machines(found["forwarded_for"].to_list(), read["remote_addr"])
        and not further.str.contains("(?i)xff|forwarded|connecting").any(),
    }
    return tuple(column for column, is_in_doubt in doubts.items() if is_in_doubt)


def unread_by(fitted: Fitted, sample: Sequence[str], *, is_inferred: bool) -> tuple[list[str], str]:
    """The fields that the shape passes over, and a log format that would keep them."""
    shape, lines = fitted.shape, _studied(_inside(fitted.wrapper, sample))
    if not (is_inferred or _is_open(shape)) or _are_plain(lines) or not (inferred := infer(lines)):
        return [], ""
    if is_inferred:
        return inferred.unread(), inferred.template
    read = _variables(shape, lines)
    further = " ".join(filter(None, read["trailing"]))
    if not further.strip(' "-'):
        return [], ""
    named = len(read.keys() - {"index", "trailing"}) + 1  # with the ident
    return inferred.unread(named), inferred.template


def _inside(wrapper: Wrapper | None, sample: Sequence[str]) -> Sequence[str]:
    return next((lines for each, lines in _unwrapped(tuple(sample)) if each == wrapper), [])


@lru_cache(maxsize=1)  # every format asks about the same sample
def _unwrapped(sample: tuple[str, ...]) -> list[tuple[Wrapper | None, Sequence[str]]]:
    grep = GREP.among(set(sample))
    bare = [line for line in sample if not grep.inner(line)]  # else the file's name would pass for a client
    return [(None, bare), *unwrappings(sample)]


def _studied(lines: Sequence[str]) -> tuple[str, ...]:
    return tuple(lines[:: len(lines) // (_MOST_STUDIED + 1) + 1])


def _is_open(shape: Shape) -> bool:
    """Whether it takes any further fields after a few that many logs begin with."""
    return isinstance(shape, Patterns) and "(?P<trailing>" in shape.exact[0] and not shape.keeps_unknown


def _are_plain(lines: Sequence[str]) -> bool:
    return sum(not _PLAIN.fullmatch(line) for line in lines) <= len(lines) * FEW


@lru_cache(maxsize=2)
def _variables(shape: Shape, lines: tuple[str, ...]) -> dict[str, list[str | None]]:
    frame = pl.DataFrame({"raw": lines}, {"raw": pl.String}).with_row_index()
    return shape.extract(frame, "utf-8").to_dict(as_series=False)


def _misreads(shape: Shape, sample: Sequence[str]) -> bool:
    """JSON and W3C name their fields, and so does the user who gives a format. Others go by position alone."""
    if not isinstance(shape, Patterns) or shape.is_users_own:
        return False
    lines = _studied(sample)
    if _is_open(shape) and _are_plain(lines):
        return False
    read = _variables(shape, lines)
    if misfit(read):
        return True
    if not _is_open(shape):
        return False
    hosts = kinds_of(read.get("host", ()))
    if hosts["address"] * 2 > len(read["index"]):  # as likely a client before its proxy
        return True
    return _is_told_otherwise(read, lines)


def _is_told_otherwise(read: dict[str, list[str | None]], lines: tuple[str, ...], only: Set[str] = frozenset()) -> bool:
    """Whether the fields' contents give other variables than were read, or leave the size in doubt."""
    rows = dict(sorted((int(index or 0), row) for row, index in enumerate(read["index"])))
    inferred = infer(tuple(lines[index] for index in rows))
    if not inferred or len(inferred.lines) <= len(rows) * FEW:
        return False
    if "body_bytes_sent" in inferred.guessed or (
        "body_bytes_sent" not in inferred.places and PORTS.issuperset(read.get("body_bytes_sent", [None]))
    ):
        return True
    order = list(rows.values())
    for name, at in inferred.places.items():
        is_further = name in _FROM_FURTHER_FIELDS and at > inferred.places.get("status", 0)
        if (name not in only) if only else (is_further or name in TIMES):
            continue
        told = zip(inferred.lines, inferred.fields[at].values, strict=True)
        same = [name in read and read[name][order[line]] == value for line, value in told if value not in ABSENT]
        if sum(same) * 2 < len(same):
            return True
    return False
