import subprocess
import sys
from functools import partial

from anydensity._anomaly import kernel
from anydensity._data.table import Table
from anydensity._model.learner import Learner
from anydensity._options import Options
from streamer._assembly import values
from streamer._assembly.feed import Feed
from streamer._config.settings import Settings
from streamer._engine import precompile
from streamer._formats import influx, otlp
from streamer._formats.otlp import scanner
from streamer._sources.base import Delivery, Status
from tests.daemon import telemetry


def test_it_calls_the_detection_kernel_with_the_types_that_a_learner_does(monkeypatch):
    compiled, calls = kernel.detect, []

    def noting(*given):
        calls.append([*map(compiled.typeof_pyval, given)])
        return compiled(*given)

    monkeypatch.setattr(kernel, "detect", noting)
    precompile.call_kernels()
    [ours] = calls
    Learner(Options()).update(Table.from_records(telemetry(200)))
    assert calls[1] == ours


def test_it_calls_the_metric_kernels_with_the_types_that_a_feed_does(monkeypatch):
    calls = set()

    def noting(compiled, *given):
        calls.add((compiled, *map(compiled.typeof_pyval, given)))
        return compiled(*given)

    kernels = [(influx, "scan"), (scanner, "scan"), (values, "read"), (values, "average")]
    for module, name in kernels:
        monkeypatch.setattr(module, name, partial(noting, getattr(module, name)))
    precompile.call_kernels()
    ours, calls = calls, set()
    lines = [b"m,host=%d a=%di,b=0.5 %d" % (n % 3, n, 1700000000 + n) for n in range(3000)]
    Feed(Settings()).take(Delivery(influx.decode(lines)[0], {}, str), {}, Status(), ended=False)
    otlp.decode([b"\n\0" * 2**15])
    assert calls == ours


def test_the_process_ends_with_its_parent_and_does_not_finish_compiling(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    subprocess.run([sys.executable, "-m", precompile.__name__], input=b"", check=True)
    assert not [*tmp_path.rglob("*.kernel")]
