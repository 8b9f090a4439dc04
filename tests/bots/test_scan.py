"""Who a scan lists, and why."""

import shutil

import pytest
from support.senders import SEARCH, at, captured, fast, logged, person, spread, unevenly

from zebralog import Store
from zebralog.datasets.rules.files import preset

pytestmark = pytest.mark.slow

GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1)"
BARE = [f"10.20.0.{host}" for host in range(1, 21)]
WITH_COOKIES = [f"10.21.0.{host}" for host in range(1, 21)]
IPV6 = [f"2001:db8:0:1::{host:x}" for host in range(1, 71)]
# The indicator that each must show, its addresses, and its captures.
SCRAPERS = {
    "fast": ("key_pages", ["10.1.0.1"], fast("10.1.0.1")),
    "across the hour": ("key_pages", ["10.2.0.1"], fast("10.2.0.1", 3575)),
    "rotating agents": (
        "session_agents",
        ["10.3.0.1"],
        [captured("10.3.0.1", t, agent=f"A/{n % 9}") for n, t in enumerate(unevenly(70, 20))],
    ),
    "rotating agents without cookies": (
        "agents",
        ["10.4.0.1"],
        [captured("10.4.0.1", t, n, "", f"A/{n % 30}") for n, t in enumerate(unevenly(100, 8))],
    ),
    "rotating cookies": (
        "throwaway_sessions",
        ["10.5.0.1"],
        [captured("10.5.0.1", t, cookie=f"C{n}") for n, t in enumerate(unevenly(70, 20))],
    ),
    "a cookie for every five": (
        "throwaway_sessions",
        ["10.6.0.1"],
        [captured("10.6.0.1", t, n, f"C{n // 5}") for n, t in enumerate(unevenly(300, 6))],
    ),
    "by the clock": ("regular_timing", ["10.7.0.1"], [captured("10.7.0.1", n * 30, n % 8) for n in range(70)]),
    "slow and uneven": (
        "tireless_routes",
        ["10.10.0.1"],
        [captured("10.10.0.1", t, n) for n, t in enumerate(unevenly(80, 80))],
    ),
    "cookies that take turns": (
        "unexplained_routes",
        ["10.11.0.1"],
        [captured("10.11.0.1", t, n, f"C{n // 8}") for n, t in enumerate(unevenly(160, 12))],
    ),
    "hidden in an office": ("unexplained_routes", ["10.8.0.1"], fast("10.8.0.1", cookie="X")),
    "posing as Google": ("routes", ["10.9.0.1"], fast("10.9.0.1", agent=GOOGLEBOT)),
    "spread over a /24": ("spread_pages", BARE, spread(BARE)),
    "spread, keeping cookies": ("spread_pages", WITH_COOKIES, spread(WITH_COOKIES, lambda ip, n: ip)),
    "spread over a /64": ("spread_pages", IPV6, spread(IPV6, searches=1)),
}
SPARED = [
    *(line for ip in ("10.8.0.1", "10.30.0.1") for n in range(40) for line in person(ip, n * 3, n)),  # offices
    *(captured("10.31.0.1", n * 7, n, f"P{n}", f"Browser/{n}") for n in range(40)),  # one search each
    *(line for n in range(60) for line in person(f"10.32.0.{n + 1}", n * 20, n)),  # a busy network
    *(line for ip in ("10.20.0.200", "10.21.0.200", "10.1.0.2", "2001:db8:0:2::1") for line in person(ip, 300, 1)),
    *(captured("10.34.0.1", t, n // 2) for n, t in enumerate(unevenly(80, 80))),  # goes back to what it has seen
    *(captured("10.35.0.1", t + 600 * (n // 20), n) for n, t in enumerate(unevenly(80, 50))),  # takes breaks
    *(captured("10.36.0.1", t, n, f"A{n % 4}") for n, t in enumerate(unevenly(150, 40))),  # a travel agency
    *(captured("10.33.0.1", n * 20) for n in range(180)),  # a monitor
    *(line for ip in ("10.40.0.1", "10.41.0.1", "2001:db8:9::1", "unix:", "1.2.3.999") for line in fast(ip)),
    *fast("66.249.66.1", agent=GOOGLEBOT),
]
WEB = [
    *(logged("10.50.0.1", n / 2, f"/item/{n}") for n in range(100)),
    *(logged("10.1.0.1", n / 2, SEARCH.format(n)) for n in range(100)),  # captured as well
    *(logged("10.51.0.1", n / 100, f"/{n}.png" if n else "/") for n in range(700)),  # one page's assets
    *(logged("10.52.0.1", n / 2, f"/{n}.css" if n % 2 else f"/item/{n}") for n in range(600)),  # an office, one agent
    *(logged("10.53.0.1", n / 2, f"/missing/{n}", status=404) for n in range(100)),
    *(logged("evil.example;allow", n / 2, f"/item/{n}") for n in range(100)),
]
SETTINGS = """timezone = "UTC"
[web]
trusted_proxies = ["10.41.0.0/16"]
[bots]
allow = ["10.40.0.1", "2001:db8:9::/48"]
"""


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scanned")
    (folder / "captures").write_text("\n".join([*(x for *_, lines in SCRAPERS.values() for x in lines), *SPARED, ""]))
    (folder / "web").write_text("\n".join([*WEB, ""]))
    store = Store(folder / "store")
    store.rules.save(preset("airline"), "test")
    store.folder.settings_file.write_text(SETTINGS)
    store.load(folder / "captures", folder / "web")
    return store, {each.ip: each for each in store.scan_bots()}


@pytest.fixture
def listed(scanned):
    return scanned[1]


@pytest.fixture
def copy(scanned, store):
    shutil.copytree(scanned[0].path, store.path, dirs_exist_ok=True)
    return store


@pytest.mark.parametrize("name", SCRAPERS)
def test_a_scraper_is_listed_for_what_it_does(listed, name):
    indicator, addresses, _ = SCRAPERS[name]
    assert [ip for ip in addresses if ip not in listed] == []
    assert all(indicator in [sign.indicator for sign in listed[ip].signs] for ip in addresses)


def test_nobody_else_is_listed(listed):
    assert listed.keys() - {ip for _, addresses, _ in SCRAPERS.values() for ip in addresses} == {
        "10.50.0.1",
        "10.53.0.1",
    }


@pytest.mark.parametrize("ip", ["10.1.0.1", "10.2.0.1", "10.50.0.1"], ids=["in both logs", "across the hour", "web"])
def test_each_request_of_a_burst_counts_once(listed, ip):
    assert {sign.indicator: sign.figure for sign in listed[ip].signs} == {
        **dict.fromkeys(("key_pages", "routes", "unexplained_pages", "unexplained_routes"), 100),
        "short_gaps": 99,
        "shortest_gap": 0,
    }


def test_the_command_prints_reasons_and_a_rescan_changes_nothing(copy, zebra, listed):
    before = copy.folder.state_file.read_bytes()
    rows = {row["ip"]: row for row in zebra("bots", "scan", "-o", "json").json}
    assert rows["10.20.0.1"] == {
        "ip": "10.20.0.1",
        "score": 50,
        "first_seen": at(unevenly(6, 360)[0]).isoformat(),
        "last_seen": at(unevenly(6, 360)[-1]).isoformat(),
        "reasons": "one of 20 addresses in the network 10.20.0.0/24 that shared 120 key pages in an hour",
    }
    assert rows["10.9.0.1"]["reasons"].startswith("claims to be Googlebot, but is not verified")
    assert copy.bots() == list(listed.values())
    assert copy.folder.state_file.read_bytes() == before


def test_a_scan_of_a_part_leaves_the_rest_of_the_list(copy, listed):
    assert [each.ip for each in copy.scan_bots(since=at(3000))] == ["10.2.0.1", "10.10.0.1"]
    assert copy.bots() == list(listed.values())


def test_a_scan_of_a_few_minutes_finds_slow_scrapers_too(copy):
    assert "10.7.0.1" in [each.ip for each in copy.scan_bots(since=at(1800), until=at(2100))]


def test_a_rescan_follows_new_thresholds_and_weights(copy, zebra, listed):
    changes = ["requests.threshold=650", "requests.weight=10", "spread_pages.weight=0"]
    zebra("bots", "scan", *(f"--set={change}" for change in changes))
    now = {row["ip"]: row["reasons"] for row in zebra("bots", "list", "-o", "json").json}
    assert "10.20.0.1" not in now
    assert "10.51.0.1" not in now  # browsers are allowed what an office would need
    assert "10.1.0.1" in now
    found = copy.scan_bots(settings={"requests.threshold": 99, "requests.weight": 10, "missing_paths.weight": 0})
    assert {each.ip: each.reasons for each in found}["10.53.0.1"] == "100 requests in 5 minutes"


def test_key_pages_and_routes_are_settings(copy):
    changes = {"web_key_pages": ["status=404"], "capture_route": ["arr_city"]}
    found = {each.ip: each.reasons for each in copy.scan_bots(settings=changes)}
    assert "100 routes" in found["10.53.0.1"]
    assert "10.50.0.1" not in found
    assert "routes" not in found["10.1.0.1"]


def test_captures_without_rules_are_scanned_as_pages(store, write):
    store.load(write(fast("10.1.0.1") + fast("10.2.0.1", url="/{}.js")))
    assert [each.ip for each in store.scan_bots()] == ["10.1.0.1"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("route.weight=3", "there is no indicator 'route'"),
        ("routes.weight=11", "indicators.routes.weight"),
        ("routes.threshold=nan", "indicators.routes.threshold"),
        ("allow=everyone", "allow"),
        ("capture_route=dep_cty", "bots.capture_route"),
        ("web_key_pages=status=ok", "status cannot be 'ok'"),
    ],
)
def test_a_bad_setting_is_explained(copy, zebra, change, message):
    run = zebra("bots", "scan", "--set", change)
    assert (run.code, run.out) == (2, "")
    assert message in run.err


def test_without_a_store_nothing_is_found_or_made(zebra, store):
    assert zebra("bots", "scan", "-o", "json").json == zebra("bots", "list", "-o", "json").json == []
    assert zebra("bots", "export", "--as", "nginx").code == 1
    assert not store.folder.exists()


@pytest.mark.parametrize("logs_assets", [True, False])
def test_a_reader_is_no_tireless_scraper(store, write, logs_assets):
    times = list(enumerate(unevenly(80, 80)))
    lines = [logged("10.1.0.1", t, f"/chapter/{n}", referrer=f"https://a.example/chapter/{n - 1}") for n, t in times]
    lines += [logged("10.2.0.1", t, f"/chapter/{n}", referrer=f"https://a.example/?q={n}") for n, t in times]
    lines += [logged(f"10.3.{n}.1", t, "/a.css" if logs_assets else "/") for n, t in times]
    store.load(write(lines))
    assert [each.ip for each in store.scan_bots()] == ["10.2.0.1"] * logs_assets


def test_the_real_log_has_one_prober_and_one_greedy_crawler(store, shared):
    store.load(shared / "real/web/access.log")
    prober, found = store.scan_bots()
    sent = f"SELECT count(DISTINCT url), count(DISTINCT time), min(status) FROM web WHERE ip = '{prober.ip}'"
    assert store.sql(sent).row(0) == (24, 1, 400)
    assert store.sql(f"SELECT DISTINCT bot FROM web WHERE ip = '{found.ip}'").item() == "MJ12bot"
