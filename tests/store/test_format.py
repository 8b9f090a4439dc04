"""A store of format 1, as the first release wrote it from made-up logs. Every later release must pass this."""

import json
import shutil
import subprocess
import sys

import pytest
from support import ROOT
from support.logs import web_line

pytestmark = pytest.mark.slow

KEPT = ROOT / "tests/store-v1"
EXPECTED = json.loads((KEPT / "expected.json").read_text("utf-8"))


@pytest.fixture(autouse=True)
def _kept_store(store):
    shutil.copytree(KEPT / "store", store.path, dirs_exist_ok=True)


@pytest.mark.parametrize("query", EXPECTED, ids=lambda query: query.split()[1])
def test_every_view_has_its_rows(zebra, query):
    """Columns may be added."""
    expected, found = EXPECTED[query], zebra("sql", query, "-o", "json").json
    assert expected
    assert [{name: row[name] for name in expected[0]} for row in found] == expected


def test_its_rules_lookup_and_block_list_are_there(store, zebra):
    version, rules = store.rules.current()
    assert (version, rules.extract[0].name) == (1, "query-json")
    assert store.report("xdr", "cells", by="district", measures="attempts").rows() == [("江北", 4)]
    assert "deny 198.51.100.9;" in zebra("bots", "export", "--as", "nginx", "--at", "2025-03-12 17:30").out


def test_its_ledger_and_key_carry_on(store, write):
    assert store.load(KEPT / "logs").read == 0
    grown = (KEPT / "logs/access.log").read_text("utf-8") + web_line("/new") + "\n"
    assert store.load(write(grown)).loaded == 1
    store.load(KEPT / "logs/capture.log", source="again")
    assert store.sql("SELECT count(DISTINCT session_id), count(*) FROM capture WHERE line_number = 1").rows() == [
        (1, 2)
    ]
    store.tidy(now=True)
    assert store.check().faults == []


def test_reordered_copies_of_its_logs_add_nothing(store, write):
    for name in ("103_a.csv", "capture.log", "track.log"):
        lines = (KEPT / "logs" / name).read_text("utf-8").splitlines()
        assert store.load(write(lines[::-1], name)).loaded == 0
    assert store.check().faults == []


KILLED = """
import os, sys, zebralog
from zebralog.ingest.dedup import rule
from zebralog.store import ledger
rule.LINES_AT_ONCE, left = 20, int(sys.argv[1])
class Doomed(ledger.Ledger):
    def __init__(self, file):
        super().__init__(file)
        self.db.set_trace_callback(self.count)
    def count(self, statement):
        global left
        left -= statement.strip().startswith(("ALTER", "INSERT", "DELETE", "COMMIT"))
        left or os.kill(os.getpid(), 9)
import zebralog.store.writer
zebralog.store.writer.Ledger = Doomed
zebralog.Store().load(sys.argv[2])
"""


def test_a_migration_that_is_killed_again_and_again(store, zebra, write):
    ends = [subprocess.run([sys.executable, "-c", KILLED, str(n), KEPT / "logs"]).returncode for n in (3, 9, 5, 6)]
    assert ends == [-9] * 4
    assert store.load(KEPT / "logs").read == 0
    for query in EXPECTED:
        test_every_view_has_its_rows(zebra, query)
    test_reordered_copies_of_its_logs_add_nothing(store, write)
