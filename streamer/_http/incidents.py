"""Routes for incidents and keys."""

import asyncio
import logging
import math
import time
from typing import Annotated, Literal

import numpy as np
from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel

from anydensity._api.base import InputError, seconds
from anydensity._api.data import epoch_seconds
from anydensity._api.model import Learner
from streamer._http import shapes
from streamer._http.admin import require_keys
from streamer._http.parameters import names
from streamer._http.service import CurrentService, Service
from streamer._oncall.listing import STATES, KeyList, details_of, key_named, name_of, summary_of
from streamer._oncall.recent import as_series
from streamer._oncall.store import Entry

MAX_LISTED = 1000
MAX_SERIES = 16

router = APIRouter(prefix="/v1")
log = logging.getLogger(__name__)

Limit = Annotated[int, Query(ge=1)]
Offset = Annotated[int, Query(ge=0)]
Search = Annotated[str, Query(description="A part of the key's name, in any letter case.")]


class Incident(BaseModel):
    incident: int
    id: str
    state: Literal["open", "resolved"]
    key: dict[str, str | None] | None
    name: str
    since: float | None
    time: float | None
    resolved: float | None
    reason: Literal["recovered", "became_normal", "accepted", "expired"] | None
    received: float
    ended: float | None
    surprise: float | None
    silent: bool
    fields: list[shapes.Blame]


class Incidents(BaseModel):
    incidents: list[Incident]
    total: int


class Series(BaseModel):
    name: str
    times: list[float]
    values: list[float]
    low: list[float | None]
    median: list[float | None]
    high: list[float | None]


class Details(Incident):
    opening: list[shapes.Blame]
    axis: Literal["time", "record"]
    span: dict[str, float | None]
    series: list[Series]


class Accepted(Incident):
    saved: bool


class Key(BaseModel):
    key: dict[str, str | None] | None
    name: str
    state: Literal["incident", "silent", "maintenance", "ok"]
    last_seen: float | None
    surprise: float | None
    incident: int | None


class Keys(BaseModel):
    keys: list[Key]
    total: int


class History(BaseModel):
    axis: Literal["time", "record"]
    fields: list[str]
    series: list[Series]


@router.get("/incidents", response_model=Incidents)
def incidents(
    service: CurrentService,
    state: Literal["open", "resolved"] | None = None,
    key: Annotated[str | None, Query(description="`a,b` for two key fields.")] = None,
    search: Search = "",
    since: Annotated[str | None, Query(description="A time, or an age such as `24h`.")] = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Response:
    """Newest first. `total` counts all that match."""
    earliest, part = _moment(since, service), search.casefold()

    def matches(entry: Entry) -> bool:
        name, opened = name_of(entry.first["key"]), entry.first["time"] or entry.received
        wanted = state in (None, "open" if entry.is_open else "resolved") and opened >= earliest
        return wanted and key in (None, name) and part in name.casefold()

    with service.incident_log.lock:
        found = [*filter(matches, reversed(service.incident_log.store.entries.values()))]
        listed = [*map(summary_of, found[offset : offset + min(limit, MAX_LISTED)])]
    return shapes.reply({"incidents": listed, "total": len(found)})


@router.get("/incidents/{number}", response_model=Details)
def incident(service: CurrentService, number: int) -> Response:
    """With its fields' values and expected ranges, from before it began until it ended."""
    with service.incident_log.lock:
        return shapes.reply(details_of(_entry(service, number), service.incident_log))


@router.post("/incidents/{number}/accept", response_model=Accepted)
async def accept(service: CurrentService, number: int) -> Response:
    """Resolve it, and learn it as the new normal. A silent key is forgotten."""
    entry, engine = _entry(service, number), service.engine
    require_keys(service)

    def action(learner: Learner) -> None:
        if learner.accept(number):
            service.incidents.end(number, "accepted")
            log.warning("incident %d is accepted as normal", number)

    checkpoint = engine.checkpoint_after(done := engine.change(action))
    await asyncio.wrap_future(done)
    saved = await asyncio.wrap_future(checkpoint) and engine.state is not None
    if (reason := entry.last.get("reason")) != "accepted":
        raise HTTPException(409, f"incident {number} is not open: it has ended as {reason}")
    return shapes.reply(summary_of(entry) | {"saved": saved})


@router.get("/keys", response_model=Keys)
def keys(
    service: CurrentService,
    search: Search = "",
    state: Literal["incident", "silent", "maintenance", "ok"] | None = None,
    limit: Limit = 100,
    offset: Offset = 0,
) -> Response:
    """Those with an open incident first, and then the strangest. `total` counts all that match."""
    listed = KeyList(service.engine.view.snapshot, service.incident_log, service.maintenance)
    order = (
        listed.order[listed.states[listed.order] == STATES.index(state)] if state else listed.order
    )
    part = search.casefold()
    found = [it for it in order.tolist() if not part or part in listed.name(it).casefold()]
    page = found[offset : offset + min(limit, MAX_LISTED)]
    return shapes.reply({"keys": [*map(listed.entry, page)], "total": len(found)})


@router.get("/history", response_model=History)
def history(
    service: CurrentService,
    key: Annotated[str | None, Query(description="Required if the model has keys.")] = None,
    fields: Annotated[list[str] | None, Query(description="By default, the strangest.")] = None,
) -> Response:
    """A key's latest values, with their expected ranges. `fields` lists those that it has."""
    snapshot, recent = service.ready_view().snapshot, service.incident_log.recent
    if key is None and snapshot.options.key:
        raise InputError("key: this model has keys, so name one")
    own = "" if key is None else key_named(key, snapshot.options)
    if own not in snapshot.learner.detector.keys.names:
        raise HTTPException(404, f"key: there is no {key!r}; /v1/keys lists them")
    wanted = names(snapshot, fields or [])
    numeric = [entry.name for entry in snapshot.schema.columns if not entry.vocabulary]
    for name in set(wanted) - set(numeric):
        raise InputError(f"fields: {name!r} is no numeric field of this model")
    if len(wanted) > MAX_SERIES:
        raise InputError(f"fields: expected at most {MAX_SERIES}")
    with service.incident_log.lock:
        points = {name: it for name in numeric if len(it := recent.points(own, name))}
    strangest = sorted(points, key=lambda name: -_distance(points[name][-1].tolist()))
    series = [as_series(it, points.get(it, np.empty((0, 5)))) for it in wanted or strangest[:4]]
    axis = "time" if snapshot.options.time else "record"
    return shapes.reply({"axis": axis, "fields": sorted(points), "series": series})


def _distance(point: list[float]) -> float:
    _, value, low, median, high = point
    return abs(value - median) / max(high - low, 1e-300)


def _entry(service: Service, number: int) -> Entry:
    if not (entry := service.incident_log.store.entries.get(number)):
        raise HTTPException(404, f"there is no incident {number}, or it is no longer kept")
    return entry


def _moment(text: str | None, service: Service) -> float:
    if text is None:
        return -math.inf
    if text[-1:] in ("s", "m", "h", "d"):
        try:
            return time.time() - seconds(text)
        except InputError as error:
            raise InputError(f"since: {error}") from None
    zone = service.engine.view.snapshot.options.timezone
    if math.isnan(moment := float(epoch_seconds(np.array([text], object), zone)[0])):
        raise InputError("since: expected ISO 8601, a Unix time, or an age such as 24h")
    return moment
