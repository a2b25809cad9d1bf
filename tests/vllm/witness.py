"""A logits processor that runs before ours, and writes down every row that each rank sees."""

import os
import pickle
from pathlib import Path
from typing import NamedTuple

import numpy as np
from vllm.utils.gpu_sync_debug import gpu_sync_allowed
from vllm.v1.worker.gpu.sample.logits_processor import LogitsProcessor

FOLDER = "PYSAMPLE_TEST_WITNESS"


class Seen(NamedTuple):
    label: str  # the request's, from its extra arguments
    tokens: tuple[int, ...]  # those that the row follows, guesses included
    logits: np.ndarray
    guesses: int
    thrown_away: bool
    resumed: bool


class Witness(LogitsProcessor):
    """A request may also ask for a row of NaN after so many tokens, as from a model that overflows."""

    def __init__(self, vllm_config, req_states):
        self.states, self.arguments = req_states, {}
        self.file = Path(os.environ[FOLDER], str(os.getpid()))

    def add_request(self, req_idx, sampling_params):
        self.arguments[req_idx] = sampling_params.extra_args or {}
        return True

    def apply(self, logits, ctx):
        with gpu_sync_allowed():
            return self._write_down(logits, ctx)

    def _write_down(self, logits, ctx):
        seen = []
        for row, slot in enumerate(ctx.expanded_idx_mapping.tolist()):
            guesses, length = int(ctx.expanded_local_pos[row]), int(ctx.pos[row]) + 1
            prompt, prefill = self.states.prompt_len.np[slot], self.states.prefill_len.np[slot]
            tokens = self.states.all_token_ids.gpu[slot, : length - guesses].tolist()
            tokens += ctx.input_ids[row + 1 - guesses : row + 1].tolist()
            if self.arguments[slot].get("nan_after") == length - prompt:
                logits[row] = np.nan
            label, copy = self.arguments[slot].get("label"), logits[row].numpy(force=True).copy()
            seen.append(Seen(label, tuple(tokens), copy, guesses, length < prefill, prefill > prompt))
        with self.file.open("ab") as file:
            pickle.dump(seen, file)
        return logits


def read(folder):
    """The rows of each rank that samples."""
    ranks = []
    for path in Path(folder).iterdir():
        ranks.append([])
        with path.open("rb") as file:
            while file.peek(1):
                ranks[-1] += pickle.load(file)
    return ranks
