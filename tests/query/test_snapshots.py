import os

from support.logs import web_line

from zebralog.query.snapshot import Snapshots


def value(snapshot, sql):
    return snapshot.session().remembered(sql, (), "the same files")[0][0]


def test_snapshots_keep_one_limit_of_memory_but_no_results_when_the_state_changes(store, write):
    store.load(write([web_line("/")]))
    snapshots, used = Snapshots(store.folder), "SELECT sum(memory_usage_bytes) FROM duckdb_memory()"
    before = snapshots.latest()
    before.session().db.execute("CREATE TABLE large AS SELECT hash(range) FROM range(1000000)")
    drawn = value(before, "SELECT uuid()")

    os.utime(store.folder.state_file, (0, 0))
    after = snapshots.latest()

    assert value(after, used) > 8_000_000
    assert value(before, "SELECT uuid()") == drawn != value(after, "SELECT uuid()")


def test_a_new_time_zone_or_limit_takes_effect(store, write):
    store.load(write([web_line("/")]))
    snapshots, setting = Snapshots(store.folder), "SELECT current_setting('{}')".format
    limit = value(snapshots.latest(), setting("memory_limit"))

    store.folder.settings_file.write_text('timezone = "Asia/Kathmandu"')
    assert value(snapshots.latest(), setting("timezone")) == "Asia/Kathmandu"
    store.folder.settings_file.write_text('timezone = "Asia/Kathmandu"\n[cache]\nmemory_mb = 1234')
    assert value(snapshots.latest(), setting("memory_limit")) != limit
