"""Every XDR drill-down on the real file, against answers worked out without Zebra."""

import csv
from collections import Counter
from datetime import UTC, datetime

import pytest

pytestmark = pytest.mark.slow

pytest_plugins = ["support.browser"]

BUSY_CELL = "131982121"


@pytest.fixture(scope="module")
def file(shared):
    return shared / "real/xdr/103_20150615143630_00_00_000.csv"


@pytest.fixture(scope="module")
def url(serving, file, tmp_path_factory):
    store = tmp_path_factory.mktemp("xdr")
    poor = "min_attempts = 20\nmin_success_rate = 0.9\nmax_response_ms = 1000000"
    (store / "zebra.toml").write_text(f'timezone = "UTC"\n[xdr]\n{poor}\n')
    with serving(store, file) as url:
        yield url


@pytest.fixture(scope="module")
def expected(shared):
    def expected(name, by, measure="total_bytes", **only):
        sums = Counter()
        for row in csv.DictReader((shared / f"real/xdr/expected/{name}.csv").read_text("utf-8").splitlines()):
            if only.items() <= row.items():
                sums[row[by] or "(unknown)"] += int(row[measure])
        return sums

    return expected


@pytest.fixture(scope="module")
def by_minute(file):
    records = [line.split("|") for line in file.read_text("utf-8", "replace").splitlines()]

    def by_minute(host=None, cell=None):
        sums = Counter()
        for fields in records:
            if host in (None, fields[58]) and cell in (None, fields[16]):
                minute = datetime.fromtimestamp(int(fields[19]) // 1000, UTC)
                sums[f"{minute:%Y-%m-%d %H:%M}"] += int(fields[33]) + int(fields[34])
        return sorted(sums.items())

    return by_minute


def largest(sums, count):
    return [value for _, value in sums.most_common(count)]


def ranked(sums, count):
    known = [pair for pair in sums.most_common() if pair[0] != "(unknown)"]
    return (known + [pair for pair in sums.items() if pair not in known])[:count]


def values(pairs):
    return [value for _, value in pairs]


def test_a_slice_shows_its_sub_types(reader, url, expected):
    reader.only("headline", "panel-app-types", "panel-app-sub-types")
    reader.open(url)
    types = expected("apps", "app_type")
    assert "2014-09-02" in reader.page.inner_text(".heading p")
    assert (reader.figure("attempts"), reader.figure("total_bytes")) == (20_802, types.total())
    assert values(reader.listed("app-types", "total_bytes")) == largest(types, 9)
    assert sum(reader.plotted("#panel-app-types")) == types.total()

    pie = reader.page.locator("#panel-app-types .plot").bounding_box()
    with reader.moving():  # the first slice starts at twelve o'clock
        reader.page.mouse.click(pie["x"] + pie["width"] / 2 + 60, pie["y"] + pie["height"] / 2 - 60)
    ((top, traffic),) = types.most_common(1)
    assert (reader.query, reader.figure("total_bytes")) == (f"where=app_type={top}", traffic)
    sub_types = expected("apps", "app_sub_type", app_type=top)
    assert values(reader.listed("app-sub-types", "total_bytes")) == largest(sub_types, 9)
    assert len({label[:14] for label, _ in reader.listed("app-sub-types", "total_bytes")}) == 9

    reader.choose("app-types", "Instant messaging")
    with reader.moving():
        reader.page.select_option("#measure", label="Attempts")
    attempts = expected("apps", "app_sub_type", "attempts", app_type="1")
    assert values(reader.listed("app-sub-types", "attempts")) == largest(attempts, 9)
    reader.choose("app-sub-types", "QQ")
    assert reader.figure("attempts") == attempts["5"]


def test_a_site_shows_its_cells_and_a_cell_its_periods(reader, url, expected, by_minute):
    reader.only("headline", "chart", "panel-sites", "panel-site-cells", "panel-site-cell-periods")
    host = "mmbiz.qpic.cn"
    reader.open(f"{url}/xdr")
    reader.click("#tab-sites")
    assert reader.listed("sites", "total_bytes") == expected("sites", "host").most_common(10)

    reader.choose("sites", host)
    cells = expected("cell-sites", "cell_id", host=host)
    assert reader.plotted() == values(by_minute(host))
    assert reader.listed("site-cells", "total_bytes") == ranked(cells, 10)

    ((cell, _),) = ranked(cells, 1)
    reader.choose("site-cells", cell)
    assert reader.listed("site-cell-periods", "total_bytes") == by_minute(host, cell)[::-1]
    assert reader.figure("total_bytes") == cells[cell]


def test_cells_are_ranked_marked_and_shown_over_time(reader, url, expected, by_minute):
    reader.only("headline", "chart", "panel-cells", "panel-cell-periods")
    reader.open(f"{url}/xdr?tab=cells")
    assert reader.listed("cells", "total_bytes") == ranked(expected("cells", "cell_id"), 10)
    traffic = expected("cells", "cell_id")
    share = traffic["(unknown)"] / traffic.total()
    assert f"Cell is unknown for {share:.0%} of traffic" in reader.page.inner_text("#panel-cells footer")
    assert reader.page.locator(".panel").first.get_attribute("id") == "panel-poor-cells"
    reader.choose("cells", BUSY_CELL)
    assert reader.listed("cell-periods", "total_bytes") == by_minute(cell=BUSY_CELL)[::-1]
    assert reader.plotted() == values(by_minute(cell=BUSY_CELL))

    reader.click(".chips .remove")
    reader.click("#figure-success_rate")
    attempts, accepts = (expected("cells", "cell_id", measure) for measure in ("attempts", "accepts"))
    rates = {cell: accepts[cell] / attempts[cell] for cell in attempts}
    for least in (30, 100):
        enough = sorted(rate for cell, rate in rates.items() if attempts[cell] >= least and cell != "(unknown)")[:10]
        assert values(reader.listed("cells", "success_rate"))[: len(enough)] == pytest.approx(enough) != []
        if least == 30:
            reader.page.fill("#where", "attempts>=100")
            with reader.moving():
                reader.page.keyboard.press("Enter")
    reader.click(".chips .remove")

    reader.click("#panel-cells footer a")
    poor = {cell for cell, rate in rates.items() if rate < 0.9 and attempts[cell] >= 20}
    shown = set(reader.page.locator("tbody .text").all_inner_texts())
    marked = set(reader.page.locator("tr:has(mark) .text").all_inner_texts())
    assert marked == poor & shown != set()
    assert {row["cell_id"] or "(unknown)": int(row["attempts"]) for row in reader.download()} == attempts


def test_a_cell_shows_what_its_users_visit(reader, url, expected):
    reader.only("panel-cell-sites", "panel-cell-list", "panel-cell-hosts")
    reader.open(f"{url}/xdr?tab=preferences")
    hosts = expected("cell-sites", "host", cell_id=BUSY_CELL)
    assert reader.listed("cell-sites", "total_bytes")[0] == (f"{BUSY_CELL} · apk.mmarket.com", max(hosts.values()))
    with reader.moving():
        reader.page.select_option("#range", label="2014-09-02 Tue")
    reader.choose("cell-list", BUSY_CELL)
    assert reader.query == f"tab=preferences&since=2014-09-02&until=2014-09-03&where=cell_id={BUSY_CELL}"
    assert reader.listed("cell-hosts", "total_bytes") == hosts.most_common(8)
