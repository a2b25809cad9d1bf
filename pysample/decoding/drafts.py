"""Guessing the next tokens, for as long as that pays.

Costs are estimated and never timed. A model's logits differ slightly with the size of its batch, so guesses that
followed the clock would make a seeded run differ from the last.
"""

from collections.abc import Callable
from itertools import count, cycle, islice
from typing import Any, NamedTuple, Protocol

from pysample.decoding.tokens import Lender
from pysample.inputs import values


class _Cost(NamedTuple):
    """What guesses add to a call of the model, where a call with one token costs 1."""

    of_guessing: float
    of_each: float

    def of(self, guesses: int) -> float:
        return self.of_guessing + self.of_each * guesses


_USUAL_COST = _Cost(0.2, 0.1)
_HIGHEST_COST = _Cost(0.5, 0.2)  # a small model on two busy cores, which lookup must not slow down either


class Draft(Protocol):
    def guess(self, limit: int) -> list[int]:
        """At most `limit` tokens that may follow the text."""

    def notice_outcome(self, guessed: int, kept: int) -> None: ...

    def notice_rewind(self) -> None: ...


class Credit:
    """Lets guessing go on only while it pays: kept guesses earn, and all guesses cost."""

    _MOST_CREDIT = 3.0
    _MOST_DEBT = 1.0
    _ALLOWANCE = 0.02  # for each call that it sits out, so that a poor draft gets another try now and then

    def __init__(self) -> None:
        self._credit = 1.0

    def allows_guessing(self) -> bool:
        if self._credit <= 0:
            self._credit += self._ALLOWANCE
        return self._credit > 0

    def notice_outcome(self, guessed: int, kept: int) -> None:
        gain = kept - _USUAL_COST.of(guessed)
        self._credit = min(max(self._credit + gain, -self._MOST_DEBT), self._MOST_CREDIT)


class FunctionDraft(Credit):
    """A user's function. After a miss, fewer of its guesses are checked."""

    def __init__(self, function: Callable[[list[int]], Any], text: list[int]) -> None:
        super().__init__()
        self._function, self._lender = function, Lender(text)
        self._longest = 16

    def guess(self, limit: int) -> list[int]:
        if not self.allows_guessing():
            return []
        guesses = self._lender.call(self._function, ())
        return [] if guesses is None else list(values.id_tuple("draft's guesses", guesses)[: min(limit, self._longest)])

    def notice_outcome(self, guessed: int, kept: int) -> None:
        super().notice_outcome(guessed, kept)
        self._longest = max(self._longest, 2 * kept + 1) if kept == guessed else max(kept + 1, guessed // 2)

    def notice_rewind(self) -> None:
        self._lender.notice_rewind()


class LookupDraft:
    """Finds an earlier place that ends as the text does, and guesses what followed there.

    The longer the match, the likelier the guess. Every token shows whether it would have been guessed, at no cost, so
    the odds for each length of match are learned from this very text, and decide how many guesses to make.
    """

    _KEY_LENGTHS = (4, 2, 1)
    _FIRST_ODDS = (0.0, 0.15, 0.35, 0.5, 0.62, 0.7, 0.78, 0.82, 0.85, 0.88, 0.9, 0.92, 0.95)  # by length of match
    _LONG_MATCH = len(_FIRST_ODDS) - 1
    _LEARNING_RATE = 0.08
    _MOST_GUESSES = 15

    def __init__(self, text: list[int]) -> None:
        self._text = text
        self._follows: dict[tuple[int, ...], int] = {}  # from a few tokens to the place after their last occurrence
        for length in self._KEY_LENGTHS:
            keys = zip(*(text[offset:-1] for offset in range(length)), strict=False)
            self._follows.update(zip(keys, count(length)))
        self._odds = list(self._FIRST_ODDS)
        self._read = len(text) - 1
        self._source = self._matched = 0  # the `_matched` tokens before `_source` are the same as the last ones read

    def guess(self, limit: int) -> list[int]:
        for place in range(self._read, len(self._text)):
            self._read_token(place)
        self._read = len(self._text)
        number = min(limit, self._best_number())
        return list(islice(cycle(self._text[self._source : self._source + number]), number))

    def notice_outcome(self, guessed: int, kept: int) -> None:
        """Reading the text tells as much."""

    def notice_rewind(self) -> None:
        self._read, self._source, self._matched = len(self._text) - 1, 0, 0

    def _read_token(self, place: int) -> None:
        text, matched = self._text, self._matched
        if matched:
            was_right = text[self._source] == text[place]
            self._odds[matched] += self._LEARNING_RATE * (was_right - self._odds[matched])
            self._source, self._matched = self._source + 1, min(matched + 1, self._LONG_MATCH) if was_right else 0
        end = place + 1
        for length in self._KEY_LENGTHS:
            if length <= end:
                key = tuple(text[end - length : end])
                source, self._follows[key] = self._follows.get(key, end), end
                if length > self._matched and source < end and (matched := self._match(source, end)) > self._matched:
                    self._source, self._matched = source, matched

    def _match(self, source: int, end: int) -> int:
        """How many tokens before these two places are the same."""
        text, longest = self._text, min(source, self._LONG_MATCH)
        return next((back for back in range(longest) if text[source - 1 - back] != text[end - 1 - back]), longest)

    def _best_number(self) -> int:
        """The number of guesses that gives the most tokens for the cost."""
        best, best_rate, all_right, tokens = 0, 1.0, 1.0, 1.0
        for number in range(1, self._MOST_GUESSES + 1):
            all_right *= self._odds[min(self._matched + number - 1, self._LONG_MATCH)]
            if all_right < _HIGHEST_COST.of_each:
                break
            tokens += all_right
            if (rate := tokens / (1 + _HIGHEST_COST.of(number))) > best_rate:
                best, best_rate = number, rate
        return best
