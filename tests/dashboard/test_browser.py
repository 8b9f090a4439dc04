"""The dashboard in a real browser, on made-up logs."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect
from support.http_client import served
from support.logs import web_line, xdr_line

from zebralog import Store

pytestmark = pytest.mark.slow

pytest_plugins = ["support.browser"]

START = datetime(2025, 3, 10, tzinfo=UTC)
CULPRIT = "203.0.113.9"
MARKUP = "<img/src=x/onerror=alert(1)></script><b>'&amp;%{x}"
HOST = "<script>alert(1)<img>"
LINK = "<a href='javascript:alert(1)'>cell</a>"


def at(seconds):
    return f"{START + timedelta(seconds=seconds):%d/%b/%Y:%H:%M:%S +0000}"


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """A request every ten seconds, sixty 502s among them, and markup wherever a log can have it."""
    folder = tmp_path_factory.mktemp("shop")
    lines = [web_line(f"/item/{n % 40}", at(n * 10), f"192.0.2.{n % 200}") for n in range(20_000)]
    for n in range(60):
        lines[9000 + n * 7] = web_line(f"/api/checkout?order={n}", at(90_000 + n * 70), CULPRIT, 502)
    lines[5] = web_line(f"/{MARKUP}", at(50), status=418, referrer="javascript:alert(1)", agent=MARKUP)
    (folder / "access.log").write_text("\n".join([*lines, lines[5].partition("%")[0], ""]))  # the last is cut short
    (folder / "xdr.csv").write_text(xdr_line(host=HOST, online_host=HOST, app_type=77) + "\n")
    (folder / "apps.csv").write_text(f"app_type,app_type_name\n77,{LINK}\n")
    (folder / "store").mkdir()
    (folder / "store/zebra.toml").write_text('timezone = "UTC"\n')
    store = Store(folder / "store")
    store.load(folder / "access.log", folder / "xdr.csv")
    store.import_lookup("apps", folder / "apps.csv")
    return store


@pytest.fixture(scope="module")
def url(shop):
    with served(shop) as url:
        yield url


def test_three_clicks_lead_from_sixty_502s_to_their_client_and_rows(reader, url):
    reader.only("headline", "panel-statuses", "panel-paths", "panel-clients")
    reader.open(f"{url}/web")
    assert reader.figure("requests") == 20_000
    reader.choose("statuses", 502)
    reader.choose("paths", "/api/checkout")
    assert reader.listed("clients", "requests") == [(CULPRIT, 60)]
    reader.choose("clients", CULPRIT)
    assert reader.query == f"where=status=502&where=path=/api/checkout&where=ip={CULPRIT}"
    found = [(row["ip"], row["status"], row["url"]) for row in reader.download()]
    assert found == [(CULPRIT, "502", f"/api/checkout?order={n}") for n in range(60)]


def test_filters_are_typed_negated_removed_and_undone_by_keyboard(reader, url):
    reader.only("headline", "panel-statuses")
    page = reader.page
    reader.open(f"{url}/web")
    page.fill("#where", "url~checkout?order=1")
    with reader.moving():
        page.keyboard.press("Enter")
    assert reader.figure("requests") == 11
    with reader.moving():
        page.press(".chips .operator", "Enter")
    assert reader.figure("requests") == 20_000 - 11
    with reader.moving():
        page.press('#panel-statuses a[title="Show only 502"]', "Enter")
    expect(page.locator("#panel-statuses .chosen .text")).to_be_focused()
    assert reader.figure("requests") == 49
    reader.click(".chips .remove")
    assert reader.figure("requests") == 60
    with reader.moving():
        page.evaluate("history.back()")
    expect(page.locator("#figure-requests data")).to_have_text("49")
    reader.click("#rows")
    assert page.locator("tbody tr").count() == 49


def test_a_drag_zooms_a_bar_narrows_and_a_day_is_compared_with_the_one_before(reader, url):
    reader.only("headline", "chart")
    page, mouse = reader.page, reader.page.mouse
    reader.open(f"{url}/web")
    box = page.locator("#chart svg").bounding_box()
    middle = box["y"] + box["height"] / 2
    with reader.moving():
        mouse.move(box["x"] + box["width"] * 0.26, middle)
        mouse.down()
        mouse.move(box["x"] + box["width"] * 0.49, middle, steps=3)
        mouse.up()
    assert reader.query == "since=2025-03-10T14:00&until=2025-03-11T04:00"
    assert reader.figure("requests") == sum(reader.plotted()) == 5040

    with reader.moving():
        page.select_option("#range", label="2025-03-11 Tue")
    assert (reader.figure("requests"), page.inner_text("#figure-error_rate .change")) == (8640, "↑ 0.7 pt")
    bar = page.locator("#chart .column").nth(4).bounding_box()
    with reader.moving():
        mouse.click(bar["x"] + bar["width"] / 2, middle)
    assert (reader.query, reader.figure("requests")) == ("since=2025-03-11T01:00&until=2025-03-11T01:15", 90)

    page.click(".controls .popover summary")
    page.fill("[name=until][type=datetime-local]", "2025-03-11T02:00")
    reader.click(".controls .popover button")
    reader.click("#rows")
    reader.click("#next-page")
    assert page.inner_text("#count") == "360 rows"
    assert page.locator("tbody td").first.inner_text() == "2025-03-11 01:16:40"


def assert_the_tooltip_is_text(reader):
    pie = reader.page.locator("#panel-app-types .plot").bounding_box()
    reader.page.mouse.move(pie["x"] + pie["width"] / 2 + 60, pie["y"] + pie["height"] / 2 - 60)
    expect(reader.page.locator(".tip")).to_contain_text(f"{LINK}  1.0 kB  100.0%")
    assert reader.page.locator("main img, .plot a").count() == 0


def test_text_from_logs_stays_text(reader, url):
    page = reader.page
    reader.open(f"{url}/xdr")
    assert reader.listed("app-sites", "total_bytes") == [(HOST, 1000)]
    assert_the_tooltip_is_text(reader)

    reader.open(f"{url}/web?where=status=418")
    reader.click("#panel-paths .text")
    assert (page.inner_text(".chips li:nth-child(2) b"), reader.figure("requests")) == (f"/{MARKUP}", 1)
    assert MARKUP in page.text_content("#chart h2")
    reader.click("#rows")
    reader.click("td a:text-is('javascript:alert(1)')")
    assert page.inner_text("#count") == "1 row"
    assert page.locator("main img, a:not([href^='/'], [href^='#'])").count() == 0

    reader.click(".top a[href='/health']")
    assert MARKUP.partition("%")[0] in page.inner_text("#examples")
    reader.click(".top a[href='/sql']")
    page.fill("#query", "SELECT user_agent FROM web WHERE status = 418")
    with reader.moving():
        page.press("#query", "Control+Enter")
    assert page.inner_text("#result td") == MARKUP
    assert reader.download() == [{"user_agent": MARKUP}]


def test_an_exported_page_works_offline(reader, shop, tmp_path):
    file = tmp_path / "report.html"
    assert shop.export("xdr", to=file, language="zh").rows == 1
    reader.page.context.set_offline(True)
    reader.page.goto(file.as_uri())
    assert reader.page.inner_text("h1") == "移动网络流量"
    expect(reader.page.locator("svg .column")).to_be_visible()
    assert reader.page.locator("#panel-sites td").all_inner_texts()[:2] == [HOST, "1.0 kB"]
    assert (reader.requests, reader.page.locator("a, script").count()) == ([file.as_uri()], 0)


def test_language_and_theme_are_remembered_and_a_phone_needs_no_sideways_scrolling(reader, url):
    page = reader.page
    page.set_viewport_size({"width": 360, "height": 740})
    reader.open(f"{url}/xdr?tab=cells")
    page.click("#theme")
    page.click("#language")
    expect(page.locator("#language")).to_have_text("English")
    reader.settle()
    assert page.inner_text("#tab-cells") == "小区上网能力"
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    for selector in ("#tab-preferences", "#rows", *(f".top a[href='/{name}']" for name in ("web", "sql", "health"))):
        expect(page.locator(selector)).to_be_in_viewport(ratio=0.99)
        reader.click(selector)
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_an_open_page_shows_new_rows_and_says_when_the_server_is_gone(reader, store, write):
    reader.only("headline")
    page = reader.page
    with served(store) as url:
        reader.open(url)
        assert page.inner_text("h1") == "No data yet"
        store.load(write([web_line()]))
        expect(page.locator("#figure-requests data")).to_have_text("1")
        expect(page).to_have_url(re.compile("/web$"))
        store.load(write([web_line("/b", at(0)), web_line("/c")], "more.log"))
        expect(page.locator("#figure-requests data")).to_have_text("3")
        expect(page.locator(".heading p")).to_contain_text("2025-03-10")
    page.click("#rows")
    expect(page.locator("main > [role=alert]")).to_contain_text("Zebra did not answer")
