"""`[formats.NAME]` in a declaration."""

import tomllib
from datetime import UTC, datetime

import pytest
import tomli_w

from zebralog import Store, ZebraError
from zebralog.analysis.incidents.watched import watched_dimensions
from zebralog.core.settings import Settings
from zebralog.datasets import built_in, built_in_names, declared_formats
from zebralog.datasets.generic.formats import check
from zebralog.datasets.web.formats import DECLARED

JOBS = r"""
[columns]
took = "long"

[enrich]
client = "address"
page = "url"

[formats.jobs]
kind = "pattern"
pattern = '(?P<at>\S+ \S+) (?P<client>\S+) (?P<job>\w+) (?P<page>\S+) took (?P<ms>\d+)'
time = "at"
time_format = "%d.%m.%Y %H:%M"
timezone = "Asia/Shanghai"
keys = { took = "ms" }
values = { server = "a" }
rejects = ["03.02.2025 10:15 cut"]

[[formats.jobs.samples]]
line = "03.02.2025 10:15 192.0.2.7 mail /a?b took 12"
expect = { time = 2025-02-03T02:15:00Z, job = "mail", took = 12, page_path = "/a" }

[measures.slowest]
sql = "max(took)"

[reports.jobs]
by = ["job"]
measures = ["slowest"]
"""


def declare(tmp_path, text, name="jobs"):
    (tmp_path / "s/datasets").mkdir(parents=True, exist_ok=True)
    (tmp_path / f"s/datasets/{name}.toml").write_text(text)
    return Store(tmp_path / "s")


def saved(tmp_path, text, name="a.log"):
    (tmp_path / name).write_text(text)
    return tmp_path / name


def test_a_store_folder_alone_adds_a_dataset_a_format_a_measure_and_a_report(tmp_path):
    store = declare(tmp_path, JOBS)
    lines = "03.02.2025 10:15 8.8.8.8:80 mail /a?token=s3 took 12\n03.02.2025 10:16 ::1 mail /b took 30\ncut\n\n"
    summary = store.load(saved(tmp_path, lines))
    assert (summary.loaded, summary.rejected, summary.skipped) == (2, 1, 1)
    assert store.report("jobs", "jobs").rows() == [("mail", 30)]
    first = store.sql("FROM jobs ORDER BY time").row(0, named=True)
    assert first["time"] == datetime(2025, 2, 3, 2, 15, tzinfo=UTC)
    assert [first[name] for name in ("client", "client_country", "page_path", "server")] == ["8.8.8.8", "US", "/a", "a"]
    assert first["page"].startswith("/a?token=~")


@pytest.mark.parametrize("name", built_in_names())
def test_the_samples_of_built_in_formats_hold(name):
    for format in declared_formats(built_in(name), Settings(timezone="UTC"), "utf-8"):
        assert built_in(name).formats[format.name].samples
        check(format, built_in(name).formats[format.name])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("took = 12,", "took = 13,", "formats.jobs.samples.0.expect.took: 12 and not 13"),
        ('job = "mail"', 'jobb = "mail"', "did you mean 'job'"),
        ("%d.%m.%Y", "%Y-%m-%d", "formats.jobs.samples.0: the line does not fit"),
        ("10:15 cut", "10:15 a b c took 1", "formats.jobs.rejects.0: the line is read as a row"),
        ("(?P<job>", "(?=a)(?P<job>", "formats.jobs.pattern: not a valid pattern: look-around"),
        ("Asia/Shanghai", "Asia/Nowhere", "formats.jobs.timezone"),
        ("time_format", "timeformat", "did you mean 'time_format'"),
        ('kind = "pattern"', "", "formats.jobs: give its kind"),
    ],
)
def test_a_fault_names_the_file_and_the_key(tmp_path, old, new, said):
    store = declare(tmp_path, JOBS.replace(old, new))
    with pytest.raises(ZebraError) as fault:
        store.load(saved(tmp_path, "a\n"), dataset="jobs")
    assert "jobs.toml" in str(fault.value)
    assert said in str(fault.value)
    assert store.load(saved(tmp_path, '::1 - - [03/Mar/2025:10:15:00 +0100] "GET / HTTP/1.1" 200 5\n')).loaded == 1


@pytest.mark.slow
def test_a_store_can_say_all_that_the_built_in_web_formats_do(tmp_path):
    formats = {f"my-{file.stem}": tomllib.loads(file.read_text("utf-8")) for file in DECLARED.glob("*.toml")}
    for sample in (sample for format in formats.values() for sample in format["samples"]):
        sample["expect"] = {name: value for name, value in sample["expect"].items() if name in built_in("web").columns}
    found = declare(tmp_path, tomli_w.dumps({"formats": formats}), "web").formats()
    assert found.faults == {}
    assert {format.name for format in found} >= formats.keys()


def test_only_some_records_and_keys_may_be_wanted(tmp_path):
    store = declare(
        tmp_path,
        """[formats.jobs]
        kind = "json"
        only = { level = "warn|error" }
        keys = { message = ["msg", "error.text"], body = "body" }
        other_keys = false""",
    )
    records = ['"level":"info","msg":"a"', '"level":"warn","error":{"text":"b"},"body":{"c":1},"other":2']
    summary = store.load(saved(tmp_path, "".join(f'{{"time":1740996900,{each}}}\n' for each in records)))
    assert summary.skipped == 1
    assert store.sql("SELECT * EXCLUDE (time, source, source_file, source_id, line_number) FROM jobs").to_dicts() == [
        {"message": "b", "body": '{"c": 1}'}
    ]


def test_camel_case_keys_have_their_words_apart_and_versions_are_not_watched(store, write):
    line = '{"ts":"2025-03-12T09:15:%02dZ","userId":%s,"kWh":1.5,"appVersion":"1.4.0","level":"info"}'
    store.load(write([line % each for each in enumerate([7, 8, '"anon"'])]), dataset="app")
    assert store.sql("SELECT user_id, kwh FROM app ORDER BY time").rows() == [("7", 1.5), ("8", 1.5), ("anon", 1.5)]
    dataset = store.datasets.named("app")
    assert ("app_version" in dataset.reports, watched_dimensions(dataset)) == (True, ["user_id", "level"])
