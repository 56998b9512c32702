"""Adds loss scaling to the train ops that have none.

NPULossScaleOptimizer scales and unscales within compute_gradients, and its apply_gradients only skips a step that
overflowed. So every edit here leaves gradients at their true size, wherever else they are used.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from npumigrate.engine.definitions import define_function, tensorflow_for_function
from npumigrate.frameworks.training import Update, updates
from npumigrate.rule_api import Fix, Module, Value, per_module
from npumigrate.semantics.scopes import Binding, start_of
from npumigrate.semantics.signatures import argument, dotted

from .gradient_flow import GRADIENTS, attribute_stores
from .managers import Managers, scaler_closing

SCALED_GRADIENTS = "_scaled_gradients"
_ITERATORS = ("builtins.zip()", "builtins.map()", "builtins.filter()", "itertools.", "six.moves.")


class Step(NamedTuple):
    """Updates, with the calls that compute their gradients. They share one manager."""

    updates: list[Update]
    sources: list[Value]

    @property
    def is_distributed(self) -> bool:
        return any(update.optimizer.is_distributed for update in self.updates)


def is_plain_gradients(source: Value) -> bool:
    return isinstance(source.node, ast.Call) and source.module.is_surely(source.node.func, GRADIENTS)


def computing_optimizer(source: Value) -> ast.expr | None:
    callee = source.node.func if isinstance(source.node, ast.Call) else None
    return callee.value if isinstance(callee, ast.Attribute) and callee.attr == "compute_gradients" else None


def scale_in_one_function(managers: Managers, step: Step) -> Fix | None:
    """None if the calls have no place in common for a manager."""
    module = managers.module
    calls = [*(update.call for update in step.updates), *(source.node for source in step.sources)]
    first = _first_common_statement(module, calls) if step.sources else calls[0]
    if step.sources and managers.statement_for(first) is None:
        return None
    fix = Fix(module)
    manager = managers.make(fix, first)
    opening = fix.npu("NPULossScaleOptimizer", first) + "("
    closing = scaler_closing(fix, manager, step.is_distributed or _averages_by_hand(module), first)
    receivers = [*(item.receiver for item in step.updates), *filter(None, map(computing_optimizer, step.sources))]
    statement = managers.statement_for(first)
    if statement and len(receivers) > len(step.updates) and _can_rebind(module, receivers, statement):
        fix.insert_before(statement, [f"{dotted(receivers[0])} = {opening}{dotted(receivers[0])}{closing}"])
    else:
        for receiver in receivers:
            fix.wrap(receiver, opening, closing)
    for source in filter(is_plain_gradients, step.sources):
        assert isinstance(source.node, ast.Call)
        fix.replace(source.node.func, SCALED_GRADIENTS).add_argument(source.node, "manager", manager)
    return fix


def _averages_by_hand(module: Module) -> bool:
    return "allreduce" in module.source.text and bool(
        module.calls_to({"npu_bridge.npu_allreduce", "npu_bridge.hccl_ops.allreduce"})
    )


def _first_common_statement(module: Module, nodes: list[ast.AST]) -> ast.stmt:
    """In the innermost block that holds all the nodes, the first statement that holds one."""
    chains = [[item for item in module.ancestors(node) if isinstance(item, ast.stmt)] for node in nodes]
    blocks = [{module.block_of(item)[0] for item in chain} for chain in chains]
    earliest = min(chains, key=lambda chain: start_of(chain[0]))
    return next(item for item in earliest if all(module.block_of(item)[0] in block for block in blocks))


def _can_rebind(module: Module, receivers: list[ast.expr], statement: ast.stmt) -> bool:
    """Whether `opt = NPULossScaleOptimizer(opt, ...)` runs once for each optimizer, and reaches these uses alone."""
    name = receivers[0].id if isinstance(receivers[0], ast.Name) else None
    if name is None or any(dotted(receiver) != name for receiver in receivers):
        return False
    bindings = {binding for receiver in receivers for binding in module.bindings(name, receiver)}
    scope = module.index.scope_of(statement)
    return (
        name not in scope.redirected
        and all(module.index.scope_of(item.node) is scope and item.position <= start_of(statement) for item in bindings)
        and not _is_in_loop(module, statement)
        and all(other in receivers for item in bindings for other in _receivers_by_binding(module).get(item, ()))
    )


@per_module
def _receivers_by_binding(module: Module) -> dict[Binding, list[ast.expr]]:
    receivers: dict[Binding, list[ast.expr]] = {}
    for update in updates(module):
        if isinstance(update.receiver, ast.Name):
            for binding in module.bindings(update.receiver.id, update.receiver):
                receivers.setdefault(binding, []).append(update.receiver)
    return receivers


def _is_in_loop(module: Module, node: ast.AST) -> bool:
    return any(isinstance(outer, ast.For | ast.While) for outer in module.ancestors(node))


def optimizer_assignments(module: Module, receiver: ast.expr) -> list[ast.expr]:
    """The values that a variable first gets, before it is wrapped again. Empty if one of them cannot be wrapped."""
    pending, values, name = [receiver], [], dotted(receiver)
    seen: set[ast.AST] = set()
    for use in pending:
        if isinstance(use, ast.Attribute):
            targets: list[ast.AST] = [*attribute_stores(module, use)]
        else:
            targets = [binding.node for binding in module.bindings(name, use)] if name else []
        for target in (item for item in targets if item not in seen):
            seen.add(target)
            value = module.assigned_value(target) if isinstance(target, ast.Name | ast.Attribute) else None
            if value is None or _is_in_loop(module, value):
                return []
            inner = [node for node in ast.walk(value) if isinstance(node, ast.expr) and dotted(node) == name]
            pending += inner
            values += [] if inner or isinstance(value, ast.Constant) else [value]
    return values


def scale_where_assigned(managers: Managers, step: Step, values: list[ast.expr]) -> Fix:
    """For an optimizer that computes the gradients in one function and applies them in another."""
    module = managers.module
    fix = Fix(module)
    shares = len({module.function(value) for value in values}) == 1
    shared = managers.make(fix, _first_common_statement(module, [*values])) if shares else None
    for value in values:
        closing = scaler_closing(fix, shared or managers.make(fix, value), step.is_distributed, value)
        fix.wrap(value, fix.npu("NPULossScaleOptimizer", value) + "(", closing)
    return fix


def lazy_gradients(module: Module, update: Update) -> ast.expr | None:
    """An iterator given to apply_gradients. NPULossScaleOptimizer reads it twice, and would find it empty."""
    given = argument(update.call, "grads_and_vars", 0) if update.applies_gradients else None
    origins = module.values(given) if given else ()
    is_lazy = any(
        isinstance(item.node, ast.GeneratorExp) or (item.name or "").startswith(_ITERATORS) for item in origins
    )
    return given if is_lazy else None


def make_list(module: Module, fix: Fix, given: ast.expr) -> None:
    if isinstance(given, ast.GeneratorExp):
        # Its brackets may be those of the call.
        start, end = module.source.span(given)
        fix.replace_span(start + 1, start + 1, "[").replace_span(end - 1, end - 1, "]")
    else:
        fix.wrap(given, "list(", ")")


def define_scaled_gradients(module: Module, fix: Fix, first_use: ast.AST) -> None:
    def lines(at: ast.AST) -> Iterator[str]:
        tf, imports = tensorflow_for_function(module, fix, at)
        yield f"def {SCALED_GRADIENTS}(ys, xs, manager, **options):"
        yield '    """Differentiate a scaled-up loss, so that small gradients survive float16, and scale them back."""'
        yield from imports
        yield "    scale = manager.get_loss_scale()"
        yield f"    gradients = {tf}.gradients(ys * {tf}.cast(scale, ys.dtype), xs, **options)"
        yield f"    return [g if g is None else {tf}.scalar_mul({tf}.cast(1 / scale, g.dtype), g) for g in gradients]"

    if SCALED_GRADIENTS not in module.index.top.bindings:
        define_function(module, fix, first_use, lines)


def can_scale_gradients(source: Value) -> bool:
    """Whether `_scaled_gradients` takes the arguments of a `tf.gradients` call."""
    call = source.node
    assert isinstance(call, ast.Call)
    loss = argument(call, "ys", 0)
    if loss is None or len(call.args) > 2 or any(isinstance(item, ast.Starred) for item in call.args):
        return False
    is_list = any(isinstance(value.node, ast.List | ast.Tuple | ast.ListComp) for value in source.module.values(loss))
    return not is_list
