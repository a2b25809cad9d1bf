"""Every check of a number, an id or a list of ids. Each reader takes the name to use in its error."""

import math
import operator
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pysample.inputs.arrays import integer_vector
from pysample.inputs.spelling import did_you_mean
from pysample.inputs.spelling import shown as shown

MAX_ID = 2**31 - 1
Choice = TypeVar("Choice", bound=str)


def unquoted(value: Any) -> Any:
    """Text that spells a number as that number, for sources that send "40". Anything else as it is."""
    if isinstance(value, str):
        for kind in (int, float):  # a float would round a long seed
            with suppress(ValueError):
                return kind(value)
    return value


def number(name: str, value: Any) -> float:
    """Any float, NaN and the infinities included."""
    # float() would also parse text, and take True for 1.
    is_scalar = hasattr(value, "__float__") and getattr(value, "ndim", 0) == 0
    if not is_scalar or isinstance(value, bool | np.bool_ | str | bytes):
        raise TypeError(f"{name} must be a number, not {shown(value)}.")
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def _out_of_range(name: str, value: Any, kind: str, low: float, high: float) -> ValueError:
    if low > -math.inf:
        kind += f" in [{low}, {high}]" if high < math.inf else f" of at least {low}"
    elif high < math.inf:
        kind += f" of at most {high}"
    return ValueError(f"{name} must be a {kind}, not {shown(value)}.")


def real(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    read = number(name, value)
    if not (math.isfinite(read) and low <= read <= high):
        raise _out_of_range(name, value, "finite number", low, high)
    return read


def whole(name: str, value: Any, low: float = 0, high: float = math.inf) -> int:
    """An int; 40.0 counts, as JSON and sliders often give it."""
    if (type(value) is int or number(name, value).is_integer()) and low <= int(value) <= high:
        return int(value)
    raise _out_of_range(name, value, "whole number", low, high)


def switch(name: str, value: Any) -> bool:
    """Not truthiness, by which the text "false" would be true."""
    if not isinstance(value, int | float | np.bool_ | np.number) or value not in (0, 1):
        raise ValueError(f"{name} must be true or false, not {shown(value)}.")
    return bool(value)


def uniform(value: Any) -> float:
    u = value if type(value) is float else number("u", value)
    if not 0 <= u < 1:
        raise ValueError(f"u must be in [0, 1), not {shown(value)}.")
    return u


def choice(name: str, value: Any, choices: tuple[Choice, ...]) -> Choice:
    text = value.strip().lower() if isinstance(value, str) else ""
    if text in choices:
        return choices[choices.index(text)]
    listed = " or ".join(map(repr, choices))
    raise ValueError(f"{name} must be {listed}, not {shown(value)}.{did_you_mean(text, choices)}")


def whole_numbers(name: str, value: Any, highest: int, noun: str = "number") -> NDArray[Any]:
    """One or many, from 0 to `highest`."""
    read = integer_vector(name, value)
    if read.size and not 0 <= int(read.min()) <= int(read.max()) <= highest:
        raise ValueError(f"{name} has {noun} {read.min() if read.min() < 0 else read.max()}, outside 0 to {highest}.")
    return read


def token_ids(name: str, value: Any) -> NDArray[np.int32]:
    """One id or many, in order."""
    if type(value) is int and 0 <= value <= MAX_ID:
        return np.array([value], np.int32)
    return whole_numbers(name, value, MAX_ID, "id").astype(np.int32)


def id_tuple(name: str, value: Any) -> tuple[int, ...]:
    # Breakers come by the thousand, and NumPy takes microseconds for each.
    if type(value) in (list, tuple) and all(type(token) is int and 0 <= token <= MAX_ID for token in value):
        return tuple(value)
    return tuple(token_ids(name, value).tolist())


def id_set(name: str, value: Any) -> tuple[int, ...]:
    return tuple(sorted(set(id_tuple(name, value))))


def id_sequences(name: str, value: Any) -> tuple[tuple[int, ...], ...]:
    """Sorted, each once. A bare id is a sequence of one."""
    if not isinstance(value, Iterable) or isinstance(value, Mapping):
        raise TypeError(f"{name} must be a list of id sequences, not {shown(value)}.")
    sequences = list(value)
    if any(isinstance(sequence, str) for sequence in sequences):
        raise TypeError(f"{name} takes token ids, not text. Text goes in bad_words, with tokenizer=.")
    unique = {id_tuple(name, sequence) for sequence in sequences}
    if () in unique:
        raise ValueError(f"{name} holds an empty sequence.")
    return tuple(sorted(unique))


def bias(name: str, value: Any) -> float:
    if not (read := number(name, value)) < math.inf:
        raise ValueError(f"{name} must be a finite number or -inf, not {shown(value)}.")
    return read


def biases(name: str, value: Mapping[Any, Any]) -> dict[int, float]:
    """Sorted by id. Keys may be digits as text, which is all that JSON allows."""
    read: dict[int, float] = {}
    for key, amount in value.items():
        token = whole(f"An id in {name}", unquoted(key), 0, MAX_ID)
        if token in read:
            raise ValueError(f"{name} has id {token} twice.")
        read[token] = bias(f"{name}[{token}]", amount)
    return dict(sorted(read.items(), key=operator.itemgetter(0)))
