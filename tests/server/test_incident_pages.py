"""What needs attention, the usual range and the map, without a browser."""

from types import SimpleNamespace

import pytest
from lxml import html
from support.http_client import client_of
from support.logs import START_MS, web_line, xdr_line
from support.receivers import eventually
from support.traffic import hour, load_payments, payments

from zebralog.alerts.checking import Check
from zebralog.dashboard import places
from zebralog.dashboard.drawing import Shade
from zebralog.query.snapshot import Snapshots
from zebralog.server import lookout

pytestmark = pytest.mark.slow

SOON = {"Zebra-Part": "soon"}


def part(client, url, **options):
    return html.fromstring(f"<div>{client.get(url, **options).raise_for_status().text}</div>")


def in_utc(store):
    store.path.mkdir(exist_ok=True)
    store.folder.settings_file.write_text('timezone = "UTC"\n')
    return store


def test_a_first_screen_starts_no_search_and_too_little_history_is_said(store, write):
    store.load(write([web_line()]))
    with client_of(store) as client:
        for _ in range(3):
            assert "Looking for incidents" in client.get("/incidents/open", headers=SOON).text
        said = eventually(lambda: "Looking" not in (text := client.get("/incidents/open").text) and text)
        assert "too little history" in said
        assert "No incident is open" not in said
        assert "not everything could be judged" in client.get("/incidents/list").text
        assert "There is nothing to compare" in client.get("/web/causes").text


def test_the_search_is_redone_for_a_new_quarter_hour_or_an_earlier_day_only(store, write, monkeypatch):
    monkeypatch.setattr(lookout, "time", SimpleNamespace(time=lambda: 0))
    monkeypatch.setattr(lookout, "recent_incidents", lambda snapshot: snapshot.version)
    monkeypatch.setattr("zebralog.server.refreshing._RESTS", 0)
    watch, snapshots = lookout.Lookout(), Snapshots(store.folder)

    def is_searched(since):
        store.load(write([web_line(time=f"{hour(since):%d/%b/%Y:%T %z}")], f"{since}.log"))
        if thread := watch.refresh(snapshots.latest()):
            thread.join()
        return bool(thread)

    assert [*map(is_searched, (30, 30.1, 30.3, 2))] == [True, False, True, True]
    assert watch.latest(snapshots.latest())
    monkeypatch.setattr(snapshots.latest(), "counts", {})
    assert watch.latest(snapshots.latest()) is None


def test_firing_and_broken_alerts_and_undelivered_messages_need_attention(store, write):
    store.load(write([web_line(url=f"/{n}", time="12/Mar/2025:09:14:59 +0000", status=500) for n in range(3)]))
    store.folder.settings_file.write_text(
        'alerts.errors = {dataset="web", when="server_errors>=3", over="4m", by="ip", notify="json://${ZEBRA_UNSET}"}\n'
        'alerts.typo = {dataset="web", when="errrors>=3", over="4m"}\n'
    )
    Check(store.folder, lambda: hour(57.25).timestamp()).run()
    with client_of(store) as client:
        for url in ("/incidents/open", "/incidents/list"):
            firing, broken, *undelivered = (
                each.text_content() for each in part(client, url, headers=SOON).find_class("urgent")
            )
            assert ("Firing since" in firing, "Client = 192.0.2.1" in firing) == (True, True)
            assert "cannot be checked" in broken
            assert "Undelivered" in undelivered[0]


def test_the_usual_range_goes_by_days_of_the_same_kind_and_waits_for_the_second_answer(store):
    hourly = [4, 8, 12, 16, 20, 100, 400, 24, 40]  # from a Monday
    load_payments(in_utc(store), [line for day, n in enumerate(hourly) for line in payments(24 * day, 24 * day + 2, n)])
    with client_of(store) as client:

        def labels(day, **options):
            url = f"/pay/chart?since=2025-03-{day}&until=2025-03-{day + 1}"
            return part(client, url, **options).xpath("//rect/@data-label")

        assert labels(18, headers=SOON)[0] == "2025-03-18 00:00  10"
        assert labels(18)[0] == "2025-03-18 00:00  10\nUsually 2 to 6"
        assert labels(16)[0] == "2025-03-16 00:00  100"  # one Saturday is too few
        causes = client.get("/pay/causes?since=2025-03-16&until=2025-03-16T02:00").text
        assert "Possible cause, not sure" in causes


@pytest.mark.parametrize(("days_with_incidents", "usual"), [([1], "8 to 8"), ([1, 2, 3], "8 to 400")])
def test_a_short_incident_is_not_usual_unless_most_days_have_one(store, monkeypatch, days_with_incidents, usual):
    lines = [line for day in range(9) for line in payments(24 * day, 24 * day + 2, 200 if day == 1 else 4)]
    load_payments(in_utc(store), lines)
    shades = [Shade((hour(24 * day), hour(24 * day + 2)), "", "") for day in days_with_incidents]
    recent = SimpleNamespace(shades=lambda page: shades, searched={})
    monkeypatch.setattr("zebralog.server.charts.incidents_for", lambda request: (recent, True))
    with client_of(store) as client:
        labels = part(client, "/pay/chart?since=2025-02-20&until=2025-03-19").xpath("//rect/@data-label")
        assert [each.partition("Usually ")[2] for each in labels if each.startswith("2025-03-17")] == [usual]


def test_the_chart_of_a_change_ends_with_the_data(store):
    load_payments(in_utc(store), payments(0, 72, 4))
    with client_of(store) as client:
        (chart,) = part(client, "/pay/causes?since=2025-03-12").xpath("//*[@id='chart-change']/@data-src")
        assert "since=2025-03-10&until=2025-03-13" in chart


def test_the_hour_that_a_clock_repeats_has_its_own_links(store):
    store.path.mkdir(exist_ok=True)
    store.folder.settings_file.write_text('timezone = "Europe/Berlin"\n')
    load_payments(store, payments(24 * 229, 24 * 231, 1))
    with client_of(store) as client:
        spots = part(client, "/pay/chart").xpath("//rect[starts-with(@data-since, '2025-10-26T02')]")
        assert [(each.get("data-since"), each.get("data-value")) for each in spots] == [
            ("2025-10-26T02:00", "1.0"),
            ("2025-10-26T02:00:00+01:00", "1.0"),
        ]


@pytest.mark.parametrize("east", [120, 179.95], ids=["inland", "across the date line"])
def test_a_crowded_map_keeps_the_silent_and_the_greatest(store, write, monkeypatch, east):
    monkeypatch.setattr(places, "MOST_PLACES", 600)
    cells = range(1, 2001)
    lines = [xdr_line(cell_id=cell, dl_bytes=cell, ms=START_MS + 86_400_000 * (cell > 1)) for cell in cells]
    in_utc(store).load(write(lines, "xdr.csv"))
    table = [f"{cell},{cell // 50 / 100 + 0.001},{(east + cell % 50 / 100 + 180) % 360 - 180:.5f}" for cell in cells]
    store.import_lookup("cells", write(["ECI,lat,lng", *table], "cells.csv"))
    with client_of(store) as client:
        day = store.sql("SELECT max(time)::DATE::VARCHAR AS day FROM xdr").item()
        drawn = part(client, f"/xdr/map/cells?since={day}")
        kinds = [each.get("class").split()[1] for each in drawn.find_class("place")]
        assert (len(kinds), kinds.count("tone-4"), kinds[-1]) == (600, 400, "silent")
        assert "There is no room for 1,400 more" in drawn.text_content()
        assert "Not drawn" not in drawn.text_content()
