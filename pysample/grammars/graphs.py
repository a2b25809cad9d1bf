"""Walks a grammar's rules without recursion."""

import math
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

Vertex = TypeVar("Vertex", bound=Hashable)


def post_order(
    roots: Iterable[Vertex], children: Callable[[Vertex], Iterable[Vertex]], max_depth: float = math.inf
) -> list[Vertex]:
    """Each vertex comes after its children, but for those that lead back to it."""
    order: list[Vertex] = []
    seen: set[Vertex] = set()
    path: list[Vertex] = []
    pending = [iter(roots)]
    while pending:
        for vertex in pending[-1]:
            if vertex not in seen:
                seen.add(vertex)
                path.append(vertex)
                pending.append(iter(children(vertex)))
                if len(path) > max_depth:
                    raise ValueError(f"The grammar is nested too deeply: the limit is {max_depth:,} levels.")
                break
        else:
            pending.pop()
            if path:
                order.append(path.pop())
    return order
