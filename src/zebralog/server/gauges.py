"""The metrics that take a query on the rows. They are worked out aside, so that a scrape never waits for long."""

import time
from collections.abc import Iterator
from contextlib import suppress
from datetime import timedelta
from decimal import Decimal

from prometheus_client.core import GaugeMetricFamily, Metric

from zebralog.alerts.outbox import Outbox
from zebralog.alerts.status import rule_records
from zebralog.core.declaration import Report
from zebralog.core.errors import ZebraError
from zebralog.dashboard.incidents import RecentIncidents, newest_rows
from zebralog.dashboard.layout import layout_of
from zebralog.query.asking import Query, Selection
from zebralog.query.builder import Plan
from zebralog.query.snapshot import Snapshot
from zebralog.server.lookout import Lookout
from zebralog.server.refreshing import Refreshed

WAIT_SECONDS = 1.0
_WINDOW = timedelta(minutes=15)


class Gauges:
    def __init__(self, lookout: Lookout) -> None:
        self._measures, self._lookout = Refreshed(_measures), lookout

    def collect(self, snapshot: Snapshot) -> Iterator[Metric]:
        started = [self._measures.refresh(snapshot, snapshot.version), self._lookout.refresh(snapshot)]
        deadline = time.monotonic() + WAIT_SECONDS
        yield from _alerts(snapshot)
        for thread in filter(None, started):
            thread.join(max(0, deadline - time.monotonic()))
        recent = self._lookout.latest(snapshot)
        yield from filter(None, [self._measures.latest, recent and _incidents(recent)])


def _alerts(snapshot: Snapshot) -> Iterator[Metric]:
    firing = GaugeMetricFamily("zebra_alert_firing", "Whether an alert is firing", labels=["alert"])
    broken = GaugeMetricFamily("zebra_alert_broken", "Whether its rule cannot be checked", labels=["alert"])
    for rule in rule_records(snapshot.folder, snapshot.settings):
        firing.add_metric([rule["name"]], rule["since"] is not None)
        broken.add_metric([rule["name"]], rule["state"] == "broken")
    waiting = {each.id for each in Outbox(snapshot.folder).undelivered()}
    yield from (
        firing,
        broken,
        GaugeMetricFamily("zebra_messages_undelivered", "Messages that a receiver lacks", len(waiting)),
    )


def _measures(snapshot: Snapshot) -> Metric:
    help = "A headline measure, over the 15 minutes up to the dataset's newest row"
    gauge = GaugeMetricFamily("zebra_measure", help, labels=["dataset", "measure"])
    for key, newest in newest_rows(session := snapshot.session()).items():
        dataset, end = snapshot.catalog[key].with_rules(snapshot.defined), newest + timedelta(milliseconds=1)
        names = [name for name in layout_of(dataset).headline if name in dataset.measures_of(dataset.name)]
        with suppress(ZebraError):  # the dataset's page says what is wrong
            plan = Plan(session, Query(dataset, Report(measures=names), Selection(end - _WINDOW, end)))
            for name, value in snapshot.records(plan.answer())[0].items() if plan.measures else ():
                if isinstance(value, int | float | Decimal):
                    gauge.add_metric([dataset.name, name], float(value))
    return gauge


def _incidents(recent: RecentIncidents) -> Metric:
    gauge = GaugeMetricFamily("zebra_incidents_open", "Incidents that go on at the newest row", labels=["dataset"])
    for name in recent.searched:
        gauge.add_metric([name], sum(each.dataset == name for each in recent.ongoing))
    return gauge
