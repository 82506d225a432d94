"""Routes for supervisors and Prometheus."""

import asyncio

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from streamer._http import shapes
from streamer._http.service import CurrentService, try_later
from streamer._sinks.paging import scraper
from streamer._sources.http import HttpSource

router = APIRouter()


@router.get("/healthz", response_model=shapes.Probe)
async def healthz(service: CurrentService) -> Response:
    """Fails only where the engine is stuck, which a restart may cure."""
    if stall := service.engine.watchdog.stall():
        raise HTTPException(503, stall)
    return shapes.reply({"status": "ok"})


@router.get("/readyz", response_model=shapes.Probe)
async def readyz(service: CurrentService) -> Response:
    """Whether requests can be served, and why not."""
    if service.stopping:
        raise try_later("the daemon is stopping")
    # A daemon fed over HTTP would never warm up if its load balancer waited for that.
    if not isinstance(service.engine.source, HttpSource):
        service.ready_view()
    return shapes.reply({"status": "ok"})


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(service: CurrentService, request: Request) -> Response:
    """Prometheus's text format."""
    agent = request.headers.get("user-agent", "")[:64]
    scraper.set(f"{request.client and request.client.host} {agent}")
    text = await asyncio.to_thread(generate_latest, service.metrics.registry)
    return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)
