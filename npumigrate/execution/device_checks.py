"""Checks the runs that a device would repeat, and those in which two optimizers share its overflow flag."""

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.execution import events
from npumigrate.execution.findings import RunFinding
from npumigrate.execution.records import Outcome, location


def check_device_runs(outcome: Outcome) -> Iterator[RunFinding]:
    runs = outcome.events(events.DEVICE_LOOP)
    for run in runs:
        if run["is_one_shot"]:
            message = "iterations_per_loop is above 1 and this run has a one-shot iterator, so the device would abort."
            remedy = "Use make_initializable_iterator(), and run its initializer in a call of its own."
            yield RunFinding("loop-one-shot", "error", message, remedy, location(run))
        if run["loops"]:
            yield from _check_loop(run)
    steps = [run for run in runs if run["training"]]
    if steps and not any(run["loops"] for run in steps):
        message = "iterations_per_loop is above 1, but no step has a node named exactly IterationOp, so none loops."
        remedy = "Pass the train op through set_iteration_per_loop() once, outside any name scope."
        yield RunFinding("loop-missing", "warning", message, remedy, location(steps[0]))
    for record in outcome.events(events.SHARED_OVERFLOW_FLAG):
        message = "This run has several optimizers with loss scaling, and the device has one overflow flag for all."
        remedy = "Run each train op in a call of its own, or the wrong steps are skipped."
        yield RunFinding("shared-overflow-flag", "warning", message, remedy, location(record))


def _check_loop(run: events.DeviceLoop) -> Iterator[RunFinding]:
    where, length = location(run), run["option"]
    use_dataset = "Read the batches from tf.data, or set iterations_per_loop to 1."
    repeated = f"so the device would train {length} times on each batch."
    if run["fed_arrays"]:
        message = f"This run loops, and feeds {', '.join(run['fed_arrays'])}, {repeated}"
        yield RunFinding("loop-repeats-batch", "error", message, use_dataset, where)
    elif run["reads_queue"]:
        message = f"This run loops, and reads a queue on the host, {repeated}"
        yield RunFinding("loop-repeats-batch", "error", message, use_dataset, where)
    elif run["reads_dataset"] and not run["offloads_input"]:
        message = f"This run loops, and reads its dataset on the host, {repeated}"
        yield RunFinding("loop-repeats-batch", "error", message, "Set enable_data_pre_proc to True.", where)
    if run["loaded"] != length:
        held = f"hold {run['loaded']}" if run["loaded"] else "were never loaded"
        message = f"iterations_per_loop is {length}, but the loop variables {held}. The device may use either."
        remedy = "Give set_iteration_per_loop() or SetIterationsVarHook the same number, after the initializers."
        yield RunFinding("loop-length-differs", "error", message, remedy, where)
