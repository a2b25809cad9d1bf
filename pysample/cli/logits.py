"""A row of logits from wherever the command line points: typed numbers, a file, or the built-in example."""

import json
import re
import sys
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

_STARTS_LIKE_NUMBERS = re.compile(r"[\[(]|[-+\N{MINUS SIGN}]?(\.?\d|(inf|infinity|nan)\b)", re.IGNORECASE)


@dataclass(frozen=True)
class Row:
    logits: NDArray[Any]
    texts: list[str] | None = None  # each token's text, if the source has it
    caption: str = ""


def read_row(words: list[str]) -> Row:
    """The row that a command's arguments hold or name."""
    if not words:
        return _example()
    text = " ".join(words).strip()
    if not text.strip("[]{} "):
        raise ValueError("the logits are empty")
    if text == "-":
        if sys.stdin is None:
            raise ValueError("standard input is closed, so there are no logits to read")
        return _from_json(sys.stdin.buffer.read(), "standard input")
    if text.startswith("{"):
        return _from_json(text, "the argument")
    path = Path(words[0])
    if _STARTS_LIKE_NUMBERS.match(text) and path.suffix.lower() not in (".npy", ".json"):
        return Row(np.array(parse_numbers(text)))
    if len(words) > 1:
        raise ValueError(f"the logits are numbers or one file, not {text!r}")
    return _from_npy(path) if path.suffix.lower() == ".npy" else _from_json(path.read_bytes(), str(path))


def parse_numbers(text: str) -> list[float]:
    """Numbers as people type or paste them: split by spaces, commas or semicolons, in brackets or not."""
    bare = text.lstrip("[( \t\r\n").rstrip("]),; \t\r\n")
    if re.search(r"\d,\d", bare) and re.search(r";|[^,\s]\s+[^,\s]", bare):
        raise ValueError(f"commas in {text[:60]!r} could be decimal marks: write 1.5, and use one kind of separator")
    return [parse_number(word) for word in re.split(r"\s*[,;]\s*|\s+", bare)]


def parse_number(word: str) -> float:
    try:
        return float(word.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        raise ValueError(f"{word!r} is not a number" if word else "a number is missing") from None


def _example() -> Row:
    example = json.loads(files(__package__).joinpath("example.json").read_bytes())
    logits = example["logits"]
    caption = f'Example: the {len(logits):,} likeliest tokens after "{example["prompt"]}",\nfrom {example["model"]}'
    return Row(np.array(list(logits.values())), list(logits), caption)


def _from_npy(path: Path) -> Row:
    read_array: Any = np.lib.format.read_array  # untyped in some releases
    with path.open("rb") as file:
        try:
            array = read_array(file, allow_pickle=False)
        except ValueError as error:
            raise ValueError(f"{path} is not a .npy array of numbers: {error}") from None
    if array.dtype.kind not in "fiu":
        raise ValueError(f"{path} holds {array.dtype} values, not real numbers")
    if array.squeeze().ndim > 1:
        raise ValueError(f"{path} has shape {array.shape}: save one row, such as the last position's")
    return Row(array.ravel())


def _from_json(document: str | bytes, source: str) -> Row:
    try:
        # An object is kept as a tuple of pairs, because two tokens can have the same text.
        content = json.loads(document, object_pairs_hook=tuple)
    except ValueError as error:
        raise ValueError(f"{source} is not valid JSON: {error}") from None
    while isinstance(content, list) and len(content) == 1 and isinstance(content[0], list):
        content = content[0]
    if not isinstance(content, list | tuple):
        raise ValueError(f"{source} must hold a list of logits, or an object from token text to logit")
    logits = []
    for token, value in enumerate(content) if isinstance(content, list) else content:
        try:
            logits.append(parse_number(str(value)))  # by way of text, since strict JSON has to quote "-inf"
        except ValueError:
            raise ValueError(f"{source} must hold one row of numbers, but entry {token!r} is not a number") from None
    return Row(np.array(logits), [text for text, _ in content] if isinstance(content, tuple) else None)
