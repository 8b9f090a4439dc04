"""Floods of failed logins, probes and false search engines are listed, and people who fail are not."""

import shutil

import pytest
from support.senders import START, logged

from zebralog import Store
from zebralog.enrich.crawler_ranges import with_fetched

GOOGLEBOT = "Mozilla/5.0 (compatible; Googlebot/2.1; +http://www.google.com/bot.html)"
PAGE = "https://shop.example/gallery"
WEAK = ["/.env", "/a/.git/config", "/wp-config.php.bak", "/phpMyAdmin/", "/cgi-bin/luci", "/backup.zip"]


def post(second, url, status, **others):
    return lambda ip: logged(ip, second, url, status=status, **others).replace("GET", "POST")


def get(second, url, status=200, **others):
    return lambda ip: logged(ip, second, url, status=status, **others)


def with_user(line):
    return lambda ip: line(ip).replace(" - - ", " - admin ")


def colleague(n, failures, logs_in=True):
    return [post(n * 20 + k, "/login", 401) for k in range(failures)] + [post(n * 20 + 9, "/login", 200)] * logs_in


# Its requests, and its reasons if it is listed.
SENDERS = {
    "a flood of logins": ([post(n / 10, "/login", 401) for n in range(300)], "300 failed logins in an hour"),
    "a slow one": ([post(n * 60, "/api/v1/users/sign_in.json", 422) for n in range(40)], "40 failed logins in an hour"),
    "with the form each time": (
        [each for n in range(35) for each in (get(n * 40, "/wp-login.php"), post(n * 40 + 9, "/wp-login.php", 200))],
        "35 failed logins in an hour; 70 key pages in an hour from sessions unlike a person's",
    ),
    "basic authentication": ([with_user(get(n, "/admin/", 401)) for n in range(40)], "40 failed logins in an hour"),
    **{
        path: ([post(n * 60, path, 401) for n in range(40)], "40 failed logins in an hour")
        for path in ("/oauth/token", "/oauth2/access_token", "/api/token/", "/api-token-auth/", "/api/auth/local")
    },
    "missing paths": ([get(0, f"/old{n}/", 404) for n in range(21)], "21 missing paths in an hour"),
    "each its own referrer": (
        [get(n, f"/old{n}/", 404, referrer=f"https://shop.example/old{n}/") for n in range(25)],
        "25 missing paths in an hour",
    ),
    "weak spots": ([get(1, url, 403, referrer=PAGE) for url in WEAK], "6 well-known vulnerable paths in an hour"),
    "a false Googlebot": (
        [get(n * 70, "/", agent=GOOGLEBOT) for n in range(11)],
        "claims to be Googlebot, but is not verified: it is outside the known ranges; "
        "11 requests in an hour as a search engine, from outside its published ranges",
    ),
    "a mistyped password": (colleague(0, 8), None),
    "an office that mistypes": ([each for n in range(40) for each in colleague(n, 2)], None),
    "an office that is locked out": (
        [each for n in range(40) for each in (get(n, "/login"), get(n, "/a.css"), *colleague(n, 3, False))],
        None,
    ),
    "a page that polls when logged out": ([get(n * 9, "/api/auth/session", 401) for n in range(300)], None),
    "a page that renews an old token": ([post(n * 9, "/api/token/refresh", 401) for n in range(300)], None),
    "a device that waits for its user": ([post(n * 5, "/oauth/token", 400) for n in range(180)], None),
    "broken images": ([get(0, "/gallery"), *(get(1, f"/{n}.jpg", 404) for n in range(200))], None),
    "broken images with no suffix": ([get(1, f"/thumb/{n}", 404, referrer=PAGE) for n in range(200)], None),
    "one missing path, often": ([get(n, "/feed", 404) for n in range(200)], None),
    "the owner of a phpMyAdmin": ([get(n, f"/phpmyadmin/{n}.php", 403, referrer=PAGE) for n in range(50)], None),
    "an office with one prober": ([*(get(1, url, 404) for url in WEAK), *(get(n, "/a.css") for n in range(60))], None),
    "a look as Googlebot": ([get(n, "/", agent=GOOGLEBOT) for n in range(3)], None),
    "a crawler with no known ranges": ([get(n * 70, "/", agent="YandexBot/3.0") for n in range(20)], None),
}
ADDRESSES = {name: f"36.0.{n}.1" for n, name in enumerate(SENDERS)}
VERIFIED = "34.0.0.1"


@pytest.fixture(scope="module")
def scanned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("abuse")
    lines = [line(ADDRESSES[name]) for name, (requests, _) in SENDERS.items() for line in requests]
    lines += [logged(VERIFIED, n / 2, f"/item/{n}", status=(200, 404)[n % 2], agent=GOOGLEBOT) for n in range(400)]
    (folder / "web").write_text("\n".join([*lines, ""]))
    store = Store(folder / "store")
    store.load(folder / "web")
    store.folder.set_crawler_ranges(with_fetched("{}", {"googlebot": ["34.0.0.0/27"]}, START.date()))
    return store, {each.ip: each.reasons for each in store.scan_bots()}


@pytest.mark.parametrize("name", SENDERS)
def test_abuse_is_listed_with_its_evidence_and_people_are_not(scanned, name):
    assert scanned[1].get(ADDRESSES[name]) == SENDERS[name][1]


def test_a_verified_search_crawler_is_never_listed(scanned, store):
    assert VERIFIED not in scanned[1]
    shutil.copytree(scanned[0].path, store.path, dirs_exist_ok=True)
    store.folder.set_crawler_ranges("{}")
    found = {each.ip for each in store.scan_bots()}
    assert (VERIFIED in found, ADDRESSES["a false Googlebot"] in found) == (True, False)


def test_a_site_says_what_a_failed_login_is(store, write):
    store.load(write([logged("192.0.2.1", n * 9, "/enter?wrong=1") for n in range(40)]))
    (found,) = store.scan_bots(settings={"web_failed_logins": ["url~wrong=1"]})
    assert found.reasons == "40 failed logins in an hour"


def test_a_site_that_fails_for_all_its_apps_blocks_none(store, write):
    store.load(write([logged(f"36.0.{n}.1", k, f"/api/{k}", status=404) for n in range(12) for k in range(30)]))
    assert store.scan_bots() == []
