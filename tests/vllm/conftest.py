"""These tests need vLLM, which has an environment of its own: run them with `bash .ci/vllm.sh`."""

import os
from importlib.metadata import distributions
from pathlib import Path

import pytest

# Asked of the installed packages, because this folder could itself be imported as `vllm`.
if any(distributions(name="vllm")):
    os.environ |= {
        # vLLM's kernels run on the CPU, in Triton's interpreter.
        "VLLM_TARGET_DEVICE": "cpu",
        "CUDA_VISIBLE_DEVICES": "",
        "TRITON_INTERPRET": "1",
        "VLLM_CPU_OMP_THREADS_BIND": "nobind",
        "OMP_NUM_THREADS": "1",
        # Nothing leaves this machine.
        "VLLM_HOST_IP": "127.0.0.1",
        "GLOO_SOCKET_IFNAME": "lo",
        "VLLM_NO_USAGE_STATS": "1",
        "DO_NOT_TRACK": "1",
        "HF_HUB_OFFLINE": "1",
        # vLLM's own processes load the stand-in worker and the witness by name.
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *filter(None, [os.getenv("PYTHONPATH")])]),
    }
else:
    collect_ignore_glob = ["test_*.py"]


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    import tiny_served_model

    return tiny_served_model.save(tmp_path_factory.mktemp("model"))
