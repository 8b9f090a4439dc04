"""The incidents of each dataset's last weeks, and the views that show them."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from zebralog.analysis.incidents.finding import FIRST_DAYS, find_incidents
from zebralog.analysis.incidents.incident import Incident
from zebralog.core.errors import ZebraError
from zebralog.dashboard.drawing import Shade
from zebralog.dashboard.explaining import CauseViews, views_of
from zebralog.dashboard.page import Page
from zebralog.query.asking import Selection
from zebralog.query.filters import Filter
from zebralog.query.session import Session
from zebralog.query.snapshot import Snapshot

RECENT = timedelta(days=30)


@dataclass(frozen=True)
class RecentIncidents:
    incidents: Sequence[Incident]  # the open ones first, then the latest
    notes: Sequence[str]  # of whatever could not be judged
    searched: Mapping[str, datetime | None]  # by dataset: since when, unless it was all of it
    at: datetime

    @property
    def ongoing(self) -> list[Incident]:
        return [each for each in self.incidents if each.is_ongoing]

    def shades(self, page: Page) -> list[Shade]:
        """Of those that a chart's rows may have had a part in."""
        own = (each for each in self.incidents if each.dataset == page.dataset.name and not _is_apart(each, page))
        return [
            Shade(each.span, each.record(page.language.code)["sentence"], views_of_incident(each).around.url())
            for each in own
        ]


def views_of_incident(incident: Incident) -> CauseViews:
    return views_of(incident.explanation, incident.cause, incident.span)


def newest_rows(session: Session) -> dict[str, datetime]:
    newest = {}
    for dataset in session.catalog.values():
        with suppress(ZebraError):  # the dataset's page says what is wrong
            if extent := session.extent(dataset, until=datetime.now(UTC)):
                newest[dataset.name] = extent[1]
    return newest


def recent_incidents(snapshot: Snapshot) -> RecentIncidents:
    """Datasets of the same weeks are searched together, so that a fault in two logs is one incident."""
    session, now = snapshot.background_session(), datetime.now(ZoneInfo(snapshot.settings.timezone))
    waiting, incidents, searched = newest_rows(session), list[Incident](), dict[str, datetime | None]()
    notes = [f"{name}: {fault}" for name, fault in session.catalog.faults.items()]
    while waiting:
        start = max(waiting.values()) - RECENT
        names = [name for name in [*waiting] if waiting[name] > start and waiting.pop(name)]
        since = start if any(min(session.days[name]) < f"{start:%F}" for name in names) else None
        try:
            found = find_incidents(session, Selection(since), (), *names)
        except ZebraError as error:
            notes.append(f"{', '.join(names)}: {error.cause}")
            continue
        incidents += found.incidents
        notes += [note for note in found.notes if note != FIRST_DAYS]
        searched |= dict.fromkeys(names, since)
    incidents.sort(key=lambda each: (each.is_ongoing, each.span), reverse=True)
    return RecentIncidents(incidents, notes, searched, now)


def _is_apart(incident: Incident, page: Page) -> bool:
    """Whether the view chooses only other values of one of the cause's columns, or leaves out the cause's own."""

    def values(filters: Iterable[Filter], column: str, operator: str) -> set[str]:
        return {item.value for item in filters if (item.columns, item.operator) == ((column,), operator)}

    for column in incident.cause.where:
        own, chosen = values(incident.cause.filters, column, "="), values(page.view.filters, column, "=")
        if not (own & chosen if chosen else own) - values(page.view.filters, column, "!="):
            return True
    return False
