from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from support.logs import web_line

from zebralog.core.declaration import Report
from zebralog.query import precedence
from zebralog.query.answer import Answer
from zebralog.query.asking import Query
from zebralog.query.builder import Plan
from zebralog.query.snapshot import Snapshots


@pytest.mark.parametrize(("patience", "goes_first"), [(600, False), (0.01, True)])
def test_background_work_waits_for_a_click_but_not_for_ever(store, write, monkeypatch, patience, goes_first):
    monkeypatch.setattr(precedence, "_PATIENCE_SECONDS", patience)
    store.load(write([web_line("/")]))
    snapshot, has_begun, may_end, has_counted = Snapshots(store.folder).latest(), Event(), Event(), Event()

    def slowly(statement):
        has_begun.set()
        may_end.wait()
        return statement("SELECT 1", [])

    def count():
        plan = Plan(snapshot.background_session(), Query(snapshot.catalog["web"], Report(measures=["requests"])))
        has_counted.set()
        return plan.answer().records()

    with ThreadPoolExecutor(2) as pool:
        pool.submit(snapshot.records, Answer(snapshot.session(), "SELECT 1", shortcut=slowly))
        has_begun.wait()
        counted = pool.submit(count)
        went_first = has_counted.wait(60 if goes_first else 0.3)
        may_end.set()
    assert (went_first, counted.result()) == (goes_first, [{"requests": 1}])
