"""Makes each digest once for each period, whichever processes are running."""

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from threading import Event
from zoneinfo import ZoneInfo

from filelock import Timeout

from zebralog.alerts.digest.schedule import DigestEntry, Period, names_in
from zebralog.alerts.outbox import Outbox
from zebralog.core.errors import ZebraError
from zebralog.maintenance.jobs import Log, PeriodicJob
from zebralog.store.alerts import changing_alerts, lock, reading_alerts
from zebralog.store.folder import Folder

_LOOK_SECONDS = 20


class DueDigests:
    def __init__(self, folder: Folder, log: Log, clock: Callable[[], datetime] = lambda: datetime.now(UTC)) -> None:
        self._folder, self._log, self._clock = folder, log, clock
        self._outbox = Outbox(folder)

    def make(self) -> list[ZebraError]:
        """Each digest's latest period, unless that is done. Messages go into the outbox. Returns what went wrong."""
        settings, faults = self._folder.settings(), []
        for name in names_in(settings.digests):
            try:
                entry = DigestEntry.named(name, settings.digests)
                self._make(name, entry, entry.last_due(self._clock(), ZoneInfo(settings.timezone)))
            except ZebraError as error:
                cause = error.cause_with_place
                faults.append(ZebraError(cause, error.remedy, None if "digests." in cause else f"digests.{name}"))
        return faults

    def job(self) -> PeriodicJob:
        def run(stop: Event) -> float:
            if faults := self.make():
                raise ZebraError("\n".join(map(str, faults)))
            return _LOOK_SECONDS

        return PeriodicJob("making a digest", run, _LOOK_SECONDS)

    def _make(self, name: str, entry: DigestEntry, period: Period) -> None:
        """The message and the file are done apart, so that a full disk holds up no mail."""
        if not entry.notify and not entry.to:
            raise ZebraError("it goes nowhere", "give it `notify`, `to` or both")
        section = f"digests.{name}"
        key = f"{section} {period.first} {period.following}"
        # Whoever holds the lock is making it. If that process dies, the next look finds the digest undone.
        with suppress(Timeout), lock(self._folder, section).acquire(0):
            needs_message = bool(entry.notify) and not self._outbox.has(key)
            if not needs_message and not self._needs_file(entry, section, key):
                return
            from zebralog.alerts.digest.making import Digest, destination_of

            digest = None
            if needs_message:
                digest = Digest(self._folder, self._folder.settings(), entry, period)
                self._outbox.put(key, section, digest.message())
            if self._needs_file(entry, section, key):
                destination = destination_of(self._folder, str(self._folder.path / Path(entry.to).expanduser()), period)
                (digest or Digest(self._folder, self._folder.settings(), entry, period)).write(destination)
                with changing_alerts(self._folder) as db:
                    db.execute("REPLACE INTO digest_files VALUES (?, ?)", [section, key])
                self._log("INFO", f"wrote {destination.to}")

    def _needs_file(self, entry: DigestEntry, section: str, key: str) -> bool:
        with reading_alerts(self._folder) as db:
            sql = "SELECT 1 FROM digest_files WHERE section = ? AND key = ?"
            return bool(entry.to) and not db.execute(sql, [section, key]).fetchone()
