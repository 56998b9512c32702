"""The adapter's second decision: which candidates form clusters, and which clusters go to the device."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, field

from npumigrate.verify.placement.graph import Graph, Op, after, before


@dataclass(eq=False)
class _Part:
    """A cluster, or one host op."""

    ops: list[Op]
    is_candidate: bool
    # How often the longest path to its first op goes from the device to the host.
    stage: int
    successors: set[_Part] = field(default_factory=set)
    predecessors: set[_Part] = field(default_factory=set)


def find_clusters(graph: Graph, refused: Container[Op]) -> list[list[Op]]:
    """Join neighbouring candidates unless that would close a cycle through the host. The largest cluster comes first.

    The adapter tries one edge after another, roughly from the inputs on. This does the same, but first joins
    all neighbours of one stage, which can never close a cycle. Few edges are then left to try.
    """
    parts = _parts_of_one_stage(graph, refused)
    edges = []
    for op in graph.ops:
        part = parts[op]
        for source in op.sources():
            earlier = parts[source]
            if earlier is not part and part not in earlier.successors:
                earlier.successors.add(part)
                part.predecessors.add(earlier)
                if earlier.is_candidate and part.is_candidate:
                    edges.append((source, op))
    has_changed = True
    while has_changed:
        has_changed = False
        for source, op in edges:
            if parts[source] is not parts[op] and not _has_detour(parts[source], parts[op]):
                _merge(parts[source], parts[op], parts)
                has_changed = True
    clusters = [part.ops for part in dict.fromkeys(parts.values()) if part.is_candidate]
    return sorted(clusters, key=len, reverse=True)


def kept_in_full_offload(clusters: list[list[Op]]) -> list[Op]:
    """Return the ops of the largest cluster, and of those that have no path to or from a cluster that is kept."""
    kept: list[Op] = []
    related: set[Op] = set()
    for cluster in clusters:
        if related.isdisjoint(cluster):
            kept += cluster
            if cluster is not clusters[-1]:
                related |= before(cluster) | after(cluster)
    return kept


def _parts_of_one_stage(graph: Graph, refused: Container[Op]) -> dict[Op, _Part]:
    stages: dict[Op, int] = {}
    for op in graph.ops:
        stage = 0
        for source in op.sources():
            leaves_device = op in refused and source not in refused
            stage = max(stage, stages[source] + leaves_device)
        stages[op] = stage
    parts: dict[Op, _Part] = {}
    for start in graph.ops:
        if start in parts:
            continue
        part = parts[start] = _Part([start], start not in refused, stages[start])
        if not part.is_candidate:
            continue
        # The list grows while it is read.
        for op in part.ops:
            for neighbour, _ in op.inputs + op.outputs:
                if neighbour not in parts and stages[neighbour] == part.stage and neighbour not in refused:
                    parts[neighbour] = part
                    part.ops.append(neighbour)
    return parts


def _has_detour(first: _Part, second: _Part) -> bool:
    """Whether a path leads from the first part to the second through a third."""
    pending = [part for part in first.successors if part is not second]
    seen = set(pending)
    while pending:
        part = pending.pop()
        if second in part.successors:
            return True
        new = part.successors - seen
        seen |= new
        pending += new
    return False


def _merge(first: _Part, second: _Part, parts: dict[Op, _Part]) -> None:
    small, large = sorted((first, second), key=lambda part: len(part.ops))
    large.ops += small.ops
    parts.update(dict.fromkeys(small.ops, large))
    for part in small.successors:
        part.predecessors.remove(small)
        if part is not large:
            part.predecessors.add(large)
            large.successors.add(part)
    for part in small.predecessors:
        part.successors.remove(small)
        if part is not large:
            part.successors.add(large)
            large.predecessors.add(part)
