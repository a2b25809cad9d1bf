"""DRY's sequence breakers, from text to token ids."""

import math
from collections.abc import Iterable
from typing import Any

from pysample.inputs.spelling import shown
from pysample.text.search import PieceIndex
from pysample.text.vocabulary import Vocabulary, vocabulary_of

DEFAULT_BREAKERS = ("\n", ":", '"', "*")

# llama.cpp reads this much of a breaker, and keeps this many tokens after its first.
_MAX_BYTES = 40
_MAX_TAIL_TOKENS = 20


class SharedSequences(tuple[tuple[int, ...], ...]):
    """Sorted, distinct id sequences that many chains use. An engine keeps its own form of them here."""

    packed: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)


def _heads(vocabulary: Vocabulary, text: str) -> list[tuple[set[int], list[int]]]:
    """Groups of tokens that start a breaker, each with the tokens that must follow."""
    index = vocabulary.derived("index of pieces", lambda: PieceIndex.of_text(vocabulary.pieces()))
    whole, cut_off = index.find([*map(ord, text)])
    groups = {cut: heads for cut, found in cut_off.items() if (heads := found - whole)}
    return [(whole, []), *((heads, vocabulary.encode(text[cut:])[:_MAX_TAIL_TOKENS]) for cut, heads in groups.items())]


def breaker_sequences(vocabulary: Vocabulary, texts: Iterable[str], most_ids: float = math.inf) -> SharedSequences:
    groups, ids = [], 0
    for text in {text[:_MAX_BYTES].encode()[:_MAX_BYTES].decode(errors="ignore") for text in texts if text}:
        for heads, tail in _heads(vocabulary, text):
            groups.append((heads, tail))
            ids += len(heads) * (1 + len(tail))
        if ids > most_ids:
            raise ValueError(f"dry_sequence_breakers stand for more than {most_ids:,} ids. Use fewer or shorter texts.")
    return SharedSequences(sorted({(head, *tail) for heads, tail in groups for head in heads}))


def sequence_breakers(tokenizer: object, strings: Iterable[str] = DEFAULT_BREAKERS) -> list[tuple[int, ...]]:
    """The id sequences for `dry_sequence_breakers` that stand for `strings`, by default llama.cpp's four.

    `tokenizer` is a transformers tokenizer, a `tokenizers.Tokenizer` or a `llama_cpp.Llama`. A token whose text
    contains a string is a breaker alone. One whose text ends in the beginning of a string heads a breaker that goes on
    with the tokens of the rest. A chain that has a tokenizer takes the strings themselves.
    """
    texts = [strings] if isinstance(strings, str) else list(strings)
    if not all(isinstance(text, str) for text in texts):
        raise TypeError(f"sequence breakers must be strings, got {shown(texts)}")
    return list(breaker_sequences(vocabulary_of(tokenizer), texts))
