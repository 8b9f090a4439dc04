"""Which datasets a query needs. Each of the others would cost it a reading of its table's log, and its views."""

import duckdb

from zebralog.datasets import Catalog
from zebralog.query.trees import parsed, walk


def needed_by(sql: str, catalog: Catalog) -> Catalog:
    """Those whose views, macros or settings it names. All, if it reads anything but their views."""
    try:
        nodes = [*walk(parsed(sql))]
    except (duckdb.Error, RecursionError):  # the session's check says what is wrong
        return catalog
    tables = {node["table_name"].lower() for node in nodes if node.get("type") in ("BASE_TABLE", "SHOW_REF")}
    if not tables or not tables <= {view for dataset in catalog.values() for view in dataset.all_views}:
        return catalog
    text = sql.lower()
    needed = {
        name: dataset
        for name, dataset in catalog.items()
        if any(word.partition("(")[0].lower() in text for word in (name, *dataset.all_views, *dataset.macros))
    }
    return Catalog(needed, catalog.faults)
