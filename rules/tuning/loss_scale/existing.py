"""Brings the loss scaling that a file has, TensorFlow's or the NPU's, in line with --loss-scale."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.npu_settings import constant
from npumigrate.frameworks.training import NPU_SCALER, TENSORFLOW_SCALERS, Kind, optimizer_of
from npumigrate.rule_api import Finding, Fix, Module, Value
from npumigrate.semantics.signatures import argument, last_name, may_hide

from .libraries import KERAS_NEEDS_FIXED, reaches_keras
from .managers import (
    AFTER_INITIALIZER,
    DYNAMIC_MANAGER,
    FIXED_MANAGER,
    Managers,
    is_after_initializer,
    is_under_control_dependencies,
    several_ranks,
)

_MANAGERS = (FIXED_MANAGER, DYNAMIC_MANAGER)
_NPU_MANAGERS = {f"npu_bridge.{name}" for name in _MANAGERS}
_MANAGER_KEYWORD = "loss_scale_manager"


def tensorflow_scalers(module: Module) -> list[ast.Call]:
    """Around a Keras optimizer they stay, because NPULossScaleOptimizer takes none."""
    return [
        call
        for call in module.calls_to(TENSORFLOW_SCALERS)
        if not (given := argument(call, "opt", 0)) or optimizer_of(module, given).kind is not Kind.KERAS
    ]


def convert_existing(managers: Managers) -> Iterator[Finding]:
    module = managers.module
    for call in module.calls_to(_NPU_MANAGERS):
        fix = Fix(module)
        if _retune(managers, fix, call):
            was = " ".join(module.source.code(call).split())
            message = f"The loss scale becomes {managers.scale}, in place of {was}."
            yield _refusal(managers, call) or Finding(call, message, fix, shown=True)
    done: set[ast.AST] = set()
    for call in tensorflow_scalers(module):
        yield _refusal(managers, call) or _converted(managers, call, done)
    for call in module.calls_to({NPU_SCALER}):
        given = argument(call, _MANAGER_KEYWORD, 1)
        if given and not any(_is_manager(module, value) for value in module.values(given)):
            fix = Fix(module)
            message = f"The loss scale becomes {managers.scale}, and no longer comes from {module.source.code(given)}."
            refusal = _refusal(managers, call)
            yield refusal or Finding(call, message, fix.replace(given, managers.make(fix, call)), shown=True)


def _refusal(managers: Managers, call: ast.Call) -> Finding | None:
    """The scale stays as it is where nothing would initialise the variables of a dynamic one."""
    if managers.is_dynamic and reaches_keras(managers.module, call):
        return Finding(call, KERAS_NEEDS_FIXED)
    if managers.is_dynamic and is_after_initializer(managers.module, call):
        return Finding(call, AFTER_INITIALIZER)
    return None


def _is_manager(module: Module, value: Value) -> bool:
    """Whether it is made in this file by one of the classes that contrib and npu_bridge both have."""
    return value.module is module and (value.name or "").endswith(tuple(f".{name}()" for name in _MANAGERS))


def _retune(managers: Managers, fix: Fix, call: ast.Call) -> bool:
    """Make a manager the NPU's, with the wanted scale. A dynamic one keeps its settings. Says if that is an edit."""
    module = managers.module
    home, _, title = (module.resolve(call.func) or "").rpartition(".")
    scale = argument(call, "loss_scale", 0)
    if title != _MANAGERS[managers.is_dynamic] or not (managers.is_dynamic or scale):
        is_unsafe = managers.is_dynamic and is_under_control_dependencies(module, call)
        fix.replace(call, managers.make(fix, call) if is_unsafe else managers.code(fix, call))
        return True
    is_other_scale = not managers.is_dynamic and scale is not None and constant(module, scale) != managers.scale
    if scale and is_other_scale:
        fix.replace(scale, repr(managers.scale))
    if home != "npu_bridge":
        fix.replace(call.func, fix.npu(title, call))
    return is_other_scale or home != "npu_bridge"


def _converted(managers: Managers, call: ast.Call, done: set[ast.AST]) -> Finding:
    module = managers.module
    name = module.resolve(call.func) or ""
    title, inner = name.rpartition(".")[2], argument(call, "opt", 0)
    if inner is None or may_hide(call, 1) or any(node.attr == "_loss_scale" for node in module.nodes(ast.Attribute)):
        return Finding(call, f"Replace {title} with NPULossScaleOptimizer(optimizer, manager) by hand.")
    fix = Fix(module)
    fix.replace(call.func, fix.npu("NPULossScaleOptimizer", call))
    given = argument(call, TENSORFLOW_SCALERS[name], 1)
    if given is None:
        fix.add_argument(call, _MANAGER_KEYWORD if call.keywords else None, managers.make(fix, call))
    else:
        _convert_scale(managers, fix, given, done)
        if given not in call.args:
            fix.name_argument(call, given, _MANAGER_KEYWORD)
    if optimizer_of(module, inner).is_distributed:
        fix.add_argument(call, "is_distributed", several_ranks(fix, call))
    message = f"{title} becomes NPULossScaleOptimizer, with the loss scale {managers.scale}."
    if "graph_rewrite" in title:
        message += " Its float16 rewrite works only on a GPU: on the NPU, that is --precision allow_mix_precision."
    return Finding(call, message, fix, shown=True)


def _convert_scale(managers: Managers, fix: Fix, given: ast.expr, done: set[ast.AST]) -> None:
    module = managers.module
    origins = [value for value in module.values(given) if not value.is_none]
    calls = [value.node for value in origins if value.module is module and isinstance(value.node, ast.Call)]
    if origins and all(_is_manager(module, value) for value in origins):
        for call in calls:
            if call not in done and module.resolve(call.func) not in _NPU_MANAGERS:
                done.add(call)
                _retune(managers, fix, call)
        return
    scale = calls[0] if len(calls) == len(origins) == 1 else None
    code = _from_dynamic_loss_scale(module, fix, scale) if scale and managers.is_dynamic else None
    if scale and scale is not given and _is_read_only_by(module, scale, given):
        statement = module.statement(scale)
        if not is_under_control_dependencies(module, statement):
            fix.replace(scale, code or managers.code(fix, scale))
            return
    fix.replace(given, managers.make(fix, given, code if scale is given else None))


def _is_read_only_by(module: Module, scale: ast.Call, given: ast.expr) -> bool:
    """Other code may call a LossScale, which cannot be done with a manager."""
    if not (isinstance(given, ast.Name) and (module.resolve(scale.func) or "").endswith("LossScale")):
        return False
    reads = [node for node in module.nodes(ast.Name) if node.id == given.id and isinstance(node.ctx, ast.Load)]
    return reads == [given] and isinstance(module.parent(scale), ast.Assign)


def _from_dynamic_loss_scale(module: Module, fix: Fix, scale: ast.Call) -> str | None:
    """A manager that moves as this DynamicLossScale does."""
    if last_name(scale.func) != "DynamicLossScale" or may_hide(scale, 2):
        return None
    defaults = (("initial_loss_scale", "2**15"), ("increment_period", "2000"), ("multiplier", "2"))
    start, period, factor = (
        module.source.code(given) if (given := argument(scale, keyword, position)) else default
        for position, (keyword, default) in enumerate(defaults)
    )
    ratios = "decr_ratio=0.5" if factor in ("2", "2.", "2.0") else f"incr_ratio={factor}, decr_ratio=1.0 / ({factor})"
    arguments = f"init_loss_scale={start}, incr_every_n_steps={period}, decr_every_n_nan_or_inf=1, {ratios}"
    return None if "\n" in arguments or "\r" in arguments else f"{fix.npu(DYNAMIC_MANAGER, scale)}({arguments})"
