"""The dashboard's server in a thread, and a client of it."""

import threading
from contextlib import contextmanager

import httpx
import pytest

from zebralog.server import console
from zebralog.server.app import create_app
from zebralog.server.listening import answering, listen, url_of


@contextmanager
def served(store):
    """The address, with no slash at its end."""
    with (
        pytest.MonkeyPatch.context() as patch,
        listen("127.0.0.1", 0, None) as listener,
        answering(create_app(store), listener),
    ):
        patch.setattr(console, "SECONDS", 300)  # the machine may be busy
        yield url_of(listener).removesuffix("/")
    for thread in threading.enumerate():
        if thread.name == "refreshing":  # a search for incidents, inside DuckDB, would abort the exit
            thread.join()


@contextmanager
def client_of(store):
    # Without TLS there is nothing to verify, and reading the certificates takes longer than most requests.
    with served(store) as url, httpx.Client(base_url=url, trust_env=False, timeout=60, verify=False) as client:
        yield client
