"""Advice for a script, each piece from something that the run showed."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean, median

from npumigrate.profiling.advice import Advice, duration
from npumigrate.profiling.host import HostProfile, Sample, Stack, Step, stack_of
from npumigrate.verify.records import Location, Record

_LEAST_SECONDS = 0.002
_LEAST_SHARE = 0.10
_BUSY_THREAD_SHARE = 0.50
_LEAST_REPEATED = 0.25
_SMALL_BATCH = 16
_COSTLY = f"over {_LEAST_SHARE:.0%} of a step and {_LEAST_SECONDS * 1000:g} ms"


@dataclass(frozen=True)
class _Cost:
    """Time that goes to some of the user's lines."""

    steps: list[Step]
    samples: list[Sample]

    @property
    def seconds(self) -> float:
        return sum(sample.seconds for sample in self.samples) / len(self.steps)

    @property
    def share(self) -> float:
        return self.seconds / fmean(step.seconds for step in self.steps)

    @property
    def matters(self) -> bool:
        # Another thread's work overlaps with training, until the device gets faster than it.
        overlaps = all(sample.kind == "background" for sample in self.samples)
        return self.seconds > _LEAST_SECONDS and self.share > (
            _BUSY_THREAD_SHARE if overlaps else _LEAST_SHARE
        )

    @property
    def where(self) -> Location | None:
        seconds: dict[Location, float] = defaultdict(float)
        for sample in self.samples:
            if sample.stack:
                seconds[sample.stack[-1]] += sample.seconds
        return max(seconds, key=lambda line: seconds[line], default=None)

    def __str__(self) -> str:
        return f"{duration(self.seconds * 1e6)} a step ({self.share:.0%})"


def advise(profile: HostProfile) -> list[Advice]:
    # A cache that fills during the first epoch is no fault, so costs are judged on the later steps.
    steps = profile.steps[len(profile.steps) // 2 :]
    loading = _Cost(steps, [sample for step in steps for sample in step.samples if _loads(sample, step)])
    threads = _Cost(
        steps, [sample for step in steps for sample in step.samples if sample.kind == "background"]
    )
    return [
        *_reads(steps),
        *_repeated_features(steps, loading if loading.matters else threads),
        *_no_prefetch(steps, loading),
        *_other_work(steps),
        *_small_batch(profile),
        *_changing_shapes(profile.warmup + profile.steps),
    ]


def _loads(sample: Sample, step: Step) -> bool:
    """In a loop, what stands above the training call makes its batch, and what stands below reports."""
    if sample.kind != "python":
        return sample.kind == "preparation"
    depth = step.fork(sample.stack)
    if depth == len(sample.stack):
        return False
    return depth == len(step.stack) or sample.stack[depth].line < step.stack[depth].line


def _costly(rule: str, message: str, remedy: str, where: Location | None) -> Advice:
    return Advice(rule, "warning", message, remedy, where, threshold=_COSTLY, threshold_source="npumigrate")


def _reads(steps: list[Step]) -> Iterator[Advice]:
    sites: dict[tuple[Location, str], list[Record]] = defaultdict(list)
    for step in steps:
        for read in step.record["reads"]:
            sites[stack_of(read)[-1], read["reader"]].append(read)
    for (where, reader), reads in sites.items():
        cost = _cost_of_read(stack_of(reads[0]), steps)
        if not cost.matters:
            continue
        count, again = (sum(read[key] for read in reads) for key in ("count", "again"))
        evidence = f"Loading takes {cost}, with {count:,} reads in the last {len(steps)} steps"
        if again >= count * _LEAST_REPEATED:
            example = os.path.basename(max(reads, key=lambda read: read["again"])["example"])
            yield _costly(
                "repeated-reads",
                f"The same files are read again and again, such as {example}. {evidence}, "
                f"{again:,} of them repeats.",
                "Preload them before the loop, or cache what is decoded (functools.lru_cache, Dataset.cache). "
                "Keep random augmentation outside the cache.",
                where,
            )
        elif count >= len(steps):
            yield _costly(
                "reads-in-loop",
                f"Files are read inside each step. {evidence}. This run may be too short to see them read again.",
                "If every epoch reads them, preload or cache them, or pack them into TFRecord files once.",
                where,
            )
        if reader == "librosa.load":
            yield _costly(
                "librosa-load",
                f"librosa.load is called in the training loop: {count:,} times in the last {len(steps)} steps.",
                "For WAV files, use scipy.io.wavfile.read. It returns (rate, samples), in that order, and does "
                "not resample (librosa does, to 22,050 Hz unless given sr), mix stereo to mono, or scale to "
                "float32: divide int16 by 32768. Convert the files to the rate that you need, once.",
                where,
            )


def _cost_of_read(stack: Stack, steps: list[Step]) -> _Cost:
    """All that the loop's statement costs, since decoding a file takes longer than opening it."""
    statement = stack[: steps[-1].fork(stack) + 1]
    samples = [(sample, step) for step in steps for sample in step.samples]
    if statement == stack:  # Opened in the loop itself, and decoded on the lines after.
        in_thread = any(sample.kind == "background" and sample.stack == stack for sample, _ in samples)
        chosen = [
            (sample.kind == "background" if in_thread else _loads(sample, step)) for sample, step in samples
        ]
    else:
        chosen = [sample.stack[: len(statement)] == statement for sample, _ in samples]
    return _Cost(steps, [sample for (sample, _), wanted in zip(samples, chosen, strict=True) if wanted])


def _repeated_features(steps: list[Step], cost: _Cost) -> Iterator[Advice]:
    repeated = fmean(step.record["repeated"] for step in steps)
    if cost.matters and repeated >= _LEAST_REPEATED:
        yield _costly(
            "repeated-features",
            f"Making batches takes {cost}, though {repeated:.0%} of their samples are, bit for bit, "
            "those of earlier steps.",
            "Compute the features once and cache them, in memory or in a .npy file, so that a step only indexes them.",
            cost.where,
        )


def _no_prefetch(steps: list[Step], loading: _Cost) -> Iterator[Advice]:
    for where in dict.fromkeys(tuple(where or ()) for step in steps for where in step.record["no_prefetch"]):
        yield Advice(
            "no-prefetch",
            "warning",
            "This tf.data pipeline has no prefetch, so each step waits while its batch is made.",
            "End the pipeline with .prefetch(tf.data.experimental.AUTOTUNE).",
            Location(*where) if where else None,
        )
    each_step = median(step.host + step.preparation for step in steps) > _LEAST_SECONDS
    if loading.matters and each_step and any(step.record["fed"] for step in steps):
        yield _costly(
            "no-prefetch",
            f"Nothing is prefetched: training stands still for {loading} while the next batch is made.",
            "Make batches ahead of the step, with tf.data.Dataset.from_generator(...).prefetch(2), "
            "or in worker processes that fill a queue.",
            loading.where,
        )


def _other_work(steps: list[Step]) -> Iterator[Advice]:
    cost = _Cost(
        steps,
        [
            sample
            for step in steps
            for sample in step.samples
            if sample.kind in ("python", "framework")
            and sample.stack != step.stack
            and not _loads(sample, step)
        ],
    )
    if cost.matters and median(step.host for step in steps) > _LEAST_SECONDS:
        yield _costly(
            "host-work",
            f"Work other than loading takes {cost} on the host, between most steps.",
            "Log, save and compute metrics every few hundred steps, and build ops once, before the loop.",
            cost.where,
        )


def _training_line(step: Step) -> Location | None:
    return step.stack[-1] if step.stack else None


def _small_batch(profile: HostProfile) -> Iterator[Advice]:
    if profile.batch_size and profile.batch_size < _SMALL_BATCH:
        yield Advice(
            "small-batch",
            "warning",
            f"A batch of {profile.batch_size} is too small to fill the AI Core, which works in blocks of 16.",
            "Use a multiple of 16, as large as memory allows. That changes results: tune the learning rate again.",
            _training_line(profile.steps[-1]),
            threshold=f"under {_SMALL_BATCH} samples",
            threshold_source="npumigrate",
        )


def _changing_shapes(steps: list[Step]) -> Iterator[Advice]:
    seen: dict[tuple[int, str], dict[tuple[int, ...], Step]] = defaultdict(dict)
    for step in steps:
        for name, shape in step.record["shapes"].items():
            seen[step.record["graph"], name].setdefault(tuple(shape), step)
    changing = {key: shapes for key, shapes in seen.items() if len(shapes) > 1}
    if not changing:
        return
    (_, name), shapes = max(changing.items(), key=lambda item: (len({s[1:] for s in item[1]}), len(item[1])))
    examples = ", ".join(str(list(shape)) for shape in list(shapes)[:3]) + (
        ", ..." if len(shapes) > 3 else ""
    )
    yield Advice(
        "changing-shapes",
        "warning",
        f"The input {name} had {len(shapes)} shapes: {examples}. An NPU compiles again for each, or takes its "
        "slow dynamic path, and changing shapes block operator tuning (Auto Tune, AOE).",
        "Drop the last, short batch of an epoch: `npumigrate SCRIPT --static-batch` does so for tf.data."
        if len({shape[1:] for shape in shapes}) == 1
        else "Pad every batch to one fixed length, or to a few bucket lengths.",
        _training_line(list(shapes.values())[1]),
    )
