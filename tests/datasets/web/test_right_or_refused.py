"""Each format's samples, with a field inserted, dropped or swapped: no value may land in another's column."""

import json
import random
import re
from functools import cache

import pytest
from support.tiers import exhaustive
from support.web_formats import DECLARATIONS

from zebralog.core.errors import ZebraError
from zebralog.core.settings import Settings
from zebralog.datasets.web.formats import formats
from zebralog.ingest.detection import best_format
from zebralog.io.chunks import read_chunks

CHANGES = 4  # of each sort, for each format
# None of them belongs in any of the columns.
STRANGERS = ["TLSv1.3", "MISS", '"text/html"', "9f2c41d07be34a558c0d1e6f7a8b9c0d", "pipe=p", "8317", "2.75", '"BYPASS"']
FIELD = r'"\w+" \w+"|\w+/[\d.]+ \(.*\)$|(?:"(?:[^"\\]|\\.)*"|\[[^\]]*\]|\{[^}]*\}|, |[^ ])+'
WORDS = dict.fromkeys(["GET", "POST"], "method") | dict.fromkeys(["HIT", "MISS"], "cache") | {"HTTP": "protocol"}
FORMATS = formats(Settings(), "utf-8", None)
SAMPLES = [sample["line"] for each in DECLARATIONS.values() for sample in each["samples"]]


@cache
def read(text):
    """The last line's row; nothing if it is refused."""
    data = "\n".join([text, text.split("\n")[-1], ""]).encode()  # twice, as a lone absolute URL may be a probe
    found = best_format(next(read_chunks([data], "utf-8", "a.log", 0)), FORMATS, "utf-8")
    if not found or isinstance(found, ZebraError):
        return {}
    *_, (parser, part) = found.parser.split(data)
    rows = parser.parse([part]).rows
    if not rows.height:
        return {}
    row = rows.drop("index").row(-1, named=True)
    # A log may have these in two fields, so one part can be missing while the other is right.
    for name in ("url", "referrer"):
        row[name], _, row[f"query of {name}"] = (row[name] or "").partition("?")
    if time := row["time"]:
        row["time"], row["fraction"] = time.replace(microsecond=0), time.microsecond or None
    row |= json.loads(row.pop("other_fields", None) or "{}")
    return {name.replace("-", "_"): value for name, value in row.items() if value not in (None, "")}


def look(text):
    """What a reader sees in a value without being told its place."""
    text = text.removeprefix("::ffff:")
    return re.sub(r"[0-9]+", "9", re.sub(r"[A-Za-z][A-Za-z0-9_-]*", lambda word: WORDS.get(word[0].upper(), "a"), text))


def inserted(fields, stranger, pick):
    at = pick.randrange(len(fields) + 1)
    return [*fields[:at], stranger, *fields[at:]]


def dropped(fields, stranger, pick):
    at = pick.randrange(len(fields))
    return fields[:at] + fields[at + 1 :]


def swapped(fields, stranger, pick):
    a, b = pick.sample(range(len(fields)), 2)
    return [fields[{a: b, b: a}.get(at, at)] for at in range(len(fields))]


def could_be_written(text, change, moved, truth):
    """The one class that no reader can see: a line which a server writes, with other values. A swap has left the look
    of a sample; or the size has gone, and another number has taken its place after the status."""
    if change is swapped and look(text) in map(look, SAMPLES):
        return True
    first, size = re.search(rf"\b{truth.get('status')} (?:.*? )??([0-9]+)(?: |$)", text), str(truth.get("bytes"))
    return bool(size in moved and first and first[1] != size)


def changed(sample, truth, change, stranger, pick):
    """A field moves with its name, if it has one."""
    *header, line = sample.split("\n")
    separator = next((each for each in ("\t", "|", ", ") if line.count(each) > line.count(" ") * 0.7), " ")
    if line.startswith("{"):
        # Escapes that JSON lacks must come back as they were.
        record = json.loads(
            re.sub(r":\s*-?(?=[,}])", ':"-"', re.sub(r'\\(?!")', "<b>", line.replace("\\\\", "<b><b>")))
        )
        return json.dumps(dict(change(list(record.items()), stranger, pick))).replace("<b>", "\\")
    values = re.findall(FIELD, line) if separator == " " else line.split(separator)
    if header:
        names = header[-1].split()[1:]
        names, values = zip(*change(list(zip(names, values, strict=True)), stranger, pick), strict=True)
        return "\n".join([*header[:-1], " ".join(["#Fields:", *names]), separator.join(values)])
    while True:
        fields = change([("", value) for value in values], stranger, pick)
        text = separator.join(value for _, value in fields)
        kept = [value for _, value in fields]
        moved = [old for at, old in enumerate(values) if old not in (kept[at : at + 1] if change is swapped else kept)]
        if not could_be_written(text, change, moved, truth):
            return text


@pytest.mark.slow
@pytest.mark.parametrize("turn", exhaustive(range(CHANGES), usual=[0]))
@pytest.mark.parametrize("name", DECLARATIONS)
def test_a_changed_sample_is_right_or_refused(name, turn):
    pick, cases, wrong = random.Random(name), [], []
    truths = {sample["line"]: read(sample["line"]) for sample in DECLARATIONS[name]["samples"]}
    for change in [inserted, dropped, swapped] * CHANGES:
        sample, truth = pick.choice(list(truths.items()))
        stranger = pick.choice(STRANGERS)
        cases.append((changed(sample, truth, change, ("x-other", stranger), pick), truth, stranger))
    for text, truth, stranger in cases[3 * turn : 3 * turn + 3]:
        misread = dict(read(text).items() - {*truth.items(), ("x_other", stranger), ("x_other", stranger.strip('"'))})
        if misread:
            wrong.append(f"{text} -> {misread}")
    assert not wrong, "\n".join(wrong)
