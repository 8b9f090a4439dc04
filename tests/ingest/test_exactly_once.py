import bz2
import gzip
import io
import lzma
import random
import sys
from types import SimpleNamespace

import pytest
from support.logs import facts, rejects, requests, rows, stored, web_line, xdr_line
from support.stores import new_store, writing_to
from support.tiers import exhaustive

from zebralog import IncompleteLoadError
from zebralog.ingest import pipeline
from zebralog.ingest.dedup.index import Index
from zebralog.io import inputs
from zebralog.io.compression import zstd
from zebralog.store import writer
from zebralog.store.ledger import Ledger
from zebralog.store.tables import Table

COMPRESSORS = {"gzip": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zstd": zstd.compress}


def in_many_chunks(monkeypatch):
    monkeypatch.setattr(inputs, "READ_BYTES", 1000)
    monkeypatch.setattr(pipeline, "BLOCK_BYTES", 9000)
    monkeypatch.setattr(pipeline, "COMMIT_BYTES", 20000)


@pytest.fixture(params=exhaustive(["one chunk", "many chunks"], ["many chunks"]))
def _chunking(request, monkeypatch):
    if request.param == "many chunks":
        in_many_chunks(monkeypatch)


def pipe(monkeypatch, content):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    return "-"


# The first file, the second, and the requests that they hold.
PAIRS = {
    "copy": (requests(300), requests(300), range(300)),
    "grown": (requests(300), requests(301), range(301)),
    "grown from one line": (requests(1), requests(3), range(3)),
    "shorter": (requests(300), requests(211), range(300)),
    "cut inside a line": (requests(300), requests(211)[:-40], range(300)),
    "cut where the line still parses": (requests(300), requests(211)[:-17], range(300)),
    "cut in the first line": (requests(300), requests(1)[:-17], range(300)),
    "half-written line": (requests(211)[:-40], requests(300), range(300)),
    "half-written line that parses": (requests(211)[:-17], requests(300), range(300)),
    "half-written first line": (requests(1)[:-17], requests(2), range(2)),
    "no final newline, then more": (requests(3)[:-1], requests(5), range(5)),
    "saved on Windows": (requests(5), requests(5).replace(b"\n", b"\r\n"), range(5)),
    "copytruncate's hole": (requests(5), b"\0" * 5000 + requests(5, 9), range(9)),
    "same first line": (requests(9), requests(1) + requests(9, 12), [0, *range(12)]),
    "and no final newline": (requests(9), requests(1) + requests(9, 10)[:-1], [0, *range(10)]),
    "mostly the same lines": (requests(4), requests(3) + requests(4, 5), range(5)),
    "cut back and regrown": (requests(300), requests(200) + requests(300, 350), range(350)),
    "line removed": (requests(300), requests(100) + requests(101, 310), range(310)),
    "line put in": (requests(1, 300), requests(1, 3) + requests(1) + requests(3, 300), range(300)),
    "equal lines are separate requests": (requests(1) * 2, requests(1) * 3, [0, 0, 0]),
}


@pytest.fixture(
    scope="module",
    params=exhaustive(
        [f"{chunks}, {loads}" for chunks in ("one chunk", "many chunks") for loads in ("apart", "together")],
        ["one chunk, apart", "many chunks, together"],
    ),
)
def pairs(request, tmp_path_factory):
    """One store for all, since each has its name as its label. Both files are then loaded again under other names."""
    folder = tmp_path_factory.mktemp("pairs")
    store, write = new_store(folder / "store"), writing_to(folder / "logs")
    for label, (first, second, _) in PAIRS.items():
        for name, content in zip("abcd", [first, second] * 2, strict=True):
            write(content, f"{label}/{name}.log")
    with pytest.MonkeyPatch.context() as patch:
        if "many chunks" in request.param:
            in_many_chunks(patch)
        for names in ["[ab]", "[cd]"] if "together" in request.param else ["a", "b", "[cd]"]:
            last = store.load(folder / f"logs/{{source}}/{names}.log")
    return SimpleNamespace(
        read_again=last.read,
        rows=facts(store, "source", "url", "bytes", "user_agent"),
        rejects=rejects(store, "source", "raw"),
        sources=store.status().sources,
    )


@pytest.mark.slow
@pytest.mark.parametrize("label", PAIRS)
def test_two_files(pairs, label):
    expected = PAIRS[label][2]
    found = [(int(url[1:]), *rest) for source, url, *rest in pairs.rows if source == label]
    assert sorted(found) == [(n, 512, "Shop/2.1") for n in sorted(expected)]
    assert [raw for source, raw in pairs.rejects if source == label] == []
    assert sum(source.loaded for source in pairs.sources if source.label == label) == len(expected)


@pytest.mark.slow
def test_copies_of_both_files_are_not_read(pairs):
    assert pairs.read_again == 0


@pytest.mark.usefixtures("_chunking")
@pytest.mark.parametrize(
    ("versions", "expected"),
    [
        pytest.param([requests(9), b"", requests(9, 30)], range(30), id="truncated and regrown"),
        pytest.param([requests(9), requests(3) + requests(9, 11)], range(11), id="cut back a little"),
        pytest.param([requests(300), requests(250, 320)], range(320), id="start trimmed"),
        pytest.param([requests(5)[:-50], requests(5)[:-30], requests(5)[:-1], requests(6)], range(6), id="slow writer"),
    ],
)
def test_one_path_over_time(store, write, versions, expected):
    for content in versions:
        store.load(write(content))
    assert stored(store) == list(expected)
    assert rejects(store) == []


def test_files_that_share_a_header(store, write):
    header = "|".join(f"column {n}" for n in range(77))
    for port in range(3):
        store.load(write([header, xdr_line(user_port=port)], f"{port}.csv"))
    assert rows(store, "user_port, line_number", "xdr") == [(0, 2), (1, 2), (2, 2)]


@pytest.mark.usefixtures("_chunking")
@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
def test_compressed_content_is_the_same_content(store, write, monkeypatch, compress):
    members = compress(requests(200)[:5000]) + compress(requests(200)[5000:]) + b"\0" * 8
    assert store.load(write(members)).loaded == 200
    assert store.load(pipe(monkeypatch, members), write(requests(200), "plain")).read == 0
    assert stored(store) == list(range(200))


@pytest.mark.parametrize("compress", COMPRESSORS.values(), ids=COMPRESSORS)
@pytest.mark.parametrize("damage", [lambda member: member[:-30], lambda member: b"junk" * 9], ids=["cut", "junk"])
def test_damaged_file_gives_its_whole_lines_and_a_complete_copy_the_rest(store, write, compress, damage):
    content = requests(100)
    broken = write(compress(content[:5000]) + damage(compress(content[5000:])))
    with pytest.raises(IncompleteLoadError, match=r"input\.log: the \w+ data is (truncated|damaged)"):
        store.load(broken, write(requests(100, 102), "other.log"))
    assert set(stored(store)) >= {*range(content[:5000].count(b"\n")), 100, 101}
    store.load(write(content, "complete.log"))
    assert stored(store) == list(range(102))
    assert rejects(store) == []


def test_unchanged_file_is_not_read(store, write):
    file = write(requests(5))
    store.load(file)
    summary = store.load(file)
    assert (summary.unchanged_files, summary.bytes_read) == (1, 0)


def test_labels_keep_identical_files_apart(store, write):
    file = write(requests(2))
    for label in ("web1", "web2", "web1"):
        store.load(file, source=label)
    store.load(file, source="web2", again=True)
    assert sorted(facts(store, "source", "url")) == [("web1", "/0"), ("web1", "/1"), ("web2", "/0"), ("web2", "/1")]


def test_again_replaces_only_that_source(store, write, monkeypatch):
    gbk = web_line("/1", agent="浏览器").encode("gbk") + b"\nnoise\n"
    store.load(write(gbk, "gbk.log"), write(requests(2, 4), "other.log"))
    assert store.load(pipe(monkeypatch, gbk), again=True, encoding="gbk").replaced == 1
    assert facts(store, "url", "user_agent") == [("/2", "Shop/2.1"), ("/3", "Shop/2.1"), ("/1", "浏览器")]
    assert rejects(store) == [("noise",)]


def test_again_replaces_an_edited_file(store, write):
    store.load(write(requests(20) + b"noise\n" + requests(21, 40)))
    assert store.load(write(requests(40))).loaded == 1
    store.load(write(requests(40)), again=True)
    assert stored(store) == list(range(40))
    assert rejects(store) == []


@pytest.mark.parametrize("part", [requests(5), gzip.compress(requests(9))[:-20]], ids=["shorter", "truncated"])
def test_again_never_trades_a_source_for_part_of_it(store, write, part):
    store.load(write(requests(9)))
    with pytest.raises(IncompleteLoadError):
        store.load(write(part, "part.log"), again=True)
    assert stored(store) == list(range(9))


class Crash(BaseException):
    pass


CRASH_POINTS = [
    (pipeline, "stage_block"),
    (Index, "add_hashes"),
    (Index, "add_times"),
    (Ledger, "commit"),
    (writer, "sync"),
    (Table, "commit"),
    (Ledger, "mark_done"),
]


class Server:
    """Writes and rotates a log in all the ways that servers and their operators do."""

    def __init__(self, folder, random):
        self.folder, self.random = folder, random
        self.log, self.written, self.unwritten, self.copies = folder / "access.log", 0, b"", 0
        folder.mkdir()
        self.append()

    def append(self, count=None):
        count = self.random.choice([1, 2, 5, 70, 150]) if count is None else count
        with self.log.open("ab") as file:
            file.write(self.unwritten + requests(self.written, self.written + count))
        self.written, self.unwritten = self.written + count, b""

    def half_write(self):
        self.append(2)
        content, cut = self.log.read_bytes(), self.random.choice([1, 16, 17, 40, 70])
        self.log.write_bytes(content[:-cut])
        self.unwritten = content[-cut:]

    def rename(self):
        self.append(0)
        self.log.rename(self._new_name())
        self.append()

    def copytruncate(self):
        self.append(0)
        self._new_name().write_bytes(self.log.read_bytes())
        self.log.write_bytes(b"")
        self.append()

    def compress(self):
        for file in sorted(self.folder.glob("*.copy"))[:1]:
            compress = self.random.choice(list(COMPRESSORS.values()))
            file.with_suffix(".z").write_bytes(compress(file.read_bytes()))
            file.unlink()

    def copy_part(self):
        content = self.log.read_bytes()
        self._new_name().write_bytes(content[: self.random.randint(content.index(b"\n"), len(content))])

    def _new_name(self):
        self.copies += 1
        return self.folder / f"{self.random.choice('az')}{self.copies}.copy"


@pytest.mark.slow
@pytest.mark.usefixtures("_chunking")
@pytest.mark.parametrize("seed", exhaustive(range(8), [0]))
def test_any_history_stores_each_request_once(store, tmp_path, seed):
    pick = random.Random(seed)
    server = Server(tmp_path / "logs", pick)
    steps = [server.append, server.half_write, server.rename, server.copytruncate, server.compress, server.copy_part]
    for _ in range(25):
        pick.choice(steps)()
        if pick.random() < 0.5:
            _load_and_perhaps_crash(store, server.folder, pick)
            numbers = stored(store)
            assert len(numbers) == len(set(numbers))
    server.append(0)
    store.load(server.folder)
    assert stored(store) == list(range(server.written))
    assert set(facts(store, "bytes", "user_agent")) == {(512, "Shop/2.1")}
    assert rejects(store) == []


def _load_and_perhaps_crash(store, folder, pick):
    owner, name = pick.choice(CRASH_POINTS)
    real, calls_left = getattr(owner, name), [pick.randrange(6)]

    def doomed(*arguments):
        calls_left[0] -= 1
        if calls_left[0] < 0:
            raise Crash
        return real(*arguments)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, doomed)
        try:
            store.load(folder, again=pick.random() < 0.2)
        except Crash:
            pass
        except IncompleteLoadError as error:
            if "shorter copy" not in str(error):
                raise
