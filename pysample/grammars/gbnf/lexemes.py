"""Chooses the pieces of a grammar that llguidance's lexer matches.

Masks are quick within a lexeme, so the larger the better. But the lexer is greedy and never goes back: it ends a lexeme
only when none that it is following can take the next byte. With `[a-z]+` as a lexeme, an "s" after it is never seen.
So lexemes start as large as they can be, and are cut before each character that could overrun an end, until none can.
"""

from collections.abc import Collection, Mapping
from itertools import pairwise

from pysample.grammars.gbnf.nodes import Kind, Node, joined, nodes_under
from pysample.grammars.gbnf.overruns import Budget, OutOfBudget, overruns
from pysample.grammars.limits import MAX_PARTS, too_large

# Of a lexeme with its rules written out, as the engine holds it.
_MAX_LEAVES = 50_000
_MAX_HEIGHT = 100


def with_lexemes(root: Node) -> Node:
    """The same language, as a graph whose leaves are lexemes and tokens."""
    cuts: set[Node] = set()  # the leaves that can only come first in a lexeme
    budget = Budget()
    while True:
        nodes = nodes_under(root)
        grammar = _grouped(nodes, cuts)
        if grammar.kind is Kind.LEXEME:  # Nothing comes after it.
            return grammar
        try:
            budget.spend(2 * len(nodes))
            found = overruns(grammar, budget)
        except OutOfBudget:
            # Lexemes of one character are slow, but always right.
            _cut({node: range(node.length()) for node in nodes if node.kind in (Kind.TEXT, Kind.CHARACTERS)}, cuts)
            return _grouped(nodes_under(root), cuts)
        if not found:
            return grammar
        _cut(found, cuts)


def _cut(offsets_in: Mapping[Node, Collection[int]], cuts: set[Node]) -> None:
    if len(cuts) + sum(map(len, offsets_in.values())) > MAX_PARTS // 2:
        raise too_large("grammar", MAX_PARTS // 2, "characters that must be matched one at a time")
    for leaf, offsets in offsets_in.items():
        first = leaf
        if max(offsets) > 0:
            bounds = pairwise(sorted({0, *offsets, leaf.length()}))
            first, *rest = pieces = [Node(Kind.TEXT, value=leaf.value[start:stop]) for start, stop in bounds]
            leaf.become(Node(Kind.SEQUENCE, pieces))
            cuts.update(rest)
        if 0 in offsets or leaf in cuts:
            cuts.add(first)


def _grouped(nodes: list[Node], cuts: set[Node]) -> Node:
    """`nodes` are in post-order. Each run of them with no recursion, token or cut inside becomes a lexeme."""
    leaves: dict[Node, int] = {}  # of the nodes that a lexeme can hold
    heights: dict[Node, int] = {}
    leading = set(cuts)  # the nodes that can only come first
    rules: dict[Node, Node] = {}
    for node in nodes:
        parts = node.parts
        if node.kind is not Kind.TOKENS and all(map(leaves.__contains__, parts)):
            count = sum(map(leaves.__getitem__, parts)) or 1
            height = max(map(heights.__getitem__, parts), default=0) + 1
            if count <= _MAX_LEAVES and height <= _MAX_HEIGHT and leading.isdisjoint(_later_parts(node)):
                leaves[node], heights[node] = count, height
                if not leading.isdisjoint(parts):
                    leading.add(node)
                continue
        rules[node] = Node(node.kind, value=node.value)

    for node, rule in rules.items():
        runs: list[list[Node]] = []
        room = 0
        # The order of a choice does not matter, so its lexemes are brought together.
        for part in sorted(node.parts, key=rules.__contains__) if node.kind is Kind.CHOICE else node.parts:
            if part in rules or leaves[part] > room or (node.kind is Kind.SEQUENCE and part in leading):
                runs.append([])
                room = _MAX_LEAVES
            runs[-1].append(part)
            room -= leaves.get(part, room)
        rule.parts = [rules.get(run[0]) or Node(Kind.LEXEME, value=joined(node.kind, run)) for run in runs]
    return rules.get(nodes[-1]) or Node(Kind.LEXEME, value=nodes[-1])


def _later_parts(node: Node) -> list[Node]:
    """Those that can come after some of the node's own text."""
    if node.kind is Kind.SEQUENCE:
        return node.parts[1:]
    return node.parts if node.kind is Kind.REPEAT and node.value[1] != 1 else []
