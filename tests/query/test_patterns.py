from dataclasses import replace

import pytest
from support.http_client import client_of
from support.logs import web_line
from support.stores import prepared

from zebralog import ZebraError
from zebralog.query.asking import Selection
from zebralog.query.builder import Plan
from zebralog.query.filters import Filter, read_filters

pytestmark = pytest.mark.slow

URLS = ["/api/1", "/api/22", "/API/x", "/a*b", "/a.b", "/50_+(中)"]


@prepared
def web(store, write):
    store.load(write([web_line(url, status=200 + n) for n, url in enumerate(URLS)]))


def test_what_each_pattern_keeps(web):
    first = web.plan("web", "overview", by="url", measures="requests")
    for where, kept in [
        (["url*=/api/*"], [0, 1]),
        (["url*=/api/?"], [0]),
        (["url*=api"], []),
        (["url*=/a.b"], [4]),
        ([r"url*=/a\*b"], [3]),
        (["url*=/50_+(?)"], [5]),
        (["url*=*(中)", "url*=*1"], [0, 5]),
        (["url*=/api/*", "url=/api/1"], [0]),
        (["url!*=/a*"], [2, 5]),
        ([r"url*~/\d+$"], [0, 1]),
        (["url*~(?i)^/api", "url!*~2"], [0, 2]),
        (["status*=2?3"], [3]),
        (["referrer*=*"], []),
        (["referrer!*~."], [0, 1, 2, 3, 4, 5]),
        (["url=/a*b"], [3]),
        (["url~*"], [3]),
    ]:
        plan = Plan(first.session, replace(first.query, selection=Selection(None, None, read_filters(where))))
        assert sorted(plan.answer().frame()["url"]) == sorted(URLS[n] for n in kept), where


@pytest.mark.parametrize(("text", "operator", "value"), [("a=~b", "=", "~b"), ("a~=b", "~", "=b"), ("a!=*", "!=", "*")])
def test_a_value_may_start_like_an_operator(text, operator, value):
    assert Filter.read(text) == Filter("a", operator, value)


def test_a_faulty_pattern_is_a_usage_error(store, zebra):
    run = zebra("report", "web", "overview", "--where", "url*~(")
    assert (run.code, "cannot read the pattern '('" in run.err) == (2, True)


def test_forgetting_takes_no_pattern(web):
    with pytest.raises(ZebraError, match="exact values"):
        web.forget("url*=/api/*")


def test_chips_and_the_api(web):
    with client_of(web) as client:
        page = client.get("/web", params={"where": "url*=/api/*"}).text
        assert "is like" in page
        assert "where=url!%2A=/api/%2A" in page
        assert "where=url%2A~x" in client.get("/web", params={"where": "url!*~x"}).text
        assert client.get("/web", params={"where": "url*~("}).status_code == 400
        assert "/api/22" in client.get("/api/web/reports/overview", params={"where": "url*~2$", "by": "url"}).text
