import json
import random
from datetime import UTC, datetime

import pytest
from support.logs import rows
from support.parsing import load_apart, read
from support.track import AGENT, FIELDS, record

from zebralog import ZebraError

LAYOUTS = pytest.mark.parametrize(("separator", "width"), [("\x01", 52), ("\t", 36), ("\t", 61)])


@LAYOUTS
def test_a_record_is_read_and_enriched(store, write, separator, width):
    store.load(write([record(separator, width)]), timezone="Asia/Shanghai")
    (row,) = store.sql("FROM track").to_dicts()
    expected = {name: value for name, (_, value) in FIELDS.items() if name != "cookie"} | {
        "time": datetime(2013, 7, 21, 1, 30, 1, tzinfo=UTC),
        "page_id": "19",
        "path": "/view",
        "referrer_host": "www.example.org",
        "country": "CN",
        "browser": "Firefox",
    }
    assert {name: row[name] for name in expected} == expected
    assert row["province"].startswith("北京")
    assert "SECRET" not in str(row)


def test_absent_values(store, write):
    names, spellings = (
        [name for name in FIELDS if name not in ("time", "cookie")],
        ["", "\\N", "null", "NULL", " ", '""'],
    )
    load_apart(store, write, {n: [record(**dict.fromkeys(names, absent))] for n, absent in enumerate(spellings)})
    found = rows(store, ", ".join([*names, "page_id", "country"]), "track")
    assert {absent: set(row) for absent, row in zip(spellings, found, strict=True)} == {
        absent: {None} for absent in spellings
    }


@pytest.mark.parametrize(
    "save",
    [
        pytest.param(lambda line: line.rstrip("\t"), id="empty last fields trimmed"),
        pytest.param(lambda line: line + "\t", id="separator at the end"),
        pytest.param(lambda line: '"' + line.replace('"', '""').replace("\t", '"\t"') + '"', id="quoted"),
        pytest.param(lambda line: line.replace("\t", " \t "), id="padded"),
        pytest.param(lambda line: line.replace("2013-07-21 09", "2013/7/21 9"), id="a spreadsheet's time"),
    ],
)
def test_other_ways_of_saving(save):
    found = read([save(record("\t", 36, keyword='27" "tv"'))])
    time = datetime(2013, 7, 21, 9, 30, 1, tzinfo=UTC)
    assert found.rows("id, keyword, time, user_agent") == [("2096001", '27" "tv"', time, AGENT)]


def test_headers_and_blank_lines_are_skipped(store, write):
    header = "\t".join(["id", "url", *(f"field{n}" for n in range(34))])
    summary = store.load(write([header, record("\t", 36), "", "\t" * 35, header, record("\t", 36)]))
    assert (summary.loaded, summary.rejected, dict(summary.tally.skips)) == (2, 0, {"header": 2, "blank": 2})


@LAYOUTS
@pytest.mark.parametrize("name", ["url", "cookie", "user_agent"])
def test_a_separator_inside_a_value_shifts_nothing(separator, width, name):
    found = read([record(separator, width, **{name: f"a{separator}b"}), record(separator, width)])
    assert found.rows("line_number, user_agent") == [(2, AGENT)]
    assert [(number, reason[:16]) for number, reason in found.rejects] == [(1, "too many columns")]


def test_a_reject_keeps_its_id_url_and_time(store, write):
    store.load(write([record(), record(time="2013-02-30 09:30:01")]))
    ((reason, raw),) = rows(store, "reason, raw", "rejects")
    assert reason == "time is not a valid time"
    assert [field for field in raw.split("\x01") if field.strip("*")] == [
        "2096001",
        "http://shop.example.com/view?topicId=19",
        "2013-02-30 09:30:01",
    ]


@pytest.mark.slow
@LAYOUTS
def test_damage_never_stores_a_cookie_or_a_cut_value(store, write, separator, width):
    line, draw = record(separator, width), random.Random(1)
    damaged = [part for at in range(1, len(line)) for part in (line[:at], line[at:], line[:at] + separator + line[at:])]
    damaged += [line + line, record("\t\x01".replace(separator, ""), width)]
    lines = damaged + [line] * len(damaged)
    draw.shuffle(lines)
    store.load(write(lines))
    stored = str([store.sql(f"FROM {view}").rows() for view in ("track", "rejects")])
    assert "SECRET" not in stored
    assert "7654321" not in stored
    assert set(rows(store, "url, session_id, user_id, user_agent", "track")) == {
        (FIELDS["url"][1], "S1", "0139", AGENT)
    }


@pytest.mark.parametrize(
    ("line", "cause"),
    [(record("\t", 36, time="01/02/2013 09:30"), "year last"), (record(",", 36), "separated by commas")],
)
def test_what_cannot_be_read_says_why(store, write, line, cause):
    with pytest.raises(ZebraError, match=cause):
        store.load(write([line]))


def test_page_ids(store, write):
    cases = {
        "/?topicId=7&topicId=8": "7",
        "/?a=1&topicId=7#top": "7",
        "/?subtopicId=9&topicIds=9": None,
        "/?topicId=": None,
        "/?topicid=7": None,
        "/a&topicId=7": None,
        "topicId=7": None,
        "/#?topicId=7": None,
        "/?next=/b?topicId=7": None,
        "/中?topicId=%E4%B8%AD+a": "中 a",
        "/?topicId=%D6%D0": "%D6%D0",
    }
    store.load(write([record(url=url) for url in cases]))
    assert dict(rows(store, "url, page_id", "track")) == cases


def test_a_changed_parameter_applies_to_history(store, write):
    store.load(write([record(url="/?topicId=1&p[]=2")]))
    store.folder.settings_file.write_text('[track]\npage_id_parameter = "p[]"\n')
    assert store.report("track", "page-ids").rows() == [("2", 1, 1, 1)]


@pytest.mark.slow
def test_ids_are_counted_once_on_request(store, write):
    def line(id, day, channel):
        return record(id=id, time=f"2013-07-{day} 09:00:00", channel=channel)

    store.load(write([line(1, 22, "later"), line(2, 22, "tie"), line("", 22, "no id"), line(2, 22, "next")], "a.log"))
    store.load(write([line(1, 21, "first"), line(2, 22, "next file"), line("", 22, "no id")], "b.log"))

    def channels(**options):
        return dict(store.report("track", "channels", measures="views", **options).rows())

    once = {"count_ids_once": True}
    assert sum(channels().values()) == 7
    assert channels(settings=once) == {"first": 1, "tie": 1, "no id": 2}
    assert channels(settings=once, since="2013-07-22") == {"tie": 1, "no id": 2}
    assert store.export("track", to=write("", "out.csv"), settings=once, since="2013-07-22").rows == 3


@pytest.mark.slow
def test_reports(zebra, store, write):
    lines = [
        record(),
        record(session_id="S2"),
        record(session_id="S2", time="2013-07-21 10:00:00"),
        record(visitor_id="V2", session_id="S3", ip="10.0.0.1", url="/", channel=""),
    ]
    store.load(write(lines))

    def report(name):
        return [tuple(row.values()) for row in json.loads(zebra("report", "track", name, "-o", "json").out)]

    assert report("overview") == [(4, 2, 3)]
    assert report("traffic") == [("2013-07-21T09:00:00+00:00", 3, 2, 3), ("2013-07-21T10:00:00+00:00", 1, 1, 1)]
    assert report("page-ids") == [("19", 3, 1, 2), (None, 1, 1, 1)]
    assert report("channels") == [("007", 3, 1, 2), (None, 1, 1, 1)]
    assert report("provinces") == [("北京", 3, 1, 2), (None, 1, 1, 1)]
    assert report("cities") == [("北京", "北京", 3, 1, 2), (None, None, 1, 1, 1)]
