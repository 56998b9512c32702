"""The placement of every distinct run of one process, in the session's own mode and in the other one."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Literal

from npumigrate.engine.garbage import without_collection
from npumigrate.execution import events
from npumigrate.execution.records import NPU_OPTIMIZER, Location, Outcome, RecordedSession, location
from npumigrate.verify.placement.candidates import Options
from npumigrate.verify.placement.effects import Placement, place
from npumigrate.verify.placement.graph import EXECUTED_OPS, ExecutedOps, Graph
from npumigrate.verify.placement.op_list import OpList

StepOutcome = Literal["error", "host", "split", "unknown", "device"]
_WORST_FIRST: tuple[StepOutcome, ...] = ("error", "split", "host", "unknown", "device")


@dataclass(frozen=True)
class RunForecast:
    # The line of the first call with these fetches and feeds.
    where: Location | None
    training: bool
    fetches: list[str]
    is_mixed: bool
    # True if the device repeats the run by itself.
    loops: bool
    full: Placement
    mixed: Placement

    @property
    def placement(self) -> Placement:
        return self.mixed if self.is_mixed else self.full


@dataclass(frozen=True)
class Forecast:
    op_list: OpList | None
    runs: list[RunForecast]
    # True if a training step is in a session whose in_out_pair chooses the ops by name.
    has_unknown_step: bool

    @property
    def training_step(self) -> StepOutcome:
        """The worst outcome of all training steps. A step that no forecast covers has a session without the NPU."""
        outcomes: set[StepOutcome] = {run.placement.outcome for run in self.runs if run.training}
        if self.has_unknown_step:
            outcomes.add("unknown")
        return min(outcomes, key=_WORST_FIRST.index, default="host")


def forecast(outcome: Outcome, op_list: OpList | None) -> Forecast:
    keys = [(record["pid"], record["session"]) for record in outcome.events(events.SESSION)]
    sessions = dict(zip(keys, outcome.sessions, strict=True))
    runs = []
    has_unknown_step = False
    for record in outcome.events(EXECUTED_OPS):
        # A forked process may use a session that its parent opened.
        session = sessions.get((record["pid"], record["session"]))
        if session is None or session.options.get("in_out_pair"):
            has_unknown_step |= record["training"]
        elif _uses_the_device(session):
            with without_collection():
                runs.append(forecast_run(record, op_list, _options(session)))
    return Forecast(op_list, runs, has_unknown_step)


def forecast_run(record: ExecutedOps, op_list: OpList | None, options: Options) -> RunForecast:
    graph = Graph(record)
    return RunForecast(
        location(record),
        record["training"],
        record["fetches"],
        is_mixed=options.mixed,
        loops=options.iterations_per_loop > 1 and any(op.name == "IterationOp" for op in graph.ops),
        full=place(graph, op_list, replace(options, mixed=False)),
        # Mixed mode cannot loop.
        mixed=place(graph, op_list, replace(options, mixed=True, iterations_per_loop=1)),
    )


def _uses_the_device(session: RecordedSession) -> bool:
    options = session.options
    is_switched_off = options.get("use_off_line") is False or options.get("job") == "ps"
    return NPU_OPTIMIZER in session.optimizers and not is_switched_off


def _options(session: RecordedSession) -> Options:
    options = session.options
    iterations = options.get("iterations_per_loop")
    is_lazy = options.get("dynamic_graph_execute_mode") == "lazy_recompile"
    return Options(
        mixed=options.get("mix_compile_mode") is True,
        lazy_recompile=is_lazy and options.get("dynamic_input") is True,
        offloads_input=options.get("enable_data_pre_proc") is True,
        iterations_per_loop=iterations if isinstance(iterations, int) else 1,
        variables_on_host=options.get("variable_placement") == "Host",
    )
