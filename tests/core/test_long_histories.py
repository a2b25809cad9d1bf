"""The core takes short cuts where a history is long or a row is wide. Each must give what the plain rule gives."""

import pickle
from functools import partial

import numpy as np
import pytest

from pysample import SamplerChain

WIDTH = 20_001
PENALTIES = {
    "repeat": {"repeat_penalty": 1.3},
    "frequency": {"frequency_penalty": 0.2},
    "presence of the output": {"presence_penalty": 3, "repeat_penalty": 1.1, "penalty_scope": "output"},
    "exempt": {"frequency_penalty": 0.1, "presence_penalty": -0.1, "penalty_exempt": list(range(0, WIDTH, 3))},
    "raising": {"frequency_penalty": 0.01, "presence_penalty": -4},
}
LATER_STAGES = {
    "greedy": {"temperature": 0},
    "top-k": {"top_k": 40},
    "wide top-k": {"top_k": 700},
    "min-p": {"min_p": 0.01, "min_keep": 5},
    "temperature first": {"temperature": 0.6, "min_p": 0.05, "sampler_sequence": ["penalties", "temperature", "min_p"]},
    "among edits": {"top_k": 30, "logit_bias": {3: 9, 8: -np.inf}, "dry_multiplier": 1, "no_repeat_ngram_size": 2},
    "top-p": {"top_p": 0.6},
    "top-p with a minimum": {"top_p": 0.01, "min_keep": 300},
    "top-p after edits and temperature": {
        "top_p": 0.8,
        "temperature": 0.5,
        "logit_bias": {3: 9, 8: -np.inf, 11: -3},
        "sampler_sequence": ["penalties", "temperature", "top_p"],
    },
    "whole row": {},
}


def pair(**settings):
    return [SamplerChain(**settings, seed=1, backend=backend) for backend in ("c", "numpy")]


def assert_same(chains, row, **mask):
    ours, theirs = (chain.distribution(row, **mask) for chain in chains)
    order, their_order = np.argsort(ours.ids), np.argsort(theirs.ids)
    np.testing.assert_array_equal(ours.ids[order], theirs.ids[their_order])
    np.testing.assert_allclose(ours.probs[order], theirs.probs[their_order], rtol=1e-5, atol=1e-12)
    assert chains[0].sample(row, **mask) == chains[1].sample(row, **mask)


@pytest.mark.parametrize("later", LATER_STAGES)
@pytest.mark.parametrize("penalty", PENALTIES)
def test_penalties_on_a_history_that_holds_the_likeliest_tokens(isa, penalty, later):
    rng = np.random.default_rng(0)
    row = rng.gumbel(-4, 1.5, WIDTH).astype(np.float32)
    history = np.argsort(-row)[rng.zipf(1.1, 12_000) % WIDTH]
    assert len(set(history)) > 4096
    chains = pair(**PENALTIES[penalty], **LATER_STAGES[later], repeat_last_n=-1)
    for chain in chains:
        chain.accept_prompt(history[:5000])
        chain.accept(history[5000:])
    assert_same(chains, row)
    assert_same(chains, row.astype(np.float16), allow=rng.random(WIDTH) < 0.7)
    assert_same(chains, row, allow=np.arange(5, WIDTH, 9))
    assert_same(chains, np.where(rng.random(WIDTH) < 0.5, np.float32(0), -np.inf))


@pytest.mark.parametrize("later", ["greedy", "top-p", "whole row"])
def test_nan_is_found_in_a_penalised_token(isa, later):
    chain = SamplerChain(repeat_penalty=1.3, repeat_last_n=-1, **LATER_STAGES[later])
    chain.accept(np.arange(0, WIDTH, 4))
    row = np.zeros(WIDTH, np.float32)
    row[400] = np.nan
    with pytest.raises(ValueError, match="400"):
        chain.sample(row)


def long_text(penalty, top, **settings):
    """A chain whose penalty falls on half of a peaked row, and that row. Some models' logits are all near -100."""
    rng = np.random.default_rng(4)
    row = rng.gumbel(0, 1.5, WIDTH)
    history = rng.integers(WIDTH, size=14_000)
    chains = pair(**penalty, **settings, repeat_last_n=-1)
    for chain in chains:
        chain.accept_prompt(history[:5000])
        chain.accept(history[5000:])
    return *chains, (row - row.max() + top).astype(np.float32)


def count_kept(chain, row, top_p):
    chain.update(top_p=top_p)
    return len(chain.distribution(row).ids)


def turning_point(function, low, high):
    """The two neighbouring numbers between which the function first leaves its value at `low`."""
    before = function(low)
    while low < (middle := (low + high) / 2) < high:
        low, high = (middle, high) if function(middle) == before else (low, middle)
    return low, high


@pytest.mark.parametrize("top", [25, 3, -100])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_top_p_cuts_within_a_millionth_of_the_true_share(isa, penalty, top):
    chain, reference, row = long_text(PENALTIES[penalty], top)
    shares = np.cumsum(reference.distribution(row).probs)
    kept = partial(count_kept, chain, row)
    for start in (0.2, 0.7, 0.95):
        last_to_keep, _ = turning_point(kept, start, 0.9999)
        assert abs(shares[kept(start) - 1] - last_to_keep) < 1e-6


def test_top_p_stays_that_close_where_a_tail_of_ties_rounds_alike():
    row = np.full(2**18, -105.27619, np.float32)
    row[5:7] = -99.08887, -101.14494
    settings = {"repeat_penalty": 1.07, "presence_penalty": 3, "repeat_last_n": -1, "temperature": 0.55}
    chain, reference = pair(**settings, sampler_sequence=["penalties", "temperature", "top_p"])
    for each in (chain, reference):
        each.accept(np.arange(len(row)))
    share_of_best = reference.distribution(row).probs[0]
    for offset, kept in ((-1e-6, [5]), (1e-6, [5, 6])):
        chain.update(top_p=share_of_best + offset)
        assert chain.distribution(row).ids.tolist() == kept


def test_padding_changes_no_bit_where_a_penalised_token_is_still_the_top():
    rng = np.random.default_rng(0)
    row = np.r_[rng.uniform(-2.9, -2.5, 11_000), rng.uniform(-0.5, 0, 9000), 5.5].astype(np.float32)
    chain = SamplerChain(min_p=0.05, presence_penalty=4, logit_bias=dict.fromkeys(range(11_000), 0.01))
    chain.accept(len(row) - 1)
    padded = np.concatenate([row, np.full(9000, -np.inf, np.float32)])
    np.testing.assert_array_equal(chain.distribution(row).probs, chain.distribution(padded).probs)


@pytest.mark.parametrize("top", [25, -100])
@pytest.mark.parametrize("penalty", PENALTIES)
def test_a_plain_draw_is_the_draw_with_logprobs_even_where_two_tokens_meet(isa, penalty, top):
    chain, _, row = long_text(PENALTIES[penalty], top, temperature=0.9, logit_bias={3: 9, 70: 2})

    def with_logprobs(u):
        return chain.sample_logprobs(row, u=u, accept=False).token

    for start in np.linspace(0.02, 0.9, 5):
        for edge, side in zip(turning_point(with_logprobs, start, 0.9999), (-1, 1), strict=True):
            for u in edge + side * np.array([0, 1e-9, 1e-7, 1e-5, 1e-4]):
                assert chain.sample(row, u=u, accept=False) == with_logprobs(u)


@pytest.mark.parametrize("penalty", PENALTIES)
def test_padding_and_explaining_change_no_bit_of_top_p_over_a_long_history(penalty):
    chain, _, row = long_text(PENALTIES[penalty], 12, top_p=0.9)
    padded = np.concatenate([row, np.full(30_000, -np.inf, np.float32)])
    kept = partial(count_kept, chain, row)
    for top_p in turning_point(kept, 0.9, 0.99):
        count = kept(top_p)
        assert len(chain.distribution(padded).ids) == chain.explain(row).stages[-1].tokens_left == count


@pytest.mark.parametrize("window", [1, 5, 300, -1])
def test_counts_follow_a_window_that_slides_and_rewinds(window):
    rng = np.random.default_rng(1)
    chains = pair(frequency_penalty=0.1, repeat_penalty=1.2, penalty_scope="output", repeat_last_n=window)
    row = rng.normal(0, 1, 3000).astype(np.float32)
    for _ in range(80):
        # Ids beyond the row use pages up, and those in one block of it outgrow their page's room.
        tokens = rng.integers(rng.choice([256, 3000, 2**24, 2**31]), size=rng.integers(40))
        record, dropped = rng.choice(["accept", "accept_prompt"]), rng.integers(len(tokens) + 1)
        for chain in chains:
            getattr(chain, record)(tokens)
            chain.rewind(dropped)
        assert_same(chains, row)
    restored = pickle.loads(pickle.dumps(chains[0]))
    np.testing.assert_array_equal(restored.filter(row), chains[0].filter(row))


HISTORIES = {
    "equal": [1] * 400,
    "one flaw": [1] * 150 + [2] + [1] * 250,
    "periodic": [0, 1, 1, 2, 1] * 80,
    "Thue-Morse": [i.bit_count() % 2 for i in range(400)],
    "random": np.random.default_rng(2).integers(3, size=400).tolist(),
}


@pytest.mark.parametrize("n", [1, 2, 5, 70, 130])
@pytest.mark.parametrize("kind", HISTORIES)
def test_ngram_bans_match_a_search_of_the_history(kind, n):
    tokens, row = HISTORIES[kind], np.zeros(4, np.float32)
    chain = SamplerChain(no_repeat_ngram_size=n)
    for length in range(1, len(tokens) + 1):
        chain.accept([2, 0, 1])
        chain.rewind(3)
        chain.accept(tokens[length - 1])
        context = tokens[length - n + 1 : length]
        repeats = {tokens[end] for end in range(n - 1, length) if tokens[end - n + 1 : end] == context}
        assert set(np.flatnonzero(chain.filter(row) == -np.inf)) == repeats


@pytest.mark.parametrize(
    "settings",
    [
        {"smoothing_factor": 0.3},
        {"smoothing_factor": 0.01, "smoothing_curve": 3, "temperature": 1.7, "logit_bias": {7: 30, 9: 25}},
        {"smoothing_factor": 0.05, "min_p": 1e-5},
        {"adaptive_target": 0.5},
        {"adaptive_target": 0, "temperature": 0.8, "repeat_penalty": 1.2},
        {"adaptive_target": 0.02, "min_p": 1e-5, "logit_bias": {7: 9}},
    ],
    ids=str,
)
def test_a_draw_by_block_lands_where_the_new_logits_put_it(isa, settings):
    rng = np.random.default_rng(3)
    chains = pair(**settings)
    for _ in range(25):
        row = rng.gumbel(0, 1.2, WIDTH).astype(rng.choice([np.float32, np.float16]))
        allow = rng.random(WIDTH) < 0.8 if rng.random() < 0.5 else None
        assert chains[0].sample(row, allow=allow) == chains[1].sample(row, allow=allow)
    assert_same(chains, row)
