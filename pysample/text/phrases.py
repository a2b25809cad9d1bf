"""The tokens that a setting means by a piece of text. A special token's name means that token."""

import re
from contextlib import suppress

from pysample.text.vocabulary import Vocabulary


def _special_by_name(vocabulary: Vocabulary) -> dict[bytes, int]:
    names = vocabulary.token_bytes
    return {names[token]: token for token in sorted(vocabulary.special_ids, reverse=True) if names[token]}


def exact(vocabulary: Vocabulary, text: str) -> tuple[int, ...]:
    """Tokens that continue a reply with exactly `text`."""
    data = text.encode()
    special = vocabulary.derived("special by name", lambda: _special_by_name(vocabulary))
    names = sorted((name for name in special if name in data), key=len, reverse=True)
    parts = re.split(b"(%s)" % b"|".join(map(re.escape, names)), data) if names else [data]
    return tuple(
        token for part in parts for token in ([special[part]] if part in special else vocabulary.encode_bytes(part))
    )


def usual(vocabulary: Vocabulary, text: str) -> tuple[int, ...]:
    """The tokenizer's own tokens, less a prefix space that stands alone: a setting is not about every space."""
    tokens = vocabulary.encode(text, special=True)
    if len(tokens) > 1 and vocabulary.text_bytes(tokens[0]) == b" ":
        spelt = b"".join(map(vocabulary.text_bytes, tokens)).decode(errors="replace")
        if len(spelt) - len(spelt.lstrip(" ")) > len(text) - len(text.lstrip(" ")):
            del tokens[0]
    return tuple(tokens)


def forms_of_word(vocabulary: Vocabulary, word: str) -> set[tuple[int, ...]]:
    """Bare, and after a space."""
    bare = word.lstrip(" ") or word
    forms = {own := usual(vocabulary, bare), usual(vocabulary, " " + bare)}
    if own and vocabulary.text_bytes(own[0]).startswith(b" "):  # SentencePiece and WordPiece add a space themselves
        with suppress(ValueError):
            forms.add(exact(vocabulary, bare))
    return forms
