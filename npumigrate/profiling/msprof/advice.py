"""Compares an export with the vendor's thresholds, and with our own where the vendor has none."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from npumigrate.profiling.advice import Advice, ThresholdSource, duration
from npumigrate.profiling.msprof.export import Export
from npumigrate.profiling.msprof.iterations import Iterations
from npumigrate.profiling.msprof.tasks import LONG_WAIT_US, SLOW_TASK_US, Tasks, combined
from npumigrate.terminal import plural

_PROFILE_THE_HOST = "`npumigrate profile SCRIPT` names the lines that keep it waiting."
_MIXED_PRECISION = "--precision allow_mix_precision --loss-scale dynamic"


@dataclass(frozen=True)
class ThresholdCheck:
    rule: str
    title: str
    share: float
    limit: float
    source: ThresholdSource
    # `message` follows the share: "12% of ...".
    message: str
    remedy: str

    @property
    def exceeded(self) -> bool:
        return self.share > self.limit


def checks_of(export: Export) -> list[ThresholdCheck]:
    """The checks that this export has the data for."""
    checks = list(_iteration_checks(export.iterations)) if export.iterations else []
    if export.tasks.computing.total_us:
        checks += _computing_checks(export.tasks)
        checks += _waiting_checks(export.tasks, detailed="op_summary" in export.files)
    return checks


def advise(export: Export) -> list[Advice]:
    found = [
        Advice(
            check.rule,
            "warning" if check.exceeded else "note",
            f"{check.share:.1%} {check.message}",
            check.remedy,
            threshold=f"over {check.limit:.0%}",
            threshold_source=check.source,
        )
        for check in checks_of(export)
        if check.exceeded or (check.rule == "ai-cpu" and check.share)
    ]
    return found + list(_wide_inputs(export.tasks)) + list(_missing_data(export))


def _iteration_checks(iterations: Iterations) -> Iterator[ThresholdCheck]:
    whole = duration(iterations.mean_us)
    if iterations.gap_us is not None:
        yield ThresholdCheck(
            "iteration-gap",
            "Gap between iterations",
            iterations.gap_us / iterations.mean_us,
            0.10,
            "npumigrate",
            f"of an iteration is spent waiting for the host: {duration(iterations.gap_us)} of {whole}.",
            "Cache or preload the data, and feed it through tf.data with prefetch. Then --loop-offload N trains "
            f"N steps without the host. {_PROFILE_THE_HOST}",
        )
    if iterations.refresh_us is not None:
        yield ThresholdCheck(
            "iteration-refresh",
            "Update after backward pass",
            iterations.refresh_us / iterations.mean_us,
            0.20,
            "npumigrate",
            f"of an iteration follows the backward pass: {duration(iterations.refresh_us)} of {whole}.",
            "That is the weight update and the last all-reduce. Use a larger batch or, on several devices, "
            "overlap the two with --npu-option hcom_parallel=true and tune the split with --aoe 4.",
        )


def _computing_checks(tasks: Tasks) -> Iterator[ThresholdCheck]:
    computing = tasks.computing.total_us
    ai_cpu = combined(tasks.ai_cpu.values())
    if tasks.guessed_types < tasks.computing.count:  # An export without op types has no cores either.
        yield ThresholdCheck(
            "ai-cpu",
            "AI CPU",
            ai_cpu.total_us / computing,
            0.05,
            "vendor",
            f"of computing time is on the AI CPU, in {plural(ai_cpu.count, 'task')}. "
            "Some of it may overlap with the AI Core's work.",
            _ai_cpu_remedy(tasks),
        )
    yield _conversion(
        tasks,
        "TransData",
        "converts between memory layouts",
        "Avoid transposes and reshapes between convolutions or matrix products, keep channel counts "
        "at multiples of 16, and tune the operators with --aoe 2.",
    )
    yield _conversion(
        tasks,
        "Cast",
        "converts between data types",
        "Remove needless tf.cast calls, and feed float32 or int32. In mixed precision, move the ops that "
        "interrupt a run of fp16 to the other list with "
        "--precision allow_mix_precision --npu-option modify_mixlist=FILE.",
    )
    if tasks.computing.bound:
        yield ThresholdCheck(
            "memory-bound",
            "Memory-bound tasks",
            tasks.memory_bound_us / computing,
            0.50,
            "vendor",
            f"of computing time is in tasks of over {SLOW_TASK_US} us that spend longer loading data (mte2) "
            "than computing (mac, vec).",
            f"Halve the bytes moved with {_MIXED_PRECISION}, use a larger batch, and tune with --aoe 2.",
        )


def _ai_cpu_remedy(tasks: Tasks) -> str:
    remedy = "Give these ops int32 or float32 inputs, or use other ops that the AI Core can run."
    if any(kind == "RandomUniform" for kind, _ in tasks.ai_cpu):
        remedy += " If RandomUniform makes dropout masks, --npu-ops uses the NPU's own dropout."
    return remedy


def _waiting_checks(tasks: Tasks, detailed: bool) -> Iterator[ThresholdCheck]:
    if tasks.waits_us is not None:
        # Waiting for an all-reduce is not waiting for the host.
        waits = max(0, tasks.waits_us - tasks.communication_us)
        long_waits = max(0, tasks.long_waits_us - tasks.communication_us)
        beyond = " beyond what communication explains" if tasks.communication else ""
        yield ThresholdCheck(
            "task-waits",
            "Waits between tasks",
            long_waits / (tasks.computing.total_us + waits),
            0.03,
            "vendor",
            f"of computing and waiting time is in waits of over {LONG_WAIT_US} us between tasks: "
            f"{duration(long_waits)}{beyond}.",
            "The device is ahead of the host. Keep shapes fixed (--static-batch), so that the graph runs whole on "
            "the device. Where they must change, build its loops with --control-flow-v2. With tf.data input, "
            f"--loop-offload N trains N steps in each call. {_PROFILE_THE_HOST}",
        )
    if detailed and tasks.communication:
        yield ThresholdCheck(
            "communication",
            "Communication",
            tasks.communication_us / tasks.total_us,
            0.30,
            "npumigrate",
            "of task time is communication, which includes waiting for the slowest rank.",
            "If one task holds most of it, a rank came late: compare the ranks' exports. Otherwise use a "
            "larger batch on each device, and --npu-option hcom_parallel=true.",
        )


def _conversion(tasks: Tasks, prefix: str, purpose: str, remedy: str) -> ThresholdCheck:
    tally = combined(tally for kind, tally in tasks.types.items() if kind in (prefix, f"{prefix}RNN"))
    message = f"of computing time is {prefix}, which only {purpose}: {plural(tally.count, 'task')}."
    share = tally.total_us / tasks.computing.total_us
    return ThresholdCheck(prefix.lower(), prefix, share, 0.05, "npumigrate", message, remedy)


def _wide_inputs(tasks: Tasks) -> Iterator[Advice]:
    if wide := sorted(f"{kind} ({dtype})" for kind, dtype in tasks.ai_cpu if dtype):
        yield Advice(
            "ai-cpu-64-bit",
            "warning",
            f"Ops with 64-bit inputs ran on the AI CPU: {', '.join(wide)}.",
            "Make those inputs int32 or float32. NumPy arrays and tf.argmax are 64-bit by default.",
            threshold="any INT64 or DOUBLE input",
            threshold_source="vendor",
        )


def _missing_data(export: Export) -> Iterator[Advice]:
    if "op_summary" in export.files and export.tasks.types and not any(export.tasks.computing.ratios):
        yield Advice(
            "no-pipe-metrics",
            "note",
            "This export has no mac, vec, mte1 or mte2 ratios, so it cannot tell memory-bound from "
            "compute-bound. Only PipeUtilization yields them.",
            "Switch it on, and collect again:\n"
            "npumigrate SCRIPT --inplace --profiling DIR --aic-metrics PipeUtilization\n"
            'By hand, that is "aic_metrics": "PipeUtilization" and "task_trace": "on" in profiling_options, '
            "or msprof --aic-metrics=PipeUtilization.",
        )
