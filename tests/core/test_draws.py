"""The generator, and how often each token comes up."""

import random

import numpy as np
import pytest
from random_chains import zipf_row

import pysample
from pysample import SamplerChain

EQUAL = np.zeros(1000, np.float32)


def chi_square_deviations(tokens, probs):
    """How many standard deviations the statistic lies above its mean, over some 40 bins of equal mass."""
    bins = np.minimum((np.cumsum(probs) - probs) * 40, 39).astype(int)
    expected, seen = np.bincount(bins, probs, 40) * len(tokens), np.bincount(bins[tokens], minlength=40)
    assert not seen[expected == 0].any()
    freedom = np.count_nonzero(expected) - 1
    return (((seen - expected)[expected > 0] ** 2 / expected[expected > 0]).sum() - freedom) / np.sqrt(2 * freedom)


@pytest.mark.parametrize("width", [60, 12000])
@pytest.mark.parametrize(
    "settings",
    [{}, {"top_k": 40, "temperature": 1.5}, {"top_p": 0.9}, {"typical_p": 0.8}, {"logit_bias": {3: 6, 50: 5}}],
)
def test_frequencies_follow_the_distribution(width, settings):
    row, chain = zipf_row(np.random.default_rng(0), width), SamplerChain(**settings, seed=1)
    probs = SamplerChain(**settings, backend="numpy").distribution(row).dense()
    tokens = np.array([chain.sample(row) for _ in range(20000)])
    assert chi_square_deviations(tokens, probs) < 4
    assert chi_square_deviations(chain.distribution(row).sample(20000, np.random.default_rng(2)), probs) < 4


def test_the_frequency_test_can_tell_temperatures_apart():
    row = zipf_row(np.random.default_rng(0), 60)
    tokens = SamplerChain(temperature=1.07).distribution(row).sample(20000, 2)
    assert chi_square_deviations(tokens, SamplerChain().distribution(row).dense()) > 4


@pytest.mark.parametrize("seed", [0, 7, 2**32 - 2, 2**32, 2**64 + 5, 3**20000], ids=lambda seed: seed.bit_length())
def test_the_generator_is_mt19937(make, seed):
    if seed < 2**32:
        outputs = np.random.RandomState(seed).randint(0, 2**32, 1400, np.uint64).tolist()
    else:  # Python seeds by init_by_array
        generator = random.Random(seed)
        outputs = [generator.getrandbits(32) for _ in range(1400)]
    expected = [int((low + high * 2**32) / 2**64 * 1000) for low, high in zip(outputs[::2], outputs[1::2], strict=True)]
    chain = make(seed=seed)
    assert [chain.sample(EQUAL) for _ in range(700)] == expected


@pytest.mark.parametrize("seed", [None, -1, 2**32 - 1])
def test_a_random_seed_is_reported(make, seed):
    chain = make(seed=seed)
    assert len({make(seed=seed).seed for _ in range(4)}) > 1
    again = make(seed=chain.seed)
    assert [chain.sample(EQUAL) for _ in range(5)] == [again.sample(EQUAL) for _ in range(5)]


def stream(chain, count=3):
    return [chain.sample(EQUAL, accept=False) for _ in range(count)]


def test_which_calls_use_a_random_number(make):
    expected, chain = stream(make(seed=5), 4), make(seed=5)
    chain.sample(EQUAL, u=0.5), chain.distribution(EQUAL), chain.filter(EQUAL), chain.explain(EQUAL)
    chain.accept(3, logits=EQUAL)
    assert chain.sample_logprobs(EQUAL, 5, raw=True).token == expected[0]
    chain.sample([0])
    assert stream(chain, 2) == expected[2:]


@pytest.mark.parametrize("picker", [{"mirostat": 1}, {"mirostat": 2}, {"adaptive_target": 0.5}])
def test_a_picker_uses_no_random_number_for_one_candidate(make, picker):
    chain = make(seed=5, **picker)
    chain.sample([0])
    chain.update(**dict.fromkeys(picker))
    assert stream(chain) == stream(make(seed=5))


def test_xtc_spends_a_coin_only_on_a_recorded_draw_that_needed_one(make):
    coins = np.random.RandomState(9).randint(0, 2**32, 30, np.uint64) / 2**32
    chain, row = make("xx", xtc_probability=0.5, seed=9), [1, 0]
    for step, coin in enumerate(coins):
        chain.sample([0]), chain.sample(row, accept=False), chain.explain(row)
        assert chain.distribution(row).ids.tolist() == ([1] if coin <= 0.5 else [0, 1])
        chain.sample(row) if step % 2 else chain.accept(1, logits=row)


@pytest.mark.parametrize("probs", [[], [0, 0], [1, -1], [1, np.nan], [np.inf], [[1, 2], [3, 4]]])
def test_draw_refuses_bad_probabilities(probs):
    with pytest.raises(ValueError, match="probs"):
        pysample.draw(probs, 0.5)


@pytest.mark.parametrize("u", [1, -0.1, np.nan])
def test_u_is_checked(make, u):
    for call in (make().sample, make().sample_logprobs, pysample.draw):
        with pytest.raises(ValueError, match=r"u must be in \[0, 1\)"):
            call([1, 2], u=u)


def test_distribution_methods(make):
    left = make(top_k=2).distribution(np.log([0.1, 0.6, 0.3]))
    assert [left.prob(i) for i in range(3)] == pytest.approx([0, 2 / 3, 1 / 3])
    assert left.dense().tolist() == [left.prob(i) for i in range(3)]
    with pytest.raises(ValueError, match="id"):
        left.prob(3)
