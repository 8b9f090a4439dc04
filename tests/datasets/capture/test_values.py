"""From a request to the values of its fields."""

import json
import random
from datetime import date
from urllib.parse import quote_plus

import polars as pl
import pytest
from support.captures import json_line, message, one_rule

from zebralog.datasets.capture import extraction
from zebralog.datasets.rules.model import RuleError, Rules
from zebralog.datasets.rules.trial import try_rules

KEY = bytes(32)
LEGS = '{"legs": [{"to": "CAN", "seats": 2}, {"seats": "x"}, {"to": "北京", "seats": "3"}]}'
XML_LEGS = "<o><leg seats='2'><to>CAN</to></leg><leg seats='x'/><leg seats='3'><to>北京</to></leg></o>"
FORM_LEGS = "to[]=CAN&seats=2&to%5b%5D=&seats=x&to%5B%5D=%E5%8C%97%E4%BA%AC&seats=3"


def read(source, kind, selector, body):
    line = json_line(f"/a?{body}") if source == "query" else json_line("/a", body)
    trial = try_rules(one_rule(source, value=(kind, selector)), line, KEY)
    return trial.values["value"], trial.body_error


@pytest.mark.parametrize(
    ("source", "body", "to", "seats"),
    [
        ("query", FORM_LEGS, "to[]", "seats"),
        ("form", FORM_LEGS, "to[]", "seats"),
        ("json", LEGS, "$.legs[*].to", "$.legs[*]['seats']"),
        ("json", LEGS, "$.legs[?@.seats].to", "$..seats"),
        ("xml", XML_LEGS, "//leg/to", "/o/leg/@seats"),
        ("xml", XML_LEGS.replace("<o>", "<o xmlns='urn:x'>"), "//x:leg/x:to/text()", "leg/@seats"),
        ("form-json", f"a=1&data={quote_plus(LEGS)}", "legs[*].to", "$.legs.*.seats"),
        ("form-xml", f"data={quote_plus(XML_LEGS)}", "//leg/to", "//leg/@seats"),
    ],
)
def test_every_source_keeps_lists_in_line(source, body, to, seats):
    fields = {"first": ("text", to), "places": ("text[]", to), "hidden": ("secret", to)}
    rules = one_rule(source, **fields, seats=("integer[]", seats), legs=("count", seats))
    trial = try_rules(rules, message(f"/a?{body}") if source == "query" else message("/a", body), KEY)
    assert [hashed and len(hashed) for hashed in trial.values.pop("hidden")] == [16, None, 16]
    assert trial.values == {"first": "CAN", "places": ["CAN", None, "北京"], "seats": [2, None, 3], "legs": 3}
    assert trial.body_error == "seats is not an integer"


@pytest.mark.parametrize(
    ("kind", "given", "expected"),
    [
        ("text", [" a b ", "", 7, 2.5, True, 10**20 + 1], ["a b", None, "7", "2.5", "true", str(10**20 + 1)]),
        ("integer", ["2", 2, 2.0, "+02", "-3", "2.5", "9" * 30, "two"], [2, 2, 2, 2, -3, None, None, None]),
        ("number", ["2.5", 1e3, "-1e-2", "NaN", "1,5"], [2.5, 1000, -0.01, None, None]),
        ("date", ["2025-08-05", 20250805, "2025/8/5", "2025年8月5日", "2025-08-05T23:30Z"], [date(2025, 8, 5)] * 5),
        ("date", ["2025-02-30", "05/08/2025", "1741770900000", "1741070900"], [None] * 4),
    ],
)  # fmt: skip
def test_types(kind, given, expected):
    rule = one_rule("json", value=(kind, "$.v"))
    bodies = pl.Series([json.dumps({"v": value}) for value in given])
    found = extraction.extract(rule.extract[0], rule.fields, bodies, extraction.Masker(KEY))
    assert found["value"].to_list() == expected
    assert found["body_error"].is_not_null().to_list() == [kind != "text" and value is None for value in expected]
    assert read("json", f"{kind}[]", "$.v", json.dumps({"v": given}))[0] == (expected if any(expected) else None)


@pytest.mark.parametrize(
    ("source", "kind", "selector", "body", "expected"),
    [
        ("form", "text", "q", "aq=no&q=a+b%2Bc%26", "a b+c&"),
        ("form", "text", "城市", "%E5%9F%8E%E5%B8%82=%B9%E3%D6%DD", "广州"),
        ("form", "text", ["a", "b"], "a=&b=2", "2"),
        ("form", "text[]", ["a", "b"], "a=&b=2", ["2"]),
        ("form", "text", ["*", "^a.$"], "*=&^a.$=2", "2"),
        ("form", "count", "a", "b=1", 0),
        ("json", "text", ["$.a", "$..b"], '{"a": "", "b": 2}', "2"),
        ("json", "text", "$['*']", '{"*": "star", "b": 2}', "star"),
        ("json", "text", "$['^a$']", '{"^a$": "odd", "a": 2}', "odd"),
        ("json", "text", "$.a[0]", '{"a": "no list"}', None),
        ("xml", "count", ["a", "b"], "<r><a/><a/></r>", 2),
        ("json", "text", "$[-1].a", '[{"a": 1}, {"a": 2}]', "2"),
        ("json", "text", "$.a", '{"a": "\\ud83d"}', "?"),
        ("json", "text[]", "$.a[*]", '{"a": []}', None),
        ("json", "count", "$.a[*]", '{"a": []}', 0),
        ("json", "secret", "$.a.b", '{"a": {}}', None),
        ("xml", "text", "a", '<?xml version="1.0" encoding="GBK"?><r><a><![CDATA[<广>]]>&amp;</a></r>', "<广>&"),
        ("xml", "integer", "count(//a)", "<r><a/><a/></r>", 2),
    ],
)
def test_selectors(source, kind, selector, body, expected):
    assert read(source, kind, selector, body) == (expected, None)


@pytest.mark.parametrize(
    ("source", "body", "cause"),
    [
        ("json", "", "no body"),
        ("json", '{"a": }', "not valid JSON"),
        ("json", '{"a":' * 65 + "1" + "}" * 65, "nested over 64 levels"),
        ("json", "[" * 200_000, "nested over 64 levels"),
        ("json", json.dumps({"a": "x" * (256 << 10)}), "over 256 KiB"),
        ("form-json", "other=1", "no form field data"),
        ("xml", "<a>", "not valid XML"),
        ("xml", "<a>" * 65 + "</a>" * 65, "nested over 64 levels"),
        ("xml", "<a>" * 30_000 + "</a>" * 30_000, "nested over 64 levels"),
        ("xml", '<!DOCTYPE a [<!ENTITY x "y"><!ENTITY z "&x;&x;">]><a>&z;</a>', "declares XML entities"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_body_keeps_its_row(source, body, cause):
    assert read(source, "text", "a", body) == (None, cause)


def test_xml_reads_no_file(write):
    secret, dtd = write("hunter2", "secret.txt"), write('<!ENTITY x "hunter2">', "outer.dtd")
    declared = f'<!DOCTYPE a [<!ENTITY x SYSTEM "{secret.as_uri()}">]><a>&x;</a>'
    assert read("xml", "text", "a", declared) == (None, "declares XML entities")
    assert read("xml", "text", "a", f'<!DOCTYPE a SYSTEM "{dtd.as_uri()}"><a>&x;</a>') == ("&x;", None)


def test_bodies_at_the_limits_are_read():
    assert read("json", "text", "$" + ".a" * 64, '{"a":' * 64 + "1" + "}" * 64) == ("1", None)
    assert read("json", "text", "a", json.dumps({"b": "[{" * 100_000, "a": 1})) == ("1", None)
    assert read("xml", "count", "a", "<a>" * 64 + "</a>" * 64) == (64, None)


@pytest.mark.parametrize("pattern", ["^/(a+)+$", "^/(a|aa)*$", "(.*a){20}b", r"^/(\w+\s?)*$"])
def test_a_pattern_that_would_backtrack_for_ever_does_not(pattern):
    rules = Rules.checked({"classify": [{"url": pattern, "labels": {"hit": "yes"}}]})
    assert try_rules(rules, message("/" + "a" * 50_000 + "!"), KEY).labels == {"hit": None}


@pytest.mark.parametrize("pattern", [r"(a)\1", "(?=a)", "((a{100}){100}){100}", r"\w{900}", "(" * 900 + ")" * 900])
def test_a_pattern_that_a_load_could_not_run_is_refused(pattern):
    with pytest.raises(RuleError, match="ignore 1: not a usable regular expression"):
        Rules.checked({"ignore": pattern})


@pytest.mark.parametrize("name", ["self", "body", "cookie", "text", "skip", "exprs", "出发地"])
def test_any_name_that_is_accepted_works(name):
    rule = {"name": "r", "source": "json", "select": {name: "$.a"}}
    as_field = Rules.checked({"fields": {name: "text"}, "extract": [rule]})
    assert try_rules(as_field, message("/a", '{"a": "x"}'), KEY).values == {name: "x"}
    as_label = Rules.checked({"default_labels": {name: "x"}})
    assert try_rules(as_label, message("/a", '{"a": "y"}'), KEY).labels == {name: "x"}


SCALARS = ['"CAN"', '" "', '""', '"a\\"b\\n"', '"\\u5317京"', "null", "7", "0", "-12", '"2025-08-15"', "true", "false"]
NUMBERS = ["2.0", "2.50", "-0", "-0.0", "1e3", "1E-7", "0.30000000000000004", "9007199254740993", "1" * 25, "1e400"]
ODDITIES = ["{}", "[]", '{"x": [1.0, "é"]}', "[null, 2]", '"\\ud83d"', '"\\u0000"', '"a\tb"', "NaN", "01", "'a'"]
ODDITIES += ['1}, {"a": 2', '[{"a": 1', "1}]", "[" * 20 + "]" * 20]


@pytest.mark.slow
@pytest.mark.parametrize("odd", [None, *NUMBERS, *ODDITIES, "repeated key"])
def test_json_read_together_is_the_same_as_one_by_one(odd, monkeypatch):
    pick = random.Random(odd or "")

    def value(usual=None):
        if odd and odd != "repeated key" and pick.random() < 0.02:
            return odd
        return usual if usual and pick.random() < 0.9 else "null" if usual else pick.choice(SCALARS)

    def body():
        legs = ", ".join(value(f'{{"to": {value()}}}') for _ in range(pick.randrange(3)))
        pairs = {
            "a": value(),
            "b": value(),
            "c": value(f'{{"d": {value()}}}'),
            "legs": value(f"[{legs}]"),
            "z": value(),
        }
        kept = pick.sample(sorted(pairs.items()), pick.randint(3, 5))
        kept += [("a", value())] if odd == "repeated key" else []
        return "{" + ", ".join(f'"{key}": {text}' for key, text in kept) + "}"

    selectors = {"a": "$.a", "either": ["$.b", "$.c.d"], "first": "$.legs[0].to", "last": "$.legs[-1].to"}
    fields = {name: ("text", selector) for name, selector in selectors.items()}
    rules = one_rule("json", **fields, whole=("integer", "$.a"), real=("number", "$.b"))
    bodies = pl.Series([body() for _ in range(300)])

    def extracted():
        return extraction.extract(rules.extract[0], rules.fields, bodies, extraction.Masker(KEY)).rows()

    together = extracted()
    monkeypatch.setattr(extraction, "_tree", lambda paths: None)
    assert list(zip(bodies, together, strict=True)) == list(zip(bodies, extracted(), strict=True))
    assert len(set(together)) > 50


@pytest.mark.parametrize(
    "selector", ["//a[count(//a) > 1]", "//a[../a]", "//a/following::a", "/o/a[count(/o/a[count(/o/a) > 1]) > 1]"]
)
def test_a_costly_xpath_reads_only_small_bodies(selector):
    assert read("xml", "text", selector, "<o><a>1</a><a>1</a></o>") == ("1", None)
    value, error = read("xml", "text", selector, f"<o>{'<a>1</a>' * 20_000}</o>")
    assert (value, "so costly an XPath" in error) == (None, True)


@pytest.mark.parametrize("selector", ["a", "/o/a", "//a[. = '1' or . = '//']", "//b | //a", "string(//a)"])
def test_a_plain_xpath_reads_large_bodies(selector):
    assert read("xml", "text", selector, f"<o>{'<a>1</a>' * 6_000}</o>") == ("1", None)
