"""A chain in NumPy."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from pysample import errors
from pysample.engines import base
from pysample.engines.base import Drawn, Engine, Floats, Ids, Report, Request, State
from pysample.engines.reference import pickers
from pysample.engines.reference.candidates import Candidates, open_row
from pysample.engines.reference.generator import Generator, seeded_words
from pysample.engines.reference.run import run_stages
from pysample.engines.reference.step import Step
from pysample.engines.user_stages import UserStages
from pysample.inputs.logits import Row
from pysample.inputs.masks import Mask
from pysample.results import Distribution, draw
from pysample.settings.config import Config


def _leaders(c: Candidates, top: int) -> tuple[Ids, Floats]:
    best = c.best(top)
    return best.ids, best.shifted_logits + c.logprobs.max() if top else np.empty(0)


def _logprobs(c: Candidates, token: int, top: int) -> tuple[float, Ids, Floats]:
    return float(c.logprobs[c.ids == token].max(initial=-np.inf)), *_leaders(c, top)


def _advanced(words: list[int], outputs: int) -> list[int]:
    generator = Generator(words)
    generator.advance(outputs)
    return list(generator.words)


def _with_fresh_picker(state: State, config: Config) -> State:
    return state._replace(learned=[pickers.fresh(config.values)] * (len(state.history) + 1) if config.picker else [])


def _extended(state: State, tokens: list[int], generated: bool, learned: list[list[float]]) -> State:
    """`learned` is what the picker knows after each of them, as a list of one, or empty without a picker."""
    return state._replace(
        history=state.history + tokens,
        generated=state.generated + [int(generated)] * len(tokens),
        learned=state.learned + learned * len(tokens),
    )


class ReferenceEngine(Engine):
    """The state is replaced and never changed, so each change is one step.

    NumPy's warnings are off in here: extreme settings overflow on purpose, and the rules say what that means.
    """

    def __init__(self, config: Config, start: int | State) -> None:
        if not isinstance(start, State):
            start = _with_fresh_picker(State(seeded_words(start), seeded_words(start), [], [], []), config)
        self.config, self._user_stages, self._state = config, UserStages(config.stages), start

    def state(self) -> State:
        draws, coins, history, generated, learned = self._state
        return State(list(draws), list(coins), list(history), list(generated), [list(numbers) for numbers in learned])

    def copy(self, seed: int | None) -> Self:
        state = self._state
        if seed is not None:
            state = state._replace(draw_words=seeded_words(seed), coin_words=seeded_words(seed))
        return type(self)(self.config, state)

    def updating(self, config: Config) -> list[base.Step]:
        state = self._state if config.has_same_picker(self.config) else _with_fresh_picker(self._state, config)
        changes = {"config": config, "_user_stages": UserStages(config.stages), "_state": state}
        return [partial(vars(self).update, changes)]

    def undoing(self) -> base.Step:
        return partial(setattr, self, "_state", self._state)

    def length(self) -> int:
        return len(self._state.history)

    def tail(self, start: int) -> tuple[list[int], list[int]]:
        return self._state.history[start:], self._state.generated[start:]

    def history(self) -> list[int]:
        return list(self._state.history)

    def accept(self, tokens: NDArray[np.int32], generated: bool) -> None:
        self._state = _extended(self._state, tokens.tolist(), generated, self._state.learned[-1:])

    def rewind(self, count: int) -> None:
        state, kept = self._state, self.length() - count
        self._state = state._replace(
            history=state.history[:kept], generated=state.generated[:kept], learned=state.learned[: kept + 1]
        )

    def _run(self, row: Row, mask: Mask | None, coin: float = -1.0) -> tuple[list[Candidates], Step]:
        """The candidates at the start and after each stage."""
        config, state = self.config, self._state
        coin = Generator(state.coin_words).peek() / 2**32 if coin < 0 else coin
        learned = state.learned[-1] if config.picker else []
        step = Step(config.values, len(row), state.history, state.generated, learned, coin)
        skipped = len(config.stages) - bool(config.picker) if mask and mask.overrides else 0
        call = partial(self._user_stages.call, history=lambda: state.history)
        trace = run_stages(config.stages[skipped:], open_row(row, mask, config.vocab_size), step, call)
        return trace[:1] * skipped + trace, step

    @np.errstate(all="ignore")
    def draw(self, row: Row, mask: Mask | None, request: Request) -> Drawn:
        if request.token >= len(row):
            raise errors.outside_row("accept", request.token, len(row))
        trace, step = self._run(row, mask, request.coin)
        final, picker, token, state = trace[-1], self.config.picker, request.token, self._state
        if token < 0:
            u = Generator(state.draw_words).peek_uniform() if request.u < 0 else request.u
            token = int(final.ids[draw(final.weights, u)])
            if request.u < 0 and not (picker and len(final) == 1):
                state = state._replace(draw_words=_advanced(state.draw_words, 2))
        if request.accept:
            learned = state.learned[-1:]
            if picker and token in final.ids:
                learned = [pickers.learn(step, trace[-2], final, int(np.argmax(final.ids == token)))]
            coin_words = _advanced(state.coin_words, step.used_coin and request.coin < 0)
            state = _extended(state._replace(coin_words=coin_words), [token], True, learned)

        drawn: Drawn = (token,)
        if request.top >= 0:
            drawn += _logprobs(final, token, request.top)
        if request.raw:
            drawn += _logprobs(open_row(row, None, self.config.vocab_size), token, request.top)
        self._state = state
        return drawn

    @np.errstate(all="ignore")
    def survivors(self, row: Row, mask: Mask | None) -> tuple[NDArray[Any], Floats]:
        final = self._run(row, mask)[0][-1]
        return final.ids, final.shifted_logits

    @np.errstate(all="ignore")
    def distribution(self, row: Row, mask: Mask | None) -> Distribution:
        final = self._run(row, mask)[0][-1].ranked()
        return Distribution.of_ranked(final.ids, final.shifted_logits, len(row))

    @np.errstate(all="ignore")
    def explain(self, row: Row, mask: Mask | None, top: int) -> list[Report]:
        trace, _ = self._run(row, mask)
        original = np.zeros(len(row))
        original[trace[0].ids] = trace[0].probs
        return [Report(len(c), c.entropy, min(float(original[c.ids].sum()), 1), *_leaders(c, top)) for c in trace]
