import gzip
import os
import random
import shutil
import signal
import subprocess
import time
from contextlib import nullcontext
from threading import Event

import pytest
from support.following import append, eventually
from support.logs import ZEBRA, facts, rejects, requests, stored
from support.servers_and_views import in_time_order, line, probes, stored_lines
from support.tiers import exhaustive

from zebralog import UsageError

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("given", exhaustive(["", "access.log", "*.log"], ["access.log"]))
def test_every_rotation(store, write, following, given):
    live, pick, count = write(requests(30), "logs/access.log"), random.Random(given), 30
    with following(live.parent / given) as rounds:
        for number, rotation in enumerate(["rename", "copytruncate", "compress", "none", "copytruncate"]):
            for _ in range(2):
                size = pick.choice([20, 200])
                append(live, requests(count, count + size))
                count += size
                if not _:  # the second lot is rotated away before it can be read
                    eventually(lambda: stored(store), list(range(count)))
            rotated = live.with_name(f"access.log.{number}")
            if rotation == "rename":
                live.rename(rotated)
            elif rotation == "copytruncate":
                shutil.copy(live, rotated)
            elif rotation == "compress":
                rotated.with_suffix(".gz").write_bytes(gzip.compress(live.read_bytes()))
            if rotation != "none":
                live.write_bytes(b"")
        eventually(lambda: stored(store), list(range(count)))
    assert not rounds.errors
    assert not [problem for summary in rounds.summaries for problem in summary.problems]


def test_a_named_file_does_not_bring_its_history(store, write, following):
    write(requests(100, 200), "access.log.1")
    with following(write(requests(5), "access.log")):
        assert stored(store) == list(range(5))


@pytest.mark.parametrize("was_followed", [True, False])
def test_every_rotation_that_no_follower_saw(store, write, following, was_followed):
    os.utime(write(requests(900, 910), "access.log.9"), (1, 1))
    live = write(requests(10), "access.log")
    with following(live) if was_followed else nullcontext(store.load(live)):
        pass
    append(live, requests(10, 20))
    live.rename(live.with_name("access.log.3"))
    write(gzip.compress(requests(20, 30)), "access.log.2.gz"), write(requests(30, 40), "access.log.1")
    with following(write(requests(40, 50), "access.log")):
        assert stored(store) == list(range(50))


def test_idle_servers_keep_their_probes_as_they_grow(store, write, following, tmp_path):
    logs = [in_time_order(probes(0, 90), [line(second, url="/visit")]) for second in (33, 61)]
    files = [write("", f"logs/web{n}.log") for n in range(2)]
    with following(tmp_path / "logs"):
        for start in range(0, 40, 8):
            for file, lines in zip(files, logs, strict=True):
                append(file, "".join(lines[start : start + 8]).encode())
            time.sleep(0.3)
        eventually(lambda: stored_lines(store), sorted(logs[0] + logs[1]))


def test_new_folders_get_their_labels(store, write, following, tmp_path):
    write(requests(2), "logs/web1/access.log")
    with following(tmp_path / "logs/{source}/access.log"):
        write(requests(2), "logs/web2/access.log")
        eventually(lambda: facts(store, "source"), [("web1",)] * 2 + [("web2",)] * 2)


def test_a_label_from_the_path_does_not_double_a_loaded_file(store, write, following, tmp_path):
    store.load(write(requests(2), "logs/web1/access.log"))
    with following(tmp_path / "logs/{source}/access.log") as rounds:
        assert "without a label" in rounds.summaries[0].problems[0].cause
    assert store.sql("SELECT count(*) FROM web").item() == 2


def test_only_new_bytes_are_read_and_lines_keep_their_numbers(store, write, following):
    file = write(requests(500))
    with following(file) as rounds:
        append(file, requests(500, 503))
        eventually(lambda: sum(summary.loaded for summary in rounds.summaries), 503)
    assert rounds.summaries[-1].bytes_read == len(requests(500, 503))
    assert store.sql("SELECT bool_and(line_number = url[2:]::INTEGER + 1) FROM web").item()
    assert store.load(file).read == 0


def test_a_line_without_an_end_is_loaded_once_it_rests_and_replaced_if_it_grows(store, write, following):
    file = write(requests(50)[:-1])
    with following(file):
        eventually(lambda: stored(store), list(range(50)))
        append(file, b"\n" + requests(50, 51)[:30])
        eventually(lambda: len(rejects(store)), 1)
        append(file, requests(50, 52)[30:])
        eventually(lambda: stored(store), list(range(52)))
    assert rejects(store) == []


def test_marker_new_folders_and_another_load(store, write, following):
    folder = write(requests(5), "drop/a.csv").parent
    with following(folder, wait_for_marker=True):
        write(requests(5, 9), "drop/2025/b.csv")
        write("", "drop/2025/b.ctr")
        eventually(lambda: stored(store), [5, 6, 7, 8])
        assert store.load(write(requests(9, 10))).loaded == 1
        write("", "drop/a.ctr")
        eventually(lambda: stored(store), list(range(10)))


def test_marker_without_following(store, write):
    folder = write(requests(5), "drop/a.csv").parent
    assert "1 of the files" in store.load(folder, wait_for_marker=True).notes[0]
    write("", "drop/a.ctr")
    assert store.load(folder, wait_for_marker=True).loaded == 5


def test_a_bad_file_is_named_once_and_stops_nothing(store, write, following):
    bad = write("nonsense\n", "logs/bad.txt")
    with following(bad.parent) as rounds:
        eventually(lambda: sum(len(summary.problems) for summary in rounds.summaries), 1)
        append(bad, b"more\n")
        write(requests(3), "logs/good.log")
        eventually(lambda: stored(store), [0, 1, 2])
    assert sum(len(summary.problems) for summary in rounds.summaries) == 1


def test_a_pipe_is_refused(store):
    with pytest.raises(UsageError, match="pipe"):
        store.load("-", follow=Event())


def test_sigterm_ends_it_cleanly(store, write):
    file = write(requests(3))
    with subprocess.Popen([*ZEBRA, "load", "--follow", file], stderr=subprocess.PIPE, text=True) as process:
        eventually(lambda: stored(store), [0, 1, 2])
        append(file, requests(3, 5))
        eventually(lambda: stored(store), [0, 1, 2, 3, 4])
        process.send_signal(signal.SIGTERM)
        last = process.stderr.read().splitlines()[-1]
    assert (process.returncode, last.split(" ", 1)[1]) == (0, "INFO stopped, with 5 loaded and 0 rejected in all")
