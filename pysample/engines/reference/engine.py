"""A chain in NumPy."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from pysample import errors
from pysample.engines.base import Decision, Engine, Floats, Ids, Report, Request, State
from pysample.engines.reference import edits, pickers, shaping
from pysample.engines.reference.candidates import LARGEST, Candidates, open_row
from pysample.engines.reference.generator import Generator, seeded_words
from pysample.engines.reference.step import Step
from pysample.engines.user_stages import UserStages
from pysample.inputs.logits import Row
from pysample.inputs.masks import Mask
from pysample.results import Logprobs, draw
from pysample.settings.config import Config
from pysample.settings.stages import Stage

_SAMPLERS: dict[str, Callable[[Candidates, Step], Candidates]] = {
    sampler.__name__: sampler
    for sampler in (
        *(edits.logit_bias, edits.penalties, edits.dry, edits.bans),
        *(shaping.top_n_sigma, shaping.top_k, shaping.tail_free, shaping.typical, shaping.top_p, shaping.min_p),
        *(shaping.epsilon, shaping.eta, shaping.xtc, shaping.temperature),
        *(pickers.mirostat, pickers.adaptive_p),
    )
}


def _leaders(c: Candidates, top: int) -> tuple[Ids, Floats]:
    best = c.best(top)
    return best.ids, best.shifted_logits + c.logprobs.max() if top else np.empty(0)


def _logprobs(c: Candidates, token: int, top: int) -> tuple[float, Ids, Floats]:
    return float(c.logprobs[c.ids == token][0]), *_leaders(c, top)


class _Decision(NamedTuple):
    logprobs: Callable[[], list[Logprobs]]
    commit: Callable[[Any], Ids]


class ReferenceEngine(Engine):
    """NumPy's warnings are off in here: extreme settings overflow on purpose, and the rules say what that means."""

    def __init__(self, config: Config, start: int | State) -> None:
        state = start if isinstance(start, State) else State(seeded_words(start), seeded_words(start), [], [], [])
        self.config, self.user_stages = config, UserStages()
        self._draws, self._coins = Generator(state.draw_words), Generator(state.coin_words)
        self._history, self._generated = list(state.history), list(state.generated)
        self._learned = list(state.learned) or self._fresh_picker()

    def _fresh_picker(self) -> list[list[float]]:
        return [pickers.fresh(self.config.values) if self.config.picker else []] * (len(self._history) + 1)

    def state(self) -> State:
        learned = [list(numbers) for numbers in self._learned if numbers]
        return State(list(self._draws.words), list(self._coins.words), self.history(), list(self._generated), learned)

    def copy(self, seed: int | None) -> Self:
        state = self.state()
        if seed is not None:
            state = state._replace(draw_words=seeded_words(seed), coin_words=seeded_words(seed))
        return type(self)(self.config, state)

    def update(self, config: Config) -> None:
        earlier, self.config = self.config, config
        if not config.has_same_picker(earlier):
            self._learned = self._fresh_picker()

    def history(self) -> list[int]:
        return list(self._history)

    def length(self) -> int:
        return len(self._history)

    def accept(self, tokens: NDArray[np.int32], generated: bool) -> None:
        self._history += tokens.tolist()
        self._generated += [int(generated)] * len(tokens)
        self._learned += self._learned[-1:] * len(tokens)

    def rewind(self, count: int) -> None:
        kept = len(self._history) - count
        del self._history[kept:], self._generated[kept:], self._learned[kept + 1 :]

    def _apply(self, stage: Stage, c: Candidates, step: Step) -> Candidates:
        if isinstance(stage, str):
            return _SAMPLERS[stage](c, step)
        logits = self.user_stages.call(stage, c.ids, np.clip(c.values / c.temperature, -LARGEST, LARGEST))
        return Candidates(c.ids, logits)[logits > -np.inf]

    def _run(self, row: Row, mask: Mask | None) -> tuple[list[Candidates], Step]:
        """The candidates at the start and after each stage."""
        coin = self._coins.peek() / 2**32
        step = Step(self.config.values, row[1], self._history, self._generated, self._learned[-1], coin)
        trace = [open_row(row, mask, self.config.vocab_size)]
        for stage in self.config.stages:
            if len(trace[-1]):
                trace.append(self._apply(stage, trace[-1], step))
        if not len(trace[-1]):
            raise errors.nothing_left()
        return trace, step

    def sample(self, row: Row, mask: Mask | None, u: float | None, accept: bool) -> int:
        return int(self.decide(row, mask, Request(u)).commit(accept)[0])

    @np.errstate(all="ignore")
    def decide(self, row: Row, mask: Mask | None, request: Request) -> Decision:
        if request.token is not None and request.token >= row[1]:
            raise errors.outside_row("accept", request.token, row[1])
        trace, step = self._run(row, mask)
        final, picker = trace[-1], self.config.picker
        used_u = request.token is None and request.u is None and not (picker and len(final) == 1)
        token = request.token
        if token is None:
            token = int(final.ids[draw(final.weights, self._draws.peek_uniform() if request.u is None else request.u)])

        learned = step.learned
        if picker and token in final.ids:
            learned = pickers.learn(step, trace[-2], final, int(np.argmax(final.ids == token)))
        logprobs = []
        if request.top is not None:
            raw = _logprobs(open_row(row, None, self.config.vocab_size), token, request.top) if request.raw else ()
            logprobs = [Logprobs(token, *_logprobs(final, token, request.top), *raw)]

        def commit(accept: bool) -> Ids:
            self._draws.advance(2 * used_u)
            if accept:
                self._coins.advance(step.used_coin)
                self.accept(np.array([token], np.int32), generated=True)
                self._learned[-1] = learned
            return np.array([token], np.int64)

        return _Decision(lambda: logprobs, commit)

    @np.errstate(all="ignore")
    def survivors(self, row: Row, mask: Mask | None, ranked: bool) -> tuple[Ids, Floats]:
        final = self._run(row, mask)[0][-1]
        final = final.ranked() if ranked else final
        return final.ids, final.shifted_logits

    @np.errstate(all="ignore")
    def explain(self, row: Row, mask: Mask | None, top: int) -> list[Report]:
        trace, _ = self._run(row, mask)
        original = np.zeros(row[1])
        original[trace[0].ids] = trace[0].probs
        return [Report(len(c), c.entropy, min(float(original[c.ids].sum()), 1), *_leaders(c, top)) for c in trace]
