"""MT19937, kept as its last 624 words so that a draw can look ahead."""

from collections import deque

import numpy as np

from pysample.engines.base import seed_words


def seeded_words(seed: int) -> list[int]:
    """NumPy's legacy generator seeds as std::mt19937 does from a number, and by init_by_array from a list."""
    state = np.random.RandomState(seed if seed < 2**32 else seed_words(seed)).get_state(legacy=False)
    return [int(word) for word in state["state"]["key"]]


class Generator:
    def __init__(self, words: list[int]) -> None:
        self.words = deque(words, maxlen=624)

    def _coming_word(self, ahead: int) -> int:
        joined = self.words[ahead] & 0x80000000 | self.words[ahead + 1] & 0x7FFFFFFF
        return self.words[ahead + 397] ^ joined >> 1 ^ (0x9908B0DF if joined & 1 else 0)

    def peek(self, ahead: int = 0) -> int:
        output = self._coming_word(ahead)
        output ^= output >> 11
        output ^= output << 7 & 0x9D2C5680
        output ^= output << 15 & 0xEFC60000
        return output ^ output >> 18

    def peek_uniform(self) -> float:
        """From the next two outputs."""
        return min((self.peek(0) + self.peek(1) * 2**32) / 2**64, 1 - 2**-53)

    def advance(self, outputs: int) -> None:
        for _ in range(outputs):
            self.words.append(self._coming_word(0))
