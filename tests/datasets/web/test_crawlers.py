"""`bot_category` and `bot_verified`."""

import random
import shutil
from collections import Counter
from datetime import date
from importlib.metadata import distribution
from ipaddress import ip_network

import polars as pl
import pytest
import yaml
from support import ROOT
from support.logs import rows, web_line
from support.tiers import exhaustive

from zebralog.enrich.crawler_ranges import RANGE_LISTS, with_fetched
from zebralog.enrich.crawlers import crawler_names
from zebralog.query.snapshot import Snapshots

pytestmark = pytest.mark.slow

GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
GPTBOT = "Mozilla/5.0 AppleWebKit/537.36 (KHTML, like Gecko; compatible; GPTBot/1.2; +https://openai.com/gptbot)"
CHROME = "Mozilla/5.0 (Windows NT 10.0) Chrome/120.0 Safari/537.36"
LABELS = {"en": ["Search engines", "Fake"], "zh": ["搜索引擎", "冒充"]}
RANGES = {"googlebot": ["66.249.64.0/27", "2001:4860:4801:10::/64"], "gptbot": ["20.171.206.0/24"]}


def fetch(store, ranges=RANGES, day=date(2025, 3, 12)):
    store.folder.set_crawler_ranges(with_fetched(store.folder.crawler_ranges(), ranges, day))


def line(ip, agent=GOOGLEBOT, day="12/Mar/2025", forwarded="-"):
    return f'{web_line(ip=ip, agent=agent, time=f"{day}:09:15:00 +0000")} "{forwarded}"'


def verdicts(store):
    return [verdict for (verdict,) in rows(store, "bot_verified", "web")]


def test_categories(store, write):
    expected = {
        GOOGLEBOT: "search",
        "Mozilla/5.0 (compatible; YandexImages/3.0; +http://yandex.com/bots)": "search",
        "Sogou web spider/4.0(+http://www.sogou.com/docs/help/webmasters.htm#07)": "search",
        GPTBOT: "AI",
        "Mozilla/5.0 (compatible; OAI-SearchBot/1.0; +https://openai.com/searchbot)": "AI",
        "Mozilla/5.0 (compatible; AhrefsBot/7.0; +http://ahrefs.com/robot/)": "SEO",
        "Mozilla/5.0 (compatible; SemrushBot/7~bl; +http://www.semrush.com/bot.html)": "SEO",
        "kube-probe/1.29": "monitor",
        "ELB-HealthChecker/2.0": "monitor",
        "Feedly/1.0 (+http://www.feedly.com/fetcher.html; 3 subscribers)": "feed",
        "curl/8.5.0": "tool",
        "Java/17.0.2": "tool",
        "sqlmap/1.7": "scanner",
        "Fuzz Faster U Fool v2.1.0": "scanner",
        "Twitterbot/1.0": "other",
        "Madeupbot/1.0": "other",
        "okhttp/4.12.0": None,
        CHROME: None,
    }
    store.load(write([web_line(agent=agent) for agent in expected]))
    assert dict(rows(store, "user_agent, bot_category", "web")) == expected


def test_categories_agree_with_matomos(store):
    """Its Device Detector has no category for SEO or tools, and counts many an SEO crawler as a search engine."""
    file = distribution("device-detector").locate_file("device_detector/tests/fixtures/upstream/bots.yml")
    kinds = {"Search bot": "search", "AI ": "AI", "Site Monitor": "monitor", "Feed ": "feed", "Security ": "scanner"}
    labelled = [
        (case["user_agent"], category)
        for case in yaml.load(file.read_text("utf-8"), yaml.CSafeLoader)
        for start, category in kinds.items()
        if (case["bot"].get("category") or "").startswith(start)
    ]
    cases = pl.DataFrame(labelled, ["agent", "truth"], orient="row")
    cases = cases.with_columns(bot=crawler_names(cases["agent"]))
    pairs = store.sql("SELECT category_of(bot), truth FROM cases WHERE bot IS NOT NULL", frames={"cases": cases}).rows()
    counts = Counter("same" if ours == truth else "none" if ours == "other" else "differs" for ours, truth in pairs)
    assert len(pairs) > 400
    assert counts["same"] > 0.55 * len(pairs)
    assert counts["differs"] < 0.2 * len(pairs)


def test_every_listed_name_is_one_that_an_agent_gets():
    names = [name for each in RANGE_LISTS.values() for name in each.crawlers.split()]
    agents = pl.Series([f"Mozilla/5.0 (compatible; {name}/1.0; +http://example.com/)" for name in names])
    assert crawler_names(agents).to_list() == names


def test_verdicts(store, write):
    cases = [
        (line("66.249.64.31"), True),
        (line("66.249.64.32"), False),
        (line("2001:4860:4801:10::1"), True),
        (line("2001:4860:4801:11::1"), False),
        (line("66.249.64.1", "Googlebot-Image/1.0"), True),
        (line("66.249.64.1", GPTBOT), False),
        (line("20.171.206.9", GPTBOT), True),
        (line("203.0.113.9", "googlebot"), False),
        # No claim, or no list.
        (line("66.249.64.1", CHROME), None),
        (line("5.6.7.8", "Mozilla/5.0 (compatible; bingbot/2.0)"), None),
        (line("5.6.7.8", "Reader/1.0 (like Googlebot/2.1)"), None),
        # Not the client's whole address.
        *((line(ip), None) for ip in ("66.249.64.0", "5.6.7.0", "2001:4860:4801::", "crawl.googlebot.com", "-")),
        *((line(ip), None) for ip in ("10.1.2.3", "127.0.0.1", "100.64.0.1", "::1", "fd00::1", "64:ff9b::42f9:4001")),
        *((line(ip), None) for ip in ("172.70.1.1", "2606:4700::1", "9.9.9.9")),
        (line("5.6.7.8", forwarded="66.249.64.1"), None),
        (line("9.9.9.9", forwarded="66.249.64.1, 5.6.7.8"), None),
        (line("9.9.9.9", forwarded="66.249.64.1"), True),
        (line("9.9.9.9", forwarded="5.6.7.8"), False),
        # The list may have been another.
        (line("5.6.7.8", day="26/Mar/2025"), False),
        (line("5.6.7.8", day="27/Mar/2025"), None),
        (line("5.6.7.8", day="26/Feb/2025"), False),
        (line("5.6.7.8", day="25/Feb/2025"), None),
        (line("66.249.64.1", day="18/Sep/2013"), True),
    ]
    store.folder.settings_file.write_text('[web]\ntrusted_proxies = ["9.9.9.8/31"]')
    store.load(write([text for text, _ in cases]))
    assert set(verdicts(store)) == {None}
    fetch(store)
    assert list(zip((text for text, _ in cases), verdicts(store), strict=True)) == cases


def test_an_anonymised_load_has_no_verdicts(store, write):
    fetch(store)
    store.load(write([line("66.249.64.1"), line("5.6.7.8"), line("2001:4860:4801:10::1")]), anonymize=True)
    assert verdicts(store) == [None] * 3


def test_a_range_that_leaves_the_list_still_holds_for_its_rows(store, write):
    store.load(write([line("66.249.64.1"), line("66.249.65.1"), line("5.6.7.8", day="01/May/2025")]))
    fetch(store)
    assert verdicts(store) == [True, False, None]
    fetch(store, {"googlebot": ["66.249.65.0/24"]}, date(2025, 5, 2))
    assert verdicts(store) == [True, True, False]


def test_ranges_of_every_length_agree_with_ipaddress(store, write):
    rng = random.Random(1)
    networks = [ip_network((45 << 24 | rng.getrandbits(24), length), strict=False) for length in range(12, 33)]
    for length in range(29, 129):
        groups = [0x2A01, *(rng.choice([0, 0, 5, rng.getrandbits(16)]) for _ in range(7))]
        networks.append(ip_network((int("".join(f"{n:04x}" for n in groups), 16) | length << 100, length), False))
    near = [edge + step for each in networks for edge in (each[0], each[-1]) for step in (-1, 0, 1)]
    addresses = [each for each in near if not str(each).endswith((".0", "::"))]
    fetch(store, {"googlebot": map(str, networks)})
    store.load(write([line(each) for each in addresses]))
    assert verdicts(store) == [any(each in network for network in networks) for each in addresses]


def test_reports_copies_and_servers_follow_the_ranges(store, write):
    store.folder.settings_file.write_text("[cache]\nleast_rows = 1")
    store.load(write([line("66.249.64.1"), line("5.6.7.8"), line("5.6.7.9", GPTBOT), line("5.6.7.8", CHROME)]))
    snapshots = Snapshots(store.folder)

    def counted(name, **choices):
        plan = store.plan("web", name, measures="requests,bytes", **choices)
        return plan.answer().frame().rows(), bool(plan.session.engine.used.keys() - {"failure"})

    store.tidy(now=True)
    assert counted("crawler-categories") == ([("search", 2, 1024), ("AI", 1, 512)], True)
    assert counted("verified-crawlers") == ([(None, 3, 1536)], True)
    before = snapshots.latest()
    fetch(store)
    assert counted("verified-crawlers") == ([(False, 2, 1024), (True, 1, 512)], False)
    assert snapshots.latest() is not before
    assert snapshots.latest().session().db.sql("SELECT count(bot_verified) FROM web").fetchall() == [(3,)]
    store.tidy(now=True)
    assert counted("verified-crawlers") == ([(False, 2, 1024), (True, 1, 512)], True)
    assert [row[1] for row in counted("verified-crawlers", where="bot_verified=false")[0]] == ["GPTBot", "Googlebot"]


def test_a_cluster_gives_the_same(store, write, dask):
    store.load(write([line("66.249.64.1"), line("5.6.7.9", GPTBOT)]))
    fetch(store)
    report = store.report("web", "crawlers", by="bot_category,bot_verified", measures="requests", cluster=dask.address)
    assert sorted(report.rows()) == [("AI", False, 1), ("search", True, 1)]


def test_the_time_that_crawlers_cost_is_unknown_where_it_is_not_logged(store, write):
    store.load(write([line("5.6.7.8")]))
    store.load(write([f"{line('5.6.7.8', GPTBOT)} rt={seconds}" for seconds in ("0.250", "1.000")], "timed.log"))
    assert store.report("web", "crawler-categories", measures="busy_ms", sort="bot_category").rows() == [
        ("AI", 1250),
        ("search", None),
    ]


def test_a_store_of_format_1(store):
    shutil.copytree(ROOT / "tests/store-v1/store", store.path, dirs_exist_ok=True)
    query = "SELECT DISTINCT bot, bot_category, bot_verified FROM web WHERE is_bot"
    assert store.sql(query).rows() == [("Googlebot", "search", None)]
    fetch(store)
    assert store.sql(query).rows() == [("Googlebot", "search", False)]


@pytest.mark.parametrize(("language", "labels"), exhaustive(LABELS.items(), usual=[("zh", LABELS["zh"])]))
def test_the_page_has_their_panels(store, write, tmp_path, language, labels):
    fetch(store)
    store.load(write([line("5.6.7.8")]))
    store.export("web", to=tmp_path / "page.html", language=language)
    page = (tmp_path / "page.html").read_text("utf-8").partition("</main>")[0]
    assert [label for label in labels if label not in page] == []
