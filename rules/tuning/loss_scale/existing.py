"""Changes the loss scaling that a file already has, TensorFlow's or the NPU's, to what --loss-scale asks for."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.configs.options import constant
from npumigrate.frameworks.training import NPU_SCALER, TENSORFLOW_SCALERS, optimizer_of
from npumigrate.rule_api import Finding, Fix, Module, Value, per_module
from npumigrate.semantics.mentions import reads_of
from npumigrate.semantics.signatures import argument, last_name, may_hide

from .keras import NEEDS_FIXED
from .libraries import is_given_to_keras
from .managers import (
    AFTER_INITIALIZER,
    DYNAMIC_MANAGER,
    FIXED_MANAGER,
    ManagerWriter,
    is_after_initializer,
    is_under_control_dependencies,
    several_ranks_test,
)

_NPU_MANAGERS = {f"npu_bridge.{FIXED_MANAGER}", f"npu_bridge.{DYNAMIC_MANAGER}"}
_MANAGER_KEYWORD = "loss_scale_manager"


def convert_existing(managers: ManagerWriter, tensorflow_scalers: list[ast.Call]) -> Iterator[Finding]:
    module = managers.module
    for call in module.calls_to(_NPU_MANAGERS):
        fix = Fix(module)
        if _update_manager(managers, fix, call):
            was = " ".join(module.source.code(call).split())
            message = f"The loss scale becomes {managers.scale}, in place of {was}."
            yield _refusal(managers, call) or Finding(call, message, fix, shown=True)
    updated_managers: set[ast.AST] = set()
    for call in tensorflow_scalers:
        yield _refusal(managers, call) or _convert_scaler(managers, call, updated_managers)
    for call in module.calls_to({NPU_SCALER}):
        given = argument(call, _MANAGER_KEYWORD, 1)
        if given and not any(_is_manager(module, value) for value in module.values(given)):
            yield _refusal(managers, call) or _replace_unknown_manager(managers, call, given)


def _refusal(managers: ManagerWriter, call: ast.Call) -> Finding | None:
    """Returns a finding where nothing would initialise the variables of a dynamic scale."""
    if managers.is_dynamic and is_given_to_keras(managers.module, call):
        return Finding(call, NEEDS_FIXED)
    if managers.is_dynamic and is_after_initializer(managers.module, call):
        return Finding(call, AFTER_INITIALIZER)
    return None


def _is_manager(module: Module, value: Value) -> bool:
    """Whether a value is made in this file, by one of the two classes that contrib and npu_bridge both have."""
    return value.module is module and (value.name or "").endswith((f".{FIXED_MANAGER}()", f".{DYNAMIC_MANAGER}()"))


def _replace_unknown_manager(managers: ManagerWriter, scaler: ast.Call, given: ast.expr) -> Finding:
    fix = Fix(managers.module)
    fix.replace(given, managers.make(fix, scaler))
    was = managers.module.source.code(given)
    return Finding(scaler, f"The loss scale becomes {managers.scale}, and no longer comes from {was}.", fix, shown=True)


def _update_manager(managers: ManagerWriter, fix: Fix, call: ast.Call) -> bool:
    """Makes a manager the NPU's, with the wanted scale. Returns whether that took an edit.

    A manager that is dynamic already keeps its settings.
    """
    module = managers.module
    library, _, cls = (module.resolve(call.func) or "").rpartition(".")
    is_edited = False
    if managers.is_dynamic:
        if cls != DYNAMIC_MANAGER:
            must_move = is_under_control_dependencies(module, call)
            fix.replace(call, managers.make(fix, call) if must_move else managers.constructor(fix, call))
            return True
    else:
        scale = argument(call, "loss_scale", 0)
        if cls != FIXED_MANAGER or scale is None:
            fix.replace(call, managers.constructor(fix, call))
            return True
        if constant(module, scale) != managers.scale:
            fix.replace(scale, repr(managers.scale))
            is_edited = True
    if library != "npu_bridge":
        fix.replace(call.func, fix.npu(cls, call))
        is_edited = True
    return is_edited


def _convert_scaler(managers: ManagerWriter, call: ast.Call, updated_managers: set[ast.AST]) -> Finding:
    """Turns one of `TENSORFLOW_SCALERS` into NPULossScaleOptimizer."""
    module = managers.module
    full_name = module.resolve(call.func) or ""
    name = full_name.rpartition(".")[2]
    inner = argument(call, "opt", 0)
    if inner is None or may_hide(call, 1) or _uses_private_scale(module):
        return Finding(call, f"Replace {name} with NPULossScaleOptimizer(optimizer, manager) by hand.")
    fix = Fix(module)
    fix.replace(call.func, fix.npu("NPULossScaleOptimizer", call))
    given = argument(call, TENSORFLOW_SCALERS[full_name], 1)
    if given is None:
        fix.add_argument(call, _MANAGER_KEYWORD if call.keywords else None, managers.make(fix, call))
    else:
        _convert_scale(managers, fix, given, updated_managers)
        if given not in call.args:
            fix.name_argument(call, given, _MANAGER_KEYWORD)
    if optimizer_of(module, inner).is_distributed:
        fix.add_argument(call, "is_distributed", several_ranks_test(fix, call))
    message = f"{name} becomes NPULossScaleOptimizer, with the loss scale {managers.scale}."
    if "graph_rewrite" in name:
        message += " Its float16 rewrite works only on a GPU: on the NPU, that is --precision allow_mix_precision."
    return Finding(call, message, fix, shown=True)


@per_module
def _uses_private_scale(module: Module) -> bool:
    """Whether the file uses `optimizer._loss_scale`, which NPULossScaleOptimizer does not have."""
    return any(node.attr == "_loss_scale" for node in module.nodes(ast.Attribute))


def _convert_scale(managers: ManagerWriter, fix: Fix, given: ast.expr, updated_managers: set[ast.AST]) -> None:
    """Turns a scaler's second argument into an NPU manager. It is a number, a LossScale or contrib's manager."""
    module = managers.module
    origins = [value for value in module.values(given) if not value.is_none]
    calls = [value.node for value in origins if value.module is module and isinstance(value.node, ast.Call)]
    if origins and all(_is_manager(module, value) for value in origins):
        for call in calls:
            if call not in updated_managers and module.resolve(call.func) not in _NPU_MANAGERS:
                updated_managers.add(call)
                _update_manager(managers, fix, call)
        return
    scale = calls[0] if len(calls) == len(origins) == 1 else None
    if scale is given:
        fix.replace(given, managers.make(fix, given, _constructor_like(managers, fix, scale)))
    elif scale and _can_be_replaced_where_made(module, scale, given):
        fix.replace(scale, _constructor_like(managers, fix, scale))
    else:
        fix.replace(given, managers.make(fix, given))


def _can_be_replaced_where_made(module: Module, scale: ast.Call, given: ast.expr) -> bool:
    """Whether only the scaler reads `scale = FixedLossScale(8)`. Other code may call it, which a manager forbids."""
    if not (isinstance(given, ast.Name) and (module.resolve(scale.func) or "").endswith("LossScale")):
        return False
    reads = [read for read in reads_of(module, given.id) if isinstance(read, ast.Name)]
    is_assigned = isinstance(module.parent(scale), ast.Assign)
    return reads == [given] and is_assigned and not is_under_control_dependencies(module, module.statement(scale))


def _constructor_like(managers: ManagerWriter, fix: Fix, scale: ast.Call) -> str:
    """Returns the call that makes a manager. A dynamic one takes over the settings of a DynamicLossScale."""
    if not managers.is_dynamic or last_name(scale.func) != "DynamicLossScale" or may_hide(scale, 2):
        return managers.constructor(fix, scale)

    def setting(keyword: str, position: int, default: str) -> str:
        given = argument(scale, keyword, position)
        return managers.module.source.code(given) if given else default

    start = setting("initial_loss_scale", 0, "2**15")
    period = setting("increment_period", 1, "2000")
    factor = setting("multiplier", 2, "2")
    ratios = "decr_ratio=0.5" if factor in ("2", "2.", "2.0") else f"incr_ratio={factor}, decr_ratio=1.0 / ({factor})"
    arguments = f"init_loss_scale={start}, incr_every_n_steps={period}, decr_every_n_nan_or_inf=1, {ratios}"
    if len(arguments.splitlines()) > 1:
        return managers.constructor(fix, scale)
    return f"{fix.npu(DYNAMIC_MANAGER, scale)}({arguments})"
