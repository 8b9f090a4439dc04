import json
import random
from collections import Counter

import pytest
from support.logs import START_MS
from support.tiers import exhaustive

from zebralog.alerts import windows
from zebralog.alerts.rules import AlertRules
from zebralog.query.session import Session


@pytest.mark.parametrize("seed", exhaustive(range(3), usual=[0]))
def test_each_window_has_what_counting_by_hand_finds(site, seed, monkeypatch):
    monkeypatch.setattr(windows, "_AT_ONCE", 17)
    pick = random.Random(seed)
    errors = {url: sorted(pick.choices(range(60), k=40)) for url in ("/a", "/b")}
    for url, minutes in errors.items():
        site.log(minutes, f"{url[1:]}.log", url=url, status=500)
    site.rule(by="url")
    settings, start = site.store.settings(), START_MS / 1000
    session = Session(site.store.folder, settings, site.store.datasets)
    found = windows.Windows(session, AlertRules.of(settings).sound["a"]).between(start, start + 3600)
    assert [
        (end, {json.loads(key)["url"]: each.numbers["server_errors"] for key, each in failures.items()})
        for end, failures in found
    ] == [
        (start + 60 * end, {url: count for url, count in counts.items() if count >= 3})
        for end in range(1, 61)
        for counts in [Counter(url for url, minutes in errors.items() for each in minutes if end - 4 < each <= end)]
    ]
