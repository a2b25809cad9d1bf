"""One draw for each row of a batch, each from its own chain. Either every chain moves, or none does."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pysample import errors
from pysample.chain import SamplerChain
from pysample.core import lib
from pysample.engines.base import Request, Step
from pysample.engines.native.engine import draw_together
from pysample.inputs import values
from pysample.inputs.arrays import as_array
from pysample.inputs.logits import MAX_WIDTH, Rows, read_rows
from pysample.inputs.masks import Mask, read_mask
from pysample.results import Logprobs
from pysample.rules import Constraint
from pysample.state.gate import locked
from pysample.state.sampler import Sampler, masked_by

_sample_directly = lib.py_sample_batch


def _samplers_of(chains: tuple[SamplerChain, ...]) -> list[Sampler]:
    rows: dict[Sampler, int] = {}
    for row, chain in enumerate(chains):
        if not isinstance(chain, SamplerChain):
            raise errors.in_row(TypeError(f"chains must hold SamplerChains, not {type(chain).__name__}."), row)
        if (first := rows.setdefault(chain._sampler, row)) != row:
            advice = "For several texts from the same settings, use chain.spawn(n)."
            raise errors.in_row(ValueError(f"The chain of row {first} is listed twice. {advice}"), row)
    return list(rows)


def _one_for_each_row(name: str, masks: Any, height: int) -> Any:
    if masks is None:
        return [None] * height
    masks = list(masks) if isinstance(masks, Sequence | Iterator) else np.atleast_1d(as_array(masks))
    if len(masks) != height:
        raise ValueError(f"{name} needs a mask or None for each of the {height} rows, but has length {len(masks)}.")
    return masks


def _read_masks(samplers: list[Sampler], width: int, **given: Any) -> list[Mask | None]:
    if all(masks is None for masks in given.values()):
        return [None] * len(samplers)
    allow, bitmask, deny = (_one_for_each_row(name, masks, len(samplers)) for name, masks in given.items())
    masks = []
    for row, sampler in enumerate(samplers):
        try:
            masks.append(read_mask(allow[row], bitmask[row], deny[row], width, sampler.engine.config.vocab_size))
        except (TypeError, ValueError) as error:
            raise errors.in_row(error, row) from None
    return masks


def _constraints(samplers: list[Sampler], width: int, threads: int) -> list[Constraint | None]:
    """Grammars work without the GIL, so they share the batch's threads."""
    found: list[Any] = [None] * len(samplers)
    waiting = [row for row, sampler in enumerate(samplers) if sampler.rules]
    if not waiting:
        return found
    rows = iter(waiting)

    def work() -> None:
        for row in rows:
            try:
                found[row] = samplers[row].constraint()
            except Exception as error:
                found[row] = error

    lib.py_run_together(work, len(waiting), width, threads)
    for row in waiting:
        if isinstance(found[row], Exception):
            raise errors.in_row(found[row], row)
        # Nothing, if something worse than an error ended another thread's work. It is met again here.
        found[row] = found[row] or samplers[row].constraint()
    return found


def _draw_in_turn(
    samplers: list[Sampler], rows: Rows, masks: list[Mask | None], request: Request, undo: list[Step]
) -> list[Any]:
    """For rows that run Python, which gains nothing from threads. Gives what `draw_together` does."""
    drawn = []
    for row, sampler in enumerate(samplers):
        undo += sampler.undoing()
        try:
            drawn.append(sampler.engine.draw(rows[row], masks[row], request))
        except Exception as error:
            errors.in_row(error, row)
            raise
    return drawn if request.top >= 0 else [np.array(drawn, np.int64).ravel()]


def _draw(
    samplers: list[Sampler], rows: Rows, masks: list[Mask | None], request: Request, threads: int, undo: list[Step]
) -> list[Any]:
    constraints = _constraints(samplers, rows.shape[1], threads)
    for row, constraint in enumerate(constraints):
        try:
            masks[row] = masked_by(constraint, masks[row], rows.shape[1])
        except ValueError as error:
            raise errors.in_row(error, row) from None
    engines = [sampler.engine for sampler in samplers]
    if all(engine.direct for engine in engines):
        out = draw_together(engines, rows, masks, request, threads)
    else:
        out = _draw_in_turn(samplers, rows, masks, request, undo)
    tokens = out[0].tolist() if request.top < 0 else [drawn[0] for drawn in out]
    for sampler, constraint, token in zip(samplers, constraints, tokens, strict=True):
        sampler.reopen(constraint, token)
    return out


def _sample(
    chains: Iterable[SamplerChain], logits: Any, allow: Any, bitmask: Any, deny: Any, threads: Any, top: int, raw: bool
) -> list[Any]:
    chains = tuple(chains)
    threads = 0 if threads is None else min(values.whole("threads", threads, 1), MAX_WIDTH)
    out: list[Any] = []
    if allow is None is deny and not _sample_directly(chains, logits, bitmask, threads, top, raw, out):
        return out
    if not chains and len(logits) == 0:
        return [np.empty(0, np.int64)] if top < 0 else []
    samplers, rows = _samplers_of(chains), read_rows(logits, len(chains))
    masks = _read_masks(samplers, rows.shape[1], allow=allow, bitmask=bitmask, deny=deny)
    undo: list[Step] = []
    gates = tuple(sampler.gate.address for sampler in samplers)
    return locked(gates, _draw, (samplers, rows, masks, Request(top=top, raw=raw), threads, undo), undo)


def sample_batch(
    chains: Iterable[SamplerChain],
    logits: Any,
    *,
    allow: Any = None,
    bitmask: Any = None,
    deny: Any = None,
    threads: int | None = None,
) -> NDArray[np.int64]:
    """The tokens that `chains[i].sample(logits[i])` would give.

    Masks are per row, None for none. `threads` caps the threads used; by default, the cores available. An error that
    one row caused has its number as `.row`.
    """
    tokens: NDArray[np.int64] = _sample(chains, logits, allow, bitmask, deny, threads, -1, False)[0]
    return tokens


def sample_batch_logprobs(
    chains: Iterable[SamplerChain],
    logits: Any,
    top: int = 0,
    raw: bool = False,
    *,
    allow: Any = None,
    bitmask: Any = None,
    deny: Any = None,
    threads: int | None = None,
) -> list[Logprobs]:
    """Like `sample_batch`, with what `sample_logprobs` gives for each row."""
    top = min(values.whole("top", top), MAX_WIDTH)
    return [Logprobs(*drawn) for drawn in _sample(chains, logits, allow, bitmask, deny, threads, top, bool(raw))]
