"""The model file: checksummed arrays plus JSON. Loading never unpickles or runs anything.

    8 bytes   magic
    4 bytes   format version, little-endian
    8 bytes   length of the JSON
    JSON      {"state": the tree of `tree.py`, "arrays": [[dtype, shape]], "extra": {...}}
    arrays    little-endian and C-ordered, one after another
    4 bytes   CRC-32 of everything before it

Every version keeps the first two entries and the last.
"""

import json
import math
import os
import struct
import zlib
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anydensity._errors import InputError, ModelFileError, NewerFormatError
from anydensity._model.learner import Learner
from anydensity._state import Blocks
from anydensity._storage.migrations import VERSION, Document, migrate
from anydensity._storage.segments import Fetch, Reference, Segment, SegmentWriter
from anydensity._storage.tree import Split, first_unknown, flatten, rebuild, tagged

KEYS = "checkpoint-keys"  # the folder of a checkpoint's segments
_MAGIC = b"ANYDENS\n"
_HEAD = struct.Struct("<8sIQ")


def dumps(
    learner: Learner, extra: dict[str, Any] | None = None, split: Split = lambda blocks: None
) -> bytes:
    """The file holds all the keys, unless `split` comes from a `SegmentWriter`."""
    arrays: list[NDArray[Any]] = []
    state = flatten(learner, arrays, split)
    arrays = [array.astype(array.dtype.newbyteorder("<"), copy=False) for array in arrays]
    layout = [[array.dtype.str, array.shape] for array in arrays]
    text = json.dumps({"state": state, "arrays": layout, "extra": extra or {}}).encode()
    body = b"".join([_HEAD.pack(_MAGIC, VERSION, len(text)), text, *(a.tobytes() for a in arrays)])
    return body + zlib.crc32(body).to_bytes(4, "little")


def loads(
    data: bytes, fetch: Fetch | None = None, writer: SegmentWriter | None = None
) -> tuple[Learner, dict[str, Any]]:
    """The learner, and the `extra` that was saved with it.

    `fetch` gives the segments that it needs, and a `writer` takes note of them.
    """

    def resolve(reference: Reference) -> Blocks:
        if fetch:
            return reference.resolve(fetch, writer)
        if reference.optional:
            return Blocks()
        raise ModelFileError(f"its keys are in the folder {KEYS!r} that it was written beside")

    if not data or not _MAGIC.startswith(data[: len(_MAGIC)]):
        raise ModelFileError("not an anydensity model file")
    body = memoryview(data)[:-4]
    if len(body) < _HEAD.size or zlib.crc32(body) != int.from_bytes(data[-4:], "little"):
        raise ModelFileError("the model file is cut short or corrupt")
    _, version, length = _HEAD.unpack_from(body)
    if version > VERSION:
        raise NewerFormatError(
            f"the model file has format {version}, and this release reads up to {VERSION}; "
            "upgrade anydensity"
        )
    try:
        state, arrays, extra = migrate(_parse(body[_HEAD.size :], length), version)
        if unknown := first_unknown(state):
            raise NewerFormatError.holding("the model file", unknown)
        learner = rebuild(state, arrays, resolve)
        if not isinstance(learner, Learner):
            raise TypeError("it holds no model")
        if version == 1:
            _note_past_values(learner)
        return learner, extra
    except (ModelFileError, OSError):
        raise
    except Exception as error:
        raise ModelFileError(f"the model file is malformed: {error}") from error


def _note_past_values(learner: Learner) -> None:
    """Format 1 did not keep which values fields take, and the next few records must not decide."""
    if ensemble := learner.ensemble:
        density, rng = ensemble.pool.density, np.random.default_rng(0)
        if ensemble.reservoir:
            rows = ensemble.reservoir.sample(density.space).rows
        else:  # a snapshot
            rows = density.sample(np.full(density.space.width, np.nan), 1024, rng)
        for j, entry in enumerate(learner.schema.columns[: density.space.numeric]):
            entry.note(rows, j)


def _parse(content: memoryview, length: int) -> Document:
    """`content` is `length` bytes of JSON, then the arrays."""
    header, arrays, at = json.loads(bytes(content[:length])), [], length
    if unknown := sorted(header.keys() - Document._fields):
        raise NewerFormatError.holding("the model file", unknown[0])
    for dtype, shape in header["arrays"]:
        arrays.append(np.frombuffer(content, dtype, math.prod(shape), at).reshape(shape).copy())
        at += arrays[-1].nbytes
    return Document(header["state"], arrays, dict(header["extra"]))


def read(
    path: str | os.PathLike[str], writer: SegmentWriter | None = None
) -> tuple[Learner, dict[str, Any]]:
    """Segments are in the folder `KEYS` beside the file, or beside the file's own folder."""
    folders = [it / KEYS for it in Path(path).absolute().parents[:2]]
    folder = next(filter(os.path.isdir, folders), None)
    fetch = partial(_read_segment, folder) if folder else None
    try:
        return loads(Path(path).read_bytes(), fetch, writer)
    except OSError as error:
        raise InputError(f"cannot read {error.filename or path}: {error.strerror}") from error
    except ModelFileError as error:
        raise type(error)(f"{path}: {error}") from error


def segments_of(data: bytes) -> set[str]:
    """The names of the segments that a file needs; none if it is no model file, or is damaged."""
    with suppress(Exception):
        header = json.loads(data[_HEAD.size : _HEAD.size + _HEAD.unpack_from(data)[2]])
        found = (body[0] for tag, body in tagged(header["state"]) if tag == "segmented")
        return set(chain.from_iterable(found))
    return set()


def _read_segment(folder: Path, name: str) -> Segment:
    path = folder / bytes.fromhex(name).hex()  # a file cannot name any other path
    try:
        return Segment.from_bytes(path.read_bytes())
    except FileNotFoundError:
        raise ModelFileError(f"a segment of its keys is missing: {path}") from None
    except ModelFileError as error:
        raise ModelFileError(f"{error}: {path}") from None
