"""The loss scale managers that --loss-scale writes, and where they can safely be made."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from itertools import count

from npumigrate.errors import NpumigrateError
from npumigrate.rule_api import Fix, Module, has_room_before, per_module
from npumigrate.semantics.call_graph import callers
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.scopes import FUNCTIONS, Function, start_of
from npumigrate.semantics.signatures import last_name

DYNAMIC = "dynamic"
FIXED_MANAGER = "FixedLossScaleManager"
DYNAMIC_MANAGER = "ExponentialUpdateLossScaleManager"
# Huawei's examples start at 2**32, and so skip dozens of steps while the scale comes down. This is TensorFlow's start.
_DYNAMIC_ARGUMENTS = "init_loss_scale=2**15, incr_every_n_steps=1000, decr_ratio=0.5"
_LARGEST_SCALE = 2.0**127  # the largest power of two in float32
AFTER_INITIALIZER = (
    "Dynamic loss scaling is not added, because its variables would be made after the initializer. "
    "Move the initializer below this line, or use a fixed scale."
)
_SCOPES = (*FUNCTIONS, ast.Lambda, ast.ClassDef, ast.Module)

Scale = int | float | str


def parse_scale(text: str) -> Scale:
    if text == DYNAMIC:
        return text
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not 1 <= number <= _LARGEST_SCALE:
        raise NpumigrateError(f"--loss-scale takes dynamic, or a number from 1 to 1.7e38 such as 1024, not {text!r}")
    return int(number) if number.is_integer() and number < 2**31 else number


class ManagerWriter:
    """Writes the managers of one file. Each gets a name that is unique within its function."""

    def __init__(self, module: Module, scale: Scale) -> None:
        self.module = module
        self.scale = scale
        self._names_by_function: dict[Function | None, Iterator[str]] = {}

    @property
    def is_dynamic(self) -> bool:
        return self.scale == DYNAMIC

    def constructor(self, fix: Fix, at: ast.AST) -> str:
        """Returns the call that makes a manager."""
        if self.is_dynamic:
            return f"{fix.npu(DYNAMIC_MANAGER, at)}({_DYNAMIC_ARGUMENTS})"
        return f"{fix.npu(FIXED_MANAGER, at)}({self.scale!r})"

    def make(self, fix: Fix, use: ast.AST, constructor: str | None = None) -> str:
        """Adds `loss_scale_manager = ...` above a node and returns the name. With no room for it, returns the call."""
        constructor = constructor or self.constructor(fix, use)
        statement = self.statement_for(use)
        if statement is None:
            return constructor
        name = next(self._names_by_function.setdefault(self.module.function(statement), self._unused_names()))
        assignment = f"{name} = {constructor}"
        if is_under_control_dependencies(self.module, statement):
            fix.insert_before(
                statement, [f"with {fix.tensorflow(use)}.control_dependencies(None):", f"    {assignment}"]
            )
        else:
            fix.insert_before(statement, [assignment])
        return name

    def statement_for(self, use: ast.AST) -> ast.stmt | None:
        """Returns the statement above which a node's manager goes: outside a `with control_dependencies` around it."""
        module = self.module
        scopes = (node for node in module.ancestors(use) if isinstance(node, _SCOPES))
        scope = next(node for node in scopes if not _is_given_to_control_flow(module, node))
        if isinstance(scope, ast.Lambda | ast.ClassDef):
            return None
        statement = module.statement(use)
        while isinstance(outer := module.parent(statement), ast.With) and all(map(control_inputs, outer.items)):
            statement = outer
        return statement if has_room_before(module.source, statement) else None

    def _unused_names(self) -> Iterator[str]:
        for number in count(1):
            name = "loss_scale_manager" if number == 1 else f"loss_scale_manager_{number}"
            if name not in self.module.identifiers:
                yield name


def control_inputs(item: ast.withitem) -> ast.expr | None:
    """Returns the `ops` of `with tf.control_dependencies(ops):`."""
    call = item.context_expr
    if not (isinstance(call, ast.Call) and last_name(call.func) == "control_dependencies"):
        return None
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    return arguments[0] if arguments else None


def _is_given_to_control_flow(module: Module, node: ast.AST) -> bool:
    """Whether a node is a function that TensorFlow calls, like the last two in `tf.cond(test, train, lambda: 0)`."""
    if not isinstance(node, ast.Lambda | ast.Name | ast.Attribute):
        return False
    call = next(outer for outer in module.ancestors(node) if not isinstance(outer, ast.keyword))
    return isinstance(call, ast.Call) and last_name(call.func) in ("cond", "smart_cond", "while_loop")


def is_under_control_dependencies(module: Module, node: ast.AST) -> bool:
    """Whether a node may run inside `with tf.control_dependencies(ops):`, or in a branch of `tf.cond`.

    If a manager were made there, initialising its variables would run those ops.
    """
    places = [(module, node)]
    seen: set[Function] = set()
    for file, place in places:
        is_under = _is_under_in_own_function(file, place)
        if is_under:
            return True
        function = file.function(place)
        if is_under is None and function and function not in seen:
            seen.add(function)
            places += [(edge.caller, edge.call) for edge in callers(file, function)]
    return False


def _is_under_in_own_function(module: Module, node: ast.AST) -> bool | None:
    """Returns None if the answer depends on where the node's function is called."""
    for outer in module.ancestors(node):
        if _is_given_to_control_flow(module, outer):
            return True
        if isinstance(outer, ast.With):
            for item in outer.items:
                if inputs := control_inputs(item):
                    clears_them = isinstance(inputs, ast.Constant) and inputs.value is None
                    return not clears_them
        if isinstance(outer, FUNCTIONS):
            is_branch = any(_is_given_to_control_flow(module, read) for read in reads_of(module, outer.name))
            return True if is_branch else None
    return None


def is_after_initializer(module: Module, use: ast.AST) -> bool:
    """Whether a node stands below the last `tf.global_variables_initializer()` of its function."""
    last = _last_initializers(module).get(module.function(use))
    return last is not None and start_of(last) < start_of(use)


@per_module
def _last_initializers(module: Module) -> dict[ast.AST | None, ast.Call]:
    calls = (*module.calls_named("global_variables_initializer"), *module.calls_named("initialize_all_variables"))
    return {module.function(call): call for call in sorted(calls, key=start_of)}


def scaler_around(fix: Fix, manager: str, is_distributed: bool, at: ast.AST) -> tuple[str, str]:
    """Returns the code before and after the optimizer in a call of NPULossScaleOptimizer."""
    opening = f"{fix.npu('NPULossScaleOptimizer', at)}("
    if is_distributed:
        return opening, f", {manager}, is_distributed={several_ranks_test(fix, at)})"
    return opening, f", {manager})"


def several_ranks_test(fix: Fix, at: ast.AST) -> str:
    """Returns the code for `is_distributed`, whose collective op needs more than one rank."""
    return f'int({fix.module("os", at)}.environ.get("RANK_SIZE", "1")) > 1'
