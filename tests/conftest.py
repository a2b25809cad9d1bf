from functools import partial

import pytest

import pysample
from pysample.core import available_isas, lib


@pytest.fixture(params=["c", "numpy"])
def backend(request):
    return request.param


@pytest.fixture
def make(backend):
    """SamplerChain, once on each backend."""
    return partial(pysample.SamplerChain, backend=backend)


@pytest.fixture
def use_isa():
    """A function that switches the kernels until the test ends."""
    before = pysample.isa()
    yield lambda name: lib.ps_isa_use(name.encode()) or pytest.fail(f"{name} is not available")
    lib.ps_isa_use(before.encode())


@pytest.fixture(params=available_isas())
def isa(request, use_isa):
    """Runs the test once on each instruction set that this CPU has."""
    use_isa(request.param)
    return request.param
