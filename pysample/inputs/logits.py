"""Logits as a pointer that the core can read. The common cases come first, because they run for every token."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from pysample.core import ffi, lib
from pysample.inputs.arrays import BFLOAT16, as_array, widened

MAX_WIDTH: int = lib.PS_MAX_WIDTH

# A pointer to adjacent logits, their number, and the core's code for their type.
Row: TypeAlias = tuple[Any, int, int]
# The first row's three, and the distance in bytes from one row to the next.
Rows: TypeAlias = tuple[Any, int, int, int]

# The tables of codes grow when torch or ml_dtypes first turn up.
_NUMPY_CODES: dict[Any, int] = {
    np.dtype(np.float32): lib.PS_FLOAT32,
    np.dtype(np.float16): lib.PS_FLOAT16,
    BFLOAT16: lib.PS_BFLOAT16,
}
_DTYPES = {code: dtype for dtype, code in _NUMPY_CODES.items()}
_TORCH_CODES: dict[Any, int] = {}
_tensor_type: Any = None

_BYTES, _POINTER = ffi.typeof("char[]"), ffi.typeof("char *")
_from_buffer, _cast = ffi.from_buffer, ffi.cast


def _meet_torch() -> None:
    global _tensor_type
    if _tensor_type is None and (torch := sys.modules.get("torch")) and hasattr(torch, "bfloat16"):
        _TORCH_CODES.update({torch.float32: lib.PS_FLOAT32, torch.float16: lib.PS_FLOAT16})
        _TORCH_CODES[torch.bfloat16] = lib.PS_BFLOAT16
        _tensor_type = torch.Tensor


def _readable(logits: Any) -> NDArray[Any]:
    """An array in one of the core's types, whose last dimension is adjacent in memory."""
    if type(logits) is not ndarray:
        _meet_torch()
        if isinstance(logits, ndarray) and hasattr(logits, "filled"):
            logits = np.ma.filled(logits.astype(np.float32), -np.inf)
    array = as_array(logits)
    if array.dtype not in _NUMPY_CODES:
        if array.dtype.kind in "cSUMm" or array.dtype.names or array.ndim == 0:
            raise TypeError(f"Logits must be an array of real numbers, not {type(logits).__name__} of {array.dtype}.")
        if array.dtype == np.uint8 and not hasattr(logits, "dtype"):
            raise TypeError("These logits are raw bytes. Say what they hold, as with np.frombuffer(data, np.float32).")
        if array.dtype.name == "bfloat16" and array.dtype.isnative:
            _NUMPY_CODES[array.dtype] = lib.PS_BFLOAT16
        else:
            with np.errstate(over="ignore"):  # too large becomes +inf, which is reported with its index
                array = array.astype(np.float32, order="C")
    if array.ndim == 0 or not 1 <= array.shape[-1] <= MAX_WIDTH:
        raise ValueError(f"A row holds 1 to {MAX_WIDTH} logits, but their shape is {array.shape}.")
    return array if array.strides[-1] == array.itemsize else np.ascontiguousarray(array)


def read_row(logits: Any) -> Row:
    kind = type(logits)
    try:
        if kind is ndarray:
            width = logits.size
            if 0 < width <= MAX_WIDTH and (logits.ndim == 1 or logits.shape[-1] == width):
                return _from_buffer(_BYTES, logits), width, _NUMPY_CODES[logits.dtype]
        elif kind is _tensor_type and logits.is_cpu and logits.is_contiguous() and not logits.is_neg():
            width, address = logits.numel(), logits.data_ptr()
            if address and 0 < width <= MAX_WIDTH and logits.shape[-1] == width:
                return _cast(_POINTER, address), width, _TORCH_CODES[logits.dtype]
    except (LookupError, ValueError, RuntimeError):
        pass  # another type, shape or layout: converted or refused below

    array = _readable(logits)
    if array.size != array.shape[-1] == 1:
        raise ValueError(f"The logits have shape {array.shape}, a column, but one row is needed. Pass logits.ravel().")
    if array.size != array.shape[-1]:
        raise ValueError(
            f"The logits have shape {array.shape}, but one row is needed. Pass the last one, such as "
            f"logits[{'0, ' * (array.ndim - 2)}-1], or call pysample.sample_batch with a chain for each."
        )
    return _from_buffer(_BYTES, array), array.size, _NUMPY_CODES[array.dtype]


def read_rows(logits: Any, count: int) -> Rows:
    """`count` rows, at least one, at any distance from each other."""
    array = _readable(logits)
    if array.ndim == 3 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 2 or len(array) != count:
        raise ValueError(
            f"The logits have shape {array.shape}, but {count} chains need ({count}, vocabulary). "
            "From a model's output for several positions, pass logits[:, -1]."
        )
    first = array[0]
    return _from_buffer(_BYTES, first), len(first), _NUMPY_CODES[first.dtype], array.strides[0]


def row_values(row: Row) -> NDArray[np.float64]:
    """A copy of the row as numbers."""
    pointer, width, dtype = row
    stored = _DTYPES[dtype]
    values = widened(np.frombuffer(ffi.buffer(pointer, stored.itemsize * width), stored))
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return values.astype(np.float64)
