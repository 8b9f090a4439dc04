import random
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import polars as pl
import pytest

from zebralog.enrich.addresses import anonymized, anonymized_agents, anonymized_clients, behind_proxies, clean_addresses

TRUSTED = ("10.0.0.0/8", "fd00::/8")


def column(*values):
    return pl.Series(values, dtype=pl.String)


@pytest.mark.parametrize(
    ("logged", "clean"),
    [
        (" 192.0.2.1\t", "192.0.2.1"),
        ("192.0.2.1:54321", "192.0.2.1"),
        ("[192.0.2.1]:80", "192.0.2.1"),
        ("192.000.002.010", "192.0.2.10"),
        ("2001:0DB8:0:0:0:0:0:5", "2001:db8::5"),
        ("[2001:db8::5]", "2001:db8::5"),
        ("[fe80::1%25eth0]:443", "fe80::1"),
        ("fe80::1%eth0", "fe80::1"),
        ("::ffff:192.0.2.1", "192.0.2.1"),
        ("::FFFF:192.0.2.1:80", "192.0.2.1"),
        ("0:0:0:0:0:ffff:c000:201", "192.0.2.1"),
        ("2001:db8:0:1:2:3:4:5:443", "2001:db8:0:1:2:3:4:5"),
        ("2001:db8::5:54321", "2001:db8::5"),
        ("2001:db8::5:443", "2001:db8::5:443"),
        ("proxy.example.com:8080", "proxy.example.com"),
        ("unix:", "unix:"),
        ("unix:/run/a.sock", "unix:/run/a.sock"),
        ("999.1.1.1", "999.1.1.1"),
        ("a\x00:é:", "a\x00:é:"),
        *((absent, None) for absent in ("-", "", " ", "unknown", "Unknown", "-:0", None)),
    ],
)
def test_an_address_has_one_spelling(logged, clean):
    assert clean_addresses(column("192.0.2.9", logged)).to_list() == ["192.0.2.9", clean]


@pytest.mark.parametrize(
    ("peer", "header", "client"),
    [
        ("192.0.2.1", "203.0.113.5", "192.0.2.1"),
        ("10.0.0.1", "198.51.100.1, 203.0.113.5, 10.0.0.2", "203.0.113.5"),
        ("10.0.0.1", "10.0.0.3,10.0.0.2", "10.0.0.3"),
        ("10.0.0.1", "203.0.113.5:4711,+10.0.0.2", "203.0.113.5"),
        ("fd00::1", "[2001:DB8::5]:80", "2001:db8::5"),
        ("10.0.0.1", "203.0.113.5, unknown", "10.0.0.1"),
        ("10.0.0.1", "203.0.113.5, example.com, 10.0.0.2", "10.0.0.2"),
        ("10.0.0.1", "", "10.0.0.1"),
        ("10.0.0.1", None, "10.0.0.1"),
        (None, "203.0.113.5", None),
    ],
)
def test_only_trusted_proxies_are_believed(peer, header, client):
    assert behind_proxies(column(peer), column(header), TRUSTED).to_list() == [client]
    assert behind_proxies(column(peer), column(header), ()).to_list() == [peer]


def test_proxies_agree_with_a_plain_walk():
    draw = random.Random(1)
    addresses = ["10.0.0.0", "10.255.255.255", "11.0.0.0", "9.255.255.255", "fd00::", "fe00::", "2001:db8::5"]
    rows = [(draw.choice(addresses), draw.choices([*addresses, "x", ""], k=draw.randint(1, 5))) for _ in range(500)]

    def walk(client, hops):
        for hop in reversed(hops):
            if hop not in addresses or not any(ip_address(client) in ip_network(net) for net in TRUSTED):
                break
            client = hop
        return client

    peers, headers = column(*(peer for peer, _ in rows)), column(*(", ".join(hops) for _, hops in rows))
    assert behind_proxies(peers, headers, TRUSTED).to_list() == [walk(*row) for row in rows]


@pytest.mark.parametrize(
    ("text", "cut"),
    [
        ("192.0.2.77,198.51.100.8:80 10.1.2.3.", "192.0.2.0,198.51.100.0:80 10.1.2.0."),
        ("2001:db8:1:2::5 - - [12/Mar/2025:09:15:00 +0000]", "2001:db8:1:: - - [12/Mar/2025:09:15:00 +0000]"),
        ("[2001:db8:1:2::5]:443", "[2001:db8:1::]:443"),
        ("client:2001:db8:1:2:3:4:5:6:443: gone", "client:2001:db8:1::: gone"),
        (r"\x222001:db8:1:2::5\x22192.0.2.77", r"\x222001:db8:1::\x22192.0.2.0"),
        ("::ffff:c000:24d ::ffff:192.0.2.77", "192.0.2.0 192.0.2.0"),
        ("/?a=192%2E0%2e2%2E77&b=192%252E0.2%252E77", "/?a=192%2E0%2e2%2E0&b=192%252E0.2%252E0"),
        ("cut short 2001:db8:1:2:3", "cut short 2001:db8:1::"),
        ("/?ip=2001%3Adb8%3A1%3A2%3A%3A5&a", "/?ip=2001%3Adb8%3A1%3A%3A&a"),
        (None, None),
    ],
)
def test_addresses_in_text_are_cut(text, cut):
    assert anonymized(column(text)).to_list() == [cut]


@pytest.mark.parametrize(
    "text",
    ["12/Mar/2025:09:15:00", "2025:03:12:09:15:00", "2025-03-12T09:15:00+08:00", "std::vector", "Chrome/91.0.1263.84"],
)
def test_what_is_no_address_stays(text):
    assert anonymized(column(text, f"{text} 2001:db8::1")).to_list() == [text, f"{text} 2001:db8::"]


@pytest.mark.parametrize(
    "agent",
    [
        "Mozilla/5.0 (X11; rv:1.9.2.13) Chrome/120.0.60.71 MIUI V12.5.1.9 Win32/1.2.3.4 (ip {})",
        "Weibo (Xiaomi__weibo__9.1.0.1__android) Client/1.2.3.4 {}",
        *("Shop/2.1;{}", "Shop/2.1 (+http://{}/about)", "Proxy for {}", "ClientIP:{}", "Shop/2.1 [::ffff:{}]"),
    ],
)
def test_an_agent_keeps_its_versions_and_not_its_addresses(agent):
    (cut,) = anonymized_agents(column(agent.format("192.0.2.7")))
    assert cut.replace("::ffff:", "") == agent.format("192.0.2.0").replace("::ffff:", "")


def test_random_addresses_are_cut_to_their_network():
    draw = random.Random(2)
    sparse = (sum(draw.choice([0, draw.getrandbits(16)]) << 16 * n for n in range(7)) for _ in range(300))
    addresses = [IPv6Address(draw.randint(0x2000, 0xFFFF) << 112 | rest) for rest in sparse]
    addresses += [IPv4Address(draw.getrandbits(32)) for _ in range(100)]
    networks = [str(ip_network((one, 24 if one.version == 4 else 48), strict=False)[0]) for one in addresses]
    for spell in (str, lambda address: address.exploded.upper()):
        assert clean_addresses(column(*map(spell, addresses))).to_list() == list(map(str, addresses))
        for frame in ("{}", "for={};", "/geo/{}/"):
            texts = column(*(frame.format(spell(address)) for address in addresses))
            assert anonymized(texts).to_list() == list(map(frame.format, networks))


def test_host_names_keep_their_domain():
    clients = column("dsl-192-0-2-77.pool.example.net", "ip-10-1-2-3", "192.0.2.77", "unix:/run/a.b.sock", None)
    assert anonymized_clients(clients).to_list() == [
        "example.net",
        "ip-10-1-2-0",
        "192.0.2.0",
        "unix:/run/a.b.sock",
        None,
    ]
