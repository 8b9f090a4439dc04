"""The kernel against the slower readers, which take the lines that it leaves."""

import json
import random

import polars as pl
import pytest
from support.damage import damaged
from support.logs import web_line, xdr_line
from support.tiers import exhaustive

from zebralog import Store
from zebralog.formats.fields import read_fields
from zebralog.formats.records.json_objects import JsonObjects
from zebralog.formats.shapes import Patterns
from zebralog.native import dictionaries
from zebralog.native.cutting import Cut
from zebralog.native.dictionaries import Dictionaries, Dictionary, per_distinct

OWN_FORMAT = '<$host> $remote_addr [$time_local] "$request" $status $body_bytes_sent $bytes_sent $request_time|$cache'


def combined_line(number):
    return (
        web_line(f"/{number % 70}?token=t", ip=f"192.0.2.{number % 250}", agent=f"Shop/{number % 9}") + ' "::1" 0.125'
    )


def own_line(number):
    request = f'"GET /{number} HTTP/1.1" 200 {number} - 0.5|HIT'
    return f"<a.example> ::{number:x} [03/Mar/2025:10:15:{number % 60:02} +0100] {request}"


def json_line(number):
    numbers = {"n": number - 5, "share": number / 8, "ok": number % 3 == 0}
    texts = {"who": {"name": f"u{number % 4}", "note": None}, "path": f"/a/{number}?token=t"}
    return json.dumps({"time": f"2025-03-03T10:15:{number % 60:02}Z"} | numbers | texts)


@pytest.mark.slow
@pytest.mark.parametrize("seed", exhaustive(range(2), [0]))
@pytest.mark.parametrize(
    ("line", "view", "options"),
    [(combined_line, "web", {}), (own_line, "web", {"log_format": OWN_FORMAT}), (json_line, "app", {"dataset": "app"})],
)
def test_damaged_lines_give_the_rows_of_the_slower_reader(tmp_path, write, monkeypatch, line, view, options, seed):
    pick = random.Random(seed)
    lines = [line(n).encode() if n < 1100 or n % 3 == 0 else damaged(pick, line(n)) for n in range(2500)]
    log, cuts, cut = write(b"\n".join([*lines, b""])), [], Cut.__init__
    monkeypatch.setattr(Cut, "__init__", lambda self, *given: cut(self, *given) or cuts.append(len(self.index)))
    monkeypatch.setattr("zebralog.store.folder.secrets.token_bytes", bytes)

    def loaded(name):
        store = Store(tmp_path / name)
        store.load(write("".join(f"{line(n)}\n" for n in range(20)), "start.log"), **options)
        store.load(log, **options)
        return [store.sql(f"FROM {each} ORDER BY source_file, line_number") for each in (f"stored.{view}", "rejects")]

    rows, rejects = loaded("kernel")
    assert sum(cuts) > 1500
    monkeypatch.setattr(Patterns, "cut", lambda *_: None)
    monkeypatch.setattr(JsonObjects, "read_block", lambda *_: None)
    expected_rows, expected_rejects = loaded("slower")
    assert rows.rows(named=True) == expected_rows.rows(named=True)
    assert rejects.rows() == expected_rejects.rows()


@pytest.mark.parametrize("seed", range(3))
def test_fields_are_those_of_a_plain_split(seed):
    pick = random.Random(seed)
    lines = [
        damaged(pick, xdr_line(ms=1_741_000_000_000 + n)).decode(errors="replace").replace("\n", "").rstrip("\r")
        for n in range(2000)
    ]
    positions = {"first": 0, "start": 19, "status": 54, "host": 58, "agent": 61, "last": 76}
    kinds = {"start": pl.Int64(), "status": pl.Int32(), "agent": Dictionary()}
    found = read_fields(["".join(f"{line}\n" for line in lines).encode()], "|", 77, positions, kinds)
    assert 300 < found["regular"].sum() < len(lines)
    for row in found.filter("regular").rows(named=True):
        fields = lines[row["index"]].split("|")
        assert len(fields) == 77
        for name, at in positions.items():
            is_absent = fields[at] == "" or (name in ("start", "status") and fields[at] == "-")
            is_too_wide = name == "status" and not is_absent and abs(int(fields[at])) >= 2**31
            assert str(row[name]) == ("None" if is_absent or is_too_wide else fields[at])


def test_each_value_is_worked_out_once_until_the_budget_is_spent(monkeypatch):
    kept, seen = Dictionaries(), []

    def shout(texts):
        kept.trim()
        values = kept.of("word").coded(pl.Series("word", texts))
        found = per_distinct(values, lambda new: seen.extend(new) or new.str.to_uppercase().to_frame(), "shout")
        return found["word"].to_list()

    assert shout(["a", "b", "a"]) == ["A", "B", "A"]
    assert shout(["c", None, "a"]) == ["C", None, "A"]
    assert seen == [None, "a", "b", "c"]
    monkeypatch.setattr(dictionaries, "MOST_BYTES", 10)
    assert shout(["c"]) == ["C"]
    assert seen[4:] == [None, "c"]


@pytest.mark.parametrize("seed", exhaustive(range(3), [0]))
def test_a_dictionary_gives_back_its_texts(seed):
    pick, dictionary = random.Random(seed), Dictionary()
    for round in range(30):
        texts = [
            pick.choice([None, "", "é\n" * pick.randrange(40), str(pick.randrange(999))]) for _ in range(round * 9)
        ]
        values = dictionary.coded(pl.Series(texts, dtype=pl.String))
        assert values.to_list() == texts
        filled = values.fill_null(f"a text that Polars codes by itself: {round}")
        lengths = per_distinct(filled, lambda new: new.str.len_chars().to_frame(), "lengths").to_series()
        assert lengths.to_list() == [len(text) for text in filled]


def test_answers_that_begin_to_differ_from_their_texts():
    dictionary = Dictionary()
    for texts in (["A", None, "-"], ["B", "A"], ["c", "A", "-", "B"], ["C", "c"]):
        values = dictionary.coded(pl.Series("word", texts))
        found = per_distinct(values, lambda new: new.str.to_uppercase().replace("-", None).to_frame(), "shout")
        assert found["word"].to_list() == [text.upper() if text and text != "-" else None for text in texts]
