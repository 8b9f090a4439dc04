"""What is sent through a real HAProxy to nginx comes back from HAProxy's log, and from what rsyslog wrote for both."""

import os
import socket
from datetime import UTC, datetime, timedelta

import pytest
from support.parsing import read
from support.servers import free_port
from support.web_servers import is_listening, running, running_nginx, send, wait_for_lines

pytestmark = pytest.mark.slow

TEMPLATES = ["TraditionalFileFormat", "FileFormat", "SyslogProtocol23Format"]
# URL, agent, status
SENT = [
    ("/plain", "Shop/2.1", 200),
    ('/a"b\\c?d=|e}', 'Slate 8" {\\x41} #22', 200),
    ("/中文?词=%D4%CB", "浏览器\t1.0", 200),
    ("/gone", "Shop/2.1", 404),
    ("http://shop.example/whole?a=1", "Shop/2.1", 200),
]
URLS = [url.removeprefix("http://shop.example") for url, _, _ in SENT]


def running_rsyslog(program, folder, port):
    outputs = (
        f'if $programname == "{name}" and $syslogseverity == 6 then '
        f'action(type="omfile" file="{folder}/{name}-{template}.log" template="RSYSLOG_{template}")\n'
        for name in ("nginx", "haproxy")
        for template in TEMPLATES
    )
    (folder / "rsyslog.conf").write_text(
        f"""global(workDirectory="{folder}" net.enableDNS="off")
        module(load="imudp") input(type="imudp" address="127.0.0.1" port="{port}")
        if $programname == "probe" then action(type="omfile" file="{folder}/ready")
        {"".join(outputs)}"""
    )

    def is_ready():
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.sendto(b"<14>Mar  3 10:15:00 here probe: ready", ("127.0.0.1", port))
        return (folder / "ready").exists()

    return running([program("rsyslogd"), "-n", "-f", folder / "rsyslog.conf", "-i", folder / "rsyslog.pid"], is_ready)


@pytest.fixture(scope="module")
def served(program, tmp_path_factory):
    """The folder of the logs, when the first request was sent, and each answer."""
    folder, front, back = tmp_path_factory.mktemp("haproxy"), free_port(), free_port()
    syslog = free_port(socket.SOCK_DGRAM)
    (folder / "haproxy.cfg").write_text(
        f"""global
            maxconn 20
        defaults
            mode http
            timeout connect 10s
            timeout client 10s
            timeout server 10s
        frontend web
            bind 127.0.0.1:{front}
            log stdout format raw local0 info
            log 127.0.0.1:{syslog} local0 info
            option httplog
            option dontlognull
            option accept-invalid-http-request
            capture request header User-Agent len 100
            default_backend shop
        backend shop
            server s1 127.0.0.1:{back}
        """.rstrip(" ")
    )
    http = f"""access_log syslog:server=127.0.0.1:{syslog};
        server {{ listen 127.0.0.1:{back}; location / {{ return 200 hello; }} location /gone {{ return 404; }} }}"""
    haproxy, in_utc = [program("haproxy"), "-db", "-f", folder / "haproxy.cfg"], os.environ | {"TZ": "UTC"}
    with (
        (folder / "haproxy-direct.log").open("wb") as direct,
        running_rsyslog(program, folder, syslog),
        running_nginx(program, folder, http),
        running(haproxy, lambda: is_listening(front), stdout=direct, env=in_utc),
    ):
        start, answers = datetime.now(UTC).replace(microsecond=0), []
        for url, agent, _ in SENT:
            answers.append(send(front, f"GET {url} HTTP/1.0\r\nUser-Agent: {agent}\r\n\r\n".encode()))
            for name in ("haproxy-direct", *(f"{name}-{each}" for name in ("nginx", "haproxy") for each in TEMPLATES)):
                wait_for_lines(folder / f"{name}.log", len(answers))
    return folder, start, answers


@pytest.mark.parametrize("way", ["direct", *TEMPLATES])
def test_haproxy(served, way):
    folder, start, answers = served
    found = read((folder / f"haproxy-{way}.log").read_bytes())
    assert found.format == "haproxy"
    assert found.rows("ip, frontend, backend, url, status") == [
        ("127.0.0.1", "web", "shop/s1", url, status) for url, (_, _, status) in zip(URLS, SENT, strict=True)
    ]
    assert found.rows("host") == [(None,)] * 4 + [("shop.example",)]
    for (size,), answer in zip(found.rows("bytes"), answers, strict=True):  # it counts most of the headers
        assert len(answer.partition(b"\r\n\r\n")[2]) < size <= len(answer)
    assert all(start <= time < start + timedelta(minutes=5) for (time,) in found.rows("time"))


@pytest.mark.parametrize("template", TEMPLATES)
def test_nginx_through_rsyslog(served, template):
    folder, start, answers = served
    found = read((folder / f"nginx-{template}.log").read_bytes())
    assert found.format == "combined"
    assert found.rows("ip, user, host, url, user_agent, status, bytes") == [
        ("127.0.0.1", None, None, *sent, len(answer.partition(b"\r\n\r\n")[2]))
        for sent, answer in zip(SENT, answers, strict=True)
    ]
    assert all(start <= time < start + timedelta(minutes=5) for (time,) in found.rows("time"))
