"""The block list that keeps itself, its reload command, and `bots allow`."""

import json
import shutil
import subprocess
import time
from contextlib import suppress
from threading import Event

import httpx
import pytest
from support.logs import ZEBRA
from support.senders import START, logged
from support.servers import free_port
from support.web_servers import running_nginx

from zebralog import Store, ZebraError
from zebralog.bots import keeping
from zebralog.bots.keeping import BlockListKeeper, keep_block_list

pytestmark = pytest.mark.slow

T0 = START.timestamp()


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kept")
    starts = {"192.0.2.1": 0, "2001:db8::7": 600, "10.0.0.1": 0}
    lines = [logged(ip, second, f"/old/{n}", status=404) for ip, second in starts.items() for n in range(25)]
    (folder / "web").write_text("\n".join([*lines, ""]))
    store = Store(folder / "store")
    store.load(folder / "web")
    store.scan_bots()
    return store


class Kept:
    """Its reload command writes down how many lines the list has."""

    def __init__(self, store, folder):
        self.store, self.file, self._reloads = store, folder / "deny list; $HOME.conf", folder / "reloads"
        self._reloads.touch()
        self.reload = ["sh", "-c", 'wc -l < "$1" >> "$2"', "sh", str(self.file), str(self._reloads)]
        self.configure()

    def configure(self, reload=None, format="nginx", minutes=60):
        self.store.folder.settings_file.write_text(
            f'timezone = "UTC"\n[bots]\nexpire_minutes = {minutes}\n[bots.export]\nto = "{self.file}"\n'
            f'format = "{format}"\nreload = {json.dumps(reload or self.reload)}'
        )

    def at(self, second):
        return keep_block_list(self.store.folder, lambda: T0 + second)

    @property
    def denied(self):
        return [line[5:-1] for line in self.file.read_text().splitlines()[1:]]

    @property
    def reloads(self):
        return [int(count) for count in self._reloads.read_text().split()]


@pytest.fixture
def kept(scanned, store, tmp_path):
    shutil.copytree(scanned.path, store.path, dirs_exist_ok=True)
    return Kept(store, tmp_path)


def test_entries_come_and_expire_with_no_new_line(kept):
    now, said = T0 + 10, []
    keeper = BlockListKeeper(kept.store.folder, lambda _, text: said.append(text), lambda: now)
    seen = []
    while (pause := keeper.run(Event())) != float("inf"):
        seen.append((now - T0, kept.denied))
        now += pause
    assert seen == [(10, ["192.0.2.1"]), (600, ["192.0.2.1", "2001:db8::7"]), (3600, ["2001:db8::7"])]
    assert (now - T0, kept.denied, kept.reloads, said[-1]) == (4200, [], [2, 3, 2, 1], "the block list has 0 entries")


@pytest.mark.parametrize("format", ["nginx", "nftables"])
def test_it_reloads_only_when_the_list_has_changed(kept, format):
    kept.configure(format=format)
    assert [kept.at(10), kept.at(20), kept.at(700), kept.at(800), len(kept.reloads)] == [1, None, 2, None, 2]
    kept.file.unlink()
    assert [kept.at(900), len(kept.reloads)] == [2, 3]


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo no pid file >&2; exit 3", "ended with status 3: no pid file"),
        ("sleep 600", "did not end within 0.1 s"),
        (None, "cannot be run: No such file"),
    ],
)
def test_a_failed_reload_is_reported_and_tried_again(kept, zebra, tmp_path, monkeypatch, script, message):
    command = tmp_path / "reload"
    kept.configure([str(command)])

    def install(script):
        command.write_text(f"#!/bin/sh\n{script}\n")
        command.chmod(0o700)

    if script:
        install(script)
    with monkeypatch.context() as patch, pytest.raises(ZebraError, match=message):  # noqa: PT012
        patch.setattr(keeping, "RELOAD_SECONDS", 0.1 if "within" in message else 120)
        kept.at(10)
    assert message in zebra("bots", "list").err
    install("true")
    assert [kept.at(20), kept.at(30)] == [1, None]
    assert "not up to date" not in zebra("bots", "list").err


def test_an_allowed_address_leaves_at_once_and_for_good_until_that_is_undone(kept, zebra):
    kept.configure(minutes=10**7)
    assert zebra("bots", "allow", "2001:DB8:0::7").code == zebra("bots", "allow", "::ffff:198.51.100.1").code == 0
    assert (kept.denied, kept.reloads) == (["192.0.2.1"], [2])
    assert "2001:db8::7" not in [each.ip for each in (*kept.store.scan_bots(), *kept.store.bots())]
    assert zebra("bots", "allow").out.split() == ["198.51.100.1", "2001:db8::7"]
    assert [kept.store.allow_bot("192.0.2.9/24"), kept.store.allow_bot("192.0.2.0/24"), kept.denied] == [
        True,
        False,
        [],
    ]
    kept.store.allow_bot("192.0.2.1")
    for _ in ("with an entry of its own", "without"):
        assert "192.0.2.0/24 is never listed" in zebra("bots", "allow", "--undo", "192.0.2.1").err
    assert zebra("bots", "allow", "--undo", "2001:db8::7").code == 0
    assert (kept.denied, kept.reloads) == (["2001:db8::7"], [2, 1, 2])


def test_allow_says_when_it_is_not_yet_in_force(kept, zebra):
    kept.configure(["false"])
    run = zebra("bots", "allow", "192.0.2.1")
    assert (run.code, "saved, but not yet in force" in run.err, kept.store.allowed_bots()) == (1, True, ["192.0.2.1"])


def test_allow_needs_an_address_and_a_store(store, zebra):
    assert [zebra("bots", "allow", given).code for given in ("all; allow", "--undo", "192.0.2.1")] == [2, 2, 1]
    assert not store.folder.exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ('to = "deny.conf"', "whole path"),
        ('to = "/deny.conf"\nreload = "true && true"', "list of arguments"),
        ('reload = ["true"]', "reload needs a file"),
        ('format = "pf"', "bots.export.format"),
    ],
)
def test_a_bad_setting_is_explained(store, keys, message):
    store.folder.settings_file.write_text(f"[bots.export]\n{keys}")
    with pytest.raises(ZebraError, match=message):
        store.settings()


def until(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_nginx_refuses_a_scraper_with_no_command_typed_and_serves_it_once_allowed(store, zebra, program, tmp_path):
    port, deny, log = free_port(), tmp_path / "deny.conf", tmp_path / "access.log"
    reload = [program("nginx"), "-e", str(tmp_path / "error.log"), "-c", str(tmp_path / "nginx.conf"), "-s", "reload"]
    store.folder.settings_file.write_text(
        f'[bots]\nblock_anyway = "127.0.0.0/8"\n[bots.export]\nto = "{deny}"\nreload = {json.dumps(reload)}'
    )
    deny.touch()
    site = f"access_log {log}; server {{ listen 127.0.0.1:{port}; include {deny}; location / {{ empty_gif; }} }}"

    def status(host, url="/"):
        transport = httpx.HTTPTransport(local_address=f"127.0.0.{host}", verify=False)
        # A reload closes a connection that has not yet sent its request.
        with suppress(httpx.TransportError), httpx.Client(transport=transport, trust_env=False, timeout=120) as client:
            return client.get(f"http://127.0.0.1:{port}{url}").status_code

    command = [*ZEBRA, "load", "--follow", log, "--store", store.path]
    with running_nginx(program, tmp_path, site, master="on"):
        assert status(3) == 200
        with subprocess.Popen(command) as follower:
            try:
                until(lambda: deny.read_text())
                for n in range(150):
                    status(2, f"/?trip={n}")
                until(lambda: status(2) == 403)
                until(lambda: status(3) == 200)
                assert zebra("bots", "allow", "127.0.0.2").code == 0
                until(lambda: status(2) == 200)
            finally:
                follower.terminate()
        assert follower.returncode == 0
