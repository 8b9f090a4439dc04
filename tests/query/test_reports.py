import csv
import io
import subprocess
import sys
import time
from dataclasses import replace
from datetime import datetime, timedelta

import polars as pl
import pytest
from rich.cells import cell_len
from support.logs import START_MS, web_line, xdr_line
from support.stores import prepared

from zebralog import UsageError, ZebraError
from zebralog.datasets import built_in, built_in_names
from zebralog.query.builder import Plan

MINUTE = 60_000


@prepared
def _cells(store, write):
    slow = {"tcp_synack_ms": 100, "tcp_ack_ms": 200, "first_request_ms": 300, "first_response_ms": 900}
    lines = [
        xdr_line(cell_id=1, dl_bytes=200_000, last_content_ms=400, ul_packets=10, ul_retrans=1),
        xdr_line(cell_id=1, status=-1, ms=START_MS + 7 * MINUTE, user_ipv4="10.0.0.2", **slow),
        xdr_line(cell_id=2, app_sub_type=5, ms=START_MS + 50 * MINUTE, **slow),
        xdr_line(cell_id=3, app_type=5, host="video.example.com", ms=START_MS + 1440 * MINUTE),
        xdr_line(cell_id="", status=-1, dl_bytes=900_000, last_content_ms=600),
    ]
    store.load(write(lines))


pytestmark = pytest.mark.usefixtures("_cells")


def test_measures(store):
    assert store.report("xdr", "cells", where={"cell_id": 1}).to_dicts() == [
        {
            "cell_id": 1,
            "cell_name": None,
            "attempts": 2,
            "accepts": 1,
            "success_rate": 0.5,
            "ul_bytes": 1400,
            "dl_bytes": 200_300,
            "total_bytes": 201_700,
            "ul_retrans": 1,
            "dl_retrans": 0,
            "total_retrans": 1,
            "failures": 1,
            "delay_ms": 1000,
            "response_delay_ms": 0,
            "download_kbps": 4000,
            "ul_retrans_rate": 0.1,
            "dl_retrans_rate": None,
            "users": 2,
        }
    ]


def test_apps_drill_into_sub_types(store):
    assert store.report("xdr", "apps")["app_type_name"].to_list() == ["即时通信", "视频"]
    assert store.report("xdr", "apps", where="app_type=1")["app_name"].to_list() == ["微信", "QQ"]
    assert store.report("xdr", "apps", by="app_sub_type").height == 3


def test_unknown_cell_is_a_share_and_never_ranked(store, zebra):
    assert store.report("xdr", "cells")["attempts"].sum() == 5
    run = zebra("report", "xdr", "cells", "--limit", "1", "-o", "json")
    assert [row["cell_id"] for row in run.json] == [1]
    assert "cut" in run.err
    assert "20.0% of the records have an unknown cell" in run.err


@pytest.mark.parametrize(
    ("settings", "poor"),
    [
        ({}, []),
        ({"min_attempts": 1}, [1, 2]),
        ({"min_attempts": 2}, [1]),
        ({"min_attempts": 1, "min_success_rate": "50%"}, [2]),
        ({"min_attempts": 1, "max_response_ms": 1500}, [1]),
    ],
)
def test_poor_cells(store, settings, poor):
    assert store.report("xdr", "poor-cells", settings=settings)["cell_id"].to_list() == poor


def test_the_minimum_of_poor_cells_follows_the_span(store, write):
    store.load(write([xdr_line(ms=START_MS + second * 50_000, cell_id=9, status=500) for second in range(50)], "hour"))
    (store.path / "datasets").mkdir(exist_ok=True)
    (store.path / "datasets/xdr.toml").write_text('[reports.busy]\nby = ["cell_id"]\nhaving = "attempts > 9 * $days"')

    def cells(report="poor-cells", **choices):
        return store.report("xdr", report, **choices)["cell_id"].to_list()

    assert cells() == []
    assert cells(until="2025-03-12 10:15") == cells(every="hour") == cells("busy") == [9]
    assert cells(until="2025-03-12 09:30") == cells(until="2025-03-12 10:15", settings={"min_attempts": 100}) == []


@pytest.mark.parametrize(
    ("period", "zone", "expected"),
    [
        ("minute", "UTC", {"12T09:15": 2, "12T09:22": 1, "12T10:05": 1, "13T09:15": 1}),
        ("5min", "UTC", {"12T09:15": 2, "12T09:20": 1, "12T10:05": 1, "13T09:15": 1}),
        ("15m", "UTC", {"12T09:15": 3, "12T10:00": 1, "13T09:15": 1}),
        ("hour", "Asia/Kathmandu", {"12T15:00": 4, "13T15:00": 1}),
        ("day", "Pacific/Honolulu", {"11T00:00": 3, "12T00:00": 2}),
        ("month", "+08:00", {"01T00:00": 5}),
    ],
)
def test_periods(zebra, period, zone, expected):
    found = zebra("report", "xdr", "cells", "--by", period, "--timezone", zone, "-o", "json").json
    assert [(row["time"][8:16], row["attempts"]) for row in found] == list(expected.items())


def test_the_hour_that_comes_twice(store, write):
    store.load(write([web_line(time=f"26/Oct/2025:02:30:00 {offset}") for offset in ("+0200", "+0100")], "web.log"))
    hours = store.report("web", "statuses", every="hour", timezone="Europe/Berlin")["time"]
    assert [hour.isoformat() for hour in hours] == ["2025-10-26T02:00:00+02:00", "2025-10-26T02:00:00+01:00"]


@pytest.mark.parametrize(
    ("choices", "attempts"),
    [
        ({"since": "2025-03-13"}, 1),
        ({"until": "2025/3/13"}, 4),
        ({"since": "2025年3月12日 9:22", "until": "2025-03-12T10:05"}, 1),
        ({"since": "2025-03-12 17:22", "timezone": "asia/shanghai"}, 3),
        ({"since": "2025-03-12T17:22:00+08:00"}, 3),
        ({"since": "24h"}, 0),
        ({"where": ["cell_id=1", "cell_id=2"]}, 3),
        ({"where": "cell_id="}, 1),
        ({"where": "cell_id!=1"}, 3),
        ({"where": ["success=false", "dl_bytes>1000"]}, 1),
        ({"where": "host~VIDEO"}, 1),
        ({"where": "host=x' OR true --"}, 0),
    ],
)
def test_selection(store, choices, attempts):
    assert store.report("xdr", "overview", **choices)["attempts"].item() == attempts


def test_since_counts_back_from_now(store, write):
    store.load(write([xdr_line(ms=int(time.time() - hours * 3600) * 1000) for hours in (23, 25)], "recent.csv"))
    assert store.report("xdr", "overview", since="24h")["attempts"].item() == 1


def test_sort_and_filter_by_measure(store):
    found = store.report("xdr", "cells", sort="success_rate:asc", where="success_rate>=50%", measures="attempts")
    assert found.drop("cell_name").rows() == [(1, 2), (2, 1), (3, 1)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["xrd", "apps"], "did you mean 'xdr'"),
        (["xdr", "cell"], "did you mean 'cells'"),
        (["xdr", "apps", "--by", "hots"], "did you mean 'host'"),
        (["xdr", "apps", "--where", "cellid=1"], "did you mean 'cell_id'"),
        (["xdr", "apps", "--where", "cell_id=x"], "give a number"),
        (["xdr", "apps", "--sort", "atempts"], "did you mean 'attempts'"),
        (["xdr", "apps", "--since", "03/12/2025"], "year first"),
        (["xdr", "apps", "--since", "2025-03-12", "--until", "2025-03-12"], "next day"),
        (["xdr", "poor-cells", "--set", "min_attempt=1"], "did you mean 'min_attempts'"),
    ],
)
def test_wrong_usage(zebra, arguments, message):
    run = zebra("report", *arguments)
    assert (run.code, run.out) == (2, "")
    assert message in run.err


@pytest.mark.slow
@pytest.mark.parametrize("dataset", built_in_names())
def test_every_report_runs_by_day(store, write, dataset):
    store.load(write([web_line()], "web.log"))
    reports = [report for report in built_in(dataset).reports.values() if not report.uses]
    settings = {"funnel": ["/a"]} if "funnel" in built_in(dataset).reports else None
    first = store.plan(dataset, "overview", every="day", settings=settings)
    for report in reports:
        assert "time" in Plan(first.session, replace(first.query, report=report)).answer().frame().columns, report


def test_table_lines_up_with_chinese_and_shows_units(zebra):
    lines = zebra("report", "xdr", "apps").out.splitlines()
    assert len(set(map(cell_len, lines))) == 1
    assert "1.1 MB" in lines[2]


def test_log_text_stays_text(zebra, write):
    agents = ["=cmd()", "-2+3", "@a", "\x1b[2J", 'a,"b"']
    zebra("load", write([xdr_line(user_agent=agent, status=-1) for agent in agents], "odd.csv"))
    sql = "SELECT user_agent, status FROM xdr WHERE user_agent IS NOT NULL ORDER BY line_number"
    cells = list(csv.reader(io.StringIO(zebra("sql", sql, "-o", "csv").out)))[1:]
    assert cells == [[text, "-1"] for text in ["'=cmd()", "'-2+3", "'@a", *agents[3:]]]
    assert [row["user_agent"] for row in zebra("sql", sql, "-o", "json").json] == agents
    assert "\x1b" not in zebra("sql", sql).out


def test_lookups_name_history_and_add_dimensions(zebra, write):
    zebra("lookup", "import", "cells", write("ECI,name,区县,TAC\n1,东站,东城,7\n2,西站,东城,8\n", "cells.csv"))
    zebra("lookup", "import", "apps", write("app_type,app_sub_type,name\n1,9,WeChat\n", "apps.csv"))

    def report(*arguments):
        return [
            list(row.values()) for row in zebra("report", "xdr", *arguments, "--measure", "attempts", "-o", "json").json
        ]

    assert report("cells", "--where", "cell_tac=7") == [[1, "东站", 2]]
    assert report("cells", "--by", "区县") == [[None, 2], ["东城", 3]]
    assert [row[-2] for row in report("apps", "--where", "app_type=1")] == ["WeChat", "QQ"]
    assert [row["name"] for row in zebra("lookup", "list", "-o", "json").json] == ["apps", "cells"]
    zebra("lookup", "remove", "cells")
    assert zebra("lookup", "show", "cells", "-o", "json").json == []


def test_an_interval_reaches_a_frame_as_a_duration(store):
    frame = store.sql("SELECT n, to_hours(n) AS span FROM range(3) AS t(n) ORDER BY n DESC")
    assert frame.rows() == [(n, timedelta(hours=n)) for n in (2, 1, 0)]
    with pytest.raises(UsageError, match="cannot hold spans"):
        store.sql("SELECT [INTERVAL 1 DAY] AS spans")


def test_sql(store, zebra):
    frame = store.sql("SELECT sum(ul_bytes) AS sent, min(time) AS first FROM xdr")
    assert frame.schema == {"sent": pl.Int64, "first": pl.Datetime("us", "UTC")}
    assert frame.row(0) == (3500, datetime.fromisoformat("2025-03-12T09:15Z"))
    assert zebra("sql", "SELECT * FROM web;", "-o", "json").json == []
    assert store.sql("DESCRIBE rejects")["column_name"][0] == "dataset"
    assert "cut" in zebra("sql", "FROM xdr", "--limit", "2").err
    with pytest.raises(ZebraError, match="host"):
        store.sql("SELECT hots FROM xdr")


@pytest.mark.parametrize(
    "sql",
    [
        "COPY xdr TO '{table}/x.csv'",
        "WITH a AS (COPY (SELECT 1) TO '{table}/x.csv') SELECT 1",
        "SELECT 1; SELECT 2",
        "FROM read_text('{table}/../../zebra.toml')",
        "FROM query('SELECT 1')",
        "ATTACH '{table}/x.csv'",
    ],
)
def test_sql_only_reads_the_views(store, sql):
    with pytest.raises(UsageError):
        store.sql(sql.format(table=store.path / "tables/xdr"))
    assert not list(store.path.rglob("x.csv"))


def test_sql_cannot_name_a_file_as_a_table(store, write):
    with pytest.raises(ZebraError, match="Permission"):
        store.sql(f"FROM '{write('a,b', 'other.csv')}'")


@pytest.mark.slow
@pytest.mark.parametrize(("arguments", "absent"), [("--help", "duckdb polars"), ("report xdr apps", "polars")])
def test_commands_import_no_more_than_they_need(arguments, absent):
    command = [sys.executable, "-X", "importtime", "-m", "zebralog", *arguments.split()]
    imported = subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    assert not set(absent.split()) & set(imported)


def test_a_misspelt_argument_is_refused(store):
    with pytest.raises(UsageError, match="did you mean 'since'"):
        store.report("xdr", "apps", sinse="24h")


@pytest.mark.parametrize(
    ("sql", "opened"),
    [
        ("WITH xdr AS (FROM visits) FROM pageviews", ["web", "xdr"]),
        ("SELECT getvariable('xdr.min_attempts') FROM WEB", ["web", "xdr"]),
        ("FROM web, (SHOW TABLES)", built_in_names()),
        ("FROM web, rejects", built_in_names()),
        ("SELECT 1", built_in_names()),
    ],
)
def test_sql_opens_only_the_datasets_that_it_needs(store, sql, opened):
    assert sorted(store.ask(sql).session.catalog) == sorted(opened)


def test_a_view_may_build_on_another_dataset(store, write):
    write('columns.time = "timestamp"\nviews.pairs = "SELECT count(*) AS n FROM xdr"', "store/datasets/own.toml")
    assert store.sql("FROM pairs").item() == 5
