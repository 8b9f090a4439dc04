"""A follower's scans find what a scan of everything would, and look only at what is new."""

import shutil
import time
from random import Random
from threading import Event

import pytest
from support.senders import START, fast, logged

from zebralog import Store
from zebralog.bots import following
from zebralog.bots.following import BacklogScans, RecentScans, scan_jobs
from zebralog.bots.scan import Steps
from zebralog.datasets.rules.files import preset
from zebralog.demo.captures import write_captures
from zebralog.demo.searchers import HOUR, Searchers

pytestmark = pytest.mark.slow

T0 = START.timestamp()


class Follower:
    def __init__(self, store, second=0):
        self.second = second
        self.recent, self.backlog = (
            kind(store.folder, lambda: T0 + self.second) for kind in (RecentScans, BacklogScans)
        )

    def scan(self):
        self.backlog.run(Event())
        return self.recent.run(Event())


def probes(ip, second, count=25):
    return [logged(ip, second, f"/old/{second}/{n}", status=404) for n in range(count)]


def spells(store):
    return {(each.ip, each.first_seen, each.last_seen, each.score, each.reasons) for each in store.bots()}


def scanned_whole(store, folder):
    shutil.copytree(store.path, folder)
    whole = Store(folder)
    whole.scan_bots()
    return spells(whole)


def listed(store):
    return sorted(each.ip for each in store.bots())


def test_it_lists_what_a_whole_scan_would(store, write, tmp_path, monkeypatch):
    monkeypatch.setattr(following, "SMALL_IN_PASSING", 500)
    senders, pick = Searchers(1), Random(1)
    kinds = ["traveller"] * 150 + [
        "office",
        "fast",
        "rotating_agents",
        "rotating_cookies",
        "clockwork",
        "slow",
        "spread",
    ]
    requests = [each for kind in kinds for each in getattr(senders, kind)(T0 + pick.uniform(0, 3 * HOUR))]
    slow_probes = {second: probes("192.0.2.1", second, 2) for second in range(0, 4 * HOUR, 250)}
    store.rules.save(preset("airline"), "test")
    follower, start = Follower(store), 0
    for turn, end in enumerate(sorted(pick.sample(range(HOUR // 2, 5 * HOUR), 5))):
        write_captures(file := tmp_path / f"{turn}.log", (each for each in requests if start <= each.time - T0 < end))
        web = [line for second, lines in slow_probes.items() if start <= second < end for line in lines]
        store.load(file, write(web, f"web{turn}.log"))
        if turn == 2:
            store.tidy()
        if turn == 3:
            follower = Follower(store)  # a restart
        follower.second = start = end
        follower.scan()
    assert spells(store) == scanned_whole(store, tmp_path / "whole")
    assert len(spells(store)) > 20


def test_requests_that_come_in_parts_add_up_and_a_verdict_can_be_taken_back(store, write, monkeypatch):
    monkeypatch.setattr(following, "SMALL_IN_PASSING", 10)
    follower, found = Follower(store), []
    people = [logged("192.0.2.1", 2000 + n, "/a.css") for n in range(200)]
    for second, lines in {
        1500: probes("192.0.2.1", 1500, 15),
        1900: probes("192.0.2.1", 1900, 9),
        2300: people,
    }.items():
        store.load(write(lines, f"{second}.log"))
        follower.second = second
        follower.recent.run(Event())
        found.append(listed(store))
    assert found == [[], ["192.0.2.1"], []]
    assert store.last_bot_scan().timestamp() == T0 + 2300


def test_only_what_is_new_is_read(store, write, monkeypatch):
    monkeypatch.setattr(following, "SMALL_IN_PASSING", 10)
    follower, read, count = Follower(store, 60), [], Steps.count

    def counting(steps):
        count(steps)
        read.extend(steps.db.execute("FROM seen").fetchall())

    monkeypatch.setattr(Steps, "count", counting)
    for number in (1, 2):
        read.clear()
        store.load(write(probes(f"36.0.{number}.1", number), f"{number}.log"))
        follower.scan()
    assert (set(read), listed(store)) == ({("36.0.2.1",)}, ["36.0.1.1", "36.0.2.1"])


def test_a_newcomer_goes_first_and_the_others_follow(store, write, monkeypatch):
    monkeypatch.setattr(following, "MOST_JUDGED", 10)
    follower = Follower(store, 60)
    store.load(write(probes("36.0.1.1", 1, 90), "1.log"))
    follower.scan()
    store.load(write(probes("36.0.1.1", 50) + probes("36.0.2.1", 50), "2.log"))
    assert (follower.scan(), {each.last_seen.second for each in store.bots()}) == (0, {1, 50})
    assert (follower.scan(), {each.last_seen.second for each in store.bots()}) == (None, {50})


def test_a_change_of_settings_or_of_the_rows_is_followed(store, write):
    follower = Follower(store, 60)
    file = write([f'{line} "36.0.0.9"' for line in probes("192.0.2.1", 1)])
    store.load(file)
    follower.scan()
    store.folder.settings_file.write_text('timezone = "UTC"\n[web]\ntrusted_proxies = ["192.0.2.1"]')
    store.load(file, again=True)
    follower.scan()
    store.folder.settings_file.write_text('timezone = "UTC"')
    assert listed(store) == ["36.0.0.9"]
    store.folder.settings_file.write_text('timezone = "UTC"\n[bots.indicators]\nmissing_paths.threshold = 30')
    follower.scan()
    assert listed(store) == []


def test_old_logs_are_scanned_but_block_no_one(store, write):
    follower = Follower(store, 30 * 86_400)
    store.load(write(probes("36.0.1.1", 0) + probes("36.0.2.1", 86_400)))
    stopped = Event()
    stopped.set()
    follower.backlog.run(stopped)
    assert listed(store) == []
    Follower(store, 30 * 86_400).scan()  # what was left is remembered
    assert (listed(store), store.bots(at="2025-04-11T09:00")) == (["36.0.1.1", "36.0.2.1"], [])


def test_one_process_scans_unless_that_is_turned_off(store, write):
    store.load(write(probes("36.0.1.1", 0)))
    store.folder.settings_file.write_text("[bots]\nfollow = false")
    first, second = scan_jobs(store.folder)[0], scan_jobs(store.folder)[0]
    assert (first.run(Event()), store.last_bot_scan()) == (None, None)
    store.folder.settings_file.write_text("")
    assert (first.run(Event()), second.run(Event())) == (None, 0)
    assert store.last_bot_scan()


def test_a_new_finding_outdates_only_the_copies_of_its_own_time(store, write):
    store.folder.settings_file.write_text('timezone = "UTC"\n[cache]\nleast_rows = 10')
    store.load(write(fast("36.0.1.1")))
    assert not store.scan_bots(since="2025-03-13")  # the first scan gives every day a crawler share
    assert store.tidy().cached.made
    store.load(write(probes("36.0.1.1", 86_400), "later.log"))
    store.folder.settings_file.write_text('timezone = "UTC"\n[cache]\nleast_rows = 50')
    assert (len(store.scan_bots(since="2025-03-13")), store.tidy().cached.made) == (1, 0)
    store.scan_bots()
    assert store.report("capture", "overview", where="is_scraper=true")["requests"].item() == 100
    assert store.tidy().cached.made


def test_findings_do_not_outlast_the_retention(store, write):
    store.load(write(probes("36.0.1.1", 0) + probes("36.0.2.1", int(time.time() - T0))))
    store.scan_bots()
    store.folder.settings_file.write_text("[tidy]\nretention_days = 2")
    store.tidy()
    assert listed(store) == ["36.0.2.1"]
