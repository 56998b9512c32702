"""Tells a dropped last batch from other differences between two runs."""

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import Record, location
from npumigrate.verify.trace import Trace

KEEP_EVALUATION_WHOLE = "Drop the last batch of training input only. Pad that of evaluation, and ignore the padding."


def dropped_step(reference: Trace, migrated: Trace) -> int | None:
    """The first step whose shapes differ between the runs, if the reference has a short batch there."""
    full, others = _shapes(reference.steps[0]), [_shapes(step) for step in migrated.steps]
    for index, shapes in enumerate(map(_shapes, reference.steps)):
        if [shapes] != others[index : index + 1]:
            sizes = (pair for two in zip(shapes, full, strict=False) for pair in zip(*two, strict=False))
            return index + 1 if any(size < usual for size, usual in sizes) else None
    return None


def _shapes(step: Record) -> list[list[int]]:
    return [item["shape"] for item in step["inputs"] if item["shape"]]


def check_evaluation(reference: Trace, migrated: Trace) -> Iterator[RunFinding]:
    """Once a training batch is dropped the metrics differ anyway, so the samples are counted."""
    others = _passes(migrated)
    for name, passes in _passes(reference).items():
        for ours, theirs in zip(passes, others.get(name, ()), strict=False):
            sizes, kept = ([item["shape"][0] for item in batches] for batches in (ours, theirs))
            if sizes[-1] < sizes[0] and kept == sizes[:-1]:
                message = f"Evaluation or prediction sees {sum(kept)} samples, and {sum(sizes)} in the reference."
                yield RunFinding("evaluation-dropped", "error", message, KEEP_EVALUATION_WHOLE, location(theirs[0]))
                return


def _passes(trace: Trace) -> dict[str, list[list[Record]]]:
    """For each input, the batches that one graph got between two training steps."""
    found: dict[str, dict[tuple[int, int], list[Record]]] = {}
    for run in trace.runs:
        for item in run["inputs"]:
            if item["shape"] and not run["training"]:
                found.setdefault(item["name"], {}).setdefault((run["step"], run["graph"]), []).append(item)
    return {name: list(passes.values()) for name, passes in found.items()}
