"""A real Dask scheduler and workers, as separate processes on loopback."""

import os
import subprocess
import sys
import time

import pytest

from support.servers import free_port

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
# By default an idle process watches itself a hundred times a second.
QUIET = {
    "POLARS_MAX_THREADS": "1",
    "DASK_DISTRIBUTED__ADMIN__TICK__INTERVAL": "2s",
    "DASK_DISTRIBUTED__ADMIN__SYSTEM_MONITOR__INTERVAL": "5s",
    "DASK_DISTRIBUTED__WORKER__MEMORY__MONITOR_INTERVAL": "5s",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
}


class Dask:
    def __init__(self, folder):
        self.port, self.folder = free_port(), folder
        self.address = f"tcp://127.0.0.1:{self.port}"
        self.scheduler, self.workers, self._started = None, [], []

    def _start(self, program, *arguments, before=(), **environment):
        command = [*before, sys.executable, "-m", f"distributed.cli.dask_{program}", *arguments, *LOOPBACK]
        environment = os.environ | QUIET | {"DASK_TEMPORARY_DIRECTORY": str(self.folder)} | environment
        self._started.append(subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL))
        return self._started[-1]

    def start_scheduler(self):
        self.scheduler = self._start("scheduler", "--port", str(self.port))

    def add_worker(self, **options):
        self.workers.append(self._start("worker", self.address, "--nthreads", "1", "--no-nanny", **options))

    def wait(self):
        from zebralog.io.cluster.connection import connect  # most runs need no Dask

        with connect(self.address, need_workers=False, patience=90) as cluster:
            deadline = time.monotonic() + 90
            while len(cluster.client.nthreads()) != len(self.workers):
                assert time.monotonic() < deadline
                time.sleep(0.05)

    def kill(self, process):
        process.kill()
        process.wait()
        self.workers = [worker for worker in self.workers if worker is not process]

    def stop(self):
        for process in self._started:
            self.kill(process)


def started(folder, workers):
    dask = Dask(folder)
    try:
        dask.start_scheduler()
        for _ in range(workers):
            dask.add_worker()
        dask.wait()
        yield dask
    finally:
        dask.stop()


@pytest.fixture(scope="session")
def dask(tmp_path_factory):
    """Two workers. A test that harms one replaces it."""
    yield from started(tmp_path_factory.mktemp("dask"), 2)


@pytest.fixture
def own_dask(tmp_path):
    """A scheduler with no workers yet."""
    yield from started(tmp_path, 0)
