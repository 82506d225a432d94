"""The replies, as `/openapi.json` describes them."""

from typing import Any, Literal

import msgspec
from fastapi import Response
from pydantic import BaseModel


class Error(BaseModel):
    detail: str


class Result(BaseModel):
    missing: list[str]
    unknown: list[str]
    error: str | None = None


class Score(Result):
    log_density: float | None
    surprise: float | None
    p_value: float | None
    anomaly: bool | None
    prediction: str | None = None
    probabilities: dict[str, float] | None = None


class Scored(BaseModel):
    snapshot_id: str
    results: list[Score]


class Sampled(BaseModel):
    snapshot_id: str
    records: list[dict[str, Any]]


class Summary(BaseModel):
    """A numeric field's quantiles by level, or a categorical one's probabilities by label."""

    name: str
    quantiles: dict[str, float] | None = None
    probabilities: dict[str, float] | None = None
    other: float | None = None


class Prediction(Result):
    fields: list[Summary]


class Predicted(BaseModel):
    snapshot_id: str
    results: list[Prediction]


class Range(BaseModel):
    """The 1%, 50% and 99% quantiles."""

    low: float
    median: float
    high: float


class Labels(BaseModel):
    probabilities: dict[str, float]


class Blame(BaseModel):
    name: str
    value: float | str
    contribution: float
    direction: Literal["high", "low", "stuck", "unusual", "ordinary"]
    expected: Range | Labels


class Explanation(Result):
    fields: list[Blame]


class Explained(BaseModel):
    snapshot_id: str
    results: list[Explanation]


class Trait(Summary):
    contrast: float


class Mode(BaseModel):
    share: float
    fields: list[Trait]


class Modes(BaseModel):
    snapshot_id: str
    modes: list[Mode]


class Axis(Summary):
    mesh: list[float] | list[str | None]


class Marginal(BaseModel):
    snapshot_id: str
    fields: list[Axis]
    density: list[float] | list[list[float]]
    cdf: list[float] | None = None


class Path(BaseModel):
    """By level: a field's quantile at each time, and the time at which it reaches a limit."""

    name: str
    quantiles: dict[str, list[float]]
    crossing: dict[str, float | None] | None = None


class Forecast(BaseModel):
    snapshot_id: str
    times: list[float]
    fields: list[Path]


class Taken(BaseModel):
    accepted: int
    rejected: int


class Probe(BaseModel):
    status: Literal["ok"]


class Field(BaseModel, extra="allow"):
    name: str
    kind: Literal["numeric", "categorical"]


class Ignored(BaseModel):
    name: str
    reason: str


class Member(BaseModel):
    name: str
    kind: str
    weight: float


class Model(BaseModel, extra="allow"):
    state: Literal["warming", "ready"]
    snapshot_id: str
    records: int
    rejected: int
    fields: list[Field]
    ignored: list[Ignored]
    members: list[Member]
    problems: dict[str, str]


def reply(content: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    """JSON, with null for any number that is not finite."""
    return Response(msgspec.json.encode(content), status, headers, "application/json")
