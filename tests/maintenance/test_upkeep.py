import gc
import json
import os
from datetime import UTC, datetime, timedelta
from threading import Event, Thread

import polars as pl
import pytest
from support.following import append, eventually
from support.logs import requests, stored, web_line, xdr_line
from support.stores import prepared

from zebralog import UsageError
from zebralog.ingest import run
from zebralog.store import tables
from zebralog.store.tables import Table

pytestmark = pytest.mark.slow


def on_disk(store):
    """A follower may remove a folder meanwhile, which `rglob` does not survive."""
    files = (store.path / folder / name for folder, _, names in os.walk(store.path) for name in names)
    return sorted(file for file in files if file.suffix == ".parquet")


def settle(store, text):
    store.folder.settings_file.write_text(f'timezone = "UTC"\n[tidy]\n{text}\n')


@prepared
def scattered(store, write):
    for number in range(6):
        store.load(write(requests(number * 5, number * 5 + 5) + b"junk %d\n" % number, f"{number}.log"))


@pytest.mark.usefixtures("scattered")
def test_tidy_merges_files_and_changes_no_row(store, zebra):
    before = store.sql("FROM web ORDER BY url"), store.sql("FROM rejects ORDER BY raw")
    assert "Merged 12 small files into 2" in zebra("tidy").err
    assert len(on_disk(store)) == 14  # other programs may still be reading the old ones
    gc.collect()
    assert "Deleted 12 replaced files" in zebra("tidy", "--now").err
    assert before[0].equals(store.sql("FROM web ORDER BY url"))
    assert before[1].equals(store.sql("FROM rejects ORDER BY raw"))
    assert pl.scan_delta(str(store.path / "tables/web")).collect().height == 36
    last = max((store.path / "tables/web/_delta_log").glob("*.json")).read_text().splitlines()
    assert {action["dataChange"] for line in last for action in json.loads(line).values() if "path" in action} == {
        False
    }
    assert "36 rows in 2 files" in zebra("status", "--check").out


@pytest.mark.usefixtures("scattered")
def test_a_reader_keeps_its_files_for_as_long_as_it_lives(store):
    reader = store.ask("SELECT count(DISTINCT url) AS n FROM web")
    assert store.tidy(now=True).waiting_files == 12
    assert reader.records() == [{"n": 30}]
    del reader
    gc.collect()
    assert store.tidy(now=True).deleted_files == 12


@pytest.mark.usefixtures("scattered")
def test_a_merge_cut_short_is_finished_by_the_next_writer(store, monkeypatch):
    with monkeypatch.context() as patched:
        patched.setattr(Table, "commit", lambda *arguments: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            store.tidy()
    (store.path / "staging/left-by-a-crash.parquet").write_bytes(b"x")
    store.tidy(now=True)
    assert (len(on_disk(store)), stored(store), store.check().faults) == (2, list(range(30)), [])


def test_retention_is_off_by_default_and_dropped_days_stay_dropped(store, write):
    def line(number, days_ago):
        return web_line(f"/{number}", f"{datetime.now(UTC) - timedelta(days=days_ago):%d/%b/%Y:%H:%M:%S %z}")

    old, mixed = write([line(0, 40), "old junk"], "old.log"), write([line(1, 9), line(2, 2), "junk"], "mixed.log")
    store.load(old, mixed)
    assert store.tidy().dropped_rows == 0
    settle(store, "retention_days = 7")
    assert store.tidy(now=True).dropped_rows == 2
    assert store.load(write(mixed.read_bytes(), "copy.log"), old).loaded == 0
    assert store.load(mixed, write([line(3, 30)], "late.log"), again=True).tally.skips == {"past the retention": 2}
    assert (stored(store), store.sql("SELECT raw FROM rejects").rows(), store.check().faults) == ([2], [("junk",)], [])


def test_retention_drops_the_old_rejects_of_a_log_that_goes_on(store, write):
    def line(days_ago):
        return web_line(f"/{days_ago}", f"{datetime.now(UTC) - timedelta(days=days_ago):%d/%b/%Y:%H:%M:%S %z}")

    store.load(write([line(20), "old junk", line(10), line(3), "new junk", line(2)]))
    store.load(write(["first junk", line(1)], "recent.log"))
    settle(store, "retention_days = 7")
    store.tidy()
    assert (sorted(store.sql("FROM rejects")["raw"]), store.check().faults) == (["first junk", "new junk"], [])


def test_forget_erases_a_person_from_every_file(store, write, zebra):
    person = "192.0.2.7"
    lines = [web_line("/1", ip=person), web_line("/2", ip="192.0.2.77"), f"{person} - - [cut", "192.0.2.70 - - [cut"]
    log = write([*lines, f'{web_line("/3")} "{person}, 10.0.0.1"'])
    store.load(log, write([xdr_line(user_ipv4=person), xdr_line()], "xdr.csv"))
    store.load(log, again=True)  # leaves replaced files behind
    assert "2 web rows" in zebra("forget", "--where", f"ip={person}", "--dry-run").err
    assert stored(store) == [1, 2, 3]
    assert store.forget(f"ip={person}") == {"web": 2, "xdr": 1, "rejects": 1}
    texts = [str(value) for file in on_disk(store) for row in pl.read_parquet(file).rows() for value in row]
    assert not [text for text in texts if text.startswith((f"{person} ", f"{person},")) or text == person]
    assert store.load(write(log.read_bytes(), "copy.log")).loaded == 0
    assert (stored(store), store.sql("FROM rejects").height, store.check().faults) == ([2], 1, [])


def test_forget_takes_any_spelling_of_an_address(store, write):
    store.load(write([web_line(ip="2001:db8::7")]))
    assert store.forget("ip=2001:DB8:0::7") == {"web": 1}


@pytest.mark.parametrize(("where", "message"), [("ip!=x", "exact"), ("ip=", "exact"), ("ipp=1", "did you mean 'ip'")])
def test_forget_refuses_what_could_erase_everyone(store, write, where, message):
    store.load(write(requests(2)))
    with pytest.raises(UsageError, match=message):
        store.forget(where)
    assert stored(store) == [0, 1]


@pytest.mark.usefixtures("scattered")
@pytest.mark.parametrize(("damage", "message"), [(None, "is missing"), (b"PAR1" * 9, "cannot be read")])
def test_check_names_what_is_wrong(store, zebra, damage, message):
    file = next(store.path.rglob("day=2025*/*.parquet"))
    file.write_bytes(damage) if damage else file.unlink()
    checked = zebra("status", "--check")
    assert checked.code == 1
    assert f"{file} {message}" in checked.out
    assert "has 1 rows in the tables and 6 in the ledger" in checked.out


def test_following_tidies_files_and_the_log_by_itself(store, write, monkeypatch):
    monkeypatch.setattr(run, "TICK_SECONDS", 0.01)
    monkeypatch.setattr(run, "TIDY_SECONDS", 0.1)
    monkeypatch.setattr(tables, "_COMMITS_PER_CHECKPOINT", 4)
    monkeypatch.setitem(tables._PROPERTIES, "delta.logRetentionDuration", "interval 1 seconds")
    settle(store, "grace_seconds = 0")
    file, stop = write(b""), Event()
    thread = Thread(target=store.load, args=[file], kwargs={"follow": stop})
    thread.start()
    try:
        for number in range(12):
            append(file, requests(number, number + 1))
            eventually(lambda: len(stored(store)), number + 1)
        gc.collect()
        eventually(lambda: len(on_disk(store)) < 8, True)
        eventually((store.path / f"tables/web/_delta_log/{0:020}.json").exists, False)
    finally:
        stop.set()
        thread.join()
    append(file, requests(12, 13))
    store.load(file)
    assert (stored(store), store.check().faults) == (list(range(13)), [])
