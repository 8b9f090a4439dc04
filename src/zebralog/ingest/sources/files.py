"""Files, folders, globs and standard input, read once."""

import tempfile
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, replace
from shutil import copyfileobj
from typing import IO

from zebralog.core.errors import ZebraError
from zebralog.ingest.dedup.replacement import Replacement
from zebralog.ingest.misreading import withdraw_misread
from zebralog.ingest.sources.feeds import Feed, Round
from zebralog.ingest.sources.inputs import Labels, find_inputs
from zebralog.ingest.sources.markers import MARKER, marked
from zebralog.ingest.sources.reading import Reading
from zebralog.ingest.summary import Summary
from zebralog.io.inputs import Input, total_size
from zebralog.store.ledger import Source


@dataclass
class Files(Feed):
    paths: Sequence[str]

    def read(self, round: Round) -> None:
        options, summary, writer = round.options, round.summary, round.pipeline.writer
        labels = Labels(self.paths, options.label)
        found = [
            *map(labels.put_on, find_inputs(self.paths, writer.folder.path, summary.problems, options.settings.s3))
        ]
        inputs = found
        if options.wait_for_marker:
            inputs = marked(found, options.settings.s3)
            if waiting := sum(not item.name.lower().endswith(MARKER) for item in found) - len(inputs):
                summary.notes.append(f"left for later, with no {MARKER} marker yet: {waiting:,} of the files")
        summary.files += len(inputs)
        with ExitStack() as stack:
            replacement = None
            if options.again:
                inputs, continued = _replaceable([_rereadable(item, stack) for item in inputs], round)
                replacement = Replacement(round.pipeline, inputs, continued)
                round = replace(round, sources_before=writer.ledger.last_source_id())
            changed = [
                item
                for item in inputs
                if options.again
                or not writer.ledger.is_unchanged(item.label, item.name, item.signature, options.datasets)
            ]
            summary.unchanged_files += len(inputs) - len(changed)
            if options.as_copy and len(changed) < len(inputs):
                summary.notes.append("--as-copy left unchanged files as they were. To judge them anew, add --again.")
            round.observer.started(total_size(changed))
            last_source = writer.ledger.last_source_id()
            for item, supply in round.supplied(changed):
                try:
                    check_new_label(item, round)
                    Reading(item, round, supply=supply).load()
                except ZebraError as error:
                    if error.place != item.name or options.again:  # the store's own fault, or a replacement cut short
                        raise
                    summary.problems.append(error)
            if not (options.again or options.forced):
                files = {item.name for item in changed if item.size is not None and not item.is_pipe}
                summary.problems += withdraw_misread(round, last_source, files)
            note_wholly_rejected(round)
            summary.replaced += replacement.finish() if replacement else 0


def note_wholly_rejected(round: Round) -> None:
    for name in round.pipeline.wholly_rejected():
        remedy = '`zebra sql "FROM rejects"` says why; then load it with --again and its --log-format'
        round.summary.problems.append(ZebraError("gave no row: its lines were rejected", remedy, name))


def _replaceable(inputs: list[Input], round: Round) -> tuple[list[Input], set[int]]:
    """The inputs that can be read again, and the sources that they have every line of."""
    usable, continued, shorter, aside = [], set(), [], replace(round, summary=Summary())
    for item in inputs:
        try:
            source, is_shorter = Reading(item, aside).identify()
            if item.label and not (source and item.is_pipe) and (unlabelled := _own_source(item, "", aside)):
                continued |= set() if source and is_shorter else {unlabelled.id}
        except ZebraError as error:
            error = type(error)(error.cause, "its rows, if any, were left as they are", error.place)
            round.summary.problems.append(error)
            continue
        if source and is_shorter:
            shorter.append((item, source))
        else:
            usable.append(item)
            continued |= {source.id} if source else set()
    for item, source in shorter:
        if source.id in continued:
            usable.append(item)
        else:
            cause = f"is a shorter copy of {source.name}, so replacing its rows would lose some"
            round.summary.problems.append(ZebraError(cause, "give --again the complete file", item.name))
    return usable, continued


def check_new_label(item: Input, round: Round) -> None:
    """Labels are never compared, so a file that gains or loses one would be stored twice."""
    ledger = round.pipeline.writer.ledger
    is_moving = item.label and round.options.again
    if is_moving or item.size is None or item.is_pipe or ledger.last_at(item.label, item.name):
        return
    aside = replace(round, summary=Summary(), sources_before=0)
    condition = "(label = '') = ? AND substr(?, 1, length(name)) = name"
    labels = sorted({source.label for source in ledger.sources(condition, bool(item.label), item.name)})
    try:
        earlier = [label for label in labels if _own_source(item, label, aside)]
    except ZebraError:  # the load names the damage, and takes the whole lines before it
        return
    if not earlier:
        return
    if not item.label:
        cause = f"was loaded with the label {earlier[0]}, so this would store its lines twice"
        raise ZebraError(cause, "give it that label, with --source or {source}", item.name)
    if not round.options.label:  # with --source, another server's equal log may have been copied to the same path
        cause = "was loaded without a label, so this would store its lines twice"
        raise ZebraError(cause, "load it once with --again, which moves its rows to the label", item.name)
    round.summary.notes.append(
        f"{item.name} was also loaded without a label, so its lines are stored twice. "
        "To keep only the labelled rows, load it with this label and --again."
    )


def _own_source(item: Input, label: str, round: Round) -> Source | None:
    """The input's own source under that label: another server's may have the same lines."""
    source, is_shorter = Reading(replace(item, label=label), round).identify()
    if not source or is_shorter or not item.name.startswith(source.name):
        return None
    pages = round.pipeline.deduplication.index.pages(source.id)
    is_own = not item.is_pipe or any(page.times.repeated.any() or (page.weights * ~page.probes).any() for page in pages)
    return source if is_own else None


def _rereadable(item: Input, stack: ExitStack) -> Input:
    if item.size is not None:
        return item
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    with item.open() as pipe:
        copyfileobj(pipe, copy)

    def reopen() -> AbstractContextManager[IO[bytes]]:
        copy.seek(0)
        return nullcontext(copy)

    return replace(item, open=reopen, size=copy.tell())
