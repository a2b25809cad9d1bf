"""Speculative checks."""

import itertools
import pickle

import numpy as np
import pytest
from random_chains import random_history, random_settings, zipf_row

from pysample import Distribution, SamplerChain
from pysample.state import speculation

ROWS = np.log(np.array([[0.1, 0.7, 0.2], [0.6, 0.1, 0.3], [0.2, 0.1, 0.7]], np.float32))


def in_a_loop(chain, rows, guesses):
    tokens = []
    for row, guess in zip(rows, [*guesses, None], strict=True):
        tokens.append(chain.sample(row))
        if tokens[-1] != guess or guess in chain.end_tokens:
            return tokens


@pytest.mark.parametrize("convert", [np.asarray, lambda rows: rows[None], np.ndarray.tolist])
def test_verify_is_a_loop_of_sample(make, convert):
    lengths = set()
    for number in range(40):
        rng = np.random.default_rng(number)
        chain, rows = make(**random_settings(rng, 300)), np.stack([zipf_row(rng, 300) for _ in range(5)])
        chain.accept_prompt(random_history(rng, 300)[:70])
        twin, oracle = chain.copy(), chain.copy()
        try:
            guesses = [oracle.sample(row) + (rng.random() < 0.2) for row in rows][:-1]
        except ValueError:
            continue  # the bans left nothing
        tokens = chain.verify(convert(rows), guesses)
        assert tokens == in_a_loop(twin, rows, guesses)
        assert chain.__getstate__() == twin.__getstate__()
        lengths.add(len(tokens))
    assert lengths == {1, 2, 3, 4, 5}


def test_it_stops_after_an_end_token(make):
    chain = make(temperature=0, eos_token_ids=[0])
    assert chain.verify(ROWS, [1, 0]) == [1, 0]
    assert chain.verify(ROWS, np.array([1, 0]), proposed=[chain.distribution(row) for row in ROWS[:2]]) == [1, 0]
    assert chain.verify(ROWS[2], []) == chain.verify(ROWS[2:], [], proposed=[]) == [2]


@pytest.mark.parametrize("with_proposed", [False, True])
def test_a_bad_row_takes_back_the_draws_before_it(make, with_proposed):
    chain, rows = make(top_k=1, mirostat=2, repeat_penalty=1.01), ROWS.copy()
    proposed = [chain.distribution(row) for row in ROWS[:2]] if with_proposed else None
    before, rows[2, 1] = chain.__getstate__(), np.nan
    with pytest.raises(ValueError, match="index 1 "):
        chain.verify(rows, [1, 0], proposed=proposed)
    assert chain.__getstate__() == before
    assert chain.verify(ROWS, [1, 0], proposed=proposed) == [1, 0, 2]


def test_refusals(make):
    chain, narrow = make(), SamplerChain(top_k=1).distribution(ROWS[0])
    for logits, guesses, proposed, error, message in [
        (ROWS, [1], None, ValueError, r"1 guesses need \(2, vocabulary\)"),
        (np.zeros((2, 2, 5)), [1, 1, 1], None, ValueError, "3 guesses need"),
        (ROWS, [1, -1], None, ValueError, "guesses has id -1"),
        (ROWS, [1, 0], [narrow], ValueError, "1 distributions for 2 guesses"),
        (ROWS[:2], [1], [ROWS[0]], TypeError, "distribution"),
        (ROWS[:2], [0], [narrow], ValueError, "was not drawn from"),
    ]:
        with pytest.raises(error, match=message):
            chain.verify(logits, guesses, proposed=proposed)
    assert chain.history == []


def test_the_stream_of_its_own_runs_on_and_is_stored(make):
    chain, uniform = make(seed=1), Distribution(np.arange(50), np.full(50, 0.02), 50)

    def text(chain):
        return [chain.verify(np.zeros((2, 40)), [45], proposed=[uniform])[0] for _ in range(20)]

    before, first = chain.__getstate__(), text(chain)
    assert chain.__getstate__()["draw_words"] == before["draw_words"]
    chain.rewind(20)
    assert text(pickle.loads(pickle.dumps(chain))) == text(chain.copy()) == text(chain) != first
    chain.reset()
    assert text(chain) == first == text(SamplerChain(seed=1))


def after(model, tokens):
    return model[tokens[-1] if tokens else 0]


def speculate(target, draft, target_model, draft_model, length):
    while len(target.history) < length:
        start, guesses, proposed = target.history, [], []
        for _ in range(2):
            proposed.append(draft.distribution(row := after(draft_model, start + guesses)))
            guesses.append(draft.sample(row))
        rows = [after(target_model, start + guesses[:count]) for count in range(3)]
        tokens = target.verify(rows, guesses, proposed=proposed)
        draft.rewind(2), draft.accept(tokens)
    return tuple(target.history[:length])


def chance_of(text, settings):
    """Over both outcomes of each of XTC's coins."""
    chance, coins = 1, [(1, {})]
    if heads := settings.get("xtc_probability"):
        coins = [(heads, {"xtc_probability": 1}), (1 - heads, {"xtc_probability": 0})]
    for position, token in enumerate(text):
        chains = [(weight, SamplerChain(**settings | coin)) for weight, coin in coins]
        for _, chain in chains:
            chain.accept(text[:position])
        chance *= sum(weight * c.distribution(after(ROWS, text[:position])).prob(token) for weight, c in chains)
    return chance


@pytest.mark.parametrize(
    ("settings", "draft_model", "trials"),
    [
        ({"temperature": 1.5, "presence_penalty": 0.7}, ROWS, 24),
        ({"temperature": 1.5, "presence_penalty": 0.7}, -ROWS, 24),
        ({"temperature": 1.5}, -ROWS, 0),
        ({"xtc_probability": 0.5, "xtc_threshold": 0.15}, ROWS[::-1], 24),
    ],
    ids=["the same draft", "a poor draft", "the excess written out", "xtc"],
)
def test_the_text_has_the_targets_distribution_with_equal_seeds(settings, draft_model, trials, monkeypatch):
    monkeypatch.setattr(speculation, "_TRIALS", trials)
    counts, runs = dict.fromkeys(itertools.product(range(3), repeat=3), 0), 2500
    for seed in range(runs):
        chains = (SamplerChain(**settings, seed=seed) for _ in range(2))
        counts[speculate(*chains, ROWS, draft_model, 3)] += 1
    expected = np.array([runs * chance_of(text, settings) for text in counts])
    assert expected.sum() == pytest.approx(runs)
    chi_square = ((np.array(list(counts.values())) - expected) ** 2 / expected).sum()
    assert chi_square < 61.7  # with 26 degrees of freedom, chance passes this once in 10,000 times
