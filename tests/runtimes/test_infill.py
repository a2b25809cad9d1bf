"""The infill stage: cases that can be checked by eye, and random rows against llama.cpp's own."""

import ctypes
import pickle
from functools import partial

import numpy as np
import pytest
from random_chains import pick
from tiny_gguf import BOS, EOS, PIECES

from pysample import sample_batch

llama_cpp = pytest.importorskip("llama_cpp")

WIDTH = len(PIECES)
FLAT = dict.fromkeys([b"0", b"1", b"2", b"3", b"4", b"5"], 1 / 6)


@pytest.fixture(scope="module")
def llm(tiny_gguf_path):
    return llama_cpp.Llama(tiny_gguf_path, vocab_only=True, verbose=False)


@pytest.fixture
def infill(make, llm):
    return partial(make, tokenizer=llm, infill=True)


def row_of(probs):
    """The other tokens are possible, but only just."""
    row = np.full(WIDTH, -40, np.float32)
    row[[PIECES.index(piece) for piece in probs]] = np.log(list(probs.values()))
    return row


def left(chain, row, **mask):
    return [PIECES[token] for token in chain.distribution(row, **mask).ids]


@pytest.mark.parametrize(
    ("probs", "expected"),
    [
        ({b"a": 0.85, b"b": 0.1, b"</s>": 0.05}, [b"a", b"</s>"]),
        ({b"a": 0.7, b"b": 0.15, b"</s>": 0.15}, [b"</s>"]),
        ({b"a": 0.45, b"b": 0.4, b"c": 0.15}, [b"a", b"b"]),
        ({b"a": 0.75, b"b": 0.25}, [b"a"]),
        ({b"x": 0.3, b" t": 0.25, b" the": 0.24, b" ": 0.21}, [b" t"]),
        ({b"x": 0.3, b" the": 0.25, b" t": 0.24, b" ": 0.21}, [b" the"]),
        ({b"x": 0.55, b"<": 0.19, b"<s>": 0.18, b"y": 0.08}, [b"x"]),
        (FLAT, [b"</s>"]),
    ],
)
def test_tokens_left(infill, probs, expected):
    assert left(infill(top_k=len(probs)), row_of(probs)) == expected


def test_it_never_ends_with_a_token_that_is_masked_or_banned(infill):
    row, unchanged = row_of(FLAT), list(FLAT)
    assert left(infill(top_k=6), row, allow=range(EOS)) == unchanged
    assert left(infill(top_k=6), row[:EOS]) == unchanged
    assert left(infill(top_k=6), np.where(np.arange(WIDTH) == EOS, -np.inf, row)) == unchanged
    for ban in ({"logit_bias": {EOS: -np.inf}}, {"min_tokens": 1}, {"vocab_size": EOS}, {"bad_words_ids": [[EOS]]}):
        assert left(infill(top_k=6, **ban), row) == unchanged
        assert left(infill(["top_k", "bans", "infill"], top_k=6, **ban), row) == unchanged


def test_ids_beyond_the_vocabulary_have_no_text(infill):
    assert infill().distribution(np.r_[np.full(WIDTH, -40), 0, 0]).ids.tolist() == [WIDTH, WIDTH + 1, EOS]


def test_it_is_a_built_in_stage_everywhere(infill):
    chain, row = infill("ki", top_k=6, seed=1), row_of(FLAT)
    assert [stage.name for stage in chain.explain(row).stages] == ["input", "top_k", "infill"]
    assert chain.settings["infill"] is True and chain.settings["sampler_sequence"] == ["top_k", "infill"]
    assert b"Infill" not in (stored := pickle.dumps(chain))
    assert sample_batch([chain, chain.copy(), pickle.loads(stored)], np.tile(row, (3, 1))).tolist() == [EOS] * 3
    drawn = chain.sample_logprobs(row, raw=True)
    assert (drawn.token, drawn.logprob, drawn.raw_logprob) == pytest.approx((EOS, 0, -40))
    chain.update(infill=False)
    assert left(chain, row) == list(FLAT)


class LlamaCppInfill:
    """Top-k, infill and the draw."""

    def __init__(self, llm, top_k, seed):
        self.chain = llama_cpp.llama_sampler_chain_init(llama_cpp.llama_sampler_chain_default_params())
        for sampler in (
            llama_cpp.llama_sampler_init_top_k(top_k),
            llama_cpp.llama_sampler_init_infill(llama_cpp.llama_model_get_vocab(llm.model)),
            llama_cpp.llama_sampler_init_dist(seed),
        ):
            llama_cpp.llama_sampler_chain_add(self.chain, sampler)

    def __del__(self):
        llama_cpp.llama_sampler_free(self.chain)

    def sample(self, row):
        """The token, and the probabilities that it was drawn from."""
        data = np.zeros(len(row), [("id", np.int32), ("logit", np.float32), ("p", np.float32)])
        data["id"], data["logit"] = np.arange(len(row)), row
        pointer = data.ctypes.data_as(llama_cpp.llama_token_data_p)
        candidates = llama_cpp.llama_token_data_array(pointer, len(row), -1, False)
        llama_cpp.llama_sampler_apply(self.chain, ctypes.byref(candidates))
        probs = np.zeros(len(row))
        probs[data["id"][: candidates.size]] = data["p"][: candidates.size]
        return data["id"][candidates.selected], probs


@pytest.mark.parametrize("top_k", [0, 3, 40])
def test_same_tokens_as_llama_cpp(infill, llm, top_k):
    rng, ours, theirs = np.random.default_rng(top_k), infill(top_k=top_k, seed=7), LlamaCppInfill(llm, top_k, 7)
    related = [*range(256, BOS), *b' \n:".*#hieoa<', BOS]
    ended = had_a_choice = 0
    for _ in range(300):
        row = rng.normal(0, 1, WIDTH).astype(np.float32)
        row[rng.choice(related, pick(rng, [3, 8, 30]))] += pick(rng, [3, 8])
        row[EOS] += pick(rng, [-20, -5, 5])
        token, probs = theirs.sample(row)
        np.testing.assert_allclose(ours.distribution(row).dense(), probs, atol=1e-6)
        assert ours.sample(row) == token
        ended, had_a_choice = ended + (token == EOS), had_a_choice + (probs.max() < 0.9)
    assert ended > 10 and had_a_choice > 10
