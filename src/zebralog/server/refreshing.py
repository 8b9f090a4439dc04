"""Slow work that is done aside, and whose latest result many requests share."""

import time
from collections.abc import Callable
from threading import Lock, Thread, main_thread
from typing import Generic, TypeVar

from zebralog.query.snapshot import Snapshot

Made = TypeVar("Made")

_QUICK_SECONDS = 1.0
_RESTS = 10  # times as long as slower work took, before it is done again


class Refreshed(Generic[Made]):
    def __init__(self, work: Callable[[Snapshot], Made]) -> None:
        self._work, self._lock = work, Lock()
        self._begun: object = None
        self._rested = 0.0
        self.latest: Made | None = None
        self.basis: object = None  # of the latest

    def refresh(self, snapshot: Snapshot, basis: object) -> Thread | None:
        """If the basis has changed. Returns the thread, if it has started one."""
        with self._lock:
            if basis == self._begun or time.monotonic() < self._rested:
                return None
            self._begun, self._rested = basis, float("inf")
        thread = Thread(target=self._run, args=[snapshot, basis], name="refreshing", daemon=True)
        thread.start()
        return thread

    def _run(self, snapshot: Snapshot, basis: object) -> None:
        started = time.monotonic()
        try:
            self.latest, self.basis = self._work(snapshot), basis
        except RuntimeError:
            if main_thread().is_alive():  # else Python is exiting, and only refused it another thread
                raise
        finally:
            took = time.monotonic() - started
            self._rested = time.monotonic() + (_RESTS * took if took > _QUICK_SECONDS else 0)
