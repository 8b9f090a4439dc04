"""`zebra load FILE --dataset NAME`."""

import csv
import json
import random
import stat
from datetime import UTC, datetime, timedelta

import pytest
from support.http_client import client_of
from support.tiers import exhaustive

from zebralog import Store, ZebraError
from zebralog.ingest import pipeline

pytestmark = pytest.mark.slow

START = datetime(2025, 3, 3, 10, tzinfo=UTC)


def at(seconds):
    return f"{START + timedelta(seconds=seconds):%FT%TZ}"


def jsonl(*records, first=0):
    return "".join(json.dumps({"ts": at(n), **each}) + "\n" for n, each in enumerate(records, first))


@pytest.fixture
def own(tmp_path):
    class Own(Store):
        count = 0
        file = tmp_path / "s/datasets/app.toml"

        def take(self, text, **options):
            self.count += 1
            (file := tmp_path / f"f{self.count}x.log").write_bytes(text.encode())
            return self.load(file, **{"timezone": "UTC", "dataset": "app"} | options)

        def rows(self, columns):
            return self.sql(f"SELECT {columns} FROM app ORDER BY time, source_file, line_number").rows()

    return Own(tmp_path / "s")


TABLE = "Time,Town Name,Zip,Amount\n2025-03-03 10:00:00,Lyon,007,1.5\n2025-03-03 10:00:01,Le Mans,120,2\n"


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        TABLE.replace(",", ";"),
        TABLE.replace(",", "\t"),
        TABLE.replace(",", ", "),
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        "Sales,,,\nMade by,Mei,,\n\n" + TABLE + ",,,\n\n",
        TABLE.replace("\n", ",\n"),
        TABLE.replace("Time,", "Date,Time,").replace("03 10", "03,10"),
        TABLE.replace("2025-03-03", "03.03.2025"),
        "".join(",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in TABLE.splitlines()),
        (
            "time=2025-03-03T10:00:00Z town_name=Lyon zip=007 amount=1.5\n"
            'time=1740996001 town_name="Le Mans" zip=120 amount=2'
        ),
        jsonl(
            {"town": {"name": "Lyon"}, "zip": "007", "amount": 1.5},
            {"town": {"name": "Le Mans"}, "zip": 120, "amount": 2},
        ),
    ],
)
def test_every_way_of_saving_gives_the_same_rows(own, text):
    assert own.take(text).rejected == 0
    later = START + timedelta(seconds=1)
    assert own.rows("time, town_name, zip, amount") == [(START, "Lyon", "007", 1.5), (later, "Le Mans", "120", 2.0)]
    assert own.report("app", "overview").row(0, named=True)["total_amount"] == 3.5


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("time;amount\n2025-03-03 10:00;1,500\n", "amount has numbers such as 1,500"),
        ("day,n\n01/02/2025 10:00,1\n", "--time-format '%d/%m/%Y %H:%M' or --time-format '%m/%d/%Y %H:%M'"),
        ("opened,closed\n2025-03-03 10:00,2025-03-03 11:00\n", "--time COLUMN, one of: opened, closed"),
        ('{"order": 1740996001, "n": 1}\n', "no column that is clearly the time"),
        ("some plain words\n", "is not JSON Lines, logfmt, or CSV"),
        ("time;n\n2025-03-03 10:00;1.200\n2025-03-03 10:01;7\n", "1.200, whose point may mark"),
        ("time,n\n", "has no row"),
        (jsonl({f"k{n}": n for n in range(1000)}), "more than 1,000 columns"),
    ],
    ids=lambda text: text[:20],
)
def test_what_is_unclear_is_refused_and_declares_nothing(own, text, said):
    with pytest.raises(ZebraError) as refusal:
        own.take(text)
    assert said in str(refusal.value)
    assert not own.file.exists()


def test_the_time_can_be_named_and_spelled_out(own):
    own.take("time,shut\n2025-03-03 09:00,01/02/2025 10:00\n", time="Shut", time_format="%m/%d/%Y %H:%M")
    assert own.rows("time, log_time") == [(datetime(2025, 1, 2, 10, tzinfo=UTC), START - timedelta(hours=1))]


def test_names_in_another_encoding_need_it_given(own, write):
    file = write(f"时间,城市\n{at(0)},北京\n".encode("gb18030"))
    with pytest.raises(ZebraError, match="--encoding"):
        own.load(file, dataset="app")
    own.load(file, dataset="app", encoding="gb18030")
    assert own.rows("城市") == [("北京",)]


def test_names(own):
    own.take(f"时间,城市,Source,5xx,a b,a-b,,Rows,order\n{at(0)},北京,x,1,2,3,4,5,6\n")
    assert own.rows('城市, log_source, log_5xx, a_b, a_b_2, column_7, rows, "order"') == [
        ("北京", "x", 1, 2, 3, 4, 5, 6)
    ]
    assert own.report("app", "城市")["all_rows"].to_list() == [1]


def test_later_files_need_no_flag_and_the_users_edits_stay(own):
    own.take(TABLE)
    assert stat.S_IMODE(own.file.stat().st_mode) == 0o640
    edited = own.file.read_text() + '\n# mine\n[measures.m]  # too\nsql = "sum(amount)"\n'
    own.file.write_text(edited)
    own.take("amount,M,zip,town name,TIME\n4,7,9,Nice,2025-03-04 10:00\n", dataset=None)
    assert own.rows("town_name, zip, log_m")[-1] == ("Nice", "9", 7)
    assert own.report("app", "overview")["m"].item() == 7.5
    assert own.file.read_text().replace('log_m = "long"\n', "") == edited != own.file.read_text()
    with pytest.raises(ZebraError, match="1,500"):
        own.take("Time;Town Name;Zip;Amount\n2025-03-05 10:00:00;Lyon;007;1,500\n", dataset=None)
    with pytest.raises(ZebraError, match=r"it is JSON Lines, so `zebra load \S+ --dataset f`"):
        own.take(jsonl({"amount": 1}), dataset=None)
    assert own.take(jsonl({"amount": 1})).formats == {"app-2": 1}
    assert "# mine" in own.file.read_text()


def test_the_refusal_names_a_broken_declaration(own):
    own.take(TABLE)
    own.file.write_text(own.file.read_text() + "[measures.m]\nsqll = 1\n")
    for dataset in (None, "app"):
        with pytest.raises(ZebraError, match=r"app\.toml.*measures\.m.*sqll"):
            own.take(TABLE.replace("03-03", "03-04"), dataset=dataset)


def test_joined_files_keep_their_own_order_of_columns(own):
    summary = own.take(f"time,a,b\n{at(0)},1,2\nb,time,a\n4,{at(1)},3\n")
    assert (own.rows("a, b"), summary.skipped) == ([(1, 2), (3, 4)], 2)


def test_a_value_that_does_not_fit_is_kept(own):
    own.take(jsonl({"n": 1}))
    summary = own.take(jsonl({"n": 2.5}, {"n": "007"}, {"n": [1]}, first=1))
    assert own.rows("n, n__text") == [(1, None), (2.5, None), (None, "007"), (None, "[1]")]
    assert "n__text" in summary.notes[-1]
    own.file.write_text(own.file.read_text().replace('n = "long"', 'n = "string"').replace('("n")', "(1)"))
    own.take(jsonl({"n": "x"}, {"n": 3}, first=4))
    assert own.rows("n") == [("1",), ("2.5",), ("007",), ("[1]",), ("x",), ("3",)]


def test_a_later_fraction_rounds_no_big_number(own):
    big = 2**53 + 1
    own.take(jsonl({"user_id": big, "span": big}, {"user_id": 1, "span": 1}))
    own.take(jsonl({"user_id": 1.5, "span": 1.5}, first=2))
    assert own.rows("user_id, user_id__text") == [(big, None), (1, None), (None, "1.5")]
    assert own.rows("span, span__text") == [(None, str(big)), (1, None), (1.5, None)]


def test_a_changed_type_rounds_and_hides_nothing(own):
    own.take(jsonl({"a": 2.5, "b": "1.5"}, {"a": 3, "b": "007"}, {"a": "x", "b": "y"}))
    own.file.write_text(own.file.read_text().replace('"double"', '"long"').replace('"string"', '"long"'))
    assert own.rows("a, a__text, b, b__text") == [
        (None, "2.5", None, "1.5"),
        (3, None, 7, None),
        (None, "x", None, "y"),
    ]


@pytest.mark.parametrize("sql", ["unnest(string_split(tags, ','))", "upper(regexp_split_to_table(tags, ','))"])
def test_a_dimension_may_not_repeat_rows(own, sql):
    own.take(jsonl({"tags": "a,b"}))
    draft = own.file.read_text()
    own.file.write_text(f'{draft}[dimensions.tag]\nsql = "{sql}"')
    with pytest.raises(ZebraError, match=r"dimensions\.tag\.sql: it unnests"):
        own.report("app", "overview")
    own.file.write_text(f'{draft}[dimensions.tag]\nsql = "(SELECT max(t) FROM (SELECT {sql} AS t))"')
    assert own.rows("lower(tag)") == [("b",)]


def test_counts_stay_and_secret_numbers_do_not(own):
    counts = ["input_tokens", "token_count", "maxTokens", "tokens_used", "token_usage", "emails_sent", "sessions"]
    secrets = ["token", "api_token", "pin", "phone", "phones", "cvv", "card_number", "passwords", "tokens_secret"]
    own.take(jsonl(dict.fromkeys(counts + secrets, 1234) | {"api_keys": "abc", "refresh_tokens": 12345678901}))
    row = own.sql("SELECT * EXCLUDE (time, source, source_file, source_id, line_number) FROM app").row(0)
    assert row[: len(counts)] == (1234,) * len(counts)
    assert [value[0] for value in row[len(counts) :]] == ["~"] * (len(secrets) + 2)


@pytest.mark.parametrize("time", ["2025030310", "202503031000", "20250303100000", "1740996000"])
def test_a_time_of_digits_alone(own, time):
    own.take(f"time,a\n{time},1\n")
    assert own.rows("time") == [(START,)]


def test_an_address_is_forgotten_in_every_column_marked_as_one(own):
    a, b = "192.0.2.7", "192.0.2.8"
    own.take(jsonl(*({"src": src, "dst": dst} for src, dst in [(a, b), (b, a), (a, a), (b, b)])))
    own.file.write_text(own.file.read_text() + '[enrich]\nsrc = "address"\ndst = "address"')
    assert own.forget(f"ip={a}", dry_run=True) == own.forget(f"ip={a}") == {"app": 3}
    own.load(own.file.parents[2] / "f1x.log", again=True)
    assert own.rows("src, dst") == [(b, b)]


def test_a_stray_value_leaves_a_column_numeric(own):
    own.take("time,n\n" + "".join(f"{at(0)},{n}\n" for n in (1, 2, 3, 4, "\u22125", "\uff16", "#DIV/0!")))
    assert own.rows("n, n__text") == [(n, None) for n in (1, 2, 3, 4, -5, 6)] + [(None, "#DIV/0!")]


def test_the_draft_gives_a_page(own):
    own.take(TABLE)
    with client_of(own) as client:
        page = client.get("/app")
    assert page.status_code == 200
    assert "town_name" in page.text


def test_keys_that_come_late_get_one_type(own, monkeypatch):
    monkeypatch.setattr(pipeline, "BLOCK_LINES", 300)
    own.take(jsonl({"a": 0}))
    late = [{"a": 1}] * 450 + [{"a": 1, "b": 5, "c": "x"}] + [{"a": 1}] * 449 + [{"a": 1, "b": 0.5, "c": 7}]
    own.take(jsonl(*late, first=1), dataset=None)
    assert [row for row in own.rows("b, c") if any(row)] == [(5, "x"), (0.5, "7")]


@pytest.mark.parametrize("seed", exhaustive(range(3), [0]))
def test_json_values_come_back(own, seed):
    draw = random.Random(seed)
    texts = ['a":b', '":null', "\\", 'x\\":', "é😀", ":", "{}", "plain"]

    def record(n):
        found = {
            "n": n,
            "s": draw.choice(texts),
            "o": {"s": draw.choice([*texts, None])},
            "l": [{"k": n}, None][: n % 3],
        }
        return found | ({f"rare{draw.randrange(9)}": "r"} if draw.random() < 0.02 else {})

    records = [record(n) for n in range(900)]
    lines = jsonl(*records).splitlines(keepends=True)
    lines.insert(500, '{"ts": "cut, "n": 1}\n')
    assert own.take("".join(lines)).rejected == 1
    for given, row in zip(records, own.sql("FROM app ORDER BY time").iter_rows(named=True), strict=True):
        assert (row["n"], row["s"], row["o_s"], json.loads(row["l"])) == (
            given["n"],
            given["s"],
            given["o"]["s"],
            given["l"],
        )
        assert {key for key in row if key.startswith("rare") and row[key]} == given.keys() - {"n", "s", "o", "l"}


@pytest.mark.parametrize("seed", exhaustive(range(3), [0]))
def test_quoted_line_breaks_come_back_across_blocks(own, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(pipeline, "BLOCK_LINES", 70)
    draw = random.Random(seed)
    rows = [(at(n), "<" + "".join(draw.choices(['"', ",", "\n", "time", "é"], k=5)) + ">", n) for n in range(300)]
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("time", "note", "n"), *rows])
    assert own.load(tmp_path / "a.csv", dataset="app").rejected == 0
    assert own.rows("note, n") == [row[1:] for row in rows]


def test_a_stray_quote_costs_one_line(own):
    summary = own.take(f'time,note,n\n{at(0)},5" disk,1\n{at(1)},"open,2\n{at(2)},x,3\n{at(3)},"y",4\n')
    assert (own.rows("n"), summary.rejected) == ([(1,), (3,), (4,)], 1)


@pytest.mark.parametrize(
    "text",
    [
        f"time,userPass,手机号,note,peer\n{at(0)},hunter2,13800138000,token=abc99,8.8.4.4\nx,hunter2,13800138000,8.8.4.4\n",
        jsonl({"userPass": "hunter2", "phone": 13800138000, "note": ["mei@abc99.com"], "host": "8.8.4.4"})
        + '{"ts": "x", "password": "hunter2", "phone": 13800138000, "host": "8.8.4.4"\n',
    ],
)
def test_secrets_and_addresses_are_not_stored(own, text):
    assert own.take(text, anonymize=True).rejected == 1
    stored = f"{own.rows('*')} {own.sql('FROM rejects').rows()} {own.file.read_text()}"
    assert [secret for secret in ("hunter2", "13800138000", "abc99", "8.8.4.4") if secret in stored] == []
    assert "8.8.4.0" in stored


def test_counts_that_are_partly_equal_are_all_kept(own):
    draw = random.Random(1)
    for _ in range(2):
        own.take("time,value\n" + "".join(f"{at(60 * n)},{draw.choice([0, 0, 0, 1, 2, n])}\n" for n in range(200)))
    assert len(own.rows("value")) == 400
    own.take(f"time,value\n{at(-60)},5\n{at(-60)},5\n{at(-60)},6\n")
    own.take(f"time,value\n{at(-60)},5\n{at(-60)},7\n{at(-60)},8\n")
    assert len(own.rows("value")) == 406


def test_datasets_of_one_shape_stay_apart(own):
    text = f"time,value\n{at(0)},1\n{at(1)},2\n"
    assert [own.take(text, dataset=name).loaded for name in ("app", "other", "other")] == [2, 2, 0]
    with pytest.raises(ZebraError, match="fits both app and other"):
        own.take(f"time,value\n{at(9)},1\n", dataset=None)


def test_a_built_in_dataset_takes_only_its_own(own):
    with pytest.raises(ZebraError, match="fits no format of web"):
        own.take(TABLE, dataset="web")
    summary = own.take(f"when,ip,url,status,shop\n{at(0)},8.8.8.8,/a?b,200,x\n", dataset="web")
    assert (summary.rejected, summary.skipped) == (0, 1)
    assert own.sql("SELECT time, country, path, status, shop FROM web").rows() == [(START, "US", "/a", 200, "x")]
