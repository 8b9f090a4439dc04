"""Reports on captures, for people and for scrapers, and what becomes of them under other rules."""

from datetime import date

import pytest
from support.captures import one_rule
from support.senders import captured, fast

from zebralog import Store
from zebralog.dashboard.layout import layout_of
from zebralog.datasets.rules.files import preset

pytestmark = pytest.mark.slow

BOOKING = '{"flights": [{"from": "C1", "to": "PEK", "date": "2025-08-15"}]}'


@pytest.fixture(scope="module")
def airline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("airline")
    lines = fast("10.1.0.1")
    lines += [captured("10.2.0.1", n * 30, 1, http_referer="/?d1=2025-08-15&d2=2025-08-20") for n in range(3)]
    lines.append(captured("10.2.0.1", 200, url="/ita/intl/zh/order", body=BOOKING))
    lines.append(captured("10.1.0.1", 86_400, 1))  # whoever has the scraper's address a day later
    (folder / "captures").write_text("\n".join([*lines, ""]))
    store = Store(folder / "store")
    store.rules.save(preset("airline"), "test")
    store.load(folder / "captures")
    store.scan_bots()
    return store


@pytest.mark.parametrize(
    ("name", "choices", "expected"),
    [
        ("conversion", {}, [(True, 100, 0, None, 0), (False, 4, 1, 4, 0.25)]),
        ("routes", {"limit": 1}, [("C1", "PEK", 6, 5, 1, 0.2, 1 / 6)]),
        ("routes", {"where": "is_scraper=false"}, [("C1", "PEK", 5, 4, 1, 0.25, 0)]),
        ("dates", {"measures": "searches,bookings"}, [(date(2025, 8, 15), 104, 1)]),
        ("trip-types", {"measures": "searches"}, [("round_trip", 3)]),
        ("crawler-share", {"by": "ip"}, [("10.1.0.1", 101, 101, 100 / 101), ("10.2.0.1", 4, 3, 0)]),
    ],
)
def test_a_report(airline, name, choices, expected):
    assert airline.report("capture", name, **choices).rows() == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["routes"], "this report needs dep_city and arr_city, which the rules do not define"),
        (["overview", "--measure", "conversion"], "the measure conversion needs behavior"),
        (["clients", "--sort", "searches"], "the measure searches needs behavior"),
    ],
)
def test_what_the_rules_do_not_define_is_explained(zebra, arguments, message):
    run = zebra("report", "capture", *arguments)
    assert run.code == 2
    assert message in run.err


def test_other_rules_get_their_own_lists(store, write, tmp_path):
    rules = one_rule("query", shoe=("text", "c1"), routes=("text", "c2"), sizes=("integer[]", "size"))
    store.rules.save(rules, "test")
    store.load(write([captured("10.1.0.1", 0, "log")]))
    assert store.report("capture", "overview").to_dicts() == [
        {"requests": 1, "clients": 1, "sessions": 0, "crawler_share": None}
    ]
    layout = layout_of(store.datasets["capture"].with_rules(store.folder.rules().columns))
    assert list(layout.panels) == ["clients", "paths", "rules", "shoe", "by-routes"]
    assert layout.headline == ["requests", "crawler_share"]
    store.export("capture", to=tmp_path / "page.html")
    assert 'title="Clog"' in (tmp_path / "page.html").read_text("utf-8")


def test_partners_and_search_engines_do_not_pass_for_people(store, write, zebra):
    allowed = ["192.0.2.5", "198.51.100.64", "198.51.100.127", "66.249.66.1", "2001:db8:8000::1"]
    people = ["192.0.2.50", "198.51.100.6", "198.51.100.128", "2001:db8:7fff::1"]
    store.load(write([captured(ip, 0) for ip in allowed + people]))
    assert "No scan for scrapers has run" in zebra("report", "capture", "clients", "--where", "is_scraper=false").err
    for network in ("192.0.2.5", "198.51.100.64/26", "2001:db8:8000::/33"):
        store.allow_bot(network)
    found = store.report("capture", "clients", where="is_scraper=false")
    assert sorted(found["ip"]) == sorted(people)


def test_routes_tells_of_captures_that_came_before_the_rules(store, write, zebra):
    store.load(write([captured("192.0.2.1", 0)]))
    store.rules.save(preset("airline"), "test")
    assert "load --again" in zebra("report", "capture", "routes").err
