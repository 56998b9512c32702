"""What the `estimator` rule writes. npu_run_config_init would replace an Estimator's default session config."""

import tensorflow as tf


def _with_session_defaults(run_config=None):
    """Keep the one Grappler pass that an Estimator makes by default: a second one changes the rounding."""
    run_config = run_config or tf.estimator.RunConfig()
    if run_config.session_config is None:
        run_config = run_config.replace(session_config=tf.ConfigProto())
        rewrites = run_config.session_config.graph_options.rewrite_options
        rewrites.meta_optimizer_iterations = rewrites.ONE
    return run_config
