"""Other people's databases, named by URLs. No message shows a password."""

from __future__ import annotations

import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from threading import Event, Timer
from typing import TYPE_CHECKING, Any

from zebralog.core.errors import UsageError, ZebraError

if TYPE_CHECKING:
    from sqlalchemy import URL, Connection

# By scheme: SQLAlchemy's dialect, the driver, and the extra that installs it.
_POSTGRES, _MYSQL = ("postgresql", "psycopg", "postgres"), ("mysql", "pymysql", "mysql")
_DRIVERS = {"postgres": _POSTGRES, "postgresql": _POSTGRES, "mysql": _MYSQL, "mariadb": _MYSQL}
_EXAMPLE = "write it as postgres://USER:PASSWORD@HOST/DATABASE, the same with mysql://, or sqlite:///FILE"
_PASSWORD = re.compile(r"(://[^:/]*:)(.*)@", re.DOTALL)  # to the last @, since people do not escape those in it
_PASSWORD_OPTION = re.compile(r"([?&;]\w*(?:pass|pwd)\w*=)([^&]*)", re.IGNORECASE)
_CONNECT_SECONDS = 10
READ_SECONDS = 300


def is_url(text: str) -> bool:
    return bool(re.match(r"[A-Za-z][\w+:-]+://", text))


def shown(url: str) -> str:
    """The URL without its password."""
    # Both readings are hidden, since a password may itself hold `@` or `?pass=`.
    secrets = [found.span(2) for pattern in (_PASSWORD, _PASSWORD_OPTION) for found in pattern.finditer(url)]
    marked = "".join("\0" if any(start <= at < end for start, end in secrets) else c for at, c in enumerate(url))
    return re.sub("\0+", "***", marked)


@contextmanager
def connect(url: str, *, create: bool = False, read_seconds: int = READ_SECONDS) -> Iterator[Connection]:
    """One transaction, committed if the block succeeds. `create` allows an SQLite file that is not there yet."""
    from sqlalchemy import NullPool, create_engine
    from sqlalchemy.exc import SQLAlchemyError

    address = _address(url)
    if address.drivername == "sqlite" and not create and not Path(address.database or "").is_file():
        raise ZebraError("there is no such file", "write sqlite:///relative.db or sqlite:////absolute.db", shown(url))

    seconds = str(address.query.get("read_timeout", read_seconds))
    if not re.fullmatch("[1-9][0-9]{0,5}", seconds):
        raise UsageError("read_timeout is not a number of seconds", "write it as ?read_timeout=600", shown(url))
    address = address.difference_update_query(["read_timeout"])
    if address.get_backend_name() == "mysql":
        address = address.update_query_dict({"read_timeout": seconds, "write_timeout": seconds})

    def failure(error: Exception, remedy: str) -> ZebraError:
        cause = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
        return ZebraError(cause, remedy, shown(url))

    try:
        connection = create_engine(address, poolclass=NullPool, hide_parameters=True).connect()
    except (SQLAlchemyError, TypeError, ValueError, OSError) as error:  # drivers refuse options in any of these ways
        raise failure(error, "check the host, port, database, user, password and options") from None
    if address.get_backend_name() == "postgresql":
        _limit_waits(connection.connection.driver_connection, int(seconds))
    try:
        with connection, connection.begin():
            yield connection
    except SQLAlchemyError as error:
        is_slow = "timed out" in str(error)
        remedy = (
            "if it is only slow, add ?read_timeout=SECONDS" if is_slow else "check the table and this user's rights"
        )
        raise failure(error, remedy) from None


def _limit_waits(driver: Any, seconds: int) -> None:
    """libpq has no read timeout, and a server that hangs does not keep to `statement_timeout`."""
    from psycopg import OperationalError

    wait, is_late = driver.wait, Event()

    def hang_up() -> None:
        is_late.set()
        with suppress(OSError, OperationalError), socket.socket(fileno=os.dup(driver.fileno())) as line:
            line.shutdown(socket.SHUT_RDWR)

    def limited(*arguments: Any, **options: Any) -> Any:
        timer = Timer(seconds, hang_up)
        timer.start()
        try:
            return wait(*arguments, **options)
        except OperationalError:
            if is_late.is_set():
                raise OperationalError(f"the server's answer timed out after {seconds} s") from None
            raise
        finally:
            timer.cancel()

    driver.wait = limited


def _address(url: str) -> URL:
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    scheme = url.partition("://")[0].lower().partition("+")[0]
    if scheme not in (*_DRIVERS, "sqlite"):
        raise UsageError("not the URL of a PostgreSQL, MySQL, MariaDB or SQLite database", _EXAMPLE, shown(url))
    start, options = re.split(r"(?=\?\w+=)|\Z", url, maxsplit=1)
    try:
        address = make_url(_PASSWORD.sub(lambda found: f"{found[1]}{found[2].replace('@', '%40')}@", start) + options)
    except (ArgumentError, ValueError):
        raise UsageError("the database's URL cannot be read", _EXAMPLE) from None  # so its password cannot be found
    if scheme == "sqlite":
        return address.set(drivername="sqlite")
    dialect, driver, extra = _DRIVERS[scheme]
    if not find_spec(driver):
        raise ZebraError(f"the driver {driver} is not installed", f'in a clone: pip install ".[{extra}]"', shown(url))
    query = {"connect_timeout": str(_CONNECT_SECONDS), **address.query}
    if dialect == "postgresql":  # or the driver gives bytes for every text of a SQL_ASCII database
        query.setdefault("client_encoding", "utf8")
    elif address.password is None:  # as libpq does with PGPASSWORD, since other users can see a command's arguments
        address = address.set(password=os.environ.get("MYSQL_PWD"))
    return address.set(drivername=f"{dialect}+{driver}", query=query)
