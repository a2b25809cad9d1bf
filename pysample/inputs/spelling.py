"""Suggestions for misspelt names."""

from collections.abc import Iterable


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error message, or nothing if no known name is close."""
    from difflib import get_close_matches

    matches = get_close_matches(name.lower(), list(known), n=1)
    return f" Did you mean {matches[0]!r}?" if matches else ""
