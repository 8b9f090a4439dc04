"""Error logs: their formats, entries of several lines, patterns, and what is kept private."""

import json
import random
import uuid
from itertools import product

import pytest
from support.logs import rows, web_line
from support.parsing import read
from support.tiers import exhaustive
from support.web_formats import WRAPPINGS

from zebralog import IncompleteLoadError
from zebralog.core.settings import Settings
from zebralog.datasets import built_in
from zebralog.datasets.error_log.formats import declared_format
from zebralog.datasets.generic.formats import check

pytestmark = pytest.mark.slow

DECLARED = built_in("error_log")
START = "2025/03/12 09:15:00 [error] 7#7: *1 "
CONTEXT = ', client: 192.0.2.7, server: _, request: "GET /a?token=hunter2 HTTP/1.1", upstream: "fastcgi://unix:/run/php.sock:"'
PHP = [
    f'{START}FastCGI sent in stderr: "PHP message: PHP Fatal error: Uncaught PDOException in /srv/db.php:7',
    "Stack trace:",
    "#0 /srv/db.php(7): PDO->__construct('mysql:host=db', 'root', 'hunter2')",
    "#1 {main}",
    f'  thrown in /srv/db.php on line 7" while reading response header from upstream{CONTEXT}',
]
TEMPLATES = [
    'open() "/srv/{path}" failed (2: No such file or directory)',
    'open() "/srv/{path}" failed (13: Permission denied)',
    "AH01630: client denied by server configuration: /srv/{path}",
    "AH01631: client denied by server configuration: /srv/{path}",
    "limiting requests, excess: {number}.{number} by zone",
    "dial tcp {address}:{number}: i/o timeout after {number}ms",
    "order {id} of user_{number} was not found",
    "call to Cart::add() failed",
    "call to Cart::fee() failed",
    'unknown directive "gzip"',
    'unknown directive "root"',
]


@pytest.mark.parametrize("name", DECLARED.formats)
def test_samples(name):
    check(declared_format(DECLARED, name, Settings(timezone="UTC"), "utf-8"), DECLARED.formats[name])
    for wrapping in ("bare", "Docker", "syslog"):
        found = read([WRAPPINGS[wrapping](sample.line) for sample in DECLARED.formats[name].samples])
        assert (found.format, found.frame.height) == (name, len(DECLARED.formats[name].samples))


def test_a_stack_trace_is_one_entry(store, write):
    summary = store.load(write(["stray", *PHP, "", f"{START}next", "2025/03/12 09:15:01 cut", "after the cut"]))
    assert (summary.read, summary.loaded, summary.rejected) == (10, 2, 3)
    (message, *others), _ = rows(store, "message, ip, path, upstream_server, line_number", "error_log")
    assert message.splitlines()[1:3] == ["Stack trace:", "#0 /srv/db.php(7): PDO->__construct(*)"]
    assert others == ["192.0.2.7", "/a", "unix:/run/php.sock", 2]
    assert "hunter2" not in str(store.sql("FROM error_log").rows())


def test_an_entry_stays_whole_at_the_end_of_a_block(store, write, monkeypatch):
    monkeypatch.setattr("zebralog.ingest.pipeline.BLOCK_LINES", 7)
    assert store.load(write([f"{line}  " for line in PHP] * 4)).rejected == 0
    assert rows(store, "ip, message[-8:]", "error_log") == [("192.0.2.7", "upstream")] * 4


@pytest.mark.parametrize("wrapping", ["bare", "Docker", "syslog"])
def test_an_entry_among_access_lines_stays_whole(store, write, monkeypatch, wrapping):
    monkeypatch.setattr("zebralog.ingest.pipeline.BLOCK_LINES", 7)
    lines = [line for turn in range(4) for line in [*(web_line(f"/{turn}/{n}") for n in range(10)), *PHP]]
    summary = store.load(write([WRAPPINGS[wrapping](line) for line in lines]))
    assert (summary.loaded, summary.rejected) == (44, 0)
    assert rows(store, "ip, message[-8:]", "error_log") == [("192.0.2.7", "upstream")] * 4


def test_messages_of_one_template_have_one_pattern(store, write):
    pick = random.Random(1)

    def filled(template):
        groups = [f"{pick.randrange(1 << 16):x}" for _ in range(3)]
        return template.format(
            path=pick.choice(["a.png", "b/c", f"{pick.randrange(99)}.php"]),
            number=pick.randrange(10 ** pick.randint(1, 9)),
            address=pick.choice([f"10.0.{pick.randrange(256)}.9", "[::1]", "[2001:{}:{}::{}]".format(*groups)]),
            id=pick.choice([uuid.UUID(bytes=pick.randbytes(16)), pick.randbytes(8).hex(), pick.randrange(10**6)]),
        )

    templates = pick.choices(TEMPLATES, k=500)
    store.load(write([START + filled(template) for template in templates]))
    patterns = [pattern for (pattern,) in rows(store, "pattern", "error_log")]
    assert len(set(patterns)) == len({*zip(templates, patterns, strict=True)}) == len(TEMPLATES), set(patterns)


def test_anonymizing_and_forgetting(store, write, zebra):
    theirs = f"{START}192.0.2.7 was refused{CONTEXT}"
    assert zebra("load", write([theirs], "a.log"), "--anonymize").code == 0
    assert "192.0.2.7" not in str(store.sql("FROM error_log").rows())
    store.load(write([theirs.replace("09:15", "09:16")], "b.log"))
    assert zebra("forget", "--where", "ip=192.0.2.7", "--yes").code == 0
    store.load(write([theirs.replace("09:15", "09:17")], "c.log"))
    assert rows(store, "ip", "error_log") == [("192.0.2.0",)]


@pytest.mark.parametrize(
    ("wrapping", "requests"), exhaustive(product(["bare", "Docker"], [1, 30]), usual=[("bare", 1), ("Docker", 30)])
)
def test_one_stream_fills_both_datasets(store, write, zebra, wrapping, requests):
    lines = [*PHP, *(web_line(f"/{n}?token=hunter2") for n in range(requests)), "stray", *[f"{START}a{CONTEXT}"] * 3]
    file = write([WRAPPINGS[wrapping](line) for line in lines])
    for again in ([], ["--again"]):
        assert zebra("load", file, "--anonymize", *again).code == 0
        web, errors, rejects = (
            store.sql(f"FROM {view} ORDER BY line_number") for view in ("web", "error_log", "rejects")
        )
        assert [*web["line_number"]] == [6 + n for n in range(requests)]
        assert [*errors["line_number"]] == [1, *(requests + n for n in (7, 8, 9))]
        assert [*rejects["line_number"]] == [requests + 6]
    stored = str([web.rows(), errors.rows()])
    assert not [secret for secret in ("hunter2", "192.0.2.7", "192.0.2.1") if secret in stored]


@pytest.mark.parametrize("requests", [1, 30])
def test_caddys_one_log(store, write, requests):
    errors = [sample.line for sample in DECLARED.formats["caddy-error"].samples]
    access = errors[0].replace("http.log.error", "http.log.access")
    assert store.load(write([*errors, *[access] * requests])).rejected == 0
    assert rows(store, "status", "web") == [(502,)] * requests
    assert rows(store, "module", "error_log") == [("http.log.error",), ("tls.obtain",)]


def test_another_programs_json_is_not_taken_for_caddys(store, write):
    with pytest.raises(IncompleteLoadError):
        store.load(write([json.dumps({"level": "error", "ts": 1741770900.25, "logger": "orders", "msg": "gone"})]))
