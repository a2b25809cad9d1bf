"""llguidance's Lark."""

import json
import re
from typing import Any

from pysample.grammars.graphs import post_order
from pysample.grammars.json_schema import enforceable
from pysample.grammars.limits import MAX_DEPTH, MAX_PARTS, too_large
from pysample.grammars.parser import Grammar
from pysample.grammars.regexes import cost_in_parts
from pysample.grammars.tables import tables_of, token_named
from pysample.text.vocabulary import Vocabulary

_DIRECTIVE = re.compile(r"(?:\s+|(?:#|//).*)*+%llguidance")
_START_RULE = re.compile(r"^[ \t]*+[?!]?start[ \t]*+(?:\[.*\][ \t]*+)?:(?!:=)", re.MULTILINE)
_ROOT_RULE = re.compile(r"^[ \t]*+root[ \t]*+::=", re.MULTILINE)
_PART = re.compile(
    r"""(?:\#|//).* | "(?:[^"\\]+|\\.)*+"? | (?P<pattern>/(?:[^/\\]+|\\.)*+/?[imslux]*)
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
    uses: dict[str | int, list[str | int]] = {"": []}  # of each rule, and of each group by its position
    within = [uses[""]]
    tokens, pieces = set(), []
    at = copied = size = 0
    while part := _PART.search(source, at):
        at = part.end()
        size += 1 + (cost_in_parts(part[0]) if part["pattern"] or part[0] in ("*", "?") else 0)
        if part["defined"]:
            within = [uses.setdefault(part["defined"], [])]
        elif part["name"] == "temperature" and source[at : at + 8].lstrip().startswith("="):
            raise ValueError("grammar sets temperature=, which only the chain's own setting can do.")
        elif part["name"]:
            within[-1].append(part["name"])
        elif part[0] in ("(", "[", "{"):
            within[-1].append(at)
            within.append(uses.setdefault(at, []))
        elif part[0] in (")", "]", "}"):
            within = within[:-1] or within
        elif part["token"]:
            tokens.add(part["token"])
        elif part["json"]:
            value, end = _json_at(source, at)
            size += 20 + (end - at) // 10
            if part["json"].startswith("%json"):
                pieces += [source[copied:at], json.dumps(_with_own_options(value))]
                copied = end
            at = end
        if size > MAX_PARTS:
            raise too_large("grammar", MAX_PARTS, "parts")
    post_order(["start", *uses], lambda name: uses.get(name, ()), MAX_DEPTH)

    named = {token for name in tokens if (token := token_named(vocabulary, name)) is not None}
    text = "".join([*pieces, source[copied:]])
    return Grammar(text, tables_of(vocabulary, end_tokens | named), "Lark", refers_to_tokens=bool(tokens))


def _with_own_options(schema: Any) -> dict[str, Any]:
    """In Lark the spacing is llguidance's, and "x-guidance" sets it."""
    options = schema.pop("x-guidance", {}) if isinstance(schema, dict) else {}
    return enforceable(schema) | {"x-guidance": options}


def _json_at(source: str, at: int) -> tuple[Any, int]:
    try:
        return json.JSONDecoder().raw_decode(source, at)
    except json.JSONDecodeError as error:
        raise ValueError(f"grammar holds JSON that cannot be read: {error}.") from None
