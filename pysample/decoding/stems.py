"""A guess from the grammar, for text that is certain although its token is not.

After a key, JSON must go on with ` "`. That token is not forced, because longer ones such as ` "$` are legal too. A
model hardly ever takes them, so guessing the stem saves one call for each field of a record.
"""

import numpy as np

from pysample.chain import SamplerChain, allowed_bits
from pysample.decoding.drafts import Credit

_MOST_WORDS = 128  # of the bitmask. A wider mask is free text.


class Stems(Credit):
    def __init__(self, chain: SamplerChain) -> None:
        super().__init__()
        self._chain = chain
        self._of_mask: dict[bytes, list[int]] = {}

    def guess(self) -> list[int]:
        """The stem, if there is one."""
        vocabulary = self._chain.vocabulary
        if not vocabulary or (bits := allowed_bits(self._chain)) is None or np.count_nonzero(bits) > _MOST_WORDS:
            return []
        if (mask := bits.tobytes()) not in self._of_mask:
            allowed = np.flatnonzero(np.unpackbits(bits.view(np.uint8), bitorder="little")).tolist()
            self._of_mask[mask] = _stem({vocabulary.text_bytes(token): token for token in allowed})
        return self._of_mask[mask] if self._of_mask[mask] and self.allows_guessing() else []


def _stem(allowed: dict[bytes, int]) -> list[int]:
    """The longest token that all others begin or go on from. None if one adds a letter or digit, as is usual."""
    if b"" in allowed:  # the text may end here
        return []
    for stem in sorted(allowed, key=len, reverse=True):
        sequels = [other[len(stem) :] for other in allowed if len(other) > len(stem)]
        if sequels and all(stem.startswith(other) or other.startswith(stem) for other in allowed):
            return [] if any(sequel[:1].isalnum() for sequel in sequels) else [allowed[stem]]
    return []
