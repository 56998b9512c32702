"""Offloads `for _ in range(steps): sess.run(train_op)`."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.config_sites import Family
from npumigrate.frameworks.sessions import session_sites
from npumigrate.rule_api import Finding, Fix, Module, Snippet, Value, is_suppressed, per_module
from npumigrate.semantics.mentions import readers, reads_of
from npumigrate.semantics.signatures import argument, dotted, last_name, may_hide

from .._fetches import TrainingRun, train_ops_in, training_runs
from .iterators import convert, one_shot_conversion
from .obstacles import (
    SESSION_HELPER,
    all_calls,
    hand_made_loops,
    input_obstacle,
    not_offloaded,
    program_obstacle,
)

_ITERATOR_STARTS = ("make_initializable_iterator", "make_initializer")


def offload_sessions(module: Module, length: int) -> Iterator[Finding]:
    for run in training_runs(module):
        if reason := _obstacle(module, run):
            yield not_offloaded(run.call, reason)
        else:
            message = f"The device now trains {length} steps in each call. The steps that are left over run one by one."
            if one_shot_conversion(module):
                message += " The one-shot iterator becomes initializable, which shifts values from the graph's seed."
            yield Finding(run.call, message, _offload(module, run), shown=True)


def offloaded_loops(module: Module) -> list[ast.Call]:
    """Returns the calls of the helper that an earlier edit has written."""
    by_name = module.calls_by_last_name
    return [call for name, calls in by_name.items() if name and name.startswith(SESSION_HELPER) for call in calls]


def opens_a_looping_session(module: Module) -> bool:
    """Whether a session of this file runs a loop, in any file, that is offloaded or is about to be."""
    opened = {Value(module, site.call).identity for site in session_sites(module)}
    if not opened or any(hand_made_loops(file) for file in module.program.related):
        return False
    for file in module.program.related:
        sessions = [call.args[0] for call in offloaded_loops(file) if call.args]
        for run in training_runs(file):
            if not is_suppressed(file, "device-loop", run.call) and not _obstacle(file, run):
                sessions.append(_session(run))
        if any(value.identity in opened for session in sessions for value in file.values(session, everywhere=True)):
            return True
    return False


def _session(run: TrainingRun) -> ast.expr:
    assert isinstance(run.call.func, ast.Attribute)
    return run.call.func.value


def _train_op_items(module: Module, run: TrainingRun) -> list[ast.expr]:
    items = run.fetches.elts if isinstance(run.fetches, ast.List | ast.Tuple) else [run.fetches]
    return [item for item in items if train_ops_in(module, item)]


def _offload(module: Module, run: TrainingRun) -> Fix:
    loop = module.parent(module.statement(run.call))
    assert isinstance(loop, ast.For)
    (train_op,) = _train_op_items(module, run)
    fix = Fix(module)
    helper = fix.define(Snippet("device_loop", SESSION_HELPER), loop)
    if conversion := one_shot_conversion(module):
        convert(fix, conversion)
    variable = module.free_name("loop_op")
    fix.replace(loop.target, variable).replace(train_op, variable)
    return fix.wrap(loop.iter, f"{helper}({dotted(_session(run))}, {dotted(train_op)}, ", ")")


@per_module
def _obstacle(module: Module, run: TrainingRun) -> str | None:
    if run.fetches is _session(run):
        return "the train op runs itself. Write sess.run(train_op) in a loop that feeds no batch"
    return (
        _feed_obstacle(module, run.call)
        or _session_obstacle(module, _session(run))
        or _loop_obstacle(module, run.call)
        or _fetch_obstacle(module, run)
        or _input_obstacle(module)
        or program_obstacle(module)
    )


def _feed_obstacle(module: Module, call: ast.Call) -> str | None:
    """A feed such as `{keep_prob: 0.5}` is the same in every step, and does no harm."""
    feed = argument(call, "feed_dict", 1)
    is_constant = isinstance(feed, ast.Dict) and all(isinstance(item, ast.Constant) for item in feed.values)
    if may_hide(call, 1) or (feed and not is_constant):
        return "its step is fed from Python, and the device would repeat the same values. Read the batches from tf.data"
    return None


def _session_obstacle(module: Module, session: ast.expr) -> str | None:
    for value in module.values(session, everywhere=True):
        if value.is_none:
            continue
        site = next((site for site in session_sites(value.module) if site.call is value.node), None)
        if site is None or dotted(session) is None:
            return "it cannot be seen where its session is opened"
        if site.family is not Family.SESSION:
            return f"{site.title} does work of its own between steps, and finalizes the graph"
        if value.module.path != module.path and module.program.is_left_out(value.module):
            return "its session is opened in a file that is not in this run. Give the flag for that file too"
    for file in module.program.related:
        if any(not call.args for call in file.calls_named("finalize")):
            return "the graph is finalized, so the op that loops cannot be added"
    return None


def _loop_obstacle(module: Module, call: ast.Call) -> str | None:
    statement = module.statement(call)
    loop = module.parent(statement)
    if not isinstance(loop, ast.For) or statement not in loop.body or not _is_range(module, loop.iter):
        return "the run does not stand directly in a `for` loop over a range, so its steps cannot be counted"
    is_only_the_run = isinstance(statement, ast.Expr | ast.Assign) and statement.value is call
    targets = statement.targets if isinstance(statement, ast.Assign) else []
    collects = any(isinstance(node, ast.Subscript) for target in targets for node in ast.walk(target))
    if len(loop.body) > 1 or not is_only_the_run or collects:
        return "Python does other work in each step. Move that to an outer loop, around one that only trains"
    if not isinstance(loop.target, ast.Name) or readers(module, loop.target.id, loop.target):
        return "the loop's counter is read, and it would no longer count steps"
    for outer in module.ancestors(loop):
        handlers = outer.handlers if isinstance(outer, ast.Try) else []
        caught = [last_name(node) for handler in handlers if handler.type for node in ast.walk(handler.type)]
        if "OutOfRangeError" in caught:
            return "it ends when the data does, which may be inside a loop. Repeat the dataset and count the steps"
    return None


def _is_range(module: Module, node: ast.expr) -> bool:
    if not isinstance(node, ast.Call) or last_name(node.func) not in ("range", "xrange"):
        return False
    return not any(isinstance(value.node, ast.FunctionDef) for value in module.values(node.func))


def _fetch_obstacle(module: Module, run: TrainingRun) -> str | None:
    if len(_all_train_ops(module)) > 1:
        return "the program runs several train ops, and a graph can loop over only one"
    items = _train_op_items(module, run)
    origins = [value.node for item in items for value in module.values(item, everywhere=True)]
    if (
        len(items) != 1
        or dotted(items[0]) is None
        or not all(isinstance(node, ast.Call | ast.Constant) for node in origins)
    ):
        return "the train op is not named in the call. Write sess.run(train_op) or sess.run([train_op, loss])"
    returns_the_loss = any(
        isinstance(node, ast.Call) and last_name(node.func) in ("create_train_op", "optimize_loss") for node in origins
    )
    if returns_the_loss and isinstance(module.statement(run.call), ast.Assign):
        return "the value of the train op is used, and a loop has none. Fetch the loss beside it"
    return None


def _all_train_ops(module: Module) -> set[frozenset[ast.AST]]:
    """For each fetched train op of the program, the calls that may make it."""
    return {
        frozenset(op.identity for op in train_ops_in(file, item))
        for file in module.program.related
        for run in training_runs(file)
        for item in _train_op_items(file, run)
    }


def _input_obstacle(module: Module) -> str | None:
    conversion = one_shot_conversion(module)
    converted = conversion.iterators if conversion else []
    if reason := input_obstacle((file, call) for file, call in all_calls(module) if call not in converted):
        return reason
    if not converted and not any(reads_of(file, name) for file in module.program.files for name in _ITERATOR_STARTS):
        return "its input is not seen to come from tf.data, through an initializable iterator"
    return None
