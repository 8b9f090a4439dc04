"""With `--dataset`, an input that fits none of the dataset's formats gets one, and a new dataset its declaration."""

import re
import tomllib
from itertools import count
from pathlib import Path

from zebralog.core.declaration import Dataset
from zebralog.core.errors import ZebraError
from zebralog.datasets import FOLDER, built_in_names, declared_formats, redeclared
from zebralog.datasets.editing import save, with_format
from zebralog.datasets.generic.drafting import checked_texts, drafted, format_keys, with_decimal
from zebralog.datasets.generic.guessing import KINDS, structure_of, with_time
from zebralog.formats.records import KeyedRecords
from zebralog.ingest.detection import Detected, NoFormatError, best_format, detect, lines_in
from zebralog.ingest.options import Options
from zebralog.io.chunks import Chunk
from zebralog.io.lines import line_encoding
from zebralog.store import permissions


def detect_or_declare(chunk: Chunk, options: Options, name: str, notes: list[str]) -> Detected | ZebraError:
    """Call it as the store's writer."""
    options.known.renew()
    found = detect(chunk, options, name)
    if not (isinstance(found, NoFormatError) and options.known.dataset):
        return found
    try:
        file, text, note = _draft(options.known.dataset, chunk, options)
    except ZebraError as error:
        return ZebraError(error.cause, error.remedy, name)
    try:
        made = [path for path in (file.parent, file) if not path.exists()]
        file.parent.mkdir(exist_ok=True)
        save(file, text)
        permissions.share(made)
    except OSError as error:
        remedy = "check the disk's free space and the folder's permissions, then run the same command again"
        raise ZebraError(f"cannot be written: {error.strerror}", remedy, str(file)) from None
    notes.append(note)
    options.known.renew()
    return detect(chunk, options, name)


def _draft(name: str, chunk: Chunk, options: Options) -> tuple[Path, str, str]:
    """The declaration's file, its new text, and what to tell the user."""
    known, dataset = options.known, options.catalog.get(name)
    file = Path(dataset.file) if dataset and dataset.file else known.store / FOLDER / f"{name}.toml"
    whole = frozenset(key for each in (dataset.formats.values() if dataset else ()) for key in each.whole)
    encoding = line_encoding(options.encoding)
    if not (structure := structure_of(lines_in(chunk, encoding), encoding, whole)):
        raise ZebraError(
            f"fits no format of {name}, and is not JSON Lines, logfmt, or CSV with a header",
            f'for plain text, declare a format with kind = "pattern" in {file}',
        )
    format, records = structure
    if not len(records.index):
        raise ZebraError("has no row to tell its columns by", "load a file with rows first")
    if garbled := _garbled_key(records):
        raise ZebraError(
            f"the name {garbled[:60]} is not {encoding} text", "pass --encoding, such as gb18030 or cp1252"
        )
    format = with_time(format, records, options.time, options.time_format, options.settings.timezone)
    format = with_decimal(dataset or Dataset(name), format, records, options.settings)
    if dataset:
        texts, _ = checked_texts(dataset, format, records, options.settings)
        if name in built_in_names() and (dataset.has_rules or len(texts.keys() & dataset.columns) * 2 <= len(texts)):
            raise ZebraError(
                f"fits no format of {name}, and most of its keys are not columns of {name}",
                f"give --dataset a new name, or declare a format with `keys` in {file}",
            )
        key = next(key for n in count(1) if (key := f"{name}-{n + 1}") not in dataset.formats)
        text, note = with_format(file, key, format_keys(format)), f"added the format {key} to {file}"
    else:
        text = drafted(name, format, records, options.settings)
        note = f"declared {name} from {KINDS[str(format.kind)]}, with {format.time[0]} as its time, in {file}"
    tried = redeclared(name, file, tomllib.loads(text))
    found = best_format(chunk, declared_formats(tried, options.settings, encoding), encoding)
    if not isinstance(found, Detected):
        raise found or ZebraError(f"is {KINDS[str(format.kind)]}, but not as {name} needs it", f"declare it in {file}")
    return file, text, note


def _garbled_key(records: KeyedRecords) -> str | None:
    """One that a single record of several has is damage, and says nothing of the file's encoding."""
    keys = (key for key, values in records.values.items() if values.count() >= min(2, len(values)))
    return next((key for key in keys if re.search(r"\\x[89a-f][0-9a-f]", key)), None)
