import json
import subprocess
from threading import Event

import pytest
from support.logs import START_MS, ZEBRA, web_line, xdr_line
from support.stores import prepared

from zebralog import ZebraError

pytestmark = pytest.mark.slow


def at(url, minute=15, day=12, **others):
    return web_line(url, f"{day}/Mar/2025:09:{minute}:00 +0000", **others)


@prepared
def loaded(store, write):
    store.load(
        write([at("/Shop/c", day=13), at("/shop/a", 14, status=404), at("/other", agent="x"), at("/shop/b", 16)])
    )
    store.load(write([xdr_line(host="shop.example", ms=START_MS + 1)], "103_a.csv"))


def found(store, text, **choices):
    return [row.get("url") or row["dataset"] for row in store.search(text, **choices)]


@pytest.mark.parametrize("rows_at_once", [1, 100])
def test_rows_of_every_dataset_in_time_order(loaded, monkeypatch, rows_at_once):
    monkeypatch.setattr("zebralog.query.search._ROWS_AT_ONCE", rows_at_once)
    assert found(loaded, "SHOP") == ["/shop/a", "xdr", "/shop/b", "/Shop/c"]


@pytest.mark.parametrize(
    ("text", "choices", "expected"),
    [
        ("shop", {"since": "2025-03-12 09:15", "until": "2025-03-13"}, ["xdr", "/shop/b"]),
        ("shop", {"limit": 2}, ["/shop/a", "xdr"]),
        ("shop", {"datasets": "xdr"}, ["xdr"]),
        ("", {"where": "path*=/o*"}, ["/other"]),
        ("404", {"datasets": "web"}, ["/shop/a"]),
        ("input.log", {}, []),
        ("%' OR true --", {}, []),
    ],
)
def test_choices(loaded, text, choices, expected):
    assert found(loaded, text, **choices) == expected


def test_a_stores_own_dataset_and_its_lookups(loaded, write):
    declaration = '[columns]\ntime = "timestamp"\ndataset = "string"\n[formats.orders]\nkind = "json"\n'
    write(declaration, "store/datasets/orders.toml")
    loaded.load(write(['{"time": "2025-03-12T09:15:30Z", "dataset": "shop-7"}'], "o.json"), format="orders")
    assert found(loaded, "shop") == ["/shop/a", "xdr", "orders", "/shop/b", "/Shop/c"]
    loaded.import_lookup("towns", write(["dataset,town", "shop-7,Oslo"], "t.csv"), dataset="orders", on="dataset")
    assert [(row["dataset"], row["log_dataset"]) for row in loaded.search("oslo")] == [("orders", "shop-7")]


def test_a_misspelt_column_is_refused(loaded):
    with pytest.raises(ZebraError, match="no column 'stauts'"):
        loaded.search("a", where="stauts=1")


def test_a_broken_dataset_is_named(loaded, write, zebra):
    write("nonsense = 1", "store/datasets/xdr.toml")
    run = zebra("search", "shop", "-o", "json")
    assert (len(run.json), "xdr was not searched" in run.err) == (3, True)


def test_masked_and_escaped_values_are_found_by_their_clear_text(store, write):
    store.load(write([at("/a?password=Hunter2"), at("/b?to=ann%40example.org"), at("/c?q=%E4%B8%AD+x")]))
    for text, path in [("Hunter2", "/a"), ("password=Hunter2", "/a"), ("ann@example.org", "/b"), ("中 x", "/c")]:
        assert [row["path"] for row in store.search(text)] == [path]
    store.folder.key_file.unlink()
    with pytest.warns(UserWarning, match="masked values were not searched"):
        assert found(store, "Hunter2") == []


@pytest.mark.parametrize("output", ["table", "csv", "json"])
def test_text_stays_text(store, write, zebra, output):
    store.load(write([at("/a", agent="red\x1b[31m\x9b\u202e status=500"), at("/b", 16)]))
    run = zebra("search", "", "-o", output, "--limit", 1)
    assert "red" in run.out
    assert not {*"\x1b\x9b\u202e"} & {*run.out}
    assert "cut to its first 1 row;" in run.err


def test_following_gives_each_row_once_through_tidies_and_forgetting(store, write, monkeypatch):
    monkeypatch.setattr("zebralog.query.search._POLL_SECONDS", 0)
    store.load(write([at("/hit/1", 20), at("/hit/2", 21, ip="192.0.2.9")], "1.log"))
    rows = store.search("hit", follow=(stop := Event()))
    assert [next(rows)["url"] for _ in range(2)] == ["/hit/1", "/hit/2"]
    store.load(write([at("/hit/late", 10), at("/miss", 11)], "2.log"))
    assert store.tidy(now=True).merged_files == 2
    assert next(rows)["url"] == "/hit/late"
    store.forget("ip=192.0.2.9")
    store.load(write([at("/hit/old", day=11), at("/hit/3", 30)], "3.log"))
    store.tidy(now=True)
    stop.set()
    assert [row["url"] for row in rows] == ["/hit/old", "/hit/3"]


def test_the_command_follows_another_process(store, write):
    store.load(write([at("/hit/1")], "1.log"))
    with subprocess.Popen([*ZEBRA, "search", "hit", "--follow", "-o", "json"], stdout=subprocess.PIPE) as process:
        try:
            assert json.loads(process.stdout.readline())["url"] == "/hit/1"
            store.load(write([xdr_line(host="hit.example")], "103_a.csv"))
            assert json.loads(process.stdout.readline())["dataset"] == "xdr"
        finally:
            process.terminate()
        assert (process.stdout.read(), process.wait()) == (b"", 0)
