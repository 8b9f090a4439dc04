"""`zebra alerts test`: sends a sample, and finds when rules would have fired."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any
from zoneinfo import ZoneInfo

from zebralog.alerts.episodes import AlertEpisode, Tracker
from zebralog.alerts.incidents import episode_of
from zebralog.alerts.links import dashboard_of
from zebralog.alerts.rules import AlertRule, AlertRules
from zebralog.alerts.status import record_of
from zebralog.alerts.windows import Windows, moment_at
from zebralog.alerts.wording import AlertWording
from zebralog.analysis.incidents.finding import find_incidents
from zebralog.core.errors import UsageError, ZebraError, unknown
from zebralog.core.units import counted
from zebralog.query.asking import Selection
from zebralog.query.session import Session

_USUAL_SECONDS = 7 * 86_400
_USUAL_WINDOWS, _MOST_WINDOWS = 50_000, 1_000_000


@dataclass
class AlertTrial:
    episodes: list[dict[str, Any]] = field(default_factory=list)  # that there would have been
    sent: list[str] = field(default_factory=list)  # the receivers that took the sample
    notes: list[str] = field(default_factory=list)  # of what was looked at
    faults: list[ZebraError] = field(default_factory=list)


def try_rules(session: Session, names: Sequence[str], span: Selection, send: bool) -> AlertTrial:
    """It changes no state. A receiver gets one sample, however many rules name it."""
    rules, trial, tried = AlertRules.of(session.settings), AlertTrial(), set[object]()
    for name in names:
        if name not in rules.names:
            raise unknown("alert", name, rules.names)
    for name in names or rules.names:
        if not (rule := rules.sound.get(name)):
            trial.faults.append(rules.faults[name])
            continue
        try:
            with rule.blaming():
                found = _replay(session, rule, span, trial.notes)
                trial.episodes += [record_of(each, session.settings.timezone) for each in found]
        except ZebraError as error:
            trial.faults.append(error)
        dashboard = rule.dashboard or dashboard_of(session.folder)
        sample = AlertWording(rule, session.catalog.get(rule.dataset), session.settings.timezone, dashboard).sample()
        if not rule.receivers:
            trial.notes.append(f"{name} has no `notify`, so it tells no one.")
        for receiver in (each for each in rule.receivers if send and each not in tried):
            tried.add(receiver)
            try:
                receiver.send(sample)
                trial.sent.append(str(receiver))
            except ZebraError as error:
                trial.faults.append(rule.fault_of(receiver, error))
    return trial


def _replay(session: Session, rule: AlertRule, span: Selection, notes: list[str]) -> Iterator[AlertEpisode]:
    if rule.kind == "incident":
        with rule.blaming("dataset"):
            datasets = [session.catalog.named(rule.dataset)] if rule.dataset else session.catalog.values()
        lasts = [extent[1].timestamp() for each in datasets if (extent := session.extent(each, until=span.until))]
        since = span.since or moment_at(max(lasts, default=_USUAL_SECONDS) - _USUAL_SECONDS)
        findings = find_incidents(session, Selection(since, span.until), (), rule.dataset)
        notes += [f"{rule.name}: {note}" for note in findings.notes]
        yield from (episode_of(rule, incident) for incident in findings.incidents)
        return
    windows = Windows(session, rule)
    if not (extent := session.extent(windows.dataset, span.since, span.until or moment_at(time.time()))):
        notes.append(f"{rule.name}: {rule.dataset} has no rows to try it on.")
        return
    first, last = extent[0].timestamp(), extent[1].timestamp() + 0.001
    after = first if span.since else max(first, last - min(_USUAL_SECONDS, _USUAL_WINDOWS * windows.step))
    if windows.needs_all_rows:
        after = max(after, windows.first_row + rule.over)
    if (last - after) / windows.step > _MOST_WINDOWS:
        raise UsageError(f"that span has over {_MOST_WINDOWS:,} windows", "give a later --since")
    tracker = Tracker(rule.name, rule.dataset, windows.view, rule.hold, rule.over)
    for end, failures in windows.between(after, last) if after <= last else ():
        if rule.kind == "silence":
            failures = {key: each._replace(since=end - rule.over) for key, each in failures.items()}
        tracker.see(end, failures, math.inf)
    zone = ZoneInfo(session.settings.timezone)
    ends = " to ".join(f"{moment_at(each).astimezone(zone):%F %R}" for each in (min(after, last), last))
    notes.append(f"{rule.name} would have fired {counted(len(tracker.episodes), 'time')} from {ends}.")
    yield from tracker.episodes
