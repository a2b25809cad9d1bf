"""Refuses what llguidance would take minutes over. A few rules that double each other can ask for that."""

from itertools import groupby

from pysample.grammars.gbnf.nodes import Kind, Node, nodes_under
from pysample.grammars.limits import MAX_LITERAL, too_large

_MAX_OPTIONAL = 256


def check_extent(root: Node) -> None:
    shortest: dict[Node, int] = {}  # The engine spells out forced text all at once.
    optional: dict[Node, int] = {}  # Its work for a byte grows with the square of the items that it could skip.
    for node in nodes_under(root):
        if not node.parts:
            shortest[node], optional[node] = 0 if node.kind is Kind.SEQUENCE else node.length(), 1
        elif node.kind is Kind.SEQUENCE:
            runs = [list(run) for skips, run in groupby(node.parts, lambda part: shortest.get(part) == 0) if skips]
            optional[node] = max([sum(map(optional.__getitem__, run)) for run in runs], default=1)
            shortest[node] = sum(shortest.get(part, 1) for part in node.parts)
        else:
            least = node.value[0] if node.kind is Kind.REPEAT else 1
            optional[node] = max([optional[part] for part in node.parts if shortest.get(part) == 0], default=1)
            shortest[node] = least * min(shortest.get(part, 1) for part in node.parts)
        if shortest[node] > MAX_LITERAL:
            raise too_large("grammar", MAX_LITERAL, "characters in a rule's shortest text")
        if optional[node] > _MAX_OPTIONAL:
            raise too_large("grammar", _MAX_OPTIONAL, "optional items in a row")
