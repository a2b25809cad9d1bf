"""A llama-cpp-python `Llama` for `pysample.generate`."""

import ctypes
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pysample.extras import require
from pysample.integrations.model_functions.base import CachedModel

llama_cpp = require("llama_cpp", "llama-cpp")

_SEQUENCE = 0  # the one that Llama uses
_RECURRENT_PART = llama_cpp.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY


def model_function(llm: Any) -> CachedModel:
    """The function that `pysample.generate` calls. It shares `llm`'s cache, and needs no `logits_all`."""
    if not isinstance(llm, llama_cpp.Llama):
        raise TypeError(f"llm must be a llama_cpp.Llama, not {type(llm).__name__}.")
    if llm.context_params.embeddings or llama_cpp.llama_model_has_encoder(llm.model):
        raise ValueError("llm must be a decoder-only model, loaded without embedding=True.")
    return _LlamaModel(llm)


class _LlamaModel(CachedModel):
    def __init__(self, llm: Any) -> None:
        super().__init__(llm.n_vocab(), min(llm.n_ctx(), len(llm.input_ids)))
        self._llm = llm
        self._window = llama_cpp.llama_model_n_swa(llm.model)
        self._is_recurrent = llama_cpp.llama_model_is_recurrent(llm.model) or llama_cpp.llama_model_is_hybrid(llm.model)
        self._checkpoint: tuple[int, Any] | None = None  # a length, and the recurrent layers' state at that length
        self._left_in_llm = b""

    def __call__(self, tokens: Sequence[int], n: int) -> Any:
        llm = self._llm
        if llm.ctx is None:
            raise ValueError("The Llama has been closed.")
        if (ids := llm.input_ids[: llm.n_tokens]).tobytes() != self._left_in_llm:  # someone else has used it
            self._hold(ids.tolist())
            self._checkpoint, self._left_in_llm = None, ids.tobytes()
        logits = super().__call__(tokens, n)
        llm.n_tokens = len(tokens)
        if under_chain := getattr(llm, "_pysample", None):  # set_chain takes what eval has not read for an image
            under_chain.prompt_text.evaluated(0, len(tokens))
        self._left_in_llm = llm.input_ids[: llm.n_tokens].tobytes()
        return logits

    def _trim(self, length: int, wanted: int) -> int:
        self._llm.n_tokens = 0  # until the call has succeeded, so that Llama trusts the cache no more than we do
        memory = llama_cpp.llama_get_memory(self._llm.ctx)
        if self._checkpoint and self._checkpoint[0] > wanted:
            self._checkpoint = None
        if self._checkpoint and wanted < length:
            wanted, state = self._checkpoint
            if not llama_cpp.llama_state_seq_set_data_ext(self._llm.ctx, state, len(state), _SEQUENCE, _RECURRENT_PART):
                wanted = 0
        if wanted and llama_cpp.llama_memory_seq_rm(memory, _SEQUENCE, wanted, -1) and self._can_go_on(memory, wanted):
            return wanted
        llama_cpp.llama_memory_clear(memory, False)
        self._checkpoint = None
        return 0

    def _can_go_on(self, memory: Any, length: int) -> bool:
        """A sliding window's cache lets itself be cut even where it has dropped tokens that are then needed again."""
        if llama_cpp.llama_memory_seq_pos_max(memory, _SEQUENCE) != length - 1:
            return False
        if not self._window or self._is_recurrent:  # a checkpoint holds the window too
            return True
        return bool(llama_cpp.llama_memory_seq_pos_min(memory, _SEQUENCE) <= max(0, length - self._window + 1))

    def _read(self, tokens: list[int], start: int, n: int) -> NDArray[np.float32]:
        # A recurrent state cannot be cut. It is saved after the prompt, and before guesses, to be read on from there.
        if self._is_recurrent and (n > 1 or not self._checkpoint) and (length := len(tokens) - n):
            self._decode(tokens[start:length], start, 0)
            size = llama_cpp.llama_state_seq_get_size_ext(self._llm.ctx, _SEQUENCE, _RECURRENT_PART)
            state = (ctypes.c_uint8 * size)()
            llama_cpp.llama_state_seq_get_data_ext(self._llm.ctx, state, size, _SEQUENCE, _RECURRENT_PART)
            self._checkpoint, start = (length, state), length
        return self._decode(tokens[start:], start, n)

    def _decode(self, new: list[int], start: int, n: int) -> NDArray[np.float32]:
        """Llama.eval gives the logits of one token or of all, and each row costs a pass through the output layer."""
        llm, end = self._llm, start + len(new)
        llm.input_ids[start:end] = new
        first_row = start if llm._logits_all else end - n  # Llama's own logprobs need the scores of a cached prompt
        rows = llm.scores[start:end] if llm._logits_all else np.empty((n, self._n_vocab), np.float32)
        for first in range(start, end, llm.n_batch):
            places = range(first, min(first + llm.n_batch, end))
            ids = (llama_cpp.llama_token * len(places))(*new[first - start : places.stop - start])
            batch = llama_cpp.llama_batch_get_one(ids, len(ids))
            batch.logits = (ctypes.c_int8 * len(ids))(*[place >= first_row for place in places])
            if status := llama_cpp.llama_decode(llm.ctx, batch):
                raise RuntimeError(f"llama.cpp could not decode: llama_decode returned {status}.")
            if places.stop > first_row:
                filled = rows[max(0, first - first_row) : places.stop - first_row]
                ctypes.memmove(filled.ctypes.data, llama_cpp.llama_get_logits(llm.ctx), filled.nbytes)
        return rows[len(rows) - n :].copy() if llm._logits_all else rows
