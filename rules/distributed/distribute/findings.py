"""Turns the plans of the scripts that run a file into that file's findings."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from functools import partial

from npumigrate.frameworks.ranks import calls_init_ranks
from npumigrate.frameworks.sessions import session_sites
from npumigrate.rule_api import Finding, Fix, JointFix, Module, Obstacle, Settings
from npumigrate.semantics.identity import original_node
from npumigrate.source.display import shown

from .edits import add_edit, add_start, first_work, is_edited
from .inputs import Input
from .plan import Plan, has_strategy, is_written_for_ranks, plan_of
from .trainers import trainers_of

_REMEDY = "Change that and run again, or leave out --distribute."
_BATCHES = {
    Input.FED: "Each batch is split between the N ranks, so the global batch stays {batch}.",
    Input.SHARDED: "Each of the N ranks reads its own shard, so the global batch becomes N times {batch}.",
    Input.DEALT: (
        "Rank 0 reads a batch for each of the N ranks, so the global batch becomes N times {batch}. "
        "A tf.data pipeline that can be sharded would spread the reading too."
    ),
    Input.MIXED: (
        "A fed batch is split between the N ranks. From a queue or pipeline, rank 0 reads a batch for each rank, "
        "so the global batch becomes N times {batch}."
    ),
}
_NO_TRAINING = (
    "--distribute found no training that it can convert: no optimizer, no Estimator that trains and no Keras fit. "
    "The script stays on one device. Other ways to train, such as k-means, need edits by hand."
)
_RATE = "The learning rate is unchanged: review it, and any count of steps."
_SUMS = "If the loss is a sum over the batch, the averaged gradient is N times smaller."


def findings(module: Module, settings: Settings) -> Iterator[Finding]:
    plans = []
    for script in module.program.scripts:
        if is_written_for_ranks(script) or (settings.npu_strategy and has_strategy(script)):
            continue
        if not trainers_of(script):
            if script is module and _runs_a_model(module):
                yield Finding(first_work(module), _NO_TRAINING, advice=True)
            continue
        try:
            plans.append(plan_of(script))
        except Obstacle as obstacle:
            if script is module:
                yield _not_converted(module, obstacle)
    files = {file.path: file for plan in plans for file in plan.files}
    if module.path in files and _has_work(module, plans):
        own = next((plan for plan in plans if plan.script is module), None)
        fix = JointFix(list(files.values()), partial(_fix_for, plans=plans), first_work, _REMEDY)
        if own:
            yield Finding(first_work(module), _summary(own), fix, shown=True)
        else:
            yield Finding(first_work(module), "This file's part of training now works on several devices.", fix)


def _runs_a_model(script: Module) -> bool:
    return bool(session_sites(script) or script.calls_named("fit") or script.calls_named("train"))


def _not_converted(script: Module, obstacle: Obstacle) -> Finding:
    file = obstacle.module or script
    if file.path == script.path:
        return Finding(obstacle.at, f"--distribute leaves this program on one device. {obstacle}.")
    where = f"{shown(file.path) if file.path else ''}:{getattr(obstacle.at, 'lineno', 1)}"
    return Finding(first_work(script), f"--distribute leaves this program on one device. {where}: {obstacle}.")


def _summary(plan: Plan) -> str:
    batch = _BATCHES[plan.input].format(batch=plan.batch or "the script's batch")
    advice = _SUMS if plan.input is Input.FED else _RATE
    return f"The script now runs as one process a device. {batch} {advice}"


def _has_work(module: Module, plans: list[Plan]) -> bool:
    return _needs_start(module, plans) is not None or bool(_open_edits(module, plans))


def _needs_start(module: Module, plans: list[Plan]) -> Plan | None:
    return next((plan for plan in plans if plan.script.path == module.path and not calls_init_ranks(module)), None)


def _open_edits(module: Module, plans: list[Plan]) -> dict[ast.expr, str]:
    """Returns the helper that each node of a file still needs."""
    wanted = {
        original_node(edit.module, edit.node): edit.helper
        for plan in plans
        for edit in plan.edits
        if edit.module.path == module.path
    }
    # Another script sees this file as it is on disk, so its nodes are matched with those of the edited copy.
    nodes: list[ast.expr] = [*module.nodes(ast.Call), *module.nodes(ast.Attribute), *module.nodes(ast.Name)]
    found = {node: wanted[key] for node in nodes if (key := original_node(module, node)) in wanted} if wanted else {}
    return {node: helper for node, helper in found.items() if not is_edited(module, node, helper)}


def _fix_for(module: Module, plans: list[Plan]) -> Fix:
    fix = Fix(module)
    if plan := _needs_start(module, plans):
        add_start(fix, plan.uses_standalone_keras)
    for node, helper in _open_edits(module, plans).items():
        add_edit(fix, node, helper)
    return fix
