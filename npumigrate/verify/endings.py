"""Explains a run that did not end well."""

from __future__ import annotations

import re
import signal

from npumigrate.verify.records import Outcome
from npumigrate.verify.runtime import package_for_module

_VENDORS = ("npu_bridge", "npu_device", "hccl", "moxing")
_PYTHON_2_MODULES = (
    "cPickle",
    "cStringIO",
    "StringIO",
    "urllib2",
    "httplib",
    "Queue",
    "ConfigParser",
    "Tkinter",
)


def missing_module(outcome: Outcome) -> str | None:
    return outcome.error.get("missing_module") if outcome.error else None


def missing_package_remedy(outcome: Outcome) -> str:
    """What to do about the import that ended the run, or nothing if none did."""
    module = missing_module(outcome) or ""
    package = module.partition(".")[0]
    if package == "horovod":
        return "An NPU job has no Horovod. Run npumigrate on this file to convert it, or to see why not."
    if package in _VENDORS:
        return (
            f"{module} is Huawei's, and comes with CANN or ModelArts, never from a public index. "
            "The simulator stands in for the training API of npu_bridge, hccl and moxing only."
        )
    if package in _PYTHON_2_MODULES:
        return f"{package} is a Python 2 module. Run npumigrate on this file to replace it."
    if package in ("", "tensorflow", "tensorflow_core"):
        return ""
    requirement = package_for_module(module)
    quoted = requirement if re.fullmatch(r"[\w.=-]+", requirement) else f'"{requirement}"'
    return f"The runtime has no {module}. If that is a package, add it: --with {quoted}"


def describe_status(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}"
