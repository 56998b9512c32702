"""Makes an unseeded script repeat itself bit for bit, also when ops are added to its graph."""

from __future__ import annotations

import collections
import itertools
import os
import random
import sys
import zlib
from typing import Any, Callable, Counter

from npumigrate.simulator.graphs import attached, in_order, upstream
from npumigrate.simulator.locations import stack
from npumigrate.simulator.patching import after_import, wrap
from npumigrate.simulator.probe import Probe
from npumigrate.simulator.ranks import exchange

_SEED = 7
# Ranks start from different weights, as on real devices, so that a missing broadcast shows.
_RANK_STRIDE = 1_000_003


def create(options: dict[str, Any]) -> Probe:
    return _Seeding(_SEED + _RANK_STRIDE * exchange.rank(), options.get("on_device", False))


class _Seeding(Probe):
    def __init__(self, seed: int, on_device: bool) -> None:
        self._seed, self._on_device = seed, on_device
        self._ops = itertools.count(1)
        self._generators: Counter[str] = collections.Counter()
        wrap(random.Random, "seed", self._seed_generator("a"))
        # `random.seed` was bound to the unpatched method at import, so it needs its own patch.
        wrap(
            random,
            "seed",
            lambda original, a=None, *rest, **named: original(self._given_or_next_seed(a), *rest, **named),
        )
        random.seed(seed)
        after_import("numpy.random", self._seed_numpy)
        after_import("tensorflow.python.framework.random_seed", self._count_random_ops)
        after_import("tensorflow.python.ops.data_flow_ops", _fill_shuffle_queues)
        after_import("tensorflow.python.training.queue_runner_impl", _single_queue_threads)
        after_import("keras.backend.tensorflow_backend", lambda module: wrap(module, "function", _updating_last))
        wrap(os, "listdir", _sorted_listing)

    def configure(self, config: Any) -> None:
        """Make each sum add up in the same order in every run. The record still shows the script's own config."""
        if self._on_device:
            return
        config.intra_op_parallelism_threads = config.inter_op_parallelism_threads = 1
        config.allow_soft_placement = True
        config.graph_options.optimizer_options.global_jit_level = config.graph_options.optimizer_options.OFF
        rewrites = config.graph_options.rewrite_options
        rewrites.remapping, rewrites.memory_optimization = rewrites.OFF, rewrites.NO_MEM_OPT
        rewrites.meta_optimizer_iterations = rewrites.ONE
        rewrites.ClearField("optimizers")

    def _given_or_next_seed(self, seed: Any) -> Any:
        """Return the seed, or the next repeatable one if it is None.

        Each calling module has its own count, so a library that only one run imports changes no other seed.
        """
        if seed is not None:
            return seed
        module = _calling_module()
        self._generators[module] += 1
        return zlib.crc32(f"{self._seed} {module} {self._generators[module]}".encode())

    def _seed_generator(self, keyword: str) -> Callable[..., Any]:
        def around(original: Any, generator: Any, *args: Any, **kwargs: Any) -> Any:
            given = args[0] if args else kwargs.pop(keyword, None)
            # Temporary names have to stay unique.
            keeps_entropy = _calling_module().startswith(("tempfile", "uuid", "multiprocessing"))
            return original(generator, given if keeps_entropy else self._given_or_next_seed(given), *args[1:], **kwargs)

        return around

    def _seed_numpy(self, module: Any) -> None:
        module.seed(self._seed)
        wrap(module, "seed", lambda original, seed=None: original(self._given_or_next_seed(seed)))
        # Every generator that is made without a seed gets its entropy from this function.
        for name in ("numpy.random.bit_generator", "numpy.random._bit_generator"):
            if hasattr(sys.modules.get(name), "randbits"):
                wrap(sys.modules[name], "randbits", lambda original, bits: self._given_or_next_seed(None))

    def _count_random_ops(self, module: Any) -> None:
        """TensorFlow derives an op's seed from the number of ops so far, which any added op shifts."""
        plain = module.get_seed

        def get_seed(op_seed: int | None) -> Any:
            if op_seed is not None:
                return plain(op_seed)
            graph = module.ops.get_default_graph()
            if graph.seed is None or module.context.executing_eagerly():
                return self._seed, next(self._ops)
            # A script that sets a seed expects the same values from each graph that it builds alike.
            return plain(next(attached(graph, "random_ops", itertools.count(1))))

        module.get_seed = get_seed
        for exported in ("tensorflow", "tensorflow.compat.v1"):
            if exported in sys.modules and "get_seed" in vars(sys.modules[exported]):
                vars(sys.modules[exported])["get_seed"] = get_seed


def _calling_module() -> str:
    names = (str(frame.f_globals.get("__name__")) for frame in stack())
    return next((name for name in names if name != "random" and not name.startswith("npumigrate.")), "")


def _sorted_listing(original: Any, *args: Any, **kwargs: Any) -> list[Any]:
    """Two copies of a folder need not list their files in the same order."""
    return sorted(original(*args, **kwargs))


def _updating_last(original: Any, inputs: Any, outputs: Any, updates: Any = None, **kwargs: Any) -> Any:
    """Make the updates of a Keras function wait until all their new values are computed.

    Standalone Keras assigns a weight, or Adam's step count, while other ops may still have to read it.
    """
    ops = (getattr(update, "op", update) for update in updates or ())
    assigns = {op for op in ops if getattr(op, "type", "").startswith("Assign") and not op._control_flow_context}
    if assigns:
        after = set(assigns)
        for op in in_order(upstream(assigns, ())):
            if not after.isdisjoint([*op.control_inputs, *(tensor.op for tensor in op.inputs)]):
                after.add(op)
        graph = next(iter(assigns)).graph
        with graph.control_dependencies(in_order({op.inputs[1].op for op in assigns} - after)):
            computed = graph.create_op("NoOp", [], [], name="npumigrate_computed")
        for op in in_order(assigns):
            op._add_control_input(computed)
    return original(inputs, outputs, updates=updates, **kwargs)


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
