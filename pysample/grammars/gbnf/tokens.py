"""References to tokens, such as `<think>` and `!<[7]>`. Sets of ids are the bits of an int."""

import re

from pysample.grammars.gbnf.nodes import Kind, Node
from pysample.grammars.gbnf.syntax import TokenSet
from pysample.grammars.limits import too_large

_MAX_SETS = 64


def named_tokens(references: list[Node], size: int) -> frozenset[int]:
    """llama.cpp does not read a token as text if any rule names it."""
    sets = {node.value for node in references}
    if len(sets) > _MAX_SETS:
        raise too_large("grammar", _MAX_SETS, "different references to tokens")
    named = 0
    for tokens in sets:
        named |= _listed(tokens, size)
    return frozenset(token for first, last in _ranges(named) for token in range(first, last + 1))


def split_overlaps(references: list[Node], size: int, end_tokens: frozenset[int], probe: int) -> None:
    """Makes each reference a choice among sets that are equal or disjoint, whose values are ranges.

    Of several sets that hold a token, llguidance follows only the first. No set holds an end token, as in llama.cpp.
    """
    possible = (1 << size) - 1 - sum(1 << token for token in end_tokens if token < size) + (1 << probe)
    members = {
        tokens: possible & (~_listed(tokens, size) if tokens.is_negated else _listed(tokens, size))
        for tokens in dict.fromkeys(node.value for node in references)
    }
    blocks = [possible]
    for ids in members.values():
        blocks = [half for block in blocks for half in (block & ids, block & ~ids) if half]
        if len(blocks) > 2 * _MAX_SETS:
            raise too_large("grammar", 2 * _MAX_SETS, "different overlaps of references to tokens")
    leaves = [(block, Node(Kind.TOKENS, value=_ranges(block))) for block in blocks if block != 1 << probe]
    choices = {
        tokens: Node(Kind.CHOICE, [leaf for block, leaf in leaves if block & ids]) for tokens, ids in members.items()
    }
    for node in references:
        node.become(Node(Kind.CHOICE, [choices[node.value]]))


def _listed(tokens: TokenSet, size: int) -> int:
    ids, start = 0, 0
    for first, last in sorted(tokens.ranges):
        first, last = max(first, start), min(last, size - 1)
        if first <= last:
            ids |= ((1 << last - first + 1) - 1) << first
            start = last + 1
    return ids


def _ranges(ids: int) -> list[tuple[int, int]]:
    return [(run.start(), run.end() - 1) for run in re.finditer("11*", f"{ids:b}"[::-1])]
