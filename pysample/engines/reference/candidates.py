"""The tokens still in the running, in the order that the draw walks them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from pysample import errors
from pysample.engines.base import Floats, Ids
from pysample.inputs.logits import Row, row_values
from pysample.inputs.masks import Mask

MASKED_LOGIT = -65504.0  # float16's lowest number: runtimes write this, or less, for -inf
LARGEST = float(np.finfo(np.float64).max)
Result = TypeVar("Result")


class _once(Generic[Result]):
    """functools.cached_property, without the lock that an interrupt or a fork can leave held on Python 3.11."""

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self._compute = compute

    def __get__(self, owner: object, _: type) -> Result:
        result = vars(owner)[self._compute.__name__] = self._compute(owner)
        return result


@dataclass(frozen=True, eq=False)
class Candidates:
    """A logit is value / temperature. Kept apart, no temperature can overflow one or change a rank."""

    ids: Ids
    values: Floats
    temperature: float = 1.0

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, which: Any) -> "Candidates":
        return Candidates(self.ids[which], self.values[which], self.temperature)

    @_once
    def logits(self) -> Floats:
        return np.clip(self.values / self.temperature, -LARGEST, LARGEST)

    @_once
    def shifted_logits(self) -> Floats:
        """The highest is 0."""
        shifted: Floats = np.maximum((self.values - self.values.max()) / self.temperature, -LARGEST)
        return shifted

    @_once
    def weights(self) -> Floats:
        return np.exp(self.shifted_logits)

    @_once
    def probs(self) -> Floats:
        return self.weights / float(self.weights.sum())

    @_once
    def logprobs(self) -> Floats:
        return self.shifted_logits - float(np.log(self.weights.sum()))

    @_once
    def entropy(self) -> float:
        return abs(float((self.probs * self.logprobs).sum()))

    def ranked(self) -> "Candidates":
        return self[np.lexsort((self.ids, -self.values))]

    def best(self, count: int) -> "Candidates":
        """The first `count` by rank. Only those that can be among them are sorted."""
        if 0 < count < len(self):
            return self[self.values >= np.partition(self.values, -count)[-count]].ranked()[:count]
        return self.ranked()[:count] if count else self[:0]

    def changed(self, logit_changes: Floats) -> "Candidates":
        """A change stops at 1e30, so that no penalty overflows or masks a token."""
        return replace(self, values=self.values + np.clip(logit_changes, -1e30, 1e30) * self.temperature)

    def look_up(self, ids: Any, numbers: Any) -> Floats:
        """For each candidate, the number that goes with its id, or 0."""
        ids, table = np.asarray(ids, np.int64), np.zeros(self.ids.max(initial=0) + 1)
        table[ids[ids < len(table)]] = np.asarray(numbers, np.float64)[ids < len(table)]
        return table[self.ids]


def _allowed(width: int, mask: Mask) -> Any:
    start, stop, bits, ids, _ = mask
    allowed = np.zeros(width, bool)
    allowed[start:stop] = True
    if bits is not None:
        padded = np.append(bits.view(np.uint8), np.zeros(width // 8 + 1, np.uint8))
        allowed &= np.unpackbits(padded, count=width, bitorder="little").astype(bool)
    if ids is not None:
        for stray in ids[(ids < 0) | (ids >= width)][:1]:
            raise errors.outside_row("allow", int(stray), width)
        allowed &= np.bincount(ids, minlength=width) > 0
    return allowed


def open_row(row: Row, mask: Mask | None, vocab_size: int | None) -> Candidates:
    """The unmasked tokens, in id order."""
    logits = row_values(row)
    unmasked = ~(logits <= MASKED_LOGIT)
    unmasked[vocab_size or len(logits) :] = False
    if mask is not None:
        unmasked &= _allowed(len(logits), mask)
    for index in np.flatnonzero(unmasked & ~np.isfinite(logits))[:1]:
        raise errors.bad_logit(int(index))
    ids = np.flatnonzero(unmasked).astype(np.int64, copy=False)
    return Candidates(ids, logits[ids])
