"""Keeps the recent incidents at hand for pages and metrics, since finding them takes seconds."""

import time
from threading import Thread

from zebralog.analysis.incidents.series import QUARTER_HOUR
from zebralog.dashboard.incidents import RecentIncidents, newest_rows, recent_incidents
from zebralog.query.snapshot import Snapshot
from zebralog.server.refreshing import Refreshed


class Lookout:
    def __init__(self) -> None:
        self._found, self._rows = Refreshed(recent_incidents), 0

    def latest(self, snapshot: Snapshot) -> RecentIncidents | None:
        """None until the first search has ended."""
        rows = sum(counts.rows for counts in snapshot.counts.values())
        if rows < self._rows:  # a cause may name someone who has been forgotten
            self._found = Refreshed(recent_incidents)
        self._rows = rows
        return self._found.latest

    def look(self, snapshot: Snapshot, *, may_search: bool) -> tuple[RecentIncidents | None, bool]:
        """The latest, and whether they are current."""
        basis = _basis(snapshot)
        is_current, recent = self._found.basis == basis, self.latest(snapshot)
        if may_search:
            self._found.refresh(snapshot, basis)
        return recent, is_current and recent is not None

    def refresh(self, snapshot: Snapshot) -> Thread | None:
        return self._found.refresh(snapshot, _basis(snapshot))


def _basis(snapshot: Snapshot) -> object:
    """Incidents are judged by quarter hours, so a follower's commits within one change nothing. Earlier days' do."""
    session, marks = snapshot.session(), list[object]()
    for name, newest in newest_rows(session).items():
        earlier = sum(file.rows for file in session.files[name] if file.day and file.day < f"{newest:%F}")
        marks.append((name, earlier, [(newest.timestamp() + ahead) // QUARTER_HOUR for ahead in (0, 60)]))
    return snapshot.definition, marks, time.time() // QUARTER_HOUR  # as time passes, a file turns out to be late
