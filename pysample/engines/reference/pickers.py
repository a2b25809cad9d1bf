"""Mirostat and adaptive-p: they shape the distribution like any stage, and then learn from the token drawn."""

import math
from typing import Any

import numpy as np

from pysample.engines.reference.candidates import LARGEST, Candidates
from pysample.engines.reference.step import Step


def _held_finite(mu: float) -> float:
    return min(max(mu, -1e30), 1e30)


def _zipf_count(ranked: Candidates, mu: float) -> int:
    """Fits a Zipf exponent to the head, and gives the count that has a surprise of mu under that law."""
    drops = -np.diff(ranked.values[:100]) / ranked.temperature
    steps = np.log((np.arange(len(drops)) + 2) / (np.arange(len(drops)) + 1))
    slope = (steps * drops).sum() / (steps * steps).sum()
    excess, log_n = slope - 1, np.log(len(ranked))
    factor = 1 / log_n if excess == 0 else excess / -np.expm1(-excess * log_n)
    count = np.exp((np.log(factor) + mu * math.log(2)) / slope)
    return 1 if np.isnan(count) else int(np.clip(count, 1, len(ranked)))


def mirostat(c: Candidates, step: Step) -> Candidates:
    c, mu = c.ranked(), step.learned[0]
    if step.settings.mirostat == 1:
        return c[: _zipf_count(c, mu)]
    return c[: max(1, int(np.count_nonzero(c.logprobs >= -mu * math.log(2))))]


def adaptive_p(c: Candidates, step: Step) -> Candidates:
    total, weight = step.learned
    aim = min(max(2 * step.settings.adaptive_target - total / weight, 0), 1)
    distance = np.abs(c.probs - aim) / 0.3
    return Candidates(c.ids, 5 - 10 * distance**2 / (1 + distance))


def fresh(settings: Any) -> list[float]:
    if settings.mirostat:
        return [_held_finite(2 * settings.mirostat_tau), 0.0]
    weight = 1 / (1 - settings.adaptive_decay)
    return [settings.adaptive_target * weight, weight]


def learn(step: Step, before: Candidates, after: Candidates, index: int) -> list[float]:
    """`before` and `after` are the picker's input and output; the token drawn is `after.ids[index]`."""
    s, (first, second) = step.settings, step.learned
    if s.mirostat:
        surprise = min(-float(after.logprobs[index]) / math.log(2), LARGEST)
        return [_held_finite(first - s.mirostat_eta * (surprise - s.mirostat_tau)), 0.0]
    return [float(before.probs[index]) + s.adaptive_decay * first, 1 + s.adaptive_decay * second]
