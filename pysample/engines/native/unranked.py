"""A distribution that is ranked only once someone reads it. `verify` does not, and so saves most of the time."""

import math
from typing import Any

import numpy as np

from pysample.core import ffi, lib
from pysample.results import Distribution


class Unranked(Distribution):
    _survivors: list[Any]  # as py_survive gives them

    @classmethod
    def of(cls, survivors: list[Any], width: int) -> Distribution:
        distribution = object.__new__(cls)
        vars(distribution).update(_survivors=survivors, width=width)
        return distribution

    def __getattr__(self, name: str) -> Any:
        if name not in ("ids", "probs"):
            raise AttributeError(f"'Distribution' object has no attribute {name!r}")
        ids, logits = (array.copy() for array in self._survivors[:2])
        spare = ffi.from_buffer(np.empty(2 * len(ids)))
        lib.ps_rank(ffi.from_buffer("int32_t[]", ids), ffi.from_buffer("double[]", logits), len(ids), spare)
        vars(self).update(vars(Distribution.of_ranked(ids.astype(np.int64), logits, self.width)))
        return vars(self)[name]

    def chance(self, token: int) -> float:
        if "_survivors" not in vars(self):  # made by dataclasses.replace
            return super().chance(token)
        ids, logits, mass = self._survivors
        place = (ids == token).argmax()
        return math.exp(logits.item(place)) / mass if ids.item(place) == token else 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return Distribution, (self.ids, self.probs, self.width)

    def __repr__(self) -> str:
        return repr(Distribution(self.ids, self.probs, self.width))
