"""What `zebra incidents` finds, and how it is told."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any

from zebralog.analysis.causes import Cause, Explanation
from zebralog.analysis.sentences import Wording
from zebralog.query.comparison import Span

_OPENINGS = {  # by language: of one that is over, and of one that is not
    "en": ("From {span}, {event}.", "Since {start}, and ongoing, {event}."),
    "zh": ("{span}，{event}。", "自 {start} 起，{event}，仍在持续。"),
}
_MOST_TOLD = 3  # of a list of values


@dataclass(frozen=True)
class Incident:
    id: str  # from its first alarm, so it stays while the end and the cause come clear
    explanation: Explanation  # of the measure that shows it best, with one answer
    span: Span  # while it is ongoing, as far as it has been seen
    is_ongoing: bool
    found: datetime  # when a live run could first tell
    measures: Sequence[str]  # all that it moved
    touched: Mapping[str, int]  # by watched dimension: in how many values it showed

    @property
    def dataset(self) -> str:
        return self.explanation.dataset.name

    @property
    def cause(self) -> Cause:
        """In its `where`, a list stands for values that have nothing else in common."""
        return self.explanation.answers[0]

    @property
    def is_sure(self) -> bool:
        return not (self.cause.often_swings or self.explanation.doubt)

    def record(self, language: str = "en") -> dict[str, Any]:
        where = {column: _abridged(given) for column, given in self.cause.where.items()}
        told = replace(self.explanation, answers=[replace(self.cause, where=where)])
        return _IncidentWording(told, language).record(self)


@dataclass
class Findings:
    incidents: list[Incident] = field(default_factory=list)  # oldest first
    notes: list[str] = field(default_factory=list)  # of whatever could not be judged


class _IncidentWording(Wording):
    def record(self, incident: Incident) -> dict[str, Any]:
        cause, (start, end), event = incident.cause, incident.span, self._event(self._found.answers[0])
        opening = _OPENINGS[self._language][incident.is_ongoing]
        first = opening.format(span=self._span(incident.span), start=self._time(start), event=event)
        return {
            "dataset": incident.dataset,
            "measure": incident.explanation.measure,
            "start": start.astimezone(self._zone),
            "end": end.astimezone(self._zone),
            "where": dict(cause.where),
            "value": cause.value,
            "expected": cause.expected,
            "ongoing": incident.is_ongoing,
            "found": incident.found.astimezone(self._zone),
            "measures": [*incident.measures],
            "touched": dict(incident.touched),
            "id": incident.id,
            "sentence": self._say("space").join([first, *self._remarks(cause)]),
            "command": self.command(cause),
        }


def _abridged(given: object) -> object:
    if not isinstance(given, list):
        return given
    rest = len(given) - _MOST_TOLD
    told = ", ".join(map(str, given[:_MOST_TOLD]))
    return f"{told}, … (+{rest:,})" if rest > 0 else told
