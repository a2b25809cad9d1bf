"""One face for the tokenizers that users have: transformers', `tokenizers.Tokenizer` and `llama_cpp.Llama`."""

import os
from collections import deque
from collections.abc import Callable, Hashable
from threading import RLock
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from pysample.text.sources import Source, Tokens
from pysample.text.spelling import exact_tokens, fewest_tokens

Derived = TypeVar("Derived")

# Held only while something is worked out for the first time, so that threads that start together do it once.
_first_time = RLock()
_of_tokenizer: "WeakKeyDictionary[Any, Vocabulary]" = WeakKeyDictionary()
_of_digest: "WeakValueDictionary[bytes, Vocabulary]" = WeakValueDictionary()
# A worker may unpickle a chain, use it and drop it, over and over.
_lately_unpickled: "deque[Vocabulary]" = deque(maxlen=4)


def _renew_lock() -> None:
    global _first_time
    _first_time = RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)


class Vocabulary:
    """A tokenizer as it was when first seen. Each part is worked out when first needed, and must not be written to."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._derived: dict[Hashable, Any] = {}

    def derived(self, key: Hashable, make: Callable[[], Derived]) -> Derived:
        """What `make()` gave the first time that `key` was asked for. It lives as long as this, and is not pickled."""
        if key not in self._derived:
            with _first_time:
                if key not in self._derived:
                    self._derived[key] = make()
        value: Derived = self._derived[key]
        return value

    # ---- From tokens to text ----

    def _tokens(self) -> Tokens:
        return self.derived("tokens", self._source.tokens)

    @property
    def token_bytes(self) -> list[bytes]:
        """By id, the bytes that each token adds in the middle of a text. A special token's are its name."""
        return self._tokens().token_bytes

    @property
    def special_ids(self) -> frozenset[int]:
        """The control tokens, which are not text."""
        return self._tokens().special_ids

    def text_bytes(self, token: int) -> bytes:
        """What a token adds to a reply's text: nothing if it is special, or in the padding of an output layer."""
        token_bytes, special_ids = self._tokens()
        return token_bytes[token] if token < len(token_bytes) and token not in special_ids else b""

    def pieces(self) -> list[str]:
        """Each token's text when decoded alone, by id. Part of a character shows as U+FFFD."""
        return self.derived("pieces", self._source.pieces)

    # ---- From text to tokens ----

    def encode(self, text: str, *, special: bool = False) -> list[int]:
        """The tokens of `text`, with no start or end token. `special` reads "<|im_end|>" and the like as one token."""
        text.encode()  # Half a surrogate pair, which JSON can hold, is a ValueError here and a puzzle further on.
        return self._source.encode(text, special)

    def encode_bytes(self, data: bytes) -> list[int]:
        """Tokens that continue a text with exactly `data`, none of them special. ValueError if there are none."""
        return exact_tokens(data, self.encode, self.text_bytes, self._fewest_tokens)

    def _fewest_tokens(self, data: bytes) -> list[int]:
        def table() -> tuple[dict[bytes, int], int]:
            # Of two tokens with the same bytes the later wins, since those of byte fallback come first.
            token_bytes, special_ids = self._tokens()
            ids = {piece: token for token, piece in enumerate(token_bytes) if token not in special_ids}
            return ids, max(map(len, ids), default=0)

        return fewest_tokens(data, *self.derived("ids by bytes", table))

    # ---- End tokens ----

    def eos(self) -> list[int]:
        """The model's own end token, if the tokenizer knows it."""
        return self._source.eos()

    def end_of_generation(self) -> list[int]:
        """Every token at which llama.cpp would stop, ascending."""
        return list(self.derived("ends", self._source.end_of_generation))

    # ---- As a value ----

    def __repr__(self) -> str:
        return "<vocabulary>"

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, self.derived("pickled", self._pickled)

    def _pickled(self) -> tuple[bytes, bytes]:
        import hashlib
        import pickle
        import zlib

        packed = zlib.compress(pickle.dumps(self._source), 1)
        digest = hashlib.sha256(packed).digest()
        _of_digest[digest] = self
        return digest, packed


def _unpickled(digest: bytes, packed: bytes) -> Vocabulary:
    """Pickles name this function."""
    import pickle
    import zlib

    with _first_time:
        if (vocabulary := _of_digest.get(digest)) is None:
            vocabulary = Vocabulary(pickle.loads(zlib.decompress(packed)))
            vocabulary.derived("pickled", lambda: (digest, packed))
            _of_digest[digest] = vocabulary
            _lately_unpickled.append(vocabulary)
    return vocabulary


def _source_of(tokenizer: object) -> Source:
    from pysample.text.sources.hugging_face import FastSource, SlowSource
    from pysample.text.sources.llama import LlamaSource

    # Told apart by their methods, so that none of the three packages is imported.
    if hasattr(tokenizer, "n_vocab") and hasattr(tokenizer, "model_path"):
        return LlamaSource(tokenizer)
    if hasattr(tokenizer, "backend_tokenizer") or hasattr(tokenizer, "get_added_tokens_decoder"):
        return FastSource(tokenizer)
    if hasattr(tokenizer, "convert_ids_to_tokens"):
        return SlowSource(tokenizer)
    raise TypeError(
        "tokenizer must be a transformers tokenizer, a tokenizers.Tokenizer or a llama_cpp.Llama, "
        f"not {type(tokenizer).__name__}"
    )


def _known(tokenizer: object) -> Vocabulary | None:
    # `in` is False for what cannot be weakly referred to, such as a model's name, where `get` would raise.
    vocabulary = _of_tokenizer[tokenizer] if tokenizer in _of_tokenizer else None  # noqa: SIM401
    return vocabulary if vocabulary and vocabulary._source.describes(tokenizer) else None


def vocabulary_of(tokenizer: object) -> Vocabulary:
    """The same object for the same tokenizer, until that gains tokens or another end token."""
    if isinstance(tokenizer, Vocabulary):
        return tokenizer
    if vocabulary := _known(tokenizer):
        return vocabulary
    with _first_time:
        vocabulary = _of_tokenizer[tokenizer] = _known(tokenizer) or Vocabulary(_source_of(tokenizer))
    return vocabulary
