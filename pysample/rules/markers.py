"""Finds a tag or a trigger in tokens: ids as they are, and text however it was tokenised."""

from collections.abc import Sequence

from pysample.rules import masks
from pysample.rules.masks import Bits
from pysample.text import phrases
from pysample.text.search import PieceIndex
from pysample.text.vocabulary import Vocabulary


class Marker:
    """A sequence of ids. Each id is spelt as bytes that no other can overlap, so that one search serves text too."""

    def __init__(self, ids: tuple[int, ...]) -> None:
        self.tokens = ids  # the usual way to write it
        self.data = b"".join(map(self.piece, ids))
        self.first_tokens = frozenset(ids[:1])  # those in which it can begin
        self.last_tokens = frozenset(ids[-1:])  # and end
        self._completing: dict[bytes, Bits] = {}
        self._continuing: dict[bytes, Bits] = {}

    def piece(self, token: int) -> bytes:
        return b"<%d>" % token

    def before(self, tokens: Sequence[int], end: int) -> bytes:
        """The most of it that `tokens[:end]` end in, short of the whole."""
        text, start = b"", end
        while start and len(text) < len(self.data) - 1:
            start -= 1
            text = self.piece(tokens[start]) + text
        return self.begun(text)

    def begun(self, text: bytes) -> bytes:
        """The most of it that `text` ends in, short of the whole."""
        data = self.data
        start = text.find(data[0], max(0, len(text) - len(data) + 1))
        while start >= 0 and not data.startswith(text[start:]):
            start = text.find(data[0], start + 1)
        return text[start:] if start >= 0 else b""

    def rest(self, tokens: Sequence[int], index: int) -> bytes | None:
        """If it ends in the token at `index`, what follows it there."""
        if tokens[index] not in self.last_tokens:
            return None
        _, found, rest = (self.before(tokens, index) + self.piece(tokens[index])).rpartition(self.data)
        return rest if found else None

    def completing(self, begun: bytes) -> list[int]:
        """The tokens that make it whole after `begun`."""
        return [token for token in self.last_tokens if self.data in begun + self.piece(token)]

    def continuing(self, begun: bytes) -> list[int]:
        """The tokens that go on with it after `begun`."""
        return [token for token in self.tokens if self.data.startswith(self.piece(token), len(begun))]

    def completing_bits(self, begun: bytes) -> Bits:
        if begun not in self._completing:
            self._completing[begun] = masks.only(self.completing(begun))
        return self._completing[begun]

    def continuing_bits(self, begun: bytes) -> Bits:
        if begun not in self._continuing:
            self._continuing[begun] = masks.only(self.continuing(begun))
        return self._continuing[begun]


class _TextMarker(Marker):
    def __init__(self, text: str, vocabulary: Vocabulary) -> None:
        self._pieces = pieces = vocabulary.token_bytes
        self._index = vocabulary.derived("index of bytes", lambda: PieceIndex.of_bytes(pieces))
        backward = vocabulary.derived("backward index", lambda: PieceIndex.of_bytes([piece[::-1] for piece in pieces]))
        super().__init__(phrases.exact(vocabulary, text))
        self.data = text.encode()
        self.first_tokens = self._index.find(self.data).all()
        self.last_tokens = backward.find(self.data[::-1]).all()

    def piece(self, token: int) -> bytes:
        # An id past the vocabulary, such as an image's, breaks a text. No text holds this byte.
        return (self._pieces[token] if token < len(self._pieces) else b"") or b"\xff"

    def continuing(self, begun: bytes) -> list[int]:
        """Where one token is all of it, only that begins it."""
        if not begun and len(self.tokens) == 1:
            return list(self.tokens)
        return list(self._index.find(self.data[len(begun) :], at_start=True).all())


def marker_of(value: str | tuple[int, ...], vocabulary: Vocabulary | None) -> Marker:
    if not isinstance(value, str):
        return Marker(value)
    assert vocabulary  # Config has checked
    return vocabulary.recent("markers", value, lambda: _TextMarker(value, vocabulary))
