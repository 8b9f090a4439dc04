from contextlib import suppress
from datetime import UTC, datetime

import psutil
import pytest
from support.database_servers import PASSWORD, usually_on
from support.following import eventually
from support.logs import stored, web_line, xdr_line
from support.servers import free_port

from zebralog import ZebraError
from zebralog.ingest import run as running
from zebralog.ingest.sources.database import feed
from zebralog.ingest.sources.database import reader as table_reader
from zebralog.ingest.summary import Observer
from zebralog.io.databases import shown

pytestmark = pytest.mark.slow

BY_ID = {"table": "log", "cursor": "id"}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(feed, "POLL_SECONDS", 0.02)
    monkeypatch.setattr(running, "LONGEST_PAUSE_SECONDS", 0.1)
    monkeypatch.setattr(table_reader, "PAGE_ROWS", 20)
    monkeypatch.setattr(table_reader, "BATCH_ROWS", 7)


def configure(store, text):
    (store.path / "zebra.toml").write_text(f'timezone = "Asia/Shanghai"\n{text}\n')


def insert(database, numbers, cursor=lambda n: n):
    database.sql("INSERT INTO log VALUES (:id, :line)", [{"id": cursor(n), "line": web_line(f"/{n}")} for n in numbers])


@usually_on("postgres")
def test_wide_rows_come_in_smaller_batches(store, database, monkeypatch):
    monkeypatch.setattr(table_reader, "BATCH_ROWS", 1000)
    monkeypatch.setattr(table_reader, "PAGE_ROWS", 1000)
    monkeypatch.setattr(table_reader, "BATCH_BYTES", 20 * len(web_line()))
    database.sql("CREATE TABLE log (id BIGINT, line TEXT)")
    insert(database, range(200))
    sizes, streamed = [], table_reader.TableReader.streamed
    monkeypatch.setattr(
        table_reader.TableReader, "streamed", lambda *given: (sizes.append(len(x)) or x for x in streamed(*given))
    )
    store.load(database.url, **BY_ID)
    assert (stored(store), max(sizes) <= 40) == ([*range(200)], True)


@usually_on("postgres")
def test_late_rows_and_null_cursors(store, database, zebra):
    configure(store, "[tables.log]\nlook_back_rows = 10")
    command = "load", database.url, "--table", "log", "--cursor", "id"
    database.sql("CREATE TABLE log (id BIGINT, line TEXT)")
    assert zebra(*command).code == 0
    insert(database, set(range(60)) - {3, 55})
    assert store.load(database.url, **BY_ID).loaded == 58
    insert(database, [3, 55, 60])
    insert(database, [99], lambda n: None)
    assert zebra(*command).code == 0
    assert stored(store) == [*range(61), 99]
    database.sql("UPDATE log SET id = 61 WHERE id IS NULL")
    insert(database, [4, 4])
    assert store.load(database.url, **BY_ID).read == 2
    database.sql("DELETE FROM log WHERE id < 58")
    assert store.load(database.url.replace("postgresql:", "postgres:"), **BY_ID).read == 0
    assert stored(store) == sorted([*range(61), 4, 4, 99])
    assert store.sql("SELECT line_number FROM web WHERE url = '/55'").item() == 55


@usually_on("mariadb")
def test_equal_timestamps_and_equal_rows(store, database):
    configure(store, "[tables.log]\nlook_back_rows = 5")
    database.sql("CREATE TABLE log (id TIMESTAMP(6), line TEXT)")

    def at(n):
        return f"2025-03-12 09:15:00.00000{n // 30}"

    insert(database, [*range(70), 69], at)
    assert store.load(database.url, **BY_ID).loaded == 71
    insert(database, range(69, 100), at)
    assert store.load(database.url, **BY_ID).loaded == 31
    assert store.load(database.url, **BY_ID).read == 0
    assert stored(store) == sorted([*range(100), 69, 69])


def test_mapped_columns_with_odd_names(store, database):
    kind = database.url.partition(":")[0]
    time, text = {"mysql": ("TIMESTAMP", "TEXT CHARSET utf8mb4"), "postgresql": ("TIMESTAMPTZ", "TEXT")}.get(
        kind, ("TEXT", "TEXT")
    )
    table = f'"Odd; 100%" ("order" INT PRIMARY KEY, "At" {time}, "the url" {text}, code INT, node TEXT)'
    moment = "FROM_UNIXTIME(1741770900)" if kind == "mysql" else "'2025-03-12 17:15:00+08:00'"

    def sql(statement, values=None):
        database.sql(statement.replace('"', "`") if kind == "mysql" else statement, values)

    def add(number, url):
        sql(f"""INSERT INTO "Odd; 100%" VALUES ({number}, {moment}, :url, 404, 'n1')""", {"url": url})

    sql(f"CREATE TABLE {table}")
    add(1, '/斑马?q="a\\x41\n"')
    mapped = '[tables."Odd; 100%".columns]\ntime = "At"\nurl = "the url"\nstatus = "code"\n'
    configure(store, mapped)
    store.load(database.url, table="Odd; 100%", cursor="order")
    assert store.sql("SELECT time, url, status FROM web").rows() == [
        (datetime(2025, 3, 12, 9, 15, tzinfo=UTC), '/斑马?q="a\\x41\n"', 404)
    ]
    configure(store, mapped + 'node = "node"')
    add(2, "/b")
    store.load(database.url, table="Odd; 100%", cursor="order")
    assert store.sql("SELECT node FROM web ORDER BY line_number")["node"].to_list() == [None, "n1"]


def test_any_format_and_odd_values(store, sqlite):
    configure(store, '[tables.log]\nline = "line"')
    sqlite.sql("CREATE TABLE log (id INTEGER PRIMARY KEY, note TEXT, line TEXT)")
    sqlite.sql("INSERT INTO log (line) VALUES (NULL), (CAST(x'ff' AS TEXT)), (x'fe')")
    with pytest.raises(ZebraError, match="map the columns"):
        store.load(sqlite.url, **BY_ID)
    sqlite.sql("INSERT INTO log (line) VALUES (:x)", {"x": xdr_line()})
    summary = store.load(sqlite.url, **BY_ID)
    assert (summary.tally.loaded, summary.rejected, summary.skipped) == ({"xdr": 1}, 2, 1)


@pytest.mark.parametrize("key", ["", "PRIMARY KEY"])
def test_a_refilled_table_is_not_taken_for_loaded(store, sqlite, key):
    sqlite.sql(f"CREATE TABLE log (id INT {key}, line TEXT)")
    insert(sqlite, range(5))
    store.load(sqlite.url, **BY_ID)
    sqlite.sql("DELETE FROM log")
    insert(sqlite, range(5, 15), lambda n: n - 5)
    with pytest.raises(ZebraError, match="refilled"):
        store.load(sqlite.url, **BY_ID)
    store.load(sqlite.url, source="second", **BY_ID)
    assert stored(store) == list(range(15))


def test_a_server_killed_in_the_middle(store, postgres, following):
    postgres.sql("CREATE TABLE log (id BIGINT PRIMARY KEY, line TEXT)")
    insert(postgres, range(100))

    class Killer(Observer):
        def advanced(self, count):
            postgres.kill()

    with pytest.raises(ZebraError, match="see that the database is running"):
        store.load(postgres.url, observer=Killer(), **BY_ID)
    assert 0 < len(stored(store)) < 100
    postgres.start()
    with following(postgres.url, **BY_ID) as rounds:
        postgres.kill()
        eventually(lambda: len(rounds.errors) >= 2, True)
        postgres.start()
        insert(postgres, range(100, 120))
        eventually(lambda: stored(store), list(range(120)))
    assert PASSWORD not in repr([rounds.errors, rounds.summaries, store.status()])
    assert not any(PASSWORD.encode() in file.read_bytes() for file in store.path.rglob("*") if file.is_file())


@pytest.mark.parametrize(
    "start", ["postgres://", "postgress://", "postgres:/", "postgres//", "", "jdbc:mysql://", "kafka://", "sqlite://"]
)
def test_passwords_are_never_shown(postgres, zebra, start):
    for password in ("hunter2", "hunter2@hunter2", "hunter2/#: %zz[hunter2", "hunter2?pass=hunter2"):
        url = f"{start}zebra:{password}@{postgres.url.rpartition('@')[2]}"
        run = zebra("load", url, "--follow", "--table", "log", "--cursor", "id")
        assert (bool(run.code), "fix:" in run.err, "hunter2" in run.out + run.err) == (True, True, False)


def test_mistakes_are_explained(mariadb, zebra):
    mariadb.sql("CREATE TABLE log (id INT, name TEXT, line TEXT)")
    for options, said in {
        "": "needs --table and --cursor",
        "--table logs --cursor id": "did you mean 'log'",
        "--table log --cursor idd": "did you mean 'id'",
        "--table log --cursor id": "holds the log line",
        "--table log --cursor name": "cannot be a cursor",
        "--table log --cursor id --again": "--again is for files",
    }.items():
        run = zebra("load", mariadb.url, *options.split())
        assert (run.code, said in run.err, PASSWORD in run.err) == (2, True, False)


@pytest.mark.parametrize("url", ["mysql://me:hunter2?pass=hunter2@db/a", "mysql://db:3306/a?password=hunter2@hunter2"])
def test_a_password_is_hidden_however_it_can_be_read(url):
    assert "hunter2" not in shown(url)


@usually_on("sqlite")
def test_an_updated_row_is_not_loaded_again(store, database):
    configure(store, "[tables.log]\nlook_back_rows = 10")
    database.sql("CREATE TABLE log (id INT PRIMARY KEY, line TEXT)")
    insert(database, set(range(30)) - {5})
    store.load(database.url, **BY_ID)
    database.sql("UPDATE log SET line = :line WHERE id IN (2, 28)", {"line": web_line("/777")})
    insert(database, [5, 30])
    assert store.load(database.url, **BY_ID).read == 2
    assert stored(store) == list(range(31))


def test_a_row_waits_for_a_cursor_that_is_its_time(store, sqlite):
    configure(store, '[tables.log.columns]\ntime = "id"\nurl = "url"')
    sqlite.sql("CREATE TABLE log (id TEXT, url TEXT)")
    sqlite.sql("INSERT INTO log VALUES ('2025-03-12 09:00:00', '/1'), (NULL, '/2')")
    with pytest.raises(ZebraError, match="no longer NULL: 1"):
        store.load(sqlite.url, **BY_ID)
    sqlite.sql("UPDATE log SET id = '2025-03-12 09:00:01' WHERE id IS NULL")
    store.load(sqlite.url, **BY_ID)
    assert stored(store) == [1, 2]


@pytest.mark.parametrize("kind", ["postgres", "mariadb"])
def test_a_server_that_hangs_is_given_up_on(store, kind, request):
    database = request.getfixturevalue(kind)
    database.sql("CREATE TABLE log (id BIGINT PRIMARY KEY, line TEXT)")
    insert(database, range(100))
    server, frozen = psutil.Process(database.server.process.pid), []

    class Freezer(Observer):
        def advanced(self, count):
            for process in [] if frozen else [server, *server.children()]:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
                    frozen.append(process)

    try:
        with pytest.raises(ZebraError, match="timed out"):
            store.load(f"{database.url}?read_timeout=1", observer=Freezer(), **BY_ID)
    finally:
        for process in frozen:
            process.resume()
    store.load(database.url, **BY_ID)
    assert stored(store) == list(range(100))


def test_files_are_followed_while_a_server_is_down(store, write, following):
    file = write(web_line("/1") + "\n", "access.log")
    with following(f"postgres://zebra@127.0.0.1:{free_port()}/logs", file, **BY_ID) as rounds:
        eventually(lambda: len(rounds.errors) >= 2, True)
        with file.open("a") as log:
            log.write(web_line("/2") + "\n")
        eventually(lambda: stored(store), [1, 2])


def test_files_are_loaded_though_a_server_is_down(store, write, zebra):
    url, file = f"postgres://zebra@127.0.0.1:{free_port()}/logs", write(web_line("/1") + "\n", "access.log")
    run = zebra("load", url, file, "--table", "log", "--cursor", "id")
    assert (run.code, "database is running" in run.err, stored(store)) == (1, True, [1])


def test_a_mysql_password_may_come_from_the_environment(mariadb, store, monkeypatch):
    mariadb.sql("CREATE TABLE log (id INT PRIMARY KEY, line TEXT)")
    mariadb.sql(f"INSERT INTO log VALUES (1, '{web_line()}')")
    monkeypatch.setenv("MYSQL_PWD", PASSWORD)
    assert store.load(mariadb.url.replace(f":{PASSWORD}", ""), table="log", cursor="id").loaded == 1
