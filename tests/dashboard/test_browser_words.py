"""Chinese, phones, and what a mistake leaves of a page."""

import re

import pytest
from playwright.sync_api import expect
from support.http_client import served
from support.logs import web_line, xdr_line

from zebralog import Store

pytestmark = pytest.mark.slow

pytest_plugins = ["support.browser"]

SETTINGS = 'timezone = "UTC"\n'
CELLS = {
    131_982_121 + n: f"杭州市西湖区文三路与学院路交叉口东北角电子信息大厦楼顶宏站-LTE-D频段-第{n}扇区" for n in range(3)
}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("words")
    lines = [web_line(f"/{n % 3}", f"12/Mar/2025:09:{n:02}:00 +0000") for n in range(30)]
    (folder / "access.log").write_text("\n".join([*lines, "not a request", ""]))
    (folder / "xdr.csv").write_text("".join(f"{xdr_line(cell_id=cell)}\n" for cell in CELLS))
    (folder / "cells.csv").write_text("cell_id,name\n" + "".join(f"{c},{n}\n" for c, n in CELLS.items()), "utf-8")
    (folder / "store").mkdir()
    (folder / "store/zebra.toml").write_text(SETTINGS)
    store = Store(folder / "store")
    store.load(folder / "access.log", folder / "xdr.csv")
    store.import_lookup("cells", folder / "cells.csv")
    return store


@pytest.fixture(scope="module")
def url(small):
    with served(small) as url:
        yield url


def test_a_link_in_chinese_holds_for_parts_clicks_and_reloads_whatever_another_tab_chooses(reader, url):
    reader.only("panel-pages")
    page = reader.page
    reader.open(f"{url}/web?lang=zh")
    reader.click('#panel-pages a[title="只看 /1"]')
    page.reload()
    expect(page.locator(".chips li").first).to_have_text(re.compile(r"路径\s+是\s+/1"))
    other = page.context.new_page()
    other.goto(f"{url}/sql?lang=en")
    other.close()
    reader.click('.top a[href="/health"]')
    expect(page.locator("#reasons")).to_contain_text("不符合日志格式")
    assert "does not fit" not in page.inner_text("main")
    page.click("#language")
    expect(page.locator("#reasons")).to_contain_text("does not fit the format")


def test_a_mistyped_filter_keeps_the_page_and_what_was_typed(reader, url):
    reader.only("headline")
    page = reader.page
    reader.open(f"{url}/web?where=path=/1&lang=zh")
    for typed, said in [
        ("staus=200", "是否想写 'status'？"),
        ("status>many", "请填写数字"),
        ("cart", "无法识别筛选条件"),
    ]:
        page.fill("#where", typed)
        page.press("#where", "Enter")
        expect(page.locator("#refusal")).to_contain_text(said)
        assert (page.input_value("#where"), reader.query) == (typed, "where=path=/1&lang=zh")
        assert reader.figure("requests") == 10
    page.fill("#where", "status=200")
    with reader.moving():
        page.press("#where", "Enter")
    expect(page.locator("#refusal")).to_have_count(0)


def test_a_mistyped_address_can_be_mended_on_its_page_and_names_no_option(reader, url):
    reader.only("headline")
    page = reader.page
    reader.open(f"{url}/web?where=path=/1&since=2025-03-12&until=2025-03-11")
    expect(page.locator(".error")).to_contain_text("the end is not after the start")
    assert "--" not in page.inner_text("main")
    page.fill(".mend [name=until]", "2025-03-13")
    reader.click(".mend .primary")
    assert reader.figure("requests") == 10
    reader.open(f"{url}/web?where=path=/1&mesure=bytes")
    reader.click("#without")
    assert reader.query == "where=path%3D%2F1"


def test_a_typo_in_the_settings_is_shown_above_a_page_that_goes_on(reader, url, small):
    reader.only("headline", "panel-pages")
    page, settings = reader.page, small.path / "zebra.toml"
    reader.open(f"{url}/web?lang=zh")
    try:
        settings.write_text(SETTINGS.replace("timezone", "timezon"))
        expect(page.locator("#settings-fault")).to_contain_text("是否想写 'timezone'？")
        reader.click('#panel-pages a[title="只看 /1"]')
        assert reader.figure("requests") == 10
        expect(page.locator("#settings-fault")).to_contain_text("zebra.toml")
    finally:
        settings.write_text(SETTINGS)
    expect(page.locator("#settings-fault")).to_have_count(0)


@pytest.mark.parametrize(
    ("sql", "line", "marked", "said"),
    [
        ("\n\nSELECT '深圳',\n\t'杭州' AS a b FROM web", 2, "b", '"b" 附近有语法错误'),
        (f"\nSELECT 1,\n2,\n{'1 + ' * 50}length('深圳') + staus FROM web", 3, "staus", '没有 "staus" 这一列'),
    ],
    ids=["syntax", "name"],
)
def test_an_error_in_sql_marks_its_place(reader, url, sql, line, marked, said):
    page = reader.page
    reader.open(f"{url}/sql?lang=zh")
    page.fill("#query", sql)
    reader.click("#run")
    assert page.input_value("#query") == sql.strip()
    assert page.locator(".pointer :is(.muted, mark)").all_text_contents() == [f"第 {line} 行", marked]
    assert said in page.inner_text(".error")


def test_no_label_or_note_is_cut_off_and_a_phone_reaches_every_column(reader, url):
    def cut_off(selector):
        is_cut = "(each) => each.scrollWidth > each.clientWidth || each.scrollHeight > each.clientHeight"
        return reader.page.locator(selector).evaluate_all(f"(all) => all.filter({is_cut}).length")

    reader.open(f"{url}/xdr?tab=preferences")
    assert cut_off("#panel-cell-list .text") == 0
    reader.page.set_viewport_size({"width": 390, "height": 2000})
    reader.open(f"{url}/xdr?tab=cells")
    expect(reader.page.locator(".calm")).to_contain_text("Checked at")
    assert cut_off(".calm > span, .card h2") == 0
    expect(reader.page.locator("#panel-cells [data-measure=response_delay_ms]").first).to_be_visible()


@pytest.mark.parametrize("path", ["/xdr?tab=cells", "/xdr/table/cells?measure=response_delay_ms"])
def test_a_phone_shows_whole_names_their_ids_and_the_sorted_column(reader, url, path):
    reader.page.set_viewport_size({"width": 390, "height": 2000})
    reader.open(url + path)
    table = reader.page.locator("table.ranking:has([aria-sort])").last
    assert {" ".join(text.split()) for text in table.locator(".text").all_inner_texts()} == {
        f"{name} {cell}" for cell, name in CELLS.items()
    }
    hidden = table.locator(".text, .text small, [aria-sort], td:not(.minor)").evaluate_all(
        """(all) => all.filter((each) => {
            const { left, right } = each.getBoundingClientRect();
            return left < 0 || right > 390 || right === left || each.scrollWidth > each.clientWidth;
        }).map((each) => each.textContent)"""
    )
    assert hidden == []
