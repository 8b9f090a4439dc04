"""A small store with rows in every dataset, and in one of a user's own. Each value has its own number of rows."""

import json
from datetime import UTC, datetime, timedelta
from random import Random

from support.captures import message
from support.logs import web_line, xdr_fields, xdr_line
from support.track import record
from zebralog import Store

START = datetime(2025, 3, 10, tzinfo=UTC)
ADDRESSES = ["166.111.4.100", "113.108.10.1", "119.147.15.17", "8.8.8.8", "192.0.2.1"]
AGENTS = ["Mozilla/5.0 (Windows NT 6.1; rv:40.0) Gecko/20100101 Firefox/40.0", "Googlebot/2.1", "curl/8.0", "-"]
AWKWARD = ["", " edge ", '"quoted"', "a & b", "(x=1)", "=5", None]
JOBS = """
[columns]
job = "string"
team = "string"
took_ms = "long"

[formats.jobs]
kind = "json"
requires = ["took_ms"]

[dimensions]
is_slow = { sql = "took_ms > 20" }
seconds = { sql = "took_ms / 1000" }
on_day = { sql = "time::DATE" }
job = { within = "team" }

[reports]
jobs = { by = ["job"] }
teams = { by = ["team"] }
long-jobs = { by = ["job"], where = "took_ms >= 35 OR team != 'a & b'" }
by-day = { by = ["day", "team"] }
"""
CAPTURE_RULES = """
[fields]
dep_city = "text"
arr_city = "text"
flight_date = "date"

[[classify]]
name = "search"
url = "query"
labels = { behavior = "query" }

[[extract]]
name = "search"
source = "query"
select = { dep_city = "from", arr_city = "to", flight_date = "on" }
"""


def _other_record(pick, time, kind):
    fields = xdr_fields(ms=int(time.timestamp() * 1000), record_type=kind, cell_id=pick([7, 8, ""]))[:52]
    return "|".join(
        fields + ([pick(["a.example", "b.example"]), "192.0.2.9", pick("03"), "1", "1", "0", "0"] * (kind == 101))
    )


def _lines(pick, time):
    ip, path, status = pick(ADDRESSES), pick(["/", "/cart", "/a/1", "/a/2", "/x.css"]), pick([200, 200, 200, 404, 502])
    referrer = pick(["-", "https://www.baidu.com/s?wd=zebra", "https://shop.example.com/post"])
    stamp, host = f"{time:%d/%b/%Y:%H:%M:%S +0000}", pick(["news.example.com", "shop.example.com"])
    trip = f"from={pick(['CAN', 'PEK'])}&to={pick(['SFO', 'PEK', 'CAN'])}&on=2025-04-0{pick('12')}"
    return {
        "access.log": f"{host}:443 {web_line(path, stamp, ip, status, referrer, pick(AGENTS))}",
        "error.log": f"{time:%Y/%m/%d %H:%M:%S} [{pick(['error', 'warn'])}] 7#7: *1 {pick(['timed out', 'refused'])}, "
        f'client: {ip}, server: _, request: "GET {path} HTTP/1.1", upstream: "http://10.0.0.{pick("12")}:80/", '
        f'host: "{pick([host, host.upper()])}"',
        "xdr.csv": xdr_line(
            ms=int(time.timestamp() * 1000), cell_id=pick([7, 8, 9, ""]), host=host, online_host=host, status=status,
            app_type=pick([1, 5, 15]), app_sub_type=pick([5, 9, 9001]),
        ),
        "other-xdr.csv": _other_record(pick, time, pick([100, 101])),
        "track.log": record(
            id=int(time.timestamp()), ip=ip, time=f"{time:%Y-%m-%d %H:%M:%S}", channel=pick(["1", "2", ""]),
            url=f"http://{host}/view?topicId={pick('123')}",
        ),
        "capture.log": message(
            f"/{pick(['query', 'book'])}?{trip}", remote_addr=ip, time_local=stamp, time_iso8601=time.isoformat()
        ),
        "jobs.json": json.dumps(
            {"time": time.isoformat(), "job": pick(AWKWARD), "team": pick(AWKWARD[2:]), "took_ms": pick([10, 20, 35])}
        ),
    }  # fmt: skip


def store_of_everything(folder):
    """A row of each kind every 20 minutes, for two days."""
    pick = Random(1).choice
    rows = [_lines(pick, START + timedelta(minutes=20 * n)) for n in range(144)]
    for name in rows[0]:
        (folder / name).write_text("".join(f"{row[name]}\n" for row in rows), "utf-8")
    (folder / "store/datasets").mkdir(parents=True)
    (folder / "store/zebra.toml").write_text('timezone = "UTC"\n[xdr]\nmin_attempts = 5\n')
    (folder / "store/datasets/jobs.toml").write_text(JOBS)
    (folder / "rules.toml").write_text(CAPTURE_RULES)
    store = Store(folder / "store")
    store.rules.import_(folder / "rules.toml")
    store.load(*(folder / name for name in rows[0]))
    return store
