import threading
import time
from concurrent.futures import Future

import numpy as np
from random_chains import zipf_row

from pysample import SamplerChain, sample_batch

ROW = zipf_row(np.random.default_rng(0), 12000)
SETTINGS = {"top_p": 0.9, "repeat_penalty": 1.3, "dry_multiplier": 0.5, "no_repeat_ngram_size": 2, "mirostat": 2}


def together(*jobs):
    """On daemon threads, so that a deadlock fails the test and does not keep the process alive."""

    def run(job, future):
        try:
            future.set_result(job())
        except Exception as error:
            future.set_exception(error)

    futures = [Future() for _ in jobs]
    for job, future in zip(jobs, futures, strict=True):
        threading.Thread(target=run, args=(job, future), daemon=True).start()
    return [future.result(timeout=120) for future in futures]


def drawing(chain, count=300):
    return lambda: [chain.sample(ROW) for _ in range(count)]


def test_a_shared_chain_draws_as_if_in_turn():
    shared = SamplerChain(**SETTINGS, seed=1)
    expected = drawing(shared.copy(), 1200)()
    together(*[drawing(shared)] * 4)
    assert shared.history == expected


def test_separate_chains_do_not_disturb_each_other():
    chains = [SamplerChain(**SETTINGS, seed=seed) for seed in range(4)]
    expected = [drawing(chain.copy())() for chain in chains]
    assert together(*map(drawing, chains)) == expected


def test_batches_that_share_chains_do_not_deadlock():
    chains, rows = [SamplerChain(**SETTINGS, seed=seed) for seed in range(4)], np.tile(ROW, (4, 1))
    expected = [drawing(chain.copy(), 400)() for chain in chains]
    together(*(lambda order=order: [sample_batch(order, rows) for _ in range(200)] for order in (chains, chains[::-1])))
    assert [chain.history for chain in chains] == expected


def test_changes_from_another_thread_leave_a_sound_chain():
    chain = SamplerChain(**SETTINGS, seed=1)

    def meddle():
        for step in range(150):
            chain.accept(range(100)), chain.update(repeat_last_n=step), chain.copy(), chain.explain(ROW)
            chain.rewind(100)

    together(drawing(chain), meddle)
    assert len(chain.history) == 300
    assert drawing(chain.copy(), 20)() == drawing(chain, 20)()


def test_a_thread_that_samples_without_pause_does_not_starve_another():
    chain, done = SamplerChain([lambda ids, logits: time.sleep(0.002) or logits]), threading.Event()

    def busy():
        while not done.is_set():
            chain.sample([0.0], accept=False)

    def latecomer():
        for token in range(20):
            chain.accept(token)
        done.set()

    together(busy, latecomer)
    assert chain.history == list(range(20))
