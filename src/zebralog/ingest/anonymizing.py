"""Shortens clients' addresses after enrichment and before storage, whatever the format."""

from dataclasses import dataclass, replace

import polars as pl

from zebralog.core.model import Block, Layer, Parsed
from zebralog.enrich.addresses import anonymized, anonymized_agents, anonymized_clients
from zebralog.native.dictionaries import decoded, per_distinct

CLIENTS = ("ip", "user_ip")
AGENTS = ("user_agent",)
_SERVERS = ("server_ip", "host")  # any other text may hold a client's address, as in /?ip=


@dataclass(frozen=True)
class Anonymizing(Layer):
    clients: tuple[str, ...] = CLIENTS
    agents: tuple[str, ...] = AGENTS
    kept: tuple[str, ...] = _SERVERS

    def parse(self, block: Block) -> Parsed:
        parsed = self.inner.parse(block)
        others = {dataset: self._anonymized(rows) for dataset, rows in parsed.others.items()}
        return replace(parsed, rows=self._anonymized(parsed.rows), others=others)

    def _anonymized(self, rows: pl.DataFrame) -> pl.DataFrame:
        rows = decoded(rows)
        texts = [column for column in rows if column.dtype == pl.String and column.name not in self.kept]
        shortened = (per_distinct(text, self._shortened).to_series() for text in texts)
        return rows.with_columns(shortened)

    def mask(self, raw: pl.Expr) -> pl.Expr:
        return self.inner.mask(raw).map_batches(anonymized, pl.String)

    def _shortened(self, values: pl.Series) -> pl.DataFrame:
        name = values.name
        cut = anonymized_clients if name in self.clients else anonymized_agents if name in self.agents else anonymized
        return cut(values).to_frame(name)
