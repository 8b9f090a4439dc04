import gzip
import io
import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial

import psutil
import pytest
from support.following import append, eventually
from support.logs import rejects, requests, stored, web_line, xdr_line
from support.servers_and_views import in_time_order, log, probes, stored_lines

from zebralog import IncompleteLoadError, Store, ZebraError
from zebralog.datasets.rules.files import preset
from zebralog.ingest import pipeline
from zebralog.ingest.distributed import files, tasks
from zebralog.ingest.distributed import following as cluster_following
from zebralog.ingest.distributed import workers as cluster_workers
from zebralog.ingest.summary import Observer
from zebralog.io.cluster import connection, standby

pytestmark = pytest.mark.slow

IIS = "#Fields: date time c-ip cs-uri-stem sc-status\n" + "".join(
    f"2025-03-12 09:15:00 192.0.2.1 /{n} 200\n" for n in range(900)
)
IIS += "#Fields: sc-status cs-uri-stem date time\n" + "".join(f"404 /{n} 2025-03-12 09:16:00\n" for n in range(900))
CAPTURE = (
    "12/Mar/2025:17:15:00 +0800#CS#GET /flightSelectDirect.html?c1=CAN HTTP/1.1#CS#GET#CS##CS##CS##CS#203.0.113.5#CS#A"
    "#CS#2025-03-12T17:15:00+08:00#CS#192.0.2.10#CS#JSESSIONID=S1\n"
)


@pytest.fixture(autouse=True)
def _small_spans(monkeypatch):
    monkeypatch.setattr(files, "SPAN_BYTES", 20_000)
    monkeypatch.setattr(pipeline, "BLOCK_BYTES", 20_000)


@pytest.fixture
def local(tmp_path, store):
    other = Store(tmp_path / "local")
    other.path.mkdir()
    other.folder.settings_file.write_text('timezone = "UTC"\n')
    return other


def everything(store):
    """Of a store that has only web rows."""
    return store.sql("FROM web ORDER BY source_file, line_number").rows(), rejects(
        store, "line_number", "reason", "raw"
    )


def test_the_result_equals_a_local_load(store, local, write, dask):
    odd = b"\xef\xbb\xbf" + requests(1000, 1400).replace(b"\n", b"\r\n") + b"\njunk\n" + b"x" * (2 << 20) + b"\n"
    contents = {
        "plain.log": requests(1000),
        "odd.log": odd + requests(1400, 1500)[:-1],
        "packed.gz": gzip.compress(requests(2000, 2600)),
        "cut.gz": gzip.compress(requests(3000, 3600))[:-200],
        "copy.log": requests(700),
        "tail.log": requests(600, 1000),
        "iis.log": IIS,
        "xdr.csv": [xdr_line(ul_bytes=n) for n in range(300)],
        "blank.log": "\n\n",
        "empty.log": "",
        "unknown.txt": "hello\n",
    }
    (folder,) = {write(content, f"logs/{name}").parent for name, content in contents.items()}
    summaries = []
    for each, options in ((local, {}), (store, {"cluster": dask.address})):
        with pytest.raises(IncompleteLoadError) as raised:
            each.load(folder, **options)
        summaries.append(raised.value.summary)
    for view in ("web", "xdr", "rejects"):
        query = f"FROM {view} ORDER BY source_file, line_number"
        assert store.sql(query).to_dicts() == local.sql(query).to_dicts()
    here, there = ((s.tally.loaded, s.rejected, s.tally.skips, s.known, list(map(str, s.problems))) for s in summaries)
    assert here == there
    assert store.check().faults == []


def test_local_and_cluster_loads_share_the_ledger(store, write, dask):
    whole = requests(900)
    store.load(write(whole[: len(requests(300)) + 40]))
    assert store.load(write(whole[: len(requests(600)) + 40]), cluster=dask.address).known == 300
    assert store.load(write(whole)).known == 600
    assert store.load(write(whole, "copy.log"), cluster=dask.address).read == 0
    assert store.load(write(whole), cluster=dask.address, again=True).replaced == 900
    assert (stored(store), rejects(store)) == (list(range(900)), [])


def test_servers_and_their_merged_copy(store, write, dask):
    logs = [in_time_order(probes(0, 600), log(0, 600)[n::2]) for n in range(2)]
    contents = {"web1.log": logs[0], "sorted.log": sorted(logs[0] + logs[1]), "web2.log": logs[1]}
    for name, lines in contents.items():
        store.load(write("".join(lines), name), cluster=dask.address)
    assert stored_lines(store) == contents["sorted.log"]


def test_the_coordinator_does_not_read_files_that_workers_see(store, write, dask, monkeypatch):
    monkeypatch.setattr("zebralog.io.chunks.hashes_of", lambda data: pytest.fail("the coordinator hashed lines"))
    assert store.load(write(requests(600)), cluster=dask.address).loaded == 600


def test_a_pipe_is_sent_in_blocks(store, dask, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(requests(600))))
    store.load("-", cluster=dask.address)
    assert stored(store) == list(range(600))


def test_workers_use_the_stores_rules_and_key(store, write, dask):
    store.rules.save(preset("airline"), "preset")
    store.load(write(CAPTURE), source="here")
    store.load(write(CAPTURE), source="there", cluster=dask.address)
    assert store.sql("SELECT dep_city, count(DISTINCT session_id), count(*) FROM capture GROUP BY 1").rows() == [
        ("CAN", 1, 2)
    ]


class Midway(Observer):
    def __init__(self, *events):
        self.events, self.calls = list(events), 0

    def advanced(self, count):
        self.calls += 1
        if self.events and self.calls % 8 == 0:
            self.events.pop(0)()


def test_lost_workers_late_workers_and_a_lost_scheduler(store, local, write, own_dask, monkeypatch):
    dask = own_dask
    monkeypatch.setattr(cluster_workers, "COMMIT_SECONDS", 0.3)
    first, second = write(requests(8000), "first.log"), write(requests(8000, 16000), "second.log")
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "BLOCK_BYTES", 2_000_000)
        local.load(first, second)
    dask.add_worker(), dask.add_worker(), dask.wait()

    events = Midway(lambda: dask.kill(dask.workers[0]), dask.add_worker, dask.wait, lambda: dask.kill(dask.workers[0]))
    assert store.load(first, cluster=dask.address, observer=events).loaded == 8000
    assert not events.events

    with pytest.raises(ZebraError, match="scheduler was lost"):
        store.load(
            second, cluster=dask.address, observer=Midway(lambda: None, lambda: None, lambda: dask.kill(dask.scheduler))
        )
    assert 8000 <= len(stored(store)) < 16000
    assert store.check().faults == []
    dask.stop(), dask.start_scheduler(), dask.add_worker(), dask.wait()
    store.load(second, cluster=dask.address)
    assert everything(store) == everything(local)


def test_a_killed_coordinator(store, local, write, dask, monkeypatch):
    log = write(requests(4000))
    script = f"""if True:
        import os, zebralog
        from zebralog.ingest import pipeline
        from zebralog.ingest.distributed import files, workers
        files.SPAN_BYTES = pipeline.BLOCK_BYTES = 20_000
        workers.COMMIT_SECONDS = 0
        class Dying(zebralog.ingest.summary.Observer):
            left = 12
            def advanced(self, count):
                self.left -= 1
                self.left or os.kill(os.getpid(), 9)
        zebralog.Store().load({str(log)!r}, cluster={dask.address!r}, observer=Dying())"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert 0 < len(stored(store)) < 4000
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


def test_cluster_local_listens_on_loopback_only_and_admits_no_other(store, write, monkeypatch):
    listening, make = set(), connection._local_cluster

    def make_and_knock():
        made = make()
        with pytest.raises(ZebraError, match="no Dask scheduler answers"):
            connection.connect(made.scheduler_address.replace("tls://", "tcp://"), patience=0.3).__enter__()
        return made

    monkeypatch.setattr(connection, "_local_cluster", make_and_knock)

    class Looking(Observer):
        def advanced(self, count):
            for process in [psutil.Process(), *psutil.Process().children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    listening.update(each.laddr.ip for each in process.net_connections() if each.status == "LISTEN")

    assert store.load(write([web_line()]), cluster="local", observer=Looking()).loaded == 1
    assert listening == {"127.0.0.1"}


NOTES = """
[formats.notes]
kind = "csv"
time = "at"
samples = [{ line = "at,url\\n2025-03-12 09:15:00,/a", expect = { url = "/a" } }]
"""


def in_pieces(n, size):
    line = web_line(f"/{n}", agent="x" * (size * 2)) + "\n"
    return line[:size], line[size : size * 2], line[size * 2 :]


def as_capture(n):
    body = "a line of the body\n" * 40
    message = CAPTURE.replace("GET /flightSelectDirect.html?c1=CAN", f"POST /{n}")
    return message.replace("#CS#GET#CS##CS#", f"#CS#POST#CS#text/plain#CS#{body}")


def as_cri(n):
    pieces = zip("PPF", in_pieces(n, 400), strict=True)
    return "\n".join(f"2025-03-12T09:15:00Z stdout {tag} {piece}" for tag, piece in pieces)


def as_docker(n):
    return "".join(json.dumps({"log": piece, "stream": "stdout"}) + "\n" for piece in in_pieces(n, 16_384))


def as_error(n):
    return f"2025/03/12 09:15:00 [error] 7#7: *{n} lua entry thread aborted\n" + "\t[C]: in function 'f'\n" * 30


def as_wrapped_error(n):
    return "".join(json.dumps({"log": line}) + "\n" for line in as_error(n).splitlines(keepends=True))


def as_csv(n):
    note = '"' + "a line of the note\n" * (n % 40) + '"'
    header = {0: "at,url,note\n", 50: "url,note,at\n"}.get(n, "")
    return header + (f"2025-03-12 09:15:00,/{n},{note}\n" if n < 50 else f"/{n},{note},2025-03-12 09:15:00\n")


@pytest.mark.parametrize(
    ("view", "record", "count", "line_end"),
    [
        ("capture", as_capture, 100, "\n"),
        ("capture", as_capture, 100, "\r\n"),
        ("web", as_cri, 100, "\n"),
        ("web", as_docker, 6, "\n"),
        ("error_log", as_error, 100, "\n"),
        ("error_log", as_wrapped_error, 100, "\n"),
        ("notes", as_csv, 100, "\n"),
    ],
)
def test_a_record_of_several_lines_stays_whole(store, local, write, dask, monkeypatch, view, record, count, line_end):
    first = web_line("/first") + "\n"
    starts = {as_cri: f"2025-03-12T09:15:00Z stdout F {first}", as_docker: json.dumps({"log": first}) + "\n"}
    text = starts.get(record, "") + "".join(map(record, range(count)))
    path = write(text.replace("\n", line_end).encode())
    for each in (store, local):
        (each.path / "datasets").mkdir()
        (each.path / "datasets/notes.toml").write_text(NOTES)
    there = store.load(path, cluster=dask.address)
    monkeypatch.setattr(pipeline, "BLOCK_BYTES", 200_000)
    here = local.load(path)
    assert (there.loaded, there.rejected) == (count + (record in starts), 0)
    assert there.tally.skips == here.tally.skips
    query = f"SELECT COLUMNS(lambda c: c != 'session_id') FROM {view} ORDER BY line_number"  # hashed by the store's key
    assert store.sql(query).rows() == local.sql(query).rows()


def test_a_worker_ends_no_run_inside_a_record(store):
    records = [as_cri(n).encode() for n in range(5)]
    lines = b"".join(records).splitlines(keepends=True)
    combined = next(format for format in store.formats() if format.name == "combined")
    _, parser = combined.fit([f"2025-03-12T09:15:00Z stdout F {web_line('/')}"])
    assert list(tasks._whole_records(iter(lines), parser)) == records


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
