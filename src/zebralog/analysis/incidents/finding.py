"""Finds the incidents of datasets in a span of time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from math import ceil

from zebralog.analysis.incidents.alarms import ENOUGH_NOISE_DAYS, HISTORY_DAYS, least_noise_days
from zebralog.analysis.incidents.grouping import incidents_of
from zebralog.analysis.incidents.incident import Findings, Incident
from zebralog.analysis.incidents.lateness import held_spans, is_late
from zebralog.analysis.incidents.reading import History
from zebralog.analysis.incidents.symptoms import symptoms_in
from zebralog.analysis.incidents.usual import WEEK
from zebralog.analysis.incidents.watched import Watched, watched_measures
from zebralog.core.declaration import Dataset
from zebralog.core.errors import UsageError, unknown
from zebralog.query.asking import Selection
from zebralog.query.session import Session

FIRST_DAYS = "A dataset's first two days, and for counts its first week, only show what is usual."
_UNWATCHED = "no measure is watched; name one with --measure, or declare it with watch = true"
_DAY = timedelta(days=1)
_LONGEST = (WEEK + 1) * _DAY  # of incidents: by then the change has become usual
_AT_ONCE = 91 * _DAY  # so that memory does not grow with the span
_NEARLY_WHOLE = timedelta(minutes=1)  # a slot is whole once a row lies this near its end


def find_incidents(session: Session, span: Selection, measures: Sequence[str] = (), *names: str) -> Findings:
    """Those that overlap the span, going only by rows before its end. `measures` replace the watched ones.

    They are those of the datasets with these `names`, else of all that have rows. The session must have all days.
    """
    named = [session.catalog.named(name) for name in names if name]
    datasets = named or [*session.catalog.values()]
    findings, known = Findings(), {each for dataset in datasets for each in dataset.measures}
    for measure in measures:
        if measure not in known:
            raise unknown("measure", measure, known)
    if not named:
        findings.notes += [f"{faulty} is not watched: {fault}" for faulty, fault in session.catalog.faults.items()]
        datasets = [each for each in datasets if session.days[each.name]]
        datasets = [each for each in datasets if not measures or each.measures.keys() & {*measures}]
        findings.notes += [] if datasets else ["There are no rows to look at."]
    found = list[Incident]()
    for dataset in datasets:
        notes = list[str]()
        if watched := [*_watched(session, dataset, measures, notes)]:
            found += _of_dataset(session, dataset, span, watched, notes)
        findings.notes += [f"{dataset.name}: {note}." for note in dict.fromkeys(notes)]
    if datasets and not span.since:
        findings.notes.append(FIRST_DAYS)
    own = (each for each in found if not any(_is_echo(each, other) for other in found))
    findings.incidents = sorted(own, key=lambda each: (each.span, each.dataset, each.id))
    return findings


def followed_up(session: Session, span: Selection, findings: Findings) -> Findings:
    """Those that were ongoing at the span's end, as later rows tell them: they may be over by now."""
    if not span.until:
        return findings
    ongoing = (each.explanation.dataset for each in findings.incidents if each.is_ongoing)
    if not (names := {each.name for each in ongoing if session.extent(each, span.until)}):
        return findings
    later = find_incidents(session, Selection(span.since, span.until + _LONGEST), (), *sorted(names)).incidents
    by_id = {each.id: each for each in later}
    told = [by_id.get(each.id, each) if each.is_ongoing else each for each in findings.incidents]
    return replace(findings, incidents=told)


def present_of(session: Session, dataset: Dataset, until: datetime | None = None) -> History | None:
    """From the first row to where the rows end: what follows them may only be late. None if there are none."""
    until = min(filter(None, [until, datetime.now(UTC)]))
    if not (days := [day for day in _days(session, dataset) if day < until]):
        return None
    history = History(session, dataset, (days[0], until))
    ends = held_spans(history, (days[0], days[0] + _DAY)) + held_spans(history, (days[-2:][0], until))
    return replace(history, span=history.clipped((ends[0][0], ends[-1][1] + _NEARLY_WHOLE))) if ends else None


def _is_echo(incident: Incident, other: Incident) -> bool:
    """Whether it is the same fault, as the server's other log tells it."""
    (start, end), is_beside = incident.span, incident.dataset in other.explanation.dataset.why.beside
    return is_beside and (min(end, other.span[1]) - max(start, other.span[0])) * 2 >= end - start


def _watched(session: Session, dataset: Dataset, asked: Sequence[str], notes: list[str]) -> Iterator[Watched]:
    """A declared measure that cannot be watched keeps no other from it."""
    names = [name for name in asked if name in dataset.measures] or watched_measures(dataset)
    notes += [] if names else [_UNWATCHED]
    for name in dict.fromkeys(names):
        try:
            measure = Watched.of(dataset, name)
            if missing := {*dataset.measures[name].uses} - session.columns_of(f"FROM {measure.view}").keys():
                raise UsageError(f"{name} needs {' and '.join(sorted(missing))}, which the rules do not define")
            yield measure
        except UsageError as error:
            if asked:
                raise
            notes.append(error.cause)


def _of_dataset(
    session: Session, dataset: Dataset, span: Selection, watched: Sequence[Watched], notes: list[str]
) -> Iterator[Incident]:
    history = present_of(session, dataset, span.until)
    if not history or (since := max(span.since or history.span[0], history.span[0])) >= history.span[1]:
        notes.append("it has no rows in that span" + (f"; they end at {_end(history)}" if history else ""))
        return
    notes += _caveats(history, span, watched)
    amounts = {each.name for each in watched if each.kind == "amount"}
    for incident in _in_parts(history, since, watched, notes):
        cause = incident.cause
        is_fall = incident.explanation.measure in amounts and (cause.value or 0) < (cause.expected or 0)
        if is_fall and is_late(history, incident.span):
            notes.append(f"a file with rows from {_shown(history, incident.span[0])} seems to be late")
        else:
            yield incident


def _in_parts(history: History, since: datetime, watched: Sequence[Watched], notes: list[str]) -> Iterator[Incident]:
    days = _days(history.session, history.dataset)
    for part in range(ceil((history.span[1] - since) / _AT_ONCE)):
        start, end = since + part * _AT_ONCE, since + (part + 1) * _AT_ONCE
        if any(start - _LONGEST <= day < end for day in days):
            # Whole days, so that the limits are the same whichever span is asked for.
            first = _midnight(start - _LONGEST - HISTORY_DAYS * _DAY)
            around = replace(history, span=history.clipped((first, end + _LONGEST)))
            symptoms = [each for each in symptoms_in(around, watched, notes) if each.span[1] > start - _LONGEST]
            found = incidents_of(around, symptoms, start)
            # One that spans two parts belongs to the first.
            yield from (i for i in found if i.span[0] < end and (i.span[0] >= start if part else i.span[1] > start))


def _caveats(history: History, span: Selection, watched: Sequence[Watched]) -> Iterator[str]:
    (first, present), now = history.span, datetime.now(UTC)
    since, until = span.since or present - _DAY, span.until
    of_any = _midnight(first) + (min(least_noise_days(each.kind) for each in watched) + 1) * _DAY
    of_slight, of_amounts = _midnight(first) + (ENOUGH_NOISE_DAYS + 1) * _DAY, first + WEEK * _DAY
    amounts = [each.name for each in watched if each.kind == "amount" and each.signs != (1,)]
    waits = [f"anything before {_shown(history, of_any)}"] if since < of_any else []
    if max(since, of_any) < of_slight:
        waits.append(f"more than a glaring change in a rate or a delay before {_shown(history, of_slight)}")
    if amounts and since < of_amounts:
        waits.append(f"{' and '.join(amounts)} before {_shown(history, of_amounts)}, but for silence")
    if waits:
        yield f"too little history to judge {', or '.join(waits)}"
    # Logs of long ago are known to end.
    if (until or now) - present > timedelta(hours=1) and (until or now - present < _LONGEST):
        yield f"its rows end at {_end(history)}, and nothing later is judged"


def _days(session: Session, dataset: Dataset) -> list[datetime]:
    return sorted(datetime.fromisoformat(day).replace(tzinfo=UTC) for day in session.days[dataset.name])


def _midnight(time: datetime) -> datetime:
    return time.replace(hour=0, minute=0, second=0, microsecond=0)


def _end(history: History) -> str:
    return _shown(history, history.span[1] - _NEARLY_WHOLE)


def _shown(history: History, time: datetime) -> str:
    return f"{time.astimezone(history.zone):%F %R}"
