"""Numbers, ids and lists of ids. Each reader takes the name to use in its error."""

import math
import operator
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from pysample.inputs.arrays import integer_vector
from pysample.inputs.spelling import did_you_mean

MAX_ID = 2**31 - 1
Choice = TypeVar("Choice", bound=str)


def _number(name: str, value: Any) -> float:
    # float() would also parse text, and take True for 1.
    is_scalar = hasattr(value, "__float__") and getattr(value, "ndim", 0) == 0
    if not is_scalar or isinstance(value, bool | np.bool_ | str | bytes):
        raise TypeError(f"{name} must be a number, not {value!r}.")
    try:
        return float(value)
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def _out_of_range(name: str, value: Any, kind: str, low: float, high: float) -> ValueError:
    if low > -math.inf:
        kind += f" in [{low}, {high}]" if high < math.inf else f" of at least {low}"
    elif high < math.inf:
        kind += f" of at most {high}"
    return ValueError(f"{name} must be a {kind}, not {value!r}.")


def real(name: str, value: Any, low: float, high: float) -> float:
    number = _number(name, value)
    if not (math.isfinite(number) and low <= number <= high):
        raise _out_of_range(name, value, "finite number", low, high)
    return number


def whole(name: str, value: Any, low: float = 0, high: float = math.inf) -> int:
    """An int; 40.0 counts, as JSON and sliders often give it."""
    if type(value) is int:
        number = value
    elif _number(name, value).is_integer():
        number = int(value)
    else:
        raise _out_of_range(name, value, "whole number", low, high)
    if not low <= number <= high:
        raise _out_of_range(name, value, "whole number", low, high)
    return number


def uniform(value: Any) -> float:
    u = value if type(value) is float else _number("u", value)
    if not 0 <= u < 1:
        raise ValueError(f"u must be in [0, 1), not {value!r}.")
    return u


def choice(name: str, value: Any, choices: tuple[Choice, ...]) -> Choice:
    for known in choices:
        if str(value).strip().lower() == known:
            return known
    listed = " or ".join(map(repr, choices))
    raise ValueError(f"{name} must be {listed}, not {value!r}.{did_you_mean(str(value), choices)}")


def token_ids(name: str, value: Any) -> NDArray[np.int32]:
    """One id or many, in order."""
    if type(value) is int and 0 <= value <= MAX_ID:
        return np.array([value], np.int32)
    ids = integer_vector(name, value)
    if ids.size and not 0 <= ids.min() <= ids.max() <= MAX_ID:
        raise ValueError(f"{name} has id {ids.min() if ids.min() < 0 else ids.max()}, outside 0 to {MAX_ID}.")
    return ids.astype(np.int32)


def _id_tuple(name: str, value: Any) -> tuple[int, ...]:
    # Breakers come by the thousand, and NumPy takes microseconds for each.
    if type(value) in (list, tuple) and all(type(token) is int and 0 <= token <= MAX_ID for token in value):
        return tuple(value)
    return tuple(token_ids(name, value).tolist())


def id_set(name: str, value: Any) -> tuple[int, ...]:
    return tuple(sorted(set(_id_tuple(name, value))))


def id_sequences(name: str, value: Any) -> tuple[tuple[int, ...], ...]:
    """Sorted, each once. A bare id is a sequence of one."""
    if not isinstance(value, Iterable) or isinstance(value, Mapping):
        raise TypeError(f"{name} must be a list of id sequences, not {value!r}.")
    sequences = list(value)
    if any(isinstance(sequence, str) for sequence in sequences):
        advice = "pysample.sequence_breakers(tokenizer, strings)" if name.startswith("dry") else "your tokenizer"
        raise TypeError(f"{name} takes token ids, not text. Convert it with {advice}.")
    unique = {_id_tuple(name, sequence) for sequence in sequences}
    if () in unique:
        raise ValueError(f"{name} holds an empty sequence.")
    return tuple(sorted(unique))


def biases(name: str, value: Any) -> dict[int, float]:
    """Sorted by id. Keys may be digits as text, which is all that JSON allows."""
    if not isinstance(value, Mapping):
        raise TypeError(f"{name} must map ids to numbers, not {value!r}.")
    read: dict[int, float] = {}
    for key, bias in value.items():
        token = whole(f"An id in {name}", int(key) if isinstance(key, str) and key.isdecimal() else key, 0, MAX_ID)
        if token in read:
            raise ValueError(f"{name} has id {token} twice.")
        read[token] = _number(f"{name}[{token}]", bias)
        if not read[token] < math.inf:
            raise ValueError(f"{name}[{token}] must be a finite number or -inf, not {bias!r}.")
    return dict(sorted(read.items(), key=operator.itemgetter(0)))
