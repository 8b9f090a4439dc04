"""Secrets through a whole load: in rows, in rejected lines, and in fields that a client forges."""

import json
import random
import sqlite3
from contextlib import closing

import polars as pl
import pytest
from support.captures import all_stored_text, json_line, message
from support.logs import rows, web_line, xdr_line

from zebralog.enrich.masking import Masker

pytestmark = pytest.mark.slow

TIME = "2025-03-12T09:15:00Z"
W3C_HEAD = "#Fields: date time c-ip cs(Cookie) cs-method cs-uri-stem cs-uri-query s-sitename sc-status"
OWN_FORMAT = '$remote_addr - - [$time_local] "$request" $status $body_bytes_sent "$http_cookie" $_ $request_body'


def track_line(url="http://example.com/?page=2", separator="\x01", keyword=""):
    fields = [""] * 52
    fields[:4], fields[15], fields[17] = ["1", url, "", keyword], "a=zqx; b=zqx zqx", "2013-07-21 09:30:01"
    return separator.join(fields)


# Each has `zqx` wherever a good row drops or masks what was logged.
LINES = {
    "combined": web_line("/a?token=zqx&page=2") + ' "a=zqx; b=zqx" zqx',
    "json": json.dumps({"a": {"uri": "zqx"}, "time": TIME, "zqx": ["zqx"], "uri": "/a", "status": 200, "b": "a zqx"}),
    "w3c": "2025-03-12 09:15:00 192.0.2.1 a=zqx;+b=zqx GET /a page=2 zqx 200",
    "own": '192.0.2.1 - - [12/Mar/2025:09:15:00 +0000] "GET /a HTTP/1.1" 200 5 "sid=zqx" zqx pwd=zqx',
    "track": track_line("http://example.com/?sid=zqx"),
    "track with tabs": track_line(separator="\t"),
    "capture": message("/a?sig=zqx", "a zqx", http_cookie="a=zqx"),
    "capture-json": json_line("/a?sig=zqx", "a zqx", http_cookie="a=zqx"),
    "xdr": xdr_line(uri="/zqx", referrer="http://zqx/", cookie="a=zqx", title="zqx"),
}


def test_web_urls_referrers_and_search_words(store, write):
    (store.path / "zebra.toml").write_text('[secrets]\nmask = ["wd"]\nkeep = ["key"]\n')
    lines = [
        web_line(
            "/in;jsessionid=zqx?password=zqx&to=zqx@example.com&key=k&page=2", referrer="https://a:zqx@b.example/"
        ),
        web_line(referrer="https://www.google.com/search?q=who%20is%20zqx%40example.com"),
        web_line(referrer="https://www.baidu.com/s?wd=zqx"),
        web_line().replace("GET /a HTTP/1.1", "token=zqx"),
    ]
    assert store.load(write(lines)).loaded == 4
    assert "zqx" not in all_stored_text(store)
    found = store.sql("FROM web ORDER BY line_number").with_columns(pl.col(pl.String).str.replace_all(r"~\w{16}", "*"))
    assert found.select("url", "path", "referrer_host").row(0) == (
        "/in;jsessionid=*?password=*&to=*&key=k&page=2",
        "/in;jsessionid=*",
        "b.example",
    )
    assert (found["search_words"].to_list(), found["bad_request"][3]) == ([None, "who is *", "*", None], "token=*")


def test_plain_words_are_not_kept_beside_a_secret_name(store, write):
    store.load(
        write(
            '192.0.2.1 - - [03/Mar/2025:10:00:00 +0000] "GET / HTTP/1.1" 200 1\n' * 9
            + "server is starting\npassword is swordfish\n"
        )
    )
    assert store.sql("SELECT raw FROM rejects ORDER BY line_number")["raw"].to_list() == ["server is starting", "* * *"]


def test_extra_columns(store, write):
    line = f"{TIME} /a zqx zqx a=1&pwd=zqx HIT"
    store.load(write([line]), log_format="$time_iso8601 $uri $http_authorization $cookie_a $request_body $cache")
    assert "zqx" not in all_stored_text(store)
    assert rows(store, "request_body[:9], cache", "web") == [("a=1&pwd=~", "HIT")]


def test_a_person_is_forgotten_by_a_value_that_was_masked(zebra, store, write):
    file, log_format = write([f"{TIME} /a 555", f"{TIME} /b 777"]), "$time_iso8601 $uri $arg_phone"
    store.load(file, log_format=log_format)
    assert zebra("forget", "--where", "arg_phone=555").code == 0
    store.load(file, log_format=log_format, again=True)
    assert rows(store, "url", "web") == [("/b",)]


def test_a_person_is_forgotten_in_rejects_by_their_mail_address(zebra, store, write):
    line = web_line().replace("- -", "- mei@example.com")
    store.load(write([web_line(), line, line[:-20]]))
    assert zebra("forget", "--where", "user=mei@example.com").code == 0
    assert (rows(store, "line_number", "web"), rows(store, "raw", "rejects")) == ([(1,)], [])


def test_a_tables_columns_are_masked_with_the_key_of_a_new_store(store, tmp_path):
    with closing(sqlite3.connect(tmp_path / "a.db")) as db, db:
        db.execute(f"CREATE TABLE log AS SELECT 1 AS id, '{TIME}' AS at, '/a' AS url, 'zqx' AS token")
    (store.path / "zebra.toml").write_text('[tables.log.columns]\ntime = "at"\nurl = "url"\ntoken = "token"\n')
    store.load(f"sqlite:///{tmp_path}/a.db", table="log", cursor="id")
    assert rows(store, "token[2:]", "web") == [tuple(Masker(store.folder.masking_key()).hashed(pl.Series(["zqx"])))]


def test_track_and_captures(store, write):
    (store.path / "zebra.toml").write_text('[secrets]\nmask = ["card"]\n')
    url = "/a?card=zqx&user[password]=zqx&client_secret=zqx&topicId=7"
    store.load(write([track_line(url, keyword="zqx@example.com")], "track"), write([message(url)], "capture"))
    assert "zqx" not in all_stored_text(store)
    assert (rows(store, "page_id", "track"), rows(store, "url[-9:]", "capture")) == ([("7",)], [("topicId=7",)])


@pytest.mark.parametrize("kind", LINES)
def test_cut_and_stray_lines_keep_nothing_that_a_row_drops(store, write, kind):
    line = LINES[kind]
    cut = [each[:at] for each in LINES.values() for at in range(1, len(each), 1 if each is line else 7)]
    tails = [each[at:] for each in LINES.values() for at in range(1, len(each) - 12, 5)]
    mixed = [each for bad in (*cut, *tails, *LINES.values()) for each in [line] * 4 + [bad]]
    file = write([W3C_HEAD] * (kind == "w3c") + mixed)
    assert store.load(file, log_format=OWN_FORMAT if kind == "own" else None).rejected > 100
    assert [raw for (raw,) in rows(store, "raw", "rejects") if "zqx" in raw] == []


@pytest.mark.parametrize(
    ("kind", "kept"),
    [
        ("json", f'{{*: {{*: *}}, "time": "{TIME}", *: [*], "uri": "/a", "status": 200, *: *'),
        ("w3c", "2025-03-12 09:15:00 192.0.2.1 * GET /a * *"),
    ],
)
def test_a_rejected_line_keeps_its_outline(store, write, kind, kept):
    store.load(write([*[W3C_HEAD] * (kind == "w3c"), LINES[kind], LINES[kind][:-4]]))
    assert rows(store, "raw", "rejects") == [(kept,)]


@pytest.mark.parametrize("fields", [11, 12])
def test_no_sent_field_names_another_address(store, write, fields):
    pick, lines = random.Random(fields), []
    pieces = ["192.0.2.66", "192.0.2.66", "x", "-", "3", "http://a/", "2020-01-01T00:00:00Z", "a#CS", "CS#a"]
    for _ in range(4000):
        names = ["content_type", "request_body", "http_referer", "http_user_agent", "http_cookie"]
        sent = {name: "#CS#".join(pick.choices(pieces, k=pick.choice([1, 1, 1, 2, 3, 5]))) for name in names}
        lines.append(message(**sent).removesuffix("#CS#3" * (12 - fields)))
    lines.append(message("/a", "b=1", http_user_agent="x#CS#192.0.2.66#CS#Mozilla"))
    lines.append(message("/a", "b=1", http_user_agent="#CS#192.0.2.66#CS#Mozilla"))
    assert store.load(write(lines)).loaded > 400
    assert set(rows(store, "ip, year(time)", "capture")) == {("203.0.113.5", 2025)}


def test_an_unescaped_agent_cannot_add_a_json_address(store, write):
    forged = json_line(http_user_agent="AGENT").replace("AGENT", 'x", "remote_addr": "192.0.2.66')
    assert store.load(write([json_line(), forged])).rejected == 1


@pytest.mark.parametrize("online_host", ["www.example.com", "wap.example.com", ""])
def test_no_piece_of_an_xdr_uri_reaches_a_column(store, write, online_host):
    pick, lines = random.Random(1), [xdr_line()] * 3000
    pieces = ["zqx", "zqx", "", "", "www.example.com", "text/zqx", "http://zqx/"]
    for _ in range(2000):
        uri = ["/zqx", *pick.choices(pieces, k=pick.randrange(7)), *["77"] * pick.choice([0, 0, 9, 20])]
        line = xdr_line(uri="|".join(uri), online_host=online_host, action=pick.choice([3, ""]))
        lines += [xdr_line(), xdr_line(), line]
    assert store.load(write(lines)).loaded > 8000
    assert "zqx" not in all_stored_text(store)
    assert rows(store, "line_number", "xdr WHERE 77 IN (interrupt, action, result)") == []
    assert rows(store, "raw", "rejects WHERE raw LIKE '%|77|%'") == []
