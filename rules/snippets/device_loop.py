"""What --loop-offload writes, to make the NPU train several steps in one call."""

import copy

import tensorflow as tf
from npu_bridge.estimator.npu.npu_hook import SetIterationsVarHook
from npu_bridge.estimator.npu.util import set_iteration_per_loop


def _device_loops(sess, train_op, steps):
    """Return the ops to run for `len(steps)` steps: whole loops on the NPU, and then the rest one by one."""
    length = 1
    for custom_op in sess._config.graph_options.rewrite_options.custom_optimizers:
        if custom_op.name == "NpuOptimizer" and "iterations_per_loop" in custom_op.parameter_map:
            length = custom_op.parameter_map["iterations_per_loop"].i
    if length == 1:
        return [train_op] * len(steps)
    with sess.graph.as_default(), tf.name_scope(None):
        set_iteration_per_loop(sess, getattr(train_op, "op", train_op), length)
    # The NPU repeats only the op of exactly this name, which the first call has made.
    loop_op = sess.graph.get_operation_by_name("IterationOp")
    loops, rest = divmod(len(steps), length)
    return [loop_op] * loops + [train_op] * rest


def _loop_length(estimator, longest, steps, max_steps):
    """Return the longest loop that ends on the last step and on every checkpoint."""
    if steps is None and max_steps is None:
        return 1
    if steps is None:
        steps = max_steps - (estimator.get_variable_value("global_step") if estimator.latest_checkpoint() else 0)
    interval = estimator.config.save_checkpoints_steps or 0
    return max(length for length in range(1, longest + 1) if steps % length == 0 and interval % length == 0)


def _reads_batches_on_device(graph):
    """Return whether all input comes from tf.data. The NPU would repeat a batch that is fed or queued."""
    types = {op.type for op in graph.get_operations()}
    on_host = any(name in ("Placeholder", "OneShotIterator") or name.startswith("QueueDequeue") for name in types)
    return "IteratorGetNext" in types and not on_host


def _loop_on_device(estimator, iterations_per_loop):
    """Make an Estimator train up to this many steps in each call to the NPU, and return it."""

    def train(input_fn, hooks=None, steps=None, max_steps=None, saving_listeners=None):
        # Evaluation, which may run during training, keeps its own options.
        trainer = copy.copy(estimator)
        trainer._session_config = copy.deepcopy(estimator._session_config)
        rewrites = trainer._session_config.graph_options.rewrite_options
        entries = [custom_op for custom_op in rewrites.custom_optimizers if custom_op.name == "NpuOptimizer"]

        def call_model_fn(*args, **kwargs):
            spec = estimator._call_model_fn(*args, **kwargs)
            length = _loop_length(estimator, iterations_per_loop, steps, max_steps)
            if not entries or not _reads_batches_on_device(tf.get_default_graph()):
                tf.logging.warning("The NPU does not loop: that needs its config, and input from tf.data alone.")
                return spec
            if length < iterations_per_loop:
                tf.logging.warning("The NPU trains %d steps a call, to fit the total and the checkpoints.", length)
            if length == 1:
                return spec
            entries[0].parameter_map["iterations_per_loop"].i = length
            entries[0].parameter_map["enable_data_pre_proc"].b = True
            with tf.name_scope(None):
                train_op = tf.group(spec.train_op, name="IterationOp")
            loop_hooks = list(spec.training_hooks) + [SetIterationsVarHook(length)]
            return spec._replace(train_op=train_op, training_hooks=loop_hooks)

        trainer._call_model_fn = call_model_fn
        type(estimator).train(trainer, input_fn, hooks, steps, max_steps, saving_listeners)
        return estimator

    estimator.train = train
    return estimator
