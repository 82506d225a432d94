"""Checkpoints of many keys, which write only those that changed."""

import os
import shutil
from contextlib import closing, suppress
from itertools import count
from pathlib import Path

import pytest

from anydensity import load
from anydensity._errors import InputError
from anydensity._state import clone
from anydensity._storage import modelfile
from streamer._engine.checkpoint import Bookmark, StateFolder
from streamer._engine.history import SnapshotHistory
from tests.assembly import feed_of
from tests.fleets import HOSTS, OPTIONS, learn, learned


@pytest.fixture(scope="module")
def fleet():
    return learned()


@pytest.fixture
def learner(fleet):
    return clone(fleet)


@pytest.fixture
def state(tmp_path):
    with closing(StateFolder(tmp_path / "state")) as folder:
        yield folder


def save(state, learner):
    """Returns the bytes of the segments that were written."""
    before = sizes(state.path)
    assert state.save(learner, Bookmark({}, {"row": learner.records}, "1-a"))
    return sum(size for name, size in sizes(state.path).items() if name not in before)


def sizes(path):
    return {it.name: it.stat().st_size for it in path.glob(f"{modelfile.KEYS}/*")}


def restored(path):
    with closing(StateFolder(path)) as state:
        found = state.restore(feed_of(OPTIONS))
    assert found.bookmark.position == {"row": found.learner.records}
    return modelfile.dumps(found.learner)


def test_only_the_changed_keys_are_written_even_after_a_restart(state, learner):
    whole = save(state, learner)
    assert whole > HOSTS * 8 * learner.config.shape.size
    learn(learner, range(6), 100)
    assert save(state, learner) < whole / 90
    state.close()
    with closing(StateFolder(state.path)) as again:
        resumed = again.restore(feed_of(OPTIONS)).learner
        for it in (learner, resumed):
            learn(it, range(3, 9), 101)
        assert save(again, resumed) < whole / 90
    assert restored(state.path) == modelfile.dumps(learner)


class Killed(BaseException):
    pass


def test_a_kill_at_any_step_leaves_the_old_state_or_the_new(state, learner, tmp_path, monkeypatch):
    """The checkpoint writes a segment, compacts another, and deletes a third."""
    for seed, hosts in enumerate([range(HOSTS), range(HOSTS), range(200)], 100):
        learn(learner, hosts, seed)
        save(state, learner)
    old = modelfile.dumps(learner)
    state.close()
    learn(learner, range(200, 400), 110)
    outcomes = []
    for step in count():
        path = shutil.copytree(state.path, tmp_path / str(step))
        with closing(StateFolder(path)) as copy, monkeypatch.context() as patch:
            learn(resumed := copy.restore(feed_of(OPTIONS)).learner, range(200, 400), 110)
            calls, finished = count(), False

            def dying(call, step=step, calls=calls):
                def patched(*arguments, **more):
                    if next(calls) >= step:  # a dead process does not clean up either
                        raise Killed
                    return call(*arguments, **more)

                return patched

            for name in ("fsync", "replace", "unlink"):
                patch.setattr(os, name, dying(getattr(os, name)))
            with suppress(Killed):
                written, finished = save(copy, resumed), True
        outcomes.append([old, modelfile.dumps(learner)].index(restored(path)))
        with closing(StateFolder(path)) as copy:  # and the next one clears what was left
            resumed = copy.restore(feed_of(OPTIONS)).learner
            save(copy, resumed), save(copy, resumed)
        assert set(sizes(path)) == modelfile.segments_of(copy.newest.read_bytes())
        if finished:
            break
    assert outcomes == sorted(outcomes)
    assert min(outcomes.count(0), outcomes.count(1)) >= 4
    assert written > 400 * 8 * learner.config.shape.size  # twice what changed
    assert not sizes(state.path).keys() <= sizes(path).keys()


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"")])
def test_a_damaged_new_segment_gives_way_to_the_checkpoint_before(state, learner, damage, caplog):
    save(state, learner)
    old, before = modelfile.dumps(learner), sizes(state.path)
    learn(learner, range(6), 100)
    save(state, learner)
    state.close()
    name, _ = sizes(state.path).keys() - before  # the keys' own members, and their series
    damage(state.path / modelfile.KEYS / name)
    assert restored(state.path) == old
    assert name in caplog.text


def test_a_segment_that_is_damaged_while_it_runs_is_written_again(state, learner):
    save(state, learner)
    names = sizes(state.path)
    (state.path / modelfile.KEYS / min(names)).write_bytes(b"")
    for _ in names:  # each checkpoint checks one
        save(state, learner)
    state.close()
    assert restored(state.path) == modelfile.dumps(learner)


def test_a_model_to_revert_to_keeps_its_keys(state, learner):
    save(state, learner)
    history, then = SnapshotHistory(state.path), modelfile.dumps(learner)
    history.add(learner, "1-a", state.newest)
    for seed in range(100, 104):
        learn(learner, range(HOSTS), seed)
        save(state, learner)
    assert len(sizes(state.path)) == 3 * 2  # of own members, and of series
    assert modelfile.dumps(history.load(history.entries[0])) == then


def test_a_checkpoint_opens_beside_its_keys_and_is_refused_without(state, learner, tmp_path):
    save(state, learner)
    assert modelfile.dumps(load(state.newest)._learner) == modelfile.dumps(learner)
    with pytest.raises(InputError, match="its keys are in the folder 'checkpoint-keys'"):
        load(shutil.copy(state.newest, tmp_path))


def test_a_reset_archives_the_keys_with_their_checkpoints(state, learner):
    save(state, learner)
    state.close()
    with closing(StateFolder(state.path, reset_on_mismatch=True)) as again:
        assert again.restore(feed_of()) is None
    [archive] = state.path.glob("archive-*")
    assert not sizes(state.path)
    assert restored(archive) == modelfile.dumps(learner)
