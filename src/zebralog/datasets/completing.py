"""Fills in what a declaration leaves out."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from zebralog.core.declaration import ENRICHED, Dataset, Measure, PublishedTable, Report, Translated

_HEADLINE_MEASURES, _RAW_COLUMNS, _LOOKUP_LISTS = 6, 12, 3
_ROWS = Measure("count(*)", label=Translated.read({"en": "Rows", "zh": "记录数"}), additive=True)


def completed(dataset: Dataset, own: Mapping[str, Any]) -> Dataset:
    """Whatever a store declares gets a report, a place on the page and a published table, unless it says otherwise."""
    name, page = dataset.name, dataset.page
    columns = ({"time": "timestamp"} if dataset.formats else {}) | dataset.columns
    for key, mark in dataset.enrich.items():
        columns |= {key: columns.get(key, "string")} | {f"{key}_{part}": kind for part, kind in ENRICHED[mark].items()}
    dataset = replace(dataset, columns=columns, measures=dataset.measures or {"rows": _ROWS})
    usual = [*dataset.measures_of(name)]
    own_measures = [key for key in own.get("measures", ()) if key in usual]
    listed_measures = [*dict.fromkeys([*(page.headline or usual)[:3], *own_measures])]
    reports = {"overview": Report(help="The totals")} | dataset.reports
    for key, dimension in dataset.dimensions.items():
        is_listed = key in reports or any([*report.by] == [key] for report in reports.values())
        if dimension.sql and key in own.get("dimensions", ()) and not is_listed:
            reports[key] = Report([key], listed_measures, help=dimension.help or f"By {key}", label=dimension.label)
    for key in _listed_lookup_columns(dataset):
        if key not in reports and all([*report.by] != [key] for report in reports.values()):
            reports[key] = Report([key], listed_measures, help=f"By {key}")
    for key, report in reports.items():
        measures = [*(report.measures or dataset.measures_of(report.view or name))]
        given = own.get("reports", {}).get(key, {})
        # What every built-in report is sorted by, or shows in brief, may be none of this one's measures.
        is_own = "measures" in given or key not in dataset.reports
        brief = given.get("brief", ()) if is_own else report.brief
        sort = report.sort if "sort" in given or (report.sort and not is_own) or report.across else None
        reports[key] = replace(
            report, measures=measures, brief=brief, sort=[f"-{m}" for m in measures[:1]] if sort is None else sort
        )
    added = [key for key in reports if dataset.file and (key in own.get("reports", ()) or key not in dataset.reports)]
    published = {table.report for table in dataset.publish.values()}
    tables = {re.sub(r"\W", "_", f"{name}_{key}"): PublishedTable(key) for key in added if key not in published}
    listed = [key for key in added if reports[key].by and all(key not in tab for tab in page.tabs.values())]
    page = replace(
        page,
        headline=page.headline or usual[:_HEADLINE_MEASURES],
        measures=[*dict.fromkeys([*(page.measures or usual), *own_measures])],
        columns=page.columns or [*[*dataset.columns][:_RAW_COLUMNS], "source_file", "line_number"],
        tabs=page.tabs | ({"more": listed} if page.tabs and listed and "tabs" not in own.get("page", ()) else {}),
    )
    return replace(
        dataset,
        identity=dataset.identity
        or [key for key, kind in dataset.columns.items() if key != "time" and "[" not in kind],
        views={name: "FROM facts"} | dataset.views,
        reports=reports,
        page=page,
        publish=dataset.publish | ({} if "publish" in own else tables),
    )


def _listed_lookup_columns(dataset: Dataset) -> Iterator[str]:
    """The first few of text in each. Numbers are rather there to be measured."""
    for name, lookup in dataset.lookups.items():
        texts = [column for column, kind in lookup.columns.items() if lookup.on and kind == "string"]
        yield from (dataset.joined_name(name, column) for column in texts[:_LOOKUP_LISTS])
