"""Real PostgreSQL and MariaDB servers, in temporary folders and on loopback.

The fixtures `postgres`, `mariadb` and `sqlite` each give a test an empty `Database`; `database` gives each in turn.
"""

import itertools
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil
import pytest
from sqlalchemy import NullPool, create_engine, text
from sqlalchemy.exc import OperationalError

from support.tiers import exhaustive

PASSWORD = "s3cret-Stripes"
DATABASES = ["sqlite", "postgres", "mariadb"]


@cache
def _engine(url):
    url = url.replace("postgresql:", "postgresql+psycopg:").replace("mysql:", "mysql+pymysql:")
    return create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT")


def run_sql(url, statement, parameters=None):
    """Run one statement and commit it. Returns its rows as tuples."""
    with _engine(url).connect() as connection:
        result = connection.execute(text(statement), parameters)
        return [tuple(row) for row in result] if result.returns_rows else []


class Server:
    scheme = first_database = ""

    def __init__(self, program, folder):
        self.program, self.folder, self.process = Path(program), Path(folder), None
        self._numbers = itertools.count()
        self._account = {}
        if os.geteuid() == 0:  # neither server runs as root
            shutil.chown(folder, "nobody")
            self._account = {"user": "nobody"}
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def url(self, database):
        return f"{self.scheme}://zebra:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self, options=""):
        self.start()
        name = f"test_{next(self._numbers)}"
        run_sql(self.url(self.first_database), f"CREATE DATABASE {name} {options}")
        return Database(self.url(name), self)

    def start(self):
        """Returns once the server answers. Does nothing if it is running."""
        if self.process:
            return
        self.process = self._spawn(self._command())
        deadline = time.monotonic() + 60
        while self.process.poll() is None and time.monotonic() < deadline:
            with suppress(OperationalError):
                run_sql(self.url(self.first_database), "SELECT 1")
                return
            time.sleep(0.05)
        self.kill()
        pytest.fail((self.folder / "log").read_text())

    def kill(self):
        """As a power cut would."""
        if not self.process:
            return
        with suppress(psutil.NoSuchProcess):
            parent = psutil.Process(self.process.pid)
            parent.suspend()  # so that it starts no more children
            family = [*parent.children(recursive=True), parent]
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    while member.status() != psutil.STATUS_ZOMBIE:
                        time.sleep(0.01)
        self.process.wait()
        self.process = None

    def stop(self):
        self.kill()

    def _spawn(self, command):
        with (self.folder / "log").open("a") as log:
            return subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log, **self._account)

    def _run(self, *command):
        assert self._spawn(command).wait() == 0, (self.folder / "log").read_text()


class Postgres(Server):
    scheme, first_database = "postgresql", "postgres"

    def install(self):
        (self.folder / "password").write_text(PASSWORD)
        options = "-D data -U zebra --pwfile=password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
        self._run(self.program.with_name("initdb"), *options.split())

    def stop(self):
        """It has to free its System V shared memory itself."""
        self.start()
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def _command(self):
        # POSIX shared memory would outlive a kill.
        options = "-c fsync=off -c dynamic_shared_memory_type=mmap -c unix_socket_directories="
        return [self.program, "-D", "data", "-h", "127.0.0.1", "-p", str(self.port), *options.split()]


class MariaDB(Server):
    """Its default character set is latin1, as on many older servers."""

    scheme, first_database = "mysql", "mysql"

    def install(self):
        (self.folder / "init.sql").write_text(
            f"CREATE USER IF NOT EXISTS zebra@'127.0.0.1' IDENTIFIED BY '{PASSWORD}';\n"
            "GRANT ALL ON *.* TO zebra@'127.0.0.1' WITH GRANT OPTION;\n"
        )
        self._run("mariadb-install-db", *self._options(), "--skip-test-db")

    def _options(self):
        return ["--no-defaults", f"--datadir={self.folder}/data", "--innodb-log-file-size=16M", "--skip-name-resolve"]

    def _command(self):
        files = [f"--socket={self.folder}/socket", f"--init-file={self.folder}/init.sql", f"--tmpdir={self.folder}"]
        return [self.program, *self._options(), *files, "--bind-address=127.0.0.1", f"--port={self.port}"]


@dataclass
class Database:
    url: str
    server: Server | None = None

    def sql(self, statement, parameters=None):
        return run_sql(self.url, statement, parameters)

    def kill(self):
        self.server.kill()

    def start(self):
        self.server.start()


def postgres_program():
    return max(Path("/usr/lib/postgresql").glob("*/bin/postgres"), default="postgres")


@contextmanager
def running(kind, program):
    with tempfile.TemporaryDirectory(prefix="zebra-db-") as folder:  # others cannot enter pytest's own folders
        server = kind(program, folder)
        server.install()
        try:
            yield server
        finally:
            server.stop()


@pytest.fixture(scope="session")
def postgres_server(program):
    with running(Postgres, program(postgres_program())) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb_server(program):
    with running(MariaDB, program("mariadbd")) as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    return postgres_server.new_database()


@pytest.fixture
def mariadb(mariadb_server):
    return mariadb_server.new_database()


@pytest.fixture
def sqlite(tmp_path):
    return Database(f"sqlite:///{tmp_path}/database.db")


@pytest.fixture(params=DATABASES)
def database(request):
    return request.getfixturevalue(request.param)


def usually_on(*names):
    """For a test of `database` whose SQL other tests run on every server. `make exhaustive` runs it on the rest."""
    return pytest.mark.parametrize("database", exhaustive(DATABASES, names), indirect=True)
