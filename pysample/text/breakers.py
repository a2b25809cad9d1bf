"""DRY's sequence breakers, from text to token ids."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pysample.inputs.spelling import shown
from pysample.text.vocabulary import Vocabulary, vocabulary_of

DEFAULT_BREAKERS = ("\n", ":", '"', "*")

# llama.cpp reads this much of a breaker, and keeps this many tokens after its first.
_MAX_BYTES = 40
_MAX_TAIL_TOKENS = 20
_END_OF_PIECE = "\udfff"  # half a surrogate pair, so in no text


class SharedSequences(tuple[tuple[int, ...], ...]):
    """Sorted, distinct id sequences that many chains use. An engine keeps its own form of them here."""

    packed: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, (tuple(self),)


def _code_points(vocabulary: Vocabulary) -> tuple[NDArray[np.uint32], NDArray[np.intp]]:
    """All pieces end to end, and where each ends."""
    joined = _END_OF_PIECE.join([*vocabulary.pieces(), ""])
    codes = np.frombuffer(joined.encode("utf-32-le", "surrogatepass"), "<u4")
    return codes, np.flatnonzero(codes == ord(_END_OF_PIECE))


def _heads(vocabulary: Vocabulary, text: str) -> list[tuple[set[int], list[int]]]:
    """Groups of tokens that start a breaker, each with the tokens that must follow."""
    codes, ends = vocabulary.derived("code points", lambda: _code_points(vocabulary))
    after = np.flatnonzero(codes == ord(text[0])) + 1  # where each match of the text so far ends
    cut_off = {}
    for cut in range(1, len(text)):
        cut_off[cut] = np.searchsorted(ends, after[codes[after] == ord(_END_OF_PIECE)])
        after = after[codes[after] == ord(text[cut])] + 1
    whole = set(np.searchsorted(ends, after).tolist())
    groups = {cut: heads for cut, found in cut_off.items() if (heads := set(found.tolist()) - whole)}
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
