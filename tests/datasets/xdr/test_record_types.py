"""The lines here are written out from the specification's order, and owe nothing to the parser's positions."""

import random
import shutil

import polars as pl
import pytest
from support.logs import rows
from support.parsing import read
from support.tiers import exhaustive

from zebralog import IncompleteLoadError, ZebraError

pytestmark = pytest.mark.slow


START = 1_741_770_900_000
COMMON = (
    "275|010|11|1|{rat}|460001234567890|3500000000000012|13800138000|1|100.64.0.1|100.64.0.2|2152|2152|7|8|{tac}|{cell}|"
    "{apn}|{type}|{start}|{end}|1|1|9||0|{user}||{port}|0|198.51.100.53||53|70|120|4|2|0|0|1|0|200|30|0|0|20|221|12600|"
    "1260|1|0|1"
)
USUAL = {"rat": 6, "tac": 9876, "cell": 131982121, "apn": "CMNET", "user": "10.0.0.1", "port": 1}
IPHONE = "Mozilla/5.0 (iPhone; CPU iPhone OS 17_5 like Mac OS X) AppleWebKit/605.1.15 Mobile/15E148"


def line(type, tail="", start=START, **values):
    return COMMON.format(**USUAL | {"type": type, "start": start, "end": start + 40} | values) + tail


def dns(name="www.example.com", answer="192.0.2.9", rcode=0, **values):
    return line(101, f"|{name}|{answer}|{rcode}|1|2|3|4", **values)


def http(agent="", result=0, **values):
    return line(103, f"|3|6|200|150|221|255|a.example|/x|a.example|{agent}||||0|0|0|0|||3|{result}|525|0|0", **values)


def mail(**values):
    return line(105, "|1|0|secret@example.com|secret subject", **values)


def mixed(numbers):
    return [(http, dns, mail)[n % 3](port=n, start=START + n * 1000) for n in numbers]


def ports(store):
    tables = ("xdr", "xdr_dns", "xdr_flow")
    return [
        *store.sql(
            "SELECT " + ", ".join(f"(SELECT list_sort(list(user_port)) FROM {table}) AS {table}" for table in tables)
        ).row(0)
    ]


def on_disk(store):
    return "".join(pl.read_parquet(file).write_json() for file in store.path.rglob("*.parquet"))


def declare(store, name, text):
    (store.path / "datasets").mkdir(exist_ok=True)
    (store.path / f"datasets/{name}.toml").write_text(text)


@pytest.mark.parametrize("separator", exhaustive(["|", ",", "\t", '","'], usual=["|", '","']))
def test_one_file_feeds_three_datasets(store, write, zebra, separator):
    lines = [dns(), http(), "", mail(), line(100), dns(rcode="x"), line(110)[:150], dns() + dns(), dns() + "|more"]
    quote = '"' * ('"' in separator)
    summary = store.load(write([each and quote + each.replace("|", separator) + quote for each in lines]))
    assert (summary.read, summary.tally.loaded) == (9, {"xdr": 1, "xdr_dns": 2, "xdr_flow": 2})
    columns = "domain, answer_ip, rcode, request_count, additional_count, resolver, duration_ms, app_name, apn, rat"
    expected = ("www.example.com", "192.0.2.9", 0, 1, 4, "198.51.100.53", 40, "微信", "CMNET", 6)
    assert rows(store, columns, "xdr_dns")[0] == expected
    assert rows(store, "line_number, record_type_name, dl_bytes", "xdr_flow") == [(4, "mail", 120), (5, "general", 120)]
    assert rows(store, "reason", "rejects")[:2] == [("rcode is not a valid number",), ("too few columns",)]
    assert [each for each in ("secret", "460001234567890", "13800138000") if each in on_disk(store)] == []
    assert zebra("status", "--check").code == 0


def test_dns_reports(store, write, zebra):
    lines = [dns("A.example."), dns("a.example", port=2), dns("a.example", "", 3), dns("b", "255.255.255.255", 255)]
    store.load(write(lines))
    store.import_lookup("cells", write(["cell_id,cell_name", "131982121,North"], "cells.csv"))

    def report(name, *columns):
        return [tuple(row[key] for key in columns) for row in zebra("report", "xdr_dns", name, "-o", "json").json]

    assert report("domains", "domain", "queries", "failures") == [("a.example", 3, 1), ("b", 1, 1)]
    assert report("cells", "cell_name", "success_rate", "response_delay_ms") == [("North", 0.5, 40)]
    assert {*report("rcodes", "rcode_name")} == {("NOERROR",), ("NXDOMAIN",), ("no response",)}


def test_a_store_of_dns_alone_loads_on_and_misses_its_table(store, write):
    for port in (1, 2):
        store.load(write([dns(port=port)], f"{port}.csv"))
    assert {held.dataset: held.sources for held in store.status().holdings if held.sources} == {"xdr_dns": 2}
    shutil.rmtree(store.path / "tables/xdr_dns")
    with pytest.raises(ZebraError, match="table was deleted"):
        store.load(write([dns(port=3)]))


def test_copies_parts_and_again_store_each_record_once(store, write, zebra):
    store.load(write(mixed(range(60)), "a.csv"))
    later = store.load(write(mixed(range(30, 90)), "b.csv"))
    assert [time.second for time in later.tally.spans["xdr_dns"]] == [1, 28]
    store.load(write(mixed(range(1, 90, 3)), "only-dns.csv"))
    store.load(write(mixed(random.Random(1).sample(range(90), 90)), "shuffled.csv"))
    store.load(write(mixed(range(60)), "a.csv"), again=True)
    assert ports(store) == [list(range(first, 90, 3)) for first in range(3)]
    assert zebra("status", "--check").code == 0


def test_the_forgotten_stay_out_of_every_type_and_addresses_are_cut(store, write):
    lines = [make(user=user) for make in (http, dns, mail) for user in ("10.0.0.1", "10.0.1.2")]
    store.load(file := write(lines))
    store.forget(["ip=10.0.0.1"])
    store.folder.settings_file.write_text('timezone = "UTC"\nanonymize = true')
    assert store.load(file, again=True).tally.skips == {"forgotten": 3}
    assert [rows(store, "user_ip", view) for view in ("xdr", "xdr_dns", "xdr_flow")] == [[("10.0.1.0",)]] * 3


def test_a_feeds_settings_apply_to_every_type(store, write):
    file = write([f"x|y|{make(start=START * 1000, cell='A1B2C3D4E', tac='10000A')}" for make in (http, dns, mail)])
    with pytest.raises(IncompleteLoadError):
        store.load(file)
    store.folder.settings_file.write_text(
        'timezone = "UTC"\n[xdr.feeds.north]\nshift = 2\ntime_unit = "us"\nhex = ["tac", "cell_id"]\n'
        'columns = { "xdr_dns.answer_count" = 60 }'
    )
    store.load(file, write([http(port=2)], "usual.csv"))
    for view in ("xdr", "xdr_dns", "xdr_flow"):
        assert rows(store, "epoch_ms(time), cell_id, tac, rat", view)[0] == (START, 0xA1B2C3D4E, 0x10000A, 6)
    assert rows(store, "domain, answer_count", "xdr_dns") == [("www.example.com", 4)]
    assert rows(store, "cell_id", "xdr")[1] == (131982121,)


@pytest.mark.parametrize(("make", "view"), [(http, "xdr"), (dns, "xdr_dns")])
def test_5g_ids(store, write, make, view):
    cell = 1_500_000 * 4096 + 7
    absent = [make(cell=2**bits - 1, tac=2**24 - 1) for bits in (36, 40, 64)]
    assert store.load(write([make(cell=cell, tac=1_300_000), make(), *absent, make(cell=2**36)])).rejected == 1
    store.import_lookup("cells", write(["cell_id,cell_name", f"{cell},Tower"], "cells.csv"))
    assert rows(store, "cell_id, tac, enodeb, gnodeb, cell_name", view) == [
        (cell, 1_300_000, None, 1_500_000, "Tower"),
        (131982121, 9876, 515555, None, None),
        *[(None,) * 5] * 3,
    ]


def test_devices_access_and_the_sides_of_a_delay(store, write, zebra):
    store.load(write([http(IPHONE), http(result=1, rat=255, apn="460001234567890"), http(result="", rat="x", apn="")]))
    assert rows(store, "device, os, rat, apn", "xdr") == [("mobile", "iOS", 6, "CMNET"), *[(None,) * 4] * 2]
    names = "completion_rate,server_delay_ms,radio_delay_ms,radio_delay_share,server_rtt_ms,radio_rtt_ms"
    (found,) = zebra("report", "xdr", "overview", "--measure", names, "-o", "json").json
    assert [*found.values()] == [0.5, 350, 50, 0.125, 200, 30]


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([0, 1, 1, 2], [True, False, False, False]),
        ([1, 2, 3], [True, False, False]),
        ([1] * 10, [True] * 10),
        ([1, 2], [None] * 2),
        ([0, *[1] * 30], [False, *[True] * 30]),
        ([1] * 130 + [0] * 7 + [1], [False] * 130 + [True] * 7 + [False]),
    ],
)
def test_a_feed_counts_its_results_from_0_or_from_1(results, expected):
    found = read([http(result=result, port=n) for n, result in enumerate(results)])
    assert [completed for (completed,) in found.rows("completed")] == expected


def test_the_completed_result_may_be_named(store, write):
    store.load(write([http(result=1), http(result=2)]))
    rates = (
        store.report("xdr", "overview", measures="completion_rate", settings=given)
        for given in ({}, {"completed_result": 1})
    )
    assert [each["completion_rate"].item() for each in rates] == [None, 0.5]


OWN = """
[records]
of = "xdr"
types = [105]
fields.outcome = { at = 53, bytes = 1 }
[columns]
outcome = "integer"
"""


def test_a_store_declares_a_record_type_of_its_own(store, write):
    declare(store, "mail", OWN)
    assert store.load(write([mail(), line(100)])).tally.loaded == {"mail": 1, "xdr_flow": 1}
    assert rows(store, "outcome, app_name, enodeb", "mail") == [(0, "微信", 515555)]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('"xdr"', '"xrd"', "records.of"), ("105", "103", "records.types"), ("s.outcome", "s.outcom", "needs a column")],
)
def test_a_faulty_declaration_names_its_key(store, old, new, message):
    declare(store, "mail", OWN.replace(old, new))
    with pytest.raises(ZebraError, match=message):
        store.datasets.named("mail")


def test_a_broken_declaration_stops_only_its_own_records(store, write):
    declare(store, "xdr_dns", "colums = 1")
    assert store.load(write([http(), dns(), mail()])).loaded == 2
    assert rows(store, "reason", "rejects") == [("its record type's declaration is broken",)]


def test_a_cluster_loads_and_reports_them(store, write, dask):
    store.load(write(mixed(range(90))), cluster=dask.address)
    assert ports(store) == [list(range(first, 90, 3)) for first in range(3)]
    assert store.report("xdr_dns", "apps", cluster=dask.address)["app_type_name", "queries"].rows() == [
        ("即时通信", 30)
    ]
