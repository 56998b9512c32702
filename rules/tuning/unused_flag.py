"""Report a flag that finds nothing to apply to, in a script or in the files that it imports.

Without this finding, a run with `--loss-scale` that changes nothing would look as if it had worked. A flag that is
applied already, or that has a finding of its own, is not reported.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from npumigrate.frameworks.datasets import batching_calls
from npumigrate.frameworks.keras.calls import mentions_keras
from npumigrate.frameworks.training import library_trainers, train_ops
from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.semantics.mentions import reads_of

PHASE = Phase.CHECK
EXAMPLE_SETTINGS = Settings(loss_scale="1024")
EXAMPLE = """\
import tensorflow as tf

print(tf.train.list_variables("model.ckpt"))
"""


class _Flag(NamedTuple):
    name: str
    target: str  # completes "no ... is found"
    applies_to: Callable[[Module], bool]


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    flags = list(_given_flags(settings))
    if not flags or module.program.is_surely_imported:
        return
    files = [module, *module.program.imported]
    for flag in flags:
        if not any(flag.applies_to(file) for file in files):
            message = f"{flag.name} changes nothing here: no {flag.target} is found in this file or its imports."
            yield Finding(1, message, advice=True)


def _given_flags(settings: Settings) -> Iterator[_Flag]:
    if settings.loss_scale is not None:
        yield _Flag("--loss-scale", "optimizer", _has_optimizer)
    if settings.npu_ops:
        yield _Flag("--npu-ops", "dropout or GELU for the NPU", _has_npu_op)
    if settings.static_batch:
        yield _Flag("--static-batch", "tf.data batch", lambda file: bool(batching_calls(file)))
    if settings.control_flow_v2:
        yield _Flag("--control-flow-v2", "loop or branch in the graph", _has_control_flow)
    if settings.loop_offload is not None:
        yield _Flag("--loop-offload", "loop that runs a train op by its name", _has_training)
    options = {"--precision": settings.precision, "--profiling": settings.profiling, "--aoe": settings.aoe}
    for name, value in (*options.items(), ("--npu-option", settings.npu_option)):
        if value:
            yield _Flag(name, "session or Estimator", _has_config)


# Most runs have no flag, and start faster without the modules that these functions import.


def _has_optimizer(module: Module) -> bool:
    from .loss_scale.keras import updates_calls

    is_scaled = bool(reads_of(module, "NPULossScaleOptimizer") or module.calls_named("load_model"))
    return bool(is_scaled or train_ops(module) or library_trainers(module) or any(updates_calls(module)))


def _has_npu_op(module: Module) -> bool:
    from ._layer_dropout import dropout_layers
    from ._npu_ops import runs_on_npu
    from .npu_dropout import DROPOUTS
    from .npu_gelu.formulas import tanh_gelus

    if module.calls_to({"npu_bridge.npu_ops.dropout", "npu_bridge.npu_unary_ops.gelu"}):
        return True
    nodes = [*module.calls_to(DROPOUTS), *dropout_layers(module), *(gelu.node for gelu in tanh_gelus(module))]
    return any(runs_on_npu(module, node) for node in nodes)


def _has_control_flow(module: Module) -> bool:
    from .control_flow_v2 import control_flow

    return bool(control_flow(module))


def _has_training(module: Module) -> bool:
    from .device_loop.findings import has_training

    return has_training(module)


def _has_config(module: Module) -> bool:
    from npumigrate.frameworks.configs.entries import npu_entries
    from npumigrate.frameworks.configs.options import run_configs

    from .npu_option.wrapping import opens_sessions

    makes_config = npu_entries(module) or run_configs(module) or reads_of(module, "npu_config_proto")
    return bool(makes_config or opens_sessions(module) or mentions_keras(module))
