"""Which columns stay in memory between queries."""

import re
from collections import OrderedDict
from collections.abc import Collection, Hashable
from contextlib import suppress
from pathlib import Path
from threading import Lock

from zebralog.core.errors import UsageError
from zebralog.native.columns import Column

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30, "t": 1 << 40}
BASE_BYTES, THREAD_BYTES = 60 << 20, 24 << 20  # what is used beside the kept columns


def read_size(given: str | int | None) -> int:
    """Such as 512M or 2GB. By default, half of the machine's memory or of its container's."""
    if given is None:
        import psutil

        total: int = psutil.virtual_memory().total
        with suppress(OSError, ValueError):
            total = min(total, int(Path("/sys/fs/cgroup/memory.max").read_text()))
        return total // 2
    found = re.fullmatch(r"(?i)\s*(\d+(?:\.\d+)?)\s*([kmgt]?)(?:i?b)?\s*", str(given))
    if not found:
        raise UsageError(f"cannot read the size {given!r}", "write it as 512M or 2G")
    return int(float(found[1]) * _UNITS[found[2].lower()])


class ColumnCache:
    """Keeps whole groups, such as all the blocks of one column, and drops from the group that was used longest ago.

    A query never drops what it uses itself, so a column that does not fit keeps its first part for the next query.
    """

    def __init__(self, budget: int) -> None:
        self.budget, self.used = budget, 0
        self._groups: OrderedDict[Hashable, dict[Hashable, Column]] = OrderedDict()
        self._in_use: Collection[Hashable] = ()
        self._lock = Lock()

    def use(self, groups: Collection[Hashable]) -> None:
        self._in_use = groups
        for group in groups:
            self._groups.setdefault(group, {})
            self._groups.move_to_end(group)

    def get(self, group: Hashable, key: Hashable) -> Column | None:
        return self._groups.get(group, {}).get(key)

    def offer(self, group: Hashable, key: Hashable, column: Column) -> None:
        with self._lock:
            if group not in self._groups:
                self._groups[group] = {}
                self._groups.move_to_end(group, last=False)
            for other, held in self._groups.items() if group in self._in_use else ():
                while held and other not in self._in_use and self.used + column.size > self.budget:
                    self.used -= held.popitem()[1].size
            if self.used + column.size <= self.budget:
                self._groups[group][key] = column
                self.used += column.size


def cache_within(memory: int, threads: int) -> ColumnCache:
    return ColumnCache(max(0, int(memory * 0.95) - BASE_BYTES - threads * THREAD_BYTES))
