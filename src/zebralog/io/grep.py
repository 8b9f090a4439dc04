"""What grep puts before a line: a file's name, a number, or both. Groups hold what belongs to the line itself."""

import re

# Only a name that no client or site has, since those may have a colon after them too.
_LOG_FILE = (
    r'(?:(?:[^ :"\n]*/)?logs?/[^ :"\n]+|(?:[^ :"\n]*[/._-])?(?:log|txt|jsonl?)(?:[._-][0-9]+)*(?:\.(?:gz|bz2|xz|zst))?)'
)
_NUMBER = "[1-9][0-9]{0,8}"
_NO_GROUP = "(?:[1-9][0-9]{0,2}|[13-9][0-9]{3}|[1-9][0-9]{4,8})"  # four digits after a 2 may begin an IPv6 address
_IPV6 = "(?:[23][0-9A-Fa-f]|[Ff][C-Ec-e])[0-9A-Fa-f]{2}:|::"
# Other lines begin with a number and a colon too, so without a name an address, a site, a date or JSON must follow.
_USUAL_START = (
    r"(?:[0-9]{1,3}\.){3}[0-9]|[A-Za-z][A-Za-z0-9-]*\.[A-Za-z0-9.:-]+ (?:- |[0-9]{1,3}\.[0-9]|[0-9a-f]{4}:)"
    r'|\[?[0-9]{4}[/-][0-9]{2}[/-]|\[(?:[A-Z][a-z]{2} [A-Z]|[0-9]{1,2}/[A-Z])|\{"'
)
_SURELY_NUMBERED = (
    rf"{_LOG_FILE}:(?:{_NO_GROUP}:|{_NUMBER}:(?P<first>[0-9A-Fa-f]*[^0-9A-Fa-f:\n]))"
    rf"|{_NO_GROUP}:(?P<ipv6>{_IPV6})|{_NUMBER}:(?P<usual>{_USUAL_START})"
)
GREP_PREFIX = rf"(?:{_SURELY_NUMBERED}|{_LOG_FILE}:)"
NUMBERED_GREP_PREFIX = rf"(?:{_LOG_FILE}:)?{_NUMBER}:"


def _starting(pattern: str) -> re.Pattern[bytes]:
    return re.compile(rf"(?m)^(?=[^ \n]{{1,400}}:)(?:{pattern})".encode())


_GREPPED, _NUMBERED, _SURE = map(_starting, (GREP_PREFIX, NUMBERED_GREP_PREFIX, _SURELY_NUMBERED))
_IN_DOUBT = _starting(rf"(?:{_LOG_FILE}:)?2[0-9]{{3}}:(?={_IPV6})")


def is_numbered(lines: bytes) -> bool:
    """Whether numbers that could begin an IPv6 address are grep's: other lines have one, or none of several repeats."""
    if not (doubtful := _IN_DOUBT.findall(lines)):
        return False
    sure = len(_SURE.findall(lines))
    return sure + len(doubtful) == lines.count(b"\n") and (sure > 0 or len(set(doubtful)) == len(doubtful) > 2)


def without_prefixes(lines: bytes) -> bytes:
    is_grepped = _GREPPED.match(lines)
    if (is_grepped or _IN_DOUBT.match(lines)) and is_numbered(lines):
        return _NUMBERED.sub(b"", lines)
    return _GREPPED.sub(rb"\g<first>\g<ipv6>\g<usual>", lines) if is_grepped else lines
