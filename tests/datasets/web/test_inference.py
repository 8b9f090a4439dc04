"""Home-made variations of combined, written from requests whose values the test knows."""

import random
import re
import shlex

import pytest
from support.logs import rows, web_line
from support.parsing import read

from zebralog import IncompleteLoadError
from zebralog.formats.inference import infer

AGENTS = ["Mozilla/5.0 (X11; Linux x86_64; rv:135.0) Gecko/20100101 Firefox/135.0", "curl/8.5.0", "Shop app/2", "-"]
COLUMNS = ["ip", "url", "status", "bytes", "referrer", "user_agent", "host", "forwarded_for", "duration_ms", "user"]
START = '{ip} - {user} [{time}] "GET {url} HTTP/1.1"'
HEADERS = '"{referrer}" "{user_agent}"'


def requests(count=40):
    pick = random.Random(1)
    for number in range(count):
        page, status, ms = pick.randrange(6), pick.choice([200, 200, 200, 304, 404]), pick.randrange(2, 900)
        yield {
            "ip": pick.choice([f"192.0.2.{number}", f"2001:db8::{number + 1:x}"]),
            "user": pick.choice(["-", "-", "mei"]),
            "time": f"03/Mar/2025:10:15:{number:02} +0000",
            "iso": f"2025-03-03T10:15:{number:02}+00:00",
            "url": f"/p/{page}?a=1",
            "status": status,
            "bytes": 0 if status == 304 else 1000 + page * 731,
            "referrer": "junk" if number == 7 else pick.choice(["-", "https://example.org/"]),
            "user_agent": "' OR 1=1" if number == 9 else pick.choice(AGENTS[:1] * 3 + AGENTS),
            "host": pick.choice(["shop.example.com", "example.com"]),
            "forwarded_for": pick.choice(["-", "203.0.113.5", "203.0.113.6, 10.0.0.1"]),
            "duration_ms": ms,
            "seconds": f"{ms / 1000:.3f}",
            "upstream": f"{(ms - 1) / 1000:.3f}",
            "micros": ms * 1000 + number,
        }


@pytest.mark.parametrize(
    "design",
    [
        START + ' {status} {bytes} "{user_agent}" "{referrer}"',
        START + ' {status} {bytes} "{user_agent}"',
        START + " {bytes} {status} " + HEADERS,
        START + " {status} {micros} {bytes} " + HEADERS,
        START + " {status} {bytes} {micros} " + HEADERS,
        START + " {status} " + HEADERS + " {micros}",
        START + ' {status} {bytes} "{forwarded_for}" ' + HEADERS + " {upstream} {seconds}",
        START + " {status} {bytes} " + HEADERS + ' "{host}" "{forwarded_for}" {seconds}',
        "{forwarded_for} " + START + " {status} {bytes} " + HEADERS,
        "[{iso}] {host} {ip} GET {url} {status} {bytes} {duration_ms}ms " + HEADERS,
        "{ip}\t{iso}\t{host}\tGET {url} HTTP/1.1\t{status}\t{bytes}\t{seconds}\t{referrer}\t{user_agent}",
        "{time}|{ip}|{forwarded_for}|GET|{url}|{status}|{bytes}|{user_agent}|{referrer}",
        "{ip} | {time} | GET {url} HTTP/1.1 | {status} | {bytes} | {referrer} | {user_agent} | {seconds}",
        '{ip} [{time}] "GET {url} HTTP/1.1" urt={upstream} rt={seconds} size={bytes} status={status} ua="{user_agent}"',
        "Mar  3 10:15:02 web1 nginx: " + START + " {status} {bytes} {host} " + HEADERS,
        START + " {status} {bytes} " + HEADERS + " - {duration_ms}.000 ms",
        "{iso} {ip} GET {url} {status} {bytes} - {duration_ms}.000 ms",
        '{ip} [{time}] "GET {url} HTTP/1.1" status={status} bytes_sent={micros} body_bytes_sent={bytes}',
        '{ip} [{time}] "GET {url} HTTP/1.1" status={status} bytes_sent={bytes} request_time={micros}',
    ],
)
def test_each_field_is_told_wherever_it_stands(design):
    logged = set(re.findall(r"\{(\w+)", design.replace("seconds", "duration_ms")))
    found = read([design.format(**each) for each in requests()])
    assert found.format == "inferred"
    expected = [
        tuple(each[key] if key in logged and each[key] != "-" else None for key in COLUMNS) for each in requests()
    ]
    assert found.frame.select(COLUMNS).rows() == expected


def test_further_milliseconds_are_never_seconds():
    assert read([f"{web_line()} 1.000 ms 12.345 ms"]).rows("duration_ms") == [(None,)]


def test_a_request_without_a_response_time_is_kept():
    found = read([f"{web_line()} {time} ms" for time in ("2.500", "-", "3.500")])
    assert found.rows("duration_ms") == [(2.5,), (None,), (3.5,)]


def test_a_variable_does_not_hide_is_stream(store, write):
    log = write(["1741770900.000 /a 101 no"])
    store.load(log, log_format="$msec $request_uri $status $is_stream")
    assert rows(store, "is_stream, log_is_stream", "web") == [(True, "no")]


def test_the_kernel_cuts_an_inferred_format():
    design = START + " {status} {bytes} {host} {micros} " + HEADERS
    assert infer(tuple(design.format(**each) for each in requests())).shape.fields


def test_junk_from_clients_leaves_a_log_combined():
    found = read([web_line(referrer="${jndi:x}", agent="192.0.2.9"), web_line(), web_line()])
    assert (found.format, found.frame.height) == ("combined", 3)


def test_a_variation_may_begin_in_the_middle_of_a_file():
    design = START + " {status} {bytes} {host} " + HEADERS
    hosts = read([web_line()] * 60 + [design.format(**each) for each in requests()]).frame["host"]
    assert (len(hosts), hosts.count()) == (100, 40)


@pytest.mark.slow
@pytest.mark.parametrize("start", ["", "TLSv1.3 "])
def test_the_summary_names_unread_fields_and_how_to_keep_them(store, write, start):
    log = write([f"{start}{web_line()} 1234 cache=HIT"])
    (note,) = store.load(log).notes
    assert re.search(r"field 1[01] \(number\), field 1[12] \(cache=\)", note)
    store.load(log, again=True, log_format=shlex.split(note.partition("--log-format")[2])[0])
    assert rows(store, "field_11" if start else "field_10", "web") == [("1234",)]


def test_a_refusal_proposes_a_format_that_reads_the_line(zebra, write):
    log = write([web_line("/a?token=hunter2").replace(" 512 ", " 512 37 ") + " it's;$(x)"])
    run = zebra("load", log)
    assert run.code == 1
    assert "the closest is combined, but fields 7 and 8 could each be the size" in run.err
    assert ('"GET /a?token=' in run.err, "hunter2" in run.err, "$(x)" in run.err) == (True, False, False)
    assert "1 loaded" in zebra("load", log, *shlex.split(re.search("--log-format '.*", run.err)[0])).err


def test_a_named_format_is_believed(store, write):
    log = write([web_line(ip="2025-03-03", agent="-")])
    with pytest.raises(IncompleteLoadError, match="unknown format"):
        store.load(log)
    assert store.load(log, format="combined").loaded == 1


def test_a_file_that_gives_no_row_fails_the_load(store, write):
    bad = web_line(time="33/Mar/2025:10:15:00 +0000")
    with pytest.raises(IncompleteLoadError, match=r"bad\.log: gave no row") as caught:
        store.load(write([bad], "bad.log"), write([web_line()], "good.log"))
    assert (caught.value.summary.loaded, len(caught.value.summary.problems)) == (1, 1)
    assert store.load(
        write([web_line(), bad], "good.log"), write(["#Fields: date time cs-uri-stem"], "iis.log")
    ).rejected


def test_text_that_nearly_fits_a_kind_does_not_stall_detection():
    assert read([web_line(agent="a" + ", " * 500 + "b") + " 7"]).frame.height == 1
