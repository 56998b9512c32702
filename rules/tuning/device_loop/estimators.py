"""Offloads the training of Estimators. NPUEstimator has an argument for that, and the others get a helper."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from npumigrate.frameworks.config_sites import ConfigSite, Family
from npumigrate.frameworks.configs.options import constant, run_config_arguments, run_configs
from npumigrate.frameworks.estimators import estimator_sites
from npumigrate.frameworks.npu_options import Setting
from npumigrate.rule_api import Finding, Fix, Module, Snippet, Value
from npumigrate.semantics.call_graph import functions_of
from npumigrate.semantics.scopes import FUNCTIONS, index_in
from npumigrate.semantics.signatures import argument, dotted, last_name, may_hide

from ..npu_option.flags import OptionChanges
from ..npu_option.run_configs import write_run_config
from ..npu_option.writer import OptionWriter
from .obstacles import (
    ESTIMATOR_HELPER,
    Call,
    all_calls,
    input_obstacle,
    is_in_helper,
    not_offloaded,
    place,
    program_obstacle,
)

# These count single steps, or feed them.
_STEP_HOOKS = ("FeedFnHook", "StopAtStepHook", "CheckpointSaverHook", "NPUCheckpointSaverHook")
_NPU_CHECKPOINT_STEPS = 100  # the default of NPURunConfig


def offload_estimators(module: Module, length: int) -> Iterator[Finding]:
    for site in estimator_sites(module):
        if site.family is not Family.NPU_ESTIMATOR and (trainings := trainings_of(site)):
            yield from _offload_estimator(site, trainings, length)
    for call in run_configs(module):
        yield from _offload_run_config(module, call, length)


def trainings_of(site: ConfigSite) -> list[Call]:
    """Returns the calls of `train` and `TrainSpec`, in any file, that may be for an Estimator."""
    identity = Value(site.module, site.call).identity
    found = []
    for file in site.module.program.related:
        found += [(file, call) for call in file.calls_named("TrainSpec")]
        for call in file.calls_named("train"):
            if not isinstance(call.func, ast.Attribute) or is_in_helper(file, call):
                continue
            owners = file.values(call.func.value, everywhere=True)
            is_another = all(_is_an_estimator(owner) for owner in owners)
            if any(owner.identity is identity for owner in owners) or (argument(call, "input_fn") and not is_another):
                found.append((file, call))
        if site.family is Family.LEARN_ESTIMATOR:
            found += [(file, call) for name in ("fit", "Experiment") for call in file.calls_named(name)]
    return found


def _is_an_estimator(value: Value) -> bool:
    return any(site.call is value.node for site in estimator_sites(value.module))


def _offload_estimator(site: ConfigSite, trainings: list[Call], length: int) -> Iterator[Finding]:
    module, call = site.module, site.call
    message = (
        f"The device now trains up to {length} steps in each call: fewer, if {length} does not divide the total "
        "and the checkpoint interval. Logs and summaries appear only between loops."
    )
    if helper_call := _helper_call(module, call):
        if constant(module, helper_call.args[-1]) != length:
            yield Finding(call, message, Fix(module).replace(helper_call.args[-1], str(length)), shown=True)
        return
    if site.family is Family.LEARN_ESTIMATOR:
        yield not_offloaded(call, "contrib.learn has a training loop of its own. Move to tf.estimator")
    elif last_name(call.func) == "__init__" or not site.is_sure:
        yield not_offloaded(call, "this call is not seen to return a plain Estimator")
    elif reason := _obstacle(module, trainings):
        yield not_offloaded(call, reason)
    else:
        fix = Fix(module)
        helper = fix.define(Snippet("device_loop", ESTIMATOR_HELPER), call)
        statement = module.parent(call)
        if isinstance(statement, ast.Assign) and (variable := dotted(statement.targets[0])):
            fix.insert_after(statement, [f"{helper}({variable}, {length})"])
        else:
            fix.wrap(call, f"{helper}(", f", {length})")
        yield Finding(call, message, fix, shown=True)


def _helper_call(module: Module, estimator: ast.Call) -> ast.Call | None:
    """Returns the call of the helper around an Estimator, or in a later statement of its block."""
    outer = module.parent(estimator)
    candidates = [outer]
    if isinstance(outer, ast.Assign):
        block = module.block_of(outer)
        later = [item.value for item in block[index_in(block, outer) + 1 :] if isinstance(item, ast.Expr)]
        variable = dotted(outer.targets[0])
        candidates = [call for call in later if isinstance(call, ast.Call) and variable in map(dotted, call.args)]
    for call in candidates:
        if isinstance(call, ast.Call) and call.args and (last_name(call.func) or "").startswith(ESTIMATOR_HELPER):
            return call
    return None


def _obstacle(module: Module, trainings: list[Call]) -> str | None:
    if not any(_totals(call) or may_hide(call, 2) for _, call in trainings):
        return "it runs until the data ends, which may be inside a loop. Give it steps or max_steps"
    inputs = [inner for file, call in trainings for inner in _input_calls(file, call)]
    return input_obstacle(inputs) or _hook_obstacle(module) or program_obstacle(module)


def _totals(call: ast.Call) -> list[ast.expr]:
    if last_name(call.func) == "TrainSpec":
        given = [argument(call, "max_steps", 1)]
    else:
        given = [argument(call, "steps", 2), argument(call, "max_steps", 3)]
    return [node for node in given if node and not (isinstance(node, ast.Constant) and node.value is None)]


def _input_calls(module: Module, training: ast.Call) -> Iterator[Call]:
    """Yields the calls in a training's `input_fn`, and in the functions of the user's that it names."""
    input_fn = argument(training, "input_fn", 0)
    if input_fn is None:
        return
    pending: list[tuple[Module, ast.AST]] = [(module, input_fn)]
    pending += [(value.module, value.node) for value in module.values(input_fn, everywhere=True)]
    for file, code in pending:
        for call in (node for node in ast.walk(code) if isinstance(node, ast.Call)):
            yield file, call
            functions = [value for node in (call.func, *call.args) for value in functions_of(file, node)]
            pending += [(it.module, it.node) for it in functions if (it.module, it.node) not in pending]


def _hook_obstacle(module: Module) -> str | None:
    for file in module.program.files:
        for name in _STEP_HOOKS:
            if calls := file.calls_named(name):
                return f"{name} in {place(file, calls[0])} acts on single steps, and would see one step of each loop"
        for cls in file.nodes(ast.ClassDef):
            methods = {item.name for item in cls.body if isinstance(item, FUNCTIONS)}
            if methods & {"before_run", "after_run"}:
                return f"the hook {cls.name} does work in each step, and would see one step of each loop"
    return None


def _offload_run_config(module: Module, call: ast.Call, longest: int) -> Iterator[Finding]:
    sites = [site for file in module.program.related for site in estimator_sites(file)]
    trainings = [item for site in sites if site.family is Family.NPU_ESTIMATOR for item in trainings_of(site)]
    if not trainings:
        yield not_offloaded(call, "no NPUEstimator is seen to train with this config")
        return
    # NPUEstimator gives the option to evaluation too, where a one-shot iterator aborts as well.
    one_shots = [(file, it) for file, it in all_calls(module) if last_name(it.func) == "make_one_shot_iterator"]
    if reason := _obstacle(module, trainings) or input_obstacle(one_shots):
        yield not_offloaded(call, reason)
        return
    counts = [constant(file, total) for file, training in trainings for total in _totals(training)]
    counts += _checkpoint_interval(module, call)
    known = [count for count in counts if isinstance(count, int)]
    length = max(length for length in range(1, longest + 1) if all(count % length == 0 for count in known))
    if length == 1:
        yield not_offloaded(call, f"no number from 2 to {longest} divides both its total and its checkpoint interval")
        return
    if len(known) < len(counts):
        message = (
            f"The total of steps and the checkpoint interval must be multiples of {length}, or they are rounded up."
        )
        yield Finding(call, f"{message} They cannot be read here, so check them.", advice=True)
    options = {"iterations_per_loop": Setting("i", length)}
    if "enable_data_pre_proc" in run_config_arguments(call):
        options["enable_data_pre_proc"] = Setting("b", True)
    writer = OptionWriter(module, OptionChanges(options, {}))
    if length < longest:
        writer.remarks.append(f"It is {length}: the longest loop that divides the total and the checkpoint interval.")
    write_run_config(writer, call, set())
    yield from writer.findings(call, "NPURunConfig")


def _checkpoint_interval(module: Module, call: ast.Call) -> list[object]:
    """Returns the interval in steps, with None if it is not known. The list is empty for an interval in seconds."""
    if steps := argument(call, "save_checkpoints_steps", 5):
        return [constant(module, steps)]
    if may_hide(call, 5):
        return [None]
    return [] if argument(call, "save_checkpoints_secs", 6) else [_NPU_CHECKPOINT_STEPS]
