"""Runs channels-first ops, for which a CPU has no kernels, as channels-last ops between two transposes."""

from __future__ import annotations

import inspect
from typing import Any, NamedTuple

from npumigrate.simulator.patching import after_import, wrap

# Other formats, such as NCHW_VECT_C, are the GPU's own, and must still fail.
_CHANNELS_LAST = {b"NCHW": b"NHWC", b"NCDHW": b"NDHWC"}
# A session refuses a graph that has one of these as NCHW, even if it never runs.
_REFUSED_UNUSED = ("DepthToSpace", "SpaceToDepth")
_AXIS_ATTRIBUTES = ("strides", "ksize", "dilations", "explicit_paddings")


class _Layout(NamedTuple):
    """Which of an op's tensors depend on the data format."""

    # The positions of the inputs that are images.
    images: tuple[int, ...]
    # The positions of the inputs that have one number for each axis, such as a shape.
    vectors: tuple[int, ...] = ()
    gives_image: bool = True


def _each(names: str, layout: _Layout) -> dict[str, _Layout]:
    return dict.fromkeys(names.split(), layout)


_OPS = {
    **_each("Conv2D Conv3D DepthwiseConv2dNative BiasAdd DepthToSpace SpaceToDepth", _Layout((0,))),
    **_each("MaxPool MaxPool3D AvgPool AvgPool3D FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", _Layout((0,))),
    **_each("Conv2DBackpropInput Conv3DBackpropInputV2 DepthwiseConv2dNativeBackpropInput", _Layout((2,), (0,))),
    **_each(
        "Conv2DBackpropFilter Conv3DBackpropFilterV2 DepthwiseConv2dNativeBackpropFilter",
        _Layout((0, 2), gives_image=False),
    ),
    **_each("FusedBatchNormGrad FusedBatchNormGradV2 FusedBatchNormGradV3", _Layout((0, 1))),
    **_each("MaxPoolGrad MaxPool3DGrad MaxPoolGradGrad MaxPool3DGradGrad", _Layout((0, 1, 2))),
    **_each("MaxPoolGradV2 MaxPoolGradGradV2", _Layout((0, 1, 2), (3, 4))),
    **_each("AvgPoolGrad AvgPool3DGrad", _Layout((1,), (0,))),
    "MaxPoolV2": _Layout((0,), (1, 2)),
    "BiasAddGrad": _Layout((0,), gives_image=False),
}


def install() -> None:
    after_import("tensorflow.python.framework.ops", lambda module: wrap(module.Graph, "_create_op_internal", _create))


class _Replaced:
    """Shows TensorFlow's wrappers the op that the script asked for, with the outputs of its replacement."""

    def __init__(self, op: Any, inputs: Any, outputs: list[Any], data_format: bytes) -> None:
        self._op, self._data_format = op, data_format
        self.inputs, self.outputs = inputs, outputs

    def get_attr(self, name: str) -> Any:
        return self._data_format if name == "data_format" else self._op.get_attr(name)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._op, name)


def _create(original: Any, graph: Any, op_type: str, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    if op_type not in _OPS:
        return original(graph, op_type, inputs, *args, **kwargs)
    arguments = dict(inspect.signature(original).bind(graph, op_type, inputs, *args, **kwargs).arguments)
    for given_by_position in ("self", "op_type", "inputs"):
        del arguments[given_by_position]
    attributes = arguments.get("attrs") or {}
    data_format = attributes["data_format"].s if "data_format" in attributes else b""
    # A bias is added to tensors of any rank, all under the name NCHW.
    rank = inputs[0].shape.ndims if op_type.startswith("BiasAdd") else len(data_format)
    if data_format not in _CHANNELS_LAST or rank is None or rank < 3:
        return original(graph, op_type, inputs, *args, **kwargs)
    import tensorflow.compat.v1 as tf

    layout = _OPS[op_type]
    to_last = [0, *range(2, rank), 1]
    with graph.as_default(), graph.name_scope(arguments.get("name") or op_type) as scope:
        asked = None
        if op_type not in _REFUSED_UNUSED:
            # This op never runs. It refuses bad arguments with TensorFlow's own message, and knows the static shapes.
            asked = original(graph, op_type, inputs, **{**arguments, "name": "channels_first"})
        moved = list(inputs)
        for position in layout.images:
            moved[position] = tf.transpose(inputs[position], to_last)
        for position in layout.vectors:
            moved[position] = tf.gather(inputs[position], to_last)
        # The op that gives the result has the name that the script expects.
        arguments.update(
            name="channels_last" if layout.gives_image else scope,
            attrs=_moved_attributes(attributes, to_last),
            input_types=None,
        )
        replacement = original(graph, op_type, moved, **arguments)
        outputs = list(replacement.outputs)
        if layout.gives_image:
            outputs[0] = tf.transpose(outputs[0], [0, rank - 1, *range(1, rank - 1)], name=scope)
    if asked:
        outputs[0].set_shape(asked.outputs[0].shape)
    return _Replaced(asked or replacement, inputs, outputs, data_format)


def _moved_attributes(attributes: dict[str, Any], to_last: list[int]) -> dict[str, Any]:
    from tensorflow.core.framework.attr_value_pb2 import AttrValue

    moved = {**attributes, "data_format": AttrValue(s=_CHANNELS_LAST[attributes["data_format"].s])}
    for name in _AXIS_ATTRIBUTES:
        if name in attributes and attributes[name].list.i:
            values = attributes[name].list.i
            width = len(values) // len(to_last)  # Paddings have two numbers for each axis.
            reordered = [value for axis in to_last for value in values[axis * width : (axis + 1) * width]]
            moved[name] = AttrValue(list=AttrValue.ListValue(i=reordered))
    return moved
