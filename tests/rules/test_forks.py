import multiprocessing
import threading

import numpy as np
import pytest
from plain_rules import PIECES, token, tokenizer

from pysample import SamplerChain

pytest.importorskip("llguidance")

ROW = np.zeros(len(PIECES), np.float32)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_while_another_thread_works_out_a_mask():
    chain, done = SamplerChain(tokenizer=tokenizer(), regex="[01]{1,500}[^x]*", seed=1), threading.Event()
    sibling = chain.copy()

    def keep_masking():
        while not done.is_set():
            chain.accept(token("0"))
            chain.distribution(ROW)
            chain.rewind(1)

    def use_them():
        for each in (chain.copy(), chain, sibling):
            each.accept_prompt(0)
            assert sorted(each.distribution(ROW).ids) == [token("0"), token("1")]

    thread = threading.Thread(target=keep_masking, daemon=True)
    thread.start()
    try:
        for _ in range(20):
            child = multiprocessing.get_context("fork").Process(target=use_them)
            child.start()
            child.join(60)
            child.kill()
            assert child.exitcode == 0
    finally:
        done.set()
        thread.join()
