"""The tests of tests/vllm with the engine on one GPU, and single steps on CUDA tensors."""

import os
import sys
from importlib.metadata import distributions
from pathlib import Path

import pytest

# Asked of the installed packages, because tests/vllm could itself be imported as `vllm`.
if not (any(distributions(name="vllm")) and pytest.importorskip("torch").cuda.is_available()):
    pytest.skip("needs vLLM and CUDA", allow_module_level=True)

HELPERS = str(Path(__file__).parents[1] / "vllm")
sys.path.insert(0, HELPERS)
os.environ |= {
    "VLLM_GPU_SYNC_CHECK": "error",  # for a wait for the GPU that the plug-in has not declared
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
    # Nothing leaves this machine.
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_NO_USAGE_STATS": "1",
    "HF_HUB_OFFLINE": "1",
    # vLLM's own processes load the witness by name.
    "PYTHONPATH": os.pathsep.join([HELPERS, *filter(None, [os.getenv("PYTHONPATH")])]),
}

import test_steps as steps  # noqa: E402
import tiny_served_model  # noqa: E402
import witness  # noqa: E402
from front_ends import Http, Offline  # noqa: E402
from test_in_vllm import *  # noqa: E402, F403
from test_in_vllm import SPECULATION, Engine  # noqa: E402
from vllm import EngineArgs  # noqa: E402

ON_GPU = {
    "worker_cls": "auto",
    "gpu_memory_utilization": 0.1,
    # Kernels in Triton and torch, so that none of vLLM's compiled ones is needed for the model.
    "attention_backend": "TRITON_ATTN",
    "kernel_config": {
        "enable_jit_warmup": False,
        "enable_cutedsl_warmup": False,
        "ir_op_priority": {name: ["native"] for name in ("rms_norm", "fused_add_rms_norm", "rotary_embedding")},
    },
}
GRAPHS = {"custom_ops": ["none"], "mode": 0, "cudagraph_mode": "FULL_DECODE_ONLY"}
ENGINES = {
    "offline-bfloat16": (Offline, {"dtype": "bfloat16"}),
    "offline-guesses": (Offline, {"speculative_config": SPECULATION}),
    "http-graphs": (Http, {"dtype": "float16", "enforce_eager": False, "compilation_config": GRAPHS}),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_served_model.save(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module", params=ENGINES)
def engine(request, model, tmp_path_factory):
    front_end, options = ENGINES[request.param]
    folder = tmp_path_factory.mktemp("witness")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(witness.FOLDER, str(folder))
        engine = Engine(front_end, ON_GPU | options, model, folder)
    yield engine
    engine.front_end.close()


@pytest.fixture
def runner(model):
    return steps.Runner(EngineArgs(model.path, max_model_len=128, enforce_eager=True).create_engine_config(), "cuda")


@pytest.mark.parametrize("opted_in", [[0, 1, 2, 3, 4, 5], [1, 2, 5], [4]])
def test_a_step_changes_only_rows_that_opted_in(runner, monkeypatch, opted_in):
    steps.test_only_rows_that_opted_in_are_copied_or_changed(runner, monkeypatch, opted_in, copied=False)


def test_a_step_follows_requests_between_slots(runner):
    steps.test_requests_shuffled_between_slots_match_a_plain_loop(runner, steps.LEARNS)
