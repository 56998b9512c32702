"""Records after how many training steps each checkpoint is saved. Those that a timer chose are left out."""

from __future__ import annotations

import threading
from typing import Any

from npumigrate.simulator import plan
from npumigrate.simulator.locations import stack
from npumigrate.simulator.patching import after_import, wrap
from npumigrate.simulator.probe import Probe, Run


def create(options: dict[str, Any]) -> Probe:
    return _Checkpoints()


class _Checkpoints(Probe):
    def __init__(self) -> None:
        self._step = 0
        after_import("tensorflow.python.training.saver", lambda module: wrap(module.Saver, "save", self._save))

    def after_run(self, run: Run) -> None:
        if run.training:
            self._step = run.step

    def _save(self, original: Any, *args: Any, **kwargs: Any) -> Any:
        path = original(*args, **kwargs)
        if not _is_timed():
            plan.record("checkpoint-saved", step=self._step)
        return path


def _is_timed() -> bool:
    """Whether this save comes from a Supervisor's thread, or from a hook that saves every few seconds."""
    if threading.current_thread() is not threading.main_thread():
        return True
    hooks = (frame.f_locals.get("self") for frame in stack() if frame.f_code.co_name == "after_run")
    return any(getattr(getattr(hook, "_timer", None), "_every_secs", None) is not None for hook in hooks)
