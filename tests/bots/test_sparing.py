"""Block lists leave out private addresses and proxies."""

import re

import pytest
from support.http_client import client_of
from support.senders import fast, logged, spread

from zebralog.datasets.rules.files import preset
from zebralog.store.scrapers import Finding, Scrapers

pytestmark = pytest.mark.slow

AT = "2025-03-12T09:50"
PRIVATE = [
    "10.0.0.1",
    "100.64.0.1",
    "127.0.0.2",
    "169.254.0.1",
    "172.31.0.1",
    "192.168.0.1",
    "::1",
    "fd00::1",
    "fe80::1",
]
PUBLIC = ["100.128.0.1", "172.32.0.1", "192.0.2.1", "198.51.100.1", "203.0.113.1", "2001:db8::1"]
PROXY, SCRAPER = "198.51.100.10", "192.0.2.66"
VISITORS = [logged(f"203.0.113.{n}", n, "/") for n in range(1, 9)]


def scraping(ip, header=lambda _: "-", agents=1):
    lines = [logged(ip, n / 2, f"/item/{n}") for n in range(200)]
    return [f'{line[:-1]}{n % agents}" "{header(n)}"' for n, line in enumerate(lines)]


def crowd(n):
    return f"203.0.113.{n % 50}, 192.0.2.200"


def denied(zebra, *options):
    run = zebra("bots", "export", "--as", "nginx", "--at", AT, *options)
    assert run.code == 0, run.err
    return [line.removeprefix("deny ").removesuffix(";") for line in run.out.splitlines()[1:]]


def test_private_addresses_are_blocked_only_on_request(store, write, zebra):
    store.load(write([line for ip in [*PRIVATE, "::ffff:10.0.0.2", *PUBLIC] for line in scraping(ip)]))
    assert "10.0.0.1 (private)" in zebra("bots", "scan").err
    assert denied(zebra) == PUBLIC
    store.folder.settings_file.write_text('timezone = "UTC"\n[bots]\nblock_anyway = "10.0.0.0/8"')
    assert denied(zebra) == ["10.0.0.1", "10.0.0.2", *PUBLIC]


def test_findings_that_a_store_already_has_are_left_out_too(store, write, zebra):
    store.load(write(scraping(SCRAPER) + scraping(PROXY, crowd, agents=9)))
    store.scan_bots()
    scrapers = Scrapers(store.folder, store.settings())
    found = vars(scrapers.findings(SCRAPER)[0])
    scrapers.replace([Finding(**found | {"ip": ip}) for ip in ("127.0.0.1", "::ffff:a00:1")], 0, 0)
    assert (len(store.bots()), denied(zebra)) == (4, [SCRAPER])


@pytest.mark.parametrize(
    ("lines", "is_proxy"),
    [
        pytest.param(scraping(PROXY, crowd, agents=9) + VISITORS, True, id="beside direct visitors"),
        pytest.param(scraping(PROXY, crowd), True, id="before the whole site, for one app"),
        pytest.param(scraping(PROXY, crowd) + VISITORS, False, id="a forged header"),
        pytest.param(scraping(PROXY, lambda n: f"192.0.2.9:{5000 + n}", agents=9), False, id="one client's ports"),
    ],
)
def test_a_proxy_is_named_and_spared(store, write, zebra, lines, is_proxy):
    store.load(write(lines))
    said = zebra("bots", "scan").err
    assert (f"{PROXY} (50 clients)" in said, "trusted_proxies" in said) == (is_proxy, is_proxy)
    assert denied(zebra) == ([] if is_proxy else [PROXY])
    store.folder.settings_file.write_text(f'timezone = "UTC"\n[bots]\nblock_anyway = "{PROXY}"')
    assert denied(zebra) == [PROXY]


def test_a_network_with_a_proxy_or_private_addresses_is_not_blocked_whole(store, write, zebra):
    networks = {prefix: [f"{prefix}.{n}" for n in range(21, 41)] for prefix in ("10.20.0", "192.0.2", "198.51.100")}
    store.rules.save(preset("airline"), "test")
    captures = [line for ips in networks.values() for line in spread(ips)] + fast("127.0.0.1")
    quiet = [f'{logged(PROXY, n * 60, "/logo.png")} "{crowd(n)}"' for n in range(20)]
    store.load(write(captures, "captures"), write(quiet))
    store.scan_bots()
    assert denied(zebra, "--networks") == ["192.0.2.0/24", *networks["198.51.100"]]


def test_the_dashboard_marks_what_block_lists_leave_out(store, write):
    store.load(write(scraping(SCRAPER) + scraping(PROXY, crowd, agents=9) + scraping("10.0.0.1")))
    store.scan_bots()
    with client_of(store) as client:
        rows = client.get("/bots").text.split("<tr>")
        for ip, marks in {SCRAPER: [], PROXY: ["a proxy"], "10.0.0.1": ["private"]}.items():
            (row,) = (row for row in rows if f">{ip}<" in row)
            for page in (row, client.get(f"/bots/{ip}").text):
                assert re.findall("never blocked: ([a-z ]+)", page) == marks


def test_the_real_baiduspider_is_spared(store, write):
    agent, addresses = "Mozilla/5.0 (compatible; Baiduspider/2.0)", ("220.181.108.77", SCRAPER)
    store.load(write([logged(ip, n / 2, f"/item/{n}", agent=agent) for ip in addresses for n in range(200)]))
    assert [each.ip for each in store.scan_bots()] == [SCRAPER]


def test_the_list_of_a_span_has_only_its_spells(store, write, zebra):
    spells = [(SCRAPER, 0), (PROXY, 0), (SCRAPER, 86_400)]
    store.load(write([logged(ip, start + n / 2, f"/item/{n}") for ip, start in spells for n in range(200)]))
    store.scan_bots()
    assert [(each.ip, each.first_seen.day) for each in store.bots(since="2025-03-13")] == [(SCRAPER, 13)]
    assert [each.last_seen.day for each in store.bots(until="2025-03-13")] == [12, 12]
    assert "No address is listed for that time" in zebra("bots", "list", "--since", "2025-03-14").err
