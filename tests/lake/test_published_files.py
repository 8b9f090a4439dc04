"""Files as governments, spreadsheets and scientific tools publish them are read right, doubted aloud, or refused."""

import csv
import gzip
import io
import json
import random
import subprocess
import sys
import zipfile

import pytest
from support.tiers import exhaustive

from zebralog import Lake, ZebraError
from zebralog.lake import plain, records

pytestmark = pytest.mark.slow

TOWNS = [("id", "town", "n"), ("1", "Aby", "5"), ("2", "Bel", "6")]
TOWNS_CSV = "id,town,n\n1,Aby,5\n2,Bel,6\n"
PETS = [{"name": "Pip", "age": 3, "home": {"city": "Oslo"}}, {"name": "R]e,x", "age": 5, "home": None}]


@pytest.fixture
def lake(write, tmp_path):
    def with_file(content, name="data.csv", **options):
        write(content.encode() if isinstance(content, str) else content, f"db/t/{name}")
        return Lake(tmp_path / "db", **options)

    return with_file


def texts(lake):
    """The names and the rows, as a count sees them."""
    first = lake.sql("FROM t LIMIT 0").columns[0].replace('"', '""')
    found = lake.rows(f"t \"{first}\" != '?' \"{first}\" ANY_LIKE ['%']").drop("source_file", "line_number")
    return [tuple(found.columns), *found.rows()]


@pytest.mark.parametrize(
    "content",
    [
        pytest.param("".join(f"{n}. Note\n" for n in range(200)) + "\n---\n" + TOWNS_CSV, id="long title"),
        pytest.param("Towns; and, so; on\n" * 30 + TOWNS_CSV, id="title of prose"),
        pytest.param('"Towns" of 2024\n' + TOWNS_CSV, id="title with quotes"),
        pytest.param("Made,today\n" + TOWNS_CSV, id="title nearly as wide"),
        pytest.param("Towns,,\nYear,2024,\n,,\n" + TOWNS_CSV, id="padded title"),
        pytest.param("".join(f"key{n},{n}\n" for n in range(30)) + "\n" + TOWNS_CSV, id="more settings than rows"),
        pytest.param("# types i,s,i\n" + TOWNS_CSV, id="comment as wide"),
        pytest.param('# a,b,c,d,"e\n#\n' + TOWNS_CSV, id="comment with an open quote"),
        pytest.param("#id,town,n\n" + TOWNS_CSV, id="comment with the names"),
        pytest.param("## a|b;c, and more\n" * 5000 + TOWNS_CSV, id="comments past 64 KB"),
        pytest.param("sep=;\n" + TOWNS_CSV.replace(",", ";"), id="declared separator"),
        pytest.param("id,town,n,\n1,Aby,5\n2,Bel,6\n", id="separator ends the header"),
        pytest.param("id,town,n\n1,Aby,5,\n2,Bel,6,\n", id="separator ends the rows"),
        pytest.param("id\ttown\tn\n1\tAby\t5\t\n2\tBel\t6\t\n", id="tab ends the rows"),
        pytest.param(TOWNS_CSV.replace("\n", ",,,,,\r\n"), id="empty columns"),
        pytest.param("id,town,n\n1,Aby,5\n,,\n2,Bel,6\n,,\n", id="empty rows"),
        pytest.param('id,town,n\n"1"\t,"Aby" ,"5" \n2,"Bel"\t\t,6\n', id="blanks after quotes"),
        pytest.param('"id", "town", "n"\n"1", "Aby", "5"\n"2", "Bel", "6"\n', id="spaces before quotes"),
        pytest.param('id\ttown\tn\n1\t"Aby" \t5\n2\t"Bel"\t6\n', id="space after a quote in TSV"),
        pytest.param("id,town,n\n1,'Aby',5\n2,'Bel',6\n", id="single quotes"),
        pytest.param(TOWNS_CSV.replace(",", "|"), id="pipes"),
        pytest.param("\ufeff" + TOWNS_CSV.replace("\n", "\r"), id="mark and carriage returns"),
    ],
)
def test_the_table_is_found(lake, content):
    found = lake(content)
    assert (texts(found), found.doubts, found.ragged) == (TOWNS, [], [])


@pytest.mark.parametrize(
    ("content", "delimiter"),
    [
        pytest.param(",n\n0,5\n1,6\n", ",", id="unnamed index"),
        pytest.param("#id,town,n\n1,Aby,5\n2,Bel,6\n", ",", id="header behind a hash"),
        pytest.param("#,town,n\n1,Aby,5\n2,Bel,6\n", ",", id="column named hash"),
        pytest.param("colour,n\n#f00,5\n#0f0,6\n", ",", id="rows behind a hash"),
        pytest.param("town;price\nAby;1,5\nBel;2,5\n", ";", id="decimal commas"),
        pytest.param("id,film,genres\n1,A,x|y|z|w\n2,B,x|y|z|v\n", ",", id="lists with pipes"),
        pytest.param("id,town\n1,'s-Aby\n2,Bel\n3,Cals'\n", ",", id="apostrophes"),
        pytest.param('id,note\n1,"a"" ,b"\n2,"c\n"" ,"" d"\n', ",", id="quotes and blanks inside quotes"),
        pytest.param('"id","long\nname"\n1,2\n3,4\n', ",", id="header of two lines"),
        pytest.param("town,lat,1/22/20,1/23/20\nAby,1.5,0,1\nBel,2.5,3,4\n", ",", id="dates as names"),
        pytest.param("id,a,b,c,d\n1,,,,\n2,x,y,z,5\n3,x,y,z,6\n", ",", id="sparse first row"),
        pytest.param("id,n\n1,NA\n2,NA\n3,4\n", ",", id="missing values"),
        pytest.param("n\n1\n2\n", ",", id="one column"),
        pytest.param("id,town,note\n1,Aby,\n2,Bel,\n", ",", id="empty last column"),
    ],
)
def test_as_the_csv_module_reads_it(lake, content, delimiter):
    header, *rows = csv.reader(io.StringIO(content), delimiter=delimiter)
    found = lake(content)
    assert texts(found) == [tuple(name or "column0" for name in header), *map(tuple, rows)]
    assert (found.doubts, found.ragged) == ([], [])


@pytest.mark.parametrize(
    ("content", "name", "rows", "said"),
    [
        ("name,town\nPip,Aby\nRex,Bel\n", "data.csv", 2, "line 1 is read as the header, but may be a row"),
        ("land,2019,2020\nAby,1.5,2\nBel,3,4\n", "data.csv", 2, "line 1 is read as the header"),
        ("sample,400,410,420\na,1,5,2\nb,3,4,9\n", "data.csv", 3, "line 1 is read as a row, but may be the header"),
        ("word\nplain\nleft;right\n", "data.csv", 2, "but ';' may be the separator"),
        ("name\nDoe, Jo\nRoe, Al\n", "data.csv", 2, "but ',' may be the separator"),
        ("1,5;2,5\n3,5;4,5\n", "data.csv", 2, "split at ';', but ',' may be the separator"),
        ("id,n\n1,2\n3,4\n\nname,x,y\na,1,2\nb,3,4\nc,5,6\n", "data.csv", 3, "line 1 is left out with the title"),
        ("name,n\nAl,2\n\nBo,unknown\nCy,5\nDi,6\nEd,7\n", "data.csv", 5, "line 4 is read as a row"),
        (TOWNS_CSV + "Total,,12\n", "data.csv", 3, "line 4 is read as a row, but looks like a total"),
        ("town,a,b\nAby,1,2\nBel,3,4\nCals,,\n", "data.csv", 3, "line 4 is read as a row, but looks like a note"),
        ("name,n\nAl,A\nBo,2\nCy,5\n", "data.csv", 3, "line 2 is read as a row, but looks like another header"),
        ("Towns,,\n1,Aby,5\n2,Bel,6\n", "data.csv", 3, "line 1 is read as a row, but may be the header"),
        ("a b\n1 2\n3 4\n", "data.csv", 2, "but ' ' may be the separator"),
        ("name|town\nPip|Aby\n", "data.csv", 2, "line 1 is read as a row, but looks like a header"),
        ("By us, in May, for you\nDraft\n" + TOWNS_CSV, "data.csv", 2, "line 3 is read as the header"),
        ("id|name\n1|a\n2|b\n", "part", 3, "line 1 is read as a row, but looks like a header"),
        ("1958  3  315.7\n1958  4  317.4\n", "co2.txt", 2, "each line is read as one value"),
    ],
)
def test_a_doubt_is_said(lake, content, name, rows, said):
    found = lake(content, name)
    assert found.sql("SELECT count(*) FROM t").item() == rows
    assert said in str([*map(str, found.doubts)]).replace("\\'", "'")


def test_every_command_says_a_doubt_once_until_it_is_settled(zebra, write, tmp_path):
    write(["name,town", "Pip,Aby"], "db/t/data.csv")
    query = "t name > '' town ANY_LIKE ['%']"
    for command, *rest in (["discover"], ["count", write([query] * 2)], ["rows", query], ["sql", "FROM t"]):
        for options, times in (([], 1), (["--header"], 0)):
            run = zebra("lake", command, tmp_path / "db", *rest, *options)
            assert (run.code, (run.out + run.err).count("give --header or --no-header")) == (0, times)


def zipped():
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("data.csv", TOWNS_CSV)
    return packed.getvalue()


@pytest.mark.parametrize(
    ("content", "name", "said"),
    [
        (TOWNS_CSV.encode("utf-16"), "data.csv", "--encoding utf-16$"),
        (gzip.compress("1|a\n".encode("utf-16")), "part.gz", "--encoding utf-16$"),
        (TOWNS_CSV.encode("utf-16-le"), "data.csv", "--encoding utf-16-le"),
        (TOWNS_CSV.encode("utf-16-be"), "data.csv", "--encoding utf-16-be"),
        (json.dumps(PETS).encode("utf-32"), "data.json", "--encoding utf-32"),
        (zipped(), "data.xlsx", "is a workbook"),
        ("id,n\n1,5,0\n2,6,0\n", "data.csv", "data.csv:1: the rows have 3 fields, but this line names only 2"),
        ("price\n1,5\n2,5\n", "data.csv", "names only 1"),
        (json.dumps(PETS)[:-9], "data.json", "cannot be read as JSON"),
        (json.dumps(PETS)[:-1], "data.json", "cannot be read as JSON"),
        (json.dumps(PETS) + "\n" + json.dumps(PETS), "data.json", "cannot be read as JSON"),
        ("// pets\n" + json.dumps(PETS), "data.json", "cannot be read as JSON"),
        (json.dumps(TOWNS), "data", "item 1 is not a JSON object"),
        ('[{"a": 1}, null]', "data", "item 2 is not a JSON object"),
        (json.dumps({"total": 2, "pets": PETS}), "data.json", "rows may be inside 'pets'"),
        (json.dumps({"total": 2, "pets": PETS}, indent=1), "data", "rows may be inside 'pets'"),
        (json.dumps({"age": {"0": 3, "1": 5}}), "data.json", "rows may be inside 'age'"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 30 else "",
)
def test_refused(lake, content, name, said):
    found = lake(content, name)
    with pytest.raises(ZebraError, match=said):
        found.sql("SELECT count(*) FROM t")
    with pytest.raises(ZebraError, match=said):
        found.count("t column0 > '' column0 ANY_LIKE ['%']")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_utf16_is_read_when_named(zebra, write, tmp_path, encoding):
    write(TOWNS_CSV.encode("utf-16"), "db/t/data.csv")
    params = write("t id > '1' town ANY_LIKE ['B%']\n".encode(encoding))
    assert zebra("lake", "count", tmp_path / "db", params, "--encoding", "utf-16").out == "1\n"


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (json.dumps(PETS), {}),
        (json.dumps(PETS, indent=2).replace("\n", "\r\n"), {}),
        ("\ufeff\n[" + ",\n".join(map(json.dumps, PETS)) + "]\n", {}),
        ("\n".join(json.dumps(pet, indent=2) for pet in PETS), {}),
        (gzip.compress(json.dumps(PETS).encode()), {}),
        (json.dumps(PETS).encode("utf-16"), {"encoding": "utf-16"}),
    ],
    ids=["one line", "indented", "an item a line", "no array", "gzip", "utf-16"],
)
def test_json_documents(lake, content, options):
    found = lake(content, "part", **options)
    assert found.sql("FROM t").rows() == [("Pip", 3, '{"city":"Oslo"}'), ("R]e,x", 5, None)]
    assert found.rows("t age = '5' name ANY_LIKE ['R%']")["line_number"].to_list() == [2]


def test_arrays_and_json_lines_share_a_table_and_keep_their_spelling(lake):
    lake('[{"a": 1.50}, {"a": 2}]', "1.json"), lake("[]", "2.json")
    assert texts(lake('{"a": 3}\n{"a": 4e0}\n', "3.json")) == [("a",), ("1.50",), ("2",), ("3",), ("4e0",)]


def test_an_array_is_not_bound_by_the_limit_on_lines(lake, monkeypatch):
    monkeypatch.setattr(plain, "MAX_LINE_BYTES", 10_000)
    assert lake(json.dumps(PETS * 6000), "part").sql("SELECT count(*), sum(age) FROM t").rows() == [(12_000, 48_000)]


def test_a_wrapper_is_one_row_if_the_format_is_named(lake):
    assert lake(json.dumps({"pets": PETS}), "data.json", format="json").sql("SELECT count(*) FROM t").item() == 1


@pytest.mark.parametrize("line", ["[2024-01-01 10:00:00] started", '[{"a": 1}]|x', "[1]|x", "{a}|x"])
def test_brackets_do_not_make_json(lake, line):
    assert lake(f"{line}\n" * 3, "part").count("t column0 > '' column0 ANY_LIKE ['%']") == 3


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([".097", "-.5", "1"], [0.097, -0.5, 1.0]),
        (["+1.5", "2.", "1e-300"], [1.5, 2.0, 1e-300]),
        ([" 1", "2\t", " "], [1, 2, None]),
        (["+4712", "+4713"], ["+4712", "+4713"]),
        (["00.5", "."], ["00.5", "."]),
    ],
)
def test_numbers(lake, values, expected):
    found = lake("id,n\n" + "".join(f"1,{value}\n" for value in values))
    assert found.sql("SELECT n FROM t")["n"].to_list() == expected


@pytest.mark.parametrize("delimiter", ",\t")
@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("Table 1\n\n" + TOWNS_CSV + "\n" + "A note\n" * 7, "line 7 is left out as a note (and 6 more)"),
        (TOWNS_CSV + "Source: the office\nMade in May, by us\n", "line 4 is left out as a note (and 1 more)"),
        (TOWNS_CSV + ",,\nSource: the office,,\n", "line 5 is left out as a note"),
        (TOWNS_CSV + "Total,,11\n", "line 4 is left out as a total"),
        (TOWNS_CSV + ",Total,11\n\n* rounded\n", "line 4 is left out as a total"),
        ("id,town,n\n,,(kg)\n1,Aby,5\n2,Bel,6\n", "line 2 is left out as a row of units"),
        ("id,town,n\n,,-\n1,Aby,5\n2,Bel,6\n", "line 2 is left out as a row of units"),
        ("id,town,n\ns,,m/s\n1,Aby,5\n2,Bel,6\n", "line 2 is left out as a row of units"),
        ("id,town,n\n1,Aby,5\nid,town,n\n2,Bel,6\n", "line 3 is left out as the header again"),
    ],
)
def test_what_is_clearly_no_record_is_left_out_aloud(lake, content, said, delimiter):
    found = lake(content.replace(",", delimiter))
    assert (texts(found), found.ragged) == (TOWNS, [])
    assert said in [doubt.cause for doubt in found.doubts]


def test_a_row_that_was_cut_short_is_no_note(lake):
    found = lake(TOWNS_CSV + "3\nSource: the office\n")
    assert found.sql("SELECT id FROM t")["id"].to_list() == [1, 2, 3]
    assert [(ragged.count, ragged.first) for ragged in found.ragged] == [(1, [(4, 1)])]


def test_every_row_is_read_with_header(lake):
    assert lake(TOWNS_CSV + "Total,,11\nA note\n", header=True).sql("SELECT count(*) FROM t").item() == 4


def test_every_command_finds_strays_anywhere_in_any_file(lake, monkeypatch):
    monkeypatch.setattr(records, "_BATCH_FIELDS", 900)
    rows, query = "1,Aby,5\n" * 1200, "t id > '' town ANY_LIKE ['%']"
    lake(f"id,town,n\n{rows * 3}", "1.csv")
    lake(f"id,town,n\n{rows}Subtotal,,6000\n{rows}A note\n", "2.csv")
    said = ["line 1202 is read as a row, but looks like a total", "line 2403 is left out as a note"]
    for ask in (Lake.count, lambda *given: len(Lake.rows(*given)), lambda each, _: len(each.sql("FROM t"))):
        found = lake("", "_SUCCESS")
        assert (ask(found, query), sorted(doubt.cause for doubt in found.doubts)[-2:]) == (6001, [said[0], said[1]])
    (table,) = found.discover()
    assert (table.rows, [each for each in said if each in str(table.doubts)]) == (6001, said)


def test_quotes_are_text_in_tsv_that_was_written_without_quoting(lake):
    rows = [("id", "name"), ("1", '"Weird" Al'), ("2", '5" disk'), ("3", '"Heroes"')]
    assert texts(lake("".join("\t".join(row) + "\n" for row in rows), "data.tsv")) == rows


def test_files_with_unlike_headers_keep_their_own_names(lake):
    lake(TOWNS_CSV, "1.csv")
    found = lake("code,river,km\n7,Ume,470\n", "2.csv").sql("SELECT count(*), sum(n), sum(km) FROM t")
    assert found.rows() == [(3, 11, 470)]


def test_files_in_the_root_are_tables(write, tmp_path):
    write(gzip.compress(TOWNS_CSV.encode()), "db/towns.csv.gz")
    write(json.dumps(PETS), "db/pets.json")
    write(["1|a"], "db/calls/part")
    write(["1|a", "2|b", "3|c"], "db/calls.txt")
    write("", "db/_SUCCESS")
    lake = Lake(tmp_path / "db")
    assert {table.name: table.rows for table in lake.discover()} == {"calls": 1, "calls.txt": 3, "pets": 2, "towns": 2}
    assert lake.sql('SELECT count(*) FROM Towns, pets, "calls.txt"').item() == 12
    assert lake.count("calls.txt column0 > '1' column1 ANY_LIKE ['%']") == 2


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("before", [b"", b"1|a\n"])
def test_a_long_line_at_the_top_is_named(lake, before, pack):
    found = lake(pack(before + b"2|" + b"x" * (17 << 20) + b"\n"), "part")
    with pytest.raises(ZebraError, match="part: has a line of over 16 MiB"):
        found.count("t column0 > '' column1 ANY_LIKE ['%']")


def test_a_count_of_plain_files_imports_no_engine(write, tmp_path):
    for name, lines in {"a/part": ["1|a,b"], "b.csv": ['"x|a,b', "y|b"], "c/part": ["a,b", *"cdef"]}.items():
        write(lines, f"db/{name}")
    code = """import sys, zebralog
print([zebralog.Lake(sys.argv[1]).count(f"{t} column0 > '' column0 ANY_LIKE ['%']") for t in "abc"])
print({"numpy", "polars", "duckdb"} & set(sys.modules))"""
    assert subprocess.check_output([sys.executable, "-c", code, tmp_path / "db"], text=True) == "[1, 2, 5]\nset()\n"


def random_table(chance):
    words = ["Aby", "Bel, Upper", "a;b", 'say "hi"', "two\nlines", "O'Hara", "#1 fan", "中文", "x|y", "", "a\tb"]
    makers = [
        lambda: str(chance.randrange(1000)),
        lambda: f"{chance.random():.3f}".lstrip("0"),
        lambda: f"2024-01-{chance.randint(10, 28)}",
        *[lambda: chance.choice(words)] * 2,
    ]
    columns = [chance.choice(makers[:3]), *chance.choices(makers, k=chance.randint(1, 6))]
    names = chance.sample(["id", "first name", "size, cm", "Day", "kind", "名称", "rate (%)", "to"], len(columns))
    return [tuple(names), *(tuple(make() for make in columns) for _ in range(chance.choice([2, 5, 80])))]


@pytest.mark.parametrize("seed", exhaustive(range(20), range(3)))
def test_a_random_table_in_random_dress(lake, seed):
    chance, out = random.Random(seed), io.StringIO()
    table, delimiter, end = random_table(chance), chance.choice(",,;\t"), chance.choice(["\n", "\r\n"])
    notes = chance.choice([["Report"], ["# made by a, b; c", "#"], ["Source: the office", "Notes", ""]])
    out.write("".join(note + end for note in notes * chance.choice([0, 1, 25])))
    writer = csv.writer(out, delimiter=delimiter, lineterminator=end, quoting=chance.choice([0, csv.QUOTE_ALL]))
    after_header, after_rows = chance.choice([(0, 0), (0, 0), (1, 0), (0, 1), (2, 2)])
    writer.writerow([*table[0], *[""] * after_header])
    writer.writerows([*row, *[""] * after_rows] for row in table[1:])
    found = lake(out.getvalue())
    assert (texts(found), found.ragged) == (table, [])
