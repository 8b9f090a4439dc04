"""An analyst changes a rule in a real browser."""

import pytest
from playwright.sync_api import expect
from support.captures import message
from support.http_client import served
from support.logs import rows

pytestmark = pytest.mark.slow

pytest_plugins = ["support.browser"]

BODY = "from=SFO&dep[]=OLD&adt=2"


def test_the_next_load_uses_an_edited_rule(store, write, reader):
    store.rules.import_("airline")
    store.load(write([message("/ita/intl/app", BODY)], "a.log"))
    page = reader.page
    with served(store) as url:
        reader.open(f"{url}/sql")
        reader.click(".top a[href='/rules']")
        page.fill("[name='try.request']", "/ita/intl/app")
        page.fill("[name='try.body']", BODY)
        expect(page.locator("[data-column=dep_city]")).to_have_text("OLD")

        reader.click("#extract-3 a")
        page.fill("#input-url", "(")
        expect(page.locator("#fault-url")).to_contain_text("unclosed group")
        page.fill("#input-url", "")
        page.fill("[name='select.dep_city']", "from")
        expect(page.locator("[data-column=dep_city]")).to_have_text("SFO")
        expect(page.locator("#fault-url")).to_be_hidden()
        version, rules = store.rules.current()
        assert version == 1

        store.rules.save(rules.model_copy(update={"ignore": ["^/ping"]}), "by someone else")
        page.click("#save")
        expect(page.locator("#conflict")).to_contain_text("^/ping")
        expect(page.locator("[name='select.dep_city']")).to_have_value("from")
        reader.click("#save")
        expect(page.locator("#history")).to_contain_text("edited extract rule international-query")
        reader.click("#switch-extract-1")
        expect(page.locator("#extract-1")).to_contain_text("disabled")

        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    store.load(write([message("/ita/intl/app?again", BODY), message("/ping")], "b.log"))
    assert rows(store, "dep_city, rules_version", "capture") == [("OLD", 1), ("SFO", 4)]


@pytest.fixture
def url(store):
    store.rules.import_("airline")
    with served(store) as url:
        yield url


def test_two_tabs_add_a_line_to_one_box(store, url, reader):
    before, other = store.rules.current()[1].ignore, reader.page.context.new_page()
    for page, line in ((other, "^/first"), (reader.page, "^/second")):
        page.goto(f"{url}/rules/general")
        page.fill("#input-ignore", "\n".join([*before, line]))
    other.click("#save")
    expect(other.locator("#saved")).to_contain_text("Saved as version 2")
    reader.page.click("#save")
    expect(reader.page.locator("#conflict")).to_contain_text("^/first")
    reader.page.click("#save")
    expect(reader.page.locator("#saved")).to_contain_text("Saved as version 3")
    assert store.rules.current()[1].ignore == [*before, "^/first", "^/second"]


def test_a_double_click_saves_once_and_trying_again_saves_what_is_typed_by_then(store, url, reader):
    page, count = reader.page, len(store.rules.current()[1].classify)
    reader.open(f"{url}/rules/classify")
    page.fill("#input-labels", "kind = once")
    page.dblclick("#save")
    expect(page.locator("#saved")).to_contain_text("Saved as version 2")
    assert len(store.rules.current()[1].classify) == count + 1

    reader.click("#add-classify")
    expect(page.locator("#input-labels")).to_have_value("")
    page.fill("#input-labels", "kind = stale")
    page.route("**/rules/save", lambda route: route.fulfill(status=502, body="Bad Gateway"), times=1)
    page.click("#save")
    expect(page.locator("main > .error")).to_contain_text("Zebra did not answer")
    page.fill("#input-labels", "kind = fresh")
    page.click("main > .error button")
    expect(page.locator("#saved")).to_contain_text("Saved as version 3")
    assert [rule.labels["kind"] for rule in store.rules.current()[1].classify[count:]] == ["once", "fresh"]
    assert page.locator("mark").count() == 0


def test_a_half_typed_rule_outlasts_a_language_a_reload_and_another_save(store, url, reader):
    page = reader.page

    def is_resumed(notice):
        expect(page.locator("#resumed")).to_contain_text(notice)
        expect(page.locator("#input-url")).to_have_value("^/half(")

    reader.open(f"{url}/rules/extract?number=2")
    name = page.input_value("#input-name")
    page.fill("#input-url", "^/half(")
    page.fill("[name='try.request']", "/half")
    page.click("#language")
    is_resumed("尚未保存")
    expect(page.locator("[name='try.request']")).to_have_value("/half")
    page.reload()
    is_resumed("尚未保存")
    page.click("#language")
    is_resumed("not saved yet")
    reader.click(".heading a")
    page.click("#extract-2 button[formaction$=up]")
    expect(page.locator("#saved")).to_be_visible()
    page.click("a:has(mark)")
    is_resumed("not saved yet")
    assert (page.input_value("#input-name"), reader.query) == (name, "number=1")
    page.click("#cancel")
    expect(page.locator("#history")).to_be_visible()
    assert page.locator("mark").count() == 0


def test_a_rule_adds_its_field_and_a_trial_says_why_it_finds_nothing(store, url, reader):
    page = reader.page
    reader.open(f"{url}/rules/extract")
    typed = {"name": "seats", "url": "^/seats", "new.name": "seat", "new.select": "row", "try.request": "/seat?no=7"}
    for name, text in typed.items():
        page.fill(f"[name='{name}']", text)
    page.select_option("[name='new.type']", "integer")
    expect(page.locator("#why-not")).to_contain_text("url does not match ^/seats")
    page.fill("#input-url", "^/seat")
    expect(page.locator("#unread")).to_contain_text("Nothing was found for seat in the source query")
    expect(page.locator("#unread code")).to_have_text("no")
    page.fill("[name='new.select']", "no")
    expect(page.locator("[data-column=seat]")).to_have_text("7")
    page.click("#save-and-stay")
    expect(page.locator("[name='select.seat']")).to_have_value("no")
    expect(page.locator("[name='new.name']")).to_have_value("")
    rules = store.rules.current()[1]
    assert (rules.fields["seat"], rules.extract[-1].select) == ("integer", {"seat": ["no"]})
