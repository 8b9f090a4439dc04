"""`zebra lake count` and `rows`, on good and bad input."""

import bz2
import gzip
import lzma
import re
import subprocess
import sys
import tempfile

import polars as pl
import pytest

from zebralog import Lake, ZebraError
from zebralog.lake import plain

ALL = "t column0 != '?' column0 ANY_LIKE ['%']"


@pytest.fixture
def root(tmp_path):
    return tmp_path / "db"


@pytest.fixture
def count(zebra, write, root):
    return lambda queries, *options: zebra("lake", "count", root, write(queries, "params"), *options)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("tt column0 > '' column1 ANY_LIKE ['%']", "did you mean 't'"),
        ("t colum0 > '' column1 ANY_LIKE ['%']", "did you mean 'column0'"),
        ("t column0 >= '' column1 ANY_LIKE ['%']", "no comparison >="),
        ("t column0 > 1 column1 ANY_LIKE ['%']", "single quotes"),
        ("t column0 > '' column1 ANY_LIK ['%']", "did you mean 'ANY_LIKE'"),
        ("t column0 > '' column1 ANY_LIKE []", "expected a pattern"),
        ("t column0 > '' column1 ANY_LIKE ['%'", "a comma or ]"),
        ("t column0 > '' column1 ANY_LIKE ['a\\']", "lone backslash"),
    ],
)
def test_a_bad_query_keeps_its_line(count, write, query, message):
    write(["1|a", "2|b"], "db/t/part")
    run = count([ALL, query, "t column0 > '1' column1 ANY_LIKE ['b']"])
    assert (run.code, run.out) == (1, "2\nerror\n1\n")
    assert "params:2: " in run.err
    assert message in run.err


def test_a_blank_line_among_queries_is_no_query(count, write):
    write(["1|a"], "db/t/part")
    assert count(f"\ufeff{ALL}\r\n\r\n{ALL}").out == "1\n1\n"


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_ragged_rows_are_named_once_and_missing_fields_match_nothing(count, write, monkeypatch, pack):
    monkeypatch.setattr(plain, "BLOCK_BYTES", 100)
    lines = ["1|a|x"] * 300
    lines[9], lines[149], lines[299] = "", "1|a", "1|a|x|y"
    file = write(pack("\n".join(lines).encode()), "db/t/part")
    run = count([ALL, "t column0 = '1' column2 NONE_LIKE ['z']", "t column2 != 'z' column1 ANY_LIKE ['a']"])
    assert (run.code, run.out) == (0, "299\n298\n298\n")
    assert run.err == f"{file}:150: ragged row: 2 fields, not 3\n{file}:300: ragged row: 4 fields, not 3\n"


def test_ragged_rows_of_csv_count_the_lines_inside_quotes(count, write):
    file = write(["id,name,n", '1,"a', 'b",5', "2,c", "", "3,,6", "4,d,7,8", "5,e,9", "6,f,9"], "db/t/part.csv")
    run = count(["t id > '' name ANY_LIKE ['%']", "t id > '' n NONE_LIKE ['z']", "t name = '' n ANY_LIKE ['6']"])
    assert run.out == "6\n5\n1\n"
    assert run.err == f"{file}:4: ragged row: 2 fields, not 3\n{file}:7: ragged row: 4 fields, not 3\n"


def test_json_lines_keep_their_spelling_and_name_bad_lines(count, write):
    file = write(['{"a": 1.50}', "", '{"a": 2', '{"a": true, "b": {"c": [1]}}', '{"a": null}'], "db/t/part")
    run = count(["t a = '1.50' a ANY_LIKE ['%']", "t a = 'true' b ANY_LIKE ['%[1]}']", "t a > '' a NONE_LIKE ['']"])
    assert (run.out, run.err) == ("1\n1\n2\n", f"{file}:3: ragged row: not a JSON object\n")


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("kind", ["csv", "tsv", "ndjson", "parquet"])
def test_formats(write, root, kind, pack):
    frame = pl.DataFrame({"id": [9, 10, 11], "zip": ["007", "08", 'a,"b']})
    file = write(b"", "db/t/k=a%2Fb/part[1]")
    frame.write_csv(file, separator="\t") if kind == "tsv" else getattr(frame, f"write_{kind}")(file)
    file.write_bytes(pack(file.read_bytes()))
    found = Lake(root).rows("t id < '9' zip ANY_LIKE ['0%', '_,\"b']")
    assert found.select("id", "zip", "k", "source_file").rows() == [
        ("10", "08", "a/b", str(file)),
        ("11", 'a,"b', "a/b", str(file)),
    ]


def test_headerless_columns_are_not_padded(write, root):
    write([",".join(map(str, range(12)))] * 2, "db/t/part")
    assert Lake(root).count("t column1 = '1' column11 ALL_LIKE ['11']") == 2


def test_a_fraction_above_whole_numbers_is_no_header(write, root):
    write(["1996-08-20,a,12.5", "1996-08-21,b,7", "1996-08-22,c,8"], "db/t/part")
    assert Lake(root).count(ALL) == 3


def test_files_of_text_with_different_first_lines_have_no_header(write, root):
    write(["a,b", "c,d"], "db/t/1")
    write(["e,f", "g,h"], "db/t/2")
    assert Lake(root).count(ALL) == 4


def test_one_column_with_a_stray_comma_is_plain(write, root):
    write(["a,b", *"cdefgh"], "db/t/1")
    assert Lake(root).count("t column0 > '' column0 ANY_LIKE ['_', 'a,b']") == 7


def test_a_contest_table_has_no_header_or_quoting_unless_told(write, root):
    write(["id|name", '1|"a"', '2|"b"'], "db/t/part")
    assert Lake(root).count("t column0 > '' column1 ANY_LIKE ['\"_\"', 'name']") == 3
    assert Lake(root, header=True, quote='"').count("t id > '' name ANY_LIKE ['_']") == 2


def test_a_quote_past_the_sample_and_backslash_escapes(write, root):
    write(["id,name", *["1,a"] * 30_000, '2,"b,c"'], "db/t/part")
    write(["id,name", r'1,"say \"hi\", then"', r"2,C:\temp"], "db/u/part")
    assert Lake(root).count("t id = '2' name ALL_LIKE ['b,c']") == 1
    assert Lake(root).rows("u id > '' name ALL_LIKE ['%']")["name"].to_list() == ['say "hi", then', r"C:\temp"]


def test_an_unclosed_quote_is_an_error(count, write):
    file = write(["id,name", '1,"a"', "2,b", '3,"c', "4,d"], "db/t/part")
    run = count(["t id > '' name ANY_LIKE ['%']"])
    assert (run.code, run.out) == (1, "error\n")
    assert f"{file}:4: the quoting is broken" in run.err


def test_rows_with_their_place(zebra, write, root):
    file = write(["1|a", "", "2|b", "3|b"], "db/t/k=x/part")
    run = zebra("lake", "rows", root, "t k = 'x' column1 ALL_LIKE ['b']", "-o", "json", "--limit", 1)
    assert run.json == [{"column0": "2", "column1": "b", "k": "x", "source_file": str(file), "line_number": 3}]
    assert "--limit 0" in run.err


@pytest.mark.slow
def test_standard_input_is_answered_line_by_line(write, root):
    write(["1|a", "2|b"], "db/t/part")
    command = [sys.executable, "-m", "zebralog", "lake", "count", root, "-"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True) as process:
        for query, answer in [(ALL, "2\n"), ("what?", "error\n"), (ALL, "2\n")]:
            print(query, file=process.stdin, flush=True)
            assert process.stdout.readline() == answer
    assert process.returncode == 1


def test_nothing_is_written_under_the_root(zebra, count, write, root, tmp_path, monkeypatch):
    def listing():
        return {path: path.stat().st_mtime_ns for path in [root, *root.rglob("*")]}

    write(["1|a"], "db/t/part")
    write(gzip.compress(b"id,name\n1,a\n"), "db/u/part.gz")
    before = listing()
    monkeypatch.chdir(root)
    assert count([ALL, "u id = '1' name ANY_LIKE ['a']"], "--to", tmp_path / "out").code == 0
    assert (tmp_path / "out").read_text() == "1\n1\n"
    assert zebra("lake", "discover", ".").code == 0
    assert zebra("lake", "sql", ".", "FROM t, u", "--memory", "1M").code == 0
    assert count([ALL], "--to", root / "out").code == 2
    monkeypatch.setattr(tempfile, "tempdir", str(root))
    with pytest.raises(ZebraError, match="TMPDIR"):
        Lake(root).discover()
    assert listing() == before


@pytest.mark.slow
def test_a_usual_count_imports_no_parser_and_ends_as_a_parsed_one(write, root):
    write(["1|a", "2", "3|c"], "db/t/part")
    command = [sys.executable, "-X", "importtime", "-m", "zebralog", "lake", "count", root, "-"]
    bare, parsed = (
        subprocess.run([*command, *options], input=f"{ALL}\nwrong\n", capture_output=True, text=True)
        for options in (["--memory", "1G", "--to", "-"], ["--memory=1G", "--to=-"])
    )
    assert (bare.returncode, bare.stdout) == (parsed.returncode, parsed.stdout) == (1, "3\nerror\n")
    said = [[line for line in run.stderr.splitlines() if not line.startswith("import ")] for run in (bare, parsed)]
    assert said[0] == said[1] != []
    assert " typer\n" in parsed.stderr
    assert not re.search(r" (typer|pydantic|numpy)\n", bare.stderr)
