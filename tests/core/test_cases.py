"""Small inputs whose answers can be checked by eye: textbook examples, then faults that other samplers have had."""

import numpy as np
import pytest

import pysample

INF, ALMOST_ONE = np.inf, 1 - 2**-53


def P(*probs):
    return np.log(probs)


SIX = P(0.4, 0.25, 0.15, 0.1, 0.07, 0.03)
XTC = {"xtc_probability": 1, "xtc_threshold": 0.12}


@pytest.mark.parametrize(
    ("row", "settings", "left"),
    [
        (P(0.85, 0.08, 0.04, 0.03), {"top_p": 0.8}, [0]),
        (P(0.4, 0.3, 0.2, 0.1), {"top_p": 0.8}, [0, 1, 2]),
        (P(0.4, 0.3, 0.2, 0.1), {"top_p": 0.7}, [0, 1]),
        (P(0.4, 0.3, 0.2, 0.1), {"top_p": 0.9}, [0, 1, 2]),
        (P(0.4, 0.3, 0.2, 0.1), {"top_p": 0}, [0]),
        (P(0.4, 0.3, 0.2, 0.1), {"top_p": 0.1, "min_keep": 3}, [0, 1, 2]),
        (P(0.4, 0.3, 0.2, 0.1), {"min_p": 0.5}, [0, 1, 2]),
        (P(0.4, 0.3, 0.2, 0.1), {"min_p": 0.25}, [0, 1, 2, 3]),
        (P(0.4, 0.3, 0.2, 0.1), {"epsilon_cutoff": 0.2}, [0, 1, 2]),
        (P(0.4, 0.3, 0.2, 0.1), {"eta_cutoff": 0.3}, [0, 1, 2]),
        (P(0.4, 0.3, 0.2, 0.1), {"xtc_probability": 1, "xtc_threshold": 0.2}, [2, 3]),
        (P(0.4, 0.3, 0.2, 0.1), {"xtc_probability": 1, "xtc_threshold": 0.2, "min_keep": 2}, [2, 3]),
        (P(0.4, 0.3, 0.2, 0.1), {"xtc_probability": 1, "xtc_threshold": 0.2, "min_keep": 3}, [0, 1, 2, 3]),
        ([5] * 20, {"sampler_sequence": "tx", "temperature": 1e-20, "xtc_probability": 1}, list(range(20))),
        ([0, 0], {"xtc_probability": 1, "xtc_threshold": 0.5}, [1]),
        ([2, 1, 0], {"sampler_sequence": "tp", "temperature": 0.5, "top_p": 0.8}, [0]),
        ([2, 1, 0], {"min_p": 1, "min_keep": 0}, [0]),
        ([2, 1, 0], {"typical_p": 0.01, "min_keep": 0}, [0]),
        ([2, 2, *[0] * 20], {"typical_p": 0.7}, [0, *range(2, 22)]),
        ([0, 0, 0, 0], {"top_p": 0.5}, [0, 1]),
        ([0, 0, 0, 0], {"top_p": 0.51}, [0, 1, 2]),
        ([0, 0, 0, 0], {"typical_p": 0.5}, [0, 1, 2]),
        ([0, 0, 0, 0], {"epsilon_cutoff": 0.5}, [0, 1, 2, 3]),
        ([0] * 6, {"tfs_z": 0.5}, [0, 1]),
        (P(0.7, 0.1, 0.1, 0.1), {"tfs_z": 0.01, "min_keep": 0}, [0]),
        ([4, 3, 0, 1, -INF], {"top_n_sigma": 1}, [0, 1]),
        ([4, 3, 0, 1, -1e9], {"top_n_sigma": 1}, [0, 1]),
        ([4, 3, 0, 1, 2], {"top_n_sigma": 1, "logit_bias": {4: -1e9}}, [0, 1]),
        ([2, 0], {"top_n_sigma": 2}, [0, 1]),
        ([0, -65504, -65500], {}, [0, 2]),
        (SIX, {"top_a": 0.5}, [0, 1, 2, 3]),
        (SIX, {"top_a": 0.625}, [0, 1, 2, 3]),
        (SIX, {"top_a": 1, "min_keep": 4}, [0, 1, 2, 3]),
        (SIX, {"top_h": 0.5}, [0, 1]),
        (SIX, {"top_h": 0.01}, [0]),
        (SIX, {"top_h": 0.01, "min_keep": 3}, [0, 1, 2]),
        ([0] * 300, {"top_h": 0.5}, list(range(50))),
        ([0] * 300, {"top_h": 1}, list(range(100))),
        ([0] * 300, {"top_h": 0.5, "min_keep": 200}, list(range(200))),
        ([0, -40, -40], {"top_h": 0.51}, [0]),
        ([0, -40, -40], {"top_h": 0.52}, [0, 1]),
        ([0, -1000, -1000], {"top_h": 0.9}, [0]),
        (SIX, XTC | {"xtc_exempt": [0]}, [0, 2, 3, 4, 5]),
        (SIX, XTC | {"xtc_exempt": [2, 5, 10**6]}, [2, 3, 4, 5]),
        (SIX, XTC | {"xtc_exempt": [0], "min_keep": 5}, [0, 1, 2, 3, 4, 5]),
        ([0] * 300, XTC | {"xtc_threshold": 0.001, "xtc_exempt": [7]}, [7, 299]),
    ],
)
@pytest.mark.parametrize("padding", [0, 20000])
def test_tokens_left(make, row, settings, left, padding):
    assert make(**settings).distribution(np.r_[row, np.full(padding, -INF)]).ids.tolist() == left


@pytest.mark.parametrize(
    ("row", "settings", "probs"),
    [
        (P(0.664, 0.199, 0.105, 0.032), {"top_k": 3}, [0.686, 0.206, 0.108]),
        (P(0.664, 0.199, 0.105, 0.032), {"top_k": 3, "top_p": 0.8, "temperature": 0.7}, [0.848, 0.152]),
        ([2, 1, 0], {"temperature": 0.5, "top_p": 0.8}, [0.8808, 0.1192]),
        ([2, 1, 0], {"top_k": 0}, [0.6652, 0.2447, 0.09]),
        ([2, 1, 0], {"top_k": -1}, [0.6652, 0.2447, 0.09]),
        ([2, 1, 0], {"top_k": 99}, [0.6652, 0.2447, 0.09]),
        ([1, 0, 9], {"vocab_size": 2}, [0.7311, 0.2689]),
        ([2, 1, 0], {"temperature": 1e308}, [1 / 3] * 3),
        (SIX, {"smoothing_factor": 1}, [0.420, 0.337, 0.161, 0.062, 0.020, 0.001]),
        ([0, -2], {"smoothing_factor": 0.25, "smoothing_curve": 3}, [0.8808, 0.1192]),
        ([0, -1], {"smoothing_factor": 0.25, "temperature": 0.5}, [0.7311, 0.2689]),
    ],
)
def test_probabilities(make, row, settings, probs):
    assert make(**settings).distribution(row).probs == pytest.approx(probs, abs=6e-4)


def test_filter(make):
    filtered = make(top_k=2).filter([3, 2, 1, 0.5, -1])
    assert filtered.dtype == np.float32
    assert filtered.tolist() == [0, -1, -INF, -INF, -INF]


def test_entropy(make):
    assert make().distribution([0] * 8).entropy_bits == pytest.approx(3)


@pytest.mark.parametrize(("u", "index"), [(0, 1), (0.25, 3), (ALMOST_ONE, 3)])
def test_draw(u, index):
    assert pysample.draw([0, 0.25, 0, 0.75], u) == index
    assert pysample.draw([0, 0.5e308, 0, 1.5e308, 0], u) == index


def test_the_draw_walks_the_order_that_the_stages_left(make):
    chain = make(top_k=3)
    assert chain.sample([1, 3, 2], u=0) == 1
    assert pysample.draw(chain.distribution([1, 3, 2]).dense(), 0) == 0
    assert make(min_p=0.01).sample([1, 3, 2], u=0) == 0


@pytest.mark.parametrize("temperature", [0, 1])
def test_nan_is_an_error_and_changes_nothing(make, temperature):
    chain = make(temperature=temperature, seed=1)
    before = chain.__getstate__()
    with pytest.raises(ValueError, match="index 1 "):
        chain.sample([1, np.nan, 3])
    assert chain.__getstate__() == before


def test_everything_masked(make):
    with pytest.raises(ValueError, match="No token is left"):
        make(logit_bias={2: -INF}).sample([1, 2, 3], allow={2})


def test_masks_come_before_cuts(make):
    assert make(top_k=1).sample([5, 1, 0], allow={1, 2}) == 1


@pytest.mark.parametrize(("dtype", "temperature"), [("f2", 1e-4), ("f4", 1e-38), ("f4", 1e-46), ("f4", 5e-324)])
@pytest.mark.parametrize("padding", [0, 20000])
def test_tiny_temperature(make, dtype, temperature, padding):
    row, chain = np.r_[8, 12, 11, np.zeros(padding)].astype(dtype), make(temperature=temperature)
    assert [chain.sample(row, u=u) for u in (0, 0.5, ALMOST_ONE)] == [1, 1, 1]
    assert chain.distribution(row).probs[0] == 1
    assert np.isfinite(chain.filter(row)).all()


def test_no_token_without_probability_is_drawn(make):
    assert [make().sample([-INF, 0, 0, -INF], u=u) for u in (0, ALMOST_ONE)] == [1, 2]
    assert [make().sample([0, 0], u=u) for u in (0.5 - 2**-54, 0.5)] == [0, 1]


def test_no_token_that_a_later_temperature_emptied_is_drawn(make):
    row = np.r_[np.linspace(-3, -2, 20000), 0]
    assert make(typical_p=0.999999, temperature=0.001).sample(row, u=0) == 20000


def test_the_running_sum_does_not_drift(make):
    assert make(top_p=0.9).distribution(np.zeros(151936)).ids.tolist() == list(range(136743))


@pytest.mark.parametrize("settings", [{"top_k": 1}, {"temperature": 0}])
def test_ties_go_to_the_lower_id(make, settings):
    assert {make(**settings, seed=seed).sample([1, 5, 5, 0]) for seed in range(10)} == {1}


@pytest.mark.parametrize(("last_n", "token"), [(2, 0), (-1, 2), (0, 0)])
def test_the_window_is_the_end_of_the_history(make, last_n, token):
    chain = make(repeat_penalty=2, repeat_last_n=last_n, temperature=0)
    chain.accept([0, 0, 1, 1])
    assert chain.sample([2, 1.9, 1.8]) == token


@pytest.mark.parametrize(("scope", "token"), [("context", 1), ("output", 0)])
def test_whether_the_prompt_counts(make, scope, token):
    chain = make(presence_penalty=0.5, penalty_scope=scope, temperature=0)
    chain.accept_prompt(0)
    assert chain.sample([2, 1.9]) == token


def test_output_scope_looks_at_all_of_the_history(make):
    chain = make(repeat_penalty=2, penalty_scope="output", temperature=0)
    chain.accept_prompt([0] + [5] * 100)
    assert chain.sample([2, 1.9]) == 1


def test_a_token_is_recorded_once(make):
    chain = make(frequency_penalty=0.5, temperature=0)
    assert [chain.sample([2, 1.2]) for _ in range(3)] == chain.history == [0, 0, 1]


def test_a_later_penalty_sees_the_scaled_logit(make):
    chain = make("te", temperature=0.5, repeat_penalty=2, presence_penalty=1)
    chain.accept([0, 2])
    assert chain.filter([2, 3, -1]).tolist() == [-5, 0, -11]


def test_dry_neither_hangs_nor_overflows(make):
    chain = make(dry_multiplier=0.8, dry_penalty_last_n=-1)
    chain.accept([1] * 10000)
    assert chain.filter([0, 50]).tolist() == pytest.approx([0, -1e30])
    assert chain.sample([0, 50]) == 0


@pytest.mark.parametrize(
    ("breakers", "penalty"), [([], 4), ([[1]], 2), ([[2]], 1), ([[1, 2]], 1), ([[1], [1, 2, 3]], 0), ([[5]], 0)]
)
def test_dry_breakers(make, breakers, penalty):
    chain = make(dry_multiplier=1, dry_base=2, dry_sequence_breakers=breakers)
    chain.accept([1, 2, 3, 4, 5, 0, 1, 2, 3, 4])
    assert chain.filter(np.zeros(6)).tolist() == [0, 0, 0, 0, 0, -penalty]


def test_mirostat_state_is_not_shared(make):
    drawing, idle, row = make(mirostat=2, mirostat_eta=1), make(mirostat=2, mirostat_eta=1), -np.arange(50.0)
    before = len(idle.distribution(row).ids)
    drawing.sample(row, u=0)
    assert len(drawing.distribution(row).ids) > before == len(idle.distribution(row).ids)


def test_mirostat_1_keeps_all_when_its_count_overflows(make):
    assert len(make(mirostat=1, mirostat_tau=1000).distribution(-np.arange(50.0)).ids) == 50


def test_which_logprobs(make):
    drawn = make(top_k=2, temperature=0.5).sample_logprobs([2, 1, 0], top=3, raw=True, u=0.95)
    assert (drawn.token, drawn.top_ids.tolist(), drawn.raw_top_ids.tolist()) == (1, [0, 1], [0, 1, 2])
    assert [drawn.logprob, *drawn.top_logprobs] == pytest.approx([-2.1269, -0.1269, -2.1269], abs=1e-4)
    assert [drawn.raw_logprob, *drawn.raw_top_logprobs] == pytest.approx([-1.4076, -0.4076, -1.4076, -2.4076], abs=1e-4)


def left(chain, row=SIX, **mask):
    return sorted(chain.distribution(row, **mask).ids.tolist())


def test_begin_suppress_tokens_acts_at_the_start_of_each_reply(make):
    chain, suppressed, everything = make(begin_suppress_tokens=[0, 1, 99]), [2, 3, 4, 5], [0, 1, 2, 3, 4, 5]
    assert left(chain) == suppressed
    chain.accept_prompt([3])
    assert left(chain) == suppressed
    chain.accept([3])
    assert left(chain) == everything
    chain.accept_prompt([3])
    assert left(chain) == suppressed
    chain.rewind(1)
    assert left(chain) == everything


def test_min_length_counts_the_prompt(make):
    chain = make(min_length=3, eos_token_ids=[0], temperature=0)
    chain.accept_prompt([5])
    assert [chain.sample(SIX) for _ in range(3)] == [1, 1, 0]


@pytest.mark.parametrize("limit", ["min_tokens", "min_length"])
@pytest.mark.parametrize("padding", [0, 20000])
def test_a_minimum_gives_way_when_only_end_tokens_are_left(make, limit, padding):
    row, settings = np.r_[SIX, np.full(padding, -INF)], {limit: 9, "eos_token_ids": [0, 2, 10**6]}
    assert left(make(**settings), row, allow=[0, 2, 3]) == [3]
    assert left(make(**settings), row, allow=[0, 2]) == [0, 2]
    assert left(make(**settings), row, bitmask=np.array([4], np.int32)) == [2]
    assert left(make(**settings), np.where(row == row[0], 0, -INF)) == [0]
    assert left(make(**settings, logit_bias={1: -INF}, bad_words_ids=[[3]], vocab_size=4), row) == [0, 2]
    assert left(make(**settings, begin_suppress_tokens=[0, 1], vocab_size=3), row) == [2]
    assert left(make(["top_k", "bans"], **settings, top_k=1), row) == [0]
