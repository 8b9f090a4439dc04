"""Real processes, signals and disks."""

import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import polars as pl
import pytest
from support.logs import ZEBRA, requests, stored
from support.tiers import exhaustive

from zebralog import Store, ZebraError
from zebralog.store import tables
from zebralog.store.ledger import Ledger

pytestmark = pytest.mark.slow

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")
# Small batches, so that a short load has many commits to be killed in. It prints a line as each begins.
EAGER = """
from zebralog.__main__ import main
from zebralog.io import inputs
from zebralog.ingest import pipeline, run
from zebralog.store.ledger import Ledger
inputs.READ_BYTES = pipeline.BLOCK_BYTES = pipeline.COMMIT_BYTES = 30_000
commit = Ledger.commit
Ledger.commit = lambda *given: print(flush=True) or commit(*given)
main()
"""


@pytest.mark.parametrize("seed", exhaustive(range(3), [0]))
@posix_only
@pytest.mark.parametrize("name", ["SIGKILL", "SIGINT"])
def test_killed_load_resumes(store, write, name, seed):
    file, pick, seen = write(requests(6000)), random.Random(seed), 0
    for _ in range(2):
        command = [sys.executable, "-c", EAGER, "load", file]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as load:
            for _ in range(3):
                load.stdout.readline()
            time.sleep(pick.uniform(0, 0.05))
            load.send_signal(getattr(signal, name))
            assert "Traceback" not in load.communicate()[1]
        numbers = stored(store)
        assert numbers == list(range(len(numbers)))
        assert len(numbers) >= seen
        seen = len(numbers)
    assert store.load(file).loaded <= 6000 - seen
    assert stored(store) == list(range(6000))
    assert len(list(store.path.rglob("day=*/*.parquet"))) == len(tables.Table(store.folder.storage, "web").files())


@posix_only
@pytest.mark.parametrize(
    "command",
    [
        pytest.param(
            "try: press()\n    except KeyboardInterrupt: raise RuntimeError from None", id="made another error"
        ),
        pytest.param("type('Doomed', (), {'__del__': press})(); time.sleep(60)", id="dropped in a finalizer"),
    ],
)
def test_ctrl_c_ends_a_command_quietly(command):
    code = f"""
import signal, time
from zebralog import __main__, cli
def press(*_): signal.raise_signal(signal.SIGINT)
def command():
    {command}
cli.main = command
__main__.main()
"""
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=50)
    assert (ended.returncode, ended.stderr) == (130, "")


def test_second_load_waits_and_says_so(store, write):
    with subprocess.Popen([*ZEBRA, "load", "-"], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as first:
        first.stdin.write(requests(2000))  # more than a pipe holds, so the load has the lock when this returns
        first.stdin.flush()
        with subprocess.Popen([*ZEBRA, "load", write(requests(2005))], stderr=subprocess.PIPE, text=True) as second:
            assert "waiting" in second.stderr.readline()
            assert stored(store) in ([], list(range(2000)))  # readers do not wait
            first.stdin.close()
            assert "5 loaded" in second.stderr.read()
    assert stored(store) == list(range(2005))


@posix_only
def test_full_disk(tmp_path, write):
    disk = tmp_path / "disk"
    disk.mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=8k", "tmpfs", disk], capture_output=True)
    if mounted.returncode:
        pytest.skip("needs the right to mount a small file system")
    try:
        file, failures = write(requests(3000)), 0
        for kilobytes in [*range(16, 400, 12), 9000]:
            subprocess.run(["mount", "-o", f"remount,size={kilobytes}k", disk], check=True)
            try:
                Store(disk / "store").load(file)
            except ZebraError as error:
                failures += "free space" in str(error)
        assert failures > 3
        assert stored(Store(disk / "store")) == list(range(3000))
    finally:
        subprocess.run(["umount", "-l", disk], check=True)


@pytest.mark.parametrize("torn", ["*2.json", "*2.checkpoint.parquet"])
def test_power_cut_tears_the_delta_log(store, write, monkeypatch, torn):
    monkeypatch.setattr(tables, "_COMMITS_PER_CHECKPOINT", 2)
    store.load(write(requests(3)))
    with monkeypatch.context() as patch:
        patch.setattr(Ledger, "mark_done", lambda *_: None)
        store.load(write(requests(6)))
    (file,) = (store.path / "tables/web/_delta_log").glob(torn)
    file.write_bytes(file.read_bytes()[:50])
    store.load(write(requests(7)))
    assert stored(store) == list(range(7))


def test_newer_store_is_refused_untouched(store, write, zebra):
    store.load(write(requests(3)))
    with closing(sqlite3.connect(store.path / "state.db")) as db:
        db.execute("PRAGMA user_version = 99")
    before = {file: file.read_bytes() for file in store.path.rglob("*") if file.is_file()}
    for command in (["load", write(requests(5))], ["status"], ["sql", "SELECT 1"]):
        run = zebra(*command)
        assert (run.code, "upgrade Zebra" in run.err) == (1, True)
    assert before == {file: file.read_bytes() for file in store.path.rglob("*") if file.is_file()}


def test_polars_reads_the_tables(store, write):
    store.load(write(requests(3) + b"noise\n"))
    store.load(write(requests(3) + b"noise\n"), again=True)
    table = pl.scan_delta(store.path / "tables/web")
    found = table.sort("line_number").select("url", pl.col("day").cast(pl.String), "raw").collect().rows()
    assert found == [*((f"/{n}", "2025-03-12", None) for n in range(3)), (None, None, "noise")]
    assert table.filter(pl.col("status") == 200).collect().height == 3


@pytest.mark.parametrize("name", ["日志 100% [a]", "ip=1/day=2", "it's"])
def test_store_in_an_awkward_folder(tmp_path, write, name):
    store = Store(tmp_path / name / "store")
    store.load(write(requests(2), f"{name}/a.log").parent)
    assert store.load(tmp_path / name, again=True).files == 1
    assert store.sql("SELECT DISTINCT ip FROM web").rows() == [("192.0.2.1",)]
    assert stored(store) == [0, 1]


@pytest.mark.parametrize("restored", [False, True])
def test_ledger_behind_the_tables_is_refused(tmp_path, write, restored):
    store, ledger = Store(tmp_path / "kept"), tmp_path / "kept" / "ledger.db"
    store.load(write(requests(3), "a.log"))
    backup = ledger.read_bytes()
    store.load(write(requests(3, 6), "b.log"))
    ledger.unlink()
    if restored:
        ledger.write_bytes(backup)
    with pytest.raises(ZebraError, match="older than the tables"):
        store.load(write(requests(6, 9), "c.log"))
    assert stored(store) == list(range(6))


def test_table_behind_the_ledger_is_refused(store, tmp_path, write):
    store.load(write(requests(3), "a.log"))
    shutil.copytree(store.path / "tables", tmp_path / "copy/tables")
    store.load(write(requests(3, 6), "b.log"))
    shutil.copytree(store.path, tmp_path / "copy", ignore=shutil.ignore_patterns("tables"), dirs_exist_ok=True)
    with pytest.raises(ZebraError, match="older than the ledger"):
        Store(tmp_path / "copy").load(write(requests(3, 6), "b.log"))


@posix_only
@pytest.mark.parametrize("name", ["my%20logs", "gbk\udcb1"])
def test_store_path_that_delta_cannot_use_is_refused(tmp_path, write, name):
    with pytest.raises(ZebraError, match="path must be UTF-8"):
        Store(tmp_path / name).load(write(requests(1)))


def test_label_that_is_not_utf8_is_refused(store, write):
    with pytest.raises(ZebraError, match="label is not UTF-8"):
        store.load(write(requests(1)), source="\udcb1")
