"""What is sent to a real Apache comes back from its logs."""

import os
from datetime import UTC, datetime, timedelta

import pytest
from support.logs import rows
from support.parsing import read
from support.servers import free_port
from support.web_servers import is_listening, running, send, wait_for_lines

pytestmark = pytest.mark.slow

COMMON = r"%h %l %u %t \"%r\" %>s %O"
HEADERS = r"\"%{Referer}i\" \"%{User-Agent}i\""
# As Debian defines them
FORMATS = {"common": COMMON, "combined": f"{COMMON} {HEADERS}", "vhost": f"%v:%p {COMMON} {HEADERS}"}
# URL, referrer, agent, status
SENT = [
    ("/plain", "https://example.com/", "Shop/2.1", 204),
    ('/a"b\\c?d=|e', 'https://example.com/?q="x" "y"', 'Slate 8" \\x41 \\', 204),
    ("/中文?词=%D4%CB", "https://例子.example/😀", "浏览器\t1.0 [01/Jan/2020:00:00:00 +0000]", 204),
    ("/" + "long" * 1500, '" 500 0 "-" "-', "Shop/2.1", 204),
    ("/private/7", "https://example.com/from", "Shop/2.1", 403),
    ("/private/8", "https://example.com/from", "Shop/2.1", 403),
]


@pytest.fixture(scope="module")
def served(program, tmp_path_factory):
    """The folder of the logs, when the first request was sent, and the size of each answer."""
    folder, port = tmp_path_factory.mktemp("apache"), free_port()
    modules = ("mpm_prefork", "authz_core", "alias")
    settings = [
        *(f"LoadModule {name}_module /usr/lib/apache2/modules/mod_{name}.so" for name in modules),
        *(f'CustomLog {name}.log "{text}"' for name, text in FORMATS.items()),
        f"Listen 127.0.0.1:{port}",
        "ServerName shop.example",
        "User nobody",
        "Group nogroup",
        "PidFile pid",
        "DefaultRuntimeDir .",
        "DocumentRoot /usr/lib/apache2",
        "ErrorLog error.log",
        "RedirectMatch 204 ^/(?!private)",
        "<Location /private>\nRequire all denied\n</Location>\n",
    ]
    (folder / "httpd.conf").write_text("\n".join(settings))
    command = [program("apache2"), "-X", "-d", folder, "-f", "httpd.conf"]
    with running(command, lambda: is_listening(port), env=os.environ | {"TZ": "Asia/Shanghai"}):
        start = datetime.now(UTC).replace(microsecond=0)
        sizes = [
            len(send(port, f"GET {url} HTTP/1.0\r\nReferer: {referrer}\r\nUser-Agent: {agent}\r\n\r\n".encode()))
            for url, referrer, agent, _ in SENT
        ]
        for name in FORMATS:
            wait_for_lines(folder / f"{name}.log", len(SENT))
    return folder, start, sizes


@pytest.mark.parametrize("name", FORMATS)
def test_what_was_sent_is_read_back(served, name):
    folder, start, sizes = served
    found = read((folder / f"{name}.log").read_bytes())
    assert found.format == name
    host = "shop.example" if name == "vhost" else None
    assert found.rows("ip, host, url, status, bytes, referrer, user_agent") == [
        ("127.0.0.1", host, url, status, size, *((None, None) if name == "common" else (referrer, agent)))
        for (url, referrer, agent, status), size in zip(SENT, sizes, strict=True)
    ]
    assert all(start <= time < start + timedelta(minutes=5) for (time,) in found.rows("time"))


def test_the_error_log_is_read_back(store, served):
    folder, start, _ = served
    summary = store.load(folder / "error.log", timezone="Asia/Shanghai")
    assert (summary.formats, summary.rejected) == ({"apache-error": 1}, 0)
    errors = "(FROM error_log WHERE level = 'error')"
    assert rows(store, "ip, module, referrer, message LIKE '%client denied%/private'", errors) == [
        ("127.0.0.1", "authz_core", referrer, True) for _, referrer, _, status in SENT if status == 403
    ]
    assert len(set(rows(store, "pattern", errors))) == 1
    assert all(start <= time < start + timedelta(minutes=5) for (time,) in rows(store, "time", errors))
