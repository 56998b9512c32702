"""Collective ops as graph nodes. The hccl and Horovod stand-ins share them, so both add in the same order."""

from __future__ import annotations

import functools
import zlib
from typing import Any, Callable, Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from npumigrate.simulator import plan
from npumigrate.simulator.graphs import attached
from npumigrate.simulator.locations import user_stack
from npumigrate.simulator.ranks import exchange

REDUCTIONS = {"sum": np.add, "prod": np.multiply, "max": np.maximum, "min": np.minimum}
_HCCL_TYPES = ("int8", "int16", "int32", "int64", "float16", "float32", "bfloat16")


def reduce(tensors: Sequence[Any], reduction: str, members: Sequence[int] | None = None) -> list[Any]:
    combine = functools.partial(functools.reduce, REDUCTIONS[reduction])
    return collective(f"an allreduce ({reduction})", tensors, combine, members)


def broadcast(tensors: Sequence[Any], root: int, members: Sequence[int] | None = None) -> list[Any]:
    if any(isinstance(tensor, tf.Variable) for tensor in tensors):
        plan.record("variables-broadcast")
    return collective(f"a broadcast from rank {root}", tensors, lambda parts: parts[root], members)


def gather(tensor: Any, members: Sequence[int] | None = None, any_length: bool = True) -> Any:
    """Horovod's allgather takes another length from each rank. HCCL's does not."""

    def concatenate(parts: Sequence[Any]) -> Any:
        return np.concatenate([np.atleast_1d(part) for part in parts])

    return collective("an allgather", [tensor], concatenate, members, any_length, grows=True)[0]


def check_for_hccl(values: Sequence[Any]) -> None:
    """Raise for the inputs that HCCL's allreduce refuses."""
    for value in values:
        if value is None or isinstance(value, tf.IndexedSlices):
            continue
        if isinstance(value, tf.Variable) or getattr(getattr(value, "op", None), "type", "") == "VariableV2":
            raise ValueError(f"HCCL's allreduce takes no variable as its direct input: {value.name}")
        dtype = tf.as_dtype(value.dtype).base_dtype if hasattr(value, "dtype") else tf.float32
        if dtype.name not in _HCCL_TYPES:
            raise TypeError(f"HCCL's allreduce takes {', '.join(_HCCL_TYPES)}, not {dtype.name}")


def combine_over_hccl(values: Sequence[Any], average: bool = True, members: Sequence[int] | None = None) -> list[Any]:
    check_for_hccl(values)
    return combine(values, average, members, any_length=False)


def combine(
    values: Sequence[Any], average: bool = True, members: Sequence[int] | None = None, any_length: bool = True
) -> list[Any]:
    """Sum or average gradients: the dense ones in one exchange, the sparse ones gathered. None stays None."""
    count = len(members) if members else exchange.size()
    dense = [value for value in values if value is not None and not isinstance(value, tf.IndexedSlices)]
    sums = iter(reduce(dense, "sum", members) if dense else ())

    def scaled(total: Any) -> Any:
        if not average:
            return total
        return total // count if total.dtype.is_integer else total / count

    def combined(value: Any) -> Any:
        if isinstance(value, tf.IndexedSlices):
            rows = scaled(gather(value.values, members, any_length))
            return tf.IndexedSlices(rows, gather(value.indices, members, any_length), value.dense_shape)
        return None if value is None else scaled(next(sums))

    return [combined(value) for value in values]


def made_dense(gradients: Sequence[Any]) -> list[Any]:
    return [None if gradient is None else tf.convert_to_tensor(gradient) for gradient in gradients]


def average_pairs(gradients_and_variables: Any, dense: bool = False, on_hccl: bool = False) -> list[tuple[Any, Any]]:
    pairs = list(gradients_and_variables)
    gradients = [gradient for gradient, _ in pairs]
    if dense:
        gradients = made_dense(gradients)
    means = combine_over_hccl(gradients) if on_hccl else combine(gradients)
    return list(zip(means, [variable for _, variable in pairs]))


def broadcast_variables(variables: Sequence[Any], root: int) -> Any:
    values = broadcast(variables, root) if variables else []
    return tf.group([tf.assign(variable, value) for variable, value in zip(variables, values)])


def collective(
    kind: str,
    tensors: Sequence[Any],
    merge: Callable[[Sequence[Any]], Any],
    members: Sequence[int] | None = None,
    any_length: bool = False,
    grows: bool = False,
) -> list[Any]:
    """One op that gives, for each tensor, `merge` of its values on all the members."""
    inputs = [tf.convert_to_tensor(tensor) for tensor in tensors]
    group = members or range(exchange.size())
    callers = user_stack()

    def run(*values: Any) -> list[Any]:
        arrays = [np.asarray(value) for value in values]
        what = f"{kind} of {_describe(arrays, any_length)}"
        shares = exchange.share(what, arrays, group, callers[0] if callers else None)
        return [np.array(merge(parts), dtype=parts[0].dtype) for parts in zip(*shares)]

    # Every rank must run them in one order. probes/ordering.py sees to that, except within the body of a loop.
    graph = inputs[0].graph
    latest: dict[Any, list[Any]] = attached(graph, "collectives", {})
    context = graph._get_control_flow_context()
    is_in_a_loop = context is not None and context.GetWhileContext() is not None
    with tf.control_dependencies(latest.get(context, []) if is_in_a_loop else []):
        outputs = tf.py_func(run, inputs, [tensor.dtype.base_dtype for tensor in inputs], name="HcomStandIn")
    latest[context] = [outputs[0].op]
    for output, tensor in zip(outputs, inputs):
        is_longer = grows and tensor.shape.ndims is not None
        output.set_shape([None, *tensor.shape.as_list()[1:]] if is_longer else tensor.shape)
    return list(outputs)


def _describe(arrays: list[Any], any_length: bool) -> str:
    """Return the text that all ranks must agree on. With `any_length`, it leaves out the first dimension."""
    first_axis = 1 if any_length else 0
    shapes = [f"{array.dtype}{list(array.shape[first_axis:])}" for array in arrays]
    if len(shapes) == 1:
        return shapes[0]
    return f"{len(shapes)} tensors (layout {zlib.crc32(' '.join(shapes).encode()):08x})"


class AveragingOptimizer(tf.train.Optimizer):
    """Wraps a `tf.train` optimizer, and averages its gradients over the ranks if `active`."""

    _on_hccl = False

    def __init__(self, optimizer: Any, name: str, active: bool, dense: bool = False) -> None:
        super().__init__(use_locking=False, name=name)
        self._optimizer, self._active, self._dense = optimizer, active, dense

    def compute_gradients(self, *args: Any, **kwargs: Any) -> Any:
        pairs = self._optimizer.compute_gradients(*args, **kwargs)
        return average_pairs(pairs, self._dense, self._on_hccl) if self._active else pairs

    def apply_gradients(self, *args: Any, **kwargs: Any) -> Any:
        return self._optimizer.apply_gradients(*args, **kwargs)

    def get_slot(self, *args: Any, **kwargs: Any) -> Any:
        return self._optimizer.get_slot(*args, **kwargs)

    def get_slot_names(self) -> Any:
        return self._optimizer.get_slot_names()

    def variables(self) -> Any:
        return self._optimizer.variables()
