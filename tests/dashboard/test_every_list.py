"""Every list of every dataset, clicked over HTTP: what a row says is what its links give."""

from urllib.parse import parse_qsl, urlsplit

import pytest
from lxml.html import fromstring
from support.every_dataset import store_of_everything
from support.http_client import client_of
from support.tiers import exhaustive

from zebralog.datasets import built_in_names

pytestmark = pytest.mark.slow

COUNTS = {"track": "views", "xdr": "attempts", "xdr_dns": "queries", "xdr_flow": "flows", "error_log": "entries"}
COUNTS |= {"web": "requests", "capture": "requests", "jobs": "rows"}
EVERY_ROW = {"jobs", "referrers"}  # awkward values; and one of the site's hosts, which links to the other
NO_ROWS = {"dead-cells", "slow-routes"}  # the logs have no dead cell and no durations
DATASETS = [*built_in_names(), "jobs"]
# A list of each kind: with a condition of its own, of visits, of named codes, within another, with two keys.
KINDS = [("web", "not-found referrers entry-pages places"), ("xdr", "app-types app-sub-types"), ("track", "cities")]


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return store_of_everything(tmp_path_factory.mktemp("everything"))


@pytest.fixture(scope="module")
def client(store):
    with client_of(store) as client:
        yield client


def html(client, url, part=""):
    path, _, query = url.partition("?")
    response = client.get(f"{path}{part}?{query}")
    assert response.status_code == 200, (url, part, response.text[-600:])
    return fromstring(f"<div>{response.text}</div>")


def figure(client, url, measure):
    return float(html(client, url, "/headline").xpath(f"//*[@id='figure-{measure}']/data/@value")[0])


def asked(url):
    return sorted(parse_qsl(urlsplit(url).query))


def lists(client, url):
    return [
        name.removeprefix("panel-") for name in html(client, url).xpath("//section[contains(@data-src, '/panel/')]/@id")
    ]


def check_row(client, url, name, row, measure):
    """Returns where its click leads."""
    measure = measure if row.xpath(f".//data[@data-measure='{measure}']") else "visits"
    shown = float(row.xpath(f".//data[@data-measure='{measure}']/@value")[0])
    (link,) = row.xpath(".//a[@class='text']/@href")
    assert figure(client, link, measure) == shown, link
    for without in row.xpath(".//a[@class='exclude']/@href"):  # a period has none
        if measure == "visits":
            total = client.get("/api/web/reports/bounce", params=[p for p in asked(url) if p[0] == "where"])
            total = total.json()["rows"][0]["visits"]
        else:
            total = figure(client, url, measure)
        assert figure(client, without, measure) == total - shown, without
        # A list that has drilled down shows the row no more; then its chip lets it go.
        again = html(client, link, f"/panel/{name}").xpath("//tr[@class='chosen']//a[@class='text']/@href")
        assert asked((again or html(client, link).xpath("//a[@class='remove']/@href"))[-1]) == asked(url), link
    return link


@pytest.mark.parametrize(
    ("dataset", "only"), exhaustive([*KINDS, *((name, "") for name in DATASETS)], usual=[*KINDS, ("jobs", "")])
)
def test_a_click_gives_the_row_and_leaving_it_out_gives_the_rest(client, store, dataset, only):
    measure, seen, filled = COUNTS[dataset], set(), set()
    first = f"/{dataset}?measure={measure}"
    views = html(client, first).xpath("//nav[@class='tabs']/a/@href") or [first]
    for url in views:  # which grow by those that a click has opened
        for name in (name for name in lists(client, url) if not only or name in only.split()):
            part = html(client, url, f"/panel/{name}")
            rows, heading = (
                part.xpath("//table[not(contains(@class, 'filtered'))]/tbody/tr"),
                part.xpath("string(//a[@class='text']/@href)"),
            )
            level = name, heading.rpartition("where=")[2].partition("=")[0] if "until=" not in heading else ""
            if level in seen or not rows:
                continue
            seen.add(level)
            filled.add(name)
            links = [check_row(client, url, name, row, measure) for row in (rows if name in EVERY_ROW else rows[:1])]
            opens = html(client, links[0], f"/panel/{name}").xpath("//tbody[not(tr[@class='chosen'])]")
            views += links[:1] if "until=" not in links[0] and (opens or "tab=" in url) else []
    page = store.datasets[dataset].page
    declared = {*only.split()} or {name for tab in page.tabs.values() for name in tab} or {*lists(client, first)}
    assert declared - filled <= NO_ROWS


@pytest.mark.parametrize("dataset", exhaustive(DATASETS, usual=["capture", "xdr_dns", "jobs"]))
def test_every_list_compares_and_sorts_by_the_change(client, dataset):
    first = f"/{dataset}?measure={COUNTS[dataset]}&compare=1d&order=rise"
    for url in html(client, first).xpath("//nav[@class='tabs']/a/@href") or [first]:
        for name in {*lists(client, url)} - {"by-day", *NO_ROWS}:
            cells = html(client, url, f"/panel/{name}").xpath("//td[contains(@class, 'change')]/text()")
            changes = [float(cell.replace("↑ ", "").replace("↓ ", "-").replace("= ", "")) for cell in cells]
            if dataset not in ("xdr", "xdr_dns", "xdr_flow", "track"):  # whose unknown values rank last
                assert changes == sorted(changes, reverse=True), name
            assert changes, name


TYPED = [
    ("web", "path = /cart", "path = '/cart'"),
    ("web", "path='/cart'", "path = '/cart'"),
    ("web", "country=China", "country = 'CN'"),
    ("web", "country=cn", "country = 'CN'"),
    ("web", "country != 中国", "country IS DISTINCT FROM 'CN'"),
    ("web", "host=News.Example.com", "host = 'news.example.com'"),
    ("web", "!(status=404 & path=/cart)", "status != 404 OR path != '/cart'"),
    (
        "web",
        "(in_report=referrers & referrer_host=shop.example.com)",
        "referrer_host = 'shop.example.com' AND host != referrer_host",
    ),
    ("web", "!(in_report=not-found & path=/cart)", "status != 404 OR path != '/cart'"),
    ("error_log", "ip_country=china", "ip_country = 'CN'"),
    ("xdr", "app_type=Video", "app_type = 5"),
    ("xdr", "app_type!=视频", "app_type != 5"),
    ("xdr", "app_sub_type=qq", "app_type = 1 AND app_sub_type = 5"),
]


@pytest.fixture(scope="module")
def counts(store):
    each = (f"(SELECT count(*) FROM {dataset} WHERE {sql}) AS n{n}" for n, (dataset, _, sql) in enumerate(TYPED))
    return dict(zip(TYPED, store.sql(f"SELECT {', '.join(each)}").row(0), strict=True))


@pytest.mark.parametrize(("dataset", "typed", "sql"), TYPED)
def test_a_typed_filter_gives_its_rows_on_the_page_and_in_the_api(client, counts, dataset, typed, sql):
    measure, rows = COUNTS[dataset], counts[dataset, typed, sql]
    url = str(client.build_request("GET", f"/{dataset}", params={"where": typed}).url)
    assert figure(client, url, measure) == rows > 0
    assert client.get(f"/api/{dataset}/reports/overview", params={"where": typed}).json()["rows"][0][measure] == rows


@pytest.mark.parametrize(("dataset", "typed", "sql"), exhaustive(TYPED, usual=TYPED[2::5]))
def test_a_typed_filter_gives_its_rows_in_a_report_and_an_export(store, counts, dataset, typed, sql, tmp_path):
    rows = counts[dataset, typed, sql]
    assert store.report(dataset, "overview", where=typed)[COUNTS[dataset]].item() == rows
    assert store.export(dataset, to=tmp_path / "rows.csv", where=typed).rows == rows


@pytest.mark.parametrize(
    ("url", "meant"), [("/web?where=country=Chine", "China"), ("/xdr?where=app_type=Vido", "Video")]
)
def test_a_misspelt_name_is_refused(client, url, meant):
    response = client.get(url)
    assert (response.status_code, meant in response.text) == (400, True)
