"""The four settings, each read into a plain value. Whether it is a sound grammar shows when a matcher is made."""

import json
import re
from collections.abc import Iterable, Mapping, Set
from typing import Any

from pysample.grammars.limits import MAX_LENGTH, MAX_PARTS, one_line, too_large

KINDS = ("json_schema", "regex", "choices", "grammar")
_BYTE_ORDER_MARK = "\ufeff"


def read_source(kind: str, value: Any) -> Any:
    """A dict for `json_schema`, a tuple of strings for `choices`, and otherwise a string."""
    if kind == "json_schema":
        return _schema(value)
    if kind == "choices":
        return _choices(value)
    if kind == "regex":
        return _text(kind, _pattern_of(value))
    return _text(kind, value).removeprefix(_BYTE_ORDER_MARK)


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{name} must be text, not {type(value).__name__}.")
    if len(value) > MAX_LENGTH:
        raise too_large(name, MAX_LENGTH, "characters")
    try:
        value.encode()
    except UnicodeEncodeError:
        raise ValueError(f"{name} holds half of a surrogate pair, which no text can match.") from None
    return str.__str__(value)  # str() would give the name of a member of a string enum


def _pattern_of(value: Any) -> Any:
    """A compiled pattern's flags are written into its text."""
    if not isinstance(value, re.Pattern) or not isinstance(value.pattern, str):
        return value
    letters = "".join(letter for letter in "aimsx" if value.flags & getattr(re, letter.upper()))
    return f"(?{letters}){value.pattern}" if letters else value.pattern


def _choices(value: Any) -> tuple[str, ...]:
    if not isinstance(value, Iterable) or isinstance(value, str | bytes | Mapping):
        raise TypeError(f"choices must be a list of strings, not {type(value).__name__}.")
    given = list(value)
    if not given:
        raise ValueError("choices is empty, so no reply could match it.")
    if len(given) > MAX_PARTS:
        raise too_large("choices", MAX_PARTS, "strings")
    choices = [_text("Each of choices", choice) for choice in given]
    if sum(map(len, choices)) > MAX_LENGTH:
        raise too_large("choices", MAX_LENGTH, "characters")
    return tuple(sorted(choices) if isinstance(value, Set) else choices)


def _schema(value: Any) -> dict[str, Any]:
    if hasattr(value, "model_json_schema"):
        value = value.model_json_schema()
    try:
        # The trip through text makes a copy that the caller cannot change, and that holds only JSON's types.
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=_as_dict)
        schema = json.loads(_text("json_schema", text).removeprefix(_BYTE_ORDER_MARK))
    except json.JSONDecodeError as error:
        raise ValueError(f"json_schema is not JSON: {error}.") from None
    except RecursionError:
        raise ValueError("json_schema is nested too deeply.") from None
    if schema is True:
        return {}
    if not isinstance(schema, dict):
        raise ValueError(f"json_schema must be a JSON object, not {one_line(text, 40)}.")
    return schema


def _as_dict(value: Any) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise TypeError(
            "json_schema must be a dict of JSON values, JSON text or a class with model_json_schema(), "
            f"but has a {type(value).__name__}."
        )
    return dict(value)
