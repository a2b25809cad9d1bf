"""Finding any of many strings in a text that is still being written."""

from bisect import bisect_right
from collections.abc import Iterable


class Phrases:
    def __init__(self, phrases: Iterable[str]) -> None:
        # A phrase that starts with another is never found first. Without those, the only phrase that a text can
        # start with is the one that sorts just before it.
        self._sorted: list[str] = []
        for phrase in sorted(phrases):
            if not (self._sorted and phrase.startswith(self._sorted[-1])):
                self._sorted.append(phrase)

    def __bool__(self) -> bool:
        return bool(self._sorted)

    def search(self, text: str) -> tuple[bool, int]:
        """Whether `text` holds a phrase, and where the first starts. Failing that, where one may yet be starting."""
        phrases, unfinished = self._sorted, len(text)
        for start in range(len(text) if phrases else 0):
            rest = text[start:]
            after = bisect_right(phrases, rest)
            if after and rest.startswith(phrases[after - 1]):
                return True, start
            if start < unfinished and after < len(phrases) and phrases[after].startswith(rest):
                unfinished = start
        return False, unfinished
