"""Another thread may rewrite an array during a call. Any token may come of that, or a ValueError, but no crash."""

import threading
from contextlib import contextmanager, suppress

import numpy as np
import pytest
from random_chains import as_bitmask, random_history, random_settings, zipf_row

from pysample import SamplerChain, sample_batch

WIDTH = 20_000


@contextmanager
def rewritten(versions):
    array, done = versions[0].copy(), threading.Event()

    def rewrite():
        while not done.is_set():
            for version in versions:
                np.copyto(array, version)  # releases the GIL

    thread = threading.Thread(target=rewrite)
    thread.start()
    try:
        yield array
    finally:
        done.set()
        thread.join()


def versions_of(argument, rng):
    if argument == "logits":
        row = zipf_row(rng, WIDTH)
        sparse, spoilt = np.where(row > -4, row, -np.inf), np.where(rng.random(WIDTH) < 0.001, np.nan, row)
        return np.array([row, row * 0, sparse, row + 1e30, -row, spoilt, row - np.inf, row[::-1]], np.float32)
    if argument == "allow":
        ids = np.arange(6000)
        return np.array([ids, 3 * ids, rng.permutation(ids), ids + 14_000, ids + 2**40, 2 * ids, -ids], np.int64)
    return np.array([as_bitmask(rng.random(WIDTH) < share) for share in (1, 0.001, 0.5, 0, 0.01)])


@pytest.mark.parametrize("argument", ["logits", "allow", "bitmask"])
def test_an_array_rewritten_during_calls_gives_ids_in_the_row(argument):
    rng, answers = np.random.default_rng(0), []
    calls = [
        lambda chain, **given: [chain.sample(**given)],
        lambda chain, **given: chain.sample_logprobs(top=300, raw=True, **given).top_ids,
        lambda chain, **given: chain.distribution(**given).ids,
        lambda chain, **given: chain.explain(**given).stages[-1].top_ids,
        lambda chain, **given: sample_batch([chain], **{name: array[None] for name, array in given.items()}),
    ]
    with rewritten(versions_of(argument, rng)) as array, np.errstate(all="ignore"):
        given = {"logits": zipf_row(rng, WIDTH), argument: array}
        for _ in range(60):
            chain = SamplerChain(**random_settings(rng, WIDTH))
            chain.accept_prompt(random_history(rng, WIDTH))
            for call in calls * 3:
                with suppress(ValueError):
                    answers.append(np.array(call(chain, **given)))
    ids = np.concatenate(answers)
    assert 0 <= ids.min() <= ids.max() < WIDTH
