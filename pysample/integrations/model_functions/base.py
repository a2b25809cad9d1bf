"""What the runtimes share: working out how much of the cache still holds."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import compress, count
from operator import ne
from typing import Any

from pysample.decoding.tokens import Tokens
from pysample.inputs import values


class CachedModel(ABC):
    """`model(tokens, n)` gives the logits after each of the last `n` tokens, and reads only what its cache lacks."""

    def __init__(self, n_vocab: int, context_length: int | None) -> None:
        self.context_length = context_length
        self._n_vocab = n_vocab
        self._hold([])

    def _hold(self, cached: list[int], call: object = None) -> None:
        self._cached, self._last_call = cached, call

    def __call__(self, tokens: Sequence[int], n: int) -> Any:
        if not isinstance(tokens, list):
            tokens = values.token_ids("tokens", tokens).tolist()
        if not 1 <= n <= len(tokens):
            raise ValueError(f"n must be from 1 to the number of tokens, {len(tokens)}, not {n}.")
        if self.context_length and len(tokens) > self.context_length:
            raise ValueError(f"{len(tokens):,} tokens do not fit the model's context of {self.context_length:,}.")
        cached, shared = self._cached, min(self._shared_with(tokens), len(tokens) - n)
        if unknown := [token for token in tokens[shared:] if not 0 <= token < self._n_vocab]:
            raise ValueError(f"The model has {self._n_vocab:,} tokens, so it cannot read token {unknown[0]}.")

        self._hold([])  # an error or Ctrl-C below leaves a cache that cannot be trusted
        kept = self._trim(len(cached), shared)
        cached[kept:] = tokens[kept:]
        logits = self._read(cached, kept, n)
        self._hold(cached, tokens.call if isinstance(tokens, Tokens) else None)
        return logits

    def _shared_with(self, tokens: Sequence[int]) -> int:
        start = tokens.unchanged if isinstance(tokens, Tokens) and tokens.previous_call is self._last_call else 0
        differences = compress(count(start), map(ne, self._cached[start:], tokens[start:]))
        return next(differences, min(len(self._cached), len(tokens)))

    @abstractmethod
    def _trim(self, length: int, wanted: int) -> int:
        """Cut a cache of `length` tokens to `wanted`, or to fewer if it cannot go back there. Say how many are left."""

    @abstractmethod
    def _read(self, tokens: list[int], start: int, n: int) -> Any:
        """Add those from `start` on to the cache, and give the logits after the last `n`."""
