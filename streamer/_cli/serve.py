"""`anydensity serve` and `anydensity demo`: set the process up, and start the daemon."""

import gc
import importlib
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from threadpoolctl import threadpool_limits

from anydensity._api.base import InputError
from streamer._cli.options import (
    ASSEMBLY,
    KAFKA,
    LEARNING,
    PROMETHEUS,
    READING,
    SERVING,
    with_settings,
)
from streamer._cli.output import check_distinct, check_writable
from streamer._config import logs
from streamer._config.settings import Settings

_SOURCE = "kafka://HOST:PORT/TOPIC, prometheus://HOST:PORT, a file, or -. By default, HTTP posts."
_SWITCH_SECONDS = 0.0002


@with_settings(SERVING, ASSEMBLY, READING, LEARNING, KAFKA, PROMETHEUS)
def serve(
    settings: Settings,
    source: Annotated[str | None, typer.Argument(metavar="SOURCE", help=_SOURCE)] = None,
) -> None:
    """Learn from a feed, and answer queries over HTTP."""
    if source is not None:
        settings = replace(settings, source=source)
    prepare_process(settings, settings.source or "-")

    from streamer import _daemon

    _daemon.run(settings)


@with_settings(SERVING, LEARNING, KAFKA)
def demo(settings: Settings) -> None:
    """Serve a simulated fleet with daily cycles, drift and incidents."""
    prepare_process(settings, "-")

    from streamer import _daemon
    from streamer._sources.demo import DemoSource

    options = settings.options
    if not {"host", "time"} & {*options.fields, *options.ignore, options.target}:
        options = replace(options, key=options.key or ("host",), time=options.time or "time")
    _daemon.run(replace(settings, options=options), DemoSource(options.seed))


def prepare_process(settings: Settings, source: str) -> None:
    """Settle what must be before the numerical libraries are loaded, and load them."""
    logs.configure(settings.log_format)
    if settings.save:
        check_writable(settings.save, source, replaced=True)
    if settings.incidents is not None and "://" not in settings.incidents:
        check_writable(settings.incidents, source, regular=True)
        check_distinct({"--incidents": settings.incidents, "--save": settings.save})
    # numba caches beside the code or in the user's cache, and refuses to load with neither.
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~")
    places = Path(__file__).parent, home
    if not (os.environ.get("NUMBA_CACHE_DIR") or any(os.access(it, os.W_OK) for it in places)):
        if not settings.state:
            raise InputError(
                "no folder can hold compiled kernels: give --state, or set NUMBA_CACHE_DIR"
            )
        os.environ["NUMBA_CACHE_DIR"] = str(Path(settings.state, "kernels"))
    # Modules last for ever. Each full collection would walk them all, while queries wait.
    gc.disable()
    importlib.import_module("streamer._daemon")
    importlib.import_module("numba.core.registry").cpu_target.target_context.refresh()  # has more
    gc.freeze()
    gc.enable()
    threadpool_limits(1)  # the matrices are small, and idle BLAS threads spin on the reader's core
    # A query gives up the GIL at every kernel, and then waits this long to have it back.
    sys.setswitchinterval(_SWITCH_SECONDS)
