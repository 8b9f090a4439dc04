"""Tables whose rows change, and values that Python has no type for."""

import sqlite3
from contextlib import closing, suppress
from random import Random

import pytest
from support.database_servers import DATABASES, run_sql, usually_on
from support.logs import stored, web_line
from support.tiers import exhaustive

from zebralog import ZebraError
from zebralog.ingest.sources.database import reader as table_reader
from zebralog.ingest.sources.database.look_back import LookBack
from zebralog.ingest.sources.feeds import StoppedError
from zebralog.ingest.summary import Observer

pytestmark = pytest.mark.slow

BY_TS = {"table": "log", "cursor": "ts"}
MAPPED = '[tables.log.columns]\ntime = "at"\nurl = "url"'
KEYED = [(database, key) for database in DATABASES for key in ("PRIMARY KEY", "")]


@pytest.fixture(autouse=True)
def short_look_back(store, monkeypatch):
    monkeypatch.setattr(table_reader, "PAGE_ROWS", 20)
    monkeypatch.setattr(table_reader, "BATCH_ROWS", 7)
    configure(store, "")


def configure(store, text):
    (store.path / "zebra.toml").write_text(f'timezone = "UTC"\n[tables.log]\nlook_back_rows = 5\n{text}\n')


def at(second):
    return f"2025-03-12 09:{second // 60:02}:{second % 60:02}"


def create(database, key="PRIMARY KEY"):
    database.sql(f"CREATE TABLE log (id INT {key}, ts TIMESTAMP NULL, line TEXT)")


def insert(database, numbers, second=lambda n: n, id=lambda n: n):
    rows = [{"id": id(n), "ts": at(second(n)), "line": web_line(f"/{n}")} for n in numbers]
    database.sql("INSERT INTO log VALUES (:id, :ts, :line)", rows)


def move(database, id, second, line=None):
    values = {"id": id, "ts": at(second), "line": line}
    database.sql(f"UPDATE log SET ts = :ts{', line = :line' if line else ''} WHERE id = :id", values)


def as_in_format_1(store):
    with closing(sqlite3.connect(store.folder.ledger_file)) as ledger, ledger:
        ledger.execute("DROP TABLE known_rows")
        ledger.execute("UPDATE cursors SET position = json_remove(position, '$.checksum', '$.unordered_checksum')")
        ledger.execute(
            "UPDATE cursors SET position = json_remove(position, '$.invalid', '$.keys', '$.oldest', '$.absent')"
        )


@pytest.mark.parametrize(
    ("database", "key"), exhaustive(KEYED, [("postgres", "PRIMARY KEY"), ("mariadb", "")]), indirect=["database"]
)
def test_rows_whose_cursor_changed(store, database, key):
    create(database, key)
    insert(database, set(range(30)) - {8})
    store.load(database.url, **BY_TS)
    for id, second in [(0, 100), (3, 101), (28, 102), (27, 1), (12, 13)]:
        move(database, id, second)
    database.sql("UPDATE log SET ts = NULL WHERE id = 5")
    insert(database, [30])
    summary = store.load(database.url, **BY_TS)
    assert (summary.loaded, "under another ts" in summary.notes[0]) == (1, True)
    database.sql("UPDATE log SET ts = :ts", {"ts": at(200)})
    insert(database, [8], lambda n: 201)
    assert store.load(database.url, **BY_TS).read == 1
    assert stored(store) == list(range(31))


@pytest.mark.parametrize("seed", exhaustive(range(4), [0]))
def test_each_key_is_stored_once(store, sqlite, seed):
    pick, ids = Random(seed), list(range(20))
    sqlite.sql("CREATE TABLE log (id INT, ts TIMESTAMP, line TEXT, PRIMARY KEY (id" + ", line" * (seed % 2) + "))")
    insert(sqlite, ids)
    for turn in range(1, 6):
        store.load(sqlite.url, **BY_TS)
        assert stored(store) == ids
        for id in pick.sample(ids, pick.randrange(6)):
            move(sqlite, id, pick.randrange(30 * turn + 30), None if seed % 2 else web_line("/999"))
        insert(sqlite, new := range(len(ids), len(ids) + 3), lambda n, turn=turn: pick.randrange(30 * turn + 30))
        ids += new


@pytest.mark.parametrize(
    ("database", "key"), exhaustive(KEYED, [("sqlite", "PRIMARY KEY"), ("postgres", "")]), indirect=["database"]
)
def test_a_half_loaded_table_of_format_1(store, database, key):
    create(database, key)
    insert(database, range(60))

    class Stopper(Observer):
        read = 0

        def advanced(self, count):
            self.read += 1
            if self.read == 3:
                raise StoppedError

    with suppress(StoppedError):
        store.load(database.url, observer=Stopper(), **BY_TS)
    assert 20 < len(stored(store)) < 60
    as_in_format_1(store)
    for id, second in [(2, 100), (19, 101), (50, 102)]:
        move(database, id, second)
    database.sql("DELETE FROM log WHERE id = 0")
    store.load(database.url, **BY_TS)
    move(database, 4, 103)
    move(database, 2, 104)
    assert store.load(database.url, **BY_TS).read == 0
    assert stored(store) == list(range(60))


@pytest.mark.parametrize(
    ("id", "second"), exhaustive([(3, 100), (3, 3), (18, 100), (18, 18), (18, 2)], [(3, 100), (18, 18)])
)
def test_an_edited_row_without_a_key_is_refused(store, sqlite, id, second):
    create(sqlite, "")
    insert(sqlite, range(20))
    store.load(sqlite.url, **BY_TS)
    move(sqlite, id, second, web_line("/999"))
    for _ in range(2):
        with pytest.raises(ZebraError, match=r"1 loaded rows .* were updated or deleted"):
            store.load(sqlite.url, **BY_TS)
    assert stored(store) == list(range(20))
    configure(store, "append_only = true")
    insert(sqlite, [20], lambda n: 200)
    store.load(sqlite.url, **BY_TS)
    assert 20 in stored(store)


@usually_on("postgres")
def test_old_rows_may_be_deleted_and_equal_ones_added_without_a_key(store, database):
    create(database, "")
    insert(database, range(20))
    store.load(database.url, **BY_TS)
    database.sql("DELETE FROM log WHERE id < 10")
    insert(database, [12, 19, 20], lambda n: 30)
    store.load(database.url, **BY_TS)
    insert(database, [21], lambda n: 31)
    store.load(database.url, **BY_TS)
    assert stored(store) == sorted([*range(22), 12, 19])


@pytest.mark.parametrize(("answer", "count"), [("true", 10), ("false", 5)])
def test_keys_that_start_again(store, sqlite, answer, count):
    create(sqlite)
    insert(sqlite, range(5))
    store.load(sqlite.url, **BY_TS)
    sqlite.sql("DELETE FROM log")
    insert(sqlite, range(5, 10), id=lambda n: n - 5)
    with pytest.raises(ZebraError, match="refilled, or all were updated"):
        store.load(sqlite.url, **BY_TS)
    configure(store, f"append_only = {answer}")
    store.load(sqlite.url, **BY_TS)
    assert stored(store) == list(range(count))


IN_POSTGRES = ["infinity", "-infinity", "10000-01-01", "0044-03-15 BC"]
IN_MYSQL = ["0000-00-00", "2025-00-00", "2025-03-00", "0000-01-01"]


@pytest.mark.parametrize("cursor", exhaustive(["id", "at"], ["at"]))
@pytest.mark.parametrize(
    ("server", "kind", "values"),
    [
        ("postgres", "timestamptz", IN_POSTGRES),
        ("postgres", "timestamp", IN_POSTGRES),
        ("mariadb", "DATETIME", IN_MYSQL),
        ("mariadb", "TIMESTAMP NULL", IN_MYSQL[:1]),
        ("sqlite", "TEXT", IN_POSTGRES[:2]),
    ],
)
def test_a_time_that_does_not_exist_is_rejected(store, request, server, kind, values, cursor):
    database, add = request.getfixturevalue(server), "INSERT INTO log VALUES (:id, :at, :url)"
    configure(store, MAPPED)
    database.sql(f"CREATE TABLE log (id INT PRIMARY KEY, at {kind}, url TEXT)")
    database.sql(add, [{"id": n, "at": time, "url": f"/{n}"} for n, time in enumerate([at(0), *values])])
    summary = store.load(database.url, table="log", cursor=cursor)
    assert (summary.loaded, summary.rejected) == (1, len(values))
    database.sql(add, {"id": 9, "at": at(9), "url": "/9"})
    assert store.load(database.url, table="log", cursor=cursor).read == 1
    assert stored(store) == [0, 9]


@pytest.mark.parametrize(("kind", "odd", "valid"), [("date", "infinity", "2025-03-12"), ("numeric", "NaN", "1.5")])
def test_a_rejected_row_is_loaded_when_its_cursor_is_valid(store, postgres, kind, odd, valid):
    postgres.sql(f"CREATE TABLE log (id INT PRIMARY KEY, ts {kind}, line TEXT)")
    postgres.sql(f"INSERT INTO log VALUES (1, '{odd}', :line)", {"line": web_line("/1")})
    assert list(store.load(postgres.url, **BY_TS).tally.reasons) == ["ts is not a valid cursor"]
    assert store.load(postgres.url, **BY_TS).read == 0
    postgres.sql(f"UPDATE log SET ts = '{valid}'")
    store.load(postgres.url, **BY_TS)
    assert stored(store) == [1]


@pytest.mark.parametrize(
    ("encoding", "read_as", "agent"),
    [("utf-8", "utf-8", "斑马"), ("gbk", "gbk", "斑马"), ("gbk", "utf-8", r"\xb0\xdf\xc2\xed")],
)
def test_a_database_without_an_encoding(store, postgres_server, encoding, read_as, agent):
    url = postgres_server.new_database("ENCODING 'SQL_ASCII' TEMPLATE template0").url
    own = f"{url}?client_encoding=utf8"
    run_sql(own, "CREATE TABLE 日志 (id INT PRIMARY KEY, line TEXT)")
    line = web_line("/1", agent="斑马").encode(encoding)
    run_sql(own, "INSERT INTO 日志 VALUES (1, convert_from(:line, 'SQL_ASCII'))", {"line": line})
    assert [store.load(url, table="日志", cursor="id", encoding=read_as).read for _ in range(2)] == [1, 0]
    assert store.sql("SELECT user_agent FROM web").item() == agent


def test_a_moved_row_that_format_1_stored_unmasked(store, sqlite):
    create(sqlite)
    insert(sqlite, range(10))
    move(sqlite, 2, 2, web_line("/a?token=abc"))
    configure(store, '[secrets]\nkeep = ["token"]')
    store.load(sqlite.url, **BY_TS)
    configure(store, "")
    as_in_format_1(store)
    move(sqlite, 2, 100)
    assert store.load(sqlite.url, **BY_TS).loaded == 0


@pytest.mark.parametrize(
    ("database", "key", "cursor"),
    exhaustive(
        [(*keyed, cursor) for keyed in KEYED for cursor in ("id", "ts") if keyed[1] or cursor == "ts"],
        [("postgres", "PRIMARY KEY", "id"), ("mariadb", "PRIMARY KEY", "ts"), ("sqlite", "", "ts")],
    ),
    indirect=["database"],
)
def test_deleted_rows_hide_no_late_ones(store, database, key, cursor):
    create(database, key)
    insert(database, set(range(30)) - {1, 2, 9})
    store.load(database.url, table="log", cursor=cursor)
    database.sql("DELETE FROM log WHERE id IN (0, 3)")
    insert(database, [1, 2])  # as many, and with the same sum
    assert store.load(database.url, table="log", cursor=cursor).loaded == 2
    database.sql("DELETE FROM log WHERE id < 7")
    insert(database, [9])
    assert store.load(database.url, table="log", cursor=cursor).loaded == 1
    assert stored(store) == list(range(30))


@usually_on("sqlite")
@pytest.mark.parametrize("time", [at(3), None])
def test_a_row_in_the_place_of_a_deleted_one(store, database, time):
    create(database)
    insert(database, range(20))
    for id in (20, 21):
        database.sql("DELETE FROM log WHERE id = 20")
        database.sql("INSERT INTO log VALUES (:id, :ts, :line)", {"id": id, "ts": time, "line": web_line(f"/{id}")})
        store.load(database.url, **BY_TS)
    assert stored(store) == list(range(22))


@pytest.mark.parametrize(
    ("database", "key"), exhaustive(KEYED, [("mariadb", "PRIMARY KEY"), ("sqlite", "")]), indirect=["database"]
)
def test_new_and_moved_rows_cause_no_second_reading(store, database, key, monkeypatch):
    create(database, key)
    insert(database, range(30))
    store.load(database.url, **BY_TS)
    monkeypatch.delattr(LookBack, "missed_among")
    for n in (30, 31):
        move(database, n - 30, n)
        insert(database, [n])
        assert store.load(database.url, **BY_TS).loaded == 1


def test_a_header_row_holds_for_later_loads(store, sqlite):
    create(sqlite)
    for id, line in enumerate(["#Fields: date time cs-uri-stem", "2025-03-12 09:15:00 /0", "2025-03-12 09:15:00 /1"]):
        sqlite.sql("INSERT INTO log VALUES (:id, NULL, :line)", {"id": id, "line": line})
        store.load(sqlite.url, table="log", cursor="id")
    assert stored(store) == [0, 1]


@pytest.mark.parametrize(
    ("nulls", "later_nulls", "cursor"),
    [
        pytest.param("id = 3", "0", "NULL", id="stays NULL"),
        pytest.param("id = 3", "0", f"'{at(100)}'", id="gets a new cursor"),
        pytest.param("id = 3", "0", f"'{at(3)}'", id="gets an old cursor"),
        pytest.param("0", "0", "NULL", id="loses its cursor"),
        pytest.param("0", "id = 3", "NULL", id="had lost its cursor"),
        pytest.param("1", "0", "NULL", id="no row has a cursor"),
        pytest.param("0", "1", "NULL", id="no row has a cursor any more"),
    ],
)
def test_an_edited_row_with_a_null_cursor_is_refused(store, sqlite, nulls, later_nulls, cursor):
    create(sqlite, "")
    insert(sqlite, range(20))
    for condition in (nulls, later_nulls):
        sqlite.sql(f"UPDATE log SET ts = NULL WHERE {condition}")
        store.load(sqlite.url, **BY_TS)
    sqlite.sql(f"UPDATE log SET ts = {cursor}, line = :line WHERE id = 3", {"line": web_line("/999")})
    for _ in range(2):
        with pytest.raises(ZebraError, match=r"1 loaded rows .* were updated or deleted"):
            store.load(sqlite.url, **BY_TS)
    assert stored(store) == list(range(20))


def test_null_cursors_that_come_and_go_are_no_edits(store, sqlite):
    create(sqlite, "")
    insert(sqlite, range(20))
    sqlite.sql("UPDATE log SET ts = NULL WHERE id IN (3, 4, 5, 6)")
    store.load(sqlite.url, **BY_TS)
    for id, second in [(3, 3), (4, 18), (5, 100)]:
        move(sqlite, id, second)
    insert(sqlite, [20, 21])
    sqlite.sql("UPDATE log SET ts = NULL WHERE id IN (7, 21)")
    store.load(sqlite.url, **BY_TS)
    move(sqlite, 7, 101)
    insert(sqlite, [22], lambda n: 102)
    store.load(sqlite.url, **BY_TS)
    assert stored(store) == list(range(23))
