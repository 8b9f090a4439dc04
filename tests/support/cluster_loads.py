"""For comparing a load on a cluster with a local one."""

from support.logs import rejects

CAPTURE = (
    "12/Mar/2025:17:15:00 +0800#CS#GET /flightSelectDirect.html?c1=CAN HTTP/1.1#CS#GET#CS##CS##CS##CS#203.0.113.5#CS#A"
    "#CS#2025-03-12T17:15:00+08:00#CS#192.0.2.10#CS#JSESSIONID=S1\n"
)


def everything(store):
    """Of a store that has only web rows."""
    return store.sql("FROM web ORDER BY source_file, line_number").rows(), rejects(
        store, "line_number", "reason", "raw"
    )
