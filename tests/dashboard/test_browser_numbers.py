"""Ordinary clicks in a real browser, each of which could give a believable wrong number."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect
from support.captures import message
from support.every_dataset import store_of_everything
from support.http_client import served
from support.logs import web_line, xdr_line

pytestmark = pytest.mark.slow

pytest_plugins = ["support.browser"]


@pytest.fixture(scope="module")
def everything(tmp_path_factory):
    return store_of_everything(tmp_path_factory.mktemp("everything"))


@pytest.fixture(scope="module")
def url(everything):
    with served(everything) as url:
        yield url


@pytest.fixture(scope="module")
def count(everything):
    return lambda rows: everything.sql(f"SELECT count(*) FROM {rows}").item()


def test_a_row_with_two_keys_comes_and_goes_alone(reader, url):
    reader.only("headline", "panel-cities")
    reader.open(f"{url}/track")
    total, (city, views) = reader.figure("views"), reader.listed("cities", "views")[0]
    reader.choose("cities", city)
    assert reader.figure("views") == views
    reader.click("#panel-cities .chosen .text")
    assert reader.query == ""
    reader.click("#panel-cities .exclude")
    assert reader.figure("views") == total - views
    expect(reader.page.locator(".chips li")).to_have_text(re.compile(f"Province · City\\s+is not\\s+.* · {city}"))


def test_pages_count_their_errors_and_an_exit_page_picks_its_visits(reader, url, count):
    reader.only("headline", "chart", "panel-pages", "panel-exit-pages")
    reader.open(f"{url}/web?measure=server_errors")
    assert dict(reader.listed("pages", "server_errors"))["/"] == count("web WHERE path = '/' AND status >= 500") > 0
    reader.choose("exit-pages", "/cart")
    assert reader.figure("visits") == count("visits WHERE exit_path = '/cart'")
    reader.click(".chips .operator")
    assert reader.figure("visits") == count("visits WHERE exit_path != '/cart'") == sum(reader.plotted())
    assert len(reader.download()) == reader.figure("visits")


def test_a_typed_name_gives_its_rows_and_a_full_table_obeys_its_chip(reader, url, count):
    reader.only("headline", "panel-paths")
    reader.open(f"{url}/web")
    for typed in ("path = /cart", "country=China", "host=News.Example.com"):
        reader.page.fill("#where", typed)
        with reader.moving():
            reader.page.keyboard.press("Enter")
    rows = count("web WHERE path = '/cart' AND country = 'CN' AND host = 'news.example.com'")
    assert reader.figure("requests") == rows > 0
    reader.open(f"{url}/web/table/paths?where=path=/cart")
    assert (
        reader.page.locator("tbody .text").all_inner_texts() == ["/cart"] == [row["path"] for row in reader.download()]
    )
    reader.open(f"{url}/web?where=path=/cart")
    reader.click("#panel-paths footer a")
    assert (reader.page.locator(".chips").count(), reader.page.locator("tbody tr").count()) == (0, 5)


def test_lists_compare_and_sort_by_the_change(reader, url, count):
    reader.only("headline", "panel-statuses")
    reader.open(f"{url}/web")
    for menu, choice in (("#compare", "A day earlier"), ("#order", "Greatest fall")):
        with reader.moving():
            reader.page.select_option(menu, label=choice)
    later = "time > '2025-03-10 23:40:00Z'"
    changes = {
        str(status): count(f"web WHERE status = {status} AND {later}") * 2 - count(f"web WHERE status = {status}")
        for status in (200, 404, 502)
    }
    assert [label for label, _ in reader.listed("statuses", "requests")] == sorted(changes, key=changes.get)
    assert reader.page.locator("#panel-statuses .change").first.inner_text() == f"↓ {-min(changes.values())}"
    reader.open(f"{url}/web?since=2025-03-10T12:00&compare=1d")
    assert "would overlap" in reader.page.inner_text("#comparison")


def test_by_period_starts_with_the_latest(reader, url):
    reader.only("panel-cell-periods")
    reader.open(f"{url}/xdr?tab=cells&where=cell_id!=&where=cell_id=7&where=cell_id=8&where=cell_id=9")
    hours = [label for label, _ in reader.listed("cell-periods", "attempts")]
    assert (hours, len(hours), hours[0][:10]) == (sorted(hours, reverse=True), 24, "2025-03-11")


def test_an_sql_download_is_what_is_shown_or_says_why_not(reader, url):
    reader.open(f"{url}/sql?q=SELECT uuid()::VARCHAR AS id FROM range(3)")
    assert [row["id"] for row in reader.download()] == reader.page.locator("#result td").all_inner_texts()
    reader.open(f"{url}/sql?q=FROM range(100001)")
    reader.page.click("#download")
    expect(reader.page.locator("[role=alert]:visible")).to_contain_text("over 100,000 rows")


def test_recent_ranges_compare_like_with_like_and_download_as_shown(reader, store, write):
    """Whole days, so that it holds at any hour. The rows end at noon, and the last day has 2% more of them."""
    reader.only("headline", "panel-dead-cells")
    day = (datetime.now(UTC) - timedelta(days=1)).replace(hour=0, minute=0, second=0, microsecond=0)
    times = [day + timedelta(seconds=144 * n) for n in range(-1200, 300)]
    times += [day + timedelta(hours=n, seconds=1) for n in range(6)] + [day - timedelta(days=9)]
    web = [web_line(f"/{n}", f"{time:%d/%b/%Y:%H:%M:%S +0000}") for n, time in enumerate(sorted(times))]
    cells = [(cell, time) for time in times[:1500:4] for cell in (7, 8) if cell == 7 or time < day - timedelta(days=1)]
    xdr = [xdr_line(ms=int(time.timestamp() * 1000), cell_id=cell) for cell, time in cells]
    store.load(write(web), write(xdr, "xdr.csv"))
    with served(store) as url:
        reader.open(f"{url}/web")
        with reader.moving():
            reader.page.select_option("#range", value=f"/web?since={day:%F}&until={day + timedelta(days=1):%F}")
        assert reader.page.inner_text("#figure-requests .change") == "↑ 2.0%"
        with reader.moving():
            reader.page.select_option("#range", label="Last 7 days")
        assert reader.page.inner_text("#figure-requests .change").startswith("–")
        assert len(reader.download()) == reader.figure("requests") == 1506
        reader.click("#share")
        assert (re.findall(r"(\w+)=\d{4}-", reader.query), reader.figure("requests")) == (["since", "until"], 1506)
        reader.open(f"{url}/xdr?tab=cells")
        assert reader.page.locator("#panel-dead-cells .text").all_inner_texts() == ["8"]


def test_captures_say_that_they_lack_a_scan_and_rules(reader, store, write):
    reader.only("headline")
    file = write([message("/query")])
    store.load(file)
    store.rules.import_("airline")
    with served(store) as url:
        reader.open(f"{url}/capture")
        assert reader.page.inner_text("#figure-crawler_share data") == "–"
        assert "zebra bots scan" in reader.page.inner_text("#unscanned")
        assert "zebra load --again" in reader.page.inner_text("#unread")
        store.load(file, again=True)
        store.scan_bots()
        reader.open(f"{url}/capture")
        assert (reader.figure("crawler_share"), reader.page.locator("#unscanned, #unread").count()) == (0, 0)
