"""What needs attention: incidents, alerts that fire, and messages that have not arrived."""

from datetime import UTC, datetime
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response

from zebralog.alerts.status import history_records, rule_records, undelivered_records
from zebralog.analysis.incidents.finding import FIRST_DAYS
from zebralog.dashboard.incidents import RECENT, RecentIncidents, views_of_incident
from zebralog.server.site import Requested, SiteRequest

_SHOWN = 20
_IDLE_SECONDS = 15  # alerts change without the store's version

router = APIRouter(include_in_schema=False)


def incidents_for(request: SiteRequest) -> tuple[RecentIncidents | None, bool]:
    """A first screen starts no search, which would slow it."""
    return request.site.lookout.look(request.snapshot, may_search=not request.is_hurried)


def ask_again(response: Response, seconds: float) -> Response:
    response.headers["Zebra-Again"] = str(seconds)
    return response


@router.get("/incidents")
def incidents(request: Requested, page: Annotated[int, Query(ge=1)] = 1) -> Response:
    return request.render("incidents", page_number=page, days=RECENT.days, timezone=request.snapshot.settings.timezone)


@router.get("/incidents/open")
def attention(request: Requested) -> Response:
    return _part(request, "attention")


@router.get("/incidents/list")
def listed(request: Requested, page: Annotated[int, Query(ge=1)] = 1) -> Response:
    folder, settings = request.snapshot.folder, request.snapshot.settings
    episodes = history_records(folder, settings, datetime.now(UTC) - RECENT)
    ended = sorted((each for each in episodes if not each["ongoing"]), key=lambda each: each["start"], reverse=True)
    return _part(request, "incident-list", ended=ended, page_number=page, shown=_SHOWN, first_days=FIRST_DAYS)


def _part(request: SiteRequest, template: str, **context: Any) -> Response:
    (recent, is_current), folder, settings = incidents_for(request), request.snapshot.folder, request.snapshot.settings
    response = request.part(
        template,
        recent=recent,
        views_of=views_of_incident,
        alerts=[each for each in rule_records(folder, settings) if each["state"] in ("firing", "broken")],
        firing={each["name"]: each for each in history_records(folder, settings, datetime.now(UTC)) if each["ongoing"]},
        undelivered=undelivered_records(folder, settings),
        **context,
    )
    return ask_again(response, _IDLE_SECONDS if is_current else 1)
