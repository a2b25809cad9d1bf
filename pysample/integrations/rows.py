"""What the adapters share: a fresh chain for each row, following a runtime's tokens, and handing a draw back."""

import sys
import weakref
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pysample.chain import SamplerChain

# One chain for all the rows of a batch, or one for each.
Chains: TypeAlias = SamplerChain | Sequence[SamplerChain]


def check_chains(chains: object) -> None:
    if not all(isinstance(each, SamplerChain) for each in (chains if isinstance(chains, Sequence) else [chains])):
        raise TypeError(f"Expected a SamplerChain or a list with one for each row, not {type(chains).__name__}.")


def fresh_chain(chain: SamplerChain) -> SamplerChain:
    """A copy with no history. A seeded chain starts its stream again, and an unseeded one gets a new seed."""
    if not isinstance(chain, SamplerChain):
        raise TypeError(f"Expected a SamplerChain, not {type(chain).__name__}.")
    fresh = chain.copy()
    fresh.reset()
    return fresh


def fresh_chains(chains: Chains, rows: int, places: Sequence[int] | None = None) -> list[SamplerChain]:
    """A fresh chain for each of a batch's `rows`, or for the rows at `places`."""
    places = range(rows) if places is None else places
    if isinstance(chains, SamplerChain):
        first = fresh_chain(chains)
        # Counting rows above the seed's low 32 bits keeps row 1 of seed 0 apart from row 0 of seed 1.
        return [first.copy(seed=first.seed + (row << 32) if row else None) for row in places]
    if len(chains) != rows:
        raise ValueError(f"Got {len(chains)} chains for {rows} rows.")
    return [fresh_chain(chains[row]) for row in places]


class Row:
    """A chain in step with one sequence of a runtime that shows its tokens, but does not say when a new text begins.

    `tokens` is that sequence, and `prompt` the part of it that belongs in the chain's history.
    """

    def __init__(self, chain: SamplerChain, tokens: NDArray[Any], prompt: NDArray[Any]) -> None:
        chain.accept_prompt(prompt)
        self.chain = chain
        self._token_size = tokens.itemsize
        self._expected = bytearray(tokens.tobytes())  # as bytes, which compare without a copy
        self._prompt_size = len(self._expected)

    def drew(self, token: int) -> None:
        """Expect the runtime to append the token that the chain has drawn."""
        self._expected += token.to_bytes(self._token_size, sys.byteorder)

    def follow(self, tokens: NDArray[Any]) -> bool:
        """Whether `tokens` goes on with this reply. If not, it is a new prompt and needs a new Row.

        Where the runtime has taken back the reply's last tokens, the chain forgets them too.
        """
        shown = np.ascontiguousarray(tokens).data
        if self._expected == shown:
            return True
        if shown.nbytes <= self._prompt_size or not self._expected.startswith(shown):
            return False
        self.chain.rewind((len(self._expected) - shown.nbytes) // self._token_size)
        del self._expected[shown.nbytes :]
        return True


class OneFiniteLogit:
    """Makes logits that leave a runtime's own sampler no choice: 0 for each row's token, and -inf for the others.

    Writing all of that would cost more than the draw. So an earlier result's memory is used again, with only its tokens
    wiped, if nobody holds that result any more. A subclass hands out a runtime's own type, and knows of writes to it.
    """

    def __init__(self) -> None:
        self._handed_out: list[tuple[NDArray[np.float32], list[int], weakref.ref[NDArray[np.float32]], Any]] = []

    def __call__(self, tokens: list[int], shape: tuple[int, ...]) -> Any:
        memory = self._blank(shape)
        for row, token in enumerate(tokens):
            memory[row, token] = 0
        # Unlike a plain view, an array over a memoryview is kept alive by every view that is made of it.
        logits = np.asarray(memory.data)
        result = self._wrapped(logits)
        self._handed_out.append((memory, tokens.copy(), weakref.ref(logits), result))
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has handed nothing out."""
        return type(self), ()

    def _blank(self, shape: tuple[int, ...]) -> NDArray[np.float32]:
        # A loop still holds the last step's result while it asks for the next, so two take turns.
        if len(self._handed_out) > 1:
            memory, tokens, held, result = self._handed_out.pop(0)
            reusable = memory.shape == shape and not self._was_written_to(result)
            del result
            if reusable and held() is None:
                for row, token in enumerate(tokens):
                    reusable = reusable and memory[row, token] == 0
                    memory[row, token] = -np.inf
                if reusable:
                    return memory
        return np.full(shape, -np.inf, np.float32)

    def _wrapped(self, logits: NDArray[np.float32]) -> Any:
        return logits

    def _was_written_to(self, result: Any) -> bool:
        return False
