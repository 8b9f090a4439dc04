"""What a web format logs besides the usual fields."""

import json

import pytest
from support.logs import rows

from zebralog import ZebraError

pytestmark = pytest.mark.slow

FORMAT = '$time_iso8601 "$request" "$upstream_response_time" "$upstream_status" $queue_ms'


def record(**keys):
    return json.dumps({"time": "2025-03-12T09:15:00Z", "request": "GET /a HTTP/1.1", "status": 200} | keys)


def declare(store, text):
    (store.path / "datasets").mkdir(exist_ok=True)
    (store.path / "datasets" / "web.toml").write_text(text)


def test_numbers_compare_as_numbers_and_keep_their_text(store, write):
    expected = [
        ("10.5", "200", "10.5", 10.5, 200),
        ("0.010, 0.020", "502, 200", "007", 0.03, 200),
        ("3.0 : -, 3.0", "404 : -", "4", 6, None),
        ("soon, 7", "2.5", "n/a", None, None),
        ("nan", "0x10", "-", None, None),
    ]
    lines = [f'2025-03-12T09:15:00Z "GET / HTTP/1.1" "{a}" "{b}" {c}' for a, b, c, *_ in [*expected, "---"]]
    store.load(write(lines), log_format=FORMAT)
    assert rows(store, "upstream_status", "web")[1] == ("502, 200",)
    declare(store, '[columns]\nupstream_status = "integer"')
    columns = "upstream_response_time__text, upstream_status__text, upstream_response_time, upstream_status"
    assert rows(store, columns, "web") == [
        (None, None, 10.5, 200),
        *((a, b, d, e) for a, b, _, d, e in expected[1:]),
        (None,) * 4,
    ]
    for condition in ("upstream_response_time>5", "queue_ms>5"):
        assert store.report("web", "overview", where=condition)["requests"].item() == 2
    assert rows(store, "queue_ms", "web")[1] == ("007",)
    declare(store, '[columns]\nqueue_ms = "long"\nupstream_status = "integer[]"\nlater = "boolean"')
    store.load(write([record(queue_ms=3, later=True)], "later.log"))
    found = rows(store, "queue_ms, queue_ms__text, upstream_status, later", "web")
    assert [found[0], found[1], found[-1]] == [
        (None, "10.5", [200], None),
        (7, "007", [502, 200], None),
        (3, None, None, True),
    ]


def test_a_declared_column_is_there_before_it_is_loaded_and_is_masked(store, write):
    declare(store, '[columns]\nwait = "double"\nnote = "string"\n[measures.wait_ms]\nsql = "avg(wait)"')
    store.load(write([record()]))
    assert store.report("web", "overview", measures="wait_ms").rows() == [(None,)]
    store.load(write([record(wait=2, note="password=hunter2")], "second.log"))
    assert store.report("web", "overview", measures="wait_ms").rows() == [(2,)]
    assert "hunter2" not in rows(store, "note", "web")[1][0]


def test_json_keeps_its_other_keys_masked(store, write):
    usual = {
        "Cache-Status": "HIT",
        "code": "007",
        "country": "x",
        "id": 12345678901234567891,
        "http_cookie": "s=hunter2",
    }
    sizes = {"body_bytes_sent": 5, "bytes_sent": 90}
    rare = {"headers": {"x-made-up": "1", "Authorization": "Basic hunter2"}, "injected": "yes", "code": ["a"]}
    store.load(write([record(**usual, **sizes)] * 2 + [record(**usual | sizes | rare)]))
    found = rows(store, "cache_status, code, log_country, id, bytes, bytes_sent, other_fields", "web")
    assert found[0] == ("HIT", "007", "x", "12345678901234567891", 5, 90, None)
    others = json.loads(found[2][-1])
    assert (others["injected"], others["code"], others["headers"]["x-made-up"]) == ("yes", ["a"], "1")
    stored = store.sql("FROM stored.web")
    assert "hunter2" not in str(stored.rows())
    assert not [name for name in stored.columns if "made" in name or "injected" in name]


def test_too_many_keys_are_refused(store, write):
    with pytest.raises(ZebraError, match=r"(?s)1,000.*datasets/web\.toml whose `keys`"):
        store.load(write([record(**{f"k{n}": n for n in range(1000)})]))
    assert store.load(write([record(a=1)], "small.log")).loaded == 1
