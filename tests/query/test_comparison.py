from datetime import UTC, datetime, timedelta

import pytest
from support.logs import web_line, xdr_line
from support.stores import prepared

from zebralog.query.comparison import compared_spans

DAY = ["--since", "2025-03-12", "--until", "2025-03-13", "--compare", "1d"]


def record(day, cell, status=200, second=0):
    return xdr_line(
        ms=int(datetime(2025, 3, day, 9, 0, second, tzinfo=UTC).timestamp() * 1000), cell_id=cell, status=status
    )


pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("_two_days")]


@prepared
def _two_days(store, write):
    """Cell 1 gets worse, 2 gets better, 3 goes silent and 4 is new."""
    before = [record(11, 1), record(11, 2, 500), record(11, 3), record(11, "")]
    now = [record(12, 1), record(12, 1, 500, 1), record(12, 2), record(12, 4), record(12, "")]
    store.load(write([record(10, 1, 500), *before, *now, record(13, 1, 500)]))


@pytest.mark.parametrize("span", [{"compare": "1d"}, {"compare": "previous", "since": "2025-03-12"}])
def test_groups_of_either_span_are_listed(store, span):
    found = store.report(
        "xdr",
        "cells",
        until="2025-03-13",
        measures="users,success_rate",
        sort="success_rate_change:asc,cell_id",
        **span,
    )
    assert found.columns[2:5] == ["users", "users_before", "users_change"]
    assert found.drop("cell_name").rows() == [
        (1, 1, 1, 0, 0.5, 1.0, -0.5),
        (None, 1, 1, 0, 1.0, 1.0, 0.0),
        (2, 1, 1, 0, 1.0, 0.0, 1.0),
        (3, 0, 1, -1, None, 1.0, None),
        (4, 1, 0, 1, 1.0, None, None),
    ]


def test_a_group_that_vanished_is_judged_by_what_it_was(store):
    def cells(report, **choices):
        return store.report("xdr", report, until="2025-03-13", compare="1d", **choices)["cell_id"].to_list()

    assert cells("cells", where="attempts>=1", sort="success_rate_change:asc") == [3, 1, None, 2, 4]
    assert cells("cells", where="attempts>=2") == [1]
    assert cells("poor-cells", settings={"min_attempts": 1}) == [3, 1]
    assert cells("poor-cells", settings={"min_attempts": 2}) == [1]


def test_a_table_shows_what_it_is_ranked_by(zebra):
    run = zebra("report", "xdr", "cells", *DAY, "--sort", "success_rate_change", "--where", "success_rate_change<-5%")
    assert [line.split() for line in run.out.splitlines()[::2]] == [
        ["cell_id", "success_rate", "success_rate_before", "success_rate_change"],
        ["1", "50.0%", "100.0%", "-50.0", "pt"],
    ]
    assert "2025-03-12 00:00 to 2025-03-13 00:00, compared with 2025-03-11 00:00 to 2025-03-12 00:00" in run.err
    assert "The data begins" not in run.err


def test_totals_and_an_uncovered_span(zebra):
    assert "attempts 5 4 +1" in " ".join(zebra("report", "xdr", "overview", *DAY).out.split())
    assert "The data begins at 2025-03-10 09:00" in zebra("report", "xdr", "overview", *DAY[:-1], "7d").err


def test_an_export_filters_both_spans(zebra):
    run = zebra(
        "export", "xdr", "overview", *DAY, "--where", "cell_id=1", "--measure", "attempts", "--to=-", "--format=csv"
    )
    assert run.out.split() == ["attempts,attempts_before,attempts_change", "2,1,1"]


def test_reports_on_visits(store, write):
    times = ["11/Mar/2025:09:00:00 +0000", "12/Mar/2025:09:00:00 +0000", "12/Mar/2025:11:00:00 +0000"]
    store.load(write([web_line(time=time) for time in times], "web.log"))
    asked = {"until": "2025-03-13", "compare": "1d", "measures": "visits"}
    assert store.report("web", "bounce", **asked).rows() == [(2, 1, 1)]
    assert store.report("web", "funnel", settings={"funnel": ["/a"]}, **asked).rows() == [(1, "/a", 2, 1, 1)]


@pytest.mark.parametrize(("compare", "hours"), [("1d", 23), ("24h", 24)])
def test_a_day_goes_by_the_calendar(compare, hours):
    since = datetime(2025, 3, 30, 9, tzinfo=UTC)
    _, (start, _) = compared_spans(since, since + timedelta(hours=1), compare, "Europe/Berlin")
    assert since - start == timedelta(hours=hours)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--compare previous", "needs --since"),
        ("--compare soon", "cannot compare with 'soon'"),
        ("--compare 0d", "cannot compare with '0d'"),
        ("--compare 99999999999d", "too far"),
        ("--compare 1d --since 3d", "part of itself"),
        ("--compare 1d --since 2999-01-01", "not before the end"),
        ("--compare 1d --every hour", "cannot group by time"),
        ("--sort attempts_change", "add --compare"),
    ],
)
def test_refusals(zebra, options, said):
    run = zebra("report", "xdr", "cells", *options.split())
    assert (run.code, said in run.err) == (2, True), run.err
