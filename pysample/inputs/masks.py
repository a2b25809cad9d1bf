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
_FEW = 16  # more zeros and ones than this are a mask of the wrong type, whatever its length, and not ids


def _is_ready(array: Any, dtype: np.dtype[Any]) -> bool:
    """Whether the core can read it as it is. That is the usual case, and it comes up for every token."""
    return type(array) is ndarray and array.dtype == dtype and array.ndim == 1 and array.flags.c_contiguous


def _only_zeros_and_ones(numbers: NDArray[Any]) -> bool:
    return bool(numbers.min() >= 0 and numbers.max() <= 1)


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
    if (is_full_width or len(ids) > _FEW) and _only_zeros_and_ones(ids):
        raise ValueError(
            f"allow holds {len(ids)} numbers that are all 0 or 1, which is ambiguous. "
            "Pass a mask as booleans, or ids as a range or without repeats."
        )
    return 0, width, None, ids.astype(_IDS, order="C")


def read_mask(allow: Any, bitmask: Any, width: int, vocab_size: int | None) -> Mask | None:
    if bitmask is not None and not _is_ready(bitmask, _WORDS):
        bitmask = _read_bitmask(bitmask)
    if bitmask is not None and len(bitmask) == width > _FEW and _only_zeros_and_ones(bitmask):
        raise ValueError("bitmask has a 0 or 1 for each token, not a bit. Pass it as booleans in allow=.")
    if allow is None:
        return None if bitmask is None else (0, width, bitmask, None)
    if _is_ready(allow, _IDS) and len(allow) and allow.item(-1) > 1 and allow.flags.aligned:
        return 0, width, bitmask, allow
    start, stop, bits, ids = _read_allow(allow, width, vocab_size)
    if bits is None or bitmask is None:
        return start, stop, bitmask if bits is None else bits, ids
    more_bits = bitmask.view(np.uint8)
    return start, stop, bits[: len(more_bits)] & more_bits[: len(bits)], ids
