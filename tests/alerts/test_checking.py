from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from support.http_client import client_of
from support.logs import START_MS
from support.receivers import eventually

from zebralog import Store
from zebralog.alerts import arrivals
from zebralog.alerts.checking import Check
from zebralog.store.writer import writing

pytestmark = pytest.mark.slow


def test_one_message_when_it_fires_and_one_when_it_ends(site):
    site.rule()
    site.log(range(-60, 1), times=20, lines=[{"url": "/a"}, {"url": "/pay"}])
    assert site.check(0) == []
    site.log([1, 2], times=20, lines=[{"url": "/a"}, {"url": "/pay", "status": 502}])
    assert [site.check(2), site.check(2), site.store.alerts()[0]["state"]] == [["Firing"], [], "firing"]
    site.log(range(3, 8))
    assert site.check(7) == []  # calm, but not yet for four minutes
    site.log(range(8, 11))
    assert [site.check(10), site.check(11), site.store.alerts()[0]["state"]] == [["Resolved"], [], "ok"]
    fired, ended = site.messages()
    assert "server_errors>=3 in web, over 4m, since 2025-03-12 09:15 UTC" in fired.text
    assert "Server errors 20" in fired.text
    assert "= /pay" in fired.text
    # With no earlier day, `why` is not sure of a count's cause.
    assert ("not confirmed" in fired.text, "Likely" in fired.text) == (True, False)
    (episode,) = site.store.alert_history()
    assert (episode["ongoing"], episode["cause"]["sure"]) == (False, False)
    with client_of(site.store) as connect:
        for message in (fired, ended):
            assert connect.get(message.text.rpartition(":8750")[2]).status_code == 200


def test_a_sure_cause_in_chinese_with_a_filtered_link(site):
    site.rule("error_rate>20%", where="method=GET", language="zh", dashboard="https://zebra.example.org/")
    site.log(range(-60, -3), times=20, lines=[{"url": "/a"}, {"url": "/pay"}])
    site.log(range(-3, 1), times=20, lines=[{"url": "/a"}, {"url": "/pay", "status": 502}])
    site.check(0)
    (message,) = site.messages()
    assert message.subject == "告警：a – web 的 error_rate>20%（method=GET）"
    assert "很可能的原因：" in message.text
    assert message.text.endswith(
        "https://zebra.example.org/web?since=2025-03-12T08:56:59Z&where=method%3DGET&measure=error_rate&lang=zh"
    )


def test_a_start_that_lies_further_back_than_was_looked_is_said_to(site):
    site.rule("clients>=1")
    site.log(range(-60, 1))
    site.check(0)
    (message,) = site.messages()
    assert "since 2025-03-12 08:43 UTC or earlier." in message.text
    assert "cause" not in message.text  # `why` takes no distinct count


def test_checks_side_by_side_make_one_message(site):
    site.rule()
    site.log([0], times=3, status=500)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: Check(site.store.folder, lambda: START_MS / 1000).run(), range(3)))
    assert len(site.messages()) == 1


def test_a_burst_between_two_checks_is_told(site):
    site.rule()
    site.log([0])
    site.check(0)
    site.log([2], times=3, status=500)
    site.log(range(3, 16))
    assert site.check(15) == ["Firing", "Resolved"]


def test_500_values_make_one_message_and_a_later_one_another(site):
    def failing(numbers):
        return [{"url": f"/page{n}", "status": 500} for n in numbers]

    site.rule("server_errors>=1", by="url")
    site.log([0], lines=failing(range(300)))
    assert site.check(0) == ["Firing"]
    site.log(range(1, 30, 4), lines=failing(range(500)))
    assert site.check(29) == []
    site.log([30], lines=failing([0, 777]))
    assert site.check(30) == ["Firing"]
    site.log(range(31, 40))
    assert site.check(39) == ["Resolved", "Resolved"]
    assert [message.subject.partition("(")[2] for message in site.messages()] == [
        "300 values of url)",
        "url = /page777)",
        "500 values of url)",
        "url = /page777)",
    ]
    assert "and 295 more" in site.messages()[0].text


@pytest.mark.parametrize("is_new", [True, False])
def test_old_logs_wake_no_one(site, is_new):
    web = {"dataset": "web", "over": "4m"}
    site.rules(a=web | {"when": "server_errors>=3"}, b=web | {"when": "requests<100"}, c=web | {"when": "silence"})
    if not is_new:
        site.store.folder.create()
        site.check(2999)
    site.log(range(-20, 1), times=3, status=500)
    assert [site.check(minute) for minute in (3000, 3010, 3100)] == [[]] * 3
    assert [rule["state"] for rule in site.store.alerts()] == ["no rows"] * 3


def test_a_failure_that_is_over_in_a_backlog_wakes_no_one(site):
    site.rule()
    site.log([0])
    site.check(0)
    site.log(range(10, 20), times=3, status=500)
    assert site.check(100) == []
    site.log(range(20, 102))
    assert site.check(101) == []


def test_a_backlog_is_neither_silence_nor_recovery(site, monkeypatch):
    site.rules(a={"dataset": "web", "when": "server_errors>=3", "over": "4m"}, b={"dataset": "web", "when": "silence"})
    site.log([0], times=3, status=500)
    assert site.check(0) == ["Firing"]
    monkeypatch.setattr(arrivals, "_ROUND_SECONDS", 0)
    monkeypatch.setattr(arrivals, "_STALLED_SECONDS", float("inf"))
    with writing(site.store.folder, print):  # a load that has committed nothing yet
        assert site.check(200) == []
    for first in (1, 101):
        site.log(range(first, first + 100), times=3, status=500)
        assert site.check(201) == []


def test_a_load_that_ends_during_a_check_is_no_silence(site, monkeypatch):
    site.rules(a={"dataset": "web", "when": "silence"})
    site.log([0])
    assert site.check(0) == []
    with monkeypatch.context() as patched:
        patched.setattr("zebralog.alerts.checking.is_catching_up", lambda _: site.log(range(1, 21)) and False)
        assert site.check(20) == []
    assert [site.check(21), site.check(40)] == [[], ["Firing"]]


def test_when_rows_stop_it_is_not_called_a_recovery(site):
    site.rule()
    site.log([0], times=3, status=500)
    assert [site.check(minute) for minute in (0, 20, 40)] == [["Firing"], [], ["Ended without rows"]]


def test_a_late_file_is_neither_a_fall_nor_a_recovery(site):
    def deliver(probe, end, **line):
        site.log(range(end - 4, end + 1), f"{probe}{end}.log", url=f"/{probe}", **line)

    web = {"dataset": "web", "over": "4m"}
    site.rules(a=web | {"when": "server_errors>=3"}, b=web | {"when": "requests<6"})
    for end in (-10, -5, 0):
        deliver("north", end)
        deliver("south", end, status=500)
    assert site.check(0) == ["Firing"]
    for end in (5, 10, 15):
        deliver("north", end)
    assert site.check(15) == []
    for end in (5, 10, 15):
        deliver("south", end)
    assert site.check(16) == ["Resolved"]


def test_a_value_that_loses_all_its_rows_has_fallen(site):
    site.rule("requests<2", by="url")
    site.log(range(-9, 1), lines=[{"url": "/a"}, {"url": "/b"}])
    assert site.check(0) == []
    site.log(range(1, 9))
    assert site.check(8) == ["Firing"]
    site.log(range(9, 30))
    assert site.check(29) == []
    assert "(url = /b)" in site.messages()[0].subject


def test_silence_of_a_dataset(site):
    site.rule("silence")
    site.log([0])
    assert (site.check(1), round(site.outcome.due["a"] - START_MS / 1000)) == ([], 239)
    assert [site.check(5), site.check(5000), site.outcome.due] == [["Firing"], [], {}]
    site.log([5001])
    assert site.check(5001) == ["Resolved"]
    assert "There are no rows in web since 2025-03-12 09:14 UTC" in site.messages()[0].text


def test_silence_of_a_source(site):
    site.rule("silence", by="source")
    site.log([0], "one.log", "one")
    site.log([0], "two.log", "two")
    site.check(0)
    site.log(range(1, 7), "one.log", "one")
    assert site.check(6) == ["Firing"]
    site.log([7], "two.log", "two")
    assert site.check(7) == ["Resolved"]
    assert site.messages()[0].subject == "Firing: a – no rows in web (source = two)"


def test_a_new_limit_keeps_an_alert_firing_and_a_removed_rule_ends_quietly(site):
    site.rule()
    site.log([0], times=5, status=500)
    site.check(0)
    site.rule("server_errors>=4")
    assert site.check(1) == []
    site.rules()
    assert (site.check(2), site.store.alert_history()[0]["ongoing"]) == ([], False)


def test_an_incident_is_told_once(site):
    site.rules(a={"when": "incident"})
    well, ill = [{"url": "/a"}, {"url": "/pay"}], [{"url": "/a"}, {"url": "/pay", "status": 502}]
    site.log(range(-6 * 1440, 1, 15), times=15, lines=well)
    assert site.check(0) == []
    site.log([15, 30], times=15, lines=ill)
    assert site.check(30) == ["Firing"]
    site.log([45], times=15, lines=ill)
    assert site.check(45) == []
    with client_of(site.store) as connect:
        assert 'zebra_incidents_open{dataset="web"} 1.0' in eventually(
            lambda: (text := connect.get("/metrics").text) and "zebra_incidents_open" in text and text
        )
    site.log(range(60, 166, 15), times=15, lines=well)
    assert [site.check(165), site.check(166)] == [["Resolved"], []]
    assert "/pay" in site.messages()[0].text
    (replayed,) = site.store.test_alerts().episodes
    assert replayed["start"] == site.store.alert_history()[0]["start"]


@pytest.mark.parametrize("column", ["ip", "url"])
def test_forgetting_clears_the_person_and_what_only_their_rows_had(site, column):
    site.rule("server_errors>=1", by=column, notify="json://${ZEBRA_TEST_UNSET}")
    site.log([0], lines=[{"ip": "203.0.113.77", "url": "/alice", "status": 500}, {"url": "/bob", "status": 500}])
    site.check(0)
    theirs = b"203.0.113.77" if column == "ip" else b"alice"
    assert theirs in site.store.folder.alerts_file.read_bytes()
    site.store.forget("ip=203.0.113.77")
    assert theirs not in site.store.folder.alerts_file.read_bytes()
    assert [each["where"][column] for each in site.store.alert_history()[0]["values"]] in (["192.0.2.1"], ["/bob"])
    assert (site.check(1), [each["subject"] for each in site.store.undelivered()]) == ([], ["Firing: alerts.a"])


def test_a_backup_keeps_the_state_and_the_outbox(site, tmp_path):
    site.rule(notify="json://${ZEBRA_TEST_UNSET}")
    site.log([0], times=3, status=500)
    site.check(0)
    site.store.backup(tmp_path / "copy")
    site.store = Store(tmp_path / "copy")
    assert (site.check(1), len(site.store.undelivered())) == ([], 1)


def test_the_past_is_replayed_and_a_sample_sent_without_changing_the_state(site, hook, zebra):
    web = {"dataset": "web", "over": "4m"}
    site.rules(notify=hook.url, a=web | {"when": "server_errors>=3"}, b=web | {"when": "silence"})
    site.log([*range(100), *range(110, 300)])
    site.log([20, 200], "errors.log", times=3, status=500)
    start = datetime.fromtimestamp(START_MS / 1000 - 1, UTC)
    found = [
        (each["name"], datetime.fromisoformat(each["start"])) for each in zebra("alerts", "test", "-o", "json").json
    ]
    assert found == [(name, start + timedelta(minutes=n)) for name, n in [("a", 20), ("a", 200), ("b", 99)]]
    assert hook.subjects == ["Test: a – server_errors>=3 in web"]
    assert not site.store.folder.alerts_file.exists()


def test_metrics(site):
    site.rules(a={"dataset": "web", "when": "server_errors>=3", "notify": "json://${ZEBRA_TEST_UNSET}"}, b={})
    site.log([-20, -5, 0], times=3, status=500)
    Check(site.store.folder, lambda: START_MS / 1000).run()
    with client_of(site.store) as connect:
        lines = eventually(lambda: "zebra_measure" in (text := connect.get("/metrics").text) and text).splitlines()
    assert {
        'zebra_alert_firing{alert="a"} 1.0',
        'zebra_alert_broken{alert="b"} 1.0',
        "zebra_messages_undelivered 1.0",
        'zebra_measure{dataset="web",measure="requests"} 6.0',
        'zebra_measure{dataset="web",measure="error_rate"} 1.0',
    } <= {*lines}


def test_the_cause_covers_every_window_that_failed(site, zebra):
    site.rule()
    site.log(range(-60, 1), times=20, lines=[{"url": "/a"}, {"url": "/pay"}])
    site.check(0)
    site.log(range(1, 13), times=20, lines=[{"url": "/a"}, {"url": "/pay", "status": 502}])
    assert site.check(12) == ["Firing"]
    assert "from 0 to 240" in site.messages()[0].text
    assert "+09:00" in zebra("alerts", "list", "--timezone", "Asia/Tokyo", "-o", "csv").out
