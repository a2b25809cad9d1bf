"""The logits behind llama_cpp_tokens.json, and the loop that both records and replays it.

Only SHAKE-128 and correctly rounded arithmetic go into a logit, so every platform and NumPy gives the same bits.
"""

import hashlib
from functools import cache
from pathlib import Path

import numpy as np

RECORDING = Path(__file__).with_name("llama_cpp_tokens.json")
STEPS = 48
_TOPICS = 4


def _uniform(label, count):
    return (np.frombuffer(hashlib.shake_128(label.encode()).digest(4 * count), "<u4") + 0.5) / 2**32


def _exponential(label, count):
    """Close to -ln u, from square roots, since the last bit of a logarithm differs between libraries."""
    root = _uniform(label, count)
    for _ in range(8):
        root = np.sqrt(root)
    return 256 * (1 - root)


@cache
def rows(width):
    """Zipf-like rows. Their likely tokens come round again, which gives penalties and DRY repeats to act on."""
    topics = [(1.3 + topic / 8) * _exponential(f"topic {topic}", width) for topic in range(_TOPICS)]
    noisy = [topics[step % _TOPICS] + _uniform(f"step {step}", width) for step in range(STEPS)]
    # Leaders of both signs, which repeat_penalty treats differently.
    return np.array([row - row.max() + 2 for row in noisy], "<f4")


def checksum(width):
    return hashlib.sha256(rows(width).tobytes()).hexdigest()[:16]


def draw_tokens(sampler, width):
    sampler.accept_prompt(rows(width)[:8].argmax(axis=1).tolist())
    return [sampler.sample(row) for row in rows(width)]
