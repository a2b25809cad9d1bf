"""Deciding a draw for each of several rows, on several threads if that pays."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from pysample import errors
from pysample.core import ffi, lib
from pysample.engines.base import Ids, Request
from pysample.engines.native.packing import Leaders, mask_fields
from pysample.engines.native.scratch import last_error, this_thread
from pysample.engines.native.threads import cores, run_together
from pysample.inputs.logits import Rows
from pysample.inputs.masks import Mask
from pysample.results import Logprobs

# Waking a thread costs about as much as reading this many logits once.
_LOGITS_WORTH_A_THREAD = 500_000
_CHAINS, _DRAWS, _TOKENS = ffi.typeof("ps_chain *[]"), ffi.typeof("ps_draw[]"), ffi.typeof("int64_t[]")
_INT64, _new, _decide, _commit = np.dtype(np.int64), ffi.new, lib.ps_decide, lib.ps_commit


class Draws:
    """The core's view of one batch. It holds every array that the core reads, for as long as any thread needs them."""

    def __init__(self, chains: list[Any], rows: Rows, masks: Sequence[Mask | None], request: Request) -> None:
        self._height, self._rows, self._owners = len(chains), rows, chains
        self._chains, self._draws = _new(_CHAINS, chains), _new(_DRAWS, len(chains))
        if masks:
            self._masks = masks, _new("ps_mask[]", [mask_fields(mask or (0, rows[1], None, None)) for mask in masks])
            for row, draw in enumerate(self._draws):
                draw.mask = self._masks[1] + row
        u, token, top, raw = request
        if u is not None:
            self._draws[0].has_u, self._draws[0].u = True, u
        if token is not None:
            self._draws[0].has_token, self._draws[0].token = True, token
        if top is not None:
            self._leaders = Leaders(len(chains) * (1 + raw), min(top, rows[1]))
            for row, draw in enumerate(self._draws):
                draw.final = True, 0, self._leaders.room(row)
                if raw:
                    draw.raw = True, 0, self._leaders.room(self._height + row)

    def decide_rows(self, next_row: Any = (0,)) -> tuple[int, BaseException] | None:
        """Until none is left or one is bad. Gives that one, and its error."""
        pointer, width, dtype, stride = self._rows
        scratch = this_thread.scratch
        if _decide(self._chains, scratch, pointer, stride, width, dtype, self._draws, next_row, self._height):
            return lib.ps_scratch_fault(scratch).row, last_error(scratch, width)
        return None

    def decide_all(self, threads: int | None) -> None:
        worthwhile = self._height * self._rows[1] // _LOGITS_WORTH_A_THREAD
        threads = min(worthwhile, self._height, threads or cores()) if worthwhile > 1 else 1
        if threads > 1:
            failures = run_together([partial(self.decide_rows, _new("int32_t *"))] * threads)
            failure = min(filter(None, failures), default=None)
        else:
            failure = self.decide_rows()
        if failure:
            raise errors.in_row(failure[1], failure[0])

    def logprobs(self) -> list[Logprobs]:
        results = []
        for row, draw in enumerate(self._draws):
            final, raw = draw.final, draw.raw
            raw_fields = (raw.logprob, *self._leaders.read(self._height + row, raw.leaders)) if raw.wanted else ()
            results.append(Logprobs(draw.token, final.logprob, *self._leaders.read(row, final.leaders), *raw_fields))
        return results

    def commit(self, accept: bool) -> Ids:
        tokens = np.empty(self._height, _INT64)
        _commit(self._chains, self._draws, self._height, accept, ffi.from_buffer(_TOKENS, tokens))
        return tokens
