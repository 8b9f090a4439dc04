import json
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import pytest
from support.logs import rows, web_line
from support.parsing import load_apart, read
from support.tiers import exhaustive
from support.web_formats import DECLARATIONS, WRAPPINGS

from zebralog import IncompleteLoadError, UsageError
from zebralog.io.chunks import hashes_of

SAMPLES = {
    f"{name}-{n}": (name, sample) for name, each in DECLARATIONS.items() for n, sample in enumerate(each["samples"])
}
WRAPPERS = [name for name in WRAPPINGS if name != "bare"]


@pytest.mark.slow
@pytest.mark.parametrize("turn", exhaustive(["bare", *range(len(WRAPPERS))], usual=["bare", 0]))
def test_samples(store, write, turn):
    """Bare, and then in another wrapper at each turn."""
    files, expected, formats = {}, {}, Counter()
    for n, (case, (name, sample)) in enumerate(SAMPLES.items()):
        wrapper = "bare" if turn == "bare" else WRAPPERS[(n + turn) % len(WRAPPERS)]
        if wrapper == "bare" or DECLARATIONS[name]["shape"]["kind"] != "w3c":
            files[f"{case} {wrapper}"] = [WRAPPINGS[wrapper](sample["line"])]
            expected[f"{case} {wrapper}"] = sample["expect"]
            formats[name] += 1
    assert load_apart(store, write, files).formats == formats
    loaded = store.sql("FROM web").to_dicts()
    assert {row["source"]: {key: row[key] for key in expected[row["source"]]} for row in loaded} == expected
    assert len(loaded) == len(expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, each in DECLARATIONS.items() if each.get("rejects")])
def test_declared_rejects(name):
    *header, line = DECLARATIONS[name]["samples"][0]["line"].split("\n")
    good, bad = [*header, *[line] * 10], DECLARATIONS[name]["rejects"]
    assert [number for number, _ in read(good + bad).rejects] == [len(good) + 1 + at for at in range(len(bad))]


@pytest.mark.slow
def test_spaces_at_the_end_change_nothing(store, write):
    names = [name for name, each in DECLARATIONS.items() if each["shape"]["kind"] == "patterns"]
    for name in names:
        write([DECLARATIONS[name]["samples"][0]["line"] + "  "], f"logs/{name}.log")
    assert store.load(write("", "logs/empty").parent).formats == dict.fromkeys(names, 1)
    for row in store.sql("FROM web").to_dicts():
        expected = DECLARATIONS[Path(row["source_file"]).stem]["samples"][0]["expect"]
        assert {key: row[key] for key in expected} == expected


def test_spaces_after_a_wrappers_end_change_nothing():
    lines = [f"web: [1740996900.000000001, {json.dumps({'log': web_line()})}]  ", '"' + web_line("/b") + '" ']
    assert [read([line]).rows("status") for line in lines] == [[(200,)]] * 2


def test_formats_may_change_within_a_file(store, write):
    samples = [
        each["samples"][0] for name, each in DECLARATIONS.items() if name in ("common", "vhost", "caddy", "combined")
    ]
    store.load(write([samples[2]["line"]] * 5 + [sample["line"] for sample in samples] + ["noise"]))
    loaded = store.sql("FROM web ORDER BY line_number").to_dicts()[5:]
    assert [{key: row[key] for key in s["expect"]} for row, s in zip(loaded, samples, strict=True)] == [
        s["expect"] for s in samples
    ]


@pytest.mark.parametrize(("name", "column"), [("ingress-nginx", "req_id"), ("traefik", "router")])
def test_a_plainer_line_does_not_cost_the_rest_their_columns(name, column):
    lines = [DECLARATIONS[each]["samples"][0]["line"] for each in (name, name, name, "combined")]
    found = read(lines)
    assert (found.format, found.frame.height, found.frame[column].count()) == (name, 4, 3)


def test_cloudfront_urls_are_as_sent():
    values = "2025-03-03 10:15:00 LAX1 /a%2520b q=%2525 https://www.baidu.com/s?wd=%25E4%25B8%25AD"
    found = read(["#Fields: date time x-edge-location cs-uri-stem cs-uri-query cs(Referer)", values])
    assert found.rows("url, search_words") == [("/a%20b?q=%25", "中")]


@pytest.mark.parametrize(
    ("field", "expected"),
    [("rt=12ms", 12), ("rt=12x", None), ("rt=1.5s", 1500), ("rt=2s", 2000), ("rt=2.0 a=b", 2000), ("rt=12345", None)],
)
def test_a_named_time_needs_a_fraction_or_a_unit(field, expected):
    line = f'192.0.2.7 - - [03/Mar/2025:10:15:00 +0100] "GET / HTTP/1.1" 200 5 "-" "-" {field}'
    assert read([line]).rows("duration_ms") == [(expected,)]


@pytest.mark.parametrize(
    ("log_format", "line", "columns", "expected"),
    [
        ("$msec $scheme://$host$request_uri", "1741000000.1 https://a.com/x?y", "host, url", ("a.com", "/x?y")),
        ('$msec "$http_host$uri$is_args$args"', '1741000000.1 "a.com:81/x?y"', "host, url", ("a.com", "/x?y")),
        ("%{sec}t %V%U%q", "1741000000 a.com/x?y", "host, url", ("a.com", "/x?y")),
        ("$msec $1", "1741000000.1 shop", "log_1", ("shop",)),
        ("%{sec}t %T/%D", "1741000000 0/45000", "duration_ms", (45,)),
        ("%{sec}t.%{msec_frac}t %U", "1741000000.123 /", "time", (datetime.fromtimestamp(1741000000.123, UTC),)),
    ],
)
def test_log_format_with_variables_that_touch_or_overlap(log_format, line, columns, expected):
    assert read([line], log_format=log_format).rows(columns) == [expected]


def test_apaches_two_statuses(store, write):
    store.load(write(["1741000000 302 200"]), log_format="%{sec}t %s %>s")
    assert rows(store, "status, original_status", "web") == [(200, 302)]


@pytest.mark.slow
def test_w3c_fields_carry_across_a_resumed_load(store, write):
    first = ["#Fields: date time c-ip cs-uri-stem sc-status", "2025-03-03 10:15:00 192.0.2.1 /a 200"]
    first += ["#Fields: date time sc-status cs-uri-stem c-ip", "2025-03-03 10:15:01 404 /b 192.0.2.2"]
    store.load(write(first))
    store.load(write([*first, "2025-03-03 10:15:02 500 /c 192.0.2.3", "2025-03-03 10:15:03 500"]))
    assert rows(store, "url, status, ip[-1]", "web") == [("/a", 200, "1"), ("/b", 404, "2"), ("/c", 500, "3")]
    assert rows(store, "line_number", "rejects") == [(6,)]


@pytest.mark.slow
def test_container_runtimes_cut_long_lines(store, write):
    line = web_line("/" + "a" * 20_000)
    docker = [json.dumps({"log": part}) for part in (line[:16384], line[16384:] + "\n", web_line() + "\n")]
    cri = [f"2025-03-03T10:15:02Z stdout {part}" for part in (f"P {line[:99]}", f"F {line[99:]}", f"F {web_line()}")]
    summary = store.load(write(docker, "a.log"), write(cri, "b.log"))
    assert (summary.tally.skips, summary.rejected) == ({"continued": 2}, 0)
    assert rows(store, "length(url), line_number", "web") == [(20_001, 1), (2, 3)] * 2


TAIL = '[12/Mar/2025:09:15:00 +0000] "GET /a HTTP/1.1" 200 512 "-" "-"'


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (f"::FFFF:192.0.2.1 - - {TAIL}", {"ip": "192.0.2.1"}),
        (f"unix: - - {TAIL}", {"ip": "unix:"}),
        (f"- - - {TAIL}", {"ip": None}),
        (f"203.0.113.5,10.0.0.1 - - {TAIL}", {"ip": "203.0.113.5", "forwarded_for": "203.0.113.5,10.0.0.1"}),
        (f"192.0.2.1 bob [a] {TAIL}", {"ip": "192.0.2.1", "user": "[a]"}),
        (f"192.0.2.1 - a b [c] {TAIL}", {"ip": "192.0.2.1", "user": "a b [c]", "host": None}),
        (f"192.0.2.1 -  {TAIL}", {"user": None}),
        (f"192.0.2.1  -  -  {TAIL}", {"ip": "192.0.2.1", "user": None, "status": 200}),
        (web_line("/a b c"), {"url": "/a b c", "protocol": "HTTP/1.1"}),
        (web_line('/a?q="x" y'), {"url": '/a?q="x" y', "status": 200}),
        (web_line(r"/\xE4\xB8\xAD\xFF\x00"), {"url": r"/中\xff\x00"}),
        (web_line("http://other.example/x?y"), {"url": "http://other.example/x?y", "path": "/x"}),
        (web_line(agent='8" tablet'), {"user_agent": '8" tablet'}),
        (web_line(agent="a\\"), {"user_agent": "a\\"}),
        (web_line(agent=r"\" 500 1 \"x"), {"user_agent": '" 500 1 "x', "status": 200}),
        (web_line().replace("GET /a HTTP/1.1", r"\x16\x03 \x01 a"), {"url": None, "bad_request": "\x16\x03 \x01 a"}),
        (web_line().replace("GET /a HTTP/1.1", "GET  HTTP/1.1"), {"url": None}),
        (web_line() + ' "10.0.0.9:80" 1741770900.123 1234', {"forwarded_for": None, "duration_ms": None}),
        (web_line() + " 203.0.113.5", {"forwarded_for": "203.0.113.5"}),
    ],
)
@pytest.mark.parametrize("neighbours", [0, 2])
def test_odd_request_stays_a_row(line, expected, neighbours):
    assert read([line, *[web_line()] * neighbours]).first(expected) == expected


def test_forwarded_for_is_believed_only_from_listed_proxies(store, write):
    (store.path / "zebra.toml").write_text('[web]\ntrusted_proxies = ["10.0.0.0/8"]\n')
    hops = [("10.0.0.1", "198.51.100.6, 203.0.113.5, 10.0.0.2"), ("192.0.2.1", "203.0.113.5"), ("10.0.0.1", "-")]
    store.load(write([f'{web_line(ip=peer)} "{header}"' for peer, header in hops]))
    assert rows(store, "ip", "web") == [("203.0.113.5",), ("192.0.2.1",), ("10.0.0.1",)]


def test_anonymize(store, write):
    line = web_line(ip="166.111.4.100") + ' "2001:db8:1:2::3"'
    store.load(write([line, line[:40]]), anonymize=True)
    assert rows(store, "ip, forwarded_for, country", "web") == [("166.111.4.0", "2001:db8:1::", "CN")]
    assert rows(store, "raw", "rejects") == [(line[:40].replace(".100", ".0"),)]


LOG_FORMATS = [
    (
        """log_format  timed  '$remote_addr [$time_local] "$request" '  # who's asking
                   '$status $upstream_addr ${request_time}s $country';""",
        '192.0.2.1 [12/Mar/2025:09:15:00 +0000] "GET /a HTTP/1.1" 200 10.0.0.1:80, 10.0.0.2:80 0.250s NL',
        {"url": "/a", "upstream_addr": "10.0.0.1:80, 10.0.0.2:80", "duration_ms": 250, "log_country": "NL"},
    ),
    (
        r"$msec\t$remote_addr\t$request_method\t$uri$is_args$args\t$status\t$http_user_agent",
        "1741770900.000\t192.0.2.1\tGET\t/a?b=1\t200\tShop 2.1",
        {"url": "/a?b=1", "user_agent": "Shop 2.1"},
    ),
    (
        "$time_local|$remote_addr:$remote_port|$request|$status|$http_user_agent|$request_id",
        "12/Mar/2025:09:15:00 +0000|2001:db8::1:5041|GET /a|b HTTP/1.1|200|Shop|f00",
        {"ip": "2001:db8::1", "remote_port": 5041, "url": "/a|b", "request_id": "f00"},
    ),
    (
        """log_format j escape=json '{"t":"$time_iso8601","r":"$request",' '"s":$status,"u":"$http_x_user"}';""",
        r'{"t":"2025-03-12T09:15:00+00:00","r":"GET /\u0001 HTTP/1.1","s":200,"u":"a\"b\\"}',
        {"url": "/\x01", "http_x_user": 'a"b\\'},
    ),
    (
        r'LogFormat "%v:%p %h %l %u %t \"%r\" %>s %O \"%{User-Agent}i\" %D %{X-Trace}o" mine',
        'shop.example:443 192.0.2.1 - - [12/Mar/2025:09:15:00 +0000] "GET /a HTTP/1.1" 200 512 "Shop" 1500 t1',
        {"host": "shop.example", "bytes": 512, "duration_ms": 1.5, "sent_http_x_trace": "t1", "user_agent": "Shop"},
    ),
    (
        r"%a [%{%d/%m/%Y %T}t.%{msec_frac}t %{%z}t] %m %U%q %s %{ms}T",
        "192.0.2.1 [12/03/2025 17:15:00.000 +0800] GET /a?b 200 7",
        {"url": "/a?b", "duration_ms": 7},
    ),
    (r"%h %{%d.%m.%Y %H:%M}t %U %s", "192.0.2.1 12.03.2025 09:15 /a 200", {"url": "/a"}),
]


@pytest.mark.slow
@pytest.mark.parametrize("saved", [False, True])
def test_log_format(store, write, saved):
    store.load(write([web_line()], "earlier.log"))
    if saved:
        own = "".join(f"mine{n} = {json.dumps(log_format)}\n" for n, (log_format, _, _) in enumerate(LOG_FORMATS))
        (store.path / "zebra.toml").write_text(f'timezone = "UTC"\n[web.formats]\n{own}')
    for n, (log_format, line, _) in enumerate(LOG_FORMATS):
        store.load(write([line], f"{n}.log"), log_format=None if saved else log_format, source=str(n))
    earlier, *found = store.sql("FROM web ORDER BY source_id").to_dicts()
    for row, (log_format, _, expected) in zip(found, LOG_FORMATS, strict=True):
        assert {name: row[name] for name in expected} == expected, log_format
        assert (row["time"], row["status"]) == (earlier["time"], 200), log_format


@pytest.mark.parametrize(
    ("log_format", "message"), [(" - [] ", "single quotes"), ("%t %j", "%j"), ("combind", "combined")]
)
def test_bad_log_format(store, write, log_format, message):
    with pytest.raises(UsageError, match=message):
        store.load(write([web_line()]), log_format=log_format)


def test_log_format_that_fits_no_line_loads_nothing(store, write):
    with pytest.raises(IncompleteLoadError, match="no line fits"):
        store.load(write([web_line()]), log_format="$msec $status")
    assert store.load(write([web_line()])).loaded == 1


def test_a_server_log_folder_just_works(zebra, write):
    errors = write(['2025/03/12 09:15:00 [error] 7#7: *1 open() failed, request: "GET /a HTTP/1.1"'], "nginx/error.log")
    write([web_line()], "nginx/access.log")
    run = zebra("load", errors.parent)
    assert (run.code, "2 loaded" in run.err) == (0, True)


@pytest.mark.slow
def test_grep_prefix_is_told_from_clients_and_sites(store, write):
    starts = ["a.log:2001:db8::1", "a.log:2041:192.0.2.9", "logs/a:::1", "blog.example:81", "log.a.blog:443 192.0.2.1"]
    store.load([write([web_line(ip=start)], f"{number}.log") for number, start in enumerate(starts)])
    assert rows(store, "ip, host", "web") == [
        *((ip, None) for ip in ("2001:db8::1", "192.0.2.9", "::1", "blog.example")),
        ("192.0.2.1", "log.a.blog"),
    ]


@pytest.mark.parametrize(
    ("numbers", "clients"),
    [
        (["17:", "2041:", "2042:"], ["192.0.2.9", "2001:db8::1", "::1"]),
        (["2041:", "2042:"], ["2001:db8::1", "192.0.2.9"]),
        (["2041:", "2042:", "2999:"], ["2001:db8::1"] * 3),
        ([""] * 3, ["2001:2040::1", "2001:2040::2", "2607:f8b0::1"]),
        (["", ""], ["2001:2040::1", "2409:8a00::1"]),
        (["1:", "20:"], ["2a02:810::5", "fd00::1"]),
        (["2003:"], ["192.0.2.9"]),
    ],
)
@pytest.mark.parametrize("name", ["a.log:", ""])
def test_a_line_number_is_told_from_the_start_of_an_address(numbers, clients, name):
    lines = [web_line(f"/{n}", ip=ip) for n, ip in enumerate(clients)]
    grepped = [f"{name}{number}{line}" for number, line in zip(numbers, lines, strict=True)]
    assert read(grepped).rows("ip") == [(ip,) for ip in clients]
    bare, prefixed = (hashes_of("".join(f"{line}\n" for line in each).encode()) for each in (lines, grepped))
    assert bare.tolist() == prefixed.tolist()


@pytest.mark.parametrize(
    ("line", "is_greps"),
    [
        *((f"shop.example:443 {web_line()}", True), ('{"time": 1}', True), ("2025/03/12 09:15:00 [error] no", True)),
        *(("M 12 Mar 2025 09:15:00 saved", False), ("main.go started", False), ("15:00 [main] started", False)),
    ],
)
def test_a_bare_number_is_greps_only_before_the_usual_start_of_a_line(line, is_greps):
    assert (hashes_of(f"9:{line}\n".encode()) == hashes_of(f"{line}\n".encode())).all() == is_greps


def test_a_short_first_group_is_no_line_number():
    assert read([web_line(ip="64:ff9b::1")]).rows("ip") == [("64:ff9b::1",)]


def test_very_long_agents_still_show_the_format():
    assert read([web_line(f"/{n}", agent="Mozilla/5.0 " + "x" * 30_000) for n in range(3)]).format == "combined"


def test_caddy_durations_with_units():
    expected = {"1.5ms": 1.5, "42µs": 0.042, "9000ns": 0.009, "1h1m2.5s": 3_662_500, "0s": 0, "ages": None, 0.25: 250}
    record = json.loads(DECLARATIONS["caddy"]["samples"][0]["line"])
    found = read([json.dumps(record | {"duration": logged}) for logged in expected])
    assert found.rows("duration_ms") == [(value,) for value in expected.values()]


@pytest.mark.parametrize(
    ("pattern", "time"),
    [
        ("%s", "1741000000"),
        ("%F %T %:z", "2025-03-03 12:06:40 +01:00"),
        ("%F %T %Z", "2025-03-03 11:06:40 GMT"),
        ("%F %T %Z", "2025-03-03 19:06:40 CST"),
    ],
)
def test_a_time_that_states_its_zone_is_not_moved(pattern, time):
    found = read([f"{time} /"], log_format=f"%{{{pattern}}}t %U", timezone="Asia/Shanghai")
    assert found.rows("time") == [(datetime.fromtimestamp(1741000000, UTC),)]


@pytest.mark.parametrize("pattern", ["%F %H", "%F %I:%M", "%F %T.%f"])
def test_a_time_pattern_that_cannot_be_read(store, write, pattern):
    with pytest.raises(UsageError, match="cannot be read"):
        store.load(write(["2025-03-03 10 /"]), log_format=f"%{{{pattern}}}t %U")


@pytest.mark.parametrize(
    ("pasted", "line"),
    [
        ("%{%d/%b/%Y}t %h %{%T}t", "03/Mar/2025 ::1 09:15:00"),
        ("%{%T}t %h %{%F}t %u %{%z}t", "10:15:00 ::1 2025-03-03 - +0100"),
        ("%{begin:%F %T}t %h %{end:%F %T}t", "2025-03-03 09:15:00 ::1 2025-03-03 09:15:07"),
    ],
)
def test_other_fields_may_lie_between_the_pieces_of_a_time(pasted, line):
    assert read([line], log_format=pasted).rows("time, ip") == [(datetime(2025, 3, 3, 9, 15, tzinfo=UTC), "::1")]


def test_bare_lists_stay_whole_beside_a_value_with_a_space(store, write):
    pasted = "$msec $uri $upstream_addr $upstream_status $upstream_response_time $sent_http_content_type $scheme"
    line = "1741000000.5 /a 10.0.0.1:80, 10.0.0.2:80 : unix:/a 502, 504 : 200 0.5, 1 : 0.25 text/html; charset=gbk http"
    store.load(write([line]), log_format=pasted)
    found = rows(store, "upstream_status, upstream_response_time, sent_http_content_type, scheme", "web")
    assert found == [("502, 504 : 200", 1.75, "text/html; charset=gbk", "http")]


@pytest.mark.parametrize(
    ("setting", "clients"),
    [
        ("", ["203.0.113.5", "2a06:98c0:3600::103", "203.0.113.7", "172.68.1.1", "10.0.0.1"]),
        (
            'trusted_proxies = ["10.0.0.1"]',
            ["203.0.113.5", "2a06:98c0:3600::103", "203.0.113.7", "172.68.1.1", "203.0.113.8"],
        ),
        ("trust_cloudflare = false", ["172.68.1.1", "172.68.1.1", "2400:cb00::5", "172.68.1.1", "10.0.0.1"]),
    ],
)
def test_cloudflare_is_believed_for_one_hop(store, write, setting, clients):
    (store.path / "zebra.toml").write_text(f"[web]\n{setting}\n")
    hops = [
        ("172.68.1.1", "198.51.100.6, 203.0.113.5"),
        ("172.68.1.1", "198.51.100.6, 2a06:98c0:3600::103"),  # a Worker, which wrote the hop before its own
        ("2400:cb00::5", "203.0.113.7"),
        ("172.68.1.1", "-"),
        ("10.0.0.1", "198.51.100.6, 203.0.113.8, 172.68.1.1"),
    ]
    store.load(write([f'{web_line(ip=peer)} "{header}"' for peer, header in hops]))
    assert rows(store, "ip", "web") == [(client,) for client in clients]


_CF_JSON = '{"time":"2025-03-12T09:15:00Z","ip":"172.68.1.1","uri":"/","status":200,"%s":"203.0.113.5"}'


@pytest.mark.parametrize(
    ("line", "log_format"),
    [
        (web_line(ip="172.68.1.1") + " cf_connecting_ip=203.0.113.5", None),
        ("172.68.1.1 1741770900 203.0.113.5", "$remote_addr $msec $http_cf_connecting_ip"),
        (_CF_JSON % "http_cf_connecting_ip", None),
        (_CF_JSON % "cf_connecting_ip", None),
    ],
)
def test_cf_connecting_ip_names_the_client(store, write, line, log_format):
    summary = store.load(write([line]), log_format=log_format)
    assert (rows(store, "ip", "web"), summary.notes) == ([("203.0.113.5",)], [])
