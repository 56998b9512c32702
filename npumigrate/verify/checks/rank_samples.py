"""Checks that the ranks of a job train on different samples."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from statistics import fmean

from npumigrate.execution import events
from npumigrate.execution.findings import RunFinding, Severity
from npumigrate.execution.records import location
from npumigrate.simulator.probes.rank_shares import MOST_ROWS
from npumigrate.verify.recording import Recording

# The digest of each sample.
Batch = list[str]

# Real data has some equal rows, and this share of a step may be such.
_EQUAL_ROWS = 0.02
_SPLIT = (
    "Keep split_batches() below init_ranks(). It splits a batch that has a row for each rank, "
    "in placeholders whose first dimension is None."
)
_SHARD = "Shard the input before any shuffle, or keep split_batches(), which lets rank 0 read for all ranks."
_BY_HAND = "Give each rank its own part of the data, as with dataset.shard(get_npu_rank_size(), get_npu_rank_id())."


def check_shuffles(root: Recording, severity: Severity) -> Iterator[RunFinding]:
    for record in root.outcome.events(events.SHARD_AFTER_SHUFFLE):
        message = (
            "This shard is taken after a shuffle without a seed. Each rank shuffles in its own way, "
            "so some samples go to several ranks and others to none."
        )
        remedy = "Shard first, or give the shuffle a seed. Dataset.list_files shuffles too, unless shuffle=False."
        yield RunFinding("shard-after-shuffle", severity, message, remedy, location(record))


def check_same_batches(ranks: Sequence[Recording]) -> Iterator[RunFinding]:
    """For a job that was written by hand. Its ranks may draw their samples at random, as Horovod's examples do."""
    steps = _steps(ranks)
    if steps and all(map(_is_one_batch, steps)):
        message = "Every rank trains on the same batch in each step, so more devices bring no gain."
        yield RunFinding("same-samples", "warning", message, _BY_HAND)


def check_samples(ranks: Sequence[Recording], alone: Recording, splits_batches: bool) -> Iterator[RunFinding]:
    """Yields nothing if the ranks have different samples in each step. `alone` is the same script as one process."""
    steps = _steps(ranks)
    own_records = [record for record in alone.outcome.events(events.SAMPLES) if record["digests"]]
    if not steps or not own_records:
        message = "The training steps get no batch from a feed, a queue or tf.data, so their samples were not compared."
        yield RunFinding("samples-not-seen", "warning", message, "Make sure that each rank trains on other samples.")
        return
    is_fed, where = own_records[0]["fed"], location(own_records[0])
    own = [record["digests"].split() for record in own_records]
    shared = fmean(_repeated_share([sample for batch in step for sample in set(batch)]) for step in steps)
    # Data may have equal rows, or be so short that it comes round again. One process then repeats samples too.
    batches_in_a_step = 1 if is_fed else len(ranks)
    groups = [own[start : start + batches_in_a_step] for start in range(max(len(own) - batches_in_a_step, 0) + 1)]
    expected = fmean(_repeated_share([sample for batch in group for sample in batch]) for group in groups)
    are_the_same = all(map(_is_one_batch, steps))
    can_tell = are_the_same or len(own) >= batches_in_a_step
    counted = f"In a step, {shared:.0%} of the samples are ones that another rank has too."
    # Half of one rank's batch is more than chance explains.
    if can_tell and shared - expected >= 0.5 / len(ranks):
        message = "Every rank trains on the same batch in each step." if are_the_same else counted
        yield RunFinding("same-samples", "error", message, _SPLIT if is_fed else _SHARD, where)
    elif shared > _EQUAL_ROWS:
        message = f"{counted} One process repeats {expected:.0%} too, so the data may have equal rows or be short."
        yield RunFinding("samples-repeat", "note", message)
    elif splits_batches and is_fed and len(steps[0][0]) == len(own[0]) < MOST_ROWS:
        message = (
            "Each rank loads a whole batch of its own. If they all draw from the same data, their samples overlap."
        )
        yield RunFinding("batch-not-split", "warning", message, _SPLIT, where)


def _steps(ranks: Sequence[Recording]) -> list[tuple[Batch, ...]]:
    """For each step that has samples, the batch of each rank."""
    by_rank = [[record["digests"].split() for record in rank.outcome.events(events.SAMPLES)] for rank in ranks]
    return [step for step in zip(*by_rank, strict=False) if all(step)]


def _is_one_batch(step: Sequence[Batch]) -> bool:
    return all(sorted(batch) == sorted(step[0]) for batch in step)


def _repeated_share(samples: Batch) -> float:
    return 1 - len(set(samples)) / len(samples)
