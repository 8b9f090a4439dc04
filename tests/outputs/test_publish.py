import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from threading import Event

import pytest
from sqlalchemy.exc import DBAPIError
from support.captures import message
from support.database_servers import PASSWORD, run_sql, usually_on
from support.following import eventually
from support.logs import START_MS, ZEBRA, facts, web_line, xdr_line

from zebralog import Store
from zebralog.core.errors import ZebraError
from zebralog.outputs.publish import run, tables
from zebralog.outputs.publish.target import Database

pytestmark = pytest.mark.slow

HOUR = 3_600_000


@pytest.fixture
def add(store, write):
    """Load one XDR record for each of these hours after the usual start."""
    names = iter(range(1000))

    def add(*hours, **values):
        number = next(names)
        store.load(
            write([xdr_line(ms=START_MS + int(h * HOUR), user_port=number, **values) for h in hours], f"{number}.csv")
        )

    return add


def sites(store, database):
    (done,) = store.publish(database.url, tables="xdr_sites")
    return done.hours, done.rows


def attempts(database, table="xdr_sites"):
    return database.sql(f"SELECT sum(attempts) FROM {table}")[0][0]


def settle(store, text):
    store.folder.settings_file.write_text(text)


def after_each_insert(monkeypatch, act):
    insert = Database.insert
    monkeypatch.setattr(Database, "insert", lambda self, table, rows: (insert(self, table, rows), act(table)))


@usually_on("sqlite")
def test_only_changed_hours_are_replaced(store, database, add):
    add(0, 0, 1, 24)
    hourly = dict.fromkeys(["xdr_apps", "xdr_sites", "xdr_cells", "xdr_cell_sites"], 3)
    assert {done.table: done.rows for done in store.publish(database.url)} == hourly | {"xdr_traffic_daily": 2}
    assert sites(store, database) == (0, 0)
    database.sql("UPDATE xdr_sites SET host = 'untouched'")
    add(1, host="late.example")
    assert sites(store, database) == (1, 2)
    found = database.sql("SELECT local_hour, host, attempts FROM xdr_sites ORDER BY 1, 2")
    assert [(str(hour), *rest) for hour, *rest in found] == [
        ("2025-03-12 09:00:00", "untouched", 2),
        ("2025-03-12 10:00:00", "late.example", 1),
        ("2025-03-12 10:00:00", "www.example.com", 1),
        ("2025-03-13 09:00:00", "untouched", 1),
    ]
    assert store.tidy().merged_files
    assert sites(store, database) == (0, 0)


def test_text_and_large_sums_are_intact(store, database, add, write, monkeypatch):
    monkeypatch.setattr(tables, "BATCH_ROWS", 2)
    add(*[0] * 1025, dl_bytes=2**44 - 1)
    store.import_lookup("cells", write(["cell_id,cell_name", '131982121,"朝阳🦓 ""a"", \\N %s\n\\.\n\'"'], "cells.csv"))
    paths = ["/" + "长" * 70_000, "/a\\x00b", "/A", "/a", "/a;--'"]
    store.load(write([web_line(path) for path in paths]))
    store.publish(database.url, tables="xdr_cells,web_pages")
    assert database.sql("SELECT cell_name, dl_bytes, success_rate FROM xdr_cells") == [
        (store.lookup("cells").records()[0]["cell_name"], 1025 * (2**44 - 1), 1.0)
    ]
    expected = [(None, path.replace("\0", "\\x00")) for path in store.sql("SELECT path FROM web")["path"]]
    assert len(expected) == 5
    assert sorted(database.sql("SELECT host, path FROM web_pages GROUP BY 1, 2")) == sorted(expected)


def test_a_nul_is_spelt_out_and_empty_text_is_not_null(store, postgres):
    from zebralog.query.answer import Answer

    session, columns = store._session(), {"hour": "moment", "local_hour": "clock", "t": "text"}
    sql = "SELECT make_timestamptz(0) AS time, unnest(['a' || chr(0), '', NULL]) AS t"
    rows = tables.TableRows(session, Answer(session, sql), columns)
    with run.connect(postgres.url) as connection:
        target = Database(connection, "", b"", "")
        target.prepare({"x": columns})
        target.insert("x", next(rows.frames(list(rows.digests))))
    epoch = datetime.fromtimestamp(0, UTC)
    assert postgres.sql("SELECT hour, t FROM x ORDER BY t") == [(epoch, ""), (epoch, "a\\x00"), (epoch, None)]


def test_unchanged_days_are_not_read(store, sqlite, add, monkeypatch):
    add(0, 24, 48)
    sites(store, sqlite)
    seen = []
    monkeypatch.setattr(run, "TableRows", lambda *given: seen.append(tables.TableRows(*given)) or seen[-1])
    add(25)
    sites(store, sqlite)
    assert [list(rows.digests) for rows in seen] == [["2025-03-13 09:00:00", "2025-03-13 10:00:00"]]


def test_forgotten_rows_leave_the_fact_table_too(store, sqlite, add):
    add(0)
    add(0, 48, user_ipv4="10.0.0.9")
    store.publish(sqlite.url, tables="xdr_connections")
    store.forget(["ip=10.0.0.9"])
    store.publish(sqlite.url)
    assert sqlite.sql("SELECT hour, user_ip FROM xdr_connections") == [("2025-03-12 09:00:00", "10.0.0.1")]


def test_loading_again_moves_rows(store, sqlite, write):
    file = write(['192.0.2.1 [2025-03-12T01:15:00] "GET /a HTTP/1.1" 200'])
    layout = '$remote_addr [$time_iso8601] "$request" $status'
    for zone, hour in [("UTC", "2025-03-12 01:00:00"), ("Asia/Shanghai", "2025-03-11 17:00:00")]:
        store.load(file, log_format=layout, timezone=zone, again=True)
        store.publish(sqlite.url, tables="web_traffic,web_visits")
        assert sqlite.sql("SELECT hour, requests FROM web_traffic") == [(hour, 1)]
        assert sqlite.sql("SELECT hour, visits FROM web_visits") == [(hour, 1)]


def test_settings_and_lookups_apply_to_history(store, sqlite, add, write):
    add(0)
    store.load(write([web_line("/a"), web_line("/b")]))
    store.publish(sqlite.url)
    settle(store, 'timezone = "UTC"\n[web]\npages = ["/b"]')
    store.import_lookup("cells", write(["cell_id,cell_name", "131982121,North"], "cells.csv"))
    changed = [done.table for done in store.publish(sqlite.url) if done.hours]
    assert changed == ["xdr_cells", "xdr_cell_sites", "web_traffic", "web_pages"]
    assert sqlite.sql("SELECT cell_name, path FROM xdr_cells, web_pages") == [("North", "/b")]


def test_an_hour_across_midnight_in_utc(store, sqlite, add):
    add(15)  # 00:15 UTC
    sites(store, sqlite)
    settle(store, 'timezone = "Asia/Kolkata"')
    for count in (1, 2, 3):
        sites(store, sqlite)
        found = sqlite.sql("SELECT hour, local_hour, attempts FROM xdr_sites")
        assert found == [("2025-03-12 23:30:00", "2025-03-13 05:00:00", count)]
        add(14.5 if count == 1 else 15)


def test_days_past_the_retention_stay(store, sqlite, add):
    add(0, (datetime.now(UTC) - timedelta(hours=1)).timestamp() / 3600 - START_MS / HOUR)
    sites(store, sqlite)
    settle(store, 'timezone = "UTC"\n[tidy]\nretention_days = 2')
    assert store.tidy().dropped_rows == 1
    settle(store, 'timezone = "UTC"')
    assert sites(store, sqlite) == (0, 0)
    assert attempts(sqlite) == 2


def test_capture_tables_follow_the_rules(store, sqlite, write, zebra):
    store.load(write([message()]))
    assert [done.table for done in store.publish(sqlite.url)] == ["capture_traffic", "capture_traffic_daily"]
    assert "rules do not define" in zebra("publish", sqlite.url, "--table", "capture_routes").err
    assert zebra("rules", "import", "airline").code == 0
    assert len(store.publish(sqlite.url)) == 4
    assert sqlite.sql("SELECT requests, searches FROM capture_traffic") == [(1, 0)]


def test_every_declared_table_can_be_made(store, database, zebra):
    zebra("rules", "import", "airline")
    names = list(tables.all_tables(store.datasets))
    assert len(store.publish(database.url, tables=names)) == len(names)


@usually_on("postgres")
def test_other_peoples_tables_are_left_alone(store, database, add, tmp_path, write):
    add(0)
    sites(store, database)
    other = Store(tmp_path / "other")
    other.load(write([xdr_line()]))
    with pytest.raises(ZebraError, match="published from another store"):
        other.publish(database.url)
    database.sql("CREATE TABLE mine AS SELECT * FROM xdr_sites")
    database.sql("DROP TABLE xdr_sites")
    database.sql("ALTER TABLE mine RENAME TO xdr_sites")
    add(0)
    with pytest.raises(ZebraError, match="xdr_sites was not made by Zebra"):
        store.publish(database.url)
    with pytest.raises(DBAPIError):
        attempts(database, "xdr_apps")
    store.publish(database.url, tables="xdr_sites", prefix="z_")
    assert (attempts(database), attempts(database, "z_xdr_sites")) == (1, 2)
    database.sql("DROP TABLE z_xdr_sites")
    store.publish(database.url, tables="xdr_sites", prefix="z_")
    assert attempts(database, "z_xdr_sites") == 2


def test_a_reader_never_sees_half(store, database, add, monkeypatch):
    add(0, 1)
    store.publish(database.url, tables="xdr_apps,xdr_sites")
    add(0, 1, 2)
    seen = set()
    monkeypatch.setattr(tables, "BATCH_ROWS", 1)
    after_each_insert(monkeypatch, lambda _: seen.add((attempts(database), attempts(database, "xdr_apps"))))
    store.publish(database.url, tables="xdr_apps,xdr_sites")
    assert seen == {(2, 2)}
    assert (attempts(database), attempts(database, "xdr_apps")) == (5, 5)


def test_publishers_take_turns(store, database, add):
    for total in (2, 4):
        add(0, 1)
        with ThreadPoolExecutor(3) as pool:
            assert sorted(pool.map(lambda _: sites(store, database), range(3))) == [(0, 0), (0, 0), (2, 2)]
        assert attempts(database) == total


def test_stopping_leaves_the_database_as_it_was(store, sqlite, add, monkeypatch):
    add(0)
    store.publish(sqlite.url)
    add(0)
    stop = Event()
    after_each_insert(monkeypatch, lambda _: stop.set())
    with pytest.raises(ZebraError, match="stopped"):
        store.publish(sqlite.url, stop=stop)
    assert attempts(sqlite, "xdr_apps") == 1


@pytest.mark.parametrize("server", ["postgres", "mariadb"])
def test_a_server_killed_in_the_middle(store, add, zebra, monkeypatch, request, server):
    database = request.getfixturevalue(server)
    add(0, 1)
    sites(store, database)
    add(0, 1)
    with monkeypatch.context() as patch:
        patch.setattr(tables, "BATCH_ROWS", 1)
        after_each_insert(patch, lambda _: database.kill())
        failed = zebra("publish", database.url, "--table", "xdr_sites")
    assert failed.code == 1
    assert "zebra:***@127.0.0.1" in failed.err
    assert PASSWORD not in failed.err
    database.start()
    assert attempts(database) == 2
    sites(store, database)
    assert attempts(database) == 4


def test_a_follower_publishes_through_an_outage(store, postgres, write):
    log = write([xdr_line()])
    command = [*ZEBRA, "load", log, "--follow", "--publish-every", "0.2s"]
    environment = os.environ | {"ZEBRA_PUBLISH": postgres.url}
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as follower:
        said = []

        def wait_for(text):
            for line in follower.stderr:
                said.append(line)
                if text in line:
                    return
            pytest.fail("".join(said))

        try:
            wait_for("INFO Published")
            postgres.kill()
            with log.open("a") as file:
                file.write(xdr_line(ms=START_MS + 1) + "\n")
            wait_for("WARNING publishing failed")
            eventually(lambda: len(facts(store, "line_number", dataset="xdr")), 2)
            postgres.start()
            wait_for("INFO Published")
        finally:
            follower.terminate()
        said += follower.stderr
    assert (follower.returncode, attempts(postgres)) == (0, 2)
    assert PASSWORD not in "".join(said)
    assert not [file for file in store.path.rglob("*") if file.is_file() and PASSWORD.encode() in file.read_bytes()]


def test_a_plain_load_publishes_once(zebra, sqlite, write):
    assert "Published 5 rows in 5 tables" in zebra("load", write([xdr_line()]), "--publish", sqlite.url).err
    assert attempts(sqlite) == 1


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (["--table", "xdr_site"], 2, "did you mean 'xdr_sites'"),
        (["--prefix", 'a";'], 2, "cannot use the prefix"),
        (["--every", "0m"], 2, "cannot read the pause"),
        ([], 1, "there is no store here"),
    ],
)
def test_wrong_requests(zebra, sqlite, arguments, code, said):
    refused = zebra("publish", sqlite.url, *arguments)
    assert refused.code == code
    assert said in refused.err


@pytest.mark.parametrize("is_older", [False, True])
def test_a_server_that_demands_primary_keys(store, mariadb, add, is_older):
    add(0, 1)
    if is_older:  # as version 0.1 made them, and with a column yet to be added
        sites(store, mariadb)
        mariadb.sql("ALTER TABLE xdr_sites DROP COLUMN zebra_row, DROP COLUMN dl_bytes")
        mariadb.sql("ALTER TABLE zebra_published DROP COLUMN zebra_row")
    mariadb.sql("SET GLOBAL innodb_force_primary_key = ON")
    try:
        sites(store, mariadb)
        add(1)
        assert sites(store, mariadb) == (1, 1)
    finally:
        mariadb.sql("SET GLOBAL innodb_force_primary_key = OFF")
    assert attempts(mariadb) == 3
    keyed = "SELECT table_name FROM information_schema.columns WHERE column_key = 'PRI' AND table_schema = database()"
    assert sorted(mariadb.sql(keyed)) == [("xdr_sites",), ("zebra_published",)]
    assert len(mariadb.sql("SELECT * FROM zebra_published")[0]) == 5


@pytest.mark.parametrize("is_older", [False, True])
def test_a_database_that_replicates_all_tables(store, postgres, add, is_older):
    add(0, 1)
    if is_older:
        sites(store, postgres)
    postgres.sql("CREATE PUBLICATION everything FOR ALL TABLES")
    sites(store, postgres)
    add(1)
    assert sites(store, postgres) == (1, 1)
    assert attempts(postgres) == 3


def test_a_database_without_an_encoding(store, postgres_server, write):
    database = postgres_server.new_database("ENCODING 'SQL_ASCII' TEMPLATE template0")
    store.load(write([web_line("/斑马")]))
    assert [store.publish(database.url, tables="web_pages")[0].rows for _ in range(2)] == [1, 0]
    assert run_sql(f"{database.url}?client_encoding=utf8", "SELECT path FROM web_pages") == [("/斑马",)]


@usually_on("mariadb")
def test_lost_and_surplus_rows_are_repaired(store, database, add):
    def written():
        return [done.rows for done in store.publish(database.url, tables="xdr_sites,xdr_traffic_daily")]

    add(0, 1, 24)
    add(0, host="lost.example")
    written()
    database.sql("DELETE FROM xdr_sites WHERE host = 'lost.example'")
    database.sql("INSERT INTO xdr_sites (hour, attempts) SELECT max(hour), 7 FROM xdr_sites")
    database.sql("DELETE FROM xdr_traffic_daily")
    assert written() == [3, 2]
    assert attempts(database) == attempts(database, "xdr_traffic_daily") == 4
    assert written() == [0, 0]
