"""Finds a tag or a trigger in tokens: ids as they are, and text however it was tokenised."""

from collections.abc import Sequence

from pysample.text import phrases
from pysample.text.vocabulary import Vocabulary


def _holding(vocabulary: Vocabulary, byte: int) -> list[tuple[int, bytes]]:
    def search() -> list[tuple[int, bytes]]:
        return [(token, piece) for token, piece in enumerate(vocabulary.token_bytes) if byte in piece]

    return vocabulary.recent("holding a byte", byte, search, most=16)


class Marker:
    """A sequence of ids. Each id is spelt as bytes that no other can overlap, so that one search serves text too."""

    def __init__(self, ids: tuple[int, ...]) -> None:
        self.tokens = ids  # the usual way to write it
        self.data = b"".join(map(self.piece, ids))
        self.first_tokens = frozenset(ids[:1])  # those in which it can begin
        self.last_tokens = frozenset(ids[-1:])  # and end
        self._parts = frozenset(ids)

    def piece(self, token: int) -> bytes:
        return b"<%d>" % token

    def spelt(self, tokens: Sequence[int]) -> bytes:
        return b"".join(map(self.piece, tokens))

    def _candidates(self, byte: int) -> list[tuple[int, bytes]]:
        """At least the tokens that can supply this byte of it, with their pieces."""
        return [(token, self.piece(token)) for token in self._parts]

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
        """The tokens that go on with it after `begun`. Where one token is all of it, only that begins it."""
        if not begun and len(self.tokens) == 1:
            return list(self.tokens)
        missing = self.data[len(begun) :]
        candidates = self._candidates(missing[0])
        return [token for token, piece in candidates if missing.startswith(piece) or piece.startswith(missing)]


class _TextMarker(Marker):
    def __init__(self, text: str, vocabulary: Vocabulary) -> None:
        self._vocabulary, self._pieces = vocabulary, vocabulary.token_bytes
        self.tokens = phrases.exact(vocabulary, text)
        self.data = data = text.encode()
        beginnings = tuple(data[:cut] for cut in range(1, len(data)))
        endings = tuple(data[cut:] for cut in range(1, len(data)))
        self.first_tokens = frozenset(
            token for token, piece in self._candidates(data[0]) if piece.endswith(beginnings) or data in piece
        )
        self.last_tokens = frozenset(
            token for token, piece in self._candidates(data[-1]) if piece.startswith(endings) or data in piece
        )

    def piece(self, token: int) -> bytes:
        # An id past the vocabulary, such as an image's, breaks a text. No text holds this byte.
        return (self._pieces[token] if token < len(self._pieces) else b"") or b"\xff"

    def _candidates(self, byte: int) -> list[tuple[int, bytes]]:
        return _holding(self._vocabulary, byte)


def marker_of(value: str | tuple[int, ...], vocabulary: Vocabulary | None) -> Marker:
    if not isinstance(value, str):
        return Marker(value)
    assert vocabulary  # Config has checked
    return vocabulary.recent("markers", value, lambda: _TextMarker(value, vocabulary))
