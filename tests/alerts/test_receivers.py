import json
from importlib import import_module

import pytest
from lxml import html

from zebralog.alerts.receivers import Message, Receiver
from zebralog.core.errors import ZebraError

HOSTILE = "<a href='//x'>b</a><at user_id='all'></at><!channel>[c](//x)@everyone"
TOKEN = "hunter2hunter2hunter2"
# The plugin's module and class, the attribute that holds the service's address, and a URL.
CHATS = {
    "dingtalk": ("NotifyDingTalk", "notify_url", f"dingtalk://{TOKEN}"),
    "feishu": ("NotifyFeishu", "notify_url", f"feishu://{TOKEN}"),
    "wecombot": ("NotifyWeComBot", "notify_url", f"wecombot://{TOKEN}"),
    "slack": ("NotifySlack", "webhook_url", f"slack://T1JJ3T3L2/A1BRTD4JD/{TOKEN}"),
}


@pytest.fixture
def chat(hook, monkeypatch):
    """A service's receiver, whose requests go to the hook."""

    def chat(name, query=""):
        plugin, attribute, url = CHATS[name]
        monkeypatch.setattr(
            getattr(import_module(f"apprise.plugins.{name}"), plugin), attribute, f"http://{hook.address}"
        )
        return Receiver(f"{url}?rto=100{query}")

    return chat


@pytest.mark.slow
@pytest.mark.parametrize("query", ["", "&format=markdown"])
@pytest.mark.parametrize("name", CHATS)
def test_chat_services_get_no_markup_from_a_log(chat, hook, name, query):
    chat(name, query).send(Message(HOSTILE, f"errors>=20 {HOSTILE}", "<p>for mail</p>"))
    sent = json.dumps(hook.got, ensure_ascii=False).replace("\\", "")
    assert "user_id" in sent
    assert [each for each in ("<a", "<!", "](", "@everyone", "for mail", "github", TOKEN) if each in sent] == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["dingtalk", "wecombot"])
def test_a_refusal_with_status_200_is_a_failure(chat, hook, name):
    hook.reply = b'{"errcode":0,"errmsg":"ok"}'
    chat(name).send(Message("subject", "text"))
    hook.reply = b'{"errcode":310000,"errmsg":"keywords not in content"}'
    with pytest.raises(ZebraError, match="error code 310000"):
        chat(name).send(Message("subject", "text"))


@pytest.mark.slow
def test_text_from_a_log_stays_text_in_mail(site, mail):
    site.rule(by="user_agent", notify=mail.url)
    site.log([0], times=3, status=500, agent=rf"{HOSTILE}\x0D\x0ABcc: x@example.org")
    site.check(0)
    site.store.check_alerts()
    page = html.fromstring(mail.got[0].get_body("html").get_content())
    assert HOSTILE in page.text_content()
    assert {each.tag for each in page.iter()} == {"div", "p", "a"}
    assert [link.partition("/web")[0] for link in page.xpath("//@href")] == ["http://127.0.0.1:8750"]
    assert (HOSTILE in mail.subjects[0], mail.got[0]["Bcc"], mail.got[0]["To"]) == (True, None, "ops@example.org")


@pytest.mark.slow
@pytest.mark.parametrize(
    "written", ["json://{hook}/${{SECRET}}", "${{WHOLE}}", "json://ops:${{SECRET}}@{hook}", "nosuch://${{SECRET}}"]
)
def test_a_token_reaches_only_its_receiver(site, hook, zebra, monkeypatch, written):
    monkeypatch.setenv("SECRET", TOKEN + "@/#" * ("@" in written))
    monkeypatch.setenv("WHOLE", f"json://{hook.address}/{TOKEN}")
    hook.status = 503
    site.rule(notify=written.format(hook=hook.address))
    site.log([0], times=3, status=500)
    site.check(0)
    runs = [zebra("alerts", *words) for words in (["check"], ["test"], ["list"], ["list", "-o", "json"])]
    said = "".join(run.out + run.err for run in runs)
    assert [run.code for run in runs] == [1, 1, 0, 0]
    assert ("cannot read this URL" if "nosuch" in written else "status 503") in runs[2].out
    assert TOKEN not in said
    assert not [file for file in site.store.path.rglob("*") if file.is_file() and TOKEN.encode() in file.read_bytes()]


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("mailtos://ops:hunter2@mail.example.org:587?to=ops@example.org", "mailtos://mail.example.org:587"),
        ("mailtos://ops:hun/ter2@mail.example.org", "mailtos://…"),
        ("mailtos://ops:hunter2?x@mail.example.org", "mailtos://…"),
        ("json://127.0.0.1:9000/hunter2", "json://127.0.0.1:9000"),
        ("dingtalk://hunter2", "dingtalk://…"),
        ("hunter2", "…"),
        ("${HOOK}", "${HOOK}"),
    ],
)
def test_a_receiver_is_shown_without_its_secrets(written, shown):
    assert str(Receiver(written)) == shown
