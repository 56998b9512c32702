"""Report a training step that fetches other tensors on some ranks.

On an NPU each set of fetches is a graph of its own, and its collective ops wait for the same graph on the other ranks.
So a summary that only rank 0 fetches with the train op hangs the job, though Horovod allows it. A run without the train
op has no collective op, and one rank may make it alone.
"""

# Source: https://github.com/hicann/tensorflow, the chapter on distributed training under docs/en/tfadapter_1

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.ranks import RANK_FUNCTIONS, depends_on_the_rank, runs_on_several_devices
from npumigrate.frameworks.training import train_ops
from npumigrate.rule_api import Finding, Module, Phase, Settings
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import argument, dotted, last_name

PHASE = Phase.CHECK
EXAMPLE = """\
import tensorflow as tf
from npu_bridge.npu_init import *

train_op = npu_distributed_optimizer_wrapper(tf.train.AdamOptimizer()).minimize(loss)
if get_npu_rank_id() == 0:
    sess.run([train_op, summary])
else:
    sess.run([train_op])
"""


_HANGS = "so the ranks run different graphs and the job hangs."
_IN_A_STEP = f"Only some ranks fetch this with the train op, {_HANGS} Fetch it on every rank, and write it on one."
_IN_A_HOOK = (
    f"Only the rank with a checkpoint_dir fetches summaries with the train op, {_HANGS} "
    "Pass save_summaries_steps=None and save_summaries_secs=None, or give each rank a summary_dir."
)


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    runs, monitored = module.calls_named("run"), module.calls_named("MonitoredTrainingSession")
    if not (runs or monitored) or not _may_ask_for_its_rank(module) or not runs_on_several_devices(module):
        return
    steps = [call for call in runs if _trains(module, call)]
    reported = set()
    for call in steps:
        for branch, node in _uneven_parts(module, call, steps):
            if branch not in reported:
                reported.add(branch)
                yield Finding(node, _IN_A_STEP)
    for call in monitored:
        if _writes_summaries_on_one_rank(module, call):
            yield Finding(call, _IN_A_HOOK)


def _may_ask_for_its_rank(module: Module) -> bool:
    return any(reads_of(module, word) for word in (*RANK_FUNCTIONS, "environ", "getenv"))


def _fetch_parts(module: Module, call: ast.Call) -> list[ast.expr]:
    """Returns what a run fetches, with all that is assigned or added to a variable that holds its fetches."""
    given = argument(call, "fetches", 0)
    if not isinstance(given, ast.Name):
        return [given] if given else []
    parts: list[ast.expr] = [given]
    for node in module.nodes(ast.Name):
        if node.id == given.id and module.function(node) is module.function(call):
            parts += _put_into(module, node)
    return parts


def _put_into(module: Module, variable: ast.Name) -> list[ast.expr]:
    """Recognises `fetches = x`, `fetches += x`, `fetches[key] = x` and `fetches.append(x)`."""
    outer, statement = module.parent(variable), module.statement(variable)
    is_stored = isinstance(variable.ctx, ast.Store) or isinstance(getattr(outer, "ctx", None), ast.Store)
    if is_stored and isinstance(statement, ast.Assign | ast.AugAssign):
        return [statement.value]
    if isinstance(outer, ast.Attribute) and outer.attr in ("append", "extend", "insert", "update"):
        call = module.parent(outer)
        return [call] if isinstance(call, ast.Call) else []
    return []


def _trains(module: Module, call: ast.Call) -> bool:
    ops = {op.call for file in (module, *module.program.imported) for op in train_ops(file)}
    for part in _fetch_parts(module, call):
        for node in ast.walk(part):
            if not isinstance(node, ast.Name | ast.Attribute):
                continue
            # `tf.group(update, averages)` trains too, so the search goes into the expressions.
            origins = [inner for value in module.values(node) for inner in ast.walk(value.node) if value.name]
            if last_name(node) in ("train_op", "train_step") or not ops.isdisjoint(origins):
                return True
    return False


def _uneven_parts(module: Module, call: ast.Call, steps: list[ast.Call]) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Yields each condition on the rank that changes what a step fetches, with the place to report."""
    around = [branch for branch, _ in module.branches(call)]
    for branch in around:
        if depends_on_the_rank(module, branch.test) and not _fetches_alike(module, branch, steps):
            yield branch, call
    for part in _fetch_parts(module, call):
        choices = [node for node in ast.walk(part) if isinstance(node, ast.IfExp)]
        for branch in (*choices, *(outer for outer, _ in module.branches(part) if outer not in around)):
            if depends_on_the_rank(module, branch.test):
                yield branch, part


def _fetches_alike(module: Module, branch: ast.If | ast.IfExp, steps: list[ast.Call]) -> bool:
    """Whether both sides of a branch run steps with the same fetches."""
    sides: dict[bool, set[frozenset[str | None]]] = {True: set(), False: set()}
    for step in steps:
        for outer, side in module.branches(step):
            if outer is branch:
                names = (dotted(node) for part in _fetch_parts(module, step) for node in ast.walk(part))
                sides[side].add(frozenset(names))
    return sides[True] == sides[False]


def _writes_summaries_on_one_rank(module: Module, call: ast.Call) -> bool:
    folder, steps = argument(call, "checkpoint_dir", 2), argument(call, "save_summaries_steps")
    if folder is None or argument(call, "summary_dir") or (isinstance(steps, ast.Constant) and not steps.value):
        return False
    if not any(file.calls_to({"tensorflow.summary.scalar"}) for file in (module, *module.program.imported)):
        return False
    return any(
        value.is_none and any(depends_on_the_rank(module, branch.test) for branch, _ in module.branches(value.node))
        for value in module.values(folder)
        if value.module is module
    )
