"""Before each commit: judges the inputs that have grown, and leaves each line with as many rows as it should have."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime

import numpy as np
import polars as pl

from zebralog.ingest.dedup import rows, rule, shares
from zebralog.ingest.dedup.index import PAGE_LINES, Index, Log
from zebralog.ingest.dedup.pages import LineTimes
from zebralog.ingest.dedup.rule import Verdict, are_siblings, drawn_from, judge
from zebralog.ingest.dedup.suspects import Fresh, Suspect, Suspects
from zebralog.ingest.dedup.verdicts import Verdicts
from zebralog.ingest.summary import Reason, Summary
from zebralog.store.ledger import Source
from zebralog.store.staging import span
from zebralog.store.writer import Writer

_GROWTH = 2  # a firm verdict on large inputs stands until one has grown so much, so the work stays in proportion
IF_ANOTHER_LOG = "If it is another server's, load it with --again --source LABEL."
IF_A_COPY = "If it is a copy, load it with --again --as-copy."


class Deduplication:
    """For one turn as the store's writer."""

    def __init__(self, writer: Writer, summary: Summary, *, as_copy: bool) -> None:
        self._writer, self._summary, self._as_copy = writer, summary, as_copy
        self.index, self.verdicts = Index(writer.ledger), Verdicts(writer.ledger)
        self.retired: set[int] = set()  # `--again` is replacing them, so their rows count for nothing
        self._suspects = Suspects(self.index, self.retired, 0 if as_copy else rule.DOUBT)
        self._began: dict[int, int] = {}  # the first line that this turn gave each source
        self._fresh: dict[int, int] = {}  # and this batch
        self._redone: set[int] = set()  # sources whose every line must be looked at again
        self._decided: dict[int, dict[int, Verdict]] = defaultdict(dict)
        self._drawn: dict[int, set[Log]] = {}  # in this batch
        self._restored = Counter[str]()  # rows that inputs of earlier loads have got, by name
        self._recounted: set[str] = set()  # datasets

    def add(self, source_id: int, start: int, times: LineTimes) -> None:
        self.index.add_times(source_id, start, times)
        self._fresh.setdefault(source_id, start)
        self._began.setdefault(source_id, start)

    def fork(self, original: Source, lines: int, source: Source) -> None:
        """Begin a source with the first lines of another. Their rows stay the other's unless the verdict differs."""
        for page in self.index.pages(original.id, 0, lines):
            times = page.times[: lines - page.start]
            is_whole = page.start + len(times) == original.lines
            self.index.add_hashes(source, page.hashes[: len(times)], original.open_bytes if is_whole else 0)
            self.add(source.id, page.start, replace(times, repeated=np.ones(len(times), np.bool_)))
        self._redone.add(source.id)

    def retire(self, source_ids: Iterable[int]) -> None:
        for source_id in source_ids:
            self.retired.add(source_id)
            self._redone |= self.verdicts.same_as(source_id)

    def withdraw(self, source_id: int) -> None:
        """Take back a source that this turn began, as if it had not been read."""
        self.retire([source_id])
        self.settle()
        known = self._summary.known
        self._count(rows.of(self._writer, source_id), -1)
        self._summary.known = known
        self._writer.delete([source_id])
        self._writer.ledger.remove_sources([source_id])
        self._writer.fed = {pair for pair in self._writer.fed if pair[0] != source_id}
        self._decided.pop(source_id, None)
        for decided in self._decided.values():
            decided.pop(source_id, None)

    def settle(self) -> None:
        """Call when every line that was handed over has been staged."""
        fresh, self._fresh = self._fresh, {}
        by_label: dict[str, list[Fresh]] = defaultdict(list)
        for page in self._pages(fresh):
            by_label[page.log.label] += [page] if page.extent.last else []
        self._drawn = {}
        for part in (part for pages in by_label.values() for part in _parts(pages)):
            found = self._suspects.among(part)
            for suspect in found.pairs:
                self._judge(suspect)
            for log, sharing in found.derived.items():
                # An earlier input may just have met the last of the logs that it was drawn from.
                is_open = log.id not in fresh or sharing - self.verdicts.same_as(log.id)
                for other in self._drawn_from(log) if is_open else ():
                    self._record(log, other, Verdict(True, True))
        for key in fresh:
            for other_key in self.verdicts.same_as(key) - self.retired:
                self._judge(Suspect(self.index.log(key), self.index.log(other_key), True))
        # The latest first, so that a line stays with the input that had it first.
        redone, self._redone = self._redone - self.retired, set()
        starts = {key: fresh[key] for key in sorted(fresh, reverse=True) if self.verdicts.same_as(key)}
        starts |= dict.fromkeys(sorted(redone, reverse=True), 0)
        with_surplus = self._share_out(starts)
        self._share_out(dict.fromkeys(sorted(with_surplus, reverse=True), 0))

    def finish(self) -> None:
        """Tell the summary what was decided."""
        for source_id, verdicts in self._decided.items():
            self._summary.notes += self._notes(self.index.log(source_id), verdicts)
        for name, count in self._restored.items():
            self._summary.notes.append(f"{name} had repeated {count:,} lines of another input, and now has their rows")
        for dataset in self._recounted:
            self._recount_span(dataset)

    def _pages(self, starts: Mapping[int, int]) -> Iterator[Fresh]:
        for source_id, start in starts.items():
            log = self.index.log(source_id)
            yield from (Fresh(log, extent, start) for extent in self.index.extents(source_id) if extent.stop > start)

    def _judge(self, suspect: Suspect) -> None:
        log, other, shares_requests = suspect
        if log.dataset != other.dataset:
            return
        before, growth = self.verdicts.standing(log, other)
        is_small = min(log.lines, other.lines) < PAGE_LINES
        may_turn = before and (is_small or not before.is_sure if before.is_same else shares_requests or self._as_copy)
        if growth <= (1 if may_turn else _GROWTH):
            return
        if not (before or shares_requests or self._as_copy) and are_siblings(log.name, other.name):
            verdict: Verdict | None = Verdict(False, False)  # what `judge` would say, without reading them whole
        else:
            verdict = judge(self.index, log, other)
        was_same = bool(before and before.is_same)
        if verdict and not verdict.is_same:
            is_drawn = was_same and (other in self._drawn_from(log) or log in self._drawn_from(other))
            verdict = Verdict(True, True) if is_drawn or self._as_copy else verdict
        if verdict:
            self._record(log, other, verdict)

    def _drawn_from(self, log: Log) -> set[Log]:
        if log.id not in self._drawn:
            near = [each for each in self.index.during(log.label, log.first, log.last) if each.dataset == log.dataset]
            others = [other for other in near if other.id != log.id and other.id not in self.retired]
            self._drawn[log.id] = drawn_from(self.index, log, others) if others[1:] else set()
        return self._drawn[log.id]

    def _record(self, log: Log, other: Log, verdict: Verdict) -> None:
        before, _ = self.verdicts.standing(log, other)
        self.verdicts.record(log, other, verdict, for_good=self._as_copy)
        later, earlier = (other, log) if other.id in self._began and other.id > log.id else (log, other)
        if verdict != before:
            self._decided[later.id][earlier.id] = verdict
        if verdict.is_same != bool(before and before.is_same):
            self._redone |= {later.id} if verdict.is_same else {later.id, earlier.id}

    def _share_out(self, starts: Mapping[int, int]) -> set[int]:
        """Returns the sources that may turn out to have rows to spare."""
        surplus, with_surplus = list[pl.DataFrame](), set[int]()
        for source_id, start in starts.items():
            for part in _parts(self._pages({source_id: start})):
                found, log = shares.changes(self.index, self.verdicts, part, self.retired), part[0].log
                with_surplus |= found.with_surplus
                self.index.mark(log.id, found.surplus["line"].to_numpy(), repeated=True)
                self.index.mark(log.id, found.lacking["line"].to_numpy(), repeated=False)
                self._count(rows.copy(self._writer, log, found.lacking) if found.lacking.height else (), 1)
                surplus.append(found.surplus.with_columns(source=pl.lit(log.id, pl.Int64)))
                if sum(map(len, surplus)) >= rule.LINES_AT_ONCE:
                    surplus = self._take_out(surplus)
        self._take_out(surplus)
        return with_surplus

    def _take_out(self, surplus: list[pl.DataFrame]) -> list[pl.DataFrame]:
        if any(map(len, surplus)):
            self._count(rows.take_out(self._writer, pl.concat(surplus)), -1)
        return []

    def _count(self, changed: Iterable[tuple[str, pl.DataFrame]], sign: int) -> None:
        """Rows that came or went. Those of an earlier load that go were never in this summary."""
        tally = self._summary.tally
        for dataset, found in changed:
            began = pl.col("source_id").replace_strict(self._began, default=None, return_dtype=pl.Int64)
            is_ours = (pl.col("line_number") > began).fill_null(False)
            self._summary.known -= sign * found.filter(is_ours).height
            is_read_now = pl.col("source_id").is_in([*self._began])
            if sign > 0:
                self._restored.update(found.filter(~is_read_now)["source_file"])
            found = found.filter(is_read_now if sign > 0 else is_ours)
            examples = found.group_by("reason").agg(pl.len(), pl.first("source_file", "line_number"))
            for reason, count, *example in examples.rows():
                if reason:
                    tally.reasons.setdefault(reason, Reason(0, *example)).count += sign * count
                else:
                    tally.loaded[dataset] += sign * count
                    self._recounted.add(dataset)
        tally.loaded = +tally.loaded
        tally.reasons = {text: reason for text, reason in tally.reasons.items() if reason.count}

    def _recount_span(self, dataset: str) -> None:
        """From its rows, as the times in the ledger may be those of several datasets."""
        tally, times, sources = self._summary.tally, list[datetime](), list(self._began)
        began = pl.col("source_id").replace_strict(self._began, default=None, return_dtype=pl.Int64)
        for file in self._writer.files(dataset) if tally.loaded[dataset] else ():
            if file.day and file.may_hold(sources):
                own = self._writer.scan(file).filter(pl.col("line_number") > began).select("time").collect()
                times += span(own["time"]) if own.height else ()
        if times:
            tally.spans[dataset] = min(times), max(times)
        elif not tally.loaded[dataset]:
            tally.spans.pop(dataset, None)

    def _notes(self, log: Log, verdicts: dict[int, Verdict]) -> Iterator[str]:
        def named(source_ids: list[int]) -> str:
            first = self.index.log(source_ids[0])
            name = "an earlier stream" if first.is_pipe else first.name
            name = "its earlier version" if name == log.name else name
            return name + (f" and {len(source_ids) - 1:,} more" if source_ids[1:] else "")

        same = [key for key, verdict in verdicts.items() if verdict.is_same]
        if same and any(page.times.repeated.any() for page in self.index.pages(log.id)):
            is_sure = any(verdicts[key].is_sure for key in same)
            yield f"{log.name} repeats lines of {named(same)}; they were not added again" + (
                "" if is_sure else f". It was taken for a copy, but its content cannot tell. {IF_ANOTHER_LOG}"
            )
        elif unsure := [key for key, verdict in verdicts.items() if verdict == (False, False)]:
            yield (
                f"{log.name} shares some lines with {named(unsure)}; all were kept. "
                f"It was taken for another log, but its content cannot tell. {IF_A_COPY}"
            )


def _parts(pages: Iterable[Fresh]) -> Iterator[list[Fresh]]:
    return rule.in_groups(pages, lambda page: page.extent.lines)
