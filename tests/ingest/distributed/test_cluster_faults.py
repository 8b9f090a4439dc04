import shutil
import subprocess
import sys

import pytest
from support.cluster_loads import everything
from support.logs import requests, stored

from zebralog import ZebraError
from zebralog.ingest import pipeline
from zebralog.ingest.distributed import workers as cluster_workers
from zebralog.ingest.summary import Observer
from zebralog.io.cluster import connection

pytestmark = pytest.mark.slow


class Midway(Observer):
    def __init__(self, *events):
        self.events, self.calls = list(events), 0

    def advanced(self, count):
        self.calls += 1
        if self.events and self.calls % 4 == 0:
            self.events.pop(0)()


def test_lost_workers_late_workers_and_a_lost_scheduler(store, local, write, own_dask, monkeypatch):
    dask = own_dask
    monkeypatch.setattr(cluster_workers, "COMMIT_SECONDS", 0.3)
    first, second = write(requests(4500), "first.log"), write(requests(4500, 9000), "second.log")
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "BLOCK_BYTES", 2_000_000)
        local.load(first, second)
    dask.add_worker(), dask.add_worker(), dask.wait()

    events = Midway(lambda: dask.kill(dask.workers[0]), dask.add_worker, dask.wait, lambda: dask.kill(dask.workers[0]))
    assert store.load(first, cluster=dask.address, observer=events).loaded == 4500
    assert not events.events

    with pytest.raises(ZebraError, match="scheduler was lost"):
        store.load(second, cluster=dask.address, observer=Midway(lambda: None, lambda: dask.kill(dask.scheduler)))
    assert 4500 <= len(stored(store)) < 9000
    assert store.check().faults == []
    dask.stop(), dask.start_scheduler(), dask.add_worker(), dask.wait()
    store.load(second, cluster=dask.address)
    assert everything(store) == everything(local)


def test_a_killed_coordinator(store, local, write, dask, monkeypatch):
    log = write(requests(2500))
    script = f"""if True:
        import os, zebralog
        from zebralog.ingest import pipeline
        from zebralog.ingest.distributed import files, workers
        files.SPAN_BYTES = pipeline.BLOCK_BYTES = 20_000
        workers.COMMIT_SECONDS = 0
        class Dying(zebralog.ingest.summary.Observer):
            left = 6
            def advanced(self, count):
                self.left -= 1
                self.left or os.kill(os.getpid(), 9)
        zebralog.Store().load({str(log)!r}, cluster={dask.address!r}, observer=Dying())"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert 0 < len(stored(store)) < 2500
    store.load(log, cluster=dask.address)
    monkeypatch.setattr(pipeline, "BLOCK_BYTES", 2_000_000)
    local.load(log)
    assert everything(store) == everything(local)


def test_workers_that_cannot_do_the_job(store, write, own_dask, tmp_path, monkeypatch):
    dask, log = own_dask, write(requests(600), "logs/access.log")

    if not shutil.which("unshare") or subprocess.run(["unshare", "-rm", "true"]).returncode:
        pytest.skip("needs the right to make a mount namespace")

    def hiding(folder):
        """A worker for which the folder is empty, as on another machine."""
        return ["unshare", "-rm", "sh", "-c", f'mount -t tmpfs none {folder} && exec "$@"', "sh"]

    with monkeypatch.context() as patched:
        patched.setattr(connection, "PATIENCE_SECONDS", 1)
        with pytest.raises(ZebraError, match="no workers"):
            store.load(log, cluster=dask.address)
    write("Metadata-Version: 2.1\nName: zebralog\nVersion: 0.0.1\n", "old/zebralog-0.0.1.dist-info/METADATA")
    faults = {
        "has Zebra 0.0.1": {"PYTHONPATH": str(tmp_path / "old")},
        "cannot use the store": {"before": hiding(store.path)},
    }
    for message, options in faults.items():
        dask.add_worker(**options), dask.wait()
        with pytest.raises(ZebraError, match=message):
            store.load(log, cluster=dask.address)
        dask.kill(dask.workers[0]), dask.wait()
    dask.add_worker(before=hiding(log.parent)), dask.wait()
    store.load(log, cluster=dask.address)
    assert stored(store) == list(range(600))
