"""`/`, and the private routes that the page needs beside the public ones."""

import base64
import hashlib
import time
from functools import cache
from importlib.resources import files
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response

from anydensity._api.data import WARM_UP
from streamer._engine.replica import Replica
from streamer._http import shapes
from streamer._http.service import CurrentService
from streamer._oncall.listing import key_named

# Under `streamer/`. The scripts are joined in this order into one, so they share their names.
_STYLES = (
    "_reports/uplot/uPlot.min.css",
    "_reports/theme.css",
    "_reports/band.css",
    "_http/page/page.css",
)
_SCRIPTS = (
    "_reports/uplot/uPlot.iife.min.js",
    "_reports/band.js",
    *(
        f"_http/page/{name}.js"
        for group in (
            ("dom", "format", "address", "requests", "status", "actions", "parts"),
            ("plots", "density", "weights", "grid"),
            ("incidents", "incident", "keys", "key", "model", "main"),
        )
        for name in group
    ),
)

router = APIRouter(include_in_schema=False)


@cache
def _document() -> tuple[str, str]:
    """The page, and a policy that lets it run its own script and reach its own daemon alone."""

    def read(*names: str) -> str:
        return "\n".join(files("streamer").joinpath(it).read_text("utf-8") for it in names)

    def digest(text: str) -> str:
        return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"

    style, script = read(*_STYLES), read(*_SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {digest(script)}; style-src {digest(style)}; "
        "connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; "
        "frame-ancestors 'none'"
    )
    text = read("_http/page/page.html")
    return text.replace("/*style*/", style).replace("/*script*/", script), policy


def page(status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """It holds no data, so it is also the body of a browser's 401: it then asks for the token."""
    text, policy = _document()
    more = {"Content-Security-Policy": policy, "Cache-Control": "no-cache"}
    return Response(text, status, (headers or {}) | more, "text/html")


@router.get("/")
async def index() -> Response:
    return page()


@router.get("/page/status")
async def status(service: CurrentService) -> Response:
    """What `/v1/model` does not say. Ages count from `now`, since a browser's clock may be off."""
    engine = service.engine
    options, replica = engine.view.snapshot.options, isinstance(engine, Replica)
    return shapes.reply(
        {
            "now": time.time(),
            "warm_up": WARM_UP,
            "key": options.key,
            "time": options.time,
            "target": options.target,
            "open": len(service.incident_log.open),
            "replica": replica,
            "changeable": engine.holds_keys and not replica,
        }
    )


@router.get("/page/weights")
def weights(service: CurrentService) -> Response:
    service.activity.add_view(service.engine.view)
    return shapes.reply({"history": service.activity.history()})


@router.get("/page/records")
def records(
    service: CurrentService,
    fields: Annotated[list[str], Query(max_length=2)],
    key: str | None = None,
) -> Response:
    """The latest values of `fields`. A key that the model does not know gives 404."""
    snapshot = service.ready_view().snapshot
    known = snapshot.learner.detector.keys.names if service.engine.holds_keys else None
    if key is not None and known is not None and key_named(key, snapshot.options) not in known:
        raise HTTPException(404, f"key: there is no {key!r}; /v1/keys lists them")
    return shapes.reply({"records": service.activity.points(snapshot, fields, key)})
