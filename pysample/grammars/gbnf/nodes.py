"""A grammar as a graph. A reference to a rule is an edge to that rule's node, so recursion is a cycle."""

import math
from enum import Enum, auto
from operator import attrgetter
from typing import Any

from pysample.grammars.graphs import post_order


class Kind(Enum):
    TEXT = auto()  # value: a string
    CHARACTERS = auto()  # value: inclusive ranges of code points, ascending and apart
    TOKENS = auto()  # value: a TokenSet
    SEQUENCE = auto()  # of no parts, it is the empty text
    CHOICE = auto()  # of no parts, it matches nothing
    REPEAT = auto()  # value: (least, most), where most may be None
    LEXEME = auto()  # value: a node with no cycle and no tokens under it, which the lexer matches in one piece


class Node:
    __slots__ = ("kind", "parts", "value")

    def __init__(self, kind: Kind, parts: "list[Node] | None" = None, value: Any = None) -> None:
        self.kind = kind
        self.parts = parts or []
        self.value = value

    def length(self) -> int:
        """Of a leaf, in characters."""
        return len(self.value) if self.kind is Kind.TEXT else 1

    def become(self, other: "Node") -> None:
        """Changes this node for all that refer to it."""
        self.kind, self.parts, self.value = other.kind, other.parts, other.value


def joined(kind: Kind, parts: list[Node]) -> Node:
    """A sequence or a choice, unless there is only one part."""
    return parts[0] if len(parts) == 1 else Node(kind, parts)


def nodes_under(*roots: Node, max_depth: float = math.inf) -> list[Node]:
    return post_order(roots, attrgetter("parts"), max_depth)
