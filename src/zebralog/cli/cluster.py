"""`zebra status --cluster`."""

import json
from dataclasses import asdict, astuple, fields
from datetime import datetime
from zoneinfo import ZoneInfo

from zebralog.cli.options import Output
from zebralog.cli.output import print_rows
from zebralog.cli.text import printable, say
from zebralog.core.units import counted, in_unit
from zebralog.io.cluster.health import WorkerHealth, read_health


def print_health(address: str, timezone: str, output: Output) -> None:
    health = read_health(address, ZoneInfo(timezone))
    if output is Output.JSON:
        print(json.dumps(asdict(health), default=datetime.isoformat, ensure_ascii=False, indent=2))
        return
    units = {"cpu": "percent", "memory": "bytes", "memory_limit": "bytes"}
    names = [field.name for field in fields(WorkerHealth)]
    print_rows(names, map(astuple, health.workers + health.lost), output, units)
    if output is not Output.TABLE:
        return
    say(f"\n{counted(len(health.workers), 'worker')}, and {len(health.lost):,} gone. Times are in {timezone}.")
    if load := health.load:
        of_all = f" of {in_unit(load.total_bytes, 'bytes')}" if load.total_bytes else ""
        say(
            f"Load into {printable(load.store)}: {load.state}. By {load.updated:%Y-%m-%d %H:%M:%S}, "
            f"{in_unit(load.read_bytes, 'bytes')}{of_all} read, {load.loaded:,} loaded, {load.rejected:,} rejected."
        )
        if load.state == "stopped":
            say("Its coordinator left before the end. The same command carries on.")
    else:
        say("No load has run since the scheduler started.")
