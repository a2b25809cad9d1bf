"""Reads a step's rows of logits on the host, and hands the tokens back to vLLM.

A token goes back as a row with one finite logit, from which vLLM's sampler can take no other.
"""

# mypy: disable-error-code="import-not-found"

from collections.abc import Iterator

import numpy as np
import torch
from vllm.utils.platform_utils import is_pin_memory_available

from pysample.core import lib

# Clearing rows costs as much as drawing from them. Threads help once the rows outgrow the cache.
_LOGITS_WORTH_THREADS = 4_000_000
_ROWS_AT_A_TIME = 16  # a thread needs the GIL in between
_TILE = 4096  # copying a tile that stays in the nearest cache is quicker than filling


def evenly_spaced(places: list[int]) -> Iterator[tuple[slice, slice]]:
    """Splits ascending places into runs that a view can hold. Gives each as a slice of the list and one of the rows."""
    start = 0
    while start < len(places):
        end = start + 1
        step = places[end] - places[start] if end < len(places) else 1
        while end < len(places) and places[end] - places[end - 1] == step:
            end += 1
        yield slice(start, end), slice(places[start], places[end - 1] + 1, step)
        start = end


class OnDevice:
    """The `wanted` rows leave the device in one copy. `place` says where each of them lies in `host`."""

    def __init__(self, logits: torch.Tensor, wanted: list[int]) -> None:
        self._logits = logits
        if len(wanted) < len(logits):
            logits = logits.index_select(0, torch.tensor(wanted, device=logits.device))
        # Torch keeps pinned memory for reuse, so this allocates only when the batch has grown.
        host = torch.empty(logits.shape, dtype=logits.dtype, device="cpu", pin_memory=is_pin_memory_available())
        self.host = host.copy_(logits).numpy()
        self.place = {row: place for place, row in enumerate(wanted)}

    def leave_only(self, tokens: dict[int, int]) -> None:
        rows, columns = torch.tensor([list(tokens), list(tokens.values())], device=self._logits.device)
        self._logits.index_fill_(0, rows, -torch.inf)
        self._logits[rows, columns] = 0.0


class OnCpu:
    """The same for rows that can be read in place."""

    def __init__(self, logits: torch.Tensor, threads: int | None) -> None:
        self.host, self._threads = logits.numpy(), threads
        self.place = range(len(logits))

    def leave_only(self, tokens: dict[int, int]) -> None:
        width, nothing = self.host.shape[1], np.full(_TILE, -np.inf, self.host.dtype)
        tiles, rest = divmod(width, _TILE)
        runs = [self.host[span] for _, span in evenly_spaced(sorted(tokens))]
        parts = iter([run[at : at + _ROWS_AT_A_TIME] for run in runs for at in range(0, len(run), _ROWS_AT_A_TIME)])

        def clear() -> None:
            for part in parts:
                part[:, rest:].reshape(len(part), tiles, _TILE)[:] = nothing
                part[:, :rest] = nothing[:rest]

        threads = 1 if len(tokens) * width < _LOGITS_WORTH_THREADS else self._threads or 0  # 0: every core
        lib.py_run_together(clear, len(tokens), width, threads)
        self.host[list(tokens), list(tokens.values())] = 0.0
