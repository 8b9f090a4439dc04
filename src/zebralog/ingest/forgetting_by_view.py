"""Keeps out of a load those who were forgotten by a column that a view works out, which workers cannot do."""

from functools import cached_property

import polars as pl

from zebralog.core.sqltext import identifier
from zebralog.datasets import catalog_of
from zebralog.ingest.blocks import Staged
from zebralog.query.answer import Answer
from zebralog.query.frames import ArrowStream
from zebralog.query.session import Session
from zebralog.store.folder import Folder
from zebralog.store.forgotten import IN_VIEW, Forgotten


class ForgettingByView:
    def __init__(self, folder: Folder, forgotten: Forgotten) -> None:
        self._folder, self._forgotten = folder, forgotten.by_view()

    @cached_property
    def _session(self) -> Session:
        return Session(self._folder, self._folder.settings(), catalog_of(self._folder.path))

    def take_out(self, staged: Staged) -> None:
        """From its files and its counts, before the writer is told of them."""
        until, span = self._forgotten.until(staged.dataset), staged.tally.spans.get(staged.dataset)
        if not until or not span or span[0] > until:  # so new rows cost nothing
            return
        staged.forget(
            self._folder.storage,
            [file for file in staged.files if file.day],
            lambda rows: self._forgotten.among_rows(staged.dataset, self._with_view(staged.dataset, rows)),
        )

    def _with_view(self, dataset: str, rows: pl.DataFrame) -> pl.DataFrame:
        """The rows, with the view's columns that requests name."""
        session = self._session
        session.catalog.named(dataset)  # raises its fault
        asked = self._forgotten.columns(dataset)
        names = [name for name in session.columns(dataset) if IN_VIEW + name in asked]
        numbered = rows.with_columns(line_number=pl.int_range(pl.len()))  # rows may share their own numbers
        stored = ", ".join(
            f"TRY_CAST({identifier(name) if name in rows.schema else 'NULL'} AS {kind}) AS {identifier(name)}"
            for name, kind in session.columns(dataset, schema="stored").items()
        )
        session.db.register("_arriving", ArrowStream(numbered))
        session.db.execute(f"CREATE OR REPLACE TEMP TABLE _rows AS SELECT {stored} FROM _arriving")
        session.db.unregister("_arriving")
        session.db.execute(f"CREATE OR REPLACE VIEW stored.{dataset} AS FROM _rows")
        chosen = ["line_number", *(f"{identifier(name)} AS {identifier(IN_VIEW + name)}" for name in names)]
        view = Answer(session, f"SELECT {', '.join(chosen)} FROM main.{dataset}").frame()
        return numbered.join(view, "line_number", "left", maintain_order="left")
