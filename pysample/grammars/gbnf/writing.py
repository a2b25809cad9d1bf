"""Writes a grammar with its lexemes as Lark. Every node gets a line, since parentheses there nest only 30 deep."""

from collections.abc import Callable

from pysample.grammars.gbnf.nodes import Kind, Node, nodes_under
from pysample.grammars.lark import literal
from pysample.grammars.limits import MAX_DEPTH

_EMPTY = literal("")


def as_lark(grammar: Node) -> str:
    nodes = nodes_under(grammar, max_depth=MAX_DEPTH)
    terminals: dict[str, str] = {}  # names by definition, so that the engine reads equal ones once
    names: dict[Node, str] = {}
    for node in nodes_under(*(node.value for node in nodes if node.kind is Kind.LEXEME)):
        definition = _definition(node, names.__getitem__)
        is_literal = node.kind is Kind.TEXT or definition == _EMPTY
        names[node] = definition if is_literal else terminals.setdefault(definition, f"T{len(terminals)}")

    rules = {node: f"r{number}" for number, node in enumerate(nodes) if node.kind is not Kind.LEXEME}

    def name_of(node: Node) -> str:
        return rules.get(node) or names[node.value]

    lines = [f"start: {name_of(grammar)}"]
    lines += [f"{name}: {_definition(node, name_of)}" for node, name in rules.items()]
    lines += [f"{name}: {definition}" for definition, name in terminals.items()]
    return "\n".join(lines)


def _definition(node: Node, name_of: Callable[[Node], str]) -> str:
    if node.kind is Kind.TEXT:
        return literal(node.value)
    if node.kind is Kind.CHARACTERS:
        return "/[" + "".join(rf"\x{{{first:x}}}-\x{{{last:x}}}" for first, last in node.value) + "]/"
    if node.kind is Kind.TOKENS:
        return "<[" + ",".join(f"{first}-{last}" for first, last in node.value) + "]>"
    parts = list(map(name_of, node.parts))
    if all(part == _EMPTY for part in parts):
        return _EMPTY
    if node.kind is Kind.REPEAT:
        least, most = node.value
        return f"{parts[0]}{{{least},{'' if most is None else most}}}"
    if node.kind is Kind.CHOICE:
        return " | ".join(parts)
    return " ".join(part for part in parts if part != _EMPTY)  # llguidance can panic on a terminal that ends in ""
