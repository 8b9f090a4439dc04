"""What a newcomer meets first: help, completion, and the wording of tables and summaries."""

import io
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from support.logs import rows, web_line, xdr_line

from zebralog.query.times import moment


def test_help_cuts_no_description(zebra):
    assert "..." not in zebra("--help").out.partition("Commands:")[2]


@pytest.mark.parametrize(
    ("typed", "offered"),
    [("report w", "web"), ("export xdr po", "poor-cells"), ("report xdr cells --sort succ", "success_rate")],
)
def test_completion(zebra, monkeypatch, typed, offered):
    monkeypatch.setenv("_ZEBRA_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"zebra {typed}")
    monkeypatch.setenv("COMP_CWORD", str(len(typed.split())))
    assert zebra().out.split() == [offered]


def test_a_time_of_yesterday():
    found = moment("Yesterday 22:00", "UTC")
    assert (found.hour, found.minute) == (22, 0)
    assert timedelta(hours=2) <= datetime.now(UTC) - found < timedelta(hours=27)


def test_errors_and_classes_of_status(store, write, zebra):
    store.load(write([web_line(f"/{status}", status=status) for status in (200, 404, 500, 599)]))
    assert store.report("web", "errors", where="status=5xx")["path"].to_list() == ["/500", "/599"]
    assert store.report("web", "errors", where="status!=5XX")["path"].to_list() == ["/404"]
    assert "(valid)" in zebra("report", "web", "overview", "--by", "invalid_reason").out


def test_a_name_follows_its_code(store):
    assert store.report("web", "places", where="country=CN").columns[:3] == ["country", "country_name", "province"]


def test_an_imported_name_serves_both_languages(store, write):
    store.load(write([xdr_line(app_type=1), xdr_line(app_type=5)]))
    store.import_lookup("apps", write("app_type,name\n1,Chat\n", "apps.csv"))
    assert sorted(rows(store, "app_type_name, app_type_name_en", "xdr")) == [("Chat", "Chat"), ("视频", "Video")]


def test_a_tidy_with_nothing_to_do(store, write, zebra):
    store.load(write([web_line()]))
    assert zebra("tidy").err == "No files need merging.\n"


def test_a_changed_stream_is_not_told_to_load_again(zebra, monkeypatch):
    for urls in ("abcdefghijklm", "bcdefghijklmxyz"):
        lines = "".join(web_line(f"/{url}/{n}") + "\n" for url in urls for n in range(20))
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(lines.encode())))
        run = zebra("load", "-")
        assert run.code == 0
    assert "60 loaded" in run.err
    assert "--again" not in run.err


def test_the_summary_calls_a_table_a_table(zebra, tmp_path):
    with closing(sqlite3.connect(tmp_path / "logs.db")) as db, db:
        db.execute("CREATE TABLE log (id INTEGER PRIMARY KEY, line TEXT)")
        db.execute("INSERT INTO log VALUES (1, ?)", [web_line()])
    said = zebra("load", f"sqlite:///{tmp_path}/logs.db", "--table", "log", "--cursor", "id").err
    assert "1 loaded + 0 rejected + 0 skipped (1 table, " in said
    assert "file" not in said.replace(str(tmp_path), "")


@pytest.mark.parametrize("command", [["export", "web"], ["bots", "export", "--as", "csv"]])
def test_a_mistyped_store_empties_no_export(zebra, tmp_path, command):
    (target := tmp_path / "kept.csv").write_text("earlier")
    run = zebra(*command, "--to", target, "--store", tmp_path / "mistyped")
    assert (run.code, "there is no store here" in run.err, target.read_text()) == (1, True, "earlier")
