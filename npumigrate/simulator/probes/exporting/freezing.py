"""Copies the part of a graph that the outputs need, with constants for its variables and without its training ops."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from npumigrate.simulator import plan
from npumigrate.simulator.graphs import building, in_order, upstream
from npumigrate.simulator.probes.exporting.dropout import find_dropouts, handmade_masks
from npumigrate.simulator.probes.exporting.folding import Nodes, constant_value, fold_branches, needed_by, set_op
from npumigrate.simulator.probes.exporting.model import Refusal, short_name
from npumigrate.simulator.probes.exporting.roles import ASSIGNING_OP, RANDOM_OP
from npumigrate.simulator.probes.exporting.seen import keys_in
from npumigrate.simulator.probes.objectives import variable_behind

# Protocol buffers allow no more.
_MOST_BYTES = 2**31 - 1
# These keep nothing from one run to the next.
_HARMLESS_STATE = re.compile(r"TensorArray|Stack|Assert|Print")
# TensorFlow 2 adds these, and TensorFlow 1.15 refuses a graph that has them.
_NEWER_ATTRIBUTES = ("explicit_paddings", "exponential_avg_factor", "grad_a", "grad_b", "grad_x", "grad_y")


def placeholder_names(inputs: list[Any]) -> dict[str, str]:
    """The name of each input's node, by the name of its tensor. Only the result of a pipeline needs a new one."""
    names = {}
    for tensor in inputs:
        if tensor.op.type.startswith("Placeholder"):
            names[tensor.name] = tensor.op.name
        else:
            with building(tensor.graph, ""):
                names[tensor.name] = tensor.graph.unique_name(keys_in(tensor.graph).get(tensor.name, "input"))
    return names


def copy_nodes(outputs: list[Any], inputs: dict[str, str], constants: dict[str, Any]) -> Nodes:
    """`inputs` comes from `placeholder_names`, and `constants` has values for variables and switches."""
    graph = outputs[0].graph
    ops = upstream(outputs, inputs)
    dropouts = {dropout.result: dropout for dropout in find_dropouts(ops)}

    def reference(tensor: Any) -> str:
        return inputs[tensor.name] + ":0" if tensor.name in inputs else str(tensor.name)

    nodes = {new: _placeholder(graph.get_tensor_by_name(old), new) for old, new in inputs.items()}
    for op in in_order(ops):
        node = nodes[op.name] = _plain_copy(op)
        node.input[:] = [*map(reference, op.inputs), *("^" + pivot.name for pivot in _pivots(op))]
        if op.outputs and op.outputs[0].name in constants:
            _set_constant(node, constants[op.outputs[0].name])
        elif op in dropouts:
            set_op(node, "Identity", [reference(dropouts[op].input)], T=_type_of(op.outputs[0]))
        elif op.type in ("PlaceholderWithDefault", "ReadVariableOp", "Print"):
            set_op(node, "Identity", node.input[:1], T=_type_of(op.outputs[0]))
        else:
            _read_constant(op, node)
    for keep, random_op in handmade_masks(ops):
        if (
            random_op in ops
            and not random_op._control_flow_context
            and np.all(constant_value(nodes, reference(keep)) == 1)
        ):
            _draw_zeros(nodes, random_op)
    names = [tensor.op.name for tensor in outputs]
    return fold_branches(needed_by(nodes, names), names)


def graph_def_of(nodes: Nodes, graph: Any) -> Any:
    ops = {op.name: op for op in graph.get_operations()}
    for name, node in nodes.items():
        if name in ops and node.op == ops[name].type and _needs_the_script(ops[name]):
            raise Refusal(
                f"the outputs need {name}, an op of the type {node.op}, which a frozen graph cannot hold. "
                "Name an earlier tensor with --outputs, or a later one with --inputs.",
                ops[name],
            )
    if sum(node.ByteSize() for node in nodes.values()) > _MOST_BYTES:
        raise Refusal("the model is larger than 2 GB, which is the most that a frozen graph can hold")
    graph_def = tf.GraphDef(node=nodes.values(), versions=graph.graph_def_versions)
    for node in graph_def.node:
        node.input[:] = list(map(short_name, node.input))
    _add_functions(graph_def, graph)
    return graph_def


def _needs_the_script(op: Any) -> bool:
    if ASSIGNING_OP.match(op.type) or "PyFunc" in op.type:
        return True
    return op.op_def.is_stateful and not (RANDOM_OP.match(op.type) or _HARMLESS_STATE.match(op.type))


def _type_of(tensor: Any) -> Any:
    return tf.AttrValue(type=tensor.dtype.base_dtype.as_datatype_enum)


def _set_constant(node: Any, value: Any) -> None:
    proto = tf.make_tensor_proto(value)
    set_op(node, "Const", [], dtype=tf.AttrValue(type=proto.dtype), value=tf.AttrValue(tensor=proto))


def _draw_zeros(nodes: Nodes, random_op: Any) -> None:
    """A mask that keeps everything needs no random numbers."""
    node, (shape,), (result,) = nodes[random_op.name], random_op.inputs, random_op.outputs
    zero = nodes[node.name + "/zero"] = tf.NodeDef(name=node.name + "/zero")
    _set_constant(zero, result.dtype.as_numpy_dtype(0))
    set_op(node, "Fill", [node.input[0], zero.name + ":0"], T=_type_of(result), index_type=_type_of(shape))


def _placeholder(tensor: Any, name: str) -> Any:
    attributes = {"dtype": _type_of(tensor), "shape": tf.AttrValue(shape=tensor.shape.as_proto())}
    return tf.NodeDef(name=name, op="Placeholder", attr=attributes)


def _plain_copy(op: Any) -> Any:
    """The op without its device, and without the attributes that tie it to other ops or to the NPU's training."""
    attributes = {name: value for name, value in op.node_def.attr.items() if not name.startswith("_")}
    if plan.current.tf2:
        for known in op.op_def.attr:
            if known.name in _NEWER_ATTRIBUTES and attributes.get(known.name) == known.default_value:
                del attributes[known.name]
    return tf.NodeDef(name=op.name, op=op.type, attr=attributes)


def _pivots(op: Any) -> list[Any]:
    """The control inputs that put an op into its loop or branch. The others run assertions and updates."""
    pivots = [source for source in op.control_inputs if _is_pivot(source)]
    context = op._control_flow_context
    # TensorFlow leaves the pivot out where another control input is in the same loop or branch.
    is_loose = all(tensor.op.type in ("Enter", "RefEnter") for tensor in op.inputs) and "Enter" not in op.type
    if op.control_inputs and not pivots and context and is_loose:
        return [context.GetControlPivot().op]
    return pivots


def _is_pivot(op: Any) -> bool:
    sources = [tensor.op.type for tensor in op.inputs]
    return (op.type == "Identity" and sources == ["Switch"]) or (op.type == "Merge" and "NextIteration" in sources)


def _read_constant(op: Any, node: Any) -> None:
    """If the op takes a reference or a handle to a variable, make it take the value."""
    if op.type in ("RefSwitch", "RefEnter", "RefIdentity"):
        node.op = op.type[len("Ref") :]
    elif op.type in ("Switch", "Enter", "Identity") and op.inputs[0].dtype == tf.resource:
        variable = variable_behind(op.inputs[0])
        if variable is not None:
            node.attr["T"].type = variable.get_attr("dtype").as_datatype_enum
    elif op.type in ("ResourceGather", "ResourceGatherNd") and not op.node_def.attr["batch_dims"].i:
        types = {"Tparams": _type_of(op.outputs[0]), "Tindices": _type_of(op.inputs[1])}
        set_op(node, op.type[len("Resource") :], node.input[:2], **types)
    elif op.type == "VariableShape" and variable_behind(op.inputs[0]) is not None:
        dtype = tf.AttrValue(type=variable_behind(op.inputs[0]).get_attr("dtype").as_datatype_enum)
        set_op(node, "Shape", node.input[:1], T=dtype, out_type=_type_of(op.outputs[0]))


def _add_functions(graph_def: Any, graph: Any) -> None:
    """Copy the functions that the nodes call, such as `swish`. Those of the input pipeline stay behind."""
    if not any(graph._is_function(name) for node in graph_def.node for name in _called_by(node)):
        return
    library = {function.signature.name: function for function in graph.as_graph_def().library.function}
    pending = list(graph_def.node)
    while pending:
        for name in _called_by(pending.pop()):
            if name in library:
                pending += library[name].node_def
                graph_def.library.function.append(library.pop(name))


def _called_by(node: Any) -> list[str]:
    return [node.op, *(value.func.name for value in node.attr.values() if value.HasField("func"))]
