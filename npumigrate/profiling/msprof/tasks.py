"""Adds up the device's tasks, in memory that does not grow with the table."""

from __future__ import annotations

import functools
import heapq
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

from npumigrate.profiling.msprof.cells import is_measured
from npumigrate.profiling.msprof.table import Row, Table
from npumigrate.profiling.msprof.totals import TaskRows

PIPES = ("mac", "vec", "mte1", "mte2")
# The vendor's limits: shorter tasks are not worth examining, and shorter waits do not count.
SLOW_TASK_US = 20
LONG_WAIT_US = 10
# Beyond this many op names the quickest are dropped, to bound memory. The report then says so.
_MOST_OPS = 100_000
_COMMUNICATION_CORES = ("HCCL", "COMMUNICATION")
_VECTOR_CORES = ("AI_VECTOR_CORE", "MIX_AIV")
_WIDE_TYPES = re.compile(r"\b(?:DT_)?(INT64|DOUBLE)\b")

Ratios = list[float | None]
_Key = TypeVar("_Key")


@dataclass(slots=True)
class Tally:
    """The tasks of one op, of one type, or of the whole run."""

    count: int = 0
    total_us: float = 0.0
    # For each pipe, the time that it was busy and the time over which that was measured.
    busy_us: list[float] = field(default_factory=lambda: [0.0] * len(PIPES))
    measured_us: list[float] = field(default_factory=lambda: [0.0] * len(PIPES))

    def add(self, duration: float, count: int = 1, core_time: float = 0.0, ratios: Ratios | None = None) -> None:
        self.count += count
        self.total_us += duration
        if ratios is None:
            return
        for index, ratio in enumerate(ratios):
            if ratio is not None:
                self.busy_us[index] += ratio * core_time
                self.measured_us[index] += core_time

    @property
    def ratios(self) -> Ratios:
        return [busy / whole if whole else None for busy, whole in zip(self.busy_us, self.measured_us, strict=True)]

    @property
    def bound(self) -> str | None:
        return bound_of(self.ratios)


def bound_of(ratios: Ratios) -> str | None:
    """Whether "memory" or "compute" limits a task. The vendor's rule: memory if mte2 / max(mac, vec) is over 1."""
    mac, vec, _, mte2 = ratios
    if mte2 is None or (mac is None and vec is None) or not (mte2 or mac or vec):
        return None
    return "memory" if mte2 > max(mac or 0, vec or 0) else "compute"


def combined(tallies: Iterable[Tally]) -> Tally:
    whole = Tally()
    for tally in tallies:
        whole.add(tally.total_us, tally.count)
        for index in range(len(PIPES)):
            whole.busy_us[index] += tally.busy_us[index]
            whole.measured_us[index] += tally.measured_us[index]
    return whole


@dataclass
class Tasks:
    types: dict[str, Tally] = field(default_factory=dict)
    communication: dict[str, Tally] = field(default_factory=dict)
    # By name and type, without communication.
    ops: dict[tuple[str, str], Tally] = field(default_factory=dict)
    # By type and 64-bit input type. These tasks are in `types` too.
    ai_cpu: dict[tuple[str, str], Tally] = field(default_factory=dict)
    # aicore_time and aiv_time, where measured.
    core_us: dict[str, float] = field(default_factory=dict)
    memory_bound_us: float = 0.0
    long_waits_us: float = 0.0
    waits_us: float | None = None
    # The first start and the last end of each step, by device.
    steps: dict[tuple[str, float], tuple[float, float]] = field(default_factory=dict)
    devices: set[str] = field(default_factory=set)
    unmeasured: int = 0
    guessed_types: int = 0
    short_lines: int = 0
    summary_lines: int = 0
    pruned: bool = False

    @property
    def computing(self) -> Tally:
        return combined(self.types.values())

    @property
    def communication_us(self) -> float:
        return combined(self.communication.values()).total_us

    @property
    def total_us(self) -> float:
        return self.computing.total_us + self.communication_us

    def add_statistics(self, table: Table) -> None:
        kind = table.text("optype")
        core = table.text("coretype")
        device = table.text("device_id")
        count = table.amount("count")
        for row, duration in self._counted(TaskRows(table, "optype", "totaltime", "coretype")):
            self.devices.add(device(row))
            times = int(count(row) or 0)
            group = self.communication if _communicates(kind(row), core(row)) else self.types
            _tally(group, kind(row)).add(duration, times)
            if core(row) == "AI_CPU":
                _tally(self.ai_cpu, (kind(row), "")).add(duration, times)

    def _counted(self, rows: TaskRows) -> Iterator[tuple[Row, float]]:
        yield from rows
        self.summary_lines += rows.totals
        self.unmeasured += rows.unmeasured

    def add_summary(self, table: Table) -> None:
        name_of = table.text("opname")
        type_of = table.text("optype")
        core_of = table.text("tasktype")
        inputs_of = table.text("inputdatatypes")
        device_of = table.text("device_id")
        rows = TaskRows(table, "opname", "taskduration", "tasktype", "optype", "taskstarttime")
        wait_of = table.microseconds("taskwaittime")
        measure = self._core_reader(table)
        record_step = self._step_recorder(table)
        for row, duration in self._counted(rows):
            name, core, kind = name_of(row), core_of(row), type_of(row)
            if not is_measured(kind) or kind.isdigit():
                kind = _type_from_name(name)
                self.guessed_types += 1
            self.devices.add(device_of(row))
            # It is unknown which cell a short row has lost, so its later cells are not used.
            is_complete = len(row) >= table.width
            if is_complete:
                record_step(row, device_of(row), duration)
            else:
                self.short_lines += 1
            if _communicates(kind, core):
                _tally(self.communication, kind).add(duration)
                continue
            core_time, ratios = measure(row, core, duration) if is_complete else (0.0, None)
            _tally(self.types, kind).add(duration, 1, core_time, ratios)
            _tally(self.ops, (name, kind)).add(duration, 1, core_time, ratios)
            if ratios and duration > SLOW_TASK_US and bound_of(ratios) == "memory":
                self.memory_bound_us += duration
            if core == "AI_CPU":
                wide = _WIDE_TYPES.search(inputs_of(row))
                _tally(self.ai_cpu, (kind, wide[1] if wide else "")).add(duration)
            if is_complete:
                self._add_wait(wait_of(row))
            if len(self.ops) > _MOST_OPS:
                self._forget_quick_ops()

    def _add_wait(self, wait: float | None) -> None:
        if wait is None:
            return
        self.waits_us = (self.waits_us or 0) + wait
        if wait > LONG_WAIT_US:
            self.long_waits_us += wait

    def _core_reader(self, table: Table) -> Callable[[Row, str, float], tuple[float, Ratios | None]]:
        """A function that gives a task's time on its core, and its pipe ratios there."""
        cube_time_of = table.microseconds("aicore_time")
        vector_time_of = table.microseconds("aiv_time")
        split = any(name.startswith(("aic_", "aiv_")) for name in table.columns)
        cube_prefix = "aic_" if split else ""
        cube = [table.amount(f"{cube_prefix}{pipe}_ratio") for pipe in PIPES]
        vector = [table.amount(f"aiv_{pipe}_ratio") for pipe in PIPES]

        def measure(row: Row, core: str, duration: float) -> tuple[float, Ratios | None]:
            cube_time, vector_time = cube_time_of(row), vector_time_of(row)
            for name, time in (("aicore_time", cube_time), ("aiv_time", vector_time)):
                if time is not None:
                    self.core_us[name] = self.core_us.get(name, 0.0) + time
            # The unused half of a split core shows zeros, which are not measurements.
            if split and (core in _VECTOR_CORES or (vector_time and not cube_time)):
                core_time, readers = vector_time, vector
            else:
                core_time, readers = cube_time, cube
            ratios = [read(row) for read in readers]
            if not any(ratios):
                return 0.0, None
            return core_time or duration, ratios

        return measure

    def _step_recorder(self, table: Table) -> Callable[[Row, str, float], None]:
        """A function that widens the span of a task's step so that it covers the task."""
        step_of = table.amount("stepid")
        start_text = table.text("taskstarttime")
        start_column = table.columns.get("taskstarttime")
        if not (start_column and start_column.unit == "us" and "stepid" in table.columns):
            return lambda row, device, duration: None

        def record(row: Row, device: str, duration: float) -> None:
            step = step_of(row)
            # A spreadsheet turns a timestamp into 1.7E+15, which is of no use.
            if step is not None and re.fullmatch(r"\d+([.,]\d+)?", start_text(row)):
                start = float(start_text(row).replace(",", "."))
                first, last = self.steps.get((device, step), (start, start))
                self.steps[device, step] = min(first, start), max(last, start + duration)

        return record

    def _forget_quick_ops(self) -> None:
        self.ops = dict(heapq.nlargest(_MOST_OPS // 4, self.ops.items(), key=lambda item: item[1].total_us))
        self.pruned = True


def _tally(tallies: dict[_Key, Tally], key: _Key) -> Tally:
    if key not in tallies:
        tallies[key] = Tally()
    return tallies[key]


def _communicates(kind: str, core: str) -> bool:
    return core in _COMMUNICATION_CORES or kind[:4].lower() == "hcom"


@functools.lru_cache(maxsize=4096)
def _type_from_name(name: str) -> str:
    """The op type in a name such as trans_TransData_0, conv1/Conv2D_1, aclnnAddmm_MatMulCommon_MatMulV2."""
    if communication := re.match(r"hcom_[A-Za-z]+_", name):
        return communication.group()
    words = [word for word in re.split(r"[/_]", name) if word and not word.isdigit()]
    return re.sub(r"(?<!V)\d+$|(?<=V\d)\d+$", "", words[-1]) if words else "unknown"


def slowest(tallies: dict[_Key, Tally]) -> list[tuple[_Key, Tally]]:
    return sorted(tallies.items(), key=lambda item: -item[1].total_us)
