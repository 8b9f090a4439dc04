"""Incidents in a made-up dataset of a user's own, whose faults only the tests know."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from support.http_client import client_of

from zebralog import Store
from zebralog.core.errors import UsageError

pytestmark = pytest.mark.slow

START, DAYS, ROWS = datetime(2025, 3, 3, tzinfo=UTC), 10, 120_000
DECLARATION = """
[columns]
till = "string"
bank = "string"
refused = "long"
wait_ms = "long"
amount = "double"

[formats.sales]
kind = "csv"

[dimensions]
till.watch = true
bank.watch = true

[measures]
sales = { sql = "count(*)", additive = true }
refusal_rate = { sql = "avg(refused)", unit = "percent", better = "lower", watch = true }
p95_ms = { sql = "quantile_disc(wait_ms, 0.95)", unit = "ms", better = "lower", watch = true }
takings = { sql = "sum(amount)", unit = "number", additive = true }
ms_per_coin = { sql = "sum(wait_ms) / sum(amount)", unit = "number", better = "lower" }
tills = { sql = "count(DISTINCT till)" }
"""
TIME, TILL, BANK = pl.col("time"), pl.col("till"), pl.col("bank")


def at(day, hour=0):
    return START + timedelta(days=day, hours=hour)


def during(day, hour, hours):
    return TIME.is_between(at(day, hour), at(day, hour + hours), closed="left")


def refusing(rows, which):
    return rows.with_columns(refused=pl.when(which & (pl.col("amount") < 70)).then(1).otherwise("refused"))


def told(incidents):
    return [(each["measure"], each["where"], each["start"], each["end"]) for each in incidents]


@pytest.fixture(scope="module")
def quiet():
    rng = np.random.default_rng(1)
    till = rng.integers(0, 12, ROWS)
    return pl.DataFrame(
        {
            "time": np.sort(rng.integers(0, DAYS * 86_400, ROWS)) + int(START.timestamp()),
            "till": [f"t{each}" for each in till],
            "bank": rng.choice(["a", "b", "c"], ROWS),
            "refused": (rng.random(ROWS) < np.where(till == 11, 0.3, 0.02)).astype(int),  # one is always poor
            "wait_ms": rng.lognormal(5, 0.5, ROWS).astype(int),
            "amount": rng.integers(100, 10_000, ROWS) / 100,
        }
    ).with_columns(time=pl.from_epoch("time").dt.replace_time_zone("UTC"))


def filled(path, *files, declaration=DECLARATION):
    (path / "datasets").mkdir(parents=True, exist_ok=True)
    (path / "zebra.toml").write_text('timezone = "UTC"\n')
    (path / "datasets/sales.toml").write_text(declaration)
    for rows in files:
        rows.write_csv(file := path.parent / f"{rows.height}-{rows['time'][0]:%d%H%M%S}.csv")
        Store(path).load(file, dataset="sales")
    return Store(path)


def since_day(store, day=7.1, **choices):
    return store.incidents("sales", since=at(day), **choices)


@pytest.fixture(scope="module")
def faulty(quiet):
    rows = refusing(quiet, during(7, 10.25, 2) & (BANK == "b"))
    rows = rows.with_columns(
        wait_ms=pl.col("wait_ms") * pl.when(during(7, 11, 3) & (TILL == "t3")).then(8).otherwise(1)
    )
    return rows.filter(~(during(8, 6, 4) & (TILL == "t5")) & ~during(9, 2, 1))


@pytest.fixture(scope="module")
def troubled(faulty, tmp_path_factory):
    return filled(tmp_path_factory.mktemp("troubled") / "store", faulty)


@pytest.fixture(scope="module")
def replayed(troubled):
    return since_day(troubled)


def test_each_fault_is_one_incident_with_its_times_and_cause(replayed, faulty):
    assert told(replayed) == [
        ("refusal_rate", {"bank": "b"}, at(7, 10.25), at(7, 12.25)),
        ("p95_ms", {"till": "t3"}, at(7, 11), at(7, 14)),
        ("sales", {"till": "t5"}, at(8, 6), at(8, 10)),
        ("sales", {}, at(9, 2), at(9, 3)),
    ]
    refusals, _, dead, _ = replayed
    assert refusals["value"] == pytest.approx(faulty.filter(during(7, 10.25, 2), bank="b")["refused"].mean())
    assert refusals["expected"] == pytest.approx(0.043, abs=0.02)
    assert refusals["touched"]["till"] > 1
    assert (dead["value"], dead["expected"]) == (0, pytest.approx(ROWS / DAYS / 6 / 12, rel=0.2))
    assert not any(each["ongoing"] for each in replayed)


def test_a_live_run_agrees_with_a_replay(troubled, replayed, faulty, tmp_path):
    since = START
    for now, count in ((at(7, 10.2), 0), (at(8, 8.6), 3)):
        live = filled(tmp_path / "store", faulty.filter(TIME.is_between(since, now, closed="left")))
        found, since = since_day(live), now
        assert found == since_day(troubled, until=now)
        assert len(found) == count
    assert found[:2] == replayed[:2]
    assert found[2]["ongoing"]
    assert [found[2][key] for key in ("id", "start", "where")] == [replayed[2][key] for key in ("id", "start", "where")]


def test_an_incident_is_whole_whichever_part_of_it_is_asked_for(troubled, replayed):
    assert troubled.incidents(since=at(8, 9), until=at(9)) == [replayed[2]]


@pytest.mark.parametrize(("measure", "where"), [("takings", [{"till": "t5"}, {}]), ("ms_per_coin", [{"till": "t3"}])])
def test_a_measure_that_is_asked_for_replaces_the_watched_ones(troubled, measure, where):
    assert [(each["measure"], each["where"]) for each in since_day(troubled, measures=measure)] == [
        (measure, each) for each in where
    ]


def test_two_at_once_are_two_and_a_crowd_is_one(quiet, tmp_path):
    crowd = ["t0", "t2", "t4", "t6", "t8"]
    rows = refusing(quiet, during(7, 8, 3) & TILL.is_in(["t1", "t7"]) | during(8, 8, 3) & TILL.is_in(crowd))
    found = since_day(filled(tmp_path / "store", refusing(rows, during(9, 8, 1))))
    assert sorted(each["where"]["till"] for each in found[:2]) == ["t1", "t7"]
    assert [each["where"] for each in found[2:]] == [{"till": crowd}, {}]
    assert "till = t0, t2, t4, … (+2)" in found[2]["sentence"]


def test_a_flood_from_a_new_source_has_its_times(quiet, tmp_path):
    flood = quiet.filter(during(8, 8, 3)).with_columns(bank=pl.lit("new"), amount=pl.col("amount") + 1)
    found = since_day(filled(tmp_path / "store", pl.concat([quiet, flood]).sort("time")))
    assert told(found) == [("sales", {"bank": "new"}, at(8, 8), at(8, 11))]


def test_a_late_file_is_no_incident_and_a_feed_that_stays_away_is_one(quiet, tmp_path):
    def file(is_first_feed, since, until):
        return quiet.filter((BANK == "a") == is_first_feed, TIME.is_between(since, until, closed="left"))

    notes, earlier = [], [file(feed, START, at(8)) for feed in (True, False)]
    store = filled(tmp_path / "store", *earlier, file(True, at(8), at(8, 5.1)))
    assert since_day(store, on_note=notes.append) == []
    assert notes == ["sales: a file with rows from 2025-03-11 00:00 seems to be late."]
    (incident,) = since_day(filled(store.path, file(True, at(8, 5.1), at(8, 10))), measures="sales")
    assert (incident["start"], incident["ongoing"], incident["where"]) == (at(8), True, {"bank": ["b", "c"]})
    assert "bank = b, c" in incident["sentence"]


def test_too_little_history_is_said(zebra, store, quiet):
    filled(store.path, refusing(quiet, during(1, 8, 3)).filter(at(2) > TIME))
    run = zebra("incidents", "sales", "-o", "json")
    assert run.json == []
    assert "too little history to judge anything before 2025-03-05 00:00, or more than a glaring change" in run.err
    assert "before 2025-03-07 00:00, or sales before 2025-03-10" in run.err
    assert "has no rows in that span" in zebra("incidents", "sales", "--since", "1h").err


def test_a_glaring_fault_on_the_third_day_and_a_dead_till_on_the_fifth_are_found(quiet, tmp_path):
    rows = refusing(quiet, during(2, 10, 2) & (BANK == "b")).filter(at(6) > TIME, ~(during(4, 6, 4) & (TILL == "t5")))
    assert told(since_day(filled(tmp_path / "store", rows), day=0, on_note=[].append)) == [
        ("refusal_rate", {"bank": "b"}, at(2, 10), at(2, 12)),
        ("sales", {"till": "t5"}, at(4, 6), at(4, 10)),
    ]


def test_the_command_tells_it_in_either_language(zebra, troubled):
    asked = "incidents", "--since", "2025-03-11", "--until", "2025-03-12", "--store", troubled.path
    assert "sales: From 2025-03-11 06:00 to 10:00, there are no rows where till = t5: sales fell" in zebra(*asked).out
    (incident,) = zebra(*asked, "--language", "zh", "-o", "json").json
    assert [*incident][:7] == ["dataset", "measure", "start", "end", "where", "value", "expected"]
    assert incident["sentence"].startswith("2025-03-11 06:00 至 10:00，till = t5 不再有记录")


def test_the_http_api(troubled):
    with client_of(troubled) as client:
        for path in ("/api/incidents", "/api/sales/incidents"):
            answer = client.get(path, params={"since": "2025-03-12", "measure": "sales"}).json()
            assert ([each["start"] for each in answer["incidents"]], answer["notes"]) == (
                ["2025-03-12T02:00:00+00:00"],
                [],
            )
        assert client.get("/api/sails/incidents").status_code == 404
        assert client.get("/api/incidents?measure=sails").status_code == 400
        assert client.get("/api/incidents?where=bank=b").json()["error"] == "there is no such parameter here"


@pytest.mark.parametrize(("measure", "words"), [("taking", "takings"), ("tills", "distinct values")])
def test_a_measure_that_cannot_be_watched_is_refused(troubled, measure, words):
    with pytest.raises(UsageError, match=words):
        troubled.incidents("sales", measures=measure)


def test_one_that_is_declared_so_keeps_no_other_from_being_watched(faulty, tmp_path):
    declaration = DECLARATION.replace('till)" }', 'till)", watch = true }')
    with pytest.warns(UserWarning, match="tills cannot be split"):
        assert len(since_day(filled(tmp_path / "store", faulty, declaration=declaration), 9)) == 1


def test_notes_are_in_the_language_too(zebra, store, quiet):
    filled(store.path, quiet.filter(at(1) > TIME))
    run = zebra("incidents", "--language", "zh")
    assert (run.out.isascii(), run.err.isascii()) == (False, False)
