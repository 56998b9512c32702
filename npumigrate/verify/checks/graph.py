"""Finds ops and inputs in a run's real graph that would fail or be slow on an NPU."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from npumigrate.execution import events
from npumigrate.execution.events import Graph, InputTensor, SessionRun
from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import location
from npumigrate.terminal import listed, plural
from npumigrate.verify.recording import Recording

_FINDINGS_OF_EACH_KIND = 3
_CONSTRUCTS = {
    "float64": (
        "{op} brings float64 into the training step, and an NPU has no float64.",
        "Use float32. NumPy's default is float64, so convert arrays with astype.",
    ),
    "queue-runner": (
        "Input comes from a queue ({op}), a style that the NPU adapter does not support.",
        "Port it to tf.data. Until then, give tf.train.batch num_threads=1.",
    ),
    "v1-control-flow": (
        "{op} is version 1 control flow, which on an NPU fails with changing shapes and takes much memory.",
        "Migrate with --control-flow-v2, or unroll it.",
    ),
    "data-dependent-shape": (
        "The shape that {op} gives depends on the data, so the NPU takes its slow dynamic path.",
        "Keep the size fixed, and multiply by a mask.",
    ),
    "ops-in-loop": (
        "This line adds ops such as {op} to the graph between steps, and an NPU compiles again each time.",
        "Build the op once, before the loop, and feed it what changes.",
    ),
    "initializers-together": (
        "One run initialises both variables and an iterator. On an NPU the weights then start at zero.",
        "Run the two initialisers in separate calls.",
    ),
}


def check_graphs(recording: Recording, static_batch: bool) -> Iterator[RunFinding]:
    yield from _first_changing_shape(recording.steps, static_batch)
    yield from _first_changing_shape([run for run in recording.runs if not run["training"]], static_batch)
    yield from _varying_fetches(recording)
    for kind, (message, remedy) in _CONSTRUCTS.items():
        found = [record for record in recording.outcome.events(events.CONSTRUCT) if record["kind"] == kind]
        shown = found[:_FINDINGS_OF_EACH_KIND]
        for record in shown:
            text = message.format(op=record["op"])
            if record is shown[-1] and len(found) > len(shown):
                text += f" This also applies to {plural(len(found) - len(shown), 'more line')}."
            yield RunFinding(kind, "warning", text, remedy, location(record))


def _first_changing_shape(runs: list[SessionRun], static_batch: bool) -> Iterator[RunFinding]:
    """Report only the first change, because the tensors of a batch change together."""
    first_seen: dict[tuple[int | None, str], InputTensor] = {}
    for run in runs:
        # Hooks change the fetches of a training step, and so its graph, but its input is the same.
        graph = None if run["training"] else run["graph"]
        for tensor in run["inputs"]:
            before = first_seen.setdefault((graph, tensor["name"]), tensor)
            if before["shape"] != tensor["shape"]:
                yield _shape_finding(run, before, tensor, static_batch)
                return


def _shape_finding(run: SessionRun, before: InputTensor, after: InputTensor, static_batch: bool) -> RunFinding:
    when = f"at step {run['step']}" if run["training"] else "between evaluation runs"
    message = (
        f"The shape of {after['name']} changes from {before['shape']} to {after['shape']} {when}. "
        "An NPU compiles again or takes its slow dynamic path, and the operator tuner refuses the graph."
    )
    if before["shape"][1:] != after["shape"][1:]:
        remedy = "Pad to a fixed length, or to a few buckets."
    elif not run["training"]:
        remedy = "Pad the last batch to the full size and ignore the padding. Dropping it would lose samples."
    elif after["fed"]:
        remedy = "Feed full batches only: drop or pad the last one."
    elif static_batch:
        remedy = "Batch with drop_remainder=True. The rewriter did not add that here."
    else:
        remedy = "Batch with drop_remainder=True. --static-batch adds that for you."
    return RunFinding("changing-shape", "warning", message, remedy, location(after))


def _varying_fetches(recording: Recording) -> Iterator[RunFinding]:
    """Compare only graphs that update the same weights. The two optimizers of a GAN are two different steps."""
    by_update: dict[int, list[Graph]] = defaultdict(list)
    for graph in recording.outcome.events(events.GRAPH):
        if graph["training"]:
            by_update[graph["updates"]].append(graph)
    for graphs in by_update.values():
        fetches = [set(graph["fetches"]) for graph in graphs]
        if varying := sorted(set.union(*fetches) - set.intersection(*fetches)):
            yield RunFinding(
                "varying-fetches",
                "warning",
                f"The training step runs with {len(graphs)} different sets of fetches, and an NPU compiles "
                f"a graph for each. Only some steps fetch {listed(varying)}.",
                "Fetch the same tensors at every step, or make summaries and logging rare.",
                location(graphs[1]),
            )
