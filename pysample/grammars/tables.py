"""A vocabulary as llguidance sees it."""

import re
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pysample.extras import require
from pysample.text.vocabulary import Vocabulary

_MARKER = b"\xff"  # starts a special token's bytes in llguidance, and no UTF-8 text holds it
_NOT_TEXT = re.compile(r"\udcff\[\d+\]|[\udc80-\udcfe]+")  # a token by its id, or part of a character
_TEXT_BYTES = frozenset(range(0xF5)) - {0xC0, 0xC1}
_MAX_PADDING = 2**20
_KEPT_TABLES = 4


class Tables:
    """The vocabulary's tokens, and after them ids of our own: one for each byte, the engine's end token, and a probe.

    So any bytes can be read, and chains share tables whatever their end tokens, which are the matcher's business.
    The probe is in every range that stands for GBNF's `!<token>`, and so tells whether one of those may come next.
    """

    def __init__(self, vocabulary: Vocabulary, withheld: frozenset[int]) -> None:
        """`withheld` are the ids, besides the special ones, that are not text."""
        not_text = vocabulary.special_ids | withheld
        self.size = max(len(vocabulary.token_bytes), max(withheld, default=0) + 1)
        self.first_byte = -(-self.size // 32) * 32
        self.end = self.first_byte + 256
        self.wildcard_probe = self.end + 1

        # llguidance leaves out a token that has no bytes. Only a name in <> can be written in a grammar.
        self._pieces = pieces = [b"" if _MARKER in piece else piece for piece in vocabulary.token_bytes]
        pieces += [b""] * (self.first_byte - len(pieces))
        for token in not_text:
            pieces[token] = _MARKER + pieces[token] if pieces[token].startswith(b"<") else b""
        single_bytes = {piece[0]: token for token, piece in enumerate(pieces) if len(piece) == 1}
        self.has_every_byte = single_bytes.keys() >= _TEXT_BYTES
        pieces += [bytes([byte]) for byte in range(255)] + [b""] * 3

        byte_tokens = [single_bytes.get(byte, self.first_byte + byte) for byte in range(256)]
        self._tokenize = _tokenizer(vocabulary, withheld, byte_tokens, longest=max(map(len, pieces)))
        vars(self._tokenize).update(
            is_tokenizer_wrapper=True, tokens=pieces, eos_token_id=self.end, bos_token_id=None, special_token_ids=[]
        )
        self.engine = require("llguidance", "grammar").LLTokenizer(self._tokenize)

    def new_mask(self) -> NDArray[np.int32]:
        return np.empty(self.end // 32 + 1, np.int32)

    def text_of(self, token: int) -> bytes:
        """Empty for a token that is not text, and for one of ours."""
        return b"" if token >= self.size or self._pieces[token].startswith(_MARKER) else self._pieces[token]

    def byte_tokens(self, data: bytes) -> list[int]:
        return [self.first_byte + byte for byte in data]

    def tokenize_ahead(self, last_token: int | None, forced: bytes) -> None:
        """Fills the cache with what llguidance is about to ask for: the forced text with the last token, and alone.

        No Python code then runs inside its call, where an exception such as KeyboardInterrupt would be lost.
        """
        before = b"" if last_token is None else self._pieces[last_token]
        for data in (forced,) if before.startswith(_MARKER) else (before + forced, forced):
            for text in _NOT_TEXT.split(data.decode(errors="surrogateescape")):
                self._tokenize(text)


def _tokenizer(
    vocabulary: Vocabulary, withheld: frozenset[int], byte_tokens: list[int], longest: int
) -> Callable[[str], list[int]]:
    # The vocabulary holds the tables, and the garbage collector cannot see a cycle that runs through llguidance.
    weak_vocabulary: Any = weakref.proxy(vocabulary)

    def as_bytes(data: bytes) -> list[int]:
        return [byte_tokens[byte] for byte in data]

    @lru_cache(maxsize=1024)
    def tokenize(text: str) -> list[int]:
        # Only the first token is forced at a time, and text further on cannot change it.
        data = text[: 8 * longest].encode()
        # WordPiece has a space only as the start of a word. llguidance holds back bytes that a token may yet cover.
        for spelt in (data, data.rstrip(b" "), b""):
            with suppress(ValueError):
                tokens = weak_vocabulary.encode_bytes(spelt)
                break
        usable: list[int] = []
        for token in tokens:
            usable += as_bytes(weak_vocabulary.token_bytes[token]) if token in withheld else [token]
        return usable + as_bytes(data[len(spelt) :])

    return tokenize


def token_named(vocabulary: Vocabulary, name: str) -> int | None:
    """The token whose whole text is a name such as `<think>`."""

    def names() -> dict[bytes, int]:
        pieces = enumerate(vocabulary.token_bytes)
        return {piece: token for token, piece in pieces if piece[:1] == b"<" and piece[-1:] == b">"}

    return vocabulary.derived("tokens by name", names).get(name.encode())


def tables_of(vocabulary: Vocabulary, not_text: frozenset[int]) -> Tables:
    """Made once for a vocabulary, and again only where `not_text` has ordinary tokens."""
    withheld = not_text - vocabulary.special_ids
    if not withheld:
        return vocabulary.derived("grammar tables", lambda: Tables(vocabulary, withheld))
    if max(withheld) >= len(vocabulary.token_bytes) + _MAX_PADDING:
        raise ValueError(f"Token {max(withheld)} is far outside the tokenizer's {len(vocabulary.token_bytes)} ids.")
    return vocabulary.recent("other grammar tables", withheld, lambda: Tables(vocabulary, withheld), _KEPT_TABLES)
