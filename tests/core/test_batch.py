import os
import subprocess
import sys
import warnings

import numpy as np
import pytest
from random_chains import as_bitmask, random_settings, zipf_row

from pysample import SamplerChain, sample_batch, sample_batch_logprobs

RNG = np.random.default_rng(0)
ROWS = np.stack([zipf_row(RNG, 70000) for _ in range(24)])  # enough for three threads


def chains_for(rows, **settings):
    return [SamplerChain(top_p=0.9, seed=row, **settings) for row in range(len(rows))]


def one_by_one(chains, rows):
    return [chain.copy().sample(row) for chain, row in zip(chains, rows, strict=True)]


@pytest.mark.parametrize("threads", [None, 1, 2, 50])
def test_a_batch_is_a_loop_of_sample(threads):
    rng = np.random.default_rng(1)
    chains = [SamplerChain(**random_settings(rng, 70000) | {"sampler_sequence": None}) for _ in ROWS]
    for _ in range(3):
        chains = [chains[i] for i in rng.permutation(len(chains))[1:]]
        rows = ROWS[: len(chains)]
        expected, tokens = one_by_one(chains, rows), sample_batch(chains, rows, threads=threads)
        assert tokens.dtype == np.int64
        assert tokens.tolist() == expected == [chain.history[-1] for chain in chains]


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="counts threads in /proc")
def test_threads_are_used_only_when_the_work_pays():
    code = """
import os, threading, numpy, pysample
threading.Thread(target=threading.Event().wait, daemon=True).start()  # ThreadSanitizer starts its own with the first
for width in 1000, 600000:
    before = len(os.listdir("/proc/self/task"))
    pysample.sample_batch(pysample.SamplerChain().spawn(4), numpy.zeros((4, width), "f4"), threads=3)
    print(len(os.listdir("/proc/self/task")) - before)
"""
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True).split() == ["0", "2"]


def test_the_seed_does_not_depend_on_the_row_or_thread(make):
    alone, chains = make(seed=7), [make(seed=7) for _ in range(5)]
    for _ in range(32):
        assert set(sample_batch(chains, np.zeros((5, 1000)), threads=2)) == {alone.sample(np.zeros(1000))}


@pytest.mark.parametrize(
    "layout",
    [
        lambda rows: np.stack([rows * 0, rows], axis=1)[:, -1],
        lambda rows: rows[:, None],
        lambda rows: rows[::-1].copy()[::-1],
        np.asfortranarray,
        lambda rows: rows.astype(">f8"),
        list,
    ],
)
def test_layouts(layout):
    chains = chains_for(ROWS[:3])
    assert one_by_one(chains, ROWS[:3]) == sample_batch(chains, layout(ROWS[:3])).tolist()


def test_masks_are_per_row(make):
    chains, rows = [make(temperature=0) for _ in range(3)], np.tile(np.arange(40.0), (3, 1))
    assert sample_batch(chains, rows, allow=[range(5), None, [7, 8]], bitmask=[None, [2], None]).tolist() == [4, 1, 8]
    allowed = np.arange(40) < np.array([[1], [2], [35]])
    assert sample_batch(chains, rows, allow=allowed).tolist() == [0, 1, 34]
    assert sample_batch(chains, rows, bitmask=np.stack([as_bitmask(row) for row in allowed])).tolist() == [0, 1, 34]
    with pytest.raises(TypeError, match="one for each row"):
        sample_batch(chains, rows, allow=[1, 2, 3])
    with pytest.raises(ValueError, match="each of the 3 rows"):
        sample_batch(chains, rows, allow=[None])


@pytest.mark.parametrize("mixed", [False, True])
def test_logprobs(mixed):
    chains = chains_for(ROWS)
    if mixed:
        chains[1:3] = SamplerChain(backend="numpy"), SamplerChain([lambda ids, logits: logits * 2])
    expected = [chain.copy().sample_logprobs(row, 4, raw=True) for chain, row in zip(chains, ROWS, strict=True)]
    assert list(map(repr, sample_batch_logprobs(chains, ROWS, 4, raw=True))) == list(map(repr, expected))
    assert sample_batch_logprobs(chains, ROWS)[0].raw_logprob is None


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("first", [{}, {"backend": "numpy"}])
def test_a_bad_row_is_named_and_no_chain_moves(threads, first):
    chains, rows = [SamplerChain(**first), *chains_for(ROWS[1:], xtc_probability=0.5, mirostat=2)], ROWS.copy()
    before = [chain.__getstate__() for chain in chains]
    rows[13, 5] = rows[20, 1] = np.nan
    for logits, allow, message in [(rows, None, "index 5 "), (ROWS, [None] * 13 + [[1.5]] * 11, "integers")]:
        with pytest.raises((TypeError, ValueError), match=f"row 13: .*{message}") as caught:
            sample_batch(chains, logits, allow=allow, threads=threads)
        assert caught.value.row == 13
    assert [chain.__getstate__() for chain in chains] == before


def test_refusals():
    first, second = chains_for(range(2))
    with pytest.raises(ValueError, match=r"row 2: The chain of row 0 is listed twice.*spawn"):
        sample_batch([first, second, first], ROWS[:3])
    with pytest.raises(TypeError, match="row 1"):
        sample_batch([first, None], ROWS[:2])
    with pytest.raises(ValueError, match="2 chains need"):
        sample_batch([first, second], ROWS[:3])
    with pytest.raises(ValueError, match=r"logits\[:, -1\]"):
        sample_batch([first, second], np.zeros((2, 3, 9)))
    with pytest.raises(ValueError, match="threads"):
        sample_batch([first], ROWS[:1], threads=0)


def test_an_empty_batch():
    assert sample_batch([], ROWS[:0]).shape == (0,)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_threads_work_after_a_fork():
    import signal

    expected = sample_batch(chains_for(ROWS), ROWS, threads=2).tolist()
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        signal.alarm(60)
        try:
            os._exit(sample_batch(chains_for(ROWS), ROWS, threads=2).tolist() != expected)
        finally:
            os._exit(2)
    assert os.waitpid(child, 0)[1] == 0


def test_threads_are_not_needed_once_the_main_thread_has_ended():
    code = """
import threading, numpy, pysample
def serve():
    threading.main_thread().join()
    print(*pysample.sample_batch([pysample.SamplerChain(top_k=1) for _ in "ab"], numpy.zeros((2, 600000)), threads=2))
threading.Thread(target=serve).start()
"""
    assert subprocess.check_output([sys.executable, "-P", "-c", code], text=True).strip() == "0 0"
