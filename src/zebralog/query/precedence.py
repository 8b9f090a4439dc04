"""Lets the queries that someone waits for go before background work. DuckDB has no priorities of its own."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

_GAP_SECONDS = 0.05  # the queries of one click follow each other more closely
_PATIENCE_SECONDS = 2.0  # so that background work ends on a server that is never idle


class Precedence:
    def __init__(self) -> None:
        self._running: set[object] = set()
        self._ended = 0.0

    @contextmanager
    def urgent(self) -> Iterator[None]:
        self._running.add(query := object())
        try:
            yield
        finally:
            self._ended = time.monotonic()
            self._running.remove(query)

    def give_way(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (now := time.monotonic()) < deadline and (self._running or now < self._ended + _GAP_SECONDS):
            time.sleep(_GAP_SECONDS / 5)
