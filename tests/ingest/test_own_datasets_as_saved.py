"""Times, numbers, quoted fields and addresses in a user's own logs, as people really save them."""

import json
import re
import shlex
from datetime import UTC, datetime

import pytest

from zebralog import ZebraError
from zebralog.datasets.generic import guessing
from zebralog.ingest import blocks

pytestmark = pytest.mark.slow

AT = "2025-03-03T10:00:00Z"


@pytest.fixture
def take(store, write):
    names = iter(range(100))

    def take(lines, columns, **options):
        summary = store.load(write(lines, f"{next(names)}x.log"), **{"timezone": "UTC", "dataset": "app"} | options)
        assert summary.rejected == 0
        found = store.sql(f"SELECT {columns} FROM app ORDER BY source_id, line_number").rows()
        return [row if len(row) > 1 else row[0] for row in found]

    return take


@pytest.mark.parametrize(
    ("header", "row", "hour"),
    [
        ("时间", "2025/3/3 下午3:00:00", 15),
        ("seen", '"Mar 3, 2025 3:00 PM GMT+8"', 7),
        ("day", "3 Mar 2025", 0),
        ("date,time", "3 Mar 2025,3:00 pm", 15),
        ("日期,时间", "2025/3/3,下午3:00:00", 15),
    ],
)
def test_times(take, header, row, hour):
    assert take([f"{header},n", f"{row},1"], "time") == [datetime(2025, 3, 3, hour, tzinfo=UTC)]


@pytest.mark.parametrize(
    ("time", "cause", "chosen", "hour"),
    [
        ("2025-03-04 07:00:00 PST", "several zones", "Los_Angeles", 15),
        ("Tue Mar  4 23:00:00 CST 2025", "several zones", "Shanghai", 15),
        ("2025-03-04 9:00 AM CST", "several zones", "Chicago", 15),
        ("3/4/2025 下午3:00:00", "day or the month first", "%m/%d", 15),
        ("4/3/2025, 3:00:00 PM GMT+8", "day or the month first", "%d/%m", 7),
        ("3/4/25 15:00", "two digits", "'%m/%d", 15),
        ("04-Mar-25 3:00 PM", "two digits", "%d-%b", 15),
    ],
)
def test_the_remedy_for_an_unclear_time_works(take, time, cause, chosen, hour):
    lines = ["seen,n", f'"{time}",1']
    with pytest.raises(ZebraError, match=cause) as refusal:
        take(lines, "time")
    offered = re.findall(r"--time\S+ (?:'.*?'|\S+)", str(refusal.value))
    option, value = shlex.split(next(each for each in offered if chosen in each))
    expected = datetime(2025, 3, 4, hour, tzinfo=UTC)
    assert take(lines, "time", **{option[2:].replace("-", "_"): value}) == [expected]
    assert take(["seen,n", f'"{time}",2'], "time", dataset=None) == [expected] * 2


@pytest.mark.parametrize(
    ("time", "said"),
    [
        ("Mar  3 15:15:00", "no year"),
        ("03-03 15:15:00.123", "no year"),
        ("45719.635", "spreadsheet"),
        ("2025-03-03 15:15 SGT", "replace SGT by its offset"),
    ],
)
def test_times_that_must_be_saved_again(take, time, said):
    with pytest.raises(ZebraError, match=said):
        take(["created,n", f"{time},1"], "time")


@pytest.mark.parametrize(
    ("separator", "texts", "values"),
    [
        (",", ["1,200.50", "1,200", "7"], [1200.5, 1200, 7]),
        (",", ["1,200,000", "1,200"], [1_200_000, 1200]),
        (",", ["1,200", "0.5"], [1200, 0.5]),
        (",", ["1.200,50", "-3,5"], [1200.5, -3.5]),
        (";", ["1.200,50", "1.200", "1,200"], [1200.5, 1200, 1.2]),
        (";", ["1,5", "1\u202f200,25"], [1.5, 1200.25]),
        (";", ["1.5", "1.200"], [1.5, 1.2]),
        (";", ["192.168.100.200"], ["192.168.100.200"]),
        (",", ["1,2,3", "4,5"], ["1,2,3", "4,5"]),
        (",", [*["7"] * 300, "1,200.50", "8"], [*[7] * 300, 1200.5, 8]),
    ],
)
def test_numbers(take, separator, texts, values):
    assert take([f"time{separator}n", *(f'{AT}{separator}"{text}"' for text in texts)], "n") == values


def test_other_columns_and_earlier_files_show_the_decimal_mark(take):
    assert take(["time;price;n", f"{AT};1.200,50;1.200"], "price, n") == [(1200.5, 1200)]
    assert take(["time;price;n", f"{AT};2.500;3"], "price")[-1] == 2500
    assert take(["time,price,n", f"{AT},2.500,4"], "price")[-1] == 2.5


@pytest.mark.parametrize(
    ("line", "length", "more"),
    [("one, two, three, four", 40, 60), ("a=1 b=2", 40, 0), ('{"a": 1}', 40, 2), ("a;b|c", 40, 0), ("x\n", 300, 2)],
)
def test_a_first_record_of_many_lines(take, line, length, more):
    text = "\n".join(["start", *[line] * length, "end"])
    quoted = text.replace('"', '""')
    lines = ["time,note,n", f'{AT},"{quoted}",1', *(f"{AT},b,{n}" for n in range(more))]
    assert take(lines, "note") == [text, *["b"] * more]


def test_a_bare_key_is_true(take):
    lines = [f'ts={AT} cached msg="a b" n=1', f"ts={AT} n=2 msg=c", f"ts={AT} n=3 dry_run"]
    assert take(lines, "cached, n, dry_run") == [(True, 1, None), (None, 2, None), (None, 3, True)]


@pytest.mark.parametrize(
    "line", [f"Server started ts={AT} a=1 b=2", f"ts={AT} a=1 msg=logged in", f"ts={AT} a=1 b=2 c=3 it went wrong"]
)
def test_prose_is_not_logfmt(take, line):
    with pytest.raises(ZebraError, match="is not JSON Lines, logfmt"):
        take([line], "time")


def test_an_address_is_forgotten_in_any_column(take, store, zebra):
    theirs = [{"client": "192.0.2.7"}, {"client": "192.0.2.7:80", "via": "192.0.2.7"}, {"via": "10.0.0.1, 192.0.2.7"}]
    theirs += [{"peer": "[::ffff:192.0.2.7]:443"}, {"hops": ["10.0.0.1", "192.0.2.7"]}]
    others = [{"client": "192.0.2.70"}, {"via": "10.0.0.1"}]
    lines = [json.dumps({"ts": AT, "n": n} | each) for n, each in enumerate(others + theirs)]
    take(lines, "n")
    assert zebra("forget", "--where", "ip=192.0.2.7", "--yes").code == 0
    assert store.sql("SELECT n FROM app ORDER BY n").rows() == [(0,), (1,)]
    unseen = json.dumps({"ts": AT, "n": 9, "client": "192.0.2.7:81"})
    assert take([*lines, unseen], "n", source="other") == [0, 1] * 2


@pytest.mark.parametrize(
    ("declared", "asked"),
    [
        ('[dimensions.bad]\nsql = "msg::int"\n[reports.it]\nby = ["bad"]', "dimensions.bad.sql"),
        ('[measures.bad]\nsql = "sum(msg::int)"\n[reports.it]\nmeasures = ["bad"]', "measures.bad.sql"),
    ],
)
def test_sql_that_fails_on_the_data_is_named(take, store, declared, asked):
    take([json.dumps({"ts": AT, "msg": "a", "other": "b"})], "msg")
    file = store.path / "datasets/app.toml"
    file.write_text(f"{file.read_text()}\n{declared}\n")
    with pytest.raises(ZebraError, match=f"app.toml: {asked}"):
        store.report("app", "it")
    with pytest.raises(ZebraError, match=r"^Conversion"):
        store.sql("SELECT other::int FROM app")
    file.write_text(file.read_text().replace("msg::int", "TRY(msg::int)"))
    assert store.report("app", "it").height == 1


def test_too_many_extra_columns_name_the_log(store, write):
    request = {"time_iso8601": AT, "remote_addr": "192.0.2.7", "request": "GET / HTTP/1.1", "status": 200}
    with pytest.raises(ZebraError, match=r"wide\.log.*1,000 columns"):
        store.load(write([json.dumps(request | {f"k{n}": 1 for n in range(1001)})] * 2, "wide.log"))


@pytest.mark.parametrize("spell", [json.dumps, lambda record: " ".join(f"{k}={v}" for k, v in record.items())])
def test_sparse_keys_make_smaller_blocks(take, store, monkeypatch, spell):
    monkeypatch.setattr(blocks, "MOST_CELLS", 2000)
    heights, stage = [], blocks.stage_by_day
    monkeypatch.setattr(blocks, "stage_by_day", lambda *given: heights.append(given[2].height) or stage(*given))
    lines = [spell({"ts": AT, f"k{n % 19}": n}) for n in range(400)]
    assert take(lines, f"coalesce({', '.join(f'k{n}' for n in range(19))})") == [*range(400)]
    assert max(heights) == 100


def test_a_quoted_value_may_be_as_long_as_a_line(take):
    assert take(["time,note", f"{AT},a", f'{AT},"{"a, " * 50_000}b"'], "length(note)") == [1, 150_001]


def test_one_damaged_key_does_not_refuse_a_first_file(take):
    assert take(f"time={AT} n=1\ntime={AT} n=2 a\xff=b\ntime={AT} n=3\n".encode("latin-1"), "n") == [1, 2, 3]


def test_a_time_with_a_usual_name_spares_the_search_of_other_columns(take, monkeypatch):
    tried, is_time_like = [], guessing.is_time_like
    monkeypatch.setattr(guessing, "is_time_like", lambda texts: tried.append(texts[0]) or is_time_like(texts))
    assert take(["a,b,time", f"v1,v2,{AT}"], "b") == ["v2"]
    assert tried == [AT]
