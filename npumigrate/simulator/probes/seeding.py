"""Makes an unseeded script repeat itself bit for bit, also when ops are added to its graph."""

from __future__ import annotations

import collections
import hashlib
import itertools
import os
import random
import sys
import zlib
from typing import Any, Callable, Counter

from npumigrate.simulator.graphs import attached
from npumigrate.simulator.locations import calling_frame, is_users, stack
from npumigrate.simulator.patching import after_import, wrap
from npumigrate.simulator.probe import Probe
from npumigrate.simulator.probes import listings, loaders, ordering, tensor_sets, worker_queues
from npumigrate.simulator.ranks import exchange

_SEED = 7
# Ranks start from different weights, as on real devices, so that a missing broadcast shows.
_RANK_STRIDE = 1_000_003
# Temporary names and keys have to stay unique.
_KEEP_ENTROPY = ("tempfile", "uuid", "multiprocessing", "secrets")
# The modules that make the random ops of input pipelines and queues.
_INPUT_MODULES = (".python.data.", ".ops.data_flow_ops", ".training.input")


def create(options: dict[str, Any]) -> Probe:
    on_device = options.get("on_device", False)
    listings.install()
    loaders.install()
    tensor_sets.install()
    worker_queues.install()
    if not on_device:
        ordering.install()
    return _Seeding(_SEED + _RANK_STRIDE * exchange.rank(), on_device, options.get("same_shuffles", False))


class _Seeding(Probe):
    def __init__(self, seed: int, on_device: bool, same_shuffles: bool) -> None:
        self._seed, self._on_device = seed, on_device
        # If all ranks shuffle alike, input that is not sharded gives them the same batches, which shows at once.
        self._same_shuffles = same_shuffles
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
        wrap(os, "urandom", self._system_bytes)
        # `random.SystemRandom` has the function under this name.
        wrap(random, "_urandom", self._system_bytes)
        self._forks = 0
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._count_fork, after_in_child=self._seed_child)

    def configure(self, config: Any) -> None:
        """Make each sum add up in the same order in every run. The record still shows the script's own config."""
        if self._on_device:
            return
        config.intra_op_parallelism_threads = config.inter_op_parallelism_threads = 1
        config.allow_soft_placement = True
        # Graph optimizers regroup sums, and the two scripts ask for different ones.
        graph_options = config.graph_options
        graph_options.ClearField("optimizer_options")
        graph_options.optimizer_options.global_jit_level = graph_options.optimizer_options.OFF
        graph_options.ClearField("rewrite_options")
        graph_options.rewrite_options.disable_meta_optimizer = True

    def _count_fork(self) -> None:
        if not _calling_module().startswith("subprocess"):
            self._forks += 1

    def _seed_child(self) -> None:
        """Give each forked process seeds of its own. Python has just seeded its `random` from the system."""
        self._seed = zlib.crc32(f"{self._seed} child {self._forks}".encode())
        random.seed(self._seed)

    def _system_bytes(self, original: Any, size: int) -> Any:
        """Replace the system's entropy for the script and for gym. Other libraries may need it for security."""
        frame = calling_frame()
        package = str(frame.f_globals.get("__name__")).partition(".")[0]
        if not (is_users(frame.f_code.co_filename) or package in ("gym", "gymnasium")):
            return original(size)
        return hashlib.shake_128(str(self._given_or_next_seed(None)).encode()).digest(size)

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
            keeps_entropy = _calling_module().startswith(_KEEP_ENTROPY)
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
                is_shared = self._same_shuffles and _is_for_input()
                return _SEED if is_shared else self._seed, next(self._ops)
            # A script that sets a seed expects the same values from each graph that it builds alike.
            return plain(next(attached(graph, "random_ops", itertools.count(1))))

        module.get_seed = get_seed
        for exported in ("tensorflow", "tensorflow.compat.v1"):
            if exported in sys.modules and "get_seed" in vars(sys.modules[exported]):
                vars(sys.modules[exported])["get_seed"] = get_seed


def _is_for_input() -> bool:
    """Whether a seed is asked for by an input op, or by a loader in Python, such as the tutorials' MNIST reader."""
    if ".python.ops." not in _calling_module():
        return True
    modules = (str(frame.f_globals.get("__name__")) for frame in stack())
    return any(part in module for module in modules for part in _INPUT_MODULES)


def _calling_module() -> str:
    return str(calling_frame().f_globals.get("__name__"))
