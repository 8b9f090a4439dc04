import json
import random

import polars as pl
import pytest
from support.logs import web_line
from support.parsing import read
from support.web_formats import DECLARATIONS, WRAPPINGS

from zebralog.formats.wrappers import rejoined, unwrappings

TIME = "2025-03-03T10:15:02Z"
filebeat, docker, cri, syslog, grep = (WRAPPINGS[name] for name in ("Filebeat", "Docker", "CRI", "syslog", "grep"))


def vector(line):
    return json.dumps({"file": "/var/log/a.log", "host": "web1", "message": line, "timestamp": TIME})


def fluent_bit(line):
    return json.dumps({"date": 1740996902.5, "log": line})


AROUND_ANY_LINE = [
    lambda line: f"<190>1 {TIME} web1 nginx - - -  {line}",
    lambda line: f"<190>1 {TIME} web1 nginx - - - \ufeff{line}",
    lambda line: f"312 <190>1 {TIME} web1 nginx - - - {line}",
    lambda line: f" {line}",
    lambda line: syslog(f" {line}"),
    vector,
    fluent_bit,
    lambda line: json.dumps({"MESSAGE": line, "_PID": "7"}),
    lambda line: f"tail.0: [1740996902.500000000, {fluent_bit(line)}]",
    lambda line: f"{TIME}\tnginx.access\t{vector(line)}",
    lambda line: filebeat(docker(line)),
    lambda line: filebeat(syslog(line)),
    lambda line: fluent_bit(cri(line)),
    lambda line: vector(filebeat(cri(line))),
    lambda line: docker(syslog(line)),
    lambda line: grep(docker(line)),
]
AROUND_JSON = [
    lambda line: syslog(f"@cee: {line}"),
    lambda line: json.dumps({"@timestamp": TIME, "json": json.loads(line)}),
    lambda line: vector(json.loads(line)),
]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "wrappings"), [("combined", AROUND_ANY_LINE), ("caddy", AROUND_ANY_LINE + AROUND_JSON)]
)
def test_a_wrapped_line_gives_the_same_row(name, wrappings):
    line, columns = (
        DECLARATIONS[name]["samples"][0]["line"],
        "time, ip, host, url, status, bytes, user_agent, duration_ms",
    )
    (bare,) = read([line]).rows(columns)
    for wrap in wrappings:
        assert read([wrap(line)]).rows(columns) == [bare], wrap(line)


def test_iis_in_the_windows_event_log():
    fields = json.loads(DECLARATIONS["iis-json"]["samples"][0]["line"]) | {"cs-uri-query": "b=1&amp;c=2"}
    data = "".join(f"<Data Name='{name}'>{value}</Data>" for name, value in fields.items())
    system = "<System><Provider Name='Microsoft-Windows-IIS-Logging'/></System>"
    line = f"<Event>{system}<EventData>{data}</EventData></Event>"
    found = read([line, line[:-40]])
    assert len(found.rejects) == 1
    assert found.rows("ip, url, duration_ms") == [("192.0.2.7", "/a?b=1&c=2", 42)]


def cri_piece(text, stream, is_last):
    return f"{TIME} {stream} {'F' if is_last else 'P'} {text}"


def docker_piece(text, stream, is_last):
    return json.dumps({"log": text + "\n" * is_last, "stream": stream})


PIECES = {
    "CRI": cri_piece,
    "Docker": docker_piece,
    "Fluent Bit": lambda text, stream, is_last: json.dumps({"stream": stream, "_p": "PF"[is_last], "log": text}),
    "CRI in Filebeat": lambda *piece: filebeat(cri_piece(*piece)),
    "Docker in Vector": lambda *piece: vector(docker_piece(*piece)),
}


@pytest.mark.parametrize("piece", PIECES.values(), ids=PIECES)
def test_another_streams_line_between_pieces(piece):
    line = web_line("/" + "a" * 20_000)
    parts = [(line[:16384], "stdout", False), (web_line(), "stderr", True), (line[16384:], "stdout", True)]
    found = read([piece(*part) for part in parts])
    assert (found.skips, found.rejects) == ({"continued": 1}, [])
    assert [(len(url), number) for url, number in found.rows("url, line_number")] == [(20_001, 1), (2, 2)]


@pytest.mark.parametrize("piece", PIECES.values(), ids=PIECES)
def test_no_cut_parts_the_pieces_of_a_line(piece):
    pick = random.Random(1)
    written, open_lines, lines = [], {"stdout": "", "stderr": ""}, []
    for n in range(14):
        stream, is_last = (
            (pick.choice(list(open_lines)), pick.random() < 0.5) if n < 12 else (list(open_lines)[n % 2], True)
        )
        text = str(n).ljust(5 if is_last else 16384, "x")
        lines.append(piece(text, stream, is_last))
        open_lines[stream] += text
        if is_last:
            written.append(open_lines[stream])
            open_lines[stream] = ""
    *_, wrapper = (each for each, _ in unwrappings(tuple(lines)) if each.has_pieces)

    def whole(part):
        frame = pl.Series("raw", part, pl.String).to_frame().with_row_index()
        return rejoined(wrapper.unwrap(frame, "utf-8"))[0]["raw"].to_list()

    for count in range(1, len(lines) + 1):
        data = "".join(f"{line}\n" for line in lines[:count]).encode()
        cut = data.count(b"\n", 0, len(data) - wrapper.unfinished(data))
        assert sorted(whole(lines[:cut]) + whole(lines[cut:])) == sorted(written)
    assert cut == len(lines)


def test_a_shippers_long_line_is_no_piece():
    found = read([fluent_bit(web_line("/" + "a" * 20_000)), fluent_bit(web_line())])
    assert [len(url) for url in found.frame["url"]] == [20_001, 2]
