"""Reading the values in another engine's settings."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

from pysample.inputs import values
from pysample.inputs.spelling import shown
from pysample.settings import SETTINGS

Options = dict[str, Any]

_MAX_ITEMS = 2**17


def is_json(text: str) -> bool:
    return text.lstrip("\ufeff \t\r\n").startswith(("{", "["))


def parse_json(what: str, text: str | bytes) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{what} is not valid JSON: {error}") from None


def read_object(what: str, source: object) -> Options:
    """A whole source: a dict, or JSON text."""
    if isinstance(source, str | bytes):
        return fields(what, parse_json(what, source))
    if not isinstance(source, Mapping):
        raise TypeError(f"{what} must be a dict or JSON text, not {type(source).__name__}")
    return fields(what, source)


def fields(what: str, value: object) -> Options:
    """An object as a new dict, without its nulls: to every engine they mean the default."""
    if not isinstance(value, Mapping):
        raise ValueError(f"{what} must be a JSON object, not {shown(value)}")
    return {str(key): field for key, field in value.items() if field is not None}


def number(key: str, value: Any, kind: type = float) -> Any:
    """Also reads 40.0 and "40", which is how JavaScript and web forms send 40."""
    if type(value) is kind and value == value:
        return value
    if type(value) is int or (type(value) is str and value.isdecimal()):  # Ids and biases come by the ten thousand.
        try:
            return kind(value)
        except (ValueError, OverflowError):
            raise ValueError(f"{key} is too large: {shown(value)}") from None
    try:
        value = values.unquoted(value)
        read = values.whole(key, value, -math.inf) if kind is int else values.number(key, value)
    except TypeError as error:  # The call's types are right. It is the source that holds a bad value.
        raise ValueError(str(error)) from None
    if read != read:
        raise ValueError(f"{key} must be a number, not NaN")
    return read


def kind_of(setting: str) -> type:
    return int if setting == "seed" else SETTINGS[setting].kind


def numbers(source: Options, names: Mapping[str, str]) -> Options:
    """The numbers in `source`, renamed by `names` from the engine's keys to pysample's."""
    return {name: number(key, source[key], kind_of(name)) for key, name in names.items() if key in source}


def switch(source: Options, key: str, default: bool = False) -> bool:
    return values.switch(key, source[key]) if key in source else default


def items(key: str, value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise ValueError(f"{key} must be a list, not {shown(value)}")
    if len(value) > _MAX_ITEMS:
        raise ValueError(f"{key} may hold at most {_MAX_ITEMS} entries")
    return list(value)


def token_ids(key: str, value: Any) -> list[int]:
    """One id or a list of them, as a list."""
    is_many = type(value) is list or (isinstance(value, Iterable) and not isinstance(value, str))
    tokens = list(value) if is_many else [value]
    if set(map(type, tokens)) <= {int}:
        return tokens
    return [number(f"each id in {key}", token, int) for token in items(key, tokens)]


def pairs(key: str, value: Any) -> Iterable[Any]:
    """The entries of a dict, or of a list of pairs."""
    if isinstance(value, Mapping):
        return value.items()
    for entry in (entries := items(key, value)):
        if not isinstance(entry, (list, tuple)) or len(entry) != 2:
            raise ValueError(f"each entry of {key} must be a [token, bias] pair, not {shown(entry)}")
    return entries
