"""Counts are right: against other engines' published cases, and against SQLite on random tables."""

import csv
import io
import json
import random
import re
import sqlite3
from urllib.parse import quote

import pytest

from zebralog import Lake
from zebralog import native as kernel
from zebralog.lake import plain

pytestmark = pytest.mark.slow

LETTERS = ["a", "a", "b", "b", "A", "9", "%", "_", "\\", "'", '"', " ", ",", "é", "中", "文", "😀", "\0", "\x7f"]
LENGTHS = {"column0": (0, 4), "column1": (0, 8), "column2": (20, 300), "column3": (0, 2600)}  # in characters
KEYS = {"k": ["", "a", "中_", "a b/%", "9", "10"], "day": ["1996-08-20", "1996-08-21", None]}
COLUMNS = [*LENGTHS, *KEYS]


def quoted(text):
    return "'" + text.replace("'", "''") + "'"


def as_csv(rows, **options):
    out = io.StringIO()
    csv.writer(out, **options).writerows(rows)
    return out.getvalue()


@pytest.fixture(params=["fastest", "plain"])
def either_kernel(request, monkeypatch):
    if request.param == "plain":
        monkeypatch.setattr(kernel, "library", kernel.open_library("plain"))


@pytest.fixture(scope="module")
def cases(shared):
    return json.loads((shared / "real/like/cases.json").read_text(encoding="utf-8"))


def wrong_cases(lake, cases):
    queries = (f"t column0 = '{at}' column1 ALL_LIKE [{quoted(case['pattern'])}]" for at, case in enumerate(cases))
    return [case for case, query in zip(cases, queries, strict=True) if lake.count(query) != case["expected"]]


def test_published_cases_in_a_plain_table(cases, write, tmp_path, either_kernel):
    fitting = [case for case in cases if case["fits_pipe_file"]]
    write([f"{at}|{case['value']}" for at, case in enumerate(fitting)], "db/t/part")
    assert len(fitting) > 500
    assert wrong_cases(Lake(tmp_path / "db"), fitting) == []


def test_published_cases_with_line_ends_as_partition_values(cases, write, tmp_path, either_kernel):
    others = [case for case in cases if not case["fits_pipe_file"]]
    for at, case in enumerate(others):
        write([str(at)], f"db/t/column1={quote(case['value'], safe='')}/{at}")
    assert others
    assert wrong_cases(Lake(tmp_path / "db"), others) == []


def test_published_cases_in_a_quoted_table(cases, write, tmp_path):
    write(as_csv([at, case["value"]] for at, case in enumerate(cases)), "db/t/part.csv")
    assert wrong_cases(Lake(tmp_path / "db", delimiter=",", quote='"', header=False), cases) == []


def random_files(chance):
    def text(least, most):
        return "".join(chance.choices(LETTERS, k=chance.randint(least, most)))

    files = []
    for rows in (600, 1, 30, 257, 5, 40):
        partitions = {key: chance.choice(values) for key, values in KEYS.items()}
        # Long values are rare, so that blocks with and without them lie side by side.
        made = [[text(*(span if chance.random() < 0.1 else (0, 6))) for span in LENGTHS.values()] for _ in range(rows)]
        files.append((partitions, made))
    sizes = [len(value.encode()) for _, rows in files for row in rows for value in row]
    assert 0 in sizes
    assert any(32 < size <= 2048 for size in sizes)
    assert max(sizes) > 2048
    return files


def folder_of(partitions):
    spelled = {key: "__HIVE_DEFAULT_PARTITION__" if v is None else quote(v, safe="") for key, v in partitions.items()}
    return "db/t/" + "/".join(f"{key}={value}" for key, value in spelled.items())


def random_pattern(chance, value):
    """Made from a value, so that it often matches, and then sometimes spoiled."""
    parts = [re.sub(r"[%_\\]", r"\\\g<0>", letter) if chance.random() < 0.9 else "\\" + letter for letter in value]
    for _ in range(chance.randint(0, 4)):
        at = chance.randint(0, len(parts))
        new, width = chance.choice([("%", 0), ("%", 2), ("%", len(parts) // 2 + 1), ("_", 1), ("_", 1), ("b", 1)])
        parts[at : at + width] = [new]
    return "".join(parts)


def check_against_sqlite(lake, files, chance, queries):
    def without_nul(text):  # SQLite's LIKE stops at a NUL. The next character sorts and matches alike.
        return text and text.replace("\0", "\1")

    rows = [[*row, *partitions.values()] for partitions, made in files for row in made]
    db = sqlite3.connect(":memory:")
    db.executescript(f"PRAGMA case_sensitive_like = on; CREATE TABLE t ({', '.join(f'{c} TEXT' for c in COLUMNS)})")
    db.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?, ?)", ([*map(without_nul, row)] for row in rows))

    def some_value(column):
        values = [row[COLUMNS.index(column)] or "" for row in chance.sample(rows, chance.choice([1, 1, 40]))]
        return max(values, key=len)

    counts = []
    for number in range(queries):
        compared, liked = COLUMNS[number % 6], COLUMNS[number // 6 % 6]
        operator, mode = chance.choice(["<", ">", "=", "!=", "!="]), chance.choice(["ALL", "ANY", "ANY", "NONE"])
        value = some_value(compared)
        patterns = [random_pattern(chance, some_value(liked)) for _ in range(chance.randint(1, 3))]
        likes = (" AND " if mode == "ALL" else " OR ").join([f"{liked} LIKE ? ESCAPE '\\'"] * len(patterns))
        sql = f"SELECT count(*) FROM t WHERE {compared} {operator} ? AND {'NOT' * (mode == 'NONE')} ({likes})"
        (expected,) = db.execute(sql, [*map(without_nul, [value, *patterns])]).fetchone()
        query = f"t {compared} {operator} {quoted(value)} {liked} {mode}_LIKE [{','.join(map(quoted, patterns))}]"
        assert lake.count(query) == expected, query
        if number % 10 == 0:
            assert len(lake.rows(query)) == expected, query
        counts.append(expected)
    db.close()
    assert len(set(counts)) > queries // 6
    assert lake.ragged == []


@pytest.mark.parametrize(
    ("seed", "block_bytes", "memory"), [(1, 2 << 20, "1G"), (2, 3000, "1G"), (3, 20_000, "1K"), (4, 20_000, "59.1M")]
)
def test_random_plain_tables(write, tmp_path, monkeypatch, either_kernel, seed, block_bytes, memory):
    """The last budget leaves room for only some of the columns."""
    monkeypatch.setattr(plain, "BLOCK_BYTES", block_bytes)
    chance = random.Random(seed)
    files = random_files(chance)
    for number, (partitions, rows) in enumerate(files):
        end = "\r\n" if number % 2 else "\n"
        write(end.join(map("|".join, rows)) + end * (number % 3 > 0), f"{folder_of(partitions)}/{number}")
    check_against_sqlite(Lake(tmp_path / "db", memory=memory), files, chance, 144)


@pytest.mark.parametrize("kind", ["csv", "jsonl"])
def test_random_sniffed_tables(write, tmp_path, kind):
    chance = random.Random(kind)
    files = random_files(chance)
    for number, (partitions, rows) in enumerate(files):
        objects = [json.dumps(dict(zip(LENGTHS, row, strict=True))) for row in rows]
        write(as_csv([LENGTHS, *rows]) if kind == "csv" else objects, f"{folder_of(partitions)}/{number}")
    check_against_sqlite(Lake(tmp_path / "db", memory="1M"), files, chance, 36)


@pytest.mark.parametrize("line", ["1|{}", '{{"column0": 1, "column1": "{}"}}'])
def test_a_pattern_that_backtracking_would_never_finish(write, tmp_path, line):
    write([line.format("a" * 3000), line.format("a" * 3000 + "b")], "db/t/part")
    assert Lake(tmp_path / "db").count(f"t column0 = '1' column1 ALL_LIKE ['{'%a_' * 40}%b']") == 1


@pytest.mark.parametrize(("suffix", "text"), [("txt", "a|x\n"), ("csv", 'column0,column1,n\n"a",x,1\n')])
def test_a_count_sees_files_that_came_changed_or_went(write, tmp_path, suffix, text):
    first, query = write(text, f"lake/t/1.{suffix}"), "T column0 = 'a' column1 ANY_LIKE ['x']"
    lake = Lake(tmp_path / "lake")
    assert lake.count(query) == 1
    write(text, f"lake/t/2.{suffix}")
    assert (lake.count(query), lake.rows(query).height) == (2, 2)
    first.write_text(text.replace("x", "yy"))
    assert lake.count(query) == 1
    first.unlink()
    assert lake.count(query) == 1
