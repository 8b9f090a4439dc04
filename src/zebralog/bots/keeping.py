"""Keeps the block list under [bots.export] up to date, and has whoever reads it reload it."""

import os
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryFile
from threading import Event

from xxhash import xxh3_128_hexdigest

from zebralog.bots.blocklist import block_list
from zebralog.core.errors import ZebraError
from zebralog.maintenance.jobs import Log, PeriodicJob
from zebralog.outputs.export.target import check_target, open_target
from zebralog.store.alerts import lock
from zebralog.store.folder import Folder
from zebralog.store.scan_notes import note, noted
from zebralog.store.scrapers import Scrapers

RELOAD_SECONDS = 20.0
_RECHECK_SECONDS = 60  # new requests may show that a listed address is a proxy
_SECONDS_TO_DIE, _SAID_BYTES = 20, 300


def keep_block_list(folder: Folder, clock: Callable[[], float] = time.time) -> int | None:
    """Returns the number of entries if the list has changed, and else None. A fault is noted for `export_fault`."""
    settings = folder.settings()
    if not (export := settings.bots.export).to:
        return None
    with folder.faults(), lock(folder, "block-list"):
        try:
            listed = block_list(folder, settings, export.format, datetime.fromtimestamp(clock(), UTC), export.networks)
            wanted = xxh3_128_hexdigest(repr((listed.lasting_text, export)).encode())
            if noted(folder, "export") == {"list": wanted, "file": _digest_of(export.to)}:
                return None
            note(folder, "export", {})  # so that whoever comes after a crash does it again
            check_target(export.to, folder)
            with open_target(export.to) as out:
                out.write(listed.text.encode())
            if export.reload:
                _reload(export.reload)
        except ZebraError as error:
            note(folder, "export", {"fault": str(error)})
            raise
        note(folder, "export", {"list": wanted, "file": xxh3_128_hexdigest(listed.text.encode())})
    return len(listed.entries)


def export_fault(folder: Folder) -> str | None:
    """Why the kept block list is not in force."""
    return (noted(folder, "export") or {}).get("fault") if folder.settings().bots.export.to else None


class BlockListKeeper:
    """A loading follower changes the store every second, but only findings, settings and time change the list."""

    def __init__(self, folder: Folder, log: Log, clock: Callable[[], float] = time.time) -> None:
        self._folder, self._log, self._clock = folder, log, clock
        self._marks: object = None
        self._recheck, self._next_change = 0.0, 0.0

    def job(self) -> PeriodicJob:
        return PeriodicJob("updating the block list", self.run, 1)

    def run(self, _: Event) -> float | None:
        folder, now = self._folder, self._clock()
        if not (folder.exists() and os.access(folder.path, os.W_OK)):
            return None
        if not (settings := folder.settings()).bots.export.to:
            return None
        marks = folder.state_file.stat().st_mtime_ns, settings
        if marks != self._marks or now >= min(self._recheck, self._next_change) or export_fault(folder):
            if (count := keep_block_list(folder, self._clock)) is not None:
                self._log("INFO", f"the block list has {count:,} {'entry' if count == 1 else 'entries'}")
            change_ms = Scrapers(folder, settings).next_change(int(now * 1000))
            self._marks, self._recheck = marks, self._clock() + _RECHECK_SECONDS
            self._next_change = change_ms / 1000 if change_ms else float("inf")
            return max(0, self._next_change - self._clock())
        return min(self._recheck, self._next_change) - now


def _digest_of(file: str) -> str | None:
    try:
        return xxh3_128_hexdigest(Path(file).expanduser().read_bytes())
    except OSError:
        return None


def _reload(command: Sequence[str]) -> None:
    def failed(why: str) -> ZebraError:
        cause = f"the block list is written, but `{shlex.join(command)}` {why}"
        return ZebraError(cause, "check that this user can run that command", "bots.export.reload")

    # A file, since a daemon that the command starts would hold a pipe open.
    with TemporaryFile() as said:
        try:
            process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=said, stderr=said, start_new_session=True
            )
        except (OSError, ValueError) as error:
            raise failed(f"cannot be run: {getattr(error, 'strerror', error)}") from None
        try:
            status = process.wait(RELOAD_SECONDS)
        except subprocess.TimeoutExpired:
            _end(process)
            raise failed(f"did not end within {RELOAD_SECONDS:g} s") from None
        if status:
            said.seek(max(0, said.tell() - _SAID_BYTES))
            last_words = " ".join(said.read().decode(errors="replace").split())
            raise failed(f"ended with status {status}" + (f": {last_words}" if last_words else ""))


def _end(process: "subprocess.Popen[bytes]") -> None:
    """With what it has started. One that has become another user's, as through sudo, is left."""
    with suppress(OSError, subprocess.TimeoutExpired):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        else:
            process.kill()
        process.wait(_SECONDS_TO_DIE)
