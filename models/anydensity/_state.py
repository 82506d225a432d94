"""Learned state: copying it, measuring it and checking its shapes.

State is a tree of dataclasses, tuples, lists, dicts with text keys, scalars and numeric arrays. A
dataclass's state is its `__init__` fields, and it derives the rest. `_storage` writes it to files.
"""

import dataclasses
from functools import cache
from typing import Any, TypeVar, cast

import numpy as np

_T = TypeVar("_T")


class Stored:
    """A dataclass whose pickle or copy holds its `__init__` fields alone, as a file does."""

    def __getstate__(self) -> dict[str, Any]:
        return _fields_of(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, **_writable(state))


class Blocks(dict[str, bytes]):
    """Values of one length. They are stored as one array, and a clone shares them."""

    @property
    def size(self) -> int:
        """That length, or 0 if there are none."""
        return len(next(iter(self.values()), b""))


def clone(node: _T) -> _T:
    """A copy that shares nothing mutable with `node`. It has the types that a file would give."""
    return cast(_T, _clone(node))


def array_bytes(node: Any) -> int:
    """The size of all the arrays in `node`."""
    if isinstance(node, np.ndarray):
        return node.nbytes
    if dataclasses.is_dataclass(node):
        node = _fields_of(node)
    if isinstance(node, dict):
        node = list(node.values())
    return sum(map(array_bytes, node)) if isinstance(node, list | tuple) else 0


def require_shapes(owner: object, dtype: type, **shapes: tuple[int, ...]) -> None:
    """Check arrays of `owner` before kernels, which check no bounds, are given them."""
    for name, shape in shapes.items():
        array = getattr(owner, name)
        if array.shape != shape or array.dtype != dtype:
            raise ValueError(f"{name} is {array.dtype}{array.shape}, not {np.dtype(dtype)}{shape}")


@cache
def field_names(cls: Any) -> tuple[str, ...]:
    """A dataclass's `__init__` fields."""
    return tuple(field.name for field in dataclasses.fields(cls) if field.init)


def _fields_of(node: Any) -> dict[str, Any]:
    return {name: getattr(node, name) for name in field_names(node.__class__)}


def _writable(node: Any) -> Any:
    """joblib hands large arrays to other processes read-only, and kernels write to their state."""
    if isinstance(node, np.ndarray) and not node.flags.writeable:
        return np.array(node)
    if type(node) is dict:
        return {key: _writable(item) for key, item in node.items()}
    if isinstance(node, tuple):
        return tuple(map(_writable, node))
    return [*map(_writable, node)] if isinstance(node, list) else node


def _clone(node: Any) -> Any:
    if isinstance(node, np.ndarray):
        return node.copy()
    if isinstance(node, np.generic):
        return node.item()
    if node is None or isinstance(node, int | float | str):
        return node
    if isinstance(node, Blocks):
        return Blocks(node)
    if isinstance(node, list):
        return [_clone(item) for item in node]
    if isinstance(node, tuple):
        return tuple(map(_clone, node))
    if isinstance(node, dict):
        return {key: _clone(item) for key, item in node.items()}
    return type(node)(**_clone(_fields_of(node)))
