"""Times calls against each other."""

import gc
from collections.abc import Callable, Mapping
from time import perf_counter, perf_counter_ns
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Job(NamedTuple):
    """`call` is timed on each of `rows`. The rest runs off the clock."""

    call: Callable[[Any], object]
    rows: NDArray[Any]
    convert: Callable[[Any], Any] | None = None  # from a row to what `call` takes
    restart: Callable[[], object] | None = None  # before each round


def call_job(call: Callable[[], object], times: int = 4) -> Job:
    """A job that needs no row."""
    return Job(lambda _: call(), np.zeros(times))


def _nanoseconds_a_row(job: Job, between: Callable[[], object] | None) -> list[int]:
    if job.restart:
        job.restart()
    call, logits = job.call, np.empty_like(job.rows[0])
    spent: list[int] = []
    for row in [job.rows[-1], *job.rows]:
        if between and spent:
            between()
        logits[...] = row  # a model has just written its logits, whatever else it pushed out of the caches
        argument = job.convert(logits) if job.convert else logits
        started = perf_counter_ns()
        call(argument)
        spent.append(perf_counter_ns() - started)
    return spent[1:]  # the first call warms up what the other jobs left cold


def race(jobs: Mapping[str, Job | None], rounds: int, between: Callable[[], object] | None = None) -> dict[str, Any]:
    """Microseconds a call: each row's median over the rounds, and the mean of that over the rows.

    Jobs take turns, so that drift hits all alike. Quick ones get up to ten times the rounds. None stays None.
    `between` runs off the clock before each call, as a model would.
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
                spent[name].append(_nanoseconds_a_row(job, between))
    finally:
        gc.enable()
    return {name: float(np.median(spent[name], axis=0).mean()) / 1000 if name in spent else None for name in jobs}
