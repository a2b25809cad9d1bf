"""An array in a GPU's memory raises and changes nothing. One in pinned memory is read."""

import pickle

import numpy as np
import pytest

import pysample
from pysample import sample_batch, sample_batch_logprobs

WIDTH = 640
ROWS = np.random.default_rng(0).integers(-64, 64, (2, WIDTH)).astype(np.float32) / 16  # exact in 16 bits
ROW, BOOLS, IDS = ROWS[0], np.arange(WIDTH) % 3 == 0, np.array([5, 70, 300])
WORDS = np.packbits(BOOLS, bitorder="little").view(np.int32)

# Each gets two chains, and a function that puts an array in the memory under test.
CALLS = {
    "sample": lambda a, b, put: a.sample(put(ROW)),
    "sample, with u": lambda a, b, put: a.sample(put(ROW[None]), u=0.5),
    "sample_logprobs": lambda a, b, put: a.sample_logprobs(put(ROW), 3).top_logprobs.tolist(),
    "filter": lambda a, b, put: a.filter(put(ROW)).tolist(),
    "distribution": lambda a, b, put: a.distribution(put(ROW)).ids.tolist(),
    "explain": lambda a, b, put: str(a.explain(put(ROW))),
    "verify": lambda a, b, put: a.verify(put(ROWS), [a.copy().sample(ROW)]),
    "verify, guesses": lambda a, b, put: a.verify(ROWS, put(IDS[:1])),
    "accept": lambda a, b, put: a.accept(put(IDS)),
    "accept, logits": lambda a, b, put: a.accept(5, logits=put(ROW)),
    "accept_prompt": lambda a, b, put: a.accept_prompt(put(IDS[None])),
    "allow, ids": lambda a, b, put: a.sample(ROW, allow=put(IDS)),
    "allow, booleans": lambda a, b, put: a.sample(ROW, allow=put(BOOLS)),
    "deny, ids": lambda a, b, put: a.sample(ROW, deny=put(IDS)),
    "deny, booleans": lambda a, b, put: a.sample(ROW, deny=put(BOOLS)),
    "bitmask": lambda a, b, put: a.sample(ROW, bitmask=put(WORDS)),
    "update": lambda a, b, put: a.update(allowed_ids=put(IDS)),
    "batch": lambda a, b, put: sample_batch([a, b], put(ROWS)).tolist(),
    "batch, logprobs": lambda a, b, put: [row.logprob for row in sample_batch_logprobs([a, b], put(ROWS))],
    "batch, bitmask": lambda a, b, put: sample_batch([a, b], ROWS, bitmask=put(np.stack([WORDS, ~WORDS]))).tolist(),
    "batch, the last mask alone": lambda a, b, put: sample_batch([a, b], ROWS, allow=[None, put(IDS)]).tolist(),
    "generate": lambda a, b, put: [step.tokens for step in pysample.generate(lambda *_: put(ROW[None]), a, [1], 3)],
    "generate, prompt": lambda a, b, put: [s.tokens for s in pysample.generate(lambda *_: ROW[None], a, put(IDS), 3)],
    "beam_search": lambda a, b, put: pysample.beam_search(lambda *_: put(ROW[None]), [1], max_new_tokens=1),
}
each_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


def torch_cuda(array):
    return pytest.importorskip("torch").tensor(array, device="cuda")


def torch_cuda_bfloat16(array):
    return torch_cuda(array).bfloat16() if array.dtype.kind == "f" else torch_cuda(array)


def cupy_device(array):
    return pytest.importorskip("cupy").asarray(array)


def jax_device(array):
    jax = pytest.importorskip("jax")
    return jax.device_put(array, jax.devices("gpu")[0])


def torch_pinned(array):
    return pytest.importorskip("torch").tensor(array).pin_memory()


def torch_pinned_bfloat16(array):
    return torch_cuda_bfloat16(array).cpu().pin_memory()


def cupy_pinned(array):
    pinned = pytest.importorskip("cupyx").empty_like_pinned(array)
    pinned[:] = array
    return pinned


def cupy_managed(array):
    """The CPU could read it, but would not wait for the kernel that writes it."""
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.using_allocator(cupy.cuda.malloc_managed):
        return cupy.array(array)


def jax_pinned(array):
    jax = pytest.importorskip("jax")
    return jax.device_put(array, jax.sharding.SingleDeviceSharding(jax.devices("gpu")[0], memory_kind="pinned_host"))


def jax_cpu(array):
    jax = pytest.importorskip("jax")
    return jax.device_put(jax_device(array), jax.devices("cpu")[0])


@pytest.fixture
def chains(make):
    return [make(repeat_penalty=1.5, xtc_probability=0.5, mirostat=2, seed=seed) for seed in (1, 2)]


@each_call
@pytest.mark.parametrize("put", [torch_cuda, torch_cuda_bfloat16, cupy_device, cupy_managed, jax_device])
def test_a_gpus_memory_raises_and_changes_nothing(chains, call, put):
    before = pickle.dumps(chains)
    with pytest.raises(ValueError, match="Copy it first"):
        call(*chains, put)
    assert pickle.dumps(chains) == before


@each_call
@pytest.mark.parametrize("put", [torch_pinned, torch_pinned_bfloat16, cupy_pinned, jax_pinned, jax_cpu])
def test_the_hosts_memory_is_read_as_numpys(chains, call, put):
    twins = [chain.copy() for chain in chains]
    assert call(*chains, put) == call(*twins, np.asarray)
    assert [(chain.sample(ROW), chain.history) for chain in chains] == [(t.sample(ROW), t.history) for t in twins]


@pytest.mark.parametrize("first", [True, False], ids=["every row", "the last row"])
@pytest.mark.parametrize("put", [torch_cuda, cupy_device, cupy_managed])
def test_a_list_of_rows_raises_too(chains, put, first):
    before = pickle.dumps(chains)
    with pytest.raises((TypeError, ValueError), match=r"\.cpu\(\)|\.get\(\)"):
        sample_batch(chains, [put(ROW) if first else ROW, put(ROWS[1])])
    assert pickle.dumps(chains) == before


def test_jax_copies_a_list_of_rows_by_itself(chains):
    expected = sample_batch([chain.copy() for chain in chains], ROWS)
    assert sample_batch(chains, list(jax_device(ROWS))).tolist() == expected.tolist()


@pytest.mark.parametrize(
    ("put", "copy"),
    [(torch_cuda_bfloat16, lambda row: row.cpu()), (cupy_managed, lambda row: row.get()), (jax_device, np.asarray)],
)
def test_the_errors_advice_works(make, put, copy):
    assert make(seed=1).sample(copy(put(ROW))) == make(seed=1).sample(ROW)
