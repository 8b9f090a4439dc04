"""`zebra rules`: files, tables, databases, history and trials."""

import csv
import io
import re
from pathlib import Path

import pytest
import sqlalchemy
from support.captures import all_stored_text, message
from support.database_servers import PASSWORD
from support.servers import free_port

from zebralog.datasets.rules.analyzerule import FIELDS
from zebralog.datasets.rules.book import ConflictError
from zebralog.datasets.rules.files import preset, read_rules
from zebralog.io import databases

FLAGS = ["isNormalGet", "isNormalForm", "isApplicationJson", "isTextXml", "isJson", "isXML"]
COLUMNS = ["id", "flight_type", "behavior_type", "requestMatchExpression", "requestMethod", *FLAGS, "formDataField"]
COLUMNS += FIELDS


def row(id, flight, behavior, expression, method, *flags, **others):
    given = dict(zip(COLUMNS, (id, flight, behavior, expression, method), strict=False)) | others
    return dict.fromkeys(COLUMNS) | {flag: str(int(flag in flags)) for flag in FLAGS} | given


TABLE = [
    row("1", "0", "-1", "^.*$", "GET", "isNormalGet"),
    row("2", "0", "0", "/search", "post", "isNormalForm", "isJson", formDataField="json", query_depCity="$.from"),
    row("3", "1", "0", r"/a|/page\?.{1,99}", "GET", "isNormalGet", query_depCity="c1", query_adultNum="at"),
    row("4", "1", "1", "/order.*", "POST", "isTextXml", book_psgName="//P/N", book_cabin="//C", book_depCity="//D"),
]


def as_csv(rows, delimiter=",", absent=""):
    text = io.StringIO()
    lines = [COLUMNS, *([absent if value is None else value for value in each.values()] for each in rows)]
    csv.writer(text, delimiter=delimiter).writerows(lines)
    return text.getvalue()


def tried(zebra, *arguments):
    return zebra("rules", "test", *arguments, "-o", "json").json[0]


def check_table_was_imported(zebra):
    def outcome(url, *body):
        trial = tried(zebra, "--url", url, *(("--body", *body) if body else ()))
        values = trial["values"]
        return trial["rule"], trial["labels"]["flight_type"], trial["labels"]["behavior"], values.get("dep_city")

    assert outcome("/search", 'json={"from":"CAN"}') == ("analyzerule-2", "domestic", "query", "CAN")
    assert outcome("/search/more", 'json={"from":"CAN"}') == (None, "other", "other", None)
    assert outcome("/page?c1=SFO") == ("analyzerule-3", "international", "query", "SFO")  # row 1 matches too
    assert outcome("/about") == ("analyzerule-1", "domestic", "other", None)
    assert outcome("/order", "<o><D>PEK</D></o>") == ("analyzerule-4", "international", "booking", "PEK")


def fill(url):
    table = sqlalchemy.Table(
        "AnalyzeRule", sqlalchemy.MetaData(), *(sqlalchemy.Column(c, sqlalchemy.Text) for c in COLUMNS)
    )
    with databases.connect(url, create=True) as connection:
        table.create(connection)
        connection.execute(table.insert(), TABLE)


def test_the_preset_has_every_field_of_the_table():
    rules = preset("airline")
    filled = {field for fields in FIELDS.values() for field in fields}
    assert filled == rules.fields.keys() == {field for rule in rules.extract for field in rule.select}


def test_export_history_and_going_back(zebra, store, write):
    assert "zebra rules import" in zebra("rules", "export").err
    zebra("rules", "import", "airline")
    exported = zebra("rules", "export").out
    assert "Nothing differs from version 1" in zebra("rules", "import", write(exported, "same.toml")).err
    odd = """\ufeffignore = 'a"\\\\'\r
        [[classify]]\nlabels = { "城市" = "广州\\n" }
        [[extract]]\nname = "[x]"\nenabled = false\nsource = "FORM"\nselect = { a = ["k", "l"] }\n[fields]\na = "text"
    """
    assert zebra("rules", "import", write(odd, "odd.toml")).code == 0
    assert read_rules(write(zebra("rules", "export").out, "back.toml")) == store.rules.current()[1]
    assert zebra("rules", "export", "--version", 1).out == exported
    assert zebra("rules", "export", "--version", 3).code == 2
    history = zebra("rules", "history", "-o", "json").json
    assert [(each["version"], Path(each["note"]).name) for each in history] == [
        (2, "odd.toml"),
        (1, "imported airline"),
    ]
    listed = zebra("rules", "list", "-o", "json").json
    assert [(each["kind"], each["enabled"]) for each in listed] == [("ignore", 1), ("classify", 1), ("extract", 0)]
    with pytest.raises(ConflictError):
        store.rules.save(preset("airline"), "", based_on=1)


RULE = '[fields]\na = "text"\n[[extract]]\nname = "r"\n'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "the file holds no rules"),
        (b"\xff", "the file is not UTF-8"),
        ('ignore = ["\\."]', "not valid TOML"),
        ("ignore = ['a', '(']", "ignore 2: not a usable regular expression: unclosed group"),
        ("[[clasify]]", "there is no setting 'clasify'; did you mean 'classify'?"),
        ("[[classify]]\nurl = 'a'", "classify 1, labels: is missing"),
        ("fields = { a = 'int' }", "fields, a: there is no type 'int'"),
        ("fields = { ip = 'text' }", "fields, ip: there is already a column"),
        ("fields = { 'a\"b' = 'text' }", 'fields, a"b: cannot be a column'),
        (RULE + "source = 'yaml'", "extract 1, source: "),
        (RULE + "source = 'form-json'", "extract 1, form_field: "),
        (RULE + "source = 'form'\nwhen = { b = 'c' }", "extract 1, when, b: there is no such label"),
        (RULE + "source = 'form'\nselect = { b = 'c' }", "extract 1, select, b: is not among the fields"),
        (RULE + "source = 'json'\nselect = { a = '$.[' }", "extract 1, select, a: not a valid JSONPath"),
        (RULE + "source = 'json'\nselect = { a = '$[?@.a =~ /a/]' }", "extract 1, select, a: a JSONPath may not"),
        (RULE + "source = 'xml'\nselect = { a = '//a[' }", "extract 1, select, a: not a valid XPath"),
    ],
)
def test_an_invalid_set_is_refused_whole(zebra, store, write, text, said):
    file = write(text, "rules.toml")
    run = zebra("rules", "import", file)
    assert (run.code, store.folder.rule_history()) == (1, [])
    assert run.err.startswith(f"zebra: {file}: {said}")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (as_csv(TABLE), "utf-8-sig"),
        ("解析规则\n\n" + as_csv(TABLE, ";", "NULL").replace(";1;", ";1,00E+00;").replace("2;", "2,0;"), "gb18030"),
        (as_csv(TABLE, "\t", "\\N").replace("requestMatchExpression", "REQUEST_MATCH_EXPRESSION"), "utf-16"),
    ],
    ids=["Excel", "title and semicolons", "tabs"],
)
def test_a_table_in_a_file(zebra, write, text, encoding):
    assert zebra("rules", "import", write(text.encode(encoding), "table.csv"), "--encoding", encoding).code == 0
    check_table_was_imported(zebra)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"requestMatchExpression": "a)|(b"}, "requestMatchExpression: not a usable regular expression"),
        ({"flight_type": "2"}, "flight_type: '2' is not a known code"),
        ({"isJson": "maybe"}, "isJson: 'maybe' is neither true nor false"),
        ({"formDataField": None}, "formDataField: is empty"),
        ({"query_depCity": "$.["}, "query_depCity: not a valid JSONPath"),
        ({"requestMethod": "GET,POST"}, "requestMethod: 'GET,POST' is not one method"),
    ],
)
def test_a_bad_row_is_named(zebra, write, change, said):
    file = write(as_csv([TABLE[0], TABLE[1] | change, *TABLE[2:]]), "table.csv")
    assert zebra("rules", "import", file).err.startswith(f"zebra: {file}:3: {said}")


@pytest.mark.slow
def test_a_table_in_a_database(zebra, store, database):
    fill(database.url)
    refused = zebra("rules", "import", database.url, "--table", "analyzerules")
    done = zebra("rules", "import", database.url)
    assert (refused.code, done.code) == (1, 0)
    assert "did you mean 'AnalyzeRule'?" in refused.err
    assert PASSWORD not in refused.err + done.err + all_stored_text(store)
    check_table_was_imported(zebra)


@pytest.mark.slow
def test_a_password_needs_no_escaping_and_is_never_shown(zebra, postgres):
    postgres.sql("CREATE ROLE reader LOGIN PASSWORD 'hunter@2/x'")
    url = postgres.url.replace(f"zebra:{PASSWORD}", "reader:hunter@2/x")
    right, wrong = (zebra("rules", "import", each).err for each in (url, url.replace("@2", "@3")))
    assert "there is no table" in right
    assert "password authentication failed" in wrong
    assert not re.search("hunter|/x", right + wrong)


def test_a_missing_sqlite_file_is_not_made(zebra, sqlite, tmp_path):
    assert "there is no such file" in zebra("rules", "import", sqlite.url).err
    assert list(tmp_path.glob("*.db")) == []


@pytest.mark.parametrize(
    ("url", "said"),
    [
        ("mysql://reader:hunter2@127.0.0.1:{port}/a", "Can't connect to MySQL server"),
        ("mariadb://127.0.0.1:{port}/a?user=reader&password=hunter2", "Can't connect to MySQL server"),
        ("mysql://reader:hunter2@127.0.0.1:{port}/a?useSSL=false", "useSSL"),
        ("postgresql://reader:hunter2/a", "the database's URL cannot be read"),
        ("jdbc:mysql://127.0.0.1:{port}/a?password=hunter2", "not the URL of a PostgreSQL, MySQL"),
    ],
)
def test_a_database_that_cannot_be_used(zebra, url, said):
    run = zebra("rules", "import", url.format(port=free_port()))
    assert run.code
    assert said in run.err
    assert "hunter2" not in run.err


def test_a_missing_driver_names_its_extra(zebra, monkeypatch):
    monkeypatch.setattr(databases, "find_spec", lambda name: None)
    assert 'pip install ".[mysql]"' in zebra("rules", "import", f"mysql://127.0.0.1:{free_port()}/a").err


def test_a_trial_says_why_and_agrees_with_a_load(zebra, write):
    zebra("rules", "import", "airline")
    line = message("/ita/intl/app", "dep[]=SFO&adt=2", http_cookie="JSESSIONID=1")
    said = " ".join(zebra("rules", "test", line).out.split())
    assert "extract 2 domestic-query-page flight_type is international, not domestic; method is POST, not GET" in said
    assert r"query-json url does not match query\.ao" in said
    assert "international-query used" in said
    zebra("load", write([line]))
    (stored,) = zebra("sql", "FROM capture", "-o", "json").json
    trial = tried(
        zebra, "--url", "https://a.example/ita/intl/app", "--body", "dep[]=SFO&adt=2", "--cookie", "JSESSIONID=1"
    )
    assert trial == tried(zebra, line)
    assert (trial["labels"] | trial["values"] | trial["stored"]).items() <= stored.items()
    assert (stored["adults"], len(stored["session_id"])) == (2, 16)
    assert zebra("rules", "test", "--url", "/a.js").out.startswith("Ignored")
    assert [zebra("rules", "test", *wrong).code for wrong in ([], ["no capture"], [" "], [line, "--url", "/"])] == [
        2
    ] * 4
