"""The state folder: numbered checkpoints, each with the model and the source's position.

A checkpoint is made in four steps. After a crash in

1. writing the keys that changed, to new segments: the last one stands, and needs none of them;
2. writing and syncing a temporary file: the last one stands, and the next try reuses the name;
3. renaming it: either checkpoint stands, and each agrees with its own position and keys;
4. deleting all but it and the last good one, and then the segments that no checkpoint needs: the
   rest are deleted next time.
"""

import fcntl
import logging
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from anydensity._api.base import InputError, ModelFileError, NewerFormatError, Options, declared
from anydensity._api.model import Learner, make_private_folder, modelfile, open_private
from streamer._assembly.feed import Feed, Recipe
from streamer._engine.history import KEPT
from streamer._engine.keystore import KeyStore
from streamer._sources.base import Position

log = logging.getLogger(__name__)

_BINDING_OPTIONS = [name for name, it in declared(Options).items() if it.binds_state]
# The parts that a bookmark may hold.
_PARTS = {"anomalies", "open_incidents", "alerts", "incidents", "dead_letters", "join", "spark"}
_PARTS |= {"maintenance"}
# What belongs with the checkpoints.
_FOLDERS = (KEPT, "journal", "outbox", modelfile.KEYS, "incidents.d*")
_CONTENTS = (
    *_FOLDERS,
    "spark",
    "lock",
    "archive-*Z-*",
    ".checkpoint-*.tmp",
    "checkpoint-*.anyd",
    f"{KEPT}/*.anyd",
)
_PUBLIC = ("kernels", "lost+found")  # these may be in a state folder too, and hold no records
_REMEDY = "use another --state, or --on-mismatch reset to archive it and start afresh"


class Bookmark(msgspec.Struct, frozen=True):
    """What a checkpoint holds beside the model."""

    source: dict[str, str]
    position: Position
    snapshot_id: str
    where: list[str] = []  # as in the model's options
    join: float | None = None  # in format 1, which had no `feed`
    parts: dict[str, Any] = {}  # the state of the engine's helpers, by name
    feed: Recipe | None = None

    @property
    def recipe(self) -> Recipe:
        return self.feed or Recipe("records", self.join or 0.0)


@dataclass(frozen=True)
class Checkpoint:
    learner: Learner
    bookmark: Bookmark


class StateFolder:
    """Holds the folder's lock until `close`. `problem` says why the last `save` failed."""

    def __init__(self, path: Path, *, reset_on_mismatch: bool = False) -> None:
        self.path = path
        self.problem: str | None = None
        self.failures = 0
        self.saved_at: float | None = None  # Unix time
        self._reset, self._keys = reset_on_mismatch, KeyStore(path)
        self.newest: Path | None = None  # the last checkpoint known to be sound
        try:
            make_private_folder(path)
            self._lock = open_private(path / "lock", "ab")
        except OSError as error:
            cause = "it is a file" if path.is_file() else error.strerror
            raise InputError(f"cannot keep state in {path}: {cause}") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise InputError(f"the state in {path} is in use by another process") from None
        self._make_private()

    def restore(self, feed: Feed) -> Checkpoint | None:
        """The newest sound checkpoint, with the feed's settings; None if there is none now."""
        checkpoint = self._read_newest()
        if checkpoint is None:
            return None
        saved, recipe = checkpoint.learner.options, checkpoint.bookmark.recipe
        options, wanted = feed.wanted(saved, recipe)
        if why := mismatch(saved, recipe, options, wanted):
            self._refuse(why)
            return None
        adopt(checkpoint.learner, options)
        return checkpoint

    def matches(self, saved: dict[str, str], now: dict[str, str]) -> bool:
        """Whether the state may be kept. If not, it has been archived, or this raises."""
        if why := _difference(saved, now):
            self._refuse(why)
        return not why

    def save(self, learner: Learner, bookmark: Bookmark) -> bool:
        """Write a checkpoint. A failure, such as a full disk, harms none of the earlier ones."""
        try:
            older = self._checkpoints()
            number = int(older[-1].stem.removeprefix("checkpoint-")) + 1 if older else 1
            path = self.path / f"checkpoint-{number:012d}.anyd"
            self._keys.write(path, learner, msgspec.to_builtins(bookmark))
            for stale in set(older) - {self.newest}:
                stale.unlink(missing_ok=True)
            self._delete_unneeded_keys()
        except OSError as error:
            with suppress(OSError):  # what it wrote may be what fills the disk
                self._delete_unneeded_keys()
            problem = f"cannot write a checkpoint in {self.path}: {error.strerror}"
            if problem != self.problem:
                log.error("%s; learning goes on, and it will be tried again", problem)
            self.problem = problem
            self.failures += 1
            return False
        if self.problem:
            log.info("checkpoints are being written again")
        self.newest, self.problem, self.saved_at = path, None, time.time()
        return True

    def close(self) -> None:
        self._lock.close()

    def _delete_unneeded_keys(self) -> None:
        self._keys.keep_only([*self._checkpoints(), *self.path.glob(f"{KEPT}/*.anyd")])

    def _make_private(self) -> None:
        """For a folder that was made by hand or by an earlier release, and the files in it.

        One that holds other things too, such as a home folder, keeps its own permissions.
        """
        ours = {path for pattern in _CONTENTS for path in self.path.glob(pattern)}
        others = [it for it in self.path.iterdir() if it not in ours and it.name not in _PUBLIC]
        for path in ours if others else {self.path, *ours}:
            with suppress(OSError):  # a mounted volume may be another user's
                if not path.is_symlink():
                    path.chmod(path.stat().st_mode & 0o7700)

    def _checkpoints(self) -> list[Path]:
        return sorted(self.path.glob(f"checkpoint-{'[0-9]' * 12}.anyd"))

    def _read_newest(self) -> Checkpoint | None:
        faults = []
        for path in reversed(self._checkpoints()):
            try:
                learner, extra = self._keys.read(path)
                bookmark = _bookmark(path, extra)
            except NewerFormatError:
                raise
            except ModelFileError as error:
                faults.append(str(error))
            except msgspec.ValidationError:
                faults.append(f"{path} is a model without a position in its source")
            else:
                for fault in faults:
                    log.error("%s; going back to the checkpoint before it, %s", fault, path.name)
                self.newest, self.saved_at = path, path.stat().st_mtime
                return Checkpoint(learner, bookmark)
        if faults:
            self._refuse(f"has no sound checkpoint ({faults[0]})")
        return None

    def _refuse(self, reason: str) -> None:
        if not self._reset:
            raise InputError(f"the state in {self.path} {reason}; {_REMEDY}")
        prefix = time.strftime("archive-%Y%m%dT%H%M%SZ-", time.gmtime())
        archive = Path(tempfile.mkdtemp(prefix=prefix, dir=self.path))
        # A crash on the way leaves checkpoints, and so the next start refuses or archives them too.
        for path in [
            *(it for name in _FOLDERS for it in self.path.glob(name)),
            *self._checkpoints(),
        ]:
            path.rename(archive / path.name)
        self.newest = self.saved_at = None
        log.warning("the state in %s %s; moved it to %s", self.path, reason, archive)


def _bookmark(path: Path, extra: dict[str, Any]) -> Bookmark:
    """Refuses what a newer release added, which the next checkpoint would lose."""
    unknown = extra.keys() - Bookmark.__struct_fields__
    if not unknown:
        bookmark = msgspec.convert(extra, Bookmark)
        if not (unknown := bookmark.parts.keys() - _PARTS):
            return bookmark
    raise NewerFormatError.holding(str(path), min(unknown))


def adopt(learner: Learner, options: Options) -> None:
    """Have it take those `options` that its state does not depend on."""
    same = {name: getattr(learner.options, name) for name in _BINDING_OPTIONS}
    learner.reconfigure(Options(**vars(options) | same))


def mismatch(saved: Options, recipe: Recipe, options: Options, wanted: Recipe) -> str:
    """How a saved model's options and recipe rule out the others, if they do."""
    return _difference(_binding(saved, recipe), _binding(options, wanted))


def _difference(saved: dict[str, str], now: dict[str, str]) -> str:
    keys = [key for key in saved | now if saved.get(key) != now.get(key)]
    return f"was made with {_phrase(saved, keys)}, not {_phrase(now, keys)}" if keys else ""


def _binding(options: Options, recipe: Recipe) -> dict[str, str]:
    values = {name: getattr(options, name) or () for name in _BINDING_OPTIONS}
    width = f"{recipe.width:g}s" if recipe.width else ""
    values["join"], values["window"] = ("", width) if recipe.kind == "events" else (width, "")
    transforms = options.transforms | recipe.transforms
    values["transform"] = [f"{name}:{kind}" for name, kind in transforms.items()]
    return {
        name if name == "transform" else f"--{name}": (
            value if isinstance(value, str) else ",".join(sorted(set(value)))
        )
        for name, value in values.items()
    }


def _phrase(values: dict[str, str], keys: list[str]) -> str:
    parts = [f"{key} {values[key] or 'unset'}" for key in keys if key in values]
    return " and ".join(parts) or "another source"
