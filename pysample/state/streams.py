"""A chain's seed, and the random numbers that follow from it beside the engine's own."""

import os
from hashlib import blake2b
from typing import NamedTuple

from pysample.inputs import values

_LLAMA_CPP_RANDOM_SEED = 2**32 - 1


class Streams(NamedTuple):
    seed: int
    seed_was_given: bool
    spawned: int = 0  # how many children it has had
    verified: int = 0  # how many random numbers `verify` has used

    @classmethod
    def of(cls, seed: int | None) -> "Streams":
        """A seed picked at random works in llama.cpp too."""
        seed = -1 if seed is None else values.whole("seed", seed, -1)
        if seed in (-1, _LLAMA_CPP_RANDOM_SEED):
            return cls(int.from_bytes(os.urandom(8)) % _LLAMA_CPP_RANDOM_SEED, False)
        return cls(seed, True)

    def _hashed(self, purpose: str, index: int, size: int) -> int:
        return int.from_bytes(blake2b(f"{purpose} {self.seed:x} {index}".encode(), digest_size=size).digest())

    def child(self, index: int) -> "Streams":
        return Streams(self._hashed("spawn", index, 16), self.seed_was_given)

    def uniform(self, index: int) -> float:
        """The number in [0, 1) at this place of `verify`'s stream."""
        return (self._hashed("verify", index, 8) >> 11) / 2**53
