"""Running a few jobs at once on a shared pool of threads."""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from threading import Lock
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor

Result = TypeVar("Result")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool() -> "ThreadPoolExecutor":
    from concurrent.futures import ThreadPoolExecutor

    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="pysample")


if hasattr(os, "register_at_fork"):  # a child has the pool but not its threads
    os.register_at_fork(after_in_child=_pool.cache_clear)


def run_together(jobs: Sequence[Callable[[], Result]]) -> list[Result]:
    """The pool only helps: this thread runs whatever it has not finished. No job is still running on return."""
    waiting, locks = dict(enumerate(jobs)), [Lock() for _ in jobs]
    results: dict[int, Result] = {}

    def run(index: int) -> None:
        with locks[index]:
            if job := waiting.get(index):
                results[index] = job()
                waiting.pop(index, None)

    try:
        with suppress(RuntimeError):  # the pool takes no work once the main thread has ended
            for index in range(1, len(jobs)):
                _pool().submit(run, index)
        for index in range(len(jobs)):
            run(index)
    finally:
        waiting.clear()
        for lock in locks:
            with lock:
                pass
    return [results[index] for index in range(len(jobs))]
