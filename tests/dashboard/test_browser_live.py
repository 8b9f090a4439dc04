"""An open page keeps itself current, and `/health` says what was not loaded."""

import pytest
from playwright.sync_api import expect
from support.http_client import served
from support.logs import web_line

from zebralog.api import IncompleteLoadError

pytestmark = pytest.mark.slow

pytest_plugins = ["support.browser"]


@pytest.fixture
def url(store, write):
    store.load(write([web_line()]))
    with served(store) as url:
        yield url


def test_updates_go_on_beside_the_focus_and_on_rows_and_tables(reader, url, store, write):
    reader.only("headline")
    page = reader.page
    reader.open(f"{url}/web")
    page.fill("#where", "status>")
    store.load(write([web_line("/b")], "b.log"))
    expect(page.locator("#figure-requests data")).to_have_text("2")
    expect(page.locator("#where")).to_be_focused()
    expect(page.locator("#where")).to_have_value("status>")

    page.focus("#range")
    store.load(write([web_line("/c", "13/Mar/2025:09:15:00 +0000")], "c.log"))
    expect(page.locator("#figure-requests data")).to_have_text("3")
    expect(page.locator("#range")).to_be_focused()
    expect(page.locator("#range")).to_contain_text("2025-03-13")
    expect(page.locator("#range option:checked")).to_have_text("All the data")

    for count, path in enumerate(("rows", "table/paths"), 4):
        reader.open(f"{url}/web/{path}")
        store.load(write([web_line(f"/{count}")], f"{count}.log"))
        expect(page.locator("tbody tr")).to_have_count(count)


def test_a_page_says_when_its_server_is_gone_and_carries_on_when_it_is_back(reader, url, store, write):
    page = reader.page
    reader.open(f"{url}/web/rows")
    page.route("**/api/version", lambda route: route.fulfill(status=502, body="Bad Gateway"))
    expect(page.locator("#gone")).to_be_visible()
    store.load(write([web_line("/b")], "b.log"))
    page.unroute("**/api/version")
    expect(page.locator("#count")).to_have_text("2 rows")
    expect(page.locator("#gone")).to_be_hidden()


def test_health_names_a_failed_file_until_it_loads_and_leads_to_every_rejected_line(reader, url, store, write):
    page = reader.page
    reader.open(f"{url}/health")
    with pytest.raises(IncompleteLoadError):
        store.load(write(["no log at all"], "<b>.log"))
    expect(page.locator("#failures")).to_contain_text("<b>.log: unknown format")

    good = [web_line(f"/{n}") for n in range(500)]
    bad = [web_line(f"/bad/{n}", "32/Mar/2025:09:15:00 +0000") for n in range(101)]
    store.load(write([*good, *bad, "cut"], "<b>.log"))
    expect(page.locator("#reasons tbody tr").first.locator("td")).to_have_text(
        ["web", "time is not valid", "time", "101"]
    )
    expect(page.locator("#failures")).to_have_count(0)
    reader.click("#reasons footer a")
    assert page.inner_text("#count") == "102 rows"
    reader.click("#rejects a")
    reader.click("#next-page")
    assert (page.inner_text("#rejects mark"), page.inner_text("#rejects pre")) == ("time", bad[-1])
    assert [row["raw"] for row in reader.download()] == bad
