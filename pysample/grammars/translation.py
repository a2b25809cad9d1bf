"""Each kind of source, as a grammar for llguidance."""

import json
from typing import Any, NamedTuple

from pysample.grammars import lark
from pysample.grammars.regexes import portable
from pysample.grammars.schemas import enforceable
from pysample.text.vocabulary import Vocabulary

# As json.dumps writes it.
_SPACING = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class Grammar(NamedTuple):
    text: str
    refers_to_tokens: bool = False
    named_tokens: frozenset[int] = frozenset()  # These match by id alone, and are not text.
    has_wildcards: bool = False  # GBNF's !<token>


def translate(kind: str, source: Any, vocabulary: Vocabulary, end_tokens: frozenset[int]) -> Grammar:
    if kind == "json_schema":
        schema = enforceable(source) | {"x-guidance": _SPACING}
        return Grammar(json.dumps({"grammars": [{"json_schema": schema}]}))
    if kind == "regex":
        return Grammar(f"start: /{portable(source) or '()'}/")
    if kind == "choices":
        return Grammar(f"start: CHOICE\nCHOICE: {' | '.join(map(lark.literal, source))}")
    if lark.is_lark(source):
        return Grammar(source, refers_to_tokens=True)
    raise ValueError("GBNF is not translated yet.")
