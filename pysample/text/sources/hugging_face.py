"""`tokenizers.Tokenizer`, and transformers' tokenizers with or without one inside."""

import copy
from itertools import groupby
from operator import attrgetter
from typing import Any

from pysample.extras import require
from pysample.text.sources import Tokens
from pysample.text.sources.names import EndsByName, Join, bytes_of_names


def _tokens(names: list[str | None], join: Join, added: list[int], special: set[int]) -> Tokens:
    """A name is None where the ids have a gap."""
    special = special | {token for token, name in enumerate(names) if name is None}
    known = [name or "" for name in names]
    token_bytes = bytes_of_names(known, join, added)
    for token in special:
        token_bytes[token] = known[token].encode()
    return Tokens(token_bytes, frozenset(special))


def _end_name(tokenizer: Any) -> str | None:
    return getattr(tokenizer, "eos_token", None)


class FastSource(EndsByName):
    """Tokenizers of our own, around the parts of the user's.

    They share its model, so nothing large is copied. Its padding and truncation stay out, and it is never written to.
    """

    def __init__(self, tokenizer: Any) -> None:
        backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
        self._parts = backend.model, backend.normalizer, backend.pre_tokenizer, backend.decoder
        self._added: dict[int, Any] = dict(sorted(backend.get_added_tokens_decoder().items()))
        self._end_name = _end_name(tokenizer)
        self._assembled: dict[bool, Any] = {}
        # Counting the tokens would be slow. One that is added gets this id, so looking there is enough.
        self._next_id: int = max(backend.get_vocab_size(False), max(self._added, default=0) + 1)
        self._next_name: str | None = backend.id_to_token(self._next_id)
        self._ids = {token.content: number for number, token in self._added.items()}

    def __getstate__(self) -> tuple[str, str | None]:
        return self._tokenizer().to_str(), self._end_name

    def __setstate__(self, state: tuple[str, str | None]) -> None:
        FastSource.__init__(self, require("tokenizers", "onnx").Tokenizer.from_str(state[0]))
        self._end_name = state[1]

    def describes(self, tokenizer: Any) -> bool:
        backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
        return backend.id_to_token(self._next_id) == self._next_name and _end_name(tokenizer) == self._end_name

    def _tokenizer(self, special: bool = True) -> Any:
        if special not in self._assembled:
            tokenizer = require("tokenizers", "onnx").Tokenizer(self._parts[0])
            for name, part in zip(("normalizer", "pre_tokenizer", "decoder"), self._parts[1:], strict=True):
                if part is not None:  # Up to tokenizers 0.19, None cannot be set.
                    setattr(tokenizer, name, part)
            # In the order of their ids. An old add_tokens would make the special ones ordinary.
            for is_special, run in groupby(self._added.values(), attrgetter("special")):
                (tokenizer.add_special_tokens if is_special else tokenizer.add_tokens)(list(run))
            tokenizer.encode_special_tokens = not special
            self._assembled[special] = tokenizer
        return self._assembled[special]

    def _id_of(self, name: str) -> int | None:
        return self._ids[name] if name in self._ids else self._parts[0].token_to_id(name)

    def _names(self) -> list[str | None]:
        tokenizer = self._tokenizer()
        names = list(map(tokenizer.id_to_token, range(self._next_id)))
        if None in names:  # The ids have gaps, so some may lie beyond their number.
            names = list(map(tokenizer.id_to_token, range(max(tokenizer.get_vocab().values()) + 1)))
        for number, token in self._added.items():  # id_to_token may give them normalised
            names[number] = token.content
        return names

    def tokens(self) -> Tokens:
        decoder = self._tokenizer().decoder
        special = {number for number, token in self._added.items() if token.special}
        return _tokens(self._names(), decoder.decode if decoder else " ".join, list(self._added), special)

    def pieces(self) -> list[str]:
        alone = [(token,) for token in range(len(self._names()))]
        return list(self._tokenizer().decode_batch(alone, skip_special_tokens=False))

    def encode(self, text: str, special: bool) -> list[int]:
        return list(self._tokenizer(special).encode(text, add_special_tokens=False).ids)


class SlowSource(EndsByName):
    """A transformers tokenizer that is written in Python, or wraps SentencePiece."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = copy.copy(tokenizer)
        self._ids: dict[str, int] = tokenizer.get_vocab()
        self._size, self._end_name = len(tokenizer), _end_name(tokenizer)
        added = {token.content: token.special for token in tokenizer.added_tokens_decoder.values()}
        self._added_names = added.keys() & self._ids.keys()
        self._special_names = {*tokenizer.all_special_tokens, *filter(added.get, added)} & self._ids.keys()

    def describes(self, tokenizer: Any) -> bool:
        return len(tokenizer) == self._size and _end_name(tokenizer) == self._end_name

    def _id_of(self, name: str) -> int | None:
        return self._ids.get(name)

    def _names(self) -> list[str | None]:
        names = {token: name for name, token in self._ids.items()}
        return [names.get(token) for token in range(max(names) + 1)]

    def tokens(self) -> Tokens:
        added, special = ([self._ids[name] for name in names] for names in (self._added_names, self._special_names))
        return _tokens(self._names(), self._tokenizer.convert_tokens_to_string, added, set(special))

    def pieces(self) -> list[str]:
        return ["" if name is None else self._tokenizer.decode([token]) for token, name in enumerate(self._names())]

    def encode(self, text: str, special: bool) -> list[int]:
        # Splitting special tokens splits the other added ones too, so it is asked for only where it matters.
        split = not special and any(name in text for name in self._special_names)
        return list(self._tokenizer.encode(text, add_special_tokens=False, split_special_tokens=split))
