"""llguidance's Lark."""

import json
import re
from typing import Any

from pysample.grammars.graphs import post_order
from pysample.grammars.json_schema import enforceable
from pysample.grammars.limits import MAX_PARTS, too_large
from pysample.grammars.parser import Grammar
from pysample.grammars.tables import tables_of, token_named
from pysample.text.vocabulary import Vocabulary

_DIRECTIVE = re.compile(r"(?:\s+|(?:#|//).*)*+%llguidance")
_START_RULE = re.compile(r"^[ \t]*+[?!]?start[ \t]*+(?:\[.*\][ \t]*+)?:(?!:=)", re.MULTILINE)
_ROOT_RULE = re.compile(r"^[ \t]*+root[ \t]*+::=", re.MULTILINE)
_PART = re.compile(
    r"""(?:\#|//).* | "(?:[^"\\]+|\\.)*+"? | /(?:[^/\\]+|\\.)*+/?
    | ^[ \t]*+[?!]?(?P<defined>[\w-]+)(?=[ \t]*+[:\[])
    | (?P<json>%(?:json|regex|llguidance)\s*+) | (?P<token><[^<>\s]++>) | (?P<name>[\w-]+) | \S""",
    re.VERBOSE | re.MULTILINE,
)


def is_lark(source: str) -> bool:
    # A literal of GBNF can hold a line that begins with "start:".
    return bool(_DIRECTIVE.match(source) or (_START_RULE.search(source) and not _ROOT_RULE.search(source)))


def literal(text: str) -> str:
    return json.dumps(text, ensure_ascii=False).replace("\x7f", r"\u007f")


def translate_lark(source: str, vocabulary: Vocabulary, end_tokens: frozenset[int]) -> Grammar:
    """llguidance reads it. This pass only bounds its size, checks its schemas, and finds the tokens that it names."""
    uses: dict[str, list[str]] = {"": []}
    current, tokens, pieces = uses[""], set(), []
    at = copied = 0
    for _ in range(MAX_PARTS):
        if not (part := _PART.search(source, at)):
            break
        at = part.end()
        if part["defined"]:
            current = uses.setdefault(part["defined"], [])
        elif part["name"]:
            current.append(part["name"])
        elif part["token"]:
            tokens.add(part["token"])
        elif part["json"]:
            value, end = _json_at(source, at)
            if part["json"].startswith("%json"):
                pieces += [source[copied:at], json.dumps(_with_own_options(value))]
                copied = end
            at = end
    else:
        raise too_large("grammar", MAX_PARTS, "parts")
    post_order(["start", *uses], lambda name: uses.get(name, ()))

    named = {token for name in tokens if (token := token_named(vocabulary, name)) is not None}
    text = "".join([*pieces, source[copied:]])
    return Grammar(text, tables_of(vocabulary, end_tokens | named), refers_to_tokens=bool(tokens), is_as_written=True)


def _with_own_options(schema: Any) -> dict[str, Any]:
    """In Lark the spacing is llguidance's, and "x-guidance" sets it."""
    options = schema.pop("x-guidance", {}) if isinstance(schema, dict) else {}
    return enforceable(schema) | {"x-guidance": options}


def _json_at(source: str, at: int) -> tuple[Any, int]:
    try:
        return json.JSONDecoder().raw_decode(source, at)
    except (json.JSONDecodeError, RecursionError) as error:
        raise ValueError(f"grammar holds JSON that cannot be read: {error}.") from None
