"""Collects the facts that can be reached from a node of a graph, visiting each node once for all questions."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Generic, TypeVar

Node = TypeVar("Node", bound=Hashable)
Fact = TypeVar("Fact", bound=Hashable)


class Reachability(Generic[Node, Fact]):
    """`expand` returns a node's own facts and the nodes that follow it. The graph may have cycles, and any depth."""

    def __init__(self, expand: Callable[[Node], tuple[Iterable[Fact], Iterable[Node]]]) -> None:
        self._expand = expand
        self._facts: dict[Node, frozenset[Fact]] = {}

    def facts_from(self, start: Node) -> frozenset[Fact]:
        """Returns the facts of a node and of all that follows it."""
        if start not in self._facts:
            self._search(start)
        return self._facts[start]

    def _search(self, start: Node) -> None:
        """The path-based search for strongly connected components. The nodes of a cycle share one answer."""
        unfinished: list[Node] = []
        place: dict[Node, int] = {}  # in `unfinished`
        # For each component that is still open: where it starts in `unfinished`, and the facts found so far.
        components: list[tuple[int, list[frozenset[Fact]]]] = []
        path: list[tuple[Node, Iterator[Node]]] = []

        def enter(node: Node) -> None:
            own, following = self._expand(node)
            place[node] = len(unfinished)
            unfinished.append(node)
            components.append((place[node], [frozenset(own)]))
            path.append((node, iter(following)))

        def join_components_from(node: Node) -> None:
            while components[-1][0] > place[node]:
                _, found = components.pop()
                components[-1][1].append(_union(found))

        def leave(node: Node) -> None:
            path.pop()
            if components[-1][0] != place[node]:
                return
            first, found = components.pop()
            facts = _union(found)
            self._facts.update(dict.fromkeys(unfinished[first:], facts))
            del unfinished[first:]
            if components:
                components[-1][1].append(facts)

        enter(start)
        while path:
            node, following = path[-1]
            successor = next(following, None)
            if successor is None:
                leave(node)
            elif successor in self._facts:
                components[-1][1].append(self._facts[successor])
            elif successor in place:
                join_components_from(successor)
            else:
                enter(successor)


def _union(sets: list[frozenset[Fact]]) -> frozenset[Fact]:
    """Returns the largest set itself if the others add nothing, so that a long chain of nodes shares one set."""
    largest = max(sets, key=len)
    additions = [other for other in sets if other is not largest and not other <= largest]
    return largest.union(*additions) if additions else largest
