"""Keeps each message on disk until every receiver has it."""

import sqlite3
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import astuple, dataclass
from threading import Event, Thread

from filelock import Timeout

from zebralog.alerts.receivers import Message, Receiver, receivers_in
from zebralog.core.errors import ZebraError
from zebralog.core.sections import read_toml
from zebralog.maintenance.jobs import FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS, Log, PeriodicJob
from zebralog.store.alerts import changing_alerts, lock, reading_alerts
from zebralog.store.folder import Folder

KEPT_SECONDS = 90 * 86_400
_ORPHAN_SECONDS = 7 * 86_400  # for a message whose table has gone from zebra.toml
_LOOK_SECONDS = 2


@dataclass(frozen=True)
class Undelivered:
    """One message that one receiver lacks."""

    id: int
    key: str
    section: str
    made: float
    subject: str
    receiver: Receiver | None  # None if zebra.toml no longer says who it is for
    attempts: int = 0
    fault: str = ""


@dataclass(frozen=True)
class _Outage:
    """As one process finds it. Another may have the token that this one lacks."""

    fault: str = ""
    pause: float = FIRST_PAUSE_SECONDS
    next_try: float = 0


class Outbox:
    def __init__(self, folder: Folder, clock: Callable[[], float] = time.time) -> None:
        self._folder, self._clock = folder, clock
        self._senders: dict[Receiver, Thread] = {}
        self._outages: dict[Receiver, _Outage] = {}

    def put(self, key: str, section: str, message: Message, within: sqlite3.Connection | None = None) -> bool:
        """False if a message with this key was put before, by any process.

        It goes to the `notify` of `section`, a table of zebra.toml such as alerts.errors. That is read when it is sent,
        so no URL is stored, and a corrected one gets what is waiting. `within` is a transaction of `changing_alerts`.
        """
        with nullcontext(within) if within else changing_alerts(self._folder) as db:
            db.execute("DELETE FROM messages WHERE delivered < ?", [self._clock() - KEPT_SECONDS])
            sql = "INSERT OR IGNORE INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, NULL)"
            return bool(db.execute(sql, [key, section, self._clock(), *astuple(message)]).rowcount)

    def has(self, key: str) -> bool:
        with reading_alerts(self._folder) as db:
            return bool(db.execute("SELECT 1 FROM messages WHERE key = ?", [key]).fetchone())

    def undelivered(self) -> list[Undelivered]:
        """The oldest first."""
        return [each for lacking in self._open().values() for each in lacking]

    def deliver(self, log: Log = lambda level, message: None) -> list[Undelivered]:
        """Try every receiver now, side by side. Returns what is left."""
        self._start(log, Event(), is_patient=False)
        for thread in self._senders.values():
            thread.join()
        return self.undelivered()

    def job(self, log: Log) -> PeriodicJob:
        def run(stop: Event) -> float:
            if self._folder.alerts_file.exists():
                self._start(log, stop, is_patient=True)
            return 0

        return PeriodicJob("delivering messages", run, _LOOK_SECONDS)

    def _open(self) -> dict[int, list[Undelivered]]:
        """Each message that is not marked as delivered, with those who lack it."""
        with reading_alerts(self._folder) as db:
            messages = db.execute("SELECT id, key, section, made, subject FROM messages WHERE delivered IS NULL")
            waiting = sorted(map(tuple, messages))
            sql = """SELECT message, receiver, count, fault FROM attempts
                     JOIN messages ON message = id AND delivered IS NULL"""
            tried = {(message, receiver): rest for message, receiver, *rest in db.execute(sql)}
        settings = {}
        with suppress(OSError, ZebraError):  # the messages wait, and whoever needs the settings says what is wrong
            settings = read_toml(self._folder.settings_file) if waiting else {}
        found = {}
        for number, key, section, made, subject in waiting:
            receivers, about = receivers_in(settings, section), (number, key, section, made, subject)
            if receivers is None:
                found[number] = [Undelivered(*about, None, fault=f"zebra.toml has no readable {section}.notify")]
                continue
            states = {each: tried.get((number, each.id), [0, ""]) for each in receivers}
            found[number] = [
                Undelivered(*about, each, *state) for each, state in states.items() if state[1] is not None
            ]
        return found

    def _start(self, log: Log, stop: Event, is_patient: bool) -> None:
        self._close_delivered()
        for receiver in {each.receiver for each in self.undelivered() if each.receiver}:
            if is_patient and time.monotonic() < self._outages.get(receiver, _Outage()).next_try:
                continue
            if receiver not in self._senders or not self._senders[receiver].is_alive():
                self._senders[receiver] = Thread(target=self._send, args=[receiver, log, stop, is_patient], daemon=True)
                self._senders[receiver].start()

    def _send(self, receiver: Receiver, log: Log, stop: Event, is_patient: bool) -> None:
        try:
            with lock(self._folder, receiver.id).acquire(0 if is_patient else 60):
                fault = self._send_until_fault(receiver, log, stop)
            self._close_delivered()
        except Timeout:  # another process is at it
            return
        except (ZebraError, OSError) as error:  # of the store's disk
            fault = str(error)
        if fault:
            outage = self._outages.get(receiver, _Outage())
            pause = min(outage.pause * 2, LONGEST_PAUSE_SECONDS)
            self._outages[receiver] = _Outage(fault, pause, time.monotonic() + pause)
            if fault != outage.fault:
                log("WARNING", f"cannot send to {receiver}, so its messages are kept: {fault}")

    def _send_until_fault(self, receiver: Receiver, log: Log, stop: Event) -> str | None:
        lacking = list[Undelivered]()
        while not stop.is_set() and (lacking := lacking or [m for m in self.undelivered() if m.receiver == receiver]):
            # A section's messages keep their order, and one that is always refused holds up no other section's.
            firsts = {each.section: each for each in reversed(lacking)}.values()
            chosen = min(firsts, key=lambda each: (each.attempts, each.id))
            lacking.remove(chosen)
            if not (message := self._begin_attempt(chosen.id, receiver)):
                continue
            if fault := self._attempt(chosen.id, message, receiver):
                return fault
            log("INFO", f"sent to {receiver}: {chosen.subject}")
            self._outages.pop(receiver, None)
        return None

    def _begin_attempt(self, number: int, receiver: Receiver) -> Message | None:
        """It writes before the sending: on a full disk, a message would otherwise be sent again at every turn."""
        with changing_alerts(self._folder) as db:
            db.execute(
                "INSERT INTO attempts VALUES (?1, ?2, 1, ?3, '')"
                " ON CONFLICT DO UPDATE SET count = count + 1, last = ?3",
                [number, receiver.id, self._clock()],
            )
            sql = "SELECT subject, text, html, kind FROM messages WHERE id = ? AND delivered IS NULL"
            return next((Message(*row) for row in db.execute(sql, [number])), None)

    def _attempt(self, number: int, message: Message, receiver: Receiver) -> str | None:
        fault = None
        try:
            receiver.send(message)
        except ZebraError as error:
            fault = error.cause
        with changing_alerts(self._folder) as db:
            db.execute("UPDATE attempts SET fault = ? WHERE message = ? AND receiver = ?", [fault, number, receiver.id])
        return fault

    def _close_delivered(self) -> None:
        now = self._clock()

        def is_owed(each: Undelivered) -> bool:
            return bool(each.receiver) or now - each.made < _ORPHAN_SECONDS

        if done := [(now, number) for number, lacking in self._open().items() if not any(map(is_owed, lacking))]:
            with changing_alerts(self._folder) as db:
                db.executemany("UPDATE messages SET delivered = ?, text = '', html = '' WHERE id = ?", done)
                db.execute("DELETE FROM attempts WHERE message NOT IN (SELECT id FROM messages)")
