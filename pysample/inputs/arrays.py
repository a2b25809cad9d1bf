"""Any array on the CPU as a NumPy view, without importing the library that made it."""

import sys
from collections.abc import Iterator, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pysample.inputs.spelling import shown

# NumPy has no bfloat16, so its bits travel under a dtype that nothing else has.
BFLOAT16 = np.dtype([("bfloat16", np.uint16)])
_DEEPEST = 4  # lists within lists


def _not_on_cpu(device: object) -> ValueError:
    return ValueError(
        f"The array is on {device}, and pysample reads CPU memory. "
        "Copy it first: .cpu() in torch, .get() in CuPy, np.asarray in JAX."
    )


def is_torch_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def _from_torch(tensor: Any) -> Any:
    torch = sys.modules["torch"]
    if not tensor.is_cpu:
        raise _not_on_cpu(tensor.device)
    if tensor.dtype == torch.bfloat16:
        return tensor.detach().resolve_neg().view(torch.int16).numpy().view(BFLOAT16)
    is_float8 = tensor.is_floating_point() and tensor.element_size() == 1
    return (tensor.float() if is_float8 else tensor).numpy(force=True)


def _from_dlpack(source: Any) -> Any:
    from pysample.inputs.dlpack import from_dlpack

    try:
        array = from_dlpack(source, BFLOAT16)
    except BufferError:  # DLPack describes one piece of memory, and JAX may spread an array over several devices
        if not hasattr(source, "__array__"):
            raise
        return source
    if array is None:
        raise _not_on_cpu(f"a GPU or other accelerator (DLPack device type {int(source.__dlpack_device__()[0])})")
    return array


def _from_openvino(tensor: Any) -> Any:
    """Its `data` shows the types that NumPy lacks as others of the same size: bfloat16 as float16, for one."""
    array, kind = tensor.data, tensor.element_type.get_type_name()
    if kind == "bf16":
        return array.view(BFLOAT16)
    if kind not in ("boolean", f"{array.dtype.kind}{8 * array.itemsize}"):
        raise TypeError(f"An openvino.Tensor of {kind} cannot be read. Have the model output f32, f16 or bf16.")
    return array


def as_array(value: Any) -> NDArray[Any]:
    if type(value) is np.ndarray:
        return value
    if is_torch_tensor(value):
        value = _from_torch(value)
    elif isinstance(value, list | tuple) and value and is_torch_tensor(value[0]):
        value = np.stack([as_array(item) for item in value])
    elif hasattr(value, "__dlpack__") and not isinstance(value, np.ndarray):
        value = _from_dlpack(value)
    elif hasattr(type(value), "element_type") and hasattr(type(value), "bytes_data"):
        value = _from_openvino(value)
    return np.asarray(value)


def widened(array: NDArray[Any]) -> NDArray[Any]:
    """bfloat16 as float32, so that NumPy can compute with it. Other arrays as they are."""
    return (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32) if array.dtype == BFLOAT16 else array


def _check_listed(name: str, items: Sequence[Any]) -> None:
    """NumPy would pad every item to the length of the longest text, and name no setting in its errors."""
    for _ in range(_DEEPEST):
        kinds = set(map(type, items))
        if not kinds.isdisjoint((str, bytes)):
            text = next(item for item in items if isinstance(item, str | bytes))
            raise TypeError(f"{name} must be numbers, not text such as {shown(text)}.")
        if kinds.isdisjoint((list, tuple)):
            return
        if len(items) > 1 and not (kinds <= {list, tuple} and len(set(map(len, items))) == 1):
            break
        items = [inner for item in items for inner in item]
    raise ValueError(f"{name} must be a single row, not nested lists such as {shown(items)}.")


def as_vector(name: str, value: Any) -> NDArray[Any]:
    """One dimension, from a scalar, a collection, or an array whose other dimensions are 1."""
    if isinstance(value, list | tuple | Set | Iterator):
        _check_listed(name, value := list(value))
    array = as_array(value)
    if array.ndim == 1:
        return array
    if any(length != 1 for length in array.shape[:-1]):
        raise ValueError(f"{name} has shape {array.shape}, but must be a single row.")
    return array.reshape(-1)


def integer_vector(name: str, value: Any) -> NDArray[Any]:
    array = as_vector(name, value)
    if array.dtype.kind in "iu":
        return array
    if array.size == 0:
        return np.empty(0, np.int64)
    if array.dtype == object and all(isinstance(item, int) for item in array):
        raise ValueError(f"{name} has {shown(max(array, key=abs))}, which is out of range.")
    raise TypeError(f"{name} must be integers, not {array.dtype.name} such as {shown(array[:1].tolist()[0])}.")
