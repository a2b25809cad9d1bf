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


def skip_aliases(root: Node) -> None:
    """Refers straight to the alternative of a rule that has only one."""
    for node in nodes_under(root):
        node.parts = [
            part.parts[0] if part.kind is Kind.CHOICE and len(part.parts) == 1 else part for part in node.parts
        ]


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


def count_nested_options(root: Node) -> None:
    """Turns `(x (x (x)?)?)?`, as some converters write a maximum length, into `x{0,3}`, which a lexeme can hold."""

    def items(nodes: list[Node]) -> list[object]:
        return [(node.kind, node.value) if node.kind in (Kind.TEXT, Kind.CHARACTERS) else node for node in nodes]

    for node in nodes_under(root):
        if node.kind is Kind.REPEAT and node.value == (0, 1) and node.parts[0].kind is Kind.SEQUENCE:
            *first, rest = node.parts[0].parts or [node]
            if first and rest is not node and rest.kind is Kind.REPEAT and rest.value[0] == 0 and rest.value[1]:
                body = rest.parts[0]
                if items(first) == items(body.parts if body.kind is Kind.SEQUENCE else [body]):
                    node.become(Node(Kind.REPEAT, [body], (0, rest.value[1] + 1)))


def gather_text_in_loops(root: Node) -> None:
    """Turns `(text | nested)*` into `text* (nested text*)*`, where a whole run of text can be one lexeme."""
    flat: set[Node] = set()  # with no recursion and no token under them
    nodes = nodes_under(root)
    for node in nodes:
        if node.kind is not Kind.TOKENS and flat.issuperset(node.parts):
            flat.add(node)

    looked_at = 0
    for node in nodes:
        if node in flat or node.kind is not Kind.REPEAT or node.value not in ((0, None), (1, None)):
            continue
        body = node.parts[0]
        if (looked_at := looked_at + len(body.parts)) > _MAX_TERMS:
            return
        texts = [part for part in body.parts if part in flat]
        if body.kind is Kind.CHOICE and texts:
            once = [part.parts[0] if part.kind is Kind.REPEAT and part.value[0] == 1 else part for part in texts]
            text, nested = joined(Kind.CHOICE, once), [part for part in body.parts if part not in flat]
            step = Node(Kind.SEQUENCE, [joined(Kind.CHOICE, nested), Node(Kind.REPEAT, [text], (0, None))])
            first = Node(Kind.REPEAT, [text], node.value)
            start = first if node.value[0] == 0 else Node(Kind.CHOICE, [first, step])
            node.become(Node(Kind.SEQUENCE, [start, Node(Kind.REPEAT, [step], (0, None))]))
