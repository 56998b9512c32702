"""Sets a process up as its plan asks, before the script's first line."""

from __future__ import annotations

import atexit
import importlib
import os
import sys
import traceback

from npumigrate.simulator import observer, plan
from npumigrate.simulator.locations import user_frames
from npumigrate.simulator.probe import Probe


def start(path_position: int) -> None:
    """Start the probes, and insert the stand-ins into `sys.path` at this position."""
    if plan.VARIABLE not in os.environ:
        return
    plan.load()
    here = os.path.dirname(__file__)
    sys.path[path_position:path_position] = [os.path.join(here, name) for name in plan.current.stand_ins]
    plan.record("start")
    probes = [
        importlib.import_module(".probes." + name, __package__).create(options)
        for name, options in plan.current.probes.items()
    ]
    observer.install(probes)
    # Registered first, so it runs after the script's own handlers.
    atexit.register(_finish, probes, os.getpid())
    if plan.current.tf2:
        importlib.import_module(".tf2_shim", __package__).install()


def _finish(probes: list[Probe], pid: int) -> None:
    if pid != os.getpid():
        return
    error = getattr(sys, "last_value", None)
    if error is not None:
        _record_error(error)
    for probe in probes:
        probe.finish()
    plan.record("finish")


def _record_error(error: BaseException) -> None:
    frames = user_frames((frame.filename, frame.lineno or 0) for frame in traceback.extract_tb(error.__traceback__))
    plan.record(
        "error",
        type=type(error).__name__,
        message=str(getattr(error, "message", None) or error),
        missing_module=error.name if isinstance(error, ModuleNotFoundError) else None,
        where=frames[-1] if frames else None,
    )
