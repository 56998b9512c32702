"""The functions that set NPU options on a config. The rule npu-option puts the options in place of `pass`."""

import tensorflow as tf  # noqa: F401 (the options may use it)
from npu_bridge.npu_init import DynamicInputConfig


def _with_npu_run_options(run_config):
    """Set the NPU options on an Estimator's config, and return it."""
    for custom_op in run_config.session_config.graph_options.rewrite_options.custom_optimizers:
        if custom_op.name == "NpuOptimizer":
            pass
    return run_config


def _with_npu_options(config):
    """Set the NPU options on a session config, and return it."""
    for custom_op in config.graph_options.rewrite_options.custom_optimizers:
        if custom_op.name == "NpuOptimizer":
            pass
    return config


def _hybrid_mode_if_required():
    """Return the fourth argument of DynamicInputConfig, which new adapters require and old ones refuse."""
    is_required = "compile_hybrid_mode" in DynamicInputConfig.__init__.__code__.co_varnames
    return {"compile_hybrid_mode": 0} if is_required else {}
