"""A JSONPath finds what the library alone finds, at a bounded cost."""

import json

import jsonpath
import pytest

from zebralog.datasets.capture.json_paths import JsonPath
from zebralog.datasets.capture.selectors import BodyError, compiled
from zebralog.datasets.rules.model import Rules
from zebralog.datasets.rules.trial import captured_line, try_rules

ORDER = {
    "most": 5,
    "wanted": ["a", "c"],
    "items": [{"id": "abc"[n % 3], "n": n % 9, "tags": [n % 2, {"x": n % 4}]} for n in range(2000)],
}
DEEP = json.loads("[1," * 60 + "1" + "]" * 60)


@pytest.mark.slow
@pytest.mark.parametrize(
    "selector",
    [
        "$..id",
        "$..*",
        "$..[?@.n > 7]",
        "$.items[?@.n < $.most && @.id in $.wanted]",
        "$.items[?@.n == value($..most)]",
        "$.items[?@.tags[?@.x == 3]]",
        "$.items[?@.tags == $.items[1].tags]",
        "$.items[?$.wanted == ['a', 'c']].n",
        "$.items[?@ contains 'id' && length(@.tags) == 2].n",
        "$.items[?typeof(@.tags) == 'array' && isinstance(@, 'object')].n",
        "$.items[5:1:-2]",
        "$.items[0,-1].~",
        "$.most | $.wanted",
        "$.items[*].id & $.wanted[*]",
    ],
)
def test_usual_paths_read_a_large_body(selector):
    found = JsonPath(selector).find(ORDER)
    assert found
    assert found == jsonpath.findall(selector, ORDER)


@pytest.mark.parametrize(
    ("selector", "body"),
    [
        pytest.param("$..*..*..*..*..*..x", DEEP, id="descents"),
        pytest.param("$..[?@..[?@..[?@..[?@..x]]]]", DEEP, id="nested filters"),
        pytest.param("$" + "[1,1,1,1]" * 30, DEEP, id="repeated selectors"),
        pytest.param("$[?@ in $[*]]", [*range(5000)], id="a search for each item"),
        pytest.param("$.a[?@ in $.text]", {"a": ["ab"] * 5000, "text": "a" * 50_000}, id="a text search for each item"),
        pytest.param("$[*] & $[0:]", [*range(5000)], id="intersection"),
        pytest.param("$..[0:]", {"k" * 50_000: [1] * 5000}, id="long paths"),
        pytest.param("$" + "[0,0,0,0]" * 4, [[[["x" * 50_000]]]], id="one large value many times"),
    ],
)
def test_a_costly_path_is_stopped(selector, body):
    with pytest.raises(BodyError, match="too many steps"):
        compiled("json", selector).find(body)


@pytest.mark.parametrize("test", ["@.a =~ /(a+)+b/", r"""@.b == '\'' || match(@.a, "(a+)+b") || @.b == 'c'"""])
def test_regular_expressions_are_refused(test):
    with pytest.raises(ValueError, match="regular expression"):
        compiled("json", f"$[?{test}]")


def test_a_trial_names_the_cause():
    rule = {"name": "deep", "source": "json", "select": {"word": "$..*..*..*..*..x"}}
    rules = Rules.model_validate({"fields": {"word": "text"}, "extract": [rule]})
    assert "too many steps" in try_rules(rules, captured_line("/", body=json.dumps(DEEP)), b"k" * 32).body_error
