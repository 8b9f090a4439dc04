"""A dataset can start from any kind of input."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from support.following import append, eventually

TABLE = b'time,note,n\n2025-03-03T10:00:00Z,"a\nb",1\n'
RECORD = '{"time": "2025-03-03T10:00:00Z", "n": 1}'


def total(store):
    return store.sql("SELECT sum(n) FROM app").item() if "app" in store.datasets else None


@pytest.mark.slow
def test_a_pipe(store):
    command = [sys.executable, "-m", "zebralog", "load", "-", "--dataset", "app", "--store", store.path]
    subprocess.run(command, input=TABLE, check=True, capture_output=True)
    assert total(store) == 1


def test_following(store, write, following):
    file = write(TABLE)
    with following(file, dataset="app"):
        eventually(lambda: total(store), 1)
        append(file, b"2025-03-03T10:00:01Z,c,2.5\n")
        eventually(lambda: total(store), 3.5)


def test_a_tables_line_column(store, tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as db, db:
        db.execute("CREATE TABLE logs (id INTEGER PRIMARY KEY, line TEXT)")
        db.execute("INSERT INTO logs VALUES (1, ?1), (2, ?1)", [RECORD])
    store.load(f"sqlite:///{tmp_path}/a.db", table="logs", cursor="id", dataset="app")
    assert total(store) == 2


def test_a_cluster(store, write, dask):
    store.load(write(TABLE, "a.csv"), write(RECORD + "\n", "b.json"), dataset="app", cluster=dask.address)
    later = RECORD.replace("03T", "04T").replace("}", ', "m": 5}\n')
    store.load(write(later, "c.json"), cluster=dask.address)
    assert (total(store), store.sql("SELECT sum(m) FROM app").item()) == (3, 5)
