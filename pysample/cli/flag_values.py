"""From what is typed after a flag to its value."""

import argparse
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from pysample.cli.logits import parse_number, parse_numbers
from pysample.importers.llama_cpp_flags import unescape
from pysample.importers.values import parse_json
from pysample.inputs import values


def _flag_type(parse: Callable[[str], Any]) -> Callable[[str], Any]:
    """Let argparse show the parser's own message, which it drops from a ValueError."""

    def checked(text: str) -> Any:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return checked


number = _flag_type(parse_number)

# With \n and the like, as llama.cpp reads text.
TEXT: dict[str, Any] = {"type": _flag_type(unescape), "metavar": "TEXT"}
TEXTS: dict[str, Any] = TEXT | {"action": "append"}


@_flag_type
def integer(text: str) -> int:
    # A float would round a long seed.
    return int(text) if text.isdecimal() else values.whole("it", parse_number(text), -math.inf)


@_flag_type
def token_ids(text: str) -> Any:
    if text.count("[") > 1:
        return json.loads(text)
    return [values.whole("an id", each, -math.inf) for each in parse_numbers(text)]


@_flag_type
def text_file(path: str) -> str:
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text: save it with that encoding") from None


@_flag_type
def json_file(path: str) -> str:
    return json.dumps(parse_json(path, Path(path).read_bytes()))
