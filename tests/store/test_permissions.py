"""Who may read a store and its backup, and how the key of format 1 gets a file of its own."""

import os
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
from contextlib import closing

import pytest
from support import ROOT
from support.logs import requests

from zebralog import Store
from zebralog.core.errors import ZebraError

KEPT = ROOT / "tests/store-v1/store"


@pytest.fixture(params=[0o000, 0o022, 0o077], ids=oct)
def umask(request):
    before = os.umask(request.param)
    yield
    os.umask(before)


@pytest.fixture
def old(store):
    """A store of format 1, and its key."""
    shutil.copytree(KEPT, store.path, dirs_exist_ok=True)
    for path in [store.path, *store.path.rglob("*")]:
        path.chmod(0o755 if path.is_dir() else 0o644)
    with closing(sqlite3.connect(store.folder.state_file)) as db:
        return db.execute("SELECT value FROM meta WHERE key = 'masking_key'").fetchone()[0]


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def unusual_modes(folder):
    paths = [path for path in [folder, *folder.rglob("*")] if "readers" not in path.parts]
    return {path.name: mode(path) for path in paths if mode(path) != (0o750 if path.is_dir() else 0o640)}


def files(store):
    return {path: path.read_bytes() for path in store.path.rglob("*") if path.is_file() and "readers" not in path.parts}


@pytest.mark.usefixtures("umask")
def test_the_group_reads_the_tables_and_only_the_owner_the_key(tmp_path, write):
    store = Store(tmp_path / "new")
    store.load(write(requests(3) + b"noise\n"))
    store.load(write(requests(6)))
    store.tidy(now=True)
    store.backup(tmp_path / "copy")
    assert unusual_modes(store.path) == unusual_modes(tmp_path / "copy") == {"masking.key": 0o600}


@pytest.mark.parametrize(("given", "left"), [(0o777, 0o750), (0o2775, 0o2750), (0o700, 0o700), (0o1777, 0o1777)])
def test_a_folder_that_the_user_made_is_only_narrowed(store, write, given, left):
    store.path.chmod(given)
    store.load(write(requests(1)))
    assert mode(store.path) == left
    assert [path.name for path in store.path.iterdir() if mode(path) & 0o007] == []


@pytest.mark.parametrize(("password", "left"), [("hunter2", 0o600), ("${KAFKA_PASSWORD}", 0o640)])
def test_settings_with_a_password_are_the_owners(store, write, tmp_path, password, left):
    store.folder.settings_file.write_text(f'[kafka]\nsasl.password = "{password}"\n')
    store.folder.settings_file.chmod(0o644)
    store.load(write(requests(1)))
    store.backup(tmp_path / "copy")
    assert mode(store.folder.settings_file) == mode(tmp_path / "copy/zebra.toml") == left


def test_readers_leave_format_1_as_it_is(store, old, zebra):
    before = files(store)
    for command in (["sql", "FROM web"], ["report", "web", "overview"], ["bots", "list"]):
        assert zebra(*command).code == 0
    assert (store.folder.masking_key().hex(), files(store), mode(store.path)) == (old, before, 0o755)


def test_the_first_writer_moves_the_key_and_closes_the_store(store, old):
    with closing(sqlite3.connect(store.folder.state_file)) as db:  # leaves copies in free pages
        db.executescript("PRAGMA secure_delete = OFF; CREATE TABLE spare AS SELECT * FROM meta; DROP TABLE spare")
    store.tidy()
    assert store.folder.masking_key().hex() == old
    assert [path.name for path, data in files(store).items() if old.encode() in data] == ["masking.key"]
    assert unusual_modes(store.path) == {"masking.key": 0o600}
    with closing(sqlite3.connect(store.folder.state_file)) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (2,)


@pytest.mark.slow
@pytest.mark.parametrize("step", ["os.fsync", "folder.sync"], ids=["while it is written", "when it is in both"])
def test_the_key_survives_a_kill(store, old, step):
    script = f"""import os, pathlib, sys; from zebralog.store import folder
{step} = lambda _: os.kill(os.getpid(), 9)
folder.Folder(pathlib.Path(sys.argv[1])).create()"""
    assert subprocess.run([sys.executable, "-c", script, store.path], check=False).returncode == -signal.SIGKILL
    assert store.folder.masking_key().hex() == old
    store.tidy()
    assert [path.name for path, data in files(store).items() if old.encode() in data] == ["masking.key"]


def test_a_lost_key_is_not_replaced(store, write):
    store.load(write(requests(1)))
    store.folder.key_file.unlink()
    store.tidy()
    with pytest.raises(ZebraError, match="key is missing"):
        store.folder.masking_key()
