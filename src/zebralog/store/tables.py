"""A Delta table, partitioned by UTC day. Rejected lines are its NULL partition."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from deltalake import DeltaTable, Field, Schema
from deltalake.exceptions import DeltaError
from deltalake.transaction import AddAction, CommitProperties, PostCommitHookProperties, RemoveAction, Transaction

from zebralog.core.errors import ZebraError
from zebralog.io.partitions import NULL_PARTITION
from zebralog.io.s3 import remedy_for
from zebralog.store.storage import LocalStorage, Storage

STAGING = "staging"
EPOCH = datetime.fromtimestamp(0, UTC)
_APPLICATION = "zebra"
_WITH_STATISTICS = "delta.dataSkippingStatsColumns"
# A load that follows commits every second, so the usual weeks of history would make each look at a table slow.
_PROPERTIES = {
    _WITH_STATISTICS: "source_id,time",
    "delta.logRetentionDuration": "interval 10 minutes",
    "delta.deletedFileRetentionDuration": "interval 1 hour",
}
_COMMITS_PER_CHECKPOINT = 50
# Checkpoints are made here instead, where they can be synced.
_NO_HOOKS = PostCommitHookProperties(create_checkpoint=False, cleanup_expired_logs=False)


@dataclass(frozen=True)
class DataFile:
    table: str
    path: str  # relative to the table
    size: int
    rows: int
    first_source: int | None  # None when another program wrote the file without statistics
    last_source: int | None
    added: float = field(default=0, compare=False)  # seconds since the epoch, once it is committed
    first_ms: int | None = field(default=None, compare=False)  # of its rows' times, if its statistics have them
    last_ms: int | None = field(default=None, compare=False)

    @property
    def place(self) -> str:
        return f"tables/{self.table}/{self.path}"

    @property
    def staged_place(self) -> str:
        return f"{STAGING}/{self.path.rpartition('/')[2]}"

    @property
    def day(self) -> str | None:
        day = self.path.partition("/")[0].removeprefix("day=")
        return None if day == NULL_PARTITION else day

    def may_hold(self, sources: Sequence[int]) -> bool:
        first, last = self.first_source, self.last_source
        return first is None or last is None or any(first <= source <= last for source in sources)


class Table:
    """One version of a table: what was committed when it was opened, and through it since."""

    def __init__(self, storage: Storage, name: str) -> None:
        self.storage, self.name, self.url = storage, name, storage.url(f"tables/{name}")
        with self._faults():
            exists = latest_version(storage, name) >= 0
            self._options = storage.delta_options()
            self._delta = DeltaTable(self.url, storage_options=self._options) if exists else None

    def _renew_credentials(self) -> None:
        """A role's keys can expire during a long load, and Delta keeps those that it was opened with."""
        if (options := self.storage.delta_options()) != self._options:
            self._delta = self._delta and DeltaTable(self.url, version=self.version, storage_options=options)
            self._options = options

    @property
    def version(self) -> int:
        return self._delta.version() if self._delta else -1

    def last_batch(self) -> int:
        with self._faults():
            return (self._delta.transaction_version(_APPLICATION) if self._delta else None) or 0

    def columns(self) -> dict[str, str]:
        fields = json.loads(self._delta.schema().to_json())["fields"] if self._delta else []
        kinds = {each["name"]: each["type"] for each in fields if each["name"] != "day"}
        return {name: kind if isinstance(kind, str) else f"{kind['elementType']}[]" for name, kind in kinds.items()}

    def files(self) -> list[DataFile]:
        if not self._delta:
            return []
        with self._faults():
            self._renew_credentials()
            actions = self._delta.get_add_actions(flatten=True)
        wanted = ("path", "size_bytes", "num_records", "min.source_id", "max.source_id", "modification_time")
        absent = [None] * actions.num_rows
        columns = [actions[name].to_pylist() if name in actions.column_names else absent for name in wanted]
        for name in ("min.time", "max.time"):
            times = actions[name].to_pylist() if name in actions.column_names else absent
            columns.append([moment and (moment - EPOCH) // timedelta(milliseconds=1) for moment in times])
        return [
            DataFile(self.name, path, size, rows, first, last, added / 1000, *times)
            for path, size, rows, first, last, added, *times in sorted(zip(*columns, strict=True))
        ]

    def commit(
        self,
        batch: int,
        columns: dict[str, str],
        add: Sequence[DataFile],
        remove: Sequence[DataFile],
        changes_data: bool,
    ) -> None:
        """Commit a batch durably, unless the table has it already."""
        if not self.storage.can_write_new:
            with self._faults(), self._copy_of_log() as copy:
                copy.commit(batch, columns, add, remove, changes_data)
            return
        before = self.version
        with self._faults():
            self._renew_credentials()
            delta = self._with_columns(columns)
            if self.last_batch() < batch:
                delta.create_write_transaction(
                    [*(_add_action(f, changes_data) for f in add), *(_remove_action(f, changes_data) for f in remove)],
                    mode="append",
                    schema=delta.schema(),
                    partition_by=["day"],
                    commit_properties=CommitProperties(app_transactions=[Transaction(_APPLICATION, batch)]),
                    post_commithook_properties=_NO_HOOKS,
                )
                delta.update_incremental()
            written = [f"{version:020}.json" for version in range(max(before, 0), self.version + 1)]
            log = _log(self.name)
            if self.version // _COMMITS_PER_CHECKPOINT > max(before, 0) // _COMMITS_PER_CHECKPOINT:
                delta.create_checkpoint()
                written += [
                    name for name in self.storage.names(log) if name.startswith(f"{self.version:020}.checkpoint")
                ]
                written.append("_last_checkpoint")
        # delta-rs never syncs what it writes.
        self.storage.sync([*(f"{log}/{name}" for name in written), log, f"tables/{self.name}", "tables"])

    @contextmanager
    def _copy_of_log(self) -> Iterator["Table"]:
        """Delta commits on a disk, and its new files are then put plainly. That is safe with only one writer."""
        log = _log(self.name)
        names = [name for name in self.storage.names(log) if name[:20].isdigit()]
        start = max((name[:20] for name in names if name[20:] == ".checkpoint.parquet"), default="")
        with TemporaryDirectory(prefix="zebra-") as scratch:
            disk = LocalStorage(Path(scratch))
            Path(scratch, log).mkdir(parents=True)
            for name in (name for name in names if name >= start):
                Path(scratch, log, name).write_bytes(self.storage.read(f"{log}/{name}"))
            yield Table(disk, self.name)
            for name in sorted({*disk.names(log)} - {*names}, key=lambda name: (not name.endswith(".json"), name)):
                self.storage.write(f"{log}/{name}", disk.read(f"{log}/{name}"))
        self._options = self.storage.delta_options()
        self._delta = DeltaTable(self.url, storage_options=self._options)

    def trim_log(self) -> None:
        """Delete the old commits that a checkpoint stands for."""
        if self._delta:
            with self._faults():
                self._renew_credentials()
                self._delta.cleanup_metadata()

    def _with_columns(self, columns: dict[str, str]) -> DeltaTable:
        if not self._delta:
            ordered = {"source_id": "long"} | columns | {"day": "date"}
            self._delta = DeltaTable.create(
                self.url,
                Schema(_fields(ordered)),
                partition_by=["day"],
                configuration=_PROPERTIES,
                storage_options=self._options,
            )
        present = self.columns()
        if missing := {name: kind for name, kind in columns.items() if name not in present}:
            self._delta.alter.add_columns(_fields(missing), post_commithook_properties=_NO_HOOKS)
        if _WITH_STATISTICS not in self._delta.metadata().configuration:  # an earlier release kept none of times
            self._delta.alter.set_table_properties(_PROPERTIES, post_commithook_properties=_NO_HOOKS)
        return self._delta

    @contextmanager
    def _faults(self) -> Iterator[None]:
        try:
            yield
        except (DeltaError, OSError) as error:
            fault = self.storage.fault(error)
            raise ZebraError(
                f"cannot use this table: {fault}",
                remedy_for(fault, "check the disk's free space, then run a load, which finishes an interrupted commit"),
                self.url,
            ) from (error if fault is error else None)


def _log(table: str) -> str:
    return f"tables/{table}/_delta_log"


def latest_version(storage: Storage, table: str) -> int:
    """Without opening the table."""
    return max(
        (int(name[:20]) for name in storage.names(_log(table)) if name[:20].isdigit() and name[20:] == ".json"),
        default=-1,
    )


def drop_torn_log(storage: Storage, table: str, synced_version: int) -> None:
    """Remove what a power cut may have left half-written after the last synced version."""
    log, torn = _log(table), False
    for name in sorted(name for name in storage.names(log) if name[:20].isdigit() and int(name[:20]) > synced_version):
        if name.endswith(".json"):
            torn = torn or not _is_whole(storage.read(f"{log}/{name}"))
        if torn or not name.endswith(".json"):
            # The first is only a hint, and may name this file.
            storage.delete([f"{log}/_last_checkpoint", f"{log}/{name}"])


def _is_whole(commit: bytes) -> bool:
    with suppress(ValueError):
        return len([json.loads(line) for line in commit.splitlines()]) > 1
    return False


def _fields(columns: dict[str, str]) -> list[Field]:
    def delta_type(kind: str) -> object:
        return {"type": "array", "elementType": kind[:-2], "containsNull": True} if kind.endswith("[]") else kind

    described = (
        {"name": name, "type": delta_type(kind), "nullable": True, "metadata": {}} for name, kind in columns.items()
    )
    return [Field.from_json(json.dumps(each)) for each in described]


def _add_action(file: DataFile, changes_data: bool) -> AddAction:
    least: dict[str, object] = {"source_id": file.first_source}
    greatest: dict[str, object] = {"source_id": file.last_source}
    for values, ms in ((least, file.first_ms), (greatest, file.last_ms)):
        if ms is not None:  # Delta's readers allow for the microseconds that are cut off
            values["time"] = (EPOCH + timedelta(milliseconds=ms)).isoformat(timespec="milliseconds")[:-6] + "Z"
    nulls = dict.fromkeys(least, 0)
    stats = {"numRecords": file.rows, "minValues": least, "maxValues": greatest, "nullCount": nulls}
    return AddAction(file.path, file.size, {"day": file.day}, time.time_ns() // 10**6, changes_data, json.dumps(stats))


def _remove_action(file: DataFile, changes_data: bool) -> RemoveAction:
    return RemoveAction(
        path=file.path,
        data_change=changes_data,
        deletion_timestamp=time.time_ns() // 10**6,
        size=file.size,
        partition_values={"day": file.day},
    )
