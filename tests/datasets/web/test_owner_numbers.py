"""Page views, visits, percentiles and referrers, as a site's owner would count them."""

import random

import pytest
from support.logs import rows, web_line
from support.tiers import exhaustive

from zebralog import Store, ZebraError

pytestmark = pytest.mark.slow


def hit(url, second=0, method="GET", **fields):
    line = web_line(url, f"12/Mar/2025:09:{second // 60:02}:{second % 60:02} +0000", **fields)
    return line.replace('"GET ', f'"{method} ')


def configure(store, text):
    (store.path / "zebra.toml").write_text(f'timezone = "UTC"\n[web]\n{text}\n')


def referrers(store, **choices):
    return dict(store.report("web", "referrers", measures="requests", **choices).rows())


REQUESTS = [
    ("GET", "/a", 200, None),
    ("GET", "/a", 304, None),
    ("POST", "/a", 200, None),
    ("GET", "/a.jsp;jsessionid=0A1B", 200, None),
    ("GET", "/a.css/help", 200, None),
    ("GET", "/hesse", 200, None),
    *(("GET", "/a", status, "redirect") for status in (301, 302, 303, 307, 308)),
    *((method, "/a", 200, "other method") for method in ("HEAD", "OPTIONS", "PUT", "DELETE", "PROPFIND")),
    ("GET", "/a", 206, "range"),
    ("POST", "/a", 204, "no content"),
    ("GET", "/a", 101, "stream"),
    ("GET", "/socket.io/?EIO=4&transport=polling", 200, "stream"),
    ("HEAD", "/a", 404, "error status"),
    *(("GET", url, 200, "static file") for url in ("/7.ts", "/7.M4S?t=1", "/a.mpd", "/a.css;jsessionid=0A1B.n1")),
]


def test_what_is_a_page_view(store, write):
    store.load(write([hit(url, n, method, status=status) for n, (method, url, status, _) in enumerate(REQUESTS)]))
    assert rows(store, "valid, invalid_reason", "web") == [(reason is None, reason) for *_, reason in REQUESTS]
    configure(store, 'pages = ["/a"]')
    assert rows(store, "valid", "web") == [(url == "/a" and status < 400,) for _, url, status, _ in REQUESTS]


def test_a_redirect_and_its_target_are_a_bounce(store, write):
    store.load(write([hit("/guide", status=301), hit("/guide/", 1)]))
    assert store.report("web", "bounce", measures="visits,bounce_rate").rows() == [(1, 1)]


def test_visits_are_counted_for_each_site(store, write):
    trail = [("a.example", 0), ("b.example", 0), ("www.a.example", 10), ("b.example", 20), ("a.example", 30)]
    store.load(write([f"{host}:443 {hit('/', second)}" for host, second in trail]))
    visits = store.sql("SELECT host, pages, duration, is_new FROM visits ORDER BY host").rows()
    assert visits == [("a.example", 3, 30, True), ("b.example", 2, 20, True)]
    assert store.sql("SELECT count(DISTINCT visit_id) FROM pageviews").item() == 2
    assert store.report("web", "overview", measures="visitors").item() == 1
    assert store.report("web", "funnel", settings={"funnel": ["/"] * 3})["visits"].to_list() == [2, 2, 1]
    configure(store, 'pages = ["/"]')
    assert store.sql("SELECT pages FROM visits").rows() == [(5,)]


def test_streams_stay_out_of_the_percentiles(store, write):
    streams = [
        f'{hit("/chat", status=101)} "-" "-"',
        f'{hit("/chat", method="CONNECT")} "-" "-"',
        f'{hit("/chat")} "WebSocket" "-"',
        f'{hit("/feed")} "-" "text/event-stream; charset=utf-8"',
        f'{hit("/app/socket.io/?transport=polling")} "-" "text/plain"',
        f'{hit("/rooms/7/events")} "-" "-"',
    ]
    lines = [f'{hit("/a")} "h2c" "text/html" 0.005', *(f"{line} 1800.000" for line in streams)]
    combined = (
        '$remote_addr - $remote_user [$time_local] "$request" $status $bytes_sent "$http_referer" "$http_user_agent"'
    )
    store.load(write(lines), log_format=f'{combined} "$http_upgrade" "$sent_http_content_type" $request_time')
    assert store.report("web", "slow")["path"].to_list() == ["/rooms/7/events", "/a"]
    configure(store, 'streams = ["/socket.io", "/rooms/:id/events"]')
    assert store.report("web", "overview", measures="requests,pageviews,p50_ms,p95_ms,p99_ms").rows() == [
        (7, 1, 5, 5, 5)
    ]
    assert store.report("web", "slow-routes").rows() == [("/a", 1, 5, 5, 5)]


def test_the_host_is_no_referrer_with_or_without_www(store, write):
    pairs = [("a.example", "www.a.example"), ("www.a.example", "a.example"), ("b.example", "a.example")]
    store.load(write([f"{host}:443 {hit('/', referrer=f'https://{name}/')}" for host, name in pairs]))
    assert referrers(store) == {"a.example": 1}
    configure(store, 'own_hosts = ["https://WWW.a.example/"]')
    assert referrers(store) == {}
    configure(store, 'own_hosts = ["a b"]')
    with pytest.raises(ZebraError, match="is no host"):
        referrers(store)


@pytest.mark.parametrize(
    ("trail", "is_own"),
    [
        pytest.param([(1, "/a", None), (1, "/b", "/a")], True, id="a link"),
        pytest.param([(1, "/", None), (1, "/a.png", "/")], True, id="the home page's image"),
        pytest.param([(1, "/a", None), (1, "/a.css", "/")], True, id="a referrer policy of origin"),
        pytest.param([(1, "/", None), (1, "/a", "/"), (2, "/", None), (2, "/b", "/")], True, id="links from home"),
        pytest.param([(1, "/a", "/b"), (2, "/b", "/a")], True, id="pages from a cache"),
        pytest.param([(n, "/", "/") for n in range(5)], False, id="landings"),
        pytest.param([(1, "/", None), (1, "/a", "/"), (1, "/b", "/")], False, id="landings behind a proxy"),
        pytest.param([(1, "/about", None), (2, "/", "/about"), (3, "/", "/about")], False, id="a page of one name"),
        pytest.param([(1, "/a.png", "/post"), (1, "/a.css", "/post"), (2, "/a.js", "/")], False, id="hotlinks"),
        pytest.param([(1, "/search?q=a", None), (1, "/a", "/search?q=b")], False, id="a search"),
    ],
)
def test_a_log_without_a_host_shows_the_sites_name(store, write, trail, is_own):
    lines = [
        hit(url, n, ip=f"192.0.2.{client}", referrer=f"https://site.example{page}" if page else "-")
        for n, (client, url, page) in enumerate(trail)
    ]
    store.load(write(lines))
    assert list(referrers(store)) == ([] if is_own else ["site.example"])


@pytest.mark.parametrize("seed", exhaustive(range(4), usual=[0]))
def test_only_other_sites_are_referrers(store, write, seed):
    pick, pages = random.Random(seed), ["/", "/", "/about", "/tea", "/tea?p=2", "/cups/"]
    others = ["www.google.com/", "www.google.com/", "news.example/item?id=7", "friend.example/about", None]
    lines, truth = [], {}
    for visit in range(60):
        ip, page, other = f"192.0.2.{pick.randrange(40)}", pick.choice(pages), pick.choice(others)
        lines.append(hit(page, visit * 10, ip=ip, referrer=f"https://{other}" if other else "-"))
        if other:
            name = other.partition("/")[0]
            truth[name] = truth.get(name, 0) + 1
        own = pick.choice(["https://shop.example", "http://www.shop.example"])
        for step in range(1, pick.randint(1, 4)):
            url = pick.choice([*pages, "/a.css"])
            lines.append(hit(url, visit * 10 + step, ip=ip, referrer=own + page))
            page = url if url in pages else page
    store.load(write(lines))
    assert referrers(store) == truth
    assert referrers(store, where="path=/a.css") == {}
    assert referrers(store, since="2025-03-12 09:09:51") == {}


def test_the_real_logs_top_referrer(store, shared):
    store.load(shared / "real/web/access.log")
    found = referrers(store)
    assert "blog.fens.me" not in found
    assert (found["www.baidu.com"], found["cos.name"], max(found.values())) == (143, 75, 143)


def test_the_first_load_gives_a_store_its_zone(tmp_path, write):
    store = Store(tmp_path / "new")
    store.load(write([hit("/a")], "a.log"), timezone="asia/shanghai")
    store.load(write([hit("/b")], "b.log"), timezone="Europe/Paris")
    assert Store(store.path).settings().timezone == "Asia/Shanghai"
    assert store.sql("SELECT DISTINCT hour(time) FROM web").item() == 17
