import subprocess
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from threading import Event

import pytest
from support.logs import ZEBRA, web_line
from support.receivers import eventually

from zebralog.alerts import memory
from zebralog.alerts.jobs import checking_jobs
from zebralog.store.alerts import reading_alerts


def test_an_unchanged_store_is_not_checked_again_and_a_bad_rule_is_logged_once(site, store):
    site.rules(a={"dataset": "web", "when": "errors>1"}, bad={"dataset": "web", "when": "erors>1"})
    site.log([0])
    said, stop = [], Event()
    stop.set()
    job, _ = checking_jobs(store.folder, lambda *line: said.append(line))
    checked = []
    for _ in range(2):
        job.run(stop)
        with reading_alerts(store.folder) as db:
            checked.append(memory.bookmarks(db)["a"].checked)
    site.log([1])
    job.run(stop)
    assert (checked[0] == checked[1], [level for level, _ in said]) == (True, ["ERROR"])


@pytest.mark.slow
def test_each_message_arrives_once_through_an_outage_and_kill_9(site, store, hook, mail, write):
    def log(minutes_ago, **line):
        with file.open("a") as out:
            out.write(web_line(time=f"{now - timedelta(minutes=minutes_ago):%d/%b/%Y:%T %z}", **line) + "\n")

    def start(*words):
        process = stack.enter_context(subprocess.Popen([*ZEBRA, *words], stdout=subprocess.DEVNULL))
        stack.callback(process.kill)
        return process

    def lacking():
        return [(each["receiver"].partition(":")[0], bool(each["fault"])) for each in store.undelivered()]

    site.rule("server_errors>=1", over="1m", notify=[hook.url, mail.url])
    file, now = write(""), datetime.now(UTC)
    log(10, status=500)
    mail.stop()
    with ExitStack() as stack:
        first = start("load", "--follow", file)
        eventually(lambda: lacking() == [("mailto", True)])
        first.kill()
        first.wait()
        mail.start()
        hook.is_answering.clear()
        others = start("load", "--follow", file), start("serve", "--port", "0")
        eventually(lambda: mail.got)
        log(5)
        eventually(lambda: len(hook.paths) == 2 and lacking() == [("json", False)])
        log(4)
        eventually(lambda: store.sql("FROM web").height == 3)  # while the hook hangs
        for process in others:  # in mid-send
            process.kill()
            process.wait()
    hook.is_answering.set()
    assert (store.check_alerts().subjects, store.undelivered()) == ([], [])
    assert hook.subjects == mail.subjects == [f"{word}: a – server_errors>=1 in web" for word in ("Firing", "Resolved")]
