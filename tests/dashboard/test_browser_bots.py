"""/capture and /bots, as someone at a browser uses them."""

from datetime import UTC, datetime

import httpx
import pytest
from playwright.sync_api import expect
from support.http_client import client_of, served
from support.senders import START, fast, person, spread

from zebralog import Store
from zebralog.bots.listing import CLAIM, WORDS
from zebralog.core.bot_settings import Bots
from zebralog.dashboard.language import Language
from zebralog.datasets.rules.files import preset

pytestmark = pytest.mark.slow

pytest_plugins = ["support.browser"]

AGENT = "Googlebot <img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bots")
    lines = fast("2001:db8::7", agent=AGENT) + person("10.2.0.1", 0, 1)
    lines += spread([f"10.20.0.{host}" for host in range(1, 111)], searches=2)
    (folder / "captures").write_text("\n".join([*lines, ""]))
    store = Store(folder / "store")
    store.rules.save(preset("airline"), "test")
    store.load(folder / "captures")
    store.scan_bots()
    with served(store) as url:
        yield url


def test_the_captures_of_people_alone(reader, url):
    reader.only("panel-conversion", "panel-routes")
    reader.open(f"{url}/capture")
    assert reader.listed("conversion", "searches") == [("Scrapers", 320), ("People", 5)]
    reader.click("#switch-people")
    assert reader.listed("routes", "searches") == [("C1 · PEK", 3), ("C2 · PEK", 2)]
    assert reader.page.locator("#panel-adults").count() == 1
    assert reader.page.locator("#panel-passenger_names").count() == 0


def test_an_address_leads_to_its_evidence(reader, url):
    reader.open(f"{url}/bots")
    assert reader.page.locator("#addresses tbody tr").count() == 100
    reader.click("#addresses tbody a")
    assert reader.page.inner_text("h1") == "2001:db8::7"
    assert "100 key pages in 5 minutes\tkey_pages\t60\t+20" in reader.page.inner_text("#indicators")
    assert reader.plotted("#chart-capture") == [100]
    assert AGENT in reader.page.inner_text("#rows-capture")
    reader.click("#rows-capture .all")
    assert reader.page.inner_text("#count") == "100 rows"


def test_the_list_is_paged_searched_and_translated(url):
    with httpx.Client(base_url=url, trust_env=False) as client:
        assert client.get("/bots?find=10.20.0.0/24&page=2").text.count('href="/bots/10.20.0.') == 10
        assert "5 分钟内访问关键页面 100 次" in client.get("/bots/2001:DB8:0::7?lang=zh").text
        assert [client.get(f"/bots/{ip}").status_code for ip in ("10.2.0.1", "<b>")] == [404, 404]
    assert WORDS.keys() == Bots().indicators.keys()
    assert [text for text in (CLAIM, *WORDS.values()) if Language("zh")(text) == text] == []


def test_the_block_list_is_downloaded_and_an_address_is_allowed(reader, store, write):
    page, start = reader.page, ((datetime.now(UTC) - START).days - 1) * 86_400
    lines = fast("203.0.113.7", start) + fast("203.0.113.7", start - 7200)[:70] + fast("198.51.100.8", start)
    store.rules.save(preset("airline"), "test")
    store.load(write(lines))
    store.folder.settings_file.write_text('timezone = "UTC"\n[bots]\nexpire_minutes = 10_000\n')

    def denied():
        page.click("#block-list summary")
        with page.expect_download() as started:
            page.click("#block-list a:text('nginx')")
        page.keyboard.press("Escape")
        return started.value.path().read_text().splitlines()[1:]

    with client_of(store) as client:
        reader.open(f"{client.base_url}".removesuffix("/") + "/bots")
        expect(page.locator("#last-scan")).to_have_text("No scan has run yet.")
        store.scan_bots()
        expect(page.locator("#last-scan")).to_have_text(f"Last scan: {store.last_bot_scan():%Y-%m-%d %H:%M:%S}.")
        assert denied() == ["deny 198.51.100.8;", "deny 203.0.113.7;"]

        reader.click("a[href='/bots/203.0.113.7']")
        expect(page.locator("#indicators")).to_contain_text("100 key pages in 5 minutes")
        reader.click("#indicators footer a")
        assert page.inner_text("#count") == "100 rows"
        page.go_back()
        reader.click("#allow")
        assert (denied(), store.allowed_bots()) == (["deny 198.51.100.8;"], ["203.0.113.7"])

        page.fill("#address", "203.0.113")
        page.keyboard.press("Enter")
        expect(page.locator(".error")).to_contain_text("is no address")
        page.click("#allowed [name=undo]")
        expect(page.locator("#changed")).to_contain_text("can be listed again")
        refused = client.post("/bots/allow", data={"address": "203.0.113.7"}, headers={"Sec-Fetch-Site": "cross-site"})
    assert (refused.status_code, store.allowed_bots()) == (403, [])
