"""The adapter's first decision: which ops may go to the device at all."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Literal

from npumigrate.verify.placement.graph import PYTHON_OPS, VARIABLE_OPS, Graph, Op
from npumigrate.verify.placement.op_list import OpList

Reason = Literal["python", "custom", "scope", "unlisted", "gray", "resource", "host-work", "option"]

# Input, files and summaries, which are meant for the host.
_HOST_WORK = re.compile(
    r".*Dataset(V\d)?|.*Iterator.*|.*Summary.*|.*Reader(Read.*|V2)?|Save(V2|Slices)?|Restore(V2|Slice)?"
    r"|MergeV2Checkpoints|ShardedFile(name|spec)|ReadFile|WriteFile|MatchingFiles|StringJoin"
)
_COMMON = (
    *("Const", "Identity", "NoOp", "VariableV2", "Assign", "Fill", "Shape", "Reshape", "Transpose", "StridedSlice"),
    *("Add", "AddV2", "AddN", "Sub", "Mul", "RealDiv", "Neg", "Square", "Sqrt", "Sum", "Mean", "L2Loss", "Cast"),
    *("MatMul", "BiasAdd", "BiasAddGrad", "Tile", "BroadcastGradientArgs", "IsVariableInitialized", "Switch"),
)
# TensorFlow 2 builds these where version 1.15 builds an older op, which is the one that the adapter would see.
_IN_VERSION_1 = {
    "BatchMatMulV3": "BatchMatMulV2",
    "CheckNumericsV2": "CheckNumerics",
    "DisableCopyOnRead": "NoOp",
    "MatrixDiagV3": "MatrixDiag",
    "MatrixDiagPartV3": "MatrixDiagPart",
    "MatrixSetDiagV3": "MatrixSetDiag",
    "SegmentSumV2": "SegmentSum",
    "SparseSegmentMeanGradV2": "SparseSegmentMeanGrad",
    "SparseSegmentSumGrad": "UnsortedSegmentSum",
    "SparseSegmentSumGradV2": "UnsortedSegmentSum",
    "StatelessCase": "Case",
    "StatelessRandomGetKeyCounter": "RandomUniform",
    "StatelessRandomNormalV2": "RandomStandardNormal",
    "StatelessRandomUniformV2": "RandomUniform",
    "StatelessTruncatedNormalV2": "TruncatedNormal",
    "ToBool": "Cast",
}


@dataclass(frozen=True)
class Options:
    """The session's options that decide the placement."""

    mixed: bool = False
    # With lazy_recompile, as in mixed mode, every cluster goes to the device.
    lazy_recompile: bool = False
    offloads_input: bool = False
    iterations_per_loop: int = 1
    variables_on_host: bool = False


@dataclass(frozen=True, eq=False)
class Cause:
    """An op that stays on the host for a reason of its own."""

    op: Op
    reason: Reason
    # The op itself, or the op in its function that the device lacks.
    culprit: Op


def plain_types(op_list: OpList | None) -> list[str]:
    """Common op types that may go to the device in both modes, so that the simulator need not find their lines."""
    return [op_type for op_type in _COMMON if not _reason_of_type(op_type, op_list, Options(mixed=True))]


def skips_the_device(graph: Graph) -> bool:
    initialises_iterator = "MakeIterator" in graph.types and not graph.types.isdisjoint(("Iterator", "IteratorV2"))
    return initialises_iterator or "OutfeedDequeueOp" in graph.types


def refused_ops(graph: Graph, op_list: OpList | None, options: Options) -> dict[Op, Cause]:
    """Return the ops that are no candidates for the device, each with the op that is to blame."""
    by_type = {op_type: _reason_of_type(op_type, op_list, options) for op_type in graph.types}
    refused = {}
    for op in graph.ops:
        if op not in graph.needed:
            continue
        reason = _reason(op, by_type[op.type], op_list, options)
        if reason:
            refused[op] = Cause(op, reason, op)
            continue
        for inner in op.body:
            if reason := _reason(inner, _reason_of_type(inner.type, op_list, options), op_list, options):
                refused[op] = Cause(op, reason, inner)
                break
    if options.mixed and refused:
        _add_whole_loops(graph, refused)
    _spread(refused, options)
    return refused


def _reason_of_type(op_type: str, op_list: OpList | None, options: Options) -> Reason | None:
    if op_type in PYTHON_OPS:
        return "python"
    if _HOST_WORK.fullmatch(op_type):
        return "host-work"
    # TensorFlow replaces a SymbolicGradient by the ops of the gradient first.
    if op_list is None or op_type in ("Const", "SymbolicGradient"):
        return None
    is_gray = op_list.is_gray.get(_IN_VERSION_1.get(op_type, op_type), op_list.is_gray.get(op_type))
    if is_gray is None:
        return "unlisted"
    return "gray" if is_gray and options.mixed else None


def _reason(op: Op, of_type: Reason | None, op_list: OpList | None, options: Options) -> Reason | None:
    if "kept_on_host" in op.marks:
        return "scope"
    # The real npu_bridge has ops of its own for these.
    if "stand_in" in op.marks or "function" in op.marks:
        return None
    if "custom" in op.marks and not (op_list and op.type in op_list.is_gray):
        return "custom"
    if options.offloads_input and of_type and _is_offloaded_input(op):
        return None
    if options.variables_on_host and op.type in VARIABLE_OPS:
        return "option"
    if options.mixed and not of_type and _has_other_resource(op):
        return "resource"
    return of_type


def _is_offloaded_input(op: Op) -> bool:
    """Whether it is an initialisable iterator or its `get_next`. One-shot and feedable iterators are not offloaded."""
    iterators = ("Iterator", "IteratorV2")
    if op.type == "IteratorGetNext":
        return any(source.type in iterators for source, _ in op.inputs)
    return op.type in iterators and any(reader.type == "IteratorGetNext" for reader, _ in op.outputs)


def _has_other_resource(op: Op) -> bool:
    """Whether it takes or makes a resource that is not a variable's own handle. Only its first resource counts."""
    for source, kind in op.inputs:
        if kind == "resource":
            return source.type != "VarHandleOp"
    return op.type != "VarHandleOp" and any(kind == "resource" for _, kind in op.outputs)


def _add_whole_loops(graph: Graph, refused: dict[Op, Cause]) -> None:
    """A loop with one host op goes to the host whole, and so do the loops around it."""
    if "LoopCond" not in graph.types:
        return
    causes: dict[str, Cause] = {}
    for op, cause in refused.items():
        for loop in graph.loops.get(op, ()):
            causes.setdefault(loop, cause)
    for op, loops in graph.loops.items():
        if loops[-1] in causes:
            refused.setdefault(op, causes[loops[-1]])


def _spread(refused: dict[Op, Cause], options: Options) -> None:
    """Some tensors cannot pass between the host and the device, so a host op pulls its neighbours to the host."""
    binding = {"ref", "resource", "variant"}
    if options.iterations_per_loop > 1:
        binding.add("string")
    pending = list(refused)
    while pending:
        op = pending.pop()
        neighbours = [
            reader for reader, kind in op.outputs if kind in binding and (kind == "ref" or reader.type != "Assert")
        ]
        neighbours += [
            source
            for source, kind in op.inputs
            if kind in binding and not (kind == "string" and source.type == "IteratorGetNext")
        ]
        for neighbour in neighbours:
            if neighbour not in refused:
                refused[neighbour] = refused[op]
                pending.append(neighbour)
