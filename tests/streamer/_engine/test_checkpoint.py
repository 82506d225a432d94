import json
import os
import zlib
from contextlib import closing
from pathlib import Path

import pytest

from anydensity._errors import InputError, NewerFormatError
from anydensity._options import Options
from anydensity._storage import modelfile
from anydensity._storage.migrations import VERSION
from streamer._engine.checkpoint import StateFolder
from streamer._engine.loop import Engine, UnsavedError
from streamer._sources.file import FileSource
from tests.assembly import feed_of
from tests.daemon import telemetry
from tests.stored import edited


@pytest.fixture
def learn(tmp_path):
    """Learn the first `count` records of one growing file, going on from the state folder."""

    def run(count, name="feed.jsonl", state="state", reset=False, **options):
        path = tmp_path / name
        path.write_text("".join(json.dumps(it) + "\n" for it in telemetry(600)[:count]))
        with closing(StateFolder(tmp_path / state, reset_on_mismatch=reset)) as folder:
            engine = Engine(FileSource(str(path)), feed_of(Options(**options)), state=folder)
            engine.run(until_end=True)
        return engine

    return run


def contents(folder):
    return {path: path.read_bytes() for path in sorted(folder.glob("*.anyd"))}


def test_a_restart_goes_on_as_the_uninterrupted_run_does(learn, tmp_path):
    ids = {learn(count).view.id for count in (200, 300, 300, 450)}
    resumed, whole = learn(600), learn(600, state="other")
    assert resumed.learner.records == 600
    assert modelfile.dumps(resumed.learner) == modelfile.dumps(whole.learner)
    assert len(ids) == 4
    assert len(contents(tmp_path / "state")) == 2


def test_a_corrupt_checkpoint_gives_way_to_the_one_before_loudly(learn, tmp_path, caplog):
    learn(200), learn(400)
    *_, (newest, data) = contents(tmp_path / "state").items()
    newest.write_bytes(data[: len(data) // 2])
    caplog.set_level("INFO", "streamer")
    assert learn(600).learner.records == 600
    assert "resuming after 200" in caplog.text
    assert any(it.levelname == "ERROR" and newest.name in it.message for it in caplog.records)
    for path in contents(tmp_path / "state"):
        modelfile.read(path)


def test_no_sound_checkpoint_is_refused(learn, tmp_path):
    learn(200)
    for path in contents(tmp_path / "state"):
        path.write_bytes(b"")
    with pytest.raises(InputError, match=r"no sound checkpoint.*--on-mismatch reset"):
        learn(200)


def with_next_version(data):
    body = data[:8] + (VERSION + 1).to_bytes(4, "little") + data[12:-4]
    return body + zlib.crc32(body).to_bytes(4, "little")


@pytest.mark.parametrize(
    "newer",
    [
        with_next_version,
        lambda data: edited(data, lambda it: it["state"]["learner"].update(added=1)),
        lambda data: edited(data, lambda it: it["extra"].update(added=1)),
        lambda data: edited(data, lambda it: it["extra"]["parts"].update(added=1)),
    ],
)
def test_a_newer_format_is_refused_untouched_even_with_reset(learn, tmp_path, newer):
    learn(200), learn(300)
    *_, (newest, data) = contents(tmp_path / "state").items()
    newest.write_bytes(newer(data))
    before = contents(tmp_path / "state")
    with pytest.raises(NewerFormatError):
        learn(400, reset=True)
    assert contents(tmp_path / "state") == before


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"ignore": ("zone",)}, "--ignore unset, not --ignore zone"),
        ({"name": "other.jsonl"}, r"feed.jsonl, not file \S+other.jsonl"),
    ],
)
def test_a_mismatch_is_refused_by_name_or_archived(learn, tmp_path, change, difference):
    learn(300)
    before = contents(tmp_path / "state")
    with pytest.raises(InputError, match=f"{difference}.*--on-mismatch reset"):
        learn(200, **change)
    assert contents(tmp_path / "state") == before
    assert learn(200, reset=True, **change).view.description["records"] == 200
    [archive] = (tmp_path / "state").glob("archive-*")
    assert list(contents(archive).values()) == list(before.values())


def test_other_settings_and_the_order_of_names_keep_the_state(learn, tmp_path):
    learn(200, fields=("cpu", "watts"))
    engine = learn(300, reset=True, fields=("watts", "cpu"), alert_rate=0.05)
    assert engine.learner.options.alert_rate == 0.05
    assert not list((tmp_path / "state").glob("archive-*"))


def test_a_failed_last_checkpoint_is_an_error(learn, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / ".checkpoint-000000000001.anyd.tmp").mkdir()
    with pytest.raises(UnsavedError, match="cannot write a checkpoint"):
        learn(200)


def test_the_folder_has_one_owner(tmp_path):
    with closing(StateFolder(tmp_path)), pytest.raises(InputError, match="in use"):
        StateFolder(tmp_path)


def modes(*paths):
    return {f"{path.stat().st_mode & 0o777:o}" for path in paths}


def test_state_and_saved_models_are_their_owners_alone(learn, tmp_path):
    saved, left = tmp_path / "saved.anyd", tmp_path / ".saved.anyd.tmp"
    umask = os.umask(0)
    try:
        saved.touch(), left.touch()
        learn(300).save(saved)
    finally:
        os.umask(umask)
    inside = list((tmp_path / "state").rglob("*"))
    assert modes(tmp_path / "state", *filter(Path.is_dir, inside)) == {"700"}
    assert modes(saved, *filter(Path.is_file, inside)) == {"600"}


@pytest.mark.parametrize(("other", "mode"), [("lost+found", "700"), ("notes.txt", "755")])
def test_an_open_folder_is_closed_unless_it_holds_other_things(learn, tmp_path, other, mode):
    learn(300)
    ours = list((state := tmp_path / "state").rglob("*"))
    (state / other).touch()
    for path in (state, state / other, *ours):
        path.chmod(0o755 if path.is_dir() else 0o644)
    StateFolder(state).close()
    assert (modes(state), modes(state / other), modes(*ours)) == ({mode}, {"644"}, {"700", "600"})
