"""Answers are the same with and without the cache, whatever has happened to the store."""

import errno
import json
import os
import random
import shutil
import stat
from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest
from support.following import eventually
from support.logs import START_MS, web_line, xdr_line
from support.tiers import exhaustive

from zebralog import Store
from zebralog.core.errors import ZebraError
from zebralog.maintenance import background, caching
from zebralog.query.asking import Query, Selection
from zebralog.query.builder import Plan
from zebralog.query.cache import building, recipe
from zebralog.query.filters import read_filters
from zebralog.query.session import Session
from zebralog.query.snapshot import Snapshots
from zebralog.store.cache import Cache
from zebralog.store.tables import Table

pytestmark = pytest.mark.slow

START = datetime(2025, 3, 28, tzinfo=UTC)  # clocks in Europe change two days later
DAYS = 4
ZONES = ["UTC", "Europe/Berlin", "Asia/Kathmandu", "America/St_Johns"]
IPS = ["8.8.8.8", "114.114.114.114", "202.96.134.133", "2001:db8::1", *(f"192.0.2.{n}" for n in range(12))]
URLS = ["/", "/a", "/A", "/a?x=1", "/item/7", "/item/8", "/logo.png", "/it's"]
AGENTS = ["Mozilla/5.0 (Windows NT 10.0) Chrome/120.0 Safari/537.36", "Googlebot/2.1", "-"]
TOWNS = ["Oslo", "oslo", "深圳", "", None]
ORDERS = """
[columns]
time = "timestamp"
town = "string"
buyer = "long"
cents = "long"
weight = "double"
ticket = "string"
[formats.json]
kind = "json"
[dimensions.part_of_day]
sql = "CASE WHEN hour(time) < 12 THEN 'morning' ELSE 'later' END"
[measures]
orders = { sql = "count(*)", additive = true }
takings = { sql = "sum(cents) FILTER (town != 'oslo')", additive = true }
mean = { sql = "avg(cents)" }
heaviest = { sql = "max(weight)" }
load = { sql = "sum(weight)" }
middle = { sql = "quantile_disc(cents, 0.5)" }
buyers = { sql = "count(DISTINCT buyer)" }
towns = { sql = "count(DISTINCT lower(town)) FILTER (cents > 100)" }
last_town = { sql = "max(town)" }
[reports.towns]
by = ["town"]
[reports.large]
by = ["buyer"]
where = "cents > 200 OR starts_with(town, 'O')"
having = "orders > 1"
"""
FILTERS = {
    "web": "status=200 status=4xx status!=404 path=/a path!=/ path=/none path*=/item/* url~x= ip=8.8.8.8 ip!=192.0.2.1"
    " country=CN country= country_name~chi is_bot=false bytes>100 browser!= route=/item/:id referrer_host!="
    " !(country=CN&path=/a) (status=200&ip=8.8.8.8)",
    "xdr": "cell_id=1 cell_id= host=a.example host!=b.example status>=400 success=true app_type=1 user_ip=10.0.0.3"
    " !(cell_id=1&host=a.example)",
    "orders": "town=Oslo town= town!=深圳 town~OS cents>=300 buyer=2 part_of_day=morning weight<2 ticket~7 orders>3",
}
KEYS = {
    "web": ["status", "path", "ip", "city", "os", "is_bot", "hour", "day"],
    "xdr": ["cell_id", "host", "app_sub_type", "user_ip", "15min"],
    "orders": ["town", "buyer", "part_of_day", "ticket", "week"],
}


class World:
    """A store, and the things that happen to one."""

    def __init__(self, store, seed=0):
        self.store, self.pick, self.files = store, random.Random(seed), []
        self.settings = {"cache": {"least_rows": 100}, "web": {}, "xdr": {}}
        self.save_settings()

    def declare(self, more=""):
        (self.store.path / "datasets").mkdir()
        (self.store.path / "datasets/orders.toml").write_text(f"{ORDERS}\n{more}", "utf-8")

    def write(self, lines, name):
        (file := self.store.path.with_name(name)).write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return file

    def save_settings(self):
        tables = [f"{name}.{k} = {json.dumps(v)}" for name, keys in self.settings.items() for k, v in keys.items()]
        (self.store.path / "zebra.toml").write_text("\n".join(['timezone = "UTC"', *tables]))

    def moment(self, days):
        """Often near midnight, so that visits cross it, and in few quarter hours, so that roll-ups are worth it."""
        minutes = self.pick.choice([0, 5, 600, 1430, 1435]) + self.pick.randrange(5)
        return START + timedelta(days=self.pick.choice(days), minutes=minutes, seconds=self.pick.randrange(60))

    def line(self, dataset, time):
        choice, number = self.pick.choice, self.pick.randrange
        if dataset == "web":
            status, referrer = (
                choice([200, 200, 200, 404, 500]),
                choice(["-", "http://a.example/", "http://b.example/a"]),
            )
            return web_line(choice(URLS), f"{time:%d/%b/%Y:%H:%M:%S %z}", choice(IPS), status, referrer, choice(AGENTS))
        if dataset == "xdr":
            values = {
                "cell_id": choice([1, 2, ""]),
                "host": choice(["a.example", "b.example"]),
                "app_type": number(1, 3),
            }
            values |= {"status": choice([200, 404]), "user_ipv4": f"10.0.0.{number(6)}", "dl_bytes": number(400_000)}
            return xdr_line(ms=int(time.timestamp() * 1000) + number(1000), **values)
        values = {"town": choice(TOWNS), "buyer": choice([1, 2, 3, None]), "cents": choice([50, 150, 300, None])}
        return json.dumps({"time": time.isoformat(), "weight": number(12) / 4, "ticket": f"t{number(10**9)}", **values})

    def load(self, dataset, count, days=range(DAYS)):
        lines = [self.line(dataset, time) for time in sorted(self.moment(days) for _ in range(count))]
        self.files.append(file := self.write(lines, f"{len(self.files)}-{count}.{dataset}"))
        self.store.load(file, dataset=dataset, source=file.name)

    def add_a_little(self, dataset):
        self.load(dataset, 110, [self.pick.randrange(DAYS + 1)])

    def load_again(self, dataset):
        file = self.pick.choice([file for file in self.files if file.suffix[1:] == dataset])
        self.store.load(file, dataset=dataset, source=file.name, again=True)

    def forget(self, dataset):
        people = {"web": ("ip", IPS), "xdr": ("user_ip", ["10.0.0.1", "10.0.0.2"]), "orders": ("buyer", [1, 3])}
        column, values = people[dataset]
        self.store.forget({column: self.pick.choice(values)})

    def import_lookup(self, dataset):
        name = self.pick.choice("NSEW")
        if dataset == "xdr":
            self.store.import_lookup("cells", self.write(["cell_id,cell_name", f"1,{name}"], "cells.csv"))
            return
        on, key = ("path", "/a") if dataset == "web" else ("town", "Oslo")
        file = self.write(["key,region", f"{key},{name}"], "regions.csv")
        self.store.import_lookup(f"{dataset}_regions", file, dataset=dataset, on=on)

    def change_settings(self, dataset):
        choice = self.pick.choice
        if dataset == "web":
            changes = [{"visitor": ["ip"]}, {"static_suffixes": ["css"]}, {"visit_gap_seconds": choice([200, 90_000])}]
            self.settings["web"] = choice([changes[0], changes[1] | {"routes": ["/item/*"]}, changes[2]])
        elif dataset == "xdr":
            self.settings["xdr"] = {"completed_result": choice([0, 2])}
        else:
            file = self.store.path / "datasets/orders.toml"
            file.write_text(file.read_text("utf-8").replace("< 12", "< 1").replace("avg(c", "avg(2 * c"), "utf-8")
        self.save_settings()

    def question(self, dataset):
        pick, declared = self.pick, self.store.datasets[dataset]
        report = declared.reports[pick.choice([name for name, each in declared.reports.items() if not each.needs])]
        filters = [*FILTERS[dataset].split(), *(["region=N"] if f"{dataset}_regions" in declared.lookups else [])]
        ends = sorted(START + timedelta(minutes=pick.choice([1, 15, 1440]) * pick.randrange(1, 6) ** 4) for _ in "ab")
        since, until = pick.choice([(None, None), (None, None), (ends[0], None), (None, ends[1])])
        known = [*declared.measures_of(report.view or dataset)]
        choices = {
            "by": pick.choice([None, None, [], pick.sample(KEYS[dataset][:-1], 2), pick.sample(KEYS[dataset], 1)]),
            "measures": pick.choice([[], pick.sample(known, 1), pick.sample(known, 2)]),
            "limit": pick.choice([0, 2]),
            "offset": pick.choice([0, 0, 1]),
            "totals": pick.random() < 0.5,
        }
        if not choices["by"] and pick.random() < 0.3:
            choices["every"] = pick.choice(["minute", "15min", "hour", "day", "month"])
        elif choices["by"] is None and not report.timeline and pick.random() < 0.3:
            since, until = START + timedelta(days=2), START + timedelta(days=4)
            choices["earlier"] = (START, since)
        selection = Selection(since, until, read_filters(pick.sample(filters, pick.choice([0, 1, 1, 2]))))
        return Query(declared, report, selection, **choices)


@pytest.fixture
def world(store):
    return World(store)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    (path := tmp_path_factory.mktemp("original") / "store").mkdir()
    world = World(Store(path))
    world.load("web", 1200)
    assert world.store.tidy(now=True).cached.made == 1 + DAYS
    return path


@pytest.fixture
def cached(world, original):
    """Web rows, all of which have copies."""
    shutil.copytree(original, world.store.path, dirs_exist_ok=True)
    return world.store


def answer(session, query):
    try:
        return Plan(session, query).answer().records()
    except ZebraError as error:  # a random question may make no sense
        return error.cause


def used_by(store, dataset="web", report="paths", **choices):
    """The rows of a report, and the kinds of copy that they came from."""
    plan = store.plan(dataset, report, **choices)
    return plan.answer().frame().rows(), {*plan.session.engine.used}


def copy_files(store):
    return sorted(store.path.glob("cache/*/*.duckdb"))


@pytest.mark.parametrize(("dataset", "seed"), exhaustive([("web", 1), ("xdr", 2), ("orders", 3)], [("orders", 3)]))
def test_answers_are_equal_with_and_without_the_copies(store, monkeypatch, dataset, seed):
    monkeypatch.setattr(caching, "MOST_ROWS", 900)
    monkeypatch.setattr(building, "_ALWAYS_CODED", 50)
    world, snapshots, used = World(store, seed), Snapshots(store.folder), Counter()
    if dataset == "orders":
        world.declare()
    world.load(dataset, 1500)
    events = [world.add_a_little, world.load_again, world.forget, world.import_lookup, world.change_settings]
    world.pick.shuffle(events)
    store.tidy()
    for event in events:
        event(dataset)
        for is_tidied in (False, True):
            if is_tidied:
                assert not store.tidy(now=world.pick.random() < 0.5).cached.faults
                world.load(dataset, 10 * world.pick.randrange(2) + 1, [world.pick.randrange(DAYS + 1)])
            zone = world.pick.choice(ZONES + ["UTC"] * 8 * (dataset == "orders"))  # its SQL reads the zone
            plain, fast = (
                Session(store.folder, store.settings(zone), [store.datasets[dataset]], cached=c) for c in (False, True)
            )
            for query in [world.question(dataset) for _ in range(10 if is_tidied else 3)]:
                assert answer(fast, query) == answer(plain, query), (
                    event.__name__,
                    zone,
                    query.report,
                    query.selection,
                )
            used += fast.engine.used
            # The server keeps its answers and its open copies from one commit to the next.
            snapshot, declared = snapshots.latest(), store.datasets[dataset]
            query = Query(declared, declared.reports["overview"], Selection(until=START + timedelta(days=2)))
            assert snapshot.records(Plan(snapshot.session(), query).answer()) == answer(plain, query) or zone != "UTC"
    assert {*used} == {"coded rows", "roll-up", "uncopied rows", *["daily view"] * (dataset == "web")}, used
    assert used.total() > 30


def test_a_reports_own_rows_are_picked_from_the_copies_too(cached):
    where = ["!(in_report=not-found & path=/a)", "(in_report=referrers & referrer_host=b.example)"]
    sql = "SELECT count(*) FROM web WHERE (status != 404 OR path != '/a') AND referrer_host = 'b.example'"
    rows, used = used_by(cached, report="overview", measures="requests", where=where)
    assert (rows, used) == (cached.sql(sql).rows(), {"coded rows"})


def test_visits_are_worked_out_only_for_days_that_changed(world, cached):
    world.load("web", 20, [DAYS - 1])
    expected = cached.sql("SELECT count(DISTINCT visit_id), count(*) FROM pageviews").rows()
    for file in cached.path.glob(f"tables/web/day={START:%F}/*"):
        file.write_bytes(b"no query may read this")
    assert used_by(cached, report="bounce", measures="visits,pageviews") == (expected, {"daily view"})


def test_visits_follow_a_change_of_settings(world, cached):
    before, _ = used_by(cached, report="bounce", measures="visits")
    world.settings["web"] = {"visit_gap_seconds": 90_000}
    world.save_settings()
    expected = cached.sql("SELECT count(*) FROM visits").rows()
    assert used_by(cached, report="bounce", measures="visits")[0] == expected != before


def test_a_load_makes_no_copy_and_spoils_none(world, cached):
    before = copy_files(cached)
    world.load("web", 150)
    assert copy_files(cached) == before
    rows, used = used_by(cached, report="overview", measures="requests")
    assert rows == [(1350,)]
    assert "uncopied rows" in used


def test_forgetting_empties_the_copies_even_where_they_are_open(cached):
    unfinished = Cache(cached.path, "web").file("unfinished")
    unfinished.write_bytes(b"8.8.8.8")
    opened = [file.open("rb") for file in copy_files(cached)]
    cached.forget("ip=8.8.8.8")
    assert not [*cached.path.glob("cache/*/*")]
    for file in opened:
        with file:
            assert file.read() == b""


def test_the_retention_deletes_copies_without_a_grace_period(world, cached):
    world.settings["tidy"] = {"retention_days": (datetime.now(UTC) - START).days - 1}
    world.save_settings()
    done = cached.tidy()
    assert done.waiting_files
    held = {path for copy in Cache(cached.path, "web").copies() for path in copy.files}
    assert min(held).startswith(f"day={START + timedelta(days=1):%F}")
    assert len(copy_files(cached)) == done.cached.copies


@pytest.mark.parametrize("damage", ["flipped", "cut", "deleted", "manifest"])
def test_a_damaged_copy_is_dropped_and_made_again(cached, damage):
    expected, used = used_by(cached)
    (copy,) = (copy for copy in Cache(cached.path, "web").copies() if copy.view == "web")
    file = Cache(cached.path, "web").file(copy.name)
    if damage == "manifest":
        manifest = file.with_suffix(".json")
        manifest.write_bytes(manifest.read_bytes().replace(b'"rows": 1200', b'"rows": 1201'))
    elif damage == "deleted":
        file.unlink()
    else:
        data = bytearray(file.read_bytes())
        data[20_000::1000] = bytes(byte ^ 1 for byte in data[20_000::1000])
        file.write_bytes(data if damage == "flipped" else data[:30_000])
    assert used_by(cached) == (expected, set())
    assert cached.tidy().cached.made == 1
    assert not file.exists()
    assert used_by(cached) == (expected, used)


def test_copies_whose_codes_were_made_apart_are_not_mixed(world, cached, tmp_path):
    first = {path for copy in Cache(cached.path, "web").copies() for path in copy.files}
    shutil.move(cached.path / "cache/web", tmp_path / "first")
    world.load("web", 300, [DAYS])
    session = Session(cached.folder, cached.settings(), [cached.datasets["web"]], cached=True)
    inventory = caching.Inventory(session, cached.datasets["web"])
    building.make_copy(inventory, "web", [file for path, file in inventory.files.items() if path not in first])
    shutil.copytree(tmp_path / "first", cached.path / "cache/web", dirs_exist_ok=True)
    rows, used = used_by(cached, measures="requests")
    assert "uncopied rows" in used
    assert sorted(rows) == cached.sql("SELECT path, count(*) FROM web GROUP BY 1 ORDER BY 1").rows()


def test_the_latest_days_get_the_room(world, monkeypatch):
    monkeypatch.setattr(caching, "MOST_ROWS", 150)
    world.load("xdr", 600)
    whole = world.store.tidy().cached
    world.settings["cache"]["disk_mb"] = whole.bytes // 2 // 10**6 + 1
    world.save_settings()
    half = world.store.tidy().cached
    assert 0 < half.bytes <= world.settings["cache"]["disk_mb"] * 10**6 < whole.bytes
    assert half.rows_left_out
    assert used_by(world.store, "xdr", "apps", since=START + timedelta(days=DAYS - 1))[1]
    world.settings["cache"]["disk_mb"] = 0
    world.save_settings()
    world.store.tidy()
    assert copy_files(world.store) == []


@pytest.mark.parametrize(
    "declared",
    [
        '[dimensions.place]\nsql = "row_number() OVER (ORDER BY time, line_number)"',
        '[dimensions.is_old]\nsql = "time < now()"',
        '[dimensions.is_old]\nsql = "time < current_date"',
        '[dimensions.is_large]\nsql = "cents > (SELECT avg(cents) FROM facts)"',
        '[views]\norders = "SELECT DISTINCT ON (town) * FROM facts ORDER BY time"',
        '[views]\norders = "SELECT * REPLACE (time + INTERVAL 8 HOUR AS time) FROM facts"',
        '[macros]\n"how_many()" = "count(*)"',
    ],
)
def test_sql_that_looks_beyond_its_row_gets_no_copies(world, declared):
    world.declare(declared)
    world.load("orders", 120)
    done = world.store.tidy().cached
    assert (done.copies, done.faults) == (0, [])


def test_sql_that_fails_on_a_value_is_told_by_tidy_and_spoils_no_other_report(world, zebra):
    world.declare('[dimensions.number]\nsql = "town::INTEGER"')
    world.load("orders", 120)
    assert "Some rows could not be cached, so their reports are slower: orders: Conversion Error" in zebra("tidy").err
    assert copy_files(world.store) == []
    assert used_by(world.store, "orders", "overview", measures="orders") == ([(120,)], set())


def test_copies_have_the_store_s_rights_and_stay_out_of_backups_and_of_sql(cached, tmp_path):
    modes = {stat.S_IMODE(path.stat().st_mode) for path in cached.path.glob("cache*/**/*") if path.is_file()}
    assert modes == {0o640}
    assert stat.S_IMODE((cached.path / "cache/web").stat().st_mode) == 0o750
    cached.backup(tmp_path / "backup")
    assert not [*(tmp_path / "backup").glob("cache*")]
    assert used_by(Store(tmp_path / "backup")) == (used_by(cached)[0], set())
    with pytest.raises(ZebraError, match="disabled"):
        cached.sql(f"FROM '{copy_files(cached)[0]}'")


def test_a_follower_has_the_copies_made(world, following, monkeypatch):
    monkeypatch.setattr("zebralog.ingest.run.TIDY_SECONDS", 0.05)
    file = world.write([world.line("xdr", world.moment([0])) for _ in range(120)], "followed.csv")
    with following(file):
        eventually(lambda: len(Cache(world.store.path, "xdr").copies()), 1)
    assert used_by(world.store, "xdr", "apps")[1]


def test_percentiles_that_do_not_fit_in_memory_are_counted_instead(world):
    world.settings["cache"]["memory_mb"] = 100
    world.save_settings()
    world.declare('''[views]
        orders = "SELECT * REPLACE (range % 1001 AS cents) FROM facts, range(16016000)"''')
    world.load("orders", 1)
    assert used_by(world.store, "orders", "overview", measures="middle")[0] == [(500,)]
    with pytest.raises(ZebraError, match=r"raise cache\.memory_mb"):
        used_by(world.store, "orders", "overview", measures="middle,load")


def test_a_file_s_times_are_in_the_table_s_statistics(store, write):
    store.load(write([xdr_line(ms=START_MS + ms) for ms in (7, 0, 1234)]))
    (file,) = Table(store.folder.storage, "xdr").files()
    assert (file.first_ms, file.last_ms) == (START_MS, START_MS + 1234)


def test_a_small_store_gets_no_cache(store, write):
    store.load(write([web_line()]))
    store.tidy()
    assert not background.needs_cache(store.folder)
    assert not [*store.path.glob("cache*")]


def test_a_disk_that_fills_under_a_copy_is_told_with_the_remedy(world, monkeypatch):
    def fail(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(building, "count_values", fail)
    world.load("orders", 120)
    assert world.store.tidy().cached.faults == ["orders: the disk is full; make room, then run zebra tidy"]
    assert copy_files(world.store) == []


def test_a_wide_dataset_has_copies_of_the_columns_that_reports_use(world, monkeypatch):
    monkeypatch.setattr(recipe, "_MOST_CODED", 1)
    world.declare()
    world.load("orders", 120)
    before = [used_by(world.store, "orders", "towns", by=by, measures="orders")[0] for by in ("town", "part_of_day")]
    world.store.tidy()
    after = [used_by(world.store, "orders", "towns", by=by, measures="orders") for by in ("town", "part_of_day")]
    assert [(rows, bool(copies)) for rows, copies in after] == [(before[0], True), (before[1], False)]
