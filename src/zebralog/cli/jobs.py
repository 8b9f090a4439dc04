"""What runs beside `serve` and `load --follow`."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

from zebralog.cli.publish import publishing

if TYPE_CHECKING:
    from zebralog.api import Store


def jobs_beside(
    store: Store, publish: str | None = None, publish_every: str = "", publish_prefix: str = ""
) -> AbstractContextManager[Callable[[], None]]:
    """Yields what starts the jobs. Each reads the settings as it runs, so that a change needs no restart."""
    from zebralog.alerts.digest.sending import DueDigests
    from zebralog.alerts.jobs import checking_jobs
    from zebralog.alerts.outbox import Outbox
    from zebralog.bots.following import scan_jobs
    from zebralog.bots.keeping import BlockListKeeper
    from zebralog.cli.following import log
    from zebralog.maintenance.jobs import running

    jobs = [
        Outbox(store.folder).job(log),
        DueDigests(store.folder, log).job(),
        *scan_jobs(store.folder),
        BlockListKeeper(store.folder, log).job(),
        *checking_jobs(store.folder, log),
    ]
    if publish:
        jobs.append(publishing(store, publish, publish_every, publish_prefix))
    return running(jobs, store.folder, log)
