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

_WORDS, _IDS = np.dtype(np.int32), np.dtype(np.int64)


def _is_ready(array: Any, dtype: np.dtype[Any]) -> bool:
    """Whether the core can read it as it is. That is the usual case, and it comes up for every token."""
    return type(array) is ndarray and array.dtype == dtype and array.ndim == 1 and array.flags.c_contiguous


def _read_bitmask(bitmask: Any) -> NDArray[Any]:
    words = integer_vector("bitmask", bitmask)
    if words.itemsize < 4:
        raise TypeError(f"bitmask must be 32-bit words, not {words.dtype.name}.")
    if words.itemsize > 4 and words.size and not -(2**31) <= words.min() <= words.max() < 2**32:
        raise ValueError("bitmask must be 32-bit words, but holds larger numbers.")
    return words.astype(_WORDS, order="C", copy=False)


def _read_allow(allow: Any, width: int, vocab_size: int | None) -> Mask:
    if isinstance(allow, range) and allow:
        for end in (allow[0], allow[-1]):
            if not 0 <= end < width:
                raise errors.outside_row("allow", end, width)
        if allow.step == 1:
            return allow.start, allow.stop, None, None
        return 0, width, None, np.arange(allow.start, allow.stop, allow.step, dtype=np.int64)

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
    return 0, width, None, ids.astype(_IDS, order="C")


def read_mask(allow: Any, bitmask: Any, width: int, vocab_size: int | None) -> Mask | None:
    if bitmask is not None and not _is_ready(bitmask, _WORDS):
        bitmask = _read_bitmask(bitmask)
    if allow is None:
        return None if bitmask is None else (0, width, bitmask, None)
    if _is_ready(allow, _IDS) and len(allow) not in (width, vocab_size) and allow.flags.aligned:
        return 0, width, bitmask, allow
    start, stop, bits, ids = _read_allow(allow, width, vocab_size)
    if bits is None or bitmask is None:
        return start, stop, bitmask if bits is None else bits, ids
    more_bits = bitmask.view(np.uint8)
    return start, stop, bits[: len(more_bits)] & more_bits[: len(bits)], ids
