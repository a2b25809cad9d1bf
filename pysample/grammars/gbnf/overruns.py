"""Finds where a greedy lexer could run past the end of a lexeme that the parser needs.

It plays the lexer on an automaton that accepts more than the grammar does, so it may find too many places and never
too few. There a rule may return to any of its users, a counted repeat has any count, and a character is its first byte.
Sets of bytes are the bits of an int.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache, reduce
from operator import or_
from typing import NamedTuple

from pysample.grammars.gbnf.nodes import Kind, Node, nodes_under

_STEPS = 900_000
_ANY_TOKEN = 1 << 0xFF  # To the lexer, a token matched by id begins with this byte.


class OutOfBudget(Exception):
    pass


class Budget:
    """Counts work, not time, so that a grammar is translated alike on every machine."""

    def __init__(self) -> None:
        self._left = _STEPS

    def spend(self, steps: int) -> None:
        self._left -= steps
        if self._left < 0:
            raise OutOfBudget


class _Junction:
    """Stands for all that comes after it."""

    __slots__ = ("after", "ends_lexeme")

    def __init__(self, ends_lexeme: bool = False) -> None:
        self.after: list[_Junction | _Place] = []
        self.ends_lexeme = ends_lexeme


class _Place(NamedTuple):
    """Before one character of a leaf."""

    leaf: Node
    offset: int
    takes: int
    leaf_end: _Junction

    def at(self, offset: int) -> "_Place":
        return _Place(self.leaf, offset, _bytes_at(self.leaf, offset), self.leaf_end)


def overruns(grammar: Node, budget: Budget) -> dict[Node, set[int]]:
    """By leaf, the characters that can take a byte with which the next lexeme could also begin."""
    found = defaultdict(set)
    pending = [_reach([_automaton(grammar, budget)], budget, between_lexemes=True)[0]]
    seen = {frozenset(pending[0])}

    def visit(places: list[_Place]) -> None:
        if (key := frozenset(places)) not in seen:
            seen.add(key)
            pending.append(places)

    @cache
    def begin_after(ends: frozenset[_Junction]) -> int:
        """Visits the lexemes that can come next, and gives their first bytes."""
        beginnings = _reach(ends, budget, between_lexemes=True)[0]
        visit(beginnings)
        return reduce(or_, {place.takes for place in beginnings}, 0)

    while pending:
        for takers in _by_next_byte(pending.pop(), budget):
            # A text that has no rival is read to its end in one step.
            within = [place.at(place.offset + 1) for place in takers if place.offset + 1 < place.leaf.length()]
            finished = [place.leaf_end for place in takers if place.offset + 1 == place.leaf.length()]
            if len(takers) == 1:
                within, finished = [], [takers[0].leaf_end]
            places, ends = _reach(finished, budget, between_lexemes=False)
            places += within
            if ends:
                next_bytes = begin_after(frozenset(ends))
                for place in places:
                    if place.takes & next_bytes:
                        found[place.leaf].add(place.offset)
            visit(places)
    return found


def _reach(starts: Iterable[_Junction], budget: Budget, between_lexemes: bool) -> tuple[list[_Place], list[_Junction]]:
    """What can be read next, and the ends of lexemes that were met and not passed."""
    places, ends = [], []
    pending: list[_Junction | _Place] = list(starts)
    seen = set()
    while pending:
        state = pending.pop()
        if isinstance(state, _Place):
            places.append(state)
        elif state not in seen:
            seen.add(state)
            if state.ends_lexeme and not between_lexemes:
                ends.append(state)
            else:
                pending += state.after
    budget.spend(len(seen) // 2 + len(places) + 4)
    return places, ends


def _by_next_byte(places: list[_Place], budget: Budget) -> list[list[_Place]]:
    """For each kind of byte that some of the places take, those places."""
    takers = defaultdict(list)
    for place in places:
        takers[place.takes].append(place)
    kinds: list[int] = []
    for taken in sorted(takers):
        budget.spend(len(kinds) // 2 + 1)
        halves = [half for kind in kinds for half in (kind & taken, kind & ~taken)]
        kinds = [kind for kind in [*halves, taken & ~sum(kinds)] if kind]
    groups = []
    for kind in kinds:
        groups.append([place for taken in takers if taken & kind for place in takers[taken]])
        budget.spend(2 * len(groups[-1]) + len(takers) // 8)
    return groups


def _automaton(grammar: Node, budget: Budget) -> _Junction:
    def written_out(node: Node) -> tuple[_Junction, _Junction]:
        """Within a lexeme, each use of a rule has states of its own."""
        budget.spend(3)
        start, end = _Junction(), _Junction()
        if node.kind in (Kind.TEXT, Kind.CHARACTERS, Kind.TOKENS):
            budget.spend(len(node.value) if node.kind is Kind.CHARACTERS else 0)
            start.after.append(_Place(node, 0, _bytes_at(node, 0), end))
        else:
            _connect(node, start, end, [written_out(part) for part in node.parts])
        return start, end

    nodes = nodes_under(grammar)
    bounds = {node: (_Junction(), _Junction(ends_lexeme=not node.parts)) for node in nodes}
    for node in nodes:
        inner = [bounds[part] for part in node.parts] or [written_out(node.value if node.kind is Kind.LEXEME else node)]
        _connect(node, *bounds[node], inner)
    return bounds[grammar][0]


def _connect(node: Node, start: _Junction, end: _Junction, parts: list[tuple[_Junction, _Junction]]) -> None:
    if node.kind is Kind.SEQUENCE:
        for part_start, part_end in parts:
            start.after.append(part_start)
            start = part_end
        start.after.append(end)
        return
    least, most = node.value if node.kind is Kind.REPEAT else (1, 1)
    if least == 0:
        start.after.append(end)
    for part_start, part_end in parts:
        start.after.append(part_start)
        part_end.after += [end] if most == 1 else [end, part_start]


def _bytes_at(leaf: Node, offset: int) -> int:
    if leaf.kind is Kind.TOKENS:
        return _ANY_TOKEN
    if leaf.kind is Kind.TEXT:
        return 1 << str.encode(leaf.value[offset])[0]
    taken = 0
    for first, last in leaf.value:
        taken |= (2 << chr(last).encode()[0]) - (1 << chr(first).encode()[0])
    return taken
