"""A store's own declarations."""

import sqlite3
from contextlib import closing

import duckdb
import pytest
from support.http_client import client_of
from support.logs import web_line, xdr_line
from support.stores import prepared

from zebralog import Store, UsageError, ZebraError
from zebralog.datasets import check_name

pytestmark = pytest.mark.slow

SECTIONS = """
[dimensions.section]
sql = "split_part(path, '/', 2) -- the first folder"
label = { en = "Section", zh = "栏目" }

[measures.kilobytes]
sql = "sum(bytes) / 1000"
unit = "number"
additive = true

[reports.heavy]
by = ["section"]
measures = ["kilobytes", "requests"]

[layouts.sections]
columns = ["section", "status"]
separator = ","
"""
HEAVY = [("shop", 1.024, 2), ("blog", 0.512, 1)]


def declare(store, text, name="web"):
    (store.path / "datasets").mkdir(exist_ok=True)
    (store.path / "datasets" / f"{name}.toml").write_text(text, "utf-8")


@prepared
def loaded(store, write):
    store.load(write([web_line("/shop/1"), web_line("/shop/2", ip="192.0.2.2"), web_line("/blog/1")]))
    store.load(write([xdr_line()], "xdr.csv"))


@pytest.fixture
def client(loaded):
    with client_of(loaded) as client:
        yield client


def test_an_extension_reaches_every_command(loaded, client, zebra, tmp_path):
    assert client.get("/api/web/reports/heavy").status_code == 404
    declare(loaded, SECTIONS)
    assert loaded.report("web", "heavy").rows() == HEAVY
    assert "heavy" in zebra("report", "web").out
    assert zebra("report", "web", "overview", "--where", "section=blog", "-o", "json").json[0]["requests"] == 1
    assert loaded.sql("SELECT count(DISTINCT section) FROM web").item() == 2
    assert [tuple(row.values()) for row in client.get("/api/web/reports/heavy").json()["rows"]] == HEAVY
    assert "kilobytes" in client.get("/web").text
    assert "栏目" in client.get("/web/table/heavy?lang=zh").text
    assert sorted(zebra("export", "web", "--layout", "sections", "--to", "-").out.split()) == [
        "blog,200",
        *["shop,200"] * 2,
    ]
    loaded.publish(f"sqlite:///{tmp_path}/out.db")
    with closing(sqlite3.connect(tmp_path / "out.db")) as db:
        assert db.execute("SELECT section, kilobytes, requests FROM web_heavy ORDER BY 2 DESC").fetchall() == HEAVY
    loaded.backup(tmp_path / "copy")
    assert Store(tmp_path / "copy").report("web", "heavy").rows() == HEAVY
    assert loaded.forget("section=blog") == {"web": 1}


def test_a_changed_measure_is_published_anew(loaded, tmp_path):
    for divisor in (1000, 1):
        declare(loaded, SECTIONS.replace("1000", str(divisor)))
        loaded.publish(f"sqlite:///{tmp_path}/out.db", tables="web_heavy")
    with closing(sqlite3.connect(tmp_path / "out.db")) as db:
        assert db.execute("SELECT sum(kilobytes) FROM web_heavy").fetchall() == [(1536,)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[measure.a]", "no key 'measure'; did you mean 'measures'"),
        ('[measures.a]\nsql = "1"\nbeter = "lower"', "measures.a: there is no key 'beter'; did you mean 'better'"),
        ('[measures.a]\nunit = "ms"', "measures.a.sql: Field required"),
        ('[measures.My-Rate]\nsql = "1"', "measures.My-Rate: a name has only"),
        ('[reports.a]\nmeasures = ["requsts"]', "reports.a.measures: there is no measure 'requsts'\n.*'requests'"),
        ('[reports.a]\nby = ["contry"]', "reports.a.by: there is no column 'contry'\n.*'country'"),
        ('[reports.a]\nwhere = "statsu = 1"', "reports.a.where: .*statsu"),
        ('[columns]\nstatus = "string"', "columns.status: this column is built in"),
        ('[columns]\nsize = "lung"', "columns.size: there is no type 'lung'; did you mean 'long'"),
        ('[measures.a]\nsql = "sum(byts)"', "measures.a.sql: .*byts.*bytes"),
        ('[measures.a]\nsql = "bytes"', "measures.a.sql: .*aggregate"),
        ('[dimensions.a]\nsql = "lower(pth)"', "dimensions.a.sql: .*pth"),
        ('[dimensions.status]\nsql = "1"', "dimensions.status: a column or measure has this name"),
        ('[views]\nxdr = "FROM facts"', "views.xdr: the dataset xdr has this name"),
        ("[measures", "not valid TOML"),
        ("[dimensions.a]\nsql = \"(FROM read_text('/etc/hostname'))\"", "read_text is not available"),
        ("[dimensions.a]\nsql = \"1 AS a FROM facts); COPY facts TO 'x'; SELECT (1\"", "dimensions.a.sql"),
        ('[measures.a]\nsql = "count(*), count(*)"', "measures.a.sql: this is not one expression"),
        ("[views]\na = \"WITH x AS (COPY facts TO 'x') SELECT 1\"", "views.a"),
        ('[macros]\n"a() AS 1; DROP VIEW web; CREATE MACRO b()" = "1"', "macros: cannot read"),
    ],
)
def test_a_fault_names_its_place(loaded, text, message):
    declare(loaded, text)
    with pytest.raises(ZebraError, match=rf"datasets.web\.toml: .*{message}"):
        loaded.report("web", "overview")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        pytest.param("[measure.a]", "no key 'measure'", id="in the keys"),
        pytest.param('[views]\nxdr = "FROM facts"', "views.xdr", id="beside another dataset"),
        pytest.param("[views]\na = \"WITH x AS (COPY facts TO 'x') SELECT 1\"", "views.a", id="in SQL that writes"),
        pytest.param('[measures.a]\nsql = "sum(byts)"', "measures.a.sql: .*byts", id="in SQL that does not bind"),
    ],
)
def test_a_fault_stops_only_its_dataset(loaded, text, message):
    declare(loaded, text)
    for ask in (lambda: loaded.sql("FROM web"), lambda: loaded.forget("ip=::1")):
        with pytest.raises(ZebraError, match=rf"datasets.web\.toml: .*{message}"):
            ask()
    assert loaded.sql("SELECT count(*) FROM xdr").item() == 1


def test_the_dashboard_and_status_show_a_fault(loaded, client, zebra):
    declare(loaded, '[measures.a]\nsql = "sum(byts)"')
    assert (client.get("/xdr").status_code, client.get("/sql").status_code) == (200, 200)
    assert "measures.a.sql" in client.get("/web").text
    assert "measures.a.sql" in zebra("status").err


def test_no_dataset_can_have_a_name_that_sql_must_quote():
    for (word,) in duckdb.sql("SELECT keyword_name FROM duckdb_keywords()").fetchall():
        try:
            check_name(word)
        except UsageError:
            continue
        duckdb.extract_statements(f"CREATE VIEW stored.{word} AS FROM {word} WHERE true")


def test_a_lookup_may_be_declared_before_it_has_columns(loaded):
    declare(loaded, '[lookups.staff]\non = "user"')
    assert loaded.report("web", "overview", measures="requests").item() == 3


@pytest.mark.parametrize("keys", ['by = ["path"]\nsort = ["path"]', 'timeline = true\nhaving = "requests > 9"'])
def test_the_headline_has_the_totals_however_the_overview_is_grouped(loaded, keys):
    declare(loaded, f"[reports.overview]\n{keys}")
    assert "Requests 3" in loaded.digest(day="2025-03-12", datasets="web")
