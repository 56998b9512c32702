"""Records after how many training steps each checkpoint is saved."""

from __future__ import annotations

from typing import Any

from npumigrate.simulator import plan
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
        plan.record("checkpoint-saved", step=self._step)
        return path
