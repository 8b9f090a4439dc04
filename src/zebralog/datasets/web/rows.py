"""From a line's variables to an enriched row. What is costly runs once for each distinct value."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import polars as pl

from zebralog.core.frames import first_reason, mended
from zebralog.datasets import built_in
from zebralog.enrich.addresses import are_within, behind_proxies, clean_addresses
from zebralog.enrich.agents import agents
from zebralog.enrich.geo import places, versions
from zebralog.enrich.urls import paths, referrers
from zebralog.formats import variables as names
from zebralog.formats.escapes import spaced, unescaped
from zebralog.formats.shapes import Shape
from zebralog.formats.times import read_times
from zebralog.native.dictionaries import converted, decoded, is_coded, per_distinct, picked

_USUAL_REQUEST = r"^(?P<method>[A-Z]+) (?P<url>[^ ]+) (?P<protocol>HTTP/[0-9.]+)$"
_ODD_REQUESTS = (
    r"(?s)^(?P<method>[A-Za-z][A-Za-z_-]*) +(?P<url>[^ ].*?) +(?P<protocol>[A-Za-z]+/[0-9.]+)\s*$",
    r"(?s)^(?P<method>[A-Z][A-Z_-]*) +(?P<url>(?:/|https?://).*?)\s*(?P<protocol>$^)?$",
)
_ORIGIN = r"^[a-z0-9]+://(?:[^/?]*@)?([^/?]*)"
_TUNNEL = r"^([^/?@]+):[0-9]+$"  # what CONNECT asks for
_ADDRESS = r"(?:[0-9]{1,3}(?:\.[0-9]{1,3}){3}|[0-9A-Fa-f]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]+)"
_ADDRESSES = rf"(?:unknown, *)*{_ADDRESS}(?:, *(?:{_ADDRESS}|unknown))*"
# Of the fields after a combined line, only these can be told. An upstream's address has a port.
_TRAILING_FORWARDED = rf'(?:^ |(?i:xff|forwarded[_-]for|connecting[_-]ip)[=:]"?| ")({_ADDRESSES})(?:[ "]|$)'
# A proxy appends its peer to whatever the client sent, which need not be addresses.
_TRAILING_APPENDED = rf'^ "([^"]*, *{_ADDRESS})"'
# A whole number without a unit may as well be Apache's microseconds.
_TRAILING_NAMED_TIME = r'\b(?:rt|request_time|req_time)[=:]"?([0-9]*\.[0-9]+s?|[0-9]+s)(?:[^0-9.a-z]|$)'
_TRAILING_TIME = r'^"?[0-9]{1,6}\.[0-9]{3}"?,?$'
_CONNECTING_IP = ("http_cf_connecting_ip", f"{names.EXTRA}http_cf_connecting_ip", f"{names.EXTRA}cf_connecting_ip")
_UNIT_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 1e-3, "[uµμ]s": 1e-6, "ns": 1e-9}
_GO_DURATION = "^" + "".join(f"(?:([0-9.]+){unit})?" for unit in _UNIT_SECONDS) + "$"
_VIEW_COLUMNS = [
    "day",
    "index",
    "query",
    "route",
    "valid",
    "invalid_reason",
    "is_static",
    "is_stream",
    "is_bot",
    "bot_category",
    "bot_verified",
    "visit_id",
    "step",
    "stay",
]


@dataclass(frozen=True)
class RowSettings:
    """The settings that shape a row."""

    encoding: str
    timezone: str
    trusted_proxies: tuple[str, ...]
    cdn: tuple[str, ...]
    geo_databases: tuple[Path, ...]


class RowMaker:
    def __init__(self, variables: pl.DataFrame, shape: Shape, rules: RowSettings) -> None:
        self._variables, self._shape, self._rules = variables, shape, rules

    def rows(self) -> pl.DataFrame:
        """With `index`, and a `reason` on those that are no good."""
        shape, rules = self._shape, self._rules
        further = partial(trailing_fields, untold=shape.untold)
        trailing = per_distinct(self._first("trailing"), further, "trailing") if self._has("trailing") else None
        forwarded = self._first(*self._forwarding()) if trailing is None else trailing["forwarded_for"]
        if self._has(names.MAYBE_FORWARDED):
            forwarded = converted(self._first(names.MAYBE_FORWARDED), _if_addresses, "addresses")
        forwarded = self._text(forwarded)
        forwarded = converted(forwarded, partial(spaced, escapes=shape.escapes), "spaced")
        request = self._request()
        host = self._first(*names.HOSTS)
        if shape.absolute_urls:
            request = decoded(request)
            if shape.schemeless_urls:
                urls = request["url"].str.replace("^//", "http://")
                request = request.with_columns(url=urls, path=paths(urls))
            asked = request["url"].str.extract(_ORIGIN).fill_null(request["url"].str.extract(_TUNNEL))
            host = asked.fill_null(host.cast(pl.String))
            request = request.with_columns(pl.col("url").str.replace(f"{_ORIGIN}/?", "/"))
        time = read_times(self._time_texts(), shape.timezone or rules.timezone, shape.time_pattern)
        return pl.DataFrame(
            [
                self._variables["index"],
                time.alias("time"),
                *self._client(forwarded),
                self._text(self._first("remote_user")).alias("user"),
                *request,
                *_numbers(self._first("status"), self._first(*names.BYTES), time),
                *per_distinct(self._first("http_referer"), self._referrers, "referrers"),
                *per_distinct(self._first("http_user_agent"), self._agents, "agents"),
                *(per_distinct(host, self._hosts, "hosts") if host.count() else [host.alias("host")]),
                (self._duration() if trailing is None else trailing["duration_ms"]).alias("duration_ms"),
                *self._unknown(),
            ]
        )

    def _has(self, *variables: str) -> list[str]:
        return [name for name in variables if name in self._variables.columns]

    def _forwarding(self) -> list[str]:
        """Beside a peer, CF-Connecting-IP is as good as the last hop of X-Forwarded-For."""
        return [*names.FORWARDED_FOR, *(_CONNECTING_IP if self._has("remote_addr") else ())]

    def _first(self, *variables: str) -> pl.Series:
        present = self._has(*variables)
        if len(present) > 1:
            texts = self._variables.select(pl.col(present).cast(pl.String))
            return texts.select(pl.coalesce(_or_null(pl.col(name)) for name in present)).to_series()
        return (
            self._variables[present[0]]
            if present
            else pl.Series(dtype=pl.String).extend_constant(None, len(self._variables))
        )

    def _time_texts(self) -> pl.Series:
        if len(pieces := self._has(*names.TIME_PIECES)) > 1:
            return self._variables.select(pl.concat_str(pl.col(pieces).cast(pl.String), separator=" ")).to_series()
        return self._first(*names.TIMES)

    def _text(self, values: pl.Series) -> pl.Series:
        def text(logged: pl.Series) -> pl.Series:
            present = logged.to_frame("text").select(_or_null(pl.col("text"))).to_series()
            return unescaped(present, self._shape.escapes, self._rules.encoding)

        return (
            converted(values if values.dtype != pl.Int64 else values.cast(pl.String), text, "text")
            if values.count()
            else values.cast(pl.String)
        )

    def _client(self, forwarded: pl.Series) -> pl.DataFrame:
        rules, logged = self._rules, self._first(*self._has(*names.CLIENTS)[:1])
        # A list here is X-Forwarded-For, which the server was set up to log in place of its peer.
        is_list = picked(logged, lambda texts: texts.str.contains(",", literal=True), "is a list")
        if is_list is not None:
            logged, forwarded = logged.cast(pl.String), forwarded.cast(pl.String)
            forwarded = spaced(logged, self._shape.escapes).zip_with(is_list, forwarded)
            hop = -1 if rules.trusted_proxies else 0
            logged = mended(logged, is_list, lambda lists: lists.str.split(",").list.get(hop))
        in_cdn = partial(are_within, networks=rules.cdn)
        if forwarded.count() and (
            rules.trusted_proxies or (is_list is None and picked(logged, in_cdn, ("within", rules.cdn)) is not None)
        ):
            peers = per_distinct(logged, lambda values: clean_addresses(values).to_frame(), "cleaned").to_series()
            logged = behind_proxies(peers, forwarded.cast(pl.String), rules.trusted_proxies, rules.cdn)

        def locate(values: pl.Series) -> pl.DataFrame:
            addresses = clean_addresses(values)
            return places(addresses, rules.geo_databases).with_columns(ip=addresses)

        return per_distinct(logged, locate, ("places", versions(rules.geo_databases))).with_columns(
            forwarded_for=forwarded
        )

    def _request(self) -> pl.DataFrame:
        """From the request line, or where that gives no URL, from the variables for its parts."""
        lines = self._first("request")
        whole = per_distinct(lines, self._request_lines, "requests") if lines.count() else None
        if whole is not None and (
            not whole["url"].has_nulls() or not self._has("request_method", "request_uri", *names.PATHS)
        ):
            return whole
        parts = self._request_parts()
        if whole is None:
            return parts.with_columns(bad_request=lines)
        merged = decoded(whole).with_columns(pl.coalesce(part.name, part) for part in decoded(parts))
        return merged.with_columns(bad_request=pl.when(pl.col("url").is_null()).then("bad_request"))

    def _request_parts(self) -> pl.DataFrame:
        parts = pl.DataFrame(
            {
                "whole": self._text(self._first("request_uri")),
                "path": self._text(self._first(*names.PATHS)),
                "query": self._text(self._first(*names.QUERIES)),
                "request": self._text(self._first("request")),  # some JSON logs call the URL alone so
            }
        ).cast(pl.String)
        path, query, request = pl.col("path"), "?" + pl.col("query").str.strip_prefix("?"), pl.col("request")
        joined = pl.when(~path.str.contains("?", literal=True)).then(path + query)
        url = parts.select(url=pl.coalesce("whole", joined, path, pl.when(request.str.starts_with("/")).then(request)))[
            "url"
        ]
        method, protocol = (self._text(self._first(name)) for name in ("request_method", "server_protocol"))
        path_of = per_distinct(url, lambda urls: paths(urls).to_frame()).to_series()
        return pl.DataFrame({"method": method, "url": url, "protocol": protocol, "path": path_of})

    def _request_lines(self, values: pl.Series) -> pl.DataFrame:
        lines = self._text(values)
        parts = lines.str.extract_groups(_USUAL_REQUEST)
        for pattern in _ODD_REQUESTS:
            odd = parts.struct["url"].is_null() & lines.is_not_null()
            if odd.any():
                parts = lines.zip_with(odd, lines.clear(len(lines))).str.extract_groups(pattern).zip_with(odd, parts)
        found = parts.struct.unnest()
        return found.with_columns(path=paths(found["url"]), bad_request=pl.when(pl.col("url").is_null()).then(lines))

    def _referrers(self, values: pl.Series) -> pl.DataFrame:
        texts = self._text(values)
        return referrers(texts).with_columns(referrer=texts)

    def _agents(self, values: pl.Series) -> pl.DataFrame:
        texts = spaced(self._text(values), self._shape.escapes)
        return agents(texts).with_columns(user_agent=texts)

    def _hosts(self, values: pl.Series) -> pl.DataFrame:
        hosts = self._text(values).str.to_lowercase().str.replace(r"^([^:]*|\[.*\]):[0-9]+$", "$1")
        return hosts.replace(["_", "-"], None).to_frame("host")

    def _duration(self) -> pl.Series:
        def milliseconds(name: str, scale: float) -> pl.Expr:
            value = pl.col(name).cast(pl.Float64, strict=False) * scale
            return pl.when(value.is_between(0, 1e12)).then(value)

        options = [milliseconds(name, names.MILLISECONDS[name]) for name in self._has(*names.MILLISECONDS)]
        if self._has(*names.STAGES):
            options.append(pl.sum_horizontal((milliseconds(name, 1e3) for name in names.STAGES), ignore_nulls=False))
        variables = decoded(self._variables.select("index", *self._has(*names.MILLISECONDS, *names.STAGES)))
        if self._has("request_time"):
            times = variables["request_time"]
            variables = variables.with_columns(mended(times, times.str.ends_with("s"), _in_seconds))
        return variables.with_columns(pl.coalesce(*options, pl.lit(None, pl.Float64)).round(3).alias("ms#"))["ms#"]

    def _unknown(self) -> Iterable[pl.Series]:
        if not self._shape.keeps_unknown:
            return
        taken = {*built_in("web").table_columns, *built_in("web").measures, *_VIEW_COLUMNS}
        for name in self._variables.drop("index", *names.ABSORBED, strict=False).columns:
            own = name.removeprefix(names.EXTRA)
            while own in taken:
                own = f"log_{own}"
            taken.add(own)
            yield self._text(self._variables[name]).alias(own)


def _or_null(text: pl.Expr) -> pl.Expr:
    return pl.when((text != "-") & (text != "") & (text != '""')).then(text)


def _in_seconds(durations: pl.Series) -> pl.Series:
    """From text with units, as Go writes it: 1.5ms, 1m2.5s."""
    parts = durations.str.extract_groups(_GO_DURATION).struct.unnest().cast(pl.Float64, strict=False)
    seconds = pl.sum_horizontal(pl.nth(at) * scale for at, scale in enumerate(_UNIT_SECONDS.values()))
    return parts.select(pl.when(pl.any_horizontal(pl.all().is_not_null())).then(seconds).cast(pl.String)).to_series()


def _numbers(status: pl.Series, size: pl.Series, time: pl.Series) -> pl.DataFrame:
    codes, sizes = _whole_numbers(status, 999), _whole_numbers(size, 10**15)
    faults = {
        "time is not valid": time.is_null(),
        "status is not valid": codes["bad"],
        "bytes is not valid": sizes["bad"],
    }
    found = {reason: pl.lit(rows) for reason, rows in faults.items() if rows.any()}
    code, count = pl.col("code"), pl.col("size")
    return pl.DataFrame({"code": codes["number"], "size": sizes["number"]}).select(
        status=pl.when(code > 0).then(code).cast(pl.Int32, strict=False),
        bytes=pl.when(count >= 0).then(count),
        reason=first_reason(found) if found else pl.lit(None, pl.String),
    )


def _whole_numbers(values: pl.Series, most: int) -> pl.DataFrame:
    """Columns: number, and bad. A server writes -1 for one that it does not have."""
    if is_coded(values):
        return per_distinct(values, partial(_whole_numbers, most=most), "numbers")
    given = _or_null(pl.first()) if values.dtype == pl.String else pl.first()
    number = pl.first().cast(pl.Int64, strict=False)
    return values.to_frame().select(
        number=number, bad=given.is_not_null() & ~number.is_between(-1, most).fill_null(False)
    )


def _if_addresses(texts: pl.Series) -> pl.Series:
    return texts.str.extract(rf"^(?:.*, *)?{_ADDRESSES}$", 0)


def trailing_fields(texts: pl.Series, untold: tuple[str, ...] = ()) -> pl.DataFrame:
    """What the fields after a common or combined line give."""
    text, field = pl.col("text"), pl.element()
    timings = text.str.replace_all(r" ms\b", "ms")  # so that 12.345 ms is not taken for seconds
    seconds = pl.when(field.str.contains(_TRAILING_TIME)).then(
        field.str.strip_chars('",').cast(pl.Float64, strict=False)
    )
    # The request's time includes its upstreams', so of several it is the longest.
    longest = timings.str.split(" ").list.eval(seconds).list.max()
    named = timings.str.extract(_TRAILING_NAMED_TIME).str.strip_suffix("s").cast(pl.Float64, strict=False)
    forwarded = pl.coalesce(text.str.extract(_TRAILING_APPENDED), text.str.extract(_TRAILING_FORWARDED))
    return texts.to_frame("text").select(
        forwarded_for=pl.when("forwarded_for" not in untold).then(forwarded),
        duration_ms=((named if "duration_ms" in untold else pl.coalesce(named, longest)) * 1e3).round(3),
    )
