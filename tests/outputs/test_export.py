import csv
import errno
import gzip
import io
import json
import os
import random
import stat
import zipfile
from collections import Counter
from datetime import UTC, datetime
from itertools import product
from xml.etree import ElementTree

import polars as pl
import pytest
from support.logs import requests, web_line, xdr_line
from support.stores import prepared
from support.tiers import exhaustive
from support.track import record

from zebralog import ZebraError
from zebralog.datasets import built_in
from zebralog.outputs.export import batches, rows, workbook
from zebralog.outputs.export.batches import Batches
from zebralog.outputs.export.run import Destination
from zebralog.query.answer import Answer

pytestmark = pytest.mark.slow

FORMATS = ["csv", "jsonl", "parquet", "xlsx"]
TEXTS = ["a,b", 'say "hi"', "two\nlines", "cr\rhere", "\x01\t", "北京", "-", "007", "http://a.example/", "<r>&</r>"]
FORMULAS = ["=1+1", "+A1", "-A1", "@SUM(1)", "\t=1", " =1", "{=1}"]


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.fixture
def small_batches(monkeypatch):
    for module in (batches, rows):
        monkeypatch.setattr(module, "BATCH_ROWS", 700)


def export_frame(store, frame, file, layout=None):
    Destination.choose(store.folder, str(file), None, layout).write(
        Batches(len(frame), False, frame.schema, iter([frame]))
    )
    return file


def read(file):
    reader = {"csv": pl.read_csv, "jsonl": pl.read_ndjson, "parquet": pl.read_parquet, "xlsx": pl.read_excel}
    return reader[file.suffix[1:]](file)


def fields(file, separator="\x01"):
    return [line.split(separator) for line in file.read_text("utf-8").splitlines()]


@pytest.mark.parametrize("format", FORMATS)
def test_rows_and_reports_in_each_format(zebra, store, write, out, format):
    store.load(write([web_line("/b", "12/Mar/2025:09:16:00 +0000"), web_line("/a"), web_line("/c", status=404)]))
    file = out / f"x.{format}"
    run = zebra("export", "web", "--to", file, "--columns", "url,status", "--where", "status=200")
    assert (run.code, run.out, run.err) == (0, "", f"Wrote 2 rows to {file}.\n")
    assert read(file).rows() == [("/a", 200), ("/b", 200)]
    zebra("export", "web", "--report", "statuses", "--to", file, "--measure", "requests")
    assert read(file).to_dicts() == [{"status": 200, "requests": 2}, {"status": 404, "requests": 1}]
    assert list(out.iterdir()) == [file]


@prepared
def one_of_each(store, write):
    store.load(write([web_line(), "noise"], "web"), write([xdr_line()], "xdr"), write([record()], "track"))


@pytest.mark.parametrize(
    ("view", "count"),
    exhaustive(
        product(["xdr", "web", "track", "pageviews", "visits", "rejects"], [0, 1]),
        [("xdr", 0), ("xdr", 1), ("web", 1), ("track", 1), ("pageviews", 1), ("visits", 1), ("rejects", 1)],
    ),
)
def test_every_view_whole_and_empty(store, request, out, view, count):
    if count:
        request.getfixturevalue("one_of_each")
    for format in FORMATS:
        assert store.export(view, to=out / f"x.{format}").rows == count
    whole = store.sql(f"FROM {view}")
    assert read(out / "x.parquet").equals(whole)
    assert read(out / "x.csv").shape == whole.shape


@pytest.mark.parametrize(("format", "output"), [("csv", "csv"), ("jsonl", "json")])
def test_a_report_is_exported_as_it_is_printed(zebra, store, write, format, output):
    store.load(write([xdr_line(), xdr_line(cell_id=5, status=500), xdr_line(cell_id=5)]))
    options = ["xdr", "cells", "--every", "hour", "--sort", "attempts:asc", "--timezone", "Asia/Shanghai"]
    exported, printed = (
        zebra("export", *options, "--to", "-", "--format", format),
        zebra("report", *options, "-o", output),
    )
    if format == "csv":
        assert exported.out == printed.out
    else:
        assert list(map(json.loads, exported.out.splitlines())) == printed.json


def test_order_holds_across_batches(store, write, out, small_batches):
    draw, lines = random.Random(1), []
    for name, count in {"a": 3500, "b": 5, "c": 1500}.items():
        made = [(f"/{name}{n}", f"{draw.randint(10, 12)}/Mar/2025:09:15:{draw.randint(10, 59)}") for n in range(count)]
        store.load(write([web_line(url, f"{time} +0000") for url, time in made], name))
        lines += made
    store.export("web", layout="weblog", to=out / "weblog")
    assert [row[4] for row in fields(out / "weblog")] == [url for url, _ in lines]
    oldest_first = [url for url, _ in sorted(lines, key=lambda line: line[1])]
    on_the_11th = {url for url, time in lines if time.startswith("11")}
    for options, urls in [
        ({}, oldest_first),
        ({"limit": 1500}, oldest_first[:1500]),
        ({"sort": "url:desc"}, sorted(oldest_first, reverse=True)),
        ({"since": "2025-03-11", "until": "2025-03-12"}, [url for url in oldest_first if url in on_the_11th]),
    ]:
        done = store.export("web", to=out / "x.parquet", columns="url", **options)
        assert (done.rows, done.cut) == (len(urls), "limit" in options)
        assert read(out / "x.parquet")["url"].to_list() == urls


def test_web_layouts(store, write, out):
    lines = [
        web_line("/b", "12/Mar/2025:09:16:00 +0000", referrer="http://a.example/"),
        web_line("/a"),
        web_line("/a.css", agent="-"),
    ]
    store.load(write(lines))
    for layout in ("weblog", "pageviews", "visits"):
        store.export("web", layout=layout, to=out / layout, timezone="Asia/Shanghai")
    ip, first, last, visit = "192.0.2.1", "2025-03-12 17:15:00", "2025-03-12 17:16:00", store.sql("FROM visits")[0, 0]
    assert fields(out / "weblog") == [
        ["true", ip, "-", last, "/b", "200", "512", '"http://a.example/"', '"Shop/2.1"'],
        ["true", ip, "-", first, "/a", "200", "512", '"-"', '"Shop/2.1"'],
        ["false", ip, "-", first, "/a.css", "200", "512", '"-"', '"-"'],
    ]
    assert fields(out / "pageviews") == [
        [visit, ip, "-", first, "/a", "1", "60", '"-"', '"Shop/2.1"', "512", "200"],
        [visit, ip, "-", last, "/b", "2", "-", '"http://a.example/"', '"Shop/2.1"', "512", "200"],
    ]
    assert fields(out / "visits") == [[visit, ip, first, last, "/a", "/b", '"-"', "2"]]


def test_track_layout(store, write, out):
    store.load(write([record(url="/?topicId=a%0Ab"), record(ip="", url="/a\tb", time="2013-07-20 00:00:00")]))
    store.export("track", layout="track", to=out / "x.tsv")
    assert fields(out / "x.tsv", "\t") == [
        ["166.111.4.100", "/?topicId=a%0Ab", "S1", "2013-07-21 09:30:01", "中国", "北京", "北京", "a\\x0Ab"],
        ["-", "/a\\x09b", "S1", "2013-07-20 00:00:00", "-", "-", "-", "-"],
    ]


def test_no_value_shifts_a_layout(store, out):
    text = 'a\x01\r\n\u2028"'
    frame = pl.DataFrame({"url": [text], "referrer": [text], "user_agent": [text]})
    escaped = r"a\x01\x0D\x0A\xE2\x80\xA8"
    file = export_frame(store, frame, out / "x", built_in("web").layouts["weblog"])
    assert fields(file) == [[f'{escaped}"', *[f'"{escaped}\\x22"'] * 2]]


def test_csv_is_safe_in_a_spreadsheet(store, out):
    frame = pl.DataFrame({"=name": TEXTS + FORMULAS, "n": -1})
    content = gzip.decompress(export_frame(store, frame, out / "x.CSV.gz").read_bytes()).decode()
    assert content[0] == "\ufeff"
    header, *found = csv.reader(io.StringIO(content[1:], newline=""))
    assert header == ["'=name", "n"]
    assert found == [[text, "-1"] for text in [*TEXTS, *(f"'{text}" for text in FORMULAS[:-1]), "{=1}"]]


def test_cells_of_a_workbook(store, out):
    file = export_frame(store, pl.DataFrame({"text": TEXTS + FORMULAS}), out / "x.xlsx")
    assert read(file)["text"].to_list() == TEXTS + FORMULAS
    with zipfile.ZipFile(file) as book:
        tags = {
            node.tag.partition("}")[2] for node in ElementTree.fromstring(book.read("xl/worksheets/sheet1.xml")).iter()
        }
    assert not tags & {"f", "hyperlink"}
    time = pl.Series([datetime(2025, 3, 12, 9, tzinfo=UTC)]).dt.convert_time_zone("Asia/Shanghai")
    frame = pl.DataFrame({"big": 2**53 + 1, "small": 7, "yes": True, "time": time, "list": [[1, 2]]})
    assert read(export_frame(store, frame, file)).rows() == [
        ("9007199254740993", 7, True, time[0].replace(tzinfo=None), "[1,2]")
    ]


def test_a_workbook_is_never_cut(store, write, out, monkeypatch):
    store.load(write([web_line(), web_line("/" + "a" * 40_000)]))
    with pytest.raises(ZebraError, match="url has 40,001 characters in row 2"):
        store.export("web", to=out / "x.xlsx")
    with pytest.raises(ZebraError, match="text has 40,000 characters"):
        export_frame(store, pl.DataFrame({"text": ["😀" * 20_000]}), out / "x.xlsx")
    monkeypatch.setattr(workbook, "SHEET_ROWS", 1)
    with pytest.raises(ZebraError, match="there are 2 rows"):
        store.export("web", to=out / "x.xlsx")
    assert not list(out.iterdir())


@pytest.mark.parametrize(
    ("format", "fault"),
    exhaustive(
        product(FORMATS, ["query", "disk"]),
        [("csv", "query"), ("jsonl", "disk"), ("parquet", "query"), ("xlsx", "query")],
    ),
)
def test_a_failure_leaves_the_old_file(zebra, store, write, out, small_batches, monkeypatch, format, fault):
    store.load(write(requests(1500)))
    (file := out / f"x.{format}").write_text("old")
    frame = Answer.frame

    def second_batch_fails(answer):
        if "rowid >= 700" in answer.sql:
            raise ZebraError("it broke")
        return frame(answer)

    def full(descriptor):
        raise OSError(errno.ENOSPC, "it broke")

    monkeypatch.setattr(*((Answer, "frame", second_batch_fails) if fault == "query" else (os, "fsync", full)))
    run = zebra("export", "web", "--to", file, "--columns", "url", "--sort", "url")
    assert run.code == 1
    assert "it broke" in run.err
    assert [(path, path.read_text()) for path in out.iterdir()] == [(file, "old")]


@pytest.mark.skipif(os.name == "nt", reason="POSIX modes and links")
def test_permissions_and_links_are_kept(store, out):
    (out / "usual").touch()
    store.export("web", to=out / "x.csv")
    assert (out / "x.csv").stat().st_mode == (out / "usual").stat().st_mode
    (out / "x.csv").chmod(0o640)
    (out / "link.csv").symlink_to("x.csv")
    store.export("web", to=out / "link.csv", columns="url")
    assert (out / "x.csv").read_text("utf-8-sig") == "url\n"
    assert stat.S_IMODE((out / "x.csv").stat().st_mode) == 0o640


@pytest.mark.skipif(os.name == "nt", reason="POSIX links")
@pytest.mark.parametrize("name", ["input.log", "link", "copy", "rotated.1", "store/zebra.toml", "store/tables/x"])
def test_inputs_and_the_store_are_never_overwritten(zebra, store, write, tmp_path, name):
    store.load(write(requests(1)), write(requests(1), "copy"), write(requests(5, 6), "rotated"))
    (tmp_path / "link").symlink_to("input.log")
    (tmp_path / "rotated").rename(tmp_path / "rotated.1")
    file = tmp_path / name
    before = file.exists() and file.read_bytes()
    assert zebra("export", "web", "--layout", "weblog", "--to", file).code == 2
    assert (file.exists() and file.read_bytes()) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("wbe --to x.csv", "did you mean 'web'"),
        ("web --to x.txt", "give --format"),
        ("web --to x --format xml", "no format 'xml'"),
        ("web --to x.xlsx.gz", "compressed already"),
        ("web --to x.zst --layout weblog", "end its name in .gz"),
        ("web --to x.xlsx --layout weblog", "not xlsx"),
        ("web --to x --layout weblogs", "did you mean 'weblog'"),
        ("xdr --to x --layout weblog", "not a layout of xdr"),
        ("web --to x --layout weblog --columns url", "its own columns"),
        ("web --to x.csv --columns ulr", "did you mean 'url'"),
        ("web --to x.csv --sort url:up", "no direction"),
        ("web --to x.csv --by url", "are for reports"),
        ("web pages --to x.csv --columns url", "are for rows"),
        ("web pages --report pages --to x.csv", "named twice"),
        ("rejects --to x.csv --since 1d", "no time"),
        ("web --to .", "is a folder"),
    ],
)
def test_wrong_usage(zebra, out, monkeypatch, arguments, message):
    monkeypatch.chdir(out)
    run = zebra("export", *arguments.split())
    assert (run.code, list(out.iterdir())) == (2, [])
    assert message in run.err


def test_layouts_agree_with_the_hadoop_job(store, shared, out):
    pages = """/about /black-ip-list/ /cassandra-clustor/ /finance-rhive-repurchase/ /hadoop-family-roadmap/
        /hadoop-hive-intro/ /hadoop-mahout-roadmap/ /hadoop-zookeeper-intro/"""
    unmasked = '[secrets]\nkeep = ["sign", "key", "sid", "sig2"]\n'  # the job masks nothing
    store.folder.settings_file.write_text(
        f'timezone = "UTC"\n{unmasked}[web]\nvisitor = ["ip"]\npages = {pages.split()}\n'
    )
    store.load(shared / "real/web/access.log")

    def both(layout):
        store.export("web", layout=layout, to=out / layout)
        return fields(out / layout), fields(shared / f"real/web/expected/{layout}.txt")

    def as_the_job(agent):
        return agent.replace(" ", "")

    ours, theirs = both("weblog")
    requested = [[*row[:2], "-", *row[3:8], as_the_job(row[8])] for row in ours if row[4] != "-"]
    assert (len(ours), len(requested)) == (14_619, 13_770)
    differing = [(a, b) for a, b in zip(requested, theirs, strict=True) if a != b]
    # One line is damaged in the job's file, and it leaves nginx's escapes in another.
    assert [a for a, b in differing if b[8] != '""' and "\\x" not in b[8]] == [requested[13]]
    assert len(differing) == 4

    ours, theirs = both("pageviews")
    assert len(ours) == 76
    made_up_stay = [[*row[1:6], row[6].replace("-", "60"), row[7], as_the_job(row[8]), *row[9:]] for row in ours]
    assert sorted(made_up_stay) == sorted(row[1:] for row in theirs)
    steps = Counter(row[0] for row in ours)

    ours, theirs = both("visits")
    assert len(ours) == 57
    assert sorted(row[1:] for row in ours) == sorted(row[1:] for row in theirs)
    assert {row[0]: int(row[7]) for row in ours} == steps


def test_partition_folders_are_made(store, write, out):
    store.load(write(web_line("/1") + "\n", "access.log"))
    store.export("web", layout="weblog", to=out / "dt=2025-03-12/host=a/part.txt")
    assert "\x01/1\x01" in (out / "dt=2025-03-12/host=a/part.txt").read_text()
    with pytest.raises(ZebraError, match="folder does not exist"):
        store.export("web", layout="weblog", to=out / "slip/dt=2025-03-12/part.txt")
