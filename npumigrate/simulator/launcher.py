"""Sets a process up as its plan asks, before the script's first line."""

from __future__ import annotations

import atexit
import importlib
import os
import sys

from npumigrate.simulator import channels_first, children, display, external_optimizers, observer, plan
from npumigrate.simulator.locations import record_error
from npumigrate.simulator.probe import Probe


def start(path_position: int) -> None:
    """Start the probes, and insert the stand-ins into `sys.path` at this position."""
    if plan.VARIABLE not in os.environ:
        return
    plan.load()
    here = os.path.dirname(__file__)
    sys.path[path_position:path_position] = [os.path.join(here, name) for name in plan.current.stand_ins]
    plan.record("start")
    children.install()
    external_optimizers.install()
    display.install()
    if not plan.current.on_device:
        channels_first.install()
        if plan.current.exchange:
            plan.current.probes = {"collective_order": {}, **plan.current.probes}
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
    error = getattr(sys, "last_value", None)
    if error is not None:
        record_error(error)
    if pid != os.getpid():
        return
    for probe in probes:
        probe.finish()
    plan.record("finish")
