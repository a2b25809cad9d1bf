"""What the core allocates, and what it does when it cannot. test_memory.py runs this with allocator.c preloaded."""

import ctypes
import gc
import itertools
import pickle
import re
import sys
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

from pysample import SamplerChain, _core, sample_batch, sample_batch_logprobs

ROW = np.random.default_rng(0).normal(0, 2, 20_000).astype(np.float32)
SHORT = ROW[:200]
WITH_HISTORY = {"repeat_penalty": 1.1, "dry_multiplier": 0.8, "no_repeat_ngram_size": 3, "mirostat": 2}
EVERY_STAGE = WITH_HISTORY | {
    "logit_bias": {1: 2},
    "top_n_sigma": 9,
    "top_k": 15_000,
    "tfs_z": 0.999,
    "typical_p": 0.99,
    "top_p": 0.99,
    "min_p": 1e-6,
    "epsilon_cutoff": 1e-9,
    "eta_cutoff": 1e-9,
    "xtc_probability": 0.5,
    "dynatemp_range": 0.2,
}


class Ledger(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_int64)
        for name in ("code_start", "code_end", "calls", "bytes", "peak_bytes", "refuse", "refused_at")
    )


@pytest.fixture
def ledger():
    ledger = Ledger.in_dll(ctypes.CDLL(None), "ledger")
    core = str(Path(_core.__file__).resolve())
    spans = [line.split()[0].split("-") for line in Path("/proc/self/maps").read_text().splitlines() if core in line]
    ledger.code_start, ledger.code_end = int(spans[0][0], 16), int(spans[-1][1], 16)
    gc.collect()
    _core.lib.py_free_scratches()
    ledger.refuse, ledger.peak_bytes = 0, ledger.bytes
    return ledger


def with_no_scratch(function, *arguments):
    _core.lib.py_free_scratches()
    try:
        return function(*arguments)
    finally:
        _core.lib.py_free_scratches()


# ---- Failed allocation ----


def unchanged(ids, logits):
    return logits


def draw_until_the_history_has_grown(chain):
    while len(chain.history) < 600:
        chain.sample(SHORT)


OPERATIONS = {
    "construct": lambda chain: SamplerChain(seed=1, **WITH_HISTORY).sample(ROW),
    "sample": lambda chain: chain.sample(ROW),
    "sample_logprobs": lambda chain: chain.sample_logprobs(ROW, 3, raw=True).token,
    "distribution": lambda chain: chain.distribution(ROW).ids.tolist(),
    "filter": lambda chain: chain.filter(ROW).tolist(),
    "explain": lambda chain: str(chain.explain(ROW)),
    "batch": lambda chain: sample_batch([chain, chain.copy(2)], np.stack([ROW, ROW])).tolist(),
    "accept": lambda chain: chain.accept(range(1000)),
    "accept with logits": lambda chain: chain.accept(5, logits=ROW),
    "update": lambda chain: chain.update(repeat_last_n=-1),
    "copy": lambda chain: chain.copy().history,
    "unpickle": lambda chain: pickle.loads(pickle.dumps(chain)).history,
    "reset": lambda chain: chain.reset(),
    "user stage": lambda chain: SamplerChain([unchanged], seed=1).sample(ROW),
    "rewind": lambda chain: chain.rewind(250),
    "verify": lambda chain: chain.verify(np.stack([ROW] * 3), [1, 2]),
    "spawn": lambda chain: [child.seed for child in chain.spawn(2)],
    "growth": draw_until_the_history_has_grown,
}


def refuse_each_allocation(ledger, name):
    """Yields the address of each call that was refused."""
    for nth in itertools.count(1):
        chain = SamplerChain(seed=1, **WITH_HISTORY)
        chain.accept_prompt(np.arange(300) % 50)
        before, twin = chain.__getstate__(), chain.copy()
        expected = OPERATIONS[name](twin)

        ledger.refuse, ledger.refused_at = ledger.calls + nth, 0
        try:
            result = with_no_scratch(OPERATIONS[name], chain)
        except MemoryError:
            assert ledger.refused_at
            assert name == "growth" or chain.__getstate__() == before
            result = OPERATIONS[name](chain)
        ledger.refuse = 0
        assert result == expected
        assert chain.__getstate__() == twin.__getstate__()
        assert chain.sample(ROW) == twin.sample(ROW)
        if not ledger.refused_at:
            assert nth > 1
            return
        yield ledger.refused_at


def test_every_allocation_may_fail_without_harm_or_leak(ledger):
    held = ledger.bytes
    refused = {address for name in OPERATIONS for address in refuse_each_allocation(ledger, name)}
    source = "".join(path.read_text() for path in (Path(__file__).parents[2] / "csrc").rglob("*.c"))
    assert len(refused) >= len(re.findall(r"\b[mc]alloc\(", source)) > 0
    gc.collect()
    _core.lib.py_free_scratches()
    assert ledger.bytes == held


def test_a_call_that_was_refused_its_scratch_can_be_made_again(ledger):
    chain = SamplerChain(top_k=1)

    def twice(nth):
        ledger.refuse = ledger.calls + nth
        with pytest.raises(MemoryError):
            chain.distribution(ROW)
        return chain.sample(ROW)

    assert [with_no_scratch(twice, nth) for nth in (1, 2)] == [ROW.argmax()] * 2


# ---- How much ----


@pytest.mark.parametrize("settings", [{}, EVERY_STAGE, {"adaptive_target": 0.3}])
def test_a_warm_draw_allocates_only_room_for_the_history(ledger, settings):
    chain = SamplerChain(seed=1, **settings)
    chain.sample(ROW)
    calls = ledger.calls
    for row, allow in itertools.product([ROW, ROW.astype(np.float16)], [None, range(3, 9000), [9, 4, 7], ROW > 0]):
        chain.sample(row, allow=allow, accept=False)
        chain.sample_logprobs(row, 5, raw=True, allow=allow, accept=False)
    assert ledger.calls == calls
    for _ in range(10_000):
        chain.sample(ROW[:1000])
    assert 0 < ledger.calls - calls < 40  # it grows geometrically


@pytest.mark.parametrize("width", [4096, 50_257, 1_000_003])
def test_the_scratch_takes_at_most_32_bytes_a_logit(ledger, width):
    chain = SamplerChain(seed=1, **EVERY_STAGE)
    held = ledger.peak_bytes = ledger.bytes
    with_no_scratch(chain.sample, np.resize(ROW, width))
    assert 0 < ledger.peak_bytes - held <= 32 * width


def memory_of(ledger, function):
    """The most that the core and Python held at once."""
    held = ledger.peak_bytes = ledger.bytes
    tracemalloc.start()
    try:
        function()
        return ledger.peak_bytes - held + tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("settings", [{}, EVERY_STAGE | {"repeat_last_n": -1, "dry_penalty_last_n": -1}])
def test_a_chain_without_history_takes_at_most_16_kb(ledger, settings):
    assert memory_of(ledger, lambda: [SamplerChain(**settings) for _ in range(200)]) <= 200 * 16_000


@pytest.mark.parametrize("huge", [2**28 - 1, 2**31 - 1, 2**31, 10**30])
def test_huge_numbers_take_no_memory(ledger, make, huge):
    counts = ["top_k", "min_keep", "repeat_last_n", "dry_penalty_last_n", "dry_allowed_length", "no_repeat_ngram_size"]
    settings = {"repeat_penalty": 1.1, "dry_multiplier": 0.8, "top_p": 0.1} | dict.fromkeys(counts, huge)
    token = min(huge, 2**31 - 1)

    def use():
        chain = make(vocab_size=huge, penalty_exempt=[token], bad_words_ids=[[token, token]], **settings)
        chain.accept_prompt([token, 1, token])
        chain.sample(SHORT, allow=range(200))
        assert len(chain.sample_logprobs(SHORT, huge).top_ids) == len(SHORT)
        assert len(chain.explain(SHORT, top=huge).stages[-1].top_ids) == len(SHORT)
        assert len(sample_batch_logprobs([chain], SHORT[None], huge, threads=huge)[0].top_ids) == len(SHORT)
        for refused in (
            lambda: make(logit_bias={huge: 1}).sample(SHORT),
            lambda: chain.sample(SHORT, allow=[huge]),
            lambda: chain.sample(SHORT, allow=range(0, huge, 2)),
            lambda: chain.rewind(huge),
        ):
            with pytest.raises(ValueError):
                refused()

    make().sample(SHORT)  # the first use imports the backend
    assert memory_of(ledger, use) < 1_000_000


# ---- Leaks ----


def assert_no_leak(ledger, function, rounds):
    for _ in range(rounds // 50):
        function()
    gc.collect()
    core_bytes, python_blocks = ledger.bytes, sys.getallocatedblocks()
    for _ in range(rounds):
        function()
    gc.collect()
    assert ledger.bytes == core_bytes
    assert sys.getallocatedblocks() - python_blocks < 200


def test_a_million_calls_leak_nothing(ledger):
    chain, staged, bitmask = SamplerChain(seed=1, **WITH_HISTORY), SamplerChain([unchanged]), np.full(7, 5, np.int32)
    references = sys.getrefcount(SHORT), sys.getrefcount(bitmask)

    def five_hundred_calls():
        for _ in range(245):
            chain.sample(SHORT)
            chain.sample(SHORT, bitmask=bitmask, accept=False)
        chain.sample_logprobs(SHORT, 2, raw=True, allow=[1, 5])
        chain.sample_logprobs(SHORT, 2, raw=True, allow=range(9))
        chain.verify(np.stack([SHORT, SHORT]), [1])
        chain.distribution(SHORT)
        chain.filter(SHORT)
        chain.explain(SHORT)
        staged.sample(SHORT, accept=False)
        sample_batch([chain], SHORT[None])
        with suppress(ValueError):
            chain.sample([np.nan])
        chain.update(top_k=100)
        chain.accept(1)
        chain.reset()

    assert_no_leak(ledger, five_hundred_calls, 2000)
    assert (sys.getrefcount(SHORT), sys.getrefcount(bitmask)) == references


def test_a_hundred_thousand_chains_leak_nothing(ledger):
    def four_chains():
        chain = SamplerChain(seed=1, **WITH_HISTORY)
        chain.sample(SHORT)
        chain.copy().copy(2).copy()

    assert_no_leak(ledger, four_chains, 25_000)
