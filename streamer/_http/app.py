"""The application: routes, behind one layer that checks, times and catches."""

import logging
import time
from importlib.metadata import version
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from anydensity._api.base import InputError
from streamer._http import (
    admin,
    anomalies,
    grid,
    incidents,
    probes,
    queries,
    questions,
    records,
    shapes,
)
from streamer._http.access import Access
from streamer._http.page import routes as page
from streamer._http.service import Service
from streamer._http.unknown import refuse_unknown_parameters
from streamer._sinks.metrics import Metrics
from streamer._sources.http import Unavailable

MAX_QUERY_BYTES = 4096
ROUTERS = (
    queries.router,
    questions.router,
    grid.router,
    anomalies.router,
    incidents.router,
    admin.router,
    records.router,
    probes.router,
    page.router,
)

log = logging.getLogger(__name__)


def create_app(service: Service, access: Access) -> FastAPI:
    errors: dict[int | str, dict[str, Any]] = {
        "4XX": {"model": shapes.Error, "description": "The caller's fault"},
        503: {"model": shapes.Error, "description": "Warming up, overloaded or stopping"},
    }
    # The stock documentation pages load scripts from another site, and skip the dependencies.
    app = FastAPI(
        title="anydensity",
        version=version("anydensity"),
        openapi_url=None,
        responses=errors,
        dependencies=[Depends(refuse_unknown_parameters)],
    )
    app.add_api_route("/openapi.json", lambda: shapes.reply(app.openapi()), include_in_schema=False)
    app.state.service, app.state.question_limit = service, questions.ConcurrencyLimit()
    for router in ROUTERS:
        app.include_router(router)
    app.exception_handler(RequestValidationError)(_invalid)
    app.add_middleware(_Middleware, access=access, metrics=service.metrics)
    return app


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    first = error.errors()[0]
    return shapes.reply({"detail": f"{first['loc'][-1]}: {first['msg']}"}, 422)


class _Middleware:
    """Checks access, turns exceptions into replies, and times each request."""

    def __init__(self, app: ASGIApp, access: Access, metrics: Metrics) -> None:
        self._app, self._access, self._metrics = app, access, metrics
        self._paths = {getattr(route, "path", "") for it in ROUTERS for route in it.routes}
        self._quiet_until = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status = time.monotonic(), 0

        async def watched(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], (b"x-content-type-options", b"nosniff")]
            await send(message)

        headers = Headers(scope=scope)
        refusal = self._access.refusal(scope["path"], headers)
        browsing = scope["path"] == "/" and "text/html" in headers.get("accept", "")
        if browsing and refusal and refusal.status_code == 401:
            refusal = page.page(401, {"WWW-Authenticate": "Bearer"})
        if not refusal and len(scope["query_string"]) > MAX_QUERY_BYTES:
            refusal = shapes.reply({"detail": f"the query is over {MAX_QUERY_BYTES} bytes"}, 414)
        try:
            await (refusal or self._app)(scope, receive, watched)
        except Exception as error:
            if not status:
                await self._reply_to(error)(scope, receive, watched)
        route = getattr(scope.get("route"), "path", scope["path"])
        route = route if route in self._paths else "other"
        self._metrics.answered(route, status, time.monotonic() - began)

    def _reply_to(self, error: Exception) -> Response:
        if isinstance(error, InputError):
            return shapes.reply({"detail": str(error)}, 422)
        if isinstance(error, ClientDisconnect):
            return shapes.reply({"detail": "the body was cut short"}, 400)
        if isinstance(error, Unavailable):
            return shapes.reply({"detail": str(error)}, 503, {"Retry-After": "1"})
        if time.monotonic() >= self._quiet_until:
            self._quiet_until = time.monotonic() + 10
            log.error("a request met a fault in anydensity", exc_info=error)
        detail = f"a fault in anydensity ({type(error).__name__}); its log has more"
        return shapes.reply({"detail": detail}, 503)
