"""The daemon's parts that routes use, as one FastAPI dependency."""

import time
from dataclasses import dataclass, field
from typing import Annotated, Any

from fastapi import Depends, HTTPException, Request

from anydensity._api.data import key_fields
from streamer._engine.loop import Engine
from streamer._engine.view import View
from streamer._http.page.trail import RecentActivity
from streamer._oncall.listing import name_of
from streamer._oncall.log import IncidentLog
from streamer._oncall.maintenance import Maintenance
from streamer._sinks.alerts import Alerts
from streamer._sinks.incidents import Incidents
from streamer._sinks.metrics import Metrics
from streamer._sinks.outputs import Outputs


@dataclass
class Service:
    engine: Engine
    metrics: Metrics
    outputs: Outputs
    alerts: Alerts
    incidents: Incidents = field(default_factory=Incidents)
    maintenance: Maintenance = field(default_factory=Maintenance)
    activity: RecentActivity = field(default_factory=RecentActivity)
    stopping: bool = False

    @property
    def incident_log(self) -> IncidentLog:
        return self.incidents.log

    def windows(self) -> list[dict[str, Any]]:
        """Of maintenance. The key of one that covers all is null."""
        options, now = self.engine.view.snapshot.options, time.time()
        return [
            {"key": None if key is None else name_of(key_fields(key, options)), "until": end}
            for key, end in self.maintenance.ends.items()
            if end > now
        ]

    def problems(self) -> dict[str, str]:
        """The cause, for each part that is failing now."""
        status, outputs = self.engine.source.status(), self.outputs
        parts = {"source": status, "checkpoint": self.engine.state, **outputs.outboxes}
        named = (parts | {"publish": outputs.publisher, "store": self.incident_log.store}).items()
        causes = {name: getattr(part, "problem", None) for name, part in named}
        return {name: why for name, why in (causes | {"group": status.uncommitted}).items() if why}

    def ready_view(self) -> View:
        """The current view; a 503 during warm-up. A request takes one, and uses no other."""
        view = self.engine.view
        if not view.snapshot.ready:
            cause = f"warming up: {view.snapshot.records} records so far"
            if view.description["ignored"]:
                cause += ", and no field is usable; /v1/model says why"
            if problem := self.engine.source.status().problem:
                cause += f"; {problem}"
            raise try_later(cause)
        return view


def try_later(cause: str) -> HTTPException:
    return HTTPException(503, cause, {"Retry-After": "1"})


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


CurrentService = Annotated[Service, Depends(_service)]
