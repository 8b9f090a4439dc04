"""Files that nobody on this project wrote, with answers computed elsewhere."""

import json
import subprocess

import polars as pl
import pytest
from support.tiers import exhaustive

from zebralog import Store

pytestmark = pytest.mark.slow
PARTS = 8


@pytest.fixture(scope="module")
def real(shared, tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("real"))
    summary = store.load(shared / "real/xdr/103_*.csv", shared / "real/web/access.log")
    assert (summary.tally.loaded, summary.read) == ({"xdr": 20_802, "web": 14_619}, 35_421)
    return store


@pytest.mark.parametrize("name", ["apps", "sites", "cells", "cell-sites"])
def test_xdr_reports(real, shared, name):
    expected = pl.read_csv(shared / f"real/xdr/expected/{name}.csv")
    found = real.report("xdr", name, by="app_type,app_sub_type" if name == "apps" else None)
    assert found.select(expected.columns).rows() == expected.rows()


def test_download_rate(real):
    (found,) = real.report("xdr", "overview", where="dl_bytes>=200000").to_dicts()
    assert (found["attempts"], round(found["download_kbps"])) == (236, 3154)


@pytest.mark.parametrize("part", exhaustive(range(PARTS), usual=[0]))
def test_cases(shared, zebra, monkeypatch, part):
    """The cases' own script judges them, but its commands run in this process."""

    def run(folder, *arguments):
        (folder / "store").mkdir(exist_ok=True)
        (folder / "store/zebra.toml").write_text('timezone = "UTC"')
        monkeypatch.setenv("ZEBRA_STORE", str(folder / "store"))
        done = zebra(*arguments)
        return subprocess.CompletedProcess(arguments, done.code, done.out, done.err)

    script = {"__name__": "check", "__file__": shared / "cases/check.py"}
    exec(script["__file__"].read_text("utf-8"), script)
    script["zebra"] = run
    files = (shared / f"cases/{name}.json" for name in ("track", "xdr", "web", "capture", "formats", "lake"))
    cases = [case for file in files for case in json.loads(file.read_text("utf-8"))][part::PARTS]
    assert cases
    assert {case["id"]: fault for case in cases if (fault := script["fault"](case))} == {}


@pytest.mark.parametrize("name", ["causes/000.csv", "causes/006.csv", "counts/nyc_taxi.csv"])
def test_tables_load_with_only_a_name(shared, tmp_path, name):
    table, store = pl.read_csv(shared / "real" / name).head(1000), Store(tmp_path / "s")
    table.write_csv(tmp_path / "part.csv")
    store.load(tmp_path / "part.csv", dataset="trial")
    found = store.sql("FROM trial ORDER BY line_number")
    assert found.select(table.columns[1:]).equals(table.select(table.columns[1:]))
    assert store.report("trial", "overview")[f"total_{table.columns[-1]}"].item() == table[:, -1].sum()
