"""Each kind of source, as a grammar for llguidance."""

import json
from typing import Any

from pysample.grammars.gbnf import translate_gbnf
from pysample.grammars.json_schema import enforceable
from pysample.grammars.lark import is_lark, literal, translate_lark
from pysample.grammars.limits import MAX_LITERAL, MAX_PARTS, too_large
from pysample.grammars.parser import Grammar
from pysample.grammars.regexes import cost_in_parts, portable
from pysample.grammars.tables import tables_of
from pysample.text.vocabulary import Vocabulary

_SPACING = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}  # as json.dumps writes it


def translate(kind: str, source: Any, vocabulary: Vocabulary, end_tokens: frozenset[int]) -> Grammar:
    if kind == "grammar":
        return (translate_lark if is_lark(source) else translate_gbnf)(source, vocabulary, end_tokens)
    if kind == "json_schema":
        text = json.dumps({"grammars": [{"json_schema": enforceable(source) | {"x-guidance": _SPACING}}]})
    elif kind == "regex":
        if cost_in_parts(source) > MAX_PARTS:
            raise too_large("regex", MAX_LITERAL, r"characters, where each \w, * or ? counts for 100")
        text = f"start: /{portable(source) or '()'}/"
    else:
        text = f"start: CHOICE\nCHOICE: {' | '.join(map(literal, source))}"
    return Grammar(text, tables_of(vocabulary, end_tokens))
