import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from support.receivers import Webhook, eventually

from zebralog.alerts import outbox as outbox_module
from zebralog.alerts.outbox import Outbox
from zebralog.alerts.receivers import Message

pytestmark = pytest.mark.slow


@pytest.fixture
def outbox_to(store):
    def make(*urls):
        store.folder.create()
        store.folder.settings_file.write_text(f"[alerts.a]\nnotify = {json.dumps(urls)}\n")
        return Outbox(store.folder)

    return make


def put(outbox, *keys):
    return [outbox.put(key, "alerts.a", Message(key, "text", "<p>html</p>")) for key in keys]


def test_a_key_is_delivered_once_however_many_send(outbox_to, store, hook, mail):
    outbox = outbox_to(hook.url, mail.url)
    assert put(outbox, "one", "two", "one") == [True, True, False]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda _: Outbox(store.folder).deliver(), range(3)))
    assert (put(outbox, "one"), outbox.deliver()) == ([False], [])
    assert hook.subjects == mail.subjects == ["one", "two"]
    assert (hook.got[0]["message"], mail.got[0].get_body("html").get_content()) == ("text", "<p>html</p>")


def test_a_receiver_that_is_down_repeats_nothing_for_the_others(outbox_to, hook, mail):
    outbox, said = outbox_to(hook.url, mail.url), []
    mail.stop()
    put(outbox, "one", "two")
    outbox.deliver(lambda *line: said.append(line))
    left = outbox.deliver(lambda *line: said.append(line))
    assert [(each.key, each.attempts, each.fault) for each in left] == [
        ("one", 2, "it refused the connection"),
        ("two", 0, ""),
    ]
    assert [level for level, _ in said].count("WARNING") == 1
    mail.start()
    assert outbox.deliver() == []
    assert hook.subjects == mail.subjects == ["one", "two"]


def test_a_refused_mail_address_repeats_nothing_for_the_others(outbox_to, mail):
    outbox = outbox_to(f"{mail.url},gone@example.org,dev@example.org")
    put(outbox, "one")
    outbox.deliver()
    assert [(each.attempts, each.fault) for each in outbox.deliver()] == [(2, "it answered with SMTP code 550")]
    assert sorted(each["To"] for each in mail.got) == ["dev@example.org", "ops@example.org"]


def test_a_receiver_that_hangs_delays_no_other(outbox_to, hook):
    with Webhook() as hanging:
        hanging.is_answering.clear()
        outbox = outbox_to(hanging.url, hook.url)
        job = outbox.job(lambda *_: None)
        for key in ("one", "two"):
            put(outbox, key)
            eventually(lambda key=key: job.run(Event()) or key in hook.subjects)
        eventually(lambda: hanging.paths)
        hanging.is_answering.set()
        outbox.deliver()
        assert outbox.deliver() == []
        assert hanging.subjects == hook.subjects == ["one", "two"]


def test_a_corrected_url_gets_what_is_waiting(outbox_to, hook):
    put(outbox := outbox_to("jsno://127.0.0.1"), "one")
    assert [each.fault for each in outbox.deliver()] == ["Apprise cannot read this URL"]
    assert (outbox_to(hook.url).deliver(), hook.subjects) == ([], ["one"])


def test_a_disk_that_cannot_note_a_message_as_sent_does_not_have_it_repeated(outbox_to, store, hook):
    put(outbox := outbox_to(hook.url), "one")
    db, said = sqlite3.connect(store.folder.alerts_file), []
    db.execute("CREATE TRIGGER no_room BEFORE INSERT ON attempts BEGIN SELECT raise(ABORT, 'disk is full'); END")
    for _ in range(3):
        outbox.deliver(lambda *line: said.append(line))
    assert [(level, "disk is full" in text) for level, text in said] == [("WARNING", True)]
    db.execute("DROP TRIGGER no_room")
    db.close()
    assert (outbox.deliver(), hook.subjects) == ([], ["one"])


def test_the_settings_are_not_read_anew_for_each_message(outbox_to, hook, monkeypatch):
    put(outbox := outbox_to(hook.url), *"abcdefghijkl")
    reads, read_toml = [], outbox_module.read_toml
    monkeypatch.setattr(outbox_module, "read_toml", lambda file: reads.append(file) or read_toml(file))
    assert (outbox.deliver(), "".join(hook.subjects)) == ([], "abcdefghijkl")
    assert len(reads) < 12
