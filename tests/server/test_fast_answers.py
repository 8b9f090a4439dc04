"""What the server does to answer soon: it keeps answers, shows estimates, and drops what nobody waits for."""

import re
import socket
from threading import Event

import pytest
from support.following import eventually
from support.http_client import client_of, served
from support.logs import web_line

from zebralog import Store
from zebralog.query import snapshot
from zebralog.query.answer import Answer

pytestmark = pytest.mark.slow

pytest_plugins = ["support.browser"]

ROWS = 25_600


def on_day(day, count):
    return [web_line(f"/{n % 4}", f"{day}/Mar/2025:09:15:00 +0000", f"192.0.2.{n % 9}") for n in range(count)]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Large by its settings."""
    folder = tmp_path_factory.mktemp("large")
    (folder / "store").mkdir()
    (folder / "store/zebra.toml").write_text("[cache]\nleast_rows = 100\nestimate_above_rows = 0")
    (folder / "access.log").write_text("\n".join([*on_day(12, ROWS), ""]))
    store = Store(folder / "store")
    store.load(folder / "access.log")
    store.tidy()
    return store


def figures(response):
    return re.findall(r'<data value="([^"]*)"', response.text)[:3]


def test_only_a_part_that_asks_for_it_gets_an_estimate_and_only_until_the_answer_is_known(large):
    with client_of(large) as client:
        assert (
            client.get("/api/web/reports/overview", headers={"Zebra-Part": "soon"}).json()["rows"][0]["requests"]
            == ROWS
        )
        soon = client.get("/web/headline", headers={"Zebra-Part": "soon"})
        requests, _, visitors = figures(soon)
        assert "zebra-estimate" in soon.headers
        assert "Estimated from a sample" in soon.text
        assert (int(requests) % 128, visitors) == (0, "")
        assert int(requests) == pytest.approx(ROWS, rel=0.25)
        for kind in ("1", "soon"):
            exact = client.get("/web/headline", headers={"Zebra-Part": kind})
            assert "zebra-estimate" not in exact.headers
            assert figures(exact) == [str(ROWS), str(ROWS), "9"]
        by_visitors = client.get("/web/panel/paths?measure=visitors", headers={"Zebra-Part": "soon"})
        assert "zebra-estimate" not in by_visitors.headers


def test_the_browser_replaces_each_estimate(large, reader):
    reader.only("headline", "chart", "panel-pages")
    estimates = []
    reader.page.on("response", lambda response: estimates.append("zebra-estimate" in response.headers))
    with served(large) as url:
        reader.open(f"{url}/web?where=path=/1")
        eventually(lambda: reader.page.locator(".estimate").count(), 0)
        assert any(estimates)
        assert (reader.figure("requests"), reader.figure("visitors")) == (ROWS / 4, 9)


def test_a_commit_drops_only_the_answers_of_the_days_that_it_touches(store, write, monkeypatch):
    store.load(write(on_day(12, 5) + on_day(14, 3)))
    asked, records = [], Answer.records
    monkeypatch.setattr(Answer, "records", lambda answer: asked.append(answer) or records(answer))
    with client_of(store) as client:

        def counts():
            spans = ({"until": "2025-03-13"}, {"since": "2025-03-14"})
            return [
                client.get("/api/web/reports/overview", params=span).json()["rows"][0]["requests"] for span in spans
            ]

        assert (counts(), len(asked)) == ([5, 3], 2)
        store.load(write(on_day(15, 4), "later.log"))
        assert (counts(), len(asked)) == ([5, 7], 3)


def test_a_query_is_interrupted_when_its_client_goes(store, write, monkeypatch):
    store.load(write(on_day(12, 1)))
    (store.path / "datasets").mkdir()
    endless = "max((SELECT count(*) FROM range(1000000000000000) WHERE hash(range) = 1))"
    (store.path / "datasets/web.toml").write_text(f'[measures.endless]\nsql = "{endless}"')
    began, ended, work_out = Event(), Event(), snapshot.Snapshot._work_out

    def watched(*arguments):
        began.set()
        work_out(*arguments)
        ended.set()

    monkeypatch.setattr(snapshot.Snapshot, "_work_out", watched)
    with client_of(store) as client:
        with socket.create_connection((client.base_url.host, client.base_url.port)) as connection:
            connection.sendall(b"GET /web/panel/paths?measure=endless HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert began.wait(60)
        assert ended.wait(60)
        assert client.get("/web/panel/paths").status_code == 200
