"""Over the real protocol, against librdkafka's mock cluster."""

import ctypes
import sqlite3
import subprocess
from contextlib import closing
from itertools import product

import confluent_kafka
import psutil
import pytest
from support.captures import message
from support.following import eventually
from support.logs import ZEBRA, facts, rejects, stored, web_line, xdr_line
from support.tiers import exhaustive

from zebralog import ZebraError
from zebralog.ingest import run as running
from zebralog.ingest.sources.kafka import client as kafka_client
from zebralog.ingest.sources.kafka import topic as kafka

pytestmark = pytest.mark.slow

SAMPLE = 'samples = [{ line = "time,town\\n2025-03-12 09:15:00,Bern", expect = { town = "Bern" } }]'


class Cluster:
    """Through the C interface, since only that can stop a broker."""

    def __init__(self):
        self.lib = ctypes.CDLL(next(m.path for m in psutil.Process().memory_maps() if "librdkafka" in m.path))
        for name in ("conf_new", "new", "mock_cluster_new"):
            getattr(self.lib, f"rd_kafka_{name}").restype = ctypes.c_void_p
        self.lib.rd_kafka_mock_cluster_bootstraps.restype = ctypes.c_char_p
        settings = ctypes.c_void_p(self.lib.rd_kafka_conf_new())
        self.lib.rd_kafka_conf_set(settings, b"log_level", b"0", None, 0)
        self.owner = ctypes.c_void_p(self.lib.rd_kafka_new(0, settings, None, 0))
        self.handle = ctypes.c_void_p(self.lib.rd_kafka_mock_cluster_new(self.owner, 2))
        self.brokers = self.mock("cluster_bootstraps").decode()
        self.mock("set_controller_id", 1)
        self.url = f"kafka://{self.brokers}/logs"
        self.settings = {"bootstrap.servers": self.brokers, "log_level": 0, "message.max.bytes": 4 << 20}
        self.producer = confluent_kafka.Producer(self.settings)

    def mock(self, function, *arguments):
        return getattr(self.lib, f"rd_kafka_mock_{function}")(self.handle, *arguments)

    def send(self, values, partition=None, **others):
        for at, value in enumerate(values):
            value = web_line(f"/{value}") if isinstance(value, int) else value
            self.producer.produce("logs", value, partition=at % 4 if partition is None else partition, **others)
        assert self.producer.flush(20) == 0

    def recreate(self, **settings):
        assert self.mock("topic_delete", b"logs") == self.mock("topic_create", b"logs", 4, 1) == 0
        self.producer.close()
        self.producer = confluent_kafka.Producer(self.settings | settings)

    def close(self):
        self.producer.close()
        self.mock("cluster_destroy")
        self.lib.rd_kafka_destroy(self.owner)


@pytest.fixture
def cluster():
    with closing(Cluster()) as cluster:
        yield cluster


def configure(store, text):
    (store.path / "zebra.toml").write_text(f'timezone = "UTC"\n{text}\n')


def test_each_message_once_by_any_address(store, cluster, monkeypatch):
    monkeypatch.setattr(kafka, "BATCH_MESSAGES", 100)
    first, second = cluster.brokers.split(",")
    cluster.send(range(1000), 0)
    assert store.load(f"kafka://{first}/logs").loaded == 1000
    assert store.load(f"kafka://{second}/logs").read == 0
    cluster.send(range(1000, 1100))  # into partitions that the ledger has not met
    assert store.load(cluster.url).loaded == 100
    assert stored(store) == list(range(1100))
    assert store.sql("SELECT line_number FROM web WHERE url = '/999'").item() == 999
    assert len(store.status().sources) == 4


def test_a_topic_can_start_a_dataset(store, cluster):
    cluster.send([f'{{"ts": 1740996900, "n": {n}}}'.encode() for n in range(8)])
    store.load(cluster.url, dataset="app")
    assert store.sql("SELECT sum(n) FROM app").item() == 28


def test_odd_messages_are_all_accounted_for(store, cluster):
    two = f"{web_line('/1')}\r\n{web_line('/2')}\n"
    odd = [b"PK\x03\x04\xff", None, b"", two, b"x" * (2 << 20), b"\0\0", web_line("/3").encode() + b"\n"]
    cluster.send([*odd, web_line("/4", agent="@").encode().replace(b"@", b"\xff")], 0)
    summary = store.load(cluster.url)
    assert (summary.loaded, summary.rejected, summary.skipped) == (4, 2, 3)
    assert store.sql("SELECT line_number FROM web ORDER BY url")["line_number"].to_list() == [3, 3, 6, 7]
    assert store.sql("SELECT line_number, reason FROM rejects ORDER BY 1").rows() == [
        (0, "does not fit the format"),
        (4, "line is too long (over 1 MiB)"),
    ]
    assert store.sql("SELECT user_agent FROM web WHERE url = '/4'").item() == r"\xff"


def test_junk_keeps_only_its_outline(store, cluster):
    cluster.send(['{"note": "zqx"}', "192.0.2.1 GET /a?pwd=zqx a=zqx"], 0)
    assert store.load(cluster.url, format="combined").rejected == 2
    found = store.sql("SELECT regexp_replace(raw, '~[0-9a-f]{16}', '~') FROM rejects ORDER BY 1").rows()
    assert found == [("* *",), ("192.0.2.1 GET /a?pwd=~ *",)]


def test_junk_holds_nothing_up(store, cluster, zebra):
    cluster.send(["junk"], 0)
    run = zebra("load", cluster.url)
    assert (run.code, "unknown format" in run.err) == (1, True)
    cluster.send([xdr_line()], 1)
    summary = store.load(cluster.url)
    assert (summary.tally.loaded, summary.rejected) == ({"xdr": 1}, 1)
    cluster.send(["junk from 192.0.2.77"], 0)
    assert store.load(cluster.url, anonymize=True).rejected == 1
    assert store.load(cluster.url).read == 0
    assert store.sql("SELECT count(*) FROM rejects WHERE raw LIKE '%2.77%'").item() == 0


def test_a_gap_is_reported_once(store, cluster, zebra):
    cluster.send([0], 0)
    store.load(cluster.url)
    for start in range(1, 700, 50):  # the mock keeps 5 MB
        cluster.send([web_line(f"/{n}", agent="x" * 10_000) for n in range(start, start + 50)], 0)
    run = zebra("load", cluster.url)
    kept = stored(store)[1]
    assert (run.code, f"deleted offsets 1 to {kept - 1} before" in run.err) == (1, True)
    assert stored(store) == [0, *range(kept, 701)]
    assert zebra("load", cluster.url).code == 0


def as_in_format_1(store):
    """Its positions are the next offset and the mark."""
    with closing(sqlite3.connect(store.folder.ledger_file)) as ledger, ledger:
        assert ledger.execute("UPDATE cursors SET position = json_remove(position, '$[3]', '$[2]')").rowcount


KNOWN = ["by id", "format 1", "no id"]


@pytest.fixture
def loaded(request, store, cluster):
    """Eleven messages."""
    if request.param == "no id":
        cluster.mock("set_controller_id", 0)
    cluster.send(range(11), 0)
    store.load(cluster.url)
    if request.param == "format 1":
        as_in_format_1(store)


@pytest.mark.usefixtures("loaded")
@pytest.mark.parametrize(
    ("loaded", "count"),
    exhaustive(product(KNOWN, [3, 30]), [("by id", 30), ("format 1", 3), ("no id", 30)]),
    indirect=["loaded"],
)
def test_a_recreated_topic(store, cluster, zebra, count):
    cluster.recreate()
    cluster.send(range(11, 11 + count), 0)
    assert "recreated" in zebra("load", cluster.url).err
    assert stored(store) == list(range(11 + count))
    assert store.load(cluster.url).read == 0


@pytest.mark.parametrize("loaded", exhaustive(KNOWN, ["no id"]), indirect=True)
@pytest.mark.usefixtures("loaded")
def test_a_recreated_topic_with_a_commit_marker_at_the_last_offset(store, cluster, zebra):
    cluster.recreate(**{"transactional.id": "t"})
    cluster.producer.init_transactions(20)
    for start in (11, 21):
        cluster.producer.begin_transaction()
        cluster.send(range(start, start + 10), 0)
        cluster.producer.commit_transaction(20)
    assert "recreated" in zebra("load", cluster.url).err
    assert stored(store) == list(range(31))
    assert store.load(cluster.url).read == 0


def test_only_its_id_tells_a_topic_that_ends_as_the_old_one_did(store, cluster, following):
    cluster.send([0, 9], 0, timestamp=1000)
    store.load(cluster.url)
    as_in_format_1(store)
    assert store.load(cluster.url).read == 0
    cluster.recreate()
    cluster.send([1, 9], 0, timestamp=1000)
    with following(cluster.url):
        eventually(lambda: stored(store), [0, 1, 9, 9])


def test_a_position_of_format_1_is_carried_on(store, cluster):
    cluster.send(range(20))
    store.load(cluster.url)
    as_in_format_1(store)
    cluster.send(range(20, 22))
    assert store.load(cluster.url).read == 2
    assert stored(store) == list(range(22))


@pytest.mark.parametrize("count", [0, 2, 20])
def test_a_partition_that_was_cut_short(store, cluster, zebra, monkeypatch, count):
    monkeypatch.setattr(kafka_client.Client, "_topic_id", lambda *_: "the same")  # the mock cannot cut one
    cluster.send(range(10), 0, timestamp=1000)
    store.load(cluster.url)
    cluster.recreate()
    cluster.send(range(5), 0, timestamp=1000)
    cluster.send(range(10, 10 + count), 0, timestamp=2000)
    assert "read from offset 5" in zebra("load", cluster.url).err
    assert stored(store) == list(range(10 + count))


def test_an_outage(store, cluster, following, monkeypatch):
    monkeypatch.setattr(kafka_client, "ANSWER_SECONDS", 0.5)
    monkeypatch.setattr(running, "LONGEST_PAUSE_SECONDS", 0.1)
    cluster.send(range(50))
    with following(cluster.url) as rounds:
        cluster.mock("broker_set_down", -1)
        eventually(lambda: len(rounds.errors) >= 2, True)
        cluster.mock("broker_set_up", -1)
        cluster.send(range(50, 100))
        eventually(lambda: stored(store), list(range(100)))
    assert "cannot read from the broker" in rounds.errors[0].cause


def test_kill_9(store, cluster):
    sent = 0
    for _ in range(2):
        cluster.send([sent])
        sent += 1
        with subprocess.Popen([*ZEBRA, "load", "-f", cluster.url], stderr=subprocess.DEVNULL) as loader:
            before = len(stored(store))

            def has_loaded_more(before=before):
                nonlocal sent
                cluster.send(range(sent, sent := sent + 20))
                return len(stored(store)) > before

            try:
                eventually(has_loaded_more, True)
            finally:
                loader.kill()
    store.load(cluster.url)
    assert stored(store) == list(range(sent))


def test_settings_pass_through_and_secrets_stay_out(store, cluster, zebra, monkeypatch):
    monkeypatch.setattr(kafka_client, "ANSWER_SECONDS", 0.5)
    cluster.send([0])
    login = 'security.protocol = "sasl_plaintext"\nsasl.mechanism = "PLAIN"\nsasl.username = "u"\n'
    configure(store, f'[kafka]\n{login}"sasl.password" = "${{KAFKA_SECRET}}"')
    assert "the environment has no KAFKA_SECRET" in zebra("load", cluster.url).err
    monkeypatch.setenv("KAFKA_SECRET", "hunter2")
    run = zebra("load", cluster.url)  # the mock has no SASL
    assert (run.code, "SASL" in run.err, "hunter2" in run.err) == (1, True, False)
    for setting, said in {
        'security.protocol = "${KAFKA_SECRET}"': 'Invalid value "***"',
        'sasl.password = ["hunter2"]': "each setting goes under",
        "enable.auto.commit = true": "Zebra sets enable.auto.commit itself",
    }.items():
        configure(store, f"[kafka]\n{setting}")
        run = zebra("load", cluster.url)
        assert (run.code, said in run.err, "hunter2" in run.err) == (1, True, False)


def test_a_mistyped_topic(cluster, zebra):
    assert "there is no such topic" in zebra("load", "--follow", cluster.url).err


def test_each_partition_keeps_its_header(store, cluster):
    def send(partition, numbers, *, header=False, turned=False):
        lines = [["#Fields:", "date", "time", "cs-uri-stem"]] * header
        lines += [["2025-03-12", "09:15:00", f"/{n}"] for n in numbers]
        cluster.send([" ".join([*line[:-3], line[-1], *line[-3:-1]] if turned else line) for line in lines], partition)

    send(0, [0])  # its producer sent the header to another partition
    send(1, [1], header=True)
    assert store.load(cluster.url).loaded == 2
    send(0, [2])
    send(1, [3])
    assert store.load(cluster.url).loaded == 2
    send(2, [4], header=True, turned=True)
    assert store.load(cluster.url).loaded == 1
    send(1, [5])
    send(2, [6], turned=True)
    send(2, [7], header=True)
    assert store.load(cluster.url).loaded == 3
    send(2, [8])
    store.load(cluster.url)
    assert stored(store) == list(range(9))


def test_a_csv_header_holds_for_later_loads(store, cluster):
    (store.path / "datasets").mkdir()
    (store.path / "datasets/sales.toml").write_text('[formats.sales]\nkind = "csv"\ntime = "time"\n' + SAMPLE)
    cluster.send(["time,town,amount", "2025-03-12 09:15:00,Bern,1", "2025-03-12 09:15:01,Chur,2"], 0)
    store.load(cluster.url)
    cluster.send(["2025-03-12 09:15:02,Sion,3"], 0)
    store.load(cluster.url)
    assert store.sql("SELECT town, amount::INT FROM sales ORDER BY time").rows() == [
        ("Bern", 1),
        ("Chur", 2),
        ("Sion", 3),
    ]


def entry(n):
    return f"2025/03/12 09:15:0{n} [error] 7#7: *{n} failed {n}"


def piece(text, stream="stdout", tag="P"):
    return f"2025-03-12T09:15:00.000000000Z {stream} {tag} {text}"


SPREAD = {
    "capture": ("capture", "url", [*message("/1", "a\nb\nc").split("\n"), message("/2")], ["/1", "/2"]),
    "error log": ("error_log", "message", [entry(1), "a", "b", entry(2)], ["failed 1\na\nb", "failed 2"]),
    "several lines to a message": (
        "error_log",
        "message",
        [entry(1), f"a\n{entry(2)}", f"b\n{entry(3)}", "c"],
        ["failed 1\na", "failed 2\nb", "failed 3\nc"],
    ),
    "container": (
        "web",
        "url",
        [
            piece(web_line("/1"), tag="F"),
            piece(web_line("/2")[:30]),
            piece(web_line("/3"), "stderr", "F"),
            piece(web_line("/2")[30:], tag="F"),
        ],
        ["/1", "/2", "/3"],
    ),
}


@pytest.mark.parametrize(
    ("kind", "ends"),
    exhaustive(
        product(SPREAD, ["batch", "load"]),
        [("capture", "load"), ("error log", "batch"), ("several lines to a message", "load"), ("container", "batch")],
    ),
)
def test_a_record_is_whole_wherever_reading_ends(store, cluster, monkeypatch, kind, ends):
    view, column, messages, expected = SPREAD[kind]
    if ends == "batch":
        monkeypatch.setattr(kafka, "BATCH_MESSAGES", 1)
        monkeypatch.setattr(kafka_client.Client, "consume", lambda self: self._consumer.consume(1, 0.02))
    for some in [messages] if ends == "batch" else ([each] for each in messages):
        cluster.send(some, 0)
        summary = store.load(cluster.url)
    assert ends == "load" or (summary.loaded, summary.rejected) == (len(expected), 0)
    assert store.load(cluster.url).read == 0
    assert sorted(text for (text,) in facts(store, column, dataset=view)) == expected
    assert rejects(store, dataset=view) == []


def test_a_continued_record_replaces_no_row_of_an_earlier_topic(store, cluster):
    cluster.send([entry(1)], 0)
    store.load(cluster.url)
    cluster.recreate()
    cluster.send([entry(2)], 0)
    with pytest.raises(ZebraError, match="recreated"):
        store.load(cluster.url)
    cluster.send(["more"], 0)
    store.load(cluster.url)
    assert sorted(store.sql("SELECT message FROM error_log")["message"]) == ["failed 1", "failed 2\nmore"]
