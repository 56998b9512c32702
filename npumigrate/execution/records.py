"""What came back from one process: its status, its output, and the simulator's records."""

from __future__ import annotations

import signal
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from npumigrate.execution import events
from npumigrate.execution.events import Event, RecordType, UncaughtError
from npumigrate.frameworks.npu_options import Setting

NPU_OPTIMIZER = "NpuOptimizer"
# These end a child that crashed or ran out of memory. Others, such as SIGTERM, are requests to end.
_CRASH_SIGNALS = ("SIGSEGV", "SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGKILL")
_CRASH_STATUSES = {-number for number in signal.Signals if number.name in _CRASH_SIGNALS}


class Location(NamedTuple):
    file: str
    line: int


def location(record: events.Located) -> Location | None:
    where = record["where"]
    return Location(*where) if where else None


@dataclass(frozen=True)
class RecordedSession:
    """A session's config, as the script gave it."""

    where: Location | None
    ran: bool
    # True if it first ran before anything had imported npu_bridge.
    lacks_bridge: bool
    # True if Keras opened it, because the script had not set a session.
    by_keras: bool
    # The names of the custom optimizer entries, in order.
    optimizers: list[str]
    # The parameter_map of the NpuOptimizer entries. As in the adapter, later entries win.
    settings: dict[str, Setting]
    # These two are names, such as "OFF" and "DEFAULT".
    remapping: str
    memory_optimization: str
    # The Grappler passes, where the config lists them.
    passes: list[str]
    # The whole ConfigProto in protobuf's text format.
    text: str

    @property
    def options(self) -> dict[str, Any]:
        return {key: self.settings[key].value for key in sorted(self.settings)}

    @property
    def remaps(self) -> bool:
        return "remap" in self.passes if self.passes else self.remapping != "OFF"

    @property
    def on_npu(self) -> bool:
        return self.optimizers == [NPU_OPTIMIZER] and not self.remaps


@dataclass(frozen=True)
class ChildCrash:
    """A process that the script started, and that crashed."""

    # None for a command of `os.system` that is not Python.
    pid: int | None
    # The command line, or the name of a `multiprocessing.Process`. Empty if the script never waited for it.
    command: str
    status: int | None
    # The line that raised the exception, or else the line that started the process.
    where: Location | None
    error: UncaughtError | None


@dataclass(frozen=True)
class Outcome:
    # As in subprocess: negative for a signal.
    status: int
    timed_out: bool
    # Empty where the output went to the terminal.
    stdout: str
    stderr: str
    records: list[events.Record]

    def events(self, event: Event[RecordType]) -> list[RecordType]:
        """The records of one event, in order: `outcome.events(events.STEP)`."""
        return [record for record in self.records if event.matches(record)]

    @property
    def steps(self) -> int:
        """The training steps that were completed."""
        return len(self.events(events.STEP))

    @cached_property
    def sessions(self) -> list[RecordedSession]:
        """The sessions in the order of opening, including those of the script's child processes."""
        first_runs = {(record["pid"], record["session"]): record for record in self.events(events.SESSION_RAN)}
        return [
            _session(record, first_runs.get((record["pid"], record["session"])))
            for record in self.events(events.SESSION)
        ]

    @property
    def error(self) -> UncaughtError | None:
        """The exception that ended the script."""
        errors = self.events(events.ERROR)
        return errors[-1] if errors and self.status else None

    @cached_property
    def child_crashes(self) -> list[ChildCrash]:
        """The children that raised an exception, were killed by a fault, or are Python and exited with an error.

        The status of another program is its answer, as with `grep`. What fails after the step limit has ended the
        script does not count: a worker then finds its pipe closed.
        """
        pythons = [record["pid"] for record in self.events(events.START)]
        errors: dict[int | None, UncaughtError] = {}
        failures: list[events.ChildFailure] = []
        script_is_ending = False
        for record in self.records:
            if record["pid"] == pythons[0] and _ends_script(record):
                script_is_ending = True
            elif events.ERROR.matches(record) and not script_is_ending:
                errors[record["pid"]] = record
            elif events.CHILD_FAILED.matches(record):
                python_failed = record["child"] in pythons and record["status"] > 0 and not script_is_ending
                if python_failed or record["status"] in _CRASH_STATUSES:
                    failures.append(record)
        crashes = []
        for failure in failures:
            error = errors.pop(failure["child"], None)
            where = (error and location(error)) or location(failure)
            crashes.append(ChildCrash(failure["child"], failure["command"], failure["status"], where, error))
        return crashes + [ChildCrash(pid, "", None, location(error), error) for pid, error in errors.items()]


def _ends_script(record: events.Record) -> bool:
    if events.STOP.matches(record):
        return record["exits"]
    return events.ERROR.matches(record) or events.FINISH.matches(record)


def _session(record: events.SessionOpened, first_run: events.SessionFirstRun | None) -> RecordedSession:
    entries = [entry for entry in record["optimizers"] if entry["name"] == NPU_OPTIMIZER]
    return RecordedSession(
        where=location(record),
        ran=first_run is not None,
        lacks_bridge=first_run is not None and not first_run["has_bridge"],
        by_keras=record["by_keras"],
        optimizers=[entry["name"] for entry in record["optimizers"]],
        settings={key: Setting(**item) for entry in entries for key, item in entry["options"].items()},
        remapping=record["remapping"],
        memory_optimization=record["memory_optimization"],
        passes=record["passes"],
        text=record["text"],
    )
