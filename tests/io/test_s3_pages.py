"""Weeks of the makers' key layouts, on a clock of the test's own. test_s3.py has the real server."""

import random
from bisect import bisect_right, insort
from datetime import UTC, datetime

import pytest

from zebralog.io.s3 import pages
from zebralog.io.s3.bucket import Object

pytestmark = pytest.mark.slow

POLL, HOUR, DAY = 30, 3600, 86400
START = datetime(2025, 12, 31, 22, tzinfo=UTC).timestamp()  # a new day, month and year come soon
LAYOUTS = {
    "alb": "AWSLogs/1/elasticloadbalancing/eu/%Y/%m/%d/1_elasticloadbalancing_eu_app.{sender}_%Y%m%dT%H%MZ_{unique}.gz",
    "alb accounts": "AWSLogs/{sender}/elasticloadbalancing/eu/%Y/%m/%d/{sender}_app.a_%Y%m%dT%H%MZ_{unique}.log.gz",
    "cloudfront": "{sender}.%Y-%m-%d-%H.{unique}.gz",
    "cloudfront v2": "distributionid={sender}/year=%Y/month=%m/day=%d/hour=%H/{sender}.%Y-%m-%d-%H.{unique}.gz",
    "s3 and oss": "{sender}%Y-%m-%d-%H-%M-%S-{unique}",
    "s3 by event time": "1/eu/{sender}/%Y/%m/%d/%Y-%m-%d-00-00-00-{unique}",
    "logpush": "{sender}/%Y%m%d/%Y%m%dT%H%M%SZ_%Y%m%dT%H%M%SZ_{unique}.log.gz",
}


class Deliveries:
    """Stands in for a bucket."""

    def __init__(self, layout, days, senders="CMT"):
        self.layout, self.senders, self.random = LAYOUTS[layout], senders, random.Random(1)
        self.keys, self.objects, self.unseen, self.requests = [], {}, {}, 0
        for self.now in range(int(START - days * DAY), int(START), 1200):
            self.deliver()
        self.pages = pages.Pages(self, "", lambda each: True, lambda: self.now)
        self.poll()

    def put(self, sender, late=0):
        key = datetime.fromtimestamp(self.now - late, UTC).strftime(self.layout)
        key = key.format(sender=sender, unique=f"{self.random.getrandbits(32):08x}")
        insort(self.keys, key)
        return self.write(key)

    def write(self, key):
        self.objects[key], self.unseen[key] = Object(None, key, 1, str(self.now), self.now), self.now
        return key

    def deliver(self):
        return [self.put(sender) for sender in self.senders]

    def between(self, folder, after, last):
        found = [key for key in self.keys[bisect_right(self.keys, after or "") :] if not last or key <= last]
        self.requests += max(1, -(-len(found) // pages.PAGE_KEYS))
        return map(self.objects.get, found)

    def poll(self):
        self.now += POLL
        for each in self.pages.poll():
            self.unseen.pop(each.key, None)

    def polls_until_seen(self):
        for count in range(1, 1000):
            self.poll()
            if not self.unseen:
                return count
        pytest.fail(f"never seen: {self.unseen}")


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    monkeypatch.setattr(pages, "PAGE_KEYS", 50)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_usual_object_is_seen_at_once_and_history_costs_nothing(layout):
    costs = []
    for days in (3, 30):
        bucket = Deliveries(layout, days)
        bucket.requests = 0
        for poll in range(400):
            if not poll % 10:
                bucket.deliver()
            bucket.poll()
            assert all(bucket.now - written < 2 * POLL for written in bucket.unseen.values()) or "event" in layout
        costs.append(bucket.requests / 400)
        assert bucket.polls_until_seen() <= 24 * 60 / POLL
    assert costs[1] < min(costs[0] + 1, 15)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_new_senders_and_late_objects(layout):
    bucket = Deliveries(layout, 30)
    for sender in "AEZ":
        bucket.put(sender)
        assert bucket.polls_until_seen() <= (
            24 * 60 / POLL if layout == "alb" else 2
        )  # there, the first follows yesterday
    bucket.put("M", late=6 * HOUR)
    assert bucket.polls_until_seen() <= 14


def test_an_object_anywhere_is_seen_within_one_turn():
    bucket = Deliveries("cloudfront", 30)
    turn = 2 * len(bucket.keys) / pages.PAGE_KEYS / pages.PAGES_IN_TURN
    for _ in range(10):
        bucket.put("M", late=bucket.random.randrange(40 * DAY))
        bucket.write(bucket.random.choice(bucket.keys))
        gone = bucket.random.randrange(len(bucket.keys))
        for key in bucket.keys[gone : gone + 200]:
            bucket.keys.remove(key)
            bucket.unseen.pop(key, None)
        assert bucket.polls_until_seen() <= turn


def test_expired_history_is_forgotten():
    bucket = Deliveries("alb", 30)
    bucket.keys.clear()
    for _ in range(100):
        bucket.poll()
    bucket.requests = 0
    bucket.put("M", late=20 * DAY)
    assert (bucket.polls_until_seen(), bucket.requests) == (1, 1)
