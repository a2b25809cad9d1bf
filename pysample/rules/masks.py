"""Bitmasks as the engines take them: bit `t % 32` of word `t // 32` allows token `t`. Ids past the end are masked."""

from collections.abc import Collection
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Bits: TypeAlias = NDArray[np.int32]


def only(ids: Collection[int]) -> Bits:
    if isinstance(ids, range):  # ascending
        allowed = np.zeros((ids[-1] // 32 + 1) * 32, bool)
        allowed[ids.start : ids.stop : ids.step] = True
    else:
        allowed = np.zeros((max(ids, default=0) // 32 + 1) * 32, bool)
        allowed[np.fromiter(ids, np.intp, len(ids))] = True
    return np.packbits(allowed, bitorder="little").view(np.int32)


def one(token: int) -> Bits:
    bits = np.zeros(token // 32 + 1, np.uint32)
    bits[-1] = 1 << token % 32
    return bits.view(np.int32)


def either(first: Bits, second: Bits) -> Bits:
    short, long = sorted((first, second), key=len)
    bits = long.copy()
    bits[: len(short)] |= short
    return bits


def without(bits: Bits, denied: Bits) -> Bits:
    bits = bits.copy()
    bits[: len(denied)] &= ~denied[: len(bits)]
    return bits


def sole_token(bits: Bits) -> int | None:
    if np.count_nonzero(bits) != 1:
        return None
    place = int(bits.astype(bool).argmax())
    word = int(bits[place]) & 0xFFFFFFFF
    return 32 * place + word.bit_length() - 1 if word.bit_count() == 1 else None
