"""Random settings, with rewinds, copies, updates and pickles between draws."""

import pickle
import random

import numpy as np
import pytest
from plain_rules import END, END_THINK, IN_PLAY, PIECES, THINK, PlainRules, token, tokenizer

from pysample import SamplerChain, sample_batch

pytest.importorskip("llguidance")

TAGS = [
    (None, None),
    ("<t>", "</t>"),
    ("<think>", "</think>"),
    ([THINK], [END_THINK]),
    ([token("<"), token("t")], [token("/"), token(">")]),
]
TRIGGERS = [None, None, ["["], ["[a", "t["], [token("a<"), "a["]]


def random_settings(rng):
    start, end = rng.choice(TAGS)
    regex = rng.choice([None, r"[a\[t<>]{0,8}", r"[a\[t<]*"])
    return {
        "reasoning_start": start,
        "reasoning_end": end,
        "reasoning_budget": rng.choice([-1, 0, 1, 3, 6]) if start else -1,
        "reasoning_message": rng.choice([None, "ax", [token("a"), token("a")]]),
        "regex": regex,
        "grammar_triggers": regex and rng.choice(TRIGGERS),
        "forced_tokens": rng.choice([None, None, None, [token("a"), token("[")]]),
        "allowed_ids": rng.choice([None, None, None, [t for t in IN_PLAY if t not in (token("ax"), token("a<"))]]),
    }


class Walk:
    """A chain, and what it should hold."""

    def __init__(self, rng, backend):
        self.rng, self.rules, self.history = rng, PlainRules(random_settings(rng)), []
        self.chain = SamplerChain(tokenizer=tokenizer(), backend=backend, seed=rng.randrange(99), **self.rules.settings)

    def parts(self):
        start = max((length for length, (_, generated) in enumerate(self.history, 1) if not generated), default=0)
        tokens = [token for token, _ in self.history]
        return tokens[:start], tokens[start:]

    def some_tokens(self):
        tags = [self.rules.start, self.rules.end] if self.rules.start else []
        choices = [tokenizer().encode(tag).ids if isinstance(tag, str) else tag for tag in tags]
        return self.rng.choice([*choices, self.rng.choices(IN_PLAY, k=self.rng.randint(1, 3))])

    def row(self):
        row = np.full(len(PIECES) + 40, -np.inf, np.float32)
        row[IN_PLAY] = [self.rng.gauss(0, 1) for _ in IN_PLAY]
        row[END] -= 2
        return row

    def look(self):
        if expected := self.rules.allowed(*self.parts()):
            assert sorted(self.chain.distribution(self.row()).ids) == expected, (self.rules.settings, self.parts())
        else:
            with pytest.raises(ValueError, match=r"regex|grammar|No token"):
                self.chain.distribution(self.row())

    def drawn(self, token):
        assert token in self.rules.allowed(*self.parts()), (self.rules.settings, self.parts())
        self.history.append((token, True))

    def draw(self):
        """Several in a row, since a chain draws without asking its rules for as long as they say that it may."""
        for _ in range(self.rng.randint(1, 6)):
            if self.rules.allowed(*self.parts()):
                self.drawn(self.chain.sample(self.row()))

    def accept(self):
        (prompt, reply), tokens = self.parts(), self.some_tokens()
        if self.rules.is_legal(prompt, reply + tokens):
            self.chain.accept(tokens)
            self.history += [(token, True) for token in tokens]
        else:
            with pytest.raises(ValueError, match=r"regex|grammar"):
                self.chain.accept(tokens)

    def prompt(self):
        self.chain.accept_prompt(tokens := [*self.some_tokens(), *self.rng.choice([[], [token("x")]])])
        self.history += [(token, False) for token in tokens]

    def rewind(self):
        count = min(self.rng.choice([1, 1, 2, 5, 12]), len(self.history))
        self.chain.rewind(count)
        del self.history[len(self.history) - count :]

    def replace(self):
        earlier = self.chain
        self.chain = self.rng.choice([SamplerChain.copy, lambda chain: pickle.loads(pickle.dumps(chain))])(earlier)
        earlier.reset()

    def update(self):
        rules, (prompt, reply) = PlainRules(random_settings(self.rng)), self.parts()
        if rules.is_legal(prompt, reply) or reply[-1:] == [END]:
            self.chain.update(**rules.settings)
            self.rules = rules
        else:
            with pytest.raises(ValueError, match=r"regex|grammar"):
                self.chain.update(**rules.settings)
        self.chain.update(temperature=self.rng.uniform(0.5, 2))

    def step(self):
        steps = [self.look, self.draw, self.accept, self.prompt, self.rewind, self.replace, self.update]
        self.rng.choices(steps, [4, 5, 3, 2, 3, 1, 0.5])[0]()
        assert self.chain.history == [token for token, _ in self.history]


@pytest.mark.parametrize("seed", range(25))
def test_chains_follow_the_rules_alone_and_in_batches(seed):
    rng = random.Random(seed)
    walks = [Walk(rng, backend) for backend in ("c", "c", "numpy")]
    for _ in range(25):
        for walk in walks:
            walk.step()
        batch = [walk for walk in walks[: rng.randint(0, 3)] if walk.rules.allowed(*walk.parts())]
        if batch:
            tokens = sample_batch([walk.chain for walk in batch], np.stack([walk.row() for walk in batch]))
            for walk, drawn in zip(batch, tokens.tolist(), strict=True):
                walk.drawn(drawn)
