import gzip
import os
import shutil

import pytest

from streamer._files import following
from streamer._sources.file import FileSource
from tests.broker import eventually

FORMS = {"csv": ("n,x\n", "{},0.5\n"), "jsonl": ("", '{{"n": {}, "x": 0.5}}\n')}


class Log:
    """A file that is written, and followed as the engine does."""

    def __init__(self, folder, form):
        self.path, (self.header, self.line) = folder / f"app.{form}", FORMS[form]
        self.values, self.origins, self.written = [], [], 0
        self.path.write_text(self.header)
        self.source = FileSource(str(self.path), follow=True)

    def write(self, count, path=None):
        with (path or self.path).open("a") as file:
            file.write(self.header * (not file.tell()))
            file.writelines(map(self.line.format, range(self.written, self.written + count)))
        self.written += count

    def rotate(self, copy=False):
        for old in sorted(self.path.parent.glob(f"{self.path.name}.?"), reverse=True):
            old.rename(f"{self.path}.{int(old.suffix[1:]) + 1}")
        if copy:
            shutil.copy(self.path, f"{self.path}.1")
            os.truncate(self.path, 0)
        else:
            self.path.rename(f"{self.path}.1")

    def read(self):
        if delivery := self.source.read(0.05):
            assert not delivery.table.rejected
            self.values += delivery.table.columns["n"].tolist()
            self.origins += map(delivery.origin, range(delivery.table.size))

    def catch_up(self):
        eventually(lambda: self.read() or len(self.values) >= self.written, 20)
        self.read()
        assert self.values == list(range(self.written))
        assert self.origins == [f"row/{n}" for n in range(self.written)]

    def stop(self):
        self.saved = self.source.identity(), self.source.position
        self.source.close()

    def start(self):
        self.source = FileSource(str(self.path), follow=True)
        self.source.find_again(self.saved[0])
        assert self.source.identity() == self.saved[0]
        self.source.seek(self.saved[1])


@pytest.fixture(params=FORMS)
def log(request, tmp_path, monkeypatch):
    monkeypatch.setattr(following, "_SETTLE_SECONDS", 0.1)
    followed = Log(tmp_path, request.param)
    yield followed
    followed.source.close()


def test_half_a_line_waits_for_the_rest(log):
    log.write(3)
    with log.path.open("a") as file:
        line = log.line.format(3)
        file.write(line[:-3])
        file.flush()
        log.catch_up()
        file.write(line[-3:])
    log.written += 1
    log.catch_up()


@pytest.mark.parametrize("copy", [False, True])
@pytest.mark.parametrize("rotations", [1, 3])
@pytest.mark.parametrize("down", [False, True])
def test_each_record_is_read_once_through_rotations(log, copy, rotations, down):
    log.write(20)
    log.catch_up()
    if down:
        log.stop()
    for _ in range(rotations):
        log.write(5)
        log.rotate(copy)
    log.write(40)
    if down:
        log.start()
    log.catch_up()
    log.stop()
    log.write(2)
    log.start()
    log.catch_up()


def test_a_writer_may_go_on_in_the_renamed_file(log):
    log.write(5)
    log.catch_up()
    log.rotate()
    log.path.touch()
    for _ in range(5):
        log.read()
    log.write(5, log.path.with_name(f"{log.path.name}.1"))
    log.write(5)
    log.catch_up()


def test_a_restart_finds_the_rest_in_a_gzipped_file(log):
    log.write(5)
    log.catch_up()
    log.stop()
    log.write(5)
    log.path.with_name(f"{log.path.name}-20260101.gz").write_bytes(
        gzip.compress(log.path.read_bytes())
    )
    log.path.unlink()
    log.write(5)
    log.start()
    log.catch_up()


@pytest.mark.parametrize("down", [False, True])
def test_a_truncated_file_is_read_from_its_start(log, down, caplog):
    log.write(30)
    log.catch_up()
    if down:
        log.stop()
    os.truncate(log.path, 0)
    log.write(50)
    if down:
        log.start()
    log.catch_up()
    assert ("is lost" in caplog.text) == down
