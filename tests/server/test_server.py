"""The dashboard's server, asked over loopback without a browser."""

import html
import os
import re
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import cycle, product

import httpx
import pytest
from support.http_client import client_of
from support.logs import ZEBRA, requests, web_line, xdr_line
from support.tiers import exhaustive

from zebralog import Store
from zebralog.dashboard.layout import layout_of
from zebralog.datasets import built_in, built_in_names
from zebralog.server import console, local_users
from zebralog.server.local_users import is_another_user

pytestmark = pytest.mark.slow

pytest_plugins = ["support.browser"]


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    lines = [
        web_line(f"/{n % 7}", f"1{n % 3}/Mar/2025:09:{n % 60:02}:00 +0000", f"192.0.2.{n % 11}", (200, 404)[n % 5 == 0])
        for n in range(250)
    ]
    (folder / "access.log").write_text("\n".join([*lines, *(f"broken {n}" for n in range(4)), ""]))
    (folder / "xdr.csv").write_text(f"{xdr_line()}\n{xdr_line(cell_id=7, status=500)}\n")
    store = Store(folder / "store")
    store.load(folder / "access.log", folder / "xdr.csv")
    return store


@pytest.fixture(scope="module")
def client(loaded):
    with client_of(loaded) as client:
        yield client


def text_of(response):
    return html.unescape(re.sub("<[^>]*>", "", response.text))


@pytest.mark.parametrize("dataset", built_in_names())
def test_every_part_of_a_page_answers_with_or_without_data(client, dataset):
    panels = layout_of(built_in(dataset)).panels
    paths = ["", "/headline", "/chart", "/rows", "/rows.csv"]
    one_of_each_kind = {panel.kind: name for name, panel in panels.items()}.values()
    paths += [f"/panel/{name}" for name in panels]
    paths += [f"/table/{name}{suffix}" for name in one_of_each_kind for suffix in ("", ".csv")]
    assert [path for path in paths if client.get(f"/{dataset}{path}").status_code != 200] == []


@pytest.mark.parametrize(("dataset", "report"), [("web", "pages"), ("web", "bounce"), ("xdr", "cells")])
def test_the_api_equals_the_command_line(client, loaded, zebra, dataset, report):
    asked = {"since": "2025-03-11", "where": "status!=404", "limit": 5}
    options = [f"--{name}={value}" for name, value in asked.items()]
    printed = zebra("report", dataset, report, *options, "-o", "json", "--store", loaded.path).json
    assert client.get(f"/api/{dataset}/reports/{report}", params=asked).json()["rows"] == printed != []


def test_the_headline_equals_the_command_line(client, loaded, zebra):
    names = layout_of(built_in("web")).headline
    options = ["--where=path=/3", f"--measure={','.join(names)}", "-o", "json", "--store", loaded.path]
    (printed,) = zebra("report", "web", "overview", *options).json
    shown = re.findall('<data value="(.*?)"', client.get("/web/headline?where=path=/3").text)
    assert [float(value) for value in shown] == pytest.approx([printed[name] for name in names])


def test_the_api_pages_rows_and_describes_itself(client):
    pages = [client.get(f"/api/web/rows?columns=line_number&limit=125&offset={at}").json() for at in (0, 125)]
    assert [page["cut"] for page in pages] == [True, False]
    assert sorted(row["line_number"] for page in pages for row in page["rows"]) == list(range(1, 251))
    assert {each["name"]: each["rows"] for each in client.get("/api/datasets").json()}["web"] == 250
    assert {"/api/{dataset}/rows", "/api/{dataset}/reports/{name}"} < set(client.get("/openapi.json").json()["paths"])


def test_health_has_sources_and_rejects_with_examples(client):
    page = client.get("/health")
    assert "does not fit the format" in page.text
    assert re.findall(r"broken \d", page.text) == ["broken 0", "broken 1", "broken 2"]
    assert "xdr.csv" in page.text


@pytest.mark.parametrize(
    "path",
    [
        "/web?since=soon",
        "/web?since=99999999999999d",
        "/web?since=2025-03-12&until=2025-03-01",
        "/web?where=nothing=1",
        "/web?where=status",
        "/web?where=status=abc",
        "/web?measure=x",
        "/web?order=x",
        "/web?colour=red",
        "/xdr?tab=x",
        "/web/rows?page=0",
        "/web/rows.csv?where=time>x",
        "/api/web/rows?limit=-1",
        "/api/web/rows?columns=x",
        "/api/web/rows?colour=red",
        "/api/web/reports/pages?by=x",
        "/api/web/reports/pages?every=x",
        "/api/web/reports/pages?measure=x",
        "/api/web/reports/pages?sort=x",
        "/api/web/reports/pages?where=status=abc",
    ],
)
def test_a_bad_parameter_is_named(client, path):
    answer = client.get(path)
    assert answer.status_code == 400
    assert "parameter " + re.findall(r"[?&](\w+)=", path)[-1] in answer.text


@pytest.mark.parametrize(
    "query",
    [
        "since=0001-01-02",
        "until=9999-12-30",
        "since=2030-01-01",
        "until=1999-01-01",
        "where=path=%00",
        "where=country=nowhere",
        "where=status=99999999999999999999999",
        "where=time>2025-03-11",
        "where=is_bot=",
    ],
)
def test_an_odd_parameter_is_no_server_error(client, query):
    for path in ("", "/headline", "/chart", "/panel/places", "/rows"):
        assert client.get(f"/web{path}?{query}").status_code in (200, 400), path


@pytest.mark.parametrize("path", ["/wbe", "/web/panel/x", "/api/web/reports/x", "/api/x/rows", "/static/x.js"])
def test_what_is_not_there_is_a_404(client, path):
    assert client.get(path).status_code == 404


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "rebound.example"}, 400),
        ({"Host": "127.0.0.1.example"}, 400),
        ({"Host": "rebound.example@localhost"}, 400),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"}, 200),
        ({"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "image"}, 403),
        ({"Origin": "http://other.example"}, 403),
        ({"X-Forwarded-For": "192.0.2.7"}, 403),
        ({"Via": "1.1 Caddy"}, 403),
    ],
)
def test_other_hosts_and_sites_are_refused(client, headers, status):
    answer = client.get("/web", headers=headers)
    assert answer.status_code == status
    assert "default-src 'none'; script-src 'self';" in answer.headers["Content-Security-Policy"]


AS_NOBODY = """
import http.client, os, sys, encodings.idna
os.setuid(65534)
for path in sys.argv[2:]:
    connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
    connection.request("GET", path)
    print(connection.getresponse().status)
"""


@pytest.fixture(params=["as this system tells", "by the processes"])
def _either_way(request, monkeypatch):
    if request.param == "by the processes":
        monkeypatch.setattr(local_users, "_kernel_tells", lambda: False)


@pytest.mark.usefixtures("_either_way")
@pytest.mark.skipif(sys.platform == "win32" or os.geteuid() != 0, reason="only root can be another user")
@pytest.mark.parametrize(("sudo", "status"), [("1000", "403"), ("65534", "200")])
def test_without_a_password_other_users_of_the_machine_get_only_the_monitoring(client, monkeypatch, sudo, status):
    monkeypatch.setenv("SUDO_UID", sudo)
    paths = ["/web/rows.csv", "/api/datasets", "/healthz", "/metrics"]
    asked = subprocess.check_output([sys.executable, "-c", AS_NOBODY, str(client.base_url.port), *paths], text=True)
    assert asked.split() == [status, status, "200", "200"]


@pytest.mark.usefixtures("_either_way")
def test_a_sender_that_has_hung_up_passes_for_no_user():
    with socket.create_server(("127.0.0.1", 0)) as server, socket.create_connection(server.getsockname()) as sender:
        ends = sender.getsockname(), server.getsockname()
        assert not is_another_user(*ends)
        sender.close()
        assert is_another_user(*ends)


def test_beyond_loopback_it_does_not_start_without_a_password(zebra):
    run = zebra("serve", "--host", "0.0.0.0", "--port", 0)
    assert (run.code, run.out) == (2, "")
    assert "ZEBRA_PASSWORD" in run.err


def test_a_password_guards_every_page(serving, loaded):
    with serving(loaded.path, ZEBRA_PASSWORD="斑马:1") as url, httpx.Client(base_url=url, trust_env=False) as client:
        for path in ("/web", "/web/rows.csv", "/sql", "/health", "/api/datasets", "/openapi.json"):
            assert client.get(path).status_code == 401
            assert client.get(path, auth=("any", "斑马")).status_code == 401
            assert client.get(path, auth=("any", "斑马:1"), headers={"Host": "logs.example"}).status_code == 200
        assert client.get("/healthz").json() == {"status": "ok"}
        assert client.get("/web", headers={"Authorization": "Basic ?x"}).status_code == 401


def test_it_answers_many_clients_while_another_process_loads(store, write):
    store.load(write(requests(10)))
    more = write(requests(10, 20_000), "more.log")

    def count(_=None):
        return client.get("/api/web/reports/overview?measure=requests").raise_for_status().json()["rows"][0]["requests"]

    with client_of(store) as client, ThreadPoolExecutor(20) as clients:
        seen = {count()}
        with subprocess.Popen([*ZEBRA, "load", more]) as load:
            while load.poll() is None:
                seen.update(clients.map(count, range(20)))
                with suppress(subprocess.TimeoutExpired):
                    load.wait(0.5)
        assert (load.returncode, seen | {count()}) == (0, {10, 20_000})


def test_broken_settings_are_explained_until_they_are_mended(store):
    with client_of(store) as client:
        (store.path / "zebra.toml").write_text("timezone = ")
        broken = client.get("/")
        assert (broken.status_code, "zebra.toml" in broken.text) == (500, True)
        (store.path / "zebra.toml").write_text("")
        assert client.get("/").status_code == 200
        (store.path / "zebra.toml").write_text("timezone = ")
        assert [client.get(path).status_code for path in ("/sql", "/api/datasets", "/healthz")] == [200, 500, 503]
        assert "值无效，文本需要加引号" in client.get("/health?lang=zh").text
        (store.path / "zebra.toml").write_text("")
        assert [client.get(path).status_code for path in ("/", "/web", "/sql", "/health")] == [200] * 4


FORBIDDEN = [
    "SELECT * FROM read_text('{secret}')",
    "SELECT * FROM '{secret}'",
    "COPY (SELECT 1) TO '{secret}'",
    "SELECT 1; DROP VIEW web",
    "SET enable_external_access = true",
    "ATTACH '{secret}.db'",
    "SELEC",
]


@pytest.mark.parametrize(
    ("query", "path"),
    exhaustive(product(FORBIDDEN, ["/sql", "/sql.csv"]), usual=[*zip(FORBIDDEN, cycle(["/sql", "/sql.csv"]))]),
)
def test_the_console_only_reads_the_store(client, write, query, path):
    secret = write("word\nswordfish\n", "secret.csv")
    answer = client.get(path, params={"q": query.format(secret=secret)})
    assert (answer.status_code, "swordfish" in answer.text) == (400, False)
    assert (secret.read_text(), list(secret.parent.iterdir())) == ("word\nswordfish\n", [secret])


def test_the_console_has_limits(client, monkeypatch):
    def ask(query, path="/sql"):
        return text_of(client.get(path, params={"q": query}))

    assert "Only the first 1,000 rows" in ask("FROM range(1001)")
    assert len(ask("FROM range(1001)", "/sql.csv").splitlines()) == 1002
    assert "over 100,000 rows" in ask("FROM range(100001)", "/sql.csv")
    assert "over 50 MB" in ask("SELECT repeat('中', 1000000) FROM range(20)")
    monkeypatch.setattr(console, "SECONDS", 1)
    assert "took over 1 s" in ask("SELECT sum(hash(range)) FROM range(10000000000000)")
    assert "took over 1 s" in ask("SELECT levenshtein(repeat('a', 900000), repeat('b', 900000))", "/sql.csv")


@pytest.mark.parametrize("path", exhaustive(["/sql", "/sql.csv"], usual=["/sql"]))
def test_the_console_stops_a_query_that_takes_too_much_memory(client, path):
    assert "needs more memory" in text_of(client.get(path, params={"q": "SELECT repeat('x', 1000000000)"}))
    assert "250" in text_of(client.get(path, params={"q": "SELECT count(*) FROM web"}))


@pytest.mark.parametrize(
    ("query", "said"),
    [
        ("SELECT repeat('x', 9000000)", "x…"),
        ("SELECT range(1000000)", "…"),
        ("SELECT error(repeat('x', 9000000))", "x…"),
        ("SELECT repeat('x', 1990), repeat('y', 1990) FROM range(1000)", "Only the first 500 rows"),
    ],
)
def test_a_page_of_the_console_stays_small(client, query, said):
    page = client.get("/sql", params={"q": query})
    assert said in text_of(page)
    assert len(page.content) < 5e6


def test_a_download_from_the_console_has_whole_cells(client):
    file = client.get("/sql.csv", params={"q": "SELECT repeat('é', 900000) AS a"})
    assert file.content.decode() == f"\ufeffa\r\n{'é' * 900_000}\r\n"


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Accept-Language": "zh-CN,en;q=0.8"}, "zh"),
        ({"Accept-Language": "fr, en, zh"}, "en"),
        ({"Accept-Language": "zh", "Cookie": "zebra-language=en"}, "en"),
        ({"Cookie": "zebra-language=../x"}, "en"),
    ],
)
def test_the_language_is_the_browsers_unless_one_was_chosen(client, headers, code):
    assert f'<html lang="{code}">' in client.get("/web", headers=headers).text


def test_the_api_compares_spans(client):
    url = "/api/web/reports/overview?until=2025-03-12&where=status=404&measure=requests&compare="
    assert client.get(url + "1d").json()["rows"] == [{"requests": 16, "requests_before": 17, "requests_change": -1}]
    assert client.get(url + "soon").status_code == 400
