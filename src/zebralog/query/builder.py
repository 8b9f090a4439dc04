"""The one query builder: from a declared report and a user's choices to SQL."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property

from zebralog.core.declaration import Dimension, Measure
from zebralog.core.errors import UsageError, ZebraError, unknown
from zebralog.core.sqltext import identifier
from zebralog.query.aggregation import Aggregation, Scope
from zebralog.query.answer import Answer
from zebralog.query.asking import Query, Selection
from zebralog.query.cache.shortcuts import answer_of, estimating, through_copies
from zebralog.query.comparison import (
    BEFORE,
    CHANGE,
    VANISHED,
    as_it_was,
    side_by_side,
    with_changes,
)
from zebralog.query.countries import COUNTRY, COUNTRY_NAME
from zebralog.query.filters import Filter, conditions
from zebralog.query.findings import finding_in
from zebralog.query.listing import Listing, page_of
from zebralog.query.partials import Split
from zebralog.query.session import Session
from zebralog.query.times import PERIODS, period_end, period_named, suitable_period

ENOUGH_ROWS = 30  # to judge a span or a group by
_ROWS, _LISTED = "#rows", "#listed"  # measures that a query may need for itself
_RATE = re.compile(r"\b(avg|mean|median|quantile\w*)\s*\(|/\s*(nullif|count|sum)\s*\(", re.IGNORECASE)


class Plan:
    """A query, checked against the columns of its view. It builds SQL, which runs when an answer is read."""

    def __init__(self, session: Session, query: Query) -> None:
        session.before_report()
        query = replace(query, selection=query.selection.as_stored(session, query.dataset))
        self.session, self.query = session, query
        self._dataset, self._report = query.dataset, query.report
        self._view = query.report.view or query.dataset.name
        for setting, remedy in query.report.needs.items():
            if not any(map(str.strip, getattr(session.settings.of(query.dataset.name), setting))):
                raise UsageError(f"this report needs the setting {setting!r}, which is empty", remedy)
        self._columns = session.columns_of(f"FROM {self._view}")
        self._columns |= {COUNTRY_NAME: "VARCHAR"} if COUNTRY in self._columns else {}
        self._across = list(session.columns_of(query.report.across)) if query.report.across else []
        declared = query.dataset.measures_of(self._view)
        self._check_defined("this report", query.report.uses)
        self._known = {name: item for name, item in declared.items() if self._columns.keys() >= set(item.uses)}
        self._measure_of = {column: name for name in self._known for column in self._spelled(name)}
        self.period, self.by = self._grouping()
        if query.earlier and (self.period or "time" in self.by):
            raise UsageError(
                "--compare cannot group by time", "leave out the period, and use a report such as overview"
            )
        self.names = [name for key in self.by for name in self._dimension(key).names if name not in self.by]
        usual = [name for name in query.report.measures if name in self._known]
        self.measures = [name for name in query.measures or usual if name not in self.by]
        for name in self.measures:
            if name not in self._measure_of:
                raise self._lacking("measure", name, [*self._measure_of])
        self.measures = list(dict.fromkeys(self._measure_of[name] for name in self.measures))
        for name in (name for item in query.selection.filters for name in item.tested):
            if name not in self._columns and name not in self._measure_of:
                raise self._lacking("column", name, [*self._columns, *self._measure_of])

    def aggregations(self) -> list[Aggregation]:
        """One for the selection, and one for any earlier span."""
        aggregates = {name: _aggregate(measure) for name, measure in self._needed.items()}
        across, is_alone = self._report.across, self._keys == self._across
        return [
            Aggregation(self._scope(each, self._shown), aggregates, self.by, self.period, self.names, across, is_alone)
            for each in self._selections
        ]

    def answer(self, aggregated: Sequence[str] = ()) -> Answer:
        """`aggregated` has the SQL that reads the results of the `aggregations`, if those were run elsewhere."""
        steps, listing, values = self.aggregations(), self._listing(), list[object]()
        sql = listing.sql(aggregated or [step.sql(values) for step in steps], values)
        units = {column: item.unit for name, item in self._needed.items() for column in self._spelled(name)}
        answer = Answer(self.session, sql, values, self.query.limit, units)
        if aggregated:
            return answer
        return replace(answer, shortcut=through_copies(steps, listing), frugal=self._by_parts, basis=self._basis)

    def _by_parts(self) -> Answer:
        """DuckDB holds all of a percentile's values in memory, but can count each distinct one on disk."""
        merged = []
        for n, step in enumerate(self.aggregations()):
            values: list[object] = []
            try:
                split = Split(self.session, step.rows(values), values, step.keys, step.results)
            except UsageError:
                remedy = "choose a shorter span, or raise cache.memory_mb in zebra.toml"
                raise ZebraError("this report needs more memory than it may use", remedy) from None
            self.session.db.execute(f"CREATE OR REPLACE TEMP TABLE parts_{n} AS {split.partial()}", values)
            merged.append(split.merged(f"parts_{n}"))
        return self.answer(merged)

    def estimate(self) -> Answer | None:
        """The answer from a sample, if there is one and the exact answer is slow. What it cannot tell is NULL."""
        ranking = self.sorting_measures[:1] or (self.measures if self._keys else [])
        if not (shortcut := estimating(self.aggregations(), self._listing(), ranking)):
            return None
        exact = self.answer()
        return replace(exact, sql=f"/* estimate */ {exact.sql}", shortcut=shortcut)

    @property
    def _basis(self) -> str | None:
        first, last = self.query.days
        return self.session.fingerprint(self._dataset, str(first), str(last), self._view)

    def _listing(self) -> Listing:
        keys, measures = self._keys, self._needed
        # In a top list, an unknown cell is not one of the cells.
        ranks = [(f"{identifier(key)} IS NULL", "asc") for key in self.unranked if self.query.limit]
        # Having no rate, a group that vanished would come last. It leads once a test has left out the small ones.
        if self.query.earlier and (self._on_measures or self._report.having) and self._ranks_the_worst_first:
            ranks.append((VANISHED, "desc"))
        if self.ranks_small_groups_last:
            is_change = self._order(keys)[0][0].endswith(CHANGE) and self.query.earlier
            counts = map(identifier, [_ROWS, _ROWS + BEFORE] if is_change else [_ROWS])
            ranks.append((f"least({', '.join(counts)}) < {ENOUGH_ROWS}", "asc"))
        ranks += [(identifier(name), direction) for name, direction in self._order(keys)]
        if self.period and not self.query.sort:
            ranks.insert(0, ("time", "asc"))
        # Ties are broken by the keys as text, so output is repeatable.
        as_text = [key for key in keys if key != "time" and key not in self._across]
        ties = [identifier(key) + ("::VARCHAR NULLS FIRST" if key in as_text else "") for key in keys]
        columns = {column: "DOUBLE" for name in measures for column in self._spelled(name)}

        spans = [_LISTED, _LISTED + BEFORE] if self.query.earlier else [_LISTED]
        listed = [f"{' + '.join(map(identifier, spans))} > 0"] if _LISTED in measures else []

        def tests(values: list[object]) -> list[str]:
            chosen = conditions(self._on_measures, columns, self.session.settings.timezone, values)
            having = [f"({self._having})"] if self._report.having else []
            if not self.query.earlier or not chosen + having:
                return listed + chosen + having
            # A group that has vanished is judged by what it was. The report's own test has no rates to hold against it.
            counts = [name for name, measure in measures.items() if measure.additive]
            was = [as_it_was(test, measures) for test in chosen]
            was += [as_it_was(f"{test} IS NOT FALSE", counts) for test in having]
            return [*listed, f"({' AND '.join(chosen + having)} OR {VANISHED} AND {' AND '.join(was)})"]

        return Listing(
            self._shown,
            lambda now, before: side_by_side(now, before, keys, self.names, measures),
            tests,
            [name for name in self.measures if self.query.totals and measures[name].additive],
            ranks if keys else [],
            ties,
            self.query.limit,
            self.query.offset,
        )

    @property
    def ranks_small_groups_last(self) -> bool:
        """A rate over a few rows says little. A test of the groups' measures takes the place of this rule."""
        if not self.by or self._on_measures or self._report.having or not self.query.sort:
            return False
        measure = self._known.get(self._measure_of.get(self._order(self._keys)[0][0], ""))
        return bool(measure and not measure.additive and _RATE.search(measure.sql))

    @property
    def _ranks_the_worst_first(self) -> bool:
        """By a rate or a mean, or by its change."""
        name, direction = next(iter(self._order(self._keys)), ("", ""))
        measure = self._known.get(self._measure_of.get(name, ""))
        worst_first = {"higher": "asc", "lower": "desc", None: None}
        return bool(measure and not measure.additive and direction == worst_first[measure.better])

    @property
    def _time_covered(self) -> timedelta:
        extent = self.session.extent(self._dataset, *self.query.selection.ends)
        return extent[1] - extent[0] if extent else timedelta()

    @cached_property
    def _having(self) -> str:
        """With `$days`: how long a time each group covers, of the data that there is."""
        if "$days" not in (having := self._report.having or ""):
            return having
        span = self._time_covered
        if self.period:
            start = datetime.fromtimestamp(0, UTC)
            span = min(span, period_end(start, self.period) - start)
        return having.replace("$days", f"{span / timedelta(days=1):.17e}")  # a DOUBLE: a DECIMAL would overflow

    def rows(self, columns: Sequence[str] = ()) -> Answer:
        """The rows behind the report, oldest first."""
        for name in [*columns, *(item.column for item in self.query.selection.filters)]:
            if name not in self._columns:
                raise unknown("column", name, self._columns)
        values: list[object] = []
        ties = [name for name in ("source_id", "line_number") if name in self._columns]
        selected = ", ".join(map(identifier, columns)) or "*"
        rows = self._scope(self.query.selection, columns).sql(values)
        sql = f"SELECT {selected} FROM {rows} ORDER BY {', '.join(['time', *ties])}"
        page = page_of(self.query.limit, self.query.offset)
        return Answer(self.session, f"{sql} {page}", values, self.query.limit, basis=self._basis)

    def count(self) -> Answer:
        counting = Aggregation(self._scope(self.query.selection), {"count": "count(*)"})
        return replace(answer_of(counting), basis=self._basis)

    @property
    def unranked(self) -> list[str]:
        return [key for key in self.by if self._dimension(key).unknown]

    @property
    def sorting_measures(self) -> list[str]:
        """Those that the user sorts by."""
        order = self._order(self._keys)[: len(self.query.sort)]
        return [self._measure_of[name] for name, _ in order if name in self._measure_of]

    @property
    def _keys(self) -> list[str]:
        return (["time"] if self.period else []) + self.by

    @property
    def absent_labels(self) -> dict[str, str]:
        return {key: self._dimension(key).absent for key in self.by}

    def unknown_share(self, key: str) -> Aggregation:
        share = f"coalesce(avg(({identifier(key)} IS NULL)::INTEGER), 0)"
        return Aggregation(self._scope(self.query.selection), {"share": share})

    @property
    def _selections(self) -> list[Selection]:
        selection, earlier = self.query.selection, self.query.earlier
        return [selection, Selection(*earlier, selection.filters)] if earlier else [selection]

    @property
    def _shown(self) -> list[str]:
        named = ((key, name) for key in self._keys for name in (key, *self._dimension(key).names))
        labels = [name for key, name in named if name == key or name in self.names]
        return labels + [column for name in self.measures for column in self._spelled(name)]

    @property
    def _on_measures(self) -> list[Filter]:
        return [item for item in self.query.selection.filters if item.column not in self._columns]

    @property
    def _needed(self) -> dict[str, Measure]:
        """Those that are shown, sorted by or filtered on."""
        keys = self._keys
        used = [*self.measures, *(name for name, _ in self._order(keys)), *(item.column for item in self._on_measures)]
        used += self._report.measures if self._report.having else []
        names = [self._measure_of[name] for name in used if name in self._measure_of and name not in keys]
        own = {_ROWS: "count(*)"} if self.ranks_small_groups_last else {}
        own |= {_LISTED: f"count(*) FILTER ({self._report.listed})"} if self._report.listed and self.by else {}
        return {name: Measure(sql, additive=True) for name, sql in own.items()} | {n: self._known[n] for n in names}

    def _spelled(self, measure: str) -> list[str]:
        return with_changes(measure) if self.query.earlier else [measure]

    def _dimension(self, name: str) -> Dimension:
        declared = self._dataset.dimensions.get(name, Dimension())
        return replace(declared, names=[COUNTRY_NAME]) if name == COUNTRY else declared

    def _check_defined(self, what: str, columns: Sequence[str]) -> None:
        if missing := [name for name in columns if name not in self._columns]:
            raise UsageError(
                f"{what} needs {' and '.join(missing)}, which the rules do not define",
                "add a label or field of that name with `zebra rules import`, or on the page /rules",
            )

    def _lacking(self, kind: str, name: str, known: list[str]) -> UsageError:
        """Tell a name that belongs to other reports, or waits for rules, from a misspelt one."""
        dataset, session = self._dataset, self.session
        if not self.query.earlier and any(name in with_changes(measure) for measure in self._known):
            return UsageError(f"{name} needs a span to compare with", "add --compare 1d, or --compare previous")
        if name in dataset.measures:
            self._check_defined(f"the measure {name}", dataset.measures[name].uses)
        for view in dataset.all_views:
            if name in (dataset.measures_of(view) if kind == "measure" else session.columns_of(f"FROM {view}")):
                titles = [title for title, report in dataset.reports.items() if (report.view or dataset.name) == view]
                if titles or view in dataset.views:
                    remedy = f"use one of {', '.join(titles)}" if titles else f"query {view} with `zebra sql`"
                    return UsageError(f"this report has no {kind} {name!r}", remedy)
        return unknown(kind, name, known)

    def _grouping(self) -> tuple[str | None, list[str]]:
        query = self.query
        asked = list(self._report.by if query.by is None else query.by)
        if query.by is None:
            filtered = [item.column for item in query.selection.filters if item.operator == "="]
            asked += [self._report.drill[column] for column in filtered if column in self._report.drill]
        periods = [period for name in asked if name not in self._columns and (period := period_named(name))]
        if query.every:
            if not (every := period_named(query.every)):
                raise unknown("period", query.every, PERIODS)
            periods = [every] if query.by is None else [*periods, every]
        if len({*periods, *({"time"} & set(asked))}) > 1:
            raise UsageError("a report has one period", f"choose one of {', '.join(PERIODS)}")
        by: list[str] = []
        for name in asked:
            if name in self._columns:
                by += filter(None, [self._dimension(name).within, name])
            elif not period_named(name) and name not in self._across:
                raise self._lacking("column", name, [*self._columns, *PERIODS])
        if self._report.timeline and query.by is None and not periods:
            periods = [suitable_period(self._time_covered)]
        return periods[0] if periods else None, list(dict.fromkeys(by + self._across))

    def _order(self, keys: list[str]) -> list[tuple[str, str]]:
        """Declared keys rise unless marked `-`. A user's measure falls unless it ends in `:asc`."""
        order = []
        for text in self.query.sort:
            name, _, direction = text.lower().lstrip("+-").partition(":")
            if name not in keys + self.names and name not in self._measure_of:
                raise self._lacking("measure", name, [*self._measure_of, *keys, *self.names])
            if direction not in ("", "asc", "desc"):
                raise unknown("direction", direction, ["asc", "desc"])
            usual = "asc" if name in keys + self.names else "desc"
            order.append((name, direction or {"+": "asc", "-": "desc"}.get(text[0], usual)))
        declared = [(text.lstrip("-"), "desc" if text[0] == "-" else "asc") for text in self._report.sort]
        return order + [item for item in declared if item[0] in self._known or item[0] in keys]

    def _scope(self, selection: Selection, shown: Sequence[str] = ()) -> Scope:
        filters = [item for item in selection.filters if item.column in self._columns]
        is_named = COUNTRY_NAME in [*shown, *(name for item in filters for name in item.columns)]
        return Scope(
            self.session,
            self._dataset,
            self._view,
            self._columns,
            *selection.ends,
            filters,
            self._report.where,
            finding_in(self._report.finding, self._view, selection.days) if self._report.finding else "",
            self.query.language if is_named else None,
        )


def _aggregate(measure: Measure) -> str:
    """A sum of whole numbers stays whole, and one of money keeps its cents."""
    return f"coalesce({measure.sql}, 0)" if measure.additive else measure.sql
