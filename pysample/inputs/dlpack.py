"""DLPack arrays. NumPy reads them all except bfloat16, so that one is relabelled while NumPy looks."""

import ctypes
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

_CPU, _METAL = 1, 8
# Also pinned memory of CUDA and ROCm. Not CUDA's managed memory: nothing would wait for the kernel that writes it.
_HOST_DEVICES = (_CPU, 3, 11)
_UNSIGNED, _BFLOAT = 1, 4


class _TensorStart(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
    )


class _VersionedStart(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager_and_deleter", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("tensor", _TensorStart),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Relabelling:
    def __init__(self, source: Any, **options: Any) -> None:
        self.source, self.options = source, options
        self.relabelled: Any = None

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.source.__dlpack__(**options | self.options)
        name = _capsule_name(capsule)
        address = _capsule_pointer(capsule, name)
        versioned = name == b"dltensor_versioned"
        tensor = _VersionedStart.from_address(address).tensor if versioned else _TensorStart.from_address(address)
        if tensor.type_code == _BFLOAT:
            tensor.type_code, self.relabelled = _UNSIGNED, tensor
        return capsule


def _viewed(relabelling: _Relabelling, bfloat16: np.dtype[Any]) -> NDArray[Any]:
    array: NDArray[Any] = np.from_dlpack(relabelling)
    if relabelling.relabelled is None:
        return array
    relabelling.relabelled.type_code = _BFLOAT
    return array.view(bfloat16)


def from_dlpack(source: Any, bfloat16: np.dtype[Any]) -> NDArray[Any] | None:
    """None if the CPU cannot read it. `bfloat16` is the dtype to give an array of those."""
    device_type, _ = source.__dlpack_device__()
    if device_type in _HOST_DEVICES:
        return _viewed(_Relabelling(source), bfloat16)
    if device_type == _METAL:  # Apple's GPUs share the CPU's memory, so asking for it there costs no copy
        with suppress(BufferError, TypeError):  # its library refuses, or is older than that option
            return _viewed(_Relabelling(source, dl_device=(_CPU, 0)), bfloat16)
    return None
