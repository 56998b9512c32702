"""Finds values that do not fit the type in which a device computes them. It changes no value.

There are two cases: float32 values beyond fp16 in ops that the precision mode lowers, and uint8 sums, which wrap
around on a CPU and saturate on a device. The probe "rounding" covers matrix and convolution work.
"""

from __future__ import annotations

import functools
import re
from typing import Any, Callable

from npumigrate.simulator import plan
from npumigrate.simulator.graphs import building, is_gradient, on_new_ops
from npumigrate.simulator.locations import made_by_simulator, origin
from npumigrate.simulator.observer import config_of
from npumigrate.simulator.probe import Probe, Run
from npumigrate.simulator.probes.rounding import LARGEST, SMALLEST, is_cube_work, keeps_its_type

_SCOPE = "npumigrate_ranges/"
# Ops that only pass values on. A large value is reported where it is computed with.
_MOVING = re.compile(
    r"Identity|IdentityN|StopGradient|Snapshot|Cast|Reshape|Squeeze|ExpandDims|Transpose|Tile|Fill|BroadcastTo|Pack"
    r"|Unpack|ConcatV2|Split|SplitV|Slice|StridedSlice|Gather(V2|Nd)?|Pad(V2)?|Reverse(V2|Sequence)|ZerosLike|OnesLike"
    r"|(Ref)?(Enter|Exit|Switch|Merge|NextIteration)|Const|Placeholder\w*"
)
# Ops that give one of their inputs. A large bound that is never chosen, as in clip_by_value(x, 0, 1e10), is harmless.
_CHOOSING = re.compile(r"Select(V2)?|Minimum|Maximum|ClipByValue")
# In mixed precision these take the type of the op before them. CANN's own table differs by chip and release.
_FOLLOWING = re.compile(r"Add|AddV2|AddN|BiasAdd|Sub|Mul|Neg|Relu|Relu6|LeakyRelu|MaxPool")
_NOT_ARITHMETIC = re.compile(r".*(PyFunc|Assign|Apply|Scatter|Call$|If$|While$|Case$)")
# Ops that give infinity for zero, each with the position of that input.
_NEEDS_NONZERO = {"Log": 0, "Rsqrt": 0, "Reciprocal": 0, "RealDiv": 1}
_SUMS = ("Add", "AddV2", "AddN", "BiasAdd", "Sub", "Sum", "Cumsum", "SegmentSum", "UnsortedSegmentSum")
_SUMS_IN_PLACE = {"AssignAdd": "Add", "AssignSub": "Sub"}


def create(options: dict[str, Any]) -> Probe:
    """`lowered` has "all" or "following" for each precision mode that lowers more than matrix work."""
    probe = _Ranges(options["lowered"])
    on_new_ops(probe.add_watchers)
    return probe


def is_uint8_sum(op: Any) -> bool:
    if not (op.type in _SUMS or op.type in _SUMS_IN_PLACE):
        return False
    return op.outputs[0].dtype.base_dtype.name == "uint8" and "_without_npu_compile" not in op.node_def.attr


class _Ranges(Probe):
    def __init__(self, lowered: dict[str, str]) -> None:
        self._lowered = lowered
        self._mode: str | None = None
        self._running: frozenset[Any] = frozenset()
        # The ops whose results are in fp16 in mixed precision.
        self._in_fp16: set[Any] = set()
        # By the identity of a tensor: the op that measures it, and the lowered ops that give or take it.
        self._watchers: dict[int, Any] = {}
        self._users: dict[int, list[Any]] = {}
        # Also by tensor: the ops that must not get a zero from it.
        self._dividers: dict[int, list[Any]] = {}
        self._too_large: set[int] = set()
        self._reported_ops: set[Any] = set()
        # TensorFlow holds them weakly.
        self._callbacks: list[Any] = []

    def add_watchers(self, session: Any, ops: list[Any]) -> None:
        # A device reads the mode once for each process.
        self._mode = self._mode or _precision_mode(config_of(session))
        for op in filter(is_uint8_sum, ops):
            self._watch_sum(op)
        for op in self._lowered_ops(ops):
            self._watch_floats(op)

    def _lowered_ops(self, ops: list[Any]) -> list[Any]:
        extent = self._lowered.get(self._mode or "")
        if extent is None:
            return []
        if extent == "following":
            # A gradient passes through matrix work soon enough, where the probe "rounding" measures it.
            ops = [op for op in ops if not is_gradient(op)]
            for op in ops:
                may_follow = any(pattern.fullmatch(op.type) for pattern in (_FOLLOWING, _CHOOSING, _MOVING))
                follows = may_follow and any(tensor.op in self._in_fp16 for tensor in op.inputs)
                if is_cube_work(op) or (follows and not keeps_its_type(op)):
                    self._in_fp16.add(op)
            ops = [op for op in ops if op in self._in_fp16]
        return [op for op in ops if _computes_floats(op)]

    def _watch_floats(self, op: Any) -> None:
        """Each tensor has a watcher of its own, so that feeding it needs nothing from the ops before it."""
        inputs = [] if _CHOOSING.fullmatch(op.type) else op.inputs
        for tensor in filter(_is_float32, inputs):
            # TensorFlow ties an op that reads only a loop's constant to the loop's body, which could close a cycle.
            if tensor.op.type not in ("Enter", "RefEnter"):
                op._add_control_input(self._watcher(tensor, op))
        if op.type in _NEEDS_NONZERO:
            self._dividers.setdefault(id(op.inputs[_NEEDS_NONZERO[op.type]]), []).append(op)
        result = op.outputs[0]
        readers = set(result.consumers())
        watcher = self._watcher(result, op)
        # The readers wait for the watcher, so that the tensor is freed as early as before.
        for reader in readers - {watcher}:
            reader._add_control_input(watcher)

    def _watcher(self, tensor: Any, user: Any) -> Any:
        self._users.setdefault(id(tensor), []).append(user)
        if id(tensor) not in self._watchers:
            with building(user.graph, _SCOPE, beside=user):
                self._watchers[id(tensor)] = self._call(functools.partial(self._measure, tensor), tensor)
        return self._watchers[id(tensor)]

    def _watch_sum(self, op: Any) -> None:
        """Compute the same sum in int64, where it fits."""
        import tensorflow.compat.v1 as tf

        attributes = {name: value for name, value in op.node_def.attr.items() if name != "use_locking"}
        attributes["T"] = tf.AttrValue(type=tf.int64.as_datatype_enum)
        with building(op.graph, _SCOPE, beside=op):
            inputs = [tf.cast(item, tf.int64) if item.dtype.base_dtype == tf.uint8 else item for item in op.inputs]
            wide = op.graph.create_op(_SUMS_IN_PLACE.get(op.type, op.type), inputs, [tf.int64], attrs=attributes)
            op._add_control_input(self._call(functools.partial(self._measure_sum, op), wide.outputs[0]))

    def _call(self, callback: Callable[[Any], None], tensor: Any) -> Any:
        import tensorflow.compat.v1 as tf

        self._callbacks.append(callback)
        return tf.py_func(callback, [tensor], [])

    def before_run(self, run: Run) -> None:
        if run.foreground:
            self._running = run.reach.ops

    def after_run(self, run: Run) -> None:
        """A tensor that is only fetched has no reader that would make its watcher run."""
        if not (run.foreground and self._watchers):
            return
        for name, value in run.values.items():
            tensor = run.session.graph.as_graph_element(name)
            if id(tensor) in self._watchers:
                self._measure(tensor, value)

    def _measure(self, tensor: Any, array: Any) -> None:
        import numpy as np

        sizes = np.abs(array)
        for op in self._dividers.get(id(tensor), ()):
            self._measure_smallest(op, sizes)
        if id(tensor) in self._too_large or not (sizes > LARGEST).any():
            return
        # fp16 has an infinity too.
        largest = float(np.max(sizes, where=np.isfinite(sizes), initial=0))
        user = next((op for op in self._users[id(tensor)] if op in self._running), None)
        if largest <= LARGEST or user is None:
            return
        self._too_large.add(id(tensor))
        if not self._follows_a_large_value(tensor):
            _record("beyond-fp16", user, largest)

    def _measure_smallest(self, op: Any, sizes: Any) -> None:
        import numpy as np

        smallest = float(np.min(sizes, where=sizes > 0, initial=1))
        if smallest < SMALLEST and op in self._running and op not in self._reported_ops:
            self._reported_ops.add(op)
            _record("below-fp16", op, smallest)

    def _follows_a_large_value(self, tensor: Any) -> bool:
        pending = list(tensor.op.inputs)
        seen = set()
        while pending:
            source = pending.pop()
            if id(source) in self._too_large:
                return True
            if id(source) not in seen and _MOVING.fullmatch(source.op.type):
                seen.add(id(source))
                pending += source.op.inputs
        return False

    def _measure_sum(self, op: Any, result: Any) -> None:
        import numpy as np

        lowest, highest = int(np.min(result, initial=0)), int(np.max(result, initial=0))
        if (lowest < 0 or highest > 255) and op in self._running and op not in self._reported_ops:
            self._reported_ops.add(op)
            _record("uint8-overflow", op, highest if highest > 255 else lowest)


def _record(event: str, op: Any, value: float) -> None:
    plan.record(event, op=op.name, type=op.type, where=origin(op), value=value, gradient=is_gradient(op))


def _precision_mode(config: Any) -> str | None:
    for entry in config.graph_options.rewrite_options.custom_optimizers:
        for key in ("precision_mode", "precision_mode_v2"):
            if key in entry.parameter_map and entry.parameter_map[key].s:
                return str(entry.parameter_map[key].s.decode("utf-8", "replace"))
    return None


def _is_float32(tensor: Any) -> bool:
    return bool(tensor.dtype.name == "float32")


def _computes_floats(op: Any) -> bool:
    if not (op.outputs and _is_float32(op.outputs[0])) or _MOVING.fullmatch(op.type) or _NOT_ARITHMETIC.match(op.type):
        return False
    return not (op.op_def.is_stateful or is_cube_work(op) or keeps_its_type(op) or made_by_simulator(op))
