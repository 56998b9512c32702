"""Tells a dropped last batch from other differences between two runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from npumigrate.execution.events import InputTensor, SessionRun
from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import location
from npumigrate.verify.recording import Recording

KEEP_EVALUATION_WHOLE = "Drop the last batch only in training. In evaluation, pad it and ignore the padding."

Shapes = list[list[int]]


def dropped_step(reference: Recording, migrated: Recording) -> int | None:
    """Return the first step whose shapes differ between the runs, if the reference has a short batch there."""
    full_shapes = _shapes(reference.steps[0])
    for index, step in enumerate(reference.steps):
        shapes = _shapes(step)
        if index >= len(migrated.steps) or shapes != _shapes(migrated.steps[index]):
            return index + 1 if _is_smaller(shapes, full_shapes) else None
    return None


def _shapes(step: SessionRun) -> Shapes:
    return [tensor["shape"] for tensor in step["inputs"] if tensor["shape"]]


def _is_smaller(shapes: Shapes, full_shapes: Shapes) -> bool:
    for shape, full_shape in zip(shapes, full_shapes, strict=False):
        if any(size < full_size for size, full_size in zip(shape, full_shape, strict=False)):
            return True
    return False


def check_evaluation(reference: Recording, migrated: Recording) -> Iterator[RunFinding]:
    """Count the samples of each evaluation. The metrics say nothing once a training batch has been dropped."""
    migrated_passes = _evaluation_passes(migrated)
    for name, reference_passes in _evaluation_passes(reference).items():
        for expected, seen in zip(reference_passes, migrated_passes.get(name, ()), strict=False):
            sizes, kept = _batch_sizes(expected), _batch_sizes(seen)
            if sizes[-1] < sizes[0] and kept == sizes[:-1]:
                message = f"Evaluation or prediction sees {sum(kept)} samples, and {sum(sizes)} in the reference."
                yield RunFinding("evaluation-dropped", "error", message, KEEP_EVALUATION_WHOLE, location(seen[0]))
                return


def _batch_sizes(batches: list[InputTensor]) -> list[int]:
    return [batch["shape"][0] for batch in batches]


def _evaluation_passes(recording: Recording) -> dict[str, list[list[InputTensor]]]:
    """The passes of each input. A pass is the batches that one graph got between two training steps."""
    batches: dict[tuple[str, int, int], list[InputTensor]] = defaultdict(list)
    for run in recording.runs:
        for tensor in run["inputs"]:
            if tensor["shape"] and not run["training"]:
                batches[tensor["name"], run["step"], run["graph"]].append(tensor)
    passes = defaultdict(list)
    for (name, _step, _graph), one_pass in batches.items():
        passes[name].append(one_pass)
    return passes
