"""One face for the tokenizers that users have: transformers', `tokenizers.Tokenizer` and `llama_cpp.Llama`."""

from collections import deque
from collections.abc import Callable, Hashable, MutableMapping
from threading import RLock
from typing import Any, Self, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

from pysample.text.sources import Source, Tokens
from pysample.text.spelling import exact_tokens, fewest_tokens

Derived = TypeVar("Derived")

_PATIENCE = 3  # seconds to wait for another thread's work, which a fork or an interrupt may have ended

_of_tokenizer: "WeakKeyDictionary[Any, Vocabulary]" = WeakKeyDictionary()
_of_digest: "WeakValueDictionary[bytes, Vocabulary]" = WeakValueDictionary()
# A worker may unpickle a chain, use it and drop it, over and over.
_lately_unpickled: "deque[Vocabulary]" = deque(maxlen=4)


class Vocabulary:
    """A tokenizer as it was when first seen. Each part is worked out when first needed, and must not be written to."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._derived: dict[Hashable, Any] = {}
        self._making: dict[Hashable, RLock] = {}

    def derived(self, key: Hashable, make: Callable[[], Derived]) -> Derived:
        """What `make()` gave the first time that `key` was asked for. It lives as long as this, and is not pickled."""
        if key not in self._derived:
            # The lock only saves threads that start together from each doing the work. Nothing depends on getting it.
            lock = self._making.setdefault(key, RLock())
            is_held = lock.acquire(timeout=_PATIENCE)
            try:
                if key not in self._derived:
                    self._derived.setdefault(key, make())
            finally:
                if is_held:
                    lock.release()
        value: Derived = self._derived[key]
        return value

    def recent(self, kind: str, key: Hashable, make: Callable[[], Derived], most: int = 64) -> Derived:
        """As `derived`, for keys that come from requests: only the latest `most` of each kind are kept."""
        kept: dict[Hashable, Derived] = self.derived(kind, dict)
        value = kept.pop(key, None)
        kept[key] = value = make() if value is None else value
        if len(kept) > most:
            kept.pop(next(iter(kept.copy())), None)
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

    def end_of_turn(self) -> int | None:
        """The token with which the model ends its turn, or else its end token."""
        return self._source.end_of_turn()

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

    if (vocabulary := _of_digest.get(digest)) is None:
        vocabulary = Vocabulary(pickle.loads(zlib.decompress(packed)))
        vocabulary.derived("pickled", lambda: (digest, packed))
        vocabulary = _of_digest.setdefault(digest, vocabulary)
        _lately_unpickled.append(vocabulary)
    return vocabulary


def _source_of(tokenizer: object) -> Source:
    from pysample.text.sources.hugging_face import FastSource, SlowSource
    from pysample.text.sources.llama import LlamaSource
    from pysample.text.sources.mistral import MistralSource

    # Told apart by their methods, so that none of their packages is imported.
    if hasattr(tokenizer, "n_vocab") and hasattr(tokenizer, "model_path"):
        return LlamaSource(tokenizer)
    if hasattr(tokenizer, "backend_tokenizer") or hasattr(tokenizer, "get_added_tokens_decoder"):
        return FastSource(tokenizer)
    if hasattr(getattr(tokenizer, "tokenizer", None), "instruct_tokenizer"):
        return MistralSource(tokenizer)
    if hasattr(tokenizer, "convert_ids_to_tokens"):
        return SlowSource(tokenizer)
    raise TypeError(
        "tokenizer must be a transformers tokenizer, a tokenizers.Tokenizer or a llama_cpp.Llama, "
        f"not {type(tokenizer).__name__}"
    )


def _place_of(tokenizer: object) -> tuple[MutableMapping[Any, Vocabulary], Any]:
    """Where a tokenizer's vocabulary is kept for as long as that lives, and under which key."""
    try:
        _of_tokenizer.get(tokenizer)
    except TypeError:  # Up to tokenizers 0.22, a Tokenizer takes no weak reference. Its attributes are not pickled.
        return getattr(tokenizer, "__dict__", {}), "_pysample_vocabulary"
    return _of_tokenizer, tokenizer


def vocabulary_of(tokenizer: object) -> Vocabulary:
    """The same object for the same tokenizer, until that gains tokens or another end token."""
    if isinstance(tokenizer, Vocabulary):
        return tokenizer
    cache, key = _place_of(tokenizer)
    if (known := cache.get(key)) is None:
        return cache.setdefault(key, Vocabulary(_source_of(tokenizer)))
    if not known._source.describes(tokenizer):
        known = cache[key] = Vocabulary(_source_of(tokenizer))
    return known
