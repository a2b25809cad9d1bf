"""`llama_cpp.Llama`."""

import ctypes
import logging
import os
import tempfile
import weakref
from typing import Any

from pysample.extras import require
from pysample.text.sources import Tokens
from pysample.text.sources.gguf_metadata import metadata_only


def _api() -> Any:
    return require("llama_cpp", "llama-cpp")


class _WeightlessModel:
    """A model that llama.cpp loaded from metadata alone. It has `model`, as a Llama does."""

    def __init__(self, metadata: bytes, overrides: bytes) -> None:
        api, logger = _api(), logging.getLogger("llama-cpp-python")
        params = api.llama_model_default_params()
        params.vocab_only = True
        if overrides:
            params.kv_overrides = ctypes.cast(ctypes.c_char_p(overrides), ctypes.POINTER(api.llama_model_kv_override))
        level = logger.level
        with tempfile.TemporaryDirectory() as folder:
            with open(path := os.path.join(folder, "vocabulary.gguf"), "wb") as file:
                file.write(metadata)
            try:
                logger.setLevel(logging.CRITICAL + 1)
                self.model = api.llama_model_load_from_file(os.fsencode(path), params)
            finally:
                logger.setLevel(level)
        if not self.model:
            raise ValueError(
                "This llama.cpp cannot load the chain's vocabulary. Is it older than the one that made it?"
            )
        weakref.finalize(self, api.llama_model_free, self.model).atexit = False


class LlamaSource:
    """Asks the user's Llama while that is open, and then a model without weights, made from its file's metadata."""

    def __init__(self, llama: Any) -> None:
        if llama.model is None:
            raise ValueError("The tokenizer is a Llama that has been closed.")
        self._llama: weakref.ref[Any] | None = weakref.ref(llama)
        self._weightless: _WeightlessModel | None = None
        self._overrides = b""
        if llama.kv_overrides:  # The array ends in an empty entry.
            size = ctypes.sizeof(_api().llama_model_kv_override) * (len(llama.kv_overrides) + 1)
            self._overrides = ctypes.string_at(llama.model_params.kv_overrides, size)
        self._metadata: bytes | str  # or why there is none: a Llama runs on when its file is gone
        try:
            self._metadata = metadata_only(llama.model_path)
        except (OSError, ValueError) as error:
            self._metadata = str(error)

    def _needed_metadata(self) -> bytes:
        if isinstance(self._metadata, str):
            raise ValueError(
                "This vocabulary cannot be pickled or outlive its Llama, because the model's file could not be read "
                f"when it was first used as a tokenizer: {self._metadata}."
            )
        return self._metadata

    def __getstate__(self) -> tuple[bytes, bytes]:
        return self._needed_metadata(), self._overrides

    def __setstate__(self, state: tuple[bytes, bytes]) -> None:
        self._metadata, self._overrides = state
        self._llama = self._weightless = None

    def describes(self, tokenizer: object) -> bool:
        return True

    def _open(self) -> tuple[Any, Any, int, object]:
        """The API, the vocabulary, its size, and its owner, which the caller holds while it uses them."""
        api, owner = _api(), self._llama() if self._llama else None
        if owner is None or owner.model is None:
            owner = self._weightless = self._weightless or _WeightlessModel(self._needed_metadata(), self._overrides)
        vocab = api.llama_model_get_vocab(owner.model)
        return api, vocab, api.llama_vocab_n_tokens(vocab), owner

    def tokens(self) -> Tokens:
        api, vocab, size, _owner = self._open()
        to_piece, text, token_bytes = api.llama_token_to_piece, ctypes.create_string_buffer(64), []
        for token in range(size):
            while (length := to_piece(vocab, token, text, len(text), 0, True)) < 0:
                text = ctypes.create_string_buffer(-length)
            token_bytes.append(text.raw[:length])
        not_text = api.LLAMA_TOKEN_ATTR_CONTROL | api.LLAMA_TOKEN_ATTR_UNKNOWN | api.LLAMA_TOKEN_ATTR_UNUSED
        attributes = api.llama_vocab_get_attr
        return Tokens(token_bytes, frozenset(token for token in range(size) if attributes(vocab, token) & not_text))

    def pieces(self) -> list[str]:
        # Llama.detokenize fails on a piece over 32 bytes, and keeps spaces that llama.cpp's DRY does not see.
        api, vocab, size, _owner = self._open()
        detokenize, token, text = api.llama_detokenize, (ctypes.c_int32 * 1)(), ctypes.create_string_buffer(64)
        pieces = []
        for token[0] in range(size):
            while (length := detokenize(vocab, token, 1, text, len(text), False, True)) < 0:
                text = ctypes.create_string_buffer(-length)
            pieces.append(text.raw[:length].decode(errors="replace"))
        return pieces

    def encode(self, text: str, special: bool) -> list[int]:
        api, vocab, _, _owner = self._open()
        data = text.encode()
        tokens = (ctypes.c_int32 * (len(data) + 4))()
        while (count := api.llama_tokenize(vocab, data, len(data), tokens, len(tokens), False, special)) < 0:
            tokens = (ctypes.c_int32 * -count)()
        return list(tokens[:count])

    def eos(self) -> list[int]:
        api, vocab, _, _owner = self._open()
        return [token] if (token := api.llama_vocab_eos(vocab)) >= 0 else []

    def end_of_turn(self) -> int | None:
        api, vocab, _, _owner = self._open()
        return next((token for token in (api.llama_vocab_eot(vocab), *self.eos()) if token >= 0), None)

    def end_of_generation(self) -> list[int]:
        api, vocab, size, _owner = self._open()
        return [token for token in range(size) if api.llama_vocab_is_eog(vocab, token)]
