"""`allow` and `bitmask`, as one mask."""

from collections.abc import Iterator, Set
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from pysample import errors
from pysample.inputs.arrays import as_array, as_vector, integer_vector

# start, stop, bits, ids. A token is allowed if it is in the range, and in the bits and ids where they are not None.
# The bits are little-endian, in an adjacent array of any integer type. The engines check that the ids are in the row.
Mask: TypeAlias = tuple[int, int, NDArray[Any] | None, NDArray[np.int64] | None]

_WORDS = np.dtype("<i4")


def _read_bitmask(bitmask: Any) -> NDArray[Any]:
    words = bitmask if type(bitmask) is ndarray and bitmask.ndim == 1 else as_vector("bitmask", bitmask)
    if words.dtype != _WORDS:
        words = integer_vector("bitmask", words)
        if words.itemsize < 4:
            raise TypeError(f"bitmask must be 32-bit words, not {words.dtype.name}.")
        if words.itemsize > 4 and words.size and not -(2**31) <= words.min() <= words.max() < 2**32:
            raise ValueError("bitmask must be 32-bit words, but holds larger numbers.")
        words = words.astype(_WORDS)
    return np.ascontiguousarray(words)


def _read_allow(allow: Any, width: int, vocab_size: int | None) -> Mask:
    if isinstance(allow, range) and allow:
        for end in (allow[0], allow[-1]):
            if not 0 <= end < width:
                raise errors.outside_row("allow", end, width)
        if allow.step == 1:
            return allow.start, allow.stop, None, None
        return 0, width, None, np.arange(allow.start, allow.stop, allow.step, np.int64)

    array = as_array(list(allow) if isinstance(allow, Set | Iterator) else allow)
    if array.ndim == 0:
        raise TypeError(f"allow must be ids, a range or a bool array (in a batch, one for each row), not {allow!r}.")
    is_full_width = array.size in (width, vocab_size)
    if array.dtype.kind == "b":
        if not is_full_width:
            raise ValueError(f"allow has {array.size} booleans, but the row has {width} logits.")
        return 0, width, np.packbits(as_vector("allow", array), bitorder="little"), None
    ids = integer_vector("allow", array)
    if is_full_width and 0 <= ids.min() <= ids.max() <= 1:
        raise ValueError(
            "allow is as wide as the row and holds only 0 and 1, which is ambiguous. "
            "Pass a mask as booleans, or ids as a range or without repeats."
        )
    return 0, width, None, ids if ids.dtype == np.int64 and ids.flags.carray else ids.astype(np.int64)


def read_mask(allow: Any, bitmask: Any, width: int, vocab_size: int | None) -> Mask | None:
    if allow is None:
        return None if bitmask is None else (0, width, _read_bitmask(bitmask), None)
    start, stop, bits, ids = _read_allow(allow, width, vocab_size)
    if bitmask is not None:
        more_bits = _read_bitmask(bitmask).view(np.uint8)
        bits = more_bits if bits is None else bits[: len(more_bits)] & more_bits[: len(bits)]
    return start, stop, bits, ids
