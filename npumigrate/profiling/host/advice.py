"""Advice for a script, each piece from something that the run showed."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from statistics import fmean, median

from npumigrate.execution.events import FileReads
from npumigrate.execution.records import Location
from npumigrate.profiling.advice import Advice, duration
from npumigrate.profiling.host import costs
from npumigrate.profiling.host.costs import Cost
from npumigrate.profiling.host.figures import HostProfile, TimedStep, stack_of
from npumigrate.profiling.host.sources import statement_at
from npumigrate.terminal import listed

_LEAST_REPEATED = 0.25
_SMALL_BATCH = 16
_THEN_OFFLOAD = (
    "Once a step takes its batch from tf.data and does nothing else, --loop-offload N keeps the loop on the device."
)


def advise(profile: HostProfile) -> list[Advice]:
    # A cache that fills during the first epoch is not a problem, so costs are judged on the later steps.
    steps = profile.steps[len(profile.steps) // 2 :]
    return [
        *_reads(steps),
        *_repeated_features(steps),
        *_no_prefetch(steps),
        # Training that waits for slow input is one fault, and the first finding names its line.
        *(list(_slow_input(steps)) or _waiting(steps)),
        *_host_work(steps),
        *_small_batch(profile),
        *_changing_shapes(profile.warmup + profile.steps),
    ]


def _reads(steps: list[TimedStep]) -> Iterator[Advice]:
    sites: dict[tuple[Location, str], list[FileReads]] = defaultdict(list)
    for step in steps:
        for read in step.record["reads"]:
            sites[stack_of(read)[-1], read["reader"]].append(read)
    for (where, reader), reads in sites.items():
        cost = costs.cost_of_read(stack_of(reads[0]), reads[0]["background"], steps)
        count = sum(read["count"] for read in reads)
        again = sum(read["again"] for read in reads)
        evidence = f"Loading takes {cost}, with {count:,} reads in the last {len(steps)} steps"
        if cost.matters and again >= count * _LEAST_REPEATED:
            example = os.path.basename(max(reads, key=lambda read: read["again"])["example"])
            yield cost.advice(
                "repeated-reads",
                f"The same files are read again and again, such as {example}. {evidence}, {again:,} of them repeats.",
                "Preload them before the loop, or cache what is decoded (functools.lru_cache, "
                "Dataset.cache). Keep random augmentation outside the cache.",
                where,
            )
        elif cost.matters and count >= len(steps):
            yield cost.advice(
                "reads-in-loop",
                f"Files are read inside each step. {evidence}. The run may be too short to see a repeat.",
                "If every epoch reads them, preload or cache them, or pack them into TFRecords once.",
                where,
            )
        if reader == "librosa.load":
            yield Advice(
                "librosa-load",
                "warning",
                f"librosa.load runs during training: {count:,} times in the last {len(steps)} steps.",
                "For WAV files, use scipy.io.wavfile.read. It returns (rate, samples), in that order. "
                "It does not resample (librosa does, to 22,050 Hz unless given sr), mix stereo to mono, "
                "or scale to float32: divide int16 by 32768. Convert the files to your rate, once.",
                where,
            )


def _repeated_features(steps: list[TimedStep]) -> Iterator[Advice]:
    repeated = fmean(step.record["repeated"] for step in steps)
    cost = Cost(steps, costs.loads)
    if not cost.matters:
        cost = Cost(steps, costs.in_background)
    if repeated >= _LEAST_REPEATED and cost.matters:
        yield cost.advice(
            "repeated-features",
            f"Making batches takes {cost}, though {repeated:.0%} of their samples are, bit for bit, "
            "those of earlier steps.",
            "Compute the features once, and cache them in memory or in a .npy file.",
        )


def _no_prefetch(steps: list[TimedStep]) -> Iterator[Advice]:
    for where in dict.fromkeys(tuple(where or ()) for step in steps for where in step.record["no_prefetch"]):
        yield Advice(
            "no-prefetch",
            "warning",
            "This tf.data pipeline has no prefetch, so each step waits while its batch is made.",
            "End the pipeline with .prefetch(tf.data.experimental.AUTOTUNE).",
            statement_at(*where) if where else None,
        )
    loading = Cost(steps, costs.loads)
    each_step = median(step.host + step.preparation for step in steps) > costs.LEAST_SECONDS
    if loading.matters and each_step and any(step.record["fed"] for step in steps):
        yield loading.advice(
            "no-prefetch",
            f"Nothing is prefetched: training stands still for {loading} while the next batch is made.",
            "Make batches ahead of the step, with tf.data.Dataset.from_generator(...).prefetch(2), "
            "or in worker processes that fill a queue. One generator hides only as much time as the step's "
            f"other work takes: beyond that, it needs less to do, or several processes. {_THEN_OFFLOAD}",
        )


def _slow_input(steps: list[TimedStep]) -> Iterator[Advice]:
    whole = fmean(step.seconds for step in steps)
    seconds = min(whole, fmean(step.input for step in steps))
    if seconds > max(costs.LEAST_SECONDS, whole * costs.BUSY_THREAD_SHARE):
        cost = Cost(steps, costs.makes_input)
        yield cost.advice(
            "slow-workers",
            f"Python takes {duration(seconds * 1e6)} a step ({seconds / whole:.0%}) to make the input, in another "
            "thread or process. No step can be quicker than that, on any device and with any prefetch.",
            "Give it less to do (cache what it computes, or write TFRecords once), use TensorFlow's own ops in "
            "Dataset.map with num_parallel_calls, or make the batches in more processes.",
            # The lines of another process are not known.
            cost.costliest_line() or _training_line(steps[-1]),
        )


def _waiting(steps: list[TimedStep]) -> Iterator[Advice]:
    cost = Cost(steps, costs.waits)
    if cost.matters:
        yield cost.advice(
            "slow-workers",
            f"Training waits {cost} for another thread or process.",
            "If that one loads the data, give it less to do, or start more workers. "
            "Python code runs in parallel only in processes.",
        )


def _host_work(steps: list[TimedStep]) -> Iterator[Advice]:
    cost = Cost(steps, costs.does_other_work)
    if cost.matters and median(step.host for step in steps) > costs.LEAST_SECONDS:
        yield cost.advice(
            "host-work",
            f"Work other than loading takes {cost} on the host, between most steps.",
            "Log, save and compute metrics every few hundred steps, and build ops once, before the loop. "
            + _THEN_OFFLOAD,
        )


def _training_line(step: TimedStep) -> Location | None:
    return step.stack[-1] if step.stack else None


def _small_batch(profile: HostProfile) -> Iterator[Advice]:
    if profile.batch_size and profile.batch_size < _SMALL_BATCH:
        yield Advice(
            "small-batch",
            "warning",
            f"A batch of {profile.batch_size} is too small to fill the AI Core, which works in blocks of 16.",
            "Use a multiple of 16, as large as memory allows, and tune the learning rate again.",
            _training_line(profile.steps[-1]),
            threshold=f"under {_SMALL_BATCH} samples",
            threshold_source="npumigrate",
        )


def _changing_shapes(steps: list[TimedStep]) -> Iterator[Advice]:
    seen: dict[tuple[int, str], dict[tuple[int, ...], TimedStep]] = defaultdict(dict)
    for step in steps:
        for name, shape in step.record["shapes"].items():
            seen[step.record["graph"], name].setdefault(tuple(shape), step)
    changing = {key: shapes for key, shapes in seen.items() if len(shapes) > 1}
    if not changing:
        return
    graph, name = max(changing, key=lambda key: (_sample_shapes(changing[key]), len(changing[key])))
    shapes = changing[graph, name]
    examples = listed([str(list(shape)) for shape in shapes])
    changed = list(shapes.values())[1]
    if _sample_shapes(shapes) > 1:
        remedy = "Pad every batch to one fixed length, or to a few bucket lengths."
    elif changed.record["fed"]:
        remedy = "Drop the last, short batch of each epoch, in the code that makes the batches."
    else:
        remedy = "Drop the last, short batch of each epoch. For tf.data: npumigrate SCRIPT --static-batch"
    if changed.record["v1_loop"]:
        remedy += "\nWhile shapes change, the graph's loops need: npumigrate SCRIPT --control-flow-v2"
    yield Advice(
        "changing-shapes",
        "warning",
        f"The input {name} had {len(shapes)} shapes: {examples}. An NPU compiles again for each, or "
        "takes its slow dynamic path. Changing shapes also block operator tuning (Auto Tune, AOE).",
        remedy,
        _training_line(changed),
    )


def _sample_shapes(shapes: Iterable[tuple[int, ...]]) -> int:
    """How many different shapes there are when the batch size is left out."""
    return len({shape[1:] for shape in shapes})
