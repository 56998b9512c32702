"""Explains a run that did not end well."""

from __future__ import annotations

import re
import signal
from collections.abc import Sequence

from npumigrate.execution import events
from npumigrate.execution.crash_causes import crash_cause
from npumigrate.execution.findings import RunFinding, Severity
from npumigrate.execution.records import Outcome, location
from npumigrate.execution.runtime.known_packages import KnownPackage, package_for_message, package_for_module

# How much of the script's output a finding quotes.
_OUTPUT_LINES = 6
_LINE_LENGTH = 400
_WRITE_REFUSED = "verify does not let a run change your files. If this is a write, use a path inside the project."
# What argparse, absl and click print for a missing argument.
_NEEDS_ARGUMENTS = re.compile(r"error: .*arguments? .*required|[Ff]lag --\w+ must|Missing (option|argument)")
# TensorFlow 1.15 prints dozens of these, and they never say why a run ended.
_DEPRECATION_NOTICE = re.compile(
    r"^(WARNING:tensorflow:|W\d{4} .*\] )From .* is deprecated.*(\nInstructions for updating:\n.*)?", re.MULTILINE
)
_SIGKILL = 9  # The module `signal` lacks it on Windows.
_OUT_OF_MEMORY = "The usual cause is too little memory. Pass a smaller model or batch size after --."
_VENDORS = ("npu_bridge", "npu_device", "hccl", "moxing")
_TENSORFLOW = ("tensorflow", "tensorflow_core")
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
    return outcome.error["missing_module"] if outcome.error else None


def missing_package(error: events.UncaughtError) -> KnownPackage | None:
    """The well-known package that an exception asks for."""
    module = error["missing_module"]
    if module and "." not in module and (package := package_for_module(module)):
        return package
    if error["type"] in ("ImportError", "ModuleNotFoundError"):
        return package_for_message(error["message"])
    return None


def crash_remedy(outcome: Outcome) -> str:
    """Return the cause of the exception that ended the run and what to do, or an empty string."""
    if outcome.error is None:
        return ""
    return _missing_package_remedy(outcome) or crash_cause(outcome.error)


def _missing_package_remedy(outcome: Outcome) -> str:
    """Return advice about the import that ended the run, or an empty string."""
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
        return f"{package} is a Python 2 module, so the cause is old code. Run npumigrate on this file to replace it."
    if outcome.error and (known := missing_package(outcome.error)):
        return (
            f"The cause is a package: the runtime has no {known.name}. npumigrate adds it where it has a version "
            "for this runtime, if the package index can be reached and --no-install is not given."
        )
    if package in ("", *_TENSORFLOW):
        return ""
    if known := package_for_module(module):
        return (
            f"The cause is a package: this version of {known.name} has no {module}. "
            "Pin the version that the script was written for in requirements.txt, or give it to --with."
        )
    return (
        f"The cause is a package: the runtime has no {module}. If it is part of your project, put its folder on "
        "PYTHONPATH. Otherwise look up its package in the project's documentation, and add that: --with PACKAGE"
    )


def describe_status(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    names = {number.value: number.name for number in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')}"


def check_ending(ranks: Sequence[Outcome], side: str, severity: Severity, timeout: float | None) -> RunFinding | None:
    """Return the reason why a job failed, if it did. `side` is the subject of the message, such as "The original"."""
    failed = [(rank, outcome) for rank, outcome in enumerate(ranks) if _ended_badly(outcome)]
    if not failed:
        return None
    # If one rank crashed, the ranks that waited for it are not the cause.
    for rank, outcome in failed:
        if not outcome.events(events.HANG):
            who = f"{side}, on rank {rank}," if len(ranks) > 1 else side
            return _process_failure(outcome, who, severity, timeout)
    _, outcome = failed[0]
    hang = outcome.events(events.HANG)[0]
    remedy = "Every rank must run the same collective ops, in the same order and the same number of times."
    return RunFinding("ranks-hang", severity, f"{side} would hang: {hang['reason']}.", remedy, location(hang))


def crashed_child(ranks: Sequence[Outcome], side: str, severity: Severity) -> RunFinding | None:
    """Return the first crash of a child process. `side` is the subject of the message, such as "The original"."""
    for crash in (crash for outcome in ranks for crash in outcome.child_crashes):
        ending = "crashed" if crash.error or crash.status is None else describe_status(crash.status)
        command = f" ({crash.command})" if crash.command else ""
        output = f"{crash.error['type']}: {crash.error['message']}".splitlines()[0] if crash.error else ""
        message = f"{side} started a process{command} that {ending}."
        remedy = "The script went on without it, so a job would not report this."
        return RunFinding("child-crash", severity, message, remedy, crash.where, output)
    return None


def _process_failure(outcome: Outcome, who: str, severity: Severity, timeout: float | None) -> RunFinding:
    when = f"after {outcome.steps} training steps" if outcome.steps else "before its first training step"
    if outcome.timed_out:
        message = f"{who} was ended at the timeout of {timeout:g} s, {when}."
        remedy = "If it is only slow, raise --timeout or lower --steps."
        return RunFinding("timeout", severity, message, remedy, output=_last_lines(outcome))
    if outcome.error:
        ending, where, output = "crashed", location(outcome.error), _error_text(outcome.error)
    else:
        ending, where, output = describe_status(outcome.status), None, _last_lines(outcome)
    rule = "crash"
    remedy = _missing_package_remedy(outcome)
    # An import of Horovod is a fault of the migration, and not a package to install.
    if remedy and not (missing_module(outcome) or "").startswith("horovod"):
        rule, severity = "missing-package", "inconclusive"
    # A crash that only the migrated script has is an error, and its cause is the migration.
    if outcome.error and severity == "inconclusive":
        remedy = crash_remedy(outcome)
    if severity == "inconclusive" and _NEEDS_ARGUMENTS.search(output):
        remedy = "The script needs arguments. Put them at the end of the command, after --."
    if outcome.status == -_SIGKILL:
        remedy = _OUT_OF_MEMORY
    if "Permission denied" in output:
        remedy = _WRITE_REFUSED
    return RunFinding(rule, severity, f"{who} {ending} {when}.", remedy, where, output)


def _ended_badly(outcome: Outcome) -> bool:
    if outcome.events(events.HANG):
        return True
    # TensorFlow 1 can abort while Python shuts down. The script has finished by then, so that is no failure.
    finished = outcome.events(events.FINISH) and not outcome.error and not outcome.timed_out
    if finished and outcome.status < 0:
        return False
    return outcome.status != 0


def _error_text(error: events.UncaughtError) -> str:
    """The exception's type and message, without the stack trace that TensorFlow appends."""
    text = re.split(r"\n+\s*(?:Original stack trace|Errors may have originated)", error["message"])[0]
    return _shortened(f"{error['type']}: {text}".strip().splitlines()[:_OUTPUT_LINES])


def _last_lines(outcome: Outcome) -> str:
    output = _DEPRECATION_NOTICE.sub("", outcome.stderr).strip() or outcome.stdout
    lines = [line for line in output.splitlines() if line.strip()]
    return _shortened(lines[-_OUTPUT_LINES:])


def _shortened(lines: list[str]) -> str:
    return "\n".join(line if len(line) <= _LINE_LENGTH else line[:_LINE_LENGTH] + "..." for line in lines)
