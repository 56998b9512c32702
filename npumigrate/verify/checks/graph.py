"""What the real graph and feeds of a run hold that would make an NPU fail or crawl."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import Record, location
from npumigrate.verify.trace import Trace

_MOST_OF_A_KIND = 3
_CONSTRUCTS = {
    "py-func": (
        "The training step calls Python through {op}, which an NPU cannot run.",
        "Move it into Dataset.map, rewrite it with TensorFlow ops, or turn on mix_compile_mode.",
    ),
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
        "Call tf.enable_control_flow_v2() and tf.enable_resource_variables() first, or unroll it.",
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


def check_graphs(trace: Trace) -> Iterator[RunFinding]:
    yield from _changing_shapes(trace)
    yield from _varying_fetches(trace)
    for kind, (message, remedy) in _CONSTRUCTS.items():
        found = [record for record in trace.outcome.events("construct") if record["kind"] == kind]
        for index, record in enumerate(found[:_MOST_OF_A_KIND], 1):
            more = len(found) - index if index == _MOST_OF_A_KIND else 0
            text = message.format(op=record["op"]) + (f" So do {more} more lines." if more else "")
            yield RunFinding(kind, "warning", text, remedy, location(record))


def _changing_shapes(trace: Trace) -> Iterator[RunFinding]:
    """One finding for training and one for evaluation: a batch's tensors change together."""
    for training in (True, False):
        first: dict[tuple[int, str], Record] = {}
        for run in (run for run in trace.runs if run["training"] == training):
            # Hooks vary the fetches of a training step, and it is the same input still.
            graph = -1 if training else run["graph"]
            changed = [i for i in run["inputs"] if first.setdefault((graph, i["name"]), i)["shape"] != i["shape"]]
            if changed:
                yield _shape_finding(run, first[graph, changed[0]["name"]], changed[0])
                break


def _shape_finding(run: Record, before: Record, after: Record) -> RunFinding:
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
    else:
        remedy = "Batch with drop_remainder=True; --static-batch writes that in."
    return RunFinding("changing-shape", "warning", message, remedy, location(after))


def _varying_fetches(trace: Trace) -> Iterator[RunFinding]:
    """The optimizers of a GAN are different steps, not one step that varies."""
    by_update: dict[int, list[Record]] = defaultdict(list)
    for graph in trace.outcome.events("graph"):
        if graph["training"]:
            by_update[graph["updates"]].append(graph)
    for graphs in by_update.values():
        fetches = [set(graph["fetches"]) for graph in graphs]
        if varying := sorted(set.union(*fetches) - set.intersection(*fetches)):
            names = ", ".join(varying[:3]) + (" and more" if len(varying) > 3 else "")
            yield RunFinding(
                "varying-fetches",
                "warning",
                f"The training step runs with {len(graphs)} different sets of fetches, and an NPU compiles "
                f"a graph for each. Only some steps fetch {names}.",
                "Fetch the same tensors at every step, or make summaries and logging rare.",
                location(graphs[1]),
            )
