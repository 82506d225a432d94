"""Turns learned state into plain data and back, without running anything from a file.

State is a tree of registered dataclasses, tuples, lists, dicts with text keys, scalars and
numeric arrays. A dataclass's tag and the names of its `__init__` fields are the stored format:
a later release may add a field with a default, and needs a migration for any other change.
"""

import dataclasses
import math
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

_T = TypeVar("_T")
_CLASSES: dict[str, type] = {}
_TAGS: dict[type, str] = {}


class Blocks(dict[str, bytes]):
    """Values of one length. They are stored as one array, and a clone shares them."""


def stored(tag: str) -> Callable[[type[_T]], type[_T]]:
    """Register a dataclass under the name that model files know it by."""

    def register(cls: type[_T]) -> type[_T]:
        _CLASSES[tag], _TAGS[cls] = cls, tag
        for method in (__getstate__, __setstate__):
            setattr(cls, method.__name__, method)
        return cls

    return register


def __getstate__(node: Any) -> dict[str, Any]:
    """A pickle or a copy holds what a file does, and derives the rest again."""
    return {name: getattr(node, name) for name in _names(node.__class__)}


def __setstate__(node: Any, state: dict[str, Any]) -> None:
    node.__init__(**{name: state[name] for name in _names(node.__class__) if name in state})


@cache
def _names(cls: Any) -> tuple[str, ...]:
    return tuple(field.name for field in dataclasses.fields(cls) if field.init)


def flatten(node: Any, arrays: list[NDArray[Any]], share: bool = False) -> Any:
    """Return `node` as JSON data, appending its arrays to `arrays`. `share` leaves `Blocks` be."""
    if isinstance(node, Blocks):
        if share:
            return node
        joined = np.frombuffer(b"".join(node.values()), np.uint8)
        return {"blocks": flatten([list(node), joined], arrays)}
    if isinstance(node, np.ndarray):
        arrays.append(node)
        return {"array": len(arrays) - 1}
    if isinstance(node, np.generic):
        node = node.item()
    if isinstance(node, float) and not math.isfinite(node):
        return {"float": repr(node)}
    if node is None or isinstance(node, bool | int | float | str):
        return node
    if isinstance(node, list):
        return [flatten(item, arrays, share) for item in node]
    if isinstance(node, tuple):
        return {"tuple": [flatten(item, arrays, share) for item in node]}
    if isinstance(node, dict):
        return {"dict": {key: flatten(item, arrays, share) for key, item in node.items()}}
    parts = {name: flatten(getattr(node, name), arrays, share) for name in _names(node.__class__)}
    return {_TAGS[type(node)]: parts}


def rebuild(node: Any, arrays: list[NDArray[Any]]) -> Any:
    """The inverse of `flatten`."""
    if isinstance(node, list):
        return [rebuild(item, arrays) for item in node]
    if not isinstance(node, dict):
        return node
    if isinstance(node, Blocks):
        return Blocks(node)
    ((tag, body),) = node.items()
    if tag == "blocks":
        names, joined = rebuild(body, arrays)
        return Blocks(
            zip(names, map(bytes, joined.reshape(len(names), -1 if names else 0)), strict=True)
        )
    if tag == "array":
        return arrays[body]
    if tag == "float":
        return float(body)
    if tag == "tuple":
        return tuple(rebuild(body, arrays))
    parts = {key: rebuild(item, arrays) for key, item in body.items()}
    return parts if tag == "dict" else _CLASSES[tag](**parts)


def clone(node: _T) -> _T:
    """A copy that shares nothing mutable with `node`."""
    arrays: list[NDArray[Any]] = []
    tree = flatten(node, arrays, share=True)
    return cast(_T, rebuild(tree, [array.copy() for array in arrays]))


def require_shapes(owner: object, dtype: type, **shapes: tuple[int, ...]) -> None:
    """Check arrays of `owner` before kernels, which check no bounds, are given them."""
    for name, shape in shapes.items():
        array = getattr(owner, name)
        if array.shape != shape or array.dtype != dtype:
            raise ValueError(f"{name} is {array.dtype}{array.shape}, not {np.dtype(dtype)}{shape}")
