import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Event

import httpx
import pytest
from filelock import FileLock
from prometheus_client.parser import text_string_to_metric_families
from support.logs import START_MS, requests, stored, web_line

from zebralog import Store
from zebralog.server.app import create_app
from zebralog.server.listening import answering, listen, url_of


@pytest.fixture
def client_of():
    with ExitStack() as stack:

        def client_of(store, password=None):
            listener = stack.enter_context(listen("127.0.0.1", 0, password))
            stack.enter_context(answering(create_app(store, password=password), listener))
            return stack.enter_context(httpx.Client(base_url=url_of(listener), trust_env=False))

        yield client_of


def metrics(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return {s.name: s.value for family in families for s in family.samples if s.labels.get("dataset", "web") == "web"}


@pytest.mark.slow
def test_metrics_follow_loads_made_elsewhere(client_of, store, write):
    client = client_of(store)
    assert metrics(client)["zebra_lines_read_total"] == 0
    began = time.time()
    store.load(write([web_line(), web_line("/b"), web_line(time="01/Jan/2090:00:00:00 +0000"), "", "junk"]))
    found = metrics(client)
    assert [found[f"zebra_lines_{name}_total"] for name in ("read", "loaded", "rejected")] == [5, 3, 1]
    assert began <= found["zebra_lag_seconds"] + START_MS / 1000 <= time.time()
    assert began <= found["zebra_last_load_timestamp_seconds"] <= time.time()
    assert (found["zebra_rows"], found["zebra_last_load_problems"]) == (3, 0)


@pytest.mark.slow
def test_metrics_need_the_password(client_of, store):
    client = client_of(store, password="sesame")
    assert client.get("/metrics").status_code == 401
    assert client.get("/metrics", auth=("prometheus", "sesame")).status_code == 200


@pytest.mark.slow
@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: folder.state_file.write_text("junk" * 100),
        lambda folder: folder.ledger_file.write_text("junk" * 100),
        lambda folder: folder.settings_file.write_text("junk"),
        lambda folder: next(folder.tables.glob("web/day=*/*.parquet")).unlink(),
        lambda folder: shutil.rmtree(folder.tables / "web"),
        lambda folder: shutil.rmtree(folder.path),
    ],
    ids=["state", "ledger", "settings", "file", "table", "all"],
)
def test_healthz_fails_when_the_store_cannot_be_read(client_of, store, write, damage):
    client = client_of(store)
    assert client.get("/healthz").status_code == 200
    store.load(write(requests(3)))
    assert client.get("/healthz").status_code == 200
    damage(store.folder)
    answer = client.get("/healthz")
    assert (answer.status_code, answer.json()) == (503, {"status": "failing"})


@pytest.mark.slow
def test_backups_taken_during_loads_restore_exactly(store, write, tmp_path, zebra):
    log, done = write(requests(20)), Event()
    store.load(log)

    def keep_loading():
        count = 20
        while not done.wait(0.05):
            with log.open("ab") as file:
                file.write(requests(count, count := count + 20))
            store.load(log)
            store.tidy(now=True)
        return count

    with ThreadPoolExecutor() as pool:
        loading = pool.submit(keep_loading)
        try:
            for number in range(3):
                time.sleep(0.1)
                store.backup(tmp_path / f"backup-{number}")
        finally:
            done.set()
    shutil.rmtree(store.path)
    for number in range(3):
        restored = Store(tmp_path / f"backup-{number}")
        assert zebra("status", "--check", "--store", restored.path).code == 0
        restored.load(log)
        assert stored(restored) == list(range(loading.result()))


def test_a_backup_overwrites_nothing(store, write, zebra, tmp_path):
    store.load(write(requests(3)))
    assert "already exists" in zebra("backup", tmp_path).err
    assert "inside the store" in zebra("backup", store.path / "copy").err
    assert "Backed up" in zebra("backup", tmp_path / "new" / "copy").err
    assert Store(tmp_path / "new" / "copy").folder.masking_key() == store.folder.masking_key()


def test_a_backup_deletes_what_a_killed_one_left(store, write, tmp_path):
    store.load(write(requests(3)))
    backups = tmp_path / "backups"
    for name in ("killed", "running"):
        (backups / f".{name}.partial-x/store").mkdir(parents=True)
        (backups / f".{name}.partial-x/backup.lock").touch()
    with FileLock(backups / ".running.partial-x/backup.lock"):
        store.backup(backups / "new")
    assert sorted(path.name for path in backups.iterdir()) == [".running.partial-x", "new"]
