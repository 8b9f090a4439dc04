"""Checks the rules once. What it finds and the messages about it are written in one transaction."""

import json
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache, partial
from hashlib import sha256
from typing import Any

from zebralog.alerts import memory
from zebralog.alerts.arrivals import FILE_PATIENCE_SECONDS, Arrivals, FileSeries, is_catching_up, read_series
from zebralog.alerts.causes import cause_of
from zebralog.alerts.episodes import AlertEpisode, Tracker, texts_of
from zebralog.alerts.incidents import judge_incidents
from zebralog.alerts.judging import LIVE_SECONDS, WINDOWS_BACK, Judging
from zebralog.alerts.links import dashboard_of
from zebralog.alerts.memory import AlertBookmark
from zebralog.alerts.outbox import KEPT_SECONDS, Outbox
from zebralog.alerts.receivers import Message
from zebralog.alerts.rules import AlertRule, AlertRules
from zebralog.alerts.windows import Windows, moment_at
from zebralog.alerts.wording import AlertWording
from zebralog.analysis.incidents.series import QUARTER_HOUR
from zebralog.core.errors import ZebraError
from zebralog.datasets import catalog_of
from zebralog.query.session import Session
from zebralog.store.alerts import CHECK_LOCKS, changing_alerts, lock, reading_alerts
from zebralog.store.folder import Folder
from zebralog.store.tables import latest_version

_RETRY_SECONDS = 60
_SKEW_SECONDS = 60  # rows from further in the future have a wrong clock, and wait for their time

Told = tuple[AlertEpisode, list[tuple[str, Message]]]  # each message with what happened: fired or ended


@dataclass
class Outcome:
    subjects: list[str] = field(default_factory=list)  # of the messages that it made
    faults: list[ZebraError] = field(default_factory=list)
    due: dict[str, float] = field(default_factory=dict)  # by rule: when time alone may change its answer


class Check:
    def __init__(self, folder: Folder, clock: Callable[[], float] = time.time, threads: int | None = None) -> None:
        self._folder, self._clock, self._settings = folder, clock, folder.settings()
        self.rules, self._catalog = AlertRules.of(self._settings), catalog_of(folder.path)
        self._limits = self._settings.cache.limits | ({"threads": threads} if threads else {})
        self._outcome, self._now = Outcome(), clock()
        self._marks: dict[str, AlertBookmark] = {}
        self._sessions: dict[str, Session] = {}
        self._rows: dict[str, tuple[float | None, list[FileSeries]]] = {}
        self._versions: dict[str, int] = {}
        self._is_catching_up = cache(partial(is_catching_up, folder))

    def run(self, *locks: str, skipped: Collection[str] = ()) -> Outcome:
        """Each of `CHECK_LOCKS` stands for its kinds of rules. Incidents take longer, so they can be checked apart."""
        for name in locks or CHECK_LOCKS:
            is_for_incidents = name == CHECK_LOCKS[1]
            rules = [rule for rule in self.rules.sound.values() if (rule.kind == "incident") == is_for_incidents]
            if not is_for_incidents:
                self._outcome.faults += self.rules.faults.values()
            if self._folder.exists() and (rules or self._folder.alerts_file.exists()):
                with lock(self._folder, name):
                    self._begin(rules)
                    for rule in (rule for rule in rules if rule.name not in skipped):
                        self._check(rule)
                    self._sessions, self._rows = {}, {}
        return self._outcome

    def _begin(self, rules: list[AlertRule]) -> None:
        self._now = self._clock()  # only now: another process may have checked while this one waited
        with reading_alerts(self._folder) as db:
            self._marks = memory.bookmarks(db)
        stale = [name for name in self._marks if name not in self.rules.names and "alerts" not in self.rules.faults]
        stale += [
            rule.name for rule in rules if rule.name in self._marks and self._marks[rule.name].subject != _subject(rule)
        ]
        if stale:
            with changing_alerts(self._folder) as db:
                memory.retire(db, stale, self._now)
                self._marks = memory.bookmarks(db)

    def _check(self, rule: AlertRule) -> None:
        before = self._marks.get(rule.name) or AlertBookmark(rule.name, _subject(rule))
        mark, told = replace(before, checked=self._now, fault=None), []
        try:
            with rule.blaming():
                told = [*(self._incidents if rule.kind == "incident" else self._episodes)(rule, mark)]
        except Exception as error:  # whatever it is, the other rules are checked
            fault = error if isinstance(error, ZebraError) else ZebraError(repr(error), place=rule.section)
            self._outcome.faults.append(fault)
            self._look_again(rule, _RETRY_SECONDS)
            mark = replace(before, fault=str(fault))
        with changing_alerts(self._folder) as db:
            memory.save_bookmark(db, mark)
            db.execute("DELETE FROM episodes WHERE rule = ? AND ended < ?", [rule.name, self._now - KEPT_SECONDS])
            for episode, messages in told:
                memory.save_episode(db, episode)
                for event, message in messages:
                    Outbox(self._folder, self._clock).put(f"alert {episode.id} {event}", rule.section, message, db)
                    self._outcome.subjects.append(message.subject)

    def _look_again(self, rule: AlertRule, seconds: float | None) -> None:
        if seconds is not None:
            self._outcome.due[rule.name] = self._now + seconds

    def _episodes(self, rule: AlertRule, mark: AlertBookmark) -> Iterator[Told]:
        with rule.blaming("dataset"):
            newest, series = self._rows_of(rule.dataset)
        windows = Windows(self._sessions[rule.dataset], rule)
        if newest is None or (mark.judged is None and newest < self._now - LIVE_SECONDS - rule.over):
            return
        if mark.newest is None or newest > mark.newest:
            mark.heard = self._now if rule.name in self._marks else newest
        mark.newest = newest
        arrivals = Arrivals(newest, mark.heard or newest, self._now, series)
        with reading_alerts(self._folder) as db:
            latest = "id = (SELECT id FROM episodes WHERE rule = ?1 ORDER BY ended DESC LIMIT 1)"
            known = memory.episodes(db, f"rule = ?1 AND (ended IS NULL OR {latest})", rule.name)
        tracker = Tracker(rule.name, rule.dataset, windows.view, rule.hold, rule.over, [*known])
        were_over = [each.id for each in known if each.is_over]
        judging = Judging(rule, windows, arrivals, mark, tracker, partial(self._may_lack_rows, rule.dataset, arrivals))
        self._look_again(rule, judging.silence() if rule.kind == "silence" else judging.condition())
        for episode in tracker.episodes:
            if episode.is_news and episode.id not in were_over:
                is_asked = rule.kind == "condition" and not episode.fired
                cause = cause_of(self._whole(), rule, episode) if is_asked else None
                has_no_rows = rule.kind == "condition" and newest <= episode.last
                yield self._told(rule, episode, cause, newest if has_no_rows else None)

    def _may_lack_rows(self, dataset: str, arrivals: Arrivals) -> bool:
        """Whether a load is under way, or one has ended a lull since this check read the rows."""
        return self._is_catching_up() or (
            arrivals.clock > arrivals.newest
            and latest_version(self._folder.storage, dataset) != self._versions[dataset]
        )

    def _incidents(self, rule: AlertRule, mark: AlertBookmark) -> Iterator[Told]:
        with rule.blaming("dataset"):
            stored = (name for name in self._catalog if latest_version(self._folder.storage, name) >= 0)
            rows = [self._rows_of(name) for name in ([rule.dataset] if rule.dataset else stored)]
        live = [(newest, series) for newest, series in rows if newest and newest > self._now - FILE_PATIENCE_SECONDS]
        # They are judged by quarter hours, so nothing changes until the rows, or a late file's, have finished another.
        ends = [end for newest, series in live for end in (newest, *(min(each.last, newest) for each in series))]
        slots = sum((end + 60) // QUARTER_HOUR + end // QUARTER_HOUR for end in ends)
        mark.heard = mark.heard or self._now  # when the rule was first checked
        mark.newest, mark.has_rows = max((newest for newest, _ in rows if newest), default=None), bool(live)
        if not live or slots == mark.judged:
            return
        mark.judged = slots
        with reading_alerts(self._folder) as db:
            recent = "rule = ? AND incident IS NOT NULL AND (ended IS NULL OR ended > ?)"
            known = memory.episodes(db, recent, rule.name, self._now - 8 * LIVE_SECONDS)
        for episode, incident in judge_incidents(self._whole(), rule, known, self._now, mark.heard):
            cause = None
            if incident:
                cause = {"where": {}, "sure": incident.is_sure, "sentence": incident.record(rule.language)["sentence"]}
            yield self._told(rule, episode, cause)

    def _told(
        self, rule: AlertRule, episode: AlertEpisode, cause: dict[str, Any] | None, rows_end: float | None = None
    ) -> Told:
        dataset, messages = self._catalog.get(episode.dataset), []
        wording = AlertWording(rule, dataset, self._settings.timezone, rule.dashboard or dashboard_of(self._folder))
        if not episode.fired:
            episode.fired = self._now
            episode.cause = {"where": texts_of(cause["where"]), "sure": cause["sure"]} if cause else None
            messages.append(("fired", wording.firing(episode, cause)))
        if episode.is_over and not episode.ended:
            episode.ended = self._now
            messages.append(("ended", wording.ending(episode, rows_end)))
        return episode, messages

    def _rows_of(self, name: str) -> tuple[float | None, list[FileSeries]]:
        """Just after its newest row, and its files. Its session has only the days that its rules may ask about."""
        if name not in self._rows:
            dataset = self._catalog.named(name)
            rules = [each for each in self.rules.sound.values() if each.dataset == name]
            ends = [self._marks[each.name].newest for each in rules if each.name in self._marks]
            back = LIVE_SECONDS + max((each.over * (WINDOWS_BACK + 2) + (each.late or 0) for each in rules), default=0)
            days = moment_at(min([self._now, *filter(None, ends)]) - back).date(), date.max
            # First, so that it promises no row that the session lacks.
            series = read_series(self._folder, name, self._now)
            self._versions[name] = latest_version(self._folder.storage, name)
            session = self._sessions[name] = Session(self._folder, self._settings, [dataset], days, self._limits)
            extent = session.extent(dataset, until=moment_at(self._now + _SKEW_SECONDS))
            self._rows[name] = extent and extent[1].timestamp() + 0.001, series
        return self._rows[name]

    def _whole(self) -> Session:
        if "" not in self._sessions:
            self._sessions[""] = Session(self._folder, self._settings, self._catalog, limits=self._limits, cached=True)
        return self._sessions[""]


def _subject(rule: AlertRule) -> str:
    """A new limit or window is judged on, but other rows or measures are another alert."""
    measures = sorted({item.column for item in rule.conditions})
    return sha256(json.dumps([rule.kind, rule.dataset, rule.where, rule.columns, measures]).encode()).hexdigest()
