"""Runs scripts on a TensorFlow runtime, with the simulator's stand-ins and probes."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from npumigrate.execution import processes
from npumigrate.execution.events import Record
from npumigrate.execution.records import Outcome
from npumigrate.execution.runtime import Runtime
from npumigrate.simulator import plan
from npumigrate.simulator.ranks import exchange

NPU_STAND_INS = ("stand_ins/ascend",)
HOROVOD_STAND_IN = ("stand_ins/gpu",)

_BOOT = Path(plan.__file__).with_name("boot")
_POLL_SECONDS = 0.025
# How long a script on our terminal gets for its clean-up, such as an upload, before it is killed.
_GRACE_SECONDS = 10


@dataclass(frozen=True)
class Launch:
    """One process to run."""

    # What follows `python`: a script and its arguments, or "-m", a module and its arguments.
    command: Sequence[str]
    cwd: Path
    env: Mapping[str, str] = field(default_factory=dict)
    # Stop after this many training steps.
    steps: int | None = None
    obs_root: Path | None = None
    timeout: float | None = None
    # Modules of npumigrate/simulator/probes, each with its options: see simulator/probe.py.
    probes: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    stand_ins: Sequence[str] = NPU_STAND_INS
    # True if the sessions run on a real NPU, which needs no help with the ops that a CPU lacks.
    on_device: bool = False
    # Give the script our terminal, instead of capturing its output.
    echo: bool = False
    # The folder that the ranks of a job share: see `as_ranks`.
    exchange: Path | None = None


def launch(runtime: Runtime, one: Launch, on_record: Callable[[Record], None] | None = None) -> Outcome:
    """Run one process to its end. `on_record` gets each record as it arrives, for a progress bar."""

    def report(index: int, record: Record) -> None:
        if on_record:
            on_record(record)

    (outcome,) = launch_all(runtime, [one], report)
    return outcome


def launch_all(
    runtime: Runtime, launches: Sequence[Launch], on_record: Callable[[int, Record], None] | None = None
) -> list[Outcome]:
    """Run several processes at the same time. No process or temporary file is left, even after an error."""
    with scratch_folder() as folder:
        running: list[_Running] = []
        try:
            for index, one in enumerate(launches):
                running.append(_Running(runtime, one, folder / str(index)))
            while any(process.status is None for process in running):
                time.sleep(_POLL_SECONDS)
                for index, process in enumerate(running):
                    for record in process.advance():
                        if on_record:
                            on_record(index, record)
        except KeyboardInterrupt as interruption:
            number = signal.SIGTERM if isinstance(interruption, processes.Terminated) else signal.SIGINT
            for process in running:
                process.ask_to_end(number)
            raise
        finally:
            for process in running:
                process.end()
        return [process.outcome() for process in running]


def as_ranks(one: Launch, count: int, folder: Path) -> list[Launch]:
    """The processes of a job on `count` devices, with the variables that a launch script would set."""
    folder.mkdir(parents=True, exist_ok=True)
    return [replace(one, env={**one.env, **_rank_variables(rank, count)}, exchange=folder) for rank in range(count)]


def _rank_variables(rank: int, count: int) -> dict[str, str]:
    return {"RANK_SIZE": str(count), "RANK_ID": str(rank), "ASCEND_DEVICE_ID": str(rank), "DEVICE_ID": str(rank)}


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    with (
        processes.termination_raises(),
        tempfile.TemporaryDirectory(prefix="npumigrate-", ignore_cleanup_errors=True) as folder,
    ):
        yield Path(os.path.realpath(folder))


class _Running:
    def __init__(self, runtime: Runtime, one: Launch, folder: Path) -> None:
        self.status: int | None = None
        self._launch = one
        self._timed_out = False
        self._records: list[Record] = []
        self._read_bytes = 0
        self._records_file = folder / "records"
        self._output = (folder / "stdout", folder / "stderr")
        folder.mkdir()
        for file in (self._records_file, *self._output):
            file.touch()
        plan_file = folder / "plan.json"
        plan_file.write_text(json.dumps(asdict(self._plan(runtime))), encoding="utf-8")
        environment = {**environment_for(runtime, one), plan.VARIABLE: str(plan_file)}
        self._started = time.monotonic()
        command = [str(runtime.python), *one.command]
        child = processes.spawn(command, one.cwd, environment, None if one.echo else self._output)
        self._tree = processes.ProcessTree(child)

    def _plan(self, runtime: Runtime) -> plan.Plan:
        one = self._launch
        return plan.Plan(
            records=str(self._records_file),
            tf2=runtime.kind == "tf2",
            on_device=one.on_device,
            steps=one.steps,
            obs_root=os.path.abspath(one.obs_root) if one.obs_root else None,
            stand_ins=list(one.stand_ins),
            probes={name: dict(options) for name, options in one.probes.items()},
            exchange=str(one.exchange) if one.exchange else None,
        )

    def advance(self) -> list[Record]:
        """End the process if it is done or overdue, and return the records that are new."""
        if self.status is not None:
            return []
        if self._tree.poll() is not None:
            self.end()
        elif self._launch.timeout and time.monotonic() - self._started > self._launch.timeout:
            self._timed_out = True
            self.ask_to_end(signal.SIGTERM)
            self.end()
        return self._read_new_records()

    def _read_new_records(self) -> list[Record]:
        with self._records_file.open("rb") as file:
            file.seek(self._read_bytes)
            # The script may still be writing the last line.
            lines = [line for line in file if line.endswith(b"\n")]
        self._read_bytes += sum(map(len, lines))
        new = [json.loads(line) for line in lines]
        self._records += new
        return new

    def ask_to_end(self, number: int) -> None:
        if self.status is None and self._launch.echo:
            self._tree.interrupt(number)
            deadline = time.monotonic() + _GRACE_SECONDS
            while self._tree.poll() is None and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)

    def end(self) -> None:
        if self.status is None:
            self.status = self._tree.kill()
            if self._launch.exchange:
                rank = int(self._launch.env["RANK_ID"])
                Path(exchange.ended_marker(str(self._launch.exchange), rank)).touch()

    def outcome(self) -> Outcome:
        assert self.status is not None
        stdout, stderr = map(_tail, self._output)
        return Outcome(self.status, self._timed_out, stdout, stderr, self._records)


def environment_for(runtime: Runtime, one: Launch) -> dict[str, str]:
    # On a device, the platform or the launch script sets JOB_ID.
    environment = {"JOB_ID": "npumigrate", "TF_CPP_MIN_LOG_LEVEL": "2", **runtime.environment()}
    if not one.echo:
        environment.update(PYTHONIOENCODING="utf-8", PYTHONUNBUFFERED="1")
    environment.update(one.env)
    import_path = [str(_BOOT)]
    if environment.get("PYTHONPATH"):
        import_path.append(environment["PYTHONPATH"])
    environment["PYTHONPATH"] = os.pathsep.join(import_path)
    return environment


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - processes.OUTPUT_BYTES))
        return file.read().decode("utf-8", "replace").replace("\r\n", "\n")
