import random
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from support.logs import xdr_line
from support.tiers import exhaustive

pytestmark = pytest.mark.slow

DAILY = "xdr_traffic_daily"


def record(time, user=1):
    return xdr_line(ms=int(time.timestamp() * 1000), user_ipv4=f"10.0.0.{user}")


def settle(store, zone, more=""):
    store.folder.settings_file.write_text(f'timezone = "{zone}"\n{more}')


def held(database):
    return {str(day): users for day, users in database.sql(f"SELECT day, users FROM {DAILY}")}


def test_a_day_counts_each_user_once_and_only_changed_days_are_replaced(store, database, write):
    settle(store, "Asia/Shanghai")
    times = [datetime(2025, 3, 12, 15, tzinfo=UTC) + timedelta(hours=hours) for hours in (0, 2, 12)]
    store.load(write([record(time) for time in times]))
    store.publish(database.url)
    assert held(database) == {"2025-03-12": 1, "2025-03-13": 1}
    store.load(write([record(times[1], user=2)], "late.csv"))
    (done,) = store.publish(database.url, tables=DAILY)
    assert (done.days, done.rows, held(database)) == (1, 1, {"2025-03-12": 1, "2025-03-13": 2})
    store.forget(["ip=10.0.0.1"])
    store.publish(database.url)
    assert held(database) == {"2025-03-13": 1}


@pytest.mark.parametrize("seed", exhaustive(range(2), [0]))
def test_days_follow_the_zone_through_late_rows_and_clock_changes(store, sqlite, write, seed):
    pick, seen = random.Random(seed), []
    zones = ["America/Havana", "Asia/Kathmandu", "Pacific/Kiritimati", "UTC"]  # Havana had no midnight on 9 March
    for number, zone in enumerate(zone for zone in pick.sample(zones, 4) for _ in range(2)):
        start = datetime(2025, 3, pick.randint(7, 10), tzinfo=UTC)
        new = [(start + timedelta(seconds=pick.randrange(86_400)), pick.randrange(200)) for _ in range(30)]
        settle(store, zone)
        store.load(write([record(*each) for each in new], f"{number}.csv"))
        store.publish(sqlite.url, tables=DAILY)
        seen, users = seen + new, defaultdict(set)
        for time, user in seen:
            users[str(time.astimezone(ZoneInfo(zone)).date())].add(user)
        assert held(sqlite) == {day: len(each) for day, each in users.items()}


def test_a_day_that_the_retention_cuts_in_two_stays_whole_but_for_the_forgotten(store, sqlite, write):
    (store.path / "datasets").mkdir()
    (store.path / "datasets/xdr.toml").write_text(
        '[publish]\npeople = { report = "overview", by = ["user_ip"], every = "day" }'
    )
    settle(store, "Asia/Shanghai")
    midnight = datetime.now(UTC).replace(hour=0, minute=0)
    store.load(write([record(midnight - timedelta(hours=hours), user=hours) for hours in range(120, 0, -1)]))
    store.publish(sqlite.url)
    before = held(sqlite)
    settle(store, "Asia/Shanghai", "[tidy]\nretention_days = 2")
    assert store.tidy().dropped_rows
    for more in ("[tidy]\nretention_days = 2", ""):
        settle(store, "Asia/Shanghai", more)
        store.publish(sqlite.url)
        assert held(sqlite) == before
    store.forget(["ip=10.0.0.100"])
    store.publish(sqlite.url)
    assert {ip for (ip,) in sqlite.sql("SELECT user_ip FROM people")} == {
        f"10.0.0.{n}" for n in range(1, 121) if n != 100
    }
