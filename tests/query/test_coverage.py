"""When a change is shown, and against which span."""

import random

import pytest
from support.traffic import hour, load_payments, payments

from zebralog.query.asking import Selection
from zebralog.query.coverage import Baseline, baseline_of
from zebralog.query.filters import read_filters
from zebralog.query.session import Session
from zebralog.query.times import moment

pytestmark = pytest.mark.slow


def baseline(store, since, until=None, compare=None, where=(), zone="UTC"):
    session = Session(store.folder, store.settings(zone), [store.datasets["pay"]])
    selection = Selection(since, until, read_filters(where))
    return baseline_of(session, store.datasets["pay"], selection, compare, lambda plan: plan.answer().records())


def test_which_span_is_the_earlier_one(store):
    load_payments(store, payments(0, 81) + payments(30, 31, 5, "rare") + payments(50, 60, 5, "rare"))
    same_hours = hour(48), hour(56).replace(minute=54, second=1)  # the last row is of 08:54
    assert baseline(store, hour(72)) == Baseline(same_hours)
    assert baseline(store, hour(72), hour(96)) == Baseline(same_hours)
    assert baseline(store, hour(72), hour(84), "previous") == Baseline(same_hours)
    assert baseline(store, hour(72), hour(78)) == Baseline((hour(48), hour(54)))
    assert baseline(store, hour(74), hour(78)) == Baseline((hour(70), hour(74)))
    assert baseline(store, hour(48), hour(72), "2d") == Baseline((hour(0), hour(24)))
    assert baseline(store, None).lack == baseline(store, hour(48), hour(72), "7d").lack == "no earlier rows"
    assert baseline(store, hour(48), hour(72), where="till=rare").lack == "few earlier rows"
    assert baseline(store, hour(96)).lack == "no rows"


@pytest.mark.parametrize(
    ("lines", "lack"),
    [
        pytest.param(payments(23.9, 48), "few earlier rows", id="one row before"),
        pytest.param(payments(12, 48), "earlier gaps", id="the log began at noon"),
        pytest.param(payments(-99, -98) + payments(12, 48), "earlier gaps", id="an old file before that"),
        pytest.param(payments(0, 8, 40) + payments(12, 48, 40), "earlier gaps", id="a file is missing"),
        pytest.param(payments(0, 24, 2) + payments(24, 48, 400), "earlier gaps", id="only strays"),
        pytest.param(payments(0, 18, 4) + payments(18, 48, 100), "earlier gaps", id="strays before a feed began"),
        pytest.param(payments(0, 30, 40) + payments(36, 49, 40), "gaps", id="a file of this span is missing"),
        pytest.param(payments(0, 24) + payments(24, 48, 50), None, id="true growth"),
        pytest.param(payments(0, 48) + payments(30, 34, 900, "flood"), None, id="a flood"),
        pytest.param(
            payments(-9, -8) + payments(2, 4, 45, "bot") + payments(7, 24, 40) + payments(31, 48, 40),
            None,
            id="a burst at night",
        ),
        pytest.param(payments(-9, -8) + payments(9, 17, 40) + payments(33, 41, 50), None, id="closed at night"),
    ],
)
def test_a_change_needs_data_that_covers_both_days_alike(store, lines, lack):
    assert baseline(load_payments(store, lines), hour(24), hour(48)).lack == lack


def test_the_quiet_hours_of_a_small_site_are_no_gaps(store):
    draw = random.Random(1)
    starts = [draw.triangular(0, 24, 14) + 24 * day for day in range(-1, 12) for _ in range(draw.randint(50, 150))]
    load_payments(store, [line for start in starts for line in payments(start, start + 0.1)])
    assert {baseline(store, hour(24 * day), hour(24 * day + 24)).lack for day in range(1, 11)} == {None}


def test_a_day_meets_a_whole_day_when_clocks_change(store):
    load_payments(store, payments(-60, 40, 4))
    zone = "America/New_York"
    saturday, sunday, monday, tuesday = (moment(f"2025-03-{day:02}", zone) for day in range(8, 12))
    assert baseline(store, sunday, monday, zone=zone) == Baseline((saturday, sunday))
    assert baseline(store, monday, tuesday, zone=zone) == Baseline((sunday, monday))


def test_the_records_that_began_before_a_real_file_did_are_no_baseline(store, shared):
    store.load(*shared.glob("real/xdr/103_*.csv"))
    store.export(
        "xdr", since="2014-09-02 09:17", until="2014-09-02 09:17:30", to=(file := store.path.parent / "x.html")
    )
    assert "09:16:30 – 2014-09-02 09:17 has little or no data" in file.read_text("utf-8")
    assert "↑" not in file.read_text("utf-8")
