"""`Store`: everything that the command line can do, from Python."""

from __future__ import annotations

import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, Unpack
from zoneinfo import ZoneInfo

from zebralog.core.errors import UsageError, ZebraError, unknown
from zebralog.core.model import Format
from zebralog.core.settings import Settings
from zebralog.datasets import Catalog, all_formats, catalog_of
from zebralog.ingest.summary import Observer, Summary
from zebralog.io.s3 import is_s3
from zebralog.store.folder import Folder, store_path

if TYPE_CHECKING:
    import polars as pl

    from zebralog.alerts.checking import Outcome
    from zebralog.alerts.trial import AlertTrial
    from zebralog.analysis.causes import Explanation
    from zebralog.bots.listing import Listed
    from zebralog.core.declaration import Dataset
    from zebralog.datasets.rules.book import RuleBook
    from zebralog.maintenance.checking import Checked
    from zebralog.maintenance.tidying import Tidied
    from zebralog.maintenance.updating import Fetched
    from zebralog.outputs.export.run import Exported
    from zebralog.outputs.publish.run import Published
    from zebralog.query.answer import Answer
    from zebralog.query.builder import Plan
    from zebralog.query.choices import Choices, Names
    from zebralog.query.filters import Where
    from zebralog.query.session import Session
    from zebralog.query.status import Status
    from zebralog.query.times import Moment

# A load never imports DuckDB, nor a report Polars: either import takes as long as a small job.

AnyPath = str | os.PathLike[str]


class IncompleteLoadError(ZebraError):
    """Some inputs could not be loaded. The others were, as `summary` says."""

    def __init__(self, summary: Summary) -> None:
        super().__init__("\n".join(map(str, summary.problems)))
        self.args = (summary,)
        self.summary = summary


class Store:
    def __init__(self, path: AnyPath | None = None) -> None:
        """The folder is `path`, else $ZEBRA_STORE, else ./zebra-store. The first load makes it."""
        self.path = store_path(path)
        self.folder = Folder(self.path)

    def settings(self, timezone: str | None = None) -> Settings:
        settings = self.folder.settings()
        return settings.changed({"timezone": timezone}) if timezone else settings

    @property
    def datasets(self) -> Catalog:
        """The built-in datasets and the store's own, as they are declared now."""
        return catalog_of(self.path)

    @property
    def rules(self) -> RuleBook:
        """The rules that read captures."""
        from zebralog.datasets.rules.book import RuleBook

        return RuleBook(self.folder)

    def formats(self) -> list[Format]:
        return all_formats(self.datasets, self.settings(), self.folder)

    def load(
        self,
        *paths: AnyPath | Iterable[AnyPath],
        dataset: str | None = None,
        time: str | None = None,
        time_format: str | None = None,
        format: str | None = None,
        log_format: str | None = None,
        encoding: str = "utf-8",
        timezone: str | None = None,
        source: str = "",
        again: bool = False,
        as_copy: bool = False,
        anonymize: bool = False,
        wait_for_marker: bool = False,
        table: str | None = None,
        cursor: str | None = None,
        follow: Event | None = None,
        cluster: str | None = None,
        observer: Observer | None = None,
    ) -> Summary:
        """Add what is new in files, folders, globs, `-`, Kafka topics or a database's `table`.

        `dataset` names the one that they belong to. A new one is declared from the first input, whose `time` column
        is found unless it is given.

        With `follow`, it goes on adding new ones until that event is set, and tells `observer` of any problems.
        """
        from zebralog.ingest import run
        from zebralog.ingest.options import Options

        settings = self.settings(timezone)
        self.folder.first_timezone = settings.timezone if timezone else None
        settings = settings.changed({"anonymize": True}) if anonymize else settings
        options = Options.of(
            settings,
            self.folder,
            self.path,
            dataset=dataset,
            time=time,
            time_format=time_format,
            format=format,
            log_format=log_format,
            encoding=encoding,
            label=source,
            again=again,
            as_copy=as_copy,
            wait_for_marker=wait_for_marker,
            table=table,
            cursor=cursor,
        )
        flat = [
            os.fspath(path) for given in paths for path in ([given] if isinstance(given, str | os.PathLike) else given)
        ]
        if follow:
            from zebralog.maintenance.background import keeping_cache

            with keeping_cache(self.folder) as keeper:
                return run.follow(
                    self.folder, flat, options, observer or Observer(), follow, keeper.tidy_first, cluster
                )
        summary = run.load(self.folder, flat, options, observer or Observer(), cluster)
        if summary.problems:
            raise IncompleteLoadError(summary)
        return summary

    def report(
        self, dataset: str, name: str, *, cluster: str | None = None, **choices: Unpack[Choices]
    ) -> pl.DataFrame:
        """A declared report."""
        from zebralog.query.running import runner_on

        plan = self.plan(dataset, name, **choices)
        with runner_on(cluster) as runner:
            return runner.answer(plan).frame()

    def plan(self, dataset: str, name: str, **choices: Unpack[Choices]) -> Plan:
        """`report`, checked but not yet run."""
        from zebralog.query.asking import Query, read_names
        from zebralog.query.builder import Plan
        from zebralog.query.choices import selection_of
        from zebralog.query.session import Session

        declared = self.datasets.named(dataset)
        report, by = declared.report_named(name), choices.get("by")
        settings = self.settings(choices.get("timezone")).for_dataset(declared.name, choices.get("settings"))
        query = Query(
            declared,
            report,
            selection_of(choices, settings.timezone),
            by=None if by is None else read_names(by),
            every=choices.get("every"),
            measures=read_names(choices.get("measures", ())),
            sort=read_names(choices.get("sort", ())),
            limit=choices.get("limit", 0),
        ).compared(choices.get("compare"), settings.timezone)
        return Plan(Session(self.folder, settings, [declared], query.days, settings.cache.limits, cached=True), query)

    def why(self, dataset: str, measure: str, *, language: str = "en", **choices: Any) -> list[dict[str, Any]]:
        """The slices that explain a change, the best first. There are none if it is within chance.

        It takes the choices of `explain`.
        """
        from zebralog.analysis.sentences import Wording

        return Wording(self.explain(dataset, measure, **choices), language).records()

    def explain(
        self,
        dataset: str,
        measure: str,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        compare: str | None = None,
        where: Where = (),
        by: Names = (),
        timezone: str | None = None,
    ) -> Explanation:
        """`why`, with the whole change and its baselines, and not yet put in words."""
        from zebralog.analysis.why import why
        from zebralog.query.asking import read_names
        from zebralog.query.choices import selection_of

        declared, settings = self.datasets.named(dataset), self.settings(timezone)
        selection = selection_of({"since": since, "until": until, "where": where}, settings.timezone)
        datasets = [declared, *map(self.datasets.named, declared.why.beside)]
        session = self._cached_session(settings, datasets)
        return why(session, declared, measure.lower(), selection, compare, read_names(by))

    def export(
        self,
        dataset: str,
        report: str | None = None,
        *,
        to: AnyPath,
        layout: str | None = None,
        format: str | None = None,
        columns: Names = (),
        language: str = "en",
        **choices: Unpack[Choices],
    ) -> Exported:
        """Write a report, or else the rows of a dataset or view, to a file or `-`. The file is replaced atomically."""
        from zebralog.outputs.export.batches import in_batches
        from zebralog.outputs.export.rows import choose_rows, layout_named
        from zebralog.outputs.export.run import Destination, Exported
        from zebralog.query.asking import read_names

        self._refuse_mistyped()
        given, settings = {name for name, value in choices.items() if value}, self.settings(choices.get("timezone"))
        if report and (layout or columns):
            raise UsageError("--layout and --columns are for rows", "for a report, use --by and --measure")
        output = Destination.choose(
            self.folder, os.fspath(to), format, layout_named(self.datasets, layout)[1] if layout else None
        )
        if output.format == "html":
            from zebralog.dashboard.standalone import standalone_page

            if (
                report
                or columns
                or given & {"by", "every", "sort", "limit"}
                or read_names(choices.get("measures", ()))[1:]
            ):
                remedy = "use only --since, --until, --where, --compare and one --measure"
                raise UsageError("a page shows the whole dataset", remedy)
            html, count = standalone_page(self.folder, settings, dataset, choices, language)
            output.write_page(html)
            return Exported(count, cut=False)
        if report:
            return output.write(in_batches(self.plan(dataset, report, **choices).answer()))
        if "compare" in given:
            raise UsageError("--compare is for reports and html pages", "name a report, or leave it out")
        if given & {"by", "every", "measures"}:
            raise UsageError("--by, --every and --measure are for reports", "name a report, or use --columns")
        return output.write(choose_rows(self.folder, settings, dataset, layout, read_names(columns), choices).batches())

    def sql(
        self, query: str, *, frames: Mapping[str, object] | None = None, timezone: str | None = None
    ) -> pl.DataFrame:
        """Run one read-only DuckDB query over the store's views, and over `frames`: any with an Arrow stream."""
        return self.ask(query, frames=frames, timezone=timezone).frame()

    def ask(
        self, query: str, *, frames: Mapping[str, object] | None = None, limit: int = 0, timezone: str | None = None
    ) -> Answer:
        """`sql`, checked but not yet run."""
        from zebralog.query.answer import Answer

        session = self._session(timezone) if frames else self._session_for(query, timezone)
        session.check(query)
        if frames:
            from zebralog.query.frames import add_frames

            add_frames(session, frames)
        return Answer(session, query, limit=limit)

    def search(
        self,
        text: str,
        *,
        datasets: Names = (),
        since: Moment | None = None,
        until: Moment | None = None,
        where: Where = (),
        limit: int = 0,
        timezone: str | None = None,
        follow: Event | None = None,
        on_note: Callable[[str], None] = warnings.warn,
    ) -> Iterator[dict[str, Any]]:
        """The rows that hold the text, oldest first. With `follow`, also those that loads add until that event is set.

        `on_note` is told of whatever could not be searched.
        """
        from zebralog.query.asking import read_names
        from zebralog.query.choices import selection_of
        from zebralog.query.search import Search

        settings = self.settings(timezone)
        selection = selection_of({"since": since, "until": until, "where": where}, settings.timezone)
        search = Search(self.folder, settings, text, selection, read_names(datasets), limit, on_note)
        return islice(search.follow(follow) if follow else search.rows(), limit or None)

    def incidents(
        self,
        dataset: str | None = None,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        measures: Names = (),
        language: str = "en",
        timezone: str | None = None,
        on_note: Callable[[str], None] = warnings.warn,
    ) -> list[dict[str, Any]]:
        """The incidents that overlap a span, in one dataset or in all, oldest first.

        `measures` replace the watched ones. `on_note` is told of whatever could not be judged.
        """
        from zebralog.analysis.incidents.finding import find_incidents
        from zebralog.dashboard.messages import reworded
        from zebralog.query.asking import read_names
        from zebralog.query.choices import selection_of

        settings = self.settings(timezone)
        span = selection_of({"since": since, "until": until}, settings.timezone)
        session = self._cached_session(settings, self.datasets)
        found = find_incidents(session, span, read_names(measures), dataset or "")
        for note in found.notes:
            on_note(note if language == "en" else reworded(note, language))
        return [incident.record(language) for incident in found.incidents]

    def digest(
        self,
        name: str | None = None,
        *,
        to: AnyPath | None = None,
        send: bool = False,
        every: str | None = None,
        day: Moment | None = None,
        datasets: Names = (),
        compare: str | None = None,
        language: str | None = None,
        timezone: str | None = None,
    ) -> str:
        """Sum up the last whole day or week, or the one that holds `day`. Returns the subject and the short text.

        `name` is an entry under [digests], whose keys the other arguments override.
        """
        from zebralog.alerts.digest.asking import digest_now
        from zebralog.query.asking import read_names

        changes = {"every": every, "datasets": read_names(datasets), "compare": compare, "language": language}
        made = digest_now(self.folder, self.settings(timezone), name, changes, day, os.fspath(to or ""), send)
        return f"{made.subject}\n{made.text}"

    def check_alerts(self) -> Outcome:
        """Check the alerts once, make the digests that are due, and try to deliver every message that is waiting."""
        from zebralog.alerts.checking import Check
        from zebralog.alerts.digest.sending import DueDigests
        from zebralog.alerts.outbox import Outbox

        check = Check(self.folder)
        outcome = check.run()
        outcome.faults += check.rules.receiver_faults()
        Outbox(self.folder).deliver()  # before a digest, which takes longer
        if self.settings().digests:
            outcome.faults += DueDigests(self.folder, lambda level, message: None).make()
            Outbox(self.folder).deliver()
        return outcome

    def alerts(self, *, timezone: str | None = None) -> list[dict[str, Any]]:
        """Each alert's state, as its last check left it."""
        from zebralog.alerts.status import rule_records

        return rule_records(self.folder, self.settings(timezone))

    def alert_history(self, *, since: Moment | None = None, timezone: str | None = None) -> list[dict[str, Any]]:
        """Each time that an alert fired, oldest first."""
        from zebralog.alerts.status import history_records
        from zebralog.query.times import moment

        settings = self.settings(timezone)
        return history_records(self.folder, settings, moment(since, settings.timezone) if since else None)

    def undelivered(self, *, timezone: str | None = None) -> list[dict[str, Any]]:
        """Each message that is waiting, once for every receiver that lacks it."""
        from zebralog.alerts.status import undelivered_records

        return undelivered_records(self.folder, self.settings(timezone))

    def test_alerts(
        self,
        *names: str,
        since: Moment | None = None,
        until: Moment | None = None,
        send: bool = True,
        timezone: str | None = None,
    ) -> AlertTrial:
        """Send a sample, and find when these alerts, or all, would have fired. Their state is left alone."""
        from zebralog.alerts.trial import try_rules
        from zebralog.query.choices import selection_of

        settings = self.settings(timezone)
        session = self._cached_session(settings, self.datasets)
        return try_rules(session, names, selection_of({"since": since, "until": until}, settings.timezone), send)

    def scan_bots(
        self,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        timezone: str | None = None,
        settings: Mapping[str, object] | None = None,
    ) -> list[Listed]:
        """Find the scrapers in `capture` and `web`, and keep them. `settings` overrides those under [bots]."""
        from zebralog.bots.listing import by_address
        from zebralog.bots.scan import changed_settings, scan
        from zebralog.query.asking import Selection
        from zebralog.query.times import moment

        chosen = changed_settings(self.settings(timezone), settings or {})
        start, end = (moment(time, chosen.timezone) if time else None for time in (since, until))
        return by_address(scan(self.folder, chosen, Selection(start, end)), chosen)

    def bots(
        self,
        *,
        at: Moment | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        timezone: str | None = None,
    ) -> list[Listed]:
        """Every address that scans have listed; those that are in force `at` a time, such as "now"; or those that
        were scraping in a span."""
        from zebralog.bots.listing import read_list
        from zebralog.query.times import moment

        settings = self.settings(timezone)
        then, start, end = (moment(time, settings.timezone) if time else None for time in (at, since, until))
        return read_list(self.folder, settings, then, since=start, until=end)

    def export_bots(
        self, format: str, *, to: AnyPath = "-", at: Moment = "now", networks: bool = False, timezone: str | None = None
    ) -> int:
        """Write the block list as nginx, ipset, nftables or csv, and count its entries. A file changes atomically."""
        from zebralog.bots.blocklist import block_list
        from zebralog.outputs.export.target import check_target, open_target
        from zebralog.query.times import moment

        self._refuse_mistyped()
        settings = self.settings(timezone)
        check_target(os.fspath(to), self.folder)
        listed = block_list(self.folder, settings, format, moment(at, settings.timezone), networks)
        with open_target(os.fspath(to)) as out:
            out.write(listed.text.encode())
        return len(listed.entries)

    def keep_block_list(self) -> int | None:
        """Bring the file under [bots.export] up to date. If that changes it, reload it and count its entries."""
        from zebralog.bots.keeping import keep_block_list

        return keep_block_list(self.folder) if self.folder.exists() else None

    def allow_bot(self, address: str, *, undo: bool = False) -> bool:
        """Never list this address or network again, and update the kept block list. False if it was so already."""
        from zebralog.bots.allowing import allow

        return allow(self.folder, address, undo)

    def allowed_bots(self) -> list[str]:
        """What `allow_bot` has cleared."""
        from zebralog.store.scrapers import Scrapers

        return Scrapers(self.folder, self.settings()).allowed()

    def last_bot_scan(self) -> datetime | None:
        """When a follower or `scan_bots` last looked."""
        from zebralog.store.scan_notes import noted

        seconds = noted(self.folder, "last_scan")
        return datetime.fromtimestamp(seconds, ZoneInfo(self.settings().timezone)) if seconds else None

    def publish(self, url: str, *, tables: Names = (), prefix: str = "", stop: Event | None = None) -> list[Published]:
        """Bring the report tables in a database up to date, in one transaction. Setting `stop` abandons it."""
        from zebralog.outputs.publish.run import publish
        from zebralog.query.asking import read_names

        return publish(self.folder, url, read_names(tables), prefix, stop or Event())

    def backup(self, to: AnyPath, *, on_wait: Callable[[], None] = lambda: None) -> int:
        """Copy the store into a new folder, as it is between two commits. Returns the copy's bytes."""
        from zebralog.maintenance.backup import back_up

        if is_s3(to):
            raise UsageError("a backup is written to a folder", "name one on a disk, then upload it")
        return back_up(self.folder, Path(to).expanduser().resolve(), on_wait)

    def update(
        self,
        *,
        mirror: AnyPath | None = None,
        again: bool = False,
        on_fetched: Callable[[Fetched], None] = lambda _: None,
        observer: Observer | None = None,
    ) -> list[Fetched]:
        """Fetch DB-IP's databases and the crawlers' ranges. If some fail, it raises once the others are in place."""
        from zebralog.maintenance.updating import update

        source, today = os.fspath(mirror) if mirror else None, datetime.now(UTC).date()
        return update(self.folder, source, again, today, on_fetched, (observer or Observer()).waiting)

    def status(self, *, timezone: str | None = None) -> Status:
        from zebralog.query.status import read_status

        return read_status(self.folder, self._session(timezone))

    def check(self, *, observer: Observer | None = None) -> Checked:
        """Verify the tables against the ledger."""
        from zebralog.maintenance.checking import check

        return check(self.folder, (observer or Observer()).waiting)

    def tidy(self, *, now: bool = False, observer: Observer | None = None) -> Tidied:
        """Merge small files, drop days past the retention, delete replaced files, and update the cache.

        `now`, replaced files get no grace period.
        """
        from zebralog.maintenance.background import needs_cache
        from zebralog.maintenance.tidying import tidy
        from zebralog.store.writer import writing

        settings = self.settings().tidy
        with writing(self.folder, (observer or Observer()).waiting) as writer:
            done = tidy(writer, settings.changed({"grace_seconds": 0}) if now else settings)
        if needs_cache(self.folder):
            from zebralog.maintenance.caching import update_cache

            done.cached = update_cache(self.folder)
        return done

    def forget(self, where: Where, *, dry_run: bool = False, observer: Observer | None = None) -> Counter[str]:
        """Erase the matching rows from disk, and count them by dataset."""
        from zebralog.maintenance.forget import forget
        from zebralog.query.filters import read_filters

        return forget(self.folder, read_filters(where), (observer or Observer()).waiting, dry_run=dry_run)

    def forget_as_in(self, other: AnyPath, *, dry_run: bool = False, observer: Observer | None = None) -> Counter[str]:
        """Erase everyone whom another copy of this store has forgotten, as after a restore."""
        from zebralog.maintenance.forget import forget_as_in

        waiting = (observer or Observer()).waiting
        return forget_as_in(self.folder, Store(other).folder, waiting, dry_run=dry_run)

    def import_lookup(
        self,
        name: str,
        file: AnyPath,
        *,
        dataset: str | None = None,
        on: str | None = None,
        key: str | None = None,
        match: str | None = None,
        encoding: str = "utf-8",
        sheet: str | None = None,
        hex_ids: bool = False,
    ) -> pl.DataFrame:
        """Join a CSV or xlsx table to a dataset `on` a column, or replace a lookup's rows. Returns what was read."""
        from zebralog.maintenance.lookups import TableFile, import_lookup

        return import_lookup(
            self.folder, name, TableFile(Path(file), encoding, sheet, hex_ids, key), dataset, on, match
        )

    def lookup(self, name: str) -> Answer:
        """The imported rows of a lookup."""
        known = sorted({lookup for dataset in self.datasets.values() for lookup in dataset.lookups})
        if name not in known:
            raise unknown("lookup", name, known)
        return self.ask(f"SELECT * EXCLUDE (imported) FROM lookup.{name} WHERE imported")

    def remove_lookup(self, name: str) -> None:
        from zebralog.maintenance.lookups import remove_lookup

        remove_lookup(self.folder, name)

    def _refuse_mistyped(self) -> None:
        """Else a wrong path would replace a good export with an empty one."""
        if not self.path.is_dir():
            self.folder.require()

    def _session(self, timezone: str | None = None) -> Session:
        from zebralog.query.session import Session

        return Session(self.folder, self.settings(timezone), self.datasets)

    def _cached_session(self, settings: Settings, datasets: Catalog | list[Dataset]) -> Session:
        from zebralog.query.session import Session

        return Session(self.folder, settings, datasets, limits=settings.cache.limits, cached=True)

    def _session_for(self, query: str, timezone: str | None) -> Session:
        from zebralog.query.needs import needed_by
        from zebralog.query.session import Session

        needed = needed_by(query, self.datasets)
        session = Session(self.folder, self.settings(timezone), needed)
        # A declaration that fails here may build on another dataset.
        return session if session.catalog.keys() == needed.keys() else self._session(timezone)
