"""Blocks are parsed side by side, so two may give a new key different types. The first to be collected decides."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import polars as pl

from zebralog.core.declaration import Dataset
from zebralog.core.errors import ZebraError
from zebralog.core.model import FRACTIONS, MISFITS, ORIGIN_COLUMNS, REJECT_COLUMNS
from zebralog.datasets import built_in_names
from zebralog.datasets.editing import save, with_columns
from zebralog.datasets.generic.columns import read_time_texts
from zebralog.formats.records import check_width
from zebralog.formats.values import typed
from zebralog.ingest.blocks import Staged
from zebralog.store.staging import column_types, stage
from zebralog.store.tables import DataFile
from zebralog.store.writer import Writer

_FEWER_EXTRAS = (
    "declare a format in datasets/{}.toml whose `keys` name those you need, with other_keys = false, "
    "or load this log as a dataset of its own with --dataset NAME"
)


class TableColumns:
    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._new: dict[str, dict[str, str]] = defaultdict(dict)  # by the file that does not declare them yet
        self._misfits: dict[tuple[str, str], str] = {}

    def add(self, dataset: Dataset, staged: Staged) -> None:
        """Hands the block's files to the writer, with the types that their table has."""
        if dataset.has_rules:  # they keep their columns' types themselves
            self._writer.add(dataset.name, dataset.table_columns | staged.columns, staged.files)
            return
        stored = dataset.table_columns | self._writer.columns(dataset.name)
        columns, files = staged.columns, staged.files
        if changed := {name: stored[name] for name, kind in columns.items() if stored.get(name, kind) != kind}:
            columns = {name: kind for name, kind in columns.items() if _main(name) not in changed}
            files = [self._retyped(file, changed, columns) if file.day else file for file in files]
        own = {*ORIGIN_COLUMNS, *REJECT_COLUMNS}
        names = [name for name in stored | columns if name not in own and name == _main(name)]
        check_width(names, staged.inputs, _FEWER_EXTRAS.format(dataset.name) if dataset.extra_types else None)
        self._writer.add(dataset.name, stored | columns, files)
        for name in columns.keys() - dataset.table_columns.keys():
            if name.endswith(MISFITS) and dataset.columns.get(_main(name)) != "string":
                self._misfits[dataset.name, _main(name)] = (stored | columns)[_main(name)]
        if dataset.file and dataset.name not in built_in_names():
            self._new[dataset.file] |= {n: k for n, k in columns.items() if n not in stored and n == _main(n)}

    def _retyped(self, file: DataFile, changed: dict[str, str], columns: dict[str, str]) -> DataFile:
        """`columns` gains those that it takes."""
        storage = self._writer.storage
        rows = pl.read_parquet(storage.read(file.staged_place))
        times = partial(read_time_texts, timezone=self._writer.folder.settings().timezone, time_format=None)
        for name, kind in changed.items():
            parts = [part for part in rows.columns if _main(part) == name]
            texts = rows.select(pl.coalesce(pl.col(part).cast(pl.String) for part in parts)).to_series()
            rows = rows.drop(parts).with_columns(typed(name, texts, kind, times))
        columns |= column_types(rows)
        storage.delete([file.staged_place])
        return stage(storage, file.table, file.day, rows)

    def finish(self) -> Iterator[str]:
        """After the commit: declares the new columns, and says what the user should know."""
        for file, columns in self._new.items():
            if columns:
                with suppress(OSError, ZebraError):  # the table has them all the same
                    if Path(file).exists():
                        save(Path(file), with_columns(Path(file), columns))
                more = ", ..." if len(columns) > 20 else ""
                yield f"{Path(file).stem} has new columns: {', '.join([*columns][:20])}{more}"
        for (dataset, name), kind in self._misfits.items():
            yield f"{dataset}.{name} is a {kind}; the values that are not are in {name}{MISFITS}"


def _main(name: str) -> str:
    return name.removesuffix(FRACTIONS).removesuffix(MISFITS)
