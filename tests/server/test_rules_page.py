"""`/rules`, asked over loopback without a browser."""

import html

import pytest
from lxml.html import fromstring
from support.captures import message
from support.http_client import client_of

from zebralog.datasets.rules.files import preset
from zebralog.datasets.rules.trial import try_rules
from zebralog.server.rules_forms import FormInput

pytestmark = pytest.mark.slow


@pytest.fixture
def client(store):
    store.rules.import_("airline")
    with client_of(store) as client:
        yield client


def form_in(response):
    return dict(fromstring(response.text).get_element_by_id("edit").form_values())


def fault_in(response):
    (fault,) = fromstring(response.text).xpath("//*[@class='fault'][text()]")
    return fault.get("id").removeprefix("fault-"), fault.text.strip()


def names(store):
    return [rule.name for rule in store.rules.current()[1].extract]


def test_every_form_saves_unchanged_as_it_was(client, store):
    for path in ("general", "classify?number=1", "classify?number=6", *(f"extract?number={n}" for n in range(1, 6))):
        assert client.post("/rules/save", data=form_in(client.get(f"/rules/{path}"))).status_code == 303
    assert store.rules.current() == (1, preset("airline"))


def test_from_an_empty_store(store):
    with client_of(store) as client:
        assert "no rules yet" in client.get("/rules").text
        edits = {
            "general": {"fields": "word = text\r\n", "ignore": "^/ping\r\n^/pong", "cookies.session_id": "sid"},
            "classify": {"url": "^/s", "labels": 'kind = "<b>search"'},
            "extract": {"name": "<i>", "when.kind": "<b>search", "select.word": "q\r\nquery"},
        }
        for kind, typed in edits.items():
            assert client.post("/rules/save", data=form_in(client.get(f"/rules/{kind}")) | typed).status_code == 303
        pages = [client.get(path) for path in ("/rules", "/rules/history/3", "/rules/extract?number=1&lang=zh")]
        pages.append(client.post("/rules/try", data={"try.request": message("/s?query=<script>")}))
    assert all(page.status_code == 200 and "<i>" not in page.text and "<b>search" not in page.text for page in pages)
    assert "<code>&lt;script&gt;</code>" in pages[-1].text
    assert store.rules.current()[1].written() == {
        "ignore": ["^/ping", "^/pong"],
        "cookies": {"session_id": "sid"},
        "fields": {"word": "text"},
        "classify": [{"url": "^/s", "labels": {"kind": "<b>search"}}],
        "extract": [
            {"name": "<i>", "when": {"kind": "<b>search"}, "source": "query", "select": {"word": ["q", "query"]}}
        ],
    }


def test_reorder_disable_delete_and_restore(client, store):
    first, second, third, *rest = names(store)
    for version, action in enumerate(["1/down", "3/up", "1/disable", "3/delete"], 1):
        assert client.post(f"/rules/extract/{action}", data={"based_on": version}).status_code == 303
    assert names(store) == [second, third, *rest]
    assert [rule.enabled for rule in store.rules.current()[1].extract] == [False, True, True, True]
    assert f"deleted extract rule {first}" in client.get("/rules").text
    assert client.post("/rules/extract/1/delete", data={"based_on": 4}).status_code == 409
    assert client.post("/rules/restore", data={"based_on": 5, "version": 1}).status_code == 303
    assert store.rules.current() == (6, preset("airline"))
    assert client.get("/rules.toml?version=6").text == client.get("/rules.toml?version=1").text


@pytest.mark.parametrize(
    ("path", "name", "typed", "said"),
    [
        ("extract?number=1", "url", "(", "not a usable regular expression"),
        ("extract?number=1", "select.adults", "$.a\n$.[", "not a valid JSONPath"),
        ("extract?number=2", "name", "query-json", "another rule is called"),
        ("extract?number=1", "name", "domestic-booking", "another rule is called"),
        ("extract", "name", " ", "is missing"),
        ("classify", "labels", "just words", "'just words' is not written as name = value"),
        ("general", "fields", "a = txt", "a: there is no type 'txt'"),
    ],
)
def test_an_error_stands_beside_its_input(client, store, path, name, typed, said):
    refused = client.post("/rules/save", data=form_in(client.get(f"/rules/{path}")) | {name: typed})
    assert (refused.status_code, store.rules.current()[0], form_in(refused)[name]) == (400, 1, typed)
    assert fault_in(refused)[0] == name
    assert fault_in(refused)[1].startswith(said)


def test_two_edits_of_a_rule_that_has_moved_are_both_kept(client, store):
    mine, theirs = (form_in(client.get("/rules/classify?number=1")) for _ in range(2))
    client.post("/rules/save", data=theirs | {"method": "PUT"})
    client.post("/rules/classify/1/down", data={"based_on": 2})
    refused = client.post("/rules/save", data=mine | {"url": "^/mine"})
    assert (refused.status_code, store.rules.current()[0]) == (409, 3)
    assert '+method = "PUT"' in html.unescape(refused.text)
    assert client.post("/rules/save", data=form_in(refused)).status_code == 303
    other, edited, *_ = store.rules.current()[1].classify
    assert (other, edited.method, edited.url) == (preset("airline").classify[1], "PUT", "^/mine")


def test_an_edit_of_a_deleted_rule_overwrites_no_other(client, store):
    first, *rest = names(store)
    mine = form_in(client.get("/rules/extract?number=1"))
    client.post("/rules/extract/1/delete", data={"based_on": 1})
    refused = client.post("/rules/save", data=mine | {"url": "^/mine"})
    assert "is gone" in refused.text
    client.post("/rules/save", data=form_in(refused))
    assert names(store) == [*rest, first]


def test_a_trial_does_not_give_away_the_stores_hashes(client, store):
    line = message("/a?phone=13800138000")
    stored = try_rules(preset("airline"), line, store.folder.masking_key()).stored["url"]
    shown = client.post("/rules/try", data={"try.request": line}).text
    assert "/a?phone=~" in shown
    assert stored not in shown


def test_other_sites_and_wrong_requests_change_nothing(client, store):
    form = form_in(client.get("/rules/extract?number=1")) | {"url": "changed", "version": 1}
    for headers in ({"Sec-Fetch-Site": "cross-site"}, {"Sec-Fetch-Site": "same-site"}, {"Origin": "null"}):
        for path in ("save", "restore", "try", "extract/1/delete"):
            assert client.post(f"/rules/{path}", data=form, headers=headers).status_code == 403
    wrong = [{"based_on": "x"}, {"based_on": 9}, {"number": 9}, {"number": -1}, {"kind": "fields"}]
    answers = [client.post("/rules/save", data=form | change) for change in wrong]
    answers += [client.post(f"/rules/extract/{path}", data=form) for path in ("0/delete", "6/up", "1/burn")]
    answers += [client.get(f"/rules/{path}") for path in ("extract/1/delete", "history/0", "history/7", "other")]
    assert {answer.status_code for answer in answers} <= {400, 404, 405}
    assert store.rules.current()[0] == 1


@pytest.mark.parametrize(
    ("shape", "before", "mine", "theirs", "merged"),
    [
        ("lines", "a", "a m", "a t", "a t m"),
        ("lines", "", "m", "t", "t m"),
        ("lines", "a b c", "a c m", "t a b", "t a m"),
        ("lines", "a b", "b a", "a b t", "b t a"),
        ("lines", "a", "a x", "a x", "a x"),
        ("pairs", "a=1 b=1", "a=2 b=1", "a=1 b=3 c=3", "a=2 b=3 c=3"),
        ("pairs", "a=1 b=1", "a=2", "a=3 b=3", "a=2"),
        ("pairs", "a=1", "a=2", "", "a=2"),
    ],
)
def test_two_changes_to_one_box_are_merged(shape, before, mine, theirs, merged):
    texts = (text.replace(" ", "\n") for text in (before, mine, theirs))
    assert FormInput(("box",), shape).merged(*texts).split() == merged.split()


def test_a_value_that_both_changed_shows_theirs(client):
    form = form_in(client.get("/rules/classify?number=1"))
    client.post("/rules/save", data=form | {"url": "^/theirs", "method": "PUT"})
    refused = fromstring(client.post("/rules/save", data=form | {"url": "^/mine"}).text)
    assert refused.xpath("//*[starts-with(@id, 'overruled')]/code/text()") == ["^/theirs"]


NEW_FIELD = {"new.name": "seat", "new.type": "integer", "new.select": "seat"}


@pytest.mark.parametrize(
    ("path", "typed"),
    [
        ("classify", {"url": "^/a", "labels": "kind=a"}),
        ("classify?number=1", {"method": "put"}),
        ("general", {"ignore": "^/a\n"}),
        ("extract", {"name": "new"} | NEW_FIELD),
        ("extract?number=3", NEW_FIELD),
    ],
)
def test_a_form_that_is_sent_twice_is_saved_once(client, store, path, typed):
    form = form_in(client.get(f"/rules/{path}")) | typed
    assert [client.post("/rules/save", data=form).headers.get("location") for _ in range(2)] == ["/rules?saved=2"] * 2
    assert [client.post("/rules/extract/1/delete", data={"based_on": 2}).status_code for _ in range(2)] == [303] * 2
    assert store.rules.current()[0] == 3


@pytest.mark.parametrize(
    ("typed", "faulty"),
    [
        ({"new.name": ""}, "new.name"),
        ({"new.name": "Seat no"}, "new.name"),
        ({"new.name": "adults"}, "new.name"),
        ({"new.name": "url"}, "new.name"),
        ({"new.select": ""}, "new.select"),
        ({"new.select": "$.["}, "new.select"),
    ],
)
def test_a_new_fields_fault_stands_beside_its_input(client, typed, faulty):
    form = form_in(client.get("/rules/extract?number=1")) | NEW_FIELD | typed
    assert fault_in(client.post("/rules/save", data=form))[0] == faulty
