"""Runs kernels side by side. They release the GIL, and no two of them write the same cell.

So the number of threads changes no result. It is that of the cores that the process may use, or
`OMP_NUM_THREADS` if that is lower.
"""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import TypeVar

import numpy as np

from anydensity._jit.arrays import Ints

_T = TypeVar("_T")
_LEAST_WORK = 250_000  # for each thread, in about nanoseconds; waking one takes a tenth of that


@cache
def cores() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return max(min(allowed or 1, int(limit)) if limit.isdecimal() else allowed or 1, 1)


@cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(cores() - 1, 1), "kernels")


os.register_at_fork(after_in_child=_helpers.cache_clear)


def threads_for(work: float) -> int:
    """How many threads so much work, in about nanoseconds, is worth."""
    return max(min(cores(), int(work // _LEAST_WORK)), 1)


def together(tasks: Sequence[Callable[[], _T]], threads: int) -> list[_T]:
    """The tasks' results. The caller takes tasks too, so it never waits for one to start."""
    if threads < 2:
        return [task() for task in tasks]
    waiting, results = iter(list(enumerate(tasks))), {}

    def work() -> None:
        for place, task in waiting:
            results[place] = task()

    helpers = []
    try:
        with suppress(RuntimeError):  # no thread can start, as when Python is exiting
            for _ in range(min(threads, len(tasks)) - 1):
                helpers.append(_helpers().submit(work))
        work()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()
    return [results[place] for place in range(len(tasks))]


def by_key(slots: Ints, threads: int) -> list[Ints]:
    """The places in `slots` for each thread, which has all those of a key, in their order."""
    if threads < 2:
        return [np.arange(len(slots))]
    shares = (np.flatnonzero(slots % threads == thread) for thread in range(threads))
    return [places for places in shares if len(places)]
