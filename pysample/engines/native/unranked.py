"""A distribution that is ranked only once someone reads it. `verify` does not, and so saves most of the time."""

import math
from typing import Any

import numpy as np

from pysample.core import ffi, lib
from pysample.engines.base import Floats
from pysample.engines.native.faults import out_of_memory
from pysample.results import Distribution


def as_logits(values: Floats, softmax: tuple[float, float, float]) -> Floats:
    """Survivors' values, changed in place."""
    lib.ps_to_logits(ffi.from_buffer("double[]", values), len(values), *softmax[:2])
    return values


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
        ids, values = (array.copy() for array in self._survivors[:2])
        if lib.py_rank(ffi.from_buffer("int32_t[]", ids), ffi.from_buffer("double[]", values), len(ids)):
            raise out_of_memory()
        logits = as_logits(values, self._survivors[2])
        vars(self).update(vars(Distribution.of_ranked(ids.astype(np.int64), logits, self.width)))
        return vars(self)[name]

    def chance(self, token: int) -> float:
        if "_survivors" not in vars(self):  # made by dataclasses.replace
            return super().chance(token)
        ids, values, (top, temperature, mass) = self._survivors
        place = (ids == token).argmax()
        return math.exp((values.item(place) - top) / temperature) / mass if ids.item(place) == token else 0.0

    def __reduce__(self) -> tuple[Any, ...]:
        return Distribution, (self.ids, self.probs, self.width)

    def __repr__(self) -> str:
        return repr(Distribution(self.ids, self.probs, self.width))
