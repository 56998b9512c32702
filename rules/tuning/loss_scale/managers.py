"""The loss scale managers that --loss-scale writes, and where they can safely be made."""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from itertools import chain, count

from npumigrate.engine.statements import has_room_before
from npumigrate.errors import NpumigrateError
from npumigrate.rule_api import Fix, Module, per_module
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.scopes import FUNCTIONS, start_of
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
_CALLS_UP = 3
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


class Managers:
    """Writes the managers of one file, each under a name of its own within its function."""

    def __init__(self, module: Module, scale: Scale) -> None:
        self.module = module
        self.scale = scale
        self._names: dict[ast.AST | None, Iterator[str]] = {}

    @property
    def is_dynamic(self) -> bool:
        return self.scale == DYNAMIC

    def code(self, fix: Fix, at: ast.AST) -> str:
        if self.is_dynamic:
            return f"{fix.npu(DYNAMIC_MANAGER, at)}({_DYNAMIC_ARGUMENTS})"
        return f"{fix.npu(FIXED_MANAGER, at)}({self.scale!r})"

    def make(self, fix: Fix, use: ast.AST, code: str | None = None) -> str:
        """The manager for a node: a name that a new statement binds, or the call itself where none can stand."""
        code = code or self.code(fix, use)
        statement = self.statement_for(use)
        if statement is None:
            return code
        name = self._new_name(statement)
        lines = [f"{name} = {code}"]
        if is_under_control_dependencies(self.module, statement):
            lines = [f"with {fix.tensorflow(use)}.control_dependencies(None):", f"    {lines[0]}"]
        fix.insert_before(statement, lines)
        return name

    def statement_for(self, use: ast.AST) -> ast.stmt | None:
        """The statement above which a node's manager goes: outside control_dependencies, if that is close by."""
        module = self.module
        scopes = (node for node in module.ancestors(use) if isinstance(node, _SCOPES))
        scope = next(node for node in scopes if not _is_branch(module, node))
        statement = module.statement(use)
        while isinstance(outer := module.parent(statement), ast.With) and all(map(_dependencies, outer.items)):
            statement = outer
        is_possible = not isinstance(scope, ast.Lambda | ast.ClassDef) and has_room_before(module.source, statement)
        return statement if is_possible else None

    def _new_name(self, statement: ast.stmt) -> str:
        names = chain(["loss_scale_manager"], (f"loss_scale_manager_{number}" for number in count(2)))
        names_left = self._names.setdefault(self.module.function(statement), iter(names))
        return next(name for name in names_left if name not in self.module.identifiers)


def _dependencies(item: ast.withitem) -> ast.expr | None:
    call = item.context_expr
    if not (isinstance(call, ast.Call) and last_name(call.func) == "control_dependencies"):
        return None
    return next(chain(call.args, (keyword.value for keyword in call.keywords)), None)


def _is_branch(module: Module, node: ast.AST) -> bool:
    """Whether a lambda, or the name of a function, is given to TensorFlow's control flow."""
    if not isinstance(node, ast.Lambda | ast.Name | ast.Attribute):
        return False
    call = next(outer for outer in module.ancestors(node) if not isinstance(outer, ast.keyword))
    return isinstance(call, ast.Call) and last_name(call.func) in ("cond", "smart_cond", "while_loop")


def is_under_control_dependencies(module: Module, node: ast.AST, hops: int = _CALLS_UP) -> bool:
    """There, initialising a manager's variables would run those ops. A branch of `tf.cond` counts too."""
    for outer in module.ancestors(node):
        if _is_branch(module, outer):
            return True
        if isinstance(outer, ast.With) and (inputs := next(filter(None, map(_dependencies, outer.items)), None)):
            return not (isinstance(inputs, ast.Constant) and inputs.value is None)
        if isinstance(outer, FUNCTIONS):
            if any(_is_branch(module, read) for read in reads_of(module, outer.name)):
                return True
            homes = [module, *module.project.importers(module)] if hops else []
            calls = ((home, call) for home in homes for call, _ in module.callers(outer, home))
            return any(is_under_control_dependencies(home, call, hops - 1) for home, call in calls)
    return False


def is_after_initializer(module: Module, use: ast.AST) -> bool:
    """Whether variables made at a node come too late for every initializer in the same function."""
    last = _last_initializers(module).get(module.function(use))
    return last is not None and start_of(last) < start_of(use)


@per_module
def _last_initializers(module: Module) -> dict[ast.AST | None, ast.Call]:
    calls = (*module.calls_named("global_variables_initializer"), *module.calls_named("initialize_all_variables"))
    return {module.function(call): call for call in sorted(calls, key=start_of)}


def scaler_closing(fix: Fix, manager: str, is_distributed: bool, at: ast.AST) -> str:
    """What follows the optimizer in a call of NPULossScaleOptimizer."""
    return f", {manager}, is_distributed={several_ranks(fix, at)})" if is_distributed else f", {manager})"


def several_ranks(fix: Fix, at: ast.AST) -> str:
    """All ranks must skip the same steps, but the collective op that agrees on them needs more than one."""
    return f'int({fix.module("os", at)}.environ.get("RANK_SIZE", "1")) > 1'
