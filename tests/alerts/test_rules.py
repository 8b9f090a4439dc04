import stat

import pytest
from support.logs import START_MS

from zebralog.alerts.checking import Check
from zebralog.alerts.rules import AlertRules

GOOD = {"dataset": "web", "when": "server_errors>=3"}
BAD = [
    ({"dataset": "wbe"}, "dataset", "did you mean 'web'"),
    ({"dataset": ""}, "dataset", "missing"),
    ({"when": "server_erors>1"}, "when", "did you mean 'server_errors'"),
    ({"when": "silent"}, "when", '"silence"'),
    ({"when": "errors>1 or requests<3"}, "when", "give each its own rule"),
    ({"when": "errors>many"}, "when", "errors cannot be 'many'"),
    ({"when": "errors~1"}, "when", "compare"),
    ({"when": "error_rate>5"}, "when", "error_rate>5%"),
    ({"when": []}, "when", "at least 1"),
    ({"over": 15}, "over", '"15m"'),
    ({"over": "0s"}, "over", "1"),
    ({"over": "9999999999w"}, "over", "31 days"),
    ({"ovre": "5m"}, "ovre", "did you mean 'over'"),
    ({"by": "hots"}, "by", "did you mean 'host'"),
    ({"where": "hots=a"}, "where", "did you mean 'host'"),
    ({"where": "status=many"}, "where", "a number"),
    ({"where": "requests>5"}, "where", "`when`"),
    ({"when": "incident", "by": "host"}, "by", "leave it out"),
    ({"language": "fr"}, "language", "'zh'"),
    ({"notify": [["json://user:hunter2@127.0.0.1"]]}, "notify", "in quotes"),
    ({"dashboard": "http://user:hunter2@127.0.0.1"}, "dashboard", "no password"),
]


def test_a_bad_rule_is_named_with_its_key_and_stops_nothing_else(site, zebra):
    site.rules(**{f"r{n}": GOOD | keys for n, (keys, _, _) in enumerate(BAD)}, stray=5, good=GOOD)
    site.log([0], times=3, status=500)
    outcome = Check(site.store.folder, lambda: START_MS / 1000).run()
    faults = {fault.place: str(fault) for fault in outcome.faults}
    for n, (_, key, said) in enumerate(BAD):
        assert said in faults[f"alerts.r{n}.{key}"]
    assert (len(faults), outcome.subjects) == (len(BAD) + 1, ["Firing: good – server_errors>=3 in web"])
    assert zebra("report", "web", "overview").code == 0
    listed = zebra("alerts", "list")
    assert (listed.out.count("broken"), "hunter2" in listed.out + listed.err) == (len(BAD) + 1, False)


@pytest.mark.slow
def test_a_check_from_cron_also_sends_a_digest_that_is_due(site, hook, zebra):
    site.log([0])
    site.store.folder.settings_file.write_text(f'[digests.morning]\nnotify = "{hook.url}"')
    assert (zebra("alerts", "check").code, len(hook.got)) == (0, 1)


@pytest.mark.parametrize(
    ("url", "is_secret"),
    [
        ("json://127.0.0.1:9000/hook", False),
        ("mailtos://ops:${PASSWORD}@127.0.0.1:25?to=ops@example.org", False),
        ("dingtalk://${TOKEN}", False),
        ("mailtos://ops:hunter2@127.0.0.1", True),
        ("mailtos://127.0.0.1?user=ops&pass=hunter2", True),
        ("dingtalk://hunter2", True),
    ],
)
@pytest.mark.parametrize("section", ["alerts", "digests"])
def test_settings_with_a_token_are_closed_to_the_group(site, section, url, is_secret):
    if section == "alerts":
        site.rule(notify=url)
    else:
        site.store.folder.settings_file.write_text(f'[digests.morning]\nnotify = "{url}"')
    site.store.folder.settings_file.chmod(0o640)
    site.store.folder.create()
    assert stat.S_IMODE(site.store.folder.settings_file.stat().st_mode) == (0o600 if is_secret else 0o640)


def test_the_shared_keys_do_not_count_as_rules(site):
    for count, sound in ((1000, 1000), (1001, 0)):
        site.rules(language="zh", **{f"r{n}": GOOD for n in range(count)})
        assert len(AlertRules.of(site.store.settings()).sound) == sound
