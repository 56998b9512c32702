"""Saves the time that Python's garbage collector spends on TensorFlow's objects, at the import and at the exit.

Only for a run in the sandbox: a file that is still open in a reference cycle at the exit is no longer flushed.
"""

from __future__ import annotations

import gc
from typing import Any

from npumigrate.simulator.probe import Probe

# The number of new objects that starts a collection, until the first session opens. Python's own is 700.
_THRESHOLD_AT_START = 50_000


def create(options: dict[str, Any]) -> Probe:
    return _LessCollecting()


class _LessCollecting(Probe):
    def __init__(self) -> None:
        self._usual_threshold = gc.get_threshold()[0]
        gc.set_threshold(_THRESHOLD_AT_START)

    def configure(self, config: Any) -> None:
        if gc.get_threshold()[0] == _THRESHOLD_AT_START:
            gc.set_threshold(self._usual_threshold)

    def finish(self) -> None:
        gc.freeze()
