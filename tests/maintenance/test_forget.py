"""`forget` erases that person, only them, and for good."""

import json
import random
import shutil
import sqlite3
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import product

import polars as pl
import pytest
from support.database_servers import DATABASES
from support.logs import facts, rejects, stored, web_line, xdr_line
from support.senders import captured
from support.stores import prepared
from support.tiers import exhaustive

from zebralog import Store
from zebralog.datasets.rules.files import preset
from zebralog.enrich.mentions import mentions, spelling
from zebralog.store.forgotten import Forgotten

pytestmark = pytest.mark.slow

PERSON, OTHER = "192.0.2.7", "192.0.2.77"
COMBINED = '$remote_addr - - [$time_local] "$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"'
LINES = [
    *(web_line(f"/{n}", ip=PERSON if n % 2 else OTHER) for n in range(4)),
    f'{web_line("/4")} "{PERSON}:5123, 10.0.0.1"',
    f"{PERSON} - - [cut",
    f"{OTHER} - - [cut",
]


def hours_ahead(hours):
    return f"{datetime.now(UTC) + timedelta(hours=hours):%d/%b/%Y:%H:%M:%S +0000}"


def left(store):
    return sorted(set(stored(store))), len(set(rejects(store)))


@pytest.mark.parametrize(
    ("value", "text", "is_named"),
    [
        ("2001:db8::1", "2001:db8::1:5, 10.0.0.1", False),
        ("2001:db8::1", "a:2001:db8::1", False),
        ("2001:db8::1", "10.0.0.1,[2001:DB8:0::1]:443", True),
        ("2001:db8::1", "client:2001:db8::1: refused", True),
        ("2001:db8::1", "GET /?ip=2001%3Adb8%3A%3A1&", True),
        ("192.0.2.7", "192.0.2.70 1.192.0.2.7 192.0.2.7.example.com", False),
        ("192.0.2.7", "from 192.0.2.7.", True),
        ("192.0.2.7", "::ffff:192.0.2.7 - -", True),
        ("192.0.2.7", r"{\x22ip\x22:\x22192.0.2.7\x22", True),
        ("ops", "GET /blog/ops-notes /ops/ ops.png dev_ops ops@example.com Ops", False),
        ("ops", "192.0.2.1 - ops [12/Mar", True),
        ("1042", '{"user_id":1042,', True),
        ("1042", "10420 1042.5 -1042", False),
        ("张三", "?name=%E5%BC%A0%E4%B8%89&", True),
        ("张三", "name=张三丰", False),
        ("Ann Lee", 'by "Ann Lee" at', True),
        ("Ann Lee", "Lee Ann", False),
        (";", "a ; b", False),
    ],
)
def test_only_a_whole_value_is_a_mention(value, text, is_named):
    spelled, length = spelling(value)
    found = mentions(pl.Series(["Ann", None, text, "Lee"]), length)
    assert set(found.filter(value=spelled)["row"]) == ({2} if is_named else set())


def test_whole_values_in_columns_lists_and_rejected_lines(store, write):
    proxied = [f'{web_line(f"/{n}")} "{ip}"' for n, ip in enumerate(["2001:DB8:0::1", "2001:db8::1:5"])]
    users = [web_line(f"/{n}").replace("- -", f"- {user}") for n, user in enumerate(["ops", "ops2"], 2)]
    store.load(write([*proxied, *users, '192.0.2.3 - - [12/Mar "GET /blog/ops-notes', "192.0.2.3 - ops [12/Mar"]))
    assert store.forget("ip=2001:db8::1") == {"web": 1}
    assert store.forget("user=ops") == {"web": 1, "rejects": 1}
    assert left(store) == ([1, 3], 1)


@pytest.mark.parametrize("where", [f"ip={PERSON}", "query=me", [f"ip={PERSON}", "status=2xx"]])
def test_rows_that_share_a_cursor_are_told_apart(store, tmp_path, where):
    lines = [web_line(f"/{n}?me", ip=PERSON) if n < 3 else web_line(f"/{n}", ip=OTHER) for n in range(9)]
    with closing(sqlite3.connect(tmp_path / "logs.db")) as db, db:
        db.execute("CREATE TABLE log (batch INTEGER, line TEXT)")
        db.executemany("INSERT INTO log VALUES (1, ?)", [[line] for line in lines])
    table = {"table": "log", "cursor": "batch"}
    store.load(f"sqlite:///{tmp_path}/logs.db", **table)
    assert store.forget(where) == {"web": 3}
    store.load(f"sqlite:///{tmp_path}/logs.db", source="other", **table)
    assert (stored(store), store.check().faults) == (sorted([*range(3, 9)] * 2), [])


@prepared
def forgotten(store, write):
    store.load(write(LINES))
    assert store.forget(f"ip={PERSON}") == {"web": 3, "rejects": 1}


@pytest.mark.parametrize("options", [["--again"], ["--source", "web1"], ["--again", "--anonymize"]], ids=" ".join)
def test_it_lasts(forgotten, write, zebra, options):
    said = zebra("load", write(LINES), *options).err
    assert "4 skipped" in said
    assert "forgotten" in said
    assert (left(forgotten), forgotten.check().faults) == (([0, 2], 1), [])


def test_it_holds_for_a_pipe_that_was_never_loaded(store, write, zebra, monkeypatch):
    store.load(write([web_line("/9")]))
    assert store.forget(f"ip={PERSON}") == {}
    with write(LINES, "piped").open() as piped:
        monkeypatch.setattr(sys, "stdin", piped)
        assert zebra("load", "-").code == 0
    assert left(store) == ([0, 2, 9], 1)


def test_it_holds_on_a_cluster(forgotten, write, dask):
    assert forgotten.load(write(LINES), source="other", cluster=dask.address).tally.skips == {"forgotten": 4}
    assert left(forgotten) == ([0, 2], 1)


@pytest.mark.parametrize(
    ("database", "is_dropped"),
    exhaustive(product(DATABASES, [False, True]), [("sqlite", False), ("postgres", True)]),
    indirect=["database"],
)
def test_the_next_publication_erases_them_too(store, write, database, is_dropped):
    store.load(write([xdr_line(user_ipv4=PERSON), xdr_line(user_ipv4=OTHER)], "xdr.csv"))
    store.publish(database.url, tables="xdr_connections")
    if is_dropped:
        store.folder.settings_file.write_text('timezone = "UTC"\n[tidy]\nretention_days = 2')
        store.tidy()
        store.publish(database.url)
    for ip, others in ((PERSON, [(OTHER,)]), (OTHER, [])):
        store.forget(f"ip={ip}")
        store.publish(database.url)
        assert database.sql("SELECT user_ip FROM xdr_connections") == others


def test_it_holds_for_every_dataset(store, write):
    store.rules.save(preset("airline"), "test")
    captures = write([captured(OTHER, n, cookie=f"C{n}") for n in range(3)], "captures")
    store.load(captures, xdr := write([xdr_line(user_ipv4=PERSON), xdr_line()], "xdr.csv"))
    assert store.forget("session_id=C1") + store.forget(f"ip={PERSON}") == {"capture": 1, "xdr": 1}
    assert store.load(captures, xdr, source="other").loaded == 3


def test_the_next_holder_of_an_address_is_not_forgotten(store, write):
    fast_clock = web_line("/1", hours_ahead(8), PERSON)
    store.load(write([fast_clock]))
    store.forget(f"ip={PERSON}")
    store.load(
        write([web_line("/0", hours_ahead(-1), PERSON), web_line("/2", hours_ahead(1), PERSON), fast_clock], "b"),
        source="b",
    )
    assert stored(store) == [2]


@pytest.mark.parametrize(("was_cut", "expected"), [(False, [1]), (True, [])])
def test_an_address_that_looks_cut_means_what_it_meant_in_the_store(store, write, zebra, was_cut, expected):
    log = write([web_line("/0", ip="192.0.2.0"), web_line("/1", ip=OTHER)])
    zebra("load", log, *["--anonymize"] * was_cut)
    store.forget("ip=192.0.2.0")
    zebra("load", log, "--again", "--anonymize")
    assert stored(store) == expected


def test_the_store_does_not_name_who_is_forgotten(store, write):
    store.load(write(LINES[1:2]))
    store.forget(f"ip={PERSON}", dry_run=True)
    assert Forgotten.read(store.folder) is None
    store.forget(f"ip={PERSON}")
    assert [path for path in store.path.rglob("*") if path.is_file() and PERSON.encode() in path.read_bytes()] == []


def test_a_label_is_no_person(store, write):
    store.load(log := write(LINES), source="wrong")
    assert store.forget("source=wrong") == {"web": 5, "rejects": 2}
    assert store.load(log, source="right").loaded == 5


@pytest.mark.parametrize("seed", exhaustive(range(3), [0]))
def test_loads_leave_out_exactly_who_was_asked_for(store, write, seed):
    pick = random.Random(seed)
    ips, users = [PERSON, OTHER, "2001:db8::1", "2001:db8::1:5"], ["ops", "ops2", "ann"]
    people = [(pick.choice(ips), pick.choice(users)) for _ in range(60)]
    log = write([web_line(f"/{n}", ip=ip).replace("- -", f"- {user}") for n, (ip, user) in enumerate(people)])
    store.load(log)
    asked = [{"ip": pick.sample(ips, 2), "user": [pick.choice(users)]} for _ in range(2)]
    for where in asked:
        store.forget(where)
    kept = [n for n, (ip, user) in enumerate(people) if not any(ip in w["ip"] and user in w["user"] for w in asked)]
    assert stored(store) == kept
    store.load(log, again=True)
    assert stored(store) == kept


NEIGHBOURS = {PERSON: OTHER, "2001:db8::1": "2001:db8::1:5"}


@pytest.mark.parametrize(
    ("person", "is_loaded"), exhaustive(product(NEIGHBOURS, [True, False]), [(PERSON, True), ("2001:db8::1", False)])
)
def test_an_address_goes_from_free_text(store, write, person, is_loaded):
    other = NEIGHBOURS[person]

    def logs(name, *ips):
        errors = [f"2025/03/12 09:15:00 [error] 7#7: login from {ip} failed" for ip in ips]
        events = [json.dumps({"time": "2025-03-12T09:15:00Z", "note": f"banned {ip}."}) for ip in ips]
        store.load(write(errors, f"{name}.err"), write([web_line(f"/ban?who={ip}") for ip in ips], name), source=name)
        store.load(write(events, f"{name}.json"), dataset="app", source=name)

    logs("a", *([person, other] if is_loaded else ["nobody"]))
    assert store.forget(f"ip={person}") == dict.fromkeys(["error_log", "web", "app"] * is_loaded, 1)
    logs("b", person, other)
    for dataset, column in (("error_log", "message"), ("web", "url"), ("app", "note")):
        texts = [text for (text,) in facts(store, column, dataset=dataset)]
        assert (len(texts), sum(other in text for text in texts)) == (2, 1 + is_loaded)


@pytest.mark.parametrize("is_loaded", exhaustive([True, False], [True]))
def test_an_address_goes_from_agents_and_from_words_about_servers(store, write, is_loaded):
    def load(source, *values):
        lines = [f'{web_line(f"/{n}", agent=agent)} "{server}"' for n, (agent, server) in enumerate(values)]
        format = f'{COMBINED} "$upstream_said"'
        store.load(write(lines, source), source=source, log_format=format)

    theirs = [(f"Shop/2.1 (ip {PERSON})", "-"), (f"Shop/2.1;{PERSON}", "-"), ("Shop/2.1", f"refused {PERSON}")]
    others = [(f"Shop/{PERSON}", "-"), ("Shop/2.1", f"{PERSON}:80"), ("Shop/2.1", f"10.0.0.5:80 : {PERSON}:80")]
    load("a", *others, *theirs * is_loaded)
    assert store.forget(f"ip={PERSON}") == ({"web": 3} if is_loaded else {})
    load("b", *others, *theirs)
    assert stored(store) == [0, 0, 1, 1, 2, 2]


def test_a_version_or_a_server_is_not_the_person(store, write):
    line = f'{OTHER} - - [12/Mar/2025:09:15:00 +0000] "GET /0 HTTP/1.1" 200 5 "http://120.0.0.0/" "Chrome/120.0.0.0"'
    store.load(log := write([line]))
    assert store.forget("ip=120.0.0.0") == {}
    assert store.load(log, again=True).loaded == 1


def test_a_restored_backup_forgets_whom_the_store_forgot(store, write, zebra, tmp_path):
    store.load(log := write([*LINES, *(web_line(f"/{n}", ip=PERSON) for n in range(9, 909))]))
    assert [each.ip for each in store.scan_bots()] == [PERSON]
    store.backup(tmp_path / "backup")
    store.forget(f"ip={PERSON}")
    restored = Store(tmp_path / "backup")
    assert restored.forget_as_in(store.path, dry_run=True) == {"web": 903, "rejects": 1}
    for said in ("903 web rows", "no rows"):
        assert said in zebra("forget", "--as-in", store.path, "--store", restored.path, "--yes").err
    assert Forgotten.read(restored.folder).hashes.height == Forgotten.read(store.folder).hashes.height
    assert (left(restored), restored.bots(), restored.check().faults) == (([0, 2], 1), [], [])
    restored.load(log, again=True)
    assert left(restored) == ([0, 2], 1)
    Store(tmp_path / "stranger").load(log)
    assert "another key" in zebra("forget", "--as-in", tmp_path / "stranger").err


@pytest.mark.parametrize(
    ("where", "kept"),
    [
        ("query=me", [2, 3]),
        ("time=2025-03-12T09:15:01Z", [0, 2, 3]),
        ([f"ip={PERSON}", "status=4xx"], [0, 1, 3]),
        ([f"ip={PERSON}", "source=b"], [1, 3]),
    ],
)
def test_a_column_that_is_worked_out_holds_for_lines_that_were_never_loaded(store, write, where, kept):
    urls = ["/0?me", "/1?me", "/2?you", "/3"]
    lines = [web_line(url, f"12/Mar/2025:09:15:0{n} +0000", OTHER if n % 2 else PERSON) for n, url in enumerate(urls)]
    lines[2:] = [line.replace(" 200 ", " 404 ") for line in lines[2:]]
    store.load(write([web_line("/9")], "a"))
    assert store.forget(where) == {}
    summary = store.load(log := write([*lines, web_line("/8?me", hours_ahead(1))]), source="b")
    assert (summary.loaded, summary.tally.skips) == (len(kept) + 1, {"forgotten": 4 - len(kept)})
    shutil.copy(log, copy := log.with_name("copy"))
    store.load(copy, source="b")
    paths = sorted(int(url[1]) for (url,) in facts(store, "url"))
    assert (paths, store.check().faults) == ([*kept, 8, 9], [])


def test_a_column_that_is_worked_out_holds_for_every_dataset(store, write):
    store.rules.save(preset("airline"), "test")
    events = [json.dumps({"time": "2025-03-12T09:15:00Z", "score": score}) for score in (1.5, 2.5, 3)]
    store.load(write(events[:1], "first"), dataset="app")
    for where in ("score=2.50", [f"ip={PERSON}", "is_scraper=false"], [f"ip={PERSON}", "success=true"]):
        assert store.forget(where) == {}
    captures = write([captured(ip, 0) for ip in (PERSON, OTHER)], "captures")
    xdr = write([xdr_line(user_ipv4=ip) for ip in (PERSON, OTHER)], "xdr.csv")
    summary = store.load(captures, xdr, write(events[1:], "second"))
    assert (summary.tally.loaded, summary.tally.skips) == ({"capture": 1, "xdr": 1, "app": 1}, {"forgotten": 3})


def test_an_address_and_a_text_must_both_match(store, write):
    store.load(log := write([web_line("/0", ip=PERSON), web_line("/0", ip=OTHER), web_line(f"/1?{PERSON}", ip=OTHER)]))
    for url, left_over in (("/0", 2), (f"/1?{PERSON}", 1)):
        assert store.forget([f"ip={PERSON}", f"url={url}"]) == {"web": 1}
        assert store.load(log, again=True).loaded == left_over
