"""`zebra demo`."""

import shutil
from datetime import datetime
from pathlib import Path
from typing import Annotated
from zoneinfo import ZoneInfo

from typer import Option

from zebralog.cli.jobs import jobs_beside
from zebralog.cli.options import PortOption, open_store
from zebralog.cli.process import until_stopped_with_threads
from zebralog.cli.report import report
from zebralog.cli.serve import show
from zebralog.cli.text import say
from zebralog.core.errors import ZebraError

_MARKER = "MADE-UP.txt"


def demo(
    folder: Annotated[Path, Option(metavar="DIR", help="Where the made-up logs and their store go.")] = Path(
        "zebra-demo"
    ),
    serve: Annotated[bool, Option(help="Show the dashboard, or else print a few reports.")] = True,
    port: PortOption = None,
) -> None:
    """Make up two weeks of logs, load them into a store of their own, and show them in the dashboard."""
    from zebralog.cli.progress import load_aloud
    from zebralog.datasets.rules.files import preset
    from zebralog.demo import FAULTS, REPORTS, make_up

    _start_afresh(folder)
    path = folder / "store"
    store = open_store(path)
    say(f"Making up two weeks of logs in {folder}. None of it is real traffic.")
    made = make_up(folder, end=datetime.now(ZoneInfo(store.settings().timezone)))
    store.import_lookup("cells", made.cells)
    store.rules.save(preset("airline"), "The airline preset, for the demo")
    load_aloud(store, [str(made.logs)], path, suggest=not serve)
    say(f"A scan for scrapers listed {len(store.scan_bots()):,} addresses: zebra bots list --store {path}")
    say(f"The last week has {len(FAULTS)} faults. To find them: zebra incidents --store {path}")
    if serve:
        with until_stopped_with_threads() as stopped, jobs_beside(store) as start:
            show(stopped, path, [], "127.0.0.1", port, None, made_up=True, on_ready=start)
        return
    for dataset, name in REPORTS:
        say(f"\n$ zebra report {dataset} {name} --store {path}")
        report(dataset, name, limit=8, store=path)


def _start_afresh(folder: Path) -> None:
    if (folder / _MARKER).exists():
        for made in ("logs", "store"):
            shutil.rmtree(folder / made, ignore_errors=True)
    elif folder.exists() and any(folder.iterdir()):
        raise ZebraError("this folder holds files that are not the demo's", "name another with --folder", str(folder))
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).write_text("`zebra demo` made up the data here, and replaces it on each run.\n", "utf-8")
