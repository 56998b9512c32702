"""NPUEstimator, which is not a drop-in replacement for Estimator."""

from __future__ import annotations

import copy
import dataclasses
import inspect
import tempfile
from typing import Any

import tensorflow.compat.v1 as tf

from npumigrate.simulator.ranks import groups

from ..._shared import require_job_id
from .npu_config import NPURunConfig
from .npu_hook import NPUBroadcastGlobalVariablesHook, SetIterationsVarHook

# Listing the passes leaves remapping out, although the switch is never set.
_GRAPPLER_PASSES = (
    "pruning",
    "function",
    "constfold",
    "shape",
    "arithmetic",
    "loop",
    "dependency",
    "layout",
    "memory",
)
_NOT_WRITTEN = ("distribute", "horovod_mode", "experimental_config", "enable_reduce_precision")
_WRITTEN_AS_TEXT = ("graph_memory_max_size", "variable_memory_max_size", "aoe_mode")


class NPUEstimatorSpec(tf.estimator.EstimatorSpec):
    def __new__(
        cls,
        mode: str,
        predictions: Any = None,
        loss: Any = None,
        train_op: Any = None,
        eval_metric_ops: Any = None,
        export_outputs: Any = None,
        training_chief_hooks: Any = None,
        training_hooks: Any = None,
        scaffold: Any = None,
        evaluation_hooks: Any = None,
        prediction_hooks: Any = None,
        host_call: Any = None,
    ) -> Any:
        """`host_call` writes summaries from the host, which changes no result. It is not run."""
        return tf.estimator.EstimatorSpec(
            mode,
            predictions,
            loss,
            train_op,
            eval_metric_ops,
            export_outputs,
            training_chief_hooks,
            training_hooks,
            scaffold,
            evaluation_hooks,
            prediction_hooks,
        )


class NPUEstimator(tf.estimator.Estimator):
    def __init__(
        self,
        model_fn: Any = None,
        model_dir: str | None = None,
        config: Any = None,
        params: Any = None,
        job_start_file: str = "",
        warm_start_from: Any = None,
    ) -> None:
        if not isinstance(config, NPURunConfig):
            raise ValueError("config must be an NPURunConfig")
        require_job_id()
        config = copy.copy(config)
        config._session_config = _with_new_entry(config.session_config or tf.ConfigProto(), config)
        model_dir = model_dir or config.model_dir or tempfile.mkdtemp(prefix="model_dir_", dir=".")
        super().__init__(
            _with_npu_hooks(model_fn, config.iterations_per_loop), model_dir, config, params, warm_start_from
        )


def _with_npu_hooks(model_fn: Any, iterations_per_loop: int) -> Any:
    def npu_model_fn(features: Any, labels: Any, mode: str, params: Any, config: Any) -> Any:
        groups.started = True
        offered = {"labels": labels, "mode": mode, "params": params, "config": config}
        taken = inspect.signature(model_fn).parameters
        spec = model_fn(features=features, **{name: offered[name] for name in offered if name in taken})
        if mode != tf.estimator.ModeKeys.TRAIN:
            return spec
        hooks = [*spec.training_hooks, NPUBroadcastGlobalVariablesHook(0)]
        if iterations_per_loop > 1:
            hooks.append(SetIterationsVarHook(iterations_per_loop))
            spec = spec._replace(train_op=tf.group(spec.train_op, name="IterationOp"))
        return spec._replace(training_hooks=hooks)

    return npu_model_fn


def _with_new_entry(session_config: Any, config: NPURunConfig) -> Any:
    """Adds an entry even where there is one, so a prepared or reused config ends up with two."""
    rewrites = session_config.graph_options.rewrite_options
    rewrites.optimizers.extend(_GRAPPLER_PASSES)
    options = rewrites.custom_optimizers.add(name="NpuOptimizer").parameter_map
    for key, value in _options(config).items():
        if isinstance(value, str) or key in _WRITTEN_AS_TEXT:
            options[key].s = str(value).encode()
        elif isinstance(value, bool):
            options[key].b = value
        else:
            options[key].i = value
    return session_config


def _options(config: NPURunConfig) -> dict[str, Any]:
    options: dict[str, Any] = {"use_off_line": True}
    for name, value in config._npu_arguments.items():
        if dataclasses.is_dataclass(value):
            options.update(vars(value))
        else:
            options[name] = value
    options["profiling_mode"] = options.pop("enable_profiling", None)
    return {key: value for key, value in options.items() if value is not None and key not in _NOT_WRITTEN}
