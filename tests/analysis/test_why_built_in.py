"""What the built-in declarations add to `why`, on made-up faults."""

import random

import pytest
from support.logs import START_MS, web_line, xdr_line

from zebralog.core.errors import UsageError

SPAN = {"since": "2025-03-12 09:30", "until": "2025-03-12 09:45"}  # the second quarter hour of each log


def xdr_records(fault):
    """Each of four sites has a server of its own, and each site of the network has two cells."""
    rng = random.Random(3)
    for second in range(1800):
        site = rng.randrange(4)
        record = {
            "host": f"site{site}.example",
            "server_ipv4": f"198.51.100.{site}",
            "cell_id": 256 * rng.randrange(1, 4) + rng.randrange(2),
            "user_ipv4": f"10.0.0.{rng.randrange(200)}",
            "status": 200 if rng.random() < 0.97 else 502,
            "tcp_ack_ms": rng.randrange(20, 60),
            "first_response_ms": rng.randrange(50, 150),
        }
        yield xdr_line(ms=START_MS + second * 1000, **record | (fault(record) if second >= 900 else {}))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "measure", "where", "said"),
    [
        (
            lambda record: {"status": 503} if record["host"] == "site3.example" else {},
            "success_rate",
            {"server_ip": "198.51.100.3"},
            "to 0.0% where server_ip = 198.51.100.3 (host = site3.example); that is ",
        ),
        (
            lambda record: {"tcp_ack_ms": 900} if record["cell_id"] == 513 else {},
            "response_delay_ms",
            {"cell_id": 513},
            "to 900 ms, while server delay stayed near ",
        ),
        (
            lambda record: {"first_response_ms": 900} if record["cell_id"] // 256 == 2 else {},
            "response_delay_ms",
            {"enodeb": 2},
            "to 900 ms, while radio delay stayed near ",
        ),
    ],
)
def test_xdr(store, write, fault, measure, where, said):
    store.load(write([*xdr_records(fault)]))
    (cause,) = store.why("xdr", measure, **SPAN)
    assert cause["where"] == where
    assert said in cause["sentence"]


def test_a_measure_of_a_funnel_is_refused(store):
    with pytest.raises(UsageError, match="share_of_first cannot be split"):
        store.why("web", "share_of_first")


@pytest.mark.slow
def test_web_tells_the_error_patterns_that_rose(store, write):
    rng, requests, errors = random.Random(3), [], []
    for second in range(1800):
        clock = f"09:{15 + second // 60}:{second % 60:02}"
        url = rng.choice(["/", "/about", f"/orders/{second}"])
        fails = url.startswith("/orders") and second >= 1200
        requests.append(web_line(url, f"12/Mar/2025:{clock} +0000", f"192.0.2.{second % 50}", 502 if fails else 200))
        message = "connect() failed while connecting to upstream" if fails else "an upstream response is buffered"
        errors += [f"2025/03/12 {clock} [error] 7#7: *{second} {message}"] * (fails or second % 20 == 0)
    store.load(write(requests, "access.log"), write(errors, "error.log"))
    (cause,) = store.why("web", "error_rate", **SPAN)
    assert (cause["where"], f"{cause['start']:%R}") == ({"route": "/orders/:id"}, "09:35")
    assert "the pattern “connect() failed while connecting to upstream” rose from 0 to " in cause["sentence"]
    assert "buffered" not in cause["sentence"]


def test_a_named_cell_is_told_without_its_serial_number(store, write, tmp_path):
    def line(day, cell, n):
        return xdr_line(ms=START_MS + day * 86_400_000 + n * 1000, cell_id=cell, status=502 if day * cell == 9 else 200)

    store.load(write([line(day, cell, n) for day in range(4) for cell in (1, 2, 3) for n in range(50)]))
    (table := tmp_path / "cells.csv").write_text("序号,ECI,小区名称\n7,1,东站\n8,2,机场\n9,3,老街\n", "utf-8")
    store.import_lookup("cells", table)
    assert "cell_id = 3（cell_name = 老街）的成功率" in store.why("xdr", "success_rate", language="zh")[0]["sentence"]
