"""The C core against the NumPy backend, over random chains that live for several steps."""

import os
import pickle
from collections import Counter

import numpy as np
import pytest
from random_chains import (
    pick,
    random_denial,
    random_history,
    random_mask,
    random_row,
    random_rules,
    random_settings,
    random_width,
)

from pysample import SamplerChain
from pysample.engines.reference.generator import Generator
from pysample.settings.rules import RULE_NAMES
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
    return ranked if len(ranked) == 1 or "mirostat" in spy.settings else shown[0]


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


def between_steps(rng, chains, width):
    """The same change to both. Each is then copied or pickled by a choice of its own, which must not matter."""
    action, amount = rng.integers(8), int(rng.integers(0, min(len(chains[0].history), pick(rng, [3, 300])) + 1))
    tokens = random_history(rng, width)[: pick(rng, [1, 4, 400])]
    for chain in chains:
        if action == 0:
            chain.rewind(amount)
        elif action == 1:
            chain.accept(tokens)
        elif action == 2:
            chain.accept_prompt(tokens)
        elif action == 3:
            chain.update(repeat_last_n=amount)
    renewals = [SamplerChain.copy, lambda chain: pickle.loads(pickle.dumps(chain))]
    return [pick(rng, renewals)(chain) if rng.random() < 0.25 else chain for chain in chains]


def live(rng, settings, width, length, tally):
    """Compares up to `length` draws, and yields the C chain and the row before each."""
    print(width, {name: value for name, value in settings.items() if name != "logit_bias"})
    chains, prompt = [SamplerChain(**settings, backend=name) for name in ("c", "numpy")], random_history(rng, width)
    for chain in chains:
        chain.accept_prompt(prompt)
    for _ in range(length):
        row = random_row(rng, width)
        yield chains[0], row
        tally[result := step(rng, *chains, row, random_mask(rng, width) | random_denial(rng, width))] += 1
        if result == "parted":
            return
        assert chains[0].history == chains[1].history
        chains = between_steps(rng, chains, width)


@pytest.mark.parametrize("group", range(5))
def test_random_chains(isa, group):
    tally = Counter()
    for number in range(CHAINS):
        rng = np.random.default_rng([group, number, len(isa)])
        width = random_width(rng)
        list(live(rng, random_settings(rng, width), width, 4, tally))
    assert tally["parted"] <= tally.total() // 1000 and tally["same"] > 0.85 * tally.total()


def after_last(tag, history):
    """Where the tag's last appearance ends, or 0."""
    return max((end for end in range(1, len(history) + 1) if history[:end][-len(tag) :] == tag), default=0)


def check_rules(chain, rules, row):
    """Works out from the history alone what the rules must do. Returns which of them acts."""
    history, generated = chain.history, "".join(map(str, chain.__getstate__()["generated"]))
    if "reasoning_budget" in rules:
        start, closing = (
            after_last(rules["reasoning_start"], history),
            rules["reasoning_message"] + rules["reasoning_end"],
        )
        if start > after_last(rules["reasoning_end"], history) and len(history) - start >= rules["reasoning_budget"]:
            beyond = history[start + rules["reasoning_budget"] :]
            expected = [closing[len(beyond)]] if beyond == closing[: len(beyond)] else closing
            (token,) = chain.distribution(np.zeros(len(row))).ids
            assert token in expected
            return "budget"
    forced = rules.get("forced_tokens", [])[len(generated) - len(generated.rstrip("1")) :]
    plain = chain.copy()
    plain.update(**dict.fromkeys(RULE_NAMES))
    allow = range(forced[0], forced[0] + 1) if forced else rules.get("allowed_ids")
    assert probs_or_error(chain, row) == probs_or_error(plain, row, allow=allow)
    return "forced_tokens" if forced else "no rule" if allow is None else "allowed_ids"


def probs_or_error(chain, row, **mask):
    try:
        return chain.distribution(row, **mask).dense().tolist()
    except ValueError as error:
        return str(error)


@pytest.mark.parametrize("group", range(2))
def test_random_chains_with_rules(group):
    tally, acted = Counter(), Counter()
    for number in range(CHAINS):
        rng = np.random.default_rng([group, number])
        width = pick(rng, [8, 33, 300, 300, 9000])
        rules = random_rules(rng, width)
        for chain, row in live(rng, random_settings(rng, width) | rules, width, 10, tally):
            acted[check_rules(chain, rules, row)] += 1
    assert tally["parted"] <= tally.total() // 1000 and tally["same"] > 0.65 * tally.total()
    assert len(acted) == 4 and min(acted.values()) > 0.05 * acted.total()
