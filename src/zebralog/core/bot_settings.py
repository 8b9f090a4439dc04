"""`[bots]` in zebra.toml."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from zebralog.core.errors import suggest
from zebralog.core.sections import (
    Network,
    Section,
    Texts,
    listed,
)


class Indicator(Section):
    threshold: float = Field(ge=0, le=1e12, description="A figure above it counts; for shortest_gap, one below it.")
    weight: int = Field(ge=0, le=10, description="Each point adds 5 to the score. 0 turns the indicator off.")


# Threshold and weight. The first eight are counted over five minutes, and the rest over an hour.
_INDICATORS = {
    "network_requests": (2000, 1),
    "requests": (600, 2),
    "key_pages": (60, 4),
    "agents": (10, 2),
    "shortest_gap": (1, 1),
    "short_gaps": (45, 3),
    "routes": (45, 3),
    "cookies": (50, 4),
    "unexplained_pages": (50, 4),
    "unexplained_routes": (80, 6),
    "session_agents": (3, 6),
    "throwaway_sessions": (50, 10),
    "regular_timing": (80, 6),
    "spread_pages": (60, 10),
    "tireless_routes": (30, 10),
    "failed_logins": (30, 10),
    "missing_paths": (20, 10),
    "vulnerable_paths": (4, 10),
    "false_claims": (10, 10),
}
_SEARCH_ENGINES = {
    "Googlebot": ["66.249.64.0/19", "2001:4860:4801::/48"],
    "bingbot": ["157.55.39.0/24", "207.46.13.0/24", "40.77.167.0/24"],
    # Baidu publishes none. Addresses in these resolve to crawl.baidu.com, and back.
    "Baiduspider": ["220.181.108.0/24", "116.179.32.0/24", "116.179.37.0/24"],
    **{name: [] for name in ("Sogou web spider", "YandexBot", "Applebot", "DuckDuckBot")},
}


def _with_default_indicators(given: Any) -> Any:
    if not isinstance(given, dict):
        return given
    merged: dict[str, Any] = {name: {"threshold": t, "weight": w} for name, (t, w) in _INDICATORS.items()}
    for name, changes in given.items():
        if name not in merged:
            raise ValueError(f"there is no indicator {name!r}; {suggest(name, merged)}")
        merged[name] = merged[name] | changes if isinstance(changes, dict) else changes
    return merged


def _with_default_engines(given: dict[str, list[str]]) -> dict[str, list[str]]:
    replaced = {name.lower() for name in given}
    return {name: ranges for name, ranges in _SEARCH_ENGINES.items() if name.lower() not in replaced} | given


def _whole_path(path: str) -> str:
    if not Path(os.path.expanduser(path)).is_absolute() or "\0" in path:  # noqa: PTH111 (which raises for no such user)
        raise ValueError("give the file's whole path, such as /etc/nginx/zebra/deny.conf")
    return path


def _arguments(given: Any) -> Any:
    if isinstance(given, str):
        raise ValueError('no shell runs it, so give a list of arguments, such as ["nginx", "-s", "reload"]')
    return given


class KeptList(Section):
    to: Annotated[str, AfterValidator(_whole_path)] | None = Field(
        default=None, description="A block list that is rewritten whenever it changes."
    )
    format: Literal["nginx", "ipset", "nftables", "csv"] = Field(default="nginx", description="As for --as.")
    networks: bool = Field(default=False, description="As --networks.")
    reload: Annotated[list[str], BeforeValidator(_arguments)] = Field(
        default=[], description="A command and its arguments, run after each change."
    )

    @model_validator(mode="after")
    def _refuse_reload_alone(self) -> Self:
        if self.reload and not self.to:
            raise ValueError("reload needs a file: give its path as to")
        return self


class Bots(Section):
    follow: bool = Field(default=True, description="Scan new requests beside `serve` and `load --follow`.")
    export: KeptList = Field(default_factory=KeptList)
    min_score: int = Field(default=50, ge=1, le=100, description="An address with this score or more is listed.")
    expire_minutes: int = Field(default=60, ge=1, le=10**7, description="How long after it was last seen.")
    allow: Annotated[list[Network], BeforeValidator(listed)] = Field(default=[], description="These are never listed.")
    block_anyway: Annotated[list[Network], BeforeValidator(listed)] = Field(
        default=[], description="Private addresses and proxies that a block list may hold."
    )
    search_engines: Annotated[
        dict[Annotated[str, Field(min_length=1)], list[Network]], AfterValidator(_with_default_engines)
    ] = Field(default=_SEARCH_ENGINES, description="The ranges of each, by the name in its agent.")
    capture_key_pages: Texts = Field(
        default=[], description="Conditions as in --where. By default, the captures that an extraction rule read."
    )
    web_key_pages: Texts = Field(
        default=[], description="Conditions as in --where. By default, requests for pages that did not fail."
    )
    capture_route: Texts = Field(
        default=[], description="The columns that make a route. By default, the rules' text and date fields."
    )
    web_route: Texts = Field(default=[], description="The columns that make a route. By default, the URL.")
    web_failed_logins: Texts = Field(
        default=[], description="Conditions as in --where. By default, refusals at the usual login paths."
    )
    short_gap_seconds: float = Field(default=3, gt=0, le=300, description="A gap below this is short.")
    person_pages: int = Field(default=60, ge=0, le=10**9, description="The most key pages of a person in an hour.")
    indicators: Annotated[dict[str, Indicator], BeforeValidator(_with_default_indicators)] = Field(
        default={}, validate_default=True, description="Thresholds and weights, by name."
    )

    @property
    def welcome(self) -> list[str]:
        """The networks of partners and search engines."""
        return [*self.allow, *(network for ranges in self.search_engines.values() for network in ranges)]
