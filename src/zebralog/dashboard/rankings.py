"""A panel's rows: ranked, named and linked."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from zebralog.analysis.worst import LAST, ROWS, gone_silent
from zebralog.core.declaration import Measure, Panel
from zebralog.dashboard.clicks import Clicks
from zebralog.dashboard.page import Headline, Page
from zebralog.dashboard.view import BY_CHANGE
from zebralog.query.builder import Plan
from zebralog.query.comparison import BEFORE, CHANGE
from zebralog.query.filters import Filter
from zebralog.query.trees import columns_in

ROWS_SHOWN = {"list": 8, "pie": 9, "table": 10, "periods": 24, "silent": 10}


@dataclass(frozen=True)
class Line:
    label: str
    code: str  # shown beside a name
    values: dict[str, Any]
    bar: float  # of the longest
    share: float | None  # of the total, for a measure that adds up
    compared: Headline | None = None
    link: str | None = None
    exclude: str | None = None
    chosen: bool = False
    marked: bool = False


class Ranking:
    def __init__(
        self, page: Page, panel: Panel, limit: int = 0, offset: int = 0, *, full: bool = False, live: bool = True
    ) -> None:
        """`full` has all the report's measures, and not just those that fit a panel. Only a `live` one is clicked."""
        self.page, self.panel, self.offset = page, panel, offset
        self.limit = limit or ROWS_SHOWN[panel.kind]
        view, report = page.view, page.dataset.reports[panel.report]
        self.known: dict[str, Measure] = page.dataset.measures_of(report.view or page.dataset.name)
        declared = next((key for key in report.sort if key.lstrip("-") in self.known), None)
        is_chosen = view.measure in self.known
        self.measure = view.measure if is_chosen else (declared or report.measures[0]).lstrip("-")
        listed = (report.brief or report.measures) if full or panel.kind in ("table", "periods") else []
        self.measures = list(dict.fromkeys([*listed, self.measure]))
        grouped = page.plan(panel.report, by=panel.by)
        self.keys, self._unranked = grouped.by, grouped.unranked
        self.period = page.period if panel.kind == "periods" else grouped.period
        self.earlier = page.baseline.earlier if view.compare and not self.period and not page.baseline.lack else None
        self.is_by_change = bool(self.earlier) and view.order in BY_CHANGE
        # What is worst comes first, since that is what someone who ranks by quality is after.
        usual = "asc" if self.known[self.measure].better == "higher" else "desc"
        self.order = view.order if is_chosen and view.order in ("asc", "desc") else usual
        usual_sort = f"-{self.measure}" if usual == "desc" else self.measure
        self._is_as_declared = not is_chosen and [*report.sort][:1] == [usual_sort]
        self._columns = page.session.columns_of(f"FROM {report.view or page.source}")
        # A `where` that tests only the keys holds for every row that has a listed row's keys.
        self._is_narrowed = not columns_in([report.where or "true"], self._columns) <= {*self.keys}
        narrowing = panel.report if self._is_narrowed else None
        self._clicks = Clicks(self.keys, narrowing, page.selection.filters) if self.keys else None
        columns = self._clicks.columns if self._clicks else ()
        self.own = [item for item in page.selection.filters if item.operator == "=" and item.columns == columns]
        self.untested = [item for item in page.group_tests if item.column not in self.known]
        self._all = [*page.selection.filters, *(item for item in page.group_tests if item not in self.untested)]
        # A panel ignores its own filter, so that the other values stay in reach.
        self._filters = [item for item in self._all if full or not live or item not in self.own]

    def plan(self, filters: Sequence[Filter] | None = None, **changes: Any) -> Plan:
        selection = replace(self.page.selection, filters=self._filters if filters is None else filters)
        choices: dict[str, Any] = {"selection": selection, "by": self.keys, "measures": self.measures}
        choices |= {"limit": self.limit, "offset": self.offset, "every": self.period, "earlier": self.earlier}
        if self.period:
            choices["sort"] = ["time:desc", f"{self.measure}:{self.order}"]
        elif self.is_by_change:
            choices["sort"] = [f"{self.measure}{CHANGE}:{BY_CHANGE[self.page.view.order]}"]
        elif not self._is_as_declared:
            choices["sort"] = [f"{self.measure}:{self.order}"]
        return self.page.plan(self.panel.report, **choices | changes)

    def read(self) -> tuple[list[Line], bool]:
        """The lines, and whether there are more."""
        plan = self.plan(totals=self._adds_up)
        rows, self.small_rank_last = self.page.read(plan), plan.ranks_small_groups_last
        rows, more = rows[: self.limit], len(rows) > self.limit
        self.total = rows[0][f"#{self.measure}"] if rows and self._adds_up else None
        listed = [*map(self._filter_of, rows)]
        if more and self._filters != self._all and any(item not in listed for item in self.own):
            chosen = self.page.read(self.plan(self._all))
            rows += [row for row in chosen[: self.limit] if self._filter_of(row) not in listed]
        marked = self._marked()
        longest = max((row[self.measure] or 0 for row in rows), default=0)
        return [self._line(row, longest, marked) for row in rows], more

    def unknown_share(self) -> str:
        """How much lies outside the ranking, such as traffic with no cell."""
        page = self.page
        if not self._unranked or page.dataset.reports[self.panel.report].having:
            return ""
        key, filters = self._unranked[0], [item for item in self._filters if item not in page.group_tests]

        def amount(filters: Sequence[Filter]) -> float:
            plan = self.plan(filters, by=[], measures=[self.measure], sort=[], offset=0, every=None, earlier=None)
            return float(page.read(plan)[0][self.measure] if self._adds_up else page.exactly(plan.count())[0]["count"])

        known, whole = amount([*filters, Filter(key, "!=", "")]), amount(filters)
        if not whole or known == whole:
            return ""
        words, share = page.language, 1 - known / whole
        return words(
            "{column} is unknown for {share} of {measure}, which ranks last.",
            column=words.name(key),
            share="<1%" if share < 0.01 else ">99%" if 0.99 < share < 1 else f"{share:.0%}",
            measure=words.name(self.measure if self._adds_up else "rows").lower(),
        )

    def meaning_of_marks(self) -> str:
        dataset, words = self.page.dataset, self.page.language
        settings = self.page.snapshot.settings.of(dataset.name).variables()
        note = words(dataset.reports[self.panel.marks or self.panel.report].note)
        return re.sub(r"\{(\w+):(\w+)\}", lambda found: words.short(settings.get(found[1]), found[2]), note)

    @property
    def _adds_up(self) -> bool:
        return self.known[self.measure].additive

    def _filter_of(self, row: dict[str, Any]) -> Filter | None:
        """None for a row that no filter picks."""
        if not self._clicks or not {*self._clicks.keys} <= self._columns.keys():
            return None
        return None if any(isinstance(row[key], list) for key in self.keys) else self._clicks.filter_of(row)

    def _marked(self) -> list[Filter | None]:
        if not self.panel.marks:
            return []
        filters = [item for item in self._filters if item not in self.page.group_tests]
        selection = replace(self.page.selection, filters=filters)
        return [
            *map(self._filter_of, self.page.records(self.panel.marks, selection=selection, measures=[self.measure]))
        ]

    def _line(self, row: dict[str, Any], longest: float, marked: list[Filter | None]) -> Line:
        page, view, value, item = self.page, self.page.view, row[self.measure] or 0, self._filter_of(row)
        # What a code lies within is left out of its label.
        dimensions = page.dataset.dimensions
        within = {dimensions[name].within for name in self.keys if name in dimensions}
        parts = [(page.moment(row["time"]), "")] if self.period else []
        parts += [page.label(row, name) for name in self.keys if name not in within]
        line = Line(
            " · ".join(label for label, _ in parts),
            parts[0][1] if len(parts) == 1 else "",
            row,
            float(value / longest) if longest else 0,
            float(value / self.total) if self.total else None,
            Headline(self.measure, self.known[self.measure], row[self.measure], row.get(self.measure + BEFORE)),
        )
        if self.period and (item or not self._is_narrowed):
            since, until = page.ends_of(*page.bucket(row["time"], self.period))
            narrowed = view.toggling(item) if item and item not in self.own else view
            return replace(line, link=narrowed.url(since=since, until=until))
        if not item:
            return line
        link, exclude = view.toggling(item).url(), view.negating(item).url()
        return replace(line, link=link, exclude=exclude, chosen=item in self.own, marked=item in marked)


def silent_lines(page: Page, panel: Panel) -> tuple[str, list[Line], bool]:
    """The column, the lines of its values whose rows have stopped, and whether there are more."""
    key, view = (panel.by or page.dataset.reports[panel.report].by)[-1], page.view
    others = [item for item in page.selection.filters if item not in view.choices_like(Filter.equal(key, None))]
    selection = replace(page.selection, filters=others)
    found = gone_silent(page.session, page.dataset, selection, key, page.language.code, ROWS_SHOWN[panel.kind])
    lines = []
    for row in found.rows:
        item, last = Filter.equal(key, row[key]), page.moment(datetime.fromtimestamp(row[LAST] // 60 * 60, UTC))
        line = Line(*page.label(row, key), {"last": last, "rows": row[ROWS]}, 0, None)
        lines.append(replace(line, link=view.toggling(item).url(), chosen=item in view.filters))
    return key, lines, found.has_more
