"""What a vocabulary asks of each kind of tokenizer.

A stored chain names its source's class and holds its state, so every release must go on reading both.
"""

from typing import NamedTuple, Protocol


class Tokens(NamedTuple):
    token_bytes: list[bytes]
    special_ids: frozenset[int]


class Source(Protocol):
    """Cheap to make, pickles, and outlives the user's object without keeping it alive. Its caller does the caching."""

    def describes(self, tokenizer: object) -> bool:
        """Whether the tokenizer that this was made from is still the same. It runs for every chain, so it is quick."""

    def tokens(self) -> Tokens: ...

    def pieces(self) -> list[str]: ...

    def encode(self, text: str, special: bool) -> list[int]: ...

    def eos(self) -> list[int]: ...

    def end_of_turn(self) -> int | None: ...

    def end_of_generation(self) -> list[int]: ...
