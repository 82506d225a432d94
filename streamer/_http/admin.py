"""Routes that stop, restart or undo learning."""

import asyncio
import logging
import time
from collections.abc import Callable
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query, Response
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from anydensity._api.base import InputError, seconds
from anydensity._api.model import Learner
from streamer._engine.history import HistoryEntry
from streamer._engine.replica import Replica
from streamer._http import shapes
from streamer._http.service import CurrentService, Service
from streamer._oncall.listing import key_named

DEFAULT_WINDOW = "1h"
Key = Annotated[str | None, Query(description="One key; `a,b` for two key fields.")]

router = APIRouter(prefix="/v1/admin")
log = logging.getLogger(__name__)


class KeptSnapshot(BaseModel):
    snapshot_id: str
    time: float
    records: int


class KeptSnapshots(BaseModel):
    snapshots: list[KeptSnapshot]


class Window(BaseModel):
    key: str | None
    until: float


class Changed(BaseModel):
    snapshot_id: str
    paused: bool
    saved: bool
    maintenance: list[Window]
    reverted_to: KeptSnapshot | None = None


@router.post("/pause", response_model=Changed)
async def pause(
    service: CurrentService,
    key: Key = None,
    duration: Annotated[str | None, Query(alias="for", description="Such as `2h`.")] = None,
) -> Response:
    """With `key` or `for`, a maintenance window: no alerts, no incidents and no learning.

    With neither, go on scoring, alerting and counting, and learn nothing until `resume`.
    """
    _require_learner(service)
    if key is None and duration is None:
        return await _change(service, "learning is paused", lambda it: setattr(it, "paused", True))
    try:
        length = seconds(DEFAULT_WINDOW if duration is None else duration)
    except InputError as error:
        raise InputError(f"for: {error}") from None
    require_keys(service)
    own, who = _known(service, key), "all keys are" if key is None else f"{key!r} is"
    event = f"{who} in maintenance for {length:g} s"
    return await _change(service, event, lambda _: service.maintenance.begin(own, length))


@router.post("/resume", response_model=Changed)
async def resume(service: CurrentService, key: Key = None) -> Response:
    """End a key's maintenance. Without `key`, end a pause and the window that covers all keys."""
    _require_learner(service)
    own, whose = _known(service, key), "" if key is None else f" for {key!r}"

    def action(learner: Learner) -> None:
        learner.paused = learner.paused and key is not None
        service.maintenance.end(own)

    return await _change(service, f"learning is resumed{whose}", action)


@router.get("/snapshots", response_model=KeptSnapshots)
async def snapshots(service: CurrentService) -> Response:
    """The snapshots that `revert` can go back to, newest first."""
    return shapes.reply(
        {"snapshots": [entry._asdict() for entry in service.engine.history.entries]}
    )


@router.post("/revert", response_model=Changed)
async def revert(
    service: CurrentService,
    snapshot_id: Annotated[str | None, Query(description="One of the kept snapshots.")] = None,
    ago: Annotated[str | None, Query(description="The newest at least this old: `30m`.")] = None,
) -> Response:
    """Take a kept snapshot's model, by default the newest that lacks some records. Counts stay."""
    _require_learner(service)
    entry = _choose(service, snapshot_id, ago)
    earlier = await run_in_threadpool(service.engine.history.load, entry)
    event = f"reverted to the snapshot {entry.snapshot_id}, of {entry.records} records"
    return await _change(service, event, lambda it: it.revert(earlier), reverted_to=entry._asdict())


def _require_learner(service: Service) -> None:
    if isinstance(service.engine, Replica):
        raise HTTPException(409, "this is a replica, and learns nothing; ask its publisher")
    service.ready_view()


def require_keys(service: Service) -> None:
    _require_learner(service)
    if not service.engine.holds_keys:
        raise HTTPException(409, "on Spark the executors hold the keys; silence it in Alertmanager")


def _known(service: Service, key: str | None) -> str | None:
    if key is None:
        return None
    snapshot = service.engine.view.snapshot
    own = key_named(key, snapshot.options)
    if own not in snapshot.learner.detector.keys.names and own not in service.maintenance.ends:
        raise HTTPException(404, f"key: there is no {key!r}; /v1/keys lists them")
    return own


def _choose(service: Service, snapshot_id: str | None, ago: str | None) -> HistoryEntry:
    entries = service.engine.history.entries
    if snapshot_id is not None and ago is not None:
        raise InputError("snapshot_id and ago are both given; choose one")
    if snapshot_id is not None:
        entries, lack = (
            [it for it in entries if it.snapshot_id == snapshot_id],
            "snapshot_id: no such",
        )
    elif ago is not None:
        try:
            latest = time.time() - seconds(ago)
        except InputError as error:
            raise InputError(f"ago: {error}") from None
        entries, lack = [it for it in entries if it.time <= latest], "ago: no old enough"
    else:
        records = service.engine.view.snapshot.records
        entries, lack = [it for it in entries if it.records < records], "no earlier"
    if not entries:
        raise HTTPException(409, f"{lack} snapshot is kept; /v1/admin/snapshots lists them")
    return entries[0]


async def _change(
    service: Service, event: str, action: Callable[[Learner], None], **more: object
) -> Response:
    engine = service.engine
    done = engine.change(action)
    checkpoint = engine.checkpoint_after(done)
    await asyncio.wrap_future(done)
    log.warning("%s", event)
    saved = await asyncio.wrap_future(checkpoint) and engine.state is not None
    view = engine.view
    state = {"snapshot_id": view.id, "paused": view.description["paused"], "saved": saved}
    return shapes.reply(state | {"maintenance": service.windows()} | more)
