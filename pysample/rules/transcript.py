"""The rules' own copy of a history, with where its reply starts and where its blocks of thinking are."""

from array import array
from bisect import bisect_right
from operator import itemgetter
from typing import NamedTuple

from pysample.rules.markers import Marker


class Tags(NamedTuple):
    start: Marker
    end: Marker


class Tag(NamedTuple):
    """One that was found."""

    after: int  # the length of the history, with the token in which it ends
    opens: bool
    rest: bytes  # what follows it in that token


_NO_TAG = Tag(0, False, b"")
_position = itemgetter(0)


class Transcript:
    def __init__(self, tags: Tags | None) -> None:
        self.tags = tags
        self.tokens = array("i")
        self.generated = bytearray()
        self.reply_start = 0
        self.found = [_NO_TAG]

    def copy(self) -> "Transcript":
        twin = Transcript(self.tags)
        twin.tokens, twin.generated, twin.found = self.tokens[:], self.generated[:], self.found[:]
        twin.reply_start = self.reply_start
        return twin

    def extend(self, tokens: list[int], generated: list[int]) -> None:
        start = len(self.tokens)
        self.tokens.fromlist(tokens)
        self.generated.extend(generated)
        self.reply_start = self.generated.rfind(0, start) + 1 or self.reply_start
        if self.tags:
            self._find_tags(self.tags, tokens, start)

    def _find_tags(self, tags: Tags, new: list[int], start: int) -> None:
        # Sets skip the many tokens that end no tag without a step of Python for each.
        if suspects := tags.start.last_tokens.intersection(new) | tags.end.last_tokens.intersection(new):
            for index in [index for index, token in enumerate(new, start) if token in suspects]:
                opening, closing = tags.start.rest(self.tokens, index), tags.end.rest(self.tokens, index)
                # Of two tags in one token the later counts. If they end together, as "think>" and "</think>", the end.
                if closing is not None and (opening is None or len(closing) <= len(opening)):
                    self.found.append(Tag(index + 1, False, closing))
                elif opening is not None:
                    self.found.append(Tag(index + 1, True, opening))

    def tail(self, start: int) -> tuple[list[int], list[int]]:
        return self.tokens[start:].tolist(), list(self.generated[start:])

    def truncate(self, length: int) -> None:
        del self.tokens[length:], self.generated[length:]
        del self.found[bisect_right(self.found, length, key=_position) :]
        if length < self.reply_start:
            self.reply_start = self.generated.rfind(0) + 1

    def last_tag(self, length: int) -> Tag:
        """The last in the first `length` tokens. A block is open if that opens one."""
        last = self.found[-1]
        return last if last.after <= length else self.found[bisect_right(self.found, length, key=_position) - 1]
