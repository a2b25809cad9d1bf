"""Drawing one completion's tokens from llama.cpp's logits."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pysample.chain import SamplerChain
from pysample.extras import require
from pysample.integrations.rows import Row

llama_cpp = require("llama_cpp", "llama-cpp")


class PromptText:
    """Which positions of a Llama's context hold tokens.

    A chat handler decodes an image or a sound itself and then moves `n_tokens` on, so `input_ids` keeps whatever was in
    those places. They are the ones that `eval` has skipped.
    """

    def __init__(self, llm: Any) -> None:
        self._is_text = np.ones(len(llm.input_ids), bool)
        self._end = int(llm.n_tokens)

    def evaluated(self, start: int, end: int) -> None:
        self._is_text[self._end : start] = False
        self._is_text[start:end] = True
        self._end = end

    def of(self, context: NDArray[np.intc]) -> NDArray[np.intc]:
        known = context[: self._end]
        text: NDArray[np.intc] = known[self._is_text[: len(known)]]
        return text


class Completion:
    """A fresh chain with the `changes` that one call asked for. It sees the prompt if it is given `prompt_text`."""

    def __init__(self, chain: SamplerChain, changes: dict[str, Any], prompt_text: PromptText | None) -> None:
        if changes:
            chain.update(**changes)
        self._chain, self._changes, self._prompt_text = chain, changes, prompt_text
        self.processors: list[Any] = []  # they act before the chain
        self._row: Row | None = None

    def change(self, changes: dict[str, Any], template: SamplerChain) -> None:
        """Go on with other changes. What only the earlier ones named is again as in `template`."""
        if changes != self._changes:
            self._chain.update(**{name: template.settings.get(name) for name in self._changes} | changes)
            self._changes = changes

    def goes_on_with(self, context: NDArray[np.intc]) -> bool:
        return self._row is None or self._row.follow(context)

    def draw(self, llm: Any, context: NDArray[np.intc], processors: Iterable[Any]) -> int:
        """The token after `context`, which is not all of the Llama's while a draft model's guesses are checked."""
        logits = _logits_in_place(llm, len(context) - 1)
        for processor in processors:
            logits = processor(context, logits.copy())
        if self._row is None:
            self._row = Row(self._chain, context, self._prompt_text.of(context) if self._prompt_text else context[:0])
        token = self._chain.sample(logits)
        self._row.drew(token)
        return token

    def start_again(self) -> None:
        self._chain.reset()
        self._row = None


def _logits_in_place(llm: Any, position: int) -> NDArray[np.float32]:
    pointer = llama_cpp.llama_get_logits_ith(llm.ctx, position - llm.n_tokens)
    if not pointer:
        raise ValueError(f"llama.cpp kept no logits for position {position}. Load the model with logits_all=True.")
    return np.ctypeslib.as_array(pointer, shape=(llm.n_vocab(),))
