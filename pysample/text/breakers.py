"""DRY's sequence breakers, from text to token ids."""

from collections.abc import Iterable

from pysample.text.vocabulary import vocabulary_of

DEFAULT_BREAKERS = ("\n", ":", '"', "*")

# llama.cpp reads this much of a breaker, and keeps this many tokens after its first.
_MAX_BYTES = 40
_MAX_TAIL_TOKENS = 20


def sequence_breakers(tokenizer: object, strings: Iterable[str] = DEFAULT_BREAKERS) -> list[tuple[int, ...]]:
    """The id sequences for `dry_sequence_breakers` that stand for `strings`, by default llama.cpp's four.

    `tokenizer` is a transformers tokenizer, a `tokenizers.Tokenizer` or a `llama_cpp.Llama`. A token whose text
    contains a string is a breaker alone. One whose text ends in the beginning of a string heads a breaker that goes on
    with the tokens of the rest. This reads the whole vocabulary, so keep the result for use in many chains.
    """
    texts = [strings] if isinstance(strings, str) else list(strings)
    if not all(isinstance(text, str) for text in texts):
        raise TypeError(f"sequence breakers must be strings, got {texts!r}")
    vocabulary = vocabulary_of(tokenizer)
    pieces = vocabulary.pieces()
    breakers: set[tuple[int, ...]] = set()
    for text in {text.encode()[:_MAX_BYTES].decode(errors="ignore") for text in texts if text}:
        first = text[0]
        candidates = [(token, piece) for token, piece in enumerate(pieces) if first in piece]
        breakers.update((token,) for token, piece in candidates if text in piece)
        for cut in range(1, len(text)):
            beginning = text[:cut]
            if heads := [token for token, piece in candidates if piece.endswith(beginning) and text not in piece]:
                tail = vocabulary.encode(text[cut:])[:_MAX_TAIL_TOKENS]
                breakers.update((head, *tail) for head in heads)
    return sorted(breakers)
