"""Arrays that DLPack's plain path cannot read. Their libraries are large, so stand-ins repeat what they do."""

from types import SimpleNamespace

import numpy as np
import pytest

from pysample import SamplerChain

ROW = np.array([1, 3.5, 2, -1], np.float32)
BFLOAT16_BITS = (ROW.view(np.uint32) >> 16).astype(np.uint16)


def assert_reads_as_row(logits):
    np.testing.assert_array_equal(SamplerChain().filter(logits), ROW - ROW.max())


class OnMetal:
    """As MLX's array on a Mac."""

    def __dlpack_device__(self):
        return 8, 0

    def __dlpack__(self, *, dl_device=None, **_):
        if dl_device != (1, 0):
            raise RuntimeError("The capsule would point to a Metal buffer.")
        return ROW.__dlpack__()


class OnlyOnMetal(OnMetal):
    def __dlpack__(self, stream=None):
        raise RuntimeError("The capsule would point to a Metal buffer.")


class Sharded:
    """As JAX's array on several devices."""

    def __dlpack__(self, **_):
        raise BufferError("Only an array on one device has a capsule.")

    __dlpack_device__ = __dlpack__

    def __array__(self, dtype=None, copy=None):
        return ROW


def test_metal_memory_is_asked_for_on_the_cpu():
    assert_reads_as_row(OnMetal())
    with pytest.raises(ValueError, match=r"device type 8.*Copy it first"):
        SamplerChain().sample(OnlyOnMetal())


def test_an_array_on_several_devices_is_gathered():
    assert_reads_as_row(Sharded())


class OpenVinoTensor:
    element_type = bytes_data = None

    def __init__(self, data, type_name):
        self.data, self.element_type = data, SimpleNamespace(get_type_name=lambda: type_name)


def test_an_openvino_tensor_is_read_by_its_element_type():
    assert_reads_as_row(OpenVinoTensor(ROW[None, None], "f32"))
    assert_reads_as_row(OpenVinoTensor(ROW.astype(np.float16), "f16"))
    assert_reads_as_row(OpenVinoTensor(BFLOAT16_BITS.view(np.float16), "bf16"))
    with pytest.raises(TypeError, match="of i4 cannot be read"):
        SamplerChain().sample(OpenVinoTensor(np.zeros(4, np.int8), "i4"))
