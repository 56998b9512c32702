"""The probe behind `npumigrate profile SCRIPT`. A step lasts from the end of one training run to the next."""

from __future__ import annotations

import collections
import cProfile
import os
import pstats
import sys
import threading
import time
from typing import Any

from npumigrate.simulator import plan
from npumigrate.simulator.probe import Probe, Run
from npumigrate.simulator.probes.host_profile.inputs import (
    Batches,
    fills_queue,
    has_v1_loop,
    iterators_without_prefetch,
    pipeline_outputs,
    prepares_data,
    reads_files,
)
from npumigrate.simulator.probes.host_profile.lines import Sampler, users_file, walk
from npumigrate.simulator.probes.host_profile.reads import Reads
from npumigrate.simulator.probes.host_profile.workers import KerasProcesses, QueueProducers


def create(options: dict[str, Any]) -> Probe:
    return HostProfile(options["warmup"], options["folder"])


class HostProfile(Probe):
    def __init__(self, warmup: int, folder: str) -> None:
        self._warmup, self._folder = warmup, folder
        producers, self._keras_processes = QueueProducers(), KerasProcesses()
        self._sampler, self._reads, self._batches = Sampler(producers), Reads(), Batches()
        self._profile: cProfile.Profile | None = None
        self._stats = pstats.Stats()
        self._seconds: dict[str, float] = collections.defaultdict(float)
        self._resumed = self._last_end = time.perf_counter()
        self._started = False
        self._reads.install()
        producers.install()
        self._keras_processes.install()

    def before_run(self, run: Run) -> None:
        if _is_feeding(run):
            self._sampler.feeders.add(threading.get_ident())
            return
        if not run.foreground:
            return
        self._seconds["python"] += time.perf_counter() - self._resumed
        if run.training:
            self._sampler.switch(None)
            if self._profile:
                self._profile.disable()
            run.wanted += pipeline_outputs(run.reach)
        else:
            self._sampler.switch(_kind(run))
        if reads_files(run.reach):
            for value in run.feeds.values():
                names = value if isinstance(value, (list, tuple)) else [value]
                for name in names:
                    self._reads.note(name, "tf.read_file")
        # Set here too, because `after_run` is skipped when a run raises, as at the end of an epoch.
        self._resumed = time.perf_counter()

    def after_run(self, run: Run) -> None:
        if not run.foreground or _is_feeding(run):
            return
        self._seconds[_kind(run)] += run.ended - run.started
        if run.training:
            self._end_step(run)
        self._sampler.switch("python")
        self._resumed = time.perf_counter()

    def _end_step(self, run: Run) -> None:
        fetched = {tensor.name: run.values.get(tensor.name) for tensor in pipeline_outputs(run.reach)}
        plan.record(
            "host-step",
            warmup=run.step <= self._warmup,
            profiled=self._profile is not None,
            seconds=self._seconds,
            elapsed=run.ended - self._last_end,
            stack=walk(sys._getframe())[0],
            graph=id(run.reach),
            fed=not fetched,
            v1_loop=has_v1_loop(run.reach),
            no_prefetch=iterators_without_prefetch(run.reach),
            samples=self._sampler.take(),
            input=max(self._sampler.take_input_seconds(), self._keras_processes.take_seconds()),
            reads=self._reads.take(),
            **self._batches.describe({**run.feeds, **fetched}),
        )
        self._seconds.clear()
        self._last_end = run.ended
        # Added only now, so that whatever follows the last step stays out.
        if self._profile:
            self._stats.add(self._profile)
        if not self._started:
            self._started = True
            self._sampler.start()
        self._profile = cProfile.Profile() if self._is_profiled(run.step + 1) else None
        if self._profile:
            self._profile.enable()

    def _is_profiled(self, step: int) -> bool:
        """Whether cProfile runs in this step. It runs in half of them, so that the rest show what it costs.

        The Thue-Morse order has no period, so work done every Nth step falls on both halves.
        """
        return step > self._warmup and bin(step - self._warmup - 1).count("1") % 2 == 1

    def finish(self) -> None:
        self._sampler.switch(None)
        if self._profile:
            self._profile.disable()
        entries = vars(self._stats)["stats"]
        if not entries:
            return
        file = os.path.join(self._folder, f"{os.getpid()}.pstats")
        self._stats.dump_stats(file)
        functions = [
            {"where": (users_file(name), line), "name": function, "calls": calls, "seconds": cumulative}
            for (name, line, function), (_, calls, _, cumulative, _) in entries.items()
            if line and users_file(name)
        ]
        plan.record("host-functions", file=file, functions=functions)


def _is_feeding(run: Run) -> bool:
    return not run.training and threading.current_thread() is not threading.main_thread() and fills_queue(run.reach)


def _kind(run: Run) -> str:
    if run.training:
        return "training"
    return "preparation" if prepares_data(run.reach) else "other"
