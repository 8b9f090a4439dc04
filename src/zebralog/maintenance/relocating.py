"""Gives stored rows the fetched places instead of the bundled ones, so that 北京 and Beijing do not both occur."""

from collections.abc import Callable
from itertools import groupby
from pathlib import Path

import polars as pl

from zebralog.core.declaration import ENRICHED, Dataset
from zebralog.datasets import built_in_names, catalog_of
from zebralog.enrich.addresses import clean_addresses
from zebralog.enrich.geo import places
from zebralog.store.folder import Folder
from zebralog.store.tables import DataFile
from zebralog.store.writer import Writer, writing

_NAMES = ("province", "city", "network")
_PARTS = ("country", "province", "city"), ("network", "asn")


def relocate(folder: Folder, on_wait: Callable[[], None]) -> None:
    """It commits day by day, and the next call does what a killed one left."""
    catalog, databases = catalog_of(folder.path), folder.settings().geo.files
    with writing(folder, on_wait) as writer:
        for name in [name for name in writer.table_names() if name in catalog]:
            prefixes = _place_prefixes(name, catalog[name])
            files = sorted((file for file in writer.files(name) if file.day), key=lambda file: str(file.day))
            for _, of_day in groupby(files, lambda file: file.day):
                if sum(_relocated(writer, file, prefixes, databases) for file in of_day):
                    writer.commit()


def _place_prefixes(name: str, dataset: Dataset) -> dict[str, str]:
    """Each column of addresses, with what the names of its place's columns start with."""
    marked = {column: f"{column}_" for column, mark in dataset.enrich.items() if mark == "address"}
    has_own = name in built_in_names() and dataset.columns.keys() >= {"ip", *ENRICHED["address"]}
    return {"ip": ""} | marked if has_own else marked


def _relocated(writer: Writer, file: DataFile, prefixes: dict[str, str], databases: tuple[Path, ...]) -> bool:
    scan = writer.scan(file)
    stored = scan.collect_schema()
    names = [prefix + name for prefix in prefixes.values() for name in _NAMES if prefix + name in stored]
    if not names or not scan.select(pl.any_horizontal(pl.col(names).str.contains(r"\p{Han}")).any()).collect().item():
        return False
    old = new = writer.read(file)
    for column, prefix in prefixes.items():
        if f"{prefix}country" in stored:
            distinct = old[column].unique()
            found = places(clean_addresses(distinct), databases).select(pl.all().name.prefix(prefix))
            placed = old.select(column).join(found.with_columns(distinct), column, "left", maintain_order="left")
            is_bundled = old[f"{prefix}asn"].is_null()  # a row with one has DB-IP's place of its own time
            for key, *others in _PARTS:
                is_known = is_bundled & placed[prefix + key].is_not_null()  # else the old one is better than none
                new = new.with_columns(
                    placed[prefix + each].zip_with(is_known, old[prefix + each]) for each in (key, *others)
                )
    if new.equals(old):
        return False
    writer.replace([file], new)
    return True
