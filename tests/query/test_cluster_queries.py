import gzip
import signal
import time
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import httpx
import polars as pl
import pytest
from support.logs import requests, web_line
from support.servers import free_port
from support.tiers import exhaustive

from zebralog import Lake, Store, UsageError, ZebraError
from zebralog.core.declaration import Measure
from zebralog.datasets import built_in, built_in_names
from zebralog.datasets.rules.files import preset
from zebralog.io.cluster import connection, health
from zebralog.io.cluster.connection import connect
from zebralog.io.cluster.progress import Progress, announce
from zebralog.query import distributed
from zebralog.query.builder import Plan
from zebralog.query.running import runner_on
from zebralog.server.app import create_app
from zebralog.server.listening import answering, listen, url_of

pytestmark = pytest.mark.slow

QUERIES = [
    "{} column0 > '3' column1 ANY_LIKE ['%1%','a_']",
    "{} column0 != '' column1 NONE_LIKE ['%7']",
    "{} part = 'b' column1 ALL_LIKE ['a%']",
]


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """Every twentieth line of the demo's weeks: several files for each dataset, with people in more than one."""
    from zebralog.demo import make_up

    folder = tmp_path_factory.mktemp("filled")
    made = make_up(folder, end=datetime(2025, 3, 13, tzinfo=UTC))
    for file in (file for file in made.logs.rglob("*") if file.is_file()):
        content = gzip.decompress(file.read_bytes()) if file.suffix == ".gz" else file.read_bytes()
        lines = content.splitlines(keepends=True)[:: 2 if "capture" in file.parts else 20]
        dns = [fields for line in lines if (fields := line.split(b"|"))[18:19] == [b"101"]]
        flows = [b"|".join([*fields[:18], b"100", *fields[19:52]]) + b"\n" for fields in dns]  # the demo has none
        file.write_bytes(b"".join(lines + flows))
    store = Store(folder / "store")
    store.import_lookup("cells", made.cells)
    store.rules.save(preset("airline"), "")
    store.load(made.logs)
    timed = [f"2025-03-1{n % 3}T09:15:00+00:00 /p{n % 4} {n * n % 37 / 100}" for n in range(203)]
    (folder / "timed.log").write_text("\n".join(timed) + "\n")
    store.load(folder / "timed.log", log_format="$time_iso8601 $request_uri $request_time")
    assert store.scan_bots()
    return store


@pytest.fixture(scope="module")
def runner(dask):
    with runner_on(dask.address) as runner:
        yield runner


def assert_same(plan, runner):
    local, merged = plan.answer().frame(), runner.answer(plan).frame()
    assert (merged.schema, merged.rows()) == (local.schema, local.rows())
    return local


@pytest.mark.parametrize("dataset", exhaustive(built_in_names(), ["web"]))
def test_every_report_is_equal_or_refused_by_name(filled, runner, dataset):
    settings = {"web": {"funnel": ["/"]}, "track": {"funnel": ["/"]}, "xdr": {"min_attempts": 5}}.get(dataset)
    first = filled.plan(dataset, "overview", settings=settings)
    assert len(first.session.contents[dataset].files) > 2
    refused = {}
    for name, report in built_in(dataset).reports.items():
        try:
            assert len(assert_same(Plan(first.session, replace(first.query, report=report)), runner)), name
        except UsageError as error:
            refused[name] = error.cause.partition(" relates rows across files")[0]
    visits = dict.fromkeys(["entry-pages", "exit-pages", "bounce", "visitors"], "the view visits")
    expected = {"web": visits | {"funnel": "the view funnel"}, "track": {"funnel": "the view track_funnel"}}
    assert refused == expected.get(dataset, {})


@pytest.mark.parametrize(
    ("dataset", "name", "choices", "has_rows"),
    [
        ("xdr", "cells", {"where": ["attempts>3", "app_type!=1"], "sort": "users:asc", "limit": 7}, True),
        ("xdr", "apps", {"by": "district", "every": "day", "timezone": "Asia/Kathmandu", "since": "2025-03-10"}, True),
        ("web", "slow", {"by": "5min", "measures": "p50_ms,p99_ms,visitors", "until": "2025-03-12"}, True),
        ("web", "overview", {"where": "path=/none"}, True),
        ("web", "overview", {"since": "2030-01-01"}, True),
        ("web", "paths", {"where": "path~'; --"}, False),
    ],
)
def test_choices_mean_the_same(filled, runner, monkeypatch, dataset, name, choices, has_rows):
    monkeypatch.setattr(distributed, "SHARE_BYTES", 200_000)
    assert bool(len(assert_same(filled.plan(dataset, name, **choices), runner))) == has_rows


def test_the_sites_own_name_is_found_across_the_workers_files(store, write, runner):
    store.load(write([web_line("/a", "11/Mar/2025:23:59:59 +0000", referrer="https://other.example/")], "a.log"))
    store.load(write([web_line("/b", "12/Mar/2025:00:00:01 +0000", referrer="https://own.example/a")], "b.log"))
    assert assert_same(store.plan("web", "referrers"), runner)["referrer_host"].to_list() == ["other.example"]


def test_the_command_and_the_library_give_the_local_result(filled, zebra, dask):
    command = ["report", "xdr", "cells", "--store", filled.path]
    assert zebra(*command, "--cluster", dask.address) == zebra(*command)
    assert filled.report("track", "cities", cluster=dask.address).equals(filled.report("track", "cities"))


def test_what_cannot_be_merged_is_refused_before_connecting(filled):
    nowhere = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(UsageError, match="the setting count_ids_once relates rows"):
        filled.report("track", "overview", settings={"count_ids_once": True}, cluster=nowhere)
    plan = filled.plan("web", "overview", measures="requests")
    for sql, function in {"stddev(bytes)": "stddev", "1 + sum(duration_ms)": "sum"}.items():
        dataset = replace(plan.query.dataset, measures={"requests": Measure(sql, "")})
        with runner_on(nowhere) as runner, pytest.raises(UsageError, match=f"measure requests .* uses {function}"):
            runner.answer(Plan(plan.session, replace(plan.query, dataset=dataset)))


def test_workers_need_only_the_files_and_the_same_duckdb(store, write, runner, monkeypatch):
    store.load(write(requests(10)))
    plan = store.plan("web", "overview")
    store.folder.state_file.write_bytes(b"not a database")
    assert assert_same(plan, runner)["requests"][0] == 10
    monkeypatch.setattr("duckdb.__version__", "0.1")
    with pytest.raises(ZebraError, match=r"worker tcp.*has DuckDB .*, and this is 0\.1"):
        runner.answer(plan)


def test_a_timeout_inside_a_task_is_not_waited_on_for_ever(dask):
    def stall():
        raise TimeoutError("no answer from the disk")

    with connect(dask.address) as cluster, pytest.raises(ZebraError, match="no answer from the disk"):
        cluster.submit(stall).result()


@pytest.fixture
def lake(write, tmp_path, monkeypatch):
    """Named by a relative path. The large file is in three parts, with ragged rows in the first and the last."""
    lines = [f"{n % 10}|a{n % 97}|{'x' * 40}" for n in range(100_000)]
    lines[5], lines[99_990] = "4|a1", "4|a1|x|y"
    write(lines, "lake/plain/part=a/large")
    write(gzip.compress("\n".join(lines[:900]).encode()), "lake/plain/part=b/packed.gz")
    for number, part in enumerate("abb"):
        rows = [(str(n % 10), f"a{n % 97}") for n in range(number, 300)]
        write(["column0,column1", *map(",".join, rows), "9,a1,extra"], f"lake/csv/part={part}/{number}.csv")
        frame = pl.DataFrame(rows, ["column0", "column1"], orient="row")
        frame.write_ndjson(write("", f"lake/json/part={part}/{number}.jsonl"))
        frame.write_parquet(write("", f"lake/parquet/part={part}/{number}.parquet"))
    monkeypatch.chdir(tmp_path)
    return Path("lake")


def test_lake_counts_and_ragged_rows_equal_the_local_ones(lake, zebra, write, dask):
    tables = ("plain", "csv", "json", "parquet")
    queries = write([query.format(table) for table in (*tables, "plain", "absent") for query in QUERIES], "queries")
    local = zebra("lake", "count", lake, queries)
    assert local.err.count("ragged row") == 6
    assert "large:99991: ragged row" in local.err
    assert all(map(int, local.out.split()[:15]))
    assert zebra("lake", "count", lake, queries, "--cluster", dask.address) == local


def kept(address):
    def look():
        from zebralog.lake.distributed import _kept

        return sum(each.cache.used for each in _kept.values())

    with connect(address) as cluster:
        return cluster.on_every_worker(look)


def test_workers_keep_their_columns_within_the_memory(lake, dask):
    query = QUERIES[0].format("plain")
    with Lake(lake, cluster=dask.address, memory="200M") as spread_out:
        expected = spread_out.count(query)
        held = kept(dask.address)
        assert all(held.values())
        lake.rename("away")  # so only what was kept can answer
        assert list(spread_out.counts([query] * 5)) == [expected] * 5
        assert kept(dask.address) == held
    assert not any(kept(dask.address).values())
    with Lake("away", cluster=dask.address, memory="1M") as spread_out:
        assert spread_out.count(query) == expected
        assert not any(kept(dask.address).values())


def test_a_lake_that_workers_cannot_see_is_named(lake, dask):
    said = r"(?s)worker tcp.*does not see the same file.*mount the lake"
    # Linux gives each process another folder by this name.
    with Lake("/proc/self/cwd/lake", cluster=dask.address) as unseen, pytest.raises(ZebraError, match=said):
        unseen.count(QUERIES[0].format("plain"))


def page(store, address, language="en"):
    with listen("127.0.0.1", 0, None) as listener, answering(create_app(store, cluster=address), listener):
        response = httpx.get(f"{url_of(listener)}health?lang={language}", timeout=20, trust_env=False)
    assert response.status_code == 200
    return response.text


def test_status_tells_a_running_load_from_a_stopped_and_a_finished_one(store, zebra, write, dask):
    def status():
        return zebra("status", "--cluster", dask.address, "-o", "json").json

    with connect(dask.address) as cluster:
        announce(cluster, Progress(cluster.client.id, "/<b>", time.time(), 2000, 500, 7))
        assert status()["load"]["state"] == "running"
        assert "500 B / 2.0 kB" in (text := page(store, dask.address))
        assert "/&lt;b&gt;" in text
    assert "stopped" in zebra("status", "--cluster", dask.address).err
    store.load(write(requests(30)), cluster=dask.address)
    found = status()
    assert (found["load"]["state"], found["load"]["loaded"]) == ("finished", 30)
    assert found["load"]["read_bytes"] == found["load"]["total_bytes"] == len(requests(30))
    assert [(each["state"], each["threads"], each["memory"] > 0) for each in found["workers"]] == [
        ("running", 1, True)
    ] * 2


def test_a_scheduler_that_is_absent_or_frozen_leaves_the_page_whole(store, zebra, dask, monkeypatch):
    monkeypatch.setattr(health, "PATIENCE_SECONDS", 0.3)
    nowhere = f"tcp://127.0.0.1:{free_port()}"
    assert "无法连接调度器" in page(store, nowhere, "zh")
    assert zebra("status", "--cluster", nowhere).code == 1
    assert zebra("status", "--cluster", "local").code == 2
    dask.scheduler.send_signal(signal.SIGSTOP)
    try:
        text = page(store, dask.address)
    finally:
        dask.scheduler.send_signal(signal.SIGCONT)
    assert "cannot be reached" in text
    assert "Last loads" in text


@pytest.mark.parametrize(
    ("address", "settings", "said"),
    [
        ("tcp://127.0.0.1:0", {}, "a port is from 1 to 65535"),
        ("tls://127.0.0.1:{}", {}, "no TLS certificate"),
        ("tls://127.0.0.1:{}", {"tls.ca-file": "absent.crt", "tls.client.cert": "absent.crt"}, "cannot read the TLS"),
        ("127.0.0.1:{}", {"require-encryption": True}, "require encryption"),
    ],
)
def test_a_wrong_address_or_certificate_is_explained(zebra, address, settings, said):
    with connection.dask.config.set({f"distributed.comm.{name}": value for name, value in settings.items()}):
        assert said in zebra("status", "--cluster", address.format(free_port())).err


def test_a_killed_worker_changes_no_count_and_is_listed_as_lost(lake, store, zebra, dask, request):
    local, queries = Lake(lake), [query.format(table) for table in ("plain", "csv") for query in QUERIES]
    expected = [*map(local.count, queries)]
    with Lake(lake, cluster=dask.address) as spread_out:
        assert [*map(spread_out.count, queries)] == expected
        dask.kill(dask.workers[0])
        request.addfinalizer(lambda: (dask.add_worker(), dask.wait()))
        assert [*map(spread_out.count, queries)] == expected
        assert spread_out.ragged == local.ragged
    found = zebra("status", "--cluster", dask.address, "-o", "json").json
    assert ([each["state"] for each in found["lost"]], len(found["workers"])) == (["lost"], 1)
    assert "已失联" in page(store, dask.address, "zh")
