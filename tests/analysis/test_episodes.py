"""The detector, on made-up arrays."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from zebralog.analysis.incidents.episodes import episodes_in
from zebralog.analysis.incidents.series import HOUR, Series, Slots
from zebralog.analysis.incidents.usual import middle, usual_of

MONDAY = int(datetime(2025, 2, 24, tzinfo=UTC).timestamp())
DAYS = 18
HOURS = np.arange(DAYS * 24)[:, None]
DAYLIGHT = 1 + 0.8 * np.sin((HOURS - 8) * np.pi / 12)
WEEKEND = HOURS // 24 % 7 >= 5


def at(day, hour, hours=0):
    return slice(day * 24 + hour, day * 24 + hour + hours)


def series_of(kind, signs, zone=UTC, **sums):
    sums = {name: each.astype(np.float32) for name, each in sums.items()}
    return Series(Slots(MONDAY, HOUR, DAYS, zone), kind, signs, sums["rows"].shape[1] == 1, range(DAYS * 24), sums)


def found(kind, signs, zone=UTC, **sums):
    """Column, start and end."""
    series = series_of(kind, signs, zone, **sums)
    return sorted((column, slice(episode.start, episode.end)) for column, _, episode in episodes_in(series))


def in_counts(rows, zone=UTC):
    return found("amount", (1, -1), zone, rows=rows, top=rows)


def in_successes(rows, failures):
    return found("share", (-1,), rows=rows, top=rows - failures, bottom=rows)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_the_middle_passes_over_the_extremes_and_what_is_absent():
    columns = np.array([[1, 2, 3, 4, 5, 6, 900], [7, np.nan, 1, np.nan, 100, np.nan, np.nan], [np.nan] * 7])
    np.testing.assert_array_equal(middle([*columns.T]), [4, 7, np.nan])


@pytest.mark.slow
def test_among_two_thousand_restless_cells_only_the_faults_are_found(rng):
    def moods(daily, hourly):
        return np.repeat(rng.lognormal(0, daily, (DAYS, 2000)), 24, 0) * rng.lognormal(0, hourly, (DAYS * 24, 2000))

    sizes, failing = rng.lognormal(2.5, 1, 2000), rng.lognormal(-3.7, 0.6, 2000)
    sizes[:3], failing[:3] = 100, (0.02, 0.02, 0.35)  # the third is always poor
    rows = rng.poisson(sizes * DAYLIGHT * np.where(WEEKEND, rng.choice([0.3, 1.2], 2000), 1) * moods(0.1, 0.15))
    failing = np.minimum(failing * moods(0.15, 0.2), 1)
    rows[at(15, 9, 3), 0], failing[at(16, 14, 2), 1] = 0, 0.5
    assert in_counts(rows) == [(0, at(15, 9, 3))]
    assert in_successes(rows, rng.binomial(rows, failing)) == [(1, at(16, 14, 2))]


def test_a_few_failures_prove_nothing_and_a_few_dozen_do():
    rows, failures = np.full((DAYS * 24, 1), 3), np.zeros((DAYS * 24, 1))
    failures[at(10, 3, 1)] = failures[at(14, 3, 8)] = 3
    assert in_successes(rows, failures) == [(0, at(14, 3, 8))]


def test_errors_that_most_hours_lack_are_usual_if_most_days_have_them(rng):
    rows = rng.poisson(200 * DAYLIGHT * np.ones(300))
    errors = rng.binomial(rows, 0.002)
    errors[at(15, 9, 2), 0] += 30
    usual = usual_of(series_of("amount", (1,), rows=rows, top=errors)).over(7 * 24, DAYS * 24)
    assert usual.baselines[0].mean() == pytest.approx(usual.sums["top"].mean(), rel=0.05)
    assert found("amount", (1,), rows=rows, top=errors) == [(0, at(15, 9, 2))]


def test_what_happens_every_night_or_every_week_is_usual(rng):
    rows = rng.poisson(500 * DAYLIGHT * np.where(HOURS % 168 == 50, 6, 1))
    assert in_counts(rows) == []
    assert in_successes(rows, rng.binomial(rows, np.where(HOURS % 24 == 3, 0.4, 0.01))) == []


def test_a_flood_on_a_quiet_weekend_is_found(rng):
    rows = rng.poisson(2000 * DAYLIGHT * np.where(WEEKEND, 0.3, 1))
    rows[at(12, 14, 2)] *= 2
    assert in_counts(rows) == [(0, at(12, 14, 2))]


def test_one_outage_does_not_hide_a_smaller_one(rng):
    rows, failing = rng.poisson(500 * DAYLIGHT), np.full((DAYS * 24, 1), 0.01)
    outages = [at(8, 10, 2), at(10, 12, 2), at(12, 9, 2), at(15, 10, 2)]
    for outage, share in zip(outages, (0.9, 0.9, 0.9, 0.15), strict=True):
        failing[outage] = share
    assert in_successes(rows, rng.binomial(rows, failing)) == [(0, outage) for outage in outages]


def test_daily_bursts_are_noise_and_do_not_hide_silence(rng):
    rows = rng.poisson(100 * DAYLIGHT)
    rows[np.arange(DAYS) * 24 + rng.integers(0, 24, DAYS), 0] += rng.integers(2000, 2500, DAYS)
    rows[at(16, 12, 1)] = 0
    assert in_counts(rows) == [(0, at(16, 12, 1))]


def test_a_quiet_hour_of_a_log_of_few_visits_is_no_silence(rng):
    visits = rng.poisson(4 * DAYLIGHT)
    rows = visits + rng.negative_binomial(visits + 1e-9, 1 / 30)
    rows[at(12, 10, 1)] = rows[at(16, 8, 16)] = 0
    assert in_counts(rows) == [(0, at(16, 8, 16))]


def test_flapping_is_one_episode(rng):
    rows, failing = rng.poisson(500 * DAYLIGHT), np.full((DAYS * 24, 1), 0.01)
    failing[at(12, 8, 9)][::2] = 0.5
    assert in_successes(rows, rng.binomial(rows, failing)) == [(0, at(12, 8, 9))]


def test_a_change_that_lasts_becomes_usual_within_a_week(rng):
    rows = rng.poisson(500 * DAYLIGHT)
    ((_, span),) = in_successes(rows, rng.binomial(rows, np.where(HOURS >= 8 * 24, 0.3, 0.01)))
    assert span.start == 8 * 24
    assert 10 * 24 < span.stop < 15 * 24


def test_the_rhythm_follows_the_clocks_when_they_change():
    zone = ZoneInfo("America/New_York")  # on the fourteenth day
    local = np.array([[datetime.fromtimestamp(MONDAY + hour * HOUR, zone).hour] for hour in range(DAYS * 24)])
    rows = np.where((local >= 9) & (local < 17), 1000, 50)
    assert in_counts(rows, zone) == []
    assert in_counts(rows) != []


def test_a_busy_mean_that_differs_from_day_to_day_is_noise():
    rows = np.full((DAYS * 24, 1), 5_000)
    level = np.array([10, 9.2, 11.8])[HOURS // 24 % 3]
    level[at(16, 5, 2)] *= 2
    sums = {"top": rows * level, "squares": rows * level**2 * 1.1, "bottom": rows, "count": rows}
    assert [span for *_, span in found("mean", (1,), rows=rows, **sums) if span.start > 8 * 24] == [at(16, 5, 2)]


def test_a_mean_is_moved_by_many_slow_rows_and_not_by_one(rng):
    roots = np.sqrt(rng.lognormal(5, 0.7, (DAYS * 24, 1, 30)))
    roots[at(10, 5, 1), 0, 0], roots[at(14, 5, 2)] = 10_000, roots[at(14, 5, 2)] * 2
    rows = np.full((DAYS * 24, 1), 30)
    sums = {"top": roots.sum(axis=2), "squares": (roots**2).sum(axis=2), "bottom": rows, "count": rows}
    assert found("mean", (1,), rows=rows, **sums) == [(0, at(14, 5, 2))]
