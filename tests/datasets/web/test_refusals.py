"""A log that fits no format is refused with a --log-format that reads it, or with the reason why there is none."""

import re
import shlex
from datetime import UTC, datetime

import pytest
from support.parsing import read

from zebralog import ZebraError

REQUESTS = [
    {"second": 10, "ip": "192.0.2.7", "method": "GET", "path": "/a", "status": 200, "bytes": 5120, "took": "41.5µs"},
    {"second": 11, "ip": "::1", "method": "DELETE", "path": "/b/c", "status": 404, "bytes": 19, "took": "1.204ms"},
    {"second": 12, "ip": "198.51.100.200", "method": "POST", "path": "/", "status": 500, "bytes": 77, "took": "2.1s"},
]
SPLUNK = (
    'site="example.com" dest_port="443" dest_ip="10.0.0.9" src="{ip}" user="-" time_local="13/Mar/2025:10:15:{second}'
    ' +0000" protocol="HTTP/1.1" status="{status}" bytes_out="{bytes}" bytes_in="310" http_referer="-"'
    ' http_user_agent="curl/8.5.0" uri_query="-" uri_path="{path}" http_method="{method}" cookie="id=hunter2"'
)


def refusal(lines):
    with pytest.raises(ZebraError, match="unknown format") as caught:
        read(lines)
    return str(caught.value)


@pytest.mark.parametrize(
    ("design", "closest"),
    [
        pytest.param('[13/Mar/2025 10:15:{second}] "{method} {path} HTTP/1.1" {status} {bytes}', "common", id="Django"),
        pytest.param(
            '[GIN] 2025/03/13 - 10:15:{second} | {status} | {took:>13} | {ip:>15} | {method:<7}  "{path}"',
            "common",
            id="Gin",
        ),
        pytest.param(SPLUNK, "combined", id="Splunk"),
        ('{ip} [Thu, 13 Mar 2025 10:15:{second} GMT] "{method} {path} HTTP/1.1" {status} {bytes}', "common"),
        ("13-Mar-2025 11:15:{second} +0100 {ip} {method} {path} {status} {bytes}", "common"),
        ("2025-03-13T10:15:{second}Z {method} {path} {status} {bytes}", "common"),
    ],
)
def test_the_proposal_reads_the_log(design, closest):
    lines = ["Starting the server", *(design.format(**request) for request in REQUESTS)]
    said = refusal(lines)
    assert f"the closest is {closest}," in said
    found = read(lines, log_format=shlex.split(re.search("--log-format ('.*)", said)[1])[0])
    columns = [name for name in ("ip", "method", "path", "status", "bytes") if "{" + name in design]
    assert sorted(found.frame.select("time", *columns).rows()) == [
        (datetime(2025, 3, 13, 10, 15, each["second"], tzinfo=UTC), *(each[name] for name in columns))
        for each in REQUESTS
    ]
    assert "hunter2" not in said + str(found.frame.rows())


@pytest.mark.parametrize(
    ("design", "cause"),
    [
        ("{ip} - {method} {path} HTTP/1.1 {status} {bytes} - 1.234 ms", "common, but its lines have no time"),
        ("{method} {path} {status} {bytes} - 1.234 ms", "common, but its lines have no time"),
        ("10:15:{second} {ip} {method} {path} {status}", "no field is clearly a day and a time"),
        ("03/04/2025 10:15:{second} {ip} {method} {path} {status}", "its time cannot be read without a pattern"),
        ('{{"at": {second}, "how": "{method}", "what": "{path}"}}', "the closest is nginx-json"),
        ("job {second} is done", "none is close"),
    ],
)
def test_no_proposal_is_better_than_a_wrong_one(design, cause):
    said = refusal([design.format(**request) for request in REQUESTS])
    assert (cause in said, "--log-format '" in said) == (True, False), said
