"""A row of logits that names its tokens is its own tokenizer, since its ids are no other's."""

from pysample.text.sources import Source, Tokens
from pysample.text.spelling import fewest_tokens
from pysample.text.vocabulary import Vocabulary


def row_vocabulary(texts: list[str], needs_end: bool) -> Vocabulary:
    return Vocabulary(_RowSource(texts, needs_end))


class _RowSource(Source):
    """A row may hold only a few of a model's tokens. Two ids past its end stand for the rest, and the end token."""

    def __init__(self, texts: list[str], needs_end: bool) -> None:
        self._texts = texts
        self._other, self._end = len(texts), len(texts) + 1
        self._ends = [self._end] if needs_end else []

    def describes(self, tokenizer: object) -> bool:
        return True

    def tokens(self) -> Tokens:
        return Tokens([text.encode(errors="replace") for text in self.pieces()], frozenset((self._other, self._end)))

    def pieces(self) -> list[str]:
        return [*self._texts, "", ""]

    def encode(self, text: str, special: bool) -> list[int]:
        ids = {piece: token for token, piece in enumerate(self.tokens().token_bytes)}
        try:
            return fewest_tokens(text.encode(), ids, max(map(len, ids)))
        except ValueError:
            return [self._other]

    def eos(self) -> list[int]:
        return self._ends

    def end_of_turn(self) -> int | None:
        return None

    def end_of_generation(self) -> list[int]:
        return self._ends
