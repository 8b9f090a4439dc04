import gzip
import signal
import subprocess
import sys
import time
from functools import partial

import pytest
from support.cluster_loads import CAPTURE, everything
from support.following import append, eventually
from support.logs import requests, stored

from zebralog.datasets.rules.files import preset
from zebralog.ingest import pipeline
from zebralog.ingest.distributed import following as cluster_following
from zebralog.ingest.distributed import tasks
from zebralog.io.cluster import connection, standby

pytestmark = pytest.mark.slow


@pytest.fixture
def sent(monkeypatch):
    """The names of the tasks that a follower has sent to its cluster."""
    monkeypatch.setattr(cluster_following, "LEAST_SENT_BYTES", 10_000)
    monkeypatch.setattr(standby, "WATCH_SECONDS", 0.1)
    monkeypatch.setattr(standby, "LONGEST_PAUSE_SECONDS", 0.1)
    names, submit = [], connection.Cluster.submit
    monkeypatch.setattr(connection.Cluster, "submit", lambda *given: names.append(given[1].__name__) or submit(*given))
    return names


def loaded(rounds):
    return sum(summary.loaded for summary in rounds.summaries)


def test_a_follower_sends_large_files_and_keeps_small_appends(store, local, write, following, dask, sent, monkeypatch):
    monkeypatch.setattr("zebralog.ingest.sources.watching.SETTLED_SECONDS", 3600)
    whole, packed = requests(1500), gzip.compress(requests(1500, 3000))
    cut = len(requests(1000)) + 40
    log = write(whole[:cut], "logs/access.log")
    with following(log.parent, cluster=dask.address) as rounds:
        assert (loaded(rounds), {*sent}) == (1000, {"survey", "stage"})
        sent.clear()
        append(log, whole[cut : len(requests(1010))])
        eventually(lambda: loaded(rounds), 1010)
        assert (sent, sum(summary.known for summary in rounds.summaries)) == ([], 0)
        append(log, whole[len(requests(1010)) :])
        eventually(lambda: loaded(rounds), 1500)
        assert {*sent} == {"stage"}
        archive = write(packed[:-500], "logs/b.gz")
        eventually(lambda: loaded(rounds) > 1500, True)
        append(archive, packed[-500:])
        eventually(lambda: loaded(rounds), 3000)
    local.load(log.parent)
    assert everything(store) == everything(local)
    assert (rounds.errors, [problem for summary in rounds.summaries for problem in summary.problems]) == ([], [])


def test_a_followed_file_that_workers_began_takes_up_new_rules(store, write, following, dask, sent):
    log = write(CAPTURE * 100)
    with following(log, cluster=dask.address) as rounds:
        store.rules.save(preset("airline"), "preset")
        append(log, CAPTURE.encode())
        eventually(lambda: loaded(rounds), 101)
    assert ("survey" in sent, store.sql("SELECT count(dep_city) FROM capture").item()) == (True, 1)


def test_a_follower_on_a_cluster_awaits_markers_and_tidies(store, write, following, dask, sent, monkeypatch):
    tidied = []
    monkeypatch.setattr("zebralog.ingest.run.TIDY_SECONDS", 0.05)
    monkeypatch.setattr("zebralog.maintenance.background.tidy_in_passing", tidied.append)
    folder = write(requests(500), "logs/a.csv").parent
    with following(folder, cluster=dask.address, wait_for_marker=True) as rounds:
        assert (loaded(rounds), sent) == (0, [])
        write("", "logs/a.ctr")
        eventually(lambda: (loaded(rounds), "survey" in sent, bool(tidied)), (500, True, True))


def test_a_follower_outlasts_its_workers_and_its_scheduler(store, write, following, own_dask, sent, monkeypatch):
    dask, folder, numbers = own_dask, write("", "logs/empty").parent, iter(range(10_000))
    monkeypatch.setattr(connection, "PATIENCE_SECONDS", 2)
    submit, casualties = connection.Cluster.submit, []

    def submit_and_kill(*given):
        task = submit(*given)
        if casualties and given[1] is tasks.stage:
            dask.kill(casualties.pop())
        return task

    def deliver():
        n = next(numbers)
        write(requests(n * 500, n * 500 + 500), "part").rename(folder / f"{n}.log")
        eventually(lambda: loaded(rounds), n * 500 + 500)

    def is_shared():
        sent.clear()
        deliver()
        return "stage" in sent

    def has_said(cause):
        return any(cause in error.cause for error in rounds.errors)

    monkeypatch.setattr(connection.Cluster, "submit", submit_and_kill)
    with following(folder, cluster=dask.address) as rounds:
        assert (is_shared(), bool(rounds.errors)) == (False, True)
        for casualty, cause in ((lambda: dask.workers[0], "no workers"), (lambda: dask.scheduler, "scheduler")):
            dask.add_worker(), dask.wait()
            eventually(lambda: time.sleep(0.3) or is_shared(), True)
            rounds.errors.clear()
            casualties.append(casualty())
            eventually(lambda: deliver() or casualties, [])
            eventually(partial(has_said, cause), True)
        dask.stop(), dask.start_scheduler(), dask.add_worker(), dask.wait()
        eventually(lambda: time.sleep(0.3) or is_shared(), True)
    assert stored(store) == list(range(next(numbers) * 500))
    assert store.check().faults == []


def test_a_follower_on_a_cluster_is_killed_and_stopped(store, write, dask, monkeypatch):
    log = write(requests(8000))
    script = f"""if True:
        import os, sys
        from zebralog.cli import main
        from zebralog.ingest import pipeline
        from zebralog.ingest.distributed import files, following, workers
        from zebralog.ingest.sources.feeds import Round
        files.SPAN_BYTES = pipeline.BLOCK_BYTES = 20_000
        workers.COMMIT_SECONDS = following.LEAST_SENT_BYTES = 0
        number, left = map(int, sys.argv[1:])
        on_read, calls = Round.on_read, iter(range(1000))
        Round.on_read = lambda *given: (next(calls) == left and os.kill(os.getpid(), number)) or on_read(*given)
        main(["load", "--follow", {str(log)!r}, "--cluster", {dask.address!r}])"""
    counts = [0]
    for number, spans, code in ((signal.SIGKILL, 3, -9), (signal.SIGTERM, 6, 0)):
        assert subprocess.run([sys.executable, "-c", script, f"{number:d}", str(spans)], timeout=120).returncode == code
        counts.append(len(stored(store)))
    assert 0 < counts[1] < counts[2] < 8000
    monkeypatch.setattr(pipeline, "BLOCK_BYTES", 2_000_000)
    store.load(log)
    assert (stored(store), store.check().faults) == (list(range(8000)), [])


def test_a_follower_refuses_an_address_that_cannot_be_one(zebra, write):
    run = zebra("load", "--follow", write(requests(1)), "--cluster", "tcp://127.0.0.1:99999")
    assert (run.code, "cannot use this address" in run.err) == (2, True)
