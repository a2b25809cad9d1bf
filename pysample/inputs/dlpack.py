"""DLPack arrays. NumPy reads them all except bfloat16, so that one is relabelled while NumPy looks."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pysample.inputs.arrays import BFLOAT16, not_on_cpu

_HOST_DEVICES = (1, 3, 11, 13)  # the CPU, pinned memory of CUDA and ROCm, and CUDA's managed memory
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
    def __init__(self, source: Any) -> None:
        self.source = source
        self.relabelled: Any = None

    def __dlpack__(self, **options: Any) -> Any:
        capsule = self.source.__dlpack__(**options)
        name = _capsule_name(capsule)
        address = _capsule_pointer(capsule, name)
        versioned = name == b"dltensor_versioned"
        tensor = _VersionedStart.from_address(address).tensor if versioned else _TensorStart.from_address(address)
        if tensor.type_code == _BFLOAT:
            tensor.type_code, self.relabelled = _UNSIGNED, tensor
        return capsule


def from_dlpack(source: Any) -> NDArray[Any]:
    device_type, _ = source.__dlpack_device__()
    if device_type not in _HOST_DEVICES:
        raise not_on_cpu(f"a GPU or other accelerator (DLPack device type {int(device_type)})")
    relabelling = _Relabelling(source)
    array: NDArray[Any] = np.from_dlpack(relabelling)
    if relabelling.relabelled is None:
        return array
    relabelling.relabelled.type_code = _BFLOAT
    return array.view(BFLOAT16)
