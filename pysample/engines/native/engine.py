"""A chain in the C core."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pysample.core import ffi, lib
from pysample.engines.base import Decision, Engine, Floats, Ids, Report, Request, State, seed_words
from pysample.engines.native.draws import Draws
from pysample.engines.native.packing import Leaders, PackedSettings, mask_fields, pack_state, unpack_state, view
from pysample.engines.native.scratch import last_error, out_of_memory, owned, reserved_scratch, this_thread
from pysample.engines.user_stages import UserStages
from pysample.inputs.logits import Row
from pysample.inputs.masks import Mask
from pysample.settings.config import Config

_NULL, _ps_sample = ffi.NULL, lib.ps_sample


class _Callback(UserStages):
    """What the core hands back when it reaches a user's stage."""

    stages: tuple[Any, ...]


@ffi.def_extern()  # type: ignore[untyped-decorator]
def call_user_stage(context: Any, position: int, ids: Any, logits: Any, count: int) -> bool:
    try:
        callback, values = ffi.from_handle(context), view(logits, count, np.float64)
        with reserved_scratch():
            values[:] = callback.call(callback.stages[position], view(ids, count, np.int32), values)
    except BaseException as error:  # it cannot cross the core, and is raised again on the other side
        this_thread.stage_error = error
        return False
    return True


class NativeEngine(Engine):
    user_stages: _Callback

    def __init__(self, config: Config, start: int | State) -> None:
        if isinstance(start, State):
            state, _arrays = pack_state(start)
            self._start(config, PackedSettings(config), state, None)
        else:
            self._start(config, PackedSettings(config), _NULL, start)

    def _start(self, config: Config, settings: PackedSettings, state: Any, seed: int | None) -> None:
        self.user_stages = _Callback()
        self._context = ffi.new_handle(self.user_stages)
        self.pointer = owned(lib.ps_chain_new(settings.pointer, self._context, state), lib.ps_chain_free)
        self._use(config, settings)
        if seed is not None:
            words = seed_words(seed)
            lib.ps_chain_seed(self.pointer, words, len(words))

    def _use(self, config: Config, settings: PackedSettings) -> None:
        self.config, self._settings, self.user_stages.stages = config, settings, config.stages
        self.batch_pointer = None if config.has_user_stages else self.pointer

    def _borrow_state(self) -> Any:
        state = ffi.new("ps_state *")
        lib.ps_chain_state(self.pointer, state)
        return state

    def state(self) -> State:
        return unpack_state(self._borrow_state())

    def _twin(self, state: Any, seed: int | None) -> Self:
        twin = object.__new__(type(self))
        twin._start(self.config, self._settings, state, seed)
        return twin

    def copy(self, seed: int | None) -> Self:
        return self._twin(self._borrow_state(), seed)

    def restarted(self, seed: int) -> Self:
        return self._twin(_NULL, seed)

    def update(self, config: Config) -> None:
        # Held before the core switches, so that an interrupt cannot free what the core points to.
        self._incoming = settings = PackedSettings(config, self._settings)
        if lib.ps_chain_update(self.pointer, settings.pointer, not config.has_same_picker(self.config)):
            raise out_of_memory()
        self._use(config, settings)

    def history(self) -> list[int]:
        state = self._borrow_state()
        return list(ffi.unpack(state.tokens, state.length))

    def length(self) -> int:
        return int(lib.ps_chain_length(self.pointer))

    def accept(self, tokens: NDArray[np.int32], generated: bool) -> None:
        if lib.ps_chain_accept(self.pointer, ffi.from_buffer("int32_t[]", tokens), len(tokens), generated):
            raise out_of_memory()

    def rewind(self, count: int) -> None:
        lib.ps_chain_rewind(self.pointer, count)

    def sample(self, row: Row, mask: Mask | None, u: float | None, accept: bool) -> int:
        logits, width, dtype = row
        scratch, packed = this_thread.scratch, _NULL if mask is None else [mask_fields(mask)]
        token: int = _ps_sample(self.pointer, scratch, logits, width, dtype, packed, -1.0 if u is None else u, accept)
        if token < 0:
            raise last_error(scratch, width)
        return token

    def decide(self, row: Row, mask: Mask | None, request: Request) -> Decision:
        draws = Draws([self.pointer], (*row, 0), [mask] if mask else [], request)
        if failure := draws.decide_rows():
            raise failure[1]
        return draws

    def _inspect(self, function: Any, row: Row, mask: Mask | None, *arguments: Any) -> None:
        scratch = this_thread.scratch
        packed = _NULL if mask is None else ffi.new("ps_mask *", mask_fields(mask))
        if function(self.pointer, scratch, ffi.new("ps_row *", (*row, packed)), *arguments):
            raise last_error(scratch, row[1])

    def survivors(self, row: Row, mask: Mask | None, ranked: bool) -> tuple[Ids, Floats]:
        left = ffi.new("ps_survivors *")
        self._inspect(lib.ps_survive, row, mask, ranked, left)
        with reserved_scratch():
            ids, logits = view(left.ids, left.count, np.int32), view(left.logits, left.count, np.float64)
            return ids.astype(np.int64), logits.copy()

    def explain(self, row: Row, mask: Mask | None, top: int) -> list[Report]:
        count = len(self.config.stages) + 1
        leaders = Leaders(count, top)
        reports = ffi.new("ps_report[]", [{"leaders": leaders.room(i)} for i in range(count)])
        self._inspect(lib.ps_explain, row, mask, reports)
        return [
            Report(r.tokens_left, r.entropy, r.mass_kept, *leaders.read(i, r.leaders)) for i, r in enumerate(reports)
        ]
