"""Charts, incidents, causes and the map in a real browser."""

import pytest
from playwright.sync_api import expect
from support.http_client import served
from support.logs import xdr_line
from support.receivers import eventually
from support.traffic import load_payments, payments

from zebralog import Store

pytestmark = pytest.mark.slow

pytest_plugins = ["support.browser"]

MARKUP = "<img src=x onerror=alert(1)>"
LAST_DAY = "since=2025-03-18&until=2025-03-19"
CELLS = {  # latitude, longitude, accepts, failures
    1: (30.0, 120.0, 40, 0),
    2: (30.1, 120.0, 20, 20),
    3: (30.0, 120.1, 0, 2),
    4: (30.0, 120.1, 40, 0),
    5: (0, 0, 1, 0),
    6: (120.0, 30.0, 1, 0),
    7: ("", "", 1, 0),
    8: (3.0, 120.0, 1, 0),
}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """Nine days of two tills. One fails for three hours on the eighth, and the other for the last three hours."""
    folder = tmp_path_factory.mktemp("charts")
    (path := folder / "store").mkdir()
    (path / "zebra.toml").write_text('timezone = "UTC"\n')
    lines = payments(0, 178, 30, "b") + payments(178, 181, 30, "b", True) + payments(181, 216, 30, "b")
    store = load_payments(Store(path), lines + payments(0, 213, 30, MARKUP) + payments(213, 216, 30, MARKUP, True))
    records = [
        xdr_line(cell_id=cell, status=status, user_port=n)
        for cell, (_, _, accepts, failures) in CELLS.items()
        for n, status in enumerate([200] * accepts + [502] * failures)
    ]
    (folder / "xdr.csv").write_text("\n".join([*records, ""]))
    table = [f"{cell},{MARKUP}{cell},{north},{east}\n" for cell, (north, east, _, _) in CELLS.items()]
    (folder / "cells.csv").write_text("".join(["ECI,name,纬度,经度\n", *table]), "utf-8")
    store.load(folder / "xdr.csv")
    store.import_lookup("cells", folder / "cells.csv")
    with served(store) as url:
        yield url


def test_the_home_page_leads_to_each_incident_its_chart_and_its_rows(reader, url):
    page = reader.page
    reader.open(url)
    urgent = page.locator("#attention .urgent")
    expect(urgent).to_contain_text(f"100.0% where till = {MARKUP}")
    expect(page.locator("#attention .calm")).to_contain_text("xdr: too little history")
    scripts = page.evaluate("performance.getEntriesByType('resource').filter((each) => each.name.endsWith('.js'))")
    assert 0 < sum(each["decodedBodySize"] for each in scripts) < 400_000

    reader.click("#attention .calm a")
    expect(page.locator(".cause > p")).to_contain_text(["Ongoing", "From 2025-03-17 10:00 to 13:00"])
    over = page.locator(".cause").last
    expect(over.locator(".shade")).to_have_count(1)  # and not the other till's
    with reader.moving():
        over.get_by_text("Raw rows").click()
    assert page.inner_text("#count") == "90 rows"


def test_a_span_is_chosen_by_keyboard_and_why_leads_to_its_cause(reader, url):
    page = reader.page
    reader.open(f"{url}/pay?{LAST_DAY}&measure=failure_rate")
    expect(page.locator("#chart .flag")).to_have_count(1)
    expect(page.locator("#chart path.usual")).to_have_count(1)
    page.press("#chart .plot", "End")
    expect(page.locator(".tip")).to_contain_text("2025-03-18 23:45  50.0%\nUsually 0.0% to 0.0%")
    for _ in range(7):
        page.keyboard.press("Shift+ArrowLeft")
    with reader.moving():
        page.keyboard.press("Enter")
    assert reader.query == "measure=failure_rate&since=2025-03-18T22:00&until=2025-03-19"
    expect(page.locator("#chart .plot")).to_be_focused()

    reader.click("#chart .why")
    expect(page.locator("article.cause > p")).to_contain_text(f"where till = {MARKUP}")
    reader.click("article.cause a.page")
    assert page.inner_text(".chips b") == MARKUP
    reader.click("#why-failure_rate")
    expect(page.locator("#change")).to_contain_text("failure_rate came to")


def test_cells_lie_where_they_are_and_a_click_filters(reader, url):
    reader.only("headline", "map-cells")
    page = reader.page
    page.set_viewport_size({"width": 1200, "height": 2200})
    reader.open(f"{url}/xdr?tab=cells&measure=success_rate")
    places = {cell: page.locator(f".place[data-label^='{MARKUP}{cell}']") for cell in (1, 2, 3, 4)}
    first, north, east, beside = (each.bounding_box() for each in places.values())
    assert (north["x"], north["y"] < first["y"], east["x"] > first["x"]) == (first["x"], True, True)
    assert east != beside
    tones = [each.get_attribute("class").split()[1] for each in places.values()]
    assert tones == ["tone-0", "tone-4", "unsure", "tone-0"]
    assert page.locator(".tones li").all_inner_texts() == ["100.0%", "50.0%", "Too few rows to judge"]
    assert "far from all others: 4." in page.inner_text("#map-cells footer")
    with reader.moving():
        places[2].click()
    assert (reader.figure("success_rate"), page.locator(".place").count()) == (0.5, 4)


def test_on_a_phone_a_swipe_over_the_chart_scrolls_and_a_tap_narrows(reader, url):
    page, screen = reader.page, reader.page.context.new_cdp_session(reader.page)
    screen.send("Emulation.setTouchEmulationEnabled", {"enabled": True})

    def touch(*heights):
        for n, y in enumerate(heights):
            kind = "touchMove" if n else "touchStart"
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": [{"x": 200, "y": y}]})
        screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    def centre_chart():
        reader.open(f"{url}/pay?{LAST_DAY}")
        for selector in ("#attention .urgent", "#chart .flag", "#chart path.usual"):
            page.locator(selector.split()[0]).scroll_into_view_if_needed()
            expect(page.locator(selector)).to_have_count(1)
        return page.locator("#chart svg").evaluate("(chart) => (chart.scrollIntoView({block: 'center'}), scrollY)")

    page.set_viewport_size({"width": 390, "height": 300})
    centre_chart()
    with reader.moving():
        touch(150)
    expect(page.locator("#chart h2")).to_contain_text("by minute")
    before = centre_chart()
    touch(150, 180, 230, 280)
    eventually(lambda: page.evaluate("scrollY") < before)
    assert (reader.query, page.evaluate("document.documentElement.scrollWidth")) == (LAST_DAY, 390)
