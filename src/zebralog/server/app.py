"""The routes put together, and errors as pages or JSON."""

import asyncio
from importlib.metadata import version
from urllib.parse import quote

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from zebralog.api import Store
from zebralog.core.errors import UsageError, ZebraError
from zebralog.dashboard.rendering import STATIC
from zebralog.query.snapshot import Snapshots
from zebralog.server import (
    activity,
    api,
    beside,
    bots,
    charts,
    console,
    downloads,
    health,
    incidents,
    monitoring,
    pages,
    rejects,
    rules,
    saved_views,
    search,
)
from zebralog.server.access import Guard
from zebralog.server.site import Site, SiteRequest


def create_app(
    store: Store, *, password: str | None = None, made_up: bool = False, cluster: str | None = None
) -> FastAPI:
    if cluster:
        from zebralog.io.cluster.health import check_is_standing

        check_is_standing(cluster)
    # The interactive docs would fetch their scripts from the internet.
    app = FastAPI(title="Zebra", version=version("zebralog"), docs_url=None, redoc_url=None)
    app.state.site = Site(store, Snapshots(store.folder), made_up, cluster)
    app.state.downloads = asyncio.Semaphore(downloads.AT_ONCE)
    app.state.console_queries = asyncio.Semaphore(console.AT_ONCE)
    app.state.searches = asyncio.Semaphore(search.AT_ONCE)
    app.state.had_store = False
    app.add_middleware(Guard, password=password)
    for kind in (ZebraError, RequestValidationError, HTTPException):
        app.add_exception_handler(kind, _explain)

    app.mount("/static", StaticFiles(directory=STATIC))
    named = api, activity, bots, console, health, incidents, monitoring, rejects, rules, saved_views, search
    for routes in (*named, beside, charts, pages):  # these three take any name for a dataset's
        app.include_router(routes.router)
    return app


def _explain(request: Request, raised: Exception) -> Response:
    if isinstance(raised, RequestValidationError):
        fault = raised.errors()[0]
        cause = "there is no such parameter here" if fault["type"] == "extra_forbidden" else fault["msg"]
        status, error = 400, ZebraError(cause, place=f"parameter {fault['loc'][1]}")
    elif isinstance(raised, HTTPException):
        status, error = raised.status_code, ZebraError(raised.detail)
    else:
        assert isinstance(raised, ZebraError)
        status, error = 400 if isinstance(raised, UsageError) else 500, raised
    if request.url.path.startswith("/api/"):
        return JSONResponse({"error": error.cause, "place": error.place, "fix": error.remedy}, status)
    asked = SiteRequest(request)
    if "zebra-part" in request.headers:
        return asked.part("failed", status, error=error)
    return asked.render(
        "error",
        status,
        error=error,
        path=quote(request.url.path),
        parameters=request.query_params.multi_items() if request.method == "GET" else [],
        faulty=(error.place or "").removeprefix("parameter "),
    )
