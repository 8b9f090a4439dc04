import csv
import io
import random
from datetime import UTC, datetime

import polars as pl
import pytest
from support.logs import START_MS, rows, web_line, xdr_fields, xdr_line
from support.parsing import load_apart, read

from zebralog import IncompleteLoadError, ZebraError

SECRETS = {
    "imsi": "460001234567890",
    "imei": "3500000000000012",
    "phone": "13800138000",
    "uri": "/secret",
    "referrer": "http://secret/",
    "cookie": "id=secret",
    "title": "secret",
}


VALUES = [
    (
        {},
        "enodeb, duration_ms, app_type_name, app_type_name_en, app_name",
        (515555, 500, "即时通信", "Instant messaging", "微信"),
    ),
    ({"app_type": 99, "app_sub_type": 9}, "app_type_name, app_name", ("99", "9")),
    ({"tac": 65535, "cell_id": 4294967295}, "tac, cell_id, enodeb", (None, None, None)),
    ({"dl_bytes": 65535, "ul_bytes": 4294967295}, "dl_bytes, ul_bytes", (65535, None)),
    ({"dl_bytes": 2**33, "ul_bytes": " 12 "}, "dl_bytes, ul_bytes", (2**33, 12)),
    ({"server_ipv4": "255.255.255.255", "server_ipv6": "2001:db8::9"}, "server_ip", ("2001:db8::9",)),
    ({"host": "WWW.Example.com:80  "}, "host", ("www.example.com:80",)),
    ({"host": " "}, "host", (None,)),
    ({"end_time": ""}, "end_time, duration_ms", (None, None)),
    ({"end_time": START_MS - 1}, "duration_ms", (None,)),
    ({"cookie": 'a="b', "user_agent": '"App'}, "user_agent", ('"App',)),
    *(({"status": status}, "success", (True,)) for status in (100, 399, 10, 15, 32, 38, 48, 55)),
    *(({"status": status}, "success", (False,)) for status in (-1, 0, "", 16, 99, 400, 65535)),
    *(({"interrupt": code}, "success", (code != 1,)) for code in (1, "", 255)),
    ({"uri": "/a|1|2", "user_agent": "App", "interrupt": 1}, "user_agent, interrupt, action", ("App", 1, 3)),
    ({"cookie": "a|b", "content_type": "text/html"}, "content_type, action, result", ("text/html", 3, 1)),
    ({"uri": "/a|b|c", "online_host": "", "user_agent": "App"}, "user_agent, action", (None, 3)),
    ({"width": 76}, "interrupt, action, result", (0, 3, 1)),
    ({"width": 80}, "interrupt, action, result", (0, 3, 1)),
    ({"width": 76, "uri": "a|b"}, "interrupt, action, result", (0, 3, 1)),
]


@pytest.mark.parametrize("alone", [True, False])
def test_values(store, write, alone):
    files = {
        n: [xdr_line(**given), *[xdr_line(width=76 if given.get("width") == 76 else 77)] * (0 if alone else 3)]
        for n, (given, _, _) in enumerate(VALUES)
    }
    load_apart(store, write, files)
    found = store.sql("FROM xdr WHERE line_number = 1")
    for n, (given, columns, expected) in enumerate(VALUES):
        assert found.filter(source=str(n)).select(columns.split(", ")).rows() == [expected], given


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        (xdr_line(dl_bytes="12x"), "dl_bytes is not a valid number"),
        (xdr_line(ul_bytes=-5), "ul_bytes is not a valid number"),
        (xdr_line(ul_bytes="9" * 30), "ul_bytes is not a valid number"),
        (xdr_line(tac=3_000_000_000), "tac is not a valid number"),
        (xdr_line(start_time=""), "start_time is not a valid time"),
        (xdr_line(start_time=START_MS * 1000), "start_time is not a valid time"),
        (xdr_line(end_time="soon"), "end_time is not a valid time"),
        (xdr_line(record_type=7), "unknown record type"),
        ("|".join([*xdr_fields()[:44], *xdr_fields()[45:]]), "columns are out of place"),
        ("|".join([*xdr_fields()[:44], "0", *xdr_fields()[44:]]), "columns are out of place"),
        (xdr_line()[:120], "too few columns"),
        (xdr_line()[:-40] + xdr_line(), "two records on one line"),
    ],
)
def test_bad_line_is_rejected(line, reason):
    found = read([xdr_line(), line, xdr_line()])
    assert (found.frame.height, found.rejects) == (2, [(2, reason)])


@pytest.mark.parametrize("separator", [",", "\t", ";"])
@pytest.mark.parametrize("quote", ["", '"'])
def test_other_separators(separator, quote):
    found = read([separator.join(f"{quote}{field}{quote}" for field in xdr_fields())])
    assert found.rows("host, dl_bytes, action") == [("www.example.com", 300, 3)]


@pytest.mark.slow
@pytest.mark.parametrize("neighbour", [xdr_line(), web_line()], ids=["among XDR", "among web lines"])
def test_no_damage_lets_private_columns_into_the_store(store, write, neighbour):
    pick, lines = random.Random(1), []
    for _ in range(1500):
        fields = xdr_fields(**SECRETS | pick.choice([{}, {"uri": "/secret|secret"}, {"cookie": "a=secret|secret"}]))
        at = pick.randrange(len(fields))
        damaged = [
            fields[:at],
            fields[at:],
            fields[:at] + fields,
            fields[:at] + fields[at + 1 :],
            [*fields[:at], "x", *fields[at:]],
        ]
        lines += [neighbour, neighbour, "|".join(pick.choice(damaged))]
    store.load(write(lines))
    held = "".join(pl.read_parquet(file).write_json() for file in store.path.rglob("*.parquet"))
    assert [secret for secret in ("secret", *SECRETS.values()) if secret in held] == []


FEEDS = [
    ("shift = 2", ["a", "b", *xdr_fields()], "shift = 2"),
    ("shift = -1", xdr_fields()[1:], "shift = -1"),
    ('hex = ["tac", "cell_id"]', xdr_fields(tac="2694", cell_id="7DDE329"), "hexadecimal"),
    ('time_unit = "us"', xdr_fields(start_time=START_MS * 1000, end_time=START_MS * 1000 + 500_000), '"us"'),
    ("columns = { tac = 16, cell_id = 15 }", xdr_fields(tac=131982121, cell_id=9876), None),
]


@pytest.mark.slow
@pytest.mark.parametrize(("entry", "fields", "hint"), FEEDS)
def test_feed_is_a_settings_entry(store, write, entry, fields, hint):
    file = write(["|".join(fields)])
    if hint:
        with pytest.raises(IncompleteLoadError, match=hint):
            store.load(file)
    (store.path / "zebra.toml").write_text(f"[xdr.feeds.north]\n{entry}\n")
    store.load(file, *([write([xdr_line()], "usual.csv")] if hint else []))
    expected = (datetime(2025, 3, 12, 9, 15, tzinfo=UTC), 500, 9876, 131982121, 3)
    assert set(rows(store, "time, duration_ms, tac, cell_id, action", "xdr")) == {expected}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("tacs", "cells", "advice", "expected"),
    [
        (["30002"], ["7DDE329"], '["cell_id"]', {(30002, 131982121)}),
        (["753A"], ["131982121"], '["tac"]', {(30010, 131982121)}),
        (["753A"], ["7DDE329"], '["tac", "cell_id"]', {(30010, 131982121)}),
        (["7530", "7531", "753a"], ["256"], '["tac"]', {(30000, 256), (30001, 256), (30010, 256)}),
        (["30002", "30002", "FFFF"], ["7DDE329"], '["cell_id"]', {(30002, 131982121)}),
    ],
)
def test_the_hint_judges_each_id_by_itself(store, write, zebra, tacs, cells, advice, expected):
    file = write([xdr_line(tac=tac, cell_id=cell, user_port=n) for n in range(4) for tac in tacs for cell in cells])
    assert f"with hex = {advice}" in zebra("load", file).err
    (store.path / "zebra.toml").write_text(f"[xdr.feeds.north]\nhex = {advice}\n")
    store.load(file)
    assert set(rows(store, "tac, cell_id", "xdr WHERE tac IS NOT NULL")) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('timezon = "UTC"', "did you mean 'timezone'"),
        ('timezone = "Asia/Shangai"', "did you mean 'Asia/Shanghai'"),
        ("[xdr.feeds.a]\nshfit = 1", "xdr.feeds.a: there is no setting 'shfit'; did you mean 'shift'"),
        ("[xdr.feeds.a]\ncolumns = { cellid = 1 }", "did you mean 'cell_id'"),
        ('[xdr]\nmin_attempts = "many"', "xdr.min_attempts: .* not 'many'"),
        ("[xdr", "not valid TOML"),
    ],
)
def test_bad_settings(store, write, text, message):
    (store.path / "zebra.toml").write_text(text)
    with pytest.raises(ZebraError, match=message):
        store.load(write([xdr_line()]))


def test_record_of_any_separator_in_a_web_log_is_masked(store, write):
    fields, other = xdr_fields(user_agent="Shop HTTP/1.1", **SECRETS), "GET /tiles?at=1,103,1741770900000,2"
    strays = [
        separator.join(fields[:width]) for separator in ("|", "\t", ",", ";", "\x01", '","') for width in (77, 66)
    ]
    load_apart(store, write, {f"{n:02}": [web_line()] * 5 + [stray, other] for n, stray in enumerate(strays)})
    kept = [raw for (raw,) in rows(store, "raw", "rejects")]
    assert [masked for masked in kept if any(secret in masked for secret in SECRETS.values())] == []
    assert kept[1::2] == [other] * len(strays)


@pytest.mark.slow
@pytest.mark.parametrize("width", [76, 77])
@pytest.mark.parametrize("online_host", ["www.example.com", ""])
def test_surplus_bars_in_a_cut_line_leak_nothing(store, write, width, online_host):
    lines = [xdr_line(width=width)] * 3000
    for column in ("uri", "referrer", "cookie"):
        for bars in range(1, 25):
            for pieces in (["zqx"] * bars, ["", "zqx", *["7"] * bars][:bars], ["7", "zqx", *["7"] * bars][:bars]):
                fields = xdr_fields(width, online_host=online_host, **{column: "|".join(["/zqx", *pieces])})
                lines += ["|".join("|".join(fields).split("|")[: width + more]) for more in (-1, 0, 1)]
    random.Random(1).shuffle(lines)
    assert store.load(write([xdr_line(width=width)] * 20_000 + lines)).loaded >= 23_000
    assert "zqx" not in "".join(pl.read_parquet(file).write_json() for file in store.path.rglob("*.parquet"))


@pytest.mark.parametrize("bars", [1, 2, 3, 4])
def test_line_pushed_and_cut_to_the_usual_width_is_rejected(bars):
    line = "|".join(xdr_line(uri="/a" + "|b" * bars).split("|")[:77])
    assert read([xdr_line(), line, xdr_line()]).rejects == [(2, "columns are out of place")]


@pytest.mark.parametrize(
    "given", [{"online_host": "wap.example.com"}, {"result": ""}, {"online_host": "", "action": ""}]
)
def test_unusual_lines_in_place_keep_their_agent(given):
    assert read([xdr_line(user_agent="App", **given)] * 6).rows("user_agent") == [("App",)] * 6


@pytest.mark.parametrize("quoting", [csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
@pytest.mark.parametrize("separator", [",", ";"])
def test_quotes_protect_separators(quoting, separator):
    agent, text = 'Mozilla/5.0 (X11; "a") (KHTML, like Gecko)', io.StringIO()
    fields = xdr_fields(user_agent=agent, content_type="text/html", uri="/a,b;c", online_host="")
    csv.writer(text, delimiter=separator, quoting=quoting).writerow(fields)
    assert read(text.getvalue().encode()).rows("user_agent, content_type, action") == [(agent, "text/html", 3)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("plain", "lettered"),
    [
        ({"cell_id": "7123456"}, {"cell_id": "712345a"}),
        ({"cell_id": "712345678"}, {"cell_id": "71234567A"}),
        ({"tac": "7531"}, {"tac": "753b"}),
        ({"tac": "7531", "cell_id": "7123456"}, {"tac": "753b", "cell_id": "712345a"}),
    ],
)
def test_letters_beyond_the_sample_refuse_the_file(store, write, plain, lettered):
    ids = [lettered if n in (301, 302) else plain for n in range(400)]
    path = write([xdr_line(user_port=n, **each) for n, each in enumerate(ids)])
    copy, good = write(path.read_bytes(), "copy/a.csv"), write([xdr_line(user_port=400)], "good.csv")
    with pytest.raises(IncompleteLoadError, match=f"writes {' and '.join(plain)} in hexadecimal") as raised:
        store.load(path, copy, good)
    assert (raised.value.summary.read, store.sql("SELECT user_port FROM xdr").rows()) == (1, [(400,)])
    assert store.check().faults == []
    store.folder.settings_file.write_text(f"[xdr.feeds.north]\nhex = {list(plain)}\n")
    store.load(path, format="north")
    found = store.sql(f"SELECT {', '.join(plain)} FROM xdr WHERE user_port < 400 ORDER BY user_port").rows()
    assert found == [tuple(int(text, 16) for text in each.values()) for each in ids]


def test_a_format_that_was_named_keeps_the_file_and_tells_of_its_letters(store, write):
    path = write([xdr_line(user_port=n, tac="753b" if n in (301, 302) else "7531") for n in range(400)])
    with pytest.raises(IncompleteLoadError, match="before this showed are wrong") as raised:
        store.load(path, format="xdr")
    assert raised.value.summary.loaded == 398
