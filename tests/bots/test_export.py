"""Block lists: what reaches them, when it leaves, and that nginx obeys."""

import csv
import shutil
import subprocess
import time

import httpx
import pytest
from support.senders import at, fast, spread
from support.servers import free_port

from zebralog import Store
from zebralog.datasets.rules.files import preset

pytestmark = pytest.mark.slow

SPREAD = [f"10.20.0.{host}" for host in range(1, 21)]
LATER = "2025-03-13T09:30"  # a day after the scraper that is spread out


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("listed")
    lines = spread(SPREAD) + fast("127.0.0.1", agent="Googlebot; } allow all; #\\x0A=cmd()")
    lines += fast("127.0.0.1", 86_400) + fast("2001:db8::7", 86_400)
    (folder / "captures").write_text("\n".join([*lines, ""]))
    store = Store(folder / "store")
    store.rules.save(preset("airline"), "test")
    store.load(folder / "captures")
    store.scan_bots()
    return store


@pytest.fixture
def export(scanned, store, zebra):
    shutil.copytree(scanned.path, store.path, dirs_exist_ok=True)

    def export(format, *options, settings=""):
        bots = '[bots]\nblock_anyway = ["10.0.0.0/8", "127.0.0.1"]\n'
        settings = settings.replace("[bots]\n", bots) if "[bots]" in settings else f"{settings}\n{bots}"
        store.folder.settings_file.write_text(f'timezone = "UTC"\n{settings}')
        return zebra("bots", "export", "--as", format, *options)

    return export


def denied(run):
    assert run.code == 0, run.err
    return [line.removeprefix("deny ").removesuffix(";") for line in run.out.splitlines()[1:]]


def test_firewalls_get_the_time_that_is_left(export):
    assert export("ipset", "--at", LATER).out.splitlines() == [
        "create zebra4 hash:net family inet timeout 0 maxelem 16777216 -exist",
        "flush zebra4",
        "add zebra4 127.0.0.1 timeout 1849 -exist",
        "create zebra6 hash:net family inet6 timeout 0 maxelem 16777216 -exist",
        "flush zebra6",
        "add zebra6 2001:db8::7 timeout 1849 -exist",
    ]
    assert [line for line in export("nftables", "--at", LATER).out.splitlines() if "element" in line] == [
        "add element inet zebra scrapers4 { 127.0.0.1 timeout 1849s }",
        "add element inet zebra scrapers6 { 2001:db8::7 timeout 1849s }",
    ]


def test_no_text_of_a_log_reaches_the_list(export):
    out = export("csv", "--at", "2025-03-12T09:30").out
    row = list(csv.DictReader(out.splitlines()))[-1]
    assert (row["ip"], row["expires"]) == ("127.0.0.1", at(3649).isoformat())
    assert row["reasons"].startswith("claims to be Googlebot, but")
    assert "allow" not in out


@pytest.mark.parametrize(
    ("time", "settings", "count"),
    [
        ("2025-03-13T10:00:48", "", 2),
        ("2025-03-13T10:00:49", "", 0),
        ("2025-03-13T10:00:49", "[bots]\nexpire_minutes = 61", 2),
        pytest.param("2025-03-12T20:00", "", 0, id="between two spells"),
    ],
)
def test_an_address_expires(export, time, settings, count):
    assert len(denied(export("nginx", "--at", time, settings=settings))) == count


def test_an_expired_list_says_how_to_replay_it(export):
    run = export("nginx")
    assert denied(run) == []
    assert "has expired" in run.err
    assert denied(export("nginx", "--at", run.err.split()[-1])) == ["127.0.0.1", "2001:db8::7"]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ("", ["10.20.0.0/24", "127.0.0.1"]),
        ('[bots]\nallow = ["10.20.0.1", "127.0.0.0/8"]', SPREAD[1:]),
        ('[web]\ntrusted_proxies = ["10.20.0.250", "127.0.0.1"]', SPREAD),
        ('[bots.search_engines]\nOurbot = ["10.20.0.0/30"]', [*SPREAD[3:], "127.0.0.1"]),
    ],
)
def test_what_is_spared_after_a_scan_is_not_blocked_even_within_a_network(export, settings, expected):
    assert denied(export("nginx", "--networks", "--at", "2025-03-12T09:50", settings=settings)) == expected


@pytest.mark.parametrize(("format", "settings"), [("iptables", ""), ("nginx", "anonymize = true")])
def test_a_refused_export_leaves_the_file(export, write, format, settings):
    file = write("deny 192.0.2.1;\n", "deny.conf")
    assert export(format, "--to", file, settings=settings).code == 2
    assert file.read_text() == "deny 192.0.2.1;\n"


@pytest.mark.parametrize(("time_given", "status"), [(LATER, 403), ("now", 200)])
def test_nginx_accepts_the_list_and_refuses_a_listed_address(export, program, tmp_path, time_given, status):
    assert export("nginx", "--at", time_given, "--to", tmp_path / "deny.conf").code == 0
    port, kinds = free_port(), ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    (tmp_path / "index.html").write_text("fares")
    (tmp_path / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid {tmp_path}/pid; events {{}}
        http {{ {"".join(f"{kind}_temp_path {tmp_path}/tmp;" for kind in kinds)} access_log off;
            server {{ listen 127.0.0.1:{port}; include {tmp_path}/deny.conf; root {tmp_path}; }} }}"""
    )
    command = [program("nginx"), "-e", tmp_path / "error.log", "-c", tmp_path / "nginx.conf"]
    subprocess.run([*command, "-t", "-q"], check=True)
    (tmp_path / "pid").unlink(missing_ok=True)
    with subprocess.Popen(command) as nginx:
        try:
            for _ in range(500):
                if (tmp_path / "pid").exists():
                    break
                time.sleep(0.02)
            assert httpx.get(f"http://127.0.0.1:{port}/", trust_env=False).status_code == status
        finally:
            nginx.terminate()


def test_what_anonymising_left_of_an_address_is_not_exported(store, write, zebra):
    store.rules.save(preset("airline"), "test")
    store.load(write("\n".join([*fast("10.1.2.3"), *fast("2001:db8:1::7"), ""]), "cut.log"), anonymize=True)
    assert len(store.scan_bots()) == 2
    command = "bots", "export", "--as", "nginx", "--at", "2025-03-12T09:30"
    run = zebra(*command)
    assert (denied(run), "--anonymize" in run.err) == ([], True)
    store.load(write("\n".join([*fast("192.0.2.9"), ""]), "whole.log"))
    store.scan_bots()
    assert denied(zebra(*command)) == ["192.0.2.9"]
