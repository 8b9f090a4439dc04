"""Search, saved views and the error log beside the errors."""

import pytest
from playwright.sync_api import expect
from support.http_client import served
from support.logs import web_line

pytestmark = pytest.mark.slow

pytest_plugins = ["support.browser"]


def error_line(message, ip, hour=9):
    return f"2025/03/12 {hour:02}:15:00 [error] 7#7: *1 {message}, client: {ip}, server: _"


@pytest.fixture
def url(store, write):
    lines = [web_line(f"/Cart/{n}", status=502) for n in range(101)] + [web_line("/<i>", ip="192.0.2.9")]
    errors = [error_line(f"upstream {n} timed out", "192.0.2.1") for n in range(3)]
    errors += [error_line("no <i> in the cart", "192.0.2.9"), error_line("disk is full", "192.0.2.1", hour=11)]
    store.load(write(lines), write(errors, "error.log"), timezone="UTC")
    with served(store) as url:
        yield url


def test_a_search_finds_what_the_command_does(reader, url, store):
    reader.only("headline")
    page = reader.page
    reader.open(f"{url}/health")
    reader.click("#search")
    page.keyboard.type("CART")
    reader.click(".searching button")
    assert page.locator("#found li").count() == 100
    reader.click("#next-page")
    assert page.locator("#found li").count() == len([*store.search("CART")]) - 100 == 2

    page.fill("#q", "<i>")
    page.fill("[name=since]", "soon")
    reader.click(".searching button")
    expect(page.locator(".error")).to_contain_text("soon")
    page.fill("[name=since]", "")
    page.select_option("[name=dataset]", "web")
    reader.click(".searching button")
    assert page.locator("#found mark").first.inner_text() == "<i>"
    reader.click("#found a:has(mark)")
    assert reader.figure("requests") == 1


def test_a_view_is_saved_for_everyone(reader, url):
    reader.only("headline")
    page, colleague = reader.page, reader.page.context.new_page()
    colleague.goto(f"{url}/saved-views")
    for address in ("/web?where=status=502", "/web?where=status=200"):
        reader.open(url + address)
        page.click("#save-view summary")
        page.fill("#view-name", "<b>Bad gateway")
        page.keyboard.press("Enter")
        expect(page.locator("#views li")).to_have_count(1)
    expect(page.locator(".error")).to_contain_text("Another view has this name")
    page.fill("#view-name", "Fine")
    reader.click(".error button")
    expect(colleague.locator("#views a")).to_have_text(["<b>Bad gateway", "Fine"])
    reader.click("#views a")
    assert reader.figure("requests") == 101
    colleague.on("dialog", lambda dialog: dialog.accept())
    colleague.click("#views button[value=Fine]")
    expect(colleague.locator("#views a")).to_have_text(["<b>Bad gateway"])


def test_the_error_log_stands_beside_the_errors(reader, url):
    reader.only("beside-error_log")
    page = reader.page
    patterns = page.locator("#beside-error_log .text")
    reader.open(f"{url}/web?until=2025-03-12T10:00")
    expect(patterns).to_have_text(["upstream * timed out", "no <i> in the cart"])
    reader.open(f"{url}/web?until=2025-03-12T10:00&where=ip=192.0.2.1&where=status=502")
    expect(patterns).to_have_text(["upstream * timed out"])
    expect(page.locator("#beside-error_log footer")).to_contain_text("do not apply here: Status")
    shown = page.inner_text("#beside-error_log [data-measure=entries]")
    reader.click("#beside-error_log .text")
    assert (shown, page.inner_text("#count")) == ("3", "3 rows")
