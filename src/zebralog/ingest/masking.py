"""Masks secrets after parsing and before storage, whatever the format."""

from dataclasses import dataclass, replace
from functools import partial

import polars as pl

from zebralog.core.declaration import ENRICHED
from zebralog.core.model import Block, Layer, Parsed, Parser
from zebralog.datasets import Catalog
from zebralog.datasets.generic.parser import DeclaredParser
from zebralog.enrich.masking import Masker
from zebralog.enrich.urls import referrers
from zebralog.ingest.anonymizing import AGENTS, CLIENTS, Anonymizing
from zebralog.ingest.mixing import Mixed
from zebralog.ingest.options import Options
from zebralog.native.dictionaries import per_distinct

# Of a dataset's declared columns, those that hold whatever a client sent. Any undeclared column may.
_FREE_TEXT = ("url", "referrer", "bad_request", "keyword")


def guarded(parser: Parser, dataset: str, options: Options) -> Parser:
    """The parser, made to give only what may be stored."""
    declared, masker = options.catalog.named(dataset), Masker.of(options.state.masking_key(), options.settings.secrets)
    masking = partial(_masking, options.catalog, masker, _record_texts(options))
    masked = masking(parser, dataset)
    if formats := [format for format in options.formats if format.dataset == declared.mixed_with]:
        masked = Mixed(masked, formats, masking)
    if not options.anonymize:
        return masked
    if not isinstance(parser, DeclaredParser):
        return Anonymizing(masked)
    marked = {mark: [name for name, each in declared.enrich.items() if each == mark] for mark in ENRICHED}
    return Anonymizing(masked, (*CLIENTS, *marked["address"]), (*AGENTS, *marked["agent"]), kept=())


def _masking(
    catalog: Catalog, masker: Masker, record_texts: frozenset[tuple[str, str]], parser: Parser, dataset: str
) -> Parser:
    if isinstance(parser, DeclaredParser):  # any of its texts may hold a secret, and it knows their keys
        return Masking(replace(parser, columns=replace(parser.columns, masker=masker)), frozenset(), True, masker)
    declared = catalog.named(dataset)
    return Masking(parser, frozenset(declared.columns), declared.has_rules, masker, record_texts)


def _record_texts(options: Options) -> frozenset[tuple[str, str]]:
    return frozenset(
        (name, column)
        for name, dataset in options.catalog.items()
        for column, field in (dataset.records.fields if dataset.records else {}).items()
        if field.holds == "text" and dataset.columns[column] == "string"
    )


@dataclass(frozen=True)
class Masking(Layer):
    columns: frozenset[str]  # those that the dataset declares
    masks_itself: bool
    masker: Masker
    others_texts: frozenset[tuple[str, str]] = frozenset()  # dataset and column, of free text in other datasets' rows

    def parse(self, block: Block) -> Parsed:
        parsed = self.inner.parse(block)
        if self.masks_itself:
            return parsed
        others = {
            dataset: rows.with_columns(
                self.masker.column(column).alias(column.name)
                for column in rows
                if (dataset, column.name) in self.others_texts
            )
            for dataset, rows in parsed.others.items()
        }
        parsed = replace(parsed, others=others)
        texts = {column.name: column for column in parsed.rows.select(pl.selectors.string(include_categorical=True))}
        masked = {name: self.masker.masked(texts[name]) for name in _FREE_TEXT if name in texts}
        masked |= {name: self.masker.column(column) for name, column in texts.items() if name not in self.columns}
        changed = {name: column for name, column in masked.items() if column is not texts[name]}
        if "url" in changed and "path" in texts:
            changed["path"] = self.masker.masked(texts["path"])
        if "referrer" in changed and "search_words" in texts:
            changed["search_words"] = per_distinct(changed["referrer"], referrers, "referrers")["search_words"]
        return replace(parsed, rows=parsed.rows.with_columns(**changed)) if changed else parsed

    def mask(self, raw: pl.Expr) -> pl.Expr:
        return self.inner.mask(raw).map_batches(self.masker.masked, pl.String)
