"""Beam search over any model, with the scoring and stopping rules of transformers."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pysample.batch import sample_batch_logprobs
from pysample.chain import SamplerChain


@dataclass(frozen=True)
class Hypothesis:
    """One result of `beam_search`."""

    tokens: list[int]  # without the prompt, with the end token if there is one
    score: float  # logprob / len(tokens) ** length_penalty
    logprob: float
    ended: bool  # by an end token, rather than by max_new_tokens


class _Extension(NamedTuple):
    logprob: float  # of the whole sequence
    parent: int
    token: int


def beam_search(
    step: Callable[[NDArray[np.int64], NDArray[np.int64]], Any],
    prompt: ArrayLike = (),
    *,
    max_new_tokens: int,
    num_beams: int = 4,
    num_return_sequences: int = 1,
    eos_token_ids: int | Iterable[int] | None = None,
    length_penalty: float = 1.0,
    early_stopping: bool | Literal["never"] = False,
) -> list[Hypothesis]:
    """Return up to `num_return_sequences` continuations of `prompt`, best first.

    `step(sequences, parents)` returns the next token's logits, a row for each live sequence. `sequences` include the
    prompt. `parents[i]` is the row of the previous call that row `i` extends, for reordering a cache. The first call
    has the prompt alone.

    Once `num_beams` sequences have ended, `early_stopping=True` stops at once, `False` when no live one scores better
    at its present length, and `"never"` when none could at any length.
    """
    _check_options(max_new_tokens, num_beams, num_return_sequences, length_penalty, early_stopping)
    sequences = _token_ids("prompt", prompt)[np.newaxis]
    end_tokens = set(_token_ids("eos_token_ids", eos_token_ids).tolist())
    chains = [SamplerChain() for _ in range(num_beams)]
    start = sequences.shape[1]
    live = [_Extension(0.0, 0, -1)]
    finished: list[Hypothesis] = []

    for length in range(1, max_new_tokens + 1):
        parents = np.array([beam.parent for beam in live], np.int64)
        # Even if every end token leads a row, this many of its tokens are enough to fill the beams.
        ranked = _rank_extensions(live, step(sequences.copy(), parents), chains, num_beams + len(end_tokens))
        for logprob, parent, token in ranked[:num_beams]:
            if token in end_tokens or length == max_new_tokens:
                tokens = [*sequences[parent, start:].tolist(), token]
                finished.append(Hypothesis(tokens, logprob / length**length_penalty, logprob, token in end_tokens))
        finished = sorted(finished, key=lambda hypothesis: -hypothesis.score)[:num_beams]

        live = [beam for beam in ranked if beam.token not in end_tokens][:num_beams]
        if not live:
            break
        if len(finished) == num_beams:
            best_length = max_new_tokens if early_stopping == "never" and length_penalty > 0 else length
            if early_stopping is True or live[0].logprob / best_length**length_penalty <= finished[-1].score:
                break
        sequences = np.column_stack([sequences[[beam.parent for beam in live]], [beam.token for beam in live]])
    return finished[:num_return_sequences]


def _rank_extensions(live: list[_Extension], logits: Any, chains: list[SamplerChain], top: int) -> list[_Extension]:
    """Extend each beam by its `top` likeliest tokens. The chains have no stage on, and their draws go unused."""
    rows = sample_batch_logprobs(chains[: len(live)], logits, top=top)
    extensions = [
        _Extension(beam.logprob + logprob, parent, token)
        for parent, (beam, row) in enumerate(zip(live, rows, strict=True))
        for token, logprob in zip(row.top_ids.tolist(), row.top_logprobs.tolist(), strict=True)
    ]
    return sorted(extensions, key=lambda extension: -extension.logprob)


def _token_ids(name: str, ids: Any) -> NDArray[np.int64]:
    array = np.asarray([] if ids is None else sorted(ids) if isinstance(ids, set | frozenset) else ids)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"{name} takes integer token ids, not {ids!r}.")
    if math.prod(array.shape[:-1]) != 1:
        raise ValueError(f"{name} takes one sequence of token ids, not an array of shape {array.shape}.")
    if (array < 0).any():
        raise ValueError(f"{name} holds the negative token id {array.min()}.")
    return array.astype(np.int64).reshape(-1)


def _check_options(
    max_new_tokens: int, num_beams: int, num_return_sequences: int, length_penalty: float, early_stopping: object
) -> None:
    counts = {"max_new_tokens": max_new_tokens, "num_beams": num_beams, "num_return_sequences": num_return_sequences}
    for name, count in counts.items():
        if not isinstance(count, int | np.integer):
            raise TypeError(f"{name} must be an integer, not {count!r}.")
        if count < 1:
            raise ValueError(f"{name} must be at least 1, not {count}.")
    if num_return_sequences > num_beams:
        raise ValueError(f"num_return_sequences={num_return_sequences} is more than num_beams={num_beams}.")
    if not math.isfinite(length_penalty):
        raise ValueError(f"length_penalty must be finite, not {length_penalty}.")
    if not isinstance(early_stopping, bool) and early_stopping != "never":
        raise ValueError(f"early_stopping must be True, False or 'never', not {early_stopping!r}.")
