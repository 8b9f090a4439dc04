"""The tokens of links that log their reader in, such as /password/reset/TOKEN or /callback?code=TOKEN."""

import re
from collections.abc import Iterator

from zebralog.core.secret_names import SecretNames

FILE_SUFFIX = "(?i:png|jpe?g|gif|svg|webp|avif|ico|js|mjs|css|json|map|html?|woff|ttf|txt|pdf)"
_PURPOSE = (
    "reset|recover(?:y|ie)?|verif(?:y|ication)|confirm(?:ation)?|activat(?:e|ion)|invit(?:e|ation)|unsubscribe"
    "|magic[_-]?link|password|token|secret|api[_/-]?key"
)
_ONE_TIME = "[?&](?:code|ticket|oobcode)="
MAY_HAVE_TOKEN = rf"(?i:(?:{_PURPOSE})[a-z_-]*[/?%]|{_ONE_TIME})[^ ]*[A-Za-z0-9_-]{{16}}"  # for Polars

_VALUE = r"(?:[\w.~/:-]|%2[BFbf]|%3[Dd])++(?![%@?=])"
_LINK = re.compile(
    rf"(?ai)/(?P<name>(?:[a-z]++[_-]){{0,3}}(?:{_PURPOSE}){{1,2}}s?(?:[_-][a-z]++){{0,3}})"
    r"(?P<path>(?:/[\w.~=:-]++){0,2}+)/?(?P<query>\?[^\s#\"]*+)?"
)
_SEGMENT = re.compile(r"/([^/]+)")
_PARAMETER = re.compile(rf"(?a)[?&](?!utm_)[\w-]++=({_VALUE})")
_ONE_TIME_PARAMETER = re.compile(rf"(?ai){_ONE_TIME}({_VALUE})")
_WORD = r"(?:[A-Z]?[a-z]++(?:[A-Z][a-z]{2,}+)*+|[A-Z]++)?+[0-9]{0,4}+[A-Za-z]?+|[0-9]++"
# Words and numbers, a file's name, or anything short.
_NO_TOKEN = re.compile(rf"(?:(?:{_WORD})(?:[_./:-]++|%2[Ff]|$))++|.*\.{FILE_SUFFIX}|.{{0,15}}")


def link_tokens(names: SecretNames, text: str) -> Iterator[tuple[int, int]]:
    """Their spans: the two segments and the parameters after a word that tells the link's purpose."""
    values = [found for found in _ONE_TIME_PARAMETER.finditer(text) if not names.is_kept(found[0].partition("=")[0])]
    for link in _LINK.finditer(text):
        if not names.is_kept(link["name"]):
            values += _SEGMENT.finditer(text, *link.span("path"))
            values += _PARAMETER.finditer(text, *link.span("query")) if link["query"] else ()
    return (found.span(1) for found in values if not _NO_TOKEN.fullmatch(found[1]))
