"""Reads an msprof export: a folder in any of CANN's layouts, or one CSV file."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from npumigrate.errors import NpumigrateError
from npumigrate.profiling.msprof.iterations import Iterations, from_step_spans, read_step_trace
from npumigrate.profiling.msprof.layout import files_of_export
from npumigrate.profiling.msprof.table import TableKind, open_table
from npumigrate.profiling.msprof.tasks import Tally, Tasks
from npumigrate.terminal import plural


@dataclass(frozen=True)
class Export:
    path: Path
    files: dict[TableKind, list[Path]]
    tasks: Tasks
    iterations: Iterations | None
    # The AI CPU's work on the input, by node. It is not among the tasks.
    preprocessing: dict[str, Tally]
    # What a reader of the figures has to know.
    notes: list[str]

    @property
    def has_tasks(self) -> bool:
        return bool(self.tasks.types or self.tasks.communication)


def read_export(path: Path) -> Export:
    notes: list[str] = []
    files = files_of_export(path, notes)
    if "op_summary" in files:
        files.pop("op_statistic", None)  # The same tasks again.
    tasks = _read_tasks(files)
    iterations = read_step_trace(files.get("step_trace", [])) or from_step_spans(tasks.steps)
    export = Export(path, files, tasks, iterations, _read_preprocessing(files.get("aicpu", [])), notes)
    if not (export.has_tasks or iterations or export.preprocessing):
        raise NpumigrateError(f"{next(iter(files.values()))[0]} has nothing to show: {_why_empty(export)}.")
    notes += _notes(export)
    return export


def _read_tasks(files: dict[TableKind, list[Path]]) -> Tasks:
    tasks = Tasks()
    for path in files.get("op_summary", []):
        with open_table(path) as table:
            tasks.add_summary(table)
    for path in files.get("op_statistic", []):
        with open_table(path) as table:
            tasks.add_statistics(table)
    return tasks


def _read_preprocessing(paths: list[Path]) -> dict[str, Tally]:
    nodes: dict[str, Tally] = {}
    for path in paths:
        with open_table(path) as table:
            node, total = table.text("node"), table.microseconds("totaltime", required=True)
            for row in table:
                if node(row) and (duration := total(row)) is not None:
                    nodes.setdefault(node(row), Tally()).add(duration)
    return nodes


def _why_empty(export: Export) -> str:
    if export.tasks.unmeasured:
        return "every duration is N/A"
    if list(export.files) == ["step_trace"]:
        return "it has no iteration after the first, in which the graph is compiled"
    return "it has a header but no rows"


def _notes(export: Export) -> Iterator[str]:
    tasks = export.tasks
    folders = {path.parent for kind in ("op_summary", "op_statistic") for path in export.files.get(kind, [])}
    devices = max(len(tasks.devices), len(folders))
    if devices > 1:
        yield f"The tasks of {devices} devices are added together."
    if "op_statistic" in export.files:
        yield "op_statistic has no single ops, no pipe ratios and no communication. Give op_summary for those."
    if tasks.unmeasured:
        yield f"Left out: {plural(tasks.unmeasured, 'row')} whose duration is N/A."
    if tasks.summary_lines:
        yield f"Left out: {plural(tasks.summary_lines, 'row')} with no op, such as a spreadsheet's total."
    if tasks.short_lines:
        yield (
            f"Cells are missing from {plural(tasks.short_lines, 'row')}, of which only the duration is used. "
            "The file was edited or cut short."
        )
    if tasks.guessed_types:
        yield f"The type of {plural(tasks.guessed_types, 'task')} is not recorded: it is guessed from the name."
    if tasks.pruned:
        yield "With this many ops, the time of a single op may be too low. All other totals are exact."
