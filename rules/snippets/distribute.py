"""Runs a script that was written for one device as one process, or rank, on each of several devices.

All ranks run the same code and see the same results, so they take the same branches and run the same graphs. They
differ only in the samples that they train on. Nothing here has any effect unless RANK_SIZE is above 1.
"""

import atexit
import errno
import functools
import importlib
import os
import pickle
import random
import struct
import sys
import threading
import zlib

import numpy as np
import tensorflow as tf
from npu_bridge.npu_init import (
    NPULossScaleOptimizer,
    close_session,
    get_npu_rank_id,
    hccl_ops,
    init_resource,
    npu_allreduce,
    shutdown_resource,
)

# The job


class _Job(object):
    size = 1
    rank = None  # known once HCCL has started
    session = None  # carries Python values between the ranks
    thread = None  # only this thread talks to the other ranks
    is_alone = False  # True in code that the other ranks do not run
    is_training_input = False  # True while an Estimator builds its training input
    averages = False
    seeds = 0
    keras = ()
    patched = ()
    warned = ()


def init_ranks(standalone_keras=False):
    """Join the job. HCCL starts with the config of the first session, because the first one sets the global options."""
    _Job.size = int(os.environ.get("RANK_SIZE") or os.environ.get("CM_WORKER_SIZE") or 1)
    if _Job.size == 1:
        return
    os.environ.setdefault("JOB_ID", "0")
    _Job.thread = threading.current_thread()
    _Job.keras = [tf.keras, importlib.import_module("keras")] if standalone_keras else _Job.keras or [tf.keras]
    _patch(tf.Session.__base__, "__init__", _open_session)
    _patch(_estimator_class(), "__init__", _build_estimator)
    _patch(_estimator_class(), "_get_features_and_labels_from_input_fn", _build_input)
    _patch(_estimator_class(), "_get_iterator_from_input_fn", _build_input)  # under a strategy
    _patch(tf.train.SecondOrStepTimer, "should_trigger_for_step", _ask_timer)


def _estimator_class():
    """The base class of all Estimators."""
    return importlib.import_module("tensorflow_estimator.python.estimator.estimator").Estimator


def _patch(owner, name, around):
    """Send the calls of a function or method through `around(original, ...)`."""
    if (owner, name, around.__name__) in _Job.patched:
        return
    _Job.patched += ((owner, name, around.__name__),)
    original = getattr(owner, name)

    @functools.wraps(original)
    def patched(*args, **kwargs):
        return around(original, *args, **kwargs)

    setattr(owner, name, patched)


def _open_session(original, session, target="", graph=None, config=None):
    _start_hccl(config)
    original(session, target, graph, config)


def _start_hccl(config=None):
    if _Job.session is not None or not _is_together():
        return
    if config is not None:
        config = type(config).FromString(config.SerializeToString())  # init_resource changes it
    with tf.Graph().as_default():
        _Job.session, shutdown = _alone(init_resource, config)
    _Job.rank = get_npu_rank_id()
    atexit.register(close_session, _Job.session)
    atexit.register(_alone, shutdown_resource, _Job.session, shutdown)


def _build_estimator(original, estimator, *args, **kwargs):
    """Use rank 0's folder. Without a model_dir, each rank would look for checkpoints in a temporary one of its own."""
    original(estimator, *args, **kwargs)
    if _is_together():
        _start_hccl(estimator._session_config)
        estimator._model_dir = _from_first_rank("an Estimator", estimator.model_dir)
        estimator._config = estimator._config.replace(model_dir=estimator.model_dir)


def _build_input(original, estimator, input_fn, mode, *args, **kwargs):
    _Job.is_training_input = mode == tf.estimator.ModeKeys.TRAIN
    try:
        return original(estimator, input_fn, mode, *args, **kwargs)
    finally:
        _Job.is_training_input = False


def _ask_timer(original, timer, step):
    """Hooks that go by the clock follow rank 0's, so that they fetch the same tensors on all ranks."""
    is_due = original(timer, step)
    if timer._every_secs is not None and _is_together():
        return _from_first_rank("a timer", is_due)
    return is_due


def _rank():
    if _Job.rank is not None:
        return _Job.rank
    if "RANK_ID" not in os.environ:  # a job without a rank table
        _start_hccl()
        return _Job.rank
    return int(os.environ["RANK_ID"].split("-")[-1])


def _is_together():
    """Whether the other ranks run this code too."""
    return threading.current_thread() is _Job.thread and not _Job.is_alone


def _alone(function, *args, **kwargs):
    """Call a function whose session runs do not involve the other ranks."""
    if not _is_together():
        return function(*args, **kwargs)
    _Job.is_alone = True
    try:
        return function(*args, **kwargs)
    finally:
        _Job.is_alone = False


def _cache_on(graph, name):
    if not hasattr(graph, name):
        setattr(graph, name, {})
    return getattr(graph, name)


def _warn(message):
    if message not in _Job.warned:
        _Job.warned += (message,)
        sys.stderr.write("npumigrate: " + message + "\n")


# Python values between the ranks


def _from_first_rank(what, value):
    return _exchange(what, value, gather=False)[0]


def _from_all_ranks(what, value):
    return _exchange(what, value, gather=True)


def _exchange(what, value, gather):
    """Return a list of each rank's value, or of rank 0's alone. `what` must be the same on all ranks."""
    _start_hccl()
    data = pickle.dumps((what, value if gather or _Job.rank == 0 else None), 2)
    message = struct.pack("<q", len(data)) + data
    # The device compiles a graph for each size, so there are only a few. Most messages fit the first.
    size = 1024
    parts = _send(message, size, gather=True)
    lengths = [8 + struct.unpack("<q", part[:8])[0] for part in parts]
    if max(lengths) > size:
        while size < max(lengths):
            size *= 4
        parts = _send(message, size, gather)
    received = [pickle.loads(part[8:length]) for part, length in zip(parts, lengths)]
    for rank, (theirs, _) in enumerate(received):
        if theirs != what:
            raise RuntimeError(
                "The ranks took different branches: rank {} is at {}, and rank {} at {}. "
                "Look for a condition on the clock or on a file.".format(_Job.rank, what, rank, theirs)
            )
    return [item for _, item in received] if gather else [received[0][1]]


def _send(message, size, gather):
    graph = _Job.session.graph
    ops = _cache_on(graph, "rank_messages")
    if (size, gather) not in ops:
        with graph.as_default():
            given = tf.placeholder(tf.int32, [size // 4])
            result = hccl_ops.allgather(given, _Job.size) if gather else hccl_ops.broadcast([given], 0)[0]
        ops[size, gather] = given, result
    given, result = ops[size, gather]
    words = np.frombuffer(message[:size].ljust(size, b"\0"), np.int32)
    return [part.tobytes() for part in _alone(_Job.session.run, result, {given: words}).reshape(-1, size // 4)]


# What a run does


class _Run(object):
    """The ops that some fetches need, given some feeds."""

    def __init__(self, fetches, fed):
        asked = [getattr(fetch, "op", fetch) for fetch in fetches if fetch not in fed]
        pending = list(asked)
        self.ops, self.fed = set(), set()
        while pending:
            op = pending.pop()
            if op not in self.ops:
                self.ops.add(op)
                self.fed.update(tensor for tensor in op.inputs if tensor in fed)
                pending += [tensor.op for tensor in op.inputs if tensor not in fed] + list(op.control_inputs)
        self.averages = any("AverageOverRanks" in op.name for op in self.ops)
        self.trains = self.averages or _updates_weights(self.ops)
        readers = [op for op in self.ops if op.type.startswith(("IteratorGetNext", "QueueDequeue", "ReaderRead"))]
        self.inputs = [tensor for op in sorted(readers, key=lambda op: op.name) for tensor in op.outputs]
        # Keras asks this for a set of variables, whose order differs between the ranks.
        self.lists_unset_variables = any(op.type in ("IsVariableInitialized", "VarIsInitializedOp") for op in asked)
        self.broadcast = None


def _updates_weights(ops):
    """Whether ops use an optimizer's kernel, or assign to a weight after computing gradients, as BERT's do."""
    if any(op.type.startswith(("Apply", "ResourceApply", "SparseApply", "ResourceSparseApply")) for op in ops):
        return True
    assigned = [op.inputs[0].op for op in ops if op.type.startswith("Assign")]
    if not assigned or not any("gradients" in op.name for op in ops):
        return False
    weights = assigned[0].graph.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES)
    return not {weight.op for weight in weights}.isdisjoint(assigned) and not any(w.initializer in ops for w in weights)


def _run_of(graph, fetches, feeds):
    runs = _cache_on(graph, "rank_runs")
    key = tuple(fetches), frozenset(feeds)
    if key not in runs:
        runs[key] = _Run(*key)
    return runs[key]


def _flattened(graph, fetches, feed_dict):
    """Return a list of tensors and ops, the feeds by tensor, and a function that nests results like `fetches`."""
    with graph.as_default():
        mapper = importlib.import_module("tensorflow.python.client.session")._FetchMapper.for_fetch(fetches)
    feeds = {}
    for key, value in (
        importlib.import_module("tensorflow.python.util.nest").flatten_dict_items(feed_dict or {}).items()
    ):
        if isinstance(key, tf.SparseTensor):
            feeds.update(zip((key.indices, key.values, key.dense_shape), value))
        else:
            feeds[graph.as_graph_element(key)] = value
    return mapper.unique_fetches(), feeds, mapper.build_results


# Broadcast


def broadcast_initial_state():
    """Give all ranks the same random seeds, and rank 0's variables whenever those are initialised or restored."""
    if _Job.size > 1:
        _patch(random, "seed", _seed)
        _patch(np.random, "seed", _seed)
        random.seed()
        np.random.seed()
        _patch(tf.Session.__base__, "run", _run_and_broadcast)


def _seed(original, *args, **kwargs):
    """A call without a seed, such as the one in TensorFlow's MNIST reader, takes the job's next seed."""
    if any(value is not None for value in args + tuple(kwargs.values())):
        return original(*args, **kwargs)
    _Job.seeds += 1
    return original(zlib.crc32("{} {}".format(os.environ["JOB_ID"], _Job.seeds).encode()) & 0xFFFFFFFF)


def _run_and_broadcast(original, session, fetches, feed_dict=None, options=None, run_metadata=None):
    results = original(session, fetches, feed_dict, options, run_metadata)
    if _is_together():
        flat, feeds, _ = _flattened(session.graph, fetches, feed_dict)
        run = _run_of(session.graph, flat, feeds)
        if run.broadcast is None:
            run.broadcast = _broadcast_ops(session.graph, _variables_set_by(run, session.graph))
        if run.broadcast:
            _alone(original, session, run.broadcast)
    return results


def _variables_set_by(run, graph):
    """The variables that a run initialises or restores. HCCL moves only numbers."""
    variables = graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    restored = set()
    if any(op.type == "RestoreV2" for op in run.ops):
        restored = {op.inputs[0].op for op in run.ops if op.type in ("Assign", "AssignVariableOp")}
    numbers = [v for v in variables if v.dtype.is_floating or v.dtype.is_integer]
    return [v for v in numbers if v.initializer in run.ops or v.op in restored]


def _broadcast_ops(graph, variables):
    was_finalized = graph.finalized  # by a Supervisor or a monitored session
    graph._unsafe_unfinalize()
    with graph.as_default(), tf.control_dependencies(None):
        ops = [tf.group(v.assign(hccl_ops.broadcast([v], 0)[0])) for v in variables]
    if was_finalized:
        graph.finalize()
    return ops


# Gradients


def average_gradients():
    """Make every optimizer average its gradients over the ranks, before anything clips them."""
    if _Job.size == 1:
        return
    _Job.averages = True
    _patch(tf.train.Optimizer, "compute_gradients", _compute_gradients)
    _patch(tf.keras.optimizers.Optimizer, "_compute_gradients", _compute_gradients)
    _patch(NPULossScaleOptimizer, "__init__", _build_loss_scaler)
    for keras in _Job.keras:
        _patch(keras.optimizers.Optimizer, "get_gradients", _get_gradients)


def averaged(gradients):
    """The mean of a list of gradients over the ranks. None stays None, and sparse gradients stay sparse."""
    present = [gradient for gradient in gradients if gradient is not None]
    if not _Job.averages or not present:
        return gradients
    with present[0].graph.as_default(), tf.name_scope("AverageOverRanks"):
        # HCCL gathers sparse values only if all ranks have equally many, so they travel as dense ones.
        dense = [tf.convert_to_tensor(gradient) for gradient in present]
        used_rows = [_used_rows(gradient) for gradient in present if isinstance(gradient, tf.IndexedSlices)]
        # HCCL cannot add float64.
        sent = [tf.cast(tensor, tf.float32) if tensor.dtype == tf.float64 else tensor for tensor in dense]
        received = npu_allreduce(sent + used_rows)
        used_rows = received[len(sent) :]
        means = []
        for gradient, mean in zip(present, received):
            mean = tf.cast(mean, gradient.dtype)
            if isinstance(gradient, tf.IndexedSlices):
                rows = tf.where(used_rows.pop(0) > 0)[:, 0]
                mean = tf.IndexedSlices(tf.gather(mean, rows), rows, gradient.dense_shape)
            means.append(mean)
    return [None if gradient is None else means.pop(0) for gradient in gradients]


def _used_rows(gradient):
    return tf.unsorted_segment_sum(
        tf.ones_like(gradient.indices, tf.float32), gradient.indices, gradient.dense_shape[0]
    )


def _compute_gradients(original, *args, **kwargs):
    pairs = original(*args, **kwargs)
    return list(zip(averaged([gradient for gradient, _ in pairs]), [variable for _, variable in pairs]))


def _get_gradients(original, optimizer, loss, params):
    """Keras clips in this method. So it is given another loss, whose gradients are the averaged ones."""
    terms = []
    with loss.graph.as_default():
        for mean, weight in zip(averaged(tf.gradients(loss, params)), params):
            if isinstance(mean, tf.IndexedSlices):
                mean, weight = mean.values, tf.gather(weight, mean.indices)
            if mean is not None:
                terms.append(tf.cast(tf.reduce_sum(tf.stop_gradient(mean) * weight), loss.dtype))
        return original(optimizer, tf.add_n(terms) if terms else loss, params)


def _build_loss_scaler(original, scaler, opt, loss_scale_manager, is_distributed=False):
    """All ranks must skip a step that overflows on one of them."""
    original(scaler, opt, loss_scale_manager, True)


# Data


def shard(dataset):
    """Keep this rank's share of a dataset. Up to N - 1 items at the end are left out, so that all shares are equal."""
    if _Job.size == 1:
        return dataset
    with tf.init_scope():
        tf.get_default_graph().has_sharded_input = True

    def own_item(*windows):
        return tf.data.Dataset.zip(windows[0] if len(windows) == 1 else windows).skip(_rank()).take(1)

    return dataset.window(_Job.size, drop_remainder=True).flat_map(own_item)


def own_share(arrays):
    """Keep this rank's rows of an array, or of each in a list or dictionary. All shares are equally long."""
    if isinstance(arrays, dict):
        return {name: own_share(array) for name, array in arrays.items()}
    if isinstance(arrays, (list, tuple)) and arrays and hasattr(arrays[0], "shape"):
        return [own_share(array) for array in arrays]
    if _Job.size == 1 or not isinstance(arrays, np.ndarray):
        return arrays
    return arrays[: len(arrays) - len(arrays) % _Job.size][_rank() :: _Job.size]


def shard_in_training(dataset):
    """Like `shard`, but only while an Estimator builds the input that it trains on."""
    return shard(dataset) if _Job.is_training_input else dataset


def split_batches():
    """Give each rank its own samples in a run that trains, and give all ranks the same results of every run."""
    if _Job.size == 1:
        return
    _patch(tf.Session.__base__, "run", _run_session)
    for keras in _Job.keras:
        backend = sys.modules[keras.backend.function.__module__]
        for name in ("GraphExecutionFunction", "Function"):
            if hasattr(backend, name):
                _patch(getattr(backend, name), "__call__", _run_keras_function)


def _run_session(original, session, fetches, feed_dict=None, options=None, run_metadata=None):
    if _Job.is_alone:
        return original(session, fetches, feed_dict, options, run_metadata)
    flat, feeds, nested = _flattened(session.graph, fetches, feed_dict)

    def execute(own_feeds):
        return original(session, flat, own_feeds, options, run_metadata)

    run = _run_of(session.graph, flat, feeds)
    return nested(_run_on_ranks(session, run, flat, feeds, execute))


def _run_keras_function(original, function, inputs):
    if _Job.is_alone:
        return original(function, inputs)
    nest = importlib.import_module("tensorflow.python.util.nest")
    session = sys.modules[type(function).__module__].get_session()
    values = inputs if isinstance(inputs, list) and len(inputs) <= len(function.inputs) else nest.flatten(inputs)
    pairs = list(zip(function.inputs, values))
    feeds = {tensor: value for tensor, value in pairs if value is not None and not tf.is_tensor(value)}
    # Keras connects a tensor, such as a dataset's next batch, to the model's input.
    connected = [value for _, value in pairs if tf.is_tensor(value)]
    run = _run_of(session.graph, function.outputs + [function.updates_op] + connected, feeds)
    structure = []

    def execute(own_feeds):
        if any(tensor in own_feeds for tensor in run.inputs):
            own_feeds.update(zip(connected, _alone(session.run, connected, own_feeds)))
        given = [own_feeds.get(value, value) if tf.is_tensor(value) else own_feeds.get(key) for key, value in pairs]
        structure.append(_alone(original, function, given))
        return nest.flatten(structure[0])

    results = _run_on_ranks(session, run, function.outputs, feeds, execute)
    return nest.pack_sequence_as(structure[0], results) if structure else results


def _run_on_ranks(session, run, fetches, feeds, execute):
    if not run.trains:
        has_results = run.inputs or any(isinstance(fetch, tf.Tensor) for fetch in fetches)
        if _is_together() and has_results and not run.lists_unset_variables:
            return _run_like_first_rank("an evaluation", lambda: execute(feeds))
        return execute(feeds)
    if not _is_together():
        raise RuntimeError("A job of several ranks can train only in its main thread.")
    if _Job.averages and not run.averages:
        raise RuntimeError("This step's gradients are not averaged over the ranks. Pass them through averaged().")
    rows = None
    if not run.inputs:
        feeds, rows = _own_rows(run, feeds)
    elif not hasattr(session.graph, "has_sharded_input"):
        feeds = dict(feeds)
        feeds.update(zip(run.inputs, _own_batch(session, run, feeds)))
    results = execute(feeds)
    if all(result is None for result in results):
        return results
    shares = _from_all_ranks("a training step", (rows, results))
    counts = [count for count, _ in shares]
    columns = zip(*[values for _, values in shares])
    return [_joined(fetch, values, counts) for fetch, values in zip(fetches, columns)]


def _run_like_first_rank(what, execute):
    """Return rank 0's results, or raise OutOfRangeError if rank 0's input has ended."""
    try:
        results = execute()
    except tf.errors.OutOfRangeError:
        results = None
    results = _from_first_rank(what, results)
    if results is None:
        raise tf.errors.OutOfRangeError(None, None, "End of sequence")
    return results


def _own_batch(session, run, feeds):
    """For input that is not sharded, rank 0 reads one batch for each rank."""

    def read():
        batches = []
        if _Job.rank != 0:
            return batches
        try:
            while len(batches) < _Job.size:
                batches.append(_alone(session.run, run.inputs, feeds))
            run.has_filled_a_step = True
        except tf.errors.OutOfRangeError:
            # The last batches are left out, unless the whole input is too short for one step.
            if vars(run).pop("has_filled_a_step", False) or not batches:
                raise
        return batches

    batches = _run_like_first_rank("the next batch", read)
    return batches[_Job.rank % len(batches)]


def _own_rows(run, feeds):
    """Return the feeds with this rank's rows of the batch, and the number of those rows or None."""
    feeds = _same_on_all_ranks(run, feeds)
    lengths = {tensor: len(feeds[tensor]) for tensor in run.fed if np.ndim(feeds[tensor])}
    batch = [tensor for tensor in lengths if _has_free_length(tensor)]
    sizes = {lengths[tensor] for tensor in batch}
    if len(sizes) != 1 or any(lengths[tensor] in sizes for tensor in lengths if tensor not in batch):
        _warn("every rank trains on the whole batch, because the feeds do not share one first dimension of None.")
        return feeds, None
    total = sizes.pop()
    if total < _Job.size:
        _warn("every rank trains on the whole of a batch that has fewer rows than there are ranks.")
        return feeds, None
    start, end = total * _Job.rank // _Job.size, total * (_Job.rank + 1) // _Job.size
    feeds.update([(tensor, feeds[tensor][start:end]) for tensor in batch])
    return feeds, end - start


def _has_free_length(tensor):
    return tensor.shape.ndims is None or tensor.shape.as_list()[:1] == [None]


def _same_on_all_ranks(run, feeds):
    """Return a copy of the feeds. If the ranks have loaded different ones, all take rank 0's."""
    tensors = sorted(run.fed, key=lambda tensor: tensor.name)
    arrays = [np.asarray(feeds[tensor], tensor.dtype.as_numpy_dtype) for tensor in tensors]
    checksums = [zlib.crc32(repr(a.tolist()).encode() if a.dtype.hasobject else a.tobytes()) for a in arrays]
    if any(theirs != checksums for theirs in _from_all_ranks("a batch", checksums)):
        _warn("the ranks load different batches, so rank 0 sends its own. A loader with a fixed seed avoids that.")
        arrays = _from_first_rank("the rows of a batch", arrays)
    same = dict(feeds)
    same.update(zip(tensors, arrays))
    return same


def _joined(fetch, values, counts):
    """One result from those of all ranks: rows are put together again, and other floats are averaged."""
    if not isinstance(values[0], (np.ndarray, np.generic)):
        return values[0]
    shapes = [np.shape(value) for value in values]
    if _has_free_length(fetch) and [shape[:1] for shape in shapes] == [(count,) for count in counts]:
        return np.concatenate(values) if len({shape[1:] for shape in shapes}) == 1 else values[0]
    if values[0].dtype.kind == "f" and len(set(shapes)) == 1:
        return np.mean(values, axis=0, dtype=np.float64).astype(values[0].dtype)
    return values[0]


# Files


def save_on_first_rank():
    """Let only rank 0 write checkpoints, exported models and summaries. The others wait until a file is there."""
    if _Job.size == 1:
        return
    _patch(tf.train.Saver, "save", _on_first_rank)
    _patch(tf.train.Saver, "restore", _restore)
    _patch(tf.saved_model.Builder, "save", _on_first_rank)
    _patch(_estimator_class(), "_export_all_saved_models", _on_first_rank)
    _patch(importlib.import_module("tensorflow.python.training.training_util"), "write_graph", _on_first_rank)
    _patch(importlib.import_module("tensorflow.python.summary.writer.writer"), "EventFileWriter", _open_events)
    for keras in _Job.keras:
        _patch(keras.Model, "save", _save_keras_model)
        _patch(keras.Model, "save_weights", _save_keras_model)
        _patch(keras.models, "save_model", _save_keras_model)


def _on_first_rank(original, *args, **kwargs):
    if not _is_together() or _Job.session is None:
        return original(*args, **kwargs) if _rank() == 0 else None
    _from_all_ranks("a save", None)  # the others may still read the old files
    return _from_first_rank("the end of a save", _alone(original, *args, **kwargs) if _rank() == 0 else None)


def _restore(original, saver, sess, save_path):
    """Use rank 0's path, since a folder that is named after the time can differ between the ranks."""
    return original(saver, sess, _from_first_rank("a restore", save_path) if _is_together() else save_path)


def _save_keras_model(original, model, *args, **kwargs):
    keras = _Job.keras[0] if isinstance(model, tf.keras.Model) else _Job.keras[-1]
    keras.backend.get_session()  # this initialises new variables, which all ranks must do together
    return _on_first_rank(original, model, *args, **kwargs)


def _open_events(original, logdir, *args, **kwargs):
    return original(logdir, *args, **kwargs) if _rank() == 0 else _NoEvents(logdir)


class _NoEvents(object):
    """Takes the place of a summary file."""

    def __init__(self, logdir):
        self.logdir = logdir

    def get_logdir(self):
        return self.logdir

    def ignore(self, *args):
        return None

    add_event = flush = close = reopen = ignore


def first_rank_only(remove):
    """Wrap a function that removes files, so that no rank removes what rank 0 has just written."""
    return remove if _Job.size == 1 or _rank() == 0 else lambda *args, **kwargs: None


def exist_ok(make_folder):
    """Wrap a function that makes a folder, which another rank may have made a moment ago."""

    def make(*args, **kwargs):
        try:
            make_folder(*args, **kwargs)
        except OSError as error:
            if error.errno != errno.EEXIST:
                raise

    return make_folder if _Job.size == 1 else make
