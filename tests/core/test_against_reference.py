"""The C core against the NumPy backend, over random chains that live for several steps."""

import os
import pickle
from collections import Counter

import numpy as np
import pytest
from random_chains import pick, random_history, random_mask, random_row, random_settings, random_width

from pysample import SamplerChain
from pysample.engines.reference.generator import Generator
from pysample.settings.stages import DEFAULT_SEQUENCE

CHAINS = int(os.environ.get("PYSAMPLE_TEST_CHAINS", 60))
SLACK = 1e-6  # this near a threshold, a token may fall either way
MASSES = ("top_p", "typical_p", "tfs_z", "top_h")
LIMITS = ("min_p", "top_a", "epsilon_cutoff", "eta_cutoff", "xtc_threshold", "top_n_sigma")


def outcome(chain, row, mask):
    """Which tokens are left at the end, and how many after each stage."""
    counts = [stage.tokens_left for stage in chain.explain(row, top=0, **mask).stages]
    return np.sort(chain.distribution(row, **mask).ids).tolist(), counts


def nudged(reference):
    """Copies, each with one threshold moved by the slack."""
    settings = reference.settings
    for name in settings.keys() & {*MASSES, *LIMITS}:
        for sign in (1, -1):
            moved = settings[name] + sign * SLACK * (1 if name in MASSES else settings[name])
            twin = reference.copy()
            twin.update(**{name: max(0, moved if name == "top_n_sigma" else min(moved, 1))})
            yield twin


def order_of_the_draw(reference, row, mask):
    """Mirostat ranks. Otherwise it is the order that a last stage is shown."""
    shown, spy = [], reference.copy()
    sequence = spy.settings.get("sampler_sequence", DEFAULT_SEQUENCE)
    spy.update(sampler_sequence=[*sequence, lambda ids, logits: shown.append(ids) or logits])
    ranked = spy.distribution(row, **mask).ids
    return ranked if "mirostat" in spy.settings else shown[0]


def check_reports(chain, reference, row, mask):
    for ours, theirs in zip(*(c.explain(row, top=3, **mask).stages for c in (chain, reference)), strict=True):
        assert (ours.entropy_bits, ours.mass_kept) == pytest.approx((theirs.entropy_bits, theirs.mass_kept), abs=2e-5)
        np.testing.assert_allclose(ours.top_probs, theirs.top_probs, rtol=1e-5, atol=1e-12)


def check_draw(reference, row, mask, u, token):
    """`u` must be within the slack of the token's share."""
    if u is None:
        u = Generator(reference.__getstate__()["draw_words"]).peek_uniform()
    order = order_of_the_draw(reference, row, mask)
    probs = reference.distribution(row, **mask).dense()[order]
    place = order.tolist().index(token)
    assert probs[:place].sum() - SLACK < u < probs[: place + 1].sum() + SLACK


def step(rng, chain, reference, row, mask):
    """Compares one draw. The two have "parted" if they differ, but within the slack."""
    try:
        expected = reference.distribution(row, **mask)
    except ValueError as error:
        with pytest.raises(ValueError) as caught:
            chain.sample(row, **mask)
        assert str(caught.value) == str(error)
        return "refused"
    if outcome(chain, row, mask) != (left := outcome(reference, row, mask)):
        assert any(outcome(twin, row, mask) != left for twin in nudged(reference))
        return "parted"
    actual = chain.distribution(row, **mask)
    np.testing.assert_allclose(actual.dense(), expected.dense(), rtol=1e-5, atol=1e-12)
    assert np.all(np.diff(actual.probs) <= 0)
    check_reports(chain, reference, row, mask)

    # At the ends of the range, tokens lighter than the slack lie between the two. So these draws are not recorded.
    for u in (0.0, 1 - 2**-53):
        check_draw(reference, row, mask, u, chain.sample(row, u=u, accept=False, **mask))

    before, top, u = reference.copy(), pick(rng, [0, 3, 200, 10**6]), pick(rng, [None, None, rng.random()])
    ours, theirs = (c.sample_logprobs(row, top, raw=True, u=u, **mask) for c in (chain, reference))
    assert expected.prob(ours.token) > 0
    np.testing.assert_array_equal(ours.raw_top_ids, theirs.raw_top_ids)
    np.testing.assert_array_equal(ours.top_ids, actual.ids[:top])
    np.testing.assert_allclose(ours.raw_top_logprobs, theirs.raw_top_logprobs, rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(np.exp(ours.top_logprobs), np.exp(theirs.top_logprobs), rtol=1e-5, atol=1e-12)
    if ours.token != theirs.token:
        check_draw(before, row, mask, u, ours.token)
        return "parted"
    assert (np.exp(ours.logprob), ours.raw_logprob) == pytest.approx(
        (np.exp(theirs.logprob), theirs.raw_logprob), 1e-5, 1e-6
    )
    return "same"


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
    steps = Counter()
    for number in range(CHAINS):
        rng = np.random.default_rng([group, number, len(isa)])
        width = random_width(rng)
        settings, prompt = random_settings(rng, width), random_history(rng, width)
        print(number, width, {name: value for name, value in settings.items() if name != "logit_bias"})
        chains = [SamplerChain(**settings, backend=backend) for backend in ("c", "numpy")]
        for chain in chains:
            chain.accept_prompt(prompt)
        for _ in range(4):
            row = random_row(rng, width)
            steps[result := step(rng, *chains, row, random_mask(rng, width))] += 1
            if result == "parted":
                break
            assert chains[0].history == chains[1].history
            chains = between_steps(rng, chains, row)
    assert steps["parted"] <= steps.total() // 1000 and steps["same"] > 0.9 * steps.total()
