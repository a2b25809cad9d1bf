"""The C core against the NumPy backend, over random chains that live for several steps."""

import os
import pickle

import numpy as np
import pytest
from random_chains import pick, random_history, random_mask, random_row, random_settings, random_width

from pysample import SamplerChain
from pysample.inputs.logits import read_row
from pysample.inputs.masks import read_mask

CHAINS = int(os.environ.get("PYSAMPLE_TEST_CHAINS", 60))
SLACK = 1e-6  # this near a threshold, a token may fall either way
MASSES = ("top_p", "typical_p", "tfs_z", "top_h")
LIMITS = ("min_p", "top_a", "epsilon_cutoff", "eta_cutoff", "xtc_threshold", "top_n_sigma")


def walked(reference, row, mask):
    """The reference's candidates in the order of its draw."""
    read = read_mask(mask.get("allow"), mask.get("bitmask"), len(row), None)
    with np.errstate(all="ignore"):
        return reference._engine._run(read_row(row), read)[0][-1]


def is_borderline(reference, row, mask):
    """Whether moving any one threshold by the slack changes which tokens are left."""
    settings, expected = reference.settings, set(reference.distribution(row, **mask).ids)
    for name in settings.keys() & {*MASSES, *LIMITS}:
        for sign in (1, -1):
            moved = settings[name] + sign * SLACK * (1 if name in MASSES else settings[name])
            nudged = reference.copy()
            nudged.update(**{name: max(0, moved if name == "top_n_sigma" else min(moved, 1))})
            if set(nudged.distribution(row, **mask).ids) != expected:
                return True
    return False


def check_reports(chain, reference, row, mask):
    for ours, theirs in zip(*(c.explain(row, top=3, **mask).stages for c in (chain, reference)), strict=True):
        if ours.tokens_left != theirs.tokens_left:
            return  # a borderline token, which a later stage removed
        assert (ours.entropy_bits, ours.mass_kept) == pytest.approx((theirs.entropy_bits, theirs.mass_kept), abs=2e-5)
        np.testing.assert_allclose(ours.top_probs, theirs.top_probs, rtol=1e-5, atol=1e-12)


def step(rng, chain, reference, row, mask):
    """Compares one draw. False if the two have parted within the slack."""
    try:
        expected = reference.distribution(row, **mask)
    except ValueError as error:
        with pytest.raises(ValueError) as caught:
            chain.sample(row, **mask)
        assert str(caught.value) == str(error)
        return True
    actual = chain.distribution(row, **mask)
    if set(actual.ids) != set(expected.ids):
        assert is_borderline(reference, row, mask)
        return False
    np.testing.assert_allclose(actual.dense(), expected.dense(), rtol=1e-5, atol=1e-12)
    assert np.all(np.diff(actual.probs) <= 0)
    check_reports(chain, reference, row, mask)

    order, top = walked(reference, row, mask), pick(rng, [0, 3, 200, 10**6])
    u = pick(rng, [None, None, rng.random(), 0.0, 1 - 2**-53])
    ours, theirs = (c.sample_logprobs(row, top, raw=True, u=u, **mask) for c in (chain, reference))
    assert expected.prob(ours.token) > 0
    np.testing.assert_array_equal(ours.raw_top_ids, theirs.raw_top_ids)
    np.testing.assert_array_equal(ours.top_ids, actual.ids[:top])
    np.testing.assert_allclose(ours.raw_top_logprobs, theirs.raw_top_logprobs, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(np.exp(ours.top_logprobs), np.exp(theirs.top_logprobs), rtol=1e-5, atol=1e-12)
    if ours.token != theirs.token:
        first, last = sorted(int(np.argmax(order.ids == drawn.token)) for drawn in (ours, theirs))
        assert order.probs[first + 1 : last].sum() < 2 * SLACK
        assert u is None or abs(order.probs[: first + 1].sum() - u) < SLACK
        return False
    assert (np.exp(ours.logprob), ours.raw_logprob) == pytest.approx(
        (np.exp(theirs.logprob), theirs.raw_logprob), 1e-5, 1e-6
    )
    return True


def between_steps(rng, chains, row):
    action, amount = rng.integers(8), int(rng.integers(0, min(len(chains[0].history), pick(rng, [3, 300])) + 1))
    tokens = random_history(rng, len(row))[: pick(rng, [1, 4, 400])]
    for chain in chains:
        if action == 0:
            chain.rewind(amount)
        elif action == 1:
            chain.accept(tokens)
        elif action == 2:
            chain.update(repeat_last_n=amount)
    return [c.copy() if action == 3 else pickle.loads(pickle.dumps(c)) if action == 4 else c for c in chains]


@pytest.mark.parametrize("group", range(5))
def test_random_chains(isa, group):
    steps = parted = 0
    for number in range(CHAINS):
        rng = np.random.default_rng([group, number, len(isa)])
        width = random_width(rng)
        settings, prompt = random_settings(rng, width), random_history(rng, width)
        print(number, width, {name: value for name, value in settings.items() if name != "logit_bias"})
        chains = [SamplerChain(**settings, backend=backend) for backend in ("c", "numpy")]
        for chain in chains:
            chain.accept_prompt(prompt)
        for _ in range(4):
            row, steps = random_row(rng, width), steps + 1
            if not step(rng, *chains, row, random_mask(rng, width)):
                parted += 1
                break
            assert chains[0].history == chains[1].history
            chains = between_steps(rng, chains, row)
    assert parted < 0.12 * steps
