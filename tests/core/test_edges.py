"""Edges that random chains rarely land on: exact ties, the ends of masks and windows, and the last bit of a sum."""

import numpy as np
import pytest

ALMOST_ONE = 1 - 2**-53


def left(chain, row, **mask):
    return sorted(chain.distribution(row, **mask).ids.tolist())


@pytest.mark.parametrize("cliff", [62, 63, 64, 65, 255, 256])
def test_tail_free_sees_a_cliff_far_down_the_ranking(make, cliff):
    row = np.log(np.r_[1, 1, np.full(cliff - 2, 0.5), np.full(2000, 0.01)])
    assert left(make(tfs_z=0.9), row) == list(range(cliff - 1))


def test_tail_free_sees_the_cliff_below_biased_tokens(make):
    chain = make(tfs_z=0.9, logit_bias=dict.fromkeys(range(100), 1))
    assert left(chain, np.zeros(20000)) == list(range(99))


@pytest.mark.parametrize(("bends", "count"), [(0.9e-6, 499), (1.1e-6, 1)])
def test_tail_free_takes_a_row_as_flat_up_to_a_millionth(make, bends, count):
    row = np.r_[bends * 1000, np.zeros(999)]
    assert left(make(tfs_z=0.5), row) == list(range(count))


def test_tail_free_cuts_where_the_sum_exceeds_z_not_where_it_meets_it(make):
    assert left(make(tfs_z=0), [1, 1, 1, 1, 0, 0]) == [0, 1]


@pytest.mark.parametrize(("min_keep", "count"), [(3, 3), (4, 6)])
def test_tail_free_keeps_a_flat_row_whole_if_min_keep_is_past_its_last_bend(make, min_keep, count):
    assert left(make(tfs_z=0.1, min_keep=min_keep), np.zeros(6)) == list(range(count))


@pytest.mark.parametrize("width", [8, 1000, 20000])
def test_typical_puts_the_likelier_first_at_equal_distance(make, width):
    """At this temperature all weigh the same, so the mean lies exactly between the two logits."""
    chain = make("ty", temperature=1e35, typical_p=0.25)
    assert left(chain, np.tile([-1, 1], width // 2)) == list(range(1, width // 2 + 2, 2))


def test_top_k_finds_k_tokens_however_they_are_spaced(make):
    """The kernels keep one maximum for ids that lie 16 apart."""
    row = np.full(1000, -np.inf)
    row[[0, 16, 32, 1, 17]] = [5, 1, 0, 4, 2]
    assert left(make(top_k=3), row) == [0, 1, 17]


def test_a_bias_too_small_for_float32_still_breaks_a_tie(make):
    chain = make(top_k=999, logit_bias={0: -1e-9, 1: -1e-9})
    assert left(chain, np.ones(1000)) == [0, *range(2, 1000)]


@pytest.mark.parametrize(("bias", "ids"), [(-65504, [0]), (-65503, [0, 1])])
def test_a_bias_bans_from_the_lowest_float16_down(make, bias, ids):
    assert left(make(logit_bias={1: bias}), [0, 5]) == ids


@pytest.mark.parametrize("width", [50, 9000])
def test_the_highest_u_draws_the_last_token_that_has_any_probability(make, width):
    """Summed in another order, the weights of some of these rows fall short of u times their total."""
    chain, rng = make(logit_bias={3: 0.3, 20: 2.7}), np.random.default_rng(0)
    rows = [np.r_[rng.normal(size=width), np.full(600, -5000)] for _ in range(40)]
    assert {chain.sample(row, u=ALMOST_ONE) for row in rows} == {width - 1}


def test_allowed_ids_that_only_begin_and_end_like_a_range(make):
    assert left(make(), np.zeros(700), allow=[3, 9, 5]) == [3, 5, 9]


@pytest.mark.parametrize("stop", range(9, 16))
def test_a_sparse_bitmask_allows_nothing_past_the_vocabulary(make, stop):
    bitmask = [1 << stop | 1 << (stop - 1)]
    assert left(make(vocab_size=stop), np.zeros(700), bitmask=bitmask) == [stop - 1]


def test_a_bfloat16_row_ends_at_its_last_logit(make):
    ml_dtypes = pytest.importorskip("ml_dtypes")
    assert left(make(), np.array([-3, -1, -2], ml_dtypes.bfloat16)) == [0, 1, 2]


def test_dry_acts_on_the_shortest_history_that_can_hold_a_repeat(make):
    chain = make(dry_multiplier=1, dry_allowed_length=2)
    chain.accept([1, 1])
    assert chain.filter([0, 0]).tolist() == [0, 0]
    chain.accept(1)
    assert chain.filter([0, 0]).tolist() == [0, -1]


def test_mirostat_1_takes_the_limit_at_a_zipf_exponent_of_one(make):
    zipf = {token: -np.log(token + 1) for token in range(50)}  # as biases, which are not rounded to float32
    chain = make(mirostat=1, mirostat_tau=3, logit_bias=zipf)
    assert len(left(chain, np.zeros(50))) == int(2**6 / np.log(50))


@pytest.mark.parametrize(("setting", "logit"), [({"no_repeat_ngram_size": 3}, -np.inf), ({"dry_multiplier": 1}, -1)])
def test_a_stage_switched_on_later_sees_the_history_and_leaves_it_alone(make, setting, logit):
    chain = make()
    chain.accept([7] * 30 + [0, 1, 2, 0, 1])
    chain.update(**setting)
    before = chain.__getstate__()
    assert chain.filter([0, 0, 0]).tolist() == [0, 0, logit]
    assert chain.__getstate__() == before
