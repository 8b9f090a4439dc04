"""`zebra serve` ends cleanly at any moment, and leaves no process behind."""

import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from itertools import product
from urllib.parse import quote, urlsplit

import psutil
import pytest
from support.logs import requests
from support.tiers import exhaustive

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform == "win32", reason="needs signals")]

# Each holds the start-up at one stage, and says when it is there.
IMPORTING = """
class Slow:
    def find_spec(self, name, *_):
        if name == {!r}:
            print("there", flush=True)
            time.sleep(0.5)
sys.meta_path.insert(0, Slow())
"""
WARMING = """
from zebralog.server import warming
def for_ever(snapshots):
    db = snapshots.latest().session().db
    print("there", flush=True)
    while True:
        db.execute("SELECT sum(hash(range)) FROM range(100000)").fetchall()
warming._render_first_screen = for_ever
"""
STAGES = {"first": IMPORTING.format("typer"), "imports": IMPORTING.format("fastapi"), "warming": WARMING}


@contextmanager
def serving(store, prelude=""):
    code = f"import sys, time\n{prelude}\nfrom zebralog.__main__ import main\nmain()"
    command = [sys.executable, "-c", code, "serve", "--port", "0", "--store", store.path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield server
        finally:
            server.kill()


@pytest.mark.parametrize(
    ("stage", "name"),
    exhaustive(
        product(STAGES, ["SIGTERM", "SIGINT"]),
        usual=[("first", "SIGINT"), ("imports", "SIGTERM"), ("warming", "SIGINT")],
    ),
)
def test_a_signal_during_start_up(store, write, stage, name):
    store.load(write(requests(3)))
    with serving(store, STAGES[stage]) as server:
        assert server.stdout.readline() == "there\n"
        server.send_signal(getattr(signal, name))
        assert (server.communicate(timeout=60)[1], server.returncode) == ("", 0)


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@pytest.mark.parametrize("name", ["SIGTERM", "SIGKILL"])
def test_a_query_of_the_console_ends_with_the_server(store, name):
    query = quote("SELECT levenshtein(repeat('a', 900000), repeat('b', 900000))")
    with serving(store) as server:
        port = urlsplit(server.stdout.readline().strip()).port
        with socket.create_connection(("127.0.0.1", port)) as asking:
            asking.sendall(f"GET /sql?q={query} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
            (child,) = wait_for(psutil.Process(server.pid).children)
            wait_for(lambda: child.cpu_times().user > 1)
            server.send_signal(getattr(signal, name))
            errors = server.communicate(timeout=60)[1]
        wait_for(lambda: not is_running(child))
    assert "Traceback" not in errors
    assert server.returncode == (0 if name == "SIGTERM" else -signal.SIGKILL)
