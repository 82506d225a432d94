"""Routes that read the current snapshot, and change nothing."""

from typing import Annotated

from fastapi import APIRouter, Header, Response

from streamer._http import answers, body, shapes
from streamer._http.service import CurrentService

router = APIRouter(prefix="/v1")


@router.post("/score", response_model=shapes.Scored, openapi_extra=body.OPENAPI)
def score(service: CurrentService, batch: body.PostedBatch) -> Response:
    """Score records against the current snapshot. Nothing is learned."""
    return shapes.reply(answers.score(service.ready_view(), batch.table))


@router.get("/model", response_model=shapes.Model)
def model(service: CurrentService) -> Response:
    """The model's state, counts, fields and members, and what is failing now."""
    own = {"problems": service.problems(), "maintenance": service.windows()}
    return shapes.reply(service.engine.view.description | own)


@router.get(
    "/snapshot",
    response_class=Response,
    responses={200: {"content": {"application/octet-stream": {}}}, 304: {}},
)
def snapshot(service: CurrentService, if_none_match: Annotated[str, Header()] = "") -> Response:
    """The model file. Its ETag is the snapshot's id."""
    view = service.ready_view()
    headers = {"ETag": f'"{view.id}"', "Cache-Control": "private, no-cache"}
    if headers["ETag"] in if_none_match or if_none_match == "*":
        return Response(None, 304, headers)
    return Response(view.model_file, 200, headers, "application/octet-stream")
