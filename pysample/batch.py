"""One draw for each row of a batch, each from its own chain. Either every chain moves, or none does."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pysample import errors
from pysample.chain import SamplerChain
from pysample.engines.base import Decision, Request
from pysample.engines.native.draws import Draws
from pysample.inputs import values
from pysample.inputs.arrays import as_array
from pysample.inputs.logits import Rows, read_rows
from pysample.inputs.masks import Mask, read_mask
from pysample.results import Logprobs

_TOKENS_ONLY = Request()


def _locks_in_order(chains: list[SamplerChain]) -> list[Any]:
    """Every batch takes its locks in the same order, so that two of them cannot wait for each other."""
    locks = [chain._lock for chain in chains if isinstance(chain, SamplerChain)]
    if len(set(locks)) < len(chains):
        for row, chain in enumerate(chains):
            if not isinstance(chain, SamplerChain):
                raise errors.in_row(TypeError(f"chains must hold SamplerChains, not {type(chain).__name__}."), row)
        row = next(row for row, lock in enumerate(locks) if locks.index(lock) < row)
        first = locks.index(locks[row])
        raise errors.in_row(ValueError(f"The chain of row {first} is listed twice. Give each row a copy()."), row)
    locks.sort(key=id)
    return locks


def _one_for_each_row(name: str, masks: Any, height: int) -> Any:
    if masks is None:
        return [None] * height
    masks = list(masks) if isinstance(masks, Sequence | Iterator) else np.atleast_1d(as_array(masks))
    if len(masks) != height:
        raise ValueError(f"{name} needs a mask or None for each of the {height} rows, but has length {len(masks)}.")
    return masks


def _read_masks(chains: list[SamplerChain], allow: Any, bitmask: Any, width: int) -> list[Mask | None]:
    allow, bitmask = _one_for_each_row("allow", allow, len(chains)), _one_for_each_row("bitmask", bitmask, len(chains))
    masks = []
    for row, chain in enumerate(chains):
        try:
            masks.append(read_mask(allow[row], bitmask[row], width, chain._engine.config.vocab_size))
        except (TypeError, ValueError) as error:
            raise errors.in_row(error, row) from None
    return masks


class _OneByOne:
    """For rows that run Python: it gains nothing from threads, and a user's stage may need its chain's lock."""

    def __init__(self, chains: list[SamplerChain], rows: Rows, masks: list[Mask | None], request: Request) -> None:
        pointer, width, dtype, stride = rows
        engines = [chain._engine for chain in chains]
        self._decisions = []
        try:
            # A stage may not change any chain of the batch: the earlier rows' draws are decided but not committed.
            for engine in engines:
                engine.user_stages.running = True
            for row, engine in enumerate(engines):
                logits, mask = (pointer + row * stride, width, dtype), masks[row] if masks else None
                self._decisions.append(engine.decide(logits, mask, request))
        except Exception as error:
            errors.in_row(error, len(self._decisions))
            raise
        finally:
            for engine in engines:
                engine.user_stages.running = False

    def logprobs(self) -> list[Logprobs]:
        return [result for decision in self._decisions for result in decision.logprobs()]

    def commit(self, accept: bool) -> NDArray[np.int64]:
        return np.concatenate([decision.commit(accept) for decision in self._decisions])


def _sample(
    chains: Iterable[SamplerChain], logits: Any, allow: Any, bitmask: Any, threads: int | None, request: Request
) -> tuple[NDArray[np.int64], list[Logprobs]]:
    chains = list(chains)
    threads = threads if threads is None else values.whole("threads", threads, 1)
    if not chains and len(logits) == 0:
        return np.empty(0, np.int64), []
    locks, rows = _locks_in_order(chains), read_rows(logits, len(chains))
    masks = [] if allow is None and bitmask is None else _read_masks(chains, allow, bitmask, rows[1])

    held = 0
    try:
        for lock in locks:
            lock.acquire()
            held += 1
        decision: Decision
        pointers = [chain._idle_engine().batch_pointer for chain in chains]
        if all(pointers):
            decision = Draws(pointers, rows, masks, request)
            decision.decide_all(threads)
        else:
            decision = _OneByOne(chains, rows, masks, request)
        logprobs = [] if request is _TOKENS_ONLY else decision.logprobs()
        return decision.commit(True), logprobs
    finally:
        for lock in locks[:held]:
            lock.release()


def sample_batch(
    chains: Iterable[SamplerChain], logits: Any, *, allow: Any = None, bitmask: Any = None, threads: int | None = None
) -> NDArray[np.int64]:
    """The tokens that `chains[i].sample(logits[i])` would give.

    Masks are per row, None for none. `threads` caps the threads used; by default, the cores available. An error that
    one row caused has its number as `.row`.
    """
    return _sample(chains, logits, allow, bitmask, threads, _TOKENS_ONLY)[0]


def sample_batch_logprobs(
    chains: Iterable[SamplerChain],
    logits: Any,
    top: int = 0,
    raw: bool = False,
    *,
    allow: Any = None,
    bitmask: Any = None,
    threads: int | None = None,
) -> list[Logprobs]:
    """Like `sample_batch`, with what `sample_logprobs` gives for each row."""
    return _sample(chains, logits, allow, bitmask, threads, Request(top=values.whole("top", top), raw=bool(raw)))[1]
