"""`[web]` in zebra.toml."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from zebralog.core.sections import Network, Section

_STATIC_SUFFIXES = (
    "css js mjs map wasm webmanifest txt png jpg jpeg gif webp avif heic tif tiff svg svgz ico cur bmp "
    "woff woff2 ttf otf eot mp3 m4a aac wav flac ogg oga opus wma mp4 m4v mov avi mkv wmv mpg mpeg 3gp ogv webm flv "
    "swf m3u m3u8 mpd ts m2ts m4s cmfv cmfa f4m vtt srt zip gz tgz tar bz2 xz zst rar 7z iso bin torrent "
    "apk ipa exe msi dmg pkg deb rpm jar whl pdf epub doc docx xls xlsx ppt pptx"
)
_STREAMS = (
    "/socket.io /engine.io /xhr_streaming /eventsource /sse /signalr/connect /signalr/reconnect /signalr/poll "
    "/cometd/connect /.well-known/mercure"
)
Suffix = Annotated[str, AfterValidator(lambda text: text.strip().lstrip("*.").lower())]


def _route(text: str) -> str:
    if not re.fullmatch(r"/[^?\x00-\x1f]*", text := text.strip()):
        raise ValueError(f"{text!r} is no route; write a path with no query, such as /users/:name or /docs/*")
    return text.rstrip("/") or "/"


def _host(text: str) -> str:
    if not (found := re.fullmatch(r"(?:https?://)?([\w.-]+)(?::\d+)?/?", text.strip().lower())):
        raise ValueError(f"{text!r} is no host; write a name such as example.com")
    return found[1]


class WebSettings(Section):
    pages: list[str] = Field(default=[], description="If any are listed, only these exact URLs are pages.")
    static_suffixes: list[Suffix] = Field(
        default=_STATIC_SUFFIXES.split(), description="Paths that end so are not pages."
    )
    streams: list[Annotated[str, AfterValidator(_route)]] = Field(
        default=_STREAMS.split(), description="Paths that end so are held open: no pages, and not in percentiles."
    )
    own_hosts: list[Annotated[str, AfterValidator(_host)]] = Field(
        default=[], description="The site's own names, which are no referrers. By default, they are told from the log."
    )
    visitor: list[Literal["ip", "user_agent", "user", "host"]] = Field(
        default=["ip", "user_agent"], min_length=1, description="The columns that make a visitor."
    )
    visit_gap_seconds: int = Field(default=1800, gt=0, description="A pause of this length or more starts a visit.")
    funnel: list[str] = Field(default=[], description="The funnel's paths, in order. `*` stands for any text.")
    routes: list[Annotated[str, AfterValidator(_route)]] = Field(
        default=[], description="Routes such as `/users/:name` and `/docs/*`. The first that fits a path is its route."
    )
    trusted_proxies: list[Network] = Field(
        default=[], description="X-Forwarded-For is believed from these addresses and networks."
    )
    trust_cloudflare: bool = Field(
        default=True, description="A request from Cloudflare's addresses belongs to the client that Cloudflare names."
    )
    formats: dict[str, str] = Field(
        default={}, description="nginx `log_format` and Apache `LogFormat` strings, by name."
    )

    def own_networks(self) -> list[str]:
        return self.trusted_proxies


SECTION = WebSettings
