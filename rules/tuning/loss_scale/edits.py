"""The edits that add loss scaling to a train op.

NPULossScaleOptimizer scales and unscales within compute_gradients, and its apply_gradients only skips a step that
overflowed. So every edit here leaves gradients at their true size, wherever else they are used.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import NamedTuple

from npumigrate.frameworks.training import SCALED_GRADIENTS, TrainOp, assignments_of, is_tf_gradients, train_ops
from npumigrate.rule_api import Fix, Module, Snippet, Value, per_module
from npumigrate.semantics.scopes import Binding, start_of
from npumigrate.semantics.signatures import argument, dotted

from .managers import ManagerWriter, scaler_around

_ITERATORS = ("builtins.zip()", "builtins.map()", "builtins.filter()", "itertools.", "six.moves.")


class TrainOpGroup(NamedTuple):
    """Train ops that apply the same gradients, and so share one manager."""

    ops: list[TrainOp]
    sources: list[Value]  # the calls that compute the gradients; none for `minimize`

    @property
    def calls(self) -> list[ast.AST]:
        return [*(op.call for op in self.ops), *(source.node for source in self.sources)]

    @property
    def is_distributed(self) -> bool:
        return any(op.optimizer.is_distributed for op in self.ops)


def computing_optimizer(source: Value) -> ast.expr | None:
    """Returns the `opt` of `opt.compute_gradients(loss)`."""
    callee = source.node.func if isinstance(source.node, ast.Call) else None
    return callee.value if isinstance(callee, ast.Attribute) and callee.attr == "compute_gradients" else None


def can_scale(source: Value) -> bool:
    """Whether a call is `compute_gradients`, or a `tf.gradients` whose arguments `_scaled_gradients` accepts."""
    if computing_optimizer(source):
        return True
    call = source.node
    if not (isinstance(call, ast.Call) and is_tf_gradients(source)):
        return False
    loss = argument(call, "ys", 0)
    if loss is None or len(call.args) > 2 or any(isinstance(item, ast.Starred) for item in call.args):
        return False
    return not any(isinstance(value.node, ast.List | ast.Tuple | ast.ListComp) for value in source.module.values(loss))


def lazy_gradients(module: Module, op: TrainOp) -> ast.expr | None:
    """Returns the iterator in `apply_gradients(zip(...))`. NPULossScaleOptimizer reads it twice, so it needs a list."""
    given = argument(op.call, "grads_and_vars", 0)
    if given is None or not op.applies_gradients:
        return None
    for origin in module.values(given):
        if isinstance(origin.node, ast.GeneratorExp) or (origin.name or "").startswith(_ITERATORS):
            return given
    return None


# Gradients that are computed and applied in one function


def scale_in_one_function(managers: ManagerWriter, group: TrainOpGroup) -> Fix | None:
    """Returns None if the calls need to share a manager, and there is no room for a statement that makes it."""
    module = managers.module
    first: ast.AST = _first_common_statement(module, group.calls) if group.sources else group.ops[0].call
    statement = managers.statement_for(first)
    if group.sources and statement is None:
        return None
    fix = Fix(module)
    manager = managers.make(fix, first)
    opening, closing = scaler_around(fix, manager, group.is_distributed or _averages_by_hand(module), first)
    computing = [node for source in group.sources if (node := computing_optimizer(source))]
    optimizers = [*(op.optimizer_node for op in group.ops), *computing]
    if statement and computing and _can_rebind(module, optimizers, statement):
        name = dotted(optimizers[0])
        fix.insert_before(statement, [f"{name} = {opening}{name}{closing}"])
    else:
        for optimizer in optimizers:
            fix.wrap(optimizer, opening, closing)
    for source in group.sources:
        if isinstance(source.node, ast.Call) and is_tf_gradients(source):
            fix.replace(source.node.func, _scaled_gradients_name(module, fix, source.node))
            fix.add_argument(source.node, "manager", manager)
    return fix


def _scaled_gradients_name(module: Module, fix: Fix, use: ast.AST) -> str:
    """Defines the function, unless the file has it from an earlier run. The user may have edited that one."""
    bindings = module.index.top.bindings.get(SCALED_GRADIENTS, ())
    if any(isinstance(binding.node, ast.FunctionDef) for binding in bindings):
        return SCALED_GRADIENTS
    return fix.define(Snippet("loss_scale", SCALED_GRADIENTS), use)


@per_module
def _averages_by_hand(module: Module) -> bool:
    return bool(module.calls_to({"npu_bridge.npu_allreduce", "npu_bridge.hccl_ops.allreduce"}))


def _first_common_statement(module: Module, nodes: Sequence[ast.AST]) -> ast.stmt:
    """Finds the innermost block that contains all the nodes, and returns its first statement that contains one."""
    # For each node, the statements around it, innermost first. A block is known by its first statement.
    chains = [[item for item in module.ancestors(node) if isinstance(item, ast.stmt)] for node in nodes]
    common_blocks = set.intersection(*({module.block_of(item)[0] for item in chain} for chain in chains))
    earliest = min(chains, key=lambda chain: start_of(chain[0]))
    return next(item for item in earliest if module.block_of(item)[0] in common_blocks)


def _can_rebind(module: Module, uses: list[ast.expr], statement: ast.stmt) -> bool:
    """Whether `opt = NPULossScaleOptimizer(opt, ...)` above a statement would run once, and affect only these uses."""
    first = uses[0]
    if not isinstance(first, ast.Name) or any(dotted(use) != first.id for use in uses):
        return False
    scope = module.index.scope_of(statement)
    if first.id in scope.redirected or _is_in_loop(module, statement):
        return False
    own_uses = set(uses)
    for binding in {binding for use in uses for binding in module.bindings(first.id, use)}:
        is_bound_above = module.index.scope_of(binding.node) is scope and binding.position <= start_of(statement)
        if not is_bound_above or not own_uses.issuperset(_train_op_uses(module).get(binding, ())):
            return False
    return True


@per_module
def _train_op_uses(module: Module) -> dict[Binding, list[ast.expr]]:
    """Returns, for each binding of an optimizer's name, where train ops read it."""
    uses: dict[Binding, list[ast.expr]] = {}
    for op in train_ops(module):
        if isinstance(op.optimizer_node, ast.Name):
            for binding in module.bindings(op.optimizer_node.id, op.optimizer_node):
                uses.setdefault(binding, []).append(op.optimizer_node)
    return uses


def _is_in_loop(module: Module, node: ast.AST) -> bool:
    return any(isinstance(outer, ast.For | ast.While) for outer in module.ancestors(node))


# Gradients that are computed in one function and applied in another


def scale_where_assigned(managers: ManagerWriter, group: TrainOpGroup) -> Fix | None:
    """Wraps the optimizer where its variable is assigned. Returns None if there is no such place."""
    module = managers.module
    values = list(dict.fromkeys(value for op in group.ops for value in _first_values(module, op.optimizer_node)))
    if not values:
        return None
    fix = Fix(module)
    shared_manager = None
    if len({module.function(value) for value in values}) == 1:
        shared_manager = managers.make(fix, _first_common_statement(module, values))
    for value in values:
        manager = shared_manager or managers.make(fix, value)
        fix.wrap(value, *scaler_around(fix, manager, group.is_distributed, value))
    return fix


def _first_values(module: Module, variable: ast.expr) -> list[ast.expr]:
    """Returns the values that a variable starts with, or nothing if one of them cannot be wrapped.

    self.opt = tf.train.AdamOptimizer()  # this one
    self.opt = NPUDistributedOptimizer(self.opt)
    """
    if not isinstance(variable, ast.Name | ast.Attribute):
        return []
    spelling = dotted(variable)
    values = []
    uses = [variable]
    seen: set[ast.AST] = set()
    for use in uses:
        for target in assignments_of(module, use):
            if target in seen:
                continue
            seen.add(target)
            value = module.assigned_value(target) if isinstance(target, ast.Name | ast.Attribute) else None
            if value is None or _is_in_loop(module, value):
                return []
            reads = [
                it for it in ast.walk(value) if isinstance(it, ast.Name | ast.Attribute) and dotted(it) == spelling
            ]
            if reads:
                uses += reads
            elif not isinstance(value, ast.Constant):
                values.append(value)
    return values
