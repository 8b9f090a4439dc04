"""A store of format 2, with all that it can hold but a cache, from made-up logs. Every later release must pass this.

Its key is all zeros. It has erased the address below, and its alert has fired but reached no receiver.
"""

import shutil
import sqlite3
from contextlib import closing

import pytest
from support import ROOT
from support.kept_stores import differences
from support.logs import web_line
from support.receivers import Webhook

from zebralog.alerts.outbox import Outbox
from zebralog.store.saved_views import saved_views

KEPT = ROOT / "tests/store-v2"
ERASED = "203.0.113.77"


@pytest.fixture(autouse=True)
def _kept_store(store):
    shutil.copytree(KEPT / "store", store.path, dirs_exist_ok=True)


def test_it_gives_the_same_answers(store, zebra):
    assert differences(KEPT, zebra) == {}
    assert (store.rules.current()[0], store.allowed_bots()) == (1, ["198.51.100.10"])
    assert saved_views(store.folder) == {"Bad gateways": "/web?where=status=502"}


def test_its_inputs_add_nothing_and_the_erased_stay_out(store, write):
    assert store.load(KEPT / "logs").read == store.load(KEPT / "labelled", source="web2").read == 0
    assert store.load(f"sqlite:///{KEPT}/logs.db", table="access_log", cursor="id").read == 0
    lines = (KEPT / "logs/access.log").read_text("utf-8").splitlines()[::-1]
    summary = store.load(write([*lines, web_line("/unseen", ip=ERASED), web_line("/login?password=made-up")]))
    assert (summary.loaded, summary.known, summary.tally.skips) == (1, 10, {"forgotten": 1})
    assert store.sql("SELECT count(*), count(DISTINCT url) FROM web WHERE path = '/login'").row(0) == (2, 1)
    assert store.check().faults == []


def test_its_alert_is_firing_and_its_message_is_delivered(store, monkeypatch):
    assert [(each["name"], each["state"], each["undelivered"]) for each in store.alerts()] == [("errors", "firing", 1)]
    assert store.alert_history()[0]["values"] == [{"where": {}, "measures": {"server_errors": 4}}]
    with Webhook() as hook:
        monkeypatch.setenv("KEPT_RECEIVER", hook.url)
        assert Outbox(store.folder).deliver() == []
    assert hook.subjects == ["Firing: errors – server_errors>=3 in web"]


def test_its_published_table_is_still_its_own(store, tmp_path):
    database = shutil.copy(KEPT / "reports.db", tmp_path)
    store.publish(f"sqlite:///{database}", tables="web_statuses")
    with closing(sqlite3.connect(database)) as db:
        assert db.execute("SELECT status, requests FROM web_statuses ORDER BY 1").fetchall() == [(200, 22), (502, 4)]
