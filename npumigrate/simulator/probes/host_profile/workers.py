"""Finds the threads and processes that make batches for the training thread, outside TensorFlow."""

from __future__ import annotations

import mmap
import os
import queue
import threading
import time
from typing import Any

from npumigrate.simulator.graphs import attached
from npumigrate.simulator.patching import KERAS_PACKAGES, after_import, wrap

# The functions in Keras's data_utils with which a worker takes one batch from a Sequence or a generator.
KERAS_WORKER_FUNCTIONS = ("get_index", "next_sample")


class QueueProducers:
    """The threads that fill a `queue.Queue` which the training thread empties."""

    def __init__(self) -> None:
        self._producers: dict[int, set[int]] = {}
        self._polling: set[int] = set()

    def install(self) -> None:
        wrap(queue.Queue, "put", self._put)
        wrap(queue.Queue, "get", self._get)
        wrap(queue.Queue, "full", self._poll)
        wrap(queue.Queue, "qsize", self._poll)

    def of(self, consumer: int) -> set[int]:
        # A thread that polls for room sleeps in its own code, and that cannot be told from work.
        return self._producers.get(consumer, set()) - self._polling - {consumer}

    def _put(self, original: Any, own_queue: Any, *args: Any, **kwargs: Any) -> Any:
        producers: set[int] = attached(own_queue, "producers", set())
        producers.add(threading.get_ident())
        return original(own_queue, *args, **kwargs)

    def _get(self, original: Any, own_queue: Any, block: bool = True, timeout: float | None = None) -> Any:
        item = original(own_queue, block, timeout)
        # Training goes on without an item that it does not wait for.
        if block:
            self._producers.setdefault(threading.get_ident(), set()).update(attached(own_queue, "producers", set()))
        return item

    def _poll(self, original: Any, own_queue: Any) -> Any:
        self._polling.add(threading.get_ident())
        return original(own_queue)


class KerasProcesses:
    """Times the workers of `use_multiprocessing=True`, whose stacks this process cannot see."""

    def __init__(self) -> None:
        self._pid = os.getpid()
        self._workers = 1
        # Forked workers add to this number. It has no lock, because Keras may kill a worker that holds one.
        self._seconds = memoryview(mmap.mmap(-1, 8)).cast("d")
        self._taken = 0.0

    def install(self) -> None:
        for package in KERAS_PACKAGES:
            after_import(f"{package}.utils.data_utils", self._patch)

    def take_seconds(self) -> float:
        """The time that a worker has been busy since the last call, on average."""
        before, self._taken = self._taken, self._seconds[0]
        return max(0.0, self._taken - before)

    def _patch(self, module: Any) -> None:
        for name in KERAS_WORKER_FUNCTIONS:
            if hasattr(module, name):
                wrap(module, name, self._make_batch)
        for name in ("SequenceEnqueuer", "OrderedEnqueuer"):
            if hasattr(module, name):
                wrap(getattr(module, name), "start", self._start)

    def _start(self, original: Any, enqueuer: Any, workers: int = 1, *args: Any, **kwargs: Any) -> Any:
        self._workers = max(1, workers)
        return original(enqueuer, workers, *args, **kwargs)

    def _make_batch(self, original: Any, *args: Any) -> Any:
        started = time.perf_counter()
        batch = original(*args)
        if os.getpid() != self._pid:
            self._seconds[0] += (time.perf_counter() - started) / self._workers
        return batch
