"""Within the C backend nothing but the seed, settings and logits may move a token, even with u on a boundary."""

import numpy as np
import pytest
from random_chains import WIDE, as_bitmask, pick, random_history, random_row, random_settings, random_width

from pysample import SamplerChain
from pysample.core import available_isas


def boundary(chain, row, u):
    """Two neighbouring doubles above u that draw different tokens."""
    low, high, token = u, 1 - 2**-53, chain.sample(row, u=u, accept=False)
    while (middle := (low + high) / 2) not in (low, high):
        low, high = (middle, high) if chain.sample(row, u=middle, accept=False) == token else (low, middle)
    return low, high


def everything(chain, row, us, **mask):
    left = chain.distribution(row, **mask)
    draws = [chain.sample_logprobs(row, 2, u=u, accept=False, **mask) for u in us]
    assert [chain.sample(row, u=u, accept=False, **mask) for u in us] == [drawn.token for drawn in draws]
    stages = [(s.tokens_left, s.entropy_bits, s.mass_kept) for s in chain.explain(row, **mask).stages]
    return left.ids.tolist(), left.probs.tolist(), [(d.token, d.logprob, *d.top_ids) for d in draws], stages


def leaves_nothing(chain, row):
    try:
        chain.distribution(row)
    except ValueError as error:
        assert "No token is left" in str(error)
        return True
    return False


def cases(group, count=40):
    """Fails unless nearly all of the `count` can be drawn from."""
    emptied = 0
    for number in range(count):
        rng = np.random.default_rng([group, number])
        width = pick(rng, [random_width(rng), pick(rng, WIDE)]) + 3
        settings, row, history = random_settings(rng, width), random_row(rng, width), random_history(rng, width)
        chain, reference = SamplerChain(**settings), SamplerChain(**settings, backend="numpy")
        chain.accept(history), reference.accept(history)
        start, stop = sorted(rng.integers(0, width, 2))
        in_range = (np.arange(width) >= start) & (np.arange(width) <= stop)
        allowed = pick(rng, [in_range, rng.random(width) < pick(rng, [0.03, 0.3, 0.97]), np.ones(width, bool)])
        masked = np.where(allowed, row, -np.inf).astype(np.float32)
        if leaves_nothing(reference, masked):
            emptied += 1
            assert emptied <= count // 8 and leaves_nothing(chain, masked)
        else:
            yield rng, chain, row, allowed, masked, boundary(chain, masked, rng.random())


@pytest.mark.parametrize("group", range(3))
def test_every_instruction_set(use_isa, group):
    for _, chain, _, _, masked, us in cases(group):
        expected = everything(chain, masked, us)
        for name in available_isas():
            use_isa(name)
            assert everything(chain, masked, us) == expected


@pytest.mark.parametrize("group", range(3, 7))
def test_every_way_to_mask_or_pad(group):
    for rng, chain, row, allowed, masked, us in cases(group):
        ids, spoilt = np.flatnonzero(allowed), np.where(allowed, row, np.nan).astype(np.float32)
        padded = np.append(masked, np.full(pick(rng, [1, 700, 40000]), -65504, np.float32))
        limited = chain.copy()
        limited.update(vocab_size=len(row))
        ways = [
            (chain, padded, {}),
            (limited, np.append(masked, np.full(300, np.inf, np.float32)), {}),
            (chain, spoilt, {"allow": allowed}),
            (chain, spoilt, {"allow": ids}),
            (chain, spoilt, {"allow": np.r_[ids[::-1], ids[:1]]}),
            (chain, spoilt, {"bitmask": as_bitmask(allowed)}),
            (chain, masked, {"allow": range(ids[0], ids[-1] + 1)}),
        ]
        # explain only looks, so its sums may follow the row's layout; its counts may not.
        *expected, stages = everything(chain, masked, us)
        for sampler, logits, mask in ways:
            *actual, actual_stages = everything(sampler, logits, us, **mask)
            assert actual == expected
            assert [stage[0] for stage in actual_stages] == [stage[0] for stage in stages]


def test_half_precision_is_float32_of_the_same_numbers(isa):
    for _, chain, row, allowed, _, us in cases(7, 25):
        with np.errstate(over="ignore"):
            half = row.astype(np.float16)
        assert everything(chain, half, us, allow=allowed) == everything(chain, half.astype("f4"), us, allow=allowed)


def test_a_restored_chain_sums_in_the_same_order():
    for rng, chain, _, _, masked, us in cases(8):
        wandered = chain.copy()
        for token in rng.integers(0, len(masked), 50):
            wandered.accept(token)
        wandered.rewind(50)
        assert everything(wandered, masked, us) == everything(chain, masked, us)
