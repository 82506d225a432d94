"""From each format version to the next.

A migration takes plain data and returns plain data. It imports no class of the model, so that it
goes on working as they change. To raise the version, add a function to `MIGRATIONS`, change
`schema.py`, and run `scripts/make-fixtures`.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anydensity._storage import format_1_keys


class Document(NamedTuple):
    """A model file's content."""

    state: Any  # as `tree.py` describes it
    arrays: list[NDArray[Any]]
    extra: dict[str, Any]  # the writer's own JSON data, such as a checkpoint's offsets


def _to_format_2(document: Document) -> Document:
    """A `watch` now holds the new fields, and the looks at the others, which start from none.

    Keys keep their own members, and gain series and references, which start from none.
    Keys may now lie in segments beside a file. One that holds them itself needs no change.
    """
    learner = document.state["learner"]
    _to_detector_2(learner["detector"]["detector"], learner["options"]["options"], document.arrays)
    owners, learner["options"]["options"]["incident_rate"] = [learner], None
    for target in (learner["target"] or {}).values():
        owners.append(target["inputs"]["target inputs"])
        target["options"]["options"]["incident_rate"] = None
    for owner in owners:
        owner["watch"] = {"watch": {"newcomers": owner.pop("newcomers"), "looks": {"dict": {}}}}
    blocks = {"blocks": [[], _added(document.arrays, np.empty(0, np.uint8))]}
    keys = {"blocks": blocks, "silent": 0, "expired": 0, "overflow": 0, "swept": 0.0}
    learner["sequences"] = {"sequences": {"keys": {"keys": keys}, "residuals": None}}
    return document


def _to_detector_2(detector: Any, options: Any, arrays: list[NDArray[Any]]) -> None:
    """Scores have changed, so their calibration starts again, and no incident is open."""
    del detector["gate"]
    detector["incidents"] = {"incidents": {"open": {"dict": {}}}}
    detector["peaks"], detector["burstiness"] = (
        _added(arrays, np.zeros(n)) for n in (155, (256, 2))
    )
    first = {"ladders": (0, 0, 0, 2.5, 6, 9.5), "tail": (0, 0, 0, 1, 4), "shares": 1}
    for name, cells in (first | {"counts": 0, "tail_counts": 0}).items():
        place = detector[name]["array"]
        arrays[place] = np.full_like(arrays[place], cells)
    names, joined = detector["keys"]["keys"]["blocks"]["blocks"]
    if names:
        space = detector["broad"]["broad"]["space"]["space"]
        d, sizes = len(arrays[space["resolution"]["array"]]), arrays[space["sizes"]["array"]]
        blocks = arrays[joined["array"]].reshape(len(names), -1)
        roles = bool(options["key"]["tuple"]), bool(options["time"])
        arrays[joined["array"]] = format_1_keys.converted(blocks, d, sizes.tolist(), *roles).ravel()


def _added(arrays: list[NDArray[Any]], array: NDArray[Any]) -> dict[str, int]:
    arrays.append(array)
    return {"array": len(arrays) - 1}


MIGRATIONS: list[Callable[[Document], Document]] = [_to_format_2]
"""The first takes format 1 to format 2, and so on."""

VERSION = 1 + len(MIGRATIONS)


def migrate(document: Document, version: int) -> Document:
    """Bring a document of an earlier `version` up to date."""
    if version < 1:
        raise ValueError(f"there is no format {version}")
    for migration in MIGRATIONS[version - 1 :]:
        document = migration(document)
    return document
