"""A view of a snapshot: its span of time and headline numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from threading import Event
from typing import Any
from zoneinfo import ZoneInfo

from zebralog.core.declaration import Measure, Report
from zebralog.core.errors import unknown
from zebralog.core.sqltext import identifier
from zebralog.dashboard.language import Language
from zebralog.dashboard.layout import layout_of
from zebralog.dashboard.view import View, parameter
from zebralog.query.answer import Answer
from zebralog.query.asking import Query, Selection
from zebralog.query.builder import Plan
from zebralog.query.comparison import OverlapError, compared_spans
from zebralog.query.countries import COUNTRY, COUNTRY_NAME
from zebralog.query.coverage import Baseline, baseline_of
from zebralog.query.filters import IN_REPORT, Filter, conditions
from zebralog.query.session import HAS_SCANNED
from zebralog.query.snapshot import Records, Snapshot
from zebralog.query.spelling import as_stored
from zebralog.query.times import is_relative, period_end, spelled, suitable_period

_RECENT = {"24h": timedelta(days=1), "7d": timedelta(days=7), "30d": timedelta(days=30)}
_DAYS_OFFERED = 400


@dataclass(frozen=True)
class Headline:
    name: str
    measure: Measure
    value: Any
    before: Any = None

    @property
    def change(self) -> float | None:
        """In points for a percentage, else as a share of the earlier value."""
        if self.value is None or self.before is None:
            return None
        if self.measure.unit == "percent":
            return float(self.value - self.before)
        return float((self.value - self.before) / abs(self.before)) if self.before else None

    def change_in(self, language: Language) -> str:
        """A rise to ten times or more is told as a factor."""
        if (change := self.change) is None:
            return "–"
        arrow = "↑" if change > 0 else "↓" if change < 0 else "="
        if self.measure.unit == "percent":
            return f"{arrow} {abs(change) * 100:,.1f}{language(' pt')}"
        return f"{arrow} ×{change + 1:,.0f}" if change >= 9 and self.before > 0 else f"{arrow} {abs(change):,.1%}"

    def difference_in(self, language: Language) -> str:
        """In the measure's own unit, by which lists are sorted."""
        if self.value is None or self.before is None or self.measure.unit == "percent":
            return self.change_in(language)
        arrow = "↑" if self.value > self.before else "↓" if self.value < self.before else "="
        return f"{arrow} {language.short(abs(self.value - self.before), self.measure.unit)}"

    @property
    def verdict(self) -> str:
        if self.value is None or self.before in (None, self.value) or not self.measure.better:
            return "neutral"
        return "good" if (self.value > self.before) == (self.measure.better == "higher") else "bad"


class Page:
    def __init__(
        self,
        snapshot: Snapshot,
        view: View,
        language: Language,
        abandoned: Event | None = None,
        *,
        may_estimate: bool = False,
        compare: str | None = None,
    ) -> None:
        self.snapshot, self.language, self.compare = snapshot, language, compare or view.compare or None
        self._abandoned, self._may_estimate = abandoned, may_estimate
        self.is_estimate = False  # whether any of its numbers is one
        self.dataset, self.session = view.dataset, snapshot.session()
        self.zone = ZoneInfo(snapshot.settings.timezone)
        days = view.selection(self.zone.key).days
        with parameter("where"):
            self.view = view = self._checked(view, days)
        self.source = view.source or self.dataset.name
        self.columns = self.session.columns_of(f"FROM {self.source}")
        self.measures = self.dataset.measures_of(self.source)
        self.group_tests = [item for item in view.filters if item.column not in self.columns]  # which only lists take
        on_rows = tuple(item for item in view.filters if item not in self.group_tests)
        self.selection = replace(view.selection(self.zone.key), filters=on_rows)
        if view.compare not in ("", "previous") and not self.selection.since and self.extent:
            (since, _), _ = compared_spans(None, self.span[1], view.compare, self.zone.key)
            self.selection = replace(self.selection, since=since)
            del self.span

    def _checked(self, view: View, days: tuple[date, date]) -> View:
        """With its filters as they are stored, and the first source that has all their columns."""
        dataset, filters = self.dataset, as_stored(view.filters, self.session, self.dataset, days)
        named = {column for item in filters for column in item.tested}
        listed = (dataset.reports[panel.report].view for panel in layout_of(dataset).panels.values())
        known: dict[str, str] = {}
        for source in dict.fromkeys([dataset.name, *filter(None, listed)]):
            types = dict.fromkeys(dataset.measures, "DOUBLE") | self.session.columns_of(f"FROM {source}")
            if named <= types.keys():
                conditions(filters, types, self.zone.key, [])
                return replace(view, filters=filters, source="" if source == dataset.name else source)
            known = known or types
        raise unknown("column", min(named - known.keys()), known)

    def plan(self, report: str = "", **choices: Any) -> Plan:
        """Without a report, the totals: the overview's, less any grouping that a store has given it."""
        declared = self.dataset.reports[report or "overview"]
        if not report:
            sort = [key for key in declared.sort if key.lstrip("-") not in declared.by]
            declared = replace(declared, by=(), sort=sort, timeline=False, having=None, listed=None)
        if self.view.source and declared.view != self.source:
            declared = Report(measures=self.view.layout.measures, view=self.source)
        query = Query(self.dataset, declared, self.selection, language=self.language.code)
        return Plan(self.session, replace(query, **choices))

    def records(self, report: str = "", **choices: Any) -> Records:
        return self.read(self.plan(report, **choices))

    def read(self, plan: Plan) -> Records:
        answer = plan.answer()
        if self._may_estimate and not self.snapshot.knows(answer) and (estimate := plan.estimate()):
            self.is_estimate = True
            return self.snapshot.records(estimate, self._abandoned, is_estimate=True)
        return self.exactly(answer)

    def exactly(self, answer: Answer) -> Records:
        return self.snapshot.records(answer, self._abandoned)

    @cached_property
    def extent(self) -> tuple[datetime, datetime] | None:
        """The times of the dataset's first and last rows."""
        return self.session.extent(self.dataset)

    @cached_property
    def span(self) -> tuple[datetime, datetime]:
        first, last = self.extent or (datetime.now(UTC),) * 2
        start = self.selection.since or first.replace(microsecond=0)
        end = self.selection.until or last.replace(microsecond=0) + timedelta(seconds=1)
        return start, max(start, end)

    @cached_property
    def period(self) -> str:
        start, end = self.span
        return suitable_period(end - start)

    def days(self) -> list[tuple[date, str]]:
        """The latest days that may have data, each with its link."""
        if not self.extent:
            return []
        first, last = (time.astimezone(self.zone).date() for time in self.extent)
        starts = [datetime.fromisoformat(day).replace(tzinfo=UTC) for day in self.session.days[self.dataset.name]]
        ends = [start + timedelta(hours=23.9) for start in starts]
        days = sorted({time.astimezone(self.zone).date() for time in starts + ends}, reverse=True)
        held = [day for day in days if first <= day <= last][:_DAYS_OFFERED]
        return [(day, self.view.url(since=day, until=day + timedelta(days=1))) for day in held]

    def recent_ranges(self) -> list[str]:
        age = datetime.now(UTC) - self.extent[1] if self.extent else timedelta.max
        return [name for name, length in _RECENT.items() if age < length or name == self.view.since]

    @cached_property
    def baseline(self) -> Baseline:
        try:
            return baseline_of(self.session, self.dataset, self.selection, self.compare, self.read, self.view.source)
        except OverlapError:  # the range has been widened since, which must not cost the page
            if not self.view.compare:
                raise
            return Baseline(lack="too long")

    @property
    def pinned(self) -> View:
        """With the very times on the screen in place of such as 24h, for a download or a link to send."""
        view = self.view
        is_fixed = not any(is_relative(end) for end in (view.since, view.until))
        if is_fixed and bool(view.since) == bool(self.selection.since):
            return view
        start, end = self.span
        return replace(view, since=self.spelled(start), until=self.spelled(end) if end > start else "")

    @cached_property
    def unscanned(self) -> list[str]:
        """The measures that mean nothing until there has been a scan for scrapers."""
        if self.session.contents[self.dataset.name].variables.get(HAS_SCANNED, True):
            return []
        return [name for name, measure in self.measures.items() if HAS_SCANNED in measure.sql]

    def rows_before_rules(self) -> int:
        """How many of the span's rows were loaded while there were no rules, and so have no labels or fields."""
        if not self.dataset.has_rules:
            return 0
        unread = Selection(*self.selection.ends, [Filter.equal("rules_version", 0)])
        return int(self.exactly(self.plan(selection=unread).count())[0]["count"])

    @property
    def comparison(self) -> str:
        """What the changes go against, or why there are none."""
        language, baseline = self.language, self.baseline
        span = " – ".join(map(self.moment, baseline.earlier or ()))
        return {
            None: language("Changes are against {span}.", span=span),
            "no rows": language("No change is shown: there are no rows in this period."),
            "no earlier rows": language("No change is shown: there are no earlier rows to compare with."),
            "few earlier rows": language("No change is shown: {span} has too few rows to compare with.", span=span),
            "earlier gaps": language(
                "No change is shown: {span} has little or no data for some of its time.", span=span
            ),
            "gaps": language("No change is shown: this period has gaps that {span} has not.", span=span),
            "too long": language("No change is shown: this range would overlap the one that it is compared with."),
        }[baseline.lack]

    def headline(self) -> list[Headline]:
        names, earlier = self.view.layout.headline, None if self.baseline.lack else self.baseline.earlier
        (now,) = self.records(measures=names)
        (before,) = (
            self.records(measures=names, selection=Selection(*earlier, self.selection.filters)) if earlier else [{}]
        )
        return [Headline(name, self.measures[name], now[name], before.get(name)) for name in names]

    def bucket(self, start: datetime, period: str | None = None) -> tuple[datetime, datetime]:
        return start, period_end(start.astimezone(self.zone), period or self.period)

    def ends_of(self, start: datetime, end: datetime) -> tuple[str, str]:
        """Of as much of a period as lies in the view, as an address has them."""
        start, end = max(start, self.selection.since or start), min(end, self.selection.until or end)
        return self.spelled(start), self.spelled(end)

    def wall(self, time: datetime) -> str:
        return f"{time.astimezone(self.zone):%Y-%m-%dT%H:%M:%S}"

    def moment(self, time: datetime) -> str:
        return self.wall(time).replace("T", " ").removesuffix(":00")

    def spelled(self, time: datetime) -> str:
        return spelled(time.astimezone(self.zone))

    def value_of(self, item: Filter, among: Sequence[Filter] = ()) -> str:
        """A filter's value, with the name behind its code."""
        if item.among:
            return " · ".join(self._part(part, item.among) for part in item.parts)
        if not item.value:
            return self.language("(empty)") if item.is_empty_text else self.language("(unknown)")
        if item.column == IN_REPORT:
            return self.language.name(item.value, "panels")
        key = f"{item.column}={item.value}"
        if (name := self.language.name(key)) != key:
            return name
        if item.column == COUNTRY:
            from zebralog.enrich.countries import country_name

            return country_name(item.value, self.language.code)
        dimension = self.dataset.dimensions.get(item.column)
        if not dimension or not dimension.names or item.operator not in ("=", "!="):
            return item.value
        within = [each for each in among or self.selection.filters if each.column == dimension.within]
        values: list[object] = []
        tests = conditions([replace(item, operator="="), *within], self.columns, self.zone.key, values)
        names = ", ".join(map(identifier, dimension.names))
        sql = f"SELECT {names} FROM {self.source} WHERE {' AND '.join(tests)} LIMIT 1"
        found = self.exactly(Answer(self.session, sql, values))
        return (found and self.name_in(found[0], dimension.names)) or item.value

    def _part(self, part: Filter, among: Sequence[Filter]) -> str:
        operator = "" if part.operator == "=" else f"{self.language.name(part.operator)} "
        return operator + self.value_of(part, among)

    def name_in(self, row: Mapping[str, Any], names: Any) -> str | None:
        """Of a code's names, the one in this language, else the first."""
        ordered = sorted(names, key=lambda name: not name.endswith(f"_{self.language.code}"))
        return next((row[name] for name in ordered if row.get(name)), None)

    def label(self, row: Mapping[str, Any], key: str) -> tuple[str, str]:
        """A group's name, and the code that is shown beside it."""
        value = row[key]
        if value is None:
            return self.language.name(f"{key}=") if f"{key}=" in self.dataset.labels else self.language("(unknown)"), ""
        if value == "":
            return self.language("(empty)"), ""
        if isinstance(value, bool):
            return self.language.name(f"{key}={str(value).lower()}"), ""
        if f"{key}={value}" in self.dataset.labels:
            return self.language.name(f"{key}={value}"), ""
        dimension = self.dataset.dimensions.get(key)
        name = self.name_in(row, [COUNTRY_NAME] if key == COUNTRY else dimension.names if dimension else [])
        if name and name != str(value):
            return name, str(value)
        parent = self.dataset.dimensions.get(dimension.within or "") if dimension and dimension.names else None
        parent_name = parent and self.name_in(row, parent.names)
        # What tells it from its neighbours comes first, where no narrow screen cuts it off.
        return (f"{self.language.name(key)} {value}", parent_name) if parent_name else (self.language.cell(value), "")
