"""After Ctrl-C or a fork at any point, no lock is held, and each chain is wholly before or wholly after the call."""

import itertools
import os
import pickle
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest

import pysample
from pysample import SamplerChain, sample_batch, sample_batch_logprobs

PACKAGE = str(Path(pysample.__file__).parent)
ROW = np.random.default_rng(0).normal(0, 2, 40).astype(np.float32)
ROWS = np.stack([ROW, ROW[::-1]])
CERTAIN = ROWS + 99 * np.eye(2, 40, 3, np.float32)  # 3 and then 4
WIDE = np.resize(ROW, (2, 500_000))  # worth two threads
STATEFUL = {"repeat_penalty": 1.3, "top_k": 5, "xtc_probability": 0.5, "mirostat": 2}
THINKING = {"reasoning_start": [7], "reasoning_end": [8, 9], "reasoning_budget": 1}


def tilted(ids, logits, history):
    return logits + len(history) * (ids % 2)


KINDS = {
    "c": STATEFUL,
    "numpy": {"mirostat": 2, "backend": "numpy"},
    "user stage": {"sampler_sequence": ["top_k", tilted], "top_k": 5, "mirostat": 2},
    "rules": STATEFUL | THINKING | {"forced_tokens": [3, 4]},
    "a budget at rest": THINKING | {"reasoning_budget": 3},
}


DRAFT = SamplerChain().distribution(ROW)
CALLS = {
    "sample": lambda chain, _: chain.sample(ROW),
    "masked": lambda chain, _: chain.sample_logprobs(ROW.tolist(), 2, raw=True, deny=[0]),
    "looking": lambda chain, _: (chain.distribution(ROW), chain.filter(ROW), chain.explain(ROW), chain.history),
    "accept": lambda chain, _: chain.accept([3, 4]),
    "accept with logits": lambda chain, _: chain.accept(3, logits=ROW),
    "rewind": lambda chain, _: chain.rewind(2),
    "update": lambda chain, _: chain.update(min_keep=2, mirostat=1, sampler_sequence=None, no_repeat_ngram_size=4),
    "reset": lambda chain, _: chain.reset(5),
    "spawn": lambda chain, _: chain.spawn(2),
    "pickle": lambda chain, _: pickle.dumps(chain),
    "take_forced": lambda chain, _: chain.take_forced(),
    "verify": lambda chain, _: chain.verify(CERTAIN, [3]),
    "proposed": lambda chain, _: chain.verify(ROWS, [3], proposed=[DRAFT]),
    "batch": lambda chain, other: sample_batch([other, chain], ROWS),
    "masked batch": lambda chain, other: sample_batch_logprobs([other, chain], ROWS, allow=[range(9), None]),
}


ONLY_FOR = {
    "numpy": ["sample", "accept", "rewind", "update", "verify", "batch"],
    "user stage": ["sample", "update", "verify", "batch"],
    "a budget at rest": ["sample", "rewind", "update", "reset", "verify", "batch"],
}


def interrupted(call, step):
    """Raises before the step-th bytecode that the package runs. Gives the places passed, or None if it raised."""
    places = []

    def trace(frame, event, _):
        if not frame.f_code.co_filename.startswith(PACKAGE):
            return None
        frame.f_trace_opcodes = True
        if event == "opcode" and frame.f_lineno:  # a generator that is being discarded has no line, and hears no signal
            if len(places) == step:
                raise KeyboardInterrupt
            places.append((frame.f_code, frame.f_lasti))
        return trace

    sys._getframe().f_trace_opcodes = True  # Python 3.12 looks for this as tracing starts
    with np.errstate():
        sys.settrace(trace)
        try:
            call()
        except KeyboardInterrupt:
            return None
        finally:
            sys.settrace(None)
    assert step is None or len(places) <= step, "the interrupt was swallowed"
    return places


def everything(chains):
    """The state, and what follows from it. A lock that was left held would make the calls here raise."""
    return [(chain.__getstate__(), [chain.sample(ROW) for _ in range(3)], chain.settings) for chain in chains]


def check_each_bytecode(settings, call):
    start = [SamplerChain(**settings, seed=1), SamplerChain(**STATEFUL, seed=2)]
    for chain in start:
        chain.accept_prompt([1, 2, 1, 7])

    def fresh():
        return [chain.copy() for chain in start]

    call(*(done := fresh()))
    outcomes, chains = [everything(fresh()), everything(done)], fresh()
    places = interrupted(lambda: call(*chains), None)
    assert places
    # In a loop, the first and last visits to a bytecode stand for the rest.
    last = {place: step for step, place in enumerate(places)}
    first = {place: step for step, place in reversed(list(enumerate(places)))}
    for step in sorted({*first.values(), *last.values()}):
        chains = fresh()
        interrupted(lambda chains=chains: call(*chains), step)
        assert everything(chains) in outcomes, places[step]


@pytest.mark.parametrize(
    ("kind", "call"), [(kind, call) for kind in KINDS for call in CALLS if call in ONLY_FOR.get(kind, CALLS)]
)
def test_an_interrupt_at_each_bytecode(kind, call):
    check_each_bytecode(KINDS[kind], CALLS[call])


def test_an_interrupt_while_threads_help():
    check_each_bytecode(THINKING, lambda *chains: sample_batch(chains, WIDE, allow=[None, range(40)], threads=2))


@pytest.mark.skipif(sys.platform == "win32", reason="needs a timer signal")
def test_real_signals():
    script = Path(__file__).with_name("under_signals.py")
    result = subprocess.run([sys.executable, "-P", script], capture_output=True, text=True, timeout=600)
    assert (result.returncode, result.stderr, result.stdout) == (0, "", "sound\n")


def in_child(check):
    import signal

    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child == 0:
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(60)
        try:
            os._exit(0 if check() else 1)
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("kind", KINDS)
def test_a_fork_while_another_thread_samples(kind):
    chain, done, row = SamplerChain(**KINDS[kind], seed=1), threading.Event(), np.resize(ROW, 5000)

    def keep_sampling():
        for step in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            chain.sample(row)
            if step % 200 == 0:
                chain.reset()

    def is_whole():
        restored, twin = pickle.loads(pickle.dumps(chain)), chain.copy()
        return everything([restored]) == everything([twin]) == everything([chain])

    thread = threading.Thread(target=keep_sampling, daemon=True)
    thread.start()
    try:
        assert all(in_child(is_whole) for _ in range(5))
    finally:
        done.set()
        thread.join()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_stage_that_forks_still_holds_its_chain_in_the_child():
    def is_refused():
        with pytest.raises(RuntimeError, match="own chain"):
            chain.reset()
        return chain.history == []

    chain = SamplerChain([lambda ids, logits: logits if in_child(is_refused) else None])
    assert chain.sample([0.0]) == 0
