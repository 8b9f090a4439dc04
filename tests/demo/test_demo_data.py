"""The made-up weeks, read back with the standard library alone."""

import csv
import gzip
import ipaddress
import re
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from statistics import mean
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from support.small_demo import small_demo
from support.tiers import exhaustive

from zebralog import Store
from zebralog.demo import FAULTS, make_up
from zebralog.demo.clock import Clock

pytestmark = pytest.mark.slow

SHANGHAI = ZoneInfo("Asia/Shanghai")
END = datetime(2025, 3, 12, 15, 30, tzinfo=SHANGHAI)
START = END - timedelta(days=14)
COMBINED = re.compile(
    r'(?P<ip>\S+) - - \[(?P<time>[^]]+)\] "GET (?P<url>\S+) HTTP/1\.1" (?P<status>\d{3}) \d+'
    r' "(?P<referrer>[^"]+)" "(?P<agent>[^"]+)"'
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("demo") / "not made yet"


@pytest.fixture(scope="module")
def made_up(folder):
    return make_up(folder, end=END)


@pytest.fixture(scope="module")
def xdr_lines(made_up):
    return [line for path in sorted(made_up.logs.glob("xdr/103_*")) for line in path.read_text("utf-8").splitlines()]


@pytest.fixture(scope="module")
def web_lines(made_up):
    oldest_first = sorted((made_up.logs / "web").iterdir(), key=lambda path: -int(re.sub(r"\D", "", path.name) or 0))
    contents = [gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in oldest_first]
    return b"".join(contents).decode().splitlines()


@pytest.fixture(scope="module")
def requests(web_lines):
    return [match for line in web_lines if (match := COMBINED.fullmatch(line))]


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_second_call_replaces_the_first_and_the_seed_decides_the_bytes(tmp_path):
    with small_demo():
        for folder, seed in (("a", 1), ("b", 2)):
            make_up(tmp_path / folder, end=END, seed=seed)
        ours, other = contents(tmp_path / "a"), contents(tmp_path / "b")
        assert [path.name for path in ours if ours[path] == other[path]] == ["cells.csv"]
        make_up(tmp_path / "b", end=END, seed=1)
    assert contents(tmp_path / "b") == ours


def test_xdr_records_are_whole_and_fill_the_weeks(xdr_lines):
    assert 199_700 < len(xdr_lines) < 200_000  # but for the dead cell's
    assert {line.count("|") for line in xdr_lines} == {76}
    times = [int(line.split("|", 20)[19]) / 1000 for line in xdr_lines]
    assert times == sorted(times)
    assert 0 <= times[0] - START.timestamp() < 60
    assert 0 < END.timestamp() - times[-1] < 60
    hours = Counter(datetime.fromtimestamp(time, SHANGHAI).hour for time in times)
    assert hours[21] > 5 * hours[4]


def test_one_cell_fails_one_is_slow_and_all_are_in_the_cell_table(made_up, xdr_lines):
    attempts, delays, downloads = Counter(), defaultdict(list), 0
    for line in xdr_lines:
        fields = line.split("|")
        attempts[fields[16]] += 1
        downloads += int(fields[34]) >= 200_000
        if 100 <= int(fields[54]) < 400:
            delays[fields[16]].append(int(fields[41]) + int(fields[42]) + int(fields[45]) + int(fields[55]))
    table = list(csv.DictReader(made_up.cells.read_text("utf-8").splitlines()))
    names = {row["ECI"]: row["name"] for row in table}

    assert made_up.logs not in made_up.cells.parents
    assert list(table[0]) == ["ECI", "name", "district", "scene", "latitude", "longitude"]
    assert set(attempts) == {*names, ""}
    busy = [cell for cell in names if attempts[cell] > 3_000]
    assert [names[cell] for cell in busy if len(delays[cell]) / attempts[cell] < 0.8] == ["Central Station 2"]
    assert [names[cell] for cell in busy if mean(delays[cell]) > 1_000] == ["Stadium 1"]
    assert downloads > 1_000


def test_web_logs_are_rotated_and_a_few_lines_are_broken(made_up, web_lines, requests):
    names = {path.name for path in (made_up.logs / "web").iterdir()}
    assert names == {"access.log", "access.log.1", *(f"access.log.{age}.gz" for age in range(2, 14))}
    assert 140_000 < len(web_lines) < 160_000
    assert len(web_lines) - len(requests) == 14
    times = [datetime.strptime(request["time"], "%d/%b/%Y:%H:%M:%S %z") for request in [*requests[::50], requests[-1]]]
    assert times == sorted(times)
    assert START <= times[0] < START + timedelta(minutes=10)
    assert END - timedelta(minutes=10) < times[-1] < END


def test_shoppers_come_from_public_addresses_and_go_down_the_funnel(requests):
    came_from = defaultdict(Counter)
    for request in requests:
        page, referrer = (re.sub(r"/\d+$", "/N", request[part]) for part in ("url", "referrer"))
        came_from[page][referrer.removeprefix("https://shop.example.com")] += 1
    assert set(came_from["/checkout"]) == {"/cart"}
    assert set(came_from["/cart"]) == {"/product/N"}
    assert came_from["/"].total() > came_from["/product/N"]["/"] > came_from["/cart"].total()
    assert came_from["/cart"].total() > came_from["/checkout"].total() > 1_000
    assert {"https://www.baidu.com/s?wd=%E7%BB%BF%E8%8C%B6", "https://www.google.com/"} < set(came_from["/"])
    assert all(ipaddress.ip_address(request["ip"]).is_global for request in requests if request["url"] == "/cart")


def test_crawlers_missing_pages_and_one_bad_night(requests):
    assert sum("Baiduspider" in request["agent"] for request in requests) > 1_000
    assert 0.005 < mean(request["status"] == "404" for request in requests) < 0.05
    errors = Counter(request["time"][:14] for request in requests if request["status"] >= "500")
    assert {hour for hour, count in errors.items() if count > 30} == {"08/Mar/2025:22", "08/Mar/2025:23"}


@pytest.mark.parametrize(
    ("zone", "utc", "local"),
    [
        pytest.param("America/New_York", "2025-03-09 06:59:59", "01:59:59 -0500", id="before summer time"),
        pytest.param("America/New_York", "2025-03-09 07:00:00", "03:00:00 -0400", id="in summer time"),
        pytest.param("Asia/Kathmandu", "2025-03-09 20:00:00", "01:45:00 +0545", id="part of an hour"),
    ],
)
def test_clocks_follow_the_zone_of_the_end(zone, utc, local):
    clock = Clock(END.astimezone(ZoneInfo(zone)))
    ms = int(datetime.fromisoformat(utc).replace(tzinfo=UTC).timestamp()) * 1000
    assert pl.DataFrame({"ms": [ms]}).select(clock.local_time(pl.col("ms"), "%H:%M:%S")).item() == local


def test_an_end_without_a_zone_is_the_machines_time():
    moments = Clock(END.replace(tzinfo=None)).moments(np.random.default_rng(1), 20_000)
    hours = Counter(datetime.fromtimestamp(ms / 1000, UTC).astimezone().hour for ms in moments)
    assert hours[21] > 5 * hours[4]


# The second has faults on a weekend on which the clocks change.
@pytest.mark.parametrize(
    "end", exhaustive([END, datetime(2025, 3, 11, 3, 7, tzinfo=ZoneInfo("America/New_York"))], usual=[END]), ids=str
)
def test_every_fault_is_found_and_named_and_nothing_else(made_up, tmp_path, end):
    logs = (made_up if end == END else make_up(tmp_path, end=end)).logs
    (path := tmp_path / "store").mkdir()
    (path / "zebra.toml").write_text(f'timezone = "{end.tzinfo}"')
    store, clock = Store(path), Clock(end)
    store.load(*(logs / name for name in ("xdr", "web", "error_log")))
    found, faults = store.incidents(since=end - timedelta(days=6)), sorted(FAULTS, key=clock.span)
    assert [(each["dataset"], each["where"]) for each in found] == [(each.dataset, each.where) for each in faults]
    for incident, fault in zip(found, faults, strict=True):
        ends = [incident[key].timestamp() * 1000 for key in ("start", "end")]
        assert ends == pytest.approx(clock.span(fault), abs=30 * 60_000, rel=0)
    told = " ".join(each["sentence"] for each in found)
    assert "Radio delay rose" in told
    assert "Connection refused" in told


def test_the_demo_loads_a_store_of_its_own(zebra, store, tmp_path):
    run = zebra("demo", "--no-serve", "--folder", tmp_path / "demo")
    assert run.code == 0
    assert "None of it is real traffic" in run.err
    assert "Central Station 2" in run.out
    assert "searches_per_booking" in run.out
    assert len(zebra("bots", "list", "--at", "now", "-o", "json", "--store", tmp_path / "demo/store").json) >= 1
    assert store.sql("SELECT count(*) FROM xdr").item() == 0


def test_the_demo_leaves_other_folders_alone(zebra, write, tmp_path):
    mine = write("mine", "kept/logs/access.log")
    run = zebra("demo", "--no-serve", "--folder", tmp_path / "kept")
    assert (run.code, mine.read_text()) == (1, "mine")
    assert "--folder" in run.err
