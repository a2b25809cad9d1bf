"""transformers' `MistralCommonBackend`, whose own methods lose the bytes of part of a character."""

import re
from typing import Any

from pysample.text.sources import Tokens
from pysample.text.sources.names import EndsByName, bytes_of_sentencepieces


class MistralSource(EndsByName):
    """Asks the tokenizer of mistral-common that is inside: Tekken, or SentencePiece. Neither can change."""

    def __init__(self, tokenizer: Any) -> None:
        self._inner = tokenizer.tokenizer.instruct_tokenizer.tokenizer
        self._special = {self._inner.id_to_piece(token): token for token in tokenizer.all_special_ids}
        self._end_name = tokenizer.eos_token

    def describes(self, tokenizer: object) -> bool:
        return True

    def _id_of(self, name: str) -> int | None:
        return self._special.get(name)

    def tokens(self) -> Tokens:
        inner, ids = self._inner, range(self._inner.n_words)
        if hasattr(inner, "id_to_byte_piece"):
            token_bytes = list(map(inner.id_to_byte_piece, ids))
        else:
            token_bytes = bytes_of_sentencepieces(map(inner.id_to_piece, ids))
        for name, token in self._special.items():
            token_bytes[token] = name.encode()
        return Tokens(token_bytes, frozenset(self._special.values()))

    def pieces(self) -> list[str]:
        names = {token: name for name, token in self._special.items()}
        return [names.get(token) or self._inner.decode([token]) for token in range(self._inner.n_words)]

    def encode(self, text: str, special: bool) -> list[int]:
        names = [re.escape(name) for name in self._special if name in text] if special else []
        parts = re.split(f"({'|'.join(names)})", text) if names else [text]
        tokens: list[int] = []
        for place, part in enumerate(parts):
            tokens += [self._special[part]] if place % 2 else self._inner.encode(part, bos=False, eos=False)
        return tokens
