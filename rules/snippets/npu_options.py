"""The functions that set NPU options on a config. The rule npu-option puts the options in place of `pass`."""

import tensorflow as tf  # noqa: F401 (the options may use it)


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
