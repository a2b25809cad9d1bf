"""The thinking budget. It remembers nothing: what it forces follows from the end of the transcript."""

from array import array

from pysample.rules.transcript import Transcript
from pysample.text.vocabulary import Vocabulary

_LONGEST_CHARACTER = 4  # in bytes of UTF-8


def _unfinished(text: bytes) -> int:
    """How many of the last bytes are the beginning of a character."""
    for length, byte in enumerate(reversed(text[1 - _LONGEST_CHARACTER :]), 1):
        if byte & 0xC0 != 0x80:  # the character's first byte, which says how long it is
            whole = 1 if not 0xC2 <= byte <= 0xF4 else 2 if byte < 0xE0 else 3 if byte < 0xF0 else 4
            return length if length < whole else 0
    return 0


class Budget:
    def __init__(self, size: int, closing: tuple[int, ...], vocabulary: Vocabulary | None) -> None:
        self._size, self._vocabulary = size, vocabulary
        self._closing = array("i", closing)  # the message, then the end tag

    def left(self, transcript: Transcript) -> int | None:
        """The tokens that the open block may still have, negative once it is over. None outside a block."""
        tag = transcript.found[-1]
        return tag.after + self._size - len(transcript.tokens) if tag.opens else None

    def forced(self, transcript: Transcript, over: int) -> int | None:
        """The next token, `over` tokens after the budget ran out. None while a character is unfinished.

        Those tokens need not be the forced ones: a prompt may overrun the budget, and `update` may lower it.
        """
        tokens, closing = transcript.tokens, self._closing
        for done in range(min(over, len(closing) - 1), 0, -1):
            if tokens[-1] == closing[done - 1] and tokens[-done:] == closing[:done]:
                return closing[done]
        if self._vocabulary:
            text = b"".join(self._vocabulary.text_bytes(token) or b" " for token in tokens[-2 * _LONGEST_CHARACTER :])
            # A model that breaks off one character to begin another could do so for ever.
            if (begun := _unfinished(text)) and not (over and _unfinished(text[:-begun])):
                return None
        return closing[0]
