"""Settings and state as the core's structs, and its arrays as NumPy's."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pysample.core import ffi, lib
from pysample.engines.base import State
from pysample.settings import SETTINGS
from pysample.settings.config import Config
from pysample.settings.infill import Infill
from pysample.settings.stages import Stage
from pysample.text.breakers import SharedSequences

_CALL_STAGE = ffi.addressof(lib, "py_call_stage")
_BEYOND_ANY_LENGTH: int = lib.PS_MAX_HISTORY


def _pack_ids(ids: Sequence[int]) -> tuple[Any, ...]:
    return ffi.new("int32_t[]", ids), len(ids)


def _pack_sequences(sequences: Sequence[Sequence[int]]) -> tuple[Any, ...]:
    lengths = list(map(len, sequences))
    ids = ffi.new("int32_t[]", list(itertools.chain.from_iterable(sequences)))
    return ids, ffi.new("int32_t[]", [0, *itertools.accumulate(lengths)]), len(lengths), max(lengths)


def _pack_shared_sequences(sequences: Sequence[Sequence[int]]) -> tuple[Any, ...]:
    """What text stands for runs to thousands of sequences, and is the same for request after request."""
    if not isinstance(sequences, SharedSequences):
        return _pack_sequences(sequences)
    packed: tuple[Any, ...] = sequences.packed or _pack_sequences(sequences)
    sequences.packed = packed
    return packed


def _pack_biases(biases: dict[int, float]) -> tuple[Any, ...]:
    return _pack_ids(list(biases)), ffi.new("double[]", list(biases.values()))


def _settings_held_as(c_type: str) -> list[str]:
    """A field of `ps_settings` takes the setting of its name, in the way that its type says."""
    fields = ffi.typeof("ps_settings").fields
    return [name for name, field in fields if name in SETTINGS and field.type is ffi.typeof(c_type)]


_REALS, _WHOLES = _settings_held_as("double"), _settings_held_as("int32_t")
_LIST_PACKERS: dict[str, Callable[[Any], tuple[Any, ...]]] = {
    "logit_bias": _pack_biases,
    **dict.fromkeys(_settings_held_as("ps_ids"), _pack_ids),
    **dict.fromkeys(_settings_held_as("ps_sequences"), _pack_shared_sequences),
}


def _pack_stage(stage: Stage) -> Any:
    if isinstance(stage, str):
        return getattr(lib, f"PS_{stage.upper()}")
    return lib.PS_INFILL if isinstance(stage, Infill) else lib.PS_USER_STAGE


class PackedSettings:
    """A `ps_settings`, and the arrays that it points into. Lists that `earlier` also has are not packed again."""

    def __init__(self, config: Config, earlier: "PackedSettings | None" = None) -> None:
        values = vars(config.values)
        self._stages = ffi.new("ps_stage[]", list(map(_pack_stage, config.stages)))
        fields = {name: values[name] for name in _REALS if values[name] is not None}
        for name in _WHOLES:  # only a window can be negative, and that means all
            fields[name] = values[name] if 0 <= values[name] < _BEYOND_ANY_LENGTH else _BEYOND_ANY_LENGTH
        fields |= {
            "stages": self._stages,
            "stage_count": len(config.stages),
            "vocab_size": min(config.vocab_size or lib.PS_MAX_WIDTH, lib.PS_MAX_WIDTH),
            "min_keep": max(1, fields["min_keep"]),
            "infill_end": next((stage.end for stage in config.stages if isinstance(stage, Infill)), -1),
            "count_output_only": values["penalty_scope"] == "output",
            "user_stage": _CALL_STAGE,
        }
        self._lists: dict[str, tuple[Any, tuple[Any, ...]]] = {}
        for name, pack in _LIST_PACKERS.items():
            if value := values[name]:
                source, packed = earlier._lists.get(name, (None, ())) if earlier else (None, ())
                fields[name] = packed if source is value else pack(value)
                self._lists[name] = value, fields[name]
        if "logit_bias" in fields:
            fields["bias_ids"], fields["biases"] = fields.pop("logit_bias")
        self.pointer = ffi.new("ps_settings *", fields)


def pack_state(state: State) -> tuple[Any, list[Any]]:
    """A `ps_state`, and the arrays that must outlive it."""
    arrays = [
        ffi.new("int32_t[]", state.history),
        ffi.new("uint8_t[]", state.generated),
        ffi.new("ps_learned[]", state.learned) if state.learned else ffi.NULL,
    ]
    return ffi.new("ps_state *", (state.draw_words, state.coin_words, len(state.history), *arrays)), arrays


def unpack_state(state: Any) -> State:
    learned = view(state.learned, 2 * (state.length + 1), np.float64).reshape(-1, 2).tolist() if state.learned else []
    history, generated = ffi.unpack(state.tokens, state.length), ffi.unpack(state.generated, state.length)
    return State(list(state.draw_words), list(state.coin_words), history, generated, learned)


def view(pointer: Any, count: int, dtype: DTypeLike) -> NDArray[Any]:
    """The core's memory, not a copy."""
    return np.frombuffer(ffi.buffer(pointer, count * np.dtype(dtype).itemsize), dtype)


class Leaders:
    """Room for several lists of the likeliest tokens, which the core fills."""

    def __init__(self, lists: int, top: int) -> None:
        self._top = top
        self._ids, self._logprobs = np.empty((lists, top), np.int32), np.empty((lists, top))
        self._pointers = ffi.from_buffer("int32_t[]", self._ids), ffi.from_buffer("double[]", self._logprobs)

    def room(self, index: int) -> tuple[int, Any, Any]:
        """The fields of a `ps_leaders`."""
        return self._top, self._pointers[0] + index * self._top, self._pointers[1] + index * self._top

    def read(self, index: int, filled: Any) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        return self._ids[index, : filled.count].astype(np.int64), self._logprobs[index, : filled.count]
