"""These tests need an NVIDIA GPU and torch built for CUDA. Run them by themselves: `pytest tests/gpu`."""

import os

import pytest

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # JAX would take most of the GPU's memory
os.environ.setdefault("USE_HUB_KERNELS", "NO")  # transformers would download kernels for a model on a GPU


@pytest.fixture(scope="session", autouse=True)
def needs_cuda():
    if not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs CUDA")
