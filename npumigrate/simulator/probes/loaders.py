"""Makes the input pipelines of TensorFlow and Keras deliver the same batches in every run."""

from __future__ import annotations

import inspect
import random
from typing import Any, Iterator

from npumigrate.simulator.patching import KERAS_PACKAGES, after_import, resolve, wrap

# The inputs of dataset ops that allow work out of order, each with the value that forbids it.
_SERIAL_INPUTS = {"num_parallel_calls": 1, "num_parallel_batches": 1, "sloppy": False}


def install() -> None:
    after_import("tensorflow.python.ops.data_flow_ops", _fill_shuffle_queues)
    after_import("tensorflow.python.training.queue_runner_impl", _single_queue_threads)
    after_import("tensorflow.python.data.ops.dataset_ops", _serial_datasets)
    after_import(
        "tensorflow.python.framework.ops", lambda module: wrap(module.Graph, "_create_op_internal", _serial_op)
    )
    for keras in KERAS_PACKAGES:
        after_import(keras + ".utils.data_utils", _enqueuers_without_workers)


def _fill_shuffle_queues(module: Any) -> None:
    """Let a shuffling queue dequeue only when it is full, because its order depends on how full it is."""

    def around(original: Any, queue: Any, capacity: Any, min_after_dequeue: Any, *args: Any, **kwargs: Any) -> None:
        bounded = isinstance(capacity, int) and capacity > 0
        original(queue, capacity, capacity - 1 if bounded else min_after_dequeue, *args, **kwargs)

    wrap(module.RandomShuffleQueue, "__init__", around)


def _single_queue_threads(module: Any) -> None:
    def around(original: Any, runner: Any, *args: Any, **kwargs: Any) -> Any:
        runner._enqueue_ops = runner._enqueue_ops[:1]
        return original(runner, *args, **kwargs)

    wrap(module.QueueRunner, "create_threads", around)


def _serial_datasets(module: Any) -> None:
    """Compute each element when it is asked for. A thread that works ahead shares random generators with the rest."""
    for method in ("map", "interleave", "map_with_legacy_function"):
        for owner in (module.DatasetV1, module.DatasetV2):
            if method in vars(owner):
                wrap(owner, method, _without_parallel_calls)
    wrap(module.DatasetV2, "prefetch", _without_buffer)
    # TensorFlow's own rewrites of a pipeline add threads too. Versions 1 and 2 choose them in different places.
    if resolve(module, "Options._static_optimizations"):
        module.Options._static_optimizations = lambda options: []
    if resolve(module, "DatasetV2._apply_debug_options"):
        wrap(module.DatasetV2, "_apply_debug_options", _without_rewrites)


def _without_parallel_calls(original: Any, *args: Any, **kwargs: Any) -> Any:
    call = inspect.signature(original).bind(*args, **kwargs)
    for name in ("num_parallel_calls", "deterministic"):
        if name in call.arguments:
            call.arguments[name] = None
    return original(*call.args, **call.kwargs)


def _without_buffer(original: Any, dataset: Any, buffer_size: Any, *args: Any, **kwargs: Any) -> Any:
    return original(dataset, 0, *args, **kwargs)


def _without_rewrites(original: Any, dataset: Any) -> Any:
    import tensorflow.compat.v1 as tf

    options = tf.data.Options()
    options.deterministic = True
    options.autotune.enabled = False
    options.experimental_optimization.apply_default_optimizations = False
    return original(dataset.with_options(options))


def _serial_op(original: Any, graph: Any, op_type: str, inputs: Any, *args: Any, **kwargs: Any) -> Any:
    """Wrap the creation of an op, for fused datasets such as `map_and_batch` and `parallel_interleave`."""
    if "Dataset" not in op_type:
        return original(graph, op_type, inputs, *args, **kwargs)
    import tensorflow.compat.v1 as tf

    given = inspect.signature(original).bind(graph, op_type, inputs, *args, **kwargs).arguments
    op_def, attributes = given.get("op_def"), given.get("attrs") or {}
    if "deterministic" in attributes:  # TensorFlow 2 has this in place of the input "sloppy".
        attributes["deterministic"].s = b"true"
    parameters = op_def.input_arg if op_def else ()
    inputs = list(inputs)
    # Count from the end, because a list of captured tensors comes before these inputs.
    for position, parameter in enumerate(reversed(parameters), 1):
        if parameter.name in _SERIAL_INPUTS:
            with graph.as_default():
                value = _SERIAL_INPUTS[parameter.name]
                inputs[-position] = tf.constant(value, inputs[-position].dtype, name="npumigrate_serial")
    return original(graph, op_type, inputs, *args, **kwargs)


def _enqueuers_without_workers(module: Any) -> None:
    """Let Keras take each batch from a generator or a Sequence on the calling thread."""
    for name, batches in (("OrderedEnqueuer", _sequence_batches), ("GeneratorEnqueuer", _generator_batches)):
        enqueuer = getattr(module, name, None)
        if enqueuer:
            enqueuer.get = batches
            enqueuer.start = enqueuer.stop = enqueuer.join_end_of_epoch = lambda *args, **kwargs: None
            enqueuer.is_running = lambda self: True


def _sequence_batches(enqueuer: Any) -> Iterator[Any]:
    while True:
        indices = list(range(len(enqueuer.sequence)))
        if not indices:
            return
        if enqueuer.shuffle:
            random.shuffle(indices)
        for index in indices:
            yield enqueuer.sequence[index]
        enqueuer.sequence.on_epoch_end()


def _generator_batches(enqueuer: Any) -> Iterator[Any]:
    # Keras before 2.2.3 has the second name.
    generator = enqueuer.sequence if hasattr(enqueuer, "sequence") else enqueuer._generator
    while True:
        try:
            yield next(generator)
        except StopIteration:
            return
