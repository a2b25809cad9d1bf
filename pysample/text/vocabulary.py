"""One face for the tokenizers that users have: transformers', `tokenizers.Tokenizer` and `llama_cpp.Llama`."""

import copy
import ctypes
from typing import Any, Protocol

from pysample.extras import require

# llama.cpp ends a generation at a token with any of these names, whatever the model calls its end token.
_END_NAMES = (
    "<|eot_id|> <|eom_id|> <|eot|> <|im_end|> <|ifm|im_end|> <|end|> <|return|> <|call|> <|calls|> <|flush|> "
    "<|endoftext|> <|end_of_text|> <end_of_turn> <end_of_utterance> </s> <eos> <turn|> <|tool_response> <EOT> _<EOT> "
    "[EOT] [EOS] [e~[ <\uff5cend\u2581of\u2581sentence\uff5c> <|fim_pad|> <|repo_name|> <|file_sep|>"
)


class Vocabulary(Protocol):
    def pieces(self) -> list[str]:
        """Each token's text when decoded alone, by id. Part of a character shows as U+FFFD."""

    def encode(self, text: str, *, special: bool = False) -> list[int]:
        """The tokens of `text`, with no start or end token. `special` reads "<|im_end|>" and the like as one token."""

    def eos(self) -> list[int]:
        """The model's own end token, if the tokenizer knows it."""

    def end_of_generation(self) -> list[int]:
        """Every token at which llama.cpp would stop."""


def vocabulary_of(tokenizer: object) -> Vocabulary:
    # Told apart by their methods, so that none of the three packages is imported.
    if hasattr(tokenizer, "n_vocab"):
        return _LlamaVocabulary(tokenizer)
    if hasattr(tokenizer, "convert_ids_to_tokens"):
        return _TransformersVocabulary(tokenizer)
    if hasattr(tokenizer, "decode_batch") and hasattr(tokenizer, "id_to_token"):
        return _TokenizersVocabulary(tokenizer)
    raise TypeError(
        "tokenizer must be a transformers tokenizer, a tokenizers.Tokenizer or a llama_cpp.Llama, "
        f"not {type(tokenizer).__name__}"
    )


class _TokenizersVocabulary:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def pieces(self) -> list[str]:
        # Ids can have gaps, so the size of the vocabulary is not the last id.
        ids = range(max(self._tokenizer.get_vocab().values()) + 1)
        return list(self._tokenizer.decode_batch([(token,) for token in ids], skip_special_tokens=False))

    def encode(self, text: str, *, special: bool = False) -> list[int]:
        tokenizer = self._tokenizer
        added = tokenizer.get_added_tokens_decoder().values()
        if not special and any(token.special and token.content in text for token in added):
            tokenizer = copy.deepcopy(tokenizer)  # The switch below is state, and the tokenizer is the user's.
            tokenizer.encode_special_tokens = True
        encoding = tokenizer.encode(text, add_special_tokens=False)
        return [token for token, is_text in zip(encoding.ids, encoding.attention_mask, strict=True) if is_text]

    def eos(self) -> list[int]:
        return []

    def end_of_generation(self) -> list[int]:
        return [token for name in _END_NAMES.split() if (token := self._tokenizer.token_to_id(name)) is not None]


class _TransformersVocabulary:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def pieces(self) -> list[str]:
        if hasattr(self._tokenizer, "backend_tokenizer"):
            return _TokenizersVocabulary(self._tokenizer.backend_tokenizer).pieces()
        return [self._tokenizer.decode([token]) for token in range(len(self._tokenizer))]

    def encode(self, text: str, *, special: bool = False) -> list[int]:
        if hasattr(self._tokenizer, "backend_tokenizer"):
            return _TokenizersVocabulary(self._tokenizer.backend_tokenizer).encode(text, special=special)
        return list(self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=not special))

    def eos(self) -> list[int]:
        return [] if self._tokenizer.eos_token_id is None else [self._tokenizer.eos_token_id]

    def end_of_generation(self) -> list[int]:
        ids = self._tokenizer.get_vocab()
        return sorted({*self.eos(), *(ids[name] for name in _END_NAMES.split() if name in ids)})


class _LlamaVocabulary:
    def __init__(self, llama: Any) -> None:
        self._llama = llama
        self._api = require("llama_cpp", "llama-cpp")
        self._vocab = self._api.llama_model_get_vocab(llama.model)

    def pieces(self) -> list[str]:
        # Llama.detokenize fails on a piece over 32 bytes, and keeps spaces that llama.cpp's DRY does not see.
        detokenize, token, text = self._api.llama_detokenize, (ctypes.c_int32 * 1)(), ctypes.create_string_buffer(64)
        pieces = []
        for token[0] in range(self._llama.n_vocab()):
            while (size := detokenize(self._vocab, token, 1, text, len(text), False, True)) < 0:
                text = ctypes.create_string_buffer(-size)
            pieces.append(text.raw[:size].decode(errors="replace"))
        return pieces

    def encode(self, text: str, *, special: bool = False) -> list[int]:
        return list(self._llama.tokenize(text.encode(), add_bos=False, special=special))

    def eos(self) -> list[int]:
        return [] if self._llama.token_eos() < 0 else [self._llama.token_eos()]

    def end_of_generation(self) -> list[int]:
        return [token for token in range(self._llama.n_vocab()) if self._api.llama_vocab_is_eog(self._vocab, token)]
