"""The parts of an error message that come from the user's input, which may be of any size."""

import reprlib
from collections.abc import Iterable

_LONGEST = 80  # characters of a value, or of a name that is worth comparing


class _Brief(reprlib.Repr):
    def repr_int(self, x: int, level: int) -> str:
        # Python refuses to print an int of thousands of digits.
        return super().repr_int(x, level) if x.bit_length() < 1000 else f"<a number of {x.bit_length()} bits>"


_brief = _Brief()
_brief.maxlevel, _brief.maxstring, _brief.maxother = 3, 60, 60


def shown(value: object) -> str:
    """Its repr, as one short line."""
    line = " ".join(map(str.strip, _brief.repr(value).splitlines()))
    return line if len(line) <= _LONGEST else line[: _LONGEST - 3] + "..."


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to an error message, or nothing if no known name is close."""
    from difflib import get_close_matches

    matches = get_close_matches(name.lower(), list(known), n=1) if len(name) <= _LONGEST else []
    return f" Did you mean {matches[0]!r}?" if matches else ""
