"""Whether the ranks of a job train one model together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import location
from npumigrate.verify.trace import Trace


def check_ranks(ranks: Sequence[Trace]) -> Iterator[RunFinding]:
    for rank, trace in enumerate(ranks[1:], 1):
        found = [*_different_weights(ranks[0], trace, rank), *_different_graphs(ranks[0], trace, rank)]
        if found:
            yield from found
            return


def _different_weights(root: Trace, other: Trace, rank: int) -> Iterator[RunFinding]:
    ours, theirs = root.final_weights, other.final_weights
    apart = [name for name in {**ours, **theirs} if ours.get(name, [None])[0] != theirs.get(name, [None])[0]]
    if not apart:
        return
    message = f"Ranks 0 and {rank} end with different weights: {len(apart)} of {len(ours)}, the first {apart[0]}."
    starts = [
        {name: digest for name, (digest, _) in trace.variables.get(0, {}).get("weights", {}).items()}
        for trace in (root, other)
    ]
    if starts[0] != starts[1]:
        message += " They differ before the first step."
        remedy = "Broadcast rank 0's variables after initialising them, with a hook, callback or op."
    else:
        message += " They start out equal."
        remedy = "Average the gradients: wrap the optimizer in npu_distributed_optimizer_wrapper."
    yield RunFinding("ranks-differ", "error", message, remedy)


def _different_graphs(root: Trace, other: Trace, rank: int) -> Iterator[RunFinding]:
    """A new set of fetches is a new graph, and its collectives wait for that graph on the other ranks."""
    new = [
        {graph["step"]: graph for graph in trace.outcome.events("graph") if graph["training"] and graph["collective"]}
        for trace in (root, other)
    ]
    if alone := sorted(new[0].keys() ^ new[1].keys()):
        step = alone[0]
        moves, stays = (0, rank) if step in new[0] else (rank, 0)
        yield RunFinding(
            "ranks-hang",
            "error",
            f"At step {step}, rank {moves} starts to run a different graph while rank {stays} does not, "
            "because its training step fetches other tensors. On devices the job would hang.",
            "Fetch the same tensors on every rank, summaries included, and let only rank 0 write them.",
            location({**new[0], **new[1]}[step]),
        )
