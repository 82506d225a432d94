"""A second process that compiles the kernels which the engine comes to last.

numba compiles on one core. The engine begins with the mixtures' kernels, and by the time it wants
these, finds them in the cache. Where it does not, it compiles them itself.
"""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from subprocess import DEVNULL, PIPE, Popen

from anydensity._api.model import compile_late_kernels


@contextmanager
def running() -> Iterator[None]:
    """The process ends with the block, or with this process, if it has not finished by then."""
    command = [sys.executable, "-P", "-m", __name__]
    env = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with Popen(command, stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL, env=env) as child:
        threading.Thread(target=child.wait, name="precompile", daemon=True).start()  # no zombie
        try:
            yield
        finally:
            child.kill()


def call_kernels() -> None:
    from streamer._formats import alike, json
    from streamer._kafka import batches

    compile_late_kernels()
    batches.split([batches.Batch(memoryview(b""), 0, 0, False)], [memoryview(b"")])
    alike.decode_alike([b'{"x":1}'], json.decode_singly)
    _call_metric_kernels()


def _call_metric_kernels() -> None:
    from streamer._assembly.feed import Feed
    from streamer._config.settings import Settings
    from streamer._formats import influx, otlp
    from streamer._formats.packed import Packed
    from streamer._sources.base import Delivery, Status

    table, _ = influx.decode_scanning(Packed.of([b"m x=1 1700000000\nm x=2 1700000010"]))
    Feed(Settings()).take(Delivery(table, {}, str), {}, Status(), ended=True)
    otlp.decode_scanning(Packed.of([b"\n\0"]))


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    os.nice(19)  # with no core to spare, the engine should have it all
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    call_kernels()
