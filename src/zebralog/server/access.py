"""Who may ask, and what a browser may do with the answer."""

from base64 import b64decode
from contextlib import suppress
from ipaddress import ip_address
from secrets import compare_digest
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from zebralog.server.local_users import is_another_user

_OPEN_PATHS = ("/healthz",)
_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip")
_HEADERS = {
    # Bars and charts have style attributes. No script runs but our own files.
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host.lower() == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, password: str | None) -> None:
        self._app, self._password = app, password

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers.setdefault("Cache-Control", "no-cache" if scope["path"].startswith("/static/") else "no-store")
            await send(message)

        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if self._password:
            if scope["path"] not in _OPEN_PATHS and not self._has_password(headers):
                challenge = {"WWW-Authenticate": 'Basic realm="Zebra", charset="UTF-8"'}
                return PlainTextResponse("Give the password, with any user name.\n", 401, challenge)
        elif not is_loopback(_host_name(headers.get("host", ""))):  # another site's name, rebound to this machine
            return PlainTextResponse("This Host header is refused. To use another name, set a password.\n", 400)
        elif scope["path"] not in _OPEN_PATHS and _is_proxied(scope["http_version"], headers):
            return PlainTextResponse("Requests through a proxy need a password. Set ZEBRA_PASSWORD.\n", 403)
        elif scope["path"] not in (*_OPEN_PATHS, "/metrics") and is_another_user(scope["client"], scope["server"]):
            return PlainTextResponse("Other users of this machine need a password. Set ZEBRA_PASSWORD.\n", 403)
        if _is_cross_site(scope["method"], headers):
            return PlainTextResponse("Requests from other sites are refused.\n", 403)
        return None

    def _has_password(self, headers: Headers) -> bool:
        scheme, _, encoded = headers.get("authorization", "").partition(" ")
        with suppress(ValueError):
            given = b64decode(encoded).partition(b":")[2]
            return scheme.lower() == "basic" and compare_digest(given, (self._password or "").encode())
        return False


def _host_name(header: str) -> str:
    with suppress(ValueError):
        return "" if "@" in header else urlsplit(f"//{header}").hostname or ""
    return ""


def _is_proxied(http_version: str, headers: Headers) -> bool:
    """A proxy opens loopback to whoever can reach it. A bare proxy_pass of nginx shows only by its HTTP/1.0."""
    return http_version == "1.0" or any(name in headers for name in _PROXY_HEADERS)


def _is_cross_site(method: str, headers: Headers) -> bool:
    """Another site may link to a page, and do nothing else."""
    if site := headers.get("sec-fetch-site"):
        is_link = method == "GET" and headers.get("sec-fetch-dest") == "document"
        return site not in ("same-origin", "none") and not is_link
    origin = headers.get("origin")  # browsers send only this over plain HTTP to another machine
    return origin is not None and origin.partition("://")[2] != headers.get("host")
