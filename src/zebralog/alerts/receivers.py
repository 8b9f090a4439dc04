"""Sends one message to one Apprise URL. No part of a URL that may be secret leaves this file."""

import logging
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from importlib import import_module
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote

from zebralog.core.errors import ZebraError
from zebralog.core.sections import listed

if TYPE_CHECKING:
    from apprise import NotifyBase

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_WEBHOOKS = ("json", "form", "xml")
# Others have a token in the place of a host.
_WITH_HOST = re.compile(
    r"(?:mailto|json|form|xml|http)s?://(?:[^/?#@]*@)?((?:[\w.-]+|\[[\w:]+\])(?::\d{1,5})?)(?:/[^@]*)?"
)
# Apprise's own words may quote the URL, so they are only recognised.
_FAULTS = {
    r"error=(\d{3})\b": "it answered with status {}",
    r"\bcode=(\d+)": "it answered with error code {}",
    r"Connection refused": "it refused the connection",
    r"timed out": "it did not answer in time",
    r"resolve|not known|name resolution": "its host was not found",
    r"SSL|CERTIFICATE|STARTTLS": "no trusted TLS connection could be made",
    r"\(([45]\d\d), b": "it answered with SMTP code {}",
    r"Connection error": "the connection failed",
}


@dataclass(frozen=True)
class Message:
    """The subject and `text` are plain. `html` is for mail, and its maker escapes what it puts there."""

    subject: str
    text: str
    html: str = ""
    kind: Literal["info", "success", "warning", "failure"] = "info"


@dataclass(frozen=True)
class Receiver:
    written: str = field(repr=False)  # as in zebra.toml, where ${NAME} stands for a variable of the environment

    @property
    def id(self) -> str:
        return sha256(self.written.encode()).hexdigest()[:12]

    def __str__(self) -> str:
        if _VARIABLE.fullmatch(self.written):
            return self.written
        scheme, host = re.match(r"\w+://", self.written), _WITH_HOST.fullmatch(self.written.partition("?")[0])
        return (scheme[0] if scheme else "") + (host[1] if host else "…")

    def send(self, message: Message) -> None:
        from apprise import Apprise

        service, subject = self.service(), " ".join(message.subject.split())
        scheme = self._url().partition(":")[0].lower().removesuffix("s")
        body, form = (message.html, "html") if scheme == "mailto" and message.html else (message.text, "text")
        if service.resolve_format(form) != "html" and form == "html":  # ?format=text
            body, form = message.text, "text"
        if scheme not in ("mailto", *_WEBHOOKS):
            subject, body = _without_markup(subject), _without_markup(body)
        with Apprise(service).notify(body, subject, message.kind, form, log_level=logging.DEBUG) as result:
            if not result:
                raise ZebraError(_fault(entry.message for entry in result.logs()))

    def service(self) -> "NotifyBase":
        from apprise import Apprise, AppriseAsset

        logger = logging.getLogger("apprise")
        logger.propagate = False
        logger.setLevel(logging.DEBUG)  # where it says why a connection failed
        # Without these, messages would name Apprise and fetch its pictures. Each socket has its own timeout.
        asset = AppriseAsset(
            app_id="Zebra", app_desc="Zebra", app_url="", image_url_mask="", image_url_logo="", service_timeout=0
        )
        _heed_error_codes()
        url = self._url()
        try:
            service = Apprise.instantiate(url, asset)
        except Exception:  # its text may quote the URL
            service = None
        if service is None:
            webhook = "for a webhook, write json:// in place of http://, or jsons:// in place of https://"
            remedy = webhook if url.startswith(("http://", "https://")) else "write it as docs/alerts.md shows"
            raise ZebraError("Apprise cannot read this URL", remedy)
        return service

    def _url(self) -> str:
        return _VARIABLE.sub(self._value, self.written)

    def _value(self, found: re.Match[str]) -> str:
        if not (value := os.environ.get(found[1], "").strip()):
            raise ZebraError(f"the environment has no {found[1]}", "set it for the process that sends")
        before, after = self.written[: found.start()], self.written[found.end() :]
        is_one_part = "?" in before or (before and re.match(r"[^/?]*@", after))  # a parameter, user or password
        return quote(value, safe="") if is_one_part else value


def receivers_in(settings: dict[str, Any], section: str) -> list[Receiver] | None:
    """The `notify` of a table such as alerts.errors, or else of the table around it. None if that cannot be read."""
    table: Any = settings
    urls: Any = []
    for name in section.split("."):
        if not isinstance(table := table.get(name), dict):
            return None
        urls = table.get("notify", urls)
    if not all(isinstance(url, str) for url in listed(urls)):
        return None
    return [Receiver(url) for url in dict.fromkeys(one for url in listed(urls) for one in _by_address(url.strip()))]


def _by_address(url: str) -> list[str]:
    """A URL for each of a mail's addresses, so that one that is refused does not make the others get it again."""
    found = re.fullmatch(r"(?i)(mailtos?://[^?]*\?(?:.*&)?to=)([^&]*,[^&]*)(.*)", url)
    return [found[1] + each.strip() + found[3] for each in found[2].split(",") if each.strip()] if found else [url]


@cache
def _heed_error_codes() -> None:
    """DingTalk and WeCom refuse a message with status 200 and an `errcode`, which Apprise takes for success."""
    import requests

    def post(*arguments: Any, **options: Any) -> requests.Response:
        response = requests.post(*arguments, **options)
        if code := re.search(rb'"errcode"\s*:\s*-?([1-9]\d*)', response.content):
            raise requests.RequestException(f"code={int(code[1])}")
        return response

    for plugin in ("dingtalk", "wecombot"):
        vars(import_module(f"apprise.plugins.{plugin}"))["requests"] = SimpleNamespace(
            **vars(requests) | {"post": post}
        )


def _without_markup(text: str) -> str:
    """Even in plain text, chat services act on tags, links in brackets, and calls to everyone."""
    text = re.sub(r"<(?=\s*[A-Za-z/@!#])", "‹", text).replace("](", "] (")
    return re.sub(r"(?i)@(?=all|everyone|here|channel|所有人)", "＠", text)


def _fault(logged: Iterable[str]) -> str:
    said = "\n".join(line for line in logged if re.match(r"(\w+ )?(Exception|Failed|Connection|rejected|error)", line))
    for pattern, words in _FAULTS.items():
        if found := re.search(pattern, said):
            return words.format(*found.groups())
    return "it did not take the message"
