import hashlib
import random
import re
import subprocess
import sys
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

import pytest
from support.logs import rows, web_line
from support.tiers import exhaustive

from zebralog import Store
from zebralog.datasets import built_in

pytestmark = pytest.mark.slow

START = datetime(2025, 3, 12, 23, 30, tzinfo=UTC)
CHROME = (
    "Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120.0.0.0 Safari/537.36"
)
GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
JOBS_PAGES = [
    *("/about", "/black-ip-list/", "/cassandra-clustor/", "/finance-rhive-repurchase/", "/hadoop-family-roadmap/"),
    *("/hadoop-hive-intro/", "/hadoop-mahout-roadmap/", "/hadoop-zookeeper-intro/"),
]


def hit(url, second=0, **fields):
    return web_line(url, f"{START + timedelta(seconds=second):%d/%b/%Y:%H:%M:%S %z}", **fields)


def configure(store, text):
    (store.path / "zebra.toml").write_text(f'timezone = "UTC"\n[web]\n{text}\n')


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """A person in China with two visits, one in the United States with one, and a crawler."""
    chinese, american = {"ip": "114.114.114.114", "agent": CHROME}, {"ip": "8.8.8.8", "agent": CHROME}
    lines = [
        hit("/?utm=1", 0, referrer="https://www.baidu.com/s?wd=zebra", **chinese),
        hit("/a.css", 1, **chinese),
        hit("/cart", 60, **chinese),
        hit("/gone", 70, status=404, **chinese),
        hit("/pay", 120, **chinese),
        hit("/", 200, **american),
        hit("/cart", 300, ip="66.249.66.1", agent=GOOGLEBOT),
        hit("/pay", 7300, **chinese),
    ]
    store = Store(tmp_path_factory.mktemp("site"))
    configure(store, 'funnel = ["/", "/cart", "/pay"]')
    log = tmp_path_factory.mktemp("logs") / "access.log"
    log.write_text("".join(f"{line}\n" for line in lines))
    store.load(log)
    return store


def test_settings_flag_rows_that_are_already_stored(store, write):
    cases = [
        ("", [None, None, "static file", None, None, "error status", None]),
        ("static_suffixes = []", [None, None, None, None, None, "error status", None]),
        ('static_suffixes = [".C++"]', [None, None, None, None, None, "error status", "static file"]),
        ('pages = ["/a", "/b.CSS?v=2"]', [None, "unlisted", None, "unlisted", "unlisted", "error status", "unlisted"]),
    ]
    lines = [hit(url) for url in ("/a", "/a?next=/b?c.png", "/b.CSS?v=2", "/css", "/a.")]
    no_request = hit("/").replace("GET / HTTP/1.1", "-")
    store.load(write([*lines, hit("/c.png", status=400), hit("/d.c++", status=304), no_request]))
    for settings, short in cases:
        configure(store, settings)
        reasons = ["not a listed page" if reason == "unlisted" else reason for reason in [*short, "no request"]]
        assert rows(store, "valid, invalid_reason", "web") == [(reason is None, reason) for reason in reasons], settings


def test_query(store, write):
    store.load(write([hit(url) for url in ("/a", "/a?", "/é?next=/b?c")]))
    assert rows(store, "query", "web") == [(None,), ("",), ("next=/b?c",)]


def random_hits(pick):
    """Each file's (second, ip, agent, url, status), with equal times, pauses about the gap, and lines out of order."""
    files, second = [[], [], []], 0
    for _ in range(150):
        second += pick.choice([0, 0, 0, 1, 1, 2, 60, 599, 600, 1799, 1800])
        visitor = pick.choice(["192.0.2.1", "192.0.2.2"]), pick.choice(["A/1", "A/1", "A/1", "-"])
        url = pick.choice(["/", "/a", "/a?x=1", "/a/b", "/a_b", "/100%", "/b", "/b.js"])
        pick.choice(files).append((second - pick.choice([0, 0, 1]), *visitor, url, pick.choice([200] * 9 + [404])))
    return files


def sessionise(files, gap, with_agent):
    """Visits, as lists of (second, url), by visitor."""
    views = [
        (second, line, url, (ip, agent if with_agent else None))
        for file in files
        for line, (second, ip, agent, url, status) in enumerate(file)
        if status < 400 and not url.endswith(".js")
    ]
    visits = defaultdict(list)
    for second, _, url, visitor in sorted(views):
        if not visits[visitor] or second - visits[visitor][-1][-1][0] >= gap:
            visits[visitor].append([])
        visits[visitor][-1].append((second, url))
    return visits


def steps_taken(visit, steps):
    urls = (url for _, url in visit)
    for taken, step in enumerate(steps):
        pattern = ".*".join(map(re.escape, step.split("*")))
        if not any(re.fullmatch(pattern, url if "?" in step else url.partition("?")[0]) for url in urls):
            return taken
    return len(steps)


@pytest.mark.parametrize(
    ("seed", "gap", "with_agent"),
    exhaustive(
        [(1, 1800, True), (2, 1800, False), (3, 600, True), (4, 600, False)], usual=[(1, 1800, True), (4, 600, False)]
    ),
)
def test_visits_and_funnels_agree_with_plain_python(store, write, seed, gap, with_agent):
    pick = random.Random(seed)
    files = random_hits(pick)
    texts = [[hit(url, at, ip=ip, agent=agent, status=code) for at, ip, agent, url, code in file] for file in files]
    configure(store, f"visit_gap_seconds = {gap}\nvisitor = {['ip', 'user_agent'] if with_agent else ['ip']}")
    store.load(write(lines, f"{n}.log") for n, lines in enumerate(texts))
    by_visitor = sessionise(files, gap, with_agent)
    visits = [visit for own in by_visitor.values() for visit in own]
    zero = int(START.timestamp())

    found = store.sql(f"""
        SELECT ip, epoch(first_time) - {zero}, epoch(last_time) - {zero}, entry_page, exit_page, pages, duration, is_new
        FROM visits""")
    assert Counter(found.rows()) == Counter(
        (ip, visit[0][0], visit[-1][0], visit[0][1], visit[-1][1], len(visit), visit[-1][0] - visit[0][0], n == 0)
        for (ip, _), own in by_visitor.items()
        for n, visit in enumerate(own)
    )

    views = store.sql(f"""
        SELECT visit_id, step, epoch(view.time) - {zero}, view.url, stay
        FROM pageviews AS view JOIN visits USING (visit_id) ORDER BY step""")
    assert Counter(tuple(row[1:] for row in part.rows()) for part in views.partition_by("visit_id")) == Counter(
        tuple((n, at, url, visit[n][0] - at if n < len(visit) else None) for n, (at, url) in enumerate(visit, 1))
        for visit in visits
    )

    for _ in range(3):
        steps = pick.choices(["/", "/a", "/a", "/a*", "*b", "*", "/a_b", "/100%", "/%", "/a?x=*"], k=pick.randint(1, 4))
        taken = [steps_taken(visit, steps) for visit in visits]
        assert store.report("web", "funnel", settings={"funnel": steps}, measures="visits").rows() == [
            (n, step, sum(count >= n for count in taken)) for n, step in enumerate(steps, 1)
        ]

    other = Store(store.path.with_name("other"))
    other.path.mkdir()
    (other.path / "zebra.toml").write_text((store.path / "zebra.toml").read_text())
    other.load(write(lines, f"renamed/{n}.log") for n, lines in enumerate(reversed(texts)))
    sql = "SELECT visit_id, step, url FROM pageviews ORDER BY ALL"
    assert other.sql(sql).rows() == store.sql(sql).rows()


def test_a_visits_id_is_the_documented_digest(store, write):
    store.load(write([hit("/a"), hit("/b", 5)]))
    digest = hashlib.md5(f"9:192.0.2.18:Shop/2.1::{int(START.timestamp())}000000".encode()).hexdigest()
    assert store.sql("SELECT visit_id FROM visits")["visit_id"].to_list() == [digest]


def test_a_selection_does_not_cut_visits(store, write):
    store.load(write([hit("/a", 1700), hit("/b", 1900), hit("/c", 9000)]))  # midnight is at 1800
    assert store.report("web", "exit-pages", until="2025-03-13").rows() == [("/b", 1, 0)]
    assert store.report("web", "visitors", since="2025-03-13", measures="visits").rows() == [(False, 1)]


def test_real_click_stream(store, shared):
    configure(store, f'visitor = ["ip"]\npages = {JOBS_PAGES}')
    store.load(shared / "real/web/access.log")

    def expected(name):
        return [line.split("\x01") for line in (shared / f"real/web/expected/{name}.txt").read_text().splitlines()]

    def found(columns, view):
        return sorted(store.sql(f"SELECT COLUMNS(*)::VARCHAR FROM (SELECT {columns} FROM {view})").rows())

    views = found("ip, time::TIMESTAMP, url, step, coalesce(stay, 60)::INTEGER, bytes, status", "pageviews")
    assert len(views) == 76
    assert views == sorted((row[1], *row[3:7], *row[9:]) for row in expected("pageviews"))
    columns = """ip, first_time::TIMESTAMP, last_time::TIMESTAMP, entry_page, exit_page,
        '"' || coalesce(referrer, '-') || '"', pages"""
    assert len(visits := found(columns, "visits")) == 57
    assert visits == sorted(tuple(row[1:]) for row in expected("visits"))


@pytest.mark.parametrize(
    ("name", "choices", "expected"),
    [
        ("overview", {}, [(8, 6, 3, 3, 4096, 1, 1 / 8, 1 / 8)]),
        ("pages", {}, [("/", 2, 2, 1024), ("/cart", 2, 2, 1024), ("/pay", 2, 1, 1024)]),
        ("pages", {"where": "bot!="}, [("/cart", 1, 1, 512)]),
        ("static", {}, [("/a.css", 1, 1, 512)]),
        ("not-found", {}, [("/gone", 1, 1, 512)]),
        ("statuses", {"where": "bot="}, [(200, 6, 2, 3072), (404, 1, 1, 512)]),
        ("clients", {"limit": 1}, [("114.114.114.114", 6, 3072, 1)]),
        ("referrers", {"measures": "requests"}, [("www.baidu.com", 1)]),
        ("search-words", {"measures": "requests"}, [("zebra", 1)]),
        ("places", {"measures": "requests"}, [("CN", "China", 6), ("US", "United States", 2)]),
        ("overview", {"measures": "requests", "where": "country_name=China"}, [(6,)]),
        ("browsers", {"measures": "requests", "where": "is_bot=false"}, [("Chrome", 7)]),
        ("systems", {"measures": "requests", "where": "is_bot=false"}, [("Windows", 7)]),
        ("crawlers", {"measures": "requests"}, [("Googlebot", 1)]),
        ("entry-pages", {}, [("/", 2, 0.5, 2, 60_000), ("/cart", 1, 1, 1, 0), ("/pay", 1, 1, 1, 0)]),
        ("exit-pages", {}, [("/pay", 2, 1), ("/", 1, 1), ("/cart", 1, 1)]),
        ("bounce", {}, [(4, 3, 0.75, 1.5, 30_000)]),
        ("bounce", {"where": "referrer_host=www.baidu.com", "measures": "pageviews"}, [(3,)]),
        ("visitors", {"measures": "visitors,visits"}, [(True, 3, 3), (False, 1, 1)]),
        ("funnel", {}, [(1, "/", 2, 1, None), (2, "/cart", 1, 0.5, 0.5), (3, "/pay", 1, 0.5, 1)]),
        ("funnel", {"where": "country=FR", "measures": "visits"}, [(1, "/", 0), (2, "/cart", 0), (3, "/pay", 0)]),
    ],
)
def test_reports(site, name, choices, expected):
    assert site.report("web", name, **choices).rows() == expected


@pytest.mark.parametrize(
    "name", exhaustive(built_in("web").reports, usual=["overview", "pages", "referrers", "bounce", "funnel"])
)
def test_every_report_tells_people_from_crawlers(site, name):
    both = site.report("web", name, by="is_bot")
    people = site.report("web", name, by="is_bot", where="bot=")
    assert people.rows() == both.filter(is_bot=False).rows()


def test_any_web_column_can_filter_the_click_stream(site):
    columns = set(site.sql("FROM web LIMIT 0").columns)
    for view in ("pageviews", "visits", "stored.funnel"):
        assert columns <= set(site.sql(f"FROM {view} LIMIT 0").columns), view


def test_traffic_chooses_its_period(store, write):
    periods = {0: "minute", 5 * 3600: "5min", 86_400: "15min", 3 * 86_400: "hour", 30 * 86_400: "day"}
    store.load(write([hit("/a", seconds) for seconds in [*periods, 1000 * 86_400]]))
    for seconds, period in periods.items():
        assert store.plan("web", "traffic", until=START + timedelta(seconds=seconds + 1)).period == period
    assert store.plan("web", "traffic").period == "month"
    assert store.plan("web", "traffic", every="week").period == "week"


def test_slow(store, write):
    lines = [f"{hit('/a', n)} {n / 1000:.3f}" for n in range(1, 101)]
    store.load(write([*lines, f"{hit('/b')} 2.000"]))
    assert store.report("web", "slow").rows() == [("/b", 1, 2000, 2000, 2000), ("/a", 100, 50, 95, 99)]


def test_steps_on_the_command_line(zebra, site):
    steps = ["--step", "/c*", "--step", "/it's,odd"]
    found = zebra("report", "web", "funnel", *steps, "--store", site.path, "-o", "json").json
    assert [(row["page"], row["visits"]) for row in found] == [("/c*", 2), ("/it's,odd", 0)]


def test_a_funnel_of_an_empty_store_lists_its_steps(store):
    assert store.report("web", "funnel", settings={"funnel": ["*"] * 11})["step"].to_list() == list(range(1, 12))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["funnel"], "give --step PATH"),
        (["funnel", "--step", " "], "give --step PATH"),
        (["pages", "--step", "/a"], "only a funnel has steps"),
        (["bounce", "--where", "stay>5"], "query pageviews"),
        (["pages", "--where", "is_new=true"], "use one of entry-pages"),
        (["pages", "--sort", "bounce_rate"], "this report has no measure 'bounce_rate'"),
        (["bounce", "--where", "contry=CN"], "did you mean 'country'"),
    ],
)
def test_wrong_usage(zebra, arguments, message):
    run = zebra("report", "web", *arguments)
    assert (run.code, run.out) == (2, "")
    assert message in run.err


def test_only_showing_countries_imports_babel(site):
    command = [sys.executable, "-X", "importtime", "-m", "zebralog", "report", "web", "pages", "--where", "country=CN"]
    run = subprocess.run([*command, "--store", site.path], capture_output=True, text=True, check=True)
    assert not {"babel", "polars"} & set(run.stderr.split())


def test_paths_counts_the_requests_that_pages_leaves_out(store, write):
    store.load(write([hit("/a?x=1"), hit("/a?x=2", 1, status=502), hit("/logo.png", 2)]))
    assert store.report("web", "paths").select("path", "requests").rows() == [("/a", 2), ("/logo.png", 1)]
    assert store.report("web", "pages").select("path", "pageviews").rows() == [("/a", 1)]
