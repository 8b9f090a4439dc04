"""Following files in a thread, and waiting for what comes of it."""

import time
from contextlib import contextmanager
from threading import Event, Thread

import pytest

from zebralog.ingest import run
from zebralog.ingest.sources import tails, watching
from zebralog.ingest.summary import Observer


def eventually(read, expected, seconds=30):
    deadline = time.monotonic() + seconds
    while (found := read()) != expected and time.monotonic() < deadline:
        time.sleep(0.03)
    assert found == expected


class Rounds(Observer):
    def __init__(self):
        self.summaries, self.errors = [], []

    def loaded(self, summary):
        self.summaries.append(summary)

    def retrying(self, error, seconds):
        self.errors.append(error)


@pytest.fixture
def following(store, monkeypatch):
    monkeypatch.setattr(run, "TICK_SECONDS", 0.02)
    monkeypatch.setattr(watching, "SETTLED_SECONDS", 0.5)
    monkeypatch.setattr(tails, "_RESUMED_FROM_BYTES", 1000)

    @contextmanager
    def following(*paths, **options):
        stop, rounds = Event(), Rounds()
        thread = Thread(target=store.load, args=paths, kwargs={"follow": stop, "observer": rounds, **options})
        thread.start()
        try:
            eventually(lambda: bool(rounds.summaries), True)
            yield rounds
        finally:
            stop.set()
            thread.join()

    return following


def append(file, content):
    with file.open("ab") as out:
        out.write(content)
