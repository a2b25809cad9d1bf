"""The samplers that look only at the candidates: the cuts, temperature and smoothing."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from pysample.engines.reference.candidates import LARGEST, Candidates
from pysample.engines.reference.step import Step

# Logits are float32, so probabilities that were meant to meet a threshold miss it by about this much.
MARGIN = 2e-7


def _prefix_through_first(reached: Any, keep: int) -> slice:
    """Up to and including the first place that is true, or everything."""
    return slice(max(int(np.argmax(reached)) + 1, keep) if reached.any() else None)


def top_n_sigma(c: Candidates, step: Step) -> Candidates:
    gaps = c.values - c.values.max()
    return c[~(gaps < -step.settings.top_n_sigma * gaps.std())]


def top_h(c: Candidates, step: Step) -> Candidates:
    head = c.best(100)
    head = head[head.shifted_logits >= -700]  # the rest have no weight to sum
    surprises = np.log1p(head.weights[1:].sum()) - head.shifted_logits  # exact even if the best has nearly all the mass
    running = np.cumsum(head.probs * surprises)
    return c.best(max(int(np.count_nonzero(running <= step.settings.top_h * (1 + MARGIN) * running[-1])), step.keep))


def top_k(c: Candidates, step: Step) -> Candidates:
    return c.best(step.settings.top_k)


def tail_free(c: Candidates, step: Step) -> Candidates:
    if len(c) <= 2:
        return c
    c = c.ranked()
    bends = np.abs(np.diff(c.probs, 2))
    running = np.cumsum(bends if bends.sum() > 1e-6 else np.ones_like(bends))
    past = np.flatnonzero(running > step.settings.tfs_z * running[-1])
    past = past[past >= min(step.keep, len(c))]
    return c[: past[0]] if len(past) else c


def typical(c: Candidates, step: Step) -> Candidates:
    c = c.ranked()
    c = c[np.argsort(np.abs(-c.logprobs - c.entropy), kind="stable")]
    running = np.cumsum(c.weights)
    return c[_prefix_through_first(running > step.settings.typical_p * running[-1], step.keep)]


def top_p(c: Candidates, step: Step) -> Candidates:
    c = c.ranked()
    return c[_prefix_through_first(np.cumsum(c.probs) >= step.settings.top_p - MARGIN, step.keep)]


def _keep_share_of_best(c: Candidates, share: float, keep: int) -> Candidates:
    passed = c[c.weights >= share * (1 - MARGIN)]
    return passed if len(passed) >= keep else c.best(keep)


def min_p(c: Candidates, step: Step) -> Candidates:
    return _keep_share_of_best(c, step.settings.min_p, step.keep)


def top_a(c: Candidates, step: Step) -> Candidates:
    return _keep_share_of_best(c, step.settings.top_a * c.probs.max(), step.keep)


def _keep_probability(c: Candidates, probability: float, keep: int) -> Candidates:
    """As in transformers, the best `keep` stay along with their ties, and nothing is ranked."""
    return c[(c.probs >= probability * (1 - MARGIN)) | (c.values >= c.best(keep).values[-1])]


def epsilon(c: Candidates, step: Step) -> Candidates:
    return _keep_probability(c, step.settings.epsilon_cutoff, step.keep)


def eta(c: Candidates, step: Step) -> Candidates:
    cutoff = step.settings.eta_cutoff
    return _keep_probability(c, min(cutoff, math.sqrt(cutoff) * math.exp(-c.entropy)), step.keep)


def xtc(c: Candidates, step: Step) -> Candidates:
    if len(c) < 2 or step.settings.xtc_threshold > 0.5:
        return c
    step.used_coin = True
    if step.coin > step.settings.xtc_probability:
        return c
    c = c.ranked()
    dropped = int(np.count_nonzero(c.probs >= step.settings.xtc_threshold * (1 - MARGIN))) - 1
    if len(c) - dropped < step.keep:
        return c
    return c[(np.arange(len(c)) >= dropped) | np.isin(c.ids, step.settings.xtc_exempt)]


def temperature(c: Candidates, step: Step) -> Candidates:
    t, spread = step.settings.temperature, step.settings.dynatemp_range
    if spread > 0 and len(c) > 1:
        c = c.ranked()
        low, high = max(0, t - spread), min(t + spread, LARGEST)
        t = low + (high - low) * min(c.entropy / math.log(len(c)), 1) ** step.settings.dynatemp_exponent
    if t == 0:
        return c.best(1)
    # Beyond these bounds every weight is already 0 or 1.
    return replace(c, temperature=min(max(c.temperature * t, 1e-200), 1e200))


def smoothing(c: Candidates, step: Step) -> Candidates:
    factor, curve = step.settings.smoothing_factor, step.settings.smoothing_curve
    square, cube = factor * ((3 - curve) / 2), factor * ((curve - 1) / 2)
    top = c.logits.max()
    gaps = np.minimum(top - c.logits, LARGEST)
    return Candidates(c.ids, np.maximum(top - gaps * (gaps * (square + cube * gaps)), -LARGEST))
