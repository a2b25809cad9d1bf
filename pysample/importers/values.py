"""Reading the values in another engine's settings."""

import json
import math
from collections.abc import Iterable, Mapping
from typing import Any

from pysample.settings import SETTINGS
from pysample.text.vocabulary import Vocabulary, vocabulary_of

Options = dict[str, Any]


def is_json(text: str) -> bool:
    return text.lstrip("\ufeff \t\r\n").startswith(("{", "["))


def read_object(source: object, what: str) -> Options:
    """A dict or JSON text as a new dict, without its nulls: to every engine they mean the default."""
    if isinstance(source, str | bytes):
        try:
            source = json.loads(source.encode() if isinstance(source, str) else source)
        except ValueError as error:
            raise ValueError(f"{what} is not valid JSON: {error}") from None
        if not isinstance(source, dict):
            raise ValueError(f"{what} must be a JSON object, not {type(source).__name__}")
    if not isinstance(source, Mapping):
        raise TypeError(f"{what} must be a dict or JSON text, not {type(source).__name__}")
    return {str(key): value for key, value in source.items() if value is not None}


def read_request(source: object) -> Options:
    """A request body. OpenAI's client takes a server's own keys in `extra_body`, and sends them beside the rest."""
    body = read_object(source, "the request body")
    return body | read_object(body.get("extra_body", {}), "extra_body")


def real(key: str, value: Any) -> float:
    try:
        result = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError, OverflowError):
        result = math.nan
    if math.isnan(result):
        raise ValueError(f"{key} must be a number, got {value!r}")
    return result


def whole(key: str, value: Any) -> int:
    """Also reads 40.0 and "40", which is how JavaScript and web forms send 40."""
    if not real(key, value).is_integer():
        raise ValueError(f"{key} must be a whole number, got {value!r}")
    return value if isinstance(value, int) else int(float(value))


def number(key: str, value: Any, setting: str) -> float:
    """`value`, found under the engine's `key`, as the kind of number that pysample's `setting` takes."""
    return whole(key, value) if setting == "seed" or SETTINGS[setting].kind is int else real(key, value)


def numbers(source: Options, names: Mapping[str, str]) -> Options:
    """The numbers in `source`, renamed by `names` from the engine's keys to pysample's."""
    return {name: number(key, source[key], name) for key, name in names.items() if key in source}


def switch(source: Options, key: str) -> bool:
    # Not truthiness: the text "false" would be true.
    if source.get(key, False) not in (True, False):
        raise ValueError(f"{key} must be true or false, got {source[key]!r}")
    return bool(source.get(key))


def items(key: str, value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise ValueError(f"{key} must be a list, got {value!r}")
    return list(value)


def token_ids(key: str, value: Any) -> list[int]:
    """One id or a list of them, as a list."""
    tokens = value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    return [whole(f"each id in {key}", token) for token in tokens]


def pairs(key: str, value: Any) -> list[tuple[Any, Any]]:
    """The entries of a dict, or of a list of pairs."""
    entries = list(value.items()) if isinstance(value, Mapping) else items(key, value)
    for entry in entries:
        if not isinstance(entry, list | tuple) or len(entry) != 2:
            raise ValueError(f"each entry of {key} must be a [token, bias] pair, got {entry!r}")
    return [(token, bias) for token, bias in entries]


def needed_vocabulary(tokenizer: object, need: str) -> Vocabulary:
    if tokenizer is None:
        raise ValueError(f"{need}: pass tokenizer=")
    return vocabulary_of(tokenizer)


def end_tokens(key: str, keywords: Options, from_tokenizer: list[int]) -> list[int]:
    """The model's end tokens, which the setting `key` needs and no request holds."""
    tokens = token_ids("eos_token_ids", keywords.get("eos_token_ids", from_tokenizer))
    if not tokens:
        raise ValueError(f"{key} needs the model's end tokens: pass eos_token_ids=, or a tokenizer= that knows them")
    return tokens
