"""What every route needs: the store's latest version, the reader's language and the page's frame."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any

from babel import negotiate_locale
from fastapi import Depends, HTTPException, Request
from fastapi.responses import HTMLResponse

from zebralog.api import Store
from zebralog.core.declaration import LANGUAGES, Dataset
from zebralog.core.errors import ZebraError, suggest
from zebralog.dashboard.language import Language
from zebralog.dashboard.page import Page
from zebralog.dashboard.rendering import render
from zebralog.dashboard.view import View
from zebralog.datasets.scanning import SCANNED
from zebralog.query.snapshot import Snapshot, Snapshots
from zebralog.server.abandoning import Interest
from zebralog.server.gauges import Gauges
from zebralog.server.lookout import Lookout

_FOR_PROGRAMS = ("/api/", "/healthz", "/metrics")
_LANGUAGE_COOKIE, _YEAR_SECONDS = "zebra-language", 365 * 86400


@dataclass(frozen=True)
class Site:
    store: Store
    snapshots: Snapshots
    made_up: bool
    cluster: str | None = None
    lookout: Lookout = field(default_factory=Lookout)

    @cached_property
    def gauges(self) -> Gauges:
        return Gauges(self.lookout)


class SiteRequest:
    """One request, with what the site makes of it."""

    def __init__(self, http: Request) -> None:
        self.http = http
        self.site: Site = http.app.state.site
        self.store = self.site.store
        self.interest: Interest = getattr(http.state, "interest", Interest())

    @cached_property
    def snapshot(self) -> Snapshot:
        """A page says that the settings have a fault, and goes on. A program would not notice, so it gets the error."""
        snapshot = self.site.snapshots.latest()
        if snapshot.settings_fault and self.http.url.path.startswith(_FOR_PROGRAMS):
            raise ZebraError(*snapshot.settings_fault.args)
        return snapshot

    @cached_property
    def language(self) -> Language:
        accepted = [
            item.partition(";")[0].strip()[:2] for item in self.http.headers.get("accept-language", "").split(",")
        ]
        wishes = [
            self.http.query_params.get("lang", ""),
            self.http.headers.get("zebra-language", ""),  # of the page that asks, whatever another tab has chosen since
            self.http.cookies.get(_LANGUAGE_COOKIE, ""),
            *accepted,
        ]
        datasets = sorted(
            self.store.datasets.values(), key=lambda each: each.name != self.http.path_params.get("dataset")
        )
        return Language((negotiate_locale(wishes, LANGUAGES) or LANGUAGES[0]).lower(), datasets)

    @property
    def datasets(self) -> list[str]:
        return [name for name, counts in self.snapshot.counts.items() if counts.rows and name in self.snapshot.catalog]

    @property
    def is_hurried(self) -> bool:
        """Whether it is for a part that has nothing to show yet."""
        return self.http.headers.get("zebra-part") == "soon"

    def dataset(self, name: str) -> Dataset:
        catalog = self.snapshot.catalog
        if name not in catalog and name not in catalog.faults:
            raise HTTPException(404, f"there is no page /{name}; {suggest(name, catalog)}")
        return catalog.named(name).with_rules(self.snapshot.defined)

    def page(self, dataset: str) -> Page:
        view = View.read(self.dataset(dataset), self.http.query_params.multi_items())
        page = Page(self.snapshot, view, self.language, self.interest.abandoned, may_estimate=self.is_hurried)
        self.interest.connections.append(page.session.db)
        return page

    def part(self, template: str, status: int = 200, **context: Any) -> HTMLResponse:
        return HTMLResponse(render(template, self.language, **context), status)

    def part_of(self, page: Page, template: str, **context: Any) -> HTMLResponse:
        """If it holds an estimate, it says so, and the browser asks again."""
        html = render(template, self.language, page=page, **context)
        if not page.is_estimate:
            return HTMLResponse(html)
        return HTMLResponse(html + render("estimate", self.language), headers={"Zebra-Estimate": "1"})

    def render(self, template: str, status: int = 200, **context: Any) -> HTMLResponse:
        try:
            datasets = [*self.datasets, *self.snapshot.catalog.faults]  # a fault is shown
            version = self.snapshot.version
            has_rules = (
                any(self.store.datasets[name].has_rules for name in self.datasets)
                or self.store.folder.rules().version > 0
            )
            credits_db_ip, settings_fault = self.snapshot.settings.geo.credits_db_ip, self.snapshot.settings_fault
        except ZebraError:  # the store itself may be what this page says has failed
            datasets, version, has_rules, credits_db_ip, settings_fault = [], "", False, False, None
        response = self.part(
            template,
            status,
            pages=[
                *datasets,
                *(["incidents"] if datasets else []),
                *(["bots"] if set(datasets) & set(SCANNED) else []),
                *(["rules"] if has_rules else []),
                "sql",
                "health",
            ],
            here=self.http.url.path.split("/")[1],
            version=version,
            made_up=self.site.made_up,
            credits_db_ip=credits_db_ip,
            settings_fault=settings_fault,
            **context,
        )
        if self.http.query_params.get("lang") in LANGUAGES:
            response.set_cookie(_LANGUAGE_COOKIE, self.language.code, _YEAR_SECONDS)
        return response


Requested = Annotated[SiteRequest, Depends()]
