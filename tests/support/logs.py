"""Made-up log lines, and ways to look at a store."""

import sys
from operator import itemgetter

import polars as pl

from zebralog.datasets.xdr.layout import POSITIONS
from zebralog.store.leases import Lease
from zebralog.store.tables import Table

ZEBRA = [sys.executable, "-m", "zebralog"]
START_MS = 1_741_770_900_000  # 2025-03-12 09:15:00 UTC
PRIVATE = {"imsi": 5, "imei": 6, "phone": 7, "uri": 59, "online_host": 60, "referrer": 63, "cookie": 64, "title": 69}
_USUAL = {
    **dict.fromkeys([name for name in POSITIONS if not name.endswith(("6", "agent", "content_type"))], 0),
    "tac": 9876,
    "cell_id": 131982121,
    "record_type": 103,
    "app_type": 1,
    "app_sub_type": 9,
    "user_ipv4": "10.0.0.1",
    "server_ipv4": "198.51.100.7",
    "ul_bytes": 700,
    "dl_bytes": 300,
    "status": 200,
    "host": "www.example.com",
    "online_host": "www.example.com",
    "action": 3,
    "result": 1,
}


def xdr_fields(width=77, ms=START_MS, **values):
    fields = [""] * width
    for position in (0, 57, 65, 66, 68, 73, 74, 75):
        fields[position] = "0"
    fields[76:] = ["1:7/3"] * (width - 76)
    for name, value in (_USUAL | {"start_time": ms, "end_time": ms + 500} | values).items():
        fields[(POSITIONS | PRIVATE)[name]] = str(value)
    return fields


def xdr_line(**values):
    return "|".join(xdr_fields(**values))


def web_line(url="/a", time="12/Mar/2025:09:15:00 +0000", ip="192.0.2.1", status=200, referrer="-", agent="Shop/2.1"):
    return f'{ip} - - [{time}] "GET {url} HTTP/1.1" {status} 512 "{referrer}" "{agent}"'


def requests(first, stop=None):
    """Web lines whose URL is their number."""
    return "".join(f"{web_line(f'/{n}')}\n" for n in (range(first) if stop is None else range(first, stop))).encode()


def facts(store, *columns, dataset="web", rejected=False):
    """Stored columns, in the order of the lines. It reads the table's files, at a tenth of the cost of a query."""
    _lease, table = Lease(store.path), Table(store.folder.storage, dataset)
    wanted = [*{"source_file", "line_number", *columns}]
    frames = [
        pl.read_parquet((store.path / file.place).read_bytes(), columns=wanted).select(wanted)
        for file in table.files()
        if rejected == (file.day is None)
    ]
    lines = sorted((row for frame in frames for row in frame.to_dicts()), key=itemgetter("source_file", "line_number"))
    return [tuple(row[name] for name in columns) for row in lines]


def rejects(store, *columns, dataset="web"):
    return facts(store, *columns or ["raw"], dataset=dataset, rejected=True)


def stored(store):
    """The numbers of the requests in the store, repeats included."""
    return sorted(int(url[1:]) for (url,) in facts(store, "url"))


def rows(store, columns, view):
    return store.sql(f"SELECT {columns} FROM {view} ORDER BY source_file, line_number").rows()
