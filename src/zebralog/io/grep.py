"""What grep puts before a line: a file's name and, with -n, a number."""

import re

# Only a name that no client or site has, since those may have a colon after them too.
_LOG_FILE = (
    r'(?:(?:[^ :"\n]*/)?logs?/[^ :"\n]+|(?:[^ :"\n]*[/._-])?(?:log|txt|jsonl?)(?:[._-][0-9]+)*(?:\.(?:gz|bz2|xz|zst))?)'
)
# Four digits after a 2 may start an IPv6 address instead.
_LINE_NUMBER = r"(?:[1-9][0-9]{0,2}|[13-9][0-9]{3}|[0-9]{5,}):|2[0-9]{3}:(?P<kept>[0-9A-Fa-f]*[^0-9A-Fa-f:\n])"
GREP_PREFIX = rf"{_LOG_FILE}:(?:{_LINE_NUMBER})?"
NUMBERED_GREP_PREFIX = rf"{_LOG_FILE}:[0-9]+:"


def _starting(pattern: str) -> re.Pattern[bytes]:
    return re.compile(rf"(?m)^(?=[^ \n]{{1,400}}:){pattern}".encode())


_GREPPED, _NUMBERED = _starting(GREP_PREFIX), _starting(NUMBERED_GREP_PREFIX)
_SURELY_NUMBERED = _starting(rf"{_LOG_FILE}:(?:{_LINE_NUMBER})")
_PERHAPS_NUMBERED = _starting(r"[^ \n:]+:2[0-9]{3}:(?=[23Ff][0-9A-Fa-f]{3}:|::)")


def is_numbered(lines: bytes) -> bool:
    """Whether numbers that could begin an IPv6 address are grep's: other lines have one, or none of several repeats."""
    if not (doubtful := _PERHAPS_NUMBERED.findall(lines)):
        return False
    sure = len(_SURELY_NUMBERED.findall(lines))
    return sure + len(doubtful) == lines.count(b"\n") and (sure > 0 or len(set(doubtful)) == len(doubtful) > 2)


def without_prefixes(lines: bytes) -> bytes:
    if not _GREPPED.match(lines):
        return lines
    return _NUMBERED.sub(b"", lines) if is_numbered(lines) else _GREPPED.sub(rb"\g<kept>", lines)
