"""One period's digest: as a file, as a mail and as a few lines for chat."""

from collections.abc import Iterator
from itertools import zip_longest

from zebralog.alerts.digest.schedule import DigestEntry, Period
from zebralog.alerts.receivers import Message
from zebralog.bots.listing import read_list
from zebralog.core.settings import Settings
from zebralog.dashboard.standalone import html_of
from zebralog.dashboard.summary import DatasetSummary, SpanSummary
from zebralog.dashboard.view import View
from zebralog.datasets.scanning import SCANNED
from zebralog.outputs.export.run import Destination
from zebralog.query.comparison import compared_spans
from zebralog.query.snapshot import Snapshot
from zebralog.query.times import moment
from zebralog.store.folder import Folder

_MOST_INCIDENTS, _MOST_FIGURES, _MOST_NAMED = 3, 3, 3  # in the short text
_MOST_BYTES, _LONGEST_LINE = 1800, 240  # WeCom takes 2,048 bytes, and Discord 2,000 characters


class Digest:
    def __init__(self, folder: Folder, settings: Settings, entry: DigestEntry, period: Period) -> None:
        since, until = (moment(day, settings.timezone) for day in period)
        if entry.compare:  # refused even while there are no rows
            compared_spans(since, until, entry.compare, settings.timezone)
        snapshot, self._dashboard = Snapshot(folder, settings), entry.dashboard or ""
        names = entry.datasets or [name for name in snapshot.catalog if snapshot.counts[name].rows]
        datasets = (snapshot.catalog.named(name).with_rules(snapshot.defined) for name in dict.fromkeys(names))
        views = [View(dataset, since=str(period.first), until=str(period.following)) for dataset in datasets]
        self._summary = SpanSummary(snapshot, views, entry.language, entry.compare)
        if SCANNED.keys() & {*names}:
            self._summary.scrapers = read_list(folder, settings, since=since, until=until)
        language, faults = self._summary.language, () if entry.datasets else snapshot.catalog.faults
        self._summary.notes += [language("{name} is left out: its declaration has a fault.", name=n) for n in faults]
        self._title = language("Weekly digest") if entry.every == "week" else language("Daily digest")
        days = dict.fromkeys([period.first, period.last])
        self._days = " – ".join(map(str, days))
        self._span = f"{' – '.join(map(language.day, days))} · {settings.timezone}"

    @property
    def subject(self) -> str:
        language, parts, count = self._summary.language, self._summary.parts, len(self._summary.incidents)
        found: list[str] = []
        if count:
            found.append(language("1 incident") if count == 1 else language("{count} incidents", count=count))
        if not any(part.rows for part in parts):
            found.append(language("no data"))
        elif any(part.is_cut_short for part in parts):
            found.append(language("some data is missing"))
        return " · ".join([f"Zebra {self._title} {self._days}", *found])

    @property
    def text(self) -> str:
        lines = (" ".join(line.split()) for line in self._lines())
        text = "\n".join(line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}…" for line in lines)
        if len(text.encode()) > _MOST_BYTES:
            text = text.encode()[:_MOST_BYTES].rpartition(b"\n")[0].decode() + "\n…"
        return f"{text}\n{self._dashboard}".strip()

    def message(self) -> Message:
        html = html_of(self._summary, self._title, self._span, charts=False, dashboard=self._dashboard)
        return Message(self.subject, self.text, html)

    def write(self, destination: Destination) -> None:
        destination.write_page(html_of(self._summary, self._title, self._span, dashboard=self._dashboard))

    def _lines(self) -> Iterator[str]:
        """A doubt comes first in its line, where no cut can take it away."""
        summary, language = self._summary, self._summary.language
        for each in summary.incidents[:_MOST_INCIDENTS]:
            yield " · ".join(filter(None, [each.subject, "" if each.is_sure else language("Not sure"), each.sentence]))
        if rest := len(summary.incidents[_MOST_INCIDENTS:]):
            yield language("And {count} more.", count=rest)
        if not summary.parts:
            yield language("There are no rows in this period.")
        elif not summary.incidents and any(part.rows for part in summary.parts):
            limited = language("No incidents were found, but not everything could be judged.")
            yield limited if summary.notes else language("No incidents were found.")
        yield from (f"{part.title} · {part.absence}" for part in summary.parts if part.absence)
        held = [part for part in summary.parts if part.rows]
        yield from (" · ".join([part.title, *_figures(part)]) for part in held)
        if scrapers := summary.scrapers:
            named = ", ".join(each.ip for each in scrapers[:_MOST_NAMED]) + ", …" * (len(scrapers) > _MOST_NAMED)
            yield f"{language.name('bots', 'pages')} · {language('Listed: {count}', count=len(scrapers))} · {named}"
        # Every dataset's first list comes before any one's second, since the end may be cut off.
        for lines in zip_longest(*(_worst(part, len(held) > 1) for part in held)):
            yield from filter(None, lines)


def destination_of(folder: Folder, to: str, period: Period) -> Destination:
    return Destination.choose(folder, to.replace("{date}", str(period.first)), "html", None)


def _figures(part: DatasetSummary) -> Iterator[str]:
    """The first of the headline, and then those that are watched."""
    language, (first, *others) = part.language, part.headline
    for each in [first, *(each for each in others if each.measure.watch)][:_MOST_FIGURES]:
        change = "" if each.change is None else f" ({each.change_in(language)})"
        yield f"{language.name(each.name)} {language.short(each.value, each.measure.unit)}{change}"


def _worst(part: DatasetSummary, with_title: bool) -> Iterator[str]:
    """The lists of its first dimension, such as cells."""
    for table in (each for each in part.worst if each.dimension == part.worst[0].dimension):
        named = "; ".join(f"{label} {value}" for label, value, _ in table.rows[:_MOST_NAMED])
        yield " · ".join([part.language("The worst"), *[part.title] * with_title, table.title, named])
