import gzip
import random
import shutil

import pytest
from support.logs import facts, rejects, requests, rows, stored, web_line, xdr_line

from zebralog.io import inputs
from zebralog.io.chunks import read_chunks
from zebralog.io.lines import MAX_LINE_BYTES


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        pytest.param(requests(3).replace(b"\n", b"\r\n"), "utf-8", id="CRLF"),
        pytest.param(requests(3).replace(b"\n", b"\r\r\n"), "utf-8", id="CRLF converted twice"),
        pytest.param(requests(3).replace(b"\n", b"\r"), "utf-8", id="CR"),
        pytest.param(b"\xef\xbb\xbf" + requests(1) + b"\xef\xbb\xbf" + requests(1, 3), "utf-8", id="BOMs"),
        pytest.param(b"\0" * (3 << 20) + requests(3) + b"\0" * 9, "utf-8", id="NUL runs"),
        pytest.param(gzip.compress(gzip.compress(requests(3))), "utf-8", id="compressed twice"),
        pytest.param(requests(3).decode().encode("utf-16"), "utf-16", id="UTF-16"),
    ],
)
def test_ways_of_saving(store, write, content, encoding):
    assert store.load(write(content), encoding=encoding).read == 3
    assert facts(store, "url", "user_agent", "line_number") == [(f"/{n}", "Shop/2.1", n + 1) for n in range(3)]


@pytest.mark.parametrize("seed", range(30))
def test_lines_do_not_depend_on_where_reads_end(seed):
    pick = random.Random(seed)
    content = b"first\n" * 200 + b"".join(
        pick.choices([b"ab", b"\n", b"\r\n", b"\r", b"\0" * 20, b"\xef\xbb\xbf"], k=200)
    )
    cuts = [0, *sorted(pick.sample(range(1200, len(content)), 80)), len(content)]
    pieces = [content[start:stop] for start, stop in zip(cuts, cuts[1:], strict=False)]  # noqa: RUF007
    whole, cut = (b"".join(chunk.data for chunk in read_chunks(each, "utf-8", "")) for each in ([content], pieces))
    assert whole.replace(b"\r", b"") == cut.replace(b"\r", b"")


@pytest.mark.parametrize("length", [MAX_LINE_BYTES + 1, 5 * MAX_LINE_BYTES])
def test_line_over_the_limit_is_rejected(store, write, length):
    longest = web_line("/1", agent="a" * (MAX_LINE_BYTES - len(web_line("/1", agent=""))))
    store.load(write([web_line("/0"), "x" * length, longest, web_line("/2")]))
    assert stored(store) == [0, 1, 2]
    assert rejects(store, "line_number", "reason") == [(2, "line is too long (over 1 MiB)")]


def test_undecodable_bytes_stay_visible_and_are_counted(store, write):
    summary = store.load(write(xdr_line(user_agent="a@b").encode().replace(b"@", b"\xff")))
    assert (summary.tally.undecodable_bytes, rows(store, "user_agent", "xdr")) == (1, [("a\\xffb",)])


def test_gbk_trail_byte_is_not_a_separator(store, write):
    store.load(write(xdr_line(user_agent="億").encode("gbk")), encoding="gbk")  # 0x83 0x7C
    assert rows(store, "user_agent", "xdr") == [("億",)]


def test_folders_and_globs(store, write, tmp_path):
    for number, name in enumerate(["logs/a.log", "logs/old/b", "more/c.1", "more/c.2", "logs/.hidden"]):
        write(requests(number, number + 1), name)
    write(b"", "logs/a.ctr")
    store.load(tmp_path / "logs", tmp_path / "logs/a.log", tmp_path / "m*/c.[12]")
    assert stored(store) == [0, 1, 2, 3]


def test_bad_files_are_named_and_the_rest_load(store, write, zebra, tmp_path):
    utf16 = write(requests(2).decode().encode("utf-16"), "wide.log")
    run = zebra("load", write("hello\n", "notes.txt"), tmp_path / "missing", utf16, write(requests(2)))
    assert run.code == 1
    for message in ("notes.txt: unknown format", "missing: no such file", "--encoding utf-16", "2 loaded"):
        assert message in run.err
    assert stored(store) == [0, 1]


@pytest.mark.parametrize("seed", range(3))
def test_random_bytes_are_not_taken_for_csv(zebra, write, seed):
    run = zebra("load", write(random.Random(seed).randbytes(300), "x.log.gz"))
    assert (run.code, "it is not text" in run.err, "CSV" in run.err) == (1, True, False)


@pytest.mark.parametrize("content", [b"", b"\n \n", gzip.compress(b"")], ids=["empty", "blank", "gzip"])
def test_empty_file_is_no_error(zebra, write, content):
    assert zebra("load", write(content)).code == 0


def test_summary(zebra, write):
    run = zebra("load", write([web_line(), "", "noise", "more noise", web_line(time="13/Mar/2025:01:00:00 +0100")]))
    assert (run.code, run.out) == (0, "")
    assert "Read 5 lines = 2 loaded + 2 rejected + 1 skipped" in run.err
    assert "2025-03-12 09:15:00 to 2025-03-13 00:00:00" in run.err
    assert "input.log:3" in run.err
    assert "zebra report web" in run.err


@pytest.mark.parametrize("line", [web_line(referrer="http://a/?b=c"), xdr_line(uri="/a", cookie="b=c")])
def test_every_damaged_line_is_accounted_for(store, write, monkeypatch, line):
    monkeypatch.setattr(inputs, "READ_BYTES", 50_000)
    pick, lines = random.Random(1), [line.encode()] * 60
    noise = [b"|", b'"', b"\\", b" ", b"[", b"\xff", b"\0", b"\x02", b"\r", b"x^", b"-", b"9" * 30, b""]
    for _ in range(3000):
        damaged = bytearray(lines[0])
        for _ in range(pick.randint(1, 4)):
            at = pick.randrange(len(damaged) + 1)
            damaged[at : at + pick.choice([0, 1, 5, 200])] = pick.choice(noise)
        lines.append(bytes(damaged))
    summary = store.load(write(b"\n".join(lines) + b"\n"))
    assert summary.read == len(lines)
    held = store.status().holdings
    assert (sum(each.rows for each in held), sum(each.rejected for each in held)) == (summary.loaded, summary.rejected)


@pytest.mark.parametrize("again", [[], ["--again"]])
def test_closed_standard_input(zebra, monkeypatch, again):
    monkeypatch.setattr("sys.stdin", None)  # as Python leaves it after <&-
    run = zebra("load", "-", *again)
    assert (run.code, "<stdin>: is closed" in run.err) == (1, True)


@pytest.mark.parametrize("path", [".", "*.log"])
def test_logs_in_the_store_folder_are_not_passed_over_in_silence(zebra, write, monkeypatch, path):
    monkeypatch.chdir(write(requests(2), "logs/a.log").parent)
    run = zebra("load", path, "--store", ".")
    assert (run.code, "give --store a folder of its own" in run.err) == (1, True)


@pytest.mark.parametrize("deleted", ["tables", "tables/xdr", "tables/xdr/_delta_log"])
def test_load_stops_when_a_table_was_deleted(store, zebra, write, deleted):
    file = write([xdr_line()])
    store.load(file)
    shutil.rmtree(store.path / deleted)
    run = zebra("load", file)
    assert (run.code, "xdr: this table was deleted" in run.err, "a new store" in run.err) == (1, True, True)


def test_a_word_in_the_first_line_does_not_make_an_archive(store, write):
    assert store.load(write([web_line("/mustard")])).loaded == 1
