import random
import sqlite3
from contextlib import closing
from ipaddress import ip_address, ip_network

import polars as pl
import pytest
import xlsxwriter
from support.http_client import client_of
from support.logs import web_line, xdr_line
from support.stores import prepared
from support.tiers import exhaustive

from zebralog import ZebraError

pytestmark = pytest.mark.slow

OFFICES = ["network,Office,Seats", "10.0.0.0/8,Firm,900", "10.1.0.0/16,Oslo,40", "2001:DB8::/32,Lab,3"]


@prepared
def web(store, write):
    ips = ["10.1.2.3", "10.1.2.3", "10.2.0.1", "2001:db8::7", "192.0.2.1"]
    users = ["007", "7", "Ann", "ann", "-"]
    lines = [web_line(f"/s{n % 2}/{n}", ip=ip, status=200 + n) for n, ip in enumerate(ips)]
    store.load(write([line.replace(" - - ", f" - {user} ") for line, user in zip(lines, users, strict=True)]))


def values(store, column, dataset="web"):
    return store.sql(f"SELECT {column} FROM {dataset} ORDER BY line_number").to_series().to_list()


def declare(store, text):
    file = store.path / "datasets" / "web.toml"
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(text.encode())
    return file


def test_the_commands(web, write, zebra):
    run = zebra("lookup", "import", "offices", write(OFFICES, "o.csv"), "--dataset", "web", "--on", "ip")
    assert "web gains office, seats, where ip is its network (network): 4 of 5 rows" in run.err
    rows = zebra("report", "web", "office", "--where", "seats>3", "--measure", "requests", "-o", "json").json
    assert rows == [{"office": "Oslo", "requests": 2}, {"office": "Firm", "requests": 1}]
    listed = {"name": "offices", "rows": 3, "columns": "network, office, seats", "joins": "web.ip (network)"}
    assert zebra("lookup", "list", "-o", "json").json == [listed]
    assert zebra("lookup", "show", "offices", "-o", "json").json[0] == {
        "network": "10.0.0.0/8",
        "office": "Firm",
        "seats": 900,
    }
    assert zebra("lookup", "import", "offices", write(["net,site", "10.2.0.0/16,B"], "o.csv")).code == 0
    assert values(web, "site") == [None, None, "B", None, None]
    assert "office" not in web.sql("FROM web").columns
    assert zebra("lookup", "remove", "offices").code == 0
    assert "site" not in web.sql("FROM web").columns
    assert (web.folder.lookups(), [*(web.path / "datasets").iterdir()]) == ({}, [])


@pytest.mark.parametrize("seed", exhaustive(range(3), [0]))
def test_the_most_specific_network_wins(store, write, seed):
    draw = random.Random(seed)
    bases = [ip_address(draw.getrandbits(32)) for _ in range(4)]
    bases += [ip_address(1 << 125 | draw.getrandbits(128) & draw.choice([~0, ~0 << 80 | 255, 255])) for _ in range(5)]
    networks = {ip_network((base, draw.randint(1, base.max_prefixlen)), strict=False) for base in bases * 6}
    networks = sorted({*networks, ip_network(["::/0", "0.0.0.0/0", "::1"][seed])}, key=lambda each: each.prefixlen)
    addresses = [*bases, ip_address("::1"), *(network[end] for network in networks for end in (0, -1))]
    addresses += [type(base)(int(base) ^ 1 << draw.randrange(base.max_prefixlen)) for base in bases * 10]
    store.load(write([web_line(f"/{n}", ip=str(address)) for n, address in enumerate(addresses)]))
    rows = [f"{draw.choice([each.exploded, str(each).upper()])},n{n}" for n, each in enumerate(networks)]
    store.import_lookup("nets", write(["cidr,name", *rows], "n.csv"), dataset="web", on="ip")
    found = [[None, *(f"n{n}" for n, each in enumerate(networks) if address in each)][-1] for address in addresses]
    assert values(store, "name") == found


@pytest.mark.parametrize(
    ("on", "lines", "expected"),
    [
        pytest.param("user", ["user,v", "007,a", "7,b", "ann,c"], ["a", "b", None, "c", None], id="text is exact"),
        pytest.param("status", ["v,Status", "a,0200", "b,201.0"], ["a", "b", None, None, None], id="numbers"),
        pytest.param("ip", ["ip,v", "2001:0DB8:0::7,a"], [None, None, None, "a", None], id="one address"),
        pytest.param("ip", ["v,range", "a,10.2.0.0/24"], [None, None, "a", None, None], id="networks second"),
        pytest.param(
            "user", ["Staff", "", "login;v", "total;a", "Ann;user"], [None, None, "user", None, None], id="title"
        ),
        pytest.param("ip", ["n,v", "10.0.0.0/8,a", "10.1.0.0/16,"], [None, None, "a", None, None], id="an empty value"),
    ],
)
def test_keys_keep_their_meaning(web, write, on, lines, expected):
    web.import_lookup("mine", write(lines, "m.csv"), dataset="web", on=on)
    assert values(web, "v") == expected


def test_hosts_match_in_any_case_from_a_workbook(store, write, tmp_path):
    store.load(write([xdr_line(host="Shop.example.com"), xdr_line(host="other.example")], "103_a.csv"))
    with xlsxwriter.Workbook(tmp_path / "o.xlsx") as book:
        sheet = book.add_worksheet()
        for at, row in enumerate([["Owners"], ["Team", "Host"], ["Sales", "SHOP.Example.com"]]):
            sheet.write_row(at, 0, row)
    store.import_lookup("owners", tmp_path / "o.xlsx", dataset="xdr", on="host")
    assert values(store, "team", "xdr") == ["Sales", None]


@pytest.mark.parametrize(
    ("on", "lines", "message"),
    [
        ("user", ["user,v", "a,1", "b,2", "a,3"], "m.csv:4: the key 'a' repeats that of line 2"),
        ("host", ["host,v", "a.example,1", "A.example,2"], "repeats that of line 2"),
        ("status", ["status,v", "200,1", "0200,2"], "repeats that of line 2"),
        ("ip", ["ip,v", "10.0.0.1,1", "10.0.0.1/32,2"], "repeats that of line 2"),
        ("status", ["status,v", "200.5,1"], "m.csv:2: the key '200.5' cannot match status"),
        ("ip", ["ip,v", "10.0.0.0/8,1", "10.0.0.5/24,2"], "m.csv:3: the key '10.0.0.5/24' cannot match"),
        ("ip", ["ip,v", "10.0.0.0/8,1", "10.0.0.0/33,2"], "m.csv:3"),
        ("ip", ["ip,v", "10.0.0.0/8,1", "1::2::3/128,2"], "m.csv:3"),
        ("ip", ["10.0.0.0/8,a", "11.0.0.0/8,b"], "no header"),
        ("user", ["user,v,w", ",1,2"], "m.csv:2: the row has no user"),
        ("usr", ["user,v", "a,1"], "web has no column 'usr'"),
        ("time", ["time,v", "a,1"], "cannot match"),
    ],
)
def test_a_doubtful_table_changes_nothing(web, write, on, lines, message):
    with pytest.raises(ZebraError, match=message):
        web.import_lookup("mine", write(lines, "m.csv"), dataset="web", on=on)
    assert not web.folder.lookups()
    assert not web.datasets["web"].lookups


def test_an_edited_declaration_cannot_multiply_rows(web, write):
    web.import_lookup("staff", write(["user,v", "Ann,a", "ann,b"], "m.csv"), dataset="web", on="user")
    declare(web, '[lookups.staff]\non = "user"\nmatch = "any-case"\n')
    with pytest.raises(ZebraError, match="has a key twice"):
        values(web, "v")


def test_names_in_use_get_the_lookups_in_front(web, write):
    web.import_lookup("a", write(["user,Status,requests,day,team", "7,x,1,m,p"], "m.csv"), dataset="web", on="user")
    web.import_lookup("b", write(["user,team", "7,q"], "m.csv"), dataset="web", on="user")
    row = web.sql("SELECT status, a_status, a_requests, a_day, team, b_team FROM web WHERE user = '7'").row(0)
    assert row == (201, "x", 1, "m", "p", "q")


def test_no_column_is_taken_for_a_period_or_another_views_own(web, write, tmp_path):
    web.import_lookup("a", write(["user,month,country name,visit_id", "7,x,y,z"], "m.csv"), dataset="web", on="user")
    assert web.sql("FROM web").columns[-3:] == ["a_month", "a_country_name", "a_visit_id"]
    assert web.publish(f"sqlite:///{tmp_path}/out.db", tables="web_a_month")


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["user,v", '007,"1,250.5"', '7,"2,000"', "```"], [1250.5, 2000]),
        (["user;v", "007;1.250,5", "7;2.000"], [1250.5, 2000]),
        (["user;v", "007;1\u00a0250,5", "7;2,25"], [1250.5, 2.25]),
        (["user;v", "007;1,250.5", "7;2,25"], ["1,250.5", "2,25"]),
    ],
)
def test_grouped_numbers(web, write, lines, expected):
    web.import_lookup("mine", write(lines, "m.csv"), dataset="web", on="user")
    assert values(web, "v")[:2] == expected


def test_one_lookup_in_two_datasets(web, write):
    web.load(write([xdr_line()], "103_a.csv"))
    web.import_lookup("offices", write(OFFICES, "o.csv"), dataset="web", on="ip")
    web.import_lookup("offices", write(["net,office", "0.0.0.0/0,All"], "o.csv"), dataset="xdr", on="user_ip")
    assert web.sql("SELECT DISTINCT office FROM web JOIN xdr USING (office)").rows() == [("All",)]


def test_dimensions_and_measures_use_lookups_and_lookups_use_dimensions(web, write):
    mine = """[dimensions]
section.sql = "split_part(path, '/', 2)"
loud.sql = "upper(team)"
[measures.cost]
sql = "sum(price)"
"""
    declare(web, mine.partition("loud")[0])
    web.import_lookup("teams", write(["section,team,price", "s1,red,2"], "t.csv"), dataset="web", on="section")
    file = web.path / "datasets" / "web.toml"
    text = declare(web, mine + file.read_text().removeprefix(mine.partition("loud")[0])).read_text()
    assert web.report("web", "overview", by="loud", where="team=red", measures="cost").rows() == [("RED", 4)]
    with pytest.raises(ZebraError, match=r"nothing was changed.*dimensions\.loud"):
        web.remove_lookup("teams")
    with pytest.raises(ZebraError, match=r"nothing was changed.*measures\.cost"):
        web.import_lookup("teams", write(["section,team", "s1,blue"], "t.csv"))
    assert (file.read_text(), values(web, "team")[1]) == (text, "red")


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_the_users_own_text_stays(web, write, newline):
    head, tail = "# Ours\n[measures.n]\nsql   = 'count(*)'  # all\n\n", "# About m\n[measures.m]\nsql = 'max(bytes)'\n"
    file = declare(
        web, f"{head}[lookups.offices]\non = 'ip'  # the client\nmatch = 'network'\n\n{tail}".replace("\n", newline)
    )
    web.import_lookup("offices", write(OFFICES, "o.csv"))
    assert all(part in file.read_text() for part in (head, tail, "on = 'ip'  # the client\n"))
    web.remove_lookup("offices")
    assert file.read_bytes() == (head + tail).replace("\n", newline).encode()


def test_its_columns_reach_everything(web, write, tmp_path, dask):
    web.import_lookup("offices", write(OFFICES, "o.csv"), dataset="web", on="ip")
    choices = {"by": "office", "measures": "requests", "where": "office!="}
    expected = [("Oslo", 2), ("Firm", 1), ("Lab", 1)]
    assert web.report("web", "office", cluster=dask.address, **choices).rows() == expected
    web.export("web", to=tmp_path / "rows.csv", columns="office", where="office=Lab")
    assert pl.read_csv(tmp_path / "rows.csv").rows() == [("Lab",)]
    with client_of(web) as client:
        assert "Oslo" in client.get("/api/web/reports/office").text
        assert client.get("/web", params={"where": "office=Lab"}).status_code == 200
    web.export("web", to=tmp_path / "page.html")
    assert "Oslo" in (tmp_path / "page.html").read_text()
    for lines, first in ((OFFICES, "Firm"), (["n,office", "10.0.0.0/8,All"], "All")):
        web.import_lookup("offices", write(lines, "o.csv"))
        web.publish(f"sqlite:///{tmp_path}/out.db", tables="web_office")
        with closing(sqlite3.connect(tmp_path / "out.db")) as db:
            assert db.execute("SELECT min(office) FROM web_office").fetchone() == (first,)


def test_sql_joins_a_callers_frames(web, tmp_path):
    class Stream:
        def __arrow_c_stream__(self, requested_schema=None):
            return names.__arrow_c_stream__(requested_schema)

    names = pl.DataFrame({"status": [200, 201], "name": ["ok", "made"]})
    query = "SELECT a.name, b.name AS again FROM web JOIN names a USING (status) JOIN names b USING (status) ORDER BY 1"
    for frame in (names, names.lazy(), Stream()):
        assert web.sql(query, frames={"names": frame}).rows() == [("made", "made"), ("ok", "ok")]
    for query, frames in [
        (f"COPY names TO '{tmp_path}/x.csv'", {"names": names}),
        (f"FROM '{tmp_path}/input.log'", {"names": names}),
        ("FROM web", {"Web": names}),
        ("FROM names", {"names": [1]}),
    ]:
        with pytest.raises(ZebraError):
            web.sql(query, frames=frames)
