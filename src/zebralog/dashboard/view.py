"""What is being looked at: the range, filters, measure and tab. All of it lives in the URL."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cached_property
from typing import Self
from urllib.parse import quote, urlencode

from zebralog.core.declaration import Dataset, PageLayout, Panel
from zebralog.core.errors import UsageError, unknown
from zebralog.dashboard.layout import layout_of
from zebralog.query.asking import Selection
from zebralog.query.comparison import compared_spans
from zebralog.query.filters import Filter
from zebralog.query.times import moment, read_span

MOST_FILTERS = 100
_SINGLE = ("tab", "since", "until", "measure", "order", "compare")
BY_CHANGE = {"rise": "desc", "fall": "asc"}  # orders
_OPPOSITES = {"=": "!=", "~": "!~", "*=": "!*=", "*~": "!*~", ">": "<=", ">=": "<"}
_OPPOSITES |= {second: first for first, second in _OPPOSITES.items()}


@contextmanager
def parameter(name: str) -> Iterator[None]:
    """Blame a usage error on one parameter of the URL."""
    try:
        yield
    except UsageError as error:
        raise UsageError(error.cause, error.remedy, error.place or f"parameter {name}") from None


@dataclass(frozen=True)
class View:
    dataset: Dataset
    tab: str = ""
    since: str = ""
    until: str = ""
    filters: tuple[Filter, ...] = ()
    measure: str = ""  # if none is chosen, each list has its report's own
    order: str = ""
    compare: str = ""  # how far back the span lies that lists are compared with
    source: str = ""  # the SQL view that is measured, such as visits, if a filter needs another than the dataset's own

    @classmethod
    def read(cls, dataset: Dataset, parameters: Iterable[tuple[str, str]]) -> Self:
        single, filters = {}, []
        for name, value in parameters:
            with parameter(name):
                if name not in (*_SINGLE, "where", "page", "lang"):
                    raise unknown("parameter", name, [*_SINGLE, "where"])
                if name == "where" and value.strip():
                    filters.append(Filter.read(value))
                elif name in _SINGLE:
                    single[name] = value
        if len(filters) > MOST_FILTERS:
            raise UsageError(f"there are over {MOST_FILTERS} filters", "use ~ or a range", "parameter where")
        layout = layout_of(dataset)
        choices = {"tab": [*layout.tabs], "measure": [*dataset.measures], "order": ["asc", "desc", *BY_CHANGE]}
        for name, known in choices.items():
            if single.get(name) and single[name] not in known:
                with parameter(name):
                    raise unknown(name, single[name], known)
        if (compare := single.get("compare")) and compare != "previous":
            with parameter("compare"):
                compared_spans(None, None, compare, "UTC")
        return cls(dataset, filters=tuple(dict.fromkeys(filters)), **single)

    @cached_property
    def layout(self) -> PageLayout:
        return layout_of(self.dataset, self.source)

    @property
    def shown_tab(self) -> str:
        return self.tab if self.tab in self.layout.tabs else next(iter(self.layout.tabs))

    @property
    def shown_measure(self) -> str:
        known = self.dataset.measures_of(self.source or self.dataset.name)
        return self.measure if self.measure in known else self.layout.measures[0]

    def panels(self) -> list[Panel]:
        chosen = {item.column for item in self.filters if item.operator == "=" and not item.among}
        panels = (self.layout.panels[name] for name in self.layout.tabs[self.shown_tab])
        return [panel for panel in panels if chosen.issuperset(panel.when) and chosen.isdisjoint(panel.unless)]

    def selection(self, timezone: str) -> Selection:
        ends = []
        for name, text in (("since", self.since), ("until", self.until)):
            with parameter(name):
                ends.append(_end(text, timezone) if text else None)
        with parameter("until"):
            return Selection(ends[0], ends[1], self.filters)

    def parameters(self, *without: str) -> list[tuple[str, str]]:
        pairs = [(name, getattr(self, name)) for name in _SINGLE if name not in without]
        return [(name, value) for name, value in pairs if value] + [("where", str(item)) for item in self.filters]

    def url(self, path: str = "", **changes: object) -> str:
        pairs = self.parameters(*changes) + [(name, str(value)) for name, value in changes.items() if value]
        return f"/{self.dataset.name}{path}?{urlencode(pairs, quote_via=quote, safe='=/:,!@')}".removesuffix("?")

    def toggling(self, item: Filter) -> Self:
        """With a row chosen, or no longer chosen."""
        if item in self.filters:
            return self.without(item)
        replaced = self.choices_like(item) if self.layout.one_at_a_time else []
        return self.without(*replaced).adding(item)

    def choices_like(self, item: Filter) -> list[Filter]:
        """The chosen rows of its list."""
        return [each for each in self.filters if each.operator == "=" and each.columns == item.columns]

    def negating(self, item: Filter) -> Self:
        return self.without(item).adding(replace(item, operator=_OPPOSITES[item.operator]))

    def adding(self, *items: Filter) -> Self:
        return replace(self, filters=tuple(dict.fromkeys(self.filters + items)))

    def without(self, *items: Filter) -> Self:
        """A code that means something only within a removed one goes too."""
        kept = tuple(item for item in self.filters if item not in items)
        chosen = {item.column for item in items if item.operator == "="}
        gone = chosen - {item.column for item in kept if item.operator == "="}
        dimensions = self.dataset.dimensions
        orphans = [
            item
            for item in kept
            if item.column in dimensions and dimensions[item.column].within in gone - {*item.columns}
        ]
        view = replace(self, filters=kept)
        return view.without(*orphans) if orphans else view


def _end(text: str, timezone: str) -> datetime:
    """An end such as 24h moves once a minute, so that a page's parts and its download have the same rows."""
    time = moment(text, timezone)
    return time.replace(second=0, microsecond=0) if (read_span(text) or timedelta()) >= timedelta(hours=1) else time
