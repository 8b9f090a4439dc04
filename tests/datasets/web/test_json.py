"""Units and meanings of JSON keys."""

import json
from datetime import UTC, datetime

import pytest
from support.logs import web_line
from support.parsing import read
from support.web_formats import DECLARATIONS

from zebralog import ZebraError

BASE = {"time": "2025-03-03T10:15:00Z", "url": "/a", "status": 200}


def sample(name):
    return json.loads(DECLARATIONS[name]["samples"][0]["line"])


def each_alone(records, columns):
    return [row for record in records for row in read([json.dumps(record)]).rows(columns)]


def test_a_duration_counts_only_in_a_known_unit():
    cases = [
        ({"request_time": 0.25}, 250),
        ({"request_time": 250}, None),
        ({"request_time": "1740996900250"}, None),
        ({"response_time": 12.345}, None),
        ({"response_time": "0.250", "upstream_addr": "-"}, 250),
        ({"responseTime": 12}, None),
        ({"duration": 0.25, "upstream_addr": "-"}, None),
        ({"latency": "0.05s"}, 50),
        ({"response_time": "12ms"}, 12),
        ({"duration_ms": 12}, 12),
        ({"duration_us": 1500}, 1.5),
        ({"duration_ns": 1500000}, 1.5),
    ]
    found = each_alone([BASE | keys for keys, _ in cases], "duration_ms")
    assert found == [(expected,) for _, expected in cases]


def test_a_key_is_read_only_if_its_values_are_what_the_column_means():
    cases = [
        ({"client": "mobile-app", "ip": "192.0.2.7"}, {"ip": "192.0.2.7"}),
        ({"status": "ok", "status_code": 201, "size": "large", "protocol": "https"}, {"status": 201}),
        ({"method": "getUser", "query": "SELECT 1", "request": "7f3a9c"}, {}),
        ({"url": None, "path": "/var/log/nginx/access.log", "request": "/a"}, {}),
        ({"host": "10.0.0.9"}, {}),
        ({"host": "192.0.2.7", "user-identifier": "-"}, {"ip": "192.0.2.7"}),
        ({"host": {"name": "web1"}, "agent": {"type": "filebeat"}}, {}),
        ({"source_type": "file", "host": "shipper-1", "timestamp": "2025-03-03T10:15:09Z"}, {}),
        ({"ecs": {"version": "8.0.0"}, "@timestamp": "2025-03-03T10:15:09Z"}, {}),
        ({"date": "2025-03-03", "time": "10:15:00"}, {}),
        ({"time": 0.25, "ts": 1740996900}, {}),
    ]
    usual = dict.fromkeys(["ip", "host", "method", "protocol", "bytes", "user_agent"])
    usual |= {"url": "/a", "status": 200, "time": datetime(2025, 3, 3, 10, 15, tzinfo=UTC)}
    found = each_alone([BASE | keys for keys, _ in cases], ", ".join(usual))
    assert found == [tuple((usual | expected).values()) for _, expected in cases]


def test_a_log_of_something_else_is_refused(store, write):
    with pytest.raises(ZebraError):
        store.load(write([json.dumps({"time": "2025-03-03T10:15:00Z", "path": "photos/a.png", "status": 1})]))


def test_the_line_is_believed_before_what_a_shipper_made_of_it():
    record = BASE | {"host": "shipper-1", "message": web_line("/b", ip="192.0.2.7")}
    assert each_alone([record], "ip, host, url") == [("192.0.2.7", None, "/b")]


def test_cloudflare_has_no_duration_between_whole_seconds():
    times = [(1740996900, 1740996901), ("2025-03-03T10:15:00Z", "2025-03-03T10:15:01Z")]
    times += [("2025-03-03T10:15:00Z", "2025-03-03T10:15:00.25Z")]
    records = [sample("cloudflare") | {"EdgeStartTimestamp": start, "EdgeEndTimestamp": end} for start, end in times]
    assert each_alone(records, "duration_ms") == [(None,), (None,), (250,)]


def test_azures_two_gateways_in_one_file():
    found = read([json.dumps(sample(name)) for name in ("azure-gateway", "azure-gateway-v1", "azure-gateway")])
    assert found.rows("duration_ms") == [(2000,), (42,), (2000,)]


def test_akamais_home_page():
    records = [sample("akamai") | {"reqPath": path, "queryStr": "-"} for path in ("-", "/", "-a")]
    assert each_alone(records, "url") == [("/",), ("/",), ("/-a",)]
