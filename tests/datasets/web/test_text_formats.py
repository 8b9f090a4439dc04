"""Formats whose patterns say what each field holds."""

from datetime import UTC, datetime

import pytest
from support.parsing import read
from support.web_formats import DECLARATIONS

from zebralog import IncompleteLoadError

REFERRER, AGENT = "https://example.com/", "Shop/2.1"


def sample(name):
    return DECLARATIONS[name]["samples"][0]["line"]


@pytest.mark.parametrize(
    ("name", "usual", "logged", "column", "expected"),
    [
        ("envoy", AGENT, '${jndi:ldap://x} 8" tablet\\', "user_agent", '${jndi:ldap://x} 8" tablet\\'),
        ("istio", "203.0.113.5", "' OR 1=1,203.0.113.5", "forwarded_for", "' OR 1=1,203.0.113.5"),
        ("istio", "f00d-1", "a.b c", "request_id", "a.b c"),
        ("nginx-proxy-manager", REFERRER, r"no \x22URL\x22", "referrer", 'no "URL"'),
        ("lighttpd", "GET /a?b=1 HTTP/1.1", r"\x16\x03", "bad_request", "\x16\x03"),
        ("aliyun-cdn", AGENT, "https://bot.example/", "user_agent", "https://bot.example/"),
        ("tencent-cdn", REFERRER, "example.com", "referrer", "example.com"),
        ("squid-combined", AGENT, 'Slate 8" \\x41', "user_agent", 'Slate 8" \\x41'),
        ("uwsgi", "/a?b=1", '/a"b', "url", '/a"b'),
    ],
)
def test_what_a_client_sends_may_be_anything(name, usual, logged, column, expected):
    found = read([sample(name).replace(usual, logged), sample(name)])
    assert (found.format, found.frame.height, found.frame[column][0]) == (name, 2, expected)


@pytest.mark.parametrize("name", ["nginx-proxy-manager", "aliyun-cdn", "huawei-cdn", "tencent-cdn", "akamai-lds"])
def test_exchanged_headers_are_not_believed_for_a_line_without_them(store, write, name):
    exchanged = AGENT.join(part.replace(AGENT, REFERRER) for part in sample(name).split(REFERRER))
    without = sample(name).replace(REFERRER, "-").replace(AGENT, "-")
    found = read([exchanged, exchanged, without], format=name)
    assert found.rows("line_number, referrer, user_agent") == [(3, None, None)]
    with pytest.raises(IncompleteLoadError):
        store.load(write([exchanged.replace("5120", "7").replace("512", "7")], "b.log"), format=name)


def test_tencent_logs_in_beijing_time_wherever_the_store_is():
    found = read([sample("tencent-cdn")], timezone="Europe/Paris")
    assert found.rows("time") == [(datetime(2025, 3, 3, 10, 15, tzinfo=UTC),)]


@pytest.mark.parametrize(
    ("logged", "host", "url"),
    [
        ("http://shop.example.com", "shop.example.com", "/"),
        ("http://shop.example.com?a=1", "shop.example.com", "/?a=1"),
        ("ftp://mei:secret@files.example.com/a@b", "files.example.com", "/a@b"),
        ("[2001:db8::9]:443", "[2001:db8::9]", "[2001:db8::9]:443"),
        ("/a:80", None, "/a:80"),
    ],
)
def test_the_site_of_a_proxied_request(logged, host, url):
    found = read([sample("squid").replace("http://shop.example.com:8080/a?b=1", logged)])
    assert found.rows("host, url") == [(host, url)]


def test_akamai_lds_is_read_alike_with_its_header():
    fields = "date time cs-ip cs-method cs-uri sc-status sc-bytes time-taken cs(Referer) cs(User-Agent) cs(Cookie)"
    found = read(["#Version: 1.0", f"#Fields: {fields}", sample("akamai-lds")])
    assert (found.format, found.skips) == ("akamai-lds", {"header": 2})
    assert found.rows("ip, host, path") == [("192.0.2.7", "shop.example.com", "/a")]
