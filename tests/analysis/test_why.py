"""Made-up faults in a user's own dataset: the test plants them, and `why` must name them and nothing else."""

import shlex
import shutil
from datetime import UTC, datetime, timedelta
from itertools import product

import numpy as np
import polars as pl
import pytest
from support.http_client import client_of
from support.tiers import exhaustive

from zebralog import Store
from zebralog.analysis import gathering

pytestmark = pytest.mark.slow

DAY = datetime(2025, 3, 14, tzinfo=UTC)  # a Friday; the store also has the four days before
ROWS = 2400  # an hour
MEASURES = """
[measures.failure_rate]
sql = "avg((status >= 500)::INTEGER)"
unit = "percent"
label = { en = "Failure rate", zh = "失败率" }
[measures.success_rate]
sql = "1 - count(*) FILTER (status >= 500) / count(*)"
[measures.failures]
sql = "count(*) FILTER (status >= 500)"
[measures.paid]
sql = "sum(price)"
[measures.profit]
sql = "sum(price - 20)"
[measures.mean_ms]
sql = "avg(took_ms)"
[measures.mean_tenths]
sql = "avg(took_ms / 100)"
[measures.p95_ms]
sql = "quantile_disc(took_ms, 0.95)"
[measures.towns]
sql = "count(DISTINCT town)"
"""
server, town, app, minute = pl.col("server"), pl.col("town"), pl.col("app"), pl.col("time").dt.minute()
luck = pl.col("luck")


def usual_hour(start, rng):
    """The app `legacy` always fails often. Each server has a rack of its own."""
    return pl.DataFrame(
        {
            "time": [start + timedelta(seconds=int(second)) for second in np.sort(rng.integers(0, 3600, ROWS))],
            "server": rng.choice([f"s{n}" for n in range(6)], ROWS),
            "town": rng.choice([f"t{n}" for n in range(12)], ROWS),
            "app": rng.choice(["phone", "desktop", "tv", "legacy"], ROWS, p=[0.45, 0.3, 0.2, 0.05]),
            "customer": rng.choice([f"c{n}" for n in range(400)], ROWS),
            "price": rng.lognormal(3, 0.6, ROWS).round(2),
            "took_ms": rng.lognormal(4.5, 0.7, ROWS).astype(int),
            "luck": rng.random(ROWS),
            "fate": rng.random(ROWS),
        }
    ).with_columns(risk=0.02)


def where(test, **values):
    return lambda rows: rows.with_columns(
        **{
            name: pl.when(test).then(pl.lit(to) if isinstance(to, str) else to).otherwise(name)
            for name, to in values.items()
        }
    )


def both(first, second):
    return lambda rows: second(first(rows))


FAULTS = {
    "quiet": lambda rows: rows,
    "server": where((server == "s3") & (minute >= 20), risk=0.6),
    "three columns": where((server == "s1") & (app == "phone") & (town == "t2"), risk=1.0),
    "two causes": where((server == "s2") | (town == "t7"), risk=0.5),
    "everything": where(True, risk=0.3),
    "shift": where(luck < 0.3, app="legacy"),
    "gone": lambda rows: rows.filter((town != "t4") | (minute < 0)),
    "new": lambda rows: pl.concat([rows, where(True, customer="robot", risk=0.9)(rows.filter(luck < 0.25))]),
    "slow": where((town == "t9") & (minute >= 30), took_ms=pl.col("took_ms") * 8),
    "dear": where(app == "tv", price=pl.col("price") * 2),
    "three records": both(where(server == "s5", risk=0.25), where(pl.int_range(ROWS) < 3, town="t99", risk=1.0)),
    "half": lambda rows: rows.filter(luck < 0.5),
    "one giant": where(pl.int_range(ROWS) == 7, took_ms=10**6),
    "two of three": where(server.is_in(["s0", "s1"]), risk=0.4),
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    folder, rng, hours = tmp_path_factory.mktemp("shop"), np.random.default_rng(16), []
    for back in range(4, -1, -1):
        for hour, fault in enumerate(FAULTS.values()):
            rows = usual_hour(DAY + timedelta(days=-back, hours=hour), rng)
            hours.append(FAULTS["server"](rows) if (back, hour) == (2, 1) else rows if back else fault(rows))
    fails = pl.col("fate") < pl.max_horizontal("risk", (app == "legacy") * 0.5)
    pl.concat(hours).with_columns(
        rack="rack-" + server,
        zone=pl.when(server.is_in(["s0", "s1", "s2"])).then(pl.lit("east")).otherwise(pl.lit("west")),
        status=pl.when(fails).then(503).otherwise(200),
        message=pl.when(fails).then(pl.lit("no upstream")).otherwise(pl.lit("done")),
    ).drop("luck", "fate", "risk").write_csv(folder / "shop.csv")
    store = Store(folder / "store")
    store.load(folder / "shop.csv", dataset="shop", timezone="UTC")
    with (store.path / "datasets/shop.toml").open("a", encoding="utf-8") as declaration:
        declaration.write(MEASURES)
    return store


@pytest.fixture
def store(shop, monkeypatch):
    monkeypatch.setenv("ZEBRA_STORE", str(shop.path))
    return shop


def further(*case):
    """Another measure of a fault that has a case already."""
    return pytest.param(*case, marks=pytest.mark.exhaustive)


def during(fault):
    since = DAY + timedelta(hours=[*FAULTS].index(fault))
    return {"since": since.isoformat(), "until": (since + timedelta(hours=1)).isoformat()}


def options(fault):
    return [word for name, time in during(fault).items() for word in (f"--{name}", time)]


@pytest.mark.parametrize(
    ("fault", "measure", "causes"),
    [
        ("server", "failure_rate", [("changed", {"server": "s3"})]),
        ("server", "success_rate", [("changed", {"server": "s3"})]),
        further("server", "failures", [("changed", {"server": "s3"})]),
        ("three columns", "failure_rate", [("changed", {"server": "s1", "town": "t2", "app": "phone"})]),
        ("two causes", "failure_rate", [("changed", {"server": "s2"}), ("changed", {"town": "t7"})]),
        ("two of three", "failure_rate", [("changed", {"server": "s0"}), ("changed", {"server": "s1"})]),
        ("everything", "failure_rate", [("changed", {})]),
        ("half", "rows", [("changed", {})]),
        ("shift", "failure_rate", [("shifted", {"app": "legacy"})]),
        ("gone", "rows", [("gone", {"town": "t4"})]),
        further("gone", "paid", [("gone", {"town": "t4"})]),
        ("new", "rows", [("new", {"customer": "robot"})]),
        ("new", "failure_rate", [("new", {"customer": "robot"})]),
        ("slow", "mean_ms", [("changed", {"town": "t9"})]),
        ("slow", "p95_ms", [("changed", {"town": "t9"})]),
        further("dear", "paid", [("changed", {"app": "tv"})]),
        ("dear", "profit", [("changed", {"app": "tv"})]),
        ("three records", "failure_rate", [("changed", {"server": "s5"})]),
        ("one giant", "mean_ms", []),
        *(("quiet", measure, []) for measure in ("failure_rate", "rows", "p95_ms")),
        *(further("quiet", measure, []) for measure in ("paid", "mean_ms")),
    ],
)
def test_the_planted_causes_are_the_answers(store, fault, measure, causes):
    found = store.why("shop", measure, **during(fault))
    assert sorted(((each["kind"], each["where"]) for each in found), key=str) == sorted(causes, key=str)
    assert not causes or fault in ("gone", "three columns") or 0.8 < sum(each["share"] for each in found) <= 1.001


@pytest.mark.parametrize(
    ("fault", "measure", "causes"),
    [
        ("two causes", "failure_rate", [{"server": "s2"}, {"town": "t7"}]),
        ("gone", "rows", [{"town": "t4"}]),
        ("quiet", "mean_ms", []),
    ],
)
def test_against_a_single_span(store, fault, measure, causes):
    assert [each["where"] for each in store.why("shop", measure, compare="1d", **during(fault))] == causes


QUESTIONS = [("two causes", "failure_rate"), ("new", "rows"), ("shift", "failure_rate")]


@pytest.mark.parametrize(
    ("question", "is_cached"),
    exhaustive(product(QUESTIONS, [False, True]), usual=[(QUESTIONS[0], True), (QUESTIONS[1], False)]),
    ids=str,
)
def test_of_many_rows_only_the_telling_values_are_combined(store, tmp_path, monkeypatch, question, is_cached):
    if is_cached:
        store = Store(shutil.copytree(store.path, tmp_path / "cached"))
        (store.path / "zebra.toml").write_text('timezone = "UTC"\n[cache]\nleast_rows = 1\n')
        assert store.tidy().cached
    fault, measure = question
    exact = store.why("shop", measure, **during(fault))
    monkeypatch.setattr(gathering, "MANY_ROWS", 0)
    assert store.why("shop", measure, **during(fault)) == exact


def test_an_answer_agrees_with_the_rows_that_its_command_shows(store, zebra):
    (cause,) = zebra("why", "shop", "failure_rate", *options("server"), "-o", "json").json
    assert (cause["start"], cause["same"]) == ("2025-03-14T01:20:00+00:00", {"rack": "rack-s3"})
    (row,) = store.report("shop", "overview", where=cause["where"], measures="failure_rate", **during("server")).rows()
    assert cause["value"] == pytest.approx(row[0])
    rows = pl.read_csv(zebra(*shlex.split(cause["command"])[1:]).out.encode())
    assert (rows["server"].unique().to_list(), rows["time"].min()[:16]) == (["s3"], "2025-03-14T01:20")


def test_it_says_what_it_compares_with_and_leaves_out_an_earlier_outage(zebra):
    said = zebra("why", "shop", "failure_rate", *options("server")).out
    assert "at the same hours on 03-10, 03-11, 03-13. Left out, being unusual themselves: 2025-03-12 01:00" in said
    assert "1. From 2025-03-14 01:20, failure rate rose from " in said
    assert "% where server = s3 (rack = rack-s3); that is " in said
    assert "自 2025-03-14 01:20 起，server = s3（rack = rack-s3）的失败率从" in (
        zebra("why", "shop", "failure_rate", *options("server"), "--language", "zh").out
    )


def test_the_first_day_is_compared_with_the_time_just_before(zebra):
    said = zebra("why", "shop", "rows", "--since", "2025-03-10 02:00", "--until", "2025-03-10 03:00").out
    assert "just before, from 2025-03-10 00:00 to 02:00. That is within chance" in said


@pytest.mark.parametrize(
    ("measure", "choices", "doubt"),
    [
        ("failure_rate", during("server"), None),
        ("failure_rate", during("server") | {"compare": "1d"}, "too few earlier spans"),
        ("rows", during("gone"), None),
    ],
)
def test_an_answer_says_when_it_is_not_sure(store, measure, choices, doubt):
    (cause,) = store.why("shop", measure, **choices)
    assert cause["sure"] == (not doubt) == ("Not sure" not in cause["sentence"])
    assert not doubt or doubt in cause["sentence"]


def test_a_total_without_an_earlier_day_may_follow_the_daily_rhythm(tmp_path):
    rng = np.random.default_rng(1)
    hours = [usual_hour(DAY + timedelta(hours=hour), rng) for hour in range(5)]
    pl.concat([*hours[:4], FAULTS["gone"](hours[4])]).select("time", "town").write_csv(tmp_path / "shop.csv")
    (store := Store(tmp_path / "store")).load(tmp_path / "shop.csv", dataset="shop", timezone="UTC")
    (cause,) = store.why("shop", "rows")
    assert (cause["where"], cause["sure"]) == ({"town": "t4"}, False)
    assert "daily rhythm" in cause["sentence"]


def test_a_client_that_comes_on_some_days_is_no_cause(tmp_path):
    rng = np.random.default_rng(1)
    days = [usual_hour(DAY - timedelta(days=back), rng) for back in range(5)]
    days = [rows if back % 2 else FAULTS["new"](rows) for back, rows in enumerate(days)]
    pl.concat(days).select("time", "town", "customer").write_csv(tmp_path / "shop.csv")
    (store := Store(tmp_path / "store")).load(tmp_path / "shop.csv", dataset="shop", timezone="UTC")
    assert store.why("shop", "rows", **during("quiet")) == []


def with_failure_measures(folder):
    (store := Store(folder / "store")).load(folder / "shop.csv", dataset="shop", timezone="UTC")
    (store.path / "datasets/shop.toml").write_text(
        (store.path / "datasets/shop.toml").read_text() + MEASURES.partition("[measures.paid]")[0]
    )
    return store


RISES = {
    "a few new rows": (where(luck < 0.015, town="t99", risk=1.0), {"town": "t99"}),
    "many new rows": (where(luck < 0.3, town="t99", risk=1.0), {"town": "t99"}),
    "one town": (where(town == "t3", risk=0.2), {"town": "t3"}),
    "everywhere": (where(True, risk=0.02), {}),
}


@pytest.mark.parametrize(
    ("rise", "usual_risk"),
    exhaustive(
        product(RISES, [0.0, 0.0002]), usual=[("a few new rows", 0.0002), ("one town", 0.0), ("everywhere", 0.0)]
    ),
)
def test_failures_that_rose_from_next_to_none(tmp_path, rise, usual_risk):
    rng, (fault, cause) = np.random.default_rng(1), RISES[rise]
    hours = [usual_hour(DAY - timedelta(days=back), rng).with_columns(risk=usual_risk) for back in range(4)]
    fails = pl.col("fate") < pl.col("risk")
    pl.concat([*hours[:0:-1], fault(hours[0])]).select(
        "time",
        "town",
        "server",
        is_city=town != "t0",
        status=pl.when(fails).then(503).otherwise(200),
        level=pl.when(fails).then(pl.lit("error")).otherwise(pl.lit("info")),
    ).write_csv(tmp_path / "shop.csv")
    store = with_failure_measures(tmp_path)
    for measure in ("failures", "failure_rate"):
        assert [each["where"] for each in store.why("shop", measure, **during("quiet"))] == [cause]
    assert [each["where"] for each in store.why("shop", "failures", **during("quiet"), compare="1d")] == [cause]


def test_rare_failures_that_fall_by_chance_have_no_cause(tmp_path):
    rng = np.random.default_rng(1)
    hours = pl.concat(usual_hour(DAY - timedelta(days=back), rng) for back in range(12))
    hours.select("time", "town", "server", status=pl.when(pl.col("fate") < 0.004).then(503).otherwise(200)).write_csv(
        tmp_path / "shop.csv"
    )
    store = with_failure_measures(tmp_path)
    starts = [DAY - timedelta(days=back) for back in range(11)]
    found = [store.why("shop", "failures", since=at, until=at + timedelta(hours=1), compare="1d") for at in starts]
    assert found == [[]] * 11


def test_rows_that_moved_to_another_status_leave_no_second_cause(store):
    found = store.why("shop", "rows", by="server,status", **during("server"))
    assert found
    assert all("status" in each["where"] for each in found)


def test_a_mean_with_no_unit_keeps_its_decimals(store):
    (cause,) = store.why("shop", "mean_tenths", **during("slow"))
    assert f"from {cause['expected']:.2f} to {cause['value']:.2f} where town = t9" in cause["sentence"]


def test_a_span_ends_where_the_data_does(store):
    assert store.why("shop", "rows", since=during("two of three")["since"], until="2025-03-15", by="town") == []


def test_by_and_where(store):
    def named(**choices):
        return [each["where"] for each in store.why("shop", "failure_rate", **choices, **during("server"))]

    assert named(by="rack,town") == [{"rack": "rack-s3"}]
    assert named(where="server=s3") == [{}]
    assert named(where="server!=s3") == []


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["failur_rate"], "did you mean 'failure_rate'"),
        (["towns"], "towns cannot be split"),
        (["rows", "--by", "twn"], "did you mean 'town'"),
        (["rows", "--by", "time"], "cannot divide rows"),
        (["rows", "--where", "paid>3"], "there is no column 'paid'"),
        (["rows", "--where", "town=nowhere"], "no rows match"),
        (["rows", "--since", "2025-04-01"], "the store has shop data from 2025-03-10 00:00"),
        (["rows", "--until", "2025-03-10 01:00"], "no earlier rows"),
        (["rows", "--since", "0001-01-02"], "no earlier rows"),
        (["rows", "--until", "0001-01-01T00:10Z"], "no rows before --until"),
        (["rows", "--compare", "30d"], "no earlier rows"),
        (["mean_ms", "--where", "customer=robot", *options("new")], "no value in the earlier rows"),
        (["rows", "--language", "fr"], "there is no language"),
    ],
)
def test_bad_input_gets_a_message_and_no_cause(zebra, arguments, said):
    run = zebra("why", "shop", *arguments)
    assert (run.code, run.out) == (2, "")
    assert said in run.err


def test_over_http(store):
    with client_of(store) as client:
        found = client.get("/api/shop/why/failure_rate", params=during("server")).json()
        assert [cause["where"] for cause in found["causes"]] == [{"server": "s3"}]
        assert len(found["baselines"]) == 3
        assert client.get("/api/shop/why/towns").status_code == 400
