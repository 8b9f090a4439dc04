"""Damaged copies of good input: nothing crashes, and every line is accounted for.

For a longer search, set ZEBRA_FUZZ_SEEDS to a range such as 1-50.
"""

import json
import os
import random
from contextlib import suppress

import pytest
from support.captures import ORDER, json_line, message
from support.damage import damaged
from support.logs import web_line, xdr_fields, xdr_line
from support.tiers import exhaustive
from support.track import record
from support.web_formats import DECLARATIONS, WRAPPINGS

from zebralog import Lake, UsageError, ZebraError
from zebralog.core.settings import Settings
from zebralog.datasets.web.formats import pasted_format
from zebralog.native.columns import is_utf8

pytestmark = pytest.mark.slow

FIRST, LAST = map(int, os.environ.get("ZEBRA_FUZZ_SEEDS", "0-0").split("-"))
LOG_FORMATS = [
    (
        '$remote_addr [$time_local] "$request" $status $request_time $a',
        '::1 [03/Mar/2025:10:15:00 +0100] "GET /" 200 1 x',
    ),
    ("log_format a escape=json '$msec ' '${host}$uri$is_args$args';", "1741000000.1 a.com/x?y"),
    (r'LogFormat "%h %{%d/%b/%Y %T}t.%{msec_frac}t \"%{X-A}i\" %>s %D" a', '::1 03/Mar/2025 10:15:00.123 "x" 200 5'),
]


@pytest.fixture(params=range(FIRST, LAST + 1))
def pick(request):
    return random.Random(request.param)


def check_load(store, write, pick, samples, each, **options):
    """A sample is a header, if any, and a line. Each becomes a file that starts well, so that it is detected."""
    files, count = [], 0
    for number, sample in enumerate(samples):
        *header, line = sample.split("\n")
        lines = [text.encode() for text in header + [line] * each] + [damaged(pick, line) for _ in range(each)]
        files.append(write(b"\n".join([*lines, b""]), f"{number}.log"))
        count += len(lines)
    summary = store.load(files, **options)
    assert summary.loaded + summary.rejected + summary.skipped + summary.known == count
    (dataset,) = summary.tally.loaded
    assert (store.sql(f"FROM {dataset}").height, store.sql("FROM rejects").height) == (summary.loaded, summary.rejected)


def test_xdr(store, write, pick):
    samples = [xdr_line(uri="/a|b", user_agent="Shop/2.1"), *(mark.join(xdr_fields()) for mark in "|,\t")]
    check_load(store, write, pick, samples, 300)


@pytest.mark.parametrize("is_wrapped", exhaustive([False, True], usual=[False]))
def test_web(store, write, pick, is_wrapped):
    """Every format, bare or in some wrapper."""
    wrappings, samples = list(WRAPPINGS.values()), []
    for declared in DECLARATIONS.values():
        line = pick.choice(declared["samples"])["line"]
        samples.append(pick.choice(wrappings[1:])(line) if is_wrapped and declared["shape"]["kind"] != "w3c" else line)
    check_load(store, write, pick, samples, 100, anonymize=pick.random() < 0.5)


def test_wrappers(store, write, pick):
    check_load(
        store, write, pick, [wrap(web_line(f"/{n}")) for n, wrap in enumerate(WRAPPINGS.values())], 100, anonymize=True
    )


def test_track(store, write, pick):
    check_load(store, write, pick, [record(), record("\t", 36)], 300)


def test_captures(store, write, pick):
    store.rules.import_("airline")
    order = "/ita/intl/zh/order?a=1", json.dumps(ORDER)
    check_load(store, write, pick, [line(*order, http_cookie="JSESSIONID=a") for line in (message, json_line)], 300)


def test_log_formats(pick):
    for text, line in LOG_FORMATS * 30:
        with suppress(UsageError):
            format = pasted_format(damaged(pick, text).decode(errors="surrogateescape"), Settings(), "utf-8")
            if parser := format.fit([line])[1]:
                parsed = parser.parse([f"{line}\nnoise\n".encode()])
                assert parsed.rows.height + parsed.rejects.height + sum(parsed.skipped.values()) == 2


def test_lake(write, tmp_path, pick):
    lines = [damaged(pick, f"1996-08-20|156{'é' * pick.choice([0, 20, 1100])}6|x") for _ in range(600)]
    write(b"\n".join([b"a|b|c"] * 200 + lines), "lake/t/k=1/part")
    lake = Lake(tmp_path / "lake", delimiter="|", header=False, quote="")
    queries = ["t column0 > '1996' column1 ANY_LIKE ['156%6','%é_']", "t \"k\" != 'it''s' column2 NONE_LIKE ['_\\%%']"]
    matching = sum(line.startswith(b"1996-08-20|156") for line in lines)
    assert lake.count("t column0 = '1996-08-20' column1 ANY_LIKE ['156%']") == matching
    refused = 0
    for query in queries * 150:
        try:
            lake.count(damaged(pick, query).decode(errors="surrogateescape"))
        except ZebraError:  # anything else is a crash
            refused += 1
    assert 0 < refused < 300
    assert lake.count("t column0 = 'a' column1 ALL_LIKE ['_']") == 200


def test_the_kernel_knows_utf8_as_python_does(pick):
    edges = b"\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc1\xc2\xdf\xe0\xe1\xed\xef\xf0\xf1\xf4\xf5\xff"
    for _ in range(30_000):
        data = b"a" * pick.randrange(70) + bytes(pick.choices(edges, k=pick.randrange(5))) + b"a" * pick.choice([0, 40])
        assert is_utf8(data) == (data.decode(errors="ignore").encode() == data)
