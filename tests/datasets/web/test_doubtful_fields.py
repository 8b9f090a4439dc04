"""Fields that look like a column's and may be something else, and formats that are edited while a log grows."""

import json
import random

import pytest
from support.logs import rows, web_line
from support.parsing import load_apart, read

from zebralog import IncompleteLoadError
from zebralog.core.settings import Settings
from zebralog.datasets.web.formats import formats

START = '{ip} - - [03/Mar/2025:10:15:{second:02} +0000] "GET {url} HTTP/1.1"'
HEADERS = ' "{referrer}" "{user_agent}"'
COMMON = START + " {status} {bytes}"
COMBINED = COMMON + HEADERS
COLUMNS = ["ip", "url", "status", "bytes", "referrer", "user_agent", "host", "forwarded_for", "duration_ms"]


def requests(first=0, stop=40):
    for number in range(first, stop):
        pick = random.Random(number)
        page, status, ms = pick.randrange(6), pick.choice([200, 200, 200, 304, 404]), pick.randrange(2, 300)
        yield {
            "ip": f"192.0.2.{number}",
            "second": number % 60,
            "url": f"/p/{page}",
            "status": status,
            "bytes": 0 if status == 304 else 1000 + page * 731,
            "referrer": pick.choice(["-", "https://example.org/"]),
            "user_agent": pick.choice(["Mozilla/5.0 (X11) Firefox/135.0", "curl/8.5.0", "curl/8.5.0", "-"]),
            "host": "shop.example.com",
            "forwarded_for": f"203.0.113.{number}",
            "duration_ms": ms,
            "ms": ms,
            "fine_ms": f"{ms / 7:.3f}",
            "quick_ms": f"{0.2 + ms / 500:.3f}",
            "seconds": f"{ms / 1000:.3f}",
        }


def written(design, *span):
    """The lines, and the rows that they stand for."""
    logged = design.replace("{seconds}", "{duration_ms}")
    return [design.format(**each) for each in requests(*span)], [
        tuple(each[key] if f"{{{key}}}" in logged and each[key] != "-" else None for key in COLUMNS)
        for each in requests(*span)
    ]


def values(found):
    return found.frame.select(COLUMNS).rows()


@pytest.mark.parametrize(
    "design",
    [
        START + " {status} {ms} {bytes}",
        START + " {status} {bytes} {ms}",
        START + " {status} 443 {bytes}",
        START + " {status} 443",
        START + " {status} 443" + HEADERS,
        START + " {status} {ms}" + HEADERS + " {bytes}",
        COMBINED + " {fine_ms}",
        COMBINED + " {quick_ms}",
        COMMON + " {host} {fine_ms}" + HEADERS,
        COMBINED + ' "10.0.0.5:8080"',
        COMBINED + ' "10.0.0.5"',
        COMBINED + ' "-" "10.0.0.5" {seconds}',
        COMMON + " {host}" + HEADERS + ' "10.0.0.5"',
        COMMON + " {host}" + HEADERS + ' "10.0.0.5:8080"',
    ],
)
def test_a_lookalike_is_left_unread_and_named(design):
    lines, expected = written(design)
    found = read(lines)
    assert values(found) == expected
    assert "left unread: field" in found.note


@pytest.mark.parametrize("numbers", ["37 5120", "5120 37", "443 5120"])
def test_two_numbers_that_nothing_tells_apart_are_refused(store, write, numbers):
    with pytest.raises(IncompleteLoadError, match="fields 7 and 8 could each be the size"):
        store.load(write([f'192.0.2.7 - - [03/Mar/2025:10:15:00 +0000] "GET /a HTTP/1.1" 200 {numbers}']))


@pytest.mark.parametrize("origin", ["http://{host}", "https://{host}:8443", "//{host}"])
@pytest.mark.parametrize("design", [COMBINED, COMMON, COMMON + " MISS" + HEADERS])
def test_a_server_that_logs_its_name_in_the_url_has_a_host(origin, design):
    lines, expected = written(design.replace("{url}", origin + "{url}"))
    found = read(lines)
    assert values(found) == expected
    assert found.rows("path") == [(row[1],) for row in expected]


@pytest.mark.parametrize(
    "lines",
    [
        [web_line("http://other.example/"), web_line("http://other.example/a"), web_line()],
        [web_line("http://other.example/", status=404)],
        [web_line("//xmlrpc.php"), web_line("//blog/wp-login.php")],
    ],
)
def test_a_probe_names_no_host(lines):
    assert read(lines).rows("host") == [(None,)] * len(lines)


def test_echo_gives_its_size_and_time():
    record = {"time": "2025-03-03T10:15:00Z", "remote_ip": "192.0.2.7", "method": "GET", "uri": "/a", "status": 200}
    record |= {"latency": 1500000, "latency_human": "1.5ms", "bytes_in": 7, "bytes_out": 512}
    assert read([json.dumps(record)]).rows("bytes, duration_ms") == [(512, 1.5)]


EDITS = [
    (COMMON, START + " {status} {ms} {bytes}"),
    (COMBINED, COMMON + ' "{user_agent}" "{referrer}"'),
    (COMBINED, COMMON + ' "{forwarded_for}"' + HEADERS),
    (COMBINED, COMBINED + " {fine_ms}"),
    (COMBINED, COMBINED + ' "10.0.0.5"'),
    (COMBINED, COMBINED + ' "{forwarded_for}" {seconds}'),
    (COMBINED, START + ' "{host}" {status} {bytes}' + HEADERS),
    (COMMON + " {host}" + HEADERS, COMMON + ' {host} "{user_agent}" "{referrer}"'),
    (COMMON + " {host}" + HEADERS + ' "-"', COMMON + " {host}" + HEADERS + ' "10.0.0.5:8080"'),
]


@pytest.mark.slow
@pytest.mark.parametrize(("before", "after"), EDITS)
def test_lines_after_an_edit_of_the_format_are_right(before, after):
    (old, old_rows), (new, new_rows) = written(before, 0, 200), written(after, 200, 240)
    assert values(read(old + new)) == old_rows + new_rows


@pytest.mark.slow
@pytest.mark.parametrize(("before", "after"), EDITS)
@pytest.mark.parametrize("count", [2, 40])
def test_a_later_block_is_right_or_rejected(before, after, count):
    sample, (lines, expected) = written(before)[0], written(after, 200, 200 + count)
    _, parser = max((each.fit(sample) for each in formats(Settings(), "utf-8", None)), key=lambda fit: fit[0])
    parsed = parser.parse(["".join(f"{line}\n" for line in lines).encode()])
    kept = parsed.rows.sort("index")
    assert kept.select(COLUMNS).rows() == [expected[at] for at in kept["index"]]
    assert kept.height + parsed.rejects.height == count
    assert count < 10 or kept.height == count


def test_users_with_spaces_are_no_edit_of_an_inferred_format():
    lines, expected = written(COMMON + " {host}" + HEADERS)
    found = read(lines[:-4] + [line.replace("- - [", "- Mei Lin [") for line in lines[-4:]])
    assert values(found) == expected


def caddy(path, headers):
    request = {"remote_ip": "192.0.2.7", "method": "GET", "uri": path, "headers": headers}
    return json.dumps({"ts": 1741770900.0, "request": request, "status": 0, "size": 0, "duration": 9.5})


def traefik(path, **headers):
    record = {"StartUTC": "2025-03-03T10:15:00Z", "RequestMethod": "GET", "RequestPath": path, "DownstreamStatus": 0}
    return json.dumps(record | headers)


def bodiless(url):
    return web_line(url).replace(" 512 ", " - ")


W3C = "#Fields: date time c-ip cs-method cs-uri-stem sc-status sc-bytes "
W3C_ROW = "2025-03-03 10:15:00 192.0.2.7 GET /chat 200 90 "


@pytest.mark.slow
def test_a_websocket_without_status_101_is_a_stream(store, write):
    cases = [
        ([caddy("/chat", {})], [caddy("/chat", {"Upgrade": ["websocket"]})]),
        ([traefik("/chat")], [traefik("/chat", request_Upgrade="websocket"), traefik("/api/websocket")]),
        ([W3C + "cs-protocol", W3C_ROW + "https"], [W3C_ROW + "wss"]),
        ([W3C + "cs(Upgrade)", W3C_ROW + "-"], [W3C_ROW + "WebSocket"]),
        (
            [web_line("/docs/websocket")],
            [bodiless("/ws?room=1"), bodiless("/cable"), bodiless("/?transport=websocket")],
        ),
        ([bodiless("/news")], [bodiless("/live/websocket")]),
    ]
    load_apart(store, write, {n: plain + sockets for n, (plain, sockets) in enumerate(cases)})
    assert rows(store, "source, is_stream, valid", "web") == [
        (str(n), is_stream, not is_stream)
        for n, (_, sockets) in enumerate(cases)
        for is_stream in [False] + [True] * len(sockets)
    ]
