"""Questions to ask of a Matcher."""

import numpy as np
from tiny_gguf import EOS, PIECES


def allowed(matcher):
    return np.flatnonzero(np.unpackbits(matcher.mask().view(np.uint8), bitorder="little")).tolist()


def takes(matcher, tokens):
    try:
        matcher.copy().consume(tokens)
    except ValueError:
        return False
    return True


def matches(matcher, text):
    """The first 256 ids of the tiny vocabulary are the bytes."""
    return takes(matcher, [*text.encode(), EOS])


def random_text(matcher, rng, limit=300):
    """A whole text that the masks lead to, or None if it has not ended within `limit` tokens."""
    matcher, text = matcher.copy(), b""
    for _ in range(limit):
        token = rng.choice(allowed(matcher))
        if token == EOS:
            return text.decode()
        matcher.consume([token])
        text += PIECES[token]
    return None
