"""A connection to a Dask cluster, whose faults come soon and with their cause."""

import asyncio
import logging
import subprocess
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Generic, TypeVar

from zebralog.core.errors import UsageError, ZebraError
from zebralog.core.machine import cores

try:
    import dask
    import distributed
    from distributed.comm import addressing, core
except ImportError:
    raise ZebraError("a cluster needs Dask, which is not installed", 'in a clone: pip install ".[cluster]"') from None

PATIENCE_SECONDS = 10.0  # for the scheduler to answer, and for a first or a replacement worker
_POLL_SECONDS = 1.0
RESUME = "the store is whole, and the same command carries on"

Result = TypeVar("Result")


class Task(Generic[Result]):
    def __init__(self, cluster: "Cluster", future: Any) -> None:
        self._cluster, self._future = cluster, future

    def result(self) -> Result:
        while True:
            try:
                result: Result = self._future.result(timeout=_POLL_SECONDS)
            except TimeoutError:
                if self._future.status == "error" and isinstance(own := self._future.exception(), TimeoutError):
                    raise ZebraError(f"a task timed out on a worker: {own}", "check its disks and network") from None
                self._cluster.watch()
            except distributed.KilledWorker:
                raise ZebraError(
                    "one task has killed several workers", "look in their logs for lack of memory"
                ) from None
            except CancelledError:
                raise self._cluster.lost() from None
            except ModuleNotFoundError as error:
                raise ZebraError(f"a worker lacks {error.name}", "install the same Zebra on every worker") from None
            else:
                return result


class Cluster:
    def __init__(self, client: Any, address: str, answer_seconds: float) -> None:
        self.client, self.address, self._answer_seconds = client, address, answer_seconds
        self.threads = 1
        self._version = version("zebralog")
        self._last_seen_working = time.monotonic()

    def submit(self, function: Callable[..., Result], *arguments: Any, worker: str | None = None) -> Task[Result]:
        """Dask runs it again if its worker is lost, so it must do no harm when run twice."""
        if self.client.status != "running":
            raise self.lost()
        # In one opaque value, which Dask does not search for further tasks.
        call = _Call(self._version, function, arguments)
        preference = {"workers": [worker], "allow_other_workers": True} if worker else {}
        return Task(self, self.client.submit(call, pure=False, **preference))

    def on_every_worker(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Each worker's result or exception, by its address."""
        found = self.ask(self.client.run, function, *arguments, on_error="return")
        return dict(found)

    def ask(self, method: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
        """Call a method of the client, without waiting for ever on a scheduler that has gone."""
        try:
            result: Result = self.client.sync(method, *arguments, callback_timeout=self._answer_seconds, **options)
        except (OSError, CancelledError, AttributeError) as error:  # a client that has lost its scheduler drops it
            raise self.lost() from error
        return result

    def ask_scheduler(self, operation: str, **arguments: Any) -> Any:
        if not self.client.scheduler:
            raise self.lost()
        return self.ask(getattr(self.client.scheduler, operation), **arguments)

    def workers(self) -> list[str]:
        """Their addresses. It waits a while for at least one."""
        while not (threads := self.ask(self.client.nthreads)):
            self.watch()
            time.sleep(0.1)
        self._last_seen_working = time.monotonic()
        return sorted(threads)

    def watch(self) -> None:
        """Fail if there has been no worker for a while."""
        if self.client.status != "running":
            raise self.lost()
        if threads := sum(self.ask(self.client.nthreads).values()):
            self.threads, self._last_seen_working = threads, time.monotonic()
        elif time.monotonic() - self._last_seen_working > PATIENCE_SECONDS:
            remedy = f"start one with `dask worker {self.address}`; {RESUME}"
            raise ZebraError("the cluster has no workers", remedy, self.address)

    def check_workers(self) -> None:
        self.workers()
        self.watch()
        for worker, theirs in self.on_every_worker(version, "zebralog").items():
            if not isinstance(theirs, OSError):
                _check_version(self._version, theirs if isinstance(theirs, str) else None, f"worker {worker}")

    def lost(self) -> ZebraError:
        return ZebraError("the scheduler was lost", f"start it again; {RESUME}", self.address)


class Connection:
    """To a cluster that is reached, or started, only when it is first needed."""

    def __init__(self, address: str) -> None:
        self._address, self._stack = address, ExitStack()

    @cached_property
    def cluster(self) -> Cluster:
        return self._stack.enter_context(connect(self._address))

    def close(self) -> None:
        vars(self).pop("cluster", None)
        self._stack.close()


@dataclass(frozen=True)
class Worker:
    name: str
    threads: int
    memory: int | None  # what its tasks may use, well short of where Dask pauses it


def this_worker() -> Worker:
    worker = distributed.get_worker()
    limit = worker.memory_manager.memory_limit
    return Worker(f"worker {worker.address}", worker.state.nthreads, limit // 2 if limit else None)


class _Call:
    """Checks the version too, for a worker that joins late."""

    def __init__(self, version: str, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self.version, self.function, self.arguments = version, function, arguments
        self.__name__ = function.__name__

    def __call__(self) -> Any:
        _check_version(self.version, _own_version(), f"worker {distributed.get_worker().address}")
        return self.function(*self.arguments)


@cache
def _own_version() -> str:
    return version("zebralog")


def _check_version(ours: str, theirs: str | None, worker: str) -> None:
    if theirs != ours:
        has = f"has Zebra {theirs}" if theirs else "has no Zebra"
        raise ZebraError(f"{has}, and this is {ours}", "install the same version on every machine", worker)


@contextmanager
def connect(address: str, *, need_workers: bool = True, patience: float | None = None) -> Iterator[Cluster]:
    """`local` starts a worker for each core, on loopback."""
    for name in ("distributed", "tornado", "asyncio"):  # their faults are reported here, once
        logging.getLogger(name).setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        # Blocks of lines are large on purpose, and the scheduler must hold them to run a task again.
        stack.enter_context(dask.config.set({"distributed.admin.large-graph-warning-threshold": "1GB"}))
        target = stack.enter_context(_local_cluster()) if address == "local" else address
        try:
            if isinstance(target, str):
                _check_answers(target, patience or PATIENCE_SECONDS)
            client = distributed.Client(
                target, timeout=patience or PATIENCE_SECONDS, set_as_default=False, direct_to_workers=False
            )
        except (ValueError, AssertionError, TypeError) as error:
            remedy = "give local, tcp://HOST:PORT, or tls://HOST:PORT with Dask's TLS settings"
            raise UsageError(f"cannot use this address: {error}", remedy, address) from None
        except (OSError, RuntimeError):
            raise ZebraError(
                "no Dask scheduler answers here", "check the address, and its TLS settings", address
            ) from None
        stack.callback(_close, client)
        cluster = Cluster(client, getattr(target, "scheduler_address", address), patience or PATIENCE_SECONDS * 3)
        if need_workers:
            cluster.check_workers()
        yield cluster


def _check_answers(address: str, seconds: float) -> None:
    """Dask's client waits for ever on a port that accepts and says nothing, as a frozen scheduler's does."""

    scheme, place = addressing.parse_address(address)
    if not 0 < addressing.parse_host_port(place)[1] < 65536:  # the system would wrap it round to another
        raise ValueError("a port is from 1 to 65535")
    remedy = "set DASK_DISTRIBUTED__COMM__TLS__CA_FILE, and likewise CLIENT__CERT and CLIENT__KEY"
    try:
        security = distributed.Security().get_connection_args("client")
    except OSError as error:
        raise ZebraError(f"cannot read the TLS certificate or key: {error.strerror}", remedy, address) from None
    if scheme == "tls" and not security["ssl_context"]:
        raise ZebraError("this machine has no TLS certificate for the cluster", remedy, address)
    if scheme == "tcp" and security["require_encryption"]:
        raise UsageError("Dask's settings here require encryption", f"give tls://{place}", address)

    async def greet() -> None:
        async with asyncio.timeout(seconds):
            await (await core.connect(address, timeout=seconds, **security)).close()

    with ThreadPoolExecutor(1) as thread:  # the caller's may have an event loop already
        thread.submit(asyncio.run, greet()).result()


def _close(client: Any) -> None:
    with suppress(OSError, CancelledError):
        client.close(timeout=2)


def _own_certificate() -> Any:
    """Other users of the machine reach loopback too, and a Dask port runs any code that is sent to it."""
    command = "openssl req -x509 -newkey rsa:2048 -nodes -days 3650 -subj /CN=zebra -keyout key -out certificate"
    with TemporaryDirectory() as folder:
        try:
            subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError):
            raise ZebraError(
                "a local cluster needs the openssl command", "install it, or leave out --cluster"
            ) from None
        key, certificate = (Path(folder, name).read_text("ascii") for name in ("key", "certificate"))
    roles = ("client", "scheduler", "worker")
    files = {f"tls_{role}_{part}": text for role in roles for part, text in (("key", key), ("cert", certificate))}
    return distributed.Security(require_encryption=True, tls_ca_file=certificate, **files)


def _local_cluster() -> Any:
    loopback = "127.0.0.1"
    return distributed.LocalCluster(
        n_workers=cores(),
        threads_per_worker=1,
        host=loopback,
        security=_own_certificate(),
        dashboard_address=f"{loopback}:0",  # with none, Dask still serves HTTP, and on every interface
        worker_dashboard_address=f"{loopback}:0",
        scheduler_kwargs={"dashboard": False},
        silence_logs=logging.CRITICAL,
        env={"POLARS_MAX_THREADS": "1"},
    )
