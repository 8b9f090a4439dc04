"""The rule for which lines are new, against histories whose truth the product does not know."""

import io
import os
import random
import sys
from contextlib import suppress

import pytest
from support.servers_and_views import Servers, View, in_time_order, line, log, probes, stored_lines
from support.stores import prepared
from support.tiers import exhaustive

from zebralog import IncompleteLoadError, UsageError, ZebraError
from zebralog.ingest import pipeline
from zebralog.ingest.dedup import index, rule
from zebralog.io import inputs
from zebralog.store.ledger import Ledger
from zebralog.store.tables import Table

pytestmark = pytest.mark.slow

FIRST, LAST = map(int, os.environ.get("ZEBRA_FUZZ_SEEDS", "0-7").split("-"))
SEEDS = sorted({*range(FIRST, LAST + 1), 13, 19, 23, 53})  # those have the rarest meetings of parts and searches


@pytest.fixture
def load(store, write, monkeypatch):
    def load(name, lines, **options):
        content = View(name, lines).content
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        return store.load(name if name == "-" else write(content, name), **options)

    return load


def _in_small_steps(monkeypatch):
    monkeypatch.setattr(inputs, "READ_BYTES", 20_000)
    monkeypatch.setattr(pipeline, "BLOCK_BYTES", 20_000)
    monkeypatch.setattr(pipeline, "COMMIT_BYTES", 40_000)
    monkeypatch.setattr(index, "PAGE_LINES", 400)
    monkeypatch.setattr(index, "_SHORT_RUN", 100)
    monkeypatch.setattr(rule, "LINES_AT_ONCE", 400)


class Crash(BaseException):
    pass


def _crash(*arguments, **options):
    raise Crash


@pytest.mark.parametrize("seed", exhaustive(SEEDS, [13]))
def test_every_request_is_stored_once(store, load, monkeypatch, seed):
    pick = random.Random(seed)
    servers = Servers(pick)
    if seed % 2:
        _in_small_steps(monkeypatch)
    for view in servers.history():
        if pick.random() < 0.2:
            with monkeypatch.context() as patched, suppress(Crash):
                patched.setattr(*pick.choice([(Ledger, "commit"), (Table, "commit"), (index.Index, "mark")]), _crash)
                load(view.name, view.lines)
        load(view.name, view.lines)
    assert stored_lines(store) == servers.requests()
    assert store.check().faults == []


def server(number, visitors=300, seconds=600):
    pick = random.Random(number)
    own = [
        line(pick.randrange(seconds), f"203.0.113.{number}", f"/{n}", pick.choice([200, 404])) for n in range(visitors)
    ]
    return in_time_order(probes(0, seconds), own)


def having(text, *logs):
    return [each for lines in logs for each in lines if text in each]


WEB1, WEB2, WEB3, WHOLE = server(1), server(2), server(3), log(0, 600)
TWICE = [line(100, url="/retry")]
LATE = [line(n - n % 7 * 20, url=f"/{n}") for n in range(200, 600)]  # logged at their end, timed by their start
POLLS = in_time_order([line(random.Random(n).randrange(900), url=f"/{n % 4}") for n in range(150)])
STEADY = [line(n, url=f"/{n % 100}") for n in range(600)]


@pytest.mark.parametrize("order", exhaustive([1, -1], [1]), ids=["", "reversed"])
@pytest.mark.parametrize(
    ("views", "truth"),
    [
        pytest.param([WEB1, WEB2], WEB1 + WEB2, id="two servers"),
        pytest.param([server(1, 1), server(2, 1)], server(1, 1) + server(2, 1), id="one visitor each"),
        pytest.param([WEB1, WEB2, sorted(WEB1 + WEB2), WEB3], WEB1 + WEB2 + WEB3, id="merged"),
        pytest.param([WEB1, WEB1 + WEB2[:400], WEB2], WEB1 + WEB2, id="merged while one was short"),
        pytest.param([WEB1, WEB2, WEB3, having(" 404 ", WEB1, WEB2, WEB3)], WEB1 + WEB2 + WEB3, id="grep of three"),
        pytest.param([having("0 HTTP", WHOLE), having("/1", WHOLE), WHOLE], WHOLE, id="two greps and their log"),
        pytest.param([WEB1, having("10.0.0.1", WEB1)], WEB1, id="grep of one prober"),
        pytest.param([WHOLE, WHOLE[300:301]], WHOLE, id="one line"),
        pytest.param([WHOLE[:302], WHOLE[300:]], WHOLE, id="windows"),
        pytest.param([LATE[:205], LATE[200:]], LATE, id="windows out of order"),
        pytest.param([POLLS[:90], POLLS[60:], sorted(POLLS)], POLLS, id="few callers"),
        pytest.param([STEADY, STEADY[:400] + TWICE + STEADY[401:]], STEADY + TWICE, id="all traffic is steady"),
        pytest.param(
            [log(0, 100) + TWICE, TWICE + log(101, 200)], log(0, 100) + TWICE * 2 + log(101, 200), id="rotation"
        ),
        pytest.param([WHOLE + TWICE * 2, TWICE * 3 + WHOLE], WHOLE + TWICE * 3, id="equal lines"),
    ],
)
def test_views_in_any_order(store, load, views, truth, order):
    summaries = [load(f"{at}.log" if at % 2 else "-", lines) for at, lines in enumerate(views[::order])]
    assert stored_lines(store) == sorted(truth)
    assert [each.read + each.known for each in summaries] == [len(lines) for lines in views[::order]]


SERVERS = [WEB1, WEB2, server(3, 0)]


@prepared
def three_servers(store, write):
    for number, lines in enumerate(SERVERS):
        store.load(write("".join(lines), f"web{number}/access.log"))


@pytest.mark.usefixtures("three_servers")
@pytest.mark.parametrize("text", ["/health", " 404 ", "GET"])
@pytest.mark.parametrize("prefix", ["", "logs/web{}/access.log:", "web{}.log.2.gz:17:"])
def test_grep_over_loaded_servers(load, text, prefix):
    found = [prefix.format(number) + each for number, lines in enumerate(SERVERS) for each in having(text, lines)]
    assert (load("-", found).loaded, load("-", having(text, WEB1)).loaded) == (0, 0)


@pytest.mark.parametrize("names", [("alpha.log", "beta.log"), ("-", "-")])
def test_a_standby_that_has_only_probes(store, load, names):
    load(names[0], server(2, 0)), load(names[1], WEB1)
    assert stored_lines(store) == sorted(WEB1 + server(2, 0))


def test_a_file_that_has_grown_is_judged_anew(store, load):
    load("access.log.1", log(0, 100) + TWICE)
    assert load("access.log", TWICE).loaded == 0
    assert load("access.log", TWICE + log(101, 110)).loaded == 10
    assert store.sql("SELECT line_number FROM web WHERE url = '/retry' ORDER BY 1").rows() == [(1,), (101,)]


def test_servers_that_are_wholly_idle(store, load):
    for number in range(3):
        notes = load(f"web{number}/access.log", probes(0, 30)).notes
        load(f"web{number}/access.log", probes(0, 60))
    assert (stored_lines(store), len(store.status().sources)) == (sorted(probes(0, 60) * 3), 3)
    assert "--as-copy" in notes[0]


def test_rejected_lines_of_a_copy(store, load):
    load("a.log", [*WHOLE, "junk\n"]), load("web2.log", [*WEB2, "junk\n"])
    summary = load("sorted.log", sorted([*WHOLE, "junk\n", "more junk\n"]))
    assert (summary.loaded, summary.rejected, summary.known, summary.tally.spans) == (0, 1, 601, {})
    assert store.sql("FROM rejects").height == 3


def test_a_decision_in_doubt_can_be_overruled_either_way(store, load):
    load("web1.log", WEB1)
    assert "--again --as-copy" in load("health.log", having("/health", WEB1)).notes[0]
    load("health.log", having("/health", WEB1), again=True, as_copy=True)
    assert stored_lines(store) == sorted(WEB1)

    idle = probes(0, 600, balancers=1)
    assert "--again --source" in load("web2.log", idle).notes[0]
    load("web2.log", idle, again=True, source="web2")
    assert (stored_lines(store), store.check().faults) == (sorted(WEB1 + idle), [])


def test_labels_from_the_path(store, write, tmp_path):
    for name in ("logs/web1/access.log", "logs/web2/access.log.1", "more/db-3.log"):
        write("".join(log(0, 5)), name)
    store.load(tmp_path / "logs/web1")
    store.load(tmp_path / "logs/{source}/access.log*", tmp_path / "m*/{source}.log", again=True)
    assert store.load(tmp_path / "logs/{source}").unchanged_files == 2
    counts = store.sql("SELECT source, count(*) FROM web GROUP BY 1 ORDER BY 1").rows()
    assert counts == [("db-3", 5), ("web1", 5), ("web2", 5)]
    with pytest.raises(UsageError, match="both give a label"):
        store.load(tmp_path / "logs/{source}", source="web1")


def test_a_label_from_the_path_does_not_double_a_file_that_had_none(store, write, tmp_path):
    store.load(write("".join(log(0, 5)), "logs/web1/access.log"))
    write("".join(log(5, 8)), "logs/web2/access.log")
    with pytest.raises(IncompleteLoadError) as raised:
        store.load(tmp_path / "logs/{source}")
    assert [problem.place for problem in raised.value.summary.problems] == [str(tmp_path / "logs/web1/access.log")]
    assert len(stored_lines(store)) == 8
    store.load(tmp_path / "logs/{source}", again=True)
    assert store.sql("SELECT source, count(*) FROM web GROUP BY 1 ORDER BY 1").rows() == [("web1", 5), ("web2", 3)]


@pytest.mark.parametrize("again", [False, True])
def test_a_missing_label_does_not_double_a_file(store, write, again):
    store.load(file := write("".join(log(0, 5))), source="web1")
    with pytest.raises(ZebraError, match="with the label web1"):
        store.load(file, again=again)
    assert len(stored_lines(store)) == 5


def test_again_mends_a_file_that_was_loaded_with_and_without_a_label(store, write):
    file = write("".join(log(0, 5)))
    store.load(file)
    assert "stored twice" in store.load(file, source="web1").notes[0]
    store.load(file, source="web1", again=True)
    assert store.sql("SELECT source, count(*) FROM web GROUP BY 1").rows() == [("web1", 5)]


def test_as_copy_says_that_a_loaded_file_needs_again(store, write):
    store.load(file := write("".join(log(0, 5))))
    assert "add --again" in store.load(file, as_copy=True).notes[0]


A, B, C = log(0, 40), log(40, 80), log(80, 120)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        pytest.param(("web1/access.log", WEB1), ("web2/access.log", WEB2), id="another server"),
        pytest.param(("-", A + B), ("-", B + C), id="a daily zcat, after the oldest file has gone"),
        pytest.param(("access.log", A), ("access.log", B), id="yesterday's log at that path"),
        pytest.param(("all.log", A + B + C), ("b.log", B), id="a part"),
        pytest.param(("b.log", B), ("all.log", A + B + C), id="the whole"),
    ],
)
def test_again_changes_no_count(store, load, first, second):
    load(*first), load(*second)
    before = stored_lines(store)
    load(*second, again=True)
    assert (stored_lines(store), store.check().faults) == (before, [])


def test_again_refuses_a_file_that_was_trimmed(store, load):
    load("a.log", A + B)
    with pytest.raises(ZebraError, match="would lose 40 lines"):
        load("a.log", B + C, again=True)
    assert stored_lines(store) == sorted(A + B)


def test_again_keeps_the_lines_that_an_edit_took_out_if_another_file_has_them(store, load):
    load("a.log", A + B + C), load("b.log", B[:5])
    assert load("a.log", A + C, again=True).replaced == 120
    assert (stored_lines(store), store.check().faults) == (sorted(A + B[:5] + C), [])
