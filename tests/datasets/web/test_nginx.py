"""What is sent to a real nginx comes back from its logs."""

import pytest
from support.logs import rows
from support.parsing import read
from support.servers import free_port
from support.web_servers import running_nginx, send, wait_for_lines

pytestmark = pytest.mark.slow

CUSTOM = """log_format custom '$time_iso8601|$remote_addr|"$request"|$status|'
    '"$http_referer"|"$http_user_agent"|$request_time|"$http_x_trace"|"$remote_user"';"""
JSON = """log_format json escape=json '{"time_local":"$time_local","remote_addr":"$remote_addr",'
    '"remote_user":"$remote_user","request":"$request","status":$status,'
    '"http_referer":"$http_referer","http_user_agent":"$http_user_agent"}';"""
# URL, referrer, agent
SENT = [
    ("/plain", "https://example.com/", "Shop/2.1"),
    ('/a"b\\c?d=|e', 'https://example.com/?q="x" "y"', 'Slate 8" \\x41 \\'),
    ("/中文?词=%D4%CB", "https://例子.example/😀", "浏览器\t1.0 [01/Jan/2020:00:00:00 +0000]"),
    ("/" + "long" * 1500, '" 500 0 "-" "-', '","status":500,"x":"'),
    ("/ctrl", "\x01\x1b[2J", "=cmd()\x7f"),
]
FAILING = ["/api/orders/7?a=1", "/api/orders/8", "/gone.png", "/中文"]
NOISE = b"\x16\x03\x01\xff"


@pytest.fixture(scope="module")
def logs(program, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("nginx"), free_port()
    (folder / "shop").mkdir()
    http = f"""{CUSTOM} {JSON}
        access_log {folder}/default.log; access_log {folder}/custom.log custom; access_log {folder}/json.log json;
        server {{ listen 127.0.0.1:{port}; return 204; }}
        server {{ listen 127.0.0.1:{port}; server_name shop.example; root {folder}/absent;
            access_log {folder}/shop/access.log; error_log {folder}/shop/error.log;
            location /api/ {{ proxy_pass http://unix:{folder}/absent.sock; }} }}"""
    requests = [
        f"GET {url} HTTP/1.0\r\nReferer: {referrer}\r\nUser-Agent: {agent}\r\nX-Trace: {agent}\r\n"
        "Authorization: Basic TWVpICJMaW4iOng=\r\n\r\n".encode()
        for url, referrer, agent in SENT
    ]
    failing = [f"GET {url} HTTP/1.0\r\nHost: shop.example\r\n\r\n".encode() for url in FAILING]
    with running_nginx(program, folder, http):
        for request in [*failing, *requests, NOISE + b"\r\n\r\n"]:
            send(port, request)
        wait_for_lines(folder / "json.log", len(requests) + 1)
    return folder


@pytest.mark.parametrize(
    ("name", "log_format"), [("default", None), ("custom", CUSTOM), ("json", None), ("json", JSON)]
)
def test_what_was_sent_is_read_back(logs, name, log_format):
    found = read((logs / f"{name}.log").read_bytes(), log_format=log_format)
    expected = [("127.0.0.1", 'Mei "Lin"', *sent, 204, None) for sent in SENT]
    expected.append(("127.0.0.1", None, None, None, None, 400, NOISE.decode(errors="backslashreplace")))
    assert found.rows("ip, user, url, referrer, user_agent, status, bad_request") == expected
    if name == "custom":
        assert found.rows("http_x_trace")[:-1] == [(agent,) for _, _, agent in SENT]


def test_the_error_log_is_read_beside_the_access_log(store, logs):
    summary = store.load(logs / "shop")
    assert (summary.formats, summary.rejected) == ({"combined": 1, "nginx-error": 1}, 0)
    assert rows(store, "url, status", "web") == [*zip(FAILING, [502, 502, 404, 404], strict=True)]
    assert rows(store, "url, ip, host", "error_log") == [(url, "127.0.0.1", "shop.example") for url in FAILING]
    assert sorted(store.report("error_log", "patterns", measures="errors")["errors"]) == [2, 2]
    assert store.report("error_log", "upstreams").rows() == [(f"unix:{logs}/absent.sock", 2, 2, 1)]
