"""Captures through a whole load: messages, masking, and rules that change."""

import json
import re
from datetime import UTC, date, datetime
from itertools import product
from urllib.parse import quote

import polars as pl
import pytest
from support import ROOT
from support.captures import ORDER, all_stored_text, json_line, message, one_rule
from support.logs import rows
from support.servers import free_port
from support.tiers import exhaustive
from support.web_servers import running_nginx, send, wait_for_lines

from zebralog import Store
from zebralog.datasets.rules.model import RuleError, Rules
from zebralog.enrich.masking import Masker
from zebralog.ingest.summary import Observer

pytestmark = pytest.mark.slow

PERSONAL = [
    *("13800138000", "+86 138 0013 8000", "138-0013-8000", "020-86123456", "+442079460958", "415-555-0132"),
    *("(415) 555-0132", "11010519491231002X", "110105491231002", "078-05-1120", "mei.lin+air@example.com"),
]


def encoded(text, times):
    return encoded(quote(text, safe=""), times - 1) if times else text


@pytest.mark.parametrize("line", [message, json_line])
def test_a_booking_is_stored_as_lists_that_others_can_read(store, write, tmp_path, line):
    store.rules.import_("airline")
    booking = line("/ita/intl/zh/order", json.dumps(ORDER), http_cookie="JSESSIONID=old; JSESSIONID=S3CRET")
    summary = store.load(write([booking, line("/app.js"), "", line("/about", http_cookie="JSESSIONID=S3CRET")]))
    assert (summary.loaded, summary.tally.skips) == (2, {"blank": 1, "ignored by a rule": 1})
    found, other = pl.scan_delta(store.path / "tables/capture").sort("line_number").collect().to_dicts()
    expected = {
        "time": datetime(2025, 3, 12, 9, 15, tzinfo=UTC),
        "rule": "international-booking",
        "leg_arr_cities": ["SFO", "CAN"],
        "leg_dates": [date(2025, 9, 1), None],
        "cabins": [None, "Y"],
        "passengers": 2,
        "passenger_types": [None, "CHD"],
        "member_id": None,
        "session_id": other["session_id"],
    }
    assert {name: found[name] for name in expected} == expected
    assert not re.search("Test One|E11111111|19900000000|S3CRET", all_stored_text(store))
    assert store.report("capture", "overview", by="behavior", where="passengers=2")["behavior"].to_list() == ["booking"]
    for suffix in ("csv", "jsonl", "parquet", "xlsx"):
        store.export("capture", to=tmp_path / f"out.{suffix}")
    assert pl.read_parquet(tmp_path / "out.parquet")["leg_dates"].to_list() == [expected["leg_dates"], None]
    assert pl.read_ndjson(tmp_path / "out.jsonl")["cabins"].to_list() == [[None, "Y"], None]
    assert json.loads(pl.read_csv(tmp_path / "out.csv")["leg_dates"][0]) == ["2025-09-01", None]


def test_a_load_without_rules_says_how_to_get_some(zebra, write):
    assert "zebra rules import" in zebra("load", write([message()])).err
    zebra("rules", "import", "airline")
    assert "zebra rules import" not in zebra("load", write([message()]), "--again").err
    assert zebra("sql", "SELECT behavior FROM capture", "-o", "json").json == [{"behavior": "other"}]


def test_separators_line_ends_and_escapes_inside_values(store, write):
    store.rules.save(one_rule("json", q=("text", "$.q")), "")
    forged = "#CS##CS#198.51.100.66#CS#x#CS#2025-03-12T17:15:00+08:00#CS#192.0.2.10#CS#"
    lines = [
        message("/body", '{"q": "a#CS#b#CS#198.51.100.66"}'),
        message("/lines", '{\r\n\n"q": "two"\n}').removesuffix("#CS#3"),
        message("/escapes", r"{\x22q\x22:\x22\xE5\x8C\x97 \x5C\x22\x22}", http_user_agent=r"8\x22 \x5Cx22"),
        message("/headers", http_referer="a#CS#b", http_user_agent="c#CS#d", http_cookie="e#CS#f"),
        message("/url?a#CS#b", '{"q": "url"}'),
        message("/forged", forged),
        message("/cut", "secret")[:90],
        message("/last"),
    ]
    summary = store.load(write(lines))
    assert rows(store, "url, q, referrer, user_agent", "capture") == [
        ("/body", "a#CS#b#CS#198.51.100.66", None, "Shop/2.1"),
        ("/lines", "two", None, "Shop/2.1"),
        ("/escapes", '北 "', None, r'8" \x22'),
        ("/headers", None, "a#CS#b", "c#CS#d"),
        ("/url?a#CS#b", "url", None, "Shop/2.1"),
        ("/last", None, None, "Shop/2.1"),
    ]
    assert set(rows(store, "ip", "capture")) == {("203.0.113.5",)}
    assert (summary.read, summary.rejected, summary.tally.skips) == (11, 2, {"continued": 3})
    assert "secret" not in all_stored_text(store)


@pytest.mark.parametrize(
    ("line", "times"),
    exhaustive(product([message, json_line], [0, 1, 2]), usual=[(message, 0), (json_line, 1), (message, 2)]),
)
def test_nothing_personal_is_stored(store, write, line, times):
    store.rules.save(one_rule("query", name=("secret", "who[]"), note=("text", "q")), "")
    texts = [encoded(f'"{text}"', times).replace(" ", "+") for text in PERSONAL]
    urls = [f"/{text}/?a={text}&q={quote(text)}" for text in texts]
    urls += [f"/a?next={encoded(f'/b?x=1&{key}=hunter2&kept=yes', times)}" for key in ("Password", "who[]")]
    good = [line(url, "hunter2", http_referer=f"https://a.example{url}", http_cookie="a=hunter2") for url in urls]
    bad = [line(url, "hunter2", remote_addr="nobody") for url in urls] + [each[:-30] for each in good]
    summary = store.load(write(good + bad))
    assert (summary.loaded, summary.rejected) == (len(good), len(bad))
    stored = all_stored_text(store)
    leaks = "hunter2|13800138|0013\\D{1,5}8000|86123456|79460958|555-0132|1231002|05-1120|mei\\.lin|example\\.com"
    assert re.findall(leaks, stored) == []
    assert all(url.endswith("yes") for (url,) in rows(store, "url", "capture")[-2:])


def test_masking_keeps_values_countable_and_leaves_the_rest():
    def masked(*texts, key=bytes(32)):
        return Masker(key, numbers=True).masked(pl.Series(texts)).to_list()

    spellings = [encoded("a@example.com", times) for times in range(3)]
    assert len(set(masked(*spellings, "%61%40example.com"))) == 1
    assert masked(*spellings) != masked(*spellings, key=b"another")
    assert re.fullmatch(r"/a;jsessionid=~\w{16}\?b=1", *masked("/a;jsessionid=S1?b=1"))
    plain = ["/a?_=1741770900000&d=2025-08-15&n=20250815123000", "/logo@2x.png", "/lib@18.2.0/a", "/%E5%8C%97+1"]
    assert masked(*plain) == plain


def test_a_load_picks_up_a_change_of_rules(store, write):
    store.rules.save(Rules.checked({"default_labels": {"era": "old"}}), "")

    class Editor(Observer):
        read = 0

        def advanced(self, count):
            self.read += count
            if self.read > 3 << 20:
                Store(store.path).rules.save(one_rule("query", numbers=("integer[]", "n")), "")

    store.load(write([message(f"/a?n={n}", "x" * 1000) for n in range(5000)]), observer=Editor())
    found = rows(store, "rules_version, era, numbers", "capture")
    change = [version for version, *_ in found].index(2)
    assert found == [(1, "old", None)] * change + [(2, None, [n]) for n in range(change, 5000)]
    assert change > 0
    with pytest.raises(RuleError, match="fields, numbers: is already stored with another type"):
        store.rules.save(one_rule("query", numbers=("text", "n")), "")


def test_the_nginx_configuration_in_the_docs(program, store, tmp_path):
    docs = (ROOT / "docs/captures.md").read_text("utf-8")
    *formats, location = re.findall("```nginx\n(.*?)```", docs, re.DOTALL)
    location = location.replace("/var/log/nginx/capture.log", f"{tmp_path}/a.log capture; access_log {tmp_path}/b.log")
    port, backend = free_port(), free_port()
    http = f"""access_log off; {"".join(formats)}
        upstream backend {{ server 127.0.0.1:{backend}; }}
        server {{ listen 127.0.0.1:{backend}; return 204; }}
        server {{ listen 127.0.0.1:{port}; {location} }}"""
    sent = [("广州", "Shop/2.1"), ('"\\x22\n#CS#', 'Slate 8"'), ("x" * 100_000, "a#CS#198.51.100.66#CS#b")]
    with running_nginx(program, tmp_path, http):
        for text, agent in sent:
            body = json.dumps({"q": text}, ensure_ascii=False, indent=1).encode()
            send(
                port, f"POST /s HTTP/1.0\r\nUser-Agent: {agent}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body
            )
        wait_for_lines(tmp_path / "b.log", len(sent))
    store.rules.save(one_rule("json", q=("text", "$.q")), "")
    assert store.load(tmp_path / "a.log", tmp_path / "b.log").formats == {"capture": 1, "capture-json": 1}
    expected = [*sent[:2], (sent[2][0], None), *sent]
    assert rows(store, "ip, method, q, user_agent", "capture") == [("127.0.0.1", "POST", *each) for each in expected]


def test_a_body_with_line_ends_is_whole_at_the_end_of_a_block(store, write, monkeypatch):
    monkeypatch.setattr("zebralog.io.inputs.READ_BYTES", 5000)
    monkeypatch.setattr("zebralog.ingest.pipeline.BLOCK_LINES", 100)
    store.rules.save(one_rule("json", number=("integer", "$.n")), "test")
    bodies = [json.dumps({"n": n, "pad": ["x" * 30] * 9}, indent=1) for n in range(100)]
    file = write("".join(message("/a", body) + "\n" for body in bodies), "captures")
    assert store.load(file).rejected == 0
    assert store.sql("SELECT number, line_number FROM capture ORDER BY 1").rows() == [
        (n, 1 + 14 * n) for n in range(100)
    ]
    file.write_text(file.read_text() + message("/a", '{"n":\n100}') + "\n")
    assert store.load(file).loaded == 1


def test_an_agent_cannot_forge_the_address(store, write):
    pieces = ["", "x", "https://a.example/", "198.51.100.66", "2025-03-12T17:15:00+08:00"]
    agents = ["#CS#".join(each) for count in (2, 3, 4) for each in product(pieces, repeat=count)]
    sent = product(["", "a=1", "a#CS#b"], ["", "-", "https://a.example/"], agents)
    store.load(write([message("/a", body, http_referer=page, http_user_agent=agent) for body, page, agent in sent]))
    assert set(rows(store, "ip", "capture")) == {("203.0.113.5",)}
