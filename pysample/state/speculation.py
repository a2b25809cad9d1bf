"""Checking a draft's guesses. The caller holds the lock."""

import math
from collections.abc import Callable, Sequence
from itertools import count

import numpy as np

from pysample.engines.base import PLAIN, Drawn, Request, Step
from pysample.inputs.logits import Row, Rows
from pysample.results import Distribution, draw
from pysample.state.sampler import Sampler

# After this many misses, p and q are so alike that writing out their difference is the quicker way to draw from it.
_TRIALS = 24


def _while_guessed(sampler: Sampler, guesses: Sequence[int], token_at: Callable[[int], int]) -> list[int]:
    ends, tokens = sampler.engine.config.values.eos_token_ids, [token_at(0)]
    for guess in guesses:
        if tokens[-1] != guess or guess in ends:
            break
        tokens.append(token_at(len(tokens)))
    return tokens


def verify(sampler: Sampler, rows: Rows, guesses: Sequence[int], undo: list[Step]) -> list[int]:
    undo += sampler.undoing()
    return _while_guessed(sampler, guesses, lambda position: sampler.draw(rows[position], None, PLAIN)[0])


def verify_proposed(
    sampler: Sampler, rows: Rows, guesses: Sequence[int], proposed: Sequence[Distribution], undo: list[Step]
) -> list[int]:
    undo += sampler.undoing()
    streams, places = sampler.streams, count(sampler.streams.verified)

    def uniform() -> float:
        return streams.uniform(next(places))

    def token_at(position: int) -> int:
        # XTC's coin too must not be the draft's, and is tossed once however often the row is looked at.
        target = _Target(sampler, rows[position], uniform() if sampler.engine.config.values.xtc_probability else -1.0)
        if position == len(guesses):
            return target.draw(uniform())
        guess, draft = guesses[position], proposed[position]
        if not (q := draft.chance(guess)):
            raise ValueError(f"Guess {position}, token {guess}, was not drawn from its distribution in proposed.")
        is_kept = uniform() * q < target.chance(guess)
        return target.record(guess if is_kept else target.draw_beyond(draft, guess, uniform))

    tokens = _while_guessed(sampler, guesses, token_at)
    sampler.streams = streams._replace(verified=next(places))
    return tokens


class _Target:
    """The chain's own distribution at one position, p."""

    def __init__(self, sampler: Sampler, row: Row, coin: float) -> None:
        self._engine, self._row, self._mask, self._coin = sampler.engine, row, sampler.ruled(row, None), coin

    def _peek(self, u: float, token: int, top: int = 0) -> Drawn:
        return self._engine.draw(self._row, self._mask, Request(u, False, top, False, token, self._coin))

    def chance(self, token: int) -> float:
        return math.exp(self._peek(-1.0, token)[1]) if token < len(self._row) else 0.0

    def draw(self, u: float) -> int:
        token: int = self._engine.draw(self._row, self._mask, Request(u, coin=self._coin))[0]
        return token

    def record(self, token: int) -> int:
        if self._engine.config.picker:  # it learns from the row
            self._engine.draw(self._row, self._mask, Request(token=token, coin=self._coin))
        else:
            self._engine.accept(np.array([token], np.int32), generated=True)
        return token

    def draw_beyond(self, draft: Distribution, rejected: int, uniform: Callable[[], float]) -> int:
        """A token from max(0, p - q): one from p is kept with probability 1 - q / p.

        Guesses are rejected as often as these trials succeed, so a position takes one trial on average.
        """
        for _ in range(_TRIALS):
            token, logprob, _, _ = self._peek(uniform(), -1)
            if token != rejected and uniform() * math.exp(logprob) >= draft.chance(token):
                return int(token)
        _, _, ids, logprobs = self._peek(0.0, -1, top=len(self._row))
        p_all, q_all = np.exp(logprobs), np.append(draft.dense(), 0)[np.minimum(ids, draft.width)]
        excess = np.where(ids == rejected, 0, np.maximum(p_all - q_all, 0))
        return int(ids[draw(excess if excess.any() else p_all, uniform())])  # none, if only rounding rejected it
