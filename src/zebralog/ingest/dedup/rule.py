"""Whether two inputs are views of the same log, or different logs that share some lines."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import PurePath
from typing import NamedTuple, TypeVar

import numpy as np

from zebralog.ingest.dedup.index import PAGE_LINES, Index, Log
from zebralog.ingest.dedup.pages import Extent, KeySet, LinePage, Mask
from zebralog.io.chunks import Hashes

DOUBT = 0.25  # a share of requests that is this far from both none and all settles nothing
MOST_PROBES = 50  # more steady requests in common than this are a log's own traffic
LINES_AT_ONCE = 500_000
_FIRST_TRIED = 20

Item = TypeVar("Item")


class Verdict(NamedTuple):
    is_same: bool
    is_sure: bool


def judge(index: Index, one: Log, other: Log) -> Verdict | None:
    """None if they share no line that has a time."""
    one, other = sorted([one, other], key=lambda log: log.lines)
    sides = _Side(index, one, other), _Side(index, other, one)
    _match(*sides)
    if not any(shared.any() for shared in sides[0].shared.values()):
        return None
    if sides[0].runs_into(sides[1]) or sides[1].runs_into(sides[0]):
        return Verdict(True, True)
    if max(one.first, other.first) == min(one.last, other.last) and one.first < one.last and other.first < other.last:
        return Verdict(False, False)  # they only touch, as across a rotation
    counts = [sides[0].count()]
    if counts[0].shared > (1 - DOUBT) * counts[0].requests:  # as for most copies, whatever the larger has besides
        return Verdict(True, True)
    counts.append(sides[1].count())
    if max(count.most_shared_probes for count in counts) > MOST_PROBES:
        counts = [count.with_probes_as_requests() for count in counts]
    share = max((count.shared / count.requests for count in counts if count.requests), default=0)
    has_only_probes = any(count.probe_lines and not count.has_own_requests for count in counts)
    if share or not has_only_probes or all(count.has_own_probes for count in counts):
        return Verdict(share > 0.5, not DOUBT <= share <= 1 - DOUBT)
    return Verdict(_is_excerpt(one, other, *counts), False)


def drawn_from(index: Index, log: Log, others: Sequence[Log]) -> set[Log]:
    """The logs that it takes to have all its requests, as after a `grep` over several servers' files. Else none."""
    givers, has_rare_request = set[Log](), False
    for extent in reversed(index.extents(log.id)):  # its end is what a copy that is being loaded still lacks
        page = index.page(log.id, extent)
        requests = np.flatnonzero((page.times.seconds > 0) & ~page.probes)
        if len(requests):
            if not (few := _givers(index, log, page, requests[:_FIRST_TRIED], others)):  # refutes it for most logs
                return set()
            # If only one log could give those, and it has the rest too, the others need not be read.
            found = _givers(index, log, page, requests, [*few]) if len(few) == 1 else None
            if not (found := found or _givers(index, log, page, requests, others)):
                return set()
            givers |= found
            has_rare_request |= bool((page.weights[requests] == 1).any())  # frequent ones can all meet by chance
    return givers if has_rare_request else set()


def _givers(index: Index, log: Log, page: LinePage, lines: np.ndarray, others: Sequence[Log]) -> set[Log]:
    hash_bytes, seconds = min(each.hash_bytes for each in [log, *others]), page.times.seconds[lines]
    keys = KeySet([page.keys(hash_bytes)[lines]])
    given = {other: np.zeros(len(keys), np.bool_) for other in others}
    for other, has in given.items():
        for theirs in index.pages_during(other.id, seconds.min(), seconds.max()):
            has[keys.find(theirs.keys(hash_bytes))[1]] = True
    givers = cover = _cover(given)
    # Two searches may have a request from each other. The log that both have it from shows once one is left out.
    while spare := next((one for one in cover if _cover({k: has for k, has in given.items() if k != one})), None):
        del given[spare]
        cover = _cover(given)
        givers = givers | cover
    return givers


def _cover(given: dict[Log, Mask]) -> set[Log]:
    """A few logs that together have every line. Else none."""
    chosen, is_found = set(), np.zeros(1, np.bool_)
    for log in sorted(given, key=lambda log: -given[log].sum()):
        if (given[log] & ~is_found).any():
            chosen.add(log)
            is_found = is_found | given[log]
    return chosen if is_found.all() else set()


@lru_cache(maxsize=10_000)
def are_siblings(one: str, other: str) -> bool:
    """Whether files are named as two servers name theirs: web1/access.log and web2/access.log.1."""
    (folder, stem), (other_folder, other_stem) = (
        (path.parent, re.split(r"[.-]", path.name)[0]) for path in map(PurePath, (one, other))
    )
    return stem == other_stem and folder != other_folder


def _is_excerpt(one: Log, other: Log, ours: "_Count", theirs: "_Count") -> bool:
    """One has nothing but probes that the other has too. Content cannot tell that from an idle server."""
    if are_siblings(one.name, other.name):
        return False
    if not (ours.has_own_requests or theirs.has_own_requests):
        lies_within = (one.first - other.first) * (one.last - other.last) <= 0
        return lies_within or one.is_pipe or other.is_pipe or one.name == other.name
    (idle, its), (busy, others) = sorted([(one, ours), (other, theirs)], key=lambda pair: pair[1].has_own_requests)
    fewer, more = sorted([its.probe_lines, others.probe_lines])  # another server would get about as many
    return fewer < (1 - DOUBT) * more or (idle.is_pipe and not busy.is_pipe)


@dataclass
class _Count:
    """One input's lines in the time that both cover."""

    requests: float = 0  # probes aside
    shared: float = 0
    probes: float = 0
    shared_probes: float = 0
    most_shared_probes: float = 0  # in one page
    probe_lines: int = 0
    has_own_requests: bool = False  # that the other never makes
    has_own_probes: bool = False  # at times when the other lacks them

    def with_probes_as_requests(self) -> "_Count":
        return replace(self, requests=self.requests + self.probes, shared=self.shared + self.shared_probes)


@dataclass
class _Side:
    index: Index
    log: Log
    other: Log
    shared: dict[int, Mask] = field(default_factory=dict)  # by a page's start
    others_probes: dict[int, Mask] = field(default_factory=dict)  # the other input shows them to be probes

    def __post_init__(self) -> None:
        self.hash_bytes = min(self.log.hash_bytes, self.other.hash_bytes)
        self.extents = [e for e in self.index.extents(self.log.id) if e.meets(self.other.first, self.other.last)]
        for extent in self.extents:
            self.shared[extent.start], self.others_probes[extent.start] = np.zeros((2, extent.lines), np.bool_)

    def pages(self, extents: Iterable[Extent]) -> Iterator[LinePage]:
        return (self.index.page(self.log.id, extent) for extent in extents)

    def count(self) -> _Count:
        count, first, last = _Count(), self.other.first, self.other.last
        # The other input may have only part of its first and last second.
        edges = max(self.log.first, first), min(self.log.last, last)
        first, last = first + (self.log.first < first), last - (self.log.last > last)
        for page in self.pages(self.extents):
            shared, probes = self.shared[page.start], page.probes | self.others_probes[page.start]
            inside = (first <= page.times.seconds) & (page.times.seconds <= last)
            shared = shared & inside
            shared_probes = float(page.weights[shared & probes].sum())
            count.requests += float(page.weights[inside & ~probes].sum())
            count.shared += float(page.weights[shared & ~probes].sum())
            count.probes += float(page.weights[inside & probes].sum())
            count.shared_probes += shared_probes
            count.most_shared_probes = max(count.most_shared_probes, shared_probes)
            count.probe_lines += int(((inside | self.shared[page.start]) & probes).sum())
            is_own = inside & ~np.isin(page.times.requests, page.times.requests[self.shared[page.start]])
            at_edge = np.isin(page.times.seconds, edges)
            count.has_own_requests |= bool(is_own.any())
            count.has_own_probes |= bool((inside & probes & ~shared & ~is_own & ~at_edge).any())
        return count

    def runs_into(self, later: "_Side") -> bool:
        """Whether it ends with the requests that the other begins with. That holds however their times are ordered."""
        runs = self._shared_end(-1), later._shared_end(0)
        return (
            all(len(run) and (run != run[0]).any() for run in runs) and runs[1][0] in runs[0] and runs[0][0] in runs[1]
        )

    def _shared_end(self, end: int) -> Hashes:
        """The keys of the shared lines in a row at its start (0) or its end (-1), from there inwards, less probes."""
        if (extent := self.index.extents(self.log.id)[end]).start not in self.shared:
            return np.empty(0, np.uint64)
        page = self.index.page(self.log.id, extent)
        lines = np.flatnonzero(page.times.seconds > 0)[:: end or 1]
        run = lines[np.logical_and.accumulate(self.shared[page.start][lines])]
        run = run[~(page.probes | self.others_probes[page.start])[run]] if len(run) else run
        return page.keys(self.hash_bytes)[run]


def _match(ours: _Side, theirs: _Side) -> None:
    """Mark on both sides the lines that the other has."""
    for group in in_groups(ours.extents, lambda extent: extent.lines):
        pages = list(ours.pages(group))
        keys = KeySet([page.keys(ours.hash_bytes)[page.times.seconds > 0] for page in pages])
        is_shared, is_our_probe, is_their_probe = np.zeros((3, len(keys)), np.bool_)
        found = [keys.find(page.keys(ours.hash_bytes)) for page in pages]
        for page, (lines, slots) in zip(pages, found, strict=True):
            is_our_probe[slots[page.probes[lines]]] = True
        first, last = min(extent.first for extent in group), max(extent.last for extent in group)
        for page in theirs.pages(extent for extent in theirs.extents if extent.meets(first, last)):
            lines, slots = keys.find(page.keys(ours.hash_bytes))
            timed = page.times.seconds[lines] > 0
            lines, slots = lines[timed], slots[timed]
            is_shared[slots] = theirs.shared[page.start][lines] = True
            if ours.log.lines < PAGE_LINES:  # too few to show which of its requests recur
                is_their_probe[slots[page.probes[lines]]] = True
            theirs.others_probes[page.start][lines] |= is_our_probe[slots]
        for page, (lines, slots) in zip(pages, found, strict=True):
            ours.shared[page.start][lines] = is_shared[slots]
            ours.others_probes[page.start][lines] = is_their_probe[slots]


def in_groups(pages: Iterable[Item], lines_of: Callable[[Item], int]) -> Iterator[list[Item]]:
    """As many at a time as memory allows."""
    group, lines = list[Item](), 0
    for page in pages:
        group.append(page)
        if (lines := lines + lines_of(page)) >= LINES_AT_ONCE:
            yield group
            group, lines = [], 0
    if group:
        yield group
