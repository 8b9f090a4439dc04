"""A second store that the first release wrote, with all that it could hold, and what that release printed of it.

It had erased the address below and a session. `joined.log` is two other logs in one, and `labelled/` another server's.
"""

import shutil
import sqlite3
from contextlib import closing

import pytest
from support import ROOT
from support.kept_stores import differences

pytestmark = pytest.mark.slow

KEPT = ROOT / "tests/store-v1-full"
ERASED = "203.0.113.77"
COUNTS = {"web": 77, "xdr": 6, "track": 2, "capture": 200, "rejects": 5}


@pytest.fixture(autouse=True)
def _kept_store(store):
    shutil.copytree(KEPT / "store", store.path, dirs_exist_ok=True)


def counts(store):
    return store.sql("SELECT " + ", ".join(f"(SELECT count(*) FROM {view}) AS {view}" for view in COUNTS)).to_dicts()[0]


def test_it_gives_the_same_answers_and_its_inputs_add_nothing(store, zebra):
    assert store.load(KEPT / "logs").read == store.load(KEPT / "labelled", source="web2").read == 0
    assert store.load(f"sqlite:///{KEPT}/logs.db", table="access_log", cursor="id").read == 0
    # As the changelog says, the allowed address no longer passes for a person's.
    changed = differences(KEPT, zebra).values()
    assert [{row["is_scraper"] for row in rows} for rows in changed] == [{None, True}] * 2
    denied = zebra("bots", "export", "--as", "nginx", "--at", "2025-03-12 17:30").out
    assert ("deny 198.51.100.9;" in denied, "198.51.100.10" in denied) == (True, False)


def test_whom_it_erased_stays_out_of_logs_that_are_loaded_again(store):
    for _ in range(2):  # the second time, none of its own sources is left
        assert store.load(KEPT / "logs", again=True).tally.skips["forgotten"] == 14
        assert counts(store) == COUNTS
    assert store.sql("SELECT count(*) FROM xdr_flow").item() == 1  # which that release skipped
    assert store.check().faults == []


def test_whom_it_erased_stays_out_of_a_reordered_copy(store, write):
    lines = (KEPT / "logs/web/access.log.1").read_text("utf-8").splitlines()
    assert ERASED in lines[4]
    summary = store.load(write(lines[::-1]))
    assert (summary.read, summary.tally.skips, counts(store)) == (2, {"forgotten": 2}, COUNTS)


def test_its_published_tables_are_still_its_own(store, tmp_path):
    database = shutil.copy(KEPT / "reports.db", tmp_path)
    store.publish(f"sqlite:///{database}", tables="web_statuses")
    with closing(sqlite3.connect(database)) as db:
        assert db.execute("SELECT sum(requests) FROM web_statuses").fetchone() == (COUNTS["web"],)
