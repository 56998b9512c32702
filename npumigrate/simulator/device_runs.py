"""What a device does with one `Session.run` that a CPU would not: it may repeat the step, and it has one overflow flag.

The device loops only if the option iterations_per_loop is above 1 and the run has a node named exactly IterationOp.
"""

from __future__ import annotations

from typing import Any, Callable

from npumigrate.simulator import plan
from npumigrate.simulator.graphs import Reach, attached, in_order, upstream
from npumigrate.simulator.locations import caller

_LOOP_NODE = "IterationOp"
_LENGTH_COLLECTION = "npu_runconfig_iterations_per_loop"
_OVERFLOW_CHECK = "overflow_status_reduce_all"


def steps_in_run(session: Any, config: Any, reach: Reach, feeds: dict[str, Any], fetch: Callable[..., Any]) -> int:
    """Return how many times the device would do this run. `fetch` reads a variable without being observed."""
    entries = [item for item in config.graph_options.rewrite_options.custom_optimizers if item.name == "NpuOptimizer"]
    if not entries:
        return 1
    options = {key: value for entry in entries for key, value in entry.parameter_map.items()}
    option = options["iterations_per_loop"].i if "iterations_per_loop" in options else 1
    looping: dict[Reach, bool] = attached(session, "looping_runs", {})
    is_first = reach not in looping
    if is_first:
        looping[reach] = option > 1 and any(op.name == _LOOP_NODE for op in reach.ops)
    loaded = _loaded_length(session, fetch) if looping[reach] else None
    if is_first:
        _record_shared_overflow_flag(reach)
        if option > 1:
            _record_loop(reach, feeds, options, loops=looping[reach], loaded=loaded)
    # A graph of fixed shapes takes the length from the variable. If the two differ, that is reported.
    return (loaded or option) if looping[reach] else 1


def _loaded_length(session: Any, fetch: Callable[..., Any]) -> int | None:
    from tensorflow.python.framework.errors_impl import FailedPreconditionError

    variables = session.graph.get_collection(_LENGTH_COLLECTION)
    try:
        return int(fetch(session, variables[0])) + 1 if variables else None
    except FailedPreconditionError:
        return None


def _record_loop(reach: Reach, feeds: dict[str, Any], options: dict[str, Any], loops: bool, loaded: int | None) -> None:
    import numpy as np

    types = {op.type for op in reach.ops}
    plan.record(
        "device-loop",
        option=options["iterations_per_loop"].i,
        loaded=loaded,
        loops=loops,
        training=reach.training,
        fed_arrays=sorted(name for name, value in feeds.items() if np.ndim(value)),
        reads_dataset="IteratorGetNext" in types,
        reads_queue=any(kind.startswith("QueueDequeue") for kind in types),
        is_one_shot="OneShotIterator" in types,
        offloads_input="enable_data_pre_proc" in options and options["enable_data_pre_proc"].b,
        where=caller(),
    )


def _record_shared_overflow_flag(reach: Reach) -> None:
    """Two checks disturb each other, unless the later one waits for the earlier."""
    checks = in_order(op for op in reach.ops if op.name.rpartition("/")[2].startswith(_OVERFLOW_CHECK))
    if any(first not in upstream([second], reach.fed) for first, second in zip(checks, checks[1:])):
        plan.record("shared-overflow-flag", where=caller())
