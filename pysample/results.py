"""What a chain hands back beside a token, and the draw from explicit probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pysample.inputs import values
from pysample.inputs.arrays import as_vector, widened


def _first_exceeding(probs: NDArray[np.float64], u: Any) -> Any:
    running = np.cumsum(probs)
    # Rounding can carry u x total up to the total, which nothing exceeds.
    return np.searchsorted(running, np.minimum(u * running[-1], np.nextafter(running[-1], 0)), side="right")


def draw(probs: ArrayLike, u: float) -> int:
    """The first index whose running sum exceeds `u` times the total. The probabilities need not sum to 1."""
    weights = widened(as_vector("probs", probs)).astype(np.float64, casting="same_kind", copy=False)
    highest = weights.max(initial=0)
    if not (highest < np.inf and weights.min(initial=0) >= 0):
        index = np.argmin(np.isfinite(weights) & (weights >= 0))
        raise ValueError(f"probs must be finite and not negative, but index {index} is {weights[index]}.")
    if highest == 0:
        raise ValueError("probs has nothing to draw: it is empty or all zeros.")
    return int(_first_exceeding(weights if 1e-200 < highest < 1e200 else weights / highest, values.uniform(u)))


@dataclass(frozen=True, eq=False)
class Distribution:
    """The tokens that a draw chooses from, likeliest first, and their probabilities."""

    ids: NDArray[np.int64]
    probs: NDArray[np.float64]
    width: int

    @staticmethod
    def of_ranked(ids: NDArray[np.int64], logits: NDArray[np.float64], width: int) -> "Distribution":
        """From logits that fall from 0, which it overwrites."""
        with np.errstate(under="ignore"):
            probs = np.exp(logits, out=logits)
            return Distribution(ids, np.divide(probs, probs.sum(), out=probs), width)

    @property
    def entropy_bits(self) -> float:
        probs = self.probs[self.probs > 0]
        return abs(float((probs * np.log2(probs)).sum()))

    def prob(self, id: int) -> float:
        """One token's probability; 0 if it was removed."""
        return Distribution.chance(self, values.whole("id", id, 0, self.width - 1))

    def chance(self, token: int) -> float:
        """Like `prob`, for `verify`: any token will do, and the answer need only be as accurate as a draw."""
        return float(self.probs[self.ids == token].sum())

    def dense(self) -> NDArray[np.float64]:
        """The probabilities as a full row, by id."""
        row = np.zeros(self.width)
        row[self.ids] = self.probs
        return row

    def sample(self, n: int, rng: "np.random.Generator | int | None" = None) -> NDArray[np.int64]:
        """`n` independent draws, from a NumPy generator or a seed for one."""
        uniforms = np.random.default_rng(rng).random(values.whole("n", n))
        tokens: NDArray[np.int64] = self.ids[_first_exceeding(self.probs, uniforms)]
        return tokens


@dataclass(eq=False, slots=True)
class Logprobs:
    """A draw with natural-log probabilities: final, and if asked for, raw (before any stage or per-call mask)."""

    token: int
    logprob: float
    top_ids: NDArray[np.int64]
    top_logprobs: NDArray[np.float64]
    raw_logprob: float | None = None
    raw_top_ids: NDArray[np.int64] | None = None
    raw_top_logprobs: NDArray[np.float64] | None = None
