"""`allow`, `deny` and `bitmask`, as one mask."""

from collections.abc import Iterator, Set
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from pysample import errors
from pysample.inputs.arrays import as_array, as_vector, integer_vector
from pysample.inputs.spelling import shown


class Mask(NamedTuple):
    """A token is allowed if it is in the range, and in the bits and the ids where they are given."""

    start: int
    stop: int
    bits: NDArray[Any] | None = None  # little-endian, in an adjacent array of any integer type
    ids: NDArray[np.int64] | None = None  # the engines check that they are in the row
    overrides: bool = False  # it leaves a forced token, so no stage runs but the picker


_WORDS, _IDS = np.dtype(np.int32), np.dtype(np.int64)
_FEW = 16  # more zeros and ones than this are a mask of the wrong type, whatever its length, and not ids
_TRUE_AS_INTEGER = (1, 255, -1)


def _is_ready(array: Any, dtype: np.dtype[Any]) -> bool:
    """Whether the core can read it as it is."""
    return type(array) is ndarray and array.dtype == dtype and array.ndim == 1 and array.flags.c_contiguous


def _true_value(numbers: NDArray[Any]) -> int | None:
    """The one number other than 0 among them, as in a mask. None if there are several."""
    if len({numbers.item(0), numbers.item(len(numbers) // 2), numbers.item(-1)} - {0}) > 1:
        return None
    lowest, highest = int(numbers.min()), int(numbers.max())
    true = highest or lowest or 1
    return true if ((numbers == 0) | (numbers == true)).all() else None


def _read_bitmask(bitmask: Any, width: int) -> NDArray[Any]:
    words = bitmask
    if not _is_ready(words, _WORDS):
        words = integer_vector("bitmask", bitmask)
        if words.itemsize < 4:
            raise TypeError(f"bitmask must be 32-bit words, not {words.dtype.name}.")
        if words.itemsize > 4 and words.size and not -(2**31) <= words.min() <= words.max() < 2**32:
            raise ValueError("bitmask must be 32-bit words, but holds larger numbers.")
    if len(words) == width > _FEW and _true_value(words) in (1, 255):
        raise ValueError("bitmask has a 0 or 1 for each token, not a bit. Pass it as booleans in allow=.")
    ready: NDArray[Any] = words.astype(_WORDS, order="C", copy=False)
    return ready


def refuse_mask_of_integers(name: str, ids: NDArray[Any], is_full_width: bool) -> None:
    """Ids that take one value beside 0 may well be meant as a mask, which would allow quite other tokens."""
    is_long = len(ids) > _FEW
    if not (is_full_width or is_long) or (true := _true_value(ids)) is None:
        return
    if true in _TRUE_AS_INTEGER or (is_full_width and is_long):
        raise ValueError(
            f"{name} holds {len(ids)} numbers that are all 0 or {true}, which is ambiguous. "
            "Pass a mask as booleans, or ids as a range or without repeats."
        )


def _read_tokens(name: str, tokens: Any, width: int, vocab_size: int | None) -> Mask:
    """The mask that allows just these."""
    if isinstance(tokens, range) and tokens:
        for end in (tokens[0], tokens[-1]):
            if not 0 <= end < width:
                raise errors.outside_row(name, end, width)
        if tokens.step == 1:
            return Mask(tokens.start, tokens.stop)
        return Mask(0, width, None, np.arange(tokens.start, tokens.stop, tokens.step, dtype=np.int64))

    array = (
        tokens if type(tokens) is ndarray else as_array(list(tokens) if isinstance(tokens, Set | Iterator) else tokens)
    )
    if array.ndim == 0:
        raise TypeError(
            f"{name} must be ids, a range or a bool array (in a batch, one for each row), not {shown(tokens)}."
        )
    is_full_width = array.size in (width, vocab_size)
    if array.dtype.kind == "b":
        if not is_full_width:
            raise ValueError(f"{name} has {array.size} booleans, but the row has {width} logits.")
        return Mask(0, width, np.packbits(as_vector(name, array), bitorder="little"))
    ids = array if _is_ready(array, _IDS) else integer_vector(name, array)
    refuse_mask_of_integers(name, ids, is_full_width)
    return Mask(0, width, None, ids.astype(_IDS, order="C", copy=not ids.flags.aligned))


def _bits_without(tokens: list[int], width: int) -> NDArray[np.uint8]:
    """For a few tokens, as in backtracking, which are not worth a pass over the row."""
    bits = bytearray(b"\xff") * ((width + 7) // 8)
    for token in tokens:
        if not 0 <= token < width:
            raise errors.outside_row("deny", token, width)
        bits[token // 8] &= ~(1 << token % 8)
    return np.frombuffer(bits, np.uint8)


def _read_deny(deny: Any, width: int, vocab_size: int | None) -> NDArray[np.uint8]:
    start, stop, bits, ids, _ = _read_tokens("deny", deny, width, vocab_size)
    if bits is not None:
        return ~bits
    if ids is not None and len(ids) <= _FEW:
        return _bits_without(ids.tolist(), width)
    if ids is not None and not 0 <= ids.min() <= ids.max() < width:
        raise errors.outside_row("deny", int(ids.min() if ids.min() < 0 else ids.max()), width)
    allowed = np.ones(width, bool)
    allowed[slice(start, stop) if ids is None else ids] = False
    return np.packbits(allowed, bitorder="little")


def both(first: NDArray[Any] | None, second: NDArray[Any]) -> NDArray[Any]:
    """The bits set in both, as bytes if their types differ. None allows all, and ids past either's end are masked."""
    if first is None:
        return second
    if first.dtype != second.dtype:
        first, second = first.view(np.uint8), second.view(np.uint8)
    bits: NDArray[Any] = first[: len(second)] & second[: len(first)]
    return bits


def narrowed(mask: Mask | None, bits: NDArray[Any], width: int, overrides: bool = False) -> Mask:
    """What both the mask and these bits allow."""
    if mask is None:
        return Mask(0, width, bits, None, overrides)
    return Mask(mask.start, mask.stop, both(mask.bits, bits), mask.ids, overrides)


def read_mask(allow: Any, bitmask: Any, deny: Any, width: int, vocab_size: int | None) -> Mask | None:
    mask = None if allow is None else _read_tokens("allow", allow, width, vocab_size)
    if bitmask is not None:
        mask = narrowed(mask, _read_bitmask(bitmask, width), width)
    return mask if deny is None else narrowed(mask, _read_deny(deny, width, vocab_size), width)
