"""Places one graph, and works out what each op that stays on the host does to it."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from npumigrate.verify.placement.candidates import Cause, Options, refused_ops, skips_the_device
from npumigrate.verify.placement.clusters import find_clusters, kept_in_full_offload
from npumigrate.verify.placement.graph import VARIABLE_OPS, Graph, Op, after, before
from npumigrate.verify.placement.op_list import OpList

# From worst to best.
Effect = Literal["ref-crosses", "ref-on-host", "variable-on-host", "model-on-host", "crossing", "harmless"]
Outcome = Literal["error", "host", "split", "device"]
_ERRORS = ("ref-crosses", "ref-on-host")
_CHECKPOINT_OPS = ("Save", "SaveV2", "SaveSlices", "Restore", "RestoreV2", "RestoreSlice")


@dataclass(frozen=True)
class HostOp:
    cause: Cause
    effect: Effect
    # The variables that the effect is about.
    variables: list[Op] = field(default_factory=list)
    # The other ops that it pulls to the host by their edges, or by their loop.
    pulled: list[Op] = field(default_factory=list)
    # True if an update depends on it.
    feeds_update: bool = False
    # True if it is in a version 1 loop whose other ops may go to the device.
    cuts_loop: bool = False
    # True if the error follows however the adapter forms its clusters.
    is_certain: bool = False


@dataclass(frozen=True)
class Placement:
    outcome: Outcome
    host_ops: list[HostOp] = field(default_factory=list)


def place(graph: Graph, op_list: OpList | None, options: Options) -> Placement:
    if skips_the_device(graph):
        return Placement("host")
    refused = refused_ops(graph, op_list, options)
    if not refused:
        return Placement("device")
    groups: dict[Cause, list[Op]] = defaultdict(list)
    for op, cause in refused.items():
        groups[cause].append(op)
    if len(refused) < len(graph.ops) and _only_at_the_edges(graph, refused):
        feeding = before(graph.updates)
        return Placement("device", [HostOp(cause, "harmless", feeds_update=cause.op in feeding) for cause in groups])
    split = _Split(graph, refused, options)
    host_ops = [split.judge(cause, ops) for cause, ops in groups.items()]
    effects = {host_op.effect for host_op in host_ops}
    if not effects.isdisjoint(_ERRORS):
        return Placement("error", host_ops)
    if not split.on_device or (graph.model and split.on_device.isdisjoint(graph.model)):
        return Placement("host", host_ops)
    return Placement("device" if effects == {"harmless"} else "split", host_ops)


def _only_at_the_edges(graph: Graph, refused: dict[Op, Cause]) -> bool:
    """Whether each host op only starts or ends the graph, as input, summaries and savers do."""
    if not graph.updates and not graph.types.isdisjoint(_CHECKPOINT_OPS):
        return True
    if any(op.type in VARIABLE_OPS for op in refused):
        return False
    fed_by_device = [op for op in refused if any(source not in refused for source, _ in op.inputs)]
    return refused.keys() >= after(fed_by_device) and graph.model.isdisjoint(refused)


class _Split:
    """A graph whose host ops are not only at its edges."""

    def __init__(self, graph: Graph, refused: dict[Op, Cause], options: Options) -> None:
        self._graph, self._options = graph, options
        clusters = find_clusters(graph, refused)
        if options.mixed or options.lazy_recompile:
            self._cluster_of = {op: number for number, cluster in enumerate(clusters) for op in cluster}
        else:
            self._cluster_of = dict.fromkeys(kept_in_full_offload(clusters), 0)
        self.on_device = set(self._cluster_of)
        self._feeding = before(graph.updates)
        # A cluster with neither variables nor model work may fall to the host at no great cost.
        variables = [op for op in graph.ops if op.type in VARIABLE_OPS and op not in refused]
        important = graph.model.union(variables)
        members = [op for cluster in clusters if not important.isdisjoint(cluster) for op in cluster]
        # The model's cluster can also lose to a larger one that only feeds it or reads its results.
        if not self.on_device.issuperset(members):
            members += self.on_device
        self._between = after(members) & before(members)
        self._torn = [] if options.mixed else [variable for variable in variables if self._is_torn(variable, "ref")]
        self._dropped = [
            variable
            for variable in variables
            if not options.mixed and (variable not in self.on_device or self._is_torn(variable, "resource"))
        ]
        self._drops_model = any(op not in self.on_device and op not in refused for op in graph.model)

    def _is_torn(self, variable: Op, kind: str) -> bool:
        """Whether the variable and an op that holds it by such an edge are not in the same place."""
        place = self._cluster_of.get(variable)
        return any(self._cluster_of.get(holder) != place for holder in _holders(variable, kind))

    def judge(self, cause: Cause, ops: list[Op]) -> HostOp:
        effect, variables = self._effect(cause, ops)
        return HostOp(
            cause,
            effect,
            variables,
            pulled=[op for op in ops if op is not cause.op],
            feeds_update=cause.op in self._feeding,
            cuts_loop=not self._options.mixed and "LoopCond" in self._graph.types and cause.op in self._graph.loops,
            is_certain=effect == "ref-crosses" and cause.reason == "python" and self._separates_an_update(cause.op),
        )

    def _effect(self, cause: Cause, ops: list[Op]) -> tuple[Effect, list[Op]]:
        options = self._options
        variables = [op for op in ops if op.type in VARIABLE_OPS]
        if cause.reason == "option" or (options.variables_on_host and variables):
            return "harmless", []
        held = [variable for variable in variables if _holders(variable, "ref") or _holders(variable, "resource")]
        if held and options.mixed and self.on_device:
            return "ref-on-host", held
        # A variable that the user keeps on the host is there in every run.
        if moved := [variable for variable in variables if "kept_on_host" not in variable.marks]:
            return "variable-on-host", moved
        is_model_work = not self._graph.model.isdisjoint(ops)
        cuts = not self._between.isdisjoint(ops)
        if cuts and self._torn:
            return "ref-crosses", self._torn
        if cuts and self._dropped:
            return "variable-on-host", self._dropped
        if cuts and self._drops_model:
            return "model-on-host", []
        return ("crossing" if is_model_work else "harmless"), []

    def _separates_an_update(self, op: Op) -> bool:
        """Whether the op lies between a variable and its update, so that no cluster can hold both."""
        earlier, later = before([op]), after([op])
        # TensorFlow may first remove a branch whose condition is a constant.
        if any(source.type == "Switch" and len(source.inputs) < 2 and "fed" not in source.marks for source in earlier):
            return False
        return any(variable in earlier and not later.isdisjoint(_holders(variable, "ref")) for variable in self._torn)


def _holders(variable: Op, kind: str) -> list[Op]:
    """The ops that get the variable itself by edges of this kind, also through a branch or into a loop."""
    holders = [op for op, edge in variable.outputs if edge == kind]
    # The list grows while it is read.
    for holder in holders:
        holders += [op for op, edge in holder.outputs if edge == kind and op not in holders]
    return holders
