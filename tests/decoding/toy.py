"""A deterministic model over tiny_gguf.py's vocabulary, and the plain loop that `generate` must agree with."""

import zlib

import numpy as np
from tiny_gguf import PIECES

from pysample import generate

WIDTH = len(PIECES) + 4  # padded, as output layers often are
PROMPT = list(b"the cat sat on the cat")


def token(piece):
    return PIECES.index(piece if isinstance(piece, bytes) else piece.encode())


class Model:
    """`row(tokens)` gives the logits after `tokens`. Every call is kept, with the very list that it was given."""

    def __init__(self, row):
        self.row, self.calls = row, []

    def __call__(self, tokens, n):
        self.calls.append((tokens, n))
        return np.stack([self.row(tokens[:end]) for end in range(len(tokens) - n + 1, len(tokens) + 1)])


def hashed(memory, likely=None, spread=3.0):
    """Random logits that depend on the last `memory` tokens. A short memory makes the text repeat itself."""

    def row(tokens):
        rng = np.random.default_rng(zlib.crc32(np.array(tokens[-memory:]).tobytes()))
        logits = rng.normal(0, spread, WIDTH).astype(np.float32)
        logits[likely or []] += 30
        return logits

    return Model(row)


def scripted(*places):
    """At each place in the reply it prefers these pieces, in order, and then the end token."""

    def row(tokens):
        choices = places[len(tokens) - len(PROMPT)] if len(tokens) - len(PROMPT) < len(places) else []
        logits = np.full(WIDTH, -np.inf, np.float32)
        for rank, piece in enumerate([*(choices if isinstance(choices, list) else [choices]), "</s>"]):
            logits[token(piece)] = max(logits[token(piece)], -rank)
        return logits

    return Model(row)


def started(chain):
    chain = chain.copy()
    chain.reset()
    chain.accept_prompt(PROMPT)
    return chain


def plain_loop(model, chain, length):
    chain, reply = started(chain), []
    while len(reply) < length and not (reply and reply[-1] in chain.end_tokens):
        reply.append(chain.sample(model.row(PROMPT + reply)))
    return reply


def oracle(reply, number=4, wrong_every=0):
    """A draft that knows the reply, but for every so many tokens."""
    known = [token ^ 1 if wrong_every and place % wrong_every == 0 else token for place, token in enumerate(reply)]
    return lambda tokens: known[len(tokens) - len(PROMPT) :][:number]


def run(model, chain, *arguments, **options):
    """The reply's tokens, its text, and why it ended."""
    steps = list(generate(model, chain, PROMPT, *arguments, **options))
    assert [step.finish_reason is not None for step in steps] == [False] * (len(steps) - 1) + [True]
    tokens = [token for step in steps for token in step.tokens]
    return tokens, "".join(step.text for step in steps), steps[-1].finish_reason
