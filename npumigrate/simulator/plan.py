"""What npumigrate asks of this process, and the records that go back."""

from __future__ import annotations

import json
import os
from dataclasses import dataclass, field
from typing import Any

VARIABLE = "NPUMIGRATE_PLAN"


@dataclass
class Plan:
    records: str = os.devnull
    tf2: bool = False
    # True if the sessions run on a real NPU.
    on_device: bool = False
    steps: int | None = None
    obs_root: str | None = None
    # Folders that go on sys.path, relative to this package, such as stand_ins/ascend.
    stand_ins: list[str] = field(default_factory=list)
    # Names of modules in probes/, each with its options: see probe.py.
    probes: dict[str, dict[str, Any]] = field(default_factory=dict)
    # The folder through which the ranks of a job exchange tensors.
    exchange: str | None = None


current = Plan()


def load() -> None:
    with open(os.environ[VARIABLE], encoding="utf-8") as file:
        vars(current).update(json.load(file))


# Saved at import, before the sandbox or the script can patch them.
_open, _write, _close = os.open, os.write, os.close


def record(event: str, **facts: Any) -> None:
    """Append one line of JSON at once, so that a crash or a kill loses nothing."""
    line = json.dumps({"event": event, "pid": os.getpid(), **facts}, default=str) + "\n"
    try:
        descriptor = _open(current.records, os.O_WRONLY | os.O_APPEND)
    except FileNotFoundError:
        return  # A background process of the script has outlived the run.
    try:
        _write(descriptor, line.encode("ascii"))
    finally:
        _close(descriptor)
