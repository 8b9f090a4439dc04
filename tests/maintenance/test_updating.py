"""`zebra update`, against a server on loopback that stands in for every source."""

import gzip
import json
import os
import re
import stat
from datetime import UTC, date, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import polars as pl
import pytest
from support.following import append, eventually
from support.http_client import client_of
from support.logs import rows, web_line

from zebralog import Store
from zebralog.core.errors import ZebraError
from zebralog.enrich.crawler_ranges import RANGE_LISTS, remembered
from zebralog.enrich.geo_files import described
from zebralog.io import download
from zebralog.maintenance import relocating, updating

pytestmark = pytest.mark.slow

CITY, ASN, GOOGLE = "dbip-city-lite-MONTH.mmdb.gz", "dbip-asn-lite-MONTH.mmdb.gz", "common-crawlers.json"
HTML = b"<!doctype html><title>Please sign in</title>"
CREDIT = '<a href="https://db-ip.com" rel="noreferrer" lang="en">IP Geolocation by DB-IP</a>'
TODAY = date(2040, 1, 1)


def listing(*networks):
    prefixes = [{"ipv6Prefix" if ":" in each else "ipv4Prefix": each} for each in networks]
    return json.dumps({"creationTime": "2025-03-01T00:00:00.000000", "prefixes": prefixes}).encode()


class Mirror(BaseHTTPRequestHandler):
    """A file is bytes, a status, or a function that answers. MONTH in its name stands for any."""

    def do_GET(self):
        self.server.asked.append(self.path)
        name, files = self.path.rpartition("/")[2], self.server.files
        file = files.get(name, files.get(re.sub(r"\d{4}-\d\d", "MONTH", name), 404))
        if callable(file):
            file(self)
        else:
            self.answer(*((file, b"") if isinstance(file, int) else (200, file)))

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(store, shared, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.asked, server.url, server.ended = [], f"http://127.0.0.1:{server.server_port}", Event()
        server.files = {each.url.rpartition("/")[2]: listing("66.249.64.0/27") for each in RANGE_LISTS.values()}
        for name, kind in ((CITY, "City"), (ASN, "ASN")):
            server.files[name] = gzip.compress((shared / f"real/geo/GeoLite2-{kind}-Test.mmdb").read_bytes())
        store.folder.settings_file.write_text(f'timezone = "UTC"\n[update]\nmirror = "{server.url}/m/"\n')
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.ended.set()
        server.shutdown()


def update(store, today=TODAY, again=False):
    return {each.source: each for each in updating.update(store.folder, None, again, today, lambda _: None)}


def state(store):
    return store.folder.crawler_ranges(), {file.name: file.read_bytes() for file in store.path.glob("geo/*")}


def test_later_loads_have_ipv6_places_and_earlier_ones_verdicts(store, mirror, zebra, write):
    now = f"{datetime.now(UTC):%d/%b/%Y:%H:%M:%S +0000}"
    store.load(write([web_line(ip=ip, agent="Googlebot/2.1", time=now) for ip in ("66.249.64.1", "5.6.7.8")]))
    assert mirror.asked == []
    ran = zebra("update")
    assert (ran.code, ran.err.count(" updated, ")) == (0, 14)
    assert "IP Geolocation by DB-IP" in ran.err
    assert rows(store, "bot_verified", "web") == [(True,), (False,)]
    store.load(write([web_line(ip=ip) for ip in ("89.160.20.112", "2001:480::1")], "later.log"))
    assert rows(store, "country, city, asn", "web")[2:] == [("SE", "Linköping", 29518), ("US", "San Diego", None)]
    assert re.search(r"(?s)dbip-city-lite.mmdb \(city\).*12 lists", zebra("status").err)
    assert {stat.S_IMODE(file.stat().st_mode) for file in store.path.glob("geo/*")} == {0o640}


def test_stored_rows_get_the_new_names_of_their_places(store, mirror, write):
    ip, time = "175.16.199.1", "2025-03-12T09:15:00Z"
    store.load(
        write([web_line(ip=ip), web_line(ip="114.114.114.114")]),
        write([f"2025/03/12 09:15:00 [error] 7#7: *1 no, client: {ip}, server: _"], "error.log"),
    )
    store.load(write([json.dumps({"time": time, "ip": ip, "city": "长春"})], "app.json"), dataset="app")
    cities = "SELECT city FROM web UNION ALL SELECT ip_city FROM error_log UNION ALL SELECT city FROM app"
    before = store.sql(cities)["city"].to_list()
    update(store)
    assert {"Changchun", None}.isdisjoint(before)
    assert store.sql(cities)["city"].to_list() == ["Changchun", before[1], "Changchun", "长春"]
    files = {*store.path.rglob("*.parquet")}
    update(store, again=True)
    assert ({*store.path.rglob("*.parquet")}, store.check().faults) == (files, [])


def test_a_later_update_leaves_the_places_that_an_earlier_one_gave(store, mirror, write, monkeypatch):
    store.load(write([web_line(ip=ip) for ip in ("89.160.20.112", "114.114.114.114")]))  # DB-IP lacks the second
    update(store)
    places = relocating.places
    monkeypatch.setattr(relocating, "places", lambda *given: places(*given).with_columns(city=pl.lit("Moved")))
    update(store, again=True)
    assert rows(store, "city", "web")[0] == ("Linköping",)


def test_a_month_whose_file_is_not_out_yet(store, mirror):
    mirror.files["dbip-city-lite-2040-01.mmdb.gz"] = 404
    assert update(store)["city"].is_new
    assert mirror.asked[:3] == [
        f"/m/dbip-{name}.mmdb.gz" for name in ("city-lite-2040-01", "city-lite-2039-12", "asn-lite-2040-01")
    ]


def test_a_current_database_is_not_fetched_again(store, mirror):
    update(store)
    built = described(store.path / "geo/dbip-city-lite.mmdb").built
    next_month = built.replace(day=1) + timedelta(days=31)
    mirror.files[f"dbip-city-lite-{next_month:%Y-%m}.mmdb.gz"] = 403
    assert [update(store, day)["city"].is_new for day in (built, next_month)] == [False, False]
    assert update(store, built, again=True)["city"].is_new
    (store.path / "geo/dbip-city-lite.mmdb").write_bytes(HTML)
    assert update(store, built)["city"].is_new


def test_again_forgets_ranges_that_are_no_longer_listed(store, mirror):
    update(store)
    mirror.files[GOOGLE] = listing("66.249.65.0/24")
    for again, expected in ((False, ["66.249.64.0/27", "66.249.65.0/24"]), (True, ["66.249.65.0/24"])):
        update(store, again=again)
        assert remembered(store.folder.crawler_ranges())["googlebot"]["networks"] == expected


def test_a_failed_or_damaged_download_changes_nothing(store, mirror, monkeypatch):
    update(store)
    before, good = state(store), dict(mirror.files)
    city, plain = good[CITY], gzip.decompress(good[CITY])
    monkeypatch.setattr(updating, "MOST_DATABASE_BYTES", 1 << 20)
    for name, file, cause in [
        (CITY, 404, "404, for this month and the last"),
        (CITY, 500, "answered 500"),
        (CITY, HTML, "not an mmdb"),
        (CITY, b"", "not an mmdb"),
        (CITY, city[:-5], "truncated"),
        (CITY, city[:900] + bytes(20) + city[920:], "gzip data is damaged"),
        (CITY, gzip.compress(plain[:-400]), "not an mmdb"),
        (CITY, gzip.compress(bytes(2 << 20)), "over 1 MiB"),
        (CITY, good[ASN], "no city database"),
        (CITY, lambda asked: asked.answer(200, plain, **{"Content-Length": len(plain) + 1}), "ended before"),
        (GOOGLE, lambda asked: asked.wfile.write(b"nonsense"), "cannot fetch"),
        (GOOGLE, lambda asked: asked.answer(302, Location=asked.path), "answered 302"),
        (GOOGLE, lambda asked: asked.answer(302, Location=f"ftp{mirror.url[4:]}/x"), "less safe"),
        (GOOGLE, HTML, "not JSON"),
        (GOOGLE, b"[]", "not JSON"),
        (GOOGLE, b'{"prefixes": [{"ipv4Prefix": 7}]}', "not JSON"),
        (GOOGLE, listing("66.249.65.0/24", "66.249.66"), "not JSON"),
        (GOOGLE, listing(), "lists 0 ranges"),
        (GOOGLE, listing("66.249.65.0/24", "0.0.0.0/0"), "more IPv4 addresses"),
        (GOOGLE, listing(*(f"{n}.0.0.0/12" for n in range(20, 40))), "more IPv4 addresses"),
        (GOOGLE, listing("::/0"), "more IPv6 addresses"),
    ]:
        mirror.files = good | {name: file}
        with pytest.raises(ZebraError, match=f"(?s)^1 of 14 sources failed.*{cause}"):
            update(store, again=True)
        assert state(store) == before


def test_a_server_that_says_nothing(mirror, monkeypatch):
    monkeypatch.setattr(download, "QUIET_SECONDS", 0.05)
    mirror.files[GOOGLE] = lambda _: mirror.ended.wait()
    with pytest.raises(ZebraError, match="timed out"):
        list(download.download(f"{mirror.url}/{GOOGLE}", 1000))


def test_one_failure_stops_no_other_source_and_shows_no_key(store, mirror, zebra):
    append(store.folder.settings_file, f'[update.sources]\ncity = "{mirror.url}/x?key=s3cret"\nccbot = ""'.encode())
    ran = zebra("update")
    assert (ran.code, ran.err.count(" updated, ")) == (1, 12)
    assert f"city: {mirror.url}/x: the server answered 404" in ran.err
    assert "s3cret" not in ran.err + zebra("update", "--list").out


def test_redirects_and_proxies(store, mirror, monkeypatch):
    mirror.files |= {GOOGLE: lambda asked: asked.answer(301, Location="/moved"), "moved": listing("66.249.65.0/24")}
    monkeypatch.setenv("http_proxy", mirror.url)
    update(store)
    assert f"{mirror.url}/moved" in mirror.asked  # only a proxy is asked for whole URLs
    assert remembered(store.folder.crawler_ranges())["googlebot"]["networks"] == ["66.249.65.0/24"]


def test_a_folder_as_the_mirror(store, mirror, write, tmp_path):
    for name, content in mirror.files.items():
        write(content, f"usb stick/{name.replace('MONTH', '2039-12')}")
    done = updating.update(store.folder, str(tmp_path / "usb stick"), False, TODAY, lambda _: None)
    assert ([each.is_new for each in done], mirror.asked) == ([True] * 14, [])


@pytest.mark.parametrize(
    ("source", "message"),
    [('google = ""', "did you mean 'googlebot'"), ('city = "http://me:pw@127.0.0.1/"', "no user")],
)
def test_bad_settings(store, mirror, zebra, source, message):
    append(store.folder.settings_file, f"[update.sources]\n{source}".encode())
    assert message in zebra("update").err
    assert mirror.asked == []


def test_own_databases_stay_in_use(store, mirror, write):
    own = write(gzip.decompress(mirror.files[CITY]), "own.mmdb")
    append(store.folder.settings_file, f"[geo]\ndatabase = '{own}'".encode())
    assert [each.source for each in store.update()] == [*RANGE_LISTS]
    assert store.settings().geo.files == (own,)


def test_a_running_follower_takes_the_new_places(store, mirror, write, following):
    log = write([web_line("/1", ip="2001:480::1")])
    with following(log):
        eventually(lambda: rows(store, "city", "web"), [(None,)])
        update(store)
        append(log, f"{web_line('/2', ip='2001:480::1')}\n".encode())
        eventually(lambda: rows(store, "city", "web"), [(None,), ("San Diego",)])


def test_pages_give_credit_and_backups_keep_it_all(store, mirror, write, tmp_path):
    store.load(write([web_line()]))
    with client_of(store) as client:
        assert CREDIT not in client.get("/web").text
        update(store)
        assert CREDIT in client.get("/web").text
    store.export("web", to=tmp_path / "page.html")
    assert CREDIT in (tmp_path / "page.html").read_text("utf-8")
    store.backup(tmp_path / "copy")
    assert state(Store(tmp_path / "copy")) == state(store)
