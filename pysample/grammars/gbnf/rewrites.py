"""Changes to a grammar that keep its language."""

from collections import defaultdict

from pysample.grammars.gbnf.nodes import Kind, Node, joined, nodes_under
from pysample.grammars.graphs import post_order

_MAX_TERMS = 5_000

# A node's language as a union: for each key, the value and then that key. The key None is the end of the text.
Terms = dict[Node | None, Node]


def drop_dead_ends(root: Node) -> bool:
    """Removes what can never be finished, so that no mask leads there. False if that is everything."""
    nodes = nodes_under(root)
    users = defaultdict(list)
    lacking = {}  # how many more of its parts must be shown to have an end, for the node to have one
    for node in nodes:
        for part in node.parts:
            users[part].append(node)
        if node.kind is Kind.REPEAT:
            lacking[node] = min(node.value[0], 1)
        else:
            lacking[node] = 1 if node.kind is Kind.CHOICE else len(node.parts)
    finishing = [node for node in nodes if not lacking[node]]
    for node in finishing:
        for user in users[node]:
            lacking[user] -= 1
            if not lacking[user]:
                finishing.append(user)

    if len(finishing) < len(nodes):
        for node in finishing:
            node.parts = [part for part in node.parts if lacking[part] <= 0]
            if node.kind is Kind.REPEAT and not node.parts:
                node.become(Node(Kind.SEQUENCE))
    return lacking[root] <= 0


def loop_tail_calls(root: Node) -> None:
    """Turns `a ::= x a | y` into `a ::= x* y`, also through other rules.

    An Earley parser pays for right recursion with each character, in proportion to the text so far.
    """
    empty = Node(Kind.SEQUENCE)
    # For the nodes seen so far that can end in a node still to come. Any other is a plain ending to its users.
    unsolved: dict[Node, Terms] = {}
    seen: set[Node] = set()
    budget = _MAX_TERMS

    def then(first: Node, second: Node) -> Node:
        return second if first is empty else first if second is empty else Node(Kind.SEQUENCE, [first, second])

    for node in post_order(nodes_under(root), _endings):
        if not any(ending in unsolved or ending not in seen for ending in _endings(node)):
            seen.add(node)
            continue
        lead = joined(Kind.SEQUENCE, node.parts[:-1]) if node.kind is Kind.SEQUENCE and len(node.parts) > 1 else empty
        pending: list[tuple[Node | None, Node]] = [(ending, lead) for ending in _endings(node)]
        if node.kind is Kind.REPEAT:
            pending.append((None, empty))
        ways: dict[Node | None, list[Node]] = defaultdict(list)
        for ending, before in pending:
            if (budget := budget - 1) < 0:
                return
            if ending in unsolved:
                pending += [(further, then(before, between)) for further, between in unsolved[ending].items()]
            elif ending in seen:
                ways[None].append(then(before, ending))
            else:
                ways[ending].append(before)
        terms = {ending: joined(Kind.CHOICE, befores) for ending, befores in ways.items()}
        if node in terms:
            loop = Node(Kind.REPEAT, [terms.pop(node)], (0, None))
            exits = [then(before, ending or empty) for ending, before in terms.items()]
            node.become(Node(Kind.SEQUENCE, [loop, joined(Kind.CHOICE, exits)]))
            terms = {ending: then(loop, before) for ending, before in terms.items()}
        if terms.keys() - {None}:
            unsolved[node] = terms
        seen.add(node)


def _endings(node: Node) -> list[Node]:
    """The parts after which the node has nothing more."""
    if node.kind is Kind.SEQUENCE:
        return node.parts[-1:]
    return node.parts if node.kind is Kind.CHOICE or node.value == (0, 1) else []
