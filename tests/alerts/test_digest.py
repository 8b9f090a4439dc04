"""Digests, through a real mail server and a webhook."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from itertools import groupby, product
from zoneinfo import ZoneInfo

import pytest
import tomli_w
from lxml.html import fromstring
from support.logs import ZEBRA, xdr_line
from support.receivers import MailServer, Webhook, eventually
from support.senders import logged
from support.tiers import exhaustive
from support.traffic import hour, load_payments, payments

from zebralog.alerts.digest.schedule import DigestEntry
from zebralog.alerts.digest.sending import DueDigests
from zebralog.alerts.outbox import Outbox

pytestmark = pytest.mark.slow

MARKUP = "<a href=//x>[a](b)</a>"


def configure(store, timezone="UTC", **digests):
    (store.path / "zebra.toml").write_text(tomli_w.dumps({"timezone": timezone, "digests": digests}), "utf-8")


def look(store, now):
    """As a process that has just started does."""
    faults = DueDigests(store.folder, lambda *_: None, lambda: now).make()
    Outbox(store.folder).deliver()
    return [str(fault) for fault in faults]


@pytest.fixture
def shop(store):
    return load_payments(store, payments(0, 48) + payments(0, 48, 2, MARKUP, True))


@pytest.fixture
def hook():
    with Webhook() as hook:
        yield hook


# Each zone with a time that its clocks skip or repeat, if they change.
ZONES = {
    "America/New_York": "01:30",
    "America/Santiago": "00:00",
    "Australia/Lord_Howe": "02:15",
    "Asia/Shanghai": "23:30",
}


@pytest.mark.parametrize(("zone", "at"), exhaustive(product(ZONES, ZONES.values()), usual=[*ZONES.items()]))
def test_every_day_of_a_year_falls_due_once_and_in_order(zone, at):
    entry, zone = DigestEntry(at=at), ZoneInfo(zone)
    times = (datetime(2025, 3, 1, tzinfo=UTC) + timedelta(minutes=30 * n) for n in range(48 * 260))
    runs = [(period, next(run)) for period, run in groupby(times, lambda now: entry.last_due(now, zone))]
    assert [period.first for period, _ in runs] == [runs[0][0].first + timedelta(days=n) for n in range(len(runs))]
    for period, now in runs[1:]:
        late = now.astimezone(zone).replace(tzinfo=None) - datetime.fromisoformat(f"{period.following} {at}")
        assert timedelta() <= late < timedelta(minutes=90)


def test_a_week_ends_before_the_day_on_which_it_is_sent():
    entry = DigestEntry(every="week", on="Friday")
    assert entry.last_due(hour(4 * 24 + 7), ZoneInfo("UTC")) == (date(2025, 2, 28), date(2025, 3, 7))
    assert entry.last_due(hour(4 * 24 + 8), ZoneInfo("UTC")) == (date(2025, 3, 7), date(2025, 3, 14))


def test_mail_chat_and_file_get_one_digest_each(shop, hook, tmp_path):
    with MailServer() as mail:
        configure(shop, morning={"notify": [mail.url, hook.url], "to": "../day-{date}.html"})
        with ThreadPoolExecutor(2) as pool:
            assert [*pool.map(look, [shop] * 2, [hour(56)] * 2)] == [[], []]
        file = fromstring((tmp_path / "day-2025-03-11.html").read_text("utf-8"))
        (tmp_path / "day-2025-03-11.html").unlink()
        assert look(shop, hour(79)) == []
    assert mail.subjects == hook.subjects == ["Zebra Daily digest 2025-03-11"]
    assert not [*tmp_path.glob("day-*")]
    body = fromstring(mail.got[0].get_body(["html"]).get_content())
    assert body.xpath("//td//text()") == file.xpath("//td//text()")
    assert MARKUP in body.xpath("//td/text()")
    assert (body.xpath("//svg | //script | //a | //img"), len(file.xpath("//svg"))) == ([], 1)
    assert hook.got[0]["message"].splitlines() == [
        "No incidents were found, but not everything could be judged.",
        "Payments · payments 288 (= 0.0%) · failure_rate 16.7% (= 0.0 pt) · mean_wait –",
        f"The worst · Till · failure_rate · {MARKUP} 100.0%",
    ]


def test_after_downtime_only_the_latest_is_sent_and_missing_data_is_told(shop, hook):
    configure(shop, "Asia/Shanghai", morning={}, notify=hook.url, language="zh")
    assert look(shop, hour(72)) == look(shop, hour(24 * 30)) == []
    assert hook.subjects == ["Zebra 日报 2025-03-12 · 部分数据缺失", "Zebra 日报 2025-04-08 · 没有数据"]
    assert "支付 · payments 96 (= 0.0%)" in hook.got[0]["message"]  # eight hours, against the same of the day before
    assert hook.got[1]["message"] == "支付 · 本时段没有记录。最新记录的时间为 2025-03-12 07:54。"


def test_a_shop_that_closes_at_night_lacks_no_data(store):
    load_payments(store, payments(9, 17) + payments(33, 41))
    assert store.digest(day="2025-03-11").startswith("Zebra Daily digest 2025-03-11\n")


def test_a_fault_is_named_and_stops_nothing_else(store, hook, tmp_path):
    configure(
        store,
        late={"at": "25:00", "notify": hook.url},
        secret={"notify": {"url": "json://user:hunter2@127.0.0.1"}},
        idle={},
        typo={"datasets": "wbe", "notify": hook.url},
        good={"notify": hook.url, "to": str(tmp_path / "later/digest.html")},
    )
    faults = look(store, hour(9))
    assert [fault.partition(":")[0] for fault in faults] == [
        f"digests.{key}" for key in ("late.at", "secret.notify", "idle", "typo", "good")
    ]
    assert "hunter2" not in str(faults)
    (tmp_path / "later").mkdir()
    assert look(store, hour(10)) == faults[:-1]
    assert "There are no rows in this period." in (tmp_path / "later/digest.html").read_text("utf-8")
    assert hook.subjects == ["Zebra Daily digest 2025-03-09 · no data"]


def test_one_can_be_made_now(shop, zebra, hook):
    assert zebra("digest", "--day", "2025-03-12", "--every", "week").out.startswith(
        "Zebra Weekly digest 2025-03-10 – 2025-03-16 · some data is missing\n"
    )
    assert "Asia/Tokyo" in zebra("digest", "--day", "2025-03-12", "--timezone", "Asia/Tokyo", "--to", "-").out
    assert "nobody to send it to" in zebra("digest", "--send").err
    configure(shop, morning={"notify": hook.url})
    hook.status = 500
    failed = zebra("digest", "morning", "--send", "--day", "2025-03-11")
    assert (failed.code, "status 500" in failed.err) == (1, True)
    hook.status = 200
    assert look(shop, hour(56)) == []
    assert hook.subjects == ["Zebra Daily digest 2025-03-11"] * 2  # the one that was kept, and the scheduled one


def test_cron_sends_it_with_the_address_of_the_dashboard(shop, zebra, hook):
    configure(shop, morning={"notify": hook.url, "dashboard": "https://zebra.example.org/"})
    assert zebra("alerts", "check").code == 0
    assert hook.got[0]["message"].endswith("\nhttps://zebra.example.org")


def test_a_follower_sends_it(store, hook, tmp_path):
    configure(store, morning={"notify": hook.url})
    (tmp_path / "logs").mkdir()
    with subprocess.Popen([*ZEBRA, "load", "--follow", tmp_path / "logs"], stderr=subprocess.DEVNULL) as follower:
        try:
            assert eventually(lambda: hook.subjects)[0].endswith("no data")
        finally:
            follower.terminate()


def test_chat_names_the_worst_cells_and_whose_delay_it_is(store, write):
    delays = {"tcp_synack_ms": 20, "first_request_ms": 0, "first_response_ms": 80}
    cells = [(1, 200, 50), (2, 502, 50), (3, 200, 900)]
    lines = [xdr_line(cell_id=cell, status=status, tcp_ack_ms=radio, **delays) for cell, status, radio in cells]
    store.load(write(lines * 30))
    assert store.digest(day="2025-03-12").splitlines()[-2:] == [
        "The worst · Cell · Success rate · 2 0.0%",
        "The worst · Cell · Response delay · 3 1.0 s (Server delay 100 ms, Radio delay 900 ms)",
    ]


def test_it_tells_who_was_listed_in_its_period_and_why(store, write, tmp_path):
    spells = [("192.0.2.7", 0), ("198.51.100.8", 86_400)]
    store.load(write([logged(ip, start + n / 2, f"/item/{n}") for ip, start in spells for n in range(200)]))
    store.scan_bots()
    assert " · Listed: 1 · 192.0.2.7\n" in store.digest(day="2025-03-12") + "\n"
    store.digest(day="2025-03-12", to=(file := tmp_path / "day.html"))
    assert (
        "200 key pages in 5 minutes" in fromstring(file.read_text("utf-8")).get_element_by_id("scrapers").text_content()
    )


def test_an_incident_that_ended_in_the_night_is_not_called_ongoing(store):
    load_payments(store, payments(0, 128, 20) + payments(116, 122, 40, failed=True))
    assert "From 2025-03-14 20:00 to 2025-03-15 02:00, " in store.digest(day="2025-03-14")
