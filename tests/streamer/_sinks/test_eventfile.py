import resource
from contextlib import closing

import pytest

from streamer._files.outbox import Outbox, OutboxMessage
from streamer._sinks.eventfile import EventFile
from tests.broker import eventually

LINE = b'{"event":"opened"}'


def append(path, *values):
    with EventFile(str(path)).connect() as send:
        assert len(send([OutboxMessage(None, it) for it in values])) == len(values)


@pytest.mark.parametrize(
    ("before", "kept"),
    [
        (b'1\n{"event":"op', b"1\n"),
        (b'{"ev', b""),
        (b'{"event":"\xc3', b""),
        (LINE, LINE + b"\n"),
        (b"1\nmy notes", b"1\nmy notes\n"),
    ],
)
def test_a_torn_event_is_removed_and_other_text_is_kept(tmp_path, before, kept):
    (path := tmp_path / "events").write_bytes(before)
    append(path, LINE)
    assert path.read_bytes() == kept + LINE + b"\n"


def test_a_full_disk_leaves_no_part_of_a_batch(tmp_path):
    append(path := tmp_path / "events", LINE)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            append(path, LINE, LINE)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == LINE + b"\n"


def test_events_follow_a_rotation_and_outlast_a_failure_and_a_restart(tmp_path):
    path = tmp_path / "events"
    with closing(Outbox(EventFile(str(path)), "events")) as box:
        box.open(tmp_path / "outbox")
        for value in b"1", b"2":
            box.add(OutboxMessage(None, value))
            assert box.export() == []
            assert path.rename(tmp_path / "rotated").read_bytes() == value + b"\n"
        path.mkdir()
        box.add(OutboxMessage(None, b"3"))
        assert box.export() == []
        assert box.problem == f"cannot send events to {path}: Is a directory"
    path.rmdir()
    with closing(Outbox(EventFile(str(path)), "events")) as box:
        box.open(tmp_path / "outbox")
        eventually(lambda: not box.waiting)
    assert path.read_bytes() == b"3\n"
