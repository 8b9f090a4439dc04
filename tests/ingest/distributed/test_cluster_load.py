import gzip
import io
import json
import sys
from contextlib import suppress

import psutil
import pytest
from support.cluster_loads import CAPTURE
from support.logs import rejects, requests, stored, web_line, xdr_line
from support.servers_and_views import in_time_order, log, probes, stored_lines

from zebralog import IncompleteLoadError, ZebraError
from zebralog.datasets.rules.files import preset
from zebralog.ingest import pipeline
from zebralog.ingest.distributed import tasks
from zebralog.ingest.summary import Observer
from zebralog.io.cluster import connection

pytestmark = pytest.mark.slow

IIS = "#Fields: date time c-ip cs-uri-stem sc-status\n" + "".join(
    f"2025-03-12 09:15:00 192.0.2.1 /{n} 200\n" for n in range(900)
)
IIS += "#Fields: sc-status cs-uri-stem date time\n" + "".join(f"404 /{n} 2025-03-12 09:16:00\n" for n in range(900))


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
