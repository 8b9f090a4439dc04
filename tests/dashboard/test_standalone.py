"""The exported page: incidents, changes and the worst."""

import json

import pytest
from lxml.html import fromstring
from support.traffic import hour, load_payments, payments

from zebralog import Store

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)></svg>"


def exported(store, **choices):
    store.export("pay", to=(file := store.path.parent / "page.html"), **choices)
    return fromstring(file.read_text("utf-8"))


def rows(element):
    return [[cell.text_content() for cell in row] for row in element.xpath(".//tr[td]")]


def worst(page):
    return {title.text: rows(title.getparent()) for title in page.xpath("//*[@id='worst']//h4")}


def text(page, part):
    return page.get_element_by_id(part).text_content()


@pytest.fixture(scope="module")
def tills(tmp_path_factory):
    """Nine days. On the last, one till fails for three hours."""
    (path := tmp_path_factory.mktemp("tills") / "store").mkdir()
    (path / "zebra.toml").write_text('timezone = "UTC"\n')
    lines = payments(0, 216, 30) + payments(0, 216, 30, "b")
    lines += payments(0, 202, 30, MARKUP) + payments(202, 205, 30, MARKUP, True) + payments(205, 216, 30, MARKUP)
    return load_payments(Store(path), lines)


def test_it_leads_with_incidents_then_the_changes_then_the_worst(tills):
    page = exported(tills, since=hour(192), compare="7d")
    assert page.xpath("//h2/text()") == ["Incidents", "Changes", "The worst", "Details"]
    assert f"10:00 to 13:00, failure_rate rose from 0.0% to 100.0% where till = {MARKUP}" in text(page, "incidents")
    assert "Changes are against 2025-03-11 00:00 – 2025-03-11 23:58:01." in text(page, "changes")
    assert rows(page.get_element_by_id("changes"))[:2] == [
        ["payments", "2,160", "2,160", "= 0.0%"],
        ["failure_rate", "4.2%", "0.0%", "↑ 4.2 pt"],
    ]
    assert worst(page) == {"Till · failure_rate": [[MARKUP, "12.5%", "720"]]}
    assert (len(page.xpath("//svg")), len(page.xpath("//rect[@class='shade']"))) == (2, 1)
    assert page.xpath("//script | //img | //link | //*[@src or @href or @onerror]") == []


def test_a_filtered_page_tells_of_no_one_else(tills):
    assert MARKUP not in exported(tills, since=hour(192), where="till=b").text_content()
    assert MARKUP in text(exported(tills, since=hour(192), where={"till": MARKUP}, language="zh"), "incidents")


def test_the_worst_have_enough_rows_and_include_the_dead(store):
    lines = payments(0, 72, 20, wait=100) + payments(0, 72, 1, "refusing", True) + payments(0, 40, 5, "dead", wait=9)
    lines += payments(50, 60, 2, "tiny", True) + payments(10, 11, 300, "burst") + payments(0, 72, 1, "slow", wait=900)
    lines += (
        payments(0, 72, 1, "once slow") + payments(5, 6, 1, "once slow", wait=9000) + payments(0, 72, 1, None, True)
    )
    page = exported(load_payments(store, lines))
    assert worst(page) == {
        "Till · Gone silent": [["dead", "2025-03-11 15:48", "200"]],
        "Till · failure_rate": [["refusing", "100.0%", "72"]],
        "Till · mean_wait": [["slow", "900 ms", "72"]],
    }
    assert "there are no earlier rows" in text(page, "changes")


def test_a_cause_that_is_not_sure_is_not_stated_as_fact(store):
    load_payments(store, payments(0, 48, 20) + payments(0, 24, 20, "b") + payments(24, 48, 20, "b", True))
    page = exported(store, since=hour(24))
    (cause,) = page.find_class("statement")
    assert cause.text_content().startswith("failure_rate · Possible cause, not sure · ")
    assert "till = b" in cause.text_content()
    assert "too little history" in text(page, "incidents")
    assert "历史数据太少" in text(exported(store, since=hour(24), language="zh"), "incidents")


def test_a_great_rise_is_a_factor(store):
    page = exported(load_payments(store, payments(0, 24, wait=5) + payments(24, 48, wait=900)), since=hour(24))
    assert rows(page.get_element_by_id("changes"))[2] == ["mean_wait", "900 ms", "5 ms", "↑ ×180"]


@pytest.mark.parametrize("dataset", ["web", "xdr", "capture"])
def test_a_dataset_with_no_rows_says_so(zebra, dataset):
    assert "There are no rows in this period." in zebra("export", dataset, "--format", "html", "--to", "-").out


def test_compare_is_checked(zebra):
    page = ("export", "web", "--format", "html", "--to", "-", "--compare")
    assert "cannot compare with 'soon'" in zebra(*page, "soon").err
    assert "part of itself" in zebra(*page, "1d", "--since", "7d", "--until", "now").err


def test_a_measure_does_not_rank_the_column_that_it_reads(store, write):
    kinds = [("info", "a"), ("error", "b"), ("info", "b")] * 60
    lines = [json.dumps({"time": str(hour(n)), "level": level, "app": app}) for n, (level, app) in enumerate(kinds)]
    store.load(write(lines), dataset="pay")
    assert [*worst(exported(store))] == ["app · error_rate"]
