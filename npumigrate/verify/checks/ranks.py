"""Checks that the ranks of a job train one model together, in step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from npumigrate.execution import events
from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import location
from npumigrate.verify.recording import Recording, checksums


class Remedies(NamedTuple):
    broadcast: str
    averaging: str


BY_HAND = Remedies(
    "Broadcast rank 0's variables after initialising them, with a hook, callback or op.",
    "Average the gradients: wrap the optimizer in npu_distributed_optimizer_wrapper.",
)
WITH_HELPERS = Remedies(
    "Call broadcast_initial_state() after init_ranks(), before any variable is initialised.",
    "Call average_gradients() after init_ranks(), and pass the result of tf.gradients through averaged().",
)


def check_ranks(ranks: Sequence[Recording], remedies: Remedies) -> list[RunFinding]:
    """Return the findings for the first rank that differs from rank 0."""
    root = ranks[0]
    for rank, other in enumerate(ranks[1:], 1):
        findings = [
            *_different_weights(root, other, rank, remedies),
            *_different_step_counts(root, other, rank),
            *_different_graphs(root, other, rank),
        ]
        if findings:
            return findings
    return []


def check_broadcast(root: Recording, remedies: Remedies) -> Iterator[RunFinding]:
    """Ranks that start from constants, or from the script's own seed, agree even without a broadcast."""
    if not root.outcome.events(events.VARIABLES_BROADCAST):
        message = "No variable is broadcast. The ranks agree only because they happen to start from the same values."
        yield RunFinding("no-broadcast", "error", message, remedies.broadcast)


def _different_weights(root: Recording, other: Recording, rank: int, remedies: Remedies) -> Iterator[RunFinding]:
    ours, theirs = checksums(root.final_weights), checksums(other.final_weights)
    differing = [name for name in ours | theirs if ours.get(name) != theirs.get(name)]
    if not differing:
        return
    count = f"{len(differing)} of {len(ours)}"
    message = f"Ranks 0 and {rank} end with different weights: {count}, starting with {differing[0]}."
    if checksums(root.initial_weights) != checksums(other.initial_weights):
        yield RunFinding("ranks-differ", "error", f"{message} They differ before the first step.", remedies.broadcast)
    else:
        yield RunFinding("ranks-differ", "error", f"{message} They start out equal.", remedies.averaging)


def _different_step_counts(root: Recording, other: Recording, rank: int) -> Iterator[RunFinding]:
    if len(root.steps) != len(other.steps):
        message = f"Rank 0 ends after step {len(root.steps)}, and rank {rank} after step {len(other.steps)}."
        yield RunFinding("steps-differ", "error", message, "Give every rank the same number of batches.")


def _different_graphs(root: Recording, other: Recording, rank: int) -> Iterator[RunFinding]:
    """A new set of fetches is a new graph, and its collective ops wait for the same graph on the other ranks."""
    ours, theirs = _new_collective_graphs(root), _new_collective_graphs(other)
    unmatched_steps = ours.keys() ^ theirs.keys()
    if not unmatched_steps:
        return
    step = min(unmatched_steps)
    if step in ours:
        graph, changing_rank, other_rank = ours[step], 0, rank
    else:
        graph, changing_rank, other_rank = theirs[step], rank, 0
    yield RunFinding(
        "ranks-hang",
        "error",
        f"At step {step}, rank {changing_rank} starts to run a different graph while rank {other_rank} does not, "
        "because its training step fetches other tensors. On devices the job would hang.",
        "Fetch the same tensors on every rank, summaries included, and let only rank 0 write them.",
        location(graph),
    )


def _new_collective_graphs(recording: Recording) -> dict[int, events.Graph]:
    """The training graphs that have collective ops, by the step at which each first ran."""
    graphs = recording.outcome.events(events.GRAPH)
    return {graph["step"]: graph for graph in graphs if graph["training"] and graph["collective"]}
