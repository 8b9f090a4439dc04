"""One file, so that its tests share one server."""

import gzip
import io
import os
import pickle
import random
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import polars as pl
import pytest
from support.dask_cluster import started
from support.following import append, eventually
from support.http_client import client_of
from support.logs import ZEBRA, requests, web_line, xdr_line
from support.s3_server import BUCKET, KEY, OTHER_KEY, SECRET, Relay, Seaweed, account
from support.tiers import exhaustive

from zebralog import Store, ZebraError
from zebralog.ingest import run as running
from zebralog.ingest.distributed import files
from zebralog.ingest.distributed import following as cluster_following
from zebralog.ingest.sources.inputs import find_inputs
from zebralog.io.s3 import Service, bucket, pages
from zebralog.io.s3.account import service_of
from zebralog.lake.lake import Lake
from zebralog.query.snapshot import Snapshots
from zebralog.store import s3_storage as s3_area
from zebralog.store import tables


@pytest.fixture(scope="module")
def s3(program, tmp_path_factory):
    server = Seaweed(program("weed"), tmp_path_factory.mktemp("weed"))
    try:
        with pytest.MonkeyPatch.context() as patch:
            for name in [name for name in os.environ if name.startswith("AWS_")]:
                patch.delenv(name)
            for name, value in account(server.port).items():
                patch.setenv(name, value)
            for module in (bucket, s3_area):
                patch.setattr(module, "RETRIES", 1)
            server.wait()
            yield server
    finally:
        server.stop()


@pytest.fixture(scope="module", autouse=True)
def workers(s3, tmp_path_factory):
    """Started at once, since SeaweedFS holds up writes for its first 15 seconds anyway."""
    yield from started(tmp_path_factory.mktemp("dask"), 1)


def stored(store):
    """By a query, which can read from S3."""
    return store.sql("SELECT url[2:]::INTEGER AS n FROM web ORDER BY n")["n"].to_list()


@pytest.fixture
def relay(s3, monkeypatch):
    with Relay(s3.port) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{relay.server_port}")
        yield relay
        relay.shutdown()


@pytest.fixture
def top(s3):
    return uuid4().hex


def settled(path, **settings):
    path.mkdir(exist_ok=True)
    lines = [f"{name} = {value!r}".replace("False", "false") for name, value in settings.items()]
    (path / "zebra.toml").write_text("\n".join(['timezone = "UTC"', "[s3]", *lines]))
    return Store(path)


@pytest.fixture
def far(store, top):
    """`store`, with its tables in S3."""
    return settled(store.path, tables=f"s3://{BUCKET}/{top}/store")


def found(store, url):
    problems = []
    return find_inputs([url], store.path, problems, store.settings().s3), problems


def test_objects_prefixes_and_globs(store, s3, top):
    odd = "b/odd %20#[1]é.log"
    for name in ("a.log", "a.log.gz", "ab/c.log", "b/d/e.log", "b/.hidden", odd):
        s3.put(f"{top}/{name}", b"x")
    s3.put(f"{top}/b/", b"")
    for pattern, names in {
        "a.log": ["a.log"],
        odd: [odd],
        "b": ["b/d/e.log", odd],
        "b/": ["b/d/e.log", odd],
        "*.log": ["a.log"],
        "a*": ["a.log", "a.log.gz", "ab/c.log"],
        "**/[ce].log": ["ab/c.log", "b/d/e.log"],
        "a": [],
    }.items():
        inputs, problems = found(store, f"s3://{BUCKET}/{top}/{pattern}")
        assert [item.name for item in inputs] == [f"s3://{BUCKET}/{top}/{name}" for name in names]
        assert [problem.cause for problem in problems] == ([] if names else ["no such object or prefix"])


def test_a_listing_of_several_pages_is_loaded_once(store, s3, top):
    """A page has 1,000 objects. Most are empty here, which is quicker."""
    filled = [0, 1, *range(998, 1010)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: s3.put(f"{top}/{n:04}.log", requests(n, n + 1) * (n in filled)), range(1010)))
    store.load(f"s3://{BUCKET}/{top}")
    s3.put(f"{top}/1009.log", gzip.compress(requests(1009, 1011)))
    assert store.load(f"s3://{BUCKET}/{top}").unchanged_files == len(filled) - 1
    assert stored(store) == [*filled, 1010]


def test_a_read_seeks_and_is_pinned_to_what_was_listed(store, s3, top):
    content = requests(9000)
    (item,), _ = found(store, s3.put(f"{top}/a.log", content))
    assert SECRET.encode() not in pickle.dumps(item)
    with pickle.loads(pickle.dumps(item)).open() as file:
        assert b"".join(file) == content
        file.seek(-100, io.SEEK_END)
        assert file.read() == content[-100:]
        s3.put(f"{top}/a.log", content[::-1])
        file.seek(0)
        with pytest.raises(OSError, match="replaced after it was listed"):
            file.read(10)


def test_markers_are_awaited(store, s3, top):
    for name, content in {"a.csv.gz": gzip.compress(requests(2)), "a.ctr": b"", "b.csv": requests(2, 4)}.items():
        s3.put(f"{top}/{name}", content)
    store.load(f"s3://{BUCKET}/{top}/*.csv*", wait_for_marker=True)
    assert stored(store) == [0, 1]


def test_every_command_works_on_tables_in_s3(far, zebra, s3, top, write, tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_COMMITS_PER_CHECKPOINT", 2)
    s3.put(f"{top}/a.log", requests(30) + b"junk\n")
    far.load(f"s3://{BUCKET}/{top}")
    s3.put(f"{top}/x.csv", f"{xdr_line()}\n".encode())
    assert far.load(f"s3://{BUCKET}/{top}").files == 2  # not its own tables, which lie under that prefix
    far.load(write([web_line("/30", ip="192.0.2.9")]))
    assert far.load(f"s3://{BUCKET}/{top}/a.log", again=True).replaced == 30
    assert far.tidy(now=True).merged_files == 2
    assert far.report("web", "statuses")["requests"].to_list() == [31]
    assert far.forget(["ip=192.0.2.9"]) == {"web": 1}
    assert far.export("web", to=tmp_path / "out.csv").rows == 30
    assert (far.check().rows, zebra("status", "--check").code) == (32, 0)
    assert len(s3.keys(f"{top}/store/tables/web/day=")) == 2
    assert s3.keys(f"{top}/store/staging") == []
    assert not list(far.path.rglob("*.parquet"))
    assert not any(SECRET.encode() in file.read_bytes() for file in far.path.glob("*.*"))
    far.backup(tmp_path / "copy")
    assert "take `tables` out" in zebra("status", "--store", tmp_path / "copy").err
    assert stored(settled(tmp_path / "copy")) == stored(far) == list(range(30))


def test_tables_in_s3_have_their_cache_on_disk(far, write):
    file = far.path / "zebra.toml"
    file.write_text(f"cache.least_rows = 10\n{file.read_text()}")
    far.load(write(requests(40)))
    assert far.tidy().cached.made
    far.load(write(requests(40, 45), "more.log"))
    plan = far.plan("web", "overview", measures="requests,clients")
    assert plan.answer().records() == [{"requests": 45, "clients": 1}]
    assert "uncopied rows" in plan.session.engine.used


def test_sql_reads_only_the_tables(far, s3, top, write):
    far.load(write(requests(3)))
    s3.put(f"{top}/secret.csv", b"a\n1\n")
    s3.put(f"{top}/store/tables/stray.csv", b"a\n1\n")
    before, session = s3.keys(top), far._session()
    own = far.folder.storage.url(session.files["web"][0].place)
    for sql in (
        f"FROM 's3://{BUCKET}/{top}/secret.csv'",
        f"FROM 's3://{BUCKET}/{top}/store/tables/stray.csv'",
        f"FROM '{write('a', 'local.csv')}'",
        f"COPY (SELECT 1) TO '{own}'",
    ):
        with pytest.raises(ZebraError):
            far.sql(sql)
    with pytest.raises(Exception, match="only reads"):  # even past the check of the SQL
        session.db.execute(f"COPY (SELECT 1) TO '{own}' (USE_TMP_FILE false)")
    assert (s3.keys(top), stored(far)) == (before, [0, 1, 2])


def test_the_dashboard_polls_without_requests(far, relay, write):
    far.load(write(requests(3)))
    snapshots = Snapshots(far.folder)
    relay.requests.clear()
    first = snapshots.version()
    assert relay.requests == []
    far.load(write(requests(5)))
    assert snapshots.version() != first
    with client_of(far) as client:
        assert [client.get(path).status_code for path in ("/web", "/healthz")] == [200, 200]
        relay.before = lambda request: Relay.HANG_UP
        assert client.get("/healthz").status_code == 503


def test_a_ledger_stays_with_its_tables(far, s3, top, write, tmp_path):
    url, log = far.settings().s3.tables, write(requests(3))
    far.load(log)
    with pytest.raises(ZebraError, match="belong to another store"):
        settled(tmp_path / "second", tables=url).load(log)
    shutil.copytree(far.path, tmp_path / "moved")
    with pytest.raises(ZebraError, match="if that folder was moved"):
        Store(tmp_path / "moved").load(log)
    for settings in ({}, {"tables": f"{url}2"}):
        with pytest.raises(ZebraError, match=f"rows are in {url},"):
            settled(far.path, **settings).load(log)
    settled(tmp_path / "local").load(log)
    with pytest.raises(ZebraError, match="rows are in its own folder"):
        settled(tmp_path / "local", tables=f"{url}3").status()
    s3.client.delete_object(Bucket=BUCKET, Key=f"{top}/store/zebra-owner.json")
    with pytest.raises(ZebraError, match="has tables/ or staging/ already"):
        Store(tmp_path / "second").load(log)
    Store(tmp_path / "moved").load(write(requests(4)))
    assert stored(Store(tmp_path / "moved")) == [0, 1, 2, 3]


def test_a_copy_at_the_same_path_is_refused(far, s3, top, write, tmp_path):
    far.load(write(requests(3)))
    shutil.copytree(far.path.rename(tmp_path / "original"), far.path)
    with pytest.raises(ZebraError, match="no copy of it is in use"):
        Store(far.path).load(write(requests(4)))


def test_forgetting_erases_old_versions_or_fails(s3, relay, top, write, tmp_path):
    s3.client.create_bucket(Bucket=top)
    s3.client.put_bucket_versioning(Bucket=top, VersioningConfiguration={"Status": "Enabled"})
    far = settled(tmp_path / "far", tables=f"s3://{top}/store")
    far.load(write([web_line("/0"), web_line("/1", ip="192.0.2.9")]))

    def kept():
        versions = [
            each for each in s3.client.list_object_versions(Bucket=top)["Versions"] if ".parquet" in each["Key"]
        ]
        files = [s3.client.get_object(Bucket=top, Key=each["Key"], VersionId=each["VersionId"]) for each in versions]
        return {url for file in files for url in pl.read_parquet(file["Body"].read())["url"]}

    relay.before = lambda request: (403, "AccessDenied") if "versionId" in request.path else None
    with pytest.raises(ZebraError, match="may keep them in old versions"):
        far.forget("ip=192.0.2.9")
    assert kept() == {"/0", "/1"}
    relay.before = lambda request: None
    far.forget("ip=192.0.2.9")
    assert (kept(), stored(far), far.check().faults) == ({"/0"}, [0], [])


def is_put_of(part, request):
    return request.command == "PUT" and part in request.path


@pytest.mark.parametrize("moment", exhaustive(["/staging/", "/day", "/_delta_log/00000000000000000001"], ["/day"]))
def test_a_killed_load_resumes(far, relay, write, moment):
    def kill(request):
        if is_put_of(moment, request):
            process.kill()  # the request itself still arrives

    relay.before, log = kill, write(requests(500))
    process = subprocess.Popen([*ZEBRA, "load", log], stderr=subprocess.DEVNULL)
    assert process.wait() == -9
    relay.before = lambda request: None
    far.load(log)
    assert (stored(far), far.check().faults) == (list(range(500)), [])


@pytest.mark.parametrize("moment", ["/a.log", "/staging/", "/day", "/_delta_log/00000000000000000001"])
def test_the_server_goes_away_and_comes_back(far, relay, s3, top, zebra, moment):
    def go_away(request):
        if is_put_of(moment, request) or (request.command == "GET" and request.path.endswith(moment)):
            relay.before = lambda request: Relay.HANG_UP
            return Relay.HANG_UP
        return None

    relay.before, url = go_away, s3.put(f"{top}/a.log", requests(50))
    run = zebra("load", url)
    assert (run.code, "cannot be reached" in run.err, "check the endpoint" in run.err) == (1, True, True), run.err
    relay.before = lambda request: None
    far.load(url)
    assert (stored(far), far.check().faults) == (list(range(50)), [])


def test_a_query_names_an_outage(far, relay, write):
    far.load(write(requests(3)))
    relay.before = lambda request: Relay.HANG_UP if "/day" in request.path else None
    for ask in (stored, Store.status, Store.check, lambda store: store.report("web", "statuses")):
        with pytest.raises(ZebraError, match="cannot be reached") as raised:
            ask(far)
        assert ".py" not in str(raised.value)


def test_keys_that_change_during_a_load_are_taken_up(far, relay, write, monkeypatch):
    far.load(write(requests(3)))
    with monkeypatch.context() as patch:
        patch.setenv("AWS_ACCESS_KEY_ID", OTHER_KEY)
        table = tables.Table(far.folder.storage, "web")
    relay.before = lambda request: (400, "ExpiredToken") if OTHER_KEY in request.headers["Authorization"] else None
    table.commit(9, {}, [], table.files(), changes_data=True)
    assert stored(far) == []


def test_a_server_without_conditional_puts(far, relay, write, monkeypatch):
    monkeypatch.setattr(tables, "_COMMITS_PER_CHECKPOINT", 2)
    relay.before = lambda request: (400, "NotImplemented") if "If-None-Match" in request.headers else None
    with pytest.raises(ZebraError, match="set conditional_puts = false") as raised:
        far.load(write(requests(3)))
    assert SECRET not in str(raised.value)
    store = settled(far.path, tables=far.settings().s3.tables, conditional_puts=False)
    for count in (3, 5):
        store.load(write(requests(count)))
    assert store.tidy(now=True).merged_files == 2
    assert stored(store) == list(range(5))


def test_credentials_come_from_a_profile_and_the_endpoint_from_the_settings(far, s3, relay, write, zebra, monkeypatch):
    store = settled(far.path, tables=far.settings().s3.tables, endpoint=f"http://127.0.0.1:{s3.port}")
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", os.environ["AWS_ENDPOINT_URL"])
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistyped")
    assert "SignatureDoesNotMatch" in zebra("status").err
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    assert "no S3 credentials" in zebra("status").err
    profile = write(["[shop]", f"aws_access_key_id = {KEY}", f"aws_secret_access_key = {SECRET}"], "credentials")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(profile))
    monkeypatch.setenv("AWS_PROFILE", "shop")
    store.load(write(requests(2)))
    assert (stored(store), relay.requests) == ([0, 1], [])


def test_the_bucket_goes_into_the_host_name():
    service = Service("http://localhost:9000", "cn-hangzhou", virtual_hosted=True)
    assert bucket.Bucket(service, "logs").endpoint == "http://logs.localhost:9000"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["load", "a.log", "--store", "s3://logs/store"], 'tables = "s3://BUCKET/PREFIX"'),
        (["load", "s3://absent/a", "--follow"], "NoSuchBucket"),
        (["load", f"s3://key:{SECRET}@logs/a"], "not shown"),
        (["load", "s3://absent/a"], "NoSuchBucket"),
        (["lake", "discover", "s3://logs/absent"], "no such prefix"),
    ],
)
def test_refusals(s3, zebra, tmp_path, monkeypatch, arguments, said):
    monkeypatch.chdir(tmp_path)
    run = zebra(*arguments)
    assert (run.code > 0, said in run.err, SECRET in run.err) == (True, True, False), run.err
    assert not (tmp_path / "s3:").exists()


def test_a_lake(s3, top, zebra, write):
    parquet = io.BytesIO()
    pl.DataFrame({"id": [1, 2, 3], "name": ["ab", "cd", "ae"]}).write_parquet(parquet)
    for name, content in {
        "t/year=2024/a.txt": b"".join(b"%d|x%d\n" % (n, n) for n in range(20_000)),
        "t/year=2025/b.txt.gz": gzip.compress(b"7|x7\n8|y\n"),
        "t/_SUCCESS": b"done",
        "p/a.parquet": parquet.getvalue(),
    }.items():
        s3.put(f"{top}/{name}", content)
    root, query = f"s3://{BUCKET}/{top}", "t column0 = '7' column1 ANY_LIKE ['x%']"
    assert zebra("lake", "count", root, write([query, "p id > '1' name ANY_LIKE ['a%']"])).out == "2\n1\n"
    assert [(row["year"], row["source_file"]) for row in zebra("lake", "rows", root, query, "-o", "json").json] == [
        ("2024", f"{root}/t/year=2024/a.txt"),
        ("2025", f"{root}/t/year=2025/b.txt.gz"),
    ]
    lake = Lake(root)
    assert [table.name for table in lake.discover()] == ["p", "t"]
    assert lake.sql("SELECT (SELECT count(*) FROM t), sum(id) FROM p").rows() == [(20_002, 6)]
    with pickle.loads(pickle.dumps(lake.catalog.table("t").files[0])).open() as file:
        assert file.readline() == b"0|x0\n"


def test_files_in_a_lakes_root_are_tables(s3, top):
    for name, content in {"towns.csv.gz": gzip.compress(b"id,n\n1,5\n2,6\n"), "calls.txt": b"1|a\n2|b\n"}.items():
        s3.put(f"{top}/{name}", content)
    s3.put(f"{top}/calls/part", b"1|a\n")
    s3.put(f"{top}/_SUCCESS", b"done")
    lake = Lake(f"s3://{BUCKET}/{top}")
    assert {table.name: table.rows for table in lake.discover()} == {"calls": 1, "calls.txt": 2, "towns": 2}
    assert lake.sql("SELECT sum(n) FROM towns").item() == 11
    assert lake.count("calls.txt column0 > '1' column1 ANY_LIKE ['%']") == 1


def test_workers_read_their_own_ranges_and_write_the_tables(far, s3, top, workers, monkeypatch):
    monkeypatch.setattr(files, "SPAN_BYTES", 50_000)
    s3.put(f"{top}/in/a.log", requests(4000))
    s3.put(f"{top}/in/b.log.gz", gzip.compress(requests(4000, 4100)))
    read_here, read_range = [], bucket.Bucket.read_range
    with monkeypatch.context() as patch:
        patch.setattr(bucket.Bucket, "read_range", lambda *given: read_here.append(given[2]) or read_range(*given))
        far.load(f"s3://{BUCKET}/{top}/in", cluster=workers.address)
    assert read_here == [0]  # the start of the file that is to be cut
    assert far.sql("SELECT url, line_number FROM web ORDER BY source_file, line_number").rows() == [
        (f"/{n}", n % 4000 + 1) for n in range(4100)
    ]
    assert far.check().faults == []
    assert far.report("web", "statuses", cluster=workers.address)["requests"].to_list() == [4100]


@pytest.fixture
def polled(store, monkeypatch):
    """`store`, which polls often and in small pages."""
    monkeypatch.setattr(pages, "PAGE_KEYS", 4)
    monkeypatch.setattr(running, "LONGEST_PAUSE_SECONDS", 0.1)
    return settled(store.path, poll_seconds=0.05)


def loaded(rounds):
    return sum(summary.loaded for summary in rounds.summaries)


def problems(rounds):
    return [problem.cause for summary in rounds.summaries for problem in summary.problems]


def listings(relay):
    return sum("list-type" in path for _, path in relay.requests)


def fetched(relay):
    return [path.rpartition("/")[2] for method, path in relay.requests if method == "GET" and "list-type" not in path]


def test_a_listing_can_start_and_end_at_any_key(store, s3, top):
    names = [
        "a.log",
        "a/1",
        "a/2/x",
        "a-b/1",
        "b #1",
        "b #2",
        "b $",
        "b%20",
        "b%21",
        "c=1/[x]",
        "c=1/]",
        "c~",
        "é",
        "ü",
    ]
    keys = {s3.put(f"{top}/{name}", b"x").split("/", 3)[3] for name in names}
    logs = bucket.Bucket(service_of(store.settings().s3), BUCKET)
    assert {each.key for each in logs.between(top, None, None)} == keys
    for key in keys:
        assert {each.key for each in [*logs.between(top, None, key), *logs.between(top, key, None)]} == keys, key


def test_a_poll_takes_a_few_requests_however_long_the_history(store, s3, relay, top, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_KEYS", 4)
    for n in range(60):
        s3.put(f"{top}/{n:02}", b"x")
    logs = bucket.Bucket(service_of(store.settings().s3), BUCKET)
    next_week = logs.find(f"{top}/00").written + 7 * 86400
    clock = iter(range(0, 3000, 30))
    listing = pages.Pages(logs, top, lambda each: True, lambda: next_week + next(clock))
    assert len(list(listing.poll())) == 60
    s3.put(f"{top}/30-late", b"x")
    relay.requests.clear()
    assert [each.key for _ in range(4) for each in listing.poll()] == [f"{top}/30-late"]
    assert len(relay.requests) == listings(relay) == 4 * (1 + pages.PAGES_IN_TURN)


@pytest.mark.parametrize("seed", exhaustive([1, 2], [1]))
def test_any_order_of_arrival_equals_a_local_load(polled, following, s3, relay, top, write, tmp_path, seed):
    dice, url = random.Random(seed), f"s3://{BUCKET}/{top}"
    names = [f"{sender}/2025/03/{day}/{dice.getrandbits(24):x}.gz" for sender in "abc" for day in range(10, 20)]
    contents = {name: gzip.compress(requests(n * 10, n * 10 + 10)) for n, name in enumerate(names)}
    arrivals = [*contents.items(), *((name, None) for name in dice.sample(names, 4))]
    dice.shuffle(arrivals)
    put = set()
    for part in (arrivals[:17], arrivals[17:]):
        relay.requests.clear()
        with following(url) as rounds:
            assert fetched(relay) == []
            for name, _ in part:  # one that comes twice is first cut short, and later overwritten
                is_cut = name not in put and sum(name == other for other, _ in arrivals) == 2
                half = gzip.compress(b"".join(gzip.decompress(contents[name]).splitlines(keepends=True)[:5]))
                s3.put(f"{top}/{name}", half if is_cut else contents[name])
                write(half if is_cut else contents[name], f"logs/{name}")
                put.add(name)
            local = settled(tmp_path / "local")
            eventually(lambda: loaded(rounds), local.load(tmp_path / "logs").loaded)
            s3.client.delete_object(Bucket=BUCKET, Key=f"{top}/{min(name for name, _ in part)}")
        assert set(problems(rounds)) <= {"has no object yet"}
    assert stored(polled) == list(range(300))
    query = "SELECT time, url, line_number FROM web ORDER BY url"
    assert polled.sql(query).rows() == local.sql(query).rows()


@pytest.mark.parametrize("fault", [Relay.HANG_UP, (503, "SlowDown")])
def test_an_outage_is_retried_and_stops_no_other_input(polled, following, s3, relay, top, write, fault):
    log, _ = write(requests(2)), s3.put(f"{top}/a", requests(4, 6))
    relay.before = lambda request: fault
    with following(f"s3://{BUCKET}/{top}", log) as rounds:
        eventually(lambda: bool(rounds.errors), True)
        relay.before = lambda request: fault if request.path.endswith("/a") else None
        eventually(lambda: any(f"{top}/a" in str(error) for error in rounds.errors), True)
        append(log, requests(2, 4))
        eventually(lambda: loaded(rounds), 4)
        relay.before = lambda request: None
        eventually(lambda: loaded(rounds), 6)
    assert (stored(polled), problems(rounds)) == (list(range(6)), [])


def test_objects_that_are_refused_replaced_or_gone_when_they_are_read(polled, following, s3, relay, top):
    for n, name in enumerate(["denied", "gone", "replaced"]):
        s3.put(f"{top}/{name}", requests(n, n + 1))
    s3.put(f"{top}/junk", b"hello\n")

    def meddle(request):
        name = request.path.rpartition("/")[2]
        if name == "gone":
            s3.client.delete_object(Bucket=BUCKET, Key=f"{top}/gone")
        if name == "replaced":
            s3.put(f"{top}/replaced", requests(3, 4))
        return (403, "AccessDenied") if name == "denied" and fetched(relay).count(name) < 3 else None

    relay.before = meddle
    with following(f"s3://{BUCKET}/{top}/") as rounds:
        eventually(lambda: loaded(rounds), 2)
    assert stored(polled) == [0, 3]
    denied, gone, _ = problems(rounds)
    assert ("AccessDenied" in denied, "was deleted" in gone, fetched(relay).count("junk")) == (True, True, 1)


def test_a_follower_awaits_markers_and_labels_objects(polled, following, s3, top):
    for name, content in {"x/a.csv": requests(1), "x/a.ctr": b"", "x/b.csv": requests(1, 2), "y/c.ctr": b""}.items():
        s3.put(f"{top}/{name}", content)
    with following(f"s3://{BUCKET}/{top}/{{source}}/*.csv*", wait_for_marker=True) as rounds:
        s3.put(f"{top}/y/c.csv.gz", gzip.compress(requests(2, 3)))
        eventually(lambda: loaded(rounds), 2)
        assert stored(polled) == [0, 2]
        s3.put(f"{top}/x/b.ctr", b"")
        eventually(lambda: loaded(rounds), 3)
    assert polled.sql("SELECT source FROM web ORDER BY url")["source"].to_list() == ["x", "x", "y"]


def test_one_object_is_followed(polled, following, s3, top):
    with following(f"s3://{BUCKET}/{top}/a.log") as rounds:
        for count in (2, 5):
            s3.put(f"{top}/a.log", requests(count))
            eventually(lambda: loaded(rounds), count)
    assert (stored(polled), problems(rounds)) == (list(range(5)), ["has no object yet"])


def test_a_prefix_is_followed_on_a_cluster(store, following, s3, top, workers, monkeypatch):
    far = settled(store.path, tables=f"s3://{BUCKET}/{top}/store", poll_seconds=0.05)
    monkeypatch.setattr(cluster_following, "LEAST_SENT_BYTES", 0)
    monkeypatch.setattr("zebralog.io.chunks.hashes_of", lambda data: pytest.fail("the coordinator hashed lines"))
    s3.put(f"{top}/b.log", requests(100))
    with following(f"s3://{BUCKET}/{top}", cluster=workers.address) as rounds:
        s3.put(f"{top}/a.log.gz", gzip.compress(requests(100, 200)))
        eventually(lambda: loaded(rounds), 200)
    assert (stored(far), rounds.errors, problems(rounds)) == (list(range(200)), [], [])
