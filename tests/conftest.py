import gc
import json
import os
import shutil
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest

from zebralog.cli import main
from zebralog.io import download

pytest.register_assert_rewrite("support")
pytest_plugins = ["support.dask_cluster", "support.database_servers", "support.following", "support.stores"]
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as `zebra` does: NumPy's idle pool spins in every process

# Fixtures that start a server or a program, or that load the real data.
SLOW_FIXTURES = {"dask", "own_dask", "postgres", "mariadb", "program", "shared"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test is slow if it uses such a fixture, or has one's name as a parameter."""
    for item in items:
        given = item.callspec.params.values() if hasattr(item, "callspec") else ()
        if SLOW_FIXTURES & {*item.fixturenames, *(each for each in given if isinstance(each, str))}:
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    """Otherwise each full collection of garbage walks over every module and test."""
    gc.freeze()


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """Many tests wait on a server or the disk, so one process more than cores is quicker."""
    return min((os.cpu_count() or 1) + 1, 8)


@pytest.fixture(autouse=True)
def _downloads_stay_on_this_machine(monkeypatch):
    """A source that a test has not overridden fails it before anything connects."""

    def checked(url, open_url=download.open_url):
        if not url.startswith(("http://127.0.0.1:", "file:///")):
            pytest.fail(f"{url} is not on this machine")
        return open_url(url)

    monkeypatch.setattr(download, "open_url", checked)


def pytest_sessionfinish():
    """A scrape may leave a thread inside DuckDB, which would abort the interpreter's exit."""
    for thread in threading.enumerate():
        if thread.name == "metrics":
            thread.join()


def need(present, what):
    """Skip without something that only some machines have. CI has everything."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return present


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    need(folder.is_dir(), "the real data in ../shared")
    return folder


@pytest.fixture(scope="session")
def program():
    return lambda name: need(shutil.which(name) or shutil.which(name, path="/usr/sbin"), f"{name} on PATH")


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def zebra(store, capsys):
    """Run the command in this process, on `store`."""

    def zebra(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Run(ended.value.code or 0, *capsys.readouterr())

    return zebra
