"""Each thread's working memory in the core, and the errors that the core leaves in it."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pysample import errors
from pysample.core import ffi, lib

_ID_SOURCES = {lib.PS_BAD_BIAS_ID: "logit_bias", lib.PS_BAD_ALLOW_ID: "allow", lib.PS_BAD_TOKEN_ID: "accept"}


def out_of_memory() -> MemoryError:
    return MemoryError(f"pysample ran out of memory, or the history passed {lib.PS_MAX_HISTORY} tokens.")


def owned(pointer: Any, free: Any) -> Any:
    """What the core has just allocated, freed with its last reference."""
    if not pointer:
        raise out_of_memory()
    return ffi.gc(pointer, free)


def _new_scratch() -> Any:
    return owned(lib.ps_scratch_new(), lib.ps_scratch_free)


class _ThisThread(threading.local):
    def __init__(self) -> None:
        self.scratch = _new_scratch()
        self.stage_error: BaseException | None = None


this_thread = _ThisThread()


@contextmanager
def reserved_scratch() -> Iterator[Any]:
    """This thread's scratch, kept from any sampling that Python code does in the meantime."""
    scratch, this_thread.scratch = this_thread.scratch, _new_scratch()
    try:
        yield scratch
    finally:
        this_thread.scratch = scratch


def last_error(scratch: Any, width: int) -> BaseException:
    fault = lib.ps_scratch_fault(scratch)
    if fault.status == lib.PS_USER_STAGE_FAILED and this_thread.stage_error is not None:
        error, this_thread.stage_error = this_thread.stage_error, None
        return error
    if fault.status == lib.PS_USER_STAGE_FAILED:
        return KeyboardInterrupt()  # nothing else gets past the callback's handler
    if fault.status == lib.PS_BAD_LOGIT:
        return errors.bad_logit(fault.id)
    if fault.status in _ID_SOURCES:
        return errors.outside_row(_ID_SOURCES[fault.status], fault.id, width)
    return errors.nothing_left() if fault.status == lib.PS_NOTHING_LEFT else out_of_memory()
