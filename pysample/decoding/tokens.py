"""The list of tokens that a model or a draft is called with, at a cost that does not follow its length."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

_Result = TypeVar("_Result")


def _noticed(method: Any) -> Any:
    def change(tokens: "Tokens", *args: Any, **kwargs: Any) -> Any:
        tokens.call, tokens.unchanged = None, 0
        return method(tokens, *args, **kwargs)

    return change


class Tokens(list[int]):
    """A list whose first `unchanged` tokens are those of `previous_call`, so that a model need not compare them."""

    call: object = None  # None once the callee has changed the list
    previous_call: object = None
    unchanged = 0

    append, extend, insert, pop, remove = map(_noticed, (list.append, list.extend, list.insert, list.pop, list.remove))
    clear, reverse, sort = map(_noticed, (list.clear, list.reverse, list.sort))
    __setitem__, __delitem__ = map(_noticed, (list.__setitem__, list.__delitem__))
    __iadd__, __imul__ = map(_noticed, (list.__iadd__, list.__imul__))


class Lender:
    """Calls one function with what behaves as a new copy of `text` each time.

    A real copy would cost by the length of the text. So the same list is brought up to date and lent again, unless
    the function kept it or changed it.
    """

    def __init__(self, text: list[int]) -> None:
        self._text = text
        self._lent = Tokens(text)
        self._unchanged = len(text)

    def notice_rewind(self) -> None:
        self._unchanged = min(self._unchanged, len(self._text))

    def call(self, function: Callable[..., _Result], guesses: Sequence[int], *arguments: Any) -> _Result:
        """`function(text + guesses, *arguments)`."""
        tokens, unchanged = self._lent, self._unchanged
        list.__setitem__(tokens, slice(unchanged, None), [*self._text[unchanged:], *guesses])
        tokens.previous_call, tokens.call = tokens.call, object()
        tokens.unchanged = unchanged if tokens.previous_call else 0
        holders = sys.getrefcount(tokens)
        result = function(tokens, *arguments)
        if tokens.call is None or sys.getrefcount(tokens) > holders:
            self._lent = Tokens(self._text)
        self._unchanged = len(self._text)
        return result
