"""A chain's lock, and the pass that lets the core draw for it without Python.

An interrupt can land between any two bytecodes, even those that end a `with` block. So no lock is taken or released
here: `locked` hands the work to the core, which does both.
"""

import operator
import time
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pysample.core import ffi, lib
from pysample.engines.base import Step

Result = TypeVar("Result")

_GATE, _ADDRESS, _IDS = ffi.typeof("py_gate *"), ffi.typeof("uintptr_t"), ffi.typeof("int32_t[]")
_locked, _HELD_BY_CALLER = lib.py_locked, lib.PY_HELD_BY_CALLER
_FIRST_PAUSE, _LONGEST_PAUSE = 1e-5, 1e-3  # in seconds
_NO_IDS = np.empty(0, np.int32)


class Gate:
    def __init__(self) -> None:
        self._gate = ffi.new(_GATE)
        self.address = int(ffi.cast(_ADDRESS, self._gate))
        self.close: Step = partial(setattr, self._gate, "free_draws", 0)

    @property
    def is_open(self) -> bool:
        return self._gate.free_draws > 0  # type: ignore[no-any-return]

    def open(self, chain: Any, draws: int = lib.PS_MAX_HISTORY, watched: NDArray[np.int32] = _NO_IDS) -> None:
        """Let the core draw this many tokens, or until it draws one that is watched. Call it closed and locked."""
        self._watched = ffi.from_buffer(_IDS, watched)
        self._gate.chain, self._gate.watched = chain, (self._watched, len(watched))
        self._gate.free_draws = min(draws, lib.PS_MAX_HISTORY)


def locked(
    gates: tuple[int, ...],
    action: Callable[..., Result],
    arguments: tuple[Any, ...] = (),
    undo: list[Step] | None = None,
    only_reads: bool = False,
) -> Result:
    """Run the action with the locks at these addresses. If it raises, the steps that it has put in `undo` are run."""
    call: list[Any] = [gates, action, arguments, undo]
    pause = 0.0
    while outcome := _locked(call, only_reads, pause > 0):
        if outcome == _HELD_BY_CALLER:
            raise RuntimeError(
                "A stage may read its own chain, or one of its batch, but not sample from it or change it."
            )
        pause = min(max(2 * pause, _FIRST_PAUSE), _LONGEST_PAUSE)
        time.sleep(pause)
    return call[1]  # type: ignore[no-any-return]


def all_at_once(steps: list[Step]) -> bool:
    """Runs the steps with no chance of an interrupt between them. False if one failed, which ends the series."""
    return not any(map(operator.call, steps))
