"""The plug-in point of the simulator.

A probe is a module in probes/ with a function `create(options) -> Probe`, which is called before
the script's first line. `Launch(probes={"module_name": options})` switches it on, and what it passes to
`plan.record` comes back in `Outcome.records`. It must not import TensorFlow before the script does:
import it inside the methods, or use `patching.after_import`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from npumigrate.simulator.graphs import Reach


@dataclass
class Run:
    """One call into TensorFlow: `Session.run`, or a Keras function."""

    session: Any
    # The script's own ConfigProto, as it was when the session opened.
    config: Any
    reach: Reach
    # Fed values by tensor name, as the script gave them: arrays, lists or numbers.
    feeds: dict[str, Any]
    # Training steps so far, this run included if it is one.
    step: int
    # False on the threads of queue runners and Supervisor services.
    foreground: bool
    # The keys that the script gave its fetches, by tensor name, where it passed a dict.
    keys: dict[str, str] = field(default_factory=dict)
    # The tensors that Keras passes to placeholders in place of a feed, such as a dataset's, by placeholder name.
    connected: dict[str, Any] = field(default_factory=dict)
    # `before_run` may add tensors here, to be fetched in the same call.
    wanted: list[Any] = field(default_factory=list)
    # For `after_run`: what the script and the probes fetched, by tensor name.
    values: dict[str, Any] = field(default_factory=dict)
    # For `after_run`: `time.perf_counter()` around the call itself.
    started: float = 0.0
    ended: float = 0.0

    @property
    def training(self) -> bool:
        return self.reach.training


class Probe:
    """Override what you need. Runs of background threads arrive on those threads."""

    def configure(self, config: Any) -> None:
        """Change the copy of the script's ConfigProto that a new session will really get."""

    def replace_feed(self, reach: Reach, value: Any) -> Any:
        """Return what is really to be fed in place of this value."""
        return value

    def before_run(self, run: Run) -> None:
        pass

    def after_run(self, run: Run) -> None:
        """Not called for a run that raised."""

    def finish(self) -> None:
        """The process is exiting, and the script's own `atexit` handlers have run."""
