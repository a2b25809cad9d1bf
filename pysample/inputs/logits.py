"""Logits as an array that both backends can read. The core takes the usual kinds by itself; this is for all kinds."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy import ndarray
from numpy.typing import NDArray

from pysample.core import lib
from pysample.inputs.arrays import BFLOAT16, as_array, widened

MAX_WIDTH: int = lib.PS_MAX_WIDTH

# Adjacent logits in float32, float16 or BFLOAT16.
Row: TypeAlias = NDArray[Any]
# Such rows, at any distance from each other.
Rows: TypeAlias = NDArray[Any]

_READABLE = {np.dtype(np.float32), np.dtype(np.float16), BFLOAT16}
_met: set[str] = set()  # the libraries whose arrays the core has been told about

lib.py_know_bfloat16(BFLOAT16)


def _meet_torch() -> None:
    if "torch" not in _met and (dlpack := sys.modules.get("torch.utils.dlpack")) and hasattr(dlpack, "to_dlpack"):
        lib.py_know_tensors(sys.modules["torch"].Tensor, dlpack.to_dlpack)
        _met.add("torch")


def _meet_ml_dtypes(bfloat16: np.dtype[Any]) -> None:
    if "ml_dtypes" not in _met:
        lib.py_know_bfloat16(bfloat16)
        _met.add("ml_dtypes")


def _unmasked(logits: Any) -> Any:
    """With -inf wherever a masked array hides a logit. Converting to an array would drop the masks."""
    if isinstance(logits, ndarray) and hasattr(logits, "filled"):
        return np.ma.filled(logits.astype(np.float32), -np.inf) if logits.dtype.kind in "fiVO" else logits
    is_nested = isinstance(logits, list | tuple) and logits and not isinstance(logits[0], float | int | np.generic)
    return [_unmasked(row) for row in logits] if is_nested else logits


def _converted(array: NDArray[Any], given: Any) -> NDArray[Any]:
    if array.dtype.kind in "cSUMm" or array.dtype.names or array.ndim == 0:
        raise TypeError(f"Logits must be an array of real numbers, not {type(given).__name__} of {array.dtype}.")
    if array.dtype == np.uint8 and not hasattr(given, "dtype"):
        raise TypeError("These logits are raw bytes. Say what they hold, as with np.frombuffer(data, np.float32).")
    if array.dtype.kind == "b":
        raise TypeError("Logits must be real numbers, not booleans. Pass a mask as allow=.")
    if array.dtype.kind == "u":
        raise TypeError(
            f"Logits of {array.dtype.name} are not their own values. If they are quantised, pass scale * "
            "(logits.astype('f4') - zero_point). If they are bfloat16's bits, pass logits.view(ml_dtypes.bfloat16)."
        )
    if array.dtype.name == "bfloat16" and array.dtype.isnative:
        _meet_ml_dtypes(array.dtype)
        return array.view(BFLOAT16)
    with np.errstate(over="ignore"):  # too large becomes +inf, which is reported with its index
        return array.astype(np.float32, order="C")


def _readable(logits: Any) -> NDArray[Any]:
    """An array in one of the core's types, whose last dimension is adjacent in memory."""
    array = logits
    if type(logits) is not ndarray:
        _meet_torch()
        array = as_array(_unmasked(logits))
    if array.dtype not in _READABLE:
        array = _converted(array, logits)
    if array.ndim == 0 or not 1 <= array.shape[-1] <= MAX_WIDTH:
        raise ValueError(f"A row holds 1 to {MAX_WIDTH} logits, but their shape is {array.shape}.")
    if array.strides[-1] != array.itemsize:
        array = np.ascontiguousarray(array)
    readable: NDArray[Any] = array.view(BFLOAT16) if array.dtype.names else array  # the core knows that one object
    return readable


def read_row(logits: Any) -> Row:
    array = _readable(logits)
    if array.ndim == 1:
        return array
    if array.size != array.shape[-1] == 1:
        raise ValueError(f"The logits have shape {array.shape}, a column, but one row is needed. Pass logits.ravel().")
    if array.size != array.shape[-1]:
        raise ValueError(
            f"The logits have shape {array.shape}, but one row is needed. Pass the last one, such as "
            f"logits[{'0, ' * (array.ndim - 2)}-1], or call pysample.sample_batch with a chain for each."
        )
    return array.reshape(-1)


def read_rows(logits: Any, count: int) -> Rows:
    """A row for each of `count` chains, at least one."""
    array = _readable(logits)
    if array.ndim == 3 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 2 or len(array) != count:
        raise ValueError(
            f"The logits have shape {array.shape}, but {count} chains need ({count}, vocabulary). "
            "From a model's output for several positions, pass logits[:, -1]."
        )
    return array


def read_positions(logits: Any, guesses: int) -> Rows:
    """One sequence's rows: one for each guess, and one after the last."""
    array = _readable(logits)
    if array.ndim > 3 or array.size != (guesses + 1) * array.shape[-1] or array.shape[:-1].count(1) < array.ndim - 2:
        raise ValueError(
            f"The logits have shape {array.shape}, but {guesses} guesses need ({guesses + 1}, vocabulary): "
            "the row that each guess would be drawn from, and one more."
        )
    return array.reshape(guesses + 1, -1)


def row_values(row: Row) -> NDArray[np.float64]:
    """A copy of the row as numbers."""
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return widened(row).astype(np.float64)
