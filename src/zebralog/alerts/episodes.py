"""When an alert starts and ends. One episode makes one message when it fires, and one when it ends."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from zebralog.query.filters import Filter

MOST_VALUES = 10_000  # that an episode names
GATHERING_SECONDS = 900  # at least: values that fail this soon after one another are one fault
_FLAPPING_SECONDS = 3600

Numbers = dict[str, float | None]  # by measure


def key_of(where: Mapping[str, object]) -> str:
    """Names the rows that have these values; all rows, if there are none."""
    return json.dumps(where, ensure_ascii=False)


def texts_of(where: Mapping[str, object]) -> dict[str, str | None]:
    """As a filter spells them, which is as DuckDB casts them."""
    return {column: None if value is None else Filter.equal(column, value).value for column, value in where.items()}


class Breach(NamedTuple):
    since: float
    numbers: Numbers


@dataclass
class Member:
    """One value of a rule's `by` in an episode."""

    since: float
    last: float  # when it last failed
    numbers: Numbers  # as they were when it began, or was told
    is_failing: bool = True  # or not yet calm for long enough


@dataclass
class AlertEpisode:
    rule: str
    dataset: str
    view: str
    since: float
    last: float  # when any member last failed
    joined: float  # when the latest member did
    hold: float
    members: dict[str, Member] = field(default_factory=dict)  # by key
    incident: str | None = None  # its id
    cause: dict[str, Any] | None = None  # `where` and `sure`
    may_be_older: bool = False  # than `since`, which is as far back as was looked
    is_news: bool = False
    is_over: bool = False
    fired: float | None = None  # by the wall clock, as is `ended`
    ended: float | None = None
    id: int | None = None

    @property
    def failing(self) -> dict[str, Member]:
        return {key: member for key, member in self.members.items() if member.is_failing}


@dataclass
class Tracker:
    """Is shown one rule's windows in the order of time."""

    rule: str
    dataset: str
    view: str
    hold: float
    over: float
    # Oldest first: those that go on, and the latest that ended.
    episodes: list[AlertEpisode] = field(default_factory=list)

    @property
    def ongoing(self) -> list[AlertEpisode]:
        return [each for each in self.episodes if not each.is_over]

    def see(self, at: float, failures: Mapping[str, Breach], complete: float, is_news: bool = True) -> None:
        """`failures` are all those of the window that ends `at`. Calm counts only as far as the rows are `complete`."""
        ongoing = self.ongoing
        owners = {key: episode for episode in ongoing for key in episode.failing}
        for key, failure in failures.items():
            episode = owners.get(key) or self._admit(key, failure, at, ongoing)
            member = episode.members[key]
            member.last, episode.last = max(member.last, at), max(episode.last, at)
            member.numbers = member.numbers if episode.is_news else failure.numbers
        for episode in ongoing:
            episode.is_news |= is_news and episode.last >= at and not failures.keys().isdisjoint(episode.members)
            for key, member in episode.failing.items():
                member.is_failing = key in failures or member.last + episode.hold > min(at, complete)
            episode.is_over = not (failing := episode.failing)
            if len(episode.members) > 2 * MOST_VALUES and failing:
                episode.members = failing

    def _admit(self, key: str, failure: Breach, at: float, ongoing: list[AlertEpisode]) -> AlertEpisode:
        if not ongoing or at - ongoing[-1].joined > max(self.over, GATHERING_SECONDS):
            # What comes back soon after it was thought over must next be calm for twice as long as that time.
            calms = [at - each.last for each in self.episodes[-1:] if each.is_over and key in each.members]
            hold = max([self.hold, *(2 * calm for calm in calms if calm <= _FLAPPING_SECONDS)])
            ongoing.append(AlertEpisode(self.rule, self.dataset, self.view, failure.since, at, at, hold))
            self.episodes.append(ongoing[-1])
        episode = ongoing[-1]
        episode.members[key] = Member(failure.since, at, failure.numbers)
        episode.since, episode.joined = min(episode.since, failure.since), max(episode.joined, at)
        return episode
