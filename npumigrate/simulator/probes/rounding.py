"""Rounds matrix and convolution work through a 16-bit type, and measures what that loses.

This is a forecast. Other ops are not rounded: the probe "ranges" only measures them. Accumulation is not modelled.
"""

from __future__ import annotations

import functools
import re
from typing import Any

from npumigrate.simulator import plan, stopping
from npumigrate.simulator.graphs import Reach, building, is_gradient, on_new_ops
from npumigrate.simulator.locations import forward, origin
from npumigrate.simulator.probe import Probe, Run
from npumigrate.simulator.probes.objectives import variable_behind

# The ops that an Ascend chip runs on its matrix unit, the Cube.
_CUBE_OP = re.compile(r"(Batch)?MatMul(V\d)?|Einsum|(Conv[23]D|DepthwiseConv2dNative)(Backprop(Input|Filter)(V2)?)?")
_EXEMPTING_ATTRIBUTES = ("_keep_dtype", "_without_npu_compile")
_SCOPE = "npumigrate_rounding/"
_OVERFLOW_CHECK = "overflow_status_reduce_all"
# fp16 turns a smaller magnitude into zero, and a larger one into infinity.
SMALLEST = 2.0**-25
LARGEST = 65519.0
# The totals are also recorded after this step, because the larger gradients of later steps can hide a total loss.
_EARLY_STEPS = 10
# Each run rounds the weights again, which is slow if a script samples thousands of times between its steps.
# Past both limits, no further step is made.
_MOST_OTHER_RUNS = 1000
_MOST_OTHER_VALUES = 10**9


def create(options: dict[str, Any]) -> Probe:
    probe = _Rounding(options["dtype"], options["outputs"])
    on_new_ops(probe.add_rounding)
    return probe


class _Rounding(Probe):
    def __init__(self, dtype: str, rounds_outputs: bool) -> None:
        self._dtype, self._rounds_outputs = dtype, rounds_outputs
        self._training, self._step = False, 0
        # The runs that do not train, and the values that they rounded.
        self._other_runs = self._other_values = 0
        self._sites: dict[Any, dict[str, Any]] = {}
        self._measures: list[tuple[dict[str, Any], float, float, float]] = []
        # TensorFlow holds them weakly, and a script may import a graph after it dropped the first one.
        self._callbacks: list[Any] = []

    def add_rounding(self, session: Any, ops: list[Any]) -> None:
        sites = [(op, self._sites_of(op)) for op in ops if is_cube_work(op)]
        for op, (inputs, output) in sites:
            self._rewire(op, inputs, output)

    def _sites_of(self, op: Any) -> tuple[list[Any], Any]:
        """Return the statistics to update for each input of the op, and for its output.

        An unrolled RNN uses one weight many times. Its early steps matter little, so all uses share their statistics.
        """
        owner = forward(op)
        weight = _weight_of(owner)
        # The other gradient op reads the weight, to pass the gradient on to the layer before.
        is_its_gradient = is_gradient(op) and weight not in map(variable_behind, op.inputs)
        trains = weight.name if weight and is_its_gradient else None

        def site(tensor: Any, slot: int) -> dict[str, Any]:
            gradient = is_gradient(tensor.op) and not re.search("Enter|StackPop", tensor.op.type)
            gradient_name = op.name.rpartition("/")[2] if is_gradient(op) else None
            initial = {
                "tensor": tensor.name,
                "trains": trains if gradient else None,
                "where": origin(op),
                "gradient": gradient,
                "largest": 0.0,
                "step": 0,
                "ran": False,
                "total": 0.0,
                "lost": 0.0,
            }
            return self._sites.setdefault((weight or owner, gradient_name, slot), initial)

        return [site(tensor, slot) for slot, tensor in enumerate(op.inputs)], site(op.outputs[0], -1)

    def _rewire(self, op: Any, input_sites: list[Any], output_site: Any) -> None:
        import tensorflow.compat.v1 as tf

        output = op.outputs[0]
        readers = [
            (reader, slot)
            for reader in set(output.consumers())
            for slot, tensor in enumerate(reader.inputs)
            if tensor is output
        ]
        inputs = [(slot, tensor) for slot, tensor in enumerate(op.inputs) if tensor.dtype.base_dtype.name == "float32"]
        watched = [(input_sites[slot], tensor) for slot, tensor in inputs]
        if self._rounds_outputs:
            watched.append((output_site, output))
        with building(op.graph, _SCOPE, beside=op):
            for slot, tensor in inputs:
                op._update_input(slot, self._rounded(tensor))
            self._callbacks.append(functools.partial(self._measure, [site for site, _ in watched]))
            measuring = tf.py_func(self._callbacks[-1], [tensor for _, tensor in watched], [])
            with tf.control_dependencies([measuring] if self._dtype == "float16" else []):
                result = self._rounded(output) if self._rounds_outputs else tf.identity(output)
            for reader, slot in readers:
                reader._update_input(slot, result)

    def _rounded(self, tensor: Any) -> Any:
        import tensorflow.compat.v1 as tf

        return tf.cast(tf.cast(tensor, self._dtype), tf.float32)

    def _measure(self, sites: list[dict[str, Any]], *arrays: Any) -> None:
        if not self._training:
            self._other_values += sum(array.size for array in arrays)
            return
        for site, array in zip(sites, arrays):
            size = abs(array)
            lost = (size * (size < SMALLEST)).sum()
            self._measures.append((site, float(size.max(initial=0)), float(size.sum()), float(lost)))

    def before_run(self, run: Run) -> None:
        if not run.training:
            self._other_runs += 1
        elif run.step > 1 and self._other_runs > _MOST_OTHER_RUNS and self._other_values > _MOST_OTHER_VALUES:
            plan.record("rounding-cut-short")
            stopping.exit_script()
        if run.foreground:
            self._training, self._step = run.training, run.step
        run.wanted += _overflow_checks(run.reach)

    def after_run(self, run: Run) -> None:
        if not run.training:
            return
        skipped = not all(run.values[check.name] for check in _overflow_checks(run.reach))
        if skipped:
            plan.record("skipped-step", step=run.step)
        self._tally(run.step, skipped)
        if run.step == _EARLY_STEPS:
            self._record_totals(run.step)

    def _tally(self, step: int, skipped: bool) -> None:
        measures, self._measures = self._measures, []
        for site, largest, total, lost in measures:
            # Gradients are expected to overflow in a step that the loss scale skips.
            # A value that is infinite already comes from an earlier overflow, which has its own record.
            if not (skipped and site["gradient"]) and total < float("inf"):
                if largest > LARGEST >= site["largest"]:
                    site["step"] = step
                    plan.record("overflow", **{**site, "largest": largest})
                site.update(
                    ran=True,
                    largest=max(largest, site["largest"]),
                    total=site["total"] + total,
                    lost=site["lost"] + lost,
                )

    def finish(self) -> None:
        self._tally(self._step, False)  # Count the last step too, if it raised an error at a NaN.
        self._record_totals(None)

    def _record_totals(self, until_step: int | None) -> None:
        plan.record("rounding", sites=list(self._sites.values()), until_step=until_step)


def _weight_of(op: Any) -> Any:
    """Return the first variable that the op reads, or None."""
    for tensor in op.inputs:
        variable = variable_behind(tensor)
        if variable is not None:
            return variable
    return None


def is_cube_work(op: Any) -> bool:
    return bool(_CUBE_OP.fullmatch(op.type)) and op.outputs[0].dtype.name == "float32" and not keeps_its_type(op)


def keeps_its_type(op: Any) -> bool:
    attributes = forward(op).node_def.attr
    return any(name in attributes for name in _EXEMPTING_ATTRIBUTES)


@functools.lru_cache(maxsize=64)
def _overflow_checks(reach: Reach) -> list[Any]:
    return [op.outputs[0] for op in reach.ops if _OVERFLOW_CHECK in op.name and op.graph.is_fetchable(op)]
