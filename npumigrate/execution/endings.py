"""Explains a run that did not end well."""

from __future__ import annotations

import re
import signal
from collections.abc import Sequence

from npumigrate.execution.findings import RunFinding, Severity
from npumigrate.execution.records import Outcome, Record, location
from npumigrate.execution.runtime import package_for_module

_OUTPUT_LINES, _LINE_LENGTH = 6, 400
_WRITE_REFUSED = "verify lets no run change your files. If this is a write, give it a path inside the project."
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
            "Name the Python that has it: verify --backend npu --python EXE."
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


def check_ending(ranks: Sequence[Outcome], side: str, severity: Severity, timeout: float | None) -> RunFinding | None:
    """The reason why a job did not end well. `side` begins a sentence."""
    failed = [(rank, outcome) for rank, outcome in enumerate(ranks) if _ended_badly(outcome)]
    if not failed:
        return None
    # The ranks that waited for one that crashed are not the cause.
    rank, outcome = min(failed, key=lambda item: bool(item[1].events("hang")))
    if hangs := outcome.events("hang"):
        remedy = "Every rank must run the same collective ops, in the same order and as often."
        return RunFinding(
            "ranks-hang", severity, f"{side} would hang: {hangs[0]['reason']}.", remedy, location(hangs[0])
        )
    who = f"{side}, on rank {rank}," if len(ranks) > 1 else side
    when = f"after {outcome.steps} training steps" if outcome.steps else "before its first training step"
    if outcome.timed_out:
        message = f"{who} was ended at the timeout of {timeout:g} s, {when}."
        remedy = "If it is only slow, raise --timeout or lower --steps."
        return RunFinding("timeout", severity, message, remedy, output=_last_lines(outcome))
    error = outcome.error or {}
    remedy = missing_package_remedy(outcome)
    rule = "crash"
    if remedy and not (missing_module(outcome) or "").startswith("horovod"):
        rule, severity = "missing-package", "inconclusive"
    output = _own_error(error) if error else _last_lines(outcome)
    if "Permission denied" in output:
        remedy = _WRITE_REFUSED
    ending = "crashed" if error else describe_status(outcome.status)
    return RunFinding(rule, severity, f"{who} {ending} {when}.", remedy, location(error), output)


def _ended_badly(outcome: Outcome) -> bool:
    """TensorFlow 1 can abort while Python shuts down under its threads, which is after all that counts."""
    in_shutdown = outcome.status < 0 and outcome.events("finish") and not (outcome.error or outcome.timed_out)
    return bool((outcome.status and not in_shutdown) or outcome.events("hang"))


def _own_error(error: Record) -> str:
    text = re.split(r"\n+\s*(?:Original stack trace|Errors may have originated)", error["message"])[0]
    return _shortened(f"{error['type']}: {text}".strip().splitlines()[:_OUTPUT_LINES])


def _last_lines(outcome: Outcome) -> str:
    lines = [line for line in (outcome.stderr.strip() or outcome.stdout).splitlines() if line.strip()]
    return _shortened(lines[-_OUTPUT_LINES:])


def _shortened(lines: list[str]) -> str:
    return "\n".join(line if len(line) <= _LINE_LENGTH else line[:_LINE_LENGTH] + "..." for line in lines)
