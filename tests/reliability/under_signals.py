"""Interrupts calls of every kind with real signals. test_interrupts.py runs this, under the sanitizers too."""

import pickle
import random
import signal
from functools import partial

import numpy as np

from pysample import SamplerChain, sample_batch

ROW = np.random.default_rng(0).normal(0, 2, 3000).astype(np.float32)
WIDE = np.resize(ROW, (2, 500_000))
SIGNALS_FOR_EACH_CALL = 250


def sampling_inside(ids, logits, history):
    return logits + inner.distribution(ROW).probs[0] * 0


inner = SamplerChain(top_p=0.9, seed=0)
plain = SamplerChain(top_k=5, repeat_penalty=1.1, seed=1)
staged = SamplerChain([sampling_inside], seed=2)
ruled = SamplerChain(reasoning_start=[7], reasoning_end=[8], reasoning_budget=3, allowed_ids=range(5, 12), seed=3)
chains = [plain, staged, ruled]

CALLS = [
    *(partial(chain.sample, ROW) for chain in chains),
    *(partial(chain.distribution, ROW) for chain in chains),
    lambda: plain.update(top_k=random.choice([2, 5]), no_repeat_ngram_size=random.choice([0, 4])),
    lambda: plain.explain(ROW),
    lambda: ruled.verify(np.stack([ROW] * 3), [7, 7]),
    lambda: sample_batch(chains, np.stack([ROW] * 3)),
    lambda: sample_batch([plain, ruled], WIDE, threads=2),
]

is_armed = False


def interrupt(*_):
    if is_armed:
        raise KeyboardInterrupt


signal.signal(signal.SIGALRM, interrupt)
random.seed(0)
for call in CALLS:
    call()
    for _ in range(SIGNALS_FOR_EACH_CALL):
        before = [len(chain.history) for chain in chains]
        try:
            is_armed = True
            signal.setitimer(signal.ITIMER_REAL, random.uniform(1e-5, 3e-4))
            while True:  # only an interrupt that gets through ends this
                call()
        except KeyboardInterrupt:
            is_armed = False
        moves = {len(chain.history) - length for chain, length in zip(chains, before, strict=True)}
        assert call is not CALLS[-2] or len(moves) == 1
        assert len(plain.explain(ROW).stages) == 3 + ("no_repeat_ngram_size" in plain.settings)
        assert len(plain.distribution(ROW).ids) == plain.settings["top_k"]
    for chain in chains:
        restored = pickle.loads(pickle.dumps(chain))
        assert [restored.sample(ROW) for _ in range(5)] == [chain.sample(ROW) for _ in range(5)]
print("sound")
