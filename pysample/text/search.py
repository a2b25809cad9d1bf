"""Finds a text in all of a vocabulary's pieces at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_BOUNDARY = 0x110000  # neither a byte nor a code point


class Found(NamedTuple):
    whole: set[int]  # the tokens that hold the text
    cut_off: dict[int, set[int]]  # by a length, those that end in that much of it

    def all(self) -> frozenset[int]:
        return frozenset(self.whole.union(*self.cut_off.values()))


class PieceIndex:
    """The pieces end to end, as bytes or as code points, with a boundary on both sides of each."""

    def __init__(self, codes: NDArray[Any], lengths: NDArray[np.int64]) -> None:
        starts = np.concatenate([[0], np.cumsum(lengths)])
        self._codes = np.insert(codes.astype(np.uint32), starts, _BOUNDARY)
        self._ends = np.flatnonzero(self._codes == _BOUNDARY)[1:]

    @classmethod
    def of_text(cls, pieces: Sequence[str]) -> "PieceIndex":
        codes = np.frombuffer("".join(pieces).encode("utf-32-le"), "<u4")
        return cls(codes, np.fromiter(map(len, pieces), np.int64))

    @classmethod
    def of_bytes(cls, pieces: Sequence[bytes]) -> "PieceIndex":
        return cls(np.frombuffer(b"".join(pieces), np.uint8), np.fromiter(map(len, pieces), np.int64))

    def find(self, text: Sequence[int], at_start: bool = False) -> Found:
        """`at_start` looks only at the beginning of each piece."""
        codes, cut_off = self._codes, {}
        # Where each match of the text so far ends.
        after = np.flatnonzero(codes == text[0]) + 1
        if at_start:
            after = after[codes[after - 2] == _BOUNDARY]
        for length in range(1, len(text)):
            if not len(after):
                break
            following = codes[after]
            cut_off[length] = self._tokens(after[following == _BOUNDARY])
            after = after[following == text[length]] + 1
        return Found(self._tokens(after), cut_off)

    def _tokens(self, places: NDArray[np.intp]) -> set[int]:
        return set(np.searchsorted(self._ends, places).tolist())
