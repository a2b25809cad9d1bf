"""Times calls against each other."""

import gc
from collections.abc import Callable, Mapping
from functools import cache
from time import perf_counter, perf_counter_ns
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

SWEEP_MEGABYTES = 96  # more than the last-level cache of most CPUs


class Job(NamedTuple):
    """`call` is timed on each of `rows`. The rest runs off the clock."""

    call: Callable[[Any], object]
    rows: NDArray[Any]
    convert: Callable[[Any], Any] | None = None  # from a row to what `call` takes
    restart: Callable[[], object] | None = None  # before each round


@cache
def _weights() -> NDArray[np.float32]:
    return np.ones(SWEEP_MEGABYTES << 18, np.float32)


def _nanoseconds_a_row(job: Job, swept: bool) -> list[int]:
    if job.restart:
        job.restart()
    call, logits = job.call, np.empty_like(job.rows[0])
    spent: list[int] = []
    for row in [job.rows[-1], *job.rows]:
        if swept and spent:
            _weights().max()
        logits[...] = row  # a model has just written its logits, whatever else it pushed out of the caches
        argument = job.convert(logits) if job.convert else logits
        started = perf_counter_ns()
        call(argument)
        spent.append(perf_counter_ns() - started)
    return spent[1:]  # the first call warms up what the other jobs left cold


def race(jobs: Mapping[str, Job | None], rounds: int, swept: bool = False) -> dict[str, float | None]:
    """Microseconds a call: each row's median over the rounds, and the mean of that over the rows.

    Jobs take turns, so that drift hits all alike. Quick ones get up to ten times the rounds. None stays None.
    """
    present = {name: job for name, job in jobs.items() if job}
    spent: dict[str, list[list[int]]] = {name: [] for name in present}
    enough = perf_counter() + 0.015 * rounds
    gc.disable()
    try:
        for finished in range(10 * rounds):
            if finished >= rounds and perf_counter() > enough:
                break
            for name, job in present.items():
                spent[name].append(_nanoseconds_a_row(job, swept))
    finally:
        gc.enable()
    return {name: float(np.median(spent[name], axis=0).mean()) / 1000 if name in spent else None for name in jobs}
