"""A chain in the C core."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pysample import errors
from pysample.core import ffi, lib
from pysample.engines.base import Drawn, Engine, Floats, Ids, Report, Request, State, Step, seed_words
from pysample.engines.native.faults import error_for, out_of_memory
from pysample.engines.native.packing import Leaders, PackedSettings, pack_state, unpack_state, view
from pysample.engines.native.unranked import Unranked, as_logits
from pysample.engines.user_stages import UserStages
from pysample.inputs.logits import Row, Rows
from pysample.inputs.masks import Mask
from pysample.results import Distribution
from pysample.settings.config import Config


def _state_of(pointer: Any) -> Any:
    """Its arrays are the chain's own, and hold until that changes."""
    state = ffi.new("ps_state *")
    lib.ps_chain_state(pointer, state)
    return state


class _Callback:
    """What the core calls when it reaches a user's stage. It is apart from the engine to avoid a cycle."""

    stages: UserStages | None
    pointer: Any

    def __call__(self, position: int, ids: Ids, logits: Floats) -> Floats:
        assert self.stages
        return self.stages.call(self.stages.stages[position], ids, logits, self._history)

    def _history(self) -> NDArray[np.int32]:
        state = _state_of(self.pointer)
        return view(state.tokens, state.length, np.int32)


class NativeEngine(Engine):
    def __init__(self, config: Config, start: int | State) -> None:
        stages = UserStages(config.stages) if config.has_user_stages else None
        if isinstance(start, State):
            state, _arrays = pack_state(start)
            self._start(config, PackedSettings(config), stages, state, None)
        else:
            self._start(config, PackedSettings(config), stages, ffi.NULL, start)

    def _start(
        self, config: Config, settings: PackedSettings, stages: UserStages | None, state: Any, seed: int | None
    ) -> None:
        self.config, self._settings, self._callback = config, settings, _Callback()
        pointer = lib.ps_chain_new(settings.pointer, ffi.cast("void *", id(self._callback)), state)
        if not pointer:
            raise out_of_memory()
        self.pointer, self.address = ffi.gc(pointer, lib.ps_chain_free), int(ffi.cast("uintptr_t", pointer))
        self._callback.stages, self._callback.pointer = stages, pointer
        self.direct = None if stages else pointer
        if seed is not None:
            words = seed_words(seed)
            lib.ps_chain_seed(pointer, words, len(words))

    def state(self) -> State:
        return unpack_state(_state_of(self.pointer))

    def _twin(self, state: Any, seed: int | None) -> Self:
        twin = object.__new__(type(self))
        twin._start(self.config, self._settings, self._callback.stages, state, seed)
        return twin

    def copy(self, seed: int | None) -> Self:
        return self._twin(_state_of(self.pointer), seed)

    def restarted(self, seed: int) -> Self:
        return self._twin(ffi.NULL, seed)

    def updating(self, config: Config) -> list[Step]:
        settings = PackedSettings(config, self._settings)
        stages = UserStages(config.stages) if config.has_user_stages else None
        return [
            partial(lib.ps_chain_update, self.pointer, settings.pointer, not config.has_same_picker(self.config)),
            partial(setattr, self, "config", config),
            partial(setattr, self, "_settings", settings),
            partial(setattr, self, "direct", None if stages else self.pointer),
            partial(setattr, self._callback, "stages", stages),
        ]

    def undoing(self) -> Step:
        return partial(lib.ps_chain_undo, self.pointer, _state_of(self.pointer))

    def length(self) -> int:
        return lib.ps_chain_length(self.pointer)  # type: ignore[no-any-return]

    def tail(self, start: int) -> tuple[list[int], list[int]]:
        state = _state_of(self.pointer)
        count = max(0, state.length - start)
        return ffi.unpack(state.tokens + start, count), ffi.unpack(state.generated + start, count)

    def history(self) -> list[int]:
        state = _state_of(self.pointer)
        return ffi.unpack(state.tokens, state.length)  # type: ignore[no-any-return]

    def accept(self, tokens: NDArray[np.int32], generated: bool) -> None:
        if lib.ps_chain_accept(self.pointer, ffi.from_buffer("int32_t[]", tokens), len(tokens), generated):
            raise out_of_memory()

    def rewind(self, count: int) -> None:
        lib.ps_chain_rewind(self.pointer, count)

    def draw(self, row: Row, mask: Mask | None, request: Request) -> Drawn:
        chains, masks = [self.address], [mask]
        out: list[Any] = []
        if status := lib.py_draw(chains, row, masks, request, 1, out):
            raise error_for(status, out[-1][1], len(row))
        return (out[0].item(),) if request.top < 0 else out[0]

    def _look(self, function: Any, row: Row, mask: Mask | None, *arguments: Any) -> list[Any]:
        out: list[Any] = []
        if status := function(self.pointer, row, mask, *arguments, out):
            raise error_for(status, out[-1][1], len(row))
        return out

    def survivors(self, row: Row, mask: Mask | None) -> tuple[NDArray[Any], Floats]:
        ids, values, softmax = self._look(lib.py_survive, row, mask)
        return ids, as_logits(values, softmax)

    def distribution(self, row: Row, mask: Mask | None) -> Distribution:
        return Unranked.of(self._look(lib.py_survive, row, mask), len(row))

    def explain(self, row: Row, mask: Mask | None, top: int) -> list[Report]:
        count = len(self.config.stages) + 1
        leaders = Leaders(count, top)
        reports = ffi.new("ps_report[]", [{"leaders": leaders.room(i)} for i in range(count)])
        self._look(lib.py_explain, row, mask, reports)
        return [
            Report(r.tokens_left, r.entropy, r.mass_kept, *leaders.read(i, r.leaders)) for i, r in enumerate(reports)
        ]


def draw_together(
    engines: Sequence[Any], rows: Rows, masks: list[Mask | None], request: Request, threads: int
) -> list[Any]:
    """One draw for each of several direct engines, all or none. Gives [an array of tokens], or each row's Drawn."""
    chains = [engine.address for engine in engines]
    out: list[Any] = []
    if status := lib.py_draw(chains, rows, masks, request, threads, out):
        row, token = out[-1]
        raise errors.in_row(error_for(status, token, rows.shape[1]), row)
    return out
