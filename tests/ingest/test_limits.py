"""Input of an extreme shape must not need extreme memory."""

import tracemalloc
from contextlib import nullcontext

import polars as pl
import pytest
from support.logs import rejects, requests, stored

from zebralog import IncompleteLoadError, Lake, ZebraError
from zebralog.datasets.web import fitting
from zebralog.enrich import memo
from zebralog.ingest import pipeline

pytestmark = pytest.mark.slow


def test_short_lines_are_parsed_a_block_at_a_time(store, write, monkeypatch):
    sizes, stage_block = [], pipeline.stage_block

    def measured(pieces, target):
        sizes.append(sum(len(piece.line_numbers) for piece in pieces))
        return stage_block(pieces, target)

    monkeypatch.setattr(pipeline, "stage_block", measured)
    store.load(write(requests(2) + b"\n" * 300_000 + b"x\n" + requests(2, 3)))
    assert max(sizes) <= pipeline.BLOCK_LINES
    assert (stored(store), rejects(store, "line_number")) == ([0, 1, 2], [(300_003,)])


@pytest.mark.parametrize("filling", [b"a", b"\xd6", "中".encode(), b"|", b"a "])
def test_a_block_is_bounded_as_text_and_as_fields(store, write, monkeypatch, filling):
    blocks, stage_block = [], pipeline.stage_block

    def measured(pieces, target):
        blocks.append(b"".join(piece.data for piece in pieces).decode(errors="backslashreplace").encode())
        return stage_block(pieces, target)

    monkeypatch.setattr(pipeline, "stage_block", measured)
    monkeypatch.setattr(pipeline, "BLOCK_BYTES", 100_000)
    store.load(write(requests(2) + (b"x" + filling * 2000 + b"\n") * 100 + requests(2, 3)))
    assert max(map(len, blocks)) <= 110_000  # weights come from samples
    assert max(block.count(b"|") + block.count(b" ") for block in blocks) <= 22_000
    assert (stored(store), sorted(rejects(store, "line_number"))) == ([0, 1, 2], [(n,) for n in range(3, 103)])


def test_detection_reads_a_bounded_sample(store, write, monkeypatch):
    sizes, unwrapped = [], fitting._unwrapped
    monkeypatch.setattr(fitting, "_unwrapped", lambda sample: sizes.append(sum(map(len, sample))) or unwrapped(sample))
    store.load(write((b"x" * 900_000 + b"\n") * 5 + requests(2)))
    assert sizes[0] <= 2 << 20
    assert stored(store) == [0, 1]


@pytest.mark.parametrize("among", [0, 1])
def test_all_lines_are_tried_only_if_a_format_may_fit_some(store, write, monkeypatch, among):
    sizes, unwrapped = [], fitting._unwrapped
    monkeypatch.setattr(fitting, "_unwrapped", lambda sample: sizes.append(len(sample)) or unwrapped(sample))
    noise = b"".join(b"10:15:00 [job-%d] done%s\n" % (n, b", x" * (n % 90)) for n in range(1001))
    with nullcontext() if among else pytest.raises(IncompleteLoadError, match="unknown format"):
        assert store.load(write(noise[:50_000] + b"\n" + requests(among) + noise)).loaded == 1
    assert (max(sizes) > 200) == among


def test_a_memo_forgets_long_values(monkeypatch):
    monkeypatch.setattr(memo, "MOST_BYTES", 10_000)
    asked = []
    lengths = memo.Memo(lambda keys: asked.extend(keys) or keys.str.len_bytes().to_frame("length"), limit=1000)
    for value in ("a", "a", "b" * 20_000, "a"):
        assert lengths(pl.Series([value])).item() == len(value)
    assert asked.count("a") == 2


def test_a_lake_row_of_millions_of_fields(write, tmp_path):
    write(b"a|b\n" * 50 + b"c|d" + b"|" * 2_000_000 + b"\n", "lake/t/part")
    lake, query = Lake(tmp_path / "lake"), "t column0 = 'c' column1 ALL_LIKE ['d']"
    lake.rows(query)  # its imports are not to be measured
    tracemalloc.start()
    found = Lake(tmp_path / "lake").count(query), lake.rows(query).row(0)[:2]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == (1, ("c", "d"))
    assert peak < 30e6


@pytest.mark.parametrize(
    ("text", "cause"), [("#" * (9 << 20), "over 8 MiB"), ("a = " + "[" * 5000, "not valid TOML")], ids=["size", "depth"]
)
def test_extreme_settings(store, write, text, cause):
    (store.path / "zebra.toml").write_text(text)
    with pytest.raises(ZebraError, match=cause):
        store.load(write(requests(1)))
