"""Finds the user's costly lines by looking at the stacks every 2 ms. cProfile knows only functions."""

from __future__ import annotations

import collections
import functools
import os
import sys
import threading
import time
from types import CodeType, FrameType
from typing import Any, Tuple

from npumigrate.simulator.locations import user_frames
from npumigrate.simulator.probes.host_profile.workers import KERAS_WORKER_FUNCTIONS, QueueProducers

# The user's lines, outermost first.
Stack = Tuple[Tuple[str, int], ...]

_PERIOD = 0.002
_IDLE_MODULES = ("threading", "queue", "selectors", "multiprocessing", "concurrent")
_FRAMEWORKS = ("tensorflow", "tensorflow_core", "tensorflow_estimator", "tf_slim", "npu_bridge")
_START_FOLDER = os.getcwd()


@functools.lru_cache(maxsize=None)
def users_file(name: str) -> str | None:
    """Return the absolute path if the code is the user's. It stays right after the script changes folder."""
    return os.path.normpath(os.path.join(_START_FOLDER, name)) if user_frames([(name, 0)]) else None


def walk(frame: FrameType | None) -> tuple[Stack, str]:
    """The user's stack, and the package that its innermost line has called."""
    lines: list[tuple[str, int]] = []
    package = ""
    while frame:
        file = users_file(frame.f_code.co_filename)
        if file:
            lines.append((file, frame.f_lineno or frame.f_code.co_firstlineno))
        elif not lines:
            package = _package(frame)
        frame = frame.f_back
    return tuple(reversed(lines)), package


def _package(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", "")).partition(".")[0]


class Sampler:
    def __init__(self, producers: QueueProducers) -> None:
        self._producers = producers
        # What the training thread is doing: "python", "preparation", "other", or None in a training run.
        self._activity: str | None = None
        self._since = 0.0
        self._training_thread = 0
        self._seconds: dict[tuple[Stack, str], float] = collections.defaultdict(float)
        # Threads that fill a TensorFlow queue.
        self.feeders: set[int] = set()
        # For each function that makes input: its time on all threads, and the most threads seen in it at once.
        self._input_seconds: dict[CodeType, float] = collections.defaultdict(float)
        self._workers: collections.Counter[CodeType] = collections.Counter()

    def start(self) -> None:
        # Otherwise a busy Python thread keeps this one out for 5 ms at a time.
        sys.setswitchinterval(min(sys.getswitchinterval(), _PERIOD / 2))
        threading.Thread(target=self._run, name="npumigrate-sampler", daemon=True).start()

    def switch(self, activity: str | None) -> None:
        self._since = time.perf_counter()
        self._training_thread = threading.get_ident()
        self._activity = activity

    def take(self) -> list[dict[str, Any]]:
        taken, self._seconds = self._seconds, collections.defaultdict(float)
        return [{"stack": stack, "kind": kind, "seconds": seconds} for (stack, kind), seconds in list(taken.items())]

    def take_input_seconds(self) -> float:
        """The time of the slowest stage of Python input. Stages overlap, and so do the workers of one."""
        taken, self._input_seconds = self._input_seconds, collections.defaultdict(float)
        return max((seconds / self._workers[stage] for stage, seconds in list(taken.items())), default=0.0)

    def _run(self) -> None:
        last = time.perf_counter()
        while True:
            time.sleep(_PERIOD)
            now = time.perf_counter()
            self._sample(now - last, min(now - last, now - self._since + _PERIOD))
            last = now

    def _sample(self, elapsed: float, in_this_activity: float) -> None:
        activity = self._activity
        workers: collections.Counter[CodeType] = collections.Counter()
        feeders = self.feeders | self._producers.of(self._training_thread)
        for thread, frame in sys._current_frames().items():
            is_timed_already = activity == "preparation" or (activity and thread == self._training_thread)
            stage = None if is_timed_already else _input_stage(frame, thread in feeders)
            if stage:
                workers[stage] += 1
                self._workers[stage] = max(self._workers[stage], workers[stage])
                self._input_seconds[stage] += elapsed
                self._seconds[walk(frame)[0], "input"] += elapsed
            elif thread != self._training_thread:
                stack, _ = walk(frame)
                if stack and _package(frame) not in _IDLE_MODULES:
                    self._seconds[stack, "background"] += elapsed
            elif activity:
                stack, package = walk(frame)
                kind = _kind_of_python(frame, package) if activity == "python" else activity
                self._seconds[stack, kind] += in_this_activity


def _input_stage(innermost: FrameType, is_feeder: bool) -> CodeType | None:
    """The function in which a thread is making input: for tf.data or Keras, or to put in a queue."""
    stage = None
    frame: FrameType | None = innermost
    while frame:
        if users_file(frame.f_code.co_filename):
            stage = frame.f_code
        elif _asks_for_input(frame, is_innermost=frame is innermost):
            return stage or frame.f_code
        elif stage is None and _package(frame) in (*_FRAMEWORKS, *_IDLE_MODULES):
            is_feeder = False  # It is waiting for room in its queue, or for another stage.
        frame = frame.f_back
    return stage if is_feeder else None


def _asks_for_input(frame: FrameType, is_innermost: bool) -> bool:
    """Whether this is the library function that calls a generator, a Sequence or a py_func."""
    module, function = str(frame.f_globals.get("__name__")), frame.f_code.co_name
    if module.endswith(".ops.script_ops"):
        return function == "__call__"
    if not module.endswith(".utils.data_utils"):
        return False
    # Older Keras calls a generator from a loop, which also sleeps there while its queue is full.
    return function in KERAS_WORKER_FUNCTIONS or (function.endswith("data_generator_task") and not is_innermost)


def _kind_of_python(frame: FrameType, package: str) -> str:
    if _package(frame) in _IDLE_MODULES:
        return "waiting"
    return "framework" if package in _FRAMEWORKS else "python"
