"""A distribution that is ranked only once someone reads it: on a whole row, that takes longer than all the rest."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pysample.core import ffi, lib
from pysample.results import Distribution


def ranked(ids: NDArray[np.int32], logits: NDArray[np.float64], width: int) -> Distribution:
    """Reorders the arrays that it is given."""
    spare = ffi.from_buffer(np.empty(2 * len(ids)))
    lib.ps_rank(ffi.from_buffer("int32_t[]", ids), ffi.from_buffer("double[]", logits), len(ids), spare)
    return Distribution.of_ranked(ids.astype(np.int64), logits, width)


class Unranked(Distribution):
    _survivors: tuple[NDArray[np.int32], NDArray[np.float64], float]

    @classmethod
    def of(cls, ids: NDArray[np.int32], logits: NDArray[np.float64], mass: float, width: int) -> Distribution:
        distribution = object.__new__(cls)
        vars(distribution).update(_survivors=(ids, logits, mass), width=width)
        return distribution

    def __getattr__(self, name: str) -> Any:
        if name not in ("ids", "probs"):
            raise AttributeError(f"'Distribution' object has no attribute {name!r}")
        ids, logits, _ = self._survivors
        vars(self).update(vars(ranked(ids.copy(), logits.copy(), self.width)))
        return vars(self)[name]

    def chance(self, token: int) -> float:
        if "_survivors" not in vars(self):  # made by dataclasses.replace
            return super().chance(token)
        ids, logits, mass = self._survivors
        place = (ids == token).argmax()
        return math.exp(logits[place]) / mass if ids[place] == token else 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return Distribution, (self.ids, self.probs, self.width)

    def __repr__(self) -> str:
        return repr(Distribution(self.ids, self.probs, self.width))
